"""The survival tree's outcome, and what a reader must be told about its curves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.follow_up import FollowUp
from annealtree.core.intervals import Z_95
from annealtree.core.survival import aalen_johansen, final_risk
from annealtree.estimators.base import Outcome, Training
from annealtree.explain.notes import joined, listed_columns, phrase
from annealtree.learners.censoring import fit_censoring
from annealtree.learners.horizon import Cohort, feature_matrix, unevenly_censored
from annealtree.tables.column import format_number, listed

if TYPE_CHECKING:
    from annealtree.search.request import Found
    from annealtree.tables.schema import Schema

_MOST_CHECKED = 20_000  # rows, so that checking the curves costs little beside a large fit
_LEAST_BIAS = 0.01  # in a risk, that is worth a remark


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalOutcome(Outcome):
    """The fields of `FollowUp`, with each row's "stratum" of follow-up and "place" in `cohort`.

    There is a `cohort` only where follow-up depends on the features. A row outside it has place -1.
    """

    cohort: Cohort | None


def rows_of(outcome: Outcome) -> FollowUp:
    """Return the follow-up that an outcome holds."""
    return FollowUp(*(outcome[name] for name in ("time", "event", "competing", "entry")))


def survival_outcome(outcome: Outcome, schema: Schema, X: np.ndarray) -> SurvivalOutcome:
    """Add how follow-up depends on the features."""
    rows, weight, stratum = rows_of(outcome), outcome.weight, np.zeros(len(X), dtype=np.intp)
    if rows.competing.any():
        matrix, _ = feature_matrix(X, schema.categorical)
        stratum = fit_censoring(matrix, rows, weight).strata(matrix)
    checked, place = np.flatnonzero(weight), np.full(len(X), -1)
    checked = checked[:: -(-len(checked) // _MOST_CHECKED)]
    cohort = unevenly_censored(X[checked], schema.categorical, rows.take(checked), weight[checked])
    if cohort is not None:
        place[checked[cohort.weight > 0]] = np.flatnonzero(cohort.weight)
    values = {**outcome.values, "stratum": stratum, "place": place}
    return SurvivalOutcome(values, weight, name=outcome.name, group=outcome.group, cohort=cohort)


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


def _caution_on_dropout(cohort: Cohort, place: np.ndarray, leaf: np.ndarray, schema: Schema) -> str:
    """Name the leaves whose risk censoring weights move by a standard error. Warn if by two."""
    shifts = {}
    for node in np.unique(leaf[place >= 0]).tolist():
        members = place[(leaf == node) & (place >= 0)]
        weighted, variance, sound = cohort.risk(members)
        alone = np.arange(len(members))
        plain = final_risk(cohort.rows.take(members), cohort.weight[members], alone)[0]
        if sound and variance > 0 and abs(weighted - plain) > max(_LEAST_BIAS, variance**0.5):
            shifts[node] = abs(weighted - plain) / variance**0.5, plain, weighted
    if not shifts:
        return ""
    worst = max(shifts, key=shifts.__getitem__)
    errors, plain, weighted = shifts[worst]
    caution = phrase(
        f"{'Entry or censoring' if cohort.rows.delayed else 'Censoring'} depends on ",
        listed_columns(schema, cohort.features),
        ", which biases "
        f"the curve of leaf {listed(list(shifts))}. In leaf {worst}, censoring weights move the "
        f"risk by {cohort.horizon:.3g} from {plain:.1%} to {weighted:.1%}. "
        "OptimalTreeClassifier(horizon=...) applies such weights.",
    )
    if errors > Z_95:
        warn(str(caution))
    return caution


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
        first = format_number(rows.entry.min())
        notes.append(f"Rows count from their entry, so curves run from the first, at {first}.")
        notes.append(_caution_on_entry(outcome, leaf))
    if isinstance(outcome, SurvivalOutcome) and outcome.cohort is not None:
        notes.append(_caution_on_dropout(outcome.cohort, outcome["place"], leaf, training.schema))
    return joined(notes)
