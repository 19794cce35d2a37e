"""One chain of our annealer.

A move kicks a node, runs local search on its subtree, and accepts the result by Metropolis.
The chain thus walks from one local optimum to another.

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
from annealtree.engine.moves import draw_features, reset_features
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, copy_nodes, count_leaves, right_child
from annealtree.engine.problem import NO_LIMIT, Problem
from annealtree.engine.rng import below, uniform
from annealtree.engine.splits.sweep import SALT, SCREENED, WITH_SPLIT, WORK, Sweeper, sweep
from annealtree.engine.working_tree import (
    COST,
    COUNT,
    DEPTH,
    ENERGY,
    ROWS_KEY,
    SHAPE_KEY,
    SHARP,
    SMOOTH,
    WorkingTree,
    copy_tree,
    graft,
    load,
    place,
    set_split,
)
from annealtree.search.anneal.grow import grow, grow_to_limit
from annealtree.search.anneal.kicks import disturb
from annealtree.search.anneal.local_search import local_search, shadow_price, trade
from annealtree.search.anneal.record import take_subtree, update_record

_MOST_DRAWN = 4  # features, from which a kick takes its split
_SLIGHT = 0.02  # of the median rise: a smaller gain is not worth searching a subtree again
# Under `max_leaves`:
_OVERSHOOT = 2  # leaves past the limit, to which a kicked subtree may grow the tree
_DOUBT = 0.5  # in shadow prices: how far above its bar a move is still worked on
_LEAF_ODDS = 0.2  # of kicking a leaf, as against a split; `trade` has tried its best split already


class Chain(NamedTuple):
    """What a chain keeps between calls."""

    tree: np.ndarray
    best: np.ndarray
    state: np.ndarray  # of the random draws
    rises: np.ndarray  # per depth: the median rise in energy of the moves that raise it
    costs: np.ndarray  # of the best tree; and the current tree's energy


class Plan(NamedTuple):
    """What one call does."""

    n_features: int  # first grow the tree greedily, each split from this many random features
    work: int  # then move until this many row visits are spent
    limit: int  # but cut local search short only at this many
    heat: float  # the temperature, as a share of the median rise
    smooth: float  # the share of the smooth loss in the energy
    odds: np.ndarray  # of the kicks, cumulative
    donor: np.ndarray  # another chain's tree
    screened: bool  # whether local search scans only the features that the screen passes
    slight: float  # as for `local_search`, in the local search with which the call starts


@inline
def _pick_node(problem: Problem, working: WorkingTree, state: np.ndarray, leaf_odds: float) -> int:
    """Draw a node that one sweep does not solve outright, or return -1."""
    picked, seen = -1, 0.0
    for node in range(working.nodes[0, SIZE]):
        if (
            working.info[node, DEPTH] < problem.max_depth - 1
            and working.info[node, COUNT] >= 3 * problem.min_leaf
            and working.value[node, COST] > problem.penalty + problem.tolerance
        ):
            # A move higher up costs more, and is seldom accepted.
            weight = 0.8 ** min(problem.max_depth - working.info[node, DEPTH], 8)
            weight *= leaf_odds if working.nodes[node, FEATURE] == LEAF else 1.0
            seen += weight
            if uniform(state) * seen < weight:
                picked = node
    return picked


@kernel
def _kick(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    node: int,
    draft: np.ndarray,
    state: np.ndarray,
    plan: Plan,
) -> None:
    """Disturb a node by a random kick, and place it."""
    sweeper.counters[WORK] += 50 + 4 * working.info[node, COUNT]
    kick, draw = 0, uniform(state) * plan.odds[-1]
    while plan.odds[kick] <= draw:
        kick += 1
    if disturb(problem.columns, working, node, kick, plan.donor, draft, state):
        count = int(min(_MOST_DRAWN, len(sweeper.features)) ** uniform(state))
        draw_features(sweeper, state, count)
        slot = sweep(problem, working, sweeper, node, count, 1, 0)
        if sweeper.energies[slot, WITH_SPLIT] < np.inf:
            set_split(working, node, sweeper.splits, slot)
    place(problem, working, node)


@inline
def _note_rise(rises: np.ndarray, depth: int, rise: float) -> None:
    """Keep a running median: take a small step toward each new rise."""
    typical = rises[depth]
    rises[depth] = typical * (0.86 if rise < typical else 1 / 0.86) if typical else rise


@inline
def _walk(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    record: WorkingTree,
    spare: WorkingTree,
    draft: np.ndarray,
    chain: Chain,
    plan: Plan,
    breadth: int,
) -> None:
    """Make moves that each change one subtree."""
    state, nodes, value, root = chain.state, working.nodes, working.value, int64(0)
    while sweeper.counters[WORK] < plan.work and not sweeper.halt[0]:
        node = _pick_node(problem, working, state, 1.0)
        if node < 0:
            break
        before, depth = value[node, ENERGY], working.info[node, DEPTH]
        slight = _SLIGHT * chain.rises[depth]
        copy_nodes(nodes, node, spare.nodes, 0, nodes[node, SIZE])
        _kick(problem, working, sweeper, node, draft, state, plan)
        local_search(problem, working, sweeper, node, breadth, plan.limit, 0.0, NO_LIMIT, slight)
        rise = value[node, ENERGY] - before
        if rise > problem.tolerance:
            _note_rise(chain.rises, depth, rise)
            if rise > -plan.heat * chain.rises[depth] * np.log(1.0 - uniform(state)):
                graft(working, node, spare.nodes, root)
                place(problem, working, node)
                continue
        update_record(problem, record, working, node)
        if rise < -problem.tolerance and uniform(state) < 0.25:
            # The splits above may now have better places.
            local_search(
                problem, working, sweeper, root, breadth, plan.limit, 0.0, NO_LIMIT, slight
            )
            update_record(problem, record, working, root)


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


@inline
def _walk_within_limit(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    record: WorkingTree,
    saved: WorkingTree,
    draft: np.ndarray,
    chain: Chain,
    plan: Plan,
    breadth: int,
) -> None:
    """Make moves that change one subtree, and then trade splits with the rest of the tree."""
    state, nodes, value, root = chain.state, working.nodes, working.value, int64(0)
    most, tolerance = problem.max_leaves, problem.tolerance
    while sweeper.counters[WORK] < plan.work and not sweeper.halt[0]:
        node = _pick_node(problem, working, state, _LEAF_ODDS)
        if node < 0:
            break
        before, depth = value[0, ENERGY], working.info[node, DEPTH]
        price, slight = shadow_price(problem, working, sweeper), _SLIGHT * chain.rises[depth]
        copy_tree(working, saved)
        sweeper.counters[WORK] += len(working.rows) // 50
        _kick(problem, working, sweeper, node, draft, state, plan)
        # The price varies from move to move, since no one price suits every subtree.
        asked = price * (0.4 + uniform(state))
        local_search(
            problem, working, sweeper, node, breadth, plan.limit, asked, most + _OVERSHOOT, slight
        )
        # The bar is drawn first, so that a move far above it is dropped before it costs more.
        bar = tolerance - plan.heat * chain.rises[depth] * np.log(1.0 - uniform(state))
        rise = value[0, ENERGY] - before + price * (count_leaves(nodes, 0) - most)
        if rise <= bar + _DOUBT * price:
            trade(problem, working, sweeper, breadth, plan.limit)
            rise = value[0, ENERGY] - before
            if abs(rise) > tolerance and rise <= bar + _DOUBT * price:
                changed = _changed_subtree(saved, working)
                local_search(
                    problem, working, sweeper, changed, breadth, plan.limit, 0.0, most, slight
                )
                rise = value[0, ENERGY] - before
        if rise > tolerance:
            _note_rise(chain.rises, depth, rise)
        if rise > bar:
            copy_tree(saved, working)
            continue
        update_record(problem, record, working, _changed_subtree(saved, working))
        if rise < -tolerance and uniform(state) < 0.25:
            local_search(problem, working, sweeper, root, breadth, plan.limit, 0.0, most, slight)
            update_record(problem, record, working, root)


@entry
def run_chain(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    record: WorkingTree,
    saved: WorkingTree,
    draft: np.ndarray,
    chain: Chain,
    plan: Plan,
) -> int:
    """Advance a chain, and return the work spent."""
    state, counters, root = chain.state, sweeper.counters, int64(0)
    screened = plan.screened and len(sweeper.screen.bins.feature) > 0
    breadth = SCREENED if screened else len(sweeper.features)
    limited = problem.max_leaves < NO_LIMIT
    # A new salt hides other chains' sweeps, which would make the result depend on the threads.
    counters[WORK], counters[SALT] = 0, below(state, 2**52)
    reset_features(sweeper)
    working.blend[SHARP], working.blend[SMOOTH] = 1.0 - plan.smooth, plan.smooth
    load(working, chain.tree)
    place(problem, working, root)
    if plan.n_features > 0 and limited:
        grow_to_limit(problem, working, sweeper, plan.n_features, breadth, state)
    elif plan.n_features > 0:
        grow(problem, working, sweeper, root, plan.n_features, breadth, state)
    while True:  # a trade may let the splits move, which may allow another trade
        local_search(
            problem,
            working,
            sweeper,
            root,
            breadth,
            plan.limit,
            0.0,
            problem.max_leaves,
            plan.slight,
        )
        reached = working.value[0, ENERGY]
        if limited:
            trade(problem, working, sweeper, breadth, plan.limit)
        if working.value[0, ENERGY] >= reached - problem.tolerance:
            break
    record.nodes[0, SIZE] = 1
    take_subtree(record, root, working, root)
    if limited:
        _walk_within_limit(problem, working, sweeper, record, saved, draft, chain, plan, breadth)
    else:
        _walk(problem, working, sweeper, record, saved, draft, chain, plan, breadth)
    if record.value[0, COST] < chain.costs[0] - problem.tolerance:
        chain.costs[0] = record.value[0, COST]
        copy_nodes(record.nodes, 0, chain.best, 0, record.nodes[0, SIZE])
    chain.costs[1] = working.value[0, ENERGY]
    copy_nodes(working.nodes, 0, chain.tree, 0, working.nodes[0, SIZE])
    return counters[WORK]
