"""The survival tree's outcome, its observed and predicted curves, and the remarks on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.follow_up import FollowUp
from annealtree.core.intervals import weight_ratio
from annealtree.core.life_table import LifeTable
from annealtree.core.monotone import leaf_order
from annealtree.core.steadying import chosen_times, steadied
from annealtree.core.survival import Curve, aalen_johansen
from annealtree.estimators.base import Outcome, Training
from annealtree.explain.notes import joined, listed_columns, phrase
from annealtree.learners.dropout import Dropout, correction, fit_dropout
from annealtree.tables.column import format_number, listed
from annealtree.tasks.summary import independent, node_sizes, samples_by_node
from annealtree.tasks.survival import SurvivalSummary

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.search.request import Found
    from annealtree.tables.schema import Schema


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalOutcome(Outcome):
    """The fields of `FollowUp`, with each row's "stratum" of follow-up and "place" in `dropout`."""

    dropout: Dropout | None


def rows_of(outcome: Outcome) -> FollowUp:
    """Return the follow-up that an outcome holds."""
    return FollowUp(*(outcome[name] for name in ("time", "event", "competing", "entry")))


def survival_outcome(outcome: Outcome, schema: Schema, X: np.ndarray) -> SurvivalOutcome:
    """Add how follow-up depends on the features."""
    dropout = fit_dropout(X, schema.categorical, rows_of(outcome), outcome.weight)
    stratum = np.zeros(len(X), dtype=np.intp) if dropout is None else dropout.stratum
    values = {**outcome.values, "stratum": stratum, "place": np.arange(len(X))}
    return SurvivalOutcome(**vars(replace(outcome, values=values)), dropout=dropout)


def observed_curves(tree: Tree, leaf: np.ndarray, outcome: Outcome) -> SurvivalSummary:
    """Summarise each node's own rows, allowing for their weights, their groups and dropout."""
    assert isinstance(outcome, SurvivalOutcome)
    rows, weight, dropout = rows_of(outcome), outcome.weight, outcome.dropout
    table, sizes = LifeTable.of(rows, weight, leaf), node_sizes(tree, leaf, weight)
    plain = independent(weight, outcome.group)
    if dropout is None and plain:
        return replace(SurvivalSummary.of(tree, table, sizes), worth=np.ones((tree.n_nodes, 2)))
    ratio, corrections, worth = weight_ratio(weight, rows.event), [], []
    for own, sample in samples_by_node(tree, leaf, weight, outcome.group):
        leaving = None if dropout is None else dropout.take(outcome["place"][own])
        needed = not plain or (leaving is not None and leaving.applies)
        corrections.append(correction(rows.take(own), sample, ratio, leaving) if needed else None)
        worth.append(sample.size / len(own))
    summary = SurvivalSummary.of(tree, table, sizes, corrections)
    return replace(summary, worth=np.outer(worth, [1 / ratio, ratio]))


def with_predictions(
    summary: SurvivalSummary, training: Training, found: Found, steady: bool
) -> SurvivalSummary:
    """Add the predicted risks, if they are to be `steady` or monotone."""
    tree, task, signs = found.tree, training.task, training.request.monotone
    # With delayed entry, the first rows may all end before the others enter.
    steady &= summary.curve(0).survival[:-1].min(initial=1.0) > 0
    if tree.n_nodes == 1 or (signs is None and not steady):
        return summary
    leaves, sums = tree.leaves, task.sums(tree.apply(training.X), tree.n_nodes)
    share = summary.weight / summary.weight[leaves].max()
    filled = leaves[summary.rows[leaves] > 0]  # `refit` may leave a leaf empty

    def of_nodes(risks: np.ndarray, known: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Give a split the mean of its leaves' risks, and an empty node its parent's."""
        totals = np.zeros((tree.n_nodes, len(root) + 1))
        totals[known] = share[known, None] * np.column_stack([risks, np.ones(len(known))])
        totals = tree.accumulate(totals)
        for node in np.flatnonzero(totals[:, -1] == 0):
            totals[node] = totals[tree.parent[node]]
        means = totals[:, :-1] / totals[:, -1:]
        means[0], means[known] = root, risks
        return np.maximum.accumulate(means.clip(0, 1), axis=1)

    def predict(
        curve: Callable[[int], Curve], events: np.ndarray, shrunk_by: np.ndarray
    ) -> np.ndarray:
        times = chosen_times(everyone := curve(0))
        if not steady:
            risks = np.array([1 - curve(leaf).at(times) for leaf in filled])
        else:
            assert summary.worth is not None
            weight = share[filled] / summary.rows[filled] * summary.rows[0] / share[filled].sum()
            evidence = events[filled] * np.sqrt(summary.worth[filled].prod(axis=1))
            curves = [(curve(leaf), summary.curve(leaf)) for leaf in filled]
            risks = steadied(everyone, curves, weight, evidence, shrunk_by)
        return of_nodes(risks, filled, 1 - everyone.at(times))

    shrunk_by = found.estimates[filled, 0] * (sums[filled, 1] + 1) / (sums[filled, 0] + 1)
    risks = predict(summary.event_curve, summary.events, shrunk_by)
    if signs is not None:
        from annealtree.search.monotone import pooled_estimates  # predicting needs no numba

        order, own = leaf_order(tree, signs), sums[leaves]
        pooled = [
            pooled_estimates(task, order, at[leaves, None], own, share[leaves]) for at in risks.T
        ]
        risks = of_nodes(np.hstack(pooled), leaves, risks[0])
    if summary.competing is None:
        return replace(summary, predicted=risks)
    others = predict(summary.competing_curve, summary.competing, np.ones(len(filled)))
    return replace(summary, predicted=risks, predicted_competing=others)


def _caution_on_entry(outcome: Outcome, leaf: np.ndarray) -> str:
    """Warn of the leaves whose curves delayed entry leaves in doubt, if any."""
    rows, doubtful = rows_of(outcome), []
    everyone = aalen_johansen(rows, outcome.weight)[0]
    for node in np.unique(leaf).tolist():
        curve = aalen_johansen(rows.take(leaf == node), outcome.weight[leaf == node])[0]
        if curve.starts_thin() or curve.misses_events_of(everyone, curve.time[-1]):
            doubtful.append(node)
    if not doubtful:
        return ""
    caution = (
        f"In leaf {listed(doubtful)}, few rows or none have entered for part of the time, so the "
        "curve there is unreliable from then on. Start at a later time: raise each earlier entry "
        "to it, and drop the rows that end before it."
    )
    warn(caution)
    return caution


def entry_note(first: float) -> str:
    """Say when the curves start, under delayed entry."""
    return f"Rows count from their entry, so curves run from the first, at {format_number(first)}."


def dropout_note(dropout: Dropout, schema: Schema) -> str:
    """Say on which features follow-up depends, and whether the risks allow for that."""
    ending = ", and the risks are corrected for that."
    if not dropout.correctable:
        ending = (
            ". The risks are not corrected for that, since no row enters near time 0, and features "
            "that are measured at entry may not hold at other times."
        )
    return phrase("Follow-up depends on ", listed_columns(schema, dropout.features), ending)


def survival_note(training: Training, found: Found, cause: int | None) -> str:
    """Say what the tree's numbers are, and where they are in doubt."""
    outcome, leaf, notes = training.outcome, found.tree.apply(training.X), []
    rows = rows_of(outcome)
    if rows.competing.any():
        notes.append(
            f"The event is cause {cause}. Hazard ratios are of its subdistribution (Fine and "
            "Gray), so they rank its cumulative incidence."
        )
    if rows.delayed:
        notes.append(entry_note(rows.entry.min()))
        notes.append(_caution_on_entry(outcome, leaf))
    if isinstance(outcome, SurvivalOutcome) and outcome.dropout is not None:
        notes.append(dropout_note(outcome.dropout, training.schema))
    return joined(notes)
