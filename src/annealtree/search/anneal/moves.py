"""The moves of a chain without constraints.

A move kicks a node, and runs local search on its subtree. The chain thus walks from one local
optimum to another.

Under `max_leaves` the subtrees compete for leaves, so a move has more steps:

1. The *shadow price* of a leaf is what the tree would lose with its weakest split.
2. The kicked subtree is searched with each leaf charged about that price. So it grows only splits
   that could earn a place, sheds the others, and may end a little past the limit or short of it.
3. The tree is cut back to the limit by its weakest splits, or grown to it by its best, wherever
   they are. Then weak splits are traded for better ones, while that gains.
4. All that changed is searched again, and Metropolis judges the energy of the whole tree.

Between moves the tree is always within the limit.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, int64, kernel
from annealtree.engine.leaf_limit import shadow_price, trade
from annealtree.engine.moves import draw_features, improve_node, reset_features, split_node
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, count_leaves, right_child
from annealtree.engine.problem import NO_LIMIT, Problem
from annealtree.engine.rng import uniform
from annealtree.engine.splits.sweep import NEARBY, SCREENED, WORK, Sweeper
from annealtree.engine.working_tree import (
    COST,
    COUNT,
    DEPTH,
    ENERGY,
    ROWS_KEY,
    SHAPE_KEY,
    WorkingTree,
    copy_tree,
    place,
)
from annealtree.search.anneal.chain import (
    OVERSHOOT,
    UNDRAWN,
    Chain,
    Plan,
    draw_bar,
    draw_price,
    make_chain,
    make_local_search,
    make_picker,
    note_best,
)
from annealtree.search.anneal.grow import grow, grow_to_limit
from annealtree.search.anneal.kicks import NUDGE, disturb, draw_kick
from annealtree.search.anneal.record import take_subtree, update_record

# The most features from which a kick takes its split. Where the rows fill only a few leaves of the
# least size, local search can seldom change a feature without starving one, so kicks look further.
_MOST_DRAWN, _MOST_DRAWN_IF_CROWDED, _FEW_LEAVES = 4, 48, 30
_SLIGHT = 0.05  # of the median rise: a smaller gain is not worth searching a subtree again
# Under `max_leaves`:
_DOUBT = 0.5  # in shadow prices: how far above its bar a move is still worked on
_LEAF_ODDS = 0.2  # of kicking a leaf, as against a split; `trade` has tried its best split already


class PlainScratch(NamedTuple):
    """One thread's tree and scratch."""

    working: WorkingTree
    sweeper: Sweeper
    record: WorkingTree
    saved: WorkingTree  # the tree before a move; without `max_leaves`, only the subtree's rows
    draft: np.ndarray  # for a kick


@inline
def _breadth(sweeper: Sweeper, plan: Plan) -> int:
    screened = plan.screened and len(sweeper.screen.bins.feature) > 0
    return SCREENED if screened else len(sweeper.features)


@inline
def _improve(
    problem: Problem, scratch: PlainScratch, plan: Plan, node: int, price: float, settled: bool
) -> float:
    breadth, nodes = _breadth(scratch.sweeper, plan), scratch.working.nodes
    if settled and breadth == SCREENED and nodes[node, SIZE] > 3:
        breadth = breadth if problem.columns.categorical[nodes[node, FEATURE]] else NEARBY
    return improve_node(problem, scratch.working, scratch.sweeper, node, breadth, price)


_local_search = make_local_search(_improve)


@kernel
def _start(problem: Problem, scratch: PlainScratch, chain: Chain, plan: Plan) -> None:
    working, sweeper, root = scratch.working, scratch.sweeper, int64(0)
    breadth, limited = _breadth(sweeper, plan), problem.max_leaves < NO_LIMIT
    reset_features(sweeper)
    place(problem, working, root)
    if plan.n_features > 0 and limited:
        grow_to_limit(problem, working, sweeper, plan.n_features, breadth, chain.state)
    elif plan.n_features > 0:
        grow(problem, working, sweeper, plan.n_features, breadth, chain.state)
    while True:  # a trade may let the splits move, which may allow another trade
        _local_search(problem, scratch, plan, root, 0.0, problem.max_leaves, plan.slight, False)
        reached = working.value[0, ENERGY]
        if limited:
            trade(problem, working, sweeper, breadth, plan.limit)
        if working.value[0, ENERGY] >= reached - problem.tolerance:
            break
    scratch.record.nodes[0, SIZE] = 1
    take_subtree(scratch.record, root, working, root)


@inline
def _odds(problem: Problem, scratch: PlainScratch, node: int) -> float:
    """Give no chance to a node that one sweep solves outright."""
    working = scratch.working
    if (
        working.info[node, DEPTH] < problem.max_depth - 1
        and working.info[node, COUNT] >= 3 * problem.min_leaf
        and working.value[node, COST] > problem.penalty + problem.tolerance
    ):
        tried = working.nodes[node, FEATURE] == LEAF and problem.max_leaves < NO_LIMIT
        return _LEAF_ODDS if tried else 1.0
    return 0.0


@kernel
def _kick(
    problem: Problem, scratch: PlainScratch, state: np.ndarray, plan: Plan, node: int
) -> bool:
    """Disturb a node by a random kick, place it, and say whether it was only nudged."""
    working, sweeper, kick = scratch.working, scratch.sweeper, draw_kick(state, plan.odds)
    if disturb(problem.columns, working, node, kick, plan.donor, scratch.draft, state):
        crowded = len(working.rows) < _FEW_LEAVES * problem.min_leaf
        most = _MOST_DRAWN_IF_CROWDED if crowded else _MOST_DRAWN
        count = int(min(most, len(sweeper.features)) ** uniform(state))
        draw_features(sweeper, state, count)
        split_node(problem, working, sweeper, node, count, 0)
    place(problem, working, node)
    return kick == NUDGE


@inline
def _changed_subtree(old: WorkingTree, new: WorkingTree) -> int:
    """Return the smallest subtree of `new` outside of which the two trees part the rows alike."""
    was, node = int64(0), int64(0)
    while old.nodes[was, FEATURE] != LEAF and new.nodes[node, FEATURE] != LEAF:
        old_right, right = right_child(old.nodes, was), right_child(new.nodes, node)
        if old.info[was + 1, ROWS_KEY] != new.info[node + 1, ROWS_KEY]:
            break
        if old.info[was + 1, SHAPE_KEY] == new.info[node + 1, SHAPE_KEY]:
            was, node = old_right, right
        elif old.info[old_right, SHAPE_KEY] == new.info[right, SHAPE_KEY]:
            was, node = was + 1, node + 1
        else:
            break
    return node


@kernel
def _move(
    problem: Problem,
    scratch: PlainScratch,
    state: np.ndarray,
    plan: Plan,
    node: int,
    typical: float,
) -> tuple[float, float]:
    working, sweeper, saved = scratch.working, scratch.sweeper, scratch.saved
    nodes, value = working.nodes, working.value
    most, slight = problem.max_leaves, _SLIGHT * typical
    if most >= NO_LIMIT:
        before = value[node, ENERGY]
        copy_tree(working, saved, node)
        nudged = _kick(problem, scratch, state, plan, node)
        _local_search(problem, scratch, plan, node, 0.0, most, slight, nudged)
        return value[node, ENERGY] - before, UNDRAWN
    before, price = value[0, ENERGY], shadow_price(problem, working, sweeper)
    copy_tree(working, saved, int64(0))
    sweeper.counters[WORK] += len(working.rows) // 50
    nudged = _kick(problem, scratch, state, plan, node)
    charge = draw_price(state, price)
    _local_search(problem, scratch, plan, node, charge, most + OVERSHOOT, slight, nudged)
    bar = problem.tolerance + draw_bar(state, plan, typical)
    rise = value[0, ENERGY] - before + price * (count_leaves(nodes, 0) - most)
    if rise <= bar + _DOUBT * price:
        trade(problem, working, sweeper, _breadth(sweeper, plan), plan.limit)
        rise = value[0, ENERGY] - before
        if abs(rise) > problem.tolerance and rise <= bar + _DOUBT * price:
            changed = _changed_subtree(saved, working)
            _local_search(problem, scratch, plan, changed, 0.0, most, slight, False)
            rise = value[0, ENERGY] - before
    return rise, bar


@kernel
def _undo(problem: Problem, scratch: PlainScratch, node: int) -> None:
    copy_tree(scratch.saved, scratch.working, 0 if problem.max_leaves < NO_LIMIT else node)


@kernel
def _keep(
    problem: Problem,
    scratch: PlainScratch,
    chain: Chain,
    plan: Plan,
    node: int,
    typical: float,
    rise: float,
) -> None:
    working, most, root = scratch.working, problem.max_leaves, int64(0)
    changed = _changed_subtree(scratch.saved, working) if most < NO_LIMIT else node
    update_record(problem, scratch.record, working, changed)
    if rise < -problem.tolerance and uniform(chain.state) < 0.25:
        # The splits above may now have better places.
        _local_search(problem, scratch, plan, root, 0.0, most, _SLIGHT * typical, False)
        update_record(problem, scratch.record, working, root)


@inline
def _finish(problem: Problem, scratch: PlainScratch, chain: Chain) -> float:
    note_best(problem, chain, scratch.record.nodes, scratch.record.value[0, COST])
    return scratch.working.value[0, ENERGY]


_advance = make_chain(_start, make_picker(_odds), _move, _undo, _keep, _finish)


@entry
def run_chain(problem: Problem, scratch: PlainScratch, chain: Chain, plan: Plan) -> int:
    """Advance a chain, and return the work spent."""
    return _advance(problem, scratch, chain, plan)
