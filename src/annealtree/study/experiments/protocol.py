"""What the notebooks' methods share: the greedy baselines, and a clock that skips compiling."""

import time
from collections.abc import Callable
from functools import cache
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
from annealtree.search.settings import AnnealSearch, ThesisSearch, Tuning
from annealtree.study.data.splits import Split
from annealtree.tables.outcomes import survival_target
from annealtree.tasks.base import make_problem
from annealtree.validation.rivals import cart, pruned_on_holdout

METHODS = ("peer", "local", "thesis", "anneal")
PUBLISHED = {"schedule": "geometric", "chain_length": 2, "radius": 3}
_TREES: dict[str, Any] = {
    "classification": OptimalTreeClassifier,
    "policy": OptimalPolicyTree,
    "survival": OptimalSurvivalTree,
    "regression": OptimalTreeRegressor,
}


def greedy_peer(tree: Any, X: pd.DataFrame, y: Any) -> Any:
    """Fit scikit-learn's or scikit-survival's tree under the limits of an unfitted tree of ours."""
    return fit_peer(
        next(task for task, kind in _TREES.items() if isinstance(tree, kind)),
        X.to_numpy(dtype=float),
        np.asarray(y),
        max_depth=tree.max_depth,
        min_leaf=tree.min_samples_leaf,
        holdout=getattr(tree.complexity, "holdout", None),
        seed=tree.random_state,
        maximize=getattr(tree, "maximize", True),
        max_leaves=tree.max_leaves,
    )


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


def adopt_peer(tree: Any, peer: Any, X: pd.DataFrame, y: Any, **fit_params: Any) -> Any:
    """Make a tree of ours hold a fitted peer, so that all methods are drawn and saved alike.

    A threshold may move within a gap between training rows, so the original stays as `peer_`.
    """
    # A regression tree's alpha is our complexity in squared outcomes. A policy's has no such match.
    alpha = peer.ccp_alpha / (np.var(y) or 1) if isinstance(tree, OptimalTreeRegressor) else 0.0
    tree.set_params(search="greedy", complexity=float(alpha))
    training = tree._prepare(X, y, **fit_params)
    columns = rank_columns(training.X, training.schema.categorical)
    problem = make_problem(columns, training.task, tree.max_depth, 1, 0.0)
    nodes = import_peer(peer, training.X, problem)
    found = describe(nodes, columns, training.X, training.task, training.request)
    tree._adopt(training, found).peer_ = peer
    return tree


def timed(
    method: Callable[..., Any], split: Split, *more: Any, **changes: Any
) -> tuple[Any, float]:
    """Return the tree that a method fits to a split, and the CPU seconds that it took."""
    _warm_up(split.task)
    began = time.process_time()
    tree = method(split, *more, **changes)
    seconds = round(time.process_time() - began, 4)
    if not isinstance(tree, _TREES[split.task]):
        raise TypeError(
            f"A method must return a fitted {_TREES[split.task].__name__}, not {tree!r}. Pass a "
            "scikit-learn tree through adopt_peer, and list any other model under own.rivals."
        )
    return tree, seconds


@cache
def _warm_up(task: str) -> None:
    """Import and compile, once a process, so that no timing includes it."""
    x = np.arange(40.0)
    outcomes = {
        "classification": x % 7 > 2,
        "regression": x % 7,
        "policy": pd.DataFrame({"a": x % 7, "b": x % 5}),
        "survival": survival_target(1 + x % 7, x % 3 > 0),
    }
    X, y = pd.DataFrame({"a": x, "b": x % 7 // 2}), outcomes[task]
    tuning = Tuning(holdout=0.3, score="thesis")
    tree = _TREES[task](3, min_samples_leaf=4, complexity=tuning, n_jobs=1, random_state=0)
    tree.set_params(search=ThesisSearch(1, peer=greedy_peer(tree, X, y))).fit(X, y)
    tree.set_params(search=AnnealSearch(0.001), complexity="auto", teacher=None).fit(X, y)
