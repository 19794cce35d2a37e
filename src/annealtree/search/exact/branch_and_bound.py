"""Dynamic programming with branch and bound, on an explicit stack.

A subproblem is solved under a budget: the search finds its optimum if that is below the budget, and
otherwise proves a lower bound of at least the budget. A split's children get what is left of the
budget, or of the best tree's cost, after the penalty and the sibling's lower bound.
"""

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, int64, kernel
from annealtree.engine.compiling.simd import lowest_bit
from annealtree.engine.leaf_loss import leaf_loss
from annealtree.search.exact.arrays import (
    ALL_FLOOR,
    ALL_MASS,
    ALL_ROWS,
    BEST,
    BEST_SPLIT,
    BUDGET,
    CURRENT,
    DEPTH,
    ENTRY,
    FLOOR,
    HEAD,
    HIGH,
    LEAST,
    LEAST_LOOSE,
    LEVEL,
    LOOSE,
    LOOSE_LEAF,
    LOW,
    MASS,
    N_MEMBERS,
    NO_SPLIT,
    REACH,
    ROWS,
    SIDE,
    SLACK,
    TAIL,
    UNLIMITED,
    WORK,
    Memo,
    Points,
    Scratch,
    SplitPairs,
    Stack,
)
from annealtree.search.exact.bisection import list_splits, note_tree, open_by_bisection, take_splits
from annealtree.search.exact.depth_two import bound_similar, open_by_pairs
from annealtree.search.exact.memo import find

# Why `search` returned. After any but the first, another call resumes it.
FINISHED, PAUSED, IMPROVED, MEMO_FULL, STACK_FULL = range(5)
NEW = -1  # in `Scratch.sizes[LEVEL]`: level 0 holds a key and a budget, and is yet to be opened
_ONE = np.uint64(1)


@kernel
def _gather(points: Points, stack: Stack, scratch: Scratch, level: int) -> None:
    """List a subproblem's members and sum them."""
    sums, width = scratch.sums, points.stats.shape[1]
    for k in range(width):
        sums[0, k] = 0.0
    n = 0
    for i in range(stack.keys.shape[1] - 1):
        word = stack.keys[3 * level, i]
        while word:
            scratch.members[n] = 64 * i + lowest_bit(word)
            word &= word - _ONE
            n += 1
    rows = floor = mass = 0.0
    for i in range(n):
        point = scratch.members[i]
        rows += points.amounts[point, ROWS]
        floor += points.amounts[point, FLOOR]
        mass += points.amounts[point, MASS]
        if len(points.label):
            sums[0, points.label[point]] += points.amounts[point, ROWS]
        else:
            for k in range(width):
                sums[0, k] += points.stats[point, k]
    scratch.sizes[N_MEMBERS] = n
    scratch.sizes[WORK] += 1000 + 10 * n
    stack.costs[level, ALL_ROWS], stack.costs[level, ALL_FLOOR] = rows, floor
    stack.costs[level, ALL_MASS] = mass


@inline
def _open(
    points: Points,
    split_pairs: SplitPairs,
    memo: Memo,
    stack: Stack,
    scratch: Scratch,
    level: int,
    halt: np.ndarray,
) -> None:
    state, costs, penalty = stack.state, stack.costs, points.penalty
    depth, found = int64(stack.keys[3 * level, -1]), state[level, ENTRY]
    _gather(points, stack, scratch, level)
    floor = costs[level, ALL_FLOOR]
    leaf = max(leaf_loss(points.loss, scratch.sums, 0) - floor, 0.0)
    costs[level, BEST], state[level, BEST_SPLIT] = leaf, NO_SPLIT
    note_tree(stack, level, memo.bounds[found, 2], memo.split[found], points.tolerance)
    costs[level, LEAST] = np.inf
    costs[level, LEAST_LOOSE] = 0.0
    costs[level, LOOSE_LEAF] = leaf_loss(points.loose_loss, scratch.sums, 0) - floor
    state[level, DEPTH], state[level, CURRENT] = depth, -1
    state[level, HEAD] = state[level, TAIL] = 0
    # A tree of depth d has d splits or more, and must pay for them.
    limit = min(costs[level, BEST], costs[level, BUDGET]) - points.tolerance
    reach = 0
    while reach < min(depth, 3) and (reach + 1) * penalty < limit:
        reach += 1
    state[level, REACH] = depth if reach == 3 else reach
    if reach and depth > 1 and len(split_pairs.splits):
        open_by_pairs(points, split_pairs, stack, scratch, level)
    elif reach:
        open_by_bisection(points, stack, scratch, level, memo.bounds[found, 0], halt)


@inline
def _close(points: Points, memo: Memo, stack: Stack, level: int, complete: bool) -> None:
    state, costs, found = stack.state, stack.costs, stack.state[level, ENTRY]
    best, reach = costs[level, BEST], state[level, REACH]
    deeper = (reach + 1) * points.penalty if reach < state[level, DEPTH] else np.inf
    low = max(min(costs[level, LEAST], deeper), memo.bounds[found, 0])
    if complete:  # this only takes up the tolerance, so that no subproblem is asked twice
        low = max(low, costs[level, BUDGET])
    low = loose = best if low >= best - points.tolerance else low
    if points.constrained:
        loose = (
            min(costs[level, LEAST_LOOSE], costs[level, LOOSE_LEAF], deeper) if reach == 2 else 0
        )
    memo.bounds[found, 0], memo.bounds[found, 2] = low, best
    memo.bounds[found, 1] = max(memo.bounds[found, 1], loose)
    memo.split[found] = state[level, BEST_SPLIT]


@inline
def _divide(points: Points, split_pairs: SplitPairs, stack: Stack, level: int, split: int) -> None:
    """Write the keys of a split's children."""
    keys, own, n_words = stack.keys, 3 * level, stack.keys.shape[1] - 1
    for i in range(n_words):
        if len(split_pairs.splits):
            left = keys[own, i] & split_pairs.bits[split, i]
        else:
            left, word = np.uint64(0), keys[own, i]
            while word:
                bit = lowest_bit(word)
                below = points.ranks[split >> 32, 64 * i + bit] < split & 0xFFFFFFFF
                left |= np.uint64(below) << np.uint64(bit)
                word &= word - _ONE
        keys[own + 1, i], keys[own + 2, i] = left, keys[own, i] ^ left
    depth = stack.state[level, DEPTH]
    keys[own + 1, n_words] = keys[own + 2, n_words] = depth - (depth != UNLIMITED)


@inline
def _learn(memo: Memo, found: int, table: np.ndarray, level: int, row: int, side: int) -> None:
    table[level, row, LOW + side] = max(table[level, row, LOW + side], memo.bounds[found, 0])
    table[level, row, LOOSE + side] = max(table[level, row, LOOSE + side], memo.bounds[found, 1])
    table[level, row, HIGH + side] = min(table[level, row, HIGH + side], memo.bounds[found, 2])


@inline
def _advance(
    points: Points,
    split_pairs: SplitPairs,
    memo: Memo,
    stack: Stack,
    scratch: Scratch,
    level: int,
    stop: bool,
) -> bool:
    """Work through a level's splits. Return true once a child awaits on the next level."""
    state, costs, table = stack.state, stack.costs, stack.table
    penalty, tolerance, by_pairs = points.penalty, points.tolerance, len(split_pairs.splits) > 0
    while True:
        row = state[level, CURRENT]
        settled = stop or costs[level, BEST] <= memo.bounds[state[level, ENTRY], 0] + tolerance
        if row < 0:
            if state[level, HEAD] == state[level, TAIL]:
                return False
            limit = (
                -np.inf if settled else min(costs[level, BEST], costs[level, BUDGET]) - tolerance
            )
            if not take_splits(stack, level, penalty, limit, 1, scratch.batch, 0):
                continue
            row = state[level, CURRENT] = scratch.batch[0]
            state[level, SIDE] = -1
            # A bound above the budget rules out neighbours too, but deep down it costs too much.
            if state[level, DEPTH] > (3 if points.constrained else 4):
                costs[level, SLACK] = 0.0
            _divide(points, split_pairs, stack, level, stack.splits[level, row])
            for side in range(2):
                found = find(memo, stack.keys, 3 * level + 1 + side, False)
                if found:
                    _learn(memo, found, table, level, row, side)

        split = stack.splits[level, row]
        low = penalty + table[level, row, LOW] + table[level, row, LOW + 1]
        high = penalty + table[level, row, HIGH] + table[level, row, HIGH + 1]
        note_tree(stack, level, high, split_pairs.splits[split] if by_pairs else split, tolerance)
        gap = min(costs[level, BEST], costs[level, BUDGET]) + costs[level, SLACK] - low
        open_left = table[level, row, HIGH] - table[level, row, LOW]
        open_right = table[level, row, HIGH + 1] - table[level, row, LOW + 1]
        if settled or gap <= tolerance or max(open_left, open_right) <= tolerance:
            costs[level, LEAST] = min(costs[level, LEAST], low)
            state[level, CURRENT] = -1
            if by_pairs and not points.constrained:
                bound_similar(stack, level, row)
            continue

        if min(open_left, open_right) <= tolerance:
            side = int64(open_right > open_left)
        elif state[level, SIDE] >= 0:
            side = 1 - state[level, SIDE]
        else:
            # Effort grows steeply with the budget, so ask each child for only its share at first.
            side = int64(open_right < open_left)
            if costs[level, SLACK] == 0:
                gap *= min(open_left, open_right) / (open_left + open_right)
        state[level, SIDE] = side
        for i in range(stack.keys.shape[1]):
            stack.keys[3 * level + 3, i] = stack.keys[3 * level + 1 + side, i]
        found = state[level + 1, ENTRY] = find(memo, stack.keys, 3 * level + 3, True)
        memo.bounds[found, 0] = max(memo.bounds[found, 0], table[level, row, LOW + side])
        costs[level + 1, BUDGET] = table[level, row, LOW + side] + gap
        return True


@entry
def search(
    points: Points,
    split_pairs: SplitPairs,
    memo: Memo,
    stack: Stack,
    scratch: Scratch,
    until: int,
    halt: np.ndarray,
) -> int:
    """Solve the subproblem on level 0, pausing once the work done reaches `until`.

    If `halt` is raised, every level closes with the bounds that it has, and the search finishes.
    """
    state, level = stack.state, scratch.sizes[LEVEL]
    opening, best = level == NEW, stack.costs[0, BEST]
    if opening:
        level, best = 0, np.inf
        found = state[0, ENTRY] = find(memo, stack.keys, level, True)
        if memo.bounds[found, 0] >= min(memo.bounds[found, 2], stack.costs[0, BUDGET]):
            return FINISHED
    while True:
        if opening:
            _open(points, split_pairs, memo, stack, scratch, level, halt)
        stop = halt[0] != 0
        busy = state[level, CURRENT] >= 0 or state[level, HEAD] < state[level, TAIL]
        if busy and not stop and state[level, DEPTH] > 2:
            scratch.sizes[LEVEL] = level
            if stack.costs[0, BEST] < min(best, stack.costs[0, BUDGET]):
                return IMPROVED
            if scratch.sizes[WORK] >= until:
                return PAUSED
            if memo.used[0] == len(memo.split):
                return MEMO_FULL
            if level + 1 == len(state):
                return STACK_FULL
        opening = _advance(points, split_pairs, memo, stack, scratch, level, stop)
        if opening:
            level += 1
            continue
        _close(points, memo, stack, level, not stop)
        if level == 0:
            return FINISHED
        level -= 1
        row, side = state[level, CURRENT], state[level, SIDE]
        _learn(memo, state[level + 1, ENTRY], stack.table, level, row, side)


@entry
def list_all_splits(points: Points, stack: Stack, scratch: Scratch) -> None:
    """Fill level 0's table with every allowed split of its key, and the costs of their leaves."""
    _gather(points, stack, scratch, 0)
    stack.state[0, REACH] = 1
    list_splits(points, stack, scratch, 0, -np.inf)
