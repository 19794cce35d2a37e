"""A messy table as the finite matrix that any scikit-learn learner accepts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from annealtree.tables.schema import Column, Schema

# A level gets a column if it has this many rows, so a patient id gets none.
_FEWEST_ROWS = 5
_MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class _Recipe:
    """Indicators of `levels`, or `(value - centre) / unit` with `fill` where it is missing."""

    levels: np.ndarray | None
    flag_missing: bool
    fill: float = 0.0
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def infer(cls, column: Column, values: np.ndarray) -> "_Recipe":
        present = values[~np.isnan(values)].astype(np.float64)
        flag_missing = 0 < len(present) < len(values)
        if column.kind == "category":
            counts = np.bincount(present.astype(np.int64))
            common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            enough = min(_FEWEST_ROWS, max(2, len(values) // 10))
            return cls(np.sort(common[counts[common] >= enough]), flag_missing)
        if not len(present):
            return cls(np.empty(0), False)
        median = float(np.quantile(present, 0.5, method="lower"))
        reach = float(present.max() / 2 - present.min() / 2)
        # Forests work in float32, which would blur dates and tiny or far-off values.
        if 1e-3 < reach < 1e9 and abs(median) < 1e3 * reach:
            return cls(None, flag_missing, median)
        return cls(None, flag_missing, median, median, reach or 1.0)

    def apply(self, values: np.ndarray) -> np.ndarray:
        missing = np.isnan(values)
        if self.levels is not None:
            block = values[:, None] == self.levels
        else:
            filled = np.where(missing, self.fill, values.astype(np.float64))
            block = (filled / self.unit - self.centre / self.unit)[:, None]
        return np.column_stack([block, missing]) if self.flag_missing else block


class Design:
    """One-hot categories, and medians with a flag for missing numbers. It sees no outcome."""

    def __init__(self, X: Any) -> None:
        self.schema = Schema.infer(X)
        encoded = self.schema.encode(X)
        self._recipes = [_Recipe.infer(c, encoded[:, j]) for j, c in enumerate(self.schema)]

    def matrix(self, X: Any) -> np.ndarray:
        """Return a table with the same columns as finite floats."""
        encoded = self.schema.encode(X, "RewardEstimator")
        blocks = [recipe.apply(encoded[:, j]) for j, recipe in enumerate(self._recipes)]
        matrix = np.hstack(blocks, dtype=np.float64)
        return matrix if matrix.shape[1] else np.zeros((len(matrix), 1))
