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
