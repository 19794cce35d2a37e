"""Our annealer: a greedy tree, a race of chains, and a closing local search."""

from collections.abc import Sequence

import numpy as np

from annealtree.engine.nodes import SIZE, one_leaf
from annealtree.engine.problem import NO_LIMIT, Problem, tighten
from annealtree.engine.splits.bins import make_bins
from annealtree.engine.working_tree import FLAT_LOSSES
from annealtree.search.anneal.chain import Chain
from annealtree.search.anneal.race import SLIGHT, race, sample_size, take_sample
from annealtree.search.anneal.runner import (
    ALL_TREES,
    ChainRunner,
    TreeSpace,
    best_tree,
    cost_per_leaf,
    make_plan,
    new_chain,
    polish_tree,
    restart,
    within_limit,
)
from annealtree.search.anneal.work import (
    UNLIMITED,
    WORK_PER_SECOND,
    default_work,
    descent_work,
    likely_depth,
    rows_in_time,
    slowdown,
    work_left,
)
from annealtree.search.run import Run

# The greedy tree and the closing local search scan every feature, if a scan of all levels takes
# no more than this share of the budget, or this much work.
_EXACT_SHARE, _EXACT_WORK = 0.005, 3e5
_FINISHING_WORK = 40  # a row: to place, prune and score the final tree
# The shares of the budget of independent races, if the first pays for this many local searches.
_HEATS, _HEAT_DESCENTS = (1 / 16, 1 / 16, 1 / 4, 5 / 8), 2
_LONE_HEAT = 3 / 4  # the share of the one race that is run otherwise, which predicts about as well


def _grow(runner: ChainRunner, seed: int, screened: bool) -> Chain:
    """Return a chain that holds the greedy tree, or under a flat loss the better of two."""
    problem = runner.problem
    leaf, n_features = runner.space.start(problem.columns), len(problem.columns.codes)
    chain = new_chain(problem, leaf, seed)
    grow = make_plan(leaf, n_features, limit=0, screened=screened)
    if problem.loss.code in FLAT_LOSSES and problem.max_depth > 1:
        # As `search="greedy"` grows it: by the smooth loss, but for the last level of a full tree.
        depth = problem.max_depth - (problem.max_leaves == NO_LIMIT)
        upper = ChainRunner(
            problem._replace(max_depth=depth), runner.run, True, runner.bins, runner.space
        )
        upper.advance_once(chain, grow._replace(smooth=1.0))
        runner.advance_once(chain, grow)
        chain.tree[: len(leaf)] = leaf
    runner.advance_once(chain, grow)
    return chain


def _race_until_agreed(
    runner: ChainRunner,
    seed: int,
    budget: float,
    starts: Sequence[np.ndarray],
    greedy: Chain,
    margin: float,
) -> list[Chain]:
    """Run ever longer races until the two best winners' costs are within `margin`.

    Only the first race gets the starts, so that the races are independent. To find no split is no
    agreement, since a pure interaction shows nothing until it is found.
    """
    leaf, winners = one_leaf(runner.problem.columns), list[Chain]()
    polish = make_plan(leaf, screened=True, slight=SLIGHT * cost_per_leaf(greedy))
    for number, share in enumerate(_HEATS):
        with runner.run.share(share / sum(_HEATS[number:])):
            given = () if number else starts
            winner = race(runner, seed + (number << 32), share * budget, given, greedy)[0]
        restart(winner)  # its cost may be a sample's
        runner.advance_once(winner, polish)
        best, *others = winners = sorted([*winners, winner], key=lambda chain: chain.costs[0])
        if others and others[0].costs[0] <= best.costs[0] + margin and best.best[0, SIZE] > 1:
            break
    return winners


def _finish(
    runner: ChainRunner, finalists: list[Chain], greedy: Chain, limit: float, large: bool
) -> None:
    """Polish the finalists under the plain loss, on all rows. On a large table, polish the best."""
    leaf, limited = one_leaf(runner.problem.columns), runner.problem.max_leaves < NO_LIMIT
    slight = SLIGHT * cost_per_leaf(greedy)

    def polish(chain: Chain) -> None:
        if chain is finalists[0] or not runner.run.stopped:
            restart(chain)
            # A small tree's race is so short that scanning every feature for all would double it.
            screened = limited and chain is not finalists[0]
            runner.advance(
                chain, make_plan(leaf, limit=0 if large else limit, screened=screened or large)
            )
        elif chain is not greedy:
            chain.costs[0] = np.inf  # its cost may be a sample's

    if large:  # in one thread, since a second one's scratch would be the peak of memory
        runner.map(lambda chains: [*map(polish, chains)], [finalists])
        best = min(finalists, key=lambda chain: chain.costs[0])
        if not runner.run.stopped:
            runner.advance_once(best, make_plan(leaf, limit=limit, screened=True, slight=slight))
    else:
        runner.map(polish, finalists)
    runner.idle.clear()


def _anneal_in_haste(
    problem: Problem, run: Run, seed: int, n_rows: int, space: TreeSpace
) -> np.ndarray:
    """Anneal on a sample alone, and polish the best tree on all rows if time is left."""
    rows = np.random.default_rng(seed).choice(len(problem.stats), n_rows, replace=False)
    finishing = _FINISHING_WORK * len(problem.stats) / WORK_PER_SECOND
    with run.share(1 - np.clip(finishing / max(run.remaining, 1e-9), 0.1, 0.5)), run.unrecorded():
        nodes = anneal(take_sample(problem, np.sort(rows)), run, seed, None, space=space)[0]
    limit = UNLIMITED if run.remaining > finishing else 0
    return space.prune(problem, polish_tree(problem, run, nodes, space, limit))


def anneal(
    problem: Problem,
    run: Run,
    seed: int,
    effort: float | None,
    starts: Sequence[np.ndarray] = (),
    n_finalists: int = 3,
    space: TreeSpace = ALL_TREES,
    margin: float = 0.0,
) -> list[np.ndarray]:
    """Anneal, and return the finalists' trees and the polished greedy tree, best first.

    An effort of None spends the run's remaining time. `starts` join the first round. A `margin`
    is a cost too small to matter, and lets the search stop before its effort is spent.

    Under `max_leaves`, `starts` are first pruned to the limit. While time remains, each is also
    polished on all rows and returned. An effort too small for one local search skips the race, and
    so only polishes them.
    """
    starts = [within_limit(problem, tree, space) for tree in starts]
    problem = space.adapt(tighten(problem))
    n_rows = len(problem.stats) if effort is not None or starts else rows_in_time(problem, run)
    if n_rows < len(problem.stats):
        return [_anneal_in_haste(problem, run, seed, n_rows, space)]
    runner = ChainRunner(problem, run, bins=make_bins(problem), space=space)
    budget = None if effort is None else effort * default_work(problem)
    descent = descent_work(problem, n_rows)
    exact_work = max(_EXACT_WORK, _EXACT_SHARE * work_left(run, budget))
    large = problem.columns.codes.size * likely_depth(problem) > exact_work
    large, limited = large and problem.max_depth > 1, problem.max_leaves < NO_LIMIT
    limit = UNLIMITED if budget is None else max(budget / 20, 1e7, descent / 4)

    # The greedy tree comes first, so that a short time limit still has a tree to return.
    greedy = _grow(runner, seed, large)
    runner.idle.clear()  # on big data, the samples need its room
    finalists = []
    races = problem.max_depth > 1 and greedy.costs[0] > problem.tolerance and not run.stopped
    if races and limited and budget is not None:
        races = budget >= descent_work(problem, sample_size(problem, budget, 0))
    if races and budget is not None:
        races = budget >= 2 * space.start_work(problem)
    if races:
        last_step = descent * slowdown(n_rows) / WORK_PER_SECOND + 0.002
        with run.share(1 - min(0.2, last_step / max(run.remaining, 1e-9))):
            least = _HEAT_DESCENTS * max(descent * slowdown(n_rows), 2 * space.start_work(problem))
            if not margin or budget is None:
                chains = race(runner, seed, budget, starts, greedy)
            elif _HEATS[0] * budget < least:
                chains = race(runner, seed, _LONE_HEAT * budget, starts, greedy)
            else:
                chains = _race_until_agreed(runner, seed, budget, starts, greedy, margin)
        finalists = chains[:n_finalists]
    if limited:
        finalists += [new_chain(problem, tree, seed) for tree in starts]
    finalists.append(greedy)
    _finish(runner, finalists, greedy, limit, large)
    finalists.sort(key=lambda chain: chain.costs[0])
    return [
        space.prune(problem, best_tree(chain)) for chain in finalists if chain.costs[0] < np.inf
    ]
