"""The two passes over a list of rows that every search repeats: split it, and sum it."""

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel, uint32
from annealtree.engine.nodes import CUT, FEATURE, MISSING_LEFT, goes_left
from annealtree.engine.problem import Columns

_MANY_STATS = 16


@kernel
def partition(
    columns: Columns, nodes: np.ndarray, node: int, rows: np.ndarray, spare: np.ndarray
) -> int:
    """Put the rows that a split sends left first, keeping their order, and return their number."""
    feature, cut = nodes[node, FEATURE], nodes[node, CUT]
    codes, categorical = columns.codes[feature], columns.categorical[feature]
    n_left = 0
    # Writing to both sides spares a branch that could not be predicted.
    if categorical or nodes[node, MISSING_LEFT]:
        for i in range(len(rows)):
            rows[np.uint64(n_left)] = spare[np.uint64(i - n_left)] = row = rows[i]
            n_left += goes_left(columns, nodes, node, row)
    else:
        for i in range(len(rows)):
            rows[np.uint64(n_left)] = spare[np.uint64(i - n_left)] = row = rows[i]
            n_left += codes[row] < cut
    right = rows[n_left:]
    for i in range(len(right)):
        right[i] = spare[i]
    return n_left


@inline
def sum_rows(stats: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Sum some rows' statistics: many as vectors, and few in threes so that additions overlap."""
    if len(out) >= _MANY_STATS:
        for k in range(len(out)):
            out[k] = 0.0
        for row in rows:
            for k in range(len(out)):
                out[k] += stats[row, k]
        return
    last = len(out) - 1
    for first in range(0, len(out), 3):
        i, j, k = uint32(first), uint32(min(first + 1, last)), uint32(min(first + 2, last))
        a = b = c = 0.0
        for row in rows:
            a, b, c = a + stats[row, i], b + stats[row, j], c + stats[row, k]
        out[i], out[j], out[k] = a, b, c
