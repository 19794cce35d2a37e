"""Own the exact kernels' arrays, grow them within a memory limit, and read trees out of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling import jit
from annealtree.engine.compiling.simd import LANES
from annealtree.engine.nodes import join, one_leaf
from annealtree.engine.problem import Problem
from annealtree.search.exact import arrays, branch_and_bound
from annealtree.search.exact.arrays import Memo, Points, Scratch, SplitPairs, Stack
from annealtree.search.exact.memo import move_slots
from annealtree.search.exact.space import Space
from annealtree.search.run import Run

_FOR_EVER = 2**62
_FIRST_CAPACITY = 1 << 14
_STACK_ALLOWANCE = 100e6  # bytes that the stack may take however low the memory limit is
_NEVER, _AT_ONCE = np.zeros(1, dtype=np.int64), np.ones(1, dtype=np.int64)
_SALT = np.random.default_rng(0).integers(0, 2**64, 1021, dtype=np.uint64) | np.uint64(1)


class Bounds(NamedTuple):
    """What is known of a subproblem's optimum, as `arrays` defines it."""

    low: float
    loose: float
    high: float
    split: int


def root_depth(problem: Problem) -> int:
    """Return the depth of a problem's first subproblem."""
    if problem.max_leaves == 1:
        return 0
    return arrays.UNLIMITED if problem.max_depth < 0 else problem.max_depth


def child_depth(depth: int) -> int:
    """Return the depth that remains below a split."""
    return depth if depth == arrays.UNLIMITED else depth - 1


def _level_bytes(space: Space) -> int:
    per_split = arrays.SPLIT.itemsize + arrays.RUN.itemsize
    return space.n_splits * per_split + 2 * space.split_pairs.counts[0].size + 1000


def fits(space: Space, megabytes: float) -> bool:
    """Say whether the memory limit allows the first subproblem to be opened."""
    return _level_bytes(space) <= max(megabytes * 1e6, _STACK_ALLOWANCE)


class Solver:
    """Solves subproblems of one space, and remembers them. Costs are excesses over the floor.

    Attributes
    ----------
    full : bool
        Whether the memory limit has cut a search short.
    """

    def __init__(self, space: Space, megabytes: float, run: Run) -> None:
        self.space, self._bytes = space, megabytes * 1e6
        n_points, n_stats = space.points.stats.shape
        n_orderings = len(space.orderings)
        self._key_width = -(-n_points // 64) + 1
        self._scratch = Scratch(
            members=np.empty(n_points + 1, dtype=np.uint32),
            inside=np.empty(n_points, dtype=np.uint8),
            sequence=np.empty((n_orderings, n_points + 1), dtype=np.int64),
            cuts=np.empty((n_orderings, 3), dtype=np.int64),
            sums=np.empty((3, n_stats)),
            batch=np.empty(LANES, dtype=np.int64),
            sides=np.empty(n_points, dtype=np.uint32),
            goes_left=np.zeros((n_points, LANES), dtype=np.int16),
            counts=np.empty((4 * n_stats, LANES), dtype=np.int16),
            lane_sums=np.zeros((5 * (n_stats + 1), LANES)),
            running=np.empty(n_stats + 1),
            losses=np.empty((12, LANES)),
            counters=np.zeros(1, dtype=arrays.COUNTERS),
        )
        self._stack = self._new_stack(max(1, min(16, 10_000_000 // _level_bytes(space))))
        self.forget()
        if not getattr(branch_and_bound.search, "overloads", True):
            with run.paused():
                jit.prepare(branch_and_bound.search, *self._arrays(), _FOR_EVER, _NEVER)
                jit.prepare(move_slots, self._memo.slots, self._memo.slots)

    def _arrays(self) -> tuple[Points, SplitPairs, Memo, Stack, Scratch]:
        return self.space.points, self.space.split_pairs, self._memo, self._stack, self._scratch

    def _new_stack(self, n_levels: int) -> Stack:
        n_splits = self.space.n_splits
        return Stack(
            frames=np.zeros(n_levels, dtype=arrays.FRAME),
            keys=np.empty((3 * n_levels, self._key_width), dtype=np.uint64),
            splits=np.empty((n_levels, n_splits), dtype=arrays.SPLIT),
            queue=np.empty((n_levels, n_splits), dtype=arrays.RUN),
            overlap=np.empty((n_levels, *self.space.split_pairs.counts.shape[1:]), dtype=np.int16),
        )

    def _new_memo(self, capacity: int) -> Memo:
        return Memo(
            slots=np.zeros(1 << (3 * capacity // 2).bit_length(), dtype=np.uint64),
            keys=np.empty((capacity, self._key_width), dtype=np.uint64),
            bounds=np.empty(capacity, dtype=arrays.BOUNDS),
            used=np.ones(1, dtype=np.int64),
            salt=np.resize(_SALT, self._key_width),
        )

    def forget(self) -> None:
        """Empty the memo."""
        # It grows fourfold at a time, and the last two sizes must fit side by side.
        entry_bytes = 8 * (self._key_width + 3 + 1 + 3)
        capacity = max(2, min(2**30, int(0.8 * self._bytes / entry_bytes)))
        self._capacities = []
        while capacity > 4 * _FIRST_CAPACITY:
            self._capacities.append(capacity)
            capacity //= 4
        self._memo, self.full = self._new_memo(capacity), False

    def _grow_memo(self) -> bool:
        if not self._capacities:
            return False
        old, new = self._memo, self._new_memo(self._capacities.pop())
        used = new.used[0] = old.used[0]
        new.keys[:used], new.bounds[:used] = old.keys, old.bounds
        move_slots(old.slots, new.slots)
        self._memo = new
        return True

    def _grow_stack(self) -> bool:
        n_levels = len(self._stack.frames)
        most = int(max(self._bytes, _STACK_ALLOWANCE) // _level_bytes(self.space))
        if most <= n_levels:
            return False
        old, self._stack = self._stack, self._new_stack(min(most, 2 * n_levels))
        for source, target in zip(old, self._stack, strict=True):
            target[: len(source)] = source
        return True

    @property
    def work(self) -> int:
        """A rough count of the processor cycles spent, which is the same on every run."""
        return int(self._scratch.counters["work"][0])

    @property
    def bounds(self) -> Bounds:
        """What is known of the subproblem last begun, once its search has finished."""
        return Bounds(*self._memo.bounds.item(self._stack.frames["entry"][0]))

    def begin(self, members: np.ndarray, depth: int, budget: float) -> None:
        """Set the subproblem that `resume` works on."""
        self._stack.keys[0, :-1], self._stack.keys[0, -1] = members, depth
        self._stack.frames["budget"][0] = budget
        self._scratch.counters["level"][0] = branch_and_bound.NEW

    def tighten(self, budget: float) -> None:
        """Lower the budget of a paused search."""
        self._stack.frames["budget"][0] = min(budget, self._stack.frames["budget"][0])

    def resume(
        self,
        halt: np.ndarray,
        until: int = _FOR_EVER,
        improved: Callable[[float], None] | None = None,
    ) -> bool:
        """Search until `work` reaches `until`, and say whether the search has finished.

        At `halt` or the memory limit it finishes early, with the bounds that it has.
        """
        while True:
            status = branch_and_bound.search(*self._arrays(), until, halt)
            if status in (branch_and_bound.FINISHED, branch_and_bound.PAUSED):
                return status == branch_and_bound.FINISHED
            if status == branch_and_bound.IMPROVED:
                if improved is not None:
                    improved(float(self._stack.frames["best"][0]))
                continue
            try:
                grown = (
                    self._grow_memo()
                    if status == branch_and_bound.MEMO_FULL
                    else self._grow_stack()
                )
            except MemoryError:
                grown = False
            if not grown:
                self.full, halt = True, _AT_ONCE

    def solve(
        self, members: np.ndarray, depth: int, budget: float, halt: np.ndarray = _NEVER
    ) -> Bounds:
        """Find a subproblem's optimum, or show that it is not below the budget."""
        self.begin(members, depth, budget)
        self.resume(halt)
        return self.bounds

    def tree(self, members: np.ndarray, depth: int) -> np.ndarray:
        """Return the best tree known for a subproblem, without searching any further."""
        splits, pending = [], [(members, depth)]
        while pending:
            members, depth = pending.pop()
            split = arrays.NO_SPLIT
            if depth:
                # Stumps are found in passing, and never remembered.
                known = self.solve(members, 1, np.inf)
                if depth > 1:
                    deeper = self.solve(members, depth, 0.0)
                    known = deeper if deeper.high < known.high else known
                split = known.split
            splits.append(split)
            if split != arrays.NO_SPLIT:
                left = members & self.space.left_of(split)
                pending += [(members ^ left, child_depth(depth)), (left, child_depth(depth))]
        subtrees = []
        for split in reversed(splits):
            if split == arrays.NO_SPLIT:
                subtrees.append(one_leaf(self.space.columns))
            else:
                subtrees.append(join(self.space.node(split), subtrees.pop(), subtrees.pop()))
        return subtrees[0]

    def all_splits(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a subproblem's splits and their leaves' costs, which the next call overwrites."""
        self.begin(members, 1, np.inf)
        branch_and_bound.list_all_splits(self.space.points, self._stack, self._scratch)
        splits = self._stack.splits[0, : self._stack.frames["n_splits"][0]]
        return splits["name"], splits["high"]

    def prepare_all_splits(self) -> None:
        """Compile `all_splits`."""
        jit.prepare(branch_and_bound.list_all_splits, self.space.points, self._stack, self._scratch)
