"""Scoring, pruning and decoding the kernels' trees."""

from collections.abc import Callable

import numpy as np

from annealtree.engine.nodes import (
    BITS,
    CUT,
    FEATURE,
    LEAF,
    MISSING_LEFT,
    SIZE,
    find_leaves,
    one_leaf,
)
from annealtree.engine.problem import Columns, Problem
from annealtree.engine.target import Target
from annealtree.engine.tree import Tree


def prepare_scoring(problem: Problem) -> None:
    """Load or compile the two small kernels that this module calls."""
    tree_cost(problem, one_leaf(problem.columns))


def children(nodes: np.ndarray) -> list[tuple[int, int, int]]:
    """Return (node, left child, right child) for each split, in preorder."""
    splits = np.flatnonzero(nodes[:, FEATURE] != LEAF)
    rights = splits + 1 + nodes[splits + 1, SIZE]
    return list(zip(splits.tolist(), (splits + 1).tolist(), rights.tolist(), strict=True))


def node_sums(columns: Columns, target: Target, nodes: np.ndarray) -> np.ndarray:
    """Return the summed statistics of every node."""
    sums = target.sums(find_leaves(columns, nodes), len(nodes))
    for node, left, right in reversed(children(nodes)):
        sums[node] = sums[left] + sums[right]
    return sums


def _node_losses(problem: Problem, nodes: np.ndarray) -> np.ndarray:
    target = Target(problem.loss, problem.stats, np.empty(0))
    return target.leaf_losses(node_sums(problem.columns, target, nodes))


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


def decode(
    nodes: np.ndarray,
    columns: Columns,
    X: np.ndarray,
    weight: np.ndarray,
    pick_threshold: Callable[[int, float, float], float],
) -> Tree:
    """Restate a tree on the real values. Each split must have training rows on both sides.

    Children may change places, to meet the conventions of `Tree`.
    """
    feature, right = np.full(len(nodes), -1), np.full(len(nodes), -1)
    threshold = np.full(len(nodes), np.nan)
    missing_left, saw_missing = np.zeros((2, len(nodes)), dtype=bool)
    levels: list[tuple[int, ...]] = [()] * len(nodes)
    pending = [(0, 0, np.arange(len(X)))]
    while pending:
        node, at, rows = pending.pop()
        column = int(nodes[node, FEATURE])
        if column == LEAF:
            continue
        codes, values = columns.codes[column, rows], X[rows, column]
        missing = codes == columns.n_values[column]
        if columns.categorical[column]:
            left = (nodes[node, BITS + (codes >> 6)] >> (codes & 63)) & 1 == 1
        else:
            left = np.where(missing, nodes[node, MISSING_LEFT] == 1, codes < nodes[node, CUT])
        only_missing = np.array_equal(left, missing) or np.array_equal(left, ~missing)
        heavier_left = weight[rows[left]].sum() > weight[rows[~left]].sum()
        first, second = node + 1, node + 1 + nodes[node + 1, SIZE]
        if only_missing:
            swap = left[missing][0] != columns.categorical[column]
        else:
            swap = columns.categorical[column] and heavier_left
        if swap:
            first, second, left, heavier_left = second, first, ~left, not heavier_left
        feature[at], right[at], saw_missing[at] = column, at + 1 + nodes[first, SIZE], missing.any()
        missing_left[at] = left[missing][0] if saw_missing[at] else heavier_left
        if columns.categorical[column]:
            levels[at] = tuple(np.unique(values[left & ~missing]).astype(int).tolist())
        elif only_missing:
            threshold[at] = np.inf
        else:
            below, above = values[left & ~missing].max(), values[~left & ~missing].min()
            threshold[at] = pick_threshold(column, float(below), float(above))
        pending += [(first, at + 1, rows[left]), (second, right[at], rows[~left])]
    return Tree(feature, right, threshold, tuple(levels), missing_left, saw_missing)
