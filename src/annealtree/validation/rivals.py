"""The usual models beside which a tree is scored: CART, tuned in several ways, and a forest.

A task is "classification", "regression", "survival" or "policy". For a policy, `y` has a column of
rewards for each treatment, and a rival is a regression on all of them at once. The study and the
benchmarks take scikit-learn's and scikit-survival's models as they are. `predict_by_rival` has
those that are built in, which take weights, entry and causes, and need no scikit-survival.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from annealtree.core import scores
from annealtree.core.follow_up import FollowUp
from annealtree.core.survival import steps_taken
from annealtree.estimators.parameters import resolve_threads
from annealtree.learners.fitting import fit_forest
from annealtree.validation.regression import Target, predict_by_regression, tweedie_loss

BUILT_IN = ("regression", "cart", "forest")
N_TREES = 100
_MOST_ALPHAS, _LEAF_SIZES = 12, (20, 5, 1)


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


def rival_label(name: str, target: Target) -> str:
    """Return what a paper would call a built-in rival."""
    if name != "regression":
        return "CART" if name == "cart" else "Random forest"
    if target.rows is not None:
        return "Fine-Gray regression" if target.rows.competing.any() else "Cox regression"
    kind = {0: "Linear", 1: "Poisson", 2: "Gamma"}.get(target.power, "Tweedie")  # type: ignore[call-overload]
    return f"{'Logistic' if target.task == 'classification' else kind} regression"


def _pooled_risks(target: Target, leaves: np.ndarray, new_leaves: np.ndarray) -> np.ndarray:
    """Predict censored times from the training rows that share a leaf, in each of some trees.

    Each span between two of the times has its own ratio of events to exposure, so the hazards
    need not be proportional.
    """
    assert target.times is not None
    sets, n_spans = target.risk_sets, len(target.times) + 1
    ends, hazard = steps_taken(sets.times, target.times), sets.hazard()
    span = np.searchsorted(ends, np.arange(len(hazard)), side="right")
    exposures = [sets.exposure(hazard * (span == k)) for k in range(n_spans)]
    stats = np.column_stack([target.y * (span[sets.last, None] == np.arange(n_spans)), *exposures])
    pooled = np.zeros((len(new_leaves), 2 * n_spans))
    for leaf, new_leaf in zip(leaves.T, new_leaves.T, strict=True):
        sums = np.transpose([np.bincount(leaf, target.weight * column) for column in stats.T])
        pooled += sums[new_leaf] / np.bincount(leaf, target.weight)[new_leaf, None]
    events, exposure = np.hsplit(pooled, 2)
    # A span in which none of those rows was at risk takes their ratio over all the time.
    ratio = (events.sum(axis=1, keepdims=True) + 1e-9) / (exposure.sum(axis=1)[:, None] + 1e-9)
    by_span = (events + 1e-9 * ratio) / (exposure + 1e-9) * np.bincount(span, hazard, n_spans)
    return np.hstack([ratio, -np.expm1(-by_span.cumsum(axis=1)[:, :-1])])


def _predict_by_cart(
    X: np.ndarray, target: Target, new: np.ndarray, seed: int, tree: Any
) -> np.ndarray:
    """Grow a greedy tree within the limits of ours. Its pruning and leaf size are cross-validated.

    A column for each class makes squared error Gini's impurity. Censored times are events over
    exposure to the baseline hazard, as in LeBlanc and Crowley (1992).
    """
    y, weight, power = target.y, target.weight, target.power
    if target.task == "survival":
        exposure = target.risk_sets.exposure(target.risk_sets.hazard()).clip(1e-9)
        y, weight, power = y / exposure[:, None], weight * exposure, 1.0
    terms = getattr(tree, "max_terms", None)
    most = min(tree.max_leaves or np.inf, np.inf if terms is None else terms + 1)
    limits = {
        "max_depth": None if tree.max_depth is None else max(tree.max_depth, 1),
        "max_leaf_nodes": None if most == np.inf else max(most, 2),
    }

    def grown(rows: Any, leaf_size: int) -> Any:
        criterion = "poisson" if power and y[rows].any() else "squared_error"
        model = cart("regression", criterion=criterion, min_samples_leaf=leaf_size, **limits)
        return model.set_params(random_state=seed).fit(X[rows], y[rows], weight[rows])

    def values(model: Any, alpha: float, leaf: np.ndarray) -> np.ndarray:
        return model.tree_.value[pruned_nodes(model.tree_, alpha)[leaf], :, 0]

    whole = grown(slice(None), 1)
    path = whole.cost_complexity_pruning_path(X, y, weight).ccp_alphas.clip(0)
    alphas = np.quantile(_midpoints(path), np.linspace(1, 0, _MOST_ALPHAS), method="nearest")
    losses = np.zeros((len(alphas), len(_LEAF_SIZES)))  # the simplest come first, to win ties
    for held, (j, size) in product(target.tuning_folds(seed), enumerate(_LEAF_SIZES)):
        leaf = (model := grown(~held, size)).apply(X[held])
        for i, alpha in enumerate(alphas):
            mean = values(model, alpha, leaf).clip(1e-300 if power else -np.inf)
            losses[i, j] += weight[held] @ tweedie_loss(y[held], mean, power).sum(axis=1)
    i, j = divmod(int(losses.argmin()), len(_LEAF_SIZES))
    model = grown(slice(None), _LEAF_SIZES[j])
    if target.task != "survival":
        return values(model, alphas[i], model.apply(new))
    kept = pruned_nodes(model.tree_, alphas[i])
    return _pooled_risks(target, *(kept[model.apply(rows), None] for rows in (X, new)))


def _predict_by_forest(
    X: np.ndarray, target: Target, new: np.ndarray, seed: int, tree: Any
) -> np.ndarray:
    """Grow a random forest. For censored times, it splits on the martingale residuals."""
    y, task, n_columns = target.y, target.task, X.shape[1]
    if task == "survival":
        y = y - target.risk_sets.exposure(target.risk_sets.hazard())[:, None]
    tried = n_columns**0.5 if task in ("classification", "survival") else n_columns / 2
    model = RandomForestRegressor(
        N_TREES,
        criterion="poisson" if target.power and y.any() else "squared_error",
        min_samples_leaf={"survival": 10, "policy": 20}.get(task, 10 if target.power else 3),
        max_features=int(np.ceil(tried)),
    )
    y = y[:, 0] if y.shape[1] == 1 else y
    model = fit_forest(model, X, y, target.weight, seed, resolve_threads(tree.n_jobs))
    if target.task == "survival":
        return _pooled_risks(target, model.apply(X), model.apply(new))
    return model.predict(new).reshape(len(new), -1)


def predict_by_rival(
    name: str, X: np.ndarray, target: Target, new: np.ndarray, seed: int, tree: Any
) -> np.ndarray:
    """Fit one of `BUILT_IN` to a design matrix, and predict new rows as `Target` describes."""
    origin: np.ndarray | float = 0.0
    unit = 1.0
    if target.task in ("regression", "policy"):  # so that penalties and tolerances suit any units
        mean = np.average(target.y, axis=0, weights=target.weight)
        origin = 0.0 if target.power else mean
        unit = float(mean[0] if target.power else np.abs(target.y - mean).mean()) or 1.0
        target = replace(target, y=(target.y - origin) / unit)
    if name == "regression":
        return origin + unit * predict_by_regression(X, target, new, seed)
    predict = _predict_by_cart if name == "cart" else _predict_by_forest
    return origin + unit * predict(X, target, new, seed, tree)
