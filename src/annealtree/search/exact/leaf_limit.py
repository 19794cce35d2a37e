"""The exact search under `max_leaves`, by Lagrangian relaxation.

The solver knows no limit on the leaves, but it can charge more for each split. If its optimum is
then L, no tree within the limit costs less than L minus the surcharge on the most splits allowed.
That bound is tight if some surcharge makes a tree of the limit's size optimal. Otherwise any better
tree is close to L, and the graph of the trees that are so close settles the matter.
"""

import math
from contextlib import suppress

import numpy as np

from annealtree.engine.problem import Problem
from annealtree.engine.pruning import prunings, tree_cost
from annealtree.search.exact.graph import TreeGraph
from annealtree.search.exact.prover import Prover
from annealtree.search.exact.solver import Solver
from annealtree.search.exact.space import Space
from annealtree.search.run import LimitError, Run


class LimitedProver(Prover):
    """The best tree within `max_leaves`, and a bound on all such trees."""

    def __init__(self, problem: Problem, space: Space, run: Run, seed: int) -> None:
        self.max_splits = problem.max_leaves - 1
        self.losses: dict[int, float] = {}  # the least seen with each number of splits
        super().__init__(problem, space, run, seed)

    def offer(self, nodes: np.ndarray) -> None:
        """Note the loss of a tree and of its prunings, and keep the best within the limit."""
        for tree in (nodes, *prunings(self.problem, nodes)):
            n_splits, loss = len(tree) // 2, tree_cost(self.problem._replace(penalty=0.0), tree)
            self.losses[n_splits] = min(loss, self.losses.get(n_splits, math.inf))
            if n_splits <= self.max_splits:
                super().offer(tree)

    def _next_penalty(self) -> float:
        """Return the penalty whose bound would be highest, if no better trees existed.

        It is the slope of the lower convex hull of `losses`, just before the limit.
        """
        fewer = [item for item in self.losses.items() if item[0] < self.max_splits]
        more = [item for item in self.losses.items() if item[0] >= self.max_splits]
        slopes = [
            max(((loss - other) / (size - n) for size, other in more), default=0.0)
            for n, loss in fewer
        ]
        return max(self.problem.penalty, min(slopes, default=0.0))

    def _relax(self, penalty: float, megabytes: float) -> Solver:
        """Solve without the limit at a higher penalty, and keep the tree and the bound."""
        run, floor, members = self.run, self.space.floor, self.space.everything()
        solver = Solver(self.space.with_penalty(penalty), megabytes, run)
        budget = min(loss + penalty * n for n, loss in self.losses.items()) - floor
        bounds = run.call(solver.solve, members, self.depth, budget, run.halt)
        surcharge = (penalty - self.problem.penalty) * self.max_splits
        self.low = max(self.low, floor + bounds.low - surcharge)
        if bounds.high < budget - self.problem.tolerance:
            self.offer(solver.tree(members, self.depth))
        return solver

    def prove_within_limit(self, megabytes: float) -> Solver:
        """Find the optimum, unless time or memory runs out, and return the last solver used.

        The solver and the graph may each take `megabytes`.
        """
        tried = set()
        while (penalty := self._next_penalty()) not in tried:
            tried.add(penalty)
            solver = self._relax(penalty, megabytes)
            if self.proved or self.run.stopped or solver.full:
                return solver
        graph = TreeGraph(self.problem, solver, self.run, megabytes, cheapest_only=True)
        with suppress(LimitError, RecursionError):
            root, keys = self.run.call(graph.within, self.budget)
            if keys:
                self.offer(next(graph.trees(root, keys[0])))
            self.low = self.cost
        return solver
