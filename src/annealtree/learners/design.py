"""The design matrix: a table's columns as finite floats, which any scikit-learn model accepts.

scikit-learn's transformers cannot choose the same columns. OneHotEncoder pools rare levels where
we drop them, SimpleImputer's median may be a value that no row has, and no scaler leaves a
well-scaled column alone. Making those choices for them takes more code than applying them here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from annealtree.tables.extents import column_ranges
from annealtree.tables.schema import Schema

# A level needs this many rows to get a column, so that a patient id gets none.
_MIN_ROWS = 5
_MAX_LEVELS = 100


@dataclass(frozen=True, eq=False)
class ColumnRecipe:
    """Indicators of `levels`, or `(value - centre) / unit` with `fill` where it is missing."""

    levels: np.ndarray | None
    flag_missing: bool
    fill: float = 0.0
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def infer(cls, values: np.ndarray, categorical: bool) -> "ColumnRecipe":
        """Choose the recipe for one encoded column."""
        present = values[~np.isnan(values)].astype(np.float64)
        flag_missing = 0 < len(present) < len(values)
        if categorical:
            levels, counts = np.unique(present, return_counts=True)
            common = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
            enough = min(_MIN_ROWS, max(2, len(values) // 10))
            return cls(levels[np.sort(common[counts[common] >= enough])], flag_missing)
        if not len(present):
            return cls(np.empty(0), False)
        median = float(np.quantile(present, 0.5, method="lower"))
        half_range = float(present.max() / 2 - present.min() / 2)
        # Forests work in float32, which would blur dates and tiny or far-off values.
        if 1e-3 < half_range < 1e9 and abs(median) < 1e3 * half_range:
            return cls(None, flag_missing, median)
        return cls(None, flag_missing, median, median, half_range or 1.0)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return the design matrix's columns for one encoded column."""
        missing = np.isnan(values)
        if self.levels is not None:
            block = values[:, None] == self.levels
        else:
            filled = np.where(missing, self.fill, values.astype(np.float64))
            block = (filled / self.unit - self.centre / self.unit)[:, None]
        return np.column_stack([block, missing]) if self.flag_missing else block


def kept_as_given(encoded: np.ndarray) -> np.ndarray:
    """Mark columns that, taken as numbers, `ColumnRecipe` is sure to leave as they are."""
    low, high = column_ranges(encoded)
    half_range, size = high / 2 - low / 2, np.maximum(-low, high)
    sized = (half_range > 1e-3) & (half_range < 1e9) & (size / 1e3 < half_range)
    return sized & ~np.isnan(encoded).any(axis=0)


class Design:
    """One-hot categories, and medians with a flag for missing numbers. It sees no outcome.

    Parameters
    ----------
    columns : Schema, or ndarray of bool that marks the categorical columns
    encoded : ndarray of shape (n_rows, n_features)
        The training rows, as `Schema.encode` returns them.
    """

    def __init__(self, columns: Schema | np.ndarray, encoded: np.ndarray) -> None:
        categorical = columns.categorical if isinstance(columns, Schema) else columns
        self._recipes = list(map(ColumnRecipe.infer, encoded.T, categorical))

    def transform(self, encoded: np.ndarray) -> np.ndarray:
        """Return the design matrix of some encoded rows."""
        blocks = [recipe.apply(encoded[:, j]) for j, recipe in enumerate(self._recipes)]
        matrix = np.hstack(blocks, dtype=np.float64)
        return matrix if matrix.shape[1] else np.zeros((len(matrix), 1))


def feature_matrix(X: np.ndarray, categorical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the design matrix of some encoded rows, and the feature behind each of its columns."""
    blocks = {
        j: Design(categorical[[j]], X[:, [j]]).transform(X[:, [j]])
        for j in np.flatnonzero(categorical | ~kept_as_given(X)).tolist()
    }
    widths = np.ones(X.shape[1], dtype=np.intp)
    widths[list(blocks)] = [block.shape[1] for block in blocks.values()]
    source, ends = np.repeat(np.arange(X.shape[1]), widths), widths.cumsum()
    matrix = (X[:, source] if blocks else X).astype(np.float64, copy=False)
    for j, block in blocks.items():
        matrix[:, ends[j] - widths[j] : ends[j]] = block
    return matrix, source


class TableDesign(Design):
    """The design of a table as the user gave it."""

    def __init__(self, X: Any) -> None:
        self.schema, encoded = Schema.infer_and_encode(X)
        super().__init__(self.schema, encoded)

    def matrix(self, X: Any) -> np.ndarray:
        """Return the design matrix of a table with the same columns."""
        return self.transform(self.schema.encode(X, "RewardEstimator"))
