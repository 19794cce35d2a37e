"""The moves of a chain under constraints.

The constraints tie the subtrees together, so Metropolis judges each move on the whole tree. A move
kicks a node, drops any variable past the limit, runs local search on what changed, and trades
splits until the tree is within its leaves. Between moves the tree meets every constraint, except
that a fixed split may leave a leaf short of rows, for which it is fined.
"""

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, int64, kernel
from annealtree.engine.moves import search_floor, split_node, take_option
from annealtree.engine.nodes import CUT, FEATURE, LEAF, SIZE, copy_nodes, count_leaves, right_child
from annealtree.engine.problem import NO_LIMIT, Problem
from annealtree.engine.rng import below, shuffle_front, uniform
from annealtree.engine.splits.sweep import (
    LEFT_ALONE,
    NO_FEATURES,
    RIGHT_ALONE,
    SCREENED,
    WITH_SPLIT,
    WORK,
    sweep,
)
from annealtree.engine.working_tree import (
    COST,
    COUNT,
    DEPTH,
    ENERGY,
    WorkingTree,
    can_split,
    copy_tree,
    set_split,
)
from annealtree.search.anneal.chain import (
    OVERSHOOT,
    Chain,
    Plan,
    draw_bar,
    draw_price,
    make_chain,
    make_local_search,
    make_picker,
    note_best,
)
from annealtree.search.anneal.kicks import NUDGE, disturb, draw_kick
from annealtree.search.steered.changes import (
    BEST,
    NO_CHANGE,
    SAVED,
    SteeredScratch,
    best_change,
    flip_missing,
    rescore,
)
from annealtree.search.steered.constraints import (
    ANYTHING,
    MISSING_SIDE,
    NOTHING,
    THRESHOLD,
    allowed_features,
    freedom_of,
    lay_out,
    list_features,
    mark_variables,
)
from annealtree.search.steered.pooling import has_missing

_LEAF_ODDS = 0.3  # of kicking a leaf, as against a split
_NEW_VARIABLE = 0.3  # the chance that a kick may bring in a variable past the limit
_ALIGN = 0.3  # the chance that a kick copies a random node, if that splits, in a monotone tree
_FEW_PROPOSALS = 3  # for a node, while screening is on


@kernel
def _apply(problem: Problem, scratch: SteeredScratch, node: int, option: int) -> float:
    """Make the change that `best_change` found, if any, place the node, and return the energy."""
    if option != NO_CHANGE:
        take_option(scratch.working, node, option, scratch.splits, int64(0))
    lay_out(problem, scratch.constraints, scratch.working, node)
    return rescore(problem, scratch)


@kernel
def _breadth(scratch: SteeredScratch, node: int) -> int:
    """Put the node's allowed features first, and say how a sweep is to scan them."""
    nodes, sweeper = scratch.working.nodes, scratch.sweeper
    count = allowed_features(scratch.constraints, nodes, node, scratch.used, sweeper.features)
    screens = scratch.n_proposals[0] == _FEW_PROPOSALS and len(sweeper.screen.bins.feature) > 0
    return SCREENED if screens and count == len(sweeper.features) > 1 else count


@inline
def _can_grow(problem: Problem, working: WorkingTree, node: int) -> bool:
    impure = working.value[node, COST] > problem.tolerance
    return working.nodes[node, FEATURE] == LEAF and impure and can_split(problem, working, node)


@inline
def _improve(
    problem: Problem, scratch: SteeredScratch, plan: Plan, node: int, price: float, settled: bool
) -> float:
    """Make the best change at a node, if one lowers the energy, and return the gain."""
    nodes, before = scratch.working.nodes, scratch.scores[ENERGY]
    if nodes[node, FEATURE] == LEAF and not _can_grow(problem, scratch.working, node):
        return 0.0
    option = best_change(problem, scratch, node, _breadth(scratch, node), price, before)
    if option == NO_CHANGE:
        return 0.0
    n_before = count_leaves(nodes, 0)
    after = _apply(problem, scratch, node, option)
    return before - problem.tolerance - (after + price * (count_leaves(nodes, 0) - n_before))


_local_search = make_local_search(_improve)


@kernel
def _best_resize(problem: Problem, scratch: SteeredScratch, grow: bool) -> tuple[int, int, float]:
    """Find the best way to have one leaf more, or one fewer: its node, option and energy."""
    working, sweeper = scratch.working, scratch.sweeper
    nodes, best, chosen = working.nodes, -1, NO_CHANGE
    least = scratch.scores[ENERGY] if grow else np.inf
    for node in range(nodes[0, SIZE]):
        breadth = NO_FEATURES
        if grow:
            if sweeper.halt[0] or not _can_grow(problem, working, node):
                continue
            breadth = _breadth(scratch, node)
        elif (
            nodes[node, FEATURE] == LEAF
            or min(nodes[node + 1, SIZE], nodes[right_child(nodes, node), SIZE]) > 1
            or freedom_of(scratch.constraints, nodes, node) != ANYTHING
        ):
            continue
        option = best_change(problem, scratch, node, breadth, 0.0, least)
        if option != NO_CHANGE:
            best, chosen, least = node, option, scratch.scores[BEST]
    return best, chosen, least


@kernel
def _trade(problem: Problem, scratch: SteeredScratch, limit: int) -> None:
    """Cut the tree back to its limit. Under `max_leaves`, then swap weak splits for better ones."""
    nodes, counters, reached = scratch.working.nodes, scratch.sweeper.counters, np.inf
    while True:
        grow = count_leaves(nodes, 0) <= scratch.constraints.max_leaves
        if grow:
            gained = scratch.scores[ENERGY] < reached - problem.tolerance
            if not gained or problem.max_leaves == NO_LIMIT or counters[WORK] >= limit:
                break
            reached = scratch.scores[ENERGY]
        node, option, _ = _best_resize(problem, scratch, grow)
        if node < 0:
            break
        _apply(problem, scratch, node, option)


@kernel
def _grow(problem: Problem, scratch: SteeredScratch, count: int, state: np.ndarray) -> None:
    """Grow a level at a time, whatever it gains, each split from `count` random features.

    Under `max_leaves` it stops early, since `_trade` grows the rest best-first.
    """
    constraints, working, sweeper = scratch.constraints, scratch.working, scratch.sweeper
    nodes, features, goal = working.nodes, sweeper.features, constraints.max_leaves
    if problem.max_leaves < NO_LIMIT:
        goal = goal // 2 + 1 if count < len(features) else 0
    for depth in range(problem.max_depth):
        node = int64(0)
        while node < nodes[0, SIZE] and count_leaves(nodes, 0) < goal and not sweeper.halt[0]:
            if working.info[node, DEPTH] == depth and _can_grow(problem, working, node):
                n_allowed = allowed_features(constraints, nodes, node, scratch.used, features)
                n = n_allowed if depth == problem.max_depth - 1 else min(count, n_allowed)
                shuffle_front(state, features, n_allowed, n)
                option = best_change(problem, scratch, node, n, 0.0, np.inf)
                _apply(problem, scratch, node, option)
            node += 1


@inline
def _odds(problem: Problem, scratch: SteeredScratch, node: int) -> float:
    """Give no chance to a node that no kick can change."""
    working, feature = scratch.working, scratch.working.nodes[node, FEATURE]
    freedom = freedom_of(scratch.constraints, working.nodes, node)
    if freedom == ANYTHING:
        useful = feature != LEAF or _can_grow(problem, working, node)
    else:
        movable = freedom == THRESHOLD or has_missing(problem.columns, feature)
        useful = movable and freedom != NOTHING and working.info[node, COUNT] > 0
    stump = working.info[node, DEPTH] == problem.max_depth - 1  # which one sweep nearly solves
    return useful * (0.2 if stump else 1.0) * (_LEAF_ODDS if feature == LEAF else 1.0)


@kernel
def _kick(
    problem: Problem, scratch: SteeredScratch, state: np.ndarray, plan: Plan, node: int
) -> None:
    """Disturb a node, which must then be placed. A fixed split changes only as far as it may."""
    constraints, working, sweeper = scratch.constraints, scratch.working, scratch.sweeper
    nodes, features, columns = working.nodes, sweeper.features, problem.columns
    freedom, draft = freedom_of(constraints, nodes, node), scratch.draft
    kick = draw_kick(state, plan.odds)
    other = below(state, nodes[0, SIZE])
    aligns = len(constraints.directions) > 0 and other != node and nodes[other, FEATURE] != LEAF
    if freedom == MISSING_SIDE or (freedom == THRESHOLD and uniform(state) < 0.1):
        flip_missing(problem, nodes, node)
    elif freedom == ANYTHING and aligns and uniform(state) < _ALIGN:
        copy_nodes(nodes, other, draft, 0, 1)
        set_split(working, node, draft, int64(0))
    elif disturb(columns, working, node, NUDGE if freedom else kick, plan.donor, draft, state):
        n_more = constraints.max_variables - mark_variables(constraints, nodes, node, scratch.used)
        n_more += uniform(state) < _NEW_VARIABLE
        n_allowed = list_features(constraints, scratch.used, n_more, features)
        count = int(n_allowed ** uniform(state))
        shuffle_front(state, features, n_allowed, count)
        split_node(problem, working, sweeper, node, count, 0)
    elif freedom == THRESHOLD and not columns.categorical[nodes[node, FEATURE]]:
        nodes[node, CUT] = max(1, min(nodes[node, CUT], columns.n_values[nodes[node, FEATURE]] - 1))


@kernel
def _drop_variable(
    problem: Problem, scratch: SteeredScratch, kicked: int, state: np.ndarray
) -> None:
    """Draw one of the tree's variables, and give each split that reads it another, or remove it."""
    constraints, working, sweeper = scratch.constraints, scratch.working, scratch.sweeper
    nodes, used, dropped, seen = working.nodes, scratch.used, -1, 0.0
    mark_variables(constraints, constraints.skeleton, -1, used)
    for node in range(nodes[0, SIZE]):
        for k in range(2 if nodes[node, FEATURE] != LEAF else 0):
            column = constraints.reads[nodes[node, FEATURE], k]
            weight = 0.0 if used[column] else 1e-3 if node == kicked else 1.0
            used[column], seen = 1, seen + weight
            dropped = column if uniform(state) * seen < weight else dropped
    used[dropped] = 0
    count, node = list_features(constraints, used, int64(0), sweeper.features), int64(0)
    while node < nodes[0, SIZE]:
        feature, reads = nodes[node, FEATURE], constraints.reads
        if feature == LEAF or dropped not in (reads[feature, 0], reads[feature, 1]):
            node += 1
            continue
        slot = sweep(problem, working, sweeper, node, count, 1, search_floor(problem))
        energies, option = sweeper.energies[slot], WITH_SPLIT
        if energies[WITH_SPLIT] == np.inf:
            option = LEFT_ALONE if energies[LEFT_ALONE] <= energies[RIGHT_ALONE] else RIGHT_ALONE
        copy_nodes(sweeper.splits, slot, scratch.splits, 0, 1)
        _apply(problem, scratch, node, option)


@kernel
def _descend(
    problem: Problem,
    scratch: SteeredScratch,
    state: np.ndarray,
    plan: Plan,
    node: int,
    price: float,
    bar: float,
) -> None:
    """Run local search on a subtree and trade splits; after a good move, again on the whole tree.

    Before the first move, the saved energy and the bar are infinite.
    """
    nodes, scores, most = scratch.working.nodes, scratch.scores, scratch.constraints.max_leaves
    before = scores[SAVED]
    # Growing best-first is part of the start, so the limit on work does not cut it short.
    limit = 2**60 if before == np.inf and plan.n_features > 0 else plan.limit
    for step in range(2):
        room = min(most + OVERSHOOT, scratch.constraints.room) if price else most
        _local_search(problem, scratch, plan, node, price, room, 0.0, False)
        hopeless = scores[ENERGY] + price * (count_leaves(nodes, 0) - most - 1) > before + bar
        if not hopeless or count_leaves(nodes, 0) > most:
            _trade(problem, scratch, 0 if hopeless else limit)
        worth_it = price > 0 or before == np.inf or uniform(state) < 0.5
        if step or scores[ENERGY] >= before - problem.tolerance or not worth_it:
            break
        node, price = 0, 0.0


@kernel
def _start(problem: Problem, scratch: SteeredScratch, chain: Chain, plan: Plan) -> None:
    for slot in range(len(scratch.keys)):  # other chains' sums would make results depend on threads
        scratch.keys[slot] = -1
    scratch.n_proposals[0] = _FEW_PROPOSALS if plan.screened else 3 * _FEW_PROPOSALS
    scratch.scores[SAVED], root = np.inf, int64(0)
    _apply(problem, scratch, root, NO_CHANGE)
    if plan.n_features > 0:
        _grow(problem, scratch, plan.n_features, chain.state)
    _descend(problem, scratch, chain.state, plan, root, 0.0, np.inf)
    note_best(problem, chain, scratch.working.nodes, scratch.scores[COST])


@kernel
def _move(
    problem: Problem,
    scratch: SteeredScratch,
    state: np.ndarray,
    plan: Plan,
    node: int,
    typical: float,
) -> tuple[float, float]:
    constraints, working, scores = scratch.constraints, scratch.working, scratch.scores
    scores[SAVED], price = scores[ENERGY], 0.0
    if problem.max_leaves < NO_LIMIT and count_leaves(working.nodes, 0) >= constraints.max_leaves:
        weakest, _, energy = _best_resize(problem, scratch, False)
        price = draw_price(state, max(0.0, energy - scores[SAVED])) if weakest >= 0 else 0.0
    bar = problem.tolerance + draw_bar(state, plan, typical)
    copy_tree(working, scratch.saved, int64(0))
    scratch.sweeper.counters[WORK] += len(working.rows) // 50
    _kick(problem, scratch, state, plan, node)
    _apply(problem, scratch, node, NO_CHANGE)
    while mark_variables(constraints, working.nodes, -1, scratch.used) > constraints.max_variables:
        _drop_variable(problem, scratch, node, state)
        node = 0
    _descend(problem, scratch, state, plan, node, price, bar)
    return scores[ENERGY] - scores[SAVED], bar


@kernel
def _undo(problem: Problem, scratch: SteeredScratch, node: int) -> None:
    copy_tree(scratch.saved, scratch.working, int64(0))
    scratch.scores[ENERGY] = scratch.scores[SAVED]


@inline
def _keep(
    problem: Problem,
    scratch: SteeredScratch,
    chain: Chain,
    plan: Plan,
    node: int,
    typical: float,
    rise: float,
) -> None:
    note_best(problem, chain, scratch.working.nodes, scratch.scores[COST])


@inline
def _finish(problem: Problem, scratch: SteeredScratch, chain: Chain) -> float:
    return scratch.scores[ENERGY]


_advance = make_chain(_start, make_picker(_odds), _move, _undo, _keep, _finish)


@entry
def run_steered_chain(problem: Problem, scratch: SteeredScratch, chain: Chain, plan: Plan) -> int:
    """Advance a chain, and return the work spent."""
    return _advance(problem, scratch, chain, plan)
