"""Annealing for objectives that are not a sum over the leaves.

The ordinary annealer proposes trees for a surrogate: an additive loss whose classes or treatments
are priced to mimic the objective near the best tree so far. Chains that accept by the objective
itself then carry on from the best few trees, for several generations.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import prepare
from annealtree.engine.nodes import SIZE, one_leaf
from annealtree.engine.problem import Problem
from annealtree.engine.rng import new_state
from annealtree.search.anneal.annealer import anneal
from annealtree.search.anneal.runner import prepare_anneal
from annealtree.search.nonadditive.chain import run_chain
from annealtree.search.nonadditive.objectives import AreaObjective, BudgetObjective, Objective
from annealtree.search.nonadditive.sweep import NonadditiveProblem, new_sweep
from annealtree.search.nonadditive.tree_loss import table_loss
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem

_N_PROPOSALS, _N_GENERATIONS, _N_CHAINS = 4, 3, 4
_PROPOSING = 0.5  # the share of a time limit that goes to the surrogate
_PROPOSAL_EFFORT = 0.5
_TEMPERATURE = 0.1  # divided by sqrt(rows), as the loss's sampling error is
_TIE = 1e-10  # the least penalty in a chain, so that it drops useless splits
_OPERATIONS_A_SECOND = 3e8


class Scored(NamedTuple):
    """A tree, its table of leaf sums, and its cost: the loss plus the penalty of its splits."""

    cost: float
    nodes: np.ndarray
    sums: np.ndarray


def score_tree(problem: NonadditiveProblem, objective: Objective, nodes: np.ndarray) -> Scored:
    """Score a tree exactly, where the kernels may only estimate its loss."""
    sums = objective.leaf_sums(problem.columns, nodes)
    return Scored(objective.label(sums).loss + problem.penalty * (len(sums) - 1), nodes, sums)


def default_work(problem: NonadditiveProblem) -> float:
    """Return the operations that all chains of one search get at effort 1."""
    cells = len(problem.stats) * min(len(problem.columns.codes), 24)
    return min(1e5 * cells, 5e8 + 600 * cells)


def improve(
    problem: NonadditiveProblem,
    objective: Objective,
    run: Run,
    start: np.ndarray,
    prices: np.ndarray,
    work: float,
    seed: int,
) -> Scored:
    """Run one chain from a tree, unless `work` is 0, then move each threshold to its best place."""
    chained = problem._replace(penalty=max(problem.penalty, _TIE))
    heat, nodes = _TEMPERATURE / math.sqrt(len(problem.stats)), start
    for amount in (math.ceil(work), 0) if work else (0,):
        sweep = new_sweep(chained, nodes, prices, int(new_state(seed)[0]), run.halt)
        current, best = np.zeros_like(sweep.tree.nodes), np.zeros_like(sweep.tree.nodes)
        run_chain(chained, sweep, current, best, amount, heat)
        nodes = best[: best[0, SIZE]].copy()
    return score_tree(problem, objective, nodes)


def _surrogate_problem(
    problem: NonadditiveProblem, objective: Objective, prices: np.ndarray, smooth: bool
) -> Problem:
    task, rate = objective.surrogate(prices, smooth)
    return make_problem(
        problem.columns,
        task,
        problem.max_depth,
        problem.min_leaf,
        problem.penalty * rate,
        problem.max_leaves,
    )


def prepare_annealing(problem: NonadditiveProblem, objective: Objective) -> None:
    """Load or compile all that the search needs, before its clock starts."""
    leaf, prices = one_leaf(problem.columns), np.ones(max(len(problem.spec.caps), 2))
    sweep = new_sweep(problem, leaf, prices, 0, np.zeros(1, dtype=np.int64))
    prepare(run_chain, problem, sweep, leaf, leaf, 0, 0.0)
    if isinstance(objective, BudgetObjective):
        prepare(table_loss, problem.spec, sweep.table, 0.0, 0)
        prices = prices[: objective.n_treatments]
    prepare_anneal(_surrogate_problem(problem, objective, prices, True))
    objective.prices([objective.leaf_sums(problem.columns, leaf)])  # may import scipy


class _Population:
    """The best trees so far, with distinct costs, and the leaf sums of the surrogate's trees."""

    def __init__(
        self, problem: NonadditiveProblem, objective: Objective, run: Run, seed: int
    ) -> None:
        self.problem, self.objective, self.run = problem, objective, run
        self.rng = np.random.default_rng(seed)
        self.trees: list[Scored] = []
        self.seen: list[np.ndarray] = []
        self.admit([score_tree(problem, objective, one_leaf(problem.columns))])

    def admit(self, trees: list[Scored]) -> None:
        """Keep the best of these trees and the present ones; of equals, the smallest."""
        distinct: dict[float, Scored] = {}
        for tree in sorted(self.trees + trees, key=lambda tree: len(tree.nodes)):
            distinct.setdefault(round(tree.cost, 11), tree)
        self.trees = [distinct[value] for value in sorted(distinct)[:_N_CHAINS]]
        self.run.record(self.objective.in_user_units(self.trees[0].cost))

    def prices(self) -> np.ndarray:
        """Return the surrogate's prices that suit the best trees."""
        return self.objective.prices([tree.sums for tree in self.trees] + self.seen)

    def seed(self) -> int:
        """Draw a seed."""
        return int(self.rng.integers(2**31))

    def run_chains(self, starts: Sequence[np.ndarray], work: float) -> None:
        """Run a chain from each tree."""
        prices = self.prices()

        def job(start: tuple[np.ndarray, int]) -> Scored:
            return improve(self.problem, self.objective, self.run, start[0], prices, work, start[1])

        self.admit(self.run.map(job, [(nodes, self.seed()) for nodes in starts]))

    @property
    def finished(self) -> bool:
        """Whether the time is up, or no tree with a split can be better."""
        return self.run.stopped or self.trees[0].cost <= self.problem.penalty + 2 * _TIE


def anneal_nonadditive(
    problem: NonadditiveProblem, objective: Objective, run: Run, seed: int, effort: float | None
) -> Scored:
    """Return the best tree found. With `effort=None`, spend the run's time."""
    population = _Population(problem, objective, run, seed)
    if problem.max_depth == 0 or len(problem.stats) < 2 * problem.min_leaf:
        return population.trees[0]
    timed, total = effort is None, default_work(problem)
    work = min(total, run.remaining * _OPERATIONS_A_SECOND) if effort is None else total * effort
    work /= _N_GENERATIONS * _N_CHAINS
    population.run_chains([population.trees[0].nodes], work / 2)
    for step in range(_N_PROPOSALS):
        if population.finished:
            break
        smooth = step % 2 == 0 or isinstance(objective, AreaObjective)
        prices = population.prices()
        if isinstance(objective, AreaObjective):
            prices[0] *= (1, 0.3, 1, 3)[step]
        surrogate = _surrogate_problem(problem, objective, prices, smooth)
        with run.share(_PROPOSING / (_N_PROPOSALS - step * _PROPOSING)), run.unrecorded():
            share = None if effort is None else effort * _PROPOSAL_EFFORT
            starts = anneal(surrogate, run, population.seed(), share)[:2]
        population.seen.append(objective.leaf_sums(problem.columns, starts[0]))
        population.run_chains(starts, work / 4)
    generation = 0
    while (timed or generation < _N_GENERATIONS) and not population.finished:
        # Half of the chains go to the best tree. A timed run also starts some afresh.
        starts = [population.trees[i % len(population.trees)].nodes for i in (0, 1, 0, 2)]
        if generation > _N_GENERATIONS and generation % 2:
            starts[-1] = one_leaf(problem.columns)
        starts += [starts[0]] * (timed * max(run.n_threads - _N_CHAINS, 0))
        before = run.elapsed
        population.run_chains(starts, work)
        if timed:
            spent = run.elapsed - before
            run.advance(spent / (run.elapsed + max(run.remaining, 0)))
            work *= min(max(run.remaining / 3 / spent, 0.25), 1.5)
        else:
            run.advance((1 - _PROPOSING) / _N_GENERATIONS)
        generation += 1
    return population.trees[0]
