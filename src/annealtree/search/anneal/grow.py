"""The greedy tree, more or less random, from which a chain starts."""

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, kernel
from annealtree.engine.leaf_limit import grow_best_first, split_leaf
from annealtree.engine.moves import draw_features, split_node
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, count_leaves
from annealtree.engine.problem import Problem
from annealtree.engine.splits.sweep import Sweeper
from annealtree.engine.working_tree import COST, DEPTH, WorkingTree, can_split, place


@kernel
def grow(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    count: int,
    breadth: int,
    state: np.ndarray,
) -> None:
    """Split every impure leaf, whatever it gains, by the best of `count` features.

    The last level takes the best of `breadth`, as do all levels if `count` is every feature.
    """
    nodes, node = working.nodes, int64(0)
    while node < nodes[0, SIZE] and not sweeper.halt[0]:
        impure = working.value[node, COST] > problem.penalty + problem.tolerance
        if nodes[node, FEATURE] == LEAF and impure and can_split(problem, working, node):
            last = working.info[node, DEPTH] == problem.max_depth - 1
            n_features = breadth if last or count == len(sweeper.features) else count
            draw_features(sweeper, state, n_features)
            if split_node(problem, working, sweeper, node, n_features, 0):
                place(problem, working, node)
        node += 1


@inline
def grow_to_limit(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    count: int,
    breadth: int,
    state: np.ndarray,
) -> None:
    """Grow best-first, after half of the splits were each chosen among `count` random features."""
    nodes, value = working.nodes, working.value
    for _ in range(problem.max_leaves // 2 if count < len(sweeper.features) else 0):
        leaf, most = -1, problem.penalty + problem.tolerance
        for node in range(nodes[0, SIZE]):
            splittable = nodes[node, FEATURE] == LEAF and can_split(problem, working, node)
            if splittable and value[node, COST] > most:
                leaf, most = node, value[node, COST]
        if leaf < 0 or count_leaves(nodes, 0) >= problem.max_leaves or sweeper.halt[0]:
            break
        draw_features(sweeper, state, count)
        split_leaf(problem, working, sweeper, leaf, count)
    grow_best_first(problem, working, sweeper, breadth)
