"""What all searches share: the move to a node's best neighbour, and the features that it tries."""

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel
from annealtree.engine.nodes import FEATURE, LEAF, count_leaves, right_child
from annealtree.engine.problem import Problem
from annealtree.engine.rng import shuffle_front
from annealtree.engine.splits.sweep import LEFT_ALONE, RIGHT_ALONE, WITH_SPLIT, Sweeper, sweep
from annealtree.engine.working_tree import (
    COST,
    ENERGY,
    WorkingTree,
    can_split,
    place,
    promote,
    set_split,
)


@inline
def search_floor(problem: Problem) -> int:
    """Return the rows that a new split must leave in every leaf below it.

    With leaves of one row allowed, a leaf may as well empty: `place` then removes it.
    """
    return problem.min_leaf if problem.min_leaf > 1 else 0


@inline
def _priced_energy(
    working: WorkingTree, sweeper: Sweeper, node: int, slot: int, option: int, price: float
) -> float:
    """Return the energy of one of a sweep's three results, plus `price` for each of its leaves."""
    nodes = working.nodes
    if option == WITH_SPLIT:
        n_leaves = max(2, count_leaves(nodes, node))
    else:
        n_leaves = count_leaves(nodes, _kept(nodes, node, option))
    return sweeper.energies[slot, option] + price * n_leaves


@inline
def _kept(nodes: np.ndarray, node: int, option: int) -> int:
    return node + 1 if option == LEFT_ALONE else right_child(nodes, node)


@inline
def best_option(
    working: WorkingTree, sweeper: Sweeper, node: int, slot: int, tolerance: float, price: float
) -> int:
    """Choose among a sweep's three results (Algorithm 3). Ties go to the split, then the left."""
    if working.nodes[node, FEATURE] == LEAF:
        return WITH_SPLIT
    left = _priced_energy(working, sweeper, node, slot, LEFT_ALONE, price)
    right = _priced_energy(working, sweeper, node, slot, RIGHT_ALONE, price)
    split = _priced_energy(working, sweeper, node, slot, WITH_SPLIT, price)
    if split <= min(left, right) + tolerance:
        return WITH_SPLIT
    return LEFT_ALONE if left <= right + tolerance else RIGHT_ALONE


@kernel
def take_option(
    working: WorkingTree, node: int, option: int, splits: np.ndarray, slot: int
) -> None:
    """Give a node the split in `splits[slot]`, or its child in its place. It must be placed."""
    if option == WITH_SPLIT:
        set_split(working, node, splits, slot)
    else:
        promote(working, node, _kept(working.nodes, node, option))


@kernel
def split_node(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, node: int, breadth: int, floor: int
) -> bool:
    """Give a node its best split, whatever it gains. Say if it had one, and so must be placed."""
    slot = sweep(problem, working, sweeper, node, breadth, 1, floor)
    found = sweeper.energies[slot, WITH_SPLIT] < np.inf
    if found:
        set_split(working, node, sweeper.splits, slot)
    return found


@inline
def improve_node(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, node: int, breadth: int, price: float
) -> float:
    """Move a node to its best neighbour, if that is better, and return the gain."""
    nodes, value = working.nodes, working.value
    if value[node, COST] <= problem.tolerance or not can_split(problem, working, node):
        return 0.0
    slot = sweep(problem, working, sweeper, node, breadth, 1, search_floor(problem))
    option = best_option(working, sweeper, node, slot, problem.tolerance, price)
    bar = value[node, ENERGY] + price * count_leaves(nodes, node) - problem.tolerance
    if _priced_energy(working, sweeper, node, slot, option, price) >= bar:
        return 0.0
    take_option(working, node, option, sweeper.splits, slot)
    place(problem, working, node)
    return bar - value[node, ENERGY] - price * count_leaves(nodes, node)


@inline
def draw_features(sweeper: Sweeper, state: np.ndarray, count: int) -> None:
    """Put `count` random features first."""
    shuffle_front(state, sweeper.features, len(sweeper.features), count)


@inline
def reset_features(sweeper: Sweeper) -> None:
    """Put the features in their own order."""
    for feature in range(len(sweeper.features)):
        sweeper.features[feature] = feature
