"""The evidence in a report: the tree, its held-out scores beside its rivals', and its stability."""

from collections.abc import Callable, Iterable, Sequence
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
from annealtree.validation.rivals import CART, FOREST, fit_rivals, score_rivals
from annealtree.validation.stability import Stability, measure_stability

N_FOLDS = 5
OURS = "This tree"
SCORE_NAMES = {
    "accuracy": "Accuracy ↑",
    "balanced_accuracy": "Balanced accuracy ↑",
    "sensitivity": "Sensitivity ↑",
    "specificity": "Specificity ↑",
    "f1": "F1 ↑",
    "mean_cost": "Mean cost ↓",
    "concordance": "Concordance ↑",
    "integrated_brier": "Integrated Brier score ↓",
    "auc": "AUC ↑",
    "brier": "Brier score ↓",
    "scaled_brier": "Scaled Brier score ↑",
    "r2": "R² ↑",
    "rmse": "RMSE ↓",
    "mae": "Mean absolute error ↓",
    "observed_over_expected": "Observed over expected (ideally 1)",
    "observed_minus_expected": "Observed minus expected (ideally 0)",
    "calibration_slope": "Calibration slope (ideally 1)",
}
_COMPARED = {
    "classification": ("accuracy", "mean_cost", "auc", "brier"),
    "regression": ("r2", "rmse"),
    "survival": ("concordance", "auc", "integrated_brier"),
}
_ESTIMATORS = {
    "classification": "OptimalTreeClassifier",
    "regression": "OptimalTreeRegressor",
    "survival": "OptimalSurvivalTree",
    "policy": "OptimalPolicyTree",
}


def score_name(score: str) -> str:
    """Return the heading of a score, such as "f1" or "f1[died]"."""
    name, _, label = score.partition("[")
    return SCORE_NAMES[name].replace(" ↑", f" for {label[:-1]} ↑" if label else " ↑")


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


def _writer(size: float) -> Callable[[float], str]:
    """Return a format with the decimals that give a number of this size three digits."""
    decimals = max(0, 2 - int(np.floor(np.log10(np.nan_to_num(size) or 1.0))))
    return lambda value: f"{value:z.{decimals}f}"


def with_intervals(estimates: Iterable[Any]) -> list[str]:
    """Write some estimates and their intervals, all to the decimals that the widest one needs."""
    rows = np.array(list(estimates), dtype=float)
    widths = np.nan_to_num(rows[:, 2] - rows[:, 1])
    write = _writer(3 * widths.max() or float(np.abs(np.nan_to_num(rows)).max()))
    return [
        "undefined"
        if np.isnan(value)
        else write(value) + f" ({write(low)} to {write(high)})" * bool(high > low)
        for value, low, high in rows
    ]


def _cross_validate(data: OwnData, fit: Fit, n_estimators: int) -> Comparison:
    options = {"groups": data.groups, "horizon": fit.horizon, "n_folds": N_FOLDS, "random_state": 0}
    found = annealtree.evaluate_tree(fit.tree, data.X, fit.y, **options)
    rivals = score_rivals(data.task, data.X, found._truth, found.folds, fit.tree, n_estimators)
    one_leaf = clone(fit.tree).set_params(max_depth=0, fixed_splits=None)
    baseline = annealtree.evaluate_tree(one_leaf, data.X, fit.y, **options)
    methods = {OURS: found.scores, **rivals, "No split": baseline.scores}
    table = {
        SCORE_NAMES[name]: with_intervals(scores.loc[name] for scores in methods.values())
        for name in _COMPARED[data.task]
        if name in found.scores.index
    }
    return Comparison(pd.DataFrame(table, list(methods)), found)


def _evaluate_policy(data: OwnData, fit: Fit, refit: bool) -> Any:
    options = {"rewards": fit.rewards, "groups": data.groups, "refit": refit, "random_state": 0}
    return annealtree.evaluate_policy(fit.tree, data.X, data.treatment, data.y, **options)


def _compare_policies(data: OwnData, fit: Fit, n_estimators: int) -> Comparison:
    assert data.treatment is not None
    found, n_rows = _evaluate_policy(data, fit, refit=True), len(data.X)
    sign, labels = 1 if fit.tree.maximize else -1, found.rewards.columns
    chosen = {name: np.zeros(n_rows, dtype=np.int64) for name in (CART, FOREST)}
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
        rivals = fit_rivals("policy", design.matrix(X), advantage, group[train], tree, n_estimators)
        for name, model in rivals.items():
            chosen[name][test] = model.predict(design.matrix(data.X[test])).argmax(axis=1)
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


def compare(data: OwnData, fit: Fit, n_estimators: int = 100) -> Comparison:
    """Score the whole procedure, tuning included, beside CART and a forest on the same folds."""
    with data.recording(), within_folds():
        if data.task == "policy":
            return _compare_policies(data, fit, n_estimators)
        return _cross_validate(data, fit, n_estimators)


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
