"""The rivals of trees with slopes, and the one cross-validation that tunes them all.

FIGS, PILOT and STreeD fit two classes as the numbers 0 and 1, which is to minimise the Brier score.
None of the three takes censored times with linear terms.
"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.heldout import scores, tables
from benchmarks.heldout.regressions import Fits, Likelihood, Part
from benchmarks.heldout.rivals import one_hot
from benchmarks.heldout.tables import Split

LONG = 1000  # from this many training rows, three of the five folds are enough to tune on
BOOSTING_ROUNDS = (12, 25, 50, 100, 200, 400)
STREED_COLUMNS = {1: 12, 2: 12, 3: 6}  # by depth
STREED_LASSOS = (0.3, 0.15, 0.07, 0.03)
# A broken line is two slopes, and two separate lines are a split and two slopes.
_PILOT_TERMS = {"con": 0, "pcon": 1, "pconc": 1, "blin": 2, "plin": 3}

Limited = Callable[[int], tuple[np.ndarray, dict[str, Any]]]


def _fits(
    grid: Callable[[Part], Fits],
    task: str,
    X: np.ndarray,
    y: np.ndarray,
    new: np.ndarray,
    time: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms and the predictions of no model at all, and then of each setting."""
    scaled = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    X, new = scaled.fit_transform(X), scaled.transform(new)
    varies = np.ptp(X, axis=0) > 0
    part = Part(task, X[:, varies], y, new[:, varies], time)
    constant = scores.pooled_risk(y, time) if task == "survival" else y.mean()
    terms, predicted = zip((0, np.full(len(new), constant)), *grid(part), strict=True)
    return np.array(terms), np.array(predicted) if task == "regression" else np.clip(
        predicted, 0, 1
    )


def tuned(grid: Callable[[Part], Fits], data: Split, seed: int) -> Limited:
    """Cross-validate a grid. Under a limit on terms, the best setting that keeps to it is taken."""
    X, new = (rows.astype(float) for rows in one_hot(data)[:2])
    task, y, time = data.task, data.y, np.nan
    truth, weight = y, np.ones(len(y))
    if task == "survival":
        time = scores.median_time(data)
        truth, weight = scores.known_by(time, y, y)
    fold, losses = tables.folds(task, y, seed), 0.0
    for held in fold == np.arange(3 if len(y) >= LONG else tables.N_SPLITS)[:, None]:
        predicted = _fits(grid, task, X[~held], y[~held], X[held], time)[1]
        losses += (predicted - truth[held]) ** 2 @ weight[held]
    terms, predicted = _fits(grid, task, X, y, new, time)

    def best(limit: int) -> tuple[np.ndarray, dict[str, Any]]:
        k = np.nanargmin(np.where(terms <= (limit or np.inf), losses, np.inf))
        return predicted[k], {"terms": int(terms[k])}

    return best


def figs(part: Part) -> Fits:
    """Fit sums of trees. A split is a term."""
    from imodels import FIGSRegressor

    for n_splits in (1, 2, 4, 7, 12):
        model = FIGSRegressor(max_rules=n_splits).fit(part.X, 1.0 * part.y)
        yield model.complexity_, np.ravel(model.predict(part.new))


def pilot_terms(nodes: Any) -> int:
    """Count the terms in PILOT's `tree_summary`. Lines on one feature in one place are one line."""
    count, lines = 0, set()
    for kind, feature in zip(nodes["node_type"], nodes["feature_index"], strict=True):
        if kind == "lin":
            lines.add(feature)
        else:
            count += len(lines - ({feature} if kind in ("blin", "plin") else set()))
            count, lines = count + _PILOT_TERMS[kind], set()
    return count


def pilot(part: Part) -> Fits:
    """Fit PILOT at its defaults, and cut short, both with and without its costly kinds of node."""
    from pilot import PILOT

    short = [(1, 1), (1, 2), (1, 4), (1, 7), (2, 2), (2, 3), (2, 5), (2, 8), (3, 3), (3, 5)]
    y, unit = 1.0 * part.y, part.y.std() or 1.0
    for kinds, depths in [(None, (20, 100)), *product([None, [1, 2, 5, -1, -1, 5]], short)]:
        model = PILOT(kinds, *depths, min_sample_leaf=max(5, len(y) // 100)).train(part.X, y / unit)
        yield pilot_terms(model.tree_summary()), unit * np.ravel(model.predict(part.new))


def streed(part: Part) -> Fits:
    """Fit STreeD's optimal trees with one line in each leaf, and its stumps with a lasso in each.

    To finish in seconds it gets the columns that a forest finds best, each cut at its quintiles.
    """
    from pystreed import STreeDPiecewiseLinearRegressor

    centre, unit = part.y.mean(), part.y.std() or 1.0
    y = (part.y - centre) / unit
    forest = ExtraTreesRegressor(20, min_samples_leaf=5, max_features=0.3, random_state=0)
    best = np.argsort(-forest.fit(part.X, y).feature_importances_)
    make = partial(
        STreeDPiecewiseLinearRegressor, cost_complexity=0, min_leaf_node_size=max(10, len(y) // 50)
    )
    lines = [make(True, depth, n_splits) for depth, n_splits in [(1, 1), (2, 2), (2, 3), (3, 5)]]
    for model in lines + [make(False, 1, 1, lasso_penalty=p) for p in STREED_LASSOS]:
        columns = best[: STREED_COLUMNS[model.max_depth]]
        X = part.X[:, columns]
        new = part.new[:, columns].clip(X.min(axis=0), X.max(axis=0))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No feasible tree found")
            model.fit(_sides(X, X), y, X)
        if not model.is_fitted():  # it may find no tree under a strong lasso
            yield 0, np.full(len(new), centre)
            continue
        yield _streed_terms(model.get_tree()), centre + unit * model.predict(_sides(new, X), new)


def _sides(rows: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Say on which side of each quintile of X some rows lie. Two values are always told apart."""
    sides = []
    for values, known in zip(rows.T, X.T, strict=True):
        two = len(np.unique(known)) == 2
        cuts = np.unique(known.min() if two else np.quantile(known, [0.2, 0.4, 0.6, 0.8]))
        sides += [1 * (values > cut) for cut in cuts[cuts < known.max()]]
    return np.transpose(sides)


def _streed_terms(node: Any) -> int:
    if node.is_leaf_node():
        return np.count_nonzero(node.label.coefficients)
    return 1 + _streed_terms(node.left_child) + _streed_terms(node.right_child)


def boosted(part: Part) -> Fits:
    """Fit LightGBM with stumps, small trees and larger ones. For survival it fits hazard ratios."""
    import lightgbm

    outcome, start = Likelihood(part), None
    if part.task == "survival":
        start = np.log(scores.exposure(part.y, part.y))
    objective = {"regression": "l2", "classification": "binary", "survival": "poisson"}[part.task]
    options = {
        "objective": objective,
        "learning_rate": 0.06,
        "min_data_in_leaf": 10,
        "lambda_l2": 3,
        "feature_fraction": 0.7,
        "bagging_fraction": 0.7,
        "bagging_freq": 1,
        "num_threads": 1,
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(part.X, outcome.y, init_score=start, params=options)
    both = np.vstack([part.X, part.new])[0 if part.task == "survival" else len(part.X) :]
    for n_leaves in (2, 5, 20):
        model = lightgbm.train(options | {"num_leaves": n_leaves}, rows, BOOSTING_ROUNDS[-1])
        score, terms = np.zeros(len(both)), 0
        for first, end in zip((0, *BOOSTING_ROUNDS), BOOSTING_ROUNDS, strict=False):
            if first < model.num_trees():
                score += model.predict(both, first, end - first, raw_score=True, num_threads=1)
                terms = int(model.feature_importance(iteration=end).sum())
            yield terms, outcome.predict(*np.split(score, [len(both) - len(part.new)]))
