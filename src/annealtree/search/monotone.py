"""Make a tree's estimates monotone, by pooling the leaves that are out of order."""

from collections.abc import Callable

import numpy as np

from annealtree.core.isotonic import find_blocks
from annealtree.core.monotone import leaf_order
from annealtree.core.tree import Tree
from annealtree.engine.problem import sum_by
from annealtree.search.training_set import NodeSums
from annealtree.tasks.base import Task

FindBlocks = Callable[..., int]  # `find_blocks`, or a compiled copy
_LEAST_WEIGHT = 1e-9  # of an empty leaf, which then yields to any other


def blocks(
    order: np.ndarray, values: np.ndarray, weight: np.ndarray, solve: FindBlocks = find_blocks
) -> np.ndarray:
    """Return each item's block in the isotonic regression of some values."""
    n = len(values)
    if not (order & (values[:, None] > values)).any():
        return np.arange(n)
    links = np.zeros((4, n), dtype=np.int64)
    terms = np.array([values * weight, weight, weight])
    solve(np.ascontiguousarray(order), terms, n, links, np.zeros((n, n)))
    return links[0]


def _weights(task: Task, sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.maximum(sums[:, 1] if task.family == "poisson" else weight, _LEAST_WEIGHT)


def pooled_estimates(
    task: Task,
    order: np.ndarray,
    estimates: np.ndarray,
    sums: np.ndarray,
    weight: np.ndarray,
    solve: FindBlocks = find_blocks,
) -> np.ndarray:
    """Return the nearest estimates of some leaves that keep an order. Each array is by leaf."""
    weight = _weights(task, sums, weight)
    block = blocks(order, task.monotone_value(estimates), weight, solve)
    totals = sum_by(block, estimates * weight[:, None], len(block))[block]
    means = totals / np.bincount(block, weight)[block, None]
    pooled = np.where(np.bincount(block)[block, None] > 1, means, estimates)
    while True:  # rounding may leave two blocks out of order in the last digit
        values = task.monotone_value(pooled)
        lower, upper = np.nonzero(order & (values[:, None] > values))
        if not len(lower):
            break
        pooled[upper] = pooled[lower]
    if task.family == "multinomial":
        pooled[:, 0] = 1 - pooled[:, 1]
    return pooled


def _loss_blocks(
    task: Task, order: np.ndarray, sums: np.ndarray, weight: np.ndarray, solve: FindBlocks
) -> np.ndarray:
    weight = _weights(task, sums, weight)
    return blocks(order, task.monotone_total(sums) / weight, weight, solve)


def pooled_loss(
    task: Task,
    order: np.ndarray,
    sums: np.ndarray,
    weight: np.ndarray,
    solve: FindBlocks = find_blocks,
) -> float:
    """Return the least summed loss of some leaves, among predictions that keep an order."""
    block = _loss_blocks(task, order, sums, weight, solve)
    return float(task.leaf_losses(sum_by(block, sums, block.max() + 1)).sum())


def pooled_sums(tree: Tree, signs: np.ndarray, task: Task, trained: NodeSums) -> np.ndarray:
    """Return each node's sums, were every leaf's rows like those of its whole block."""
    sums, weight = trained.sums[tree.leaves], trained.weight[tree.leaves]
    block = _loss_blocks(task, leaf_order(tree, signs), sums, weight, find_blocks)
    weight = _weights(task, sums, weight)
    share = weight / np.bincount(block, weight)[block]
    pooled = np.zeros_like(trained.sums)
    pooled[tree.leaves] = share[:, None] * sum_by(block, sums, len(block))[block]
    return tree.accumulate(pooled)


def keep_monotone(
    tree: Tree, signs: np.ndarray, task: Task, trained: NodeSums, estimates: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a tree's estimates with its leaves' made monotone, and its summed training loss.

    `signs` has 1, -1 or 0 for each column. `estimates` has a row for each node, in the task's
    units and after any shrinkage. A leaf may be empty.
    """
    leaves = tree.leaves
    sums, weight = trained.sums[leaves], trained.weight[leaves]
    order, estimates = leaf_order(tree, signs), estimates.copy()
    estimates[leaves] = pooled_estimates(task, order, estimates[leaves], sums, weight)
    return estimates, pooled_loss(task, order, sums, weight)
