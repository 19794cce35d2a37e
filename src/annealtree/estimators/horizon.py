"""The classifier's outcome under a `horizon`, and the risks of its leaves.

The search sees only the rows whose answer is known, under censoring weights. A leaf's risk then
comes from all its rows, since a censored row shows that there was no event until it left.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from annealtree.core.cautions import muted, warn
from annealtree.estimators.base import Outcome, Training
from annealtree.explain.notes import (
    column_name,
    joined,
    label_name,
    listed_columns,
    mentions_in,
    phrase,
)
from annealtree.explain.words import counted
from annealtree.learners.horizon import Cohort, follow_until
from annealtree.tables.column import Column, format_number, listed
from annealtree.tables.schema import Schema
from annealtree.tasks.classification import ClassSummary, summarise_classes
from annealtree.tasks.summary import rows_by_node

if TYPE_CHECKING:
    from annealtree.core.follow_up import FollowUp
    from annealtree.core.tree import Tree
    from annealtree.search.request import Found


@dataclass(frozen=True, eq=False, kw_only=True)
class HorizonOutcome(Outcome):
    """Labels under censoring weights. `cohort` and `X` keep every row, known or not."""

    cohort: Cohort
    X: np.ndarray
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
    rows = np.flatnonzero(cohort.unfollowed)
    overlap = {j: _overlap(schema[j], X[rows, j], X[cohort.weight > 0, j]) for j in cohort.features}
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
        "). Their risk cannot be known, so they are left out: the tree's risks rest on "
        "the other rows, and may not hold for these. An earlier horizon may include them.",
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
    if cohort.features:
        method += ", weighted by follow-up"
    share = cohort.risk(np.flatnonzero(used)).risk
    which = "the rows that are followed" if cohort.unfollowed.any() else "all rows"
    classes, first = np.array([False, True]), max(float(rows.entry[used].min()), 0.0)
    notes: list[str] = [
        phrase(label_name(classes, 1), f" is the {name}: {share:.1%} of {which} ({method}).")
    ]
    if lost := np.count_nonzero(used) - np.count_nonzero(cohort.known_weight):
        notes.append(f"Weights make up for the {lost:,} censored earlier.")
    if cohort.rows.delayed:
        start = format_number(first)
        notes.append(f"Rows count from their entry, so risks run from the first, at {start}.")
    if cohort.features:
        notes.append(phrase("Follow-up depends on ", listed_columns(schema, cohort.features), "."))
    if cohort.unfollowed.any():
        notes.append(_unfollowed_in_words(cohort, schema, X))
        warn(str(notes[-1]))
    about = {"label": cohort.rows.event.astype(np.intp)}, cohort.known_weight, classes, name
    return HorizonOutcome(*about, joined(notes), group, cohort=cohort, X=X, first_entry=first)


def marked_if_old(note: str) -> str:
    """Mark the class with which release 0.1.0's only note begins, since it saved no mentions."""
    if mentions_in(note) or not note.startswith("True is the event by "):
        return note
    return phrase(label_name([False, True], 1), note.removeprefix("True"))


def _summarise(
    tree: Tree, leaf: np.ndarray, outcome: HorizonOutcome
) -> tuple[ClassSummary, np.ndarray]:
    """Return a summary whose shares are the nodes' own risks, and say which of those are sound."""
    summary = summarise_classes(tree, leaf, outcome["label"], 2, outcome.weight)
    used = np.flatnonzero(outcome.cohort.weight > 0)
    risks = [outcome.cohort.risk(used[r]) for r in rows_by_node(tree, tree.apply(outcome.X[used]))]
    risk, variance, sound = map(np.array, zip(*risks, strict=True))
    risk = np.where(risk > 1 - 1e-12, 1.0, risk)
    # Wilson's interval, for as many uncensored rows as would give this variance.
    inside = (risk > 0) & (risk < 1) & (variance > 0)
    effective = np.divide(risk * (1 - risk), variance, out=summary.effective_rows, where=inside)
    shares = np.column_stack([1 - risk, risk]) * outcome.factors
    total = shares.sum(axis=1, keepdims=True)
    shares = np.divide(shares, total, out=summary.shares, where=total > 0)
    effective = np.where(sound, np.maximum(effective, 1.0), 1.0)
    return replace(summary, shares=shares, effective_rows=effective), sound


def with_own_risks(training: Training, found: Found) -> tuple[Training, Found]:
    """Put each node's own risk in place of its weighted share, under the same shrinkage."""
    outcome, tree, task = training.outcome, found.tree, training.task
    assert isinstance(outcome, HorizonOutcome)
    leaf = tree.apply(training.X)
    summary, sound = _summarise(tree, leaf, outcome)
    sums = tree.accumulate(task.sums(leaf, tree.n_nodes))
    weight = sums.sum(axis=1)
    empty = np.flatnonzero(weight == 0)  # only `refit` leaves any
    weight[empty] = 1.0
    change = summary.shares - sums / weight[:, None]
    for node in range(0 if found.teacher else 1, tree.n_nodes):
        inherited = 0.0 if found.teacher else found.shrinkage * change[tree.parent[node]]
        change[node] = (weight[node] * change[node] + inherited) / (weight[node] + found.shrinkage)
    estimates = (found.estimates + change).clip(0, 1) if found.shrinkage else summary.shares
    for node in empty.tolist():
        for values in (estimates, summary.shares):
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
