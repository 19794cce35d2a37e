"""Where each column of a matrix lies. A fit finds this for all columns at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FEWEST = 10  # Distinct values from which a scale can be judged.
_BLOCK, _SORTED = 2**16, 2**13  # Cells that are read, or sorted, at once: they stay in cache.
_SAMPLE = 2000


def column_ranges(matrix: np.ndarray) -> np.ndarray:
    """Return the least and the greatest value of each column as two rows; NaN if it has none."""
    n_rows, width = matrix.shape
    ranges = np.full((2, width), np.nan)
    # numpy is slow over short rows, so those that lie end to end are read as fewer, longer ones.
    fold = max(1024 // width, 1) if matrix.flags.c_contiguous else 1
    step = fold * max(_BLOCK // (fold * width), 1) if matrix.flags.c_contiguous else _BLOCK
    for start in range(0, n_rows, step):
        block = matrix[start : start + step]
        block = block.reshape(-1, fold * width) if fold > 1 and len(block) == step else block
        for end, extreme in zip(ranges, (np.fmin, np.fmax), strict=True):
            extreme(end, extreme.reduce(extreme.reduce(block).reshape(-1, width)), out=end)
    return ranges


def _usual_sizes(matrix: np.ndarray) -> np.ndarray:
    """Return the median size of a sample of each column's values other than 0; 0 if few differ."""
    sample = matrix[:: 1 + len(matrix) // _SAMPLE].T
    usual, step = np.zeros(len(sample)), max(_SORTED // sample.shape[1], 1)
    for start in range(0, len(sample), step):
        sizes = np.abs(sample[start : start + step], dtype=np.float64, order="C")
        np.fmax(sizes, 0.0, out=sizes).sort()  # Missing values join the zeros, at the start.
        count, column = np.count_nonzero(sizes, axis=1), np.arange(len(sizes))
        below, above = sizes[column, -1 - count // 2], sizes[column, -((count + 1) // 2)]
        distinct = np.count_nonzero(sizes[:, 1:] != sizes[:, :-1], axis=1) + (sizes[:, 0] > 0)
        usual[start : start + step] = np.where(distinct >= FEWEST, below / 2 + above / 2, 0.0)
    return usual


class Extent(NamedTuple):
    """The training values' range, rounded outwards, and their usual size: 0 if there were few."""

    low: float
    high: float
    usual: float = 0.0

    @classmethod
    def rounded(cls, low: float, high: float, usual: float) -> "Extent | None":
        """Describe a column of numbers, without giving away any one row's value."""
        if not 1e-300 < (span := high - low or abs(high) or 1.0) < 1e300:
            return None
        power = math.floor(math.log10(span)) - 1
        first, last = math.floor(low / 10.0**power), math.ceil(high / 10.0**power)
        return cls(float(f"{first}e{power}"), float(f"{last}e{power}"), float(f"{usual:.1g}"))


@dataclass(frozen=True, eq=False)
class Extents(Sequence[Extent | None]):
    """The `Extent` of each column, or None. Few are ever needed, so each is rounded on demand."""

    exact: np.ndarray  # (n_columns, 3); NaN for a column that does not hold numbers

    @classmethod
    def of(cls, matrix: np.ndarray, ranges: np.ndarray, numbers: np.ndarray) -> "Extents":
        """Describe the columns that `numbers` marks, given `column_ranges`."""
        return cls(np.where(numbers, [*ranges, _usual_sizes(matrix)], np.nan).T)

    def __len__(self) -> int:
        return len(self.exact)

    def __getitem__(self, feature: int) -> Extent | None:  # type: ignore[override]
        return Extent.rounded(*self.exact[feature].tolist())

    def __reduce__(self) -> tuple[type, tuple[list[Extent | None]]]:
        return tuple, (list(self),)  # No pickle holds the exact values.
