"""What survival and counts share: each row has a count and an exposure, and a leaf has a rate."""

import numpy as np

from annealtree.engine.losses import TINY
from annealtree.tasks.base import Task


class RateTask(Task):
    """A task under the DEVIANCE loss."""

    family = "poisson"

    def held_out_loss(self, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
        """Return the deviance at each node's own, frozen rate."""
        rate = values[:, 0]
        return rate * sums[:, 1] - sums[:, 0] * (np.log(rate) + 1) + sums[:, 2]

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's count over its exposure, and the exposure."""
        return self.stats[:, :1] / np.maximum(self.stats[:, 1:2], TINY), self.stats[:, 1]

    @property
    def leaf_cost(self) -> float:
        """Half of Pearson's dispersion, which under rare events is well above the mean loss."""
        count, exposure = self.stats[:, :2].T
        if not self.scale:
            return 1.0
        residual = count - exposure * count.sum() / exposure.sum()
        return float(residual @ residual / (2 * count.mean() * self.scale))

    def _stats_of(self, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return rate_stats(labels[:, 0], weight)


def rate_stats(rate: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Return the statistics of rows with these rates."""
    log = np.log(rate, out=np.zeros(len(rate)), where=rate > 0)
    return np.column_stack([exposure * rate, exposure, exposure * rate * log])
