"""Dynamic programming with branch and bound, on an explicit stack.

A subproblem is solved under a budget: the search finds its optimum if that is below the budget, and
otherwise proves a lower bound of at least the budget. A split's children get what is left of the
budget, or of the best tree's cost, after the penalty and the sibling's lower bound.
"""

from typing import Any

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, int64, kernel
from annealtree.engine.compiling.simd import lowest_bit
from annealtree.engine.leaf_loss import leaf_loss
from annealtree.search.exact.arrays import (
    NO_SPLIT,
    UNLIMITED,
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
NEW = -1  # as the counters' `level`: level 0 holds a key and a budget, and is yet to be opened
_ONE = np.uint64(1)


@kernel
def _gather(points: Points, stack: Stack, scratch: Scratch, level: int) -> None:
    """List a subproblem's members and sum them."""
    frame, sums, width = stack.frames[level], scratch.sums, points.stats.shape[1]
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
        own = points.amounts[point]
        rows, floor, mass = rows + own.rows, floor + own.floor, mass + own.mass
        if len(points.label):
            sums[0, points.label[point]] += own.rows
        else:
            for k in range(width):
                sums[0, k] += points.stats[point, k]
    scratch.counters[0].n_members = n
    scratch.counters[0].work += 1000 + 10 * n
    frame.rows, frame.floor, frame.mass = rows, floor, mass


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
    frame, penalty = stack.frames[level], points.penalty
    depth, known = int64(stack.keys[3 * level, -1]), memo.bounds[frame.entry]
    _gather(points, stack, scratch, level)
    leaf = max(leaf_loss(points.loss, scratch.sums, 0) - frame.floor, 0.0)
    frame.best, frame.best_split = leaf, NO_SPLIT
    note_tree(frame, known.high, known.split, points.tolerance)
    frame.least, frame.least_loose = np.inf, 0.0
    frame.loose_leaf = leaf_loss(points.loose_loss, scratch.sums, 0) - frame.floor
    frame.depth, frame.current = depth, -1
    frame.head = frame.tail = 0
    # A tree of depth d has d splits or more, and must pay for them.
    limit = min(frame.best, frame.budget) - points.tolerance
    reach = 0
    while reach < min(depth, 3) and (reach + 1) * penalty < limit:
        reach += 1
    frame.reach = depth if reach == 3 else reach
    if reach and depth > 1 and len(split_pairs.splits):
        open_by_pairs(points, split_pairs, stack, scratch, level)
    elif reach:
        open_by_bisection(points, stack, scratch, level, known.low, halt)


@inline
def _close(points: Points, frame: Any, known: Any, complete: bool) -> None:
    """Put what a frame has shown in the memo's bounds."""
    best, reach = frame.best, frame.reach
    deeper = (reach + 1) * points.penalty if reach < frame.depth else np.inf
    low = max(min(frame.least, deeper), known.low)
    if complete:  # this only takes up the tolerance, so that no subproblem is asked twice
        low = max(low, frame.budget)
    low = loose = best if low >= best - points.tolerance else low
    if points.constrained:
        loose = min(frame.least_loose, frame.loose_leaf, deeper) if reach == 2 else 0
    known.low, known.loose = low, max(known.loose, loose)
    known.high, known.split = best, frame.best_split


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
    depth = stack.frames[level].depth
    keys[own + 1, n_words] = keys[own + 2, n_words] = depth - (depth != UNLIMITED)


@inline
def _learn(split: Any, side: int, known: Any) -> None:
    """Tighten the bounds of a split's side by the memo's."""
    split.low[side] = max(split.low[side], known.low)
    split.loose[side] = max(split.loose[side], known.loose)
    split.high[side] = min(split.high[side], known.high)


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
    frame, splits = stack.frames[level], stack.splits[level]
    penalty, tolerance, by_pairs = points.penalty, points.tolerance, len(split_pairs.splits) > 0
    while True:
        row = frame.current
        settled = stop or frame.best <= memo.bounds[frame.entry].low + tolerance
        if row < 0:
            if frame.head == frame.tail:
                return False
            limit = -np.inf if settled else min(frame.best, frame.budget) - tolerance
            if not take_splits(stack, level, penalty, limit, 1, scratch.batch, 0):
                continue
            row = frame.current = scratch.batch[0]
            frame.side = -1
            # A bound above the budget rules out neighbours too, but deep down it costs too much.
            if frame.depth > (3 if points.constrained else 4):
                frame.slack = 0.0
            _divide(points, split_pairs, stack, level, splits[row].name)
            for side in range(2):
                found = find(memo, stack.keys, 3 * level + 1 + side, False)
                if found:
                    _learn(splits[row], side, memo.bounds[found])

        split = splits[row]
        low = penalty + split.low[0] + split.low[1]
        high = penalty + split.high[0] + split.high[1]
        name = split_pairs.splits[split.name] if by_pairs else split.name
        note_tree(frame, high, name, tolerance)
        gap = min(frame.best, frame.budget) + frame.slack - low
        open_left = split.high[0] - split.low[0]
        open_right = split.high[1] - split.low[1]
        if settled or gap <= tolerance or max(open_left, open_right) <= tolerance:
            frame.least = min(frame.least, low)
            frame.current = -1
            if by_pairs and not points.constrained:
                bound_similar(stack, level, row)
            continue

        if min(open_left, open_right) <= tolerance:
            side = int64(open_right > open_left)
        elif frame.side >= 0:
            side = 1 - frame.side
        else:
            # Effort grows steeply with the budget, so ask each child for only its share at first.
            side = int64(open_right < open_left)
            if frame.slack == 0:
                gap *= min(open_left, open_right) / (open_left + open_right)
        frame.side = side
        for i in range(stack.keys.shape[1]):
            stack.keys[3 * level + 3, i] = stack.keys[3 * level + 1 + side, i]
        child = stack.frames[level + 1]
        child.entry = find(memo, stack.keys, 3 * level + 3, True)
        child.budget = split.low[side] + gap
        memo.bounds[child.entry].low = max(memo.bounds[child.entry].low, split.low[side])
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
    frames, root, level = stack.frames, stack.frames[0], scratch.counters[0].level
    opening, best = level == NEW, root.best
    if opening:
        level, best = 0, np.inf
        root.entry = find(memo, stack.keys, level, True)
        if memo.bounds[root.entry].low >= min(memo.bounds[root.entry].high, root.budget):
            return FINISHED
    while True:
        if opening:
            _open(points, split_pairs, memo, stack, scratch, level, halt)
        frame, stop = frames[level], halt[0] != 0
        busy = frame.current >= 0 or frame.head < frame.tail
        if busy and not stop and frame.depth > 2:
            scratch.counters[0].level = level
            if root.best < min(best, root.budget):
                return IMPROVED
            if scratch.counters[0].work >= until:
                return PAUSED
            if memo.used[0] == len(memo.bounds):
                return MEMO_FULL
            if level + 1 == len(frames):
                return STACK_FULL
        opening = _advance(points, split_pairs, memo, stack, scratch, level, stop)
        if opening:
            level += 1
            continue
        known = memo.bounds[frame.entry]
        _close(points, frame, known, not stop)
        if level == 0:
            return FINISHED
        level -= 1
        _learn(stack.splits[level, frames[level].current], frames[level].side, known)


@entry
def list_all_splits(points: Points, stack: Stack, scratch: Scratch) -> None:
    """Fill level 0 with every allowed split of its key, and the costs of their leaves."""
    _gather(points, stack, scratch, 0)
    stack.frames[0].reach = 1
    list_splits(points, stack, scratch, 0, -np.inf)
