"""Open a subproblem by walking its orderings, and bisect them as ConTree does.

Along an ordering the left side only gains points. Its optimum therefore never falls, and it rises
by at most the mass gained; the right side mirrors this. So two solved splits bound those between.
"""

from typing import Any

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, kernel, uint32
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
_BITS = 2 ** np.arange(LANES, dtype=np.uint32)


@inline
def _sequence(points: Points, scratch: Scratch, ordering: int, line: np.ndarray) -> None:
    """Put the marked points in `line`, in one ordering's order."""
    inside, at = scratch.inside, np.uint64(0)
    for point in points.order[ordering]:
        line[at] = point
        at += inside[point]


@inline
def _list_splits(
    points: Points, stack: Stack, scratch: Scratch, level: int, useless: float, costed: bool
) -> None:
    n, width = scratch.counters[0].n_members, points.stats.shape[1]
    frame, splits, sums, cuts = stack.frames[level], stack.splits[level], scratch.sums, scratch.cuts
    amounts, labels = points.amounts, points.label
    all_rows, all_floor, all_mass = frame.rows, frame.floor, frame.mass
    deeper = points.penalty if frame.reach > 1 else np.inf
    min_leaf = points.min_leaf if costed else 1.0
    for point in range(len(scratch.inside)):
        scratch.inside[point] = 0
    for i in range(n):
        scratch.inside[scratch.members[i]] = 1
    row = n_orderings = 0
    for ordering in range(len(points.ranks)):
        line, ranks = scratch.sequence[n_orderings], points.ranks[ordering]
        _sequence(points, scratch, ordering, line)
        line[n] = line[n - 1]
        rank = ranks[line[0]]
        if points.for_missing[ordering] and rank:
            continue
        rows = floor = mass = 0.0
        for k in range(width):
            sums[1, k] = 0.0
        first = last = 0
        for i in range(n):
            member, following = uint32(line[i]), ranks[uint32(line[uint32(i + 1)])]
            label = int64(labels[member]) if len(labels) else 0
            line[i] = int64(member) << 32 | label << 1 | (following != rank)
            own = amounts[member]
            floor, mass = floor + own.floor, mass + own.mass
            if costed:
                rows += own.rows
                for k in range(width):
                    sums[1, k] += points.stats[member, k]
            if following == rank:
                continue
            rank, first, last = following, first if first else i + 1, i + 1
            if min(mass, all_mass - mass) <= useless:
                continue
            if costed and min(rows, all_rows - rows) < min_leaf:
                continue
            split = splits[uint32(row)]
            split.name = ordering << 32 | int64(rank)
            split.left_floor, split.left_mass = floor, mass
            for side in (0, 1):
                cost, low = np.inf, 0.0
                if costed:
                    for k in range(width):
                        sums[2, k] = sums[0, k] - sums[1, k]
                    cost = leaf_loss(points.loss, sums, 1 + side)
                    cost = max(cost - (all_floor - floor if side else floor), 0.0)
                    low = min(cost, deeper)
                split.high[side], split.low[side] = cost, low
                split.loose[side] = 0.0 if not costed or points.constrained else low
            row += 1
        if last:
            cuts[n_orderings, 0], cuts[n_orderings, 1], cuts[n_orderings, 2] = first, last, row
            n_orderings += 1
    scratch.counters[0].n_orderings, frame.n_splits = n_orderings, row
    scratch.counters[0].work += len(points.ranks) * (2 * len(scratch.inside) + 20 * n)


@kernel
def list_splits(points: Points, stack: Stack, scratch: Scratch, level: int, useless: float) -> None:
    """Fill the level with the members' splits, and `Scratch.sequence` with the members.

    A split is left out if a side has no more mass than `useless`. Unless stumps will be scored
    under them, so are those below the minimum leaf size, and the rest get their leaves' costs.
    """
    if stack.frames[level].reach == 2:  # most subproblems, which so get a loop of their own
        _list_splits(points, stack, scratch, level, useless, False)
    else:
        _list_splits(points, stack, scratch, level, useless, True)


@inline
def _push(stack: Stack, level: int, before: int, first: int, last: int, after: int) -> None:
    if first <= last:
        frame = stack.frames[level]
        run = stack.queue[level, frame.tail]
        run.before, run.first, run.last, run.after = before, first, last, after
        frame.tail += 1


@kernel
def _queue_orderings(stack: Stack, scratch: Scratch, level: int) -> None:
    frame, first = stack.frames[level], 0
    frame.head = frame.tail = 0
    frame.least = frame.least_loose = np.inf
    for ordering in range(scratch.counters[0].n_orderings):
        _push(stack, level, -1, first, scratch.cuts[ordering, 2] - 1, -1)
        first = scratch.cuts[ordering, 2]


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
    whole = penalty + left_least + right_least
    if whole >= limit > -np.inf and frame.reach == 2:  # a tighter bound is not worth a pass
        least, least_loose, first = min(least, whole), min(least_loose, whole), last + 1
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


@inline
def _route(points: Points, splits: np.ndarray, scratch: Scratch, size: int) -> None:
    """Fill `Scratch.goes_left`. By way of bits, both loops run over adjacent cells, as vectors."""
    sides, goes_left = scratch.sides, scratch.goes_left
    for point in range(len(sides)):
        sides[point] = 0
    for lane in range(size):
        name = splits[scratch.batch[lane]].name
        ranks, cut, bit = points.ranks[name >> 32], np.int32(name & 0xFFFFFFFF), uint32(1 << lane)
        for point in range(len(sides)):
            sides[point] |= bit if ranks[point] < cut else uint32(0)
    for point in scratch.members[: scratch.counters[0].n_members]:
        bits, lanes = sides[point], goes_left[point]
        for lane in range(LANES):
            lanes[lane] = bits & _BITS[lane] != 0


@kernel
def _score_batch(
    points: Points, stack: Stack, scratch: Scratch, level: int, size: int, halt: np.ndarray
) -> None:
    """Find the best stumps under the splits of `Scratch.batch`."""
    frame, splits, losses = stack.frames[level], stack.splits[level], scratch.losses
    counters, penalty, n = scratch.counters[0], points.penalty, scratch.counters[0].n_members
    _route(points, splits, scratch, size)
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
    _queue_orderings(stack, scratch, level)
    if reach > 2 and (n_splits > _FEW_SPLITS or penalty == 0):
        return
    while frame.head < frame.tail:
        limit = np.inf
        if reach == 2:
            limit = min(frame.best, frame.budget) - tolerance
        if frame.best <= known + tolerance and reach == 2 and not points.constrained:
            frame.head, frame.least = frame.tail, known
        elif halt[0] or frame.best <= known + tolerance:
            limit = -np.inf
        size, end = 0, frame.tail
        while size < LANES and frame.head < end:
            wanted = max(1, (LANES - size) // (end - frame.head))
            size += take_splits(stack, level, penalty, limit, wanted, scratch.batch, size)
        if size:
            _score_batch(points, stack, scratch, level, size, halt)
    if reach > 2:
        _queue_orderings(stack, scratch, level)
