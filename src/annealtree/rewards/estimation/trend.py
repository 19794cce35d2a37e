"""The part of the default outcome model that all treatments share.

Whatever the outcome model misses is divided by a propensity, and becomes noise in the rewards. A
forest on one arm's rows misses much: it has only those rows, and follows a trend in steps. So a
penalised line and then gradient boosting learn from all rows, and the forests model what is left.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV

from annealtree.core.cautions import filters_restored
from annealtree.learners.thread_pools import one_blas_thread, thread_pools

PENALTIES = np.logspace(0, 6, 7)
FEWEST_ROWS = 50  # with fewer, boosting cannot spare any to tell it when to stop


@dataclass(frozen=True, eq=False)
class Scaling:
    """Gives columns a unit spread, clipped so that no outlier is extrapolated to."""

    low: np.ndarray
    high: np.ndarray
    centre: Any = 0.0
    spread: Any = 1.0

    @classmethod
    def of(cls, X: np.ndarray) -> "Scaling":
        """Measure some rows."""
        low, high = np.quantile(X, [0.002, 0.998], axis=0)
        clipped = cls(low, high)(X)
        return cls(low, high, clipped.mean(axis=0), np.maximum(clipped.std(axis=0), 0.1))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the rescaled columns."""
        reach = np.where(self.high > self.low, self.high - self.low, 1.0)
        return ((X.clip(self.low, self.high) - self.low) / reach - self.centre) / self.spread


class Trend:
    """A model of the outcome in all rows, whose last columns say which treatment a row received."""

    def __init__(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, seed: int) -> None:
        self.scaling, self.lowest, self.highest = Scaling.of(X), y.min(), y.max()
        # Rounded, so that the outcome's unit and origin decide no tie between two splits.
        y = np.round((y - self.lowest) / (self.highest - self.lowest), 9)
        given, scaled = None if np.ptp(weight) == 0 else weight / weight.mean(), self.scaling(X)
        self.boosting = HistGradientBoostingRegressor(
            max_iter=200,
            max_leaf_nodes=6,
            min_samples_leaf=10,
            l2_regularization=3,
            max_features=0.5,
            max_bins=63,
            early_stopping=True,
            validation_fraction=0.15,
            n_iter_no_change=15,
            random_state=seed,
        )
        # The number of threads would change the order of the sums.
        with one_blas_thread(), thread_pools().limit(limits=1, user_api="openmp"), filters_restored:
            self.line = RidgeCV(PENALTIES).fit(scaled, y, given)
            self.boosting.fit(scaled, y - self.line.predict(scaled), given)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the expected outcome."""
        scaled = self.scaling(X)
        with one_blas_thread(), thread_pools().limit(limits=1, user_api="openmp"):
            share = self.line.predict(scaled) + self.boosting.predict(scaled)
        return self.lowest + (self.highest - self.lowest) * share


@dataclass(frozen=True, eq=False)
class OnTrend:
    """One treatment's outcome: the trend, with the columns that `mark` it, and a model of the rest.

    It stays within the outcomes that were seen, so a chance is always one.
    """

    trend: Trend
    mark: np.ndarray
    rest: Any

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the expected outcome."""
        expected = self.trend(np.hstack([X, np.tile(self.mark, (len(X), 1))]))
        return (expected + self.rest(X)).clip(self.trend.lowest, self.trend.highest)
