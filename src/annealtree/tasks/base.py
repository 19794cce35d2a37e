"""What a search needs to know of an outcome: summable row statistics, and a leaf loss.

Weights must be positive: the caller drops rows of weight 0. They are rescaled to a mean of 1, and
outcomes to a one-leaf loss of about 1 a row, so that one tolerance suits every problem.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np

from annealtree.engine.losses import Loss
from annealtree.engine.problem import NO_LIMIT, TOLERANCE, Columns, Problem, sum_by

Family = Literal["gaussian", "multinomial", "poisson"]


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """The training rows' outcome. A subclass says what a node predicts, and how to score that.

    Attributes
    ----------
    loss : Loss
    stats : ndarray of shape (n_rows, n_stats)
        Laid out as `annealtree.engine.losses` says.
    weight : ndarray of shape (n_rows,)
    outcome : ndarray, optional
        The outcome as a scikit-learn model expects it, for a teacher of the user's own.
    """

    loss: Loss
    stats: np.ndarray
    weight: np.ndarray
    outcome: np.ndarray | None = field(default=None, kw_only=True)

    # The kind of number that `labels` returns, named as for a generalised linear model.
    family: ClassVar[Family] = "gaussian"
    # Whether tuning may pull a node's estimate toward its parent's.
    tunes_shrinkage: ClassVar[bool] = True
    # Whether the largest labels are mostly noise, which a teacher does well to clip.
    wild_labels: ClassVar[bool] = False

    @abstractmethod
    def estimate(
        self, sums: np.ndarray, weight: np.ndarray, parent: np.ndarray, shrinkage: float
    ) -> np.ndarray:
        """Return each node's estimate, from its summed statistics and its summed weight."""

    @abstractmethod
    def held_out_loss(self, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
        """Return the summed loss of each node's estimate on other rows, given their sums.

        `score` is "honest", or "thesis" for the score that the thesis reports, where it differs.
        """

    @abstractmethod
    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a few numbers a row, whose weighted mean is what a leaf estimates, and weights."""

    @abstractmethod
    def _stats_of(self, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Undo `labels`, for a teacher's labels too."""

    def labels_of(self, predictions: np.ndarray) -> np.ndarray:
        """Restate a model's predictions of `outcome` in the units of `labels`."""
        return predictions

    def relabel(self, origin: np.ndarray, labels: np.ndarray) -> Self:
        """Return the task with a teacher's labels. Row i weighs what row `origin[i]` does."""
        stats = np.ascontiguousarray(self._stats_of(labels, self.labels()[1][origin]))
        loss = self.loss._replace(one_hot=False)
        return replace(self, loss=loss, stats=stats, weight=self.weight[origin], outcome=None)

    def borrow(self, sums: np.ndarray, taught: np.ndarray) -> np.ndarray:
        """Add the sums of some imaginary rows, labelled by a teacher, to those of real rows."""
        return sums + taught

    def in_outcome_units(self, values: np.ndarray) -> np.ndarray:
        """Undo any rescaling of the outcome in some estimates."""
        return values

    def monotone_value(self, estimates: np.ndarray) -> np.ndarray:
        """Return the one number of each estimate that `monotonic_cst` binds."""
        return estimates[:, -1]

    def monotone_total(self, sums: np.ndarray) -> np.ndarray:
        """Return that number, unshrunk, times each node's weight, or for a rate its exposure."""
        return sums[:, 0 if self.family == "poisson" else 1]

    @property
    def observed(self) -> np.ndarray:
        """Each row's outcome, for telling whether two rows agree."""
        return self.labels()[0] if self.outcome is None else self.outcome

    @property
    def strata(self) -> np.ndarray:
        """A whole number for each row, which folds should share out evenly."""
        return np.zeros(len(self.stats), dtype=np.int64)

    @property
    def scale(self) -> float:
        """What a tree's summed loss is divided by. It is 0 where one leaf is perfect already."""
        one_leaf = float(self.leaf_losses(self.stats.sum(axis=0)[None])[0])
        return one_leaf if one_leaf > 1e-12 * len(self.stats) else 0.0

    @property
    def leaf_cost(self) -> float:
        """What it costs to estimate one more leaf, as a multiple of a row's mean loss."""
        return 1.0

    def take(self, rows: np.ndarray) -> Self:
        """Return the task on some rows."""
        outcome = None if self.outcome is None else self.outcome[rows]
        return replace(self, stats=self.stats[rows], weight=self.weight[rows], outcome=outcome)

    def priced(self, stats: np.ndarray) -> np.ndarray:
        """Restate statistics, or their sums, as `loss` reads them. The map must be linear."""
        return stats

    def leaf_losses(self, sums: np.ndarray) -> np.ndarray:
        """Return the loss of each leaf, given one row of summed statistics a leaf."""
        from annealtree.engine.leaf_loss import leaf_losses  # predicting needs no numba

        return leaf_losses(self.loss, self.priced(sums))

    def sums(self, group: np.ndarray, n_groups: int) -> np.ndarray:
        """Sum the statistics by group, such as each row's leaf."""
        return sum_by(group, self.stats, n_groups)


def make_problem(
    columns: Columns,
    task: Task,
    max_depth: int,
    min_leaf: int,
    complexity: float,
    max_leaves: int | None = None,
) -> Problem:
    """Assemble a problem, with the types that the compiled kernels expect."""
    scale = task.scale or 1.0
    return Problem(
        columns,
        task.priced(task.stats),
        task.loss,
        int(max_depth),
        int(min_leaf),
        float(complexity * scale),
        scale,
        TOLERANCE * max(1.0, len(task.stats) / 1000),
        NO_LIMIT if max_leaves is None else min(int(max_leaves), NO_LIMIT),
    )


def mean_one(weight: np.ndarray) -> np.ndarray:
    """Rescale weights to a mean of 1."""
    if weight.min() == weight.max() == 1:
        return weight  # a copy would count on big data
    weight = weight / weight.max()
    return weight / weight.mean()


def shrunk_means(
    totals: np.ndarray, exposure: np.ndarray, parent: np.ndarray, shrinkage: float
) -> np.ndarray:
    """Return `totals / exposure` for each node, pulled toward its parent's value.

    The pull is that of `shrinkage` more units of exposure that follow the parent's value. A parent
    must come before its children.
    """
    values = totals / exposure[:, None]
    if shrinkage > 0:
        for node in range(1, len(values)):
            pulled = totals[node] + shrinkage * values[parent[node]]
            values[node] = pulled / (exposure[node] + shrinkage)
    return values
