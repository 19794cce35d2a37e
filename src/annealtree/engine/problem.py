"""One search problem, as the kernels see it."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from annealtree.engine.losses import Loss

# Summed losses closer than this count as equal. It grows in proportion past 1,000 rows.
TOLERANCE = 1e-9
NO_LIMIT = 2**40  # as `max_leaves`
_BLOCK_CELLS = 2**16


class Columns(NamedTuple):
    """The features, ranked once.

    A code is the rank of a value among its column's distinct values, or a category's number. A
    missing value has the code `n_values[feature]`, which sorts last.
    """

    codes: np.ndarray  # int32 (n_features, n_rows)
    order: np.ndarray  # int32 (n_features, n_rows): the rows by rising code
    n_values: np.ndarray  # int64 (n_features,)
    categorical: np.ndarray  # bool (n_features,)


class Problem(NamedTuple):
    """Minimise the summed leaf losses plus `penalty` a split. `objective_` is that / `scale`."""

    columns: Columns
    stats: np.ndarray  # float64 (n_rows, n_stats)
    loss: Loss
    max_depth: int
    min_leaf: int  # rows
    penalty: float
    scale: float
    tolerance: float
    max_leaves: int = NO_LIMIT


def possible_leaves(problem: Problem) -> int:
    """Return the most leaves that the depth and the rows allow, whatever `max_leaves` is."""
    by_rows = max(1, len(problem.stats) // problem.min_leaf)
    return by_rows if problem.max_depth < 0 else min(2**problem.max_depth, by_rows)


def limit_binds(problem: Problem) -> bool:
    """Say whether `max_leaves` rules out a tree that the depth and the rows would allow."""
    return problem.max_leaves < possible_leaves(problem)


def tighten(problem: Problem) -> Problem:
    """Return the same problem with no depth that the leaves cannot reach, and no idle limit."""
    problem = problem._replace(max_depth=min(problem.max_depth, problem.max_leaves - 1))
    return problem if limit_binds(problem) else problem._replace(max_leaves=NO_LIMIT)


def _blocks(n_features: int, n_rows: int) -> list[slice]:
    """Part the features into blocks small enough to copy, and large enough to be worth a call."""
    size = max(1, _BLOCK_CELLS // max(1, n_rows))
    return [slice(first, first + size) for first in range(0, n_features, size)]


def _by_code(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Sort rows by their codes, and ties by row: the order of a sum must not vary by processor."""
    keys = codes.astype(np.int64)
    keys <<= 32
    keys |= rows
    keys.sort(axis=1)
    return keys.astype(np.int32)  # the lower half


def rank_columns(X: np.ndarray, categorical: np.ndarray, *, n_threads: int = 1) -> Columns:
    """Rank the columns of a float matrix in which NaN is missing."""
    n_rows, n_features = X.shape
    codes = np.empty((n_features, n_rows), dtype=np.int32)
    order, n_values = np.empty_like(codes), np.zeros(n_features, dtype=np.int64)

    def rank(block: slice) -> None:
        values = np.array(X[:, block].T, dtype=np.float64, order="C")
        order[block] = rows = np.argsort(values, axis=1).astype(np.int32)
        values = np.take_along_axis(values, rows, axis=1)
        rises = np.zeros(values.shape, dtype=bool)
        rises[:, 1:] = (values[:, 1:] != values[:, :-1]) & ~np.isnan(values[:, :-1])
        ranks = rises.cumsum(axis=1, dtype=np.int32)
        n_values[block] = ranks[:, -1] + ~np.isnan(values[:, -1])
        np.put_along_axis(codes[block], rows, ranks, axis=1)
        if (ranks[:, -1] < n_rows - 1).any():
            order[block] = _by_code(ranks, rows)

    blocks = _blocks(n_features, n_rows)
    # A thread copies its block several times, so few features leave room for few threads.
    with ThreadPoolExecutor(min(n_threads, 1 + len(blocks) // 16)) as pool:
        list(pool.map(rank, blocks))
    return Columns(codes, order, n_values, np.array(categorical, dtype=bool))


def with_codes(columns: Columns, codes: np.ndarray) -> Columns:
    """Return the same features for other rows, given their codes."""
    order, rows = np.empty_like(codes), np.arange(codes.shape[1], dtype=np.int32)
    for block in _blocks(*codes.shape):
        order[block] = _by_code(codes[block], rows)
    return columns._replace(codes=codes, order=order)


def take_rows(columns: Columns, rows: np.ndarray) -> Columns:
    """Return the columns of some rows. The codes stay, so trees carry over."""
    return with_codes(columns, columns.codes.take(rows, axis=1))


def sum_by(group: np.ndarray, stats: np.ndarray, n_groups: int) -> np.ndarray:
    """Sum the rows' statistics by group, such as each row's leaf."""
    return np.column_stack([np.bincount(group, stat, n_groups) for stat in stats.T])
