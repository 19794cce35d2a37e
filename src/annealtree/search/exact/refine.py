"""Annealing whose root's two subtrees are then solved exactly, where time allows.

The exact solver counts errors in vectorised integers. Only under that loss does it find the optimum
of a shallow subtree sooner than annealing does, so other losses are not refined.
"""

import math

import numpy as np

from annealtree.engine.losses import ERROR
from annealtree.engine.nodes import CUT, FEATURE, MISSING_LEFT, join
from annealtree.engine.problem import Problem, limit_binds
from annealtree.engine.pruning import tree_cost
from annealtree.search.anneal.annealer import anneal
from annealtree.search.run import Run

_DEPTHS = range(3, 7)
_MAX_ROWS = 30_000
_MEGABYTES = 200
_CANDIDATES = 24
# Of the time that is left: for the first race, for the first root, and for each later race.
_FIRST_SHARE, _ROOT_SHARE, _TURN_SHARE = 0.15, 0.3, 0.25
_ROOTS = 4  # the fewest that must be affordable beyond depth 3


def _probes(problem: Problem) -> float:
    """Estimate how many splits of a node the solver tries. Those of 0/1 columns are cheap."""
    return sum(math.log2(n) if n > 2 else 0.25 for n in problem.columns.n_values.tolist())


def pays(problem: Problem, seconds: float) -> bool:
    """Say whether a time limit leaves room both to anneal and to solve one tree's subtrees."""
    depth, probes = problem.max_depth, _probes(problem)
    if problem.loss.code != ERROR or problem.min_leaf > 1 or len(problem.stats) > _MAX_ROWS:
        return False
    if depth not in _DEPTHS or limit_binds(problem):  # under a limit, subtrees compete for leaves
        return False
    # A rough fit to measured times; a solve that overruns is cut short and only wastes its share.
    solves = probes * max(1.0, probes / 8) ** max(0, depth - 4)
    needed = 0.005 + problem.columns.codes.size * (5e-8 + 1.5e-8 * solves)
    return (
        needed * (1.5 if depth == 3 else _ROOTS) < seconds < math.inf
        and bool(np.isin(problem.stats, (0, 1)).all())
        and not problem.columns.categorical.any()
    )


def _size(part: np.ndarray) -> int:
    return int(np.unpackbits(part.view(np.uint8)).sum())


class _Refiner:
    """The best tree so far, and a solver that looks for a better one under a given root."""

    def __init__(self, problem: Problem, run: Run, nodes: np.ndarray) -> None:
        from annealtree.search.exact.solver import Solver
        from annealtree.search.exact.space import make_space

        self.problem, self.run, self.space = problem, run, make_space(problem)
        self.solver, self.tried = Solver(self.space, _MEGABYTES, run), set[int]()
        self.nodes, self.cost = nodes, tree_cost(problem, nodes)
        self.depth = problem.max_depth - 1  # of the subtrees

    @property
    def done(self) -> bool:
        """Whether the time is up, or no tree can do better."""
        return self.run.stopped or self.cost <= self.space.floor + self.problem.tolerance

    def offer(self, nodes: np.ndarray) -> None:
        """Keep a tree if it is the best so far."""
        if (cost := tree_cost(self.problem, nodes)) < self.cost - self.problem.tolerance:
            self.nodes, self.cost = nodes, cost
            self.run.record(cost / self.problem.scale)

    def solve(self, parts: list[np.ndarray]) -> list[np.ndarray] | None:
        """Return the best subtree for each part of the rows, or None if they cannot beat `cost`."""
        budget = self.cost - self.space.floor - self.problem.penalty * (len(parts) - 1)
        # The larger part most often uses up the budget alone.
        for part in sorted(parts, key=_size, reverse=True):
            budget -= self.run.call(self.solver.solve, part, self.depth, budget, self.run.halt).high
            if budget <= self.problem.tolerance:
                return None
        return [self.solver.tree(part, self.depth) for part in parts]

    def bisect(self, number: int) -> None:
        """Try as the root every split of one ordering that its neighbours do not rule out."""
        space, problem = self.space, self.problem
        mass = np.bincount(space.points.ranks[number], space.points.amounts["mass"])
        below = np.append(0.0, mass.cumsum())
        # Between two cuts, the left side costs at least what it does at the lower, and the right
        # side what it does at the higher.
        pending = [(0, len(mass), 0.0, 0.0)]
        for low, high, on_left, on_right in pending:
            budget = self.cost - space.floor - problem.penalty - problem.tolerance
            if high - low < 2 or on_left + on_right >= budget or self.done:
                continue
            cut = (low + high) // 2
            left = space.left_of(number << 32 | cut)
            parts = [left, space.everything() ^ left]
            a, b = (
                self.solver.solve(part, self.depth, budget - other, self.run.halt).low
                if part.any()
                else 0.0
                for part, other in zip(parts, (on_right, on_left), strict=True)
            )
            if a + b < budget and all(map(np.any, parts)) and (subtrees := self.solve(parts)):
                self.offer(join(space.node(number << 32 | cut), *subtrees))
            excess = max(0.0, a + b - budget)  # at least this much mass must change sides
            before = int(below.searchsorted(below[cut] - excess))
            after = int(below.searchsorted(below[cut] + excess, "right")) - 1
            pending += [(low, before, on_left, b), (after, high, a, on_right)]

    def try_every_root(self, trees: list[np.ndarray]) -> None:
        """Bisect every feature: first those at the roots of some good trees, then their others."""
        liked = [tree[0, FEATURE] for tree in trees] + list(np.vstack(trees)[:, FEATURE])
        features = [ordering.feature for ordering in self.space.orderings]
        for number in np.argsort([(liked + features).index(f) for f in features], kind="stable"):
            self.run.call(self.bisect, int(number))

    def try_root(self, root: np.ndarray) -> None:
        """Put the best subtrees under a node's split, unless that has been done."""
        for number, ordering in enumerate(self.space.orderings):
            if (ordering.feature, ordering.missing_left) != (root[FEATURE], root[MISSING_LEFT]):
                continue
            split = number << 32 | int(ordering.rank_of_code[max(0, root[CUT] - 1)]) + 1
            left = self.space.left_of(split)
            right = self.space.everything() ^ left
            if split not in self.tried and left.any() and right.any() and not self.done:
                self.tried.add(split)
                if subtrees := self.solve([left, right]):
                    self.offer(join(self.space.node(split), *subtrees))


def anneal_and_refine(problem: Problem, run: Run, seed: int) -> np.ndarray:
    """Spend the run's time on annealing and on solving, in turns."""
    with run.share(_FIRST_SHARE):
        trees = anneal(problem, run, seed, None, n_finalists=_CANDIDATES)
    best = _Refiner(problem, run, trees[0])
    began = run.elapsed
    with run.share(_ROOT_SHARE):
        best.try_root(trees[0][0])
        overran = run.stopped
    if overran and not best.done:
        best.offer(anneal(problem, run, seed + 1, None, [best.nodes])[0])
        return best.nodes
    # Later roots are quicker than the first, and the optimum is found well before it is proven.
    if (run.elapsed - began) * _probes(problem) < 25 * run.remaining:
        best.try_every_root(trees)
        if not best.solver.full:
            return best.nodes
    turn = _TURN_SHARE * run.remaining
    while True:
        for tree in trees:
            best.try_root(tree[0])
        if best.done:
            return best.nodes
        # Short races end at varied roots, and the solver then makes up for their haste.
        with run.share(min(1.0, turn / run.remaining)):
            trees = anneal(problem, run, seed := seed + 1, None, n_finalists=_CANDIDATES)
        best.offer(trees[0])
