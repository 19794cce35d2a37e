"""One chain of our annealer, under constraints.

The constraints tie the subtrees together, so Metropolis judges each move on the whole tree. A move
kicks a node, drops any variable past the limit, lets local search settle what changed, and trades
splits until the tree is within its leaves. Between moves the tree meets every constraint, except
that a fixed split may leave a leaf short of rows, for which it is fined.
"""

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, int64, kernel
from annealtree.engine.moves import search_floor
from annealtree.engine.nodes import CUT, FEATURE, LEAF, SIZE, copy_nodes, count_leaves, right_child
from annealtree.engine.problem import NO_LIMIT, Problem
from annealtree.engine.rng import below, shuffle_front, uniform
from annealtree.engine.splits.sweep import (
    LEFT_ALONE,
    NO_FEATURES,
    RIGHT_ALONE,
    SALT,
    SCREENED,
    WITH_SPLIT,
    WORK,
    Sweeper,
    sweep,
)
from annealtree.engine.working_tree import (
    COST,
    COUNT,
    DEPTH,
    ENERGY,
    SHARP,
    SMOOTH,
    WorkingTree,
    can_split,
    copy_tree,
    load,
    set_split,
)
from annealtree.search.anneal.chain import Chain, Plan
from annealtree.search.anneal.kicks import NUDGE, disturb
from annealtree.search.steered.changes import (
    BEST,
    NO_CHANGE,
    PROPOSALS,
    Judge,
    best_change,
    edit,
    flip_missing,
    rescore,
)
from annealtree.search.steered.constraints import (
    ANYTHING,
    MISSING_SIDE,
    NOTHING,
    THRESHOLD,
    Rules,
    allowed_features,
    freedom_of,
    lay_out,
    list_features,
    mark_variables,
)
from annealtree.search.steered.pooling import has_missing

_OVERSHOOT = 2  # leaves past the limit, to which a kicked subtree may grow the tree
_LEAF_ODDS = 0.3  # of kicking a leaf, as against a split
_NEW_VARIABLE = 0.3  # the chance that a kick may bring in a variable past the limit
_ALIGN = 0.3  # the chance that a kick copies a random node, if that splits, in a monotone tree
_FEW_PROPOSALS = 3  # for a node, while screening is on


@kernel
def _apply(
    problem: Problem,
    rules: Rules,
    working: WorkingTree,
    sweeper: Sweeper,
    judge: Judge,
    node: int,
    option: int,
) -> float:
    """Make the change that `best_change` found, if any, place the node, and return the energy."""
    if option != NO_CHANGE:
        edit(working, node, option, judge.splits, int64(0))
    lay_out(problem, rules, working, node)
    return rescore(problem, rules, working, sweeper, judge)


@kernel
def _breadth(rules: Rules, nodes: np.ndarray, sweeper: Sweeper, judge: Judge, node: int) -> int:
    """Put the node's allowed features first, and say how a sweep is to scan them."""
    count = allowed_features(rules, nodes, node, judge.used, sweeper.features)
    screens = judge.numbers[PROPOSALS] == _FEW_PROPOSALS and len(sweeper.screen.bins.feature) > 0
    return SCREENED if screens and count == len(sweeper.features) > 1 else count


@inline
def _can_grow(problem: Problem, working: WorkingTree, node: int) -> bool:
    impure = working.value[node, COST] > problem.tolerance
    return working.nodes[node, FEATURE] == LEAF and impure and can_split(problem, working, node)


@inline
def _settle(
    problem: Problem,
    rules: Rules,
    working: WorkingTree,
    sweeper: Sweeper,
    judge: Judge,
    top: int,
    limit: int,
    price: float,
    most_leaves: int,
) -> None:
    """Run local search on a subtree, children before parents, with each leaf charged `price`."""
    nodes = working.nodes
    node = top + nodes[top, SIZE]
    while node > top and sweeper.counters[WORK] < limit and not sweeper.halt[0]:
        node -= 1
        full = count_leaves(nodes, 0) >= most_leaves
        if nodes[node, FEATURE] == LEAF and (full or not _can_grow(problem, working, node)):
            continue
        before, n_before = judge.scores[ENERGY], count_leaves(nodes, 0)
        breadth = _breadth(rules, nodes, sweeper, judge, node)
        option = best_change(problem, rules, working, sweeper, judge, node, breadth, price, before)
        if option != NO_CHANGE:
            after = _apply(problem, rules, working, sweeper, judge, node, option)
            after += price * (count_leaves(nodes, 0) - n_before)
            node += nodes[node, SIZE] if after < before - problem.tolerance else 0


@kernel
def _best_resize(
    problem: Problem, rules: Rules, working: WorkingTree, sweeper: Sweeper, judge: Judge, grow: bool
) -> tuple[int, int, float]:
    """Find the best way to have one leaf more, or one fewer: its node, option and energy."""
    nodes, best, chosen = working.nodes, -1, NO_CHANGE
    least = judge.scores[ENERGY] if grow else np.inf
    for node in range(nodes[0, SIZE]):
        breadth = NO_FEATURES
        if grow:
            if sweeper.halt[0] or not _can_grow(problem, working, node):
                continue
            breadth = _breadth(rules, nodes, sweeper, judge, node)
        elif (
            nodes[node, FEATURE] == LEAF
            or min(nodes[node + 1, SIZE], nodes[right_child(nodes, node), SIZE]) > 1
            or freedom_of(rules, nodes, node) != ANYTHING
        ):
            continue
        option = best_change(problem, rules, working, sweeper, judge, node, breadth, 0.0, least)
        if option != NO_CHANGE:
            best, chosen, least = node, option, judge.scores[BEST]
    return best, chosen, least


@inline
def _trade(
    problem: Problem, rules: Rules, working: WorkingTree, sweeper: Sweeper, judge: Judge, limit: int
) -> None:
    """Cut the tree back to its limit. Under `max_leaves`, then swap weak splits for better ones."""
    nodes, reached = working.nodes, np.inf
    while True:
        grow = count_leaves(nodes, 0) <= rules.max_leaves
        if grow:
            gained = judge.scores[ENERGY] < reached - problem.tolerance
            if not gained or problem.max_leaves == NO_LIMIT or sweeper.counters[WORK] >= limit:
                break
            reached = judge.scores[ENERGY]
        node, option, _ = _best_resize(problem, rules, working, sweeper, judge, grow)
        if node < 0:
            break
        _apply(problem, rules, working, sweeper, judge, node, option)


@inline
def _grow(
    problem: Problem,
    rules: Rules,
    working: WorkingTree,
    sweeper: Sweeper,
    judge: Judge,
    count: int,
    state: np.ndarray,
) -> None:
    """Grow a level at a time, whatever it gains, each split from `count` random features.

    Under `max_leaves` it stops early, since `_trade` grows the rest best-first.
    """
    nodes, features, goal = working.nodes, sweeper.features, rules.max_leaves
    if problem.max_leaves < NO_LIMIT:
        goal = goal // 2 + 1 if count < len(features) else 0
    for depth in range(problem.max_depth):
        node = int64(0)
        while node < nodes[0, SIZE] and count_leaves(nodes, 0) < goal and not sweeper.halt[0]:
            if working.info[node, DEPTH] == depth and _can_grow(problem, working, node):
                n_allowed = allowed_features(rules, nodes, node, judge.used, features)
                n = n_allowed if depth == problem.max_depth - 1 else min(count, n_allowed)
                shuffle_front(state, features, n_allowed, n)
                option = best_change(problem, rules, working, sweeper, judge, node, n, 0.0, np.inf)
                _apply(problem, rules, working, sweeper, judge, node, option)
            node += 1


@inline
def _pick_node(problem: Problem, rules: Rules, working: WorkingTree, state: np.ndarray) -> int:
    """Draw a node that a kick can change, or return -1."""
    nodes, picked, seen = working.nodes, -1, 0.0
    for node in range(nodes[0, SIZE]):
        freedom = freedom_of(rules, nodes, node)
        if freedom == ANYTHING:
            useful = nodes[node, FEATURE] != LEAF or _can_grow(problem, working, node)
        else:
            movable = freedom == THRESHOLD or has_missing(problem.columns, nodes[node, FEATURE])
            useful = movable and freedom != NOTHING and working.info[node, COUNT] > 0
        if useful:
            # A move higher up costs more, and is seldom accepted. One sweep nearly solves a stump.
            height = problem.max_depth - working.info[node, DEPTH]
            weight = 0.8 ** min(height, 8) * (0.2 if height == 1 else 1.0)
            weight *= _LEAF_ODDS if nodes[node, FEATURE] == LEAF else 1.0
            seen += weight
            if uniform(state) * seen < weight:
                picked = node
    return picked


@inline
def _kick(
    problem: Problem,
    rules: Rules,
    working: WorkingTree,
    sweeper: Sweeper,
    judge: Judge,
    node: int,
    draft: np.ndarray,
    state: np.ndarray,
    plan: Plan,
) -> None:
    """Disturb a node, which must then be placed. A fixed split changes only as far as it may."""
    nodes, features, columns = working.nodes, sweeper.features, problem.columns
    freedom, kick, draw = freedom_of(rules, nodes, node), 0, uniform(state) * plan.odds[-1]
    while plan.odds[kick] <= draw:
        kick += 1
    other = below(state, nodes[0, SIZE])
    aligns = len(rules.directions) > 0 and other != node and nodes[other, FEATURE] != LEAF
    if freedom == MISSING_SIDE or (freedom == THRESHOLD and uniform(state) < 0.1):
        flip_missing(problem, nodes, node)
    elif freedom == ANYTHING and aligns and uniform(state) < _ALIGN:
        copy_nodes(nodes, other, draft, 0, 1)
        set_split(working, node, draft, int64(0))
    elif disturb(columns, working, node, NUDGE if freedom else kick, plan.donor, draft, state):
        n_more = rules.max_variables - mark_variables(rules, nodes, node, judge.used)
        n_more += uniform(state) < _NEW_VARIABLE
        n_allowed = list_features(rules, judge.used, n_more, features)
        count = int(n_allowed ** uniform(state))
        shuffle_front(state, features, n_allowed, count)
        slot = sweep(problem, working, sweeper, node, count, 1, 0)
        if sweeper.energies[slot, WITH_SPLIT] < np.inf:
            set_split(working, node, sweeper.splits, slot)
    elif freedom == THRESHOLD and not columns.categorical[nodes[node, FEATURE]]:
        nodes[node, CUT] = max(1, min(nodes[node, CUT], columns.n_values[nodes[node, FEATURE]] - 1))


@inline
def _drop_variable(
    problem: Problem,
    rules: Rules,
    working: WorkingTree,
    sweeper: Sweeper,
    judge: Judge,
    kicked: int,
    state: np.ndarray,
) -> None:
    """Draw one of the tree's variables, and give each split that reads it another, or remove it."""
    nodes, used, dropped, seen = working.nodes, judge.used, -1, 0.0
    mark_variables(rules, rules.skeleton, -1, used)
    for node in range(nodes[0, SIZE]):
        for k in range(2 if nodes[node, FEATURE] != LEAF else 0):
            column = rules.reads[nodes[node, FEATURE], k]
            weight = 0.0 if used[column] else 1e-3 if node == kicked else 1.0
            used[column], seen = 1, seen + weight
            dropped = column if uniform(state) * seen < weight else dropped
    used[dropped] = 0
    count, node = list_features(rules, used, int64(0), sweeper.features), int64(0)
    while node < nodes[0, SIZE]:
        feature = nodes[node, FEATURE]
        if feature == LEAF or dropped not in (rules.reads[feature, 0], rules.reads[feature, 1]):
            node += 1
            continue
        slot = sweep(problem, working, sweeper, node, count, 1, search_floor(problem))
        energies, option = sweeper.energies[slot], WITH_SPLIT
        if energies[WITH_SPLIT] == np.inf:
            option = LEFT_ALONE if energies[LEFT_ALONE] <= energies[RIGHT_ALONE] else RIGHT_ALONE
        copy_nodes(sweeper.splits, slot, judge.splits, 0, 1)
        _apply(problem, rules, working, sweeper, judge, node, option)


@entry
def run_steered_chain(
    problem: Problem,
    rules: Rules,
    working: WorkingTree,
    sweeper: Sweeper,
    judge: Judge,
    saved: WorkingTree,
    draft: np.ndarray,
    chain: Chain,
    plan: Plan,
) -> int:
    """Advance a chain, and return the work spent. The first pass makes no kick."""
    state, counters, scores, nodes = chain.state, sweeper.counters, judge.scores, working.nodes
    root, most, tolerance = int64(0), rules.max_leaves, problem.tolerance
    # Other chains' sweeps and sums are hidden, or the result would depend on the threads.
    counters[WORK], counters[SALT] = 0, below(state, 2**52)
    for slot in range(len(judge.keys)):
        judge.keys[slot] = -1
    judge.numbers[PROPOSALS] = _FEW_PROPOSALS if plan.screened else 3 * _FEW_PROPOSALS
    working.blend[SHARP], working.blend[SMOOTH] = 1.0 - plan.smooth, plan.smooth
    load(working, chain.tree)
    _apply(problem, rules, working, sweeper, judge, root, NO_CHANGE)
    if plan.n_features > 0:
        _grow(problem, rules, working, sweeper, judge, plan.n_features, state)
    node, depth, before, price, bar = root, 0, np.inf, 0.0, np.inf
    # Growing best-first is part of the start, so the limit on work does not cut it short.
    trade_limit = 2**60 if plan.n_features > 0 else plan.limit
    while True:
        for step in range(2):  # the second pass lets the whole tree settle after a good move
            asked, room = (price, min(most + _OVERSHOOT, rules.room)) if price else (0.0, most)
            _settle(problem, rules, working, sweeper, judge, node, plan.limit, asked, room)
            hopeless = scores[ENERGY] + price * (count_leaves(nodes, 0) - most - 1) > before + bar
            if not hopeless or count_leaves(nodes, 0) > most:
                _trade(problem, rules, working, sweeper, judge, 0 if hopeless else trade_limit)
            worth_it = price > 0 or before == np.inf or uniform(state) < 0.5
            if step or scores[ENERGY] >= before - tolerance or not worth_it:
                break
            node, price = root, 0.0
        rise, trade_limit = scores[ENERGY] - before, plan.limit
        if rise > tolerance:  # a running median, as in the plain chain
            typical = chain.rises[depth]
            chain.rises[depth] = typical * (0.86 if rise < typical else 1.16) if typical else rise
        if rise > bar:
            copy_tree(saved, working)
            scores[ENERGY] = before
        elif scores[COST] < chain.costs[0] - tolerance:
            chain.costs[0] = scores[COST]
            copy_nodes(nodes, 0, chain.best, 0, nodes[0, SIZE])
        node = _pick_node(problem, rules, working, state)
        if node < 0 or counters[WORK] >= plan.work or sweeper.halt[0]:
            break
        before, depth, price = scores[ENERGY], working.info[node, DEPTH], 0.0
        if problem.max_leaves < NO_LIMIT and count_leaves(nodes, 0) >= most:
            weakest, _, energy = _best_resize(problem, rules, working, sweeper, judge, False)
            price = max(0.0, energy - before) * (0.4 + uniform(state)) if weakest >= 0 else 0.0
        bar = tolerance - plan.heat * chain.rises[depth] * np.log(1.0 - uniform(state))
        copy_tree(working, saved)
        counters[WORK] += 50 + 4 * working.info[node, COUNT] + len(working.rows) // 50
        _kick(problem, rules, working, sweeper, judge, node, draft, state, plan)
        _apply(problem, rules, working, sweeper, judge, node, NO_CHANGE)
        while mark_variables(rules, nodes, -1, judge.used) > rules.max_variables:
            _drop_variable(problem, rules, working, sweeper, judge, node, state)
            node = root
    chain.costs[1] = scores[ENERGY]
    copy_nodes(nodes, 0, chain.tree, 0, nodes[0, SIZE])
    return counters[WORK]
