"""Who has had the event by a horizon, when some rows are censored before it or enter late."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.follow_up import FollowUp, sum_from
from annealtree.core.survival import Curve, aalen_johansen, final_risk, risk_and_influence
from annealtree.learners.censoring import CensoringModel, fit_censoring
from annealtree.learners.design import Design, kept_as_given
from annealtree.tables.outcomes import check_followed, status_at_horizon

_LEAST_CHANCE = 0.02  # of staying until the horizon; rarer rows cannot stand for their kind
_N_PIECES = 20  # of a row's time at risk, each with one censoring weight


def feature_matrix(X: np.ndarray, categorical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the design matrix of some encoded rows, and the feature behind each of its columns."""
    blocks = {
        j: Design(categorical[[j]], X[:, [j]]).transform(X[:, [j]])
        for j in np.flatnonzero(categorical | ~kept_as_given(X)).tolist()
    }
    widths = np.ones(X.shape[1], dtype=np.intp)
    widths[list(blocks)] = [block.shape[1] for block in blocks.values()]
    source, ends = np.repeat(np.arange(X.shape[1]), widths), widths.cumsum()
    matrix = (X[:, source] if blocks else X).astype(np.float64, copy=False)
    for j, block in blocks.items():
        matrix[:, ends[j] - widths[j] : ends[j]] = block
    return matrix, source


class Risk(NamedTuple):
    """Some rows' risk by the horizon. It is not `sound` if they leave part of the time unseen."""

    risk: float
    variance: float
    sound: bool


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows of a fit, with all that is needed to estimate a risk by the horizon.

    Attributes
    ----------
    rows : FollowUp
        Cut off at the horizon.
    weight : ndarray of shape (n_rows,)
        As given, but 0 for a row that enters after the horizon or is `unfollowed`.
    known_weight : ndarray of shape (n_rows,)
        0 where the answer is unknown. The other rows are weighted up to stand for those.
    unfollowed : ndarray of bool
        Marks the kinds of row that are never, or almost never, followed over the whole time.
    features : list of int
        The features on which follow-up depends.
    """

    rows: FollowUp
    weight: np.ndarray
    known_weight: np.ndarray
    unfollowed: np.ndarray
    features: list[int]
    horizon: float
    model: CensoringModel
    matrix: np.ndarray

    def known_weight_at(self, time: float) -> np.ndarray:
        """Return `known_weight` for an earlier horizon, from the same model of censoring."""
        weight = np.where(self.rows.entry < time, self.weight, 0.0)
        cut = self.rows.until(time)
        known = (cut.ended | (self.rows.time >= time)) & (weight > 0)
        if not known.any():
            return np.zeros(len(weight))
        if cut.delayed:
            chance = _delayed_chances(cut, weight, self._stratum, time)[0]
        else:
            chance = self.model.before(self.matrix, cut.time)
        return np.divide(weight, chance, out=np.zeros(len(weight)), where=known)

    def risk(self, members: np.ndarray, group: np.ndarray | None = None) -> Risk:
        """Return the Aalen-Johansen risk of some rows, given their numbers.

        `group` numbers each member's cluster, such as its patient, for the variance.
        Where follow-up depends on the features, a row's weight grows as its kind drops out (Robins
        and Finkelstein, 2000), and falls as more of its kind enter. Among rows that are followed
        alike, those weights cancel.
        """
        rows, weight = self.rows.take(members), self.weight[members]
        group = np.arange(len(members)) if group is None else group
        sound = bool(
            rows.time.max() >= self.horizon or rows.ended[rows.time == rows.time.max()].all()
        )
        if self.rows.delayed:
            own = aalen_johansen(rows, weight)[0]
            sound &= (
                not own.misses_events_of(self._everyone, self.horizon) and not own.starts_thin()
            )
        alike = self.rows.delayed and len(np.unique(self._stratum[members])) == 1
        if alike or not self.features or not rows.ended.any():
            return Risk(*final_risk(rows, weight, group), sound)
        levels = np.linspace(0, 1, 2 * _N_PIECES + 1)[1:]
        middle, end = np.quantile(rows.time[rows.ended], levels, method="lower").reshape(-1, 2).T
        start = np.append(-np.inf, end[:-1])
        subject, k = np.nonzero(
            (rows.time[:, None] > start) & (rows.entry[:, None] < end) & (end > start)
        )
        pieces = rows.take(subject)
        inside = pieces.time <= end[k]
        time = np.minimum(pieces.time, end[k])
        entry = np.maximum(pieces.entry, start[k])
        pieces = FollowUp(time, pieces.event & inside, pieces.competing & inside, entry)
        if self.rows.delayed:
            chance = self._seen_by_piece(members, end)[subject, k]
        else:
            chance = self.model.curves(self.matrix[members], np.maximum(middle, start))[subject, k]
        risk, influence = risk_and_influence(pieces, weight[subject] / chance)
        variance = np.square(np.bincount(group[subject], influence)).sum()
        if self.rows.delayed:  # how many of each stratum did not live to enter is an estimate too
            by_stratum = np.bincount(self._stratum[members][subject], influence)
            strata = np.flatnonzero(by_stratum).tolist()
            variance += sum(by_stratum[s] ** 2 * self._doubt(s) for s in strata)
        return Risk(risk, float(variance), sound)

    def _of_stratum(self, k: int) -> tuple[FollowUp, np.ndarray]:
        own = (self._stratum == k) & (self.weight > 0)
        return self.rows.take(own), self.weight[own] / self.weight.max()

    def _doubt(self, k: int) -> float:
        """Return the variance of the log of a stratum's original size, from Greenwood's terms."""
        rows, weight = self._of_stratum(k)
        curve, original = aalen_johansen(rows, weight)[0], rows.original_weight(weight)
        later = sum_from(rows.entry, original / original.sum(), curve.time)
        return float(later**2 @ np.diff(curve.variance, prepend=0.0))

    def _seen_by_piece(self, members: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return each member's mean chance of being seen, at their events in each piece of time."""
        times = self.rows.time[members][self.rows.ended[members]]
        piece = np.searchsorted(end, times)
        n_events = np.bincount(piece, minlength=len(end)).clip(1)
        chance = np.empty((len(members), len(end)))
        for k in np.unique(self._stratum[members]):
            rows, weight = self._of_stratum(k)
            seen = rows.observable(times, weight) * _share_entering(rows, weight)
            chance[self._stratum[members] == k] = np.bincount(piece, seen, len(end)) / n_events
        return np.where(chance > 0, chance, 1.0)  # such a row is at risk at none of the events

    @cached_property
    def _stratum(self) -> np.ndarray:
        return self.model.strata(self.matrix)

    @cached_property
    def _everyone(self) -> Curve:
        return aalen_johansen(self.rows.take(self.weight > 0), self.weight[self.weight > 0])[0]


def _share_entering(rows: FollowUp, weight: np.ndarray) -> float:
    return float(weight.sum() / rows.original_weight(weight).sum())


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
        entered[own] = _share_entering(part, weight[own])
        curve = aalen_johansen(part, weight[own])[0]
        ends_early = curve.time[-1] < horizon and curve.survival[-1] > 0
        unfollowed[own] = ends_early or curve.misses_events_of(everyone, curve.time[-1])
    if (kept := weight * ~unfollowed).any():
        chance *= entered * np.average(1 / entered, weights=kept)
    return chance, unfollowed


def _seldom_followed(
    model: CensoringModel, matrix: np.ndarray, weight: np.ndarray, horizon: float
) -> np.ndarray:
    to_the_end = model.curves(matrix, np.array([horizon]))[:, 0]
    usual = np.average(to_the_end, weights=weight / weight.max())
    return (to_the_end <= min(_LEAST_CHANCE, usual / 2)) & (weight > 0)


def unevenly_censored(
    X: np.ndarray, categorical: np.ndarray, rows: FollowUp, weight: np.ndarray
) -> Cohort | None:
    """Follow rows to a time that a third of them reach, if follow-up depends on the features."""
    horizon = float(np.quantile(rows.time, 2 / 3, method="lower"))
    weight, cut = np.where(rows.entry < horizon, weight, 0.0), rows.until(horizon)
    if not weight.any() or (not cut.delayed and (rows.ended | (rows.time >= horizon)).all()):
        return None
    matrix, source = feature_matrix(X, categorical)
    model = fit_censoring(matrix, rows, weight, horizon)
    if not model.used:
        return None
    if cut.delayed:
        unfollowed = _delayed_chances(cut, weight, model.strata(matrix), horizon)[1]
    else:
        unfollowed = _seldom_followed(model, matrix, weight, horizon)
    weight = np.where(unfollowed, 0.0, weight)
    about = unfollowed, np.unique(source[model.used]).tolist(), horizon, model, matrix
    cohort = Cohort(cut, weight, weight, *about)
    return replace(cohort, known_weight=cohort.known_weight_at(horizon))


def follow_until(
    horizon: float, X: np.ndarray, categorical: np.ndarray, rows: FollowUp, weight: np.ndarray
) -> Cohort:
    """Weight the rows whose answer is known by one over their chance of its being known.

    The weighted share of events is then unbiased for any group of rows that the features define.
    """
    weight = np.where(rows.entry < horizon, weight, 0.0)
    if not weight.any():
        raise ValueError(f"No row enters before horizon={horizon:g}. Choose a later horizon.")
    cut = rows.until(horizon)
    known = (cut.ended | (rows.time >= horizon)) & (weight > 0)
    check_followed(rows.time[weight > 0], known[weight > 0], horizon)
    matrix, source = feature_matrix(X, categorical)
    model = fit_censoring(matrix, rows, weight, horizon)
    features, unfollowed = np.unique(source[model.used]).tolist(), np.zeros(len(X), dtype=bool)
    if not features and not cut.delayed:
        known_weight = status_at_horizon(rows.time, rows.ended, weight, horizon)[1]
        return Cohort(cut, weight, known_weight, unfollowed, features, horizon, model, matrix)
    if cut.delayed:
        chance, unfollowed = _delayed_chances(cut, weight, model.strata(matrix), horizon)
    else:
        chance = model.before(matrix, cut.time)
        unfollowed = _seldom_followed(model, matrix, weight, horizon)
    known &= ~unfollowed
    if not known.any():
        raise ValueError(
            f"No kind of row is followed from the first entry until horizon={horizon:g}. Choose an "
            "earlier horizon, or leave out the features that fix when a row is followed."
        )
    if chance[known].min() < 0.05:
        warn(
            f"Some rows had under a 5% chance of being observed, so each of them stands for up to "
            f"{1 / chance[known].min():.0f} rows in the search for horizon={horizon:g}.",
        )
    known_weight = np.divide(weight, chance, out=np.zeros(len(X)), where=known)
    weight = np.where(unfollowed, 0.0, weight)
    return Cohort(cut, weight, known_weight, unfollowed, features, horizon, model, matrix)
