"""A node's rows in a feature's order, which is called a *line*.

Nothing is sorted again. A line is filtered from that of the nearest ancestor that still has one.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, uint32
from annealtree.engine.problem import Problem

_SORTED_BYTES = 12 * 2**20


class Lines(NamedTuple):
    """Sorted rows of recently swept nodes: one node a depth, for as many depths as fit."""

    kept: np.ndarray  # uint32 (n_depths, n_features, n_rows)
    tags: np.ndarray  # (n_depths, n_features, 2): the rows' hash and number
    spare: np.ndarray  # uint32 (2, n_rows + 1)
    member: np.ndarray  # uint8 (n_rows,)
    path: np.ndarray  # the hash of each ancestor's rows


def new_lines(problem: Problem) -> Lines:
    """Allocate one thread's lines."""
    n_features, n_rows = problem.columns.codes.shape
    n_depths = max(0, min(problem.max_depth - 1, _SORTED_BYTES // (4 * n_features * n_rows)))
    return Lines(
        np.empty((n_depths, n_features, n_rows), dtype=np.uint32),
        np.zeros((n_depths, n_features, 2), dtype=np.int64),
        np.empty((2, n_rows + 1), dtype=np.uint32),
        np.zeros(n_rows, dtype=np.uint8),
        np.zeros(problem.max_depth + 1, dtype=np.int64),
    )


@inline
def sort_rows(lines: Lines, everyone: np.ndarray, feature: int, depth: int, n: int) -> int:
    """Find or make the `n` marked rows in the feature's order, and return their depth.

    Depth 0 stands for `everyone`, and one past those that are kept for `spare[0]`.
    """
    source, level = everyone, min(depth, len(lines.kept))
    while level > 0 and lines.tags[level - 1, feature, 0] != lines.path[level]:
        level -= 1
    if level > 0:
        source = lines.kept[level - 1, feature, : lines.tags[level - 1, feature, 1]]
    if len(source) == n:
        return level
    line, member = lines.spare[0], lines.member
    if depth <= len(lines.kept):
        line = lines.kept[depth - 1, feature]
        lines.tags[depth - 1, feature, 0], lines.tags[depth - 1, feature, 1] = lines.path[depth], n
    taken = 0
    for i in range(len(source)):
        row = source[i]
        line[uint32(taken)] = row
        taken += int64(member[row])
    return depth


@inline
def sort_stretch(
    lines: Lines, rows: np.ndarray, stretch: np.ndarray, codes: np.ndarray
) -> tuple[int, int]:
    """Put the marked rows in `spare[0]`, sorting only those in a stretch of the feature's order.

    Rows below the stretch come first and rows above it last. Return the ends of the sorted part.
    """
    line, least, most = lines.spare[0], codes[stretch[0]], codes[stretch[-1]]
    begin, end = 0, len(rows)
    for row in rows:
        line[uint32(begin)] = line[uint32(end - 1)] = row
        begin += codes[row] < least
        end -= codes[row] > most
    taken, above = begin, line[end]
    for row in stretch:
        line[uint32(taken)] = row
        taken += int64(lines.member[row])
    line[end] = above
    return begin, end
