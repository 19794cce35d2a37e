"""Under monotonic constraints, is our training loss below that of scikit-learn's tree?

Each problem is a table, a size and a set of signs. Our tree gets the depth limit of scikit-learn's
and as many leaves as that has. Both losses are worked out here, from the predictions.
"""

import time

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.common import TIE, Data, available, collect, load, optimise

MAX_ROWS, MAX_COLUMNS = 5000, 60
# The depth, and scikit-learn's `max_leaf_nodes`.
SIZES = {"depth 2": (2, None), "depth 4": (4, None), "8 leaves": (6, 8)}
SETTINGS = [
    ("depth 2", "agreeing"),
    ("depth 2", "random"),
    ("8 leaves", "random"),
    ("depth 4", "agreeing"),
]


def _signs(data: Data, kind: str, seed: int) -> np.ndarray:
    """Constrain every column as it correlates with the outcome, or two in three at random."""
    if kind == "random":
        signs = np.random.default_rng(seed).integers(-1, 2, data.X.shape[1])
        return signs if signs.any() else signs + 1
    outcome = data.y if data.task == "regression" else data.y == np.unique(data.y)[1]
    return np.where((outcome - outcome.mean()) @ data.X >= 0, 1, -1)


def _predict(model: DecisionTreeRegressor | DecisionTreeClassifier, X: np.ndarray) -> np.ndarray:
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def _violations(model: DecisionTreeRegressor, X: np.ndarray, signs: np.ndarray) -> int:
    """Count the rows whose prediction moves the wrong way when one cell takes another row's."""
    rng, before, count = np.random.default_rng(0), _predict(model, X), 0
    for feature in np.flatnonzero(signs):
        moved = X.copy()
        moved[:, feature] = rng.permutation(X[:, feature])
        step = signs[feature] * (moved[:, feature] - X[:, feature])
        count += int(np.sum(step * (_predict(model, moved) - before) < 0))
    return count


def _measure(task: str, dataset: str, size: str, signs: str, seed: int) -> list[dict]:
    data, (depth, max_leaves) = load(task, dataset), SIZES[size]
    constraints, regression = _signs(data, signs, seed), task == "regression"
    kind = DecisionTreeRegressor if regression else DecisionTreeClassifier
    theirs = kind(
        max_depth=depth, max_leaf_nodes=max_leaves, monotonic_cst=constraints, random_state=seed
    ).fit(data.X, data.y)
    began, leaves = time.process_time(), theirs.get_n_leaves()
    ours = optimise(data, depth, seed, max_leaves=leaves, monotonic_cst=constraints, teacher=None)
    seconds = time.process_time() - began
    y = data.y if regression else data.y == ours.classes_[1]
    losses = {
        name: np.mean((y - _predict(model, data.X)) ** 2) / y.var()
        for name, model in (("ours", ours), ("sklearn", theirs))
    }
    sizes = {"leaves": leaves, "our_leaves": ours.get_n_leaves(), "cpu_seconds": seconds}
    return [losses | sizes | {"violations": _violations(ours, data.X, constraints)}]


def _suits(data: Data) -> bool:
    """Say whether a table is small, complete, and has a number or two classes to predict."""
    small = len(data.X) <= MAX_ROWS and data.X.shape[1] <= MAX_COLUMNS
    binary = data.task == "regression" or len(np.unique(data.y)) == 2
    return small and binary and not np.isnan(data.X).any()


def monotone(seeds: int) -> pd.DataFrame:
    """Give the share of problems on which our squared error (for classes, Brier's) is no worse."""
    tables = [
        {"task": task, "dataset": name}
        for task in ("regression", "classification")
        for name in available(task)
        if _suits(load(task, name))
    ]
    cases = [
        table | {"size": size, "signs": signs, "seed": seed}
        for seed in range(seeds)
        for size, signs in SETTINGS
        for table in tables
    ]
    runs = collect("monotone", cases, _measure)
    runs = runs.assign(
        no_worse=runs["ours"] <= runs["sklearn"] + TIE,
        better=runs["ours"] < runs["sklearn"] - TIE,
        ratio=(runs["ours"] + TIE) / (runs["sklearn"] + TIE),
    )
    return (
        pd.concat([runs, runs.assign(size="all", signs="all")])
        .groupby(["size", "signs"])
        .agg(
            problems=("ours", "size"),
            no_worse=("no_worse", "mean"),
            better=("better", "mean"),
            median_ratio=("ratio", "median"),
            violations=("violations", "sum"),
            cpu_seconds=("cpu_seconds", "median"),
        )
    )
