"""A tree with slopes as a list of terms, each of which is one column of a regression.

A slope's column is its steps, and a split's says who goes left. Both are 0 outside their node. So
one fit gives the leaves and the slopes, and the search can trade either for the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from annealtree.core.slopes import Slope
from annealtree.engine.nodes import BITS, CUT, FEATURE, LEAF, SIZE, find_leaves, join, one_leaf
from annealtree.engine.problem import Columns


class Split(tuple[int, ...]):
    """A split's row in `engine.nodes`."""

    __slots__ = ()

    @classmethod
    def of(cls, row: np.ndarray) -> "Split":
        """Forget the size of a node's subtree."""
        return cls(0 if field == SIZE else value for field, value in enumerate(row.tolist()))

    def moved(self, cut: int, missing_left: int) -> "Split":
        """Return a numeric split at another place."""
        return Split((*self[:CUT], int(cut), int(missing_left), *self[BITS:]))

    @property
    def feature(self) -> int:
        """The column that it tests."""
        return self[FEATURE]


class Term(NamedTuple):
    """A split or a slope, at a path from the root such as "LR". A slope's change is yet unknown."""

    path: str
    rule: Split | Slope


Terms = tuple[Term, ...]


def splits_of(terms: Terms) -> dict[str, Split]:
    """Return the splits by path."""
    return {path: rule for path, rule in terms if isinstance(rule, Split)}


def paths_of(terms: Terms) -> list[str]:
    """Return the path of each node, in preorder."""
    return sorted(["", *(path + side for path in splits_of(terms) for side in "LR")])


def to_nodes(terms: Terms, columns: Columns) -> np.ndarray:
    """Return the splits as the kernels' tree."""
    splits = splits_of(terms)

    def grow(path: str) -> np.ndarray:
        if path not in splits:
            return one_leaf(columns)
        return join(np.array(splits[path]), grow(path + "L"), grow(path + "R"))

    return grow("")


def from_nodes(nodes: np.ndarray) -> Terms:
    """Undo `to_nodes`."""
    terms, pending = [], [""]
    for row in nodes:
        path = pending.pop()
        if row[FEATURE] != LEAF:
            terms.append(Term(path, Split.of(row)))
            pending += [path + "R", path + "L"]
    return tuple(terms)


class Rows:
    """Some ranked rows, with what each rule makes of them, worked out once.

    `values` has each column's value at each of its codes.
    """

    def __init__(self, columns: Columns, values: Sequence[np.ndarray]) -> None:
        self.columns, self.values, self.n_rows = columns, values, columns.codes.shape[1]
        self._known: dict[Split | Slope, np.ndarray] = {}

    def __getitem__(self, rule: Split | Slope) -> np.ndarray:
        """Return each row's steps, or whether it goes left."""
        if rule not in self._known:
            if isinstance(rule, Split):
                stump = to_nodes((Term("", rule),), self.columns)
                self._known[rule] = find_leaves(self.columns, stump) == 1
            else:
                codes = self.columns.codes[rule.feature]
                self._known[rule] = rule.steps(self.values[rule.feature][codes])
        return self._known[rule]

    def reach(self, terms: Terms, turned: str | None = None) -> dict[str, np.ndarray]:
        """Say which rows reach each node, if all went the wrong way at the split `turned`."""
        reach = {"": np.ones(self.n_rows, dtype=bool)}
        for path, split in sorted(splits_of(terms).items()):
            left = ~self[split] if path == turned else self[split]
            reach[path + "L"], reach[path + "R"] = reach[path] & left, reach[path] & ~left
        return reach

    def design(self, terms: Terms, turned: str | None = None) -> np.ndarray:
        """Return a row of ones, and then each term's value for each row."""
        reach, design = self.reach(terms, turned), np.ones((1 + len(terms), self.n_rows))
        for row, (path, rule) in zip(design[1:], terms, strict=True):
            row[:] = reach[path + "L"] if isinstance(rule, Split) else self[rule] * reach[path]
        return design
