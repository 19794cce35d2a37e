"""One start of each published search. They differ in which stages of `run_start` they use."""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, int64
from annealtree.engine.leaf_limit import grow_best_first
from annealtree.engine.moves import (
    best_option,
    draw_features,
    reset_features,
    split_node,
    take_option,
)
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, copy_nodes, right_child
from annealtree.engine.problem import NO_LIMIT, Problem
from annealtree.engine.rng import shuffle_front
from annealtree.engine.splits.sweep import Sweeper, sweep
from annealtree.engine.working_tree import (
    COST,
    COUNT,
    DEPTH,
    ENERGY,
    SHARP,
    SMOOTH,
    WorkingTree,
    can_split,
    is_flat,
    load,
    place,
)


class Start(NamedTuple):
    """What to do with a tree, in this order."""

    n_features: int  # grow its leaves greedily, each split from this many random features
    root_feature: int  # if not -1, the only feature for the root
    descend: bool  # local search
    temperatures: np.ndarray  # annealing: one temperature and one rank a step
    ranks: np.ndarray
    chain_length: int
    draws: np.ndarray  # uniform draws for annealing, used in turn and again from the start
    trace: np.ndarray  # while there is room, each move: step, position, option, accepted, cost


@inline
def _list_positions(problem: Problem, working: WorkingTree, positions: np.ndarray) -> int:
    """List the nodes that are or may become splits, in preorder. The children of k are 2k, 2k+1.

    A position outlives an edit elsewhere in the tree, which a row number does not.
    """
    nodes, count = working.nodes, 0
    positions[1, 0] = 1
    for node in range(nodes[0, SIZE]):
        if nodes[node, FEATURE] != LEAF:
            positions[1, node + 1] = 2 * positions[1, node]
            positions[1, right_child(nodes, node)] = 2 * positions[1, node] + 1
        if can_split(problem, working, node):
            positions[0, count] = positions[1, node]
            count += 1
    return count


@inline
def _find(problem: Problem, working: WorkingTree, position: int) -> int:
    """Return the node at a position, or -1 if it is gone or can no longer split."""
    depth, node = 0, 0
    while position >> (depth + 1):
        depth += 1
    for bit in range(depth - 1, -1, -1):
        if working.nodes[node, FEATURE] == LEAF:
            return -1
        node = right_child(working.nodes, node) if (position >> bit) & 1 else node + 1
    return node if can_split(problem, working, node) else -1


@inline
def _grow(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, start: Start, state: np.ndarray
) -> None:
    """Split every impure leaf. Above the last level, a flat loss gives way to its smooth one."""
    node, n_all = int64(0), len(sweeper.features)
    while node < working.nodes[0, SIZE] and not sweeper.halt[0]:
        if can_split(problem, working, node) and working.value[node, COST] > problem.tolerance:
            smooth = is_flat(problem.loss) and working.info[node, DEPTH] < problem.max_depth - 1
            working.blend[SHARP], working.blend[SMOOTH] = 1.0 - smooth, smooth
            n_features = start.n_features
            reset_features(sweeper)
            if node == 0 and start.root_feature >= 0:
                n_features = 1
                sweeper.features[start.root_feature], sweeper.features[0] = 0, start.root_feature
            elif n_features < n_all:
                draw_features(sweeper, state, n_features)
            found = split_node(problem, working, sweeper, node, n_features, problem.min_leaf)
            working.blend[SHARP], working.blend[SMOOTH] = 1.0, 0.0
            if found:
                place(problem, working, node)
        node += 1
    reset_features(sweeper)


@inline
def _grow_to_limit(problem: Problem, working: WorkingTree, sweeper: Sweeper) -> None:
    """Grow best-first. Gains are compared across levels, so a flat loss gives way on all."""
    working.blend[SHARP], working.blend[SMOOTH] = 1.0 - is_flat(problem.loss), is_flat(problem.loss)
    place(problem, working, int64(0))
    grow_best_first(problem, working, sweeper, len(sweeper.features))
    working.blend[SHARP], working.blend[SMOOTH] = 1.0, 0.0


@inline
def _descend(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    state: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Visit the nodes in random order until a pass improves nothing."""
    improved = True
    while improved:
        improved = False
        count = _list_positions(problem, working, positions)
        shuffle_front(state, positions[0], count, count)
        for i in range(count):
            node = _find(problem, working, positions[0, i])
            if node < 0 or sweeper.halt[0]:
                continue
            n_features = len(sweeper.features)
            slot = sweep(problem, working, sweeper, node, n_features, int64(1), problem.min_leaf)
            option = best_option(working, sweeper, node, slot, problem.tolerance, 0.0)
            if sweeper.energies[slot, option] < working.value[node, ENERGY] - problem.tolerance:
                before = working.value[0, COST]
                take_option(working, node, option, sweeper.splits, slot)
                place(problem, working, node)
                improved |= working.value[0, COST] < before - problem.tolerance


@inline
def _anneal(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    start: Start,
    positions: np.ndarray,
    best: np.ndarray,
) -> float:
    """Run Algorithm 1, keep the best tree seen in `best`, and return its cost."""
    best_cost, drawn, traced, step = working.value[0, COST], 0, 0, 0
    while step < len(start.ranks) and not sweeper.halt[0]:
        rank, tried = start.ranks[step], 0
        count = _list_positions(problem, working, positions)
        while tried < start.chain_length and count > 0:
            pick = int(start.draws[drawn % len(start.draws)] * count)
            position = positions[0, pick]
            drawn, count = drawn + 1, count - 1
            for i in range(pick, count):
                positions[0, i] = positions[0, i + 1]
            node = _find(problem, working, position)
            if node < 0:
                continue
            n_features = len(sweeper.features)
            slot = sweep(problem, working, sweeper, node, n_features, rank, problem.min_leaf)
            option = best_option(working, sweeper, node, slot, problem.tolerance, 0.0)
            change = sweeper.energies[slot, option] - working.value[node, COST]
            if change == np.inf:
                continue
            tried += 1
            probability = 1.0 if change < -problem.tolerance else 0.0
            if change > problem.tolerance:
                per_row = change / problem.scale * len(working.rows) / working.info[node, COUNT]
                probability = np.exp(-per_row / start.temperatures[step])
            accepted = probability >= 0.1 + 0.9 * start.draws[drawn % len(start.draws)]
            drawn += 1
            if accepted:
                take_option(working, node, option, sweeper.splits, slot)
                place(problem, working, node)
                if working.value[0, COST] < best_cost - problem.tolerance:
                    best_cost = working.value[0, COST]
                    copy_nodes(working.nodes, 0, best, 0, working.nodes[0, SIZE])
            if traced < len(start.trace):
                move = start.trace[traced]
                move[0], move[1], move[2], move[3] = step + 1, position, option, accepted
                move[4] = working.value[0, COST]
                traced += 1
        step += 1
        while tried == 0 and step < len(start.ranks) and start.ranks[step] == rank:
            step += 1
    return best_cost


@entry
def run_start(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    start: Start,
    state: np.ndarray,
    positions: np.ndarray,
    tree: np.ndarray,
) -> float:
    """Improve `tree` in place, and return its cost. It must have room for any feasible tree.

    Only greedy growth keeps `max_leaves`, so the other stages need a problem without it.
    """
    load(working, tree)
    place(problem, working, int64(0))
    if problem.max_leaves < NO_LIMIT:
        _grow_to_limit(problem, working, sweeper)
    elif start.n_features > 0:
        _grow(problem, working, sweeper, start, state)
    if start.descend:
        _descend(problem, working, sweeper, state, positions)
    copy_nodes(working.nodes, 0, tree, 0, working.nodes[0, SIZE])
    return _anneal(problem, working, sweeper, start, positions, tree)
