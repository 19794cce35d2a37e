"""Classification: a leaf estimates the chance of each class."""

from dataclasses import dataclass

import numpy as np

from annealtree.core.intervals import weight_ratio, wilson
from annealtree.core.tree import Tree
from annealtree.engine.losses import ENTROPY, ERROR, GINI, REGRET, Loss
from annealtree.tasks.base import Task, mean_one, shrunk_means
from annealtree.tasks.summary import (
    Summary,
    independent,
    node_sizes,
    samples_by_node,
    tally_by_node,
)

CRITERIA = {"gini": GINI, "entropy": ENTROPY, "error": ERROR}


class ClassTask(Task):
    """Each row's weight in each class."""

    family = "multinomial"

    def estimate(
        self, sums: np.ndarray, weight: np.ndarray, parent: np.ndarray, shrinkage: float
    ) -> np.ndarray:
        """Return the chance of each class."""
        return shrunk_means(sums, weight, parent, shrinkage)

    def held_out_loss(self, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
        """Return Brier's score. The thesis's is one less the true class's probability."""
        total, hit = sums.sum(axis=1), (values * sums).sum(axis=1)
        return total - hit if score == "thesis" else total * (1 + (values**2).sum(axis=1)) - 2 * hit

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's share in each class."""
        return self.stats / self.weight[:, None], self.weight

    def _stats_of(self, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return labels * weight[:, None]

    @property
    def strata(self) -> np.ndarray:
        """Each row's class."""
        return self.stats.argmax(axis=1)

    @property
    def scale(self) -> float:
        """The total weight, so that `loss_` is a mean."""
        return float(self.weight.sum())


def class_task(label: np.ndarray, n_classes: int, weight: np.ndarray, criterion: str) -> ClassTask:
    """Describe labels in 0..n_classes-1, under "gini", "entropy" or "error"."""
    weight = mean_one(weight)
    stats = np.zeros((len(label), n_classes))
    stats[np.arange(len(label)), label] = weight
    return ClassTask(Loss(CRITERIA[criterion], one_hot=True), stats, weight, outcome=label)


@dataclass(frozen=True, eq=False)
class CostTask(ClassTask):
    """Classes whose errors differ in cost. A leaf still estimates the plain chance of each.

    Under "error" the loss is the cost of each leaf's cheapest label. Gini and entropy have no
    label, so they weight each class by what it costs to miss: CART's altered priors.
    """

    costs: np.ndarray  # true class by predicted class, with 0 on the diagonal

    @property
    def stakes(self) -> np.ndarray:
        """The mean cost of missing each class."""
        return self.costs.sum(axis=1) / (len(self.costs) - 1)

    def priced(self, stats: np.ndarray) -> np.ndarray:
        """Return the cost of each label, or else the altered weight of each class."""
        return stats @ self.costs if self.loss.code == REGRET else stats * self.stakes

    def held_out_loss(self, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
        """Return Brier's score under the altered priors, so that a rare, costly class counts."""
        altered = values * self.stakes
        altered /= altered.sum(axis=1, keepdims=True)
        return super().held_out_loss(altered, sums * self.stakes, score)


def with_costs(task: ClassTask, costs: np.ndarray) -> CostTask:
    """Add a table of costs, rescaled so that getting every row wrong costs 1 a row on average."""
    costs = costs - np.diag(costs)[:, None]
    costs = costs / costs.max()
    unit = task.stats.mean(axis=0) @ costs.sum(axis=1) / (len(costs) - 1)
    loss = Loss(REGRET) if task.loss.code == ERROR else task.loss
    return CostTask(loss, task.stats, task.weight, costs / unit, outcome=task.outcome)


@dataclass(frozen=True, eq=False)
class ClassSummary(Summary):
    """`shares` is the weighted share of each class, of shape (n_nodes, n_classes).

    `share_rows` has the effective number of rows behind each share.
    """

    shares: np.ndarray
    share_rows: np.ndarray | None = None

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of Wilson's interval for each share."""
        rows = self.effective_rows[:, None] if self.share_rows is None else self.share_rows
        return wilson(self.shares, rows)

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(("shares", "share_rows"), (n_nodes, n_labels))

    def _sound(self) -> bool:
        counted = self.share_rows is None or (self.share_rows > 0).all()
        return bool(counted and ((self.shares >= 0) & (self.shares <= 1)).all())


def summarise_classes(
    tree: Tree,
    leaf: np.ndarray,
    label: np.ndarray,
    n_classes: int,
    weight: np.ndarray,
    group: np.ndarray | None = None,
) -> ClassSummary:
    """Summarise labels in 0..n_classes-1."""
    tally = tally_by_node(tree, leaf, label, n_classes, weight / weight.max())
    rows, total, effective = node_sizes(tree, leaf, weight)
    for node in np.flatnonzero(rows == 0):  # as in `rows_by_node`
        tally[node] = tally[tree.parent[node]]
    shares = tally / tally.sum(axis=1, keepdims=True)
    if independent(weight, group):
        return ClassSummary(rows, total, effective, shares)
    # Of two classes, each share is as sure as the other.
    ratios = [weight_ratio(weight, label == k) for k in range(1 if n_classes == 2 else n_classes)]
    behind = np.empty(shares.shape)
    for row, (own, sample) in zip(behind, samples_by_node(tree, leaf, weight, group), strict=True):
        labels = label[own]
        row[:] = [sample.rows_behind(labels == k, ratio) for k, ratio in enumerate(ratios)]
    return ClassSummary(rows, total, effective, shares, behind)
