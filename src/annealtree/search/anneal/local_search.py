"""The local search that follows a kick."""

from annealtree.engine.compiling.jit import inline, kernel
from annealtree.engine.leaf_limit import best_leaf, cut_back, split_leaf, weakest_split
from annealtree.engine.moves import best_option, priced_energy, search_floor, take_option
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, count_leaves
from annealtree.engine.problem import Problem
from annealtree.engine.splits.sweep import WORK, Sweeper, sweep
from annealtree.engine.working_tree import COST, ENERGY, WorkingTree, can_split, place


@inline
def _improve(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, node: int, breadth: int, price: float
) -> float:
    """Move a node to its best neighbour, if that is better, and return the gain."""
    nodes, value = working.nodes, working.value
    if value[node, COST] <= problem.tolerance or not can_split(problem, working, node):
        return 0.0
    slot = sweep(problem, working, sweeper, node, breadth, 1, search_floor(problem))
    option = best_option(working, sweeper, node, slot, problem.tolerance, price)
    bar = value[node, ENERGY] + price * count_leaves(nodes, node) - problem.tolerance
    if priced_energy(working, sweeper, node, slot, option, price) >= bar:
        return 0.0
    take_option(working, sweeper, node, slot, option)
    place(problem, working, node)
    return bar - value[node, ENERGY] - price * count_leaves(nodes, node)


@kernel
def local_search(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    top: int,
    breadth: int,
    limit: int,
    price: float,
    most_leaves: int,
    slight: float,
) -> None:
    """Run local search on a subtree, children before parents, with each leaf charged `price`.

    Its leaves grow as they are met, while the whole tree has fewer than `most_leaves`. After a
    node gains more than `slight`, its subtree is searched again.
    """
    nodes = working.nodes
    node = top + nodes[top, SIZE]
    while node > top and sweeper.counters[WORK] < limit and not sweeper.halt[0]:
        node -= 1
        if nodes[node, FEATURE] == LEAF and count_leaves(nodes, 0) >= most_leaves:
            continue
        if _improve(problem, working, sweeper, node, breadth, price) > slight:
            node += nodes[node, SIZE]


@kernel
def trade(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, breadth: int, limit: int
) -> None:
    """Cut a tree back to `max_leaves` or grow it to that, then swap weak splits for better ones."""
    cut_back(problem, working, sweeper)
    while sweeper.counters[WORK] < limit and not sweeper.halt[0]:
        leaf, gain = best_leaf(problem, working, sweeper, breadth)
        if gain <= shadow_price(problem, working, sweeper) + problem.tolerance:
            break
        before = working.value[0, ENERGY]
        split_leaf(problem, working, sweeper, leaf, breadth)
        cut_back(problem, working, sweeper)
        if working.value[0, ENERGY] >= before - problem.tolerance:
            break


@kernel
def shadow_price(problem: Problem, working: WorkingTree, sweeper: Sweeper) -> float:
    """Return what room for one more leaf costs: nothing below the limit, else the weakest split."""
    if count_leaves(working.nodes, 0) < problem.max_leaves:
        return 0.0
    return max(0.0, weakest_split(problem, working, sweeper)[2])
