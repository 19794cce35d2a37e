"""Count and list every tree within a margin of the optimum.

The trees share a graph. Each of its parts is a subproblem, with the splits under which a tree can
stay within budget, as the exact solver tells. A part's tally says how many of its trees have each
cost, so the trees are counted without being listed. Costs are rounded to whole multiples of a
quantum near the tolerance, which makes their sums exact.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from annealtree.engine.nodes import join, one_leaf
from annealtree.engine.problem import Problem
from annealtree.search.exact.arrays import UNLIMITED
from annealtree.search.exact.solver import Solver, child_depth, fits
from annealtree.search.exact.space import Space, make_space
from annealtree.search.run import Run
from annealtree.search.settings import ExactSearch

# The margin is widened by these steps, so that a limit leaves a narrower set that is complete.
_STEPS = (0, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1)
_BYTES_PER_ITEM = 200  # a split in the graph, or a cost in a tally
_SLACK = 64  # quanta by which a tree may miss the margin, through rounding


class Near(NamedTuple):
    """The trees within `margin` of `optimum`, both in the units of `objective_`."""

    optimum: float
    margin: float
    n_trees: int
    best: list[np.ndarray]
    reductions: list[str]


class _LimitError(Exception):
    """The time or the memory has run out."""


@dataclass(eq=False)
class _Part:
    """A subproblem's trees that cost `budget` quanta at most.

    A tally is keyed by a tree's cost and by which of the required features it uses, as bits.
    """

    leaf: int
    budget: int = -1
    options: list[tuple[int, "_Part", "_Part"]] = field(default_factory=list)
    tally: dict[tuple[int, int], int] = field(default_factory=dict)


class _Graph:
    def __init__(
        self,
        space: Space,
        solver: Solver,
        run: Run,
        megabytes: float,
        uses: Collection[int],
        avoids: Collection[int],
    ) -> None:
        self.space, self.solver, self.run = space, solver, run
        self.quantum = 2.0 ** math.floor(math.log2(space.points.tolerance))
        self.penalty = self.quanta(space.points.penalty)
        features = [chain.feature for chain in space.chains]
        bits = {feature: 1 << i for i, feature in enumerate(set(uses))}
        self.required = sum(bits.values())
        self.bit = [bits.get(feature, 0) for feature in features]
        self.allowed = np.array([feature not in avoids for feature in features], dtype=bool)
        n_chains = Counter(features)
        self.may_repeat = [n_chains[feature] > 1 for feature in features]
        self.left_of = lru_cache(1024)(space.left_of)
        self.parts: dict[tuple[bytes, int], _Part] = {}
        self.leaves: dict[int, _Part] = {}
        self.room = megabytes * 1e6 / _BYTES_PER_ITEM

    def quanta(self, cost: float) -> int:
        return round(cost / self.quantum)

    def check(self, n_new: int = 0) -> None:
        if self.run.halt[0] or self.solver.full or n_new > self.room:
            raise _LimitError

    def leaf(self, cost: int) -> _Part:
        if cost not in self.leaves:
            self.leaves[cost] = _Part(cost, cost, [], {(cost, 0): 1})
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
            chain, new = split >> 32, (0.0, 0.0)
            if not stumps_only or self.may_repeat[chain]:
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
            if self.may_repeat[chain]:
                side = min(left.tobytes(), (members ^ left).tobytes())
                if (self.space.chains[chain].feature, side) in seen:
                    continue
                seen.add((self.space.chains[chain].feature, side))
            left_leaf, right_leaf = map(self.quanta, costs[i].tolist())
            yield split, left_leaf, right_leaf, left_low, right_low

    def part(self, members: np.ndarray, depth: int, leaf: int, budget: int) -> _Part:
        """Return a subproblem's part, built for this budget or a larger one."""
        key = members.tobytes(), depth
        old = self.parts.get(key)
        if old is not None and old.budget >= budget:
            return old
        # Parts already handed out stay as they are, so that a limit spoils no earlier step.
        part = _Part(leaf, budget)
        tally: Counter[tuple[int, int]] = Counter({(leaf, 0): 1} if leaf <= budget else {})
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
            n_found = 0
            for (left_cost, left_bits), n_left in sides[0].tally.items():
                if left_cost > rest:
                    break
                self.check(len(tally))
                bits = left_bits | self.bit[split >> 32]
                for (right_cost, right_bits), n_right in sides[1].tally.items():
                    if left_cost + right_cost > rest:
                        break
                    tally[left_cost + right_cost + self.penalty, bits | right_bits] += (
                        n_left * n_right
                    )
                    n_found += 1
            if sides[0].leaf + sides[1].leaf <= rest and self.is_idle(part, option):
                idle = sides[0].leaf + sides[1].leaf + self.penalty, self.bit[split >> 32]
                tally[idle] -= 1
            if n_found:
                part.options.append(option)
        part.tally = {item: tally[item] for item in sorted(tally) if tally[item]}
        self.room -= len(part.options) + len(part.tally) + 3 + len(key[0]) / _BYTES_PER_ITEM
        self.parts[key] = part
        return part

    def is_idle(self, part: _Part, option: tuple[int, _Part, _Part]) -> bool:
        """Say whether a split into two leaves fails to lower the loss."""
        gain = (part.leaf - option[1].leaf - option[2].leaf) * self.quantum
        return gain <= 4 * self.space.points.tolerance

    def trees(self, part: _Part, cost: int, bits: int) -> Iterator[np.ndarray]:
        """Yield a part's trees that have one key of its tally."""
        if (cost, bits) == (part.leaf, 0):
            yield one_leaf(self.space.columns)
        for option in part.options:
            split, left, right = option
            for left_cost, left_bits in left.tally:
                right_cost = cost - self.penalty - left_cost
                if right_cost < 0:
                    break
                for right_bits in _completions(left_bits | self.bit[split >> 32], bits):
                    if (right_cost, right_bits) not in right.tally:
                        continue
                    for first in self.trees(left, left_cost, left_bits):
                        for second in self.trees(right, right_cost, right_bits):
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


def find_near(
    problem: Problem,
    settings: ExactSearch,
    run: Run,
    margin: float,
    max_trees: int,
    uses: Collection[int] = (),
    avoids: Collection[int] = (),
) -> Near:
    """Count the trees within a margin of the optimum, and list the best.

    Only those count that use every feature of `uses` and none of `avoids`. At a limit, the result
    is for the widest margin that was finished.
    """
    # Half of the memory is the solver's, and half the graph's.
    space, megabytes = make_space(problem, settings.max_thresholds), settings.memory_limit / 2
    if not fits(space, megabytes):
        raise MemoryError(_gave_up("memory_limit"))
    solver = Solver(space, megabytes, run)
    with run.paused():
        solver.prepare_all_splits()
    graph = _Graph(space, solver, run, megabytes, uses, avoids)
    depth = UNLIMITED if problem.max_depth < 0 else problem.max_depth

    def widen(_: None) -> tuple[float, float, _Part] | None:
        members, done = space.everything(), None
        leaf = graph.quanta(solver.solve(members, 0, math.inf).high)
        try:
            optimum = graph.least(members, depth, math.inf)[0]
            for width in sorted({step * margin for step in _STEPS}):
                budget = graph.quanta(optimum + width * problem.scale) + _SLACK
                done = (
                    width,
                    graph.part(members, depth, leaf, budget) if depth else graph.leaf(leaf),
                )
        except (_LimitError, RecursionError):
            if done is None:
                return None
        assert done is not None
        return optimum, *done

    widest = run.map(widen, [None])[0]
    if widest is not None:
        # The trees are listed in the caller's thread, where Ctrl-C reaches.
        optimum, width, root = widest
        keys = [key for key in root.tally if key[1] == graph.required]
        listed = (tree for key in keys for tree in graph.trees(root, *key))
        return Near(
            (space.floor + optimum) / problem.scale,
            width,
            sum(root.tally[key] for key in keys),
            list(islice(listed, max_trees)),
            space.reductions,
        )
    if run.stopped:
        raise TimeoutError(_gave_up("time_limit"))
    raise MemoryError(_gave_up("memory_limit"))


def _gave_up(limit: str) -> str:
    return (
        f"The {limit} was reached before the optimal trees were found and counted. Raise it or "
        "the complexity, or lower max_depth or ExactSearch's max_thresholds."
    )
