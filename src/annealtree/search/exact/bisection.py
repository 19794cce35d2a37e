"""Open a subproblem by walking its orderings, and bisect them as ConTree does.

Along an ordering the left side only gains points. Its optimum therefore never falls, and it rises
by at most the mass gained; the right side mirrors this. So two solved splits bound those between.
"""

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, kernel
from annealtree.engine.compiling.simd import LANES
from annealtree.engine.leaf_loss import leaf_loss
from annealtree.search.exact.arrays import (
    ALL_FLOOR,
    ALL_MASS,
    ALL_ROWS,
    BEST,
    BEST_SPLIT,
    BUDGET,
    FLOOR,
    HEAD,
    HIGH,
    LEAST,
    LEAST_LOOSE,
    LEFT_FLOOR,
    LEFT_MASS,
    LOOSE,
    LOW,
    MASS,
    N_MEMBERS,
    N_ORDERINGS,
    N_SPLITS,
    REACH,
    ROWS,
    SLACK,
    TAIL,
    WORK,
    Points,
    Scratch,
    Stack,
)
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
    """Fill the table with the members' splits, and `Scratch.sequence` with the members.

    A split is left out if a side has no more mass than `useless`. Unless stumps will be scored
    under them, so are those below the minimum leaf size, and the rest get their leaves' costs.
    """
    n, n_points, width = scratch.sizes[N_MEMBERS], len(points.stats), points.stats.shape[1]
    table, sequence, sums, amounts = stack.table, scratch.sequence, scratch.sums, points.amounts
    all_rows, all_floor = stack.costs[level, ALL_ROWS], stack.costs[level, ALL_FLOOR]
    all_mass, reach = stack.costs[level, ALL_MASS], stack.state[level, REACH]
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
            rows += amounts[member, ROWS]
            floor += amounts[member, FLOOR]
            mass += amounts[member, MASS]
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
            stack.splits[level, row] = ordering << 32 | int64(rank)
            table[level, row, LEFT_FLOOR], table[level, row, LEFT_MASS] = floor, mass
            for side in range(2):
                cost, low = np.inf, 0.0
                if reach != 2:
                    for k in range(width):
                        sums[2, k] = sums[0, k] - sums[1, k]
                    cost = leaf_loss(points.loss, sums, 1 + side)
                    cost = max(cost - (all_floor - floor if side else floor), 0.0)
                    low = min(cost, deeper)
                table[level, row, HIGH + side], table[level, row, LOW + side] = cost, low
                table[level, row, LOOSE + side] = 0.0 if points.constrained else low
            row += 1
        if length:
            scratch.cuts[n_orderings, 1] = length
            n_orderings += 1
    scratch.sizes[N_ORDERINGS], stack.state[level, N_SPLITS] = n_orderings, row
    scratch.sizes[WORK] += len(points.ranks) * (2 * n_points + 20 * n)


@inline
def _push(stack: Stack, level: int, before: int, first: int, last: int, after: int) -> None:
    if first <= last:
        tail = stack.state[level, TAIL]
        stack.queue[level, tail, 0], stack.queue[level, tail, 1] = before, first
        stack.queue[level, tail, 2], stack.queue[level, tail, 3] = last, after
        stack.state[level, TAIL] = tail + 1


@kernel
def _queue_orderings(stack: Stack, level: int) -> None:
    stack.state[level, HEAD] = stack.state[level, TAIL] = 0
    stack.costs[level, LEAST] = stack.costs[level, LEAST_LOOSE] = np.inf
    n, first = stack.state[level, N_SPLITS], 0
    for row in range(1, n + 1):
        if row == n or stack.splits[level, row] >> 32 != stack.splits[level, first] >> 32:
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
    table, head = stack.table, stack.state[level, HEAD]
    stack.state[level, HEAD] = head + 1
    before, first = int64(stack.queue[level, head, 0]), int64(stack.queue[level, head, 1])
    last, after = int64(stack.queue[level, head, 2]), int64(stack.queue[level, head, 3])
    left_least = right_least = 0.0
    left_base = right_base = -np.inf
    if before >= 0:
        left_least = table[level, before, LOOSE]
        right_base = table[level, before, LOOSE + 1] + table[level, before, LEFT_MASS]
    if after >= 0:
        right_least = table[level, after, LOOSE + 1]
        left_base = table[level, after, LOOSE] - table[level, after, LEFT_MASS]
    least, least_loose = stack.costs[level, LEAST], stack.costs[level, LEAST_LOOSE]
    for end in range(2):
        while first <= last:
            row = np.uint64(last if end else first)
            mass = table[level, row, LEFT_MASS]
            left, right = max(left_least, left_base + mass), max(right_least, right_base - mass)
            low = max(left, table[level, row, LOW]) + max(right, table[level, row, LOW + 1])
            if penalty + low < limit:
                break
            least, least_loose = min(least, penalty + low), min(least_loose, penalty + left + right)
            first, last = first + 1 - end, last - end
    stack.costs[level, LEAST], stack.costs[level, LEAST_LOOSE] = least, least_loose
    n, start = last - first + 1, first
    wanted = min(wanted, n)
    for i in range(wanted):
        chosen = start + (i + 1) * (n + 1) // (wanted + 1) - 1
        out[at + i] = chosen
        mass = table[level, chosen, LEFT_MASS]
        left, right = max(left_least, left_base + mass), max(right_least, right_base - mass)
        for kind in range(LOW, HIGH, 2):
            table[level, chosen, kind] = max(table[level, chosen, kind], left)
            table[level, chosen, kind + 1] = max(table[level, chosen, kind + 1], right)
        stack.costs[level, SLACK] = 0.0
        if n > 1:
            stack.costs[level, SLACK] = max(
                mass - table[level, start, LEFT_MASS], table[level, last, LEFT_MASS] - mass
            )
        _push(stack, level, before, first, chosen - 1, chosen)
        before, first = chosen, chosen + 1
    _push(stack, level, before, first, last, after)
    return wanted


@inline
def note_tree(stack: Stack, level: int, cost: float, split: int, tolerance: float) -> None:
    """Keep a tree if it is the best so far."""
    if cost < stack.costs[level, BEST] - tolerance:
        stack.costs[level, BEST], stack.state[level, BEST_SPLIT] = cost, split


@kernel
def _score_batch(
    points: Points, stack: Stack, scratch: Scratch, level: int, size: int, halt: np.ndarray
) -> None:
    """Find the best stumps under the splits of `Scratch.batch`."""
    table, losses, penalty, n = (
        stack.table,
        scratch.losses,
        points.penalty,
        scratch.sizes[N_MEMBERS],
    )
    for start in range(0, n, 256):  # by blocks, which stay in the cache from lane to lane
        for lane in range(size):
            split = stack.splits[level, scratch.batch[lane]]
            ordering, cut = np.uint64(split >> 32), split & 0xFFFFFFFF
            for i in range(start, min(start + 256, n)):
                point = scratch.members[np.uint64(i)]
                scratch.goes_left[point, lane] = points.ranks[ordering, point] < cut
    # Lanes past `size` hold leftovers, and nothing reads what comes of them.
    if len(points.label) and not points.constrained:
        count_stumps(points, scratch)
        scratch.sizes[WORK] += n * (6 * scratch.sizes[N_ORDERINGS] + 60)
    else:
        sum_stumps(points, scratch, halt)
        n_cuts, n_sums = stack.state[level, N_SPLITS], points.stats.shape[1] + 1
        scratch.sizes[WORK] += n_sums * (8 * n * scratch.sizes[N_ORDERINGS] + 100 * n_cuts)
    deeper = 2 * penalty if stack.state[level, REACH] > 2 else np.inf
    void = halt[0]
    for lane in range(size):
        row = scratch.batch[lane]
        floor = table[level, row, LEFT_FLOOR]
        for side in range(0 if void else 2):
            cost = min(losses[LEAF_LOSS + side, lane], losses[STUMP_LOSS + side, lane] + penalty)
            loose = min(
                losses[LOOSE_LEAF_LOSS + side, lane],
                losses[LOOSE_STUMP_LOSS + side, lane] + penalty,
            )
            table[level, row, HIGH + side] = max(cost - floor, 0.0)
            table[level, row, LOW + side] = min(max(cost - floor, 0.0), deeper)
            table[level, row, LOOSE + side] = min(max(loose - floor, 0.0), deeper)
            floor = stack.costs[level, ALL_FLOOR] - floor
        for kind, field in ((LOW, LEAST), (LOOSE, LEAST_LOOSE)):
            bound = penalty + table[level, row, kind] + table[level, row, kind + 1]
            stack.costs[level, field] = min(stack.costs[level, field], bound)
        cost = penalty + table[level, row, HIGH] + table[level, row, HIGH + 1]
        note_tree(stack, level, cost, stack.splits[level, row], points.tolerance)


@kernel
def open_by_bisection(
    points: Points, stack: Stack, scratch: Scratch, level: int, known: float, halt: np.ndarray
) -> None:
    """Solve a subproblem whose reach is 1 or 2, or queue the orderings of a deeper one.

    `known` is a lower bound on its optimum.
    """
    penalty, tolerance, reach = points.penalty, points.tolerance, stack.state[level, REACH]
    # Dropping a split for the subtree of its heavier side costs at most the other side's mass.
    list_splits(points, stack, scratch, level, penalty)
    n_splits = stack.state[level, N_SPLITS]
    for row in range(0 if reach == 2 else n_splits):
        cost = penalty + stack.table[level, row, HIGH] + stack.table[level, row, HIGH + 1]
        stack.costs[level, LEAST] = min(stack.costs[level, LEAST], cost)
        note_tree(stack, level, cost, stack.splits[level, row], tolerance)
    if reach == 1:
        return
    _queue_orderings(stack, level)
    if reach > 2 and (n_splits > _FEW_SPLITS or penalty == 0):
        return
    while stack.state[level, HEAD] < stack.state[level, TAIL]:
        limit = np.inf
        if reach == 2:
            limit = min(stack.costs[level, BEST], stack.costs[level, BUDGET]) - tolerance
        if halt[0] or stack.costs[level, BEST] <= known + tolerance:
            limit = -np.inf
        size, end = 0, stack.state[level, TAIL]
        while size < LANES and stack.state[level, HEAD] < end:
            wanted = max(1, (LANES - size) // (end - stack.state[level, HEAD]))
            size += take_splits(stack, level, penalty, limit, wanted, scratch.batch, size)
        if size:
            _score_batch(points, stack, scratch, level, size, halt)
    if reach > 2:
        _queue_orderings(stack, level)
