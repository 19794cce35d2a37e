"""Open a subproblem from the class counts of every pair of splits, as MurTree and STreeD do.

This is a fast path for the error loss with few splits. `bisection` serves every other problem.
"""

import numpy as np

from annealtree.engine.compiling.jit import kernel
from annealtree.engine.compiling.simd import LANES, if_below, larger, load, shorts, store
from annealtree.search.exact.arrays import Points, Scratch, SplitPairs, Stack

# Rows of `SplitPairs.results`. The first two kinds count rows that are classified correctly.
_BY_LEAF, _BY_STUMP, _FLOOR, _MASS = 0, 2, 4, 5


@kernel
def _count(points: Points, split_pairs: SplitPairs, scratch: Scratch) -> None:
    counts, offsets = split_pairs.counts, split_pairs.offsets
    n_classes, n_rows, width = counts.shape
    n = scratch.counters[0].n_members
    for at in range(0, counts.size, LANES):
        store(counts, at, shorts(0))
    for block in range(0, width, LANES):
        floor = mass = shorts(0)
        for i in range(n):
            point = scratch.members[i]
            member = load(split_pairs.member, point * width + block)
            floor = floor + member * shorts(points.amounts[point].floor)
            mass = mass + member * shorts(points.amounts[point].mass)
            rows = member * shorts(abs(points.weights[point]))
            base = points.label[point] * n_rows * width + block
            for j in range(split_pairs.starts[point], split_pairs.starts[point + np.uint32(1)]):
                at = base + offsets[j]
                store(counts, at, load(counts, at) + rows)
        store(split_pairs.results, _FLOOR * width + block, floor)
        store(split_pairs.results, _MASS * width + block, mass)
    per_point = 2 * len(offsets) // len(points.label) + 10
    scratch.counters[0].work += width // LANES * (n * per_point + 20 * n_classes * n_rows)


@kernel
def _score(
    points: Points, split_pairs: SplitPairs, scratch: Scratch, overlap: np.ndarray, level: int
) -> None:
    """Find how many rows a leaf and the best stump get right on each side of each split."""
    counts, results = split_pairs.counts, split_pairs.results
    n_classes, n_rows, width = counts.shape
    last, zero, least = n_rows - 1, shorts(0), shorts(points.min_leaf)
    n = 0.0
    for k in range(n_classes):
        n += scratch.sums[0, k]
    for block in range(0, width, LANES):
        in_left = left = right = zero
        for k in range(n_classes):
            inside = load(counts, (k * n_rows + last) * width + block)
            in_left = in_left + inside
            left, right = larger(left, inside), larger(right, shorts(scratch.sums[0, k]) - inside)
        store(results, _BY_LEAF * width + block, left)
        store(results, (_BY_LEAF + 1) * width + block, right)
        store(overlap, (level * n_rows + last) * width + block, in_left)
        for j in range(last):
            yes_yes = yes_no = no_yes = no_no = shared = zero
            size = 0
            for k in range(n_classes):
                both = load(counts, (k * n_rows + j) * width + block)
                only_first = load(counts, (k * n_rows + last) * width + block) - both
                second = counts[k, last, j]
                size += second
                shared = shared + both
                yes_yes, yes_no = larger(yes_yes, both), larger(yes_no, only_first)
                no_yes = larger(no_yes, shorts(second) - both)
                no_no = larger(no_no, shorts(scratch.sums[0, k]) - shorts(second) - only_first)
            store(overlap, (level * n_rows + j) * width + block, shared)
            on_left, on_right = yes_yes + yes_no, no_yes + no_no
            if points.constrained:
                rest = shorts(size) - shared
                on_left = if_below(shared, least, zero, on_left)
                on_left = if_below(in_left - shared, least, zero, on_left)
                on_right = if_below(rest, least, zero, on_right)
                on_right = if_below(shorts(n) - in_left - rest, least, zero, on_right)
            left, right = larger(left, on_left), larger(right, on_right)
        store(results, _BY_STUMP * width + block, left)
        store(results, (_BY_STUMP + 1) * width + block, right)


@kernel
def open_by_pairs(
    points: Points, split_pairs: SplitPairs, stack: Stack, scratch: Scratch, level: int
) -> None:
    """Solve to depth 2, and queue the splits that could do better, the most promising first."""
    _count(points, split_pairs, scratch)
    _score(points, split_pairs, scratch, stack.overlap, level)
    frame, splits, queue = stack.frames[level], stack.splits[level], stack.queue[level]
    results, n, floor, mass = split_pairs.results, frame.rows, frame.floor, frame.mass
    penalty, n_splits = points.penalty, len(split_pairs.splits)
    deeper = 2 * penalty if frame.depth > 2 else np.inf
    best, least, budget = frame.best, np.inf, frame.budget
    kept = 0
    for j in range(n_splits):
        size = stack.overlap[level, n_splits, j]
        if min(size, n - size) < points.min_leaf:
            continue
        if min(results[_MASS, j], mass - results[_MASS, j]) <= penalty:
            continue
        perfect = float(size - results[_FLOOR, j])
        split, low, high = splits[kept], penalty, penalty
        for side in range(2):
            right = max(results[_BY_LEAF + side, j], results[_BY_STUMP + side, j] - penalty)
            cost = perfect - right
            split.low[side], split.loose[side], split.high[side] = min(cost, deeper), 0.0, cost
            low, high = low + min(cost, deeper), high + cost
            perfect = n - floor - perfect
        if high < best - points.tolerance:
            best, frame.best_split = high, split_pairs.splits[j]
        if low >= min(best, budget) - points.tolerance:
            least = min(least, low)
            continue
        split.name, place = j, kept
        while place:
            other = queue[place - 1].first
            if penalty + splits[other].high[0] + splits[other].high[1] <= high:
                break
            queue[place].first = queue[place].last = other
            place -= 1
        queue[place].first = queue[place].last = kept
        queue[kept].before = queue[kept].after = -1
        kept += 1
    frame.best, frame.least = best, least
    frame.n_splits = frame.tail = kept
    frame.reach = frame.depth


@kernel
def bound_similar(stack: Stack, level: int, row: int) -> None:
    """Pass a solved split's bounds to the others: removing a row saves one error at most."""
    frame, splits, overlap = stack.frames[level], stack.splits[level], stack.overlap
    n, last, solved = frame.rows, overlap.shape[1] - 1, splits[row].name
    size = overlap[level, last, solved]
    # Each side's bound, less its size: adding the rows that it shares with a set bounds that set.
    left, right = splits[row].low[0] - size, splits[row].low[1] - (n - size)
    for other in range(frame.n_splits):
        j, low = splits[other].name, splits[other].low
        both = overlap[level, solved, j]
        rest = overlap[level, last, j] - both
        low[0] = max(low[0], left + both, right + rest)
        low[1] = max(low[1], left + size - both, right + n - size - rest)
