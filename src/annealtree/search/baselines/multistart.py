"""Greedy growth, local search and the thesis's annealing, with their starts on all threads.

Under `max_leaves`, greedy growth is best-first. The other two know no such limit: they search as
published, and their trees are then pruned to it.
"""

import math
import threading
from typing import Any

import numpy as np

from annealtree.engine.compiling.jit import prepare, side_by_side
from annealtree.engine.nodes import CUT, FEATURE, SIZE, join, one_leaf
from annealtree.engine.problem import NO_LIMIT, Problem, limit_binds, tighten
from annealtree.engine.pruning import prepare_scoring, prune, tree_cost
from annealtree.engine.rng import new_state
from annealtree.engine.splits.sweep import new_sweeper
from annealtree.engine.working_tree import max_nodes, new_working_tree
from annealtree.search.baselines.starts import Start, run_start
from annealtree.search.run import Run
from annealtree.search.settings import SCHEDULES, ThesisSearch

_NOTHING = Start(
    0, -1, False, np.zeros(0), np.zeros(0, dtype=np.int64), 0, np.zeros(1), np.zeros((0, 5))
)
_LAST_TEMPERATURE = 0.01


class Starter:
    """Runs starts of one problem. Each thread keeps its scratch, and its memory of sweeps."""

    def __init__(self, problem: Problem, run: Run, rank: int = 1, grows: bool = False) -> None:
        self.limited, self.run, self.rank = problem, run, rank
        self.problem = tighten(problem) if grows else problem._replace(max_leaves=NO_LIMIT)
        self._local = threading.local()

    def arguments(self, tree: np.ndarray, state: np.ndarray, **stages: Any) -> tuple[Any, ...]:
        """Return the arguments of `run_start`."""
        if not hasattr(self._local, "working"):
            self._local.working = new_working_tree(self.problem)
            self._local.sweeper = new_sweeper(self.problem, self.run.halt, self.rank)
        working, sweeper = self._local.working, self._local.sweeper
        room = np.zeros((len(working.nodes), tree.shape[1]), dtype=np.int64)
        room[: len(tree)] = tree
        positions = np.zeros((2, max_nodes(self.problem)), dtype=np.int64)
        return self.problem, working, sweeper, _NOTHING._replace(**stages), state, positions, room

    def __call__(self, tree: np.ndarray, state: np.ndarray, **stages: Any) -> tuple[float, Any]:
        """Take a tree through some stages of a `Start`, and return its cost and the new tree."""
        arguments = self.arguments(tree, state, **stages)
        cost, room = run_start(*arguments), arguments[-1]
        tree = room[: room[0, SIZE]].copy()
        if limit_binds(self.limited):
            tree = prune(self.limited, tree)
            cost = tree_cost(self.limited, tree)
        self.run.record(cost / self.problem.scale)
        return cost, tree

    def last_tree(self) -> np.ndarray:
        """Return the tree at which this thread's last start ended, which need not be its best."""
        nodes = self._local.working.nodes
        return nodes[: nodes[0, SIZE]].copy()


@side_by_side()
def prepare_baselines(problem: Problem) -> None:
    """Load or compile the kernels."""
    starter = Starter(problem._replace(max_depth=0), Run())
    prepare(run_start, *starter.arguments(one_leaf(problem.columns), new_state(0)))
    prepare_scoring(problem)


def _best_first(results: list[tuple[float, np.ndarray] | None], problem: Problem) -> list[Any]:
    done = [result for result in results if result is not None]
    if not done:
        return [one_leaf(problem.columns)]
    order = sorted(range(len(done)), key=lambda i: round(done[i][0] / problem.tolerance))
    return [done[i][1] for i in order]


def greedy(problem: Problem, run: Run) -> list[np.ndarray]:
    """Grow by the best split of each node, and prune at the penalty."""
    starter, n_features = Starter(problem, run, grows=True), len(problem.columns.codes)
    leaf = one_leaf(problem.columns)
    _, tree = run.call(lambda: starter(leaf, new_state(0), n_features=n_features))
    return [prune(problem, tree)]


def _root_features(problem: Problem) -> int:
    return max(1, round(math.sqrt(len(problem.columns.codes))))


def local(problem: Problem, run: Run, seed: int, n_starts: int) -> list[np.ndarray]:
    """Run local search from random greedy trees, and return the results, best first."""
    starter, leaf = Starter(problem, run), one_leaf(problem.columns)

    def job(index: int) -> tuple[float, np.ndarray] | None:
        if run.stopped:
            return None
        state = new_state(seed, 0, index)
        return starter(leaf, state, n_features=_root_features(problem), descend=True)

    return _best_first(run.map(job, range(n_starts), progress=True), problem)


def cooling(settings: ThesisSearch) -> tuple[np.ndarray, np.ndarray]:
    """Return each step's temperature, and the rank of the split that it tries (Algorithm 2)."""
    rate = SCHEDULES[settings.schedule][0] if settings.rate is None else settings.rate
    temperature = {
        "geometric": lambda k: rate**k,
        "logarithmic": lambda k: 1 / (1 + rate * math.log(1 + k)),
        "linear": lambda k: 1 - rate * k,
    }[settings.schedule]
    total = 0
    while temperature(total + 1) >= _LAST_TEMPERATURE - 1e-12:
        total += 1
    steps = range(1, total + 1)
    ranks = [max(1, min(settings.radius, (total - 1) // k)) for k in steps]
    return np.array([temperature(k) for k in steps]), np.array(ranks, dtype=np.int64)


class Chains:
    """The published annealer's chains, by number. Those below 0 start from the `extras`."""

    def __init__(
        self,
        problem: Problem,
        run: Run,
        seed: int,
        settings: ThesisSearch,
        extra_starts: bool = True,
        peer: np.ndarray | None = None,
    ) -> None:
        self.problem, self.seed, self.chain_length = problem, seed, settings.chain_length
        self.leaf, self.extras = one_leaf(problem.columns), []
        if extra_starts:
            with run.share(0.25):
                peer = greedy(problem, run)[0] if peer is None else peer
                self.extras = [local(problem, run, seed, settings.n_starts)[0], peer, self.leaf]
        self.numbers = range(-len(self.extras), settings.n_starts)
        self.starter = Starter(problem, run, settings.radius)
        self.temperatures, self.ranks = cooling(settings)

    def anneal(
        self, number: int, n_steps: int | None = None, trace: np.ndarray = _NOTHING.trace
    ) -> tuple[float, np.ndarray]:
        """Run a chain, or its first `n_steps`, and return its best cost and tree."""
        state = new_state(self.seed, 1, number + len(self.extras))
        stages = {
            "temperatures": self.temperatures[:n_steps],
            "ranks": self.ranks[:n_steps],
            "chain_length": self.chain_length,
            "draws": np.random.default_rng(state).random(
                4 * self.chain_length * len(self.ranks) + 1
            ),
            "trace": trace,
        }
        if number < 0:
            return self.starter(self.extras[number], state, **stages)
        return self.starter(
            self.leaf,
            state,
            n_features=_root_features(self.problem),
            root_feature=number % len(self.problem.columns.codes),
            **stages,
        )


def thesis(
    problem: Problem,
    run: Run,
    seed: int,
    settings: ThesisSearch,
    extra_starts: bool = True,
    peer: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Anneal from every start, and return each chain's best tree, best first."""
    chains = Chains(problem, run, seed, settings, extra_starts, peer)

    def job(number: int) -> tuple[float, np.ndarray] | None:
        return None if run.stopped and number >= 0 else chains.anneal(number)

    return _best_first(run.map(job, chains.numbers, progress=True), problem)


def import_peer(peer: Any, X: np.ndarray, problem: Problem) -> np.ndarray:
    """Translate a fitted scikit-learn or scikit-survival tree, up to the problem's limits."""
    source, columns = peer.tree_, problem.columns
    if source.n_features != X.shape[1] or columns.categorical.any() or np.isnan(X).any():
        raise ValueError(
            "ThesisSearch(peer=...) needs a tree fitted on the same columns, all numeric and "
            "complete. Leave peer out to start from our own greedy tree."
        )

    def translate(node: int, depth: int, rows: np.ndarray) -> np.ndarray:
        split = one_leaf(columns)
        if source.children_left[node] < 0 or depth == problem.max_depth:
            return split
        feature = source.feature[node]
        below = X[:, feature].astype(np.float32) <= source.threshold[node]
        left, right = rows[below[rows]], rows[~below[rows]]
        if min(len(left), len(right)) < problem.min_leaf:
            return split
        split[0, FEATURE] = feature
        split[0, CUT] = columns.codes[feature, below].max() + 1
        return join(
            split,
            translate(source.children_left[node], depth + 1, left),
            translate(source.children_right[node], depth + 1, right),
        )

    return translate(0, 0, np.arange(len(X)))
