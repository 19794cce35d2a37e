"""The hot loops: the energy of one side of a split as sorted rows join it, one at a time.

A split of the sorted rows at `b` sends `line[:b]` left. The right side is scanned downward and
then the left side upward, so sums only ever grow and nothing cancels::

    line     r0   r1   r2   r3
    side 1        1<-  2<-  3<-    totals[b] = energy of the right subtree on line[b:]
    side 0      ->1  ->2  ->3      totals[b] += energy of the left subtree on line[:b]

GENERAL serves every loss. The other forms are fast paths, which leave out a term that is the same
for all splits of the node. `choose_form` returns the form and that term.

PAIR     two sums a and b, and an energy of -(sharp |b| + smooth b^2 / a): two classes, two
         treatments, or squared error
CLASSES  Gini or error for more classes, if `loss.one_hot` says that a row changes one sum
SOFT     the same where a row's weight is spread over the classes
GENERAL  any loss, evaluated only where the feature's value changes
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel, uint32
from annealtree.engine.losses import CLASS_LOSSES, ERROR, GINI, REGRET, SQUARED, TINY, Loss
from annealtree.engine.problem import Problem
from annealtree.engine.rows import sum_rows
from annealtree.engine.working_tree import SHARP, SMOOTH, leaf_energy

PAIR, CLASSES, SOFT, GENERAL = range(4)
_A, _B, _LARGEST, _GAIN = range(4)


class Sides(NamedTuple):
    """A node's rows, each routed through both of its subtrees. Leaves are numbered from 0."""

    leaf_of: np.ndarray  # uint32 (2, n_rows)
    pair: np.ndarray  # (n_rows, 2): a and b, or the weight and the class
    sums: np.ndarray  # (n_leaves, n_stats)
    counts: np.ndarray  # (n_leaves,)
    state: np.ndarray  # (n_leaves, 4)
    stale: np.ndarray  # (2, n_leaves): a list of changed leaves, and a flag for each leaf
    totals: np.ndarray  # (n_rows + 1,)


def _pairs(problem: Problem) -> np.ndarray:
    stats, code = problem.stats, problem.loss.code
    pair = np.ones((len(stats), 2))
    if code == SQUARED:
        pair[:] = stats[:, :2]
    elif stats.shape[1] == 2:
        pair[:, 1] = stats[:, 1] - stats[:, 0]
        if code != REGRET:
            pair[:, 0] = stats[:, 0] + stats[:, 1]
    elif code in CLASS_LOSSES:
        pair[:, 0], pair[:, 1] = stats.sum(axis=1), stats.argmax(axis=1)
    return pair


def new_sides(problem: Problem, n_leaves: int) -> Sides:
    """Allocate the scans' arrays, for this problem's statistics alone."""
    n_rows, n_stats = problem.stats.shape
    return Sides(
        np.zeros((2, n_rows), dtype=np.uint32),
        _pairs(problem),
        np.zeros((n_leaves, n_stats)),
        np.zeros(n_leaves, dtype=np.int64),
        np.zeros((n_leaves, 4)),
        np.zeros((2, n_leaves), dtype=np.int64),
        np.zeros(n_rows + 1),
    )


@inline
def is_labelled(problem: Problem) -> bool:
    """Say whether `pair` holds each row's weight and class, which are then all of its sums."""
    return problem.loss.one_hot and problem.stats.shape[1] > 2


@kernel
def sum_leaf(problem: Problem, sides: Sides, rows: np.ndarray, out: np.ndarray) -> None:
    """Do as `sum_rows` does, but at a cost that does not grow with the number of classes."""
    if not is_labelled(problem):
        sum_rows(problem.stats, rows, out)
        return
    for k in range(len(out)):
        out[k] = 0.0
    for row in rows:
        out[uint32(sides.pair[row, 1])] += sides.pair[row, 0]


@inline
def choose_form(
    loss: Loss, blend: np.ndarray, stats: np.ndarray, rows: np.ndarray, pair: np.ndarray
) -> tuple[int, float, float, float]:
    """Return the form, its two coefficients and the term that it leaves out."""
    sharp, smooth = (0.0, 1.0) if loss.code == GINI else (blend[SHARP], blend[SMOOTH])
    constant = 0.0
    if loss.code == SQUARED:
        for row in rows:
            constant += stats[row, 2]
        return PAIR, 0.0, 1.0, constant
    if loss.code == REGRET and stats.shape[1] == 2:
        for row in rows:
            constant += stats[row, 0] + stats[row, 1]
        return PAIR, sharp / 2, smooth / 2, constant * sharp / 2
    if loss.code != GINI and loss.code != ERROR:
        return GENERAL, 0.0, 0.0, 0.0
    for row in rows:
        constant += pair[row, 0]
    if stats.shape[1] == 2:
        return PAIR, sharp / 2, smooth / 2, constant * (sharp + smooth) / 2
    return CLASSES if loss.one_hot else SOFT, sharp, smooth, constant * (sharp + smooth)


@inline
def _at(side: int, i: int, length: int) -> int:
    """Return the place in the line of the i-th row to join a side."""
    return uint32(length - 1 - i if side else i)


@inline
def _before(line: np.ndarray, side: int, first: int) -> slice:
    """Return the part of a line that joins a side before its `first` row does."""
    start = len(line) - first + 1 if side else 0
    return slice(start, start + first - 1)


@inline
def _note(totals: np.ndarray, side: int, place: int, energy: float) -> None:
    """Record a side's energy once the row at `place` has joined it."""
    if side:
        totals[place] = energy
    else:
        totals[uint32(place + 1)] += energy


@inline
def rows_needed(sides: Sides, line: np.ndarray, side: int, n_leaves: int, floor: int) -> int:
    """Return how many rows a side must take for each of its leaves to have `floor`."""
    if n_leaves == 1 or floor == 0:
        return floor
    for leaf in range(n_leaves):
        sides.counts[leaf] = 0
    short = n_leaves
    for i in range(len(line)):
        leaf = sides.leaf_of[side, line[_at(side, i, len(line))]]
        sides.counts[leaf] += 1
        short -= sides.counts[leaf] == floor
        if short == 0:
            return i + 1
    return len(line)


@inline
def scan_pair(
    sides: Sides,
    line: np.ndarray,
    side: int,
    n_leaves: int,
    steps: int,
    first: int,
    sharp: float,
    smooth: float,
) -> None:
    """Fill `totals` under the PAIR form, for when from `first` to `steps` rows have joined."""
    pair, state, totals, leaf_of = sides.pair, sides.state, sides.totals, sides.leaf_of[side]
    if n_leaves == 1:
        a = b = 0.0
        for i in range(steps):
            j = _at(side, i, len(line))
            a += pair[line[j], 0]
            b += pair[line[j], 1]
            if i + 1 >= first:
                _note(totals, side, j, -sharp * abs(b) - smooth * b * b / a)
        return
    for leaf in range(n_leaves):
        state[leaf, _A] = state[leaf, _B] = 0.0
    for row in line[_before(line, side, first)]:
        state[leaf_of[row], _A] += pair[row, 0]
        state[leaf_of[row], _B] += pair[row, 1]
    total = 0.0
    for leaf in range(n_leaves):
        a, b = max(state[leaf, _A], TINY), state[leaf, _B]
        state[leaf, _GAIN] = sharp * abs(b) + smooth * b * b / a
        total -= state[leaf, _GAIN]
    for i in range(first - 1, steps):
        j = _at(side, i, len(line))
        row = line[j]
        leaf = leaf_of[row]
        a, b = state[leaf, _A] + pair[row, 0], state[leaf, _B] + pair[row, 1]
        gain = sharp * abs(b) + smooth * b * b / a
        total += state[leaf, _GAIN] - gain
        state[leaf, _A], state[leaf, _B], state[leaf, _GAIN] = a, b, gain
        _note(totals, side, j, total)


@inline
def scan_classes(
    sides: Sides,
    line: np.ndarray,
    side: int,
    n_leaves: int,
    steps: int,
    first: int,
    sharp: float,
    smooth: float,
) -> None:
    """As `scan_pair`, under the CLASSES form: a is the weight, b the sum of squares."""
    pair, state, totals, leaf_of = sides.pair, sides.state, sides.totals, sides.leaf_of[side]
    sums = sides.sums
    for leaf in range(n_leaves):
        for k in range(sums.shape[1]):
            sums[leaf, k] = 0.0
    for row in line[_before(line, side, first)]:
        sums[leaf_of[row], uint32(pair[row, 1])] += pair[row, 0]
    total = 0.0
    for leaf in range(n_leaves):
        a = b = largest = 0.0
        for k in range(sums.shape[1]):
            a, b, largest = a + sums[leaf, k], b + sums[leaf, k] ** 2, max(largest, sums[leaf, k])
        state[leaf, _A], state[leaf, _B], state[leaf, _LARGEST] = a, b, largest
        state[leaf, _GAIN] = sharp * largest + smooth * b / max(a, TINY)
        total -= state[leaf, _GAIN]
    for i in range(first - 1, steps):
        j = _at(side, i, len(line))
        row = line[j]
        leaf, weight, label = leaf_of[row], pair[row, 0], uint32(pair[row, 1])
        before = sums[leaf, label]
        after = before + weight
        a, b = state[leaf, _A] + weight, state[leaf, _B] + weight * (before + after)
        largest = max(state[leaf, _LARGEST], after)
        gain = sharp * largest + smooth * b / a
        total += state[leaf, _GAIN] - gain
        sums[leaf, label] = after
        state[leaf, _A], state[leaf, _B] = a, b
        state[leaf, _LARGEST], state[leaf, _GAIN] = largest, gain
        _note(totals, side, j, total)


@inline
def _sum_first(
    sides: Sides, line: np.ndarray, side: int, n_leaves: int, first: int, stats: np.ndarray
) -> int:
    """Sum the rows before the `first`, if the side is one leaf, and say how many were summed."""
    if n_leaves > 1:
        return 0
    sum_rows(stats, line[_before(line, side, first)], sides.sums[0])
    return first - 1


@inline
def scan_soft(
    sides: Sides,
    line: np.ndarray,
    side: int,
    n_leaves: int,
    steps: int,
    first: int,
    sharp: float,
    smooth: float,
    stats: np.ndarray,
) -> None:
    """As `scan_classes`, under the SOFT form, in which a row changes every sum of its leaf."""
    state, sums, totals, leaf_of = sides.state, sides.sums, sides.totals, sides.leaf_of[side]
    for leaf in range(n_leaves):
        state[leaf, _GAIN] = 0.0
        for k in range(sums.shape[1]):
            sums[leaf, k] = 0.0
    total, n_summed = 0.0, _sum_first(sides, line, side, n_leaves, first, stats)
    for i in range(n_summed, steps):
        j = _at(side, i, len(line))
        row = line[j]
        leaf = leaf_of[row]
        weight = squares = largest = 0.0
        for k in range(sums.shape[1]):
            after = sums[leaf, k] + stats[row, k]
            sums[leaf, k] = after
            weight, squares, largest = weight + after, squares + after * after, max(largest, after)
        gain = sharp * largest + smooth * squares / max(weight, TINY)
        total += state[leaf, _GAIN] - gain
        state[leaf, _GAIN] = gain
        _note(totals, side, j, total)


@inline
def scan_general(
    sides: Sides,
    line: np.ndarray,
    side: int,
    n_leaves: int,
    steps: int,
    first: int,
    codes: np.ndarray,
    stats: np.ndarray,
    loss: Loss,
    blend: np.ndarray,
) -> None:
    """As `scan_pair`, for any loss. Totals inside a tie are infinite."""
    state, sums, counts, stale = sides.state, sides.sums, sides.counts, sides.stale
    totals, leaf_of = sides.totals, sides.leaf_of[side]
    for leaf in range(n_leaves):
        state[leaf, _GAIN], counts[leaf], stale[1, leaf] = 0.0, 0, 0
        for k in range(sums.shape[1]):
            sums[leaf, k] = 0.0
    total, n_stale = 0.0, 0
    counts[0] = n_summed = _sum_first(sides, line, side, n_leaves, first, stats)
    for i in range(n_summed, steps):
        j = _at(side, i, len(line))
        row = line[j]
        leaf = leaf_of[row]
        for k in range(sums.shape[1]):
            sums[leaf, k] += stats[row, k]
        counts[leaf] += 1
        stale[0, uint32(n_stale)] = leaf
        n_stale += 1 - stale[1, leaf]
        stale[1, leaf] = 1
        if i + 1 < first or codes[row] == codes[line[_at(side, i + 1, len(line))]]:
            _note(totals, side, j, np.inf)
            continue
        for s in range(n_stale):
            changed = uint32(stale[0, s])
            energy = leaf_energy(loss, blend, sums, changed, counts[changed])
            total += energy - state[changed, _GAIN]
            state[changed, _GAIN], stale[1, changed] = energy, 0
        _note(totals, side, j, total)
        n_stale = 0
