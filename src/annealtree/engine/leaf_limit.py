"""Keeping a working tree within `max_leaves`: its best leaf to split, and its weakest split."""

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel
from annealtree.engine.moves import search_floor, split_node
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, count_leaves, right_child
from annealtree.engine.problem import Problem
from annealtree.engine.splits.sweep import (
    LEFT_ALONE,
    NO_FEATURES,
    RIGHT_ALONE,
    WITH_SPLIT,
    WORK,
    Sweeper,
    sweep,
)
from annealtree.engine.working_tree import COST, ENERGY, WorkingTree, can_split, place, promote


@kernel
def _best_leaf(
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
    if split_node(problem, working, sweeper, leaf, breadth, search_floor(problem)):
        place(problem, working, leaf)


@inline
def grow_best_first(problem: Problem, working: WorkingTree, sweeper: Sweeper, breadth: int) -> None:
    """Split the leaf that gains most, however little that is, until the tree reaches the limit."""
    for _ in range(problem.max_leaves - count_leaves(working.nodes, 0)):
        leaf = -1 if sweeper.halt[0] else _best_leaf(problem, working, sweeper, breadth)[0]
        if leaf < 0:
            break
        split_leaf(problem, working, sweeper, leaf, breadth)


@kernel
def _weakest_split(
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
def _cut_back(problem: Problem, working: WorkingTree, sweeper: Sweeper) -> None:
    """Remove the weakest splits, one at a time, until the tree is within the limit."""
    while count_leaves(working.nodes, 0) > problem.max_leaves:
        node, heir, _ = _weakest_split(problem, working, sweeper)
        promote(working, node, heir)
        place(problem, working, node)


@kernel
def trade(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, breadth: int, limit: int
) -> None:
    """Cut a tree back to `max_leaves` or grow it to that, then swap weak splits for better ones."""
    _cut_back(problem, working, sweeper)
    while sweeper.counters[WORK] < limit and not sweeper.halt[0]:
        leaf, gain = _best_leaf(problem, working, sweeper, breadth)
        if gain <= shadow_price(problem, working, sweeper) + problem.tolerance:
            break
        before = working.value[0, ENERGY]
        split_leaf(problem, working, sweeper, leaf, breadth)
        _cut_back(problem, working, sweeper)
        if working.value[0, ENERGY] >= before - problem.tolerance:
            break


@kernel
def shadow_price(problem: Problem, working: WorkingTree, sweeper: Sweeper) -> float:
    """Return what room for one more leaf costs: nothing below the limit, else the weakest split."""
    if count_leaves(working.nodes, 0) < problem.max_leaves:
        return 0.0
    return max(0.0, _weakest_split(problem, working, sweeper)[2])
