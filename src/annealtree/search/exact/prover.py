"""The turns of an exact search: the annealer finds good trees, and the solver raises the bound."""

import math

import numpy as np

from annealtree.engine.nodes import one_leaf
from annealtree.engine.problem import Problem
from annealtree.engine.pruning import tree_cost
from annealtree.search.anneal.annealer import anneal
from annealtree.search.anneal.runner import prepare_anneal
from annealtree.search.exact.solver import Solver, root_depth
from annealtree.search.exact.space import Space
from annealtree.search.run import Run

# The two searches take turns that grow fourfold, so annealing never dominates an easy proof.
_FIRST_TURN = 100_000_000  # of `Solver.work`: a few hundredths of a second
_EFFORT_PER_WORK = 2e-11
_MOST_EFFORT = 4.0
_UNLIMITED_ANNEAL_DEPTH = 6
# The budgets that `raise_bound` tries, as shares of the gap between the bound and the best tree.
_BUDGET_SHARES = (1 / 256, 1 / 64, 1 / 32, 1 / 16, *(step / 10 for step in range(1, 11)))


class Prover:
    """The best tree so far and the best bound, both as summed costs."""

    def __init__(self, problem: Problem, space: Space, run: Run, seed: int) -> None:
        self.problem, self.space, self.run, self.seed = problem, space, run, seed
        self.depth = root_depth(problem)
        self.nodes, self.cost, self.low = one_leaf(problem.columns), math.inf, space.floor
        self.n_anneals = 0
        self.offer(self.nodes)

    @property
    def proved(self) -> bool:
        """Whether the bound has met the best tree."""
        return self.low >= self.cost - 10 * self.problem.tolerance

    @property
    def budget(self) -> float:
        """The best tree's cost, as an excess."""
        return self.cost - self.space.floor

    def offer(self, nodes: np.ndarray) -> None:
        """Keep a tree if it is the best so far."""
        cost = tree_cost(self.problem, nodes)
        if cost < self.cost - self.problem.tolerance:
            self.nodes, self.cost = nodes, cost
            self.run.record(cost / self.problem.scale)

    def anneal(self, effort: float | None) -> None:
        """Offer the best tree of one more run of the annealer. None spends all the time left."""
        problem = self.problem
        if problem.max_depth < 0:
            problem = problem._replace(max_depth=_UNLIMITED_ANNEAL_DEPTH)
        if not self.n_anneals:
            with self.run.paused():
                prepare_anneal(problem)
        self.n_anneals += 1
        with self.run.share(1.0 if effort is None else 0.5):
            self.offer(anneal(problem, self.run, self.seed + self.n_anneals, effort)[0])

    def take_turn(self, solver: Solver, work: int) -> bool:
        """Continue the solver's search, and say if it ended. If so, keep its tree and bound."""
        run, floor = self.run, self.space.floor

        def record(best: float) -> None:
            run.record((floor + best) / self.problem.scale)

        if not run.call(solver.resume, run.halt, solver.work + work, record):
            return False
        bounds = solver.bounds
        self.low = max(self.low, floor + bounds.low)
        if bounds.high < self.budget - self.problem.tolerance:
            self.offer(solver.tree(self.space.everything(), self.depth))
        return True

    def prove(self, solver: Solver) -> None:
        """Let the solver and the annealer take turns, until the solver's search ends."""
        points = self.space.points
        # The solver cannot pause within a subproblem of depth 2, and this is about what one costs.
        step = points.ranks.size * self.space.n_splits // (100 if len(points.label) else 1)
        if self.depth > 1 and (step > _FIRST_TURN or self.space.reductions):
            self.anneal(0.1)
        solver.begin(self.space.everything(), self.depth, self.budget)
        work = _FIRST_TURN
        while not self.take_turn(solver, work):
            work = min(4 * work, 2**50)
            if work * _EFFORT_PER_WORK <= _MOST_EFFORT:
                self.anneal(work * _EFFORT_PER_WORK)
                solver.tighten(self.budget)

    def raise_bound(self, solver: Solver) -> None:
        """Rule out ever larger costs: a small budget prunes so much that its search soon ends."""
        start, gap = self.low - self.space.floor, self.cost - self.low
        for share in _BUDGET_SHARES:
            if self.proved or self.run.stopped or solver.full:
                break
            solver.begin(self.space.everything(), self.depth, min(start + share * gap, self.budget))
            self.take_turn(solver, 2**60)
