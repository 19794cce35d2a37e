"""The rivals, on one-hot categories with missing values left in. Each is tuned on training rows."""

import warnings
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from annealtree.validation.regression import Target
from annealtree.validation.rivals import cart, forest, predict_by_rival
from benchmarks.heldout import scores, tables
from benchmarks.heldout.tables import LIMITS, MAX_DEPTH, Split

LEAF_SIZES = (1, 5, 10, 20, 50, 100)
SHRINKAGES = (0, 1, 3, 10, 30, 100, 300, 1000)
# The log-rank test costs a pass over the distinct times at every threshold.
N_TIMES = 32
N_TREES = 100
OBLIQUE_LEAF_SIZES = (50, 20, 5)


def one_hot(data: Split) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the training and held-out features as numbers, and each column's feature."""
    parts = [
        pd.get_dummies(x, dummy_na=x.hasnans) if x.dtype == "category" else x.to_frame()
        for _, x in pd.concat([data.X, data.X_test]).items()
    ]
    X = np.hstack([part.to_numpy(np.float32) for part in parts])
    source = np.repeat(data.X.columns, [part.shape[1] for part in parts])
    return X[: len(data.X)], X[len(data.X) :], np.asarray(source)


def _coarsened(y: np.ndarray) -> np.ndarray:
    """Round times down to quantiles of the event times, which keeps early dropouts out of risk."""
    levels = np.linspace(0, 1, N_TIMES, endpoint=False)
    edges = np.unique(np.quantile(y["time"][y["event"]], levels, method="lower"))
    coarse = y.copy()
    coarse["time"] = 1 + np.searchsorted(edges, y["time"], side="right")
    return coarse


class BestFirst:
    """A tree grown best-first. Its first 2k - 1 nodes are the best-first tree of k leaves."""

    def __init__(
        self, task: str, X: np.ndarray, y: np.ndarray, leaf_size: int, any_size: bool = False
    ) -> None:
        self.task, self.y = task, y
        self.max_leaves = tables.MAX_ROWS if any_size else max(LIMITS)
        options = {
            "max_depth": None if any_size else MAX_DEPTH,
            "max_leaf_nodes": self.max_leaves,
            "min_samples_leaf": leaf_size,
            "random_state": 0,
        }
        if task == "survival":
            self.tree = cart(task, low_memory=True, **options).fit(X, _coarsened(y)).tree_
        else:
            self.tree = cart(task, **options).fit(X, y).tree_
        self.parent = np.zeros(self.tree.node_count, dtype=int)
        inner = np.flatnonzero(self.tree.children_left >= 0)
        self.parent[self.tree.children_left[inner]] = inner
        self.parent[self.tree.children_right[inner]] = inner
        self.values = self._node_values(*self._node_sums(X, y))

    def _node_sums(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's summed outcome and its rows, or its events and its exposure."""
        mass = np.ones(len(y))
        if self.task == "survival":
            y, mass = y["event"], scores.exposure(self.y, y)
        outcome = y[:, None] == np.unique(self.y) if self.task == "classification" else y[:, None]
        reached = self.tree.decision_path(X).T
        return reached @ outcome.astype(float), reached @ mass[:, None]

    def _node_values(self, total: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """Return the nodes' predictions for each shrinkage (Agarwal and others, 2022)."""
        if self.task == "survival":
            # One imagined event keeps a leaf without events from a ratio of 0.
            return ((total + 1) / (mass + 1))[None]
        mean = total / mass
        values = np.tile(mean, (len(SHRINKAGES), 1, 1))
        for node, parent in enumerate(self.parent[1:], 1):
            kept = 1 / (1 + np.array(SHRINKAGES)[:, None] / mass[parent])
            values[:, node] = values[:, parent] + kept * (mean[node] - mean[parent])
        return values

    def losses(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the loss on some rows, up to a constant, by number of leaves and shrinkage."""
        total, mass = self._node_sums(X, y)
        if self.task == "survival":
            loss = (mass * self.values - total * np.log(self.values)).sum(axis=2).T
        else:
            loss = (mass * self.values**2 - 2 * total * self.values).sum(axis=2).T
        change = np.zeros((self.max_leaves, loss.shape[1]))
        change[0] = loss[0]
        change[1 : self.tree.n_leaves] = loss[1::2] + loss[2::2] - loss[self.parent[1::2]]
        return change.cumsum(axis=0)

    def predict(self, X: np.ndarray, n_leaves: int, shrinkage: int) -> np.ndarray:
        """Predict with the first `n_leaves` leaves, and the shrinkage at that place in the list."""
        node = self.tree.apply(X)
        while (late := node >= 2 * n_leaves - 1).any():
            node[late] = self.parent[node[late]]
        values = self.values[shrinkage, node]
        return values if self.task == "classification" else values[:, 0]


class Pruned(NamedTuple):
    """A tuned tree's held-out predictions, its size, and the features that it asks about."""

    predicted: np.ndarray
    leaves: int
    features: set[str]


class TunedTree:
    """Five-fold cross-validation of the size, leaf size and shrinkage, for every limit at once."""

    def __init__(self, data: Split, seed: int, any_size: bool = False) -> None:
        X, self.X_test, self.source = one_hot(data)
        task, y = data.task, data.y
        fold = tables.folds(task, y, seed)
        # Largest first, so that a tie goes to the larger leaves.
        self.sizes = [size for size in LEAF_SIZES[::-1] if size <= len(y) / 4]
        self.grow = cache(lambda size: BestFirst(task, X, y, size, any_size))
        by_size = [
            sum(
                BestFirst(task, X[~held], y[~held], size, any_size).losses(X[held], y[held])
                for held in fold == np.unique(fold)[:, None]
            )
            for size in self.sizes
        ]
        self.losses = np.stack(by_size, axis=1)

    def best(self, limit: int, shrink: bool) -> Pruned:
        """Refit the best setting of at most `limit` leaves on all the training rows."""
        losses = self.losses[:limit, :, : None if shrink else 1]
        n_splits, size, shrinkage = np.unravel_index(losses.argmin(), losses.shape)
        grown = self.grow(self.sizes[size])
        n_leaves = int(min(n_splits + 1, grown.tree.n_leaves))
        columns = grown.tree.feature[grown.parent[1 : 2 * n_leaves - 1]]
        predicted = grown.predict(self.X_test, n_leaves, shrinkage)
        return Pruned(predicted, n_leaves, set(self.source[columns]))


# CART with and without shrinkage share one cross-validation, at every limit.
_TUNED: dict[str, TunedTree] = {}


def best_first(
    data: Split, seed: int, limit: int, shrink: bool = False
) -> tuple[np.ndarray, dict[str, Any]]:
    """Fit tuned CART, or for survival scikit-survival's tree."""
    key = joblib.hash((data, seed))
    if key not in _TUNED:
        _TUNED[key] = TunedTree(data, seed)
    tree = _TUNED[key].best(limit, shrink)
    return tree.predicted, {"leaves": tree.leaves}


def cart_of_any_size(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fit tuned CART with no limit on its depth or leaves."""
    tree = TunedTree(data, seed, any_size=True).best(tables.MAX_ROWS, shrink=False)
    return tree.predicted, {"leaves": tree.leaves}


def regression(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fit the ridge regression of `evaluate_tree` on every column: linear, logistic or log-linear.

    Censored times are events over exposure, so that it is fitted by the deviance that scores it.
    New values keep to the training range, or one wild value would decide a table's loss.
    """
    X, X_test, _ = one_hot(data)
    filled = SimpleImputer(strategy="median", add_indicator=True)
    X, X_test = filled.fit_transform(X.astype(float)), filled.transform(X_test.astype(float))
    y, own, ones = data.y, np.arange(len(X)), np.ones(len(X))
    if data.task == "survival":
        hazard = scores.exposure(y, y)
        target = Target("regression", (y["event"] / hazard)[:, None], hazard, own, power=1)
    elif data.task == "classification":
        target = Target(data.task, 1.0 * (y[:, None] == np.unique(y)), ones, own)
    else:
        target = Target(data.task, y[:, None], ones, own)
    within = X_test.clip(X.min(axis=0), X.max(axis=0))
    predicted = predict_by_rival("regression", X, target, within, seed, tree=None)
    return predicted if data.task == "classification" else predicted[:, 0], {"terms": X.shape[1]}


def oblique(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fit obliquetree, whose splits also take two features, with its depth and leaf size tuned.

    It has no limit on leaves, so it gets at most the depth that holds as many. It refuses missing
    values, so they become the training median.
    """
    import obliquetree

    X, X_test, _ = one_hot(data)
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    X, X_test = numbers.fit_transform(X.astype(float)), numbers.transform(X_test.astype(float))
    classifies = data.task == "classification"
    outcome = (data.y[:, None] == np.unique(data.y) if classifies else data.y[:, None]) * 1.0

    def fitted(rows: np.ndarray, new: np.ndarray, depth: int, size: int) -> tuple[np.ndarray, int]:
        kind = obliquetree.Classifier if classifies else obliquetree.Regressor
        y = np.unique(data.y[rows], return_inverse=True)[1] if classifies else data.y[rows]
        tree = kind(max_depth=depth, min_samples_leaf=size, random_state=seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of feature combinations")
            tree.fit(X[rows], y)
        # The leaves' own means, with a column even for a class that these rows lack.
        means = pd.DataFrame(outcome[rows]).groupby(tree.apply(X[rows])).mean()
        return means.loc[tree.apply(new)].to_numpy(), len(means)

    fold = tables.folds(data.task, data.y, seed)

    def loss(setting: tuple[int, int]) -> float:
        return sum(
            np.sum((fitted(~held, X[held], *setting)[0] - outcome[held]) ** 2)
            for held in fold == np.unique(fold)[:, None]
        )

    settings = product(range(1, int(np.log2(limit)) + 1), OBLIQUE_LEAF_SIZES)
    predicted, n_leaves = fitted(np.arange(len(X)), X_test, *min(settings, key=loss))
    return predicted if classifies else predicted[:, 0], {"leaves": n_leaves}


def survival_forest(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Return a random survival forest's hazard ratios.

    The forest's risk has no scale. The ratio is a power of it, fitted to the training rows'
    out-of-bag risks by the deviance that scores every method.
    """
    X, X_test, _ = one_hot(data)
    model = forest(
        "survival",
        n_estimators=N_TREES,
        min_samples_leaf=max(5, round(len(X) ** 0.5 / 2)),
        oob_score=True,
        low_memory=True,
        random_state=seed,
    ).fit(X, _coarsened(data.y))
    # The offset keeps a risk of 0 finite.
    offset = 0.01 * model.oob_prediction_.mean()
    hazard = scores.exposure(data.y, data.y)
    scale = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(
        np.log(model.oob_prediction_ + offset)[:, None], data.y["event"] / hazard, hazard
    )
    return scale.predict(np.log(model.predict(X_test) + offset)[:, None]), {}


def policy_tree(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fit econml's tree. It has no limit on leaves, so it gets the depth that holds as many."""
    from econml.policy import PolicyTree

    X, X_test, _ = one_hot(data)
    model = PolicyTree(
        max_depth=int(np.log2(limit)), honest=False, min_balancedness_tol=0.5, random_state=seed
    ).fit(X, data.y)
    return model.predict(X_test), {"leaves": model.tree_.n_leaves}
