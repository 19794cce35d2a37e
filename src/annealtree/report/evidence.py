"""The evidence in a report: the tree, its held-out scores beside its rivals', and its stability."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import clone

import annealtree
from annealtree.core.cautions import muted
from annealtree.core.intervals import mean_with_interval
from annealtree.learners.design import TableDesign
from annealtree.report.data import OwnData
from annealtree.search.support import check_support
from annealtree.tables.new_rows import within_folds
from annealtree.tables.treatments import (
    CONTROL_MARK,
    compared_arms,
    group_numbers,
    place_of,
    positions,
    usual_control,
)
from annealtree.validation.regression import Target
from annealtree.validation.rivals import BUILT_IN, predict_by_rival, rival_label
from annealtree.validation.stability import Stability, measure_stability
from annealtree.validation.tables import with_intervals

N_FOLDS = 5
OURS, NO_SPLIT, WITH_SLOPES = "Tree", "No split", "Tree with slopes"
# The first of these that an evaluation has is the error by which the report judges.
_ERRORS = ("mean_cost", "poisson_deviance", "gamma_deviance", "tweedie_deviance", "brier", "rmse")
_COMPARED = ("accuracy", "concordance", "auc", "r2", *_ERRORS)
_MOST_EFFECT_TREES = 3
_ESTIMATORS = {
    "classification": "OptimalTreeClassifier",
    "regression": "OptimalTreeRegressor",
    "survival": "OptimalSurvivalTree",
    "policy": "OptimalPolicyTree",
}
Standing = Literal["better", "worse", "unclear"]


@dataclass(frozen=True, eq=False)
class Fit:
    """A tree, what it was fitted to, and for a policy the fitted reward estimator.

    `others` are the trees still to be tried: one with slopes, or for a policy the effect trees.
    """

    tree: Any
    X: pd.DataFrame
    y: Any
    extra: dict[str, Any]
    rewards: Any = None
    horizon: float | None = None
    others: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Comparison:
    """Held-out scores as text, one row a method, and the tree's own evaluation in full.

    `sloped` is a fitted tree with slopes, if that is clearly better. `effects` has an evaluation
    of each effect tree.
    """

    table: pd.DataFrame
    evaluation: Any
    sloped: Any = None
    effects: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Validation:
    """A second cohort, and the fitted tree's evaluation on it."""

    data: OwnData
    evaluation: Any


def error_of(evaluation: Any) -> str:
    """Name the score that decides between the tree and its rivals."""
    return next(name for name in _ERRORS if name in evaluation.scores.index)


def standing(evaluation: Any, rival: str, score: str | None = None) -> Standing:
    """Say how the tree does beside a rival. It is unclear unless the interval excludes 0."""
    score = score or error_of(evaluation)
    _, low, high = evaluation.differences.loc[rival, score]
    rounding = 1e-9 * abs(evaluation.scores.loc[score, "estimate"])  # between two equal models
    if not (low > rounding or high < -rounding):
        return "unclear"
    return "worse" if (low > 0) == (score in _ERRORS) else "better"


def _label(option: str, typed: Any, labels: tuple[Any, ...]) -> Any:
    """Return the class or treatment that an option names. A number may have been typed as text."""
    if positions([typed], labels)[0] < 0:
        with suppress(ValueError):
            typed = float(typed)
    return labels[place_of(option, typed, labels)]


def _estimator(data: OwnData, parameters: dict[str, Any]) -> Any:
    """Build the task's estimator. A parameter of None keeps its default."""
    tree = getattr(annealtree, _ESTIMATORS[data.task])(random_state=0)
    cause = {"cause": data.cause} if data.task == "survival" else {}
    given = {name: value for name, value in (parameters | cause).items() if value is not None}
    if strays := [name for name in given if name not in tree.get_params()]:
        raise ValueError(f"The {data.task} task takes no {' and no '.join(strays)}. Leave it out.")
    if data.exposure is not None:
        given.setdefault("criterion", "poisson")
    if given.get("teacher") == "none":
        given["teacher"] = None
    if "pos_label" in given:
        given["pos_label"] = _label("pos_label", given["pos_label"], tuple(data.y.unique()))

    def renamed(split: Any) -> Any:
        """Options name the file's columns, and X has the page's names."""
        if isinstance(split, list | tuple):
            return [*map(renamed, split[:1]), *split[1:]]
        return data.shown(split) if isinstance(split, str) else split

    if isinstance(signs := given.get("monotonic_cst"), dict):
        given["monotonic_cst"] = {renamed(name): sign for name, sign in signs.items()}
    if isinstance(splits := given.get("fixed_splits"), dict):
        given["fixed_splits"] = {path: renamed(split) for path, split in splits.items()}
    return tree.set_params(**given)


def _with_slopes(tree: Any, data: OwnData, y: Any) -> tuple[Any, ...]:
    """Return a tree like this one, with slopes and no more terms, if there can be one."""
    sloped = clone(tree).set_params(slopes=True)
    try:
        with muted():
            check_support(request := sloped._prepare(data.X, y, **data.by_row).request)
    except ValueError:
        return ()
    return (sloped.set_params(max_terms=request.max_leaves and request.max_leaves - 1),)


def _effect_trees(
    data: OwnData,
    rewards: pd.DataFrame,
    policy: Any,
    control: Any,
    treated: Sequence[Any],
    dosed: bool,
) -> tuple[Any, ...]:
    """Return a tree with the policy's limits for each treated arm: by default, the commonest."""
    assert data.treatment is not None
    labels = tuple(rewards.columns)
    sizes = np.bincount(positions(data.treatment, labels) + 1, minlength=len(labels) + 1)[1:]
    arms = sorted(labels) if dosed else [labels[k] for k in np.argsort(-sizes, kind="stable")]
    treated = [_label("treated", arm, labels) for arm in treated]
    if control is None:
        control = usual_control(labels, rewards.attrs.get(CONTROL_MARK))
    if control is None:
        control = min(arms, key=treated.__contains__)  # the first that is not treated
    control = _label("control", control, labels)
    treated = treated or [arm for arm in arms if arm != control][:_MOST_EFFECT_TREES]
    shared = policy.get_params().keys() & annealtree.OptimalEffectTree().get_params().keys()
    limits = {name: getattr(policy, name) for name in shared - {"monotonic_cst"}}
    places = sorted({compared_arms(labels, control, arm)[1] for arm in treated})
    return tuple(
        annealtree.OptimalEffectTree(control=control, treated=labels[k], **limits) for k in places
    )


def fit_tree(
    data: OwnData,
    *,
    horizon: float | None = None,
    doses: Sequence[float] | None = None,
    minimize: bool = False,
    control: Any = None,
    treated: Sequence[Any] | None = None,
    randomised: bool = False,
    n_estimators: int = 100,
    **parameters: Any,
) -> Fit:
    """Fit the task's tree to all rows. `parameters` go to its estimator."""
    tree, extra = _estimator(data, parameters), data.by_row
    if data.task != "policy":
        if doses or minimize or control is not None or treated or randomised:
            raise ValueError(
                "doses, minimize, control, treated and randomised are for a policy. Give "
                "treatment too."
            )
        if horizon is not None and data.task != "survival":
            raise ValueError("horizon is for a censored outcome. Give event too.")
        y = data.y
        # So that the figure names the time. Beside numbered causes it must be called "time".
        if data.task == "survival" and data.cause is None:
            name = "time" if data.target.lower() in ("event", "entry") else data.target
            y = y.rename(columns={"time": name})
        with data.recording():
            tree.fit(data.X, y, **extra)
        others = _with_slopes(tree, data, y) if parameters.get("slopes") is None else ()
        return Fit(tree, data.X, y, extra, horizon=horizon, others=others)
    estimator = annealtree.RewardEstimator(
        horizon=horizon,
        cause=data.cause,
        doses=doses or None,
        propensity="constant" if randomised else None,
        n_estimators=n_estimators,
        random_state=0,
    )
    extra["treatment"] = data.treatment
    with data.recording():
        rewards = estimator.fit_predict(data.X, data.treatment, data.y, groups=data.groups)
        others = _effect_trees(data, rewards, tree, control, treated or (), bool(doses))
        # Any slopes are for the effect trees: a policy's leaves each choose one treatment.
        tree.set_params(maximize=not minimize, slopes=False).fit(data.X, rewards, **extra)
        return Fit(tree, data.X, rewards, extra, estimator, horizon, others)


def _evaluate(data: OwnData, y: Any, fit: Fit, rivals: dict[str, Any], **options: Any) -> Any:
    plain = {"max_depth": 0, "fixed_splits": None, "monotonic_cst": None, "slopes": False}
    options |= data.by_row | {"time_unit": data.time_unit, "random_state": 0}
    rivals = rivals | {NO_SPLIT: clone(fit.tree).set_params(**plain)}
    return annealtree.evaluate_tree(fit.tree, data.X, y, rivals=rivals, **options)


def _cross_validate(data: OwnData, fit: Fit) -> Comparison:
    rivals = {name: name for name in BUILT_IN} | dict(zip([WITH_SLOPES], fit.others, strict=False))
    found = _evaluate(data, fit.y, fit, rivals, horizon=fit.horizon, n_folds=N_FOLDS)
    table, sloped = found.table([k for k in _COMPARED if k in found.scores.index]), None
    if fit.others and standing(found, WITH_SLOPES) == "worse":
        sloped = clone(fit.others[0]).fit(data.X, fit.y, **fit.extra)
    return Comparison(table, found, sloped if sloped and sloped.tree_.slopes else None)


def _evaluate_policy(data: OwnData, fit: Fit, refit: bool) -> Any:
    options = {"rewards": fit.rewards, "groups": data.groups, "refit": refit, "random_state": 0}
    options["control"] = fit.others[0].control if refit else None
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
    table = pd.DataFrame(dict(zip(heads, cells, strict=True)), list(values))
    return Comparison(table, found, effects=_effects(data, fit))


def _effects(data: OwnData, fit: Fit) -> tuple[Any, ...]:
    cohort = data.X, data.treatment, data.y, fit.rewards, data.groups
    try:
        return tuple(annealtree.evaluate_effects(t, *cohort, random_state=0) for t in fit.others)
    except ValueError as error:  # an arm may be too small to halve, and still serve the policy
        data.warnings.append(f"The page cannot say who gains most. {error}")
        return ()


def compare(data: OwnData, fit: Fit) -> Comparison:
    """Score the whole procedure, tuning included, beside the built-in rivals on the same folds."""
    with data.recording(), within_folds():
        return (_compare_policies if data.task == "policy" else _cross_validate)(data, fit)


def validate(second: OwnData, fit: Fit, comparison: Comparison) -> Validation:
    """Score the fitted tree, as it is, on a second cohort, at the horizon of the comparison.

    The regression beside it learns from the first cohort, on the columns that both have.
    """
    with second.recording():
        if second.task == "policy":
            return Validation(second, _evaluate_policy(second, fit, refit=False))
        first, horizon = (fit.X[second.X.columns], fit.y, fit.extra), comparison.evaluation.horizon
        rivals = {"regression": "regression"}
        found = _evaluate(
            second, second.y, fit, rivals, refit=False, training=first, horizon=horizon
        )
        return Validation(second, found)


def stability(data: OwnData, fit: Fit, resamples: int = 20) -> Stability:
    """Tune and fit the tree again on random two-thirds of the rows, as `split_stability` does."""
    if resamples < 1:
        raise ValueError(f"resamples must be 1 or more, not {resamples}.")
    with data.recording(keep=False):
        return measure_stability(fit.tree, data.X, fit.y, None, resamples, 0, **fit.extra)
