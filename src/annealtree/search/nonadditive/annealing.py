"""Annealing for whole-tree objectives.

The annealer of summable losses proposes trees, on a task that is reweighted or priced to mimic
the objective near the best tree so far. Chains that accept by the objective itself then carry on
from the best few, generation after generation.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from annealtree.engine.jit import prepare
from annealtree.engine.nodes import one_leaf
from annealtree.engine.problem import Problem
from annealtree.engine.rng import new_state
from annealtree.search.anneal.driver import anneal, prepare_anneal
from annealtree.search.nonadditive.chain import chain_arguments, run_chain
from annealtree.search.nonadditive.goal import judge as judge_table
from annealtree.search.nonadditive.goal import make_table
from annealtree.search.nonadditive.objectives import AreaJudge, BudgetJudge, Judge
from annealtree.search.nonadditive.sweep import NonadditiveProblem
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem

_N_PROPOSALS, _N_GENERATIONS, _N_CHAINS = 4, 3, 4
_PROPOSING = 0.5  # the share of a time limit that goes to summable losses
_PROPOSAL_EFFORT = 0.5
_HEAT = 0.1  # over the root of the number of rows, which is how the loss varies by chance
_TIE = 1e-10  # a split's least cost in a chain, so that useless ones go
_OPERATIONS_A_SECOND = 3e8


class Scored(NamedTuple):
    """A tree, its table of leaf sums, and its objective in the judge's units."""

    objective: float
    nodes: np.ndarray
    sums: np.ndarray


def score_tree(problem: NonadditiveProblem, judge: Judge, nodes: np.ndarray) -> Scored:
    """Judge a tree exactly."""
    sums = judge.leaf_sums(problem.columns, nodes)
    return Scored(judge.label(sums).loss + problem.penalty * (len(sums) - 1), nodes, sums)


def default_work(problem: NonadditiveProblem) -> float:
    """Return the operations that all chains of one search get at effort 1."""
    cells = len(problem.stats) * min(len(problem.columns.codes), 24)
    return min(1e5 * cells, 5e8 + 600 * cells)


def improve(
    problem: NonadditiveProblem,
    judge: Judge,
    run: Run,
    start: np.ndarray,
    guide: np.ndarray,
    work: float,
    seed: int,
) -> Scored:
    """Run one chain from a tree, then set each threshold at its best. With no work, only that."""
    chained = problem._replace(penalty=max(problem.penalty, _TIE))
    heat, nodes = _HEAT / math.sqrt(len(problem.stats)), start
    for amount in (math.ceil(work), 0) if work else (0,):
        arguments = chain_arguments(chained, nodes, guide, int(new_state(seed)[0]))
        run_chain(*arguments, amount, heat, run.halt)
        best = arguments[-1]
        nodes = best[: best[0, 1]].copy()
    return score_tree(problem, judge, nodes)


def _summable_problem(
    problem: NonadditiveProblem, judge: Judge, guide: np.ndarray, smooth: bool
) -> Problem:
    task, rate = judge.summable(guide, smooth)
    return make_problem(
        problem.columns, task, problem.max_depth, problem.min_leaf, problem.penalty * rate
    )


def prepare_annealing(problem: NonadditiveProblem, judge: Judge) -> None:
    """Compile the kernels."""
    leaf, guide = one_leaf(problem.columns), np.ones(max(len(problem.goal.caps), 2))
    prepare(
        run_chain, *chain_arguments(problem, leaf, guide, 0), 0, 0.0, np.zeros(1, dtype=np.int64)
    )
    if isinstance(judge, BudgetJudge):
        prepare(judge_table, problem.goal, make_table(problem.goal, 1, 1), 0.0, 0)
        guide = guide[: judge.n_treatments]
    prepare_anneal(_summable_problem(problem, judge, guide, True))
    judge.guide([judge.leaf_sums(problem.columns, leaf)])  # loads what it needs, off the clock


@contextmanager
def unrecorded(run: Run) -> Iterator[None]:
    """Keep a block's objectives, which are of some other problem, out of the history."""
    recording, run.recording = run.recording, False
    yield
    run.recording = recording


class _Population:
    """The best trees so far, with distinct objectives, and the tables of all that were seen."""

    def __init__(self, problem: NonadditiveProblem, judge: Judge, run: Run, seed: int) -> None:
        self.problem, self.judge, self.run = problem, judge, run
        self.rng = np.random.default_rng(seed)
        self.trees: list[Scored] = []
        self.seen: list[np.ndarray] = []
        self.admit([score_tree(problem, judge, one_leaf(problem.columns))])

    def admit(self, trees: list[Scored]) -> None:
        """Keep the best of these trees and the present ones; of equals, the smallest."""
        distinct: dict[float, Scored] = {}
        for tree in sorted(self.trees + trees, key=lambda tree: len(tree.nodes)):
            distinct.setdefault(round(tree.objective, 11), tree)
        self.trees = [distinct[value] for value in sorted(distinct)[:_N_CHAINS]]
        self.run.record(self.judge.offset + self.judge.unit * self.trees[0].objective)

    def guide(self) -> np.ndarray:
        """Return the class costs or prices that suit the best trees."""
        return self.judge.guide([tree.sums for tree in self.trees] + self.seen)

    def seed(self) -> int:
        """Draw a seed."""
        return int(self.rng.integers(2**31))

    def breed(self, starts: Sequence[np.ndarray], work: float) -> None:
        """Run a chain from each tree."""
        guide = self.guide()

        def job(start: tuple[np.ndarray, int]) -> Scored:
            return improve(self.problem, self.judge, self.run, start[0], guide, work, start[1])

        self.admit(self.run.map(job, [(nodes, self.seed()) for nodes in starts]))

    @property
    def finished(self) -> bool:
        """Whether the time is up, or no tree with a split can be better."""
        return self.run.stopped or self.trees[0].objective <= self.problem.penalty + 2 * _TIE


def anneal_whole(
    problem: NonadditiveProblem, judge: Judge, run: Run, seed: int, effort: float | None
) -> Scored:
    """Return the best tree found. With `effort=None`, spend the run's time."""
    population = _Population(problem, judge, run, seed)
    if problem.max_depth == 0 or len(problem.stats) < 2 * problem.min_leaf:
        return population.trees[0]
    timed, total = effort is None, default_work(problem)
    work = min(total, run.remaining * _OPERATIONS_A_SECOND) if effort is None else total * effort
    work /= _N_GENERATIONS * _N_CHAINS
    population.breed([population.trees[0].nodes], work / 2)
    for step in range(_N_PROPOSALS):
        if population.finished:
            break
        smooth = step % 2 == 0 or isinstance(judge, AreaJudge)
        guide = population.guide()
        if isinstance(judge, AreaJudge):
            guide[0] *= (1, 0.3, 1, 3)[step]
        summable = _summable_problem(problem, judge, guide, smooth)
        with run.share(_PROPOSING / (_N_PROPOSALS - step * _PROPOSING)), unrecorded(run):
            share = None if effort is None else effort * _PROPOSAL_EFFORT
            starts = anneal(summable, run, population.seed(), share)[:2]
        population.seen.append(judge.leaf_sums(problem.columns, starts[0]))
        population.breed(starts, work / 4)
    generation = 0
    while (timed or generation < _N_GENERATIONS) and not population.finished:
        # Half of the chains go to the best tree. A timed run also starts some afresh.
        starts = [population.trees[i % len(population.trees)].nodes for i in (0, 1, 0, 2)]
        if generation > _N_GENERATIONS and generation % 2:
            starts[-1] = one_leaf(problem.columns)
        starts += [starts[0]] * (timed * max(run.n_threads - _N_CHAINS, 0))
        before = run.elapsed
        population.breed(starts, work)
        if timed:
            spent = run.elapsed - before
            run.advance(spent / (run.elapsed + max(run.remaining, 0)))
            work *= min(max(run.remaining / 3 / spent, 0.25), 1.5)
        else:
            run.advance((1 - _PROPOSING) / _N_GENERATIONS)
        generation += 1
    return population.trees[0]
