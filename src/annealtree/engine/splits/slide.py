"""The slide: the best threshold near a split's own, with both of its subtrees kept.

Rows cross the split one at a time, in the feature's order, and each changes two leaves. The slide
gives up soon after it stops gaining, so few of a large node's rows move.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel, uint32
from annealtree.engine.nodes import CUT, FEATURE, LEAF, SIZE, find_leaf, right_child
from annealtree.engine.problem import Problem
from annealtree.engine.splits.scan import Sides, is_labelled, sum_leaf
from annealtree.engine.working_tree import COUNT, ENERGY, START, WorkingTree, leaf_energy

_PATIENCE = 3.0  # times the square root of the node's rows: how many may cross without a gain


class Slider(NamedTuple):
    """One thread's scratch. Each array has a row for each node of the working tree."""

    placed: np.ndarray  # (n_nodes, n_stats): the leaves' sums before the slide
    sums: np.ndarray  # and during it
    counts: np.ndarray
    energies: np.ndarray
    stale: np.ndarray  # (2, n_nodes): a list of changed leaves, and a flag for each node


def new_slider(working: WorkingTree) -> Slider:
    """Allocate for a working tree."""
    n_nodes, n_stats = len(working.nodes), working.sums.shape[1]
    return Slider(
        np.empty((n_nodes, n_stats)),
        np.empty((n_nodes, n_stats)),
        np.empty(n_nodes, dtype=np.int64),
        np.empty(n_nodes),
        np.empty((2, n_nodes), dtype=np.int64),
    )


@inline
def sum_leaves(
    problem: Problem, working: WorkingTree, sides: Sides, slider: Slider, top: int
) -> None:
    """Fill `placed` for the leaves of a placed subtree."""
    for node in range(top, top + working.nodes[top, SIZE]):
        if working.nodes[node, FEATURE] == LEAF:
            start, count = working.info[node, START], working.info[node, COUNT]
            sum_leaf(problem, sides, working.rows[start : start + count], slider.placed[node])


@inline
def _count_below(order: np.ndarray, codes: np.ndarray, cut: int) -> int:
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) >> 1
        below = codes[uint32(order[uint32(middle)])] < cut
        low, high = middle + 1 if below else low, high if below else middle
    return low


@kernel
def slide(
    problem: Problem,
    working: WorkingTree,
    sides: Sides,
    slider: Slider,
    member: np.ndarray,
    node: int,
    floor: int,
) -> tuple[int, float, int]:
    """Return a numeric split's best cut nearby, the subtree's energy with it, and the work spent.

    The node's rows must be marked in `member`, and its leaves summed. Each leaf keeps `floor` rows.
    """
    nodes, columns, stats = working.nodes, problem.columns, problem.stats
    sums, counts, energies, stale = slider.sums, slider.counts, slider.energies, slider.stale
    feature, right = nodes[node, FEATURE], right_child(nodes, node)
    order, codes = columns.order[feature], columns.codes[feature]
    missing, labelled = columns.n_values[feature], is_labelled(problem)
    best, least, work = nodes[node, CUT], 0.0, 0
    edge = _count_below(order, codes, best)
    patience = _PATIENCE * np.sqrt(working.info[node, COUNT])
    for step in (1, -1):
        source, target = (right, node + 1) if step > 0 else (node + 1, right)
        for leaf in range(node, node + nodes[node, SIZE]):
            counts[leaf], energies[leaf] = working.info[leaf, COUNT], working.value[leaf, ENERGY]
            stale[1, leaf] = 0
            for k in range(sums.shape[1] if nodes[leaf, FEATURE] == LEAF else 0):
                sums[leaf, k] = slider.placed[leaf, k]
        spare = working.info[source, COUNT] - problem.min_leaf
        change, n_stale, idle, previous = 0.0, 0, 0, -1
        # The rows with the feature's last value cannot cross: no cut lies beyond them.
        last = codes[order[len(order) - 1 if step > 0 else 0]]
        for place in range(edge if step > 0 else edge - 1, len(order) if step > 0 else -1, step):
            row = uint32(order[uint32(place)])
            if not member[row]:
                continue
            code = codes[row]
            if code != previous and n_stale:
                for i in range(n_stale):
                    at = uint32(stale[0, i])
                    energy = leaf_energy(problem.loss, working.blend, sums, at, counts[at])
                    change += energy - energies[at]
                    energies[at], stale[1, at] = energy, 0
                work += n_stale
                n_stale = 0
                if change < least - problem.tolerance:
                    best = missing if code == missing else (previous + code + 1) >> 1
                    least, idle = change, 0
                if idle > patience:
                    break
            old = uint32(find_leaf(columns, nodes, source, row))
            if code == last or spare <= 0 or counts[old] <= floor:
                break
            new = uint32(find_leaf(columns, nodes, target, row))
            for leaf, sign in ((old, -1), (new, 1)):
                if labelled:
                    sums[leaf, uint32(sides.pair[row, 1])] += sign * sides.pair[row, 0]
                for k in range(0 if labelled else sums.shape[1]):
                    sums[leaf, k] += sign * stats[row, k]
                counts[leaf] += sign
                stale[0, uint32(n_stale)] = leaf
                n_stale += 1 - stale[1, leaf]
                stale[1, leaf] = 1
            previous, spare, idle, work = code, spare - 1, idle + 1, work + 3
    return best, working.value[node, ENERGY] + least, work
