"""Does a better fit predict better? Defaults at depth 4, against a cross-validated greedy tree."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from annealtree.study.experiments import scores
from annealtree.study.experiments.peers import pruned_nodes
from benchmarks import common
from benchmarks.common import Data, collect, estimator, load

_DEPTH = 4
_MAX_ROWS = 20_000
_OURS: dict[str, dict[str, Any]] = {"ours": {}, "robust": {"robustness": 0.1}}


def _cart(data: Data, seed: int) -> Any:
    """Return CART with its pruning chosen by five-fold squared error, which is Brier's score."""
    task, X, y = data
    kind = DecisionTreeClassifier if task == "classification" else DecisionTreeRegressor
    alphas = kind(max_depth=_DEPTH, random_state=0).cost_complexity_pruning_path(X, y).ccp_alphas
    alphas = np.maximum(alphas, 0)
    alphas = np.append(np.sqrt(alphas[:-1] * alphas[1:]), 2 * alphas[-1])
    loss = np.zeros(len(alphas))
    for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
        model = kind(max_depth=_DEPTH, random_state=0).fit(X[train], y[train])
        truth = y[test, None] == model.classes_ if task == "classification" else y[test, None]
        leaf = model.apply(X[test])
        for i, alpha in enumerate(alphas):
            value = model.tree_.value[pruned_nodes(model.tree_, alpha)[leaf], 0]
            loss[i] += np.sum((value - truth) ** 2)
    alpha = alphas[::-1][loss[::-1].argmin()]
    return kind(max_depth=_DEPTH, random_state=0, ccp_alpha=alpha).fit(X, y)


def _survival_tree(data: Data, seed: int) -> Any:
    """Return scikit-survival's tree. It cannot prune, so its depth and leaf size are tuned."""
    from sksurv.tree import SurvivalTree

    _, X, y = data
    folds = list(KFold(5, shuffle=True, random_state=seed).split(X))

    def fit(rows: Any, depth: int, leaf: float) -> Any:
        options = {"max_depth": depth, "min_samples_leaf": leaf, "low_memory": True}
        return SurvivalTree(**options, random_state=0).fit(X[rows], y[rows])

    def loss(setting: tuple[int, float]) -> float:
        return np.nanmean(
            [
                scores.survival_scores(fit(a, *setting), X[a], y[a], X[b], y[b])["honest_score"]
                for a, b in folds
            ]
        )

    settings = [(depth, leaf) for depth in range(1, _DEPTH + 1) for leaf in (3, 0.05)]
    settings.append((1, len(y)))  # one leaf
    return fit(slice(None), *min(settings, key=loss))


def _score(model: Any, train: Data, test: Data, ours: bool) -> dict[str, float]:
    if train.task == "classification":
        return scores.classification_scores(model, test.X, test.y)
    if train.task == "regression":
        return scores.regression_scores(model, train.y, test.X, test.y)
    ratio = model.predict(test.X) if ours else None
    return scores.survival_scores(model, train.X, train.y, test.X, test.y, ratio)


def _measure(task: str, dataset: str, fold: int, method: str) -> list[dict]:
    _, X, y = load(task, dataset)
    rows = np.random.default_rng(1).permutation(len(y))[:_MAX_ROWS]
    held = np.arange(len(rows)) % 4 == fold
    train, test = (Data(task, X[part], y[part]) for part in (rows[~held], rows[held]))
    if method == "peer":
        model = (_survival_tree if task == "survival" else _cart)(train, fold)
        n_splits = model.tree_.node_count // 2
    else:
        model = estimator(task, max_depth=_DEPTH, random_state=fold, **_OURS[method])
        n_splits = model.fit(train.X, train.y).n_splits_
    found = _score(model, train, test, method != "peer")
    return [
        {"n_splits": n_splits, "loss": found["honest_score"], "accuracy": found.get("accuracy")}
    ]


def _compare(table: pd.DataFrame, method: str, other: str) -> dict[tuple[str, ...], dict]:
    """Compare two methods over datasets, on the folds that both ran."""
    rows = {}
    for task, runs in table.groupby("task"):
        for measure in ("accuracy", "loss", "n_splits"):
            if runs[measure].isna().all():
                continue
            both = runs.pivot_table(measure, ["dataset", "fold"], "method")[[method, other]]
            sets = both.dropna().groupby("dataset").mean()
            gap = sets[method] - sets[other]
            figures = *sets.mean(), *scores.mean_interval(gap), (gap > 0).sum(), (gap < 0).sum()
            names = "first", "second", "difference", "low", "high", "sets higher", "sets lower"
            rows[f"{method} - {other}", task, measure] = dict(zip(names, figures, strict=True))
    return rows


def heldout(seeds: int) -> pd.DataFrame:
    """Hold out a different quarter of each dataset for each seed, up to four.

    Robust training is tried on the first quarter.
    """
    cases = [
        {"task": task, "dataset": name, "fold": fold, "method": method}
        for task in ("survival", "regression", "classification")
        for name in common.available(task)
        for fold in range(min(seeds, 4))
        for method in ("peer", "ours", *["robust"] * (fold == 0))
    ]
    table = collect("heldout", cases, _measure)
    return pd.DataFrame(_compare(table, "ours", "peer") | _compare(table, "robust", "ours")).T
