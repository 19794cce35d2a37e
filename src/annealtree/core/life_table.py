"""How many rows left, and how many entered, at each time: all that a survival curve depends on."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from annealtree.core.follow_up import FollowUp
from annealtree.core.tree import Tree

N_KINDS = 4
CENSORED, EVENT, COMPETING, ENTRY = range(N_KINDS)
_MOST_ROWS = 2**40


class LifeTable(NamedTuple):
    """Records of rows that share a time, a leaf, and a `kind` of exit or entry. Times never fall.

    `weight` sums their weights, relative to the heaviest row's, and `squares` sums the squares.
    """

    time: np.ndarray
    leaf: np.ndarray
    kind: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, rows: FollowUp, weight: np.ndarray, leaf: np.ndarray | None = None) -> "LifeTable":
        """Tabulate some rows, by default as one leaf. Their order is lost."""
        entered = np.flatnonzero(rows.entry >= 0)
        row = np.append(np.arange(len(weight)), entered)
        kind = np.full(len(row), ENTRY)
        kind[: len(weight)] = EVENT * rows.event + COMPETING * rows.competing
        times, step = np.unique(np.append(rows.time, rows.entry[entered]), return_inverse=True)
        shape = len(times), 1 if leaf is None else int(leaf.max()) + 1, N_KINDS
        key = (step * shape[1] + (0 if leaf is None else leaf[row])) * N_KINDS + kind
        keys, record = np.unique(key, return_inverse=True)
        step, leaves, kinds = np.unravel_index(keys, shape)
        share = (weight / weight.max())[row]
        sums = (np.bincount(record, values) for values in (None, share, share**2))
        return cls(times[step].astype(np.float64), leaves, kinds, *sums)

    def n_rows(self, tree: Tree, *kinds: int) -> np.ndarray:
        """Count each node's rows of some kinds."""
        rows = np.bincount(self.leaf, self.rows * np.isin(self.kind, kinds), tree.n_nodes)
        return tree.accumulate(rows.astype(np.int64))

    def by_node(self, tree: Tree) -> Iterator["LifeTable"]:
        """Yield the records of each node in turn. A node that has none gets its parent's."""
        return (LifeTable(*parts[1:]) for parts in tree.partition(self.leaf, *self))

    def to_saved(self) -> dict[str, np.ndarray]:
        """Return arrays that hold each time once, and no sum that follows from the others."""
        first = np.flatnonzero(np.diff(self.time, prepend=-np.inf))
        whole = {"records": np.diff(first, append=len(self.time))}
        whole |= {"leaf": self.leaf, "kind": self.kind, "rows": self.rows}
        saved = {"time": self.time[first]}
        saved |= {name: v.astype(np.min_scalar_type(v.max())) for name, v in whole.items()}
        if (self.weight != self.rows).any() or (self.squares != self.rows).any():
            saved |= {"weight": self.weight, "squares": self.squares[self.rows > 1]}
        return saved

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], tree: Tree) -> "LifeTable":
        """Undo `to_saved`, or raise a ValueError, KeyError or TypeError."""

        def read(name: str, size: int | None, low: float, high: float, dtype: type) -> np.ndarray:
            values, kinds = np.array(saved[name]), "iu" if dtype is np.int64 else "iuf"
            fits = values.ndim == 1 and values.dtype.kind in kinds and size in (None, len(values))
            if not fits or not ((values >= low) & (values <= high)).all():
                raise ValueError(f"the life table's {name} is impossible")
            return values.astype(dtype)

        leaf = read("leaf", None, 0, tree.n_nodes - 1, np.int64)
        time = read("time", None, 0, float(np.finfo(float).max), np.float64)
        records = read("records", len(time), 1, len(leaf), np.int64)
        kind = read("kind", len(leaf), 0, N_KINDS - 1, np.int64)
        rows = read("rows", len(leaf), 1, _MOST_ROWS, np.int64)
        weight = squares = rows.astype(np.float64)
        if "weight" in saved or "squares" in saved:
            weight = read("weight", len(leaf), 1e-150, _MOST_ROWS, np.float64)
            squares = weight**2
            shared = np.count_nonzero(rows > 1)
            squares[rows > 1] = read("squares", int(shared), 1e-300, _MOST_ROWS, np.float64)
        if not len(leaf) or records.sum() != len(leaf) or (np.diff(time) <= 0).any():
            raise ValueError("the life table's times do not fit its records")
        if (tree.feature[leaf] >= 0).any() or (weight > rows).any() or (squares > weight).any():
            raise ValueError("the life table's leaves or weights are impossible")
        return cls(time.repeat(records), leaf, kind, rows, weight, squares)
