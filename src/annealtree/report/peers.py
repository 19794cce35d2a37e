"""The usual models beside which a report scores its tree: CART and a random forest."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from annealtree.core import scores
from annealtree.core.follow_up import FollowUp
from annealtree.core.survival import exposures, steps_taken
from annealtree.learners.design import TableDesign
from annealtree.search.folds import fold_numbers
from annealtree.tables.outcomes import survival_target
from annealtree.validation.outcomes import Censored, Classes, Forecast, Numbers, ObservedOutcome

CART, FOREST = "CART", "Random forest"
_TUNING_FOLDS, _MOST_ALPHAS, _MOST_TIMES = 5, 12, 100


def _concordance(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    rows, ones = FollowUp.right_censored(y["time"], y["event"]), np.ones(len(y))
    return float(np.nan_to_num(scores.concordance(rows, model.predict(X), ones, ones)[0], nan=0.5))


def _negative_brier(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    chances = model.predict_proba(X)
    return float((chances * (2 * (y[:, None] == model.classes_) - chances)).sum(axis=1).mean() - 1)


def fit_peers(
    task: str, X: np.ndarray, y: np.ndarray, group: np.ndarray, tree: Any, n_estimators: int
) -> dict[str, Any]:
    """Fit a greedy tree within the limits of ours, with its size cross-validated, and a forest."""
    limits = {"max_depth": max(tree.max_depth, 1), "random_state": 0}
    most = max(2, min(2 ** limits["max_depth"], tree.max_leaves or np.inf))
    limits |= {"max_leaf_nodes": most} if tree.max_leaves else {}
    many = {"n_estimators": n_estimators, "random_state": 0}
    scoring: Any = "neg_mean_squared_error"
    if task == "survival":
        from sksurv.ensemble import RandomSurvivalForest
        from sksurv.tree import SurvivalTree

        # Their every node holds a whole curve, so the times are rounded up to a grid.
        times = np.unique(y["time"])
        if len(times) > _MOST_TIMES:
            grid = np.quantile(times, np.linspace(0, 1, _MOST_TIMES))
            y = y.copy()
            y["time"] = grid[np.searchsorted(grid, y["time"])]
        cart, forest = SurvivalTree(**limits), RandomSurvivalForest(**many, min_samples_leaf=10)
        sizes = {"max_leaf_nodes": sorted({min(size, most) for size in (2, 3, 4, 6, most)})}
        sizes["min_samples_leaf"], scoring = [5, 20], _concordance
    else:
        if task == "classification":
            cart, forest = DecisionTreeClassifier(**limits), RandomForestClassifier(**many)
            scoring = _negative_brier
        else:
            # Estimated rewards are far noisier than an outcome, so their leaves must be larger.
            leaf = 20 if task == "policy" else 3
            cart = DecisionTreeRegressor(**limits)
            forest = RandomForestRegressor(**many, min_samples_leaf=leaf, max_features=0.5)
        path = np.maximum(cart.cost_complexity_pruning_path(X, y).ccp_alphas, 0)
        inside = (path + np.append(path[1:], 2 * path[-1])) / 2
        alphas = np.quantile(inside, np.linspace(0, 1, _MOST_ALPHAS), method="nearest")
        sizes = {"ccp_alpha": np.unique(alphas).tolist()}
    strata = y["event"] if task == "survival" else np.zeros(len(X))
    folds = PredefinedSplit(fold_numbers(strata, group, _TUNING_FOLDS, 0))
    search = GridSearchCV(cart, sizes, scoring=scoring, cv=folds).fit(X, y)
    return {CART: search.best_estimator_, FOREST: forest.fit(X, y)}


def _plain_times(truth: Censored, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return right-censored times for the peers, and `truth.times` on the same clock.

    They know nothing of entry or causes, so for those the clock is the baseline cumulative hazard.
    """
    rows = truth.rows.take(train)
    if not (rows.delayed or rows.competing.any()):
        return survival_target(rows.time, rows.event), truth.times
    exposure, times, total = exposures(rows, np.ones(len(rows.time)))
    clock = np.append(0.0, total)[steps_taken(times, truth.times)]
    return survival_target(exposure, rows.event), clock


def _forecast(model: Any, X: np.ndarray, truth: ObservedOutcome, times: np.ndarray) -> Forecast:
    if isinstance(truth, Classes):
        chances = np.zeros((len(X), truth.label.max() + 1))
        chances[:, model.classes_] = model.predict_proba(X)
        costs = -chances if truth.costs is None else chances @ truth.costs
        return Forecast(costs.argmin(axis=1), chances)
    if isinstance(truth, Numbers):
        return Forecast(model.predict(X), np.empty((len(X), 0)))
    steps = np.pad(1 - model.predict_survival_function(X, return_array=True), ((0, 0), (1, 0)))
    return Forecast(model.predict(X), steps[:, steps_taken(model.unique_times_, times)])


def score_peers(
    task: str,
    X: pd.DataFrame,
    truth: ObservedOutcome,
    folds: np.ndarray,
    tree: Any,
    n_estimators: int,
) -> dict[str, pd.DataFrame]:
    """Score each peer on the tree's own folds, as `evaluate_tree` scores the tree."""
    forecasts: dict[str, list[Forecast]] = {CART: [], FOREST: []}
    for fold in range(folds.max() + 1):
        train = (folds != fold) & (truth.weight > 0)
        matrix, times = TableDesign(X[train]).matrix(X), np.empty(0)
        if isinstance(truth, Censored):
            y, times = _plain_times(truth, train)
        else:
            y = (truth.y if isinstance(truth, Numbers) else truth.strata)[train]
        peers = fit_peers(task, matrix[train], y, truth.group[train], tree, n_estimators)
        for name, model in peers.items():
            forecasts[name].append(_forecast(model, matrix, truth, times))
    # A forest learns its training rows by heart, so its folds would only seem to disagree.
    return {
        name: truth.scores(Forecast.held_out(by_fold, folds), folds, by_fold * (name == CART))
        for name, by_fold in forecasts.items()
    }
