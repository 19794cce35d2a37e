"""Who has had the event by a horizon, when some rows are censored before it or enter late."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.follow_up import FollowUp
from annealtree.core.intervals import Sample, weight_ratio
from annealtree.core.life_table import LifeTable
from annealtree.core.survival import Correction, Curve, aalen_johansen, curves_of
from annealtree.learners.censoring import MIN_FOLLOWED, CensoringModel, fit_censoring
from annealtree.learners.design import feature_matrix
from annealtree.learners.dropout import Dropout, correction
from annealtree.tables.outcomes import check_followed, status_at_horizon

_LEAST_CHANCE = 0.02  # of staying until the horizon; rarer rows cannot stand for their kind


class Risk(NamedTuple):
    """Some rows' risk by the horizon, and the effective number of rows behind it.

    It is not `sound` if they leave part of the time unseen.
    """

    risk: float
    rows: float
    sound: bool


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows of a fit, with all that is needed to estimate a risk by the horizon.

    Attributes
    ----------
    rows : FollowUp
        Cut off at the horizon.
    weight : ndarray of shape (n_rows,)
        As given, but 0 for a row that enters after the horizon.
    known_weight : ndarray of shape (n_rows,)
        0 where the answer is unknown. The other rows are weighted up to stand for those.
    unfollowed : ndarray of bool
        Marks the kinds of row that are never, or almost never, followed over the whole time.
    dropout : Dropout or None
        None unless follow-up depends on the features.
    """

    rows: FollowUp
    weight: np.ndarray
    known_weight: np.ndarray
    unfollowed: np.ndarray
    dropout: Dropout | None
    horizon: float
    model: CensoringModel
    matrix: np.ndarray

    @property
    def features(self) -> list[int]:
        """The features on which follow-up depends."""
        return [] if self.dropout is None else self.dropout.features

    @property
    def followed_weight(self) -> np.ndarray:
        """The weights of the rows that `known_weight` stands for."""
        return np.where(self.unfollowed, 0.0, self.weight)

    def known_weight_at(self, time: float) -> np.ndarray:
        """Return `known_weight` for an earlier horizon, from the same model of censoring."""
        weight = np.where(self.rows.entry < time, self.followed_weight, 0.0)
        known = self.rows.known_at(time) & (weight > 0)
        if not known.any():
            return np.zeros(len(weight))
        chance = _chances(self.model, self.matrix, self.rows.until(time), weight, time)[0]
        return np.divide(weight, chance, out=np.zeros(len(weight)), where=known)

    def _correction(self, members: np.ndarray, group: Any, last_only: bool) -> Correction | None:
        rows, sample = self.rows.take(members), Sample(self.weight[members], group)
        dropout = None if self.dropout is None else self.dropout.take(members)
        return correction(rows, sample, self._ratio, dropout, last_only)

    def curves(self, members: np.ndarray, group: np.ndarray) -> tuple[Curve, Curve]:
        """Return the two curves of `aalen_johansen` that end in some rows' `risk`."""
        table = LifeTable.of(self.rows.take(members), self.weight[members])
        return curves_of(table, self._correction(members, group, last_only=False))

    def risk(self, members: np.ndarray, group: np.ndarray | None = None) -> Risk:
        """Return the Aalen-Johansen risk of some rows, corrected for dropout, given their numbers.

        `group` numbers each member's group, such as its patient.
        """
        rows, found = self.rows.take(members), self._correction(members, group, last_only=True)
        free, spared = curves_of(LifeTable.of(rows, self.weight[members]), found)
        sound = bool(free.end >= self.horizon or rows.ended[rows.time == free.end].all())
        if self.rows.delayed:
            sound &= not (free.misses_events_of(self._everyone, self.horizon) or free.starts_thin())
        risk, known = float(1 - spared.survival[-1]), self.known_weight[members]
        if found is not None and 1e-12 < risk < 1 - 1e-12:
            return Risk(risk, float(found.rows[-1]), sound)
        if not known.any():
            return Risk(round(risk), 1.0, False)
        size = Sample(known, group).size
        return Risk(round(risk), size * (self._ratio if risk > 0.5 else 1 / self._ratio), sound)

    @cached_property
    def _ratio(self) -> float:
        return weight_ratio(self.weight, self.rows.event)

    @cached_property
    def _everyone(self) -> Curve:
        return aalen_johansen(self.rows.take(self.weight > 0), self.weight[self.weight > 0])[0]


def _delayed_chances(
    rows: FollowUp, weight: np.ndarray, stratum: np.ndarray, horizon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's chance of being seen at its last time, and the strata that miss some.

    A stratum that enters later has lost more of its kind beforehand, so its chances are lower.
    """
    weight, entered = weight / weight.max(), np.ones(len(weight))
    chance, unfollowed = np.ones(len(weight)), np.zeros(len(weight), dtype=bool)
    everyone = aalen_johansen(rows.take(weight > 0), weight[weight > 0])[0]
    for k in np.unique(stratum[weight > 0]):
        own = (stratum == k) & (weight > 0)
        part = rows.take(own)
        chance[own] = part.observable(part.time, weight[own])
        entered[own] = weight[own].sum() / part.original_weight(weight[own]).sum()
        curve = aalen_johansen(part, weight[own])[0]
        ends_early = curve.time[-1] < horizon and curve.survival[-1] > 0
        unfollowed[own] = ends_early or curve.misses_events_of(everyone, curve.time[-1])
    if (kept := weight * ~unfollowed).any():
        chance *= entered * np.average(1 / entered, weights=kept)
    return chance, unfollowed


def _chances(
    model: CensoringModel, matrix: np.ndarray, rows: FollowUp, weight: np.ndarray, horizon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's chance of being seen at its last time, and `Cohort.unfollowed`."""
    if rows.delayed:
        return _delayed_chances(rows, weight, model.strata(matrix), horizon)
    to_the_end = model.before(matrix, np.full(len(weight), horizon))
    usual = np.average(to_the_end, weights=weight / weight.max())
    seldom = (to_the_end <= min(_LEAST_CHANCE, usual / 2)) & (weight > 0)
    return model.before(matrix, rows.time), seldom


def follow_until(
    horizon: float, X: np.ndarray, categorical: np.ndarray, rows: FollowUp, weight: np.ndarray
) -> Cohort:
    """Weight the rows whose answer is known by one over their chance of its being known.

    The weighted share of events is then unbiased for any group of rows that the features define.
    """
    weight = np.where(rows.entry < horizon, weight, 0.0)
    if not weight.any():
        raise ValueError(f"No row enters before horizon={horizon:g}. Choose a later horizon.")
    cut, known = rows.until(horizon), rows.known_at(horizon) & (weight > 0)
    check_followed(rows.time[weight > 0], known[weight > 0], horizon)
    matrix, source = feature_matrix(X, categorical)
    model = fit_censoring(matrix, rows, weight, horizon)
    dropout, unfollowed = Dropout.of(model, matrix, source, cut, weight), np.zeros(len(X), bool)
    if dropout is None and not cut.delayed:
        known_weight = status_at_horizon(rows.time, rows.ended, weight, horizon)[1]
        return Cohort(cut, weight, known_weight, unfollowed, dropout, horizon, model, matrix)
    chance, unfollowed = _chances(model, matrix, cut, weight, horizon)
    known &= ~unfollowed
    if not known.any():
        raise ValueError(
            f"No kind of row is followed from the first entry until horizon={horizon:g}. Choose an "
            "earlier horizon, or leave out the features that fix when a row is followed."
        )
    if chance[known].min() < MIN_FOLLOWED:
        warn(
            f"Some rows had under a 5% chance of being observed, so each of them stands for up to "
            f"{1 / chance[known].min():.0f} rows in the search for horizon={horizon:g}.",
        )
    known_weight = np.divide(weight, chance, out=np.zeros(len(X)), where=known)
    return Cohort(cut, weight, known_weight, unfollowed, dropout, horizon, model, matrix)
