"""A fitted tree on real values. It needs numpy alone, so predicting never compiles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from annealtree.core.pairs import Pair, feature_values
from annealtree.core.slopes import Link, Slope

_BLOCK = 2**14


@dataclass(frozen=True, eq=False)
class Tree:
    """The splits of a fitted tree, one entry a node, in preorder: a left child is `node + 1`.

    Attributes
    ----------
    feature : ndarray of int
        The column that a node tests, or -1 at a leaf. The numbers after the table's last column
        stand for `pairs`.
    right : ndarray of int
        The right child, or -1 at a leaf.
    threshold : ndarray of float
        Values below it go left. It is infinite where a split asks only whether the value is
        missing, and NaN at leaves and categorical splits.
    levels : tuple of tuple of int
        The category numbers that go left. All others go right, rare and unseen ones too. The right
        child is the one that the rare levels' rows take, or without any the heavier one. If the
        split asks only whether the value is missing, this is empty and `missing_left` is true.
    missing_left : ndarray of bool
        Whether a missing value goes left.
    saw_missing : ndarray of bool
        Whether a training row reached the split with its value missing. If none did, missing
        values follow the heavier child.
    pairs : tuple of Pair
        The sums, differences and ratios of two columns that the tree tests.
    slopes : tuple of Slope
        The linear terms, in the order of their nodes. A plain tree has none.
    link : {"identity", "log", "logit"}
        The scale on which the slopes add up.
    """

    feature: np.ndarray
    right: np.ndarray
    threshold: np.ndarray
    levels: tuple[tuple[int, ...], ...]
    missing_left: np.ndarray
    saw_missing: np.ndarray
    pairs: tuple[Pair, ...] = ()
    slopes: tuple[Slope, ...] = ()
    link: Link = "identity"

    @property
    def n_nodes(self) -> int:
        """The number of splits and leaves."""
        return len(self.feature)

    @property
    def splits(self) -> np.ndarray:
        """The nodes that split."""
        return np.flatnonzero(self.feature >= 0)

    @property
    def leaves(self) -> np.ndarray:
        """The leaves, from left to right."""
        return np.flatnonzero(self.feature < 0)

    @property
    def parent(self) -> np.ndarray:
        """Each node's parent, or -1 at the root."""
        parent = np.full(self.n_nodes, -1)
        parent[self.splits + 1] = parent[self.right[self.splits]] = self.splits
        return parent

    @property
    def depth(self) -> np.ndarray:
        """Each node's depth, 0 at the root."""
        depth = np.zeros(self.n_nodes, dtype=np.int64)
        for node in self.splits:
            depth[node + 1] = depth[self.right[node]] = depth[node] + 1
        return depth

    def tested(self, node: int, n_columns: int) -> int | Pair:
        """Return the column or the pair that a split tests, in a table of so many columns."""
        feature = int(self.feature[node])
        return feature if feature < n_columns else self.pairs[feature - n_columns]

    def columns_of(self, node: int, n_columns: int) -> tuple[int, ...]:
        """Return the one or two columns that a split reads."""
        tested = self.tested(node, n_columns)
        return tested[:2] if isinstance(tested, Pair) else (tested,)

    def tested_columns(self, n_columns: int) -> set[int]:
        """Return the columns that any split or slope reads."""
        split = {column for node in self.splits for column in self.columns_of(node, n_columns)}
        return split | {slope.feature for slope in self.slopes}

    def values(self, node: int, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return what a split tests, for some rows of an encoded table."""
        return feature_values(X, rows, self.feature[node], self.pairs)

    def goes_left(self, node: int, values: np.ndarray) -> np.ndarray:
        """Say which values of its feature a split sends left."""
        if np.isnan(self.threshold[node]):
            left = np.isin(values, self.levels[node])
        else:
            left = values < self.threshold[node]
        return left | np.isnan(values) if self.missing_left[node] else left

    def apply(self, X: np.ndarray) -> np.ndarray:
        """Return the leaf that each row of an encoded table reaches."""
        reached = np.zeros(len(X), dtype=np.int64)
        # A block of rows stays in the processor's cache from the root to the leaves.
        step = max(_BLOCK, 128 * self.n_nodes)
        pending = [(0, np.arange(at, min(at + step, len(X)))) for at in range(0, len(X), step)]
        while pending:
            node, rows = pending.pop()
            if self.feature[node] < 0:
                reached[rows] = node
            elif len(rows):
                left = self.goes_left(node, self.values(node, X, rows))
                pending += [
                    (node + 1, rows.compress(left)),
                    (self.right[node], rows.compress(~left)),
                ]
        return reached

    def beneath(self, node: int, leaf: np.ndarray) -> np.ndarray:
        """Say which of some leaves lie at or beneath a node."""
        last = node
        while self.feature[last] >= 0:
            last = self.right[last]
        return (node <= leaf) & (leaf <= last)

    def slopes_to(self, node: int) -> list[Slope]:
        """Return the slopes that apply to every row of a node: its own, and those above it."""
        return [slope for slope in self.slopes if self.beneath(slope.node, np.array(node))]

    def offset(self, X: np.ndarray, leaf: np.ndarray) -> np.ndarray:
        """Return the sum of the slopes on each row's path, on the scale of the link."""
        offset = np.zeros(len(X))
        for slope in self.slopes:
            rows = np.flatnonzero(self.beneath(slope.node, leaf))
            offset[rows] += slope.coefficient(self.link) * slope.steps(X[rows, slope.feature])
        return offset

    def partition(self, leaf: np.ndarray, *arrays: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Yield each node's part of `leaf` and of the arrays, whose entries keep their order.

        A node that has none gets its parent's.
        """
        pending = [[leaf, *arrays]]
        for node in range(self.n_nodes):
            parts = pending.pop()
            yield parts
            if self.feature[node] >= 0:
                left = parts[0] < self.right[node]  # since the nodes are in preorder
                for side in np.flatnonzero(~left), np.flatnonzero(left):
                    pending.append([part.take(side) for part in parts] if len(side) else parts)

    def accumulate(self, by_node: np.ndarray) -> np.ndarray:
        """Given sums at the leaves (one row a node), return a copy with the splits' sums too."""
        totals = by_node.copy()
        for node in self.splits[::-1]:
            totals[node] = totals[node + 1] + totals[self.right[node]]
        return totals
