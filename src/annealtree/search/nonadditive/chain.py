"""One annealing chain. Chance or the surrogate loss proposes, and the objective accepts."""

import math

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, kernel
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, copy_nodes, count_leaves, right_child
from annealtree.engine.rng import below, uniform
from annealtree.engine.working_tree import make_leaf, toward
from annealtree.search.nonadditive.sweep import (
    MODE,
    OBJECTIVE,
    RANDOM,
    SURROGATE,
    TOLERANCE,
    WORK,
    NonadditiveProblem,
    Sweep,
    fill_table,
    resplit,
    route_rows,
    score,
)
from annealtree.search.nonadditive.tree_loss import HUGE

_MAX_FEATURES = 24  # tried at one visit of a node
_N_CUTS = 12
_FINE_CUTS = 1 << 12  # divided by the number of nodes, so that a sweep ends soon after a halt


@inline
def _depth(nodes: np.ndarray, node: int) -> int:
    at, depth = 0, 0
    while at != node:
        at = toward(nodes, at, node)
        depth += 1
    return depth


@kernel
def _visit(
    problem: NonadditiveProblem, sweep: Sweep, top: int, n_features: int, n_cuts: int
) -> bool:
    """Resplit each node of a subtree, parents first. Without features, only move the cuts."""
    nodes, node, changed = sweep.tree.nodes, top, False
    while node < min(top + nodes[top, SIZE], nodes[0, SIZE]) and not sweep.halt[0]:
        if nodes[node, FEATURE] != LEAF or (n_features and _depth(nodes, node) < problem.max_depth):
            changed |= resplit(problem, sweep, node, n_features, n_cuts) == 1
        node += 1
    return changed


@inline
def _free_leaf(problem: NonadditiveProblem, sweep: Sweep) -> None:
    """Merge a random pair of sibling leaves, so that a tree at `max_leaves` can grow elsewhere."""
    nodes = sweep.tree.nodes
    node = below(sweep.state, nodes[0, SIZE])
    while nodes[node, SIZE] != 3:
        node = below(sweep.state, nodes[0, SIZE])
    make_leaf(sweep.tree, node)
    route_rows(problem, sweep)


@inline
def _propose(problem: NonadditiveProblem, sweep: Sweep) -> int:
    """Change a random subtree, and return its root."""
    nodes, state = sweep.tree.nodes, sweep.state
    at_limit = count_leaves(nodes, 0) == problem.max_leaves < 2**problem.max_depth
    if at_limit and uniform(state) < 0.5:
        _free_leaf(problem, sweep)
    node = below(state, nodes[0, SIZE])
    while _depth(nodes, node) == problem.max_depth:
        node = below(state, nodes[0, SIZE])
    kind, n_cuts = uniform(state), _N_CUTS
    regrown, at_random = kind < 0.6, kind > 0.25
    if regrown:
        make_leaf(sweep.tree, node)
        route_rows(problem, sweep)
    if at_random:
        state[MODE] = RANDOM
        resplit(problem, sweep, node, 1 if kind < 0.8 else 0, 2)
    state[MODE], n_features = OBJECTIVE, _MAX_FEATURES
    if regrown or uniform(state) < 0.3:
        state[MODE] = SURROGATE
        n_features = 1 + below(state, min(len(problem.columns.codes), _MAX_FEATURES))
    if not at_random:
        _visit(problem, sweep, node, n_features, n_cuts)
    elif nodes[node, FEATURE] != LEAF:
        # The children adapt to a random split first, or it would simply be undone.
        _visit(problem, sweep, right_child(nodes, node), n_features, n_cuts)
        _visit(problem, sweep, node + 1, n_features, n_cuts)
    return node


@entry
def run_chain(
    problem: NonadditiveProblem,
    sweep: Sweep,
    current: np.ndarray,
    best: np.ndarray,
    work: int,
    temperature: float,
) -> float:
    """Anneal the sweep's tree, cooling linearly over about `work` operations.

    The best tree goes to `best`, and its cost is returned. With `work=0`, only move each threshold
    to its best place, trying many more cuts than usual.
    """
    nodes, state = sweep.tree.nodes, sweep.state
    value = lowest = proposed = HUGE
    top, tilted, tilt = 0, 0, 1.0
    route_rows(problem, sweep)
    while True:
        state[MODE] = OBJECTIVE
        n_features = _MAX_FEATURES if work else 0
        n_cuts = _N_CUTS if work else _N_CUTS + _FINE_CUTS // nodes[0, SIZE]
        for attempt in range(4 if work else 20):
            # Try few features at first, and go on only while the proposal may yet be accepted.
            quick = attempt == 0 and value < HUGE
            n_tried = min(n_features, 2) if quick else n_features
            changed = _visit(problem, sweep, top, n_tried, n_cuts)
            if top > 0:
                _visit(problem, sweep, 0, 0, n_cuts)
            fill_table(sweep)
            proposed = score(problem, sweep, HUGE)
            hopeless = proposed > value + 3 * temperature or abs(proposed - value) < TOLERANCE
            spent = work > 0 and state[WORK] >= work
            if hopeless or spent or top >= nodes[0, SIZE] or not (changed or quick):
                break
        heat = temperature * (1 - state[WORK] / max(work, 1))
        if value == HUGE or proposed <= value - max(heat, 0.0) * math.log(1 - uniform(state)):
            value = proposed
            copy_nodes(nodes, 0, current, 0, nodes[0, SIZE])
            if value < lowest - TOLERANCE or lowest == HUGE:
                lowest = value
                copy_nodes(nodes, 0, best, 0, nodes[0, SIZE])
        else:
            copy_nodes(current, 0, nodes, 0, current[0, SIZE])
            route_rows(problem, sweep)
        if state[WORK] >= work or sweep.halt[0] or problem.max_depth == 0:
            return lowest
        state[WORK] += 1000
        # Each proposal sees one class or treatment at a somewhat different price.
        sweep.prices[tilted] /= tilt
        tilted, tilt = below(state, len(sweep.prices)), math.exp(1.2 * uniform(state) - 0.6)
        sweep.prices[tilted] *= tilt
        top = _propose(problem, sweep)
