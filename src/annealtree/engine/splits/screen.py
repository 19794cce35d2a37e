"""The screen: a cheap guess at the few features, and the stretch of each, worth an exact scan.

A row adds to one bin of each feature: a cycle or two a feature, where an exact scan takes thirty.
All thresholds between a feature's bins are then scored at once, one in each lane of a vector.
The scores only choose what to scan, so they are in single precision.

A stump is scored from the binned sums. A split above other splits is scored with every leaf's
prediction held fixed, so that a row has one number: what it costs on the left less on the right
(as in Carreira-Perpinan and Tavallali's tree alternating optimisation).
"""

from typing import Any, NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, kernel, uint32
from annealtree.engine.compiling.simd import (
    LANES,
    half_words,
    highest,
    if_below,
    larger,
    last,
    load,
    log,
    running,
    singles,
    store,
)
from annealtree.engine.losses import DEVIANCE, ERROR, GINI, TWEEDIE
from annealtree.engine.nodes import FEATURE, LEAF, SIZE
from annealtree.engine.problem import Problem
from annealtree.engine.splits.bins import Bins
from annealtree.engine.splits.scan import Sides, is_labelled
from annealtree.engine.working_tree import (
    COUNT,
    SHARP,
    SMOOTH,
    WorkingTree,
    is_flat,
    leaf_energy,
)

_BLOCK = 64  # columns are summed this many at a time, so that their sums stay in the cache
_STEP = 0.01  # of a finite difference, in rows
_SMALL = 1e-9
_N_PASSED = 2
# A feature passes with this share of the best stump's gain, or of the gain of the split in place.
_STUMP_BAR, _ROUTE_BAR = 0.8, 0.7
_STRETCH_BAR = 0.75  # likewise for a threshold, of its feature's gain


class Screen(NamedTuple):
    """One thread's scratch."""

    bins: Bins
    sums: np.ndarray  # int64: the bins of each word of each column of a block, end to end
    curves: np.ndarray  # float32: the gain of a threshold after each bin of each column
    slopes: np.ndarray  # (n_leaves, n_stats + 1): of the energy, by each sum and by the count
    gains: np.ndarray  # (n_features,)
    column: np.ndarray  # (n_features,): a feature's column, or -1 if it has none or two
    chosen: np.ndarray  # (n_features, 3): a feature, and the ends of a stretch of its order


def new_screen(problem: Problem, bins: Bins, n_leaves: int) -> Screen:
    """Allocate the screen's arrays."""
    n_features, n_columns = len(problem.columns.codes), len(bins.feature)
    n_owned = np.bincount(bins.feature, minlength=n_features)
    return Screen(
        bins,
        np.zeros(min(n_columns, _BLOCK) * ((len(bins.unit) + 1) // 2) * LANES, dtype=np.int64),
        np.zeros(n_columns * LANES, dtype=np.float32),
        np.zeros((n_leaves, problem.stats.shape[1] + 1)),
        np.zeros(n_features),
        np.where(n_owned == 1, n_owned.cumsum() - 1, -1),
        np.zeros((n_features, 3), dtype=np.int64),
    )


@inline
def _add(
    sums: np.ndarray,
    cell: np.ndarray,
    row: int,
    first: int,
    end: int,
    at: int,
    step: int,
    amount: Any,
) -> None:
    """Add an amount to a row's bin in some columns, whose sums are `step` apart from `at` on."""
    # With the JIT off, a sum with a byte would be a byte.
    for column in range(first, end - 1, 2):  # the compiler unrolls no loop
        sums[np.uint64(at + int64(cell[row, np.uint64(column)]))] += amount
        sums[np.uint64(at + step + int64(cell[row, np.uint64(column + 1)]))] += amount
        at += 2 * step
    if (end - first) & 1:
        sums[np.uint64(at + int64(cell[row, np.uint64(end - 1)]))] += amount


@inline
def _left_sums(screen: Screen, start: int, number: int) -> np.ndarray:
    """Return a number's sum on the left of each threshold of the column whose sums start here."""
    whole = half_words(screen.sums, start + (number >> 1) * LANES, number & 1)
    return running(whole) * singles(screen.bins.unit[number])


@inline
def _box_cox(x: np.ndarray, exponent: float) -> np.ndarray:
    """Do as `box_cox` does: by a series at the 64th root of x, which is then squared six times."""
    root, q = log(x) * singles(1 / 64), singles(exponent)
    value = root + root * root * q * (singles(1 / 2) + root * q * singles(1 / 6))
    for _ in range(6):
        value = value * (singles(2.0) + q * value)
    return value


@inline
def _stump_curve(problem: Problem, working: WorkingTree, screen: Screen, start: int) -> np.ndarray:
    """Return what a stump gains at each threshold of one column."""
    first, n_numbers = screen.bins.weight_at + 1, len(screen.bins.unit)
    zero, small = singles(0.0), singles(_SMALL)
    counts = half_words(screen.sums, start, 0)
    counted = screen.bins.word.shape[1] > 1 or n_numbers == 2  # or else the classes sum to it
    for number in range(1, 0 if counted else n_numbers):
        counts = counts + half_words(screen.sums, start + (number >> 1) * LANES, number & 1)
    counts = running(counts)
    weights = _left_sums(screen, start, 1) if first > 1 else counts
    weight = last(weights) + small
    on_left, on_right = larger(weights, small), larger(weight - weights, small)
    squares, most_left, most_right = zero, singles(-np.inf), singles(-np.inf)
    left = right = zero
    for number in range(first, n_numbers):
        left = _left_sums(screen, start, number)
        right = last(left) - left
        surplus = left - last(left) * (weights / weight)
        squares = squares + surplus * surplus
        most_left, most_right = larger(most_left, left), larger(most_right, right)
    if problem.loss.code == DEVIANCE:
        rate = (last(left) + small) / weight
        gain = left * log((left + small) / (rate * on_left))
        gain = gain + right * log((larger(right, zero) + small) / (rate * on_right))
    elif problem.loss.code == TWEEDIE:  # but for a factor that the node's columns share
        rate, exponent = (last(left) + small) / weight, 2 - problem.loss.power
        gain = zero - on_left * _box_cox((left + small) / (rate * on_left), exponent)
        right = larger(right, zero) + small
        gain = gain - on_right * _box_cox(right / (rate * on_right), exponent)
    else:
        gain = squares * weight / (on_left * on_right)
        if n_numbers == first + 1:  # the one outcome stands for its mirror image too
            gain = gain + gain
            most_left, most_right = larger(left, zero - left), larger(right, zero - right)
        if is_flat(problem.loss):
            sharp = singles(working.blend[SHARP]) * (most_left + most_right - last(most_left))
            gain = sharp + singles(working.blend[SMOOTH]) * gain
    least = singles(problem.min_leaf)
    return if_below(counts, least, zero, if_below(last(counts) - counts, least, zero, gain))


@inline
def _score_stumps(problem: Problem, working: WorkingTree, screen: Screen, rows: np.ndarray) -> None:
    bins, sums = screen.bins, screen.sums
    stride = ((len(bins.unit) + 1) >> 1) * LANES
    for first in range(0, len(bins.feature), _BLOCK):
        end = min(first + _BLOCK, len(bins.feature))
        for cell in range((end - first) * stride):
            sums[cell] = 0
        for term in range(bins.word.shape[1]):
            for row in rows:
                start, amount = int64(bins.word[row, term]) * LANES, bins.amount[row, term]
                _add(sums, bins.cell, row, first, end, start, stride, amount)
        for column in range(first, end):
            curve = _stump_curve(problem, working, screen, (column - first) * stride)
            store(screen.curves, column * LANES, curve)


@inline
def _find_slopes(
    problem: Problem, working: WorkingTree, placed: np.ndarray, slopes: np.ndarray, top: int
) -> None:
    """Work out what each statistic costs in each leaf of a placed subtree."""
    loss, blend, sums, n_stats = problem.loss, working.blend, working.sums, problem.stats.shape[1]
    leaf = 0
    for node in range(top, top + working.nodes[top, SIZE]):
        if working.nodes[node, FEATURE] != LEAF:
            continue
        count = working.info[node, COUNT]
        for k in range(n_stats):
            sums[0, k] = placed[node, k]
        if loss.code == GINI or loss.code == ERROR:  # differences would cost n_stats squared
            sharp, smooth = (0.0, 1.0) if loss.code == GINI else (blend[SHARP], blend[SMOOTH])
            total, squares, largest = _SMALL, 0.0, 0.0
            for value in sums[0]:
                total, squares = total + value, squares + value * value
                largest = max(largest, value)
            for k in range(n_stats):
                impurity = 1.0 + (squares / total - 2.0 * sums[0, k]) / total
                slopes[leaf, k] = sharp * (sums[0, k] < largest) + smooth * impurity
        else:
            energy = leaf_energy(loss, blend, sums, 0, count)
            for k in range(n_stats):
                sums[0, k] += _STEP
                slopes[leaf, k] = (leaf_energy(loss, blend, sums, 0, count) - energy) / _STEP
                sums[0, k] -= _STEP
            slopes[leaf, n_stats] = leaf_energy(loss, blend, sums, 0, count + 1) - energy
        leaf += 1


@inline
def _score_routes(
    problem: Problem,
    working: WorkingTree,
    screen: Screen,
    sides: Sides,
    node: int,
    rows: np.ndarray,
    n_left: int,
) -> float:
    """Score each threshold by its gain over one subtree alone, and return the split's own gain."""
    bins, curves, slopes, stats = screen.bins, screen.curves, screen.slopes, problem.stats
    extras = sides.totals
    first_right, n_stats = (working.nodes[node + 1, SIZE] + 1) >> 1, stats.shape[1]
    labelled = is_labelled(problem)
    all_left = current = 0.0
    for i in range(len(rows)):
        row = rows[i]
        left, right = sides.leaf_of[0, row], uint32(first_right + sides.leaf_of[1, row])
        if labelled:
            label = uint32(sides.pair[row, 1])
            extra = sides.pair[row, 0] * (slopes[left, label] - slopes[right, label])
        else:
            extra = slopes[left, uint32(n_stats)] - slopes[right, uint32(n_stats)]
            for k in range(n_stats):
                extra += stats[row, k] * (slopes[left, k] - slopes[right, k])
        extras[i] = extra
        all_left += extra
        current += extra if i < n_left else 0.0
    for cell in range(len(curves)):
        curves[cell] = 0.0
    for first in range(0, len(bins.feature), _BLOCK):
        end = min(first + _BLOCK, len(bins.feature))
        for i in range(len(rows)):
            _add(
                curves, bins.cell, rows[i], first, end, first * LANES, LANES, np.float32(extras[i])
            )
    alone = min(0.0, all_left)
    for cell in range(0, len(curves), LANES):
        store(curves, cell, singles(alone) - running(load(curves, cell)))
    return alone - current


@inline
def _choose(screen: Screen, place: int, feature: int, bar: float) -> None:
    """List a feature, with the bins on both sides of its thresholds that gain more than `bar`."""
    column, first, end = screen.column[feature], 0, len(screen.bins.cell)
    if column >= 0 and bar > 0.0:
        low, high, curve = 0, LANES - 2, screen.curves[column * LANES :]
        while low < high and curve[uint32(low)] < bar:
            low += 1
        while low < high and curve[uint32(high)] < bar:
            high -= 1
        first, end = screen.bins.starts[column, low], screen.bins.starts[column, high + 2]
    screen.chosen[place, 0], screen.chosen[place, 1], screen.chosen[place, 2] = feature, first, end
    screen.gains[feature] = -np.inf


@kernel
def screen_features(
    problem: Problem,
    working: WorkingTree,
    screen: Screen,
    sides: Sides,
    placed: np.ndarray,
    node: int,
    rows: np.ndarray,
    stride: int,
) -> tuple[int, float]:
    """List what to scan at a placed node in `chosen`. Return how many, and its split's own gain.

    Categorical features are always listed. Above other splits, `placed` has the leaves' sums, and
    `rows` are every `stride`-th of the node's, routed. If that is all, the node is small, and its
    own feature is listed too.
    """
    gains, own = screen.gains, LEAF
    if working.nodes[node, SIZE] <= 3:
        _score_stumps(problem, working, screen, rows)
        current = np.inf
    else:
        own = working.nodes[node, FEATURE]
        _find_slopes(problem, working, placed, screen.slopes, node)
        n_left = (working.info[node + 1, COUNT] + stride - 1) // stride
        current = _score_routes(problem, working, screen, sides, node, rows, n_left)
    for feature in range(len(gains)):
        gains[feature] = 0.0
    best = 0.0
    for column in range(len(screen.bins.feature)):
        gain, feature = highest(load(screen.curves, column * LANES)), screen.bins.feature[column]
        gains[uint32(feature)], best = max(gains[uint32(feature)], gain), max(best, gain)
    bar = _STUMP_BAR * best - problem.tolerance if own == LEAF else _ROUTE_BAR * current
    n_chosen = 0
    for feature in range(len(gains)):
        if feature == own and stride > 1 and gains[feature] <= current:
            gains[feature] = -np.inf  # a slide has tried the thresholds nearby
        if (feature == own and stride == 1) or problem.columns.categorical[feature]:
            _choose(screen, n_chosen, feature, _STRETCH_BAR * min(current, gains[feature]))
            n_chosen += 1
    for _ in range(_N_PASSED):
        top = 0
        for feature in range(len(gains)):
            top = feature if gains[feature] > gains[uint32(top)] else top
        if not gains[top] > bar:
            break
        _choose(screen, n_chosen, top, _STRETCH_BAR * min(current, gains[top]))
        n_chosen += 1
    return n_chosen, current
