"""Treatment policy: a leaf estimates the regret of each treatment, and prescribes the least."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from annealtree.core.tree import Tree
from annealtree.engine.losses import GUARDED_REGRET, REGRET, Loss
from annealtree.tasks.base import Task, mean_one, shrunk_means
from annealtree.tasks.summary import (
    MeanSummary,
    errors_of_means,
    mean_and_std,
    node_sizes,
    rows_by_node,
    tally_by_node,
)


@dataclass(frozen=True, eq=False)
class PolicyTask(Task):
    """Each row's regret under each treatment: how far its reward falls short of the row's best."""

    unit: float = 1.0  # the regret, in `stats`, of one unit of reward

    tunes_shrinkage = False  # a policy must prescribe what its leaves' rewards show
    wild_labels = True  # an estimated reward is divided by the chance of its treatment

    def estimate(
        self, sums: np.ndarray, weight: np.ndarray, parent: np.ndarray, shrinkage: float
    ) -> np.ndarray:
        """Return the mean regrets, which are infinite where too few rows received a treatment."""
        if self.loss.code == REGRET:
            return shrunk_means(sums, weight, parent, shrinkage)
        regret, received = np.hsplit(sums, 2)
        values = shrunk_means(regret, weight, parent, shrinkage)
        return np.where(received < self.loss.min_count, np.inf, values)

    def held_out_loss(self, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
        """Return the regret of the prescribed treatment."""
        return sums[np.arange(len(sums)), values.argmin(axis=1)]

    def monotone_value(self, estimates: np.ndarray) -> np.ndarray:
        """Return the advantage of the second treatment."""
        return estimates[:, 0] - estimates[:, 1]

    def monotone_total(self, sums: np.ndarray) -> np.ndarray:
        """Return the summed advantage of the second treatment."""
        return sums[:, 0] - sums[:, 1]

    @property
    def n_treatments(self) -> int:
        """The number of treatments."""
        return self.stats.shape[1] // (1 if self.loss.code == REGRET else 2)

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each treatment's advantage over the mean of the row's rewards."""
        regret = self.stats[:, : self.n_treatments] / self.weight[:, None]
        return regret.mean(axis=1, keepdims=True) - regret, self.weight

    def _stats_of(self, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return (labels.max(axis=1, keepdims=True) - labels) * weight[:, None]

    def labels_of(self, predictions: np.ndarray) -> np.ndarray:
        """Turn rewards into advantages."""
        return self.unit * (predictions - predictions.mean(axis=1, keepdims=True))

    def relabel(self, origin: np.ndarray, labels: np.ndarray) -> Self:
        """Only the real rows, which come first, count as having received a treatment."""
        task = super().relabel(origin, labels)
        received = self.stats[origin, self.n_treatments :]
        received[len(self.stats) :] = 0
        loss = self.loss._replace(forbidden=2 * task.stats.sum() + 1)
        return replace(task, loss=loss, stats=np.hstack([task.stats, received]))

    def borrow(self, sums: np.ndarray, taught: np.ndarray) -> np.ndarray:
        """Imaginary rows received no treatment."""
        return sums + taught * (np.arange(sums.shape[1]) < self.n_treatments)


def policy_task(
    rewards: np.ndarray, weight: np.ndarray, received: np.ndarray | None = None, min_count: int = 0
) -> PolicyTask:
    """Describe rewards to maximise, one column a treatment.

    With `min_count`, a leaf may prescribe only what that many of its rows `received` (column
    numbers). At least one treatment must be that common among all rows.
    """
    weight = mean_one(weight)
    regret = rewards.max(axis=1, keepdims=True) / 2 - rewards / 2
    largest = regret.max() or 1.0
    regret /= largest
    regret *= weight[:, None]
    allowed = np.ones(regret.shape[1], dtype=bool)
    if received is not None and min_count > 0:
        allowed = np.bincount(received, minlength=len(allowed)) >= min_count
    least = regret.mean(axis=0)[allowed].min() or 1.0
    regret /= least
    unit = 0.5 / float(largest) / float(least)
    if received is None or min_count <= 0:
        return PolicyTask(Loss(REGRET), np.ascontiguousarray(regret), weight, unit, outcome=rewards)
    stats = np.ascontiguousarray(np.hstack([regret, np.eye(len(allowed))[received]]))
    return PolicyTask(
        Loss(GUARDED_REGRET, float(min_count), 2.0 * len(weight)),
        stats,
        weight,
        unit,
        outcome=rewards,
    )


@dataclass(frozen=True, eq=False)
class PolicySummary(MeanSummary):
    """The rewards' weighted `mean` and `std`, and the rows that `received` each treatment.

    All three have shape (n_nodes, n_treatments). `received` is all 0 where it is not known.
    """

    received: np.ndarray

    @property
    def knows_received(self) -> bool:
        """Whether the fit was told which treatment each row received."""
        return bool(self.received.any())

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(("mean", "std", "error", "received"), (n_nodes, n_labels))


def summarise_policy(
    tree: Tree,
    leaf: np.ndarray,
    rewards: np.ndarray,
    weight: np.ndarray,
    received: np.ndarray | None = None,
    group: np.ndarray | None = None,
) -> PolicySummary:
    """Summarise rewards as the user gave them. `received` holds column numbers of `rewards`."""
    moments = np.array([mean_and_std(rewards[r], weight[r]) for r in rows_by_node(tree, leaf)])
    counts = np.zeros((tree.n_nodes, rewards.shape[1]), dtype=np.int64)
    if received is not None:
        counts = tally_by_node(tree, leaf, received, rewards.shape[1], None)
    rows, total, effective = node_sizes(tree, leaf, weight)
    errors = errors_of_means(tree, leaf, rewards, weight, group)
    return PolicySummary(rows, total, effective, moments[:, 0], moments[:, 1], counts, **errors)
