"""A feature made of two numeric columns: a weighted sum, a difference or a ratio."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_LARGEST = np.finfo(np.float64).max


class Pair(NamedTuple):
    """`first + slope * second`, or `first / second` where the slope is None.

    Attributes
    ----------
    first, second : int
        Positions among the table's columns.
    slope : float or None
    """

    first: int
    second: int
    slope: float | None = None

    def combine(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the values in float64, given those of the two columns.

        The value is missing if either is, or if a denominator is not positive. One that overflows
        becomes the largest float of its sign.
        """
        first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
        with np.errstate(all="ignore"):
            if self.slope is None:
                values = np.where(second > 0, first / second, np.nan)
            else:
                values = first + self.slope * second
        return np.clip(values, -_LARGEST, _LARGEST)


def feature_values(
    X: np.ndarray, rows: np.ndarray, feature: int, pairs: Sequence[Pair]
) -> np.ndarray:
    """Return one feature of some rows in float64. Pairs are numbered on from the columns of X."""
    if feature < X.shape[1]:
        return X[:, feature][rows].astype(np.float64, copy=False)
    pair = pairs[feature - X.shape[1]]
    return pair.combine(X[rows, pair.first], X[rows, pair.second])
