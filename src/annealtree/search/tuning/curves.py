"""Batch pruning: the held-out loss of every pruning of a fold's tree, by complexity."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from annealtree.engine.nodes import FEATURE, LEAF, find_leaves
from annealtree.engine.problem import Columns
from annealtree.engine.pruning import children
from annealtree.engine.ranking import take_rows
from annealtree.search.monotone import pooled_estimates
from annealtree.search.steered.pooling import compiled_blocks
from annealtree.search.steered.space import SteeredSpace
from annealtree.search.training_set import NodeSums, TrainingSet, add_up, node_sums, parents
from annealtree.tasks.base import Task, make_problem

# Five folds alone would give a standard error too rough to choose by.
_N_BLOCKS = 8


class Fold(NamedTuple):
    """Training rows, and held-out rows in a few blocks that keep groups whole."""

    rows: TrainingSet
    held_columns: Columns
    held_task: Task
    block: np.ndarray

    def without_columns(self) -> "Fold":
        """Return the outcomes and blocks alone, which take little memory."""
        empty = take_rows(self.held_columns, np.zeros(0, dtype=np.int64))
        return self._replace(rows=TrainingSet(empty, self.held_task, 1), held_columns=empty)


class Blocks(NamedTuple):
    """The held-out blocks of all folds, end to end."""

    weight: np.ndarray
    # The loss under the one leaf of all rows. A leaf fitted without the fold would be too easy to
    # beat: of equally good treatments, the best on the other rows tends to be the worst on these.
    one_leaf: np.ndarray

    def levelled(self, totals: np.ndarray) -> np.ndarray:
        """Remove the part of the blocks' totals that their sizes explain, and keep the mean.

        A plain standard error of the result is that of a ratio, so one large group hides nothing.
        """
        surplus = self.weight / self.weight.mean() - 1
        return totals - np.multiply.outer(surplus, totals.mean(axis=0))


class Curve(NamedTuple):
    """Held-out loss as a step function: `loss[..., i]` holds from `complexity[i]` on."""

    complexity: np.ndarray
    loss: np.ndarray  # (n_blocks, n_shrinkages, n_steps)

    def at(self, complexities: np.ndarray) -> np.ndarray:
        """Return the loss at some complexities."""
        return self.loss[..., np.searchsorted(self.complexity, complexities, "right") - 1]


def held_part(task: Task, held: np.ndarray, groups: np.ndarray | None) -> tuple[Task, np.ndarray]:
    """Return the task of the held-out rows, and the block of each."""
    test = np.flatnonzero(held)
    unit = np.unique(test if groups is None else groups[test], return_inverse=True)[1]
    return task.take(test), unit % _N_BLOCKS


def make_fold(rows: TrainingSet, held: np.ndarray, groups: np.ndarray | None, n_rows: int) -> Fold:
    """Part the rows by a mask. `rows.min_leaf` is meant for `n_rows` rows."""
    train, test = np.flatnonzero(~held), np.flatnonzero(held)
    # A leaf keeps its share of the rows, so that the folds' trees can have the final shape.
    min_leaf, small = (max(1, n * len(train) // n_rows) for n in (rows.min_leaf, rows.small_leaf))
    columns, task = take_rows(rows.columns, train), rows.task.take(train)
    training = replace(
        rows, columns=columns, task=task, min_leaf=min_leaf, small_leaf=small, taught=None
    )
    return Fold(training, take_rows(rows.columns, test), *held_part(rows.task, held, groups))


def vanishing_points(nodes: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """Return the penalty from which each node no longer splits, under weakest-link pruning."""
    point = np.zeros(len(nodes))
    # Per subtree: the (penalty, gain, splits) of each group of splits that vanish together.
    groups: dict[int, list[tuple[float, float, int]]] = {}
    for node, left, right in reversed(children(nodes)):
        rest = sorted(groups.pop(left, []) + groups.pop(right, []))
        gain, count = loss[node] - loss[left] - loss[right], 1
        while rest and rest[-1][0] >= gain / count:
            _, more, splits = rest.pop()
            gain, count = gain + more, count + splits
        point[node] = max(0.0, gain / count)
        groups[node] = [*rest, (point[node], gain, count)]
    for node, left, right in children(nodes):
        point[left], point[right] = min(point[left], point[node]), min(point[right], point[node])
    return point


def training_sums(nodes: np.ndarray, rows: TrainingSet) -> NodeSums:
    """Sum the training rows of each node."""
    taught = None
    if rows.taught is not None:
        taught = rows.taught.task, find_leaves(rows.taught.columns, nodes)
    return node_sums(parents(nodes), rows.task, find_leaves(rows.columns, nodes), taught)


def _held_out_sums(nodes: np.ndarray, parent: np.ndarray, fold: Fold) -> np.ndarray:
    """Sum the held-out rows by node and then by block, with one row for each pair of those."""
    n_blocks = int(fold.block.max()) + 1
    cell = find_leaves(fold.held_columns, nodes) * n_blocks + fold.block
    sums = fold.held_task.sums(cell, len(nodes) * n_blocks)
    add_up(sums.reshape(len(nodes), -1), parent)
    return sums


def _is_monotone(rows: TrainingSet) -> bool:
    return rows.steering is not None and bool(rows.steering.constraints.signs.any())


def _monotone_losses(
    nodes: np.ndarray, prunings: list[np.ndarray], fold: Fold, shrinkages: np.ndarray, score: str
) -> np.ndarray:
    """Return held-out losses of shape (n_blocks, n_shrinkages, n_prunings), given their leaves.

    Pooling ties the leaves together, so each pruning is scored whole.
    """
    rows, task, trained = fold.rows, fold.rows.task, training_sums(nodes, fold.rows)
    assert rows.steering is not None
    problem = make_problem(rows.columns, task, 0, 1, 0.0)
    order = SteeredSpace(rows.steering, rows.pairs).order(problem, nodes)
    held = _held_out_sums(nodes, trained.parent, fold).reshape(len(nodes), -1, task.stats.shape[1])
    losses = np.empty((held.shape[1], len(shrinkages), len(prunings)))
    for row, shrinkage in enumerate(shrinkages):
        estimates = trained.estimates(task, shrinkage)
        for step, leaves in enumerate(prunings):
            own = estimates[leaves], trained.sums[leaves], trained.weight[leaves]
            pooled = pooled_estimates(task, order[np.ix_(leaves, leaves)], *own, compiled_blocks)
            sums = held[leaves].reshape(-1, held.shape[2])
            loss = task.held_out_loss(pooled.repeat(held.shape[1], axis=0), sums, score)
            losses[:, row, step] = loss.reshape(len(leaves), -1).sum(axis=0)
    return losses


def held_out_losses(
    nodes: np.ndarray, trained: NodeSums, fold: Fold, shrinkages: np.ndarray, score: str
) -> np.ndarray:
    """Return each node's loss on the held-out rows, of shape (n_blocks, n_shrinkages, n_nodes)."""
    task, n_blocks = fold.rows.task, int(fold.block.max()) + 1
    sums = _held_out_sums(nodes, trained.parent, fold)
    losses = [
        task.held_out_loss(trained.estimates(task, shrinkage).repeat(n_blocks, axis=0), sums, score)
        for shrinkage in shrinkages
    ]
    return np.reshape(losses, (len(shrinkages), len(nodes), n_blocks)).transpose(2, 0, 1)


def tree_losses(nodes: np.ndarray, fold: Fold, shrinkages: np.ndarray, score: str) -> np.ndarray:
    """Return a whole tree's loss on the held-out rows, of shape (n_blocks, n_shrinkages)."""
    if _is_monotone(fold.rows):
        leaves = np.flatnonzero(nodes[:, FEATURE] == LEAF)
        return _monotone_losses(nodes, [leaves], fold, shrinkages, score)[..., 0]
    losses = held_out_losses(nodes, training_sums(nodes, fold.rows), fold, shrinkages, score)
    return losses[..., nodes[:, FEATURE] == LEAF].sum(axis=-1)


def blocks_of(task: Task, folds: list[Fold]) -> Blocks:
    """Describe the held-out blocks of some folds of a task's rows."""
    return describe_blocks(task, [(fold.held_task, fold.block) for fold in folds])


def describe_blocks(task: Task, parts: list[tuple[Task, np.ndarray]]) -> Blocks:
    """Describe the blocks of some held-out parts, as `held_part` returns them."""
    total = task.stats.sum(axis=0, keepdims=True)
    value = task.estimate(total, task.weight.sum(keepdims=True), np.array([-1]), 0.0)
    sums = np.vstack([held.sums(block, block.max() + 1) for held, block in parts])
    weight = np.concatenate([np.bincount(block, held.weight) for held, block in parts])
    return Blocks(weight, task.held_out_loss(value.repeat(len(sums), axis=0), sums, "honest"))


def _vanishing_complexities(nodes: np.ndarray, rows: TrainingSet) -> np.ndarray:
    """Return the complexity from which each node no longer splits, by the searched rows' loss."""
    columns, task = rows.columns if rows.taught is None else rows.taught.columns, rows.searched_task
    scale = rows.task.scale or 1.0
    if rows.taught is not None:
        scale *= task.weight.sum() / rows.task.weight.sum()
    if rows.steering is not None:
        space = SteeredSpace(rows.steering, rows.pairs)
        return space.vanishing_points(make_problem(columns, task, 0, 1, 0.0), nodes) / scale
    sums = add_up(task.sums(find_leaves(columns, nodes), len(nodes)), parents(nodes))
    return vanishing_points(nodes, task.leaf_losses(sums)) / scale


def pruning_curve(nodes: np.ndarray, fold: Fold, shrinkages: np.ndarray, score: str) -> Curve:
    """Score every weakest-link pruning of a tree, by the loss that its search minimised."""
    if score == "thesis":  # it refits each leaf's hazard, so it is no sum over the blocks
        fold = fold._replace(block=np.zeros_like(fold.block))
    point, parent = _vanishing_complexities(nodes, fold.rows), parents(nodes)
    steps, step = np.unique(point, return_inverse=True)
    reached = np.isfinite(steps)  # a fixed split never vanishes
    # A node is a leaf from its own point until its parent's.
    if _is_monotone(fold.rows):
        until = np.append(np.inf, point[parent[1:]])
        prunings = [np.flatnonzero((point <= at) & (at < until)) for at in steps[reached]]
        return Curve(steps[reached], _monotone_losses(nodes, prunings, fold, shrinkages, score))
    loss = held_out_losses(nodes, training_sums(nodes, fold.rows), fold, shrinkages, score).T
    change = np.zeros((len(steps), *loss.shape[1:]))
    np.add.at(change, step, loss)
    np.subtract.at(change, step[parent[1:]], loss[1:])
    return Curve(steps[reached], change.cumsum(axis=0)[reached].T)


def average(curves: list[Curve]) -> Curve:
    """Average step functions of the same blocks, on the union of their breakpoints."""
    steps = np.unique(np.concatenate([curve.complexity for curve in curves]))
    return Curve(steps, np.mean([curve.at(steps) for curve in curves], axis=0))
