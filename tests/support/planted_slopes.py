"""Models with random slopes of every form at any node, built without a search."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from drawn_trees import messy_table, random_tree
from four_tasks import make, noisy_outcome

from annealtree.core.slopes import Slope
from annealtree.search.request import Found

LINKS = {"classification": "logit", "regression": "identity", "poisson": "log", "survival": "log"}
DAY = 86_400e9


def _round(value):
    return float(f"{value:.2g}")


def random_slope(schema, X, node, link, rng):
    """Return a slope with round numbers, on any column that has two or more values."""
    while True:
        feature = int(rng.integers(len(schema)))
        column, values = schema[feature], X[:, feature]
        present = np.unique(values[~np.isnan(values)])
        if len(present) > 1:
            break
    size = rng.choice([-1, 1]) * rng.uniform(0.1, 0.7)
    change = _round(size if link == "identity" else np.exp(size))
    if rng.random() < 0.15:
        return Slope(node, feature, "missing", change)
    if column.kind == "category":
        levels = rng.choice(len(column.levels), rng.integers(1, 3), replace=False)
        return Slope(node, feature, "levels", change, levels=tuple(sorted(levels.tolist())))
    if column.kind == "boolean":
        return Slope(node, feature, "linear", change, float(rng.integers(2)))
    ends = np.quantile(present, [0.1, 0.5, 0.9], method="nearest").tolist()
    if column.kind == "ordered":
        return Slope(node, feature, "linear", change, ends[1], 1.0, ends[0], ends[2])
    if column.kind == "number":
        low, centre, high = (_round(min(max(end, -1e300), 1e300)) for end in ends)
        unit = 10.0 ** np.floor(np.log10(high - low or 1.0))
    else:
        units = [
            unit
            for unit in (3652.5 * DAY, 365.25 * DAY, 30 * DAY, DAY, 3600e9)
            if unit < ends[2] - ends[0]
        ]
        unit = [*units, 1e9][0]
        low, centre, high = (end // min(unit, DAY) * min(unit, DAY) for end in ends)
    centre = centre if (node + feature) % 3 else high  # such a slope is worded downward
    log = low > 0 and column.kind != "date" and rng.random() < 0.5
    return Slope(node, feature, "log" if log else "linear", change, centre, float(unit), low, high)


def with_slopes(tree, schema, X, link, n_slopes, rng):
    """Return a `Tree` with random slopes, about half of them at the root."""
    nodes = np.sort(rng.integers(tree.n_nodes, size=n_slopes) * (rng.random(n_slopes) < 0.6))
    slopes = tuple(random_slope(schema, X, node, link, rng) for node in nodes.tolist())
    return replace(tree, slopes=slopes, link=link)


def adopted(model, X, y, tree, estimates, **fit_params):
    """Fit a model as if its search had found a tree, or what `tree(training)` returns."""
    training = model._prepare(X, y, **fit_params)
    tree = tree(training) if callable(tree) else tree
    estimates = estimates(tree) if callable(estimates) else np.array(estimates, dtype=float)
    found = Found(tree, estimates, np.zeros(X.shape[1]), 0.5, 0.0, 0.0, 0.0, 1, np.empty((0, 2)))
    return model._adopt(training, found)


def sloped_model(task, seed=0, n_leaves=4, n_slopes=5, table=None, y=None, **params):
    """Return a fitted estimator with random splits, slopes and leaf values, and its X and y.

    `task` is one of `LINKS`. The classes are "no" and "yes", and `params` go to the estimator.
    """
    rng = np.random.default_rng(seed)
    X = messy_table(rng, 300) if table is None else table
    if y is None:
        y = noisy_outcome("survival" if task == "survival" else "regression", np.zeros(len(X)), rng)
        y = np.where(y > 0, "yes", "no") if task == "classification" else y
        y = pd.Series(rng.poisson(2, len(X))) if task == "poisson" else y
    params = {"criterion": "poisson"} | params if task == "poisson" else params
    model = make("regression" if task == "poisson" else task, **params)

    def tree(training):
        plain = random_tree(training.schema, training.X, n_leaves, rng)
        return with_slopes(plain, training.schema, training.X, LINKS[task], n_slopes, rng)

    def estimates(tree):
        scores = rng.normal(size=(tree.n_nodes, 1)) / 2
        if task == "classification":
            return 1 / (1 + np.exp(scores * [1, -1]))
        return scores if task == "regression" else np.exp(scores)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the rows are noise, and some leaves tiny
        return adopted(model, X, y, tree, estimates), X, y
