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
from annealtree.engine.problem import Columns, Problem, sum_by


def prepare_scoring(problem: Problem) -> None:
    """Load or compile the two small kernels that this module calls."""
    tree_cost(problem, one_leaf(problem.columns))


def children(nodes: np.ndarray) -> list[tuple[int, int, int]]:
    """Return (node, left child, right child) for each split, in preorder."""
    splits = np.flatnonzero(nodes[:, FEATURE] != LEAF)
    rights = splits + 1 + nodes[splits + 1, SIZE]
    return list(zip(splits.tolist(), (splits + 1).tolist(), rights.tolist(), strict=True))


def node_sums(columns: Columns, stats: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return the summed statistics of every node."""
    sums = sum_by(find_leaves(columns, nodes), stats, len(nodes))
    for node, left, right in reversed(children(nodes)):
        sums[node] = sums[left] + sums[right]
    return sums


def _node_losses(problem: Problem, nodes: np.ndarray) -> np.ndarray:
    return leaf_losses(problem.loss, node_sums(problem.columns, problem.stats, nodes))


def tree_cost(problem: Problem, nodes: np.ndarray) -> float:
    """Return the summed loss plus the penalty of the splits."""
    leaves = nodes[:, FEATURE] == LEAF
    return float(_node_losses(problem, nodes)[leaves].sum() + problem.penalty * (len(nodes) // 2))


def prune(problem: Problem, nodes: np.ndarray) -> np.ndarray:
    """Make a leaf of every subtree that gains no more than the penalty of its splits."""
    cost, nodes = _node_losses(problem, nodes), nodes.copy()
    keep, size = np.ones(len(nodes), dtype=bool), np.ones(len(nodes), dtype=np.int64)
    for node, left, right in reversed(children(nodes)):
        split = cost[left] + cost[right] + problem.penalty
        if split < cost[node] - problem.tolerance:
            cost[node], size[node] = split, 1 + size[left] + size[right]
        else:
            keep[node + 1 : node + nodes[node, SIZE]] = False
            nodes[node], nodes[node, FEATURE] = 0, LEAF
    nodes[:, SIZE] = size
    return nodes[keep]
