"""The rows that one search sees: the real ones, or a teacher's in their place."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.engine.problem import Columns, Problem
from annealtree.engine.pruning import children
from annealtree.search.constraints import Steering
from annealtree.search.request import Request
from annealtree.tasks.base import Task, make_problem


class TaughtRows(NamedTuple):
    """The real rows and then synthetic ones, all labelled by a teacher."""

    columns: Columns
    task: Task
    X: np.ndarray | None = None  # their values, which only the final tree needs


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows of a fit, or of one of its folds."""

    columns: Columns
    task: Task
    min_leaf: int  # real rows
    taught: TaughtRows | None = None
    pairs: tuple[Pair, ...] = ()  # what the last of the columns stand for
    steering: Steering | None = None
    small_leaf: int = 0  # a leaf of fewer real rows must be beyond doubt
    per_case: float = 1.0  # the rows that are worth one independent case
    starts: tuple[np.ndarray, ...] = ()  # the folds' best trees, from which the annealer goes on

    @property
    def searched_task(self) -> Task:
        """The task of `searched_problem`."""
        return self.task if self.taught is None else self.taught.task

    def problem(self, request: Request, complexity: float) -> Problem:
        """Return the problem on the real rows."""
        depth = -1 if request.max_depth is None else request.max_depth
        return make_problem(
            self.columns, self.task, depth, self.min_leaf, complexity, request.max_leaves
        )

    def searched_problem(self, request: Request, complexity: float) -> Problem:
        """Return the problem to search. A teacher's keeps the real rows' units of loss."""
        real = self.problem(request, complexity)
        if self.taught is None:
            return real
        columns, task, _ = self.taught
        growth = float(task.weight.sum() / self.task.weight.sum())
        return real._replace(
            columns=columns,
            stats=task.priced(task.stats),
            loss=task.loss,
            min_leaf=self.min_leaf * len(task.stats) // len(self.task.stats),
            penalty=real.penalty * growth,
            scale=real.scale * growth,
            tolerance=real.tolerance * max(1.0, growth),
        )


class NodeSums(NamedTuple):
    """What a tree's estimates are made from, with one row a node."""

    parent: np.ndarray
    sums: np.ndarray  # of the real rows' statistics
    weight: np.ndarray
    taught: np.ndarray | None  # the mean statistics of a teacher's rows

    def estimates(self, task: Task, shrinkage: float) -> np.ndarray:
        """Add `shrinkage` imaginary rows to each node: like the teacher's, or like its parent's."""
        source = _stand_ins(self.parent, self.weight)
        sums, weight = self.sums[source], self.weight[source]
        if self.taught is None:
            return task.estimate(sums, weight, self.parent, shrinkage)[source]
        sums = task.borrow(sums, shrinkage * self.taught)
        return task.estimate(sums, weight + shrinkage, self.parent, 0.0)[source]


def _stand_ins(parent: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each node, or for one without rows its nearest ancestor that has some.

    A node can be empty after `refit`, or below a fixed split in a fold.
    """
    source = np.arange(len(parent))
    for node in np.flatnonzero(weight == 0):
        source[node] = source[parent[node]]
    return source


def parents(nodes: np.ndarray) -> np.ndarray:
    """Return each node's parent, or -1 at the root."""
    parent = np.full(len(nodes), -1)
    for node, left, right in children(nodes):
        parent[left] = parent[right] = node
    return parent


def node_sums(
    parent: np.ndarray, task: Task, leaves: np.ndarray, taught: tuple[Task, np.ndarray] | None
) -> NodeSums:
    """Sum a task's rows, and a teacher's, given each row's leaf. Parents precede children."""

    def totals(task: Task, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weight = np.bincount(leaves, task.weight, len(parent))
        return add_up(task.sums(leaves, len(parent)), parent), add_up(weight, parent)

    if taught is None:
        return NodeSums(parent, *totals(task, leaves), None)
    sums, weight = totals(*taught)
    source = _stand_ins(parent, weight)
    return NodeSums(parent, *totals(task, leaves), sums[source] / weight[source, None])


def add_up(by_node: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Add each node's row to its parent's, from the leaves up and in place."""
    for node in range(len(parent) - 1, 0, -1):
        by_node[parent[node]] += by_node[node]
    return by_node
