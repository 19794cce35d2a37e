"""Scoring and pruning the kernels' trees."""

import numpy as np

from annealtree.engine.leaf_loss import leaf_losses
from annealtree.engine.nodes import (
    FEATURE,
    LEAF,
    SIZE,
    find_leaves,
    one_leaf,
)
from annealtree.engine.problem import Problem, sum_by


def prepare_scoring(problem: Problem) -> None:
    """Load or compile the two small kernels that this module calls."""
    tree_cost(problem, one_leaf(problem.columns))


def children(nodes: np.ndarray) -> list[tuple[int, int, int]]:
    """Return (node, left child, right child) for each split, in preorder."""
    splits = np.flatnonzero(nodes[:, FEATURE] != LEAF)
    rights = splits + 1 + nodes[splits + 1, SIZE]
    return list(zip(splits.tolist(), (splits + 1).tolist(), rights.tolist(), strict=True))


def _node_losses(problem: Problem, nodes: np.ndarray) -> np.ndarray:
    sums = sum_by(find_leaves(problem.columns, nodes), problem.stats, len(nodes))
    for node, left, right in reversed(children(nodes)):
        sums[node] = sums[left] + sums[right]
    return leaf_losses(problem.loss, sums)


def tree_cost(problem: Problem, nodes: np.ndarray) -> float:
    """Return the summed loss plus the penalty of the splits."""
    leaves = nodes[:, FEATURE] == LEAF
    return float(_node_losses(problem, nodes)[leaves].sum() + problem.penalty * (len(nodes) // 2))


def prune(problem: Problem, nodes: np.ndarray) -> np.ndarray:
    """Return the pruning of least cost, with the penalty, among those within `max_leaves`."""
    losses = _node_losses(problem, nodes)
    cost, kept = losses.copy(), np.zeros(len(nodes), dtype=bool)
    for node, left, right in reversed(children(nodes)):
        split = cost[left] + cost[right] + problem.penalty
        if split < cost[node] - problem.tolerance:
            cost[node], kept[node] = split, True
    pruned = keep_splits(nodes, kept)
    if len(pruned) < 2 * problem.max_leaves:
        return pruned
    least, left_sizes = _best_by_size(nodes, losses, problem.max_leaves)
    costs = least + problem.penalty * np.arange(len(least))
    n_splits = int(np.argmax(costs <= costs.min() + problem.tolerance))
    return _pruning_of_size(nodes, left_sizes, n_splits)


def prunings(problem: Problem, nodes: np.ndarray) -> list[np.ndarray]:
    """Return the pruning of least loss with 1, 2, ... leaves, up to the tree's own or the limit.

    The penalty plays no part, and the prunings need not be nested.
    """
    least, left_sizes = _best_by_size(nodes, _node_losses(problem, nodes), problem.max_leaves)
    return [_pruning_of_size(nodes, left_sizes, n_splits) for n_splits in range(len(least))]


def _best_by_size(
    nodes: np.ndarray, losses: np.ndarray, max_leaves: int
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return the least loss with 0, 1, ... splits, and how many each node gives its left child."""
    least = {node: losses[node : node + 1] for node in range(len(nodes))}
    left_sizes = {}
    for node, left, right in reversed(children(nodes)):
        on_left, on_right = least.pop(left), least.pop(right)
        best = np.full(len(on_left) + len(on_right), np.inf)
        best[0], given = losses[node], np.zeros(len(best), dtype=np.int64)
        for n_left, loss in enumerate(on_left):
            sizes = slice(n_left + 1, n_left + 1 + len(on_right))
            given[sizes][loss + on_right < best[sizes]] = n_left
            best[sizes] = np.minimum(best[sizes], loss + on_right)
        least[node], left_sizes[node] = best[:max_leaves], given
    return least[0], left_sizes


def _pruning_of_size(
    nodes: np.ndarray, left_sizes: dict[int, np.ndarray], n_splits: int
) -> np.ndarray:
    sizes = np.zeros(len(nodes), dtype=np.int64)
    sizes[0] = n_splits
    for node, left, right in children(nodes):
        if sizes[node]:
            sizes[left] = left_sizes[node][sizes[node]]
            sizes[right] = sizes[node] - 1 - sizes[left]
    return keep_splits(nodes, sizes > 0)


def keep_splits(nodes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Make a leaf of every split that is not kept."""
    nodes, stays = nodes.copy(), np.ones(len(nodes), dtype=bool)
    size = np.ones(len(nodes), dtype=np.int64)
    for node, left, right in reversed(children(nodes)):
        if kept[node]:
            size[node] = 1 + size[left] + size[right]
        else:
            stays[node + 1 : node + nodes[node, SIZE]] = False
            nodes[node], nodes[node, FEATURE] = 0, LEAF
    nodes[:, SIZE] = size
    return nodes[stays]
