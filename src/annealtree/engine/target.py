"""Each task as summable row statistics and a leaf loss.

Weights must be positive: the caller drops rows of weight 0. They are rescaled to a mean of 1, and
outcomes to a one-leaf loss of about 1 a row, so that one tolerance suits every problem.
"""

from dataclasses import dataclass, replace

import numpy as np

from annealtree.engine import losses
from annealtree.engine.jit import entry
from annealtree.engine.losses import Loss, leaf_loss

CRITERIA = {"gini": losses.GINI, "entropy": losses.ENTROPY, "error": losses.ERROR}


@entry
def _leaf_losses(loss: Loss, sums: np.ndarray, out: np.ndarray) -> None:
    for leaf in range(len(sums)):
        out[leaf] = leaf_loss(loss, sums, leaf)


@dataclass(frozen=True, eq=False)
class Target:
    """What a search needs to know of the outcome.

    Attributes
    ----------
    loss : Loss
    stats : ndarray of shape (n_rows, n_stats)
        Laid out as `annealtree.engine.losses` says.
    weight : ndarray of shape (n_rows,)
    offset, unit : float
        A regression outcome is `offset + unit * y`, for the y in `stats`.
    """

    loss: Loss
    stats: np.ndarray
    weight: np.ndarray
    offset: float = 0.0
    unit: float = 1.0

    def take(self, rows: np.ndarray) -> "Target":
        """Return the target of some rows."""
        return replace(self, stats=self.stats[rows], weight=self.weight[rows])

    def leaf_losses(self, sums: np.ndarray) -> np.ndarray:
        """Return the summed loss of each leaf, given one row of summed statistics a leaf."""
        out = np.empty(len(sums))
        _leaf_losses(self.loss, np.ascontiguousarray(sums, dtype=np.float64), out)
        return out

    def sums(self, group: np.ndarray, n_groups: int) -> np.ndarray:
        """Sum the statistics by group, such as each row's leaf."""
        return np.column_stack([np.bincount(group, stat, n_groups) for stat in self.stats.T])

    @property
    def scale(self) -> float:
        """What a tree's summed loss is divided by. It is 0 where one leaf is perfect already."""
        if self.loss.code in CRITERIA.values():
            return float(self.weight.sum())
        one_leaf = float(self.leaf_losses(self.stats.sum(axis=0)[None])[0])
        return one_leaf if one_leaf > 1e-12 * len(self.stats) else 0.0


def _mean_one(weight: np.ndarray) -> np.ndarray:
    if weight.min() == weight.max() == 1:
        return weight  # a copy would count on big data
    weight = weight / weight.max()
    return weight / weight.mean()


def class_target(label: np.ndarray, n_classes: int, weight: np.ndarray, criterion: str) -> Target:
    """Describe labels in 0..n_classes-1, under "gini", "entropy" or "error"."""
    weight = _mean_one(weight)
    stats = np.zeros((len(label), n_classes))
    stats[np.arange(len(label)), label] = weight
    return Target(Loss(CRITERIA[criterion]), stats, weight)


def regression_target(y: np.ndarray, weight: np.ndarray) -> Target:
    """Describe a numeric outcome, under squared error."""
    weight = _mean_one(weight)
    # Centring on the range first keeps sums and squares of huge values finite.
    middle, reach = y.min() / 2 + y.max() / 2, y.max() / 2 - y.min() / 2 or 1.0
    y = (y - middle) / reach
    mean = np.average(y, weights=weight)
    spread = np.sqrt(np.average((y - mean) ** 2, weights=weight)) or 1.0
    y = (y - mean) / spread
    stats = np.column_stack([weight, weight * y, weight * y * y])
    return Target(Loss(losses.SQUARED), stats, weight, middle + reach * mean, reach * spread)


def nelson_aalen(
    time: np.ndarray, event: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times, and the cumulative hazard at each."""
    times, index = np.unique(time, return_inverse=True)
    at_risk = np.bincount(index, weight)[::-1].cumsum()[::-1]
    return times, np.cumsum(np.bincount(index, weight * event) / at_risk)


def survival_target(time: np.ndarray, event: np.ndarray, weight: np.ndarray) -> Target:
    """Describe right-censored times, under the deviance of a proportional hazard per leaf."""
    weight = _mean_one(weight)
    times, baseline = nelson_aalen(time, event, weight)
    hazard = baseline[np.searchsorted(times, time)]
    events = weight * event
    log_hazard = np.log(hazard, out=np.zeros(len(time)), where=events > 0)
    stats = np.column_stack([events, weight * hazard, -events * log_hazard])
    return Target(Loss(losses.DEVIANCE), stats, weight)


def policy_target(
    rewards: np.ndarray, weight: np.ndarray, received: np.ndarray | None = None, min_count: int = 0
) -> Target:
    """Describe rewards to maximise, one column a treatment.

    With `min_count`, a leaf may prescribe only what that many of its rows `received` (column
    numbers). At least one treatment must be that common among all rows.
    """
    weight = _mean_one(weight)
    regret = rewards.max(axis=1, keepdims=True) / 2 - rewards / 2
    regret /= regret.max() or 1.0
    regret *= weight[:, None]
    allowed = np.ones(regret.shape[1], dtype=bool)
    if received is not None and min_count > 0:
        allowed = np.bincount(received, minlength=len(allowed)) >= min_count
    regret /= regret.mean(axis=0)[allowed].min() or 1.0
    if received is None or min_count <= 0:
        return Target(Loss(losses.REGRET), np.ascontiguousarray(regret), weight)
    stats = np.ascontiguousarray(np.hstack([regret, np.eye(len(allowed))[received]]))
    return Target(Loss(losses.GUARDED_REGRET, float(min_count), 2.0 * len(weight)), stats, weight)
