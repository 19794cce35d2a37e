"""The usual models beside which a tree is scored: CART, tuned in several ways, and a forest.

A task is "classification", "regression", "survival" or "policy". For a policy, `y` has a column of
rewards for each treatment, and a rival is a regression on all of them at once.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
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


def cart(task: str, **options: Any) -> Any:
    """Return a task's greedy tree, unfitted. Only that of survival needs scikit-survival."""
    if task == "survival":
        from sksurv.tree import SurvivalTree

        return SurvivalTree(**options)
    kind = DecisionTreeClassifier if task == "classification" else DecisionTreeRegressor
    return kind(**options)


def forest(task: str, **options: Any) -> Any:
    """Return a task's random forest, unfitted. Only that of survival needs scikit-survival."""
    if task == "survival":
        from sksurv.ensemble import RandomSurvivalForest

        return RandomSurvivalForest(**{"min_samples_leaf": 10} | options)
    if task == "classification":
        return RandomForestClassifier(**options)
    # Estimated rewards are far noisier than an outcome, so their leaves must be larger.
    leaf = 20 if task == "policy" else 3
    return RandomForestRegressor(**{"min_samples_leaf": leaf, "max_features": 0.5} | options)


def cross_validated(
    task: str, model: Any, sizes: dict[str, Any], X: Any, y: Any, folds: Any = None
) -> Any:
    """Fit a model with the `sizes` that score best, by default in five folds of adjacent rows."""
    scorers = {"classification": _negative_brier, "survival": _concordance}
    scoring = scorers.get(task, "neg_mean_squared_error")
    return GridSearchCV(model, sizes, scoring=scoring, cv=folds).fit(X, y).best_estimator_


def _concordance(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    rows, ones = FollowUp.right_censored(y["time"], y["event"]), np.ones(len(y))
    return float(np.nan_to_num(scores.concordance(rows, model.predict(X), ones, ones)[0], nan=0.5))


def _negative_brier(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    chances = model.predict_proba(X)
    return float((chances * (2 * (y[:, None] == model.classes_) - chances)).sum(axis=1).mean() - 1)


def pruned_on_holdout(
    model: Any, X: np.ndarray, y: np.ndarray, holdout: float, maximize: bool = True
) -> Any:
    """Fit a regression tree, pruned by its score on the last `holdout` share of the rows.

    The score is the squared error, or for rewards the mean reward of what the tree prescribes.
    """
    n_fit = len(X) - max(round(holdout * len(X)), 1)
    path = model.cost_complexity_pruning_path(X[:n_fit], y[:n_fit]).ccp_alphas
    alphas = np.maximum(_midpoints(np.unique(path)), 0)
    trial = clone(model).fit(X[:n_fit], y[:n_fit])
    leaf, held = trial.apply(X[n_fit:]), y[n_fit:]
    losses = []
    for alpha in alphas:
        value = trial.tree_.value[pruned_nodes(trial.tree_, alpha)[leaf], :, 0]
        if y.ndim == 1:
            losses.append(np.mean((value[:, 0] - held) ** 2))
        else:
            sign = 1 if maximize else -1
            chosen = np.argmax(sign * value, axis=1)
            losses.append(-sign * np.mean(held[np.arange(len(held)), chosen]))
    simplest_best = len(losses) - 1 - int(np.argmin(losses[::-1]))
    return clone(model).set_params(ccp_alpha=alphas[simplest_best]).fit(X, y)


def _midpoints(path: np.ndarray) -> np.ndarray:
    """Return an alpha inside each interval of a pruning path. The last has no end, so is capped."""
    return (path + np.append(path[1:], 2 * path[-1])) / 2


def pruned_nodes(tree: Any, alpha: float) -> np.ndarray:
    """Map each node of a scikit-learn `tree_` to the node that holds its rows after pruning.

    Pruning at `alpha` this way avoids a refit for every candidate.
    """
    left, right = tree.children_left, tree.children_right
    splits = np.flatnonzero(left >= 0)
    cost = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    cut = np.zeros(tree.node_count, dtype=bool)
    for node in splits[::-1]:
        as_split = cost[left[node]] + cost[right[node]] + alpha
        cut[node], cost[node] = cost[node] <= as_split, min(cost[node], as_split)
    stands_for = np.arange(tree.node_count)
    for node in splits:
        if cut[node]:
            stands_for[[left[node], right[node]]] = stands_for[node]
            cut[[left[node], right[node]]] = True
    return stands_for


def fit_rivals(
    task: str, X: np.ndarray, y: np.ndarray, group: np.ndarray, tree: Any, n_estimators: int
) -> dict[str, Any]:
    """Fit a greedy tree within the limits of ours, with its size cross-validated, and a forest."""
    depth = max(tree.max_depth, 1)
    most = max(2, min(2**depth, tree.max_leaves or np.inf))
    leaves = most if tree.max_leaves else None
    greedy = cart(task, max_depth=depth, max_leaf_nodes=leaves, random_state=0)
    if task == "survival":
        # Their every node holds a whole curve, so the times are rounded up to a grid.
        times = np.unique(y["time"])
        if len(times) > _MOST_TIMES:
            grid = np.quantile(times, np.linspace(0, 1, _MOST_TIMES))
            y = y.copy()
            y["time"] = grid[np.searchsorted(grid, y["time"])]
        sizes = {"max_leaf_nodes": sorted({min(size, most) for size in (2, 3, 4, 6, most)})}
        sizes["min_samples_leaf"] = [5, 20]
    else:
        inside = _midpoints(np.maximum(greedy.cost_complexity_pruning_path(X, y).ccp_alphas, 0))
        alphas = np.quantile(inside, np.linspace(0, 1, _MOST_ALPHAS), method="nearest")
        sizes = {"ccp_alpha": np.unique(alphas).tolist()}
    strata = y["event"] if task == "survival" else np.zeros(len(X))
    folds = PredefinedSplit(fold_numbers(strata, group, _TUNING_FOLDS, 0))
    return {
        CART: cross_validated(task, greedy, sizes, X, y, folds),
        FOREST: forest(task, n_estimators=n_estimators, random_state=0).fit(X, y),
    }


def _plain_times(truth: Censored, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return right-censored times for the rivals, and `truth.times` on the same clock.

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


def score_rivals(
    task: str,
    X: pd.DataFrame,
    truth: ObservedOutcome,
    folds: np.ndarray,
    tree: Any,
    n_estimators: int,
) -> dict[str, pd.DataFrame]:
    """Score each rival on the tree's own folds, as `evaluate_tree` scores the tree."""
    forecasts: dict[str, list[Forecast]] = {CART: [], FOREST: []}
    for fold in range(folds.max() + 1):
        train = (folds != fold) & (truth.weight > 0)
        matrix, times = TableDesign(X[train]).matrix(X), np.empty(0)
        if isinstance(truth, Censored):
            y, times = _plain_times(truth, train)
        else:
            y = (truth.y if isinstance(truth, Numbers) else truth.strata)[train]
        rivals = fit_rivals(task, matrix[train], y, truth.group[train], tree, n_estimators)
        for name, model in rivals.items():
            forecasts[name].append(_forecast(model, matrix, truth, times))
    # A forest learns its training rows by heart, so its folds would only seem to disagree.
    return {
        name: truth.scores(Forecast.held_out(by_fold, folds), folds, by_fold * (name == CART))
        for name, by_fold in forecasts.items()
    }
