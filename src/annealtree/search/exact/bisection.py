"""Open a subproblem by walking its orderings, and bisect them as ConTree does.

Along an ordering the left side only gains points. Its optimum therefore never falls, and it rises
by at most the mass gained; the right side mirrors this. So two solved splits bound those between.
"""

from typing import Any

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, kernel
from annealtree.engine.compiling.simd import LANES
from annealtree.engine.leaf_loss import leaf_loss
from annealtree.search.exact.arrays import Points, Scratch, Stack
from annealtree.search.exact.stumps import (
    LEAF_LOSS,
    LOOSE_LEAF_LOSS,
    LOOSE_STUMP_LOSS,
    STUMP_LOSS,
    count_stumps,
    sum_stumps,
)

# With no more splits than this, the stumps under all of them are worth finding before going deeper.
_FEW_SPLITS = 8 * LANES


@kernel
def list_splits(points: Points, stack: Stack, scratch: Scratch, level: int, useless: float) -> None:
    """Fill the level with the members' splits, and `Scratch.sequence` with the members.

    A split is left out if a side has no more mass than `useless`. Unless stumps will be scored
    under them, so are those below the minimum leaf size, and the rest get their leaves' costs.
    """
    n, n_points, width = scratch.counters[0].n_members, len(points.stats), points.stats.shape[1]
    frame, sequence, sums = stack.frames[level], scratch.sequence, scratch.sums
    all_rows, all_floor, all_mass, reach = frame.rows, frame.floor, frame.mass, frame.reach
    deeper = points.penalty if reach > 1 else np.inf
    min_leaf = 1.0 if reach == 2 else points.min_leaf
    for point in range(n_points):
        scratch.inside[point] = 0
    for i in range(n):
        scratch.inside[scratch.members[i]] = 1
    row = n_orderings = 0
    for ordering in range(len(points.ranks)):
        at = np.uint64(0)
        for i in range(n_points):
            member = points.order[ordering, i]
            sequence[n_orderings, at] = member
            at += scratch.inside[member]
        rank = points.ranks[ordering, sequence[n_orderings, 0]]
        if points.for_missing[ordering] and rank:
            continue
        rows = floor = mass = 0.0
        for k in range(width):
            sums[1, k] = 0.0
        length = 0
        for i in range(n):
            member = np.uint32(sequence[n_orderings, i])
            following = points.ranks[ordering, np.uint32(sequence[n_orderings, min(i + 1, n - 1)])]
            label = int64(points.label[member]) if len(points.label) else 0
            sequence[n_orderings, i] = int64(member) << 32 | label << 1 | (following != rank)
            own = points.amounts[member]
            rows, floor, mass = rows + own.rows, floor + own.floor, mass + own.mass
            if reach != 2:
                for k in range(width):
                    sums[1, k] += points.stats[member, k]
            if following == rank:
                continue
            if not length:
                scratch.cuts[n_orderings, 0] = i + 1
            rank, length = following, i + 1
            if min(rows, all_rows - rows) < min_leaf or min(mass, all_mass - mass) <= useless:
                continue
            split = stack.splits[level, row]
            split.name = ordering << 32 | int64(rank)
            split.left_floor, split.left_mass = floor, mass
            for side in range(2):
                cost, low = np.inf, 0.0
                if reach != 2:
                    for k in range(width):
                        sums[2, k] = sums[0, k] - sums[1, k]
                    cost = leaf_loss(points.loss, sums, 1 + side)
                    cost = max(cost - (all_floor - floor if side else floor), 0.0)
                    low = min(cost, deeper)
                split.high[side], split.low[side] = cost, low
                split.loose[side] = 0.0 if points.constrained else low
            row += 1
        if length:
            scratch.cuts[n_orderings, 1] = length
            n_orderings += 1
    scratch.counters[0].n_orderings, frame.n_splits = n_orderings, row
    scratch.counters[0].work += len(points.ranks) * (2 * n_points + 20 * n)


@inline
def _push(stack: Stack, level: int, before: int, first: int, last: int, after: int) -> None:
    if first <= last:
        frame = stack.frames[level]
        run = stack.queue[level, frame.tail]
        run.before, run.first, run.last, run.after = before, first, last, after
        frame.tail += 1


@kernel
def _queue_orderings(stack: Stack, level: int) -> None:
    frame, splits, first = stack.frames[level], stack.splits[level], 0
    frame.head = frame.tail = 0
    frame.least = frame.least_loose = np.inf
    for row in range(1, frame.n_splits + 1):
        if row == frame.n_splits or splits[row].name >> 32 != splits[first].name >> 32:
            _push(stack, level, -1, first, row - 1, -1)
            first = row


@kernel
def take_splits(
    stack: Stack, level: int, penalty: float, limit: float, wanted: int, out: np.ndarray, at: int
) -> int:
    """Drop the ends of the queue's first run that cannot cost less than `limit`, and divide it.

    Up to `wanted` evenly spaced rows go to `out[at:]`, and their number is returned. They must be
    solved before the parts between them, which join the queue, are taken in their turn.
    """
    frame, splits = stack.frames[level], stack.splits[level]
    run = stack.queue[level, frame.head]
    frame.head += 1
    before, after = int64(run.before), int64(run.after)
    first, last = int64(run.first), int64(run.last)
    left_least = right_least = 0.0
    left_base = right_base = -np.inf
    if before >= 0:
        left_least = splits[before].loose[0]
        right_base = splits[before].loose[1] + splits[before].left_mass
    if after >= 0:
        right_least = splits[after].loose[1]
        left_base = splits[after].loose[0] - splits[after].left_mass
    least, least_loose = frame.least, frame.least_loose
    for end in range(2):
        while first <= last:
            split = splits[np.uint64(last if end else first)]
            mass = split.left_mass
            left, right = max(left_least, left_base + mass), max(right_least, right_base - mass)
            low = max(left, split.low[0]) + max(right, split.low[1])
            if penalty + low < limit:
                break
            least, least_loose = min(least, penalty + low), min(least_loose, penalty + left + right)
            first, last = first + 1 - end, last - end
    frame.least, frame.least_loose = least, least_loose
    n, start = last - first + 1, first
    wanted = min(wanted, n)
    for i in range(wanted):
        chosen = out[at + i] = start + (i + 1) * (n + 1) // (wanted + 1) - 1
        split, mass = splits[chosen], splits[chosen].left_mass
        left, right = max(left_least, left_base + mass), max(right_least, right_base - mass)
        split.low[0], split.low[1] = max(split.low[0], left), max(split.low[1], right)
        split.loose[0], split.loose[1] = max(split.loose[0], left), max(split.loose[1], right)
        frame.slack = 0.0
        if n > 1:
            frame.slack = max(mass - splits[start].left_mass, splits[last].left_mass - mass)
        _push(stack, level, before, first, chosen - 1, chosen)
        before, first = chosen, chosen + 1
    _push(stack, level, before, first, last, after)
    return wanted


@inline
def note_tree(frame: Any, cost: float, split: int, tolerance: float) -> None:
    """Keep a tree if it is a frame's best so far."""
    if cost < frame.best - tolerance:
        frame.best, frame.best_split = cost, split


@kernel
def _score_batch(
    points: Points, stack: Stack, scratch: Scratch, level: int, size: int, halt: np.ndarray
) -> None:
    """Find the best stumps under the splits of `Scratch.batch`."""
    frame, splits, losses = stack.frames[level], stack.splits[level], scratch.losses
    counters, penalty, n = scratch.counters[0], points.penalty, scratch.counters[0].n_members
    for start in range(0, n, 256):  # by blocks, which stay in the cache from lane to lane
        for lane in range(size):
            name = splits[scratch.batch[lane]].name
            ordering, cut = np.uint64(name >> 32), name & 0xFFFFFFFF
            for i in range(start, min(start + 256, n)):
                point = scratch.members[np.uint64(i)]
                scratch.goes_left[point, lane] = points.ranks[ordering, point] < cut
    # Lanes past `size` hold leftovers, and nothing reads what comes of them.
    if len(points.label) and not points.constrained:
        count_stumps(points, scratch)
        counters.work += n * (6 * counters.n_orderings + 60)
    else:
        sum_stumps(points, scratch, halt)
        n_cuts, n_sums = frame.n_splits, points.stats.shape[1] + 1
        counters.work += n_sums * (8 * n * counters.n_orderings + 100 * n_cuts)
    deeper = 2 * penalty if frame.reach > 2 else np.inf
    void = halt[0]
    for lane in range(size):
        split = splits[scratch.batch[lane]]
        floor = split.left_floor
        for side in range(0 if void else 2):
            cost = min(losses[LEAF_LOSS + side, lane], losses[STUMP_LOSS + side, lane] + penalty)
            loose = min(
                losses[LOOSE_LEAF_LOSS + side, lane],
                losses[LOOSE_STUMP_LOSS + side, lane] + penalty,
            )
            split.high[side] = max(cost - floor, 0.0)
            split.low[side] = min(max(cost - floor, 0.0), deeper)
            split.loose[side] = min(max(loose - floor, 0.0), deeper)
            floor = frame.floor - floor
        frame.least = min(frame.least, penalty + split.low[0] + split.low[1])
        frame.least_loose = min(frame.least_loose, penalty + split.loose[0] + split.loose[1])
        note_tree(frame, penalty + split.high[0] + split.high[1], split.name, points.tolerance)


@kernel
def open_by_bisection(
    points: Points, stack: Stack, scratch: Scratch, level: int, known: float, halt: np.ndarray
) -> None:
    """Solve a subproblem whose reach is 1 or 2, or queue the orderings of a deeper one.

    `known` is a lower bound on its optimum.
    """
    frame, penalty, tolerance = stack.frames[level], points.penalty, points.tolerance
    # Dropping a split for the subtree of its heavier side costs at most the other side's mass.
    list_splits(points, stack, scratch, level, penalty)
    reach, n_splits = frame.reach, frame.n_splits
    for row in range(0 if reach == 2 else n_splits):
        split = stack.splits[level, row]
        cost = penalty + split.high[0] + split.high[1]
        frame.least = min(frame.least, cost)
        note_tree(frame, cost, split.name, tolerance)
    if reach == 1:
        return
    _queue_orderings(stack, level)
    if reach > 2 and (n_splits > _FEW_SPLITS or penalty == 0):
        return
    while frame.head < frame.tail:
        limit = np.inf
        if reach == 2:
            limit = min(frame.best, frame.budget) - tolerance
        if halt[0] or frame.best <= known + tolerance:
            limit = -np.inf
        size, end = 0, frame.tail
        while size < LANES and frame.head < end:
            wanted = max(1, (LANES - size) // (end - frame.head))
            size += take_splits(stack, level, penalty, limit, wanted, scratch.batch, size)
        if size:
            _score_batch(points, stack, scratch, level, size, halt)
    if reach > 2:
        _queue_orderings(stack, level)
