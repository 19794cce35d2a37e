"""Rank pairs as further columns, so that the kernels need know nothing of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.engine.problem import Columns

# Each column that may be paired, and its value at each code. The last, the missing one, is NaN.
Values = Mapping[int, np.ndarray]


def _precision(values: np.ndarray) -> float:
    """Return the relative error with which a column holds its decimals."""
    with np.errstate(over="ignore"):
        single = np.array_equal(values.astype(np.float32), values, equal_nan=True)
    return 2e-7 if single and (values % 1 > 0).any() else 1e-14


def _rank(pair: Pair, first: np.ndarray, second: np.ndarray, precision: float) -> np.ndarray:
    """Return a pair's codes, with -1 where it is missing.

    Values that differ only by rounding share a code, or a split could part 0.3 - 0.1 from 0.2.
    """
    values = pair.combine(first, second)
    rows = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    error = precision * np.abs(values[rows])
    if pair.slope is not None:
        error += 2 * precision * np.abs(first[rows])
    with np.errstate(over="ignore"):
        rises = np.diff(values[rows]) > error[1:] + error[:-1]
    codes = np.full(len(values), -1, dtype=np.int32)
    codes[rows] = np.append(0, rises.cumsum())[: len(rows)]
    return codes


def rank_pair(pair: Pair, parts: Sequence[Columns], values: Values) -> list[Columns]:
    """Return a pair as one column for each set of rows. They share codes, so trees carry over."""
    first, second = (values[j][np.concatenate([part.codes[j] for part in parts])] for j in pair[:2])
    codes = _rank(pair, first, second, max(_precision(values[j]) for j in pair[:2]))
    n_values = np.array([codes.max() + 1], dtype=np.int64)
    codes[codes < 0] = n_values[0]
    ends = np.cumsum([part.codes.shape[1] for part in parts])
    return [
        Columns(own, np.argsort(own, kind="stable").astype(np.int32), n_values, np.array([False]))
        for own in np.split(codes[None], ends[:-1], axis=1)
    ]


def carry_pairs(pairs: Sequence[Pair], ranked: Columns, other: Columns, values: Values) -> Columns:
    """Add the pairs that end `ranked` to other rows, so that a tree can place those rows too.

    Each takes the code of the nearest ranked row that is not below it.
    """
    blocks = [other]
    for j, pair in enumerate(pairs, start=len(other.codes)):
        known, new = rank_pair(pair, [ranked, other], values)
        order = known.order[0]
        nearest = order.take(np.searchsorted(known.codes[0, order], new.codes), mode="clip")
        blocks.append(new._replace(codes=ranked.codes[j, nearest], n_values=ranked.n_values[[j]]))
    return join_columns(blocks)


def join_columns(blocks: Sequence[Columns]) -> Columns:
    """Join columns of the same rows."""
    return Columns(*(np.concatenate(field) for field in zip(*blocks, strict=True)))
