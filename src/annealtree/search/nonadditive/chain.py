"""One annealing chain: a summable loss or chance proposes, and the objective accepts."""

import math

import numpy as np

from annealtree.engine.jit import entry, inline, kernel
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, copy_nodes, node_width, right_child
from annealtree.engine.rng import below, uniform
from annealtree.search.nonadditive.goal import HUGE, Table, make_table
from annealtree.search.nonadditive.sweep import (
    ADDRESS,
    CHANCE,
    GUIDE,
    MODE,
    OBJECTIVE,
    ONE,
    SEED,
    TOLERANCE,
    WORK,
    ZERO,
    NonadditiveProblem,
    Sweep,
    graft,
    link,
    resplit,
    score,
    settle,
    tabulate,
)

_MAX_FEATURES = 24  # tried at one visit of a node
_N_CUTS = 12
_FINE_CUTS = 1 << 12  # over the number of nodes: a sweep must end soon after a halt


def chain_arguments(
    problem: NonadditiveProblem, start: np.ndarray, guide: np.ndarray, seed: int
) -> tuple[NonadditiveProblem, Sweep, Table, np.ndarray, np.ndarray]:
    """Allocate the first arguments of `run_chain`. The last of them receives the best tree."""
    n_rows, n_stats = problem.stats.shape
    n_slots = 2 * min(2**problem.max_depth, max(n_rows // problem.min_leaf, 1))
    trees = np.zeros((3, n_slots, node_width(problem.columns)), dtype=np.int64)
    trees[0, : len(start)] = start
    state = np.zeros(ADDRESS + 1, dtype=np.int64)
    state[SEED] = seed
    sweep = Sweep(
        trees[0],
        trees[0, :1].copy(),
        np.zeros((n_slots, n_stats)),
        np.array(guide, dtype=np.float64),
        state,
        np.empty(n_rows, dtype=np.int32),
        np.empty((n_rows, 2), dtype=np.int32),
        np.empty(n_rows + 1, dtype=np.int32),
        np.empty(n_rows + 1, dtype=np.int32),
        np.empty(n_rows, dtype=np.int64),
        np.empty(n_rows, dtype=np.int8),
        np.empty(n_rows),
    )
    table = make_table(problem.goal, n_slots, n_stats)
    link(problem, sweep, table)
    return problem, sweep, table, trees[1], trees[2]


@inline
def _depth(nodes: np.ndarray, node: int) -> int:
    at, depth = ZERO, 0
    while at != node:
        right = right_child(nodes, at)
        at = right if node >= right else at + 1
        depth += 1
    return depth


@kernel
def _visit(
    problem: NonadditiveProblem,
    sweep: Sweep,
    table: Table,
    top: int,
    n_features: int,
    n_cuts: int,
    halt: np.ndarray,
) -> bool:
    """Resplit each node of a subtree, parents first. Without features, only move the cuts."""
    nodes, node, changed = sweep.nodes, top, False
    while node < min(top + nodes[top, SIZE], nodes[0, SIZE]) and not halt[0]:
        if nodes[node, FEATURE] != LEAF or (n_features and _depth(nodes, node) < problem.max_depth):
            changed |= resplit(problem, sweep, table, node, n_features, n_cuts, halt) == 1
        node += 1
    return changed


@inline
def _propose(problem: NonadditiveProblem, sweep: Sweep, table: Table, halt: np.ndarray) -> int:
    """Disturb a random subtree, and return its top."""
    nodes, state = sweep.nodes, sweep.state
    node = below(state, nodes[0, SIZE])
    while _depth(nodes, node) == problem.max_depth:
        node = below(state, nodes[0, SIZE])
    kind, n_cuts = uniform(state), _N_CUTS * ONE
    regrown, by_chance = kind < 0.6, kind > 0.25
    if regrown:
        graft(nodes, node, node + nodes[node, SIZE] - 1, ONE)
        settle(problem, sweep)
    if by_chance:
        state[MODE] = CHANCE
        resplit(problem, sweep, table, node, ONE if kind < 0.8 else ZERO, ONE + ONE, halt)
    state[MODE], n_features = OBJECTIVE, _MAX_FEATURES * ONE
    if regrown or uniform(state) < 0.3:
        state[MODE] = GUIDE
        n_features = 1 + below(state, min(len(problem.columns.codes), _MAX_FEATURES))
    if not by_chance:
        _visit(problem, sweep, table, node, n_features, n_cuts, halt)
    elif nodes[node, FEATURE] != LEAF:
        # The children adapt to a chance split first, or it would simply be undone.
        _visit(problem, sweep, table, right_child(nodes, node), n_features, n_cuts, halt)
        _visit(problem, sweep, table, node + 1, n_features, n_cuts, halt)
    return node


@entry
def run_chain(
    problem: NonadditiveProblem,
    sweep: Sweep,
    table: Table,
    current: np.ndarray,
    best: np.ndarray,
    work: int,
    temperature: float,
    halt: np.ndarray,
) -> float:
    """Polish the tree, cool linearly over about `work` operations, and return the best objective.

    With no work, only set every threshold, from many more cuts.
    """
    nodes, state = sweep.nodes, sweep.state
    value = lowest = proposed = HUGE
    top, tilted, tilt = ZERO, ZERO, 1.0
    settle(problem, sweep)
    while True:
        state[MODE] = OBJECTIVE
        n_features = _MAX_FEATURES * ONE if work else ZERO
        n_cuts = _N_CUTS * ONE if work else _N_CUTS + _FINE_CUTS // nodes[0, SIZE]
        for attempt in range(4 if work else 20):
            # A proposal gets a quick look first, and more only while it stays in the running.
            quick = attempt == 0 and value < HUGE
            changed = _visit(
                problem,
                sweep,
                table,
                top,
                min(n_features, 2) if quick else n_features,
                n_cuts,
                halt,
            )
            if top > 0:
                _visit(problem, sweep, table, ZERO, ZERO, n_cuts, halt)
            tabulate(sweep, table)
            proposed = score(problem, sweep, table, HUGE)
            hopeless = proposed > value + 3 * temperature or abs(proposed - value) < TOLERANCE
            spent = work > 0 and state[WORK] >= work
            if hopeless or spent or top >= nodes[0, SIZE] or not (changed or quick):
                break
        heat = temperature * (1 - state[WORK] / max(work, 1))
        if value == HUGE or proposed <= value - max(heat, 0.0) * math.log(1 - uniform(state)):
            value = proposed
            copy_nodes(nodes, ZERO, current, ZERO, nodes[0, SIZE])
            if value < lowest - TOLERANCE or lowest == HUGE:
                lowest = value
                copy_nodes(nodes, ZERO, best, ZERO, nodes[0, SIZE])
        else:
            copy_nodes(current, ZERO, nodes, ZERO, current[0, SIZE])
            settle(problem, sweep)
        if state[WORK] >= work or halt[0] or problem.max_depth == 0:
            return lowest
        state[WORK] += 1000
        # Each proposal sees one class or treatment at a somewhat different price.
        sweep.guide[tilted] /= tilt
        tilted, tilt = below(state, len(sweep.guide)), math.exp(1.2 * uniform(state) - 0.6)
        sweep.guide[tilted] *= tilt
        top = _propose(problem, sweep, table, halt)
