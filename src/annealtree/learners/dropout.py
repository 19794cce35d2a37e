"""Risks corrected for the dropout, and the late entry, that the features explain.

Kaplan and Meier take the rows at risk to stand for all who are still free of events. If the frail
leave, they do not. So we follow *every* row through a few pieces of time. In each piece a row loses
what Cox's model of the outcome expects. While it is seen, it also loses that model's error, divided
by its chance of being seen. This is the augmented estimator of Robins and Rotnitzky (1992): it is
right if either the outcome's model or the censoring's is.

The result is a factor for the plain hazard in each piece, so a curve still falls at its own events,
and only there.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from annealtree.core.follow_up import FollowUp, sum_from
from annealtree.core.intervals import Sample
from annealtree.core.survival import Correction, risks_and_influences
from annealtree.learners.censoring import (
    MIN_FOLLOWED,
    CensoringModel,
    fit_censoring,
    relative_risks,
)
from annealtree.learners.design import feature_matrix

MOST_WEIGHT = 1 / MIN_FOLLOWED  # of a row; past that, the outcome's model takes over
_MOST_MODELLED = 20_000  # rows for the model of censoring, so that it costs little in a large fit
_N_PIECES = 24
_NEAR_ORIGIN = 0.1  # of the median time


class _Seen(NamedTuple):
    """One stratum's chances, each of which holds up to its `time` and from the one before.

    They are those of being under observation, and of entering only later.
    """

    time: np.ndarray
    now: np.ndarray
    later: np.ndarray

    @classmethod
    def with_entry(cls, rows: FollowUp, weight: np.ndarray) -> "_Seen":
        time = np.unique(np.append(rows.time, rows.entry))
        original = np.minimum(rows.original_weight(weight), MOST_WEIGHT * weight)
        now = rows.observable(time, weight) * weight.sum() / original.sum()
        later = sum_from(rows.entry, original / original.sum(), time)
        return cls(time, np.append(now, 0.0), np.append(later, 0.0))

    def average(self, times: np.ndarray, share: np.ndarray) -> tuple[float, float]:
        at = np.searchsorted(self.time, times)
        return self.now[at] @ share, self.later[at] @ share


class _Piece(NamedTuple):
    """A piece of time. The first four arrays have a row for each cause."""

    hazard: np.ndarray  # the plain one, summed over the piece
    expected: np.ndarray  # each row's hazard in the model, were it seen throughout
    seen: np.ndarray  # that hazard while it was seen, over its chance of being seen
    errors: np.ndarray  # each row's event less its expectation, over its chance of being seen
    slowing: np.ndarray  # the share of each row that is at risk at the piece's average event
    lag: float  # the share of the piece's hazard that precedes that event: 0 if all are tied
    unseen: np.ndarray  # the share of the piece's hazard that precedes each row's entry
    later: np.ndarray  # each stratum's chance of entering later


@dataclass(frozen=True, eq=False)
class Dropout:
    """How the follow-up and the risk of some rows depend on their features.

    Attributes
    ----------
    features : list of int
        Those on which follow-up depends.
    stratum, leaving : ndarray of shape (n_rows,)
        Each row's stratum of `seen`, and its rate of dropout relative to that stratum's.
    relative_risk : ndarray of shape (n_causes, n_rows)
        Of the event, and of any competing one.
    doubt : ndarray of shape (n_rows, n_terms)
        The independent errors of the event's log relative risk, as `relative_risks` gives them.
    correctable : bool
        False if no row enters near time 0, as when time is age. The features are then those at
        entry, and a correction would wrongly take them to hold at every other age.
    """

    features: list[int]
    stratum: np.ndarray
    leaving: np.ndarray
    relative_risk: np.ndarray
    doubt: np.ndarray
    seen: list[_Seen]
    correctable: bool

    @classmethod
    def of(
        cls,
        model: CensoringModel,
        matrix: np.ndarray,
        source: np.ndarray,
        rows: FollowUp,
        weight: np.ndarray,
    ) -> "Dropout | None":
        """Add a model of the outcome to one of censoring, unless that uses no feature."""
        if not model.used:
            return None
        stratum, weight, seen = model.strata(matrix), weight / weight.max(), []
        for k, (time, hazard) in enumerate(model.baselines):
            own = (stratum == k) & (weight > 0)
            plain = _Seen(time, np.exp(-hazard), np.zeros(len(hazard)))
            seen.append(_Seen.with_entry(rows.take(own), weight[own]) if rows.delayed else plain)
        fits = [relative_risks(matrix, rows, ends, weight, model.used) for ends in _causes(rows)]
        risks, doubts = zip(*fits, strict=True)
        features = np.unique(source[model.used]).tolist()
        near = rows.entry[weight > 0].min() <= _NEAR_ORIGIN * np.median(rows.time[weight > 0])
        by_row = stratum, model.ratios(matrix), np.array(risks), doubts[0]
        return cls(features, *by_row, seen, bool(near))

    def take(self, rows: np.ndarray) -> "Dropout":
        """Return some rows."""
        own = self.stratum[rows], self.leaving[rows], self.relative_risk[:, rows], self.doubt[rows]
        return Dropout(self.features, *own, self.seen, self.correctable)

    @property
    def applies(self) -> bool:
        """Whether to correct these rows. If they are followed alike, their plain curve is right."""
        return self.correctable and bool(np.ptp(self.stratum) or np.ptp(self.leaving))

    def _pieces(self, rows: FollowUp, weight: np.ndarray, ends: np.ndarray) -> Iterator[_Piece]:
        causes, times = _causes(rows), np.unique(rows.time[rows.ended])
        relative = self.relative_risk[: len(causes)]
        first, last = (np.searchsorted(times, t, side="right") for t in (rows.entry, rows.time))
        ending = np.array([np.bincount(last, weight * own, len(times) + 1) for own in causes])
        total = (ending / np.append(1.0, rows.at_risk(times, weight))).cumsum(axis=1)
        at_entry, at_exit = total[:, first], total[:, last]
        for a, b in pairwise([0, *np.searchsorted(times, ends, side="right")]):
            low, high = total[:, [a]], total[:, [b]]
            steps = np.diff(total[:, a : b + 1].sum(axis=0))
            share = steps / steps.sum() if steps.any() else steps
            now, later = np.transpose([own.average(times[a:b], share) for own in self.seen])
            chance = now[self.stratum] ** self.leaving
            least = np.average(chance, weights=weight) / MOST_WEIGHT
            weighted = weight / np.maximum(chance, least or 1.0)
            entered = at_entry.clip(low, high)
            exposure, ended = at_exit.clip(low, high) - entered, causes & (last > a) & (last <= b)
            # The baseline is that of these rows and this piece, so the model need only rank them.
            rate = relative * _ratio(ended @ weighted, (relative * exposure) @ weighted)[:, None]
            seen = weighted * rate * exposure
            expected, lag = rate * (high - low), float(1 - share @ share) / 2
            summed = expected.sum(axis=0)
            yield _Piece(
                (high - low)[:, 0],
                expected,
                seen,
                weighted * ended - seen,
                1 / np.maximum(1 + lag * summed, summed),
                lag,
                (entered - low).sum(axis=0) / (steps.sum() or 1.0),
                later,
            )

    def _at_origin(self, rows: FollowUp, weight: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return each row's weight, with that of its like who did not live to enter."""
        free, at_entry, mended = np.ones(len(weight)), np.ones(len(weight)), np.zeros(len(weight))
        for piece in self._pieces(rows, weight, ends):
            stays = (1 - piece.expected.sum(axis=0) * piece.slowing).clip(0)
            at_entry *= stays**piece.unseen
            free *= stays
            errors = piece.later[self.stratum] * piece.errors.sum(axis=0) * piece.slowing
            mended += np.divide(errors, free, out=np.zeros(len(free)), where=free * MOST_WEIGHT > 1)
        return weight / np.maximum(at_entry, 1 / MOST_WEIGHT) + mended

    def follow(
        self, rows: FollowUp, weight: np.ndarray, ends: np.ndarray
    ) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
        """Yield each piece's factors for the hazards, the risk by its end, and its influence."""
        weight = weight / weight.max()
        origin = self._at_origin(rows, weight, ends) if rows.delayed else weight
        free, had, total = origin, np.zeros(len(weight)), origin.sum()
        risk, left, doubt = 0.0, 1.0, np.zeros(self.doubt.shape[1])
        for piece in self._pieces(rows, weight, ends):
            expected = free * piece.slowing * piece.expected
            # The rows that are seen stand for all, however many the weights happen to add up to.
            scale = _ratio(expected.sum(axis=1), piece.seen.sum(axis=1)).clip(0)[:, None]
            lost = expected + scale * piece.errors * piece.slowing
            hazard = _ratio(lost.sum(axis=1), free.sum() - piece.lag * lost.sum())
            factors = np.where(hazard > 0, _ratio(hazard, piece.hazard), 1.0)
            factors = factors.clip(1 / MOST_WEIGHT, MOST_WEIGHT)
            # The sum of `had` may stray past 1 where few rows are left, so follow the curve.
            hazard = factors * piece.hazard
            ending = hazard / max(1 + piece.lag * hazard.sum(), hazard.sum() / 0.9)
            risk, left = risk + left * float(ending[0]), left * (1 - ending.sum())
            # Where the rows seen are unlike the rest, the risk shares the error of the slopes.
            leaning = (expected[0] - scale[0] * piece.seen[0]) @ self.doubt / total
            doubt = doubt * (1 - ending[0]) + leaning
            free, had = free - lost.sum(axis=0), had + lost[0]
            influence = (had - had.sum() / total * origin) / total
            influence *= np.sqrt(1 + doubt @ doubt / max(influence @ influence, 1e-100))
            yield factors[[0, -1]], risk, influence


def _causes(rows: FollowUp) -> np.ndarray:
    return np.array([rows.event, rows.competing][: 1 + rows.competing.any()])


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def fit_dropout(
    X: np.ndarray, categorical: np.ndarray, rows: FollowUp, weight: np.ndarray
) -> Dropout | None:
    """Model the follow-up of some encoded rows, or return None if it depends on no feature."""
    some = np.flatnonzero(weight)
    if len(some) > _MOST_MODELLED:
        some = np.random.default_rng(0).choice(some, _MOST_MODELLED, replace=False)
        matrix, _ = feature_matrix(X[some], categorical)  # that of all rows may be large
        if not fit_censoring(matrix, rows.take(some), weight[some]).used:
            return None
    matrix, source = feature_matrix(X, categorical)
    model = fit_censoring(matrix[some], rows.take(some), weight[some])
    return Dropout.of(model, matrix, source, rows, weight)


def correction(
    rows: FollowUp, sample: Sample, ratio: float, dropout: Dropout | None, last_only: bool = False
) -> Correction | None:
    """Work out what the life table of some rows cannot tell: their dropout, and their variance.

    `ratio` is the `weight_ratio` of the events. With `last_only`, only the last risk gets its
    variance. Rows of which none ends need no correction.
    """
    times = rows.time[rows.ended]
    if not len(times):
        return None
    ends = np.unique(times)
    if len(ends) > _N_PIECES:
        ends = np.unique(np.quantile(times, np.linspace(0, 1, _N_PIECES + 1)[1:], method="lower"))
    if dropout is not None and dropout.applies:
        found = dropout.follow(rows, sample.share, ends)
    else:
        ends = ends[-1:] if last_only else ends
        found = ((np.ones(2), *each) for each in risks_and_influences(rows, sample.share, ends))
    factors, behind = np.empty((2, len(ends))), np.ones(len(ends))
    for k, (factors[:, k], risk, influence) in enumerate(found):
        if k == len(ends) - 1 or not last_only:
            widening = sample.for_few_events(rows.event & (rows.time <= ends[k]), ratio)
            behind[k] = (
                sample.effective_rows(min(max(risk, 1e-12), 1 - 1e-12), influence) / widening
            )
    return Correction(ends, factors[0], factors[1], behind)
