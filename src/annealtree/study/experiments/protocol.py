"""The four methods under the protocol of the thesis's sections 3.3.1, 4.3.1 and 5.3.1.

`run` and `run_at_equal_time` are the jobs.
"""

import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from annealtree.engine.ranking import rank_columns
from annealtree.estimators.classifier import OptimalTreeClassifier
from annealtree.estimators.policy import OptimalPolicyTree
from annealtree.estimators.regressor import OptimalTreeRegressor
from annealtree.estimators.survival import OptimalSurvivalTree
from annealtree.search.baselines.multistart import import_peer
from annealtree.search.result import describe
from annealtree.search.settings import AnnealSearch, LocalSearch, ThesisSearch, Tuning
from annealtree.study.data.splits import Split
from annealtree.study.experiments import scores
from annealtree.tables.outcomes import survival_target
from annealtree.tasks.base import make_problem
from annealtree.validation.rivals import cart, pruned_on_holdout

METHODS = ("peer", "local", "thesis", "anneal")
PUBLISHED = {"schedule": "geometric", "chain_length": 2, "radius": 3}
_ESTIMATORS: dict[str, Any] = {
    "classification": OptimalTreeClassifier,
    "policy": OptimalPolicyTree,
    "survival": OptimalSurvivalTree,
    "regression": OptimalTreeRegressor,
}
_MOST_STARTS = 100_000


def fit_method(
    task: str,
    method: str,
    X: pd.DataFrame,
    y: Any,
    *,
    max_depth: int,
    min_leaf: int,
    holdout: float,
    seed: int,
    max_leaves: int | None = None,
    n_starts: int = 100,
    effort: float = 1.0,
    maximize: bool = True,
    tuned: bool = True,
    time_limit: float | None = None,
    **variant: Any,
) -> Any:
    """Fit one of `METHODS` on one thread, and return one of our estimators.

    "local" and "thesis" tune the complexity by the thesis's score on the last `holdout` share of
    the rows, and "anneal" tunes its own way. The tree of "peer" is translated into ours, which
    may move a threshold within a gap between training rows; the original is its `peer_`.

    Parameters
    ----------
    X : DataFrame of numbers
    y : array
        For a policy, a DataFrame of rewards.
    tuned : bool
        If false, our searches run at complexity 0.
    **variant
        Settings of `ThesisSearch`.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}.")
    model = _ESTIMATORS[task](
        max_depth,
        min_samples_leaf=min_leaf,
        max_leaves=max_leaves,
        complexity=Tuning(holdout=holdout, score="thesis") if tuned else 0.0,
        time_limit=time_limit,
        n_jobs=1,
        random_state=seed,
        **({"maximize": maximize} if task == "policy" else {}),
    )
    if method == "anneal":
        model.set_params(search=AnnealSearch(effort), complexity="auto" if tuned else 0.0)
        return model.set_params(teacher=None).fit(X, y)  # the study compares searches
    if method == "local":
        return model.set_params(search=LocalSearch(n_starts)).fit(X, y)
    peer = fit_peer(
        task,
        X.to_numpy(dtype=float),
        np.asarray(y),
        max_depth=max_depth,
        min_leaf=min_leaf,
        holdout=holdout if tuned else None,
        seed=seed,
        maximize=maximize,
        max_leaves=max_leaves,
    )
    if method == "thesis":
        return model.set_params(search=ThesisSearch(n_starts, peer=peer, **variant)).fit(X, y)
    # A regression tree's alpha is our complexity in squared outcomes. A policy's has no such match.
    alpha = peer.ccp_alpha / (np.var(y) or 1) if task == "regression" else 0.0
    return _adopt_peer(peer, model.set_params(search="greedy", complexity=float(alpha)), X, y)


def fit_peer(
    task: str,
    X: np.ndarray,
    y: np.ndarray,
    *,
    max_depth: int,
    min_leaf: int,
    holdout: float | None,
    seed: int,
    maximize: bool = True,
    max_leaves: int | None = None,
) -> Any:
    """Fit a task's baseline. For a policy it is a regression tree on all the rewards at once.

    Regression and policy trees are pruned by their score on the last `holdout` share of the rows.
    The others are not: the thesis's scores for them never charge for a split, so pruning would
    only handicap them.
    """
    limits = {
        "max_depth": max(max_depth, 1),
        "min_samples_leaf": min_leaf,
        "max_leaf_nodes": max_leaves,
        "random_state": seed,
    }
    extra = {"min_samples_split": 2, "low_memory": True} if task == "survival" else {}
    model = cart(task, **limits, **extra)
    if holdout is None or task in ("classification", "survival"):
        return model.fit(X, y)
    return pruned_on_holdout(model, X, y, holdout, maximize)


def _adopt_peer(peer: Any, model: Any, X: pd.DataFrame, y: Any) -> Any:
    """Make `model` hold the peer's tree, so that all methods are drawn and saved alike."""
    training = model._prepare(X, y)
    columns = rank_columns(training.X, training.schema.categorical)
    problem = make_problem(columns, training.task, model.max_depth, 1, 0.0)
    nodes = import_peer(peer, training.X, problem)
    found = describe(nodes, columns, training.X, training.task, training.request)
    model._adopt(training, found).peer_ = peer
    return model


def run(split: Split, method: str, keep_tree: bool = False, **settings: Any) -> dict[str, Any]:
    """Fit a method to a split's training rows, and return its scores on the test rows."""
    _warm_up(split.task, method)
    order = np.arange(len(split.features))
    if settings.get("n_starts", len(order)) < len(order):
        # The starts take their root features in turn, and would reach only the first columns.
        order = np.random.default_rng(split.number).permutation(order)
    X, X_test = (
        pd.DataFrame(rows, columns=list(split.features)).iloc[:, order]
        for rows in (split.X_train, split.X_test)
    )
    y: Any = split.y_train
    if split.task == "policy":
        y = pd.DataFrame(y, columns=list(split.treatments))
    began = time.process_time()
    model = fit_method(
        split.task,
        method,
        X,
        y,
        min_leaf=split.min_leaf,
        holdout=split.holdout,
        seed=split.number,
        maximize=split.maximize,
        **settings,
    )
    result = {
        "seconds": round(time.process_time() - began, 4),
        "train_objective": model.objective_,
        "n_splits": model.n_splits_,
        "train_loss": model.loss_,
        "complexity": model.complexity_,
        **score_method(split.task, model, X, y, X_test, split.y_test),
    }
    if keep_tree:
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "tree.json"))
            result["tree"] = path.read_text(encoding="utf-8")
    return result


def run_at_equal_time(split: Split, max_depth: int, n_starts: int) -> list[dict[str, Any]]:
    """Run the thesis's annealer at complexity 0, then its rivals for as long as it took."""

    def untuned(method: str, name: str, **settings: Any) -> dict[str, Any]:
        result = run(split, method, max_depth=max_depth, tuned=False, **settings)
        return {"method": name, "n_starts": settings.get("n_starts"), **result}

    thesis = untuned("thesis", "thesis", n_starts=n_starts)
    local = longer = untuned("local", "local", n_starts=n_starts)
    # Time is not proportional to the starts, so the estimate is raised until it is enough.
    for _ in range(4):
        shortfall = thesis["seconds"] / max(longer["seconds"], 1e-3)
        if shortfall <= 1.02:
            break
        starts = min(int(np.ceil(1.05 * longer["n_starts"] * shortfall)), _MOST_STARTS)
        longer = untuned("local", "local", n_starts=starts)
    anneal = untuned("anneal", "anneal", time_limit=max(thesis["seconds"], 1e-3))
    return [thesis, local, longer | {"method": "local_equal_time"}, anneal]


def score_method(
    task: str, model: Any, X_train: pd.DataFrame, y_train: Any, X: pd.DataFrame, y: Any
) -> dict[str, float]:
    """Score a result of `fit_method` on held-out rows. A peer is scored as its own tree."""
    maximize, ours = getattr(model, "maximize", True), not hasattr(model, "peer_")
    if not ours:
        model, X_train, X = model.peer_, X_train.to_numpy(dtype=float), X.to_numpy(dtype=float)
    if task == "classification":
        return scores.classification_scores(model, X, y)
    if task == "regression":
        return scores.regression_scores(model, y_train, X, y)
    if task == "survival":
        ratio = model.predict(X) if ours else None
        return scores.survival_scores(model, X_train, y_train, X, y, ratio)
    if ours:
        chosen = y_train.columns.get_indexer(model.predict(X))
    else:
        chosen = np.argmax(model.predict(X) * (1 if maximize else -1), axis=1)
    return scores.policy_scores(chosen, y_train, y, maximize)


@cache
def _warm_up(task: str, method: str) -> None:
    """Import and compile, once a process, so that no timing includes it."""
    x = np.arange(40.0)
    outcomes = {
        "classification": x % 7 > 2,
        "regression": x % 7,
        "policy": pd.DataFrame({"a": x % 7, "b": x % 5}),
        "survival": survival_target(1 + x % 7, x % 3 > 0),
    }
    X = pd.DataFrame({"a": x, "b": x % 7 // 2})
    limits: dict[str, Any] = {"max_depth": 3, "min_leaf": 4, "n_starts": 1, "effort": 0.001}
    fit_method(task, method, X, outcomes[task], holdout=0.3, seed=0, **limits)
