"""What a user demands of a tree, checked and stated on the encoded table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# The order of the leaves is a square matrix, which the annealer works out at every step.
MAX_MONOTONE_LEAVES = 256


class FixedSplit(NamedTuple):
    """A split on a column. With neither a threshold nor levels, the search chooses them."""

    feature: int
    threshold: float | None = None  # values below it go to L
    levels: tuple[int, ...] | None = None  # the category numbers that go to L
    missing_left: bool = False  # whether missing values must go to L, rather than where they fit


@dataclass(frozen=True, eq=False)
class Constraints:
    """The parameters `monotonic_cst`, `fixed_splits` and `max_variables`.

    Attributes
    ----------
    signs : ndarray of shape (n_columns,)
        1 or -1 where `Task.monotone_value` may not fall, or not rise, with a column; else 0.
    fixed : mapping
        By path from the root, such as "LR". Every ancestor of a path is there too.
    max_variables : int, optional
    """

    signs: np.ndarray
    fixed: Mapping[str, FixedSplit] = field(default_factory=dict)
    max_variables: int | None = None

    @property
    def names(self) -> list[str]:
        """The parameters that are in force."""
        given = {
            "monotonic_cst": self.signs.any(),
            "fixed_splits": bool(self.fixed),
            "max_variables": self.max_variables is not None,
        }
        return [name for name, applies in given.items() if applies]


class Steering(NamedTuple):
    """The constraints of one fit, with its fixed splits as a tree on the ranked columns."""

    constraints: Constraints
    skeleton: np.ndarray  # as `engine.nodes` describes
    freedom: np.ndarray  # what the search may change at each of its nodes

    @property
    def paths(self) -> list[str]:
        """The path of each of the skeleton's nodes."""
        return sorted({"", *(path + side for path in self.constraints.fixed for side in "LR")})

    def locate(self, nodes: np.ndarray) -> dict[int, FixedSplit]:
        """Return the fixed splits by node, in a tree that begins with the skeleton."""
        from annealtree.engine.nodes import SIZE  # reading the parameters needs no numba

        fixed, place = self.constraints.fixed, {"": 0}
        for path in sorted(fixed):
            left = place[path] + 1
            place[path + "L"], place[path + "R"] = left, left + int(nodes[left, SIZE])
        return {place[path]: split for path, split in fixed.items()}


class StatedSplit(NamedTuple):
    """A split as a `Tree` is to hold it, where its training rows alone do not say."""

    threshold: float
    levels: tuple[int, ...]
    missing_left: bool | None  # None leaves a missing value to follow the heavier child
    swap: bool = False  # whether the children change places
