"""Scores of predictions, each with the influence of every row, from which its interval follows.

Where several trees made the predictions, `fold` says which. Ranks and slopes then compare rows only
within a fold: a fold with more events leaves fewer to train on, so pooling would bias them down.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import boxcox, expit, logit, xlogy

from annealtree.core.follow_up import FollowUp
from annealtree.core.intervals import Z_95, Estimate, Sample, wilson

Scale = Literal["plain", "share", "positive", "skill"]
_NEWTON_STEPS = 30


class Score(NamedTuple):
    """A score, which is NaN if the rows do not define it.

    Attributes
    ----------
    value : float
    influence : ndarray of shape (n_rows,)
        Each row's part in the score's error, to first order. The parts sum to 0.
    scale : {"plain", "share", "positive", "skill"}
        The score's range, which its interval keeps to: any number, 0 to 1, above 0, or below 1.
    support : ndarray of shape (n_rows,), optional
        The weights of the rows that a share rests on. They bound it when it is exactly 0 or 1.
    step : float
        For a difference: how far it would move if the models disagreed on one more group of rows.
    """

    value: float
    influence: np.ndarray
    scale: Scale = "plain"
    support: np.ndarray | None = None
    step: float = 0.0

    def times(self, factor: float) -> "Score":
        """Return the score in other units."""
        return self._replace(value=self.value * factor, influence=self.influence * factor)


def tweedie_deviance(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    """Return each row's deviance, for a power from 1 (Poisson's) to 2 (the gamma deviance)."""
    if power < 1 + 1e-6:
        return 2 * (xlogy(y, y) - xlogy(y, mean) - y + mean)
    return 2 * mean ** (2 - power) * (y / mean - 1 - boxcox(y / mean, 2 - power)) / (power - 1)


def _undefined(n_rows: int) -> Score:
    return Score(np.nan, np.zeros(n_rows))


def mean(values: np.ndarray, weight: np.ndarray, scale: Scale = "plain") -> Score:
    """Return a weighted mean."""
    if not weight.any():
        return _undefined(len(weight))
    value = float(np.average(values, weights=weight))
    return Score(value, weight / weight.sum() * (values - value), scale, weight)


def ratio(above: Score, below: Score) -> Score:
    """Return one positive score over another."""
    if not below.value > 0:
        return _undefined(len(above.influence))
    value = above.value / below.value
    return Score(value, (above.influence - value * below.influence) / below.value, "positive")


def _usual_step(score: Score, group: np.ndarray) -> float:
    """Return the usual size of a group's influence, among the groups that have much of any."""
    if score.scale == "share" and score.support is not None and score.value in (0, 1):
        return 1 / Sample(score.support, group).size
    sums = np.abs(np.bincount(group, score.influence))
    if not (unit := sums.max()) > 0:
        return 0.0
    return float(unit * np.sqrt(np.average((sums / unit) ** 2, weights=(sums / unit) ** 2)))


def difference(one: Score, other: Score, group: np.ndarray | None) -> Score:
    """Return one score less another of the same rows. What moves both alike cancels out.

    `group` is None if the two models are one, so that no other rows could tell them apart.
    """
    step = 0.0 if group is None else np.hypot(_usual_step(one, group), _usual_step(other, group))
    return Score(one.value - other.value, one.influence - other.influence, step=step)


def root(square: Score) -> Score:
    """Return the square root of a score."""
    value = square.value**0.5
    return Score(value, square.influence / (2 * value or 1.0), "positive")


def average(scores: Sequence[Score]) -> Score:
    """Return the mean of those scores that are defined."""
    defined = [score for score in scores if not np.isnan(score.value)]
    if not defined:
        return scores[0]
    value = sum(score.value for score in defined) / len(defined)
    influence = np.mean([score.influence for score in defined], axis=0)
    return defined[0]._replace(value=value, influence=influence)


def explained(predicted: np.ndarray, observed: np.ndarray, weight: np.ndarray) -> Score:
    """Return R²: one minus the squared error over that of the rows' own mean, for all columns."""
    seen = observed[weight > 0]
    if (seen == seen[:1]).all():
        return _undefined(len(weight))
    error, spread = (
        mean(np.square(observed - guess).reshape(len(weight), -1).sum(axis=1), weight)
        for guess in (predicted, np.average(observed, axis=0, weights=weight))
    )
    left = ratio(error, spread)
    return Score(1 - left.value, -left.influence, "skill")


def _of_pairs(
    agreeing: np.ndarray, pairs: np.ndarray, weight: np.ndarray, support: np.ndarray
) -> Score:
    """Return the share of pairs that agree, given the weight of each row's partners (DeLong)."""
    total = float(weight @ pairs)  # it counts each pair twice
    if not total > 0:
        return _undefined(len(weight))
    value = min(max(float(weight @ agreeing) / total, 0.0), 1.0)
    return Score(value, 2 * weight * (agreeing - value * pairs) / total, "share", support)


def auc(risk: np.ndarray, event: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> Score:
    """Return the chance that a row with the event has a higher risk than one without."""
    agreeing, pairs = np.zeros((2, len(weight)))
    for k in np.unique(fold):
        own = fold == k
        rank, case = np.unique(risk[own], return_inverse=True)[1], event[own]
        cases, others = (np.bincount(rank, weight[own] * side) for side in (case, ~case))
        lower, higher = others.cumsum() - others / 2, cases[::-1].cumsum()[::-1] - cases / 2
        agreeing[own] = np.where(case, lower[rank], higher[rank])
        pairs[own] = np.where(case, others.sum(), cases.sum())
    rarer = min((weight * event, weight * ~event), key=np.count_nonzero)
    return _of_pairs(agreeing, pairs, weight, rarer)


def _later_and_lower(
    time: np.ndarray, rank: np.ndarray, weight: np.ndarray, at: np.ndarray, at_rank: np.ndarray
) -> np.ndarray:
    """For each of `at`, weigh the rows at or after it: those of lower rank (ties half), and all.

    The ranks below r are one block for each bit set in r, so this takes one sort for each bit.
    """
    times, place = np.unique(np.append(time, at), return_inverse=True)
    place, at_place, width = place[: len(time)], place[len(time) :], len(times)
    top = int(max(rank.max(), at_rank.max())) + 1
    limits = np.stack([at_rank, at_rank + 1, np.full(len(at), top)])
    below = np.zeros(limits.shape)
    for bit in range(top.bit_length()):
        keys = (rank >> bit) * width + place
        order = np.argsort(keys)
        keys, total = keys[order], np.append(0.0, weight[order].cumsum())
        end = (limits >> bit) * width
        first, last = np.searchsorted(keys, end - width + at_place), np.searchsorted(keys, end)
        below += (limits >> bit & 1) * (total[last] - total[first])
    return np.stack([(below[0] + below[1]) / 2, below[2]])


def concordance(rows: FollowUp, risk: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> Score:
    """Return Harrell's C, over the same pairs as `survival.follow_up_concordance`."""
    end = np.where(rows.event, np.nextafter(rows.time, -np.inf), rows.time)
    end = np.where(rows.competing, np.inf, end)
    partners = np.zeros((2, len(weight)))
    for k in np.unique(fold[rows.event & (weight > 0)]):
        own = np.flatnonzero((fold == k) & (weight > 0))
        rank, case = np.unique(risk[own], return_inverse=True)[1], rows.event[own]
        cases, turned = own[case], rank.max() - rank
        time = rows.time[cases]
        # A row outlives the events up to its end, less those up to its entry.
        for sign, until in ((1, end[own]), (-1, rows.entry[own])):
            outliving = _later_and_lower(until, rank, weight[own], time, rank[case])
            outlived = _later_and_lower(-time, turned[case], weight[cases], -until, turned)
            partners[:, cases] += sign * outliving
            partners[:, own] += sign * outlived
    partners[:, partners[1] < 1e-12 * weight.sum()] = 0  # specks left by the subtraction
    return _of_pairs(partners[0], partners[1], weight, weight * rows.event)


def _varies(values: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Mark the rows of positive weight whose fold has two or more distinct values."""
    kept = weight > 0
    for k in np.unique(fold[kept]):
        own = kept & (fold == k)
        kept[own] = np.ptp(values[own]) > 0
    return kept


def _centred(values: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> np.ndarray:
    total = np.bincount(fold, weight)
    return values - (np.bincount(fold, weight * values) / np.where(total > 0, total, 1))[fold]


def linear_slope(
    predicted: np.ndarray, observed: np.ndarray, weight: np.ndarray, fold: np.ndarray
) -> Score:
    """Return the least-squares slope of the outcome on the prediction."""
    weight = weight * _varies(predicted, weight, fold)
    x, y = _centred(predicted, weight, fold), _centred(observed, weight, fold)
    if not (spread := float(weight @ x**2)):
        return _undefined(len(weight))
    value = float(weight @ (x * y)) / spread
    return Score(value, weight * x * (y - value * x) / spread)


def logistic_slope(
    risk: np.ndarray, event: np.ndarray, weight: np.ndarray, fold: np.ndarray
) -> Score:
    """Return Cox's calibration slope: that of a logistic regression on the predicted log odds.

    A risk of exactly 0 or 1 has no log odds, so such rows are left out.
    """
    weight = weight * ((risk > 0) & (risk < 1))
    kept = _varies(risk, weight, fold) & _varies(1.0 * event, weight, fold)
    if not kept.any():
        return _undefined(len(weight))
    own, y, w = np.unique(fold[kept], return_inverse=True)[1], event[kept], weight[kept]
    design = np.column_stack([_centred(logit(risk[kept]), w, own), np.eye(own.max() + 1)[own]])
    slopes = np.append(0.0, logit(np.bincount(own, w * y) / np.bincount(own, w)))

    def loss(slopes: np.ndarray) -> float:
        return float(w @ np.logaddexp(0, np.where(y, -1, 1) * (design @ slopes)))

    for _ in range(_NEWTON_STEPS):
        fitted = expit(design @ slopes)
        inverse = np.linalg.pinv(design.T * (w * fitted * (1 - fitted)) @ design, rcond=1e-30)
        parts = design * (w * (y - fitted))[:, None] @ inverse
        step = parts.sum(axis=0)
        if np.abs(design @ step).max() < 1e-7:
            influence = np.zeros(len(weight))
            influence[kept] = parts[:, 0]
            return Score(float(slopes[0] + step[0]), influence)
        while loss(slopes + step) > loss(slopes) * (1 + 1e-12):
            step /= 2
        slopes = slopes + step
    return _undefined(len(weight))  # the risks separate the outcomes, so the slope is infinite


def interval(
    score: Score, weight: np.ndarray, group: np.ndarray, by_tree: Sequence[Score] = ()
) -> Estimate:
    """Return a score with its 95% interval, for which the rows of a group count as one.

    `by_tree` holds the score of each fold's tree on all rows; see `Sample.error`. A share gets
    Wilson's interval. Other bounded scores get Student's, on the log scale.
    """
    value = score.value
    if np.isnan(value):
        return Estimate(np.nan, np.nan, np.nan)
    sample = Sample(weight, group)
    influences = [other.influence for other in by_tree if not np.isnan(other.value)]
    trees = np.array(influences) if influences else None
    half = sample.margin(score.influence, trees)
    # Models that seldom disagree may by chance not do so here. So a variance that rests on a few
    # rows is raised by an imaginary one, much as in Agresti and Min (2005). Any other stays.
    half = max(half, float(np.hypot(half / 2**0.5, Z_95 * score.step)))
    if score.scale == "plain" or np.isnan(half):
        return Estimate(value, value - half, value + half)
    if score.scale == "share":
        if 1e-12 < value < 1 - 1e-12:
            n_rows = sample.effective_rows(value, score.influence, trees) if half else np.inf
        else:
            assert score.support is not None
            value, n_rows = float(round(value)), Sample(score.support, group).size
        return Estimate(value, *map(float, wilson(value, n_rows)))
    size = value if score.scale == "positive" else 1 - value
    stretch = np.exp(min(half / size, 700)) if size > 0 else np.nan
    low, high = size / stretch if size > 0 else 0.0, size * stretch
    if score.scale == "skill":
        low, high = 1 - high, 1 - low
    return Estimate(value, float(low), float(high))
