"""A graph of every tree within a budget, from which the trees can be counted or listed.

Each part of the graph is a subproblem, with those of its splits under which the solver says that a
tree can stay within budget. A part's tally says how many of its trees have each cost, so the trees
are counted without being listed. Costs are rounded to whole multiples of a quantum near the
tolerance, which makes their sums exact.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from annealtree.engine.nodes import join, one_leaf
from annealtree.engine.problem import Problem, limit_binds
from annealtree.search.exact.solver import Solver, child_depth, root_depth
from annealtree.search.run import LimitError, Run

_BYTES_PER_ITEM = 200  # a split in the graph, or a cost in a tally
_SLACK = 64  # quanta by which a tree may exceed the budget, through rounding

# A tree's cost, which of the required features it uses (as bits), and its number of splits. That
# number is left at 0 unless the leaves are limited.
Key = tuple[int, int, int]


@dataclass(eq=False)
class Part:
    """A subproblem's trees that cost `budget` quanta at most."""

    leaf: int
    budget: int = -1
    options: list[tuple[int, "Part", "Part"]] = field(default_factory=list)
    tally: dict[Key, int] = field(default_factory=dict)


class TreeGraph:
    """The trees of a problem that use every feature of `uses` and none of `avoids`.

    Under `max_leaves`, the solver may charge more for a split than the problem does. With
    `cheapest_only`, a tally keeps only the least cost of each size, and so counts nothing else.
    """

    def __init__(
        self,
        problem: Problem,
        solver: Solver,
        run: Run,
        megabytes: float,
        uses: Collection[int] = (),
        avoids: Collection[int] = (),
        cheapest_only: bool = False,
    ) -> None:
        self.space = space = solver.space
        self.solver, self.run, self.cheapest_only = solver, run, cheapest_only
        with run.paused():
            solver.prepare_all_splits()
        self.depth, self.max_splits = root_depth(problem), problem.max_leaves - 1
        self.counted = int(limit_binds(problem))  # what a split adds to a key's number of splits
        self.quantum = 2.0 ** math.floor(math.log2(space.points.tolerance))
        self.penalty = self.quanta(space.points.penalty)
        self.surcharge = self.penalty - self.quanta(problem.penalty)
        features = [ordering.feature for ordering in space.orderings]
        bits = {feature: 1 << i for i, feature in enumerate(set(uses))}
        self.required = sum(bits.values())
        self.bit = [bits.get(feature, 0) for feature in features]
        self.allowed = np.array([feature not in avoids for feature in features], dtype=bool)
        n_orderings = Counter(features)
        self.may_repeat = [n_orderings[feature] > 1 for feature in features]
        self.left_of = lru_cache(1024)(space.left_of)
        self.parts: dict[tuple[bytes, int], Part] = {}
        self.leaves: dict[int, Part] = {}
        self.room = megabytes * 1e6 / _BYTES_PER_ITEM

    def within(self, excess: float) -> tuple[Part, list[Key]]:
        """Return the root, and the keys of its trees that cost `excess` at most, cheapest first."""
        members, limit = self.space.everything(), self.limit(excess)
        leaf = self.quanta(self.solver.solve(members, 0, math.inf).high)
        budget = limit + self.surcharge * self.max_splits
        root = self.part(members, self.depth, leaf, budget) if self.depth else self.leaf(leaf)
        costs = sorted((key[0] - self.surcharge * key[2], key) for key in root.tally)
        return root, [key for cost, key in costs if cost <= limit and key[1] == self.required]

    def limit(self, excess: float) -> int:
        """Return the most quanta that a tree within `excess` may cost."""
        return self.quanta(excess) + _SLACK

    def quanta(self, cost: float) -> int:
        """Round a cost to quanta."""
        return round(cost / self.quantum)

    def check(self, n_new: int = 0) -> None:
        """Stop if the time is up, or if there is no memory for some new items."""
        if self.run.halt[0] or self.solver.full or n_new > self.room:
            raise LimitError

    def leaf(self, cost: int) -> Part:
        """Return the part that holds just one leaf."""
        if cost not in self.leaves:
            self.leaves[cost] = Part(cost, cost, [], {(cost, 0, 0): 1})
            self.room -= 3
        return self.leaves[cost]

    def least(self, members: np.ndarray, depth: int, budget: float) -> tuple[float, float]:
        """Bound a subproblem's optimum from below: exactly, if it is within the budget."""
        bounds = self.solver.solve(members, depth, budget, self.run.halt)
        self.check()
        return bounds.low, bounds.loose

    def splits(
        self, members: np.ndarray, depth: int, leaf: int, budget: int
    ) -> Iterator[tuple[int, int, int, float, float]]:
        """Yield the splits that may stay within budget, their leaves' costs and their bounds."""
        splits, costs = self.solver.all_splits(members)
        penalty, tolerance = self.space.points.penalty, self.space.points.tolerance
        room = (budget + _SLACK) * self.quantum - penalty
        stumps_only = depth == 1 or room < penalty
        lows = costs if stumps_only else np.minimum(costs, penalty)
        keep = self.allowed[splits >> 32] & (lows.sum(axis=1) <= room)
        if stumps_only:
            keep &= costs.sum(axis=1) < leaf * self.quantum - 4 * tolerance
        # These stay arrays: making lists of a million splits would overrun the time limit.
        splits, costs, lows = splits[keep], costs[keep], lows[keep]
        below, seen = child_depth(depth), set()
        # Runs of splits to bisect, each with what its ends say of the left and right sides.
        edges = (np.flatnonzero(np.diff(splits >> 32)) + 1).tolist()
        runs = [(a, b, 0.0, 0.0) for a, b in zip([0, *edges], [*edges, len(splits)], strict=True)]
        for start, end, left_loose, right_loose in runs:
            if start == end or left_loose + right_loose > room:
                continue
            self.check()
            i = (start + end) // 2
            split, (left_low, right_low) = int(splits[i]), lows[i].tolist()
            ordering, new = split >> 32, (0.0, 0.0)
            if not stumps_only or self.may_repeat[ordering]:
                left = members & self.left_of(split)
            if not stumps_only:
                left_low, left_new = self.least(left, below, room - right_low + tolerance)
                right_new = 0.0
                if left_low + right_low <= room or end - start > 2:
                    spent = left_low if end - start <= 2 else 0.0
                    right_low, right_new = self.least(
                        members ^ left, below, room - spent + tolerance
                    )
                new = (left_new, right_new)
            runs.append((start, i, left_loose, max(right_loose, new[1])))
            runs.append((i + 1, end, max(left_loose, new[0]), right_loose))
            if left_low + right_low > room:
                continue
            if self.may_repeat[ordering]:
                side = min(left.tobytes(), (members ^ left).tobytes())
                if (self.space.orderings[ordering].feature, side) in seen:
                    continue
                seen.add((self.space.orderings[ordering].feature, side))
            left_leaf, right_leaf = map(self.quanta, costs[i].tolist())
            yield split, left_leaf, right_leaf, left_low, right_low

    def part(self, members: np.ndarray, depth: int, leaf: int, budget: int) -> Part:
        """Return a subproblem's part, built for this budget or a larger one."""
        key = members.tobytes(), depth
        old = self.parts.get(key)
        if old is not None and old.budget >= budget:
            return old
        # Parts already handed out stay as they are, so that a limit spoils no earlier step.
        part = Part(leaf, budget)
        tally: Counter[Key] = Counter({(leaf, 0, 0): 1} if leaf <= budget else {})
        rest, below = budget - self.penalty, child_depth(depth)
        for split, left_leaf, right_leaf, *lows in self.splits(members, depth, leaf, budget):
            sides = []
            for side, cost in enumerate((left_leaf, right_leaf)):
                own = min(rest, rest - self.quanta(lows[1 - side]) + _SLACK)
                if below == 0 or own < self.penalty:
                    sides.append(self.leaf(cost))
                    continue
                left = members & self.left_of(split)
                sides.append(self.part(members ^ left if side else left, below, cost, own))
            option = (split, sides[0], sides[1])
            if self.add_trees(tally, part, option):
                part.options.append(option)
        sizes = set()
        for item in sorted(tally):
            if tally[item] and not (self.cheapest_only and item[2] in sizes):
                part.tally[item] = tally[item]
                sizes.add(item[2])
        self.room -= len(part.options) + len(part.tally) + 3 + len(key[0]) / _BYTES_PER_ITEM
        self.parts[key] = part
        return part

    def add_trees(self, tally: Counter[Key], part: Part, option: tuple[int, Part, Part]) -> bool:
        """Tally the trees under one split that stay within the limits, and say if any do."""
        split, left, right = option
        rest, bit, found = part.budget - self.penalty, self.bit[split >> 32], False
        for (left_cost, left_bits, left_size), n_left in left.tally.items():
            if left_cost > rest:
                break
            self.check(len(tally))
            cost, bits, size = left_cost + self.penalty, left_bits | bit, left_size + self.counted
            for (right_cost, right_bits, right_size), n_right in right.tally.items():
                if left_cost + right_cost > rest:
                    break
                if size + right_size <= self.max_splits:
                    key = cost + right_cost, bits | right_bits, size + right_size
                    tally[key] += n_left * n_right
                    found = True
        if left.leaf + right.leaf <= rest and self.is_idle(part, option):
            tally[left.leaf + right.leaf + self.penalty, bit, self.counted] -= 1
        return found

    def is_idle(self, part: Part, option: tuple[int, Part, Part]) -> bool:
        """Say whether a split into two leaves fails to lower the loss."""
        gain = (part.leaf - option[1].leaf - option[2].leaf) * self.quantum
        return gain <= 4 * self.space.points.tolerance

    def trees(self, part: Part, key: Key) -> Iterator[np.ndarray]:
        """Yield a part's trees that have one key of its tally."""
        cost, bits, size = key
        if key == (part.leaf, 0, 0):
            yield one_leaf(self.space.columns)
        for option in part.options:
            split, left, right = option
            for left_key in left.tally:
                left_cost, left_bits, left_size = left_key
                right_cost = cost - self.penalty - left_cost
                if right_cost < 0:
                    break
                for right_bits in _completions(left_bits | self.bit[split >> 32], bits):
                    right_key = right_cost, right_bits, size - self.counted - left_size
                    if right_key not in right.tally:
                        continue
                    for first in self.trees(left, left_key):
                        for second in self.trees(right, right_key):
                            if len(first) + len(second) > 2 or not self.is_idle(part, option):
                                yield join(self.space.node(split), first, second)


def _completions(have: int, wanted: int) -> Iterator[int]:
    """Yield every set of bits whose union with `have` is `wanted`."""
    if have & ~wanted:
        return
    optional = have
    while True:
        yield wanted & ~have | optional
        if not optional:
            return
        optional = (optional - 1) & have
