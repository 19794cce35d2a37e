"""The evidence in a report: the tree, its held-out scores beside its rivals', and its stability."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import annealtree
from annealtree.core.intervals import mean_with_interval
from annealtree.learners.design import TableDesign
from annealtree.report.data import OwnData
from annealtree.tables.column import listed
from annealtree.tables.new_rows import within_folds
from annealtree.tables.treatments import group_numbers, positions
from annealtree.validation.regression import Target
from annealtree.validation.rivals import BUILT_IN, predict_by_rival, rival_label
from annealtree.validation.stability import Stability, measure_stability
from annealtree.validation.tables import with_intervals

N_FOLDS = 5
OURS, NO_SPLIT = "Tree", "No split"
_COMPARED = ("accuracy", "mean_cost", "concordance", "auc", "brier", "r2", "rmse")
_ESTIMATORS = {
    "classification": "OptimalTreeClassifier",
    "regression": "OptimalTreeRegressor",
    "survival": "OptimalSurvivalTree",
    "policy": "OptimalPolicyTree",
}


@dataclass(frozen=True, eq=False)
class Fit:
    """A tree, what it was fitted to besides X, and for a policy the fitted reward estimator."""

    tree: Any
    y: Any
    extra: dict[str, Any]
    rewards: Any = None
    horizon: float | None = None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Held-out scores as text, one row a method, and the tree's own evaluation in full."""

    table: pd.DataFrame
    evaluation: Any


@dataclass(frozen=True, eq=False)
class Validation:
    """A second cohort, and the fitted tree's evaluation on it."""

    data: OwnData
    evaluation: Any


def _estimator(data: OwnData, parameters: dict[str, Any]) -> Any:
    """Build the task's estimator. A parameter of None keeps its default."""
    tree = getattr(annealtree, _ESTIMATORS[data.task])(random_state=0)
    cause = {"cause": data.cause} if data.task == "survival" else {}
    given = {name: value for name, value in (parameters | cause).items() if value is not None}
    if strays := [name for name in given if name not in tree.get_params()]:
        raise ValueError(f"The {data.task} task takes no {' and no '.join(strays)}. Leave it out.")
    if given.get("teacher") == "none":
        given["teacher"] = None
    if "pos_label" in given:  # it may have been typed as text
        classes = tuple(data.y.unique())
        place = positions([given["pos_label"]], classes)[0]
        if place < 0:
            raise ValueError(f"pos_label must be one of {listed(classes, 20)}, in {data.target!r}.")
        given["pos_label"] = classes[place]
    return tree.set_params(**given)


def fit_tree(
    data: OwnData,
    *,
    horizon: float | None = None,
    doses: Sequence[float] | None = None,
    minimize: bool = False,
    n_estimators: int = 100,
    **parameters: Any,
) -> Fit:
    """Fit the task's tree to all rows. `parameters` go to its estimator."""
    tree, extra = _estimator(data, parameters), {"groups": data.groups}
    if data.task != "policy":
        if doses or minimize:
            raise ValueError("doses and minimize are for a policy. Give treatment too.")
        if horizon is not None and data.task != "survival":
            raise ValueError("horizon is for a censored outcome. Give event too.")
        y = data.y
        # So that the figure names the time. Beside numbered causes it must be called "time".
        if data.task == "survival" and data.cause is None:
            name = "time" if data.target.lower() in ("event", "entry") else data.target
            y = y.rename(columns={"time": name})
        with data.recording():
            return Fit(tree.fit(data.X, y, **extra), y, extra, horizon=horizon)
    estimator = annealtree.RewardEstimator(
        horizon=horizon,
        cause=data.cause,
        doses=doses or None,
        n_estimators=n_estimators,
        random_state=0,
    )
    extra["treatment"] = data.treatment
    with data.recording():
        rewards = estimator.fit_predict(data.X, data.treatment, data.y, groups=data.groups)
        tree.set_params(maximize=not minimize).fit(data.X, rewards, **extra)
        return Fit(tree, rewards, extra, estimator, horizon)


def _cross_validate(data: OwnData, fit: Fit) -> Comparison:
    one_leaf = clone(fit.tree).set_params(max_depth=0, fixed_splits=None)
    rivals = {name: name for name in BUILT_IN} | {NO_SPLIT: one_leaf}
    options = {"groups": data.groups, "horizon": fit.horizon, "n_folds": N_FOLDS, "random_state": 0}
    found = annealtree.evaluate_tree(fit.tree, data.X, fit.y, rivals=rivals, **options)
    return Comparison(found.table([k for k in _COMPARED if k in found.scores.index]), found)


def _evaluate_policy(data: OwnData, fit: Fit, refit: bool) -> Any:
    options = {"rewards": fit.rewards, "groups": data.groups, "refit": refit, "random_state": 0}
    return annealtree.evaluate_policy(fit.tree, data.X, data.treatment, data.y, **options)


def _compare_policies(data: OwnData, fit: Fit) -> Comparison:
    assert data.treatment is not None
    found, n_rows = _evaluate_policy(data, fit, refit=True), len(data.X)
    sign, labels = 1 if fit.tree.maximize else -1, found.rewards.columns
    chosen: dict[str, np.ndarray] = {}
    single, group = np.zeros(n_rows, dtype=np.int64), group_numbers(data.groups, n_rows)
    for fold, tree in enumerate(found.policies):
        # The rivals, too, learn from rewards that never saw the rows that score them.
        train, test = found.folds != fold, found.folds == fold
        X, design = data.X[train], TableDesign(data.X[train])
        rewards = clone(fit.rewards).fit_predict(
            X, data.treatment[train], data.y[train], groups=group[train]
        )
        net = sign * tree._net(rewards[labels].to_numpy(), tuple(labels))
        advantage = net - net.mean(axis=1, keepdims=True)
        target = Target("policy", advantage, np.ones(len(X)), group[train])
        old, new = design.matrix(X), design.matrix(data.X[test])
        for name in BUILT_IN:
            own = chosen.setdefault(rival_label(name, target), np.zeros(n_rows, dtype=np.int64))
            own[test] = predict_by_rival(name, old, target, new, 0, tree).argmax(axis=1)
        single[test] = labels.get_loc(tree.best_single_)

    def earned(columns: np.ndarray) -> np.ndarray:
        return found.rewards.to_numpy()[np.arange(n_rows), columns]

    values = {OURS: (found.value, *found.value_interval)}
    gains = {OURS: (found.gain, *found.gain_interval)}
    for name, columns in chosen.items():
        gain = sign * (earned(columns) - earned(single))
        values[name] = mean_with_interval(earned(columns), np.ones(n_rows), group)
        gains[name] = mean_with_interval(gain, np.ones(n_rows), group)
    for name in ("best single treatment", "current practice"):
        values[name.capitalize()] = found.table.loc[name]
    heads = [f"Mean outcome {'↑' if sign > 0 else '↓'}", "Gain over the best single treatment ↑"]
    cells = with_intervals(values.values()), [*with_intervals(gains.values()), "", ""]
    return Comparison(pd.DataFrame(dict(zip(heads, cells, strict=True)), list(values)), found)


def compare(data: OwnData, fit: Fit) -> Comparison:
    """Score the whole procedure, tuning included, beside the built-in rivals on the same folds."""
    with data.recording(), within_folds():
        return (_compare_policies if data.task == "policy" else _cross_validate)(data, fit)


def validate(second: OwnData, fit: Fit, comparison: Comparison) -> Validation:
    """Score the fitted tree, as it is, on a second cohort, at the horizon of the comparison."""
    with second.recording():
        if second.task == "policy":
            return Validation(second, _evaluate_policy(second, fit, refit=False))
        options = {"groups": second.groups, "horizon": comparison.evaluation.horizon}
        found = annealtree.evaluate_tree(fit.tree, second.X, second.y, refit=False, **options)
        return Validation(second, found)


def stability(data: OwnData, fit: Fit, resamples: int = 20) -> Stability:
    """Tune and fit the tree again on random two-thirds of the rows, as `split_stability` does."""
    if resamples < 1:
        raise ValueError(f"resamples must be 1 or more, not {resamples}.")
    with data.recording(keep=False):
        return measure_stability(fit.tree, data.X, fit.y, None, resamples, 0, **fit.extra)
