"""Read the rows of an evaluation as a given tree would."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from annealtree.core.checks import check_amount, check_number
from annealtree.core.follow_up import FollowUp
from annealtree.core.intervals import per_exposure
from annealtree.estimators.base import BaseOptimalTree, name_of
from annealtree.estimators.classes import RECODE, match_classes, read_positive
from annealtree.estimators.classifier import OptimalTreeClassifier
from annealtree.estimators.horizon import own_features
from annealtree.estimators.model import weighty
from annealtree.estimators.parameters import MAX_ROWS
from annealtree.estimators.regressor import OptimalTreeRegressor, rate_name
from annealtree.explain.words import counted, visible
from annealtree.learners.horizon import follow_until
from annealtree.tables.cases import Cases, warn_if_counts
from annealtree.tables.column import as_level, format_number, listed
from annealtree.tables.outcomes import read_follow_up, warn_of_strays, weights_at_risk
from annealtree.tables.schema import Schema
from annealtree.validation.outcomes import (
    Censored,
    CensoredClasses,
    Classes,
    Numbers,
    ObservedOutcome,
)

_YES = ("1", "1.0", "true", "yes")
_COMMON = 0.6  # of the rows


def _usual_horizon(rows: FollowUp, weight: np.ndarray) -> float:
    """Return the median of the observed times, rounded down to two digits."""
    times = rows.time[(weight > 0) & (rows.time > 0)]
    if not len(times):
        raise ValueError("Every time in y is 0, so there is no risk to compare. Check y.")
    median = float(np.median(times))
    step = 10.0 ** (np.floor(np.log10(median)) - 1)
    short = float(f"{np.floor(median / step + 1e-9) * step:.2g}")
    return short if short > np.quantile(times, 0.25) else median  # not so for calendar years


def _numbers(
    tree: Any, y: Any, exposure: Any, weight: np.ndarray, group: np.ndarray, row: Any, frozen: bool
) -> Numbers:
    totals, exposed, weight = tree._read_totals(y, weight, exposure)
    if frozen:
        tree._require_exposure(exposure)
        warn_of_strays(totals, weight, "y")  # otherwise the fits do
    weight, totals, how = weight[row], totals[row], (tree.criterion, tree._power())
    if exposure is None:
        return Numbers(weight, group, f"mean {visible(name_of(y) or 'outcome')}", totals, *how)
    rates, weight = per_exposure(totals, weight, exposed[row])
    return Numbers(weight, group, visible(rate_name(y, exposure)), rates, *how, exposed[row])


def _classes(
    tree: Any,
    y: Any,
    weight: np.ndarray,
    group: np.ndarray,
    row: Any,
    pos_label: Any,
    frozen: bool,
    cautions: list[str],
) -> Classes:
    outcome = tree._read_classes(y, weight)
    classes, label = outcome.labels, outcome["label"][row]
    if frozen:
        place, fault = match_classes(classes, tree.classes_)
        if fault:
            if len(tree.classes_) == 2 or tree._costs(tree.classes_) is not None:
                raise ValueError(f"{fault} {RECODE}")
            cautions.append(f"{fault} Those rows count as errors.")
        # One position past the tree's own classes stands for all the new ones.
        classes, label = tree.classes_, np.where(place < 0, len(tree.classes_), place)[label]
    declared = (tree._fitted if frozen else outcome).positive
    positive, costs = read_positive(pos_label, classes, declared), tree._costs(classes)
    quantity = "probability of the predicted class"
    truth = Classes(weight[row], group, quantity, label, None, costs, classes=tuple(classes))
    if len(classes) != 2:
        return replace(truth, order=(tree._fitted if frozen else outcome).order)
    names = tuple(visible(as_level(name)) for name in classes)
    truth = replace(truth, quantity=f"probability of {names[positive]}", positive=positive)
    if pos_label is not None:
        return truth
    # The class is positive only by its place, unless its name says so. If it is much the
    # commoner one, its scores look good even for a tree that never finds the other.
    says_so = names[positive].casefold() in _YES
    flatters = np.average(label == positive, weights=truth.weight) > _COMMON
    both = names if flatters or not says_so else ()
    return replace(truth, both=both, plain=says_so or not flatters)


def _censored(
    tree: Any,
    table: Any,
    y: Any,
    weight: np.ndarray,
    group: np.ndarray,
    row: Any,
    horizon: float | None,
    pos_label: Any,
    frozen: bool,
    cautions: list[str],
) -> Censored:
    if horizon is None:
        horizon = _usual_horizon(
            read_follow_up(y, len(weight), tree.cause)[0].take(row), weight[row]
        )
    rows, _ = read_follow_up(y, len(weight), tree.cause, horizon)
    rows, weight = rows.take(row), weights_at_risk(rows, weight)[row]
    event = "the event" if tree.cause is None else f"cause {tree.cause}"
    if not (rows.event & (rows.time <= horizon))[weight > 0].any():
        raise ValueError(
            f"No row has {event} by horizon={horizon:g}. Give a later horizon, in the units of "
            "the times."
        )
    schema, encoded = own_features(table, tree.schema_ if frozen else Schema(()))
    cohort = follow_until(horizon, encoded[row], schema.categorical, rows, weight)
    if cohort.unfollowed.any():
        cautions.append(
            f"For {counted(int(cohort.unfollowed.sum()), 'row')}, marked out by "
            f"{listed([schema[j].name for j in cohort.features])}, follow-up does not cover the "
            f"time up to horizon={horizon:g}. They are left out of the scores of the risk by "
            "then, and their observed risk is extrapolated. An earlier horizon may include them."
        )
    shared = weight, group, f"risk of {event} by time {format_number(horizon)}", rows, cohort
    if not isinstance(tree, OptimalTreeClassifier):
        return Censored(*shared)
    classes = np.array([False, True])
    return CensoredClasses(*shared, read_positive(pos_label, classes), tree._costs(classes))


def read_truth(
    tree: BaseOptimalTree,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    exposure: Any = None,
    horizon: float | None = None,
    pos_label: Any = None,
    frozen: bool = False,
) -> tuple[ObservedOutcome, list[str]]:
    """Check the rows, and return each case's outcome, with cautions. A `frozen` tree is fitted."""
    by_row = {"groups": groups, "counts": counts, "exposure": exposure}
    table = tree._read_table(X, y, sample_weight=sample_weight, **by_row)
    cases = Cases.read(sample_weight, counts, len(table))
    weight = cases.weight / cases.weight.max() * weighty(cases.weight)
    row, group, cautions = cases.rows(table.shape[1]), cases.groups(groups), list[str]()
    if horizon is not None:
        horizon = check_amount("horizon", horizon, positive=True, other="None")
    if isinstance(tree, OptimalTreeClassifier):
        pos_label = tree.pos_label if pos_label is None else pos_label
    elif pos_label is not None:
        raise ValueError("pos_label is for a classifier of two classes. Leave it out.")
    regressor, own = isinstance(tree, OptimalTreeRegressor), getattr(tree, "horizon", None)
    if exposure is not None and not regressor:
        raise ValueError("exposure is for a regression tree of counts or costs. Leave it out.")
    if regressor or (isinstance(tree, OptimalTreeClassifier) and own is None):
        if horizon is not None:
            raise ValueError("horizon is for a tree of censored times. Leave it out.")
        if not regressor:
            return _classes(tree, y, weight, group, row, pos_label, frozen, cautions), cautions
        return _numbers(tree, y, exposure, weight, group, row, frozen), cautions
    if own is not None:
        own = check_amount("horizon", own, positive=True, other="None")
        if horizon not in (None, own):
            raise ValueError(
                f"The classifier predicts the event by its own horizon, {own:g}, not by "
                f"horizon={horizon:g}. Leave horizon out."
            )
    how = own or horizon, pos_label, frozen, cautions
    return _censored(tree, table, y, weight, group, row, *how), cautions


def with_copies_grouped(
    truth: ObservedOutcome, tree: BaseOptimalTree, X: Any, weight: np.ndarray, n_folds: int
) -> ObservedOutcome:
    """Make one group of the rows that are copies, which would otherwise flatter a tree."""
    from annealtree.search.folds import copies

    check_number("min_category_size", tree.min_category_size, 1, MAX_ROWS, whole=True)
    kept = truth.weight > 0
    if isinstance(truth, Censored):
        outcome = np.column_stack([truth.rows.time, truth.strata])
    else:
        outcome = truth.y if isinstance(truth, Numbers) else truth.strata
    schema, matrix = own_features(X, Schema(()))
    warn_if_counts(weight, matrix, [outcome])
    found = copies(matrix[kept], schema.categorical, outcome[kept], tree.min_category_size)
    if found is None or found.max() + 1 < n_folds:
        return truth
    group = np.zeros(len(kept), dtype=np.int64)
    group[kept] = found
    return replace(truth, group=group)


def with_options(truth: ObservedOutcome, threshold: Any, time_unit: Any) -> ObservedOutcome:
    """Check two options of `evaluate_tree` against the outcome, and apply them."""
    if threshold is not None:
        if truth.binary is None:
            raise ValueError("threshold is for two classes or censored times. Leave it out.")
        if not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
            raise ValueError(f"threshold must be a risk between 0 and 1, not {threshold!r}.")
        truth = replace(truth, threshold=float(threshold))
    if time_unit is None:
        return truth
    if not isinstance(truth, Censored):
        raise ValueError("time_unit is for a tree of censored times. Leave it out.")
    if not isinstance(time_unit, str):
        raise TypeError(f"time_unit must be text, such as 'days', not {time_unit!r}.")
    risk, time = truth.quantity.split(" by time ")
    unit = visible(time_unit)
    quantity = f"{risk} by {time} {unit.removesuffix('s') if time == '1' else unit}"
    return replace(truth, quantity=quantity, time_unit=unit)
