"""Keeping a working tree within `max_leaves`: its best leaf to split, and its weakest split."""

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel
from annealtree.engine.moves import search_floor, take_option
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, count_leaves, right_child
from annealtree.engine.problem import Problem
from annealtree.engine.splits.sweep import (
    LEFT_ALONE,
    NO_FEATURES,
    RIGHT_ALONE,
    WITH_SPLIT,
    Sweeper,
    sweep,
)
from annealtree.engine.working_tree import COST, ENERGY, WorkingTree, can_split, place, promote


@kernel
def best_leaf(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, breadth: int
) -> tuple[int, float]:
    """Return the leaf whose best split lowers the energy most, and by how much; -1 if none can."""
    best, most = -1, -np.inf
    for node in range(working.nodes[0, SIZE]):
        impure = working.value[node, COST] > problem.penalty + problem.tolerance
        if working.nodes[node, FEATURE] == LEAF and impure and can_split(problem, working, node):
            slot = sweep(problem, working, sweeper, node, breadth, 1, search_floor(problem))
            gain = working.value[node, ENERGY] - sweeper.energies[slot, WITH_SPLIT]
            if gain > most + problem.tolerance:
                best, most = node, gain
    return best, most


@kernel
def split_leaf(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, leaf: int, breadth: int
) -> None:
    """Give a leaf its best split, if it has one."""
    slot = sweep(problem, working, sweeper, leaf, breadth, 1, search_floor(problem))
    if sweeper.energies[slot, WITH_SPLIT] < np.inf:
        take_option(working, sweeper, leaf, slot, WITH_SPLIT)
        place(problem, working, leaf)


@inline
def grow_best_first(problem: Problem, working: WorkingTree, sweeper: Sweeper, breadth: int) -> None:
    """Split the leaf that gains most, however little that is, until the tree reaches the limit."""
    for _ in range(problem.max_leaves - count_leaves(working.nodes, 0)):
        leaf = -1 if sweeper.halt[0] else best_leaf(problem, working, sweeper, breadth)[0]
        if leaf < 0:
            break
        split_leaf(problem, working, sweeper, leaf, breadth)


@kernel
def weakest_split(
    problem: Problem, working: WorkingTree, sweeper: Sweeper
) -> tuple[int, int, float]:
    """Find the cheapest way to have one leaf fewer: a split gives way to that leaf's sibling.

    Return the split, the child that takes its place, and the rise in energy.
    """
    nodes = working.nodes
    weakest, heir, least = -1, -1, np.inf
    for node in range(nodes[0, SIZE]):
        if nodes[node, FEATURE] == LEAF:
            continue
        left, right = node + 1, right_child(nodes, node)
        for child, other, option in ((left, right, LEFT_ALONE), (right, left, RIGHT_ALONE)):
            if nodes[other, FEATURE] == LEAF:
                slot = sweep(problem, working, sweeper, node, NO_FEATURES, 1, 0)
                rise = sweeper.energies[slot, option] - working.value[node, ENERGY]
                if rise < least - problem.tolerance:
                    weakest, heir, least = node, child, rise
    return weakest, heir, least


@kernel
def cut_back(problem: Problem, working: WorkingTree, sweeper: Sweeper) -> None:
    """Remove the weakest splits, one at a time, until the tree is within the limit."""
    while count_leaves(working.nodes, 0) > problem.max_leaves:
        node, heir, _ = weakest_split(problem, working, sweeper)
        promote(working, node, heir)
        place(problem, working, node)
