"""95% intervals under any weights and groups, all by one method.

A row's *influence* is its part in an estimate's error, to first order. Groups are independent, so
the variance is the sum of the squares of their summed influences. A mean gets Student's interval.
A share gets Wilson's, for as many independent rows as would give its variance (Korn and Graubard,
1998). Independent rows of equal weight so get the textbook intervals.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

Z_95 = 1.959963984540054
_TYPICAL_EVENTS = 4  # imaginary ones; as many as Wilson's interval adds rows


class Estimate(NamedTuple):
    """A mean and the ends of its interval, which are NaN for fewer than two groups."""

    estimate: float
    low: float
    high: float


def student(freedom: Any) -> Any:
    """Return how many standard errors make half an interval; NaN without a degree of freedom."""
    return stdtrit(np.where(np.asarray(freedom) > 1 - 1e-9, freedom, np.nan), 0.975)


def wilson(share: Any, n_rows: Any) -> tuple[Any, Any]:
    """Return the ends of Wilson's interval for shares of so many independent rows."""
    pull = Z_95**2 / np.maximum(n_rows, 1e-100)
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


def rate_interval(rate: Any, dispersion: Any) -> tuple[Any, Any]:
    """Return Wilson's interval in its limit for rare events. The variance is rate * dispersion."""
    pull = Z_95**2 * dispersion
    half = np.sqrt(pull) * np.sqrt(rate + pull / 4)
    return np.clip(rate + pull / 2 - half, 0, rate), rate + pull / 2 + half


def log_log(survival: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of the usual interval of a survival curve, given the variance of its log."""
    inside = (survival > 0) & (survival < 1)
    log = np.log(survival, out=np.ones(len(inside)), where=inside)
    stretch = np.exp(np.minimum(Z_95 * np.sqrt(variance) / np.abs(log), 700))
    return survival**stretch, survival ** (1 / stretch)


def weight_ratio(weight: np.ndarray, event: np.ndarray) -> float:
    """Return how many times as much a row weighs if it has the event, as under class weights.

    A difference that the spread of the weights explains counts for nothing.
    """
    weight = weight / weight.max()
    sides = [weight[(weight > 0) & side] for side in (event, ~event)]
    if not all(map(len, sides)):
        return 1.0
    gap = np.log(sides[0].mean() / sides[1].mean())
    spread = np.concatenate([side / side.mean() for side in sides]).var()
    noise = spread * sum(1 / len(side) for side in sides)
    return float(np.exp(gap - noise / gap)) if gap**2 > noise else 1.0


def per_exposure(
    totals: np.ndarray, weight: np.ndarray, exposure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return rates, and weights under which their mean is the total over the total exposure."""
    rates = np.divide(totals, exposure, out=np.zeros(len(totals)), where=exposure > 0)
    return rates, weight * (exposure / exposure[weight > 0].max())


class Events(NamedTuple):
    """How counts come in a whole table: the usual `size` of one above 0, and its `weight_ratio`."""

    size: float
    ratio: float

    @classmethod
    def of(cls, counts: np.ndarray, weight: np.ndarray) -> "Events":
        """Describe counts, of which some are above 0."""
        size = np.average(counts, weights=weight / weight.max() * (counts / counts.max()))
        return cls(float(size), weight_ratio(weight, counts > 0))


class Sample:
    """The weights of some rows, and their groups. A row of weight 0 counts for nothing.

    Attributes
    ----------
    share : ndarray of shape (n_rows,)
        The weights, which sum to 1.
    n_rows, n_groups : int
    size : float
        Kish's effective number of groups.
    freedom : float
        The degrees of freedom of a variance; 0 for a single group.
    """

    def __init__(self, weight: np.ndarray, group: np.ndarray | None = None) -> None:
        relative = weight / weight.max()
        self.share = relative / relative.sum()
        if group is not None and group.max() >= len(group):
            group = np.unique(group, return_inverse=True)[1]
        self._group = group
        shares = self._summed(self.share)
        self.n_rows, self.n_groups = np.count_nonzero(self.share), np.count_nonzero(shares)
        self.size = 1 / float(shares @ shares)
        self.freedom = max(self.size - 1, 1.0) if self.n_groups > 1 else 0.0
        self._rest = np.maximum(1 - shares, 1e-12)

    def _summed(self, values: np.ndarray) -> np.ndarray:
        return values if self._group is None else np.bincount(self._group, values)

    def variance(self, influence: np.ndarray) -> float:
        """Return an estimate's variance, as in a large sample."""
        return float(np.square(self._summed(influence)).sum())

    def error(self, influence: np.ndarray, by_tree: np.ndarray | None = None) -> float:
        """Return the standard error. `by_tree` holds the influences under each fold's tree.

        A group pulls the estimate toward itself, which hides some of its deviation; Bell and
        McCaffrey (2002) put that back.

        Each fold trains the trees that the others score, so the folds' errors are correlated. Where
        five trees follow noise, the variance is about twice what independent rows would give; where
        they agree, it is the same. So we add half of the trees' summed squared disagreement, which
        is about half of its jackknife variance. That share rests on simulations with 3, 5 and 10
        folds, not on a proof.
        """
        apart = np.zeros((0, 1)) if by_tree is None else by_tree - by_tree.mean(axis=0)
        # In this unit no square underflows or overflows.
        unit = float(max(np.abs(influence).max(), np.abs(apart).max(initial=0))) or 1.0
        own = float((np.square(self._summed(influence / unit)) / self._rest).sum())
        return unit * (own + sum(map(self.variance, apart / unit)) / 2) ** 0.5

    def margin(self, influence: np.ndarray, by_tree: np.ndarray | None = None) -> float:
        """Return half of Student's interval, or NaN for a single group."""
        return float(student(self.freedom)) * self.error(influence, by_tree)

    @cached_property
    def _for_few_groups(self) -> float:
        """Turn a squared error into a variance that Wilson's interval may take as known."""
        widening = student(self.freedom) / student(self.n_rows - 1)
        return float(widening**2 * (1 - 1 / self.n_rows))

    def effective_rows(
        self, share: float, influence: np.ndarray, by_tree: np.ndarray | None = None
    ) -> float:
        """Return how many independent rows would tell a share as well. It lies between 0 and 1."""
        spread = share * (1 - share)
        if self.n_groups < 2:
            return 1.0
        # Groups that happen to agree must not make it surer than independent rows would.
        least = max(float(influence @ influence), 1e-30 * spread)
        cautious = self.error(influence, by_tree) ** 2 * self._for_few_groups
        if by_tree is None:
            # Doubt about the variance cannot take it past that of groups whose rows are all alike.
            cautious = min(cautious, max(self.variance(influence), spread / self.size))
        return spread / max(cautious, least)

    def for_few_events(self, event: np.ndarray, ratio: float) -> float:
        """Return a factor for a variance, since a few events may happen to be light rows.

        It adds a few imaginary events of the usual weights. `ratio` is the `weight_ratio`.
        """
        if 2 * np.count_nonzero(self.share[event]) > self.n_rows:
            event, ratio = ~event, 1 / ratio
        own, usual = self.share[event], np.where(event, self.share, self.share * ratio)
        if not (n_events := np.count_nonzero(own)):
            return 1.0
        heavier = (usual / usual.sum()) @ usual / ((own / own.sum()) @ own)
        return max(1.0, float(n_events + _TYPICAL_EVENTS * heavier) / (n_events + _TYPICAL_EVENTS))

    def rows_behind(self, event: np.ndarray, ratio: float) -> float:
        """Return the effective number of rows behind the weighted share of some event.

        With no events, or nothing else, there is no variance to go by. A group then counts as one
        row, and `ratio`, a wider sample's `weight_ratio`, says what the other kind would weigh.
        """
        share, rest = float(self.share @ event), float(self.share @ ~event)
        if not share or not rest:
            return self.size * (ratio if share else 1 / ratio)
        rarer, kind = (share, event) if share < rest else (rest, ~event)
        rows = self.effective_rows(rarer, self.share * (kind - rarer))
        return rows / self.for_few_events(event, ratio)

    def dispersion(
        self, counts: np.ndarray, events: Events, exposure: np.ndarray | None = None
    ) -> float:
        """Return the variance of a rate over that rate, for `rate_interval`.

        The rate is the mean of the counts, over that of any exposure.
        """
        exposed, rates, usual = self, counts, events.size * events.ratio
        if exposure is not None:
            rates, weight = per_exposure(counts, self.share, exposure)
            exposed, usual = Sample(weight, self._group), usual / float(self.share @ exposure)
        rate = float(exposed.share @ rates)
        error = exposed.error(exposed.share * (rates - rate))
        if not error or self.n_groups < 2:
            return (rate or usual) / self.size
        widening = (student(exposed.freedom) / Z_95) ** 2
        return float(
            error * (error / rate) * widening * self.for_few_events(counts > 0, events.ratio)
        )


def mean_with_interval(
    values: np.ndarray, weight: np.ndarray, group: np.ndarray, by_tree: np.ndarray | None = None
) -> Estimate:
    """Return the weighted mean, with Student's interval.

    `by_tree` holds every row's value under each fold's tree, in shape (n_trees, n_rows).
    """
    if not weight.any():
        return Estimate(np.nan, np.nan, np.nan)
    sample = Sample(weight, group)
    share, mean = sample.share, float(sample.share @ values)
    half = sample.margin(share * (values - mean), None if by_tree is None else share * by_tree)
    return Estimate(mean, mean - half, mean + half)


def mean_interval(values: ArrayLike) -> Estimate:
    """Return the mean of independent rows of equal weight, with Student's interval."""
    rows = np.asarray(values, dtype=float)
    return mean_with_interval(rows, np.ones(len(rows)), np.arange(len(rows)))
