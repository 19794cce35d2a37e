"""Which leaves of a fitted tree must predict no more than which, for it to be monotone.

Leaf a *precedes* leaf b if a row can move from a to b through a change in one constrained feature
that may not lower the prediction. That covers any row, with values that training never met.
"""

from collections.abc import Sequence

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.core.tree import Tree

EITHER_WAY = 2  # as a direction


def directions(signs: np.ndarray, pairs: Sequence[Pair]) -> np.ndarray:
    """Say how each column and pair moves as each constrained column moves to raise the prediction.

    `signs` has 1, -1 or 0 for each column. The result has a row for each constrained column. A
    ratio may move either way with its denominator, since a new row's numerator may be negative.
    """
    constrained = np.flatnonzero(signs)
    moves = np.zeros((len(constrained), len(signs) + len(pairs)), dtype=np.int64)
    for row, column in zip(moves, constrained, strict=True):
        row[column] = sign = signs[column]
        for k, (first, second, slope) in enumerate(pairs, len(signs)):
            if first == column:
                row[k] = sign
            elif second == column:
                row[k] = EITHER_WAY if slope is None else sign * np.sign(slope)
    return moves


def _reach(tree: Tree, feature: int) -> np.ndarray:
    """Say which leaves each range or level of a feature can reach. The last one is missing."""
    splits = np.flatnonzero(tree.feature == feature)
    if np.isnan(tree.threshold[splits[0]]):
        values = np.array([*{level for node in splits for level in tree.levels[node]}, -1.0])
    else:
        cuts = tree.threshold[splits]
        values = np.unique(np.append(cuts[np.isfinite(cuts)], -np.finfo(float).max))
    values = np.append(values, np.nan)
    reach = np.ones((tree.n_nodes, len(values)), dtype=bool)
    for node in tree.splits:
        reach[node + 1] = reach[tree.right[node]] = reach[node]
        if tree.feature[node] == feature:
            left = tree.goes_left(node, values)
            reach[node + 1] &= left
            reach[tree.right[node]] &= ~left
    return reach[tree.leaves]


def leaf_order(tree: Tree, signs: np.ndarray) -> np.ndarray:
    """Return whether each of `tree.leaves` precedes each other one.

    A pair is taken to vary apart from its two columns, so the order may hold more than is needed.
    """
    moves, n_leaves = directions(signs, tree.pairs), len(tree.leaves)
    possible = np.ones((len(moves), n_leaves, n_leaves), dtype=bool)
    for feature in np.unique(tree.feature[tree.splits]):
        reach = _reach(tree, feature)
        present, missing = reach[:, :-1], reach[:, -1]
        rises = np.logical_or.accumulate(present, axis=1) @ present.T
        if feature >= len(signs):  # a pair stays missing while its other column is
            rises |= np.outer(missing, missing)
        allowed = {0: reach @ reach.T, 1: rises, -1: rises.T, EITHER_WAY: True}
        for row, direction in zip(possible, moves[:, feature], strict=True):
            row &= allowed[direction]
    return possible.any(axis=0) & ~np.eye(n_leaves, dtype=bool)
