"""The survival tree's outcome, and what a reader must be told about its curves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.follow_up import FollowUp
from annealtree.core.survival import aalen_johansen
from annealtree.estimators.base import Outcome, Training
from annealtree.explain.notes import joined, listed_columns, phrase
from annealtree.learners.dropout import Dropout, fit_dropout
from annealtree.tables.column import format_number, listed

if TYPE_CHECKING:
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
