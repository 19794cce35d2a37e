"""Running chains: the trees that they may visit, their scratch arrays, and each call's plan."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from annealtree.engine.compiling.jit import prepare, side_by_side
from annealtree.engine.nodes import SIZE, one_leaf
from annealtree.engine.problem import Columns, Problem, tighten
from annealtree.engine.pruning import prepare_scoring, prune, tree_cost
from annealtree.engine.rng import new_state
from annealtree.engine.splits.bins import Bins, no_bins, prepare_bins
from annealtree.engine.splits.sweep import Sweeper, new_sweeper
from annealtree.engine.working_tree import (
    WorkingTree,
    max_nodes,
    new_working_tree,
)
from annealtree.search.anneal.chain import Chain, Plan
from annealtree.search.anneal.kicks import KICKS
from annealtree.search.anneal.moves import PlainScratch, run_chain
from annealtree.search.anneal.recipe import RECIPE
from annealtree.search.anneal.work import (
    UNLIMITED,
)
from annealtree.search.run import Run

T = TypeVar("T")


class TreeSpace:
    """The trees that the annealer may choose among: all, unless a subclass adds constraints."""

    kernel: Any = staticmethod(run_chain)  # advances a chain

    def start(self, columns: Columns) -> np.ndarray:
        """Return the smallest tree."""
        return one_leaf(columns)

    def adapt(self, problem: Problem) -> Problem:
        """Return a problem with the limits that the kernel needs."""
        return problem

    def start_work(self, problem: Problem) -> float:
        """Estimate the work of growing a chain's first tree, where it dwarfs the rows' visits."""
        return 0.0

    def scratch(self, problem: Problem, working: WorkingTree, sweeper: Sweeper) -> Any:
        """Allocate one thread's scratch for `kernel`."""
        record = new_working_tree(problem)._replace(rows=working.rows, spare=working.spare)
        saved = new_working_tree(problem)._replace(spare=working.spare)
        return PlainScratch(working, sweeper, record, saved, working.nodes.copy())

    def prepare(self, problem: Problem) -> None:
        """Load or compile the kernels."""
        prepare_anneal(problem)

    def cost(self, problem: Problem, nodes: np.ndarray) -> float:
        """Return a tree's summed loss, plus the penalty of its splits."""
        return tree_cost(problem, nodes)

    def prune(self, problem: Problem, nodes: np.ndarray) -> np.ndarray:
        """Return the best pruning of a tree within the problem's limit on leaves."""
        return prune(problem, nodes)

    def repair(self, problem: Problem, run: Run, nodes: np.ndarray) -> np.ndarray:
        """Make a tree that was found on other rows feasible, and change it no further."""
        return polish_tree(problem, run, nodes, self, 0)


ALL_TREES = TreeSpace()


class ChainRunner:
    """Runs chains on one problem, and lends each running chain a set of scratch arrays."""

    def __init__(
        self,
        problem: Problem,
        run: Run,
        whole: bool = True,
        bins: Bins | None = None,
        space: TreeSpace = ALL_TREES,
    ) -> None:
        self.problem, self.run, self.whole, self.space = space.adapt(problem), run, whole, space
        self.extra_penalty = 0.0  # on each split, beyond the problem's penalty
        self.bins = no_bins() if bins is None else bins  # for the screen
        self.idle: list[Any] = []

    def reserve(self, n_chains: int) -> None:
        """Allocate in the calling thread, where memory that it has freed can be used again."""
        while len(self.idle) < min(n_chains, self.run.n_threads):
            working = new_working_tree(self.problem)
            sweeper = new_sweeper(self.problem, self.run.halt, max_enumerated=6, bins=self.bins)
            self.idle.append(self.space.scratch(self.problem, working, sweeper))

    def map(self, job: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        self.reserve(len(items))
        return self.run.map(job, items)

    def advance(self, chain: Chain, plan: Plan) -> int:
        scratch = self.idle.pop()
        problem = self.problem._replace(penalty=self.problem.penalty + self.extra_penalty)
        work: int = self.space.kernel(problem, scratch, chain, plan)
        self.idle.append(scratch)
        if self.whole:
            cost = chain.costs[0] - self.extra_penalty * (chain.best[0, SIZE] // 2)
            self.run.record(cost / self.problem.scale)
        return work

    def advance_once(self, chain: Chain, plan: Plan) -> None:
        self.map(lambda chain: self.advance(chain, plan), [chain])

    def advance_all(self, chains: list[Chain], plans: list[Plan]) -> int:
        def job(i: int) -> int:
            return 0 if self.run.stopped else self.advance(chains[i], plans[i])

        return sum(self.map(job, range(len(chains))))


def new_chain(problem: Problem, tree: np.ndarray, *seed: int) -> Chain:
    # Twice the room: a sample's leaves may be smaller than their share, through rounding.
    room = np.zeros((2 * max_nodes(problem) + 3, tree.shape[1]), dtype=np.int64)
    room[: len(tree)] = tree
    rises = np.zeros(problem.max_depth + 1)
    return Chain(room, room.copy(), new_state(*seed), rises, np.full(2, np.inf))


def best_tree(chain: Chain) -> np.ndarray:
    return chain.best[: chain.best[0, SIZE]].copy()


def cost_per_leaf(chain: Chain) -> float:
    """Return the best tree's cost, a leaf."""
    return float(chain.costs[0] / (chain.best[0, SIZE] // 2 + 1))


def restart(chain: Chain) -> None:
    """Go back to the best tree, and forget its cost."""
    chain.tree[:] = chain.best
    chain.costs[:] = np.inf


def make_plan(
    donor: np.ndarray,
    n_features: int = 0,
    work: float = 0,
    limit: float = UNLIMITED,
    heat: float = 0,
    smooth: float = 0,
    screened: bool = False,
    odds: Mapping[str, float] = RECIPE.odds,
    slight: float = 0,
) -> Plan:
    cumulative = np.cumsum([odds[kick] for kick in KICKS], dtype=np.float64)
    work, limit = min(work, UNLIMITED), min(limit, UNLIMITED)
    counts = int(n_features), int(work), int(limit)
    return Plan(*counts, float(heat), float(smooth), cumulative, donor, screened, float(slight))


@side_by_side()
def prepare_anneal(problem: Problem, space: TreeSpace = ALL_TREES) -> None:
    """Load or compile the kernels."""
    problem, leaf = problem._replace(max_depth=0), one_leaf(problem.columns)
    runner = ChainRunner(problem, Run(), space=space)
    runner.reserve(1)
    prepare(space.kernel, problem, runner.idle[0], new_chain(problem, leaf, 0), make_plan(leaf))
    prepare_bins(problem.columns)
    prepare_scoring(problem)


def within_limit(problem: Problem, tree: np.ndarray, space: TreeSpace) -> np.ndarray:
    return tree if len(tree) < 2 * problem.max_leaves else space.prune(problem, tree)


def polish_tree(
    problem: Problem, run: Run, nodes: np.ndarray, space: TreeSpace, limit: float = UNLIMITED
) -> np.ndarray:
    """Make a tree feasible, and improve it by local search until `limit` work is spent."""
    nodes, problem = within_limit(problem, nodes, space), space.adapt(tighten(problem))
    chain = new_chain(problem, nodes, 0)
    runner = ChainRunner(problem, run, whole=False, space=space)
    runner.advance_once(chain, make_plan(nodes, limit=limit))
    return best_tree(chain)
