"""The classifier's outcome under a `horizon`, and the risks of its leaves.

The search sees only the rows whose answer is known, under censoring weights. A leaf's risk then
comes from all its rows, since a censored row shows that there was no event until it left.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from annealtree.core.cautions import muted, warn
from annealtree.core.slopes import shifted
from annealtree.estimators.base import Outcome, Training
from annealtree.estimators.survival_outcome import dropout_note
from annealtree.explain.notes import (
    column_name,
    joined,
    label_name,
    mentions_in,
    phrase,
)
from annealtree.explain.words import counted
from annealtree.learners.horizon import Cohort, follow_until
from annealtree.tables.column import Column, format_number, listed
from annealtree.tables.schema import Schema
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.summary import node_sizes, rows_by_node

if TYPE_CHECKING:
    from annealtree.core.follow_up import FollowUp
    from annealtree.core.tree import Tree
    from annealtree.search.request import Found


@dataclass(frozen=True, eq=False, kw_only=True)
class HorizonOutcome(Outcome):
    """Labels under censoring weights. `cohort`, `X` and `every_group` keep the unknown rows too."""

    cohort: Cohort
    X: np.ndarray
    every_group: np.ndarray | None
    first_entry: float  # the time from which the risks run
    factors: np.ndarray = field(default_factory=lambda: np.ones(2))  # from `class_weight`
    summary: ClassSummary | None = None  # of the tree that is being adopted


def _values_in_words(column: Column, values: np.ndarray) -> str:
    present = np.unique(values[~np.isnan(values)])
    if not len(present):
        return "missing"
    if column.kind == "category" or len(present) == 1:
        named = ", ".join(map(column.format_value, present[:5])) + ", ..." * (len(present) > 5)
    else:
        named = f"{column.format_value(present[0])} to {column.format_value(present[-1])}"
    return named


def _overlap(column: Column, values: np.ndarray, others: np.ndarray) -> float:
    """Return the share of `others` that `_values_in_words` would describe too."""
    present = values[~np.isnan(values)]
    if not len(present):
        return float(np.isnan(others).mean())
    if column.kind == "category":
        return float(np.isin(others, present).mean())
    return float(np.mean((others >= present.min()) & (others <= present.max())))


def _unfollowed_in_words(cohort: Cohort, schema: Schema, X: np.ndarray) -> str:
    rows, followed = np.flatnonzero(cohort.unfollowed), cohort.followed_weight > 0
    overlap = {j: _overlap(schema[j], X[rows, j], X[followed, j]) for j in cohort.features}
    telling = sorted(overlap, key=overlap.__getitem__)[:3]
    telling = telling[:1] + [j for j in telling[1:] if overlap[j] < 0.5]
    kinds = (
        phrase(column_name(schema, j), " is ", _values_in_words(schema[j], X[rows, j]))
        for j in telling
    )
    span = "cover the time up to" if cohort.rows.delayed else "reach"
    return phrase(
        f"Follow-up does not {span} horizon={cohort.horizon:g} for {counted(len(rows), 'row')} (",
        joined(kinds, "; "),
        "). They do not guide the splits, and their risk over the time that is not seen is "
        "extrapolated from the other rows. An earlier horizon may avoid that.",
    )


def own_features(X: Any, fitted: Schema) -> tuple[Schema, np.ndarray]:
    """Encode a model's features afresh, since a site that it never saw has its own follow-up."""
    if isinstance(X, pd.DataFrame) and (known := X.columns.isin(fitted.names)).any():
        X = X.loc[:, known]
    with muted():  # `fit` and `predict` have given them
        return Schema.infer_and_encode(X)


def horizon_outcome(
    horizon: float,
    cause: int | None,
    rows: FollowUp,
    weight: np.ndarray,
    schema: Schema,
    X: np.ndarray,
    group: np.ndarray | None,
) -> HorizonOutcome:
    """Label the rows, weight them, and say how."""
    cohort = follow_until(horizon, X, schema.categorical, rows, weight)
    used = cohort.weight > 0
    name = f"event{f' of cause {cause}' * (cause is not None)} by {format_number(horizon)}"
    method = "Aalen-Johansen" if cohort.rows.competing[used].any() else "Kaplan-Meier"
    share = cohort.risk(np.flatnonzero(used)).risk
    classes, first = np.array([False, True]), max(float(rows.entry[used].min()), 0.0)
    notes: list[str] = [
        phrase(label_name(classes, 1), f" is the {name}: {share:.1%} of all rows ({method}).")
    ]
    if lost := np.count_nonzero(cohort.followed_weight) - np.count_nonzero(cohort.known_weight):
        notes.append(f"Weights make up for the {lost:,} censored earlier.")
    if cohort.rows.delayed:
        start = format_number(first)
        notes.append(f"Rows count from their entry, so risks run from the first, at {start}.")
    if cohort.dropout is not None:
        notes.append(dropout_note(cohort.dropout, schema))
    if cohort.unfollowed.any():
        notes.append(_unfollowed_in_words(cohort, schema, X))
        warn(str(notes[-1]))
    about = {"label": cohort.rows.event.astype(np.intp)}, cohort.known_weight, classes, name
    every: dict[str, Any] = {"cohort": cohort, "X": X, "every_group": group, "first_entry": first}
    return HorizonOutcome(*about, joined(notes), group, **every)


def marked_if_old(note: str) -> str:
    """Mark the class with which release 0.1.0's only note begins, since it saved no mentions."""
    if mentions_in(note) or not note.startswith("True is the event by "):
        return note
    return phrase(label_name([False, True], 1), note.removeprefix("True"))


def _summarise(
    tree: Tree, leaf: np.ndarray, outcome: HorizonOutcome
) -> tuple[ClassSummary, np.ndarray]:
    """Return a summary whose shares are the nodes' own risks, and say which of those are sound."""
    cohort, group, factors = outcome.cohort, outcome.every_group, outcome.factors
    used = np.flatnonzero(cohort.weight > 0)
    members = (used[rows] for rows in rows_by_node(tree, tree.apply(outcome.X[used])))
    risks = [cohort.risk(rows, None if group is None else group[rows]) for rows in members]
    risk, behind, sound = map(np.array, zip(*risks, strict=True))
    shares = np.column_stack([1 - risk, risk]) * factors
    total = shares.sum(axis=1, keepdims=True)
    shares = np.divide(shares, total, out=np.tile(factors, (len(risk), 1)), where=total > 0)
    if factors.all():  # class weights multiply the odds, which leaves their log as sure as it was
        behind = behind * total[:, 0] ** 2 / factors.prod()
    behind = np.where(sound, behind, 1.0)[:, None].repeat(2, axis=1)
    rows, weight, effective = node_sizes(tree, leaf, outcome.weight)
    return ClassSummary(rows, weight, effective, shares, behind), sound


def _level(share: float, offset: np.ndarray, weight: np.ndarray) -> float:
    """Return the log odds before slopes under which some rows' mean chance is a share."""
    share = float(np.clip(share, 0.5 / (len(offset) + 1), 1 - 0.5 / (len(offset) + 1)))
    weight, reach = weight / weight.sum(), np.abs(offset).max() + 1
    ends = logit(share) - reach, logit(share) + reach
    return float(brentq(lambda level: weight @ expit(level + offset) - share, *ends))


def _under_slopes(
    training: Training, found: Found, leaf: np.ndarray, summary: ClassSummary, sound: np.ndarray
) -> np.ndarray:
    """Move each leaf's log odds from what suits its known rows to what suits all its rows.

    Under delayed entry the rows are not those that a leaf's risk describes, so nothing moves.
    """
    outcome, tree, estimates = training.outcome, found.tree, found.estimates.copy()
    assert isinstance(outcome, HorizonOutcome)
    cohort, factors, weight = outcome.cohort, outcome.factors, training.task.weight
    if cohort.rows.delayed or not factors.all():
        return estimates
    every_leaf, plain = tree.apply(outcome.X), outcome.weight / factors[outcome["label"]]
    offset, every_offset = tree.offset(training.X, leaf), tree.offset(outcome.X, every_leaf)
    for node in np.unique(leaf[sound[leaf]]):
        known, every = leaf == node, (every_leaf == node) & (cohort.weight > 0)
        share = np.average(outcome["label"][known], weights=plain[known])
        risk = summary.shares[node, 1] / factors[1] / (summary.shares[node] / factors).sum()
        change = _level(risk, every_offset[every], cohort.weight[every] / cohort.weight.max())
        change -= _level(share, offset[known], plain[known])
        change *= weight[known].sum() / (weight[known].sum() + found.shrinkage)
        estimates[node] = shifted(estimates[node], change * np.array([-1, 1]), "logit")
    return estimates


def _without_slopes(found: Found, sums: np.ndarray, summary: ClassSummary) -> np.ndarray:
    """Put each node's own risk in place of its weighted share, under the same shrinkage."""
    tree, weight = found.tree, sums.sum(axis=1)
    weight[weight == 0] = 1.0
    change = summary.shares - sums / weight[:, None]
    for node in range(0 if found.teacher else 1, tree.n_nodes):
        inherited = 0.0 if found.teacher else found.shrinkage * change[tree.parent[node]]
        change[node] = (weight[node] * change[node] + inherited) / (weight[node] + found.shrinkage)
    return (found.estimates + change).clip(0, 1) if found.shrinkage else summary.shares


def with_own_risks(training: Training, found: Found) -> tuple[Training, Found]:
    """Correct the estimates, which rest on the known rows, by each node's own risk."""
    outcome, tree, task = training.outcome, found.tree, training.task
    assert isinstance(outcome, HorizonOutcome)
    leaf = tree.apply(training.X)
    summary, sound = _summarise(tree, leaf, outcome)
    sums = tree.accumulate(task.sums(leaf, tree.n_nodes))
    if tree.slopes:
        estimates = _under_slopes(training, found, leaf, summary, sound)
    else:
        estimates = _without_slopes(found, sums, summary)
    for node in np.flatnonzero(sums.sum(axis=1) == 0).tolist():  # only `refit` leaves any
        for values in (estimates, summary.shares, summary.share_rows, sound):
            assert values is not None
            values[node] = values[tree.parent[node]]
    if unsound := [node for node in tree.leaves.tolist() if not sound[node]]:
        caution = (
            f"In leaf {listed(unsound)}, few rows or none are at risk for part of the time up to "
            f"horizon={outcome.cohort.horizon:g}, so the risk there is not known."
        )
        warn(caution)
        outcome = replace(outcome, note=joined([outcome.note, caution]))
    outcome = replace(outcome, summary=summary)
    return replace(training, outcome=outcome), replace(found, estimates=estimates)
