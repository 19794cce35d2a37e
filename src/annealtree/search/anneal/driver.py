"""Our annealer's race: many chains start, and the weaker ones drop out as it cools.

Where the budget is small for the data, the first round sees a sample of the rows, which grows from
round to round. On a very long table even the last round sees a sample, and only the closing local
search sees all rows. A sample keeps the codes, so trees carry over.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from annealtree.engine.bins import Bins, make_bins, no_bins, prepare_bins
from annealtree.engine.jit import prepare, side_by_side
from annealtree.engine.losses import DEVIANCE
from annealtree.engine.nodes import SIZE, one_leaf
from annealtree.engine.problem import NO_LIMIT, Columns, Problem, take_rows, tighten
from annealtree.engine.pruning import prepare_scoring, prune, tree_cost
from annealtree.engine.rng import new_state
from annealtree.engine.simd import LANES
from annealtree.engine.sweep import Sweeper, new_sweeper
from annealtree.engine.working_tree import (
    FLAT_LOSSES,
    WorkingTree,
    max_nodes,
    new_working_tree,
    smooth_unit,
)
from annealtree.search.anneal.chain import Chain, Plan, run_chain
from annealtree.search.anneal.kicks import KICKS
from annealtree.search.run import Run


@dataclass(frozen=True)
class Recipe:
    """The race's constants. A pair holds the values of the first round and of the last."""

    odds: Mapping[str, float]  # of each kick
    screened: bool = True
    heat: tuple[float, float] = (0.2, 0.13)
    smooth: tuple[float, float] = (0.25, 0.05)
    descents_per_chain: float = 40  # the budget, in local searches, that pays for one more chain
    descents_per_sample: tuple[float, float] = (400, 18)  # a sample is small enough for these
    least_rows: int = 800  # of a sample
    # A split that gains next to nothing still pins the thresholds above it, once its leaves are of
    # the least size. So each round charges a split this share of a greedy leaf's mean loss.
    toll: tuple[float, ...] = (0.03, 0.006, 0, 0)


RECIPE = Recipe(
    {
        "resplit": 1,
        "insert": 1.3,
        "nudge": 1.8,
        "lift": 0.8,
        "hoist": 1.5,
        "cross": 1,
        "regrow": 0.7,
    }
)
# Under `max_leaves`, good trees differ more in shape, and the shadow price does the toll's job.
RECIPE_UNDER_LIMIT = Recipe(
    {
        "resplit": 1,
        "insert": 2,
        "nudge": 0.8,
        "lift": 1.8,
        "hoist": 0.8,
        "cross": 0.5,
        "regrow": 0.9,
    },
    heat=(0.8, 0.15),
    toll=(0, 0, 0, 0),
)
_WORK_PER_SECOND = 1e8  # a first guess for one thread; each round measures it again
_UNLIMITED = 2**60
_SLIGHT = 1e-4  # of a leaf's mean loss: a gain too small to search a subtree again for
# The greedy tree and the closing local search scan every feature, if a scan of all levels takes
# no more than this share of the budget, or this much work.
_EXACT_SHARE, _EXACT_WORK = 0.005, 3e5
_FINISHING_WORK = 40  # a row: to place, prune and score the final tree
_FEWEST_ROWS = 200  # that are searched, however short the time
_STARTS_PER_CHAIN = 8  # a chain's budget is at least this many times its start's work
T = TypeVar("T")


def _recipe(problem: Problem) -> Recipe:
    return RECIPE if problem.max_leaves == NO_LIMIT else RECIPE_UNDER_LIMIT


class TreeSpace:
    """The trees that the annealer may choose among: all, unless a subclass adds constraints."""

    def start(self, columns: Columns) -> np.ndarray:
        """Return the smallest tree."""
        return one_leaf(columns)

    def adapt(self, problem: Problem) -> Problem:
        """Return a problem with the limits that the kernel needs."""
        return problem

    def start_work(self, problem: Problem) -> float:
        """Estimate the work of growing a chain's first tree, where it dwarfs the rows' visits."""
        return 0.0

    def scratch(self, problem: Problem, working: WorkingTree, sweeper: Sweeper) -> tuple[Any, ...]:
        """Return the arguments of `kernel` between the problem and the chain."""
        record = new_working_tree(problem)._replace(rows=working.rows, spare=working.spare)
        saved = new_working_tree(problem)._replace(spare=working.spare)
        return working, sweeper, record, saved, working.nodes.copy()

    @property
    def kernel(self) -> Any:
        """The kernel that advances a chain."""
        return run_chain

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
        """Make a tree that was found on other rows feasible."""
        return repair(problem, run, nodes)


ALL_TREES = TreeSpace()


class _Track:
    """Runs chains on one problem, and lends each running chain a set of scratch arrays."""

    def __init__(
        self,
        problem: Problem,
        run: Run,
        whole: bool = True,
        screened: bool = False,
        space: TreeSpace = ALL_TREES,
    ) -> None:
        self.problem, self.run, self.whole, self.space = space.adapt(problem), run, whole, space
        self.toll = 0.0  # on each split, beyond the problem's penalty
        self.bins: Bins = make_bins(problem) if screened else no_bins()
        self.idle: list[tuple[Any, ...]] = []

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
        tolled = self.problem._replace(penalty=self.problem.penalty + self.toll)
        work: int = self.space.kernel(tolled, *scratch, chain, plan)
        self.idle.append(scratch)
        if self.whole:
            cost = chain.costs[0] - self.toll * (chain.best[0, SIZE] // 2)
            self.run.record(cost / self.problem.scale)
        return work

    def advance_once(self, chain: Chain, plan: Plan) -> None:
        self.map(lambda chain: self.advance(chain, plan), [chain])

    def advance_all(self, chains: list[Chain], plans: list[Plan]) -> int:
        def job(i: int) -> int:
            return 0 if self.run.stopped else self.advance(chains[i], plans[i])

        return sum(self.map(job, range(len(chains))))


def _new_chain(problem: Problem, tree: np.ndarray, *seed: int) -> Chain:
    # Twice the room: a sample's leaves may be smaller than their share, through rounding.
    room = np.zeros((2 * max_nodes(problem) + 3, tree.shape[1]), dtype=np.int64)
    room[: len(tree)] = tree
    rises = np.zeros(problem.max_depth + 1)
    return Chain(room, room.copy(), new_state(*seed), rises, np.full(2, np.inf))


def _best(chain: Chain) -> np.ndarray:
    return chain.best[: chain.best[0, SIZE]].copy()


def _leaf_loss(chain: Chain) -> float:
    """Return the best tree's cost, a leaf."""
    return float(chain.costs[0] / (chain.best[0, SIZE] // 2 + 1))


def _restart(chain: Chain) -> None:
    """Go back to the best tree, and forget its cost."""
    chain.tree[:] = chain.best
    chain.costs[:] = np.inf


def _plan(
    donor: np.ndarray,
    n_features: int = 0,
    work: float = 0,
    limit: float = _UNLIMITED,
    heat: float = 0,
    smooth: float = 0,
    screened: bool = False,
    odds: Mapping[str, float] = RECIPE.odds,
    slight: float = 0,
) -> Plan:
    cumulative = np.cumsum([odds[kick] for kick in KICKS], dtype=np.float64)
    work, limit = min(work, _UNLIMITED), min(limit, _UNLIMITED)
    counts = int(n_features), int(work), int(limit)
    return Plan(*counts, float(heat), float(smooth), cumulative, donor, screened, float(slight))


@side_by_side()
def prepare_anneal(problem: Problem, space: TreeSpace = ALL_TREES) -> None:
    """Load or compile the kernels."""
    problem, leaf = problem._replace(max_depth=0), one_leaf(problem.columns)
    track = _Track(problem, Run(), space=space)
    track.reserve(1)
    prepare(space.kernel, problem, *track.idle[0], _new_chain(problem, leaf, 0), _plan(leaf))
    prepare_bins(problem.columns)
    prepare_scoring(problem)


def _likely_depth(problem: Problem) -> float:
    depth = min(problem.max_depth, 2 * np.log2(2 + len(problem.stats) / problem.min_leaf))
    return float(max(1, min(depth, 1 + np.log2(problem.max_leaves))))


def _descent_work(problem: Problem, n_rows: int) -> float:
    """Estimate the work of one local search from nothing. The screen spares the numeric scans."""
    features = np.where(problem.columns.categorical, 1, 1 / 6).sum()
    return float(2 * (features + 9) * _likely_depth(problem) * (n_rows + 20))


def default_work(problem: Problem) -> float:
    """Return the work at effort 1: a few seconds of one thread, less if tiny, more if huge."""
    problem, n_rows = tighten(problem), len(problem.stats)
    descent = _descent_work(problem, n_rows)
    ample = max(1e7, descent * 40 * 3 ** min(problem.max_depth, np.log2(2 * problem.max_leaves), 4))
    return min(ample, max(2.5e8, 2.5 * _descent_work(problem, min(n_rows, 2000 + n_rows // 10))))


def _sample(problem: Problem, rows: np.ndarray) -> Problem:
    share = len(rows) / len(problem.stats)
    rows = np.sort(rows)
    return problem._replace(
        columns=take_rows(problem.columns, rows),
        stats=problem.stats[rows],
        loss=problem.loss._replace(min_count=problem.loss.min_count * share),
        min_leaf=max(1, round(problem.min_leaf * share)),
        penalty=problem.penalty * share,
    )


def _between(ends: tuple[float, float], t: float) -> float:
    return ends[0] * (ends[1] / ends[0]) ** t


def _slowdown(n_rows: float) -> float:
    """Return how many times as long a row's visit takes, as the rows outgrow the cache."""
    return float(np.clip(n_rows / 20_000, 1, 3))


def _hides_in_bins(problem: Problem, n_rows: int) -> bool:
    """Say whether the best splits may cut off less than a bin, and so escape the screen.

    Under the deviance a few early events can gain much, unless the rows are many.
    """
    return problem.loss.code == DEVIANCE and LANES * problem.min_leaf < n_rows < 2000


def _work_left(run: Run, budget: float | None) -> float:
    return max(0.0, _WORK_PER_SECOND * run.n_threads * run.remaining) if budget is None else budget


def _multiple(count: float, n_threads: int) -> int:
    """Round a number of chains so that it keeps this many threads busy."""
    return n_threads * int(count / n_threads + 0.5)


def _sample_size(problem: Problem, budget: float, t: float) -> int:
    """Return the rows that the first round sees (t = 0), or the last (t = 1)."""
    n_rows, recipe = len(problem.stats), _recipe(problem)
    descents = _between(recipe.descents_per_sample, t)
    affordable = n_rows * budget / (descents * _descent_work(problem, n_rows))
    # A sample must keep a few rows for a leaf of the least size, if that size shapes the tree.
    for_leaves = 5 * n_rows / problem.min_leaf if problem.min_leaf > n_rows / 1000 > 1 else 0
    wanted = max(affordable / _slowdown(affordable / 2), recipe.least_rows, for_leaves)
    return n_rows if wanted > n_rows / 2 else int(wanted)


def _race(
    whole: _Track, seed: int, budget: float | None, starts: Sequence[np.ndarray], greedy: Chain
) -> list[Chain]:
    """Return all chains: first those that lasted longest, and among them the best."""
    problem, run, recipe = whole.problem, whole.run, _recipe(whole.problem)
    n_features, n_rows = problem.columns.codes.shape
    n_leaves, leaf_loss = greedy.best[0, SIZE] // 2 + 1, _leaf_loss(greedy)
    rng, rate = np.random.default_rng(seed), _WORK_PER_SECOND * run.n_threads
    left, unit = _work_left(run, budget), smooth_unit(problem)
    sizes = _sample_size(problem, left, 0), _sample_size(problem, left, 1)
    # A large tree has more to gain from a long chain than from many.
    descents = recipe.descents_per_chain * max(1.0, n_leaves / 16) ** 2
    size = left / (descents * _descent_work(problem, sizes[0]))
    size = min(size, left / max(1.0, _STARTS_PER_CHAIN * whole.space.start_work(problem)))
    # Without a time limit, the number of chains must not depend on the threads.
    last = run.n_threads if budget is None else 4 if size >= 16 else 2
    space = whole.space
    trees = [
        *starts,
        *[space.start(problem.columns)] * _multiple(np.clip(size, max(2, last), 256), last),
    ]
    chains = [_new_chain(problem, tree, seed, i) for i, tree in enumerate(trees)]
    shuffled, track = rng.permutation(np.arange(n_rows, dtype=np.int32)), None
    n_rounds = len(recipe.toll)
    for step in range(n_rounds):
        t = step / (n_rounds - 1)
        alive = chains[: _multiple(_between((len(chains), last), t), last)]
        n_seen = round(_between(sizes, t))
        if track is None or n_seen > len(track.problem.stats):
            del track  # frees the last sample before the next is drawn
            track = whole
            if n_seen < n_rows:
                track = _Track(_sample(problem, shuffled[:n_seen]), run, False, True, space)
            for chain in alive:
                _restart(chain)
        toll = max(0.0, recipe.toll[step] * leaf_loss * n_seen / n_rows - track.problem.penalty)
        if toll != track.toll:
            track.toll = toll
            for chain in alive:
                _restart(chain)
        left = rate * run.remaining if budget is None else left
        work = max(0.0, left) / (n_rounds - step) / len(alive) / _slowdown(n_seen)
        share = _between(recipe.smooth, t)
        plans = [
            _plan(
                _best(alive[rng.integers(len(alive))]),
                0 if step else round(n_features ** rng.random()),
                work,
                max(1.5 * work, work + 1e6),
                _between(recipe.heat, t),
                unit * share / (unit * share + 1 - share),
                recipe.screened and (t < 1 or not _hides_in_bins(problem, n_seen)),
                recipe.odds,
                _SLIGHT * leaf_loss * n_seen / n_rows,
            )
            for _ in alive
        ]
        began = run.elapsed
        spent = track.advance_all(alive, plans) * _slowdown(n_seen)
        left, rate = left - spent, spent / (run.elapsed - began)
        chains[: len(alive)] = sorted(alive, key=lambda chain: tuple(chain.costs))
        run.advance(1 / n_rounds)
        if run.stopped or (track.whole and chains[0].costs[0] <= problem.tolerance):
            break
    whole.toll = 0.0
    return chains


def _grow(track: _Track, seed: int, screened: bool) -> Chain:
    """Return a chain that holds the greedy tree, or under a flat loss the better of two."""
    problem = track.problem
    leaf, n_features = track.space.start(problem.columns), len(problem.columns.codes)
    chain = _new_chain(problem, leaf, seed)
    grow = _plan(leaf, n_features, limit=0, screened=screened)
    if problem.loss.code in FLAT_LOSSES and problem.max_depth > 1:
        # As `search="greedy"` grows it: by the smooth loss, but for the last level of a full tree.
        depth = problem.max_depth - (problem.max_leaves == NO_LIMIT)
        upper = _Track(problem._replace(max_depth=depth), track.run, space=track.space)
        upper.bins = track.bins
        upper.advance_once(chain, grow._replace(smooth=1.0))
        track.advance_once(chain, grow)
        chain.tree[: len(leaf)] = leaf
    track.advance_once(chain, grow)
    return chain


def _within_limit(problem: Problem, tree: np.ndarray, space: TreeSpace) -> np.ndarray:
    return tree if len(tree) < 2 * problem.max_leaves else space.prune(problem, tree)


def _rows_in_time(problem: Problem, run: Run) -> int:
    """Return how many rows can be binned, and searched once, in a third of the time that is left."""
    n_features, n_rows = problem.columns.codes.shape
    work = 3 * n_features * n_rows + 2 * _descent_work(problem, n_rows)
    wanted = max(_FEWEST_ROWS, n_rows * _WORK_PER_SECOND * run.remaining / 3 / work)
    return n_rows if wanted > n_rows / 2 else int(wanted)


def _anneal_in_haste(
    problem: Problem, run: Run, seed: int, n_rows: int, space: TreeSpace
) -> np.ndarray:
    """Anneal on a sample alone, and settle the best tree on all rows if time is left."""
    rows = np.random.default_rng(seed).choice(len(problem.stats), n_rows, replace=False)
    recording, run.recording = run.recording, False
    finishing = _FINISHING_WORK * len(problem.stats) / _WORK_PER_SECOND
    with run.share(1 - np.clip(finishing / max(run.remaining, 1e-9), 0.1, 0.5)):
        nodes = anneal(_sample(problem, rows), run, seed, None, space=space)[0]
    run.recording = recording
    limit = _UNLIMITED if run.remaining > finishing else 0
    return space.prune(problem, _advance_alone(problem, run, nodes, space, limit))


def anneal(
    problem: Problem,
    run: Run,
    seed: int,
    effort: float | None,
    starts: Sequence[np.ndarray] = (),
    n_finalists: int = 3,
    space: TreeSpace = ALL_TREES,
) -> list[np.ndarray]:
    """Anneal, and return the finalists' trees and the settled greedy tree, best first.

    An effort of None spends the run's remaining time. `starts` join the first round.

    Under `max_leaves`, `starts` are first pruned to the limit. While time remains, each is also
    settled on all rows and returned. An effort too small for one local search skips the race, and
    so only polishes them.
    """
    starts = [_within_limit(problem, tree, space) for tree in starts]
    problem = space.adapt(tighten(problem))
    if effort is None and not starts and (n_rows := _rows_in_time(problem, run)) < len(problem.stats):
        return [_anneal_in_haste(problem, run, seed, n_rows, space)]
    leaf, track = one_leaf(problem.columns), _Track(problem, run, screened=True, space=space)
    budget = None if effort is None else effort * default_work(problem)
    descent = _descent_work(problem, len(problem.stats))
    exact_work = max(_EXACT_WORK, _EXACT_SHARE * _work_left(run, budget))
    large = problem.columns.codes.size * _likely_depth(problem) > exact_work
    large, limited = large and problem.max_depth > 1, problem.max_leaves < NO_LIMIT
    limit = _UNLIMITED if budget is None else max(budget / 20, 1e7, descent / 4)

    def finish(chain: Chain) -> None:
        """Settle a finalist under the plain loss, on all rows."""
        if chain is finalists[0] or not run.stopped:
            _restart(chain)
            # A small tree's race is so short that scanning every feature for all would double it.
            screened = large or (limited and chain is not finalists[0])
            # On a large table, the others are too far behind to be worth the time.
            work = 0 if large and chain is not finalists[0] else limit
            slight = large * _SLIGHT * greedy_loss
            track.advance(chain, _plan(leaf, limit=work, screened=screened, slight=slight))
        elif chain is not greedy:
            chain.costs[0] = np.inf  # its cost may be a sample's

    # The greedy tree comes first, so that a short time limit is no worse than it.
    greedy = _grow(track, seed, large)
    greedy_loss = _leaf_loss(greedy)
    track.idle.clear()  # on big data, the samples need its room
    finalists = []
    races = problem.max_depth > 1 and greedy.costs[0] > problem.tolerance and not run.stopped
    if races and limited and budget is not None:
        races = budget >= _descent_work(problem, _sample_size(problem, budget, 0))
    if races and budget is not None:
        races = budget >= 2 * space.start_work(problem)
    if races:
        last_step = descent * _slowdown(len(problem.stats)) / _WORK_PER_SECOND + 0.002
        with run.share(1 - min(0.2, last_step / max(run.remaining, 1e-9))):
            finalists = _race(track, seed, budget, starts, greedy)[:n_finalists]
    if limited:
        finalists += [_new_chain(problem, tree, seed) for tree in starts]
    finalists.append(greedy)
    # On a large table one thread does it all, since a second one's scratch would be the peak.
    track.map(lambda chains: [*map(finish, chains)], [finalists] if large else [*zip(finalists)])
    track.idle.clear()
    finalists.sort(key=lambda chain: chain.costs[0])
    return [space.prune(problem, _best(chain)) for chain in finalists if chain.costs[0] < np.inf]


def _advance_alone(
    problem: Problem, run: Run, nodes: np.ndarray, space: TreeSpace, limit: float
) -> np.ndarray:
    nodes, problem = _within_limit(problem, nodes, space), space.adapt(tighten(problem))
    chain, track = _new_chain(problem, nodes, 0), _Track(problem, run, whole=False, space=space)
    track.advance_once(chain, _plan(nodes, limit=limit))
    return _best(chain)


def repair(
    problem: Problem, run: Run, nodes: np.ndarray, space: TreeSpace = ALL_TREES
) -> np.ndarray:
    """Make a tree that was found on other rows feasible, and change it no further."""
    return _advance_alone(problem, run, nodes, space, 0)


def settle_tree(problem: Problem, run: Run, nodes: np.ndarray, space: TreeSpace) -> np.ndarray:
    """Make a tree feasible, and improve it by local search."""
    return _advance_alone(problem, run, nodes, space, default_work(problem))
