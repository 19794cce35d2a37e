"""Regression: a leaf estimates the mean of a number."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import boxcox

from annealtree.core.intervals import Events, per_exposure, rate_interval
from annealtree.core.tree import Tree
from annealtree.engine.losses import DEVIANCE, SQUARED, TINY, TWEEDIE, Loss
from annealtree.tasks.base import Task, mean_one, shrunk_means
from annealtree.tasks.rates import RateTask, rate_stats
from annealtree.tasks.summary import (
    MeanSummary,
    errors_of_means,
    mean_and_std,
    node_sizes,
    samples_by_node,
)

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_TOTAL_BITS = 50  # of a float's 53, which leaves room for robust training's copies of the rows


@dataclass(frozen=True, eq=False)
class SquaredErrorTask(Task):
    """The outcome is `offset + unit * y`, for the y in `stats`."""

    offset: float
    unit: float

    def estimate(
        self, sums: np.ndarray, weight: np.ndarray, parent: np.ndarray, shrinkage: float
    ) -> np.ndarray:
        """Return the mean."""
        return shrunk_means(sums[:, 1:2], weight, parent, shrinkage)

    def held_out_loss(self, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
        """Return the squared error."""
        return sums[:, 2] - 2 * values[:, 0] * sums[:, 1] + values[:, 0] ** 2 * sums[:, 0]

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the standardised outcome."""
        return self.stats[:, 1:2] / self.weight[:, None], self.weight

    def _stats_of(self, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight[:, None] * labels ** np.arange(3)

    def labels_of(self, predictions: np.ndarray) -> np.ndarray:
        """Standardise."""
        return (predictions - self.offset) / self.unit

    def in_outcome_units(self, values: np.ndarray) -> np.ndarray:
        """Undo the standardising, and its rounding where a mean is 0 or one of the outcomes."""
        means, exact = self.offset + self.unit * values, self._exact_values
        above = np.minimum(np.searchsorted(exact, means), len(exact) - 1)
        low, high = exact[np.maximum(above - 1, 0)], exact[above]
        nearest = np.where(means / 2 - low / 2 < high / 2 - means / 2, low, high)
        rounding = 1e-13 * self.unit * np.maximum(np.abs(values), 1) + 1e-15 * abs(self.offset)
        return np.where(np.abs(means / 2 - nearest / 2) <= rounding, nearest, means)

    @cached_property
    def _exact_values(self) -> np.ndarray:
        return np.union1d([] if self.outcome is None else self.outcome, [0.0])


def squared_error_task(
    y: np.ndarray, weight: np.ndarray, kind: type[SquaredErrorTask] = SquaredErrorTask
) -> SquaredErrorTask:
    """Describe a numeric outcome, under squared error."""
    weight, outcome = mean_one(weight), y
    # Centring on the range first keeps sums and squares of huge values finite.
    middle, reach = y.min() / 2 + y.max() / 2, y.max() / 2 - y.min() / 2 or 1.0
    y = (y - middle) / reach
    mean = np.average(y, weights=weight)
    spread = np.sqrt(np.average((y - mean) ** 2, weights=weight)) or 1.0
    y = (y - mean) / spread
    stats = np.column_stack([weight, weight * y, weight * y * y])
    offset, unit = middle + reach * mean, reach * spread
    return kind(Loss(SQUARED), stats, weight, offset, unit, outcome=outcome)


@dataclass(frozen=True, eq=False)
class PoissonTask(RateTask):
    """Counts or rates. The outcome is `unit * y`, for the y in `stats`, whose mean is 1."""

    unit: float

    def estimate(
        self, sums: np.ndarray, weight: np.ndarray, parent: np.ndarray, shrinkage: float
    ) -> np.ndarray:
        """Return the mean. A node of zeros gains one imaginary row at its parent's, to stay > 0."""
        values = np.ones((len(sums), 1))
        for node, (total, exposure) in enumerate(sums[:, :2]):
            pull = max(shrinkage * (node > 0), float(total == 0))
            values[node] = (total + pull * values[parent[node] if node else 0]) / (exposure + pull)
        return np.maximum(values, TINY)

    def labels_of(self, predictions: np.ndarray) -> np.ndarray:
        """Rescale. A rate cannot be negative."""
        return np.maximum(predictions / self.unit, 0)

    def in_outcome_units(self, values: np.ndarray) -> np.ndarray:
        """Undo the rescaling."""
        return np.maximum(self.unit * values, np.finfo(float).smallest_subnormal)


class TweedieTask(PoissonTask):
    """Costs or claims, whose variance grows as `loss.power` of their mean: above 1, up to 2."""

    def held_out_loss(self, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
        """Return the deviance at each node's own, frozen mean."""
        mean, power = values[:, 0], self.loss.power
        missed = (sums[:, 0] - mean * sums[:, 1]) * mean ** (1 - power)
        return sums[:, 2] + (sums[:, 1] * boxcox(mean, 2 - power) + missed) / (power - 1)

    def _stats_of(self, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return tweedie_stats(labels[:, 0], weight, self.loss.power)

    def relabel(self, origin: np.ndarray, labels: np.ndarray) -> Self:
        """Raise a teacher's labels to the least real one, since the gamma deviance takes no 0."""
        return super().relabel(origin, np.maximum(labels, self.labels()[0].min()))


def tweedie_stats(y: np.ndarray, weight: np.ndarray, power: float) -> np.ndarray:
    """Return the statistics of rows under the TWEEDIE loss."""
    # The loss is infinitely steep where a leaf's total is 0, so the rounding that a subtraction
    # leaves there would count. Whole multiples of one power of two add and subtract exactly.
    total = weight * y
    step = np.ldexp(1.0, np.frexp(total.sum())[1] - _TOTAL_BITS)
    total = step * np.maximum(np.rint(total / step), y > 0)
    own = boxcox(np.maximum(y, TINY) if power == 2 else y, 2 - power)
    return np.column_stack([total, weight, weight * own / (1 - power)])


def deviance_task(y: np.ndarray, weight: np.ndarray, power: float = 1.0) -> PoissonTask:
    """Describe amounts of 0 or more, not all 0, under Tweedie's deviance of a power from 1 to 2.

    At 1 it is Poisson's. At 2 it is the gamma deviance, and every amount must be above 0.
    """
    weight, largest = mean_one(weight), y.max()
    mean = np.average(y / largest, weights=weight)
    scaled, unit = y / largest / mean, largest * mean
    if power < 1 + 1e-6:  # Tweedie's formula divides by the difference
        return PoissonTask(Loss(DEVIANCE), rate_stats(scaled, weight), weight, unit, outcome=y)
    stats = tweedie_stats(scaled, weight, power)
    return TweedieTask(Loss(TWEEDIE, power=float(power)), stats, weight, unit, outcome=y)


@dataclass(frozen=True, eq=False)
class RegressionSummary(MeanSummary):
    """The target's weighted `mean`, `std` and `quantiles` (one column for each of QUANTILES).

    Under a deviance, `dispersion` is the variance of the mean over the mean. With `exposure`, each
    node's weighted sum of it, the three describe the rows' rates, each weighted by its exposure.
    """

    quantiles: np.ndarray
    dispersion: np.ndarray | None = None
    exposure: np.ndarray | None = None

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of each mean's interval: Student's, or under a deviance Wilson's."""
        if self.dispersion is None:
            return super().interval()
        with np.errstate(over="ignore", invalid="ignore"):
            return rate_interval(self.mean, self.dispersion)

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return {"quantiles": (n_nodes, len(QUANTILES))}

    def _sound(self) -> bool:
        counts = self.dispersion is None or np.min([self.dispersion, self.mean]) >= 0
        exposed = self.exposure is None or self.exposure.min() >= 0
        return bool(counts and exposed) and super()._sound()


def summarise_regression(
    tree: Tree,
    leaf: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    group: np.ndarray | None = None,
    rates: bool = False,
    exposure: np.ndarray | None = None,
) -> RegressionSummary:
    """Summarise a numeric target. With `rates`, it holds counts or costs over any `exposure`."""
    rate, mass = (y, weight) if exposure is None else per_exposure(y, weight, exposure)
    table = np.empty((tree.n_nodes, 2 + len(QUANTILES)))
    order, equal = np.argsort(rate), mass.min() == mass.max()
    by_value = [leaf.astype(np.min_scalar_type(tree.n_nodes)), rate, *[mass] * (not equal)]
    for node, (_, values, *own) in enumerate(tree.partition(*(v.take(order) for v in by_value))):
        share = own[0] / own[0].max() if own else None
        table[node, :2] = mean_and_std(values, share)
        below = np.arange(1.0, len(values) + 1) if share is None else share.cumsum()
        table[node, 2:] = values[np.searchsorted(below / below[-1], QUANTILES)]
    rows, total, effective = node_sizes(tree, leaf, weight)
    described = rows, total, effective, table[:, 0], table[:, 1], table[:, 2:]
    if not rates:
        return RegressionSummary(*described, **errors_of_means(tree, leaf, y, weight, group))
    events, samples = Events.of(y, weight), samples_by_node(tree, leaf, weight, group)
    dispersion = [
        sample.dispersion(y[own], events, None if exposure is None else exposure[own])
        for own, sample in samples
    ]
    huge = np.finfo(float).max
    if exposure is not None:
        with np.errstate(over="ignore"):
            by_leaf = np.bincount(leaf, weight * exposure, tree.n_nodes)
            exposure = np.minimum(tree.accumulate(by_leaf), huge)
    return RegressionSummary(*described, np.minimum(dispersion, huge), exposure)
