"""What all searches share: the move to a node's best neighbour, and the features that it tries."""

import numpy as np

from annealtree.engine.jit import inline
from annealtree.engine.nodes import FEATURE, LEAF, right_child
from annealtree.engine.rng import shuffle_front
from annealtree.engine.sweep import LEFT_ALONE, RIGHT_ALONE, WITH_SPLIT, Sweeper
from annealtree.engine.working_tree import WorkingTree, promote, set_split


@inline
def best_option(
    working: WorkingTree, sweeper: Sweeper, node: int, slot: int, tolerance: float
) -> int:
    """Choose among a sweep's three results (Algorithm 3). Ties go to the split, then the left."""
    energies = sweeper.energies
    if working.nodes[node, FEATURE] == LEAF:
        return WITH_SPLIT
    left, right = energies[slot, LEFT_ALONE], energies[slot, RIGHT_ALONE]
    if energies[slot, WITH_SPLIT] <= min(left, right) + tolerance:
        return WITH_SPLIT
    return LEFT_ALONE if left <= right + tolerance else RIGHT_ALONE


@inline
def take_option(working: WorkingTree, sweeper: Sweeper, node: int, slot: int, option: int) -> None:
    """Edit the tree as a sweep's result says. The node must then be placed."""
    if option == WITH_SPLIT:
        set_split(working, node, sweeper.splits, slot)
    else:
        promote(
            working, node, node + 1 if option == LEFT_ALONE else right_child(working.nodes, node)
        )


@inline
def draw_features(sweeper: Sweeper, state: np.ndarray, count: int) -> None:
    """Put `count` random features first."""
    shuffle_front(state, sweeper.features, len(sweeper.features), count)


@inline
def reset_features(sweeper: Sweeper) -> None:
    """Put the features in their own order."""
    for feature in range(len(sweeper.features)):
        sweeper.features[feature] = feature
