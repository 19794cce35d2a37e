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


def sum_by(group: np.ndarray, stats: np.ndarray, n_groups: int) -> np.ndarray:
    """Sum the rows' statistics by group, such as each row's leaf."""
    return np.column_stack([np.bincount(group, stat, n_groups) for stat in stats.T])
