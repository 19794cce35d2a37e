"""From the user's fixed splits to the tree with which every searched tree begins."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from annealtree.engine.nodes import BITS, CUT, FEATURE, LEAF, find_leaves, join, one_leaf
from annealtree.engine.problem import Columns
from annealtree.engine.ranking import rank_columns
from annealtree.search import defaults
from annealtree.search.anneal.annealer import anneal
from annealtree.search.constraints import Constraints, FixedSplit, Steering
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.steered.constraints import ANYTHING, MISSING_SIDE, NOTHING, THRESHOLD
from annealtree.search.steered.space import space_of
from annealtree.search.training_set import TrainingSet
from annealtree.tasks.base import Task

_ONE_SIDED = (
    "sends none of the values that reach it to side {}. Choose a threshold or levels among those "
    "that its column has, and that the splits above it let through."
)
_EFFORT = 0.02  # of the search for thresholds that leave every side its rows


def _check_values(path: str, fixed: Mapping[str, FixedSplit], X: np.ndarray) -> None:
    """Refuse a threshold or levels that leave a side none of the values that can reach them."""
    split = fixed[path]
    values = np.unique(X[:, split.feature].astype(np.float64))
    values = values[~np.isnan(values)]
    for depth, side in enumerate([*path, None]):
        above = fixed[path[:depth]]
        if above.feature != split.feature or above.threshold is above.levels is None:
            continue
        below = -np.inf if above.threshold is None else above.threshold
        left = (values < below) | np.isin(values, above.levels or ())
        if side is not None:
            values = values[left == (side == "L")]
        elif not split.missing_left and not left.any():
            raise ValueError(f"fixed_splits[{path!r}] {_ONE_SIDED.format('L')}")
        elif split.threshold is not None and left.all():
            raise ValueError(f"fixed_splits[{path!r}] {_ONE_SIDED.format('R')}")


def _node(path: str, split: FixedSplit, X: np.ndarray, columns: Columns) -> tuple[np.ndarray, int]:
    """Return a fixed split as a node, and what the search may change in it."""
    node, feature = one_leaf(columns)[0], split.feature
    values, codes = X[:, feature].astype(np.float64), columns.codes[feature]
    n_values, node[FEATURE] = columns.n_values[feature], feature
    if split.threshold is not None:
        node[CUT] = codes[values < split.threshold].max(initial=-1) + 1
        return node, MISSING_SIDE
    if columns.categorical[feature]:
        left = np.isin(values, split.levels or ()) | (np.isnan(values) & split.missing_left)
        chosen = np.unique(codes[left]) if split.levels is not None else np.arange(0, n_values, 2)
        np.bitwise_or.at(node, BITS + (chosen >> 6), np.int64(1) << (chosen & 63))
    elif n_values < 2:
        raise ValueError(f"fixed_splits[{path!r}] names a column with one value. Choose another.")
    else:
        node[CUT] = np.clip(np.median(codes[codes < n_values]), 1, n_values - 1)
    return node, THRESHOLD if split.levels is None else (MISSING_SIDE, NOTHING)[split.missing_left]


def _steering(constraints: Constraints, X: np.ndarray, columns: Columns) -> Steering:
    def grow(path: str) -> tuple[np.ndarray, list[int]]:
        if path not in constraints.fixed:
            return one_leaf(columns), [ANYTHING]
        _check_values(path, constraints.fixed, X)
        node, freedom = _node(path, constraints.fixed[path], X, columns)
        (left, on_left), (right, on_right) = grow(path + "L"), grow(path + "R")
        return join(node, left, right), [freedom, *on_left, *on_right]

    skeleton, freedom = grow("")
    return Steering(constraints, skeleton, np.array(freedom, dtype=np.int64))


def _with_rows_on_every_side(rows: TrainingSet, request: Request) -> np.ndarray:
    """Return the skeleton with its free parts chosen, if possible with no leaf short of rows."""
    space = space_of(rows)
    problem = rows.problem(request, 0.0)._replace(
        max_leaves=len(space.start(rows.columns)) // 2 + 1
    )
    space.prepare(problem)
    with Run() as run:
        return anneal(problem, run, 0, _EFFORT, space=space)[0]


def training_set(
    X: np.ndarray, categorical: np.ndarray, task: Task, request: Request
) -> tuple[TrainingSet, Request]:
    """Rank the rows of a fit, resolve its request, and check that they can meet its constraints.

    An automatic least leaf size gives way to a fixed split with a smaller side.
    """
    auto_leaf, request = request.min_leaf is None, defaults.resolve(request, len(X))
    columns = rank_columns(X, categorical, n_threads=request.n_threads)
    rows = TrainingSet(columns, task, request.min_leaf or 1)
    if request.constraints is None:
        return rows, request
    fixed, steering = request.constraints.fixed, _steering(request.constraints, X, rows.columns)
    if len(fixed) >= len(X):
        raise ValueError(
            f"fixed_splits makes more leaves than the {len(X)} rows. Fix fewer splits."
        )
    rows, skeleton = replace(rows, steering=steering), steering.skeleton

    def smallest_leaf() -> tuple[int, int]:
        counts = np.bincount(find_leaves(rows.columns, skeleton), minlength=len(skeleton))
        return min((int(counts[n]), int(n)) for n in np.flatnonzero(skeleton[:, FEATURE] == LEAF))

    if smallest_leaf()[0] < rows.min_leaf and fixed:
        skeleton = _with_rows_on_every_side(rows, request)
    count, leaf = smallest_leaf()
    if count < (1 if auto_leaf else rows.min_leaf):
        path = steering.paths[leaf]
        remedy = f"Lower min_samples_leaf from {rows.min_leaf:,}, or change" if count else "Change"
        raise ValueError(
            f"fixed_splits[{path[:-1]!r}] leaves {count:,} training row{'s' * (count != 1)} on "
            f"its side {path[-1]}. {remedy} that split or one above it."
        )
    min_leaf = min(rows.min_leaf, count)
    rows = replace(rows, min_leaf=min_leaf, steering=steering._replace(skeleton=skeleton))
    return rows, replace(request, min_leaf=min_leaf)
