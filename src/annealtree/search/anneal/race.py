"""Our annealer's race: many chains start, and the weaker ones drop out as it cools.

Where the budget is small for the data, the first round sees a sample of the rows, which grows from
round to round. On a very long table even the last round sees a sample, and only the closing local
search sees all rows. A sample keeps the codes, so trees carry over.
"""

from collections.abc import Sequence

import numpy as np

from annealtree.engine.compiling.simd import LANES
from annealtree.engine.losses import RATE_LOSSES
from annealtree.engine.nodes import SIZE, one_leaf
from annealtree.engine.problem import Problem
from annealtree.engine.pruning import tree_cost
from annealtree.engine.ranking import take_rows
from annealtree.engine.splits.bins import make_bins
from annealtree.engine.working_tree import smooth_unit
from annealtree.search.anneal.chain import Chain
from annealtree.search.anneal.recipe import recipe_for
from annealtree.search.anneal.runner import (
    ChainRunner,
    best_tree,
    cost_per_leaf,
    make_plan,
    new_chain,
    restart,
)
from annealtree.search.anneal.work import WORK_PER_SECOND, descent_work, slowdown, work_left

SLIGHT = 1e-4  # of a leaf's mean loss: a gain too small to search a subtree again for
_SIGNAL_ROWS = 500  # a sample's rows, times the share of the loss that the greedy tree removes
_STARTS_PER_CHAIN = 8  # a chain's budget is at least this many times its start's work


def take_sample(problem: Problem, rows: np.ndarray) -> Problem:
    """Return the problem on some rows, with its limits and penalty in proportion."""
    share = len(rows) / len(problem.stats)
    return problem._replace(
        columns=take_rows(problem.columns, rows),
        stats=problem.stats[rows],
        loss=problem.loss._replace(min_count=problem.loss.min_count * share),
        min_leaf=max(1, round(problem.min_leaf * share)),
        penalty=problem.penalty * share,
    )


def _on_sample(whole: ChainRunner, rows: np.ndarray) -> ChainRunner:
    sample = take_sample(whole.problem, np.sort(rows))
    return ChainRunner(sample, whole.run, False, make_bins(sample), whole.space)


def _between(ends: tuple[float, float], t: float) -> float:
    return ends[0] * (ends[1] / ends[0]) ** t


def _hides_in_bins(problem: Problem, n_rows: int) -> bool:
    """Say whether the best splits may cut off less than a bin, and so escape the screen.

    Under a deviance a few early events can gain much, unless the rows are many.
    """
    return problem.loss.code in RATE_LOSSES and LANES * problem.min_leaf < n_rows < 2000


def _multiple(count: float, n_threads: int) -> int:
    """Round a number of chains so that it keeps this many threads busy."""
    return n_threads * max(1, int(count / n_threads + 0.5))


def sample_size(problem: Problem, budget: float, t: float) -> int:
    """Return the rows that the first round sees (t = 0), or the last (t = 1)."""
    n_rows, recipe = len(problem.stats), recipe_for(problem)
    descents = _between(recipe.descents_per_sample, t)
    affordable = n_rows * budget / (descents * descent_work(problem, n_rows))
    # A sample must keep a few rows for a leaf of the least size, if that size shapes the tree.
    for_leaves = 5 * n_rows / problem.min_leaf if problem.min_leaf > n_rows / 1000 > 1 else 0
    wanted = max(affordable / slowdown(affordable / 2), recipe.least_rows, for_leaves)
    return n_rows if wanted > n_rows / 2 else int(wanted)


def _sample_sizes(problem: Problem, budget: float, greedy: Chain) -> tuple[int, int]:
    """Return the rows of the first round and of the last. A faint signal needs more at first."""
    first, last = sample_size(problem, budget, 0), sample_size(problem, budget, 1)
    gain = 1 - greedy.costs[0] / (tree_cost(problem, one_leaf(problem.columns)) or 1.0)
    needed = _SIGNAL_ROWS / max(gain, 0.1)
    return max(first, last if needed > 0.7 * last else int(needed)), last


def race(
    whole: ChainRunner, seed: int, budget: float | None, starts: Sequence[np.ndarray], greedy: Chain
) -> list[Chain]:
    """Return all chains: first those that lasted longest, and among them the best."""
    problem, run, recipe = whole.problem, whole.run, recipe_for(whole.problem)
    n_features, n_rows = problem.columns.codes.shape
    n_leaves, leaf_loss = greedy.best[0, SIZE] // 2 + 1, cost_per_leaf(greedy)
    rng, rate = np.random.default_rng(seed), WORK_PER_SECOND * run.n_threads
    left, unit = work_left(run, budget), smooth_unit(problem)
    sizes = _sample_sizes(problem, left, greedy)
    # A large tree has more to gain from a long chain than from many.
    descents = recipe.descents_per_chain * max(1.0, n_leaves / 16) ** 2
    size = left / (descents * descent_work(problem, sizes[0]))
    size = min(size, left / max(1.0, _STARTS_PER_CHAIN * whole.space.start_work(problem)))
    # Without a time limit, the number of chains must not depend on the threads.
    last = run.n_threads if budget is None else 4 if size >= 16 else 2
    heat = recipe.heat[0] * (recipe.ample_heat if size >= 16 else 1), recipe.heat[1]
    space = whole.space
    trees = [
        *starts,
        *[space.start(problem.columns)] * _multiple(np.clip(size, max(2, last), 256), last),
    ]
    chains = [new_chain(problem, tree, seed, i) for i, tree in enumerate(trees)]
    shuffled, runner = rng.permutation(np.arange(n_rows, dtype=np.int32)), None
    n_rounds = len(recipe.extra_penalty)
    for step in range(n_rounds):
        t = step / (n_rounds - 1)
        alive = chains[: _multiple(_between((len(chains), last), t), last)]
        n_seen = round(_between(sizes, t))
        if runner is None or n_seen > len(runner.problem.stats):
            del runner  # frees the last sample before the next is drawn
            runner = whole if n_seen >= n_rows else _on_sample(whole, shuffled[:n_seen])
            for chain in alive:
                restart(chain)
        wanted = recipe.extra_penalty[step] * leaf_loss * n_seen / n_rows
        extra_penalty = max(0.0, wanted - runner.problem.penalty)
        if extra_penalty != runner.extra_penalty:
            runner.extra_penalty = extra_penalty
            for chain in alive:
                restart(chain)
        left = rate * run.remaining if budget is None else left
        work = max(0.0, left) / (n_rounds - step) / len(alive) / slowdown(n_seen)
        share = _between(recipe.smooth, t)
        plans = [
            make_plan(
                best_tree(alive[rng.integers(len(alive))]),
                0 if step else round(n_features ** rng.random()),
                work,
                max(1.5 * work, work + 1e6),
                _between(heat, t),
                unit * share / (unit * share + 1 - share),
                t < 1 or not _hides_in_bins(problem, n_seen),
                recipe.odds_for(problem.max_depth, n_leaves),
                SLIGHT * leaf_loss * n_seen / n_rows,
            )
            for _ in alive
        ]
        began = run.elapsed
        spent = runner.advance_all(alive, plans) * slowdown(n_seen)
        left, rate = left - spent, spent / (run.elapsed - began)
        chains[: len(alive)] = sorted(alive, key=lambda chain: tuple(chain.costs))
        run.advance(1 / n_rounds)
        if run.stopped or (runner.whole and chains[0].costs[0] <= problem.tolerance):
            break
    whole.extra_penalty = 0.0
    return chains
