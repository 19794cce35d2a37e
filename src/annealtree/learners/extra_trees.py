"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for forests and for boosting.

A teacher predicts only rows that it is shown in advance. So they go down a tree while it grows, and
no tree is kept. That makes a small table's trees several times quicker than scikit-learn's.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, kernel, uint32
from annealtree.engine.rng import below, new_state, uniform

_DEEPEST = 40


class _Grower(NamedTuple):
    """The arrays of `_add_tree`. A node is two spans of `rows`: training rows, and others."""

    columns: np.ndarray
    stats: np.ndarray  # the weight and then the weighted labels, with a column for each row
    strengths: np.ndarray
    rows: np.ndarray
    state: np.ndarray
    pending: np.ndarray  # the spans and the depth of each right child that is still to grow
    side: np.ndarray  # the training rows on the left of a trial split
    sums: np.ndarray  # of the node's `stats`, and of that side's
    # Under hierarchical shrinkage (Agarwal and others, 2022), a node of some depth predicts
    # `path[depth, :, 1:] + path[depth, :, 0] * its mean` at the several strengths.
    path: np.ndarray
    total: np.ndarray
    importances: np.ndarray


@kernel
def _sum(rows: np.ndarray, stats: np.ndarray, sums: np.ndarray) -> None:
    for k in range(len(stats)):
        total = 0.0
        for row in rows:
            total += stats[k, row]
        sums[k] = total


@inline
def _gather(rows: np.ndarray, values: np.ndarray, threshold: float, side: np.ndarray) -> int:
    count = 0
    for row in rows:
        side[uint32(count)] = row
        count += values[row] <= threshold
    return count


@kernel
def _part(rows: np.ndarray, values: np.ndarray, threshold: float) -> int:
    """Move the rows at or below a threshold to the front, and count them."""
    count = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i] = rows[uint32(count)]
        rows[uint32(count)] = row
        count += values[row] <= threshold
    return count


@kernel
def _best_split(grower: _Grower, rows: np.ndarray, min_weight: float) -> tuple[float, int, float]:
    """Return the squared error that the best random split saves, its column and its threshold."""
    whole, left, state = grower.sums[0], grower.sums[1], grower.state
    best, n_columns = (1e-12 * whole[0], -1, 0.0), len(grower.columns)
    first = below(state, n_columns)  # or ties would always go to the first column
    for turn in range(n_columns):
        column = (first + turn) % n_columns
        values = grower.columns[column]
        # A threshold between two rows follows the data, however skewed or wild they are.
        a, b = values[rows[below(state, len(rows))]], values[rows[below(state, len(rows))]]
        threshold = np.float64(a) + uniform(state) * (np.float64(b) - a)
        count = _gather(rows, values, threshold, grower.side)
        if count == len(rows):  # it was the greatest value
            threshold -= 1e-9 * abs(threshold) + 1e-60
            count = _gather(rows, values, threshold, grower.side)
        _sum(grower.side[:count], grower.stats, left)
        if min_weight < left[0] < whole[0] - min_weight:
            gain = 0.0
            for k in range(1, len(whole)):
                gain += (left[k] - whole[k] * left[0] / whole[0]) ** 2
            gain *= whole[0] / (left[0] * (whole[0] - left[0]))
            if gain > best[0]:
                best = gain, column, threshold
    return best


@kernel
def _predict(rows: np.ndarray, values: np.ndarray, total: np.ndarray) -> None:
    for s in range(len(values)):
        for k in range(total.shape[1]):
            for row in rows:
                total[s, k, row] += values[s, k + 1]


@entry
def _add_tree(grower: _Grower, min_weight: float, max_depth: int) -> None:
    """Grow a tree, and add what it predicts for every row to `total`."""
    rows, sums, n_pending = grower.rows, grower.sums[0], 0
    start, end, first, last, depth = 0, len(grower.side), len(grower.side), len(rows), 0
    while True:
        _sum(rows[start:end], grower.stats, sums)
        gain, column, threshold = 0.0, -1, 0.0
        if depth < max_depth and end - start > 1:
            gain, column, threshold = _best_split(grower, rows[start:end], min_weight)
        above, own = grower.path[depth], grower.path[depth + 1]
        for s in range(len(own)):
            own[s, 0] = sums[0] / (sums[0] + grower.strengths[s]) if column >= 0 else 0.0
            for k in range(1, len(sums)):
                own[s, k] = above[s, k] + (above[s, 0] - own[s, 0]) * sums[k] / sums[0]
        if column >= 0:
            grower.importances[column] += gain
            middle = start + _part(rows[start:end], grower.columns[column], threshold)
            between = first + _part(rows[first:last], grower.columns[column], threshold)
            right, depth = grower.pending[n_pending], depth + 1
            right[0], right[1], right[2], right[3], right[4] = middle, end, between, last, depth
            end, last, n_pending = middle, between, n_pending + 1
            continue
        _predict(rows[start:end], own, grower.total)
        _predict(rows[first:last], own, grower.total)
        if n_pending == 0:
            return
        n_pending -= 1
        right = grower.pending[n_pending]
        start, end, first, last, depth = right[0], right[1], right[2], right[3], right[4]


class ExtraTrees:
    """The sum of some trees' predictions for every row of a table.

    `columns` is a float32 matrix with a row for each column, and the trees grow on its `training`
    rows. Each tree is read at several `strengths` of shrinkage, which are in units of weight.

    Attributes
    ----------
    total : ndarray of shape (n_strengths, n_labels, n_rows)
    importances : ndarray of shape (n_columns,)
        The squared error that the splits on each column saved.
    """

    def __init__(
        self,
        columns: np.ndarray,
        training: np.ndarray,
        n_labels: int,
        strengths: tuple[float, ...],
        seed: int,
    ) -> None:
        (n_columns, n_rows), self._training = columns.shape, training
        rows = np.append(training, np.delete(np.arange(n_rows), training)).astype(np.uint32)
        path = np.zeros((_DEEPEST + 2, len(strengths), 1 + n_labels))
        path[0, :, 0] = 1
        self.total = np.zeros((len(strengths), n_labels, n_rows))
        self.importances = np.zeros(n_columns)
        self._grower = _Grower(
            columns,
            np.zeros((1 + n_labels, n_rows)),
            np.array(strengths, dtype=np.float64),
            rows,
            new_state(seed),
            np.empty((_DEEPEST, 5), dtype=np.int64),
            np.empty(len(training), dtype=np.uint32),
            np.empty((2, 1 + n_labels)),
            path,
            self.total,
            self.importances,
        )

    def aim(self, labels: np.ndarray, weight: np.ndarray) -> None:
        """Give the trees that follow these labels, of shape (n_labels, n_training)."""
        stats = self._grower.stats
        stats[0, self._training], stats[1:, self._training] = weight, weight * labels

    def grow(self, min_weight: float = 0.0, max_depth: int = _DEEPEST) -> None:
        """Add a tree. Each split is the best of one random threshold on every column."""
        _add_tree(self._grower, max(float(min_weight), 1e-9), max_depth)  # sums are rounded


def prepare_extra_trees() -> None:
    """Load or compile the kernel."""
    ExtraTrees(np.zeros((1, 1), dtype=np.float32), np.zeros(1, dtype=int), 1, (), 0).grow()
