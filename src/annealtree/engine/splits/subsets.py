"""The sweep of a categorical feature: which set of its levels should go left.

The rows are summed once per level and leaf, into *cells*. Flipping a level to the other side then
touches its cells alone. Few levels are enumerated in Gray-code order. More are sorted by how much
they prefer the left, cut at the best place, and improved by single flips, which proves nothing.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, kernel
from annealtree.engine.losses import (
    CLASS_LOSSES,
    GUARDED_REGRET,
    RATE_LOSSES,
    REGRET,
    SQUARED,
    TINY,
    Loss,
)
from annealtree.engine.nodes import BITS, FEATURE
from annealtree.engine.splits.top_splits import TopSplits, offer
from annealtree.engine.working_tree import leaf_energy

_CODE, _FIRST, _ROWS, _LEFT, _ORDER = range(5)
_LEAF, _COUNT = range(2)
_MAX_ORDERINGS = 8


class Cells(NamedTuple):
    """Scratch for the levels of one feature. Left leaves are numbered first, then right ones."""

    levels: np.ndarray  # per level: code, first cell, rows, 1 if left; and the sorted levels
    keys: np.ndarray  # per level: what it is sorted by
    cells: np.ndarray  # per cell: leaf and rows
    cell_sums: np.ndarray
    leaves: np.ndarray  # per leaf: its latest cell, and rows
    leaf_sums: np.ndarray
    energies: np.ndarray
    mask: np.ndarray  # a bit per code that is left


class SplitLimits(NamedTuple):
    """What a sweep asks of a split."""

    rank: int  # how many of the best to keep
    floor: int  # rows that each leaf needs
    min_side: int  # rows that each side needs
    max_enumerated: int  # levels up to which every subset is tried
    constant: float  # added to every score
    tolerance: float


def new_cells(n_rows: int, n_stats: int, n_leaves: int, n_levels: int, n_words: int) -> Cells:
    """Allocate for features of up to `n_levels` levels, the missing one included."""
    n_cells = min(2 * n_rows, n_levels * n_leaves)
    return Cells(
        np.zeros((n_levels + 1, 5), dtype=np.int64),
        np.zeros(n_levels),
        np.zeros((n_cells, 2), dtype=np.int64),
        np.zeros((n_cells, n_stats)),
        np.zeros((n_leaves, 2), dtype=np.int64),
        np.zeros((n_leaves, n_stats)),
        np.zeros(n_leaves),
        np.zeros(n_words, dtype=np.int64),
    )


@kernel
def _tabulate(
    table: Cells,
    line: np.ndarray,
    codes: np.ndarray,
    stats: np.ndarray,
    leaf_of: np.ndarray,
    n_left: int,
    n_leaves: int,
) -> int:
    """Sum sorted rows into cells, and return the number of levels."""
    levels, cells, leaves = table.levels, table.cells, table.leaves
    for leaf in range(n_leaves):
        leaves[leaf, 0] = -1
    level, n_cells = -1, 0
    for row in line:
        if level < 0 or codes[row] != levels[level, _CODE]:
            level += 1
            levels[level, _CODE], levels[level, _FIRST], levels[level, _ROWS] = (
                codes[row],
                n_cells,
                0,
            )
        levels[level, _ROWS] += 1
        for side in range(2):
            leaf = leaf_of[side, row] + side * n_left
            if leaves[leaf, 0] < levels[level, _FIRST]:
                leaves[leaf, 0] = n_cells
                cells[n_cells, _LEAF], cells[n_cells, _COUNT] = leaf, 0
                for k in range(stats.shape[1]):
                    table.cell_sums[n_cells, k] = 0.0
                n_cells += 1
            cell = leaves[leaf, 0]
            cells[cell, _COUNT] += 1
            for k in range(stats.shape[1]):
                table.cell_sums[cell, k] += stats[row, k]
    levels[level + 1, _FIRST] = n_cells
    return level + 1


@kernel
def _shift(
    table: Cells, loss: Loss, blend: np.ndarray, level: int, n_left: int, left: int, right: int
) -> float:
    """Add a level `left` and `right` times to the two sides, and return the change in energy."""
    change = 0.0
    for cell in range(table.levels[level, _FIRST], table.levels[level + 1, _FIRST]):
        leaf = table.cells[cell, _LEAF]
        times = left if leaf < n_left else right
        if times != 0:
            table.leaves[leaf, _COUNT] += times * table.cells[cell, _COUNT]
            for k in range(table.leaf_sums.shape[1]):
                table.leaf_sums[leaf, k] += times * table.cell_sums[cell, k]
            energy = leaf_energy(loss, blend, table.leaf_sums, leaf, table.leaves[leaf, _COUNT])
            change += energy - table.energies[leaf]
            table.energies[leaf] = energy
    return change


@kernel
def _flip(
    table: Cells,
    loss: Loss,
    blend: np.ndarray,
    limits: SplitLimits,
    level: int,
    n_left: int,
    n: int,
) -> float:
    """Move a level to the other side, and return the score, or infinity if it is infeasible."""
    sign = 1 - 2 * table.levels[level, _LEFT]
    table.levels[level, _LEFT] += sign
    code = table.levels[level, _CODE]
    table.mask[code >> 6] ^= int64(1) << (code & 63)
    _shift(table, loss, blend, level, n_left, sign, -sign)
    score, rows_left, rows_right = limits.constant, 0, 0
    for leaf in range(n):
        count = table.leaves[leaf, _COUNT]
        score += table.energies[leaf] if count >= limits.floor else np.inf
        rows_left += count * (leaf < n_left)
        rows_right += count * (leaf >= n_left)
    return score if min(rows_left, rows_right) >= limits.min_side else np.inf


@inline
def _stump_key(table: Cells, loss: Loss, level: int, k: int, other: int) -> float:
    """Return a level's mean outcome: sorting by it is exact for two classes or one number.

    A loss without a fast path here is sorted by the mean of each statistic in turn.
    """
    cell, sums = table.levels[level, _FIRST], table.cell_sums
    if loss.code == SQUARED:
        return sums[cell, 1] / sums[cell, 0]
    if loss.code in RATE_LOSSES:
        return sums[cell, 0] / max(sums[cell, 1], TINY)
    if loss.code == REGRET or loss.code == GUARDED_REGRET:
        return (sums[cell, k] - sums[cell, other]) / table.levels[level, _ROWS]
    total = 0.0
    for j in range(sums.shape[1]):
        total += sums[cell, j]
    return sums[cell, k] / (total if loss.code in CLASS_LOSSES else table.levels[level, _ROWS])


@kernel
def _sort_levels(levels: np.ndarray, keys: np.ndarray, n_levels: int) -> None:
    """Shell-sort the levels by key: numba's own sorts allocate."""
    for level in range(n_levels):
        levels[level, _ORDER] = level
    gap = n_levels
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for i in range(gap, n_levels):
            level, j = levels[i, _ORDER], i
            while j >= gap and keys[levels[j - gap, _ORDER]] > keys[level]:
                levels[j, _ORDER] = levels[j - gap, _ORDER]
                j -= gap
            levels[j, _ORDER] = level


@kernel
def _offer(
    top_splits: TopSplits, limits: SplitLimits, mask: np.ndarray, feature: int, score: float
) -> None:
    place = offer(top_splits, limits.rank, score, limits.tolerance)
    if place >= 0:
        top_splits.splits[place, FEATURE] = feature
        for word in range(len(mask)):
            top_splits.splits[place, BITS + word] = mask[word]


@kernel
def sweep_subsets(
    table: Cells,
    top_splits: TopSplits,
    limits: SplitLimits,
    loss: Loss,
    blend: np.ndarray,
    stats: np.ndarray,
    leaf_of: np.ndarray,
    line: np.ndarray,
    codes: np.ndarray,
    feature: int,
    n_left: int,
    n: int,
) -> int:
    """Offer a feature's subsets to `top_splits`, for `n` leaves, and count the flips."""
    n_levels = _tabulate(table, line, codes, stats, leaf_of, n_left, n)
    levels, stump, flips = table.levels, n == 2, 0
    enumerated = n_levels <= limits.max_enumerated
    width = stats.shape[1] // 2 if loss.code == GUARDED_REGRET else stats.shape[1]
    several = stump and width > 2 and loss.code != SQUARED and loss.code not in RATE_LOSSES
    for ordering in range(min(width, _MAX_ORDERINGS) if several and not enumerated else 1):
        for leaf in range(n):
            table.leaves[leaf, _COUNT], table.energies[leaf] = 0, 0.0
            for k in range(stats.shape[1]):
                table.leaf_sums[leaf, k] = 0.0
        for word in range(len(table.mask)):
            table.mask[word] = 0
        preferences = not (stump or enumerated)
        for level in range(n_levels):
            levels[level, _LEFT] = 0
            _shift(table, loss, blend, level, n_left, int64(preferences), int64(1))
        if enumerated:
            for step in range(1, 1 << (n_levels - stump)):
                level = 0
                while not (step >> level) & 1:
                    level += 1
                score = _flip(table, loss, blend, limits, level, n_left, n)
                if score < top_splits.scores[limits.rank - 1]:
                    _offer(top_splits, limits, table.mask, feature, score)
            return 1 << (n_levels - stump)
        for level in range(n_levels):
            if stump:
                table.keys[level] = _stump_key(table, loss, level, ordering, (ordering + 1) % width)
            else:
                # With every row on both sides: what the level adds to the left, less the right.
                one, none = int64(1), int64(0)
                key = _shift(table, loss, blend, level, n_left, none, -one)
                key -= _shift(table, loss, blend, level, n_left, -one, none)
                _shift(table, loss, blend, level, n_left, one, one)
                table.keys[level] = key / levels[level, _ROWS]
        for level in range(n_levels * preferences):
            _shift(table, loss, blend, level, n_left, int64(-1), int64(0))
        _sort_levels(levels, table.keys, n_levels)
        best, cut = np.inf, 0
        for i in range(n_levels):
            score = _flip(table, loss, blend, limits, levels[i, _ORDER], n_left, n)
            if score < best:
                best, cut = score, i + 1
        for i in range(cut, n_levels):
            _flip(table, loss, blend, limits, levels[i, _ORDER], n_left, n)
        _offer(top_splits, limits, table.mask, feature, best)
        for level in range(n_levels if several or not stump else 0):
            score = _flip(table, loss, blend, limits, level, n_left, n)
            if score < best - limits.tolerance:
                best = score
                _offer(top_splits, limits, table.mask, feature, best)
            else:
                _flip(table, loss, blend, limits, level, n_left, n)
        flips += 5 * n_levels
    return flips
