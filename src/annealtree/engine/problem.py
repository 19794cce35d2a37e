"""One search problem, as the kernels see it."""

from typing import NamedTuple

import numpy as np

from annealtree.engine.losses import Loss

# Summed losses closer than this count as equal. It grows in proportion past 1,000 rows.
TOLERANCE = 1e-9
NO_LIMIT = 2**40  # as `max_leaves`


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


def rank_columns(X: np.ndarray, categorical: np.ndarray, min_category_size: int = 1) -> Columns:
    """Rank the columns of a float matrix in which NaN is missing.

    In a categorical column of more than 10 levels, those with fewer than `min_category_size` rows
    share one code, so that a split cannot pick out single rows by name.
    """
    n_rows, n_features = X.shape
    codes = np.empty((n_features, n_rows), dtype=np.int32)
    order = np.empty_like(codes)
    n_values = np.zeros(n_features, dtype=np.int64)
    for feature in range(n_features):
        values = np.array(X[:, feature], dtype=np.float64)
        if categorical[feature]:
            levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            rare = levels[counts < min_category_size]
            if len(levels) > 10 and len(rare):
                values[np.isin(values, rare)] = rare[0]
        rows = np.argsort(values)
        values = values[rows]
        n_present = n_rows - np.count_nonzero(np.isnan(values))
        rises = np.zeros(n_rows, dtype=np.int32)
        rises[1 : n_present + 1] = (values[1:] != values[:-1])[:n_present]
        ranks = rises.cumsum(dtype=np.int32)
        codes[feature, rows] = ranks
        n_values[feature] = ranks[n_present - 1] + 1 if n_present else 0
        # How argsort orders ties depends on the processor, and the order of a sum must not.
        if n_values[feature] < n_rows:
            rows = np.sort(ranks.astype(np.int64) << 32 | rows) & 0xFFFFFFFF
        order[feature] = rows
    return Columns(codes, order, n_values, np.array(categorical, dtype=bool))


def take_rows(columns: Columns, rows: np.ndarray) -> Columns:
    """Return the columns of some distinct rows. The codes stay, so trees carry over."""
    position = np.full(columns.codes.shape[1], -1, dtype=np.int32)
    position[rows] = np.arange(len(rows))
    order = np.empty((len(columns.order), len(rows)), dtype=np.int32)
    for feature, sorted_rows in enumerate(columns.order):
        moved = position[sorted_rows]
        order[feature] = moved[moved >= 0]
    return columns._replace(codes=columns.codes.take(rows, axis=1), order=order)


def sum_by(group: np.ndarray, stats: np.ndarray, n_groups: int) -> np.ndarray:
    """Sum the rows' statistics by group, such as each row's leaf."""
    return np.column_stack([np.bincount(group, stat, n_groups) for stat in stats.T])
