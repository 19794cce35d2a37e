"""One chain of our annealer.

A move kicks a node, lets local search settle its subtree, and accepts the result by Metropolis.
The chain thus walks from one local optimum to another.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.jit import entry, inline, int64, kernel
from annealtree.engine.moves import best_option, draw_features, reset_features, take_option
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, copy_nodes
from annealtree.engine.problem import Problem
from annealtree.engine.rng import below, uniform
from annealtree.engine.sweep import SALT, SCREENED, WITH_SPLIT, WORK, Sweeper, sweep
from annealtree.engine.working_tree import (
    COST,
    COUNT,
    DEPTH,
    ENERGY,
    SHARP,
    SMOOTH,
    WorkingTree,
    can_split,
    graft,
    load,
    place,
    set_split,
)
from annealtree.search.anneal.kicks import disturb
from annealtree.search.anneal.record import take_subtree, update_record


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


@kernel
def _grow(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    top: int,
    count: int,
    breadth: int,
    state: np.ndarray,
) -> None:
    """Split every impure leaf of a subtree, whatever it gains, by the best of `count` features.

    The last level takes the best of `breadth`.
    """
    nodes, node = working.nodes, top
    while node < top + nodes[top, SIZE] and not sweeper.halt[0]:
        impure = working.value[node, COST] > problem.penalty + problem.tolerance
        if nodes[node, FEATURE] == LEAF and impure and can_split(problem, working, node):
            last = working.info[node, DEPTH] == problem.max_depth - 1
            n_features = breadth if last else count
            draw_features(sweeper, state, n_features)
            slot = sweep(problem, working, sweeper, node, n_features, 1, 0)
            if sweeper.energies[slot, WITH_SPLIT] < np.inf:
                set_split(working, node, sweeper.splits, slot)
                place(problem, working, node)
        node += 1


@inline
def _improve(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, node: int, breadth: int
) -> bool:
    """Move a node to its best neighbour, if that is better."""
    if working.value[node, COST] <= problem.tolerance or not can_split(problem, working, node):
        return False
    # With leaves of one row allowed, a leaf may as well empty: `place` then removes it.
    floor = problem.min_leaf if problem.min_leaf > 1 else 0
    slot = sweep(problem, working, sweeper, node, breadth, 1, floor)
    option = best_option(working, sweeper, node, slot, problem.tolerance)
    bar = working.value[node, ENERGY] - problem.tolerance
    if sweeper.energies[slot, option] >= bar:
        return False
    take_option(working, sweeper, node, slot, option)
    place(problem, working, node)
    return working.value[node, ENERGY] < bar


@kernel
def _settle(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, top: int, breadth: int, limit: int
) -> None:
    """Run local search on a subtree, children before parents. Its leaves grow as they are met."""
    node = top + working.nodes[top, SIZE]
    while node > top and sweeper.counters[WORK] < limit and not sweeper.halt[0]:
        node -= 1
        if _improve(problem, working, sweeper, node, breadth):
            node += working.nodes[node, SIZE]


@inline
def _pick_node(problem: Problem, working: WorkingTree, state: np.ndarray) -> int:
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
            seen += weight
            if uniform(state) * seen < weight:
                picked = node
    return picked


@entry
def run_chain(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    record: WorkingTree,
    drafts: np.ndarray,
    chain: Chain,
    plan: Plan,
) -> int:
    """Advance a chain, and return the work spent."""
    state, counters, nodes, value = chain.state, sweeper.counters, working.nodes, working.value
    saved, root, n_features = drafts[0], int64(0), len(sweeper.features)
    breadth = SCREENED if plan.screened and len(sweeper.screen.bins.feature) else n_features
    # A new salt hides other chains' sweeps, which would make the result depend on the threads.
    counters[WORK], counters[SALT] = 0, below(state, 2**52)
    reset_features(sweeper)
    working.blend[SHARP], working.blend[SMOOTH] = 1.0 - plan.smooth, plan.smooth
    load(working, chain.tree)
    place(problem, working, root)
    if plan.n_features > 0:
        _grow(problem, working, sweeper, root, plan.n_features, breadth, state)
    _settle(problem, working, sweeper, root, breadth, plan.limit)
    record.nodes[0, SIZE] = 1
    take_subtree(record, root, working, root)
    while counters[WORK] < plan.work and not sweeper.halt[0]:
        node = _pick_node(problem, working, state)
        if node < 0:
            break
        counters[WORK] += 50 + 4 * working.info[node, COUNT]
        before, depth = value[node, ENERGY], working.info[node, DEPTH]
        copy_nodes(nodes, node, saved, 0, nodes[node, SIZE])
        kick, draw = 0, uniform(state) * plan.odds[-1]
        while plan.odds[kick] <= draw:
            kick += 1
        if disturb(problem.columns, working, node, kick, plan.donor, drafts[1], state):
            count = int(n_features ** uniform(state))
            draw_features(sweeper, state, count)
            slot = sweep(problem, working, sweeper, node, count, 1, 0)
            if sweeper.energies[slot, WITH_SPLIT] < np.inf:
                set_split(working, node, sweeper.splits, slot)
        place(problem, working, node)
        _settle(problem, working, sweeper, node, breadth, plan.limit)
        typical = chain.rises[depth]
        rise = value[node, ENERGY] - before
        if rise > problem.tolerance:
            # A running median: a small step toward each new rise.
            typical = typical * (0.86 if rise < typical else 1 / 0.86) if typical else rise
            chain.rises[depth] = typical
            if rise > -plan.heat * typical * np.log(1.0 - uniform(state)):
                graft(working, node, saved, root)
                place(problem, working, node)
                continue
        update_record(record, working, node, problem.tolerance)
        if rise < -problem.tolerance and uniform(state) < 0.25:
            # The splits above may now have better places.
            _settle(problem, working, sweeper, root, breadth, plan.limit)
            update_record(record, working, root, problem.tolerance)
    if record.value[0, COST] < chain.costs[0] - problem.tolerance:
        chain.costs[0] = record.value[0, COST]
        copy_nodes(record.nodes, 0, chain.best, 0, record.nodes[0, SIZE])
    chain.costs[1] = value[0, ENERGY]
    copy_nodes(nodes, 0, chain.tree, 0, nodes[0, SIZE])
    return counters[WORK]
