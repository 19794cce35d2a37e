"""The best stump on both sides of 32 splits at once, in one pass along each ordering.

Each split has one SIMD lane. Both kernels read `Scratch.goes_left` and fill `Scratch.losses`, where
each row named below is for the left side and the next row is for the right. LEAF_LOSS is the loss
of one leaf, and STUMP_LOSS that of the best two. The LOOSE rows are the same without the minimum
leaf size and treatment count. `_PART` is scratch space for the two leaves of the stump being tried.
"""

import math
from typing import Any

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel
from annealtree.engine.compiling.simd import (
    LANES,
    doubles,
    if_below,
    larger,
    load,
    log,
    shorts,
    smaller,
    store,
)
from annealtree.engine.leaf_loss import leaf_loss
from annealtree.engine.losses import (
    DEVIANCE,
    ENTROPY,
    ERROR,
    GINI,
    GUARDED_REGRET,
    REGRET,
    SQUARED,
    TINY,
    Loss,
)
from annealtree.search.exact.arrays import Points, Scratch

LEAF_LOSS, STUMP_LOSS, _PART, LOOSE_LEAF_LOSS, LOOSE_STUMP_LOSS = range(0, 10, 2)
# The losses that `_vector_losses` knows. Any other is scored one lane at a time.
_VECTORISED = (GINI, ENTROPY, ERROR, SQUARED, DEVIANCE, REGRET, GUARDED_REGRET)


@kernel
def count_stumps(points: Points, scratch: Scratch) -> None:
    """Count errors, in constant time a point however many classes there are.

    Along an ordering, `seen[k]` counts class k, and `lead` is the most that one class had at a cut:
    what the first leaf gets right. `score[k]` is the most that a stump gets right so far if its
    second leaf predicts k. As `lead` never falls, `score[k]` need only catch up at class k.
    """
    n, n_classes = scratch.counters[0].n_members, points.stats.shape[1]
    counts, goes_left, sequence = scratch.counts, scratch.goes_left, scratch.sequence
    zero = shorts(0)
    weights = points.weights
    for k in range(2 * n_classes):
        store(counts, k * LANES, zero)
    for i in range(n):
        point = scratch.members[i]
        weight, left = shorts(abs(weights[point])), load(goes_left, point * LANES)
        store(goes_left, point * LANES, left * shorts(weights[point]))
        left = left * weight
        at = points.label[point] * 2 * LANES
        store(counts, at, load(counts, at) + left)
        store(counts, at + LANES, load(counts, at + LANES) + weight - left)
    all_left = all_right = best_left = best_right = zero
    for k in range(n_classes):
        left, right = load(counts, 2 * k * LANES), load(counts, (2 * k + 1) * LANES)
        all_left, all_right = all_left + left, all_right + right
        best_left, best_right = larger(best_left, left), larger(best_right, right)
    store(scratch.losses, LEAF_LOSS * LANES, doubles(all_left - best_left))
    store(scratch.losses, (LEAF_LOSS + 1) * LANES, doubles(all_right - best_right))

    if n_classes == 2:
        # Two classes need only the extremes of one running difference, which fit in registers.
        low_left = high_left = low_right = high_right = zero
        for ordering in range(scratch.counters[0].n_orderings):
            left = both = zero
            for i in range(scratch.cuts[ordering, 1]):
                item = sequence[ordering, i]
                left = left + load(goes_left, (item >> 32) * LANES)
                both = both + shorts(weights[np.uint64(item >> 32)])
                if item & 1:
                    right = both - left
                    low_left, high_left = smaller(low_left, left), larger(high_left, left)
                    low_right, high_right = smaller(low_right, right), larger(high_right, right)
        best_left = larger(load(counts, 0) + high_left, load(counts, 2 * LANES) - low_left)
        best_right = larger(load(counts, LANES) + high_right, load(counts, 3 * LANES) - low_right)
    else:
        for ordering in range(scratch.counters[0].n_orderings):
            for k in range(4 * n_classes):
                store(counts, k * LANES, zero)
            most_left = most_right = lead_left = lead_right = zero
            for i in range(n):
                item = sequence[ordering, i]
                left = load(goes_left, (item >> 32) * LANES)
                right = shorts(weights[np.uint64(item >> 32)]) - left
                seen = (item & 0xFFFFFFFE) * 2 * LANES
                score = seen + 2 * LANES
                seen_left = load(counts, seen) + left
                seen_right = load(counts, seen + LANES) + right
                store(counts, seen, seen_left)
                store(counts, seen + LANES, seen_right)
                store(counts, score, larger(load(counts, score), lead_left) + left)
                store(
                    counts, score + LANES, larger(load(counts, score + LANES), lead_right) + right
                )
                most_left, most_right = larger(most_left, seen_left), larger(most_right, seen_right)
                if item & 1:
                    lead_left, lead_right = most_left, most_right
            for k in range(n_classes):
                best_left = larger(best_left, load(counts, (4 * k + 2) * LANES))
                best_right = larger(best_right, load(counts, (4 * k + 3) * LANES))
    store(scratch.losses, STUMP_LOSS * LANES, doubles(all_left - best_left))
    store(scratch.losses, (STUMP_LOSS + 1) * LANES, doubles(all_right - best_right))
    for row in range(_PART):
        value = load(scratch.losses, row * LANES)
        store(scratch.losses, (LOOSE_LEAF_LOSS + row) * LANES, value)


@kernel
def _vector_losses(
    loss: Loss, min_leaf: float, sums: np.ndarray, upper: Any, lower: Any, out: np.ndarray, to: Any
) -> None:
    """Do the work of `_leaf_losses` in all lanes at once. This is the fast path."""
    width = len(sums) // 5 - 1
    zero, tiny = doubles(0.0), doubles(TINY)
    first = load(sums, upper) - load(sums, lower)
    if loss.code == SQUARED or loss.code == DEVIANCE:
        second = load(sums, upper + LANES) - load(sums, lower + LANES)
        if loss.code == SQUARED:
            explained = second * second / larger(first, tiny)
        else:
            explained = first * log(larger(first / larger(second, doubles(1e-290)), tiny))
        third = load(sums, upper + 2 * LANES) - load(sums, lower + 2 * LANES)
        loose = value = larger(third - explained, zero)
    elif loss.code == GUARDED_REGRET:
        loose = value = doubles(loss.forbidden)
        half = width // 2 * LANES
        for at in range(0, half, LANES):
            regret = load(sums, upper + at) - load(sums, lower + at)
            received = load(sums, upper + half + at) - load(sums, lower + half + at)
            loose = smaller(loose, regret)
            value = if_below(received, doubles(loss.min_count), value, smaller(value, regret))
    elif loss.code == REGRET:
        value = first
        for at in range(LANES, width * LANES, LANES):
            value = smaller(value, load(sums, upper + at) - load(sums, lower + at))
        loose = value
    else:
        total = other = zero
        for at in range(0, width * LANES, LANES):
            weight = load(sums, upper + at) - load(sums, lower + at)
            total = total + weight
            other = larger(other, weight) if loss.code == ERROR else other + weight * weight
        if loss.code == ENTROPY:
            value, total = zero, larger(total, doubles(1e-290))
            for at in range(0, width * LANES, LANES):
                weight = load(sums, upper + at) - load(sums, lower + at)
                value = value - weight * log(larger(weight / total, tiny))
            value = value * doubles(1 / math.log(max(width, 2)))
        elif loss.code == GINI:
            value = total - other / larger(total, tiny)
        else:  # ERROR
            value = total - other
        loose = value = larger(value, zero)
    rows = load(sums, upper + width * LANES) - load(sums, lower + width * LANES)
    store(out, to, if_below(rows, doubles(min_leaf), doubles(np.inf), value))
    # Rounding can leave an empty leaf with sums that are not 0, but its count of rows is exact.
    store(out, to + LOOSE_LEAF_LOSS * LANES, if_below(rows, doubles(1.0), zero, loose))


@kernel
def _scalar_losses(points: Points, scratch: Scratch, upper: int, lower: int, to: int) -> None:
    """Do the work of `_leaf_losses` one lane at a time, for any loss."""
    sums, out, width = scratch.lane_sums, scratch.losses, points.stats.shape[1]
    upper, lower, to = upper // LANES, lower // LANES, to // LANES
    for lane in range(LANES):
        for k in range(width):
            scratch.sums[1, k] = sums[upper + k, lane] - sums[lower + k, lane]
        rows = sums[upper + width, lane] - sums[lower + width, lane]
        out[to, lane], out[to + LOOSE_LEAF_LOSS, lane] = np.inf, 0.0
        if rows >= points.min_leaf:
            out[to, lane] = leaf_loss(points.loss, scratch.sums, 1)
        if rows >= 1:
            out[to + LOOSE_LEAF_LOSS, lane] = leaf_loss(points.loose_loss, scratch.sums, 1)


@inline
def _leaf_losses(points: Points, scratch: Scratch, upper: int, lower: int, to: int) -> None:
    """Write the loss and the loose loss of one leaf in each lane, at `to` in `Scratch.losses`.

    The leaf's statistics, followed by its number of rows, are the difference between the blocks of
    `Scratch.lane_sums` at `upper` and at `lower`. All three positions are flat.
    """
    loss = points.loss
    if loss.code in _VECTORISED:
        _vector_losses(loss, points.min_leaf, scratch.lane_sums, upper, lower, scratch.losses, to)
    else:
        _scalar_losses(points, scratch, upper, lower, to)


@kernel
def sum_stumps(points: Points, scratch: Scratch, halt: np.ndarray) -> None:
    """Sum statistics in floating point, for any loss. The results are void if `halt` is raised."""
    n, width = scratch.counters[0].n_members, points.stats.shape[1]
    stats, sums, running, out = points.stats, scratch.lane_sums, scratch.running, scratch.losses
    # `sums` has five blocks: zeros, each side's totals, and each side's sums up to a cut.
    block = (width + 1) * LANES
    nothing, totals, partial = 0, block, 3 * block
    for at in (STUMP_LOSS, STUMP_LOSS + 1, LOOSE_STUMP_LOSS, LOOSE_STUMP_LOSS + 1):
        store(out, at * LANES, doubles(np.inf))
    # The first pass only finds the totals; each of the others tries the cuts of one ordering.
    for ordering in range(-1, scratch.counters[0].n_orderings):
        to, start, end = totals, 0, n
        if ordering >= 0:
            to, end = partial, scratch.cuts[ordering, 1]
            if scratch.cuts[ordering, 0] == end and 2 * end > n:  # one cut: sum its shorter side
                start, end = end, n
        for k in range(width + 1):
            store(sums, to + k * LANES, doubles(0.0))
            running[k] = 0.0
        for i in range(start, end):
            item = scratch.sequence[max(ordering, 0), i]
            point = item >> 32
            left = doubles(load(scratch.goes_left, point * LANES))
            for k in range(width + 1):
                amount = stats[point, k] if k < width else points.amounts[point].rows
                at = to + k * LANES
                store(sums, at, load(sums, at) + left * doubles(amount))
                running[k] += amount
            if i + 1 < end and (ordering < 0 or not item & 1):
                continue
            if halt[0]:
                return
            for k in range(width + 1):
                at = to + k * LANES
                store(sums, at + block, doubles(running[k]) - load(sums, at))
            for side in range(2):
                here, total = to + side * block, totals + side * block
                part = ((LEAF_LOSS + side) if ordering < 0 else _PART) * LANES
                _leaf_losses(points, scratch, here, nothing, part)
                if ordering < 0:
                    continue
                _leaf_losses(points, scratch, total, here, part + LANES)
                for at in (0, LOOSE_LEAF_LOSS * LANES):
                    both = load(out, at + part) + load(out, at + part + LANES)
                    stump = at + (STUMP_LOSS + side) * LANES
                    store(out, stump, smaller(load(out, stump), both))
