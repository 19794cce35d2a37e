"""The best new split of one node, judged by the whole tree's objective.

Each of the node's rows has one leaf on either side: in the kept subtrees, or in two spare slots
of the table if the node is a leaf. Rows with the same value of the feature form a group, and
groups cross sides together. Judging a table costs far more than moving a row, so a sweep judges a
few cuts, and then closes in on the best of them.

A leaf may fall empty. It then costs nothing, and `settle` removes it.
"""

from typing import Any, NamedTuple

import numpy as np

from annealtree.engine.jit import address_of, call, inline, kernel, shared
from annealtree.engine.nodes import (
    BITS,
    CUT,
    FEATURE,
    LEAF,
    MISSING_LEFT,
    SIZE,
    copy_nodes,
    find_leaf,
    goes_left,
    right_child,
)
from annealtree.engine.problem import Columns
from annealtree.engine.rng import below, uniform
from annealtree.search.nonadditive.goal import (
    BUDGET,
    HUGE,
    NEGATIVE,
    POSITIVE,
    ROWS,
    WEIGHT,
    Goal,
    Table,
    priced,
    sort_falling,
    whole_loss,
)

# What judges a split: the objective, a summable loss without its plateaus, or chance.
OBJECTIVE, GUIDE, CHANCE = range(3)
# The fields of `Sweep.state`. The first is where `draws` expects it.
SEED, WORK, MODE, N_LEAVES, N_GROUPS, ADDRESS = range(6)
TOLERANCE = 1e-11
_MAX_FLIPS = 64
# numba compiles a callee again for each literal argument, but not for these.
ZERO: Any = np.int64(0)
ONE: Any = np.int64(1)


class NonadditiveProblem(NamedTuple):
    """Minimise the goal's loss plus `penalty` a split."""

    columns: Columns
    stats: np.ndarray
    goal: Goal
    max_depth: int
    min_leaf: int
    penalty: float


class Sweep(NamedTuple):
    """One thread's tree, and its scratch space."""

    nodes: np.ndarray  # int64 (n_slots, node width)
    split: np.ndarray  # int64 (1, node width): the best split so far
    settled: np.ndarray  # float64 (n_slots, n_stats): the leaf sums of `nodes`
    guide: np.ndarray  # float64: the cost of missing each class, or each treatment's price
    state: np.ndarray  # int64
    leaf_of: np.ndarray  # int32 (n_rows,)
    targets: np.ndarray  # int32 (n_rows, 2): a row's leaf on the right, and on the left
    rows: np.ndarray  # int32 (n_rows + 1,): the node's rows by rising code
    starts: np.ndarray  # int32 (n_rows + 1,): where each group begins in `rows`
    sequence: np.ndarray  # int64 (n_rows,): the order in which groups go left
    side: np.ndarray  # int8 (n_rows,): 1 where a group is on the left
    key: np.ndarray  # float64 (n_rows,)


@kernel
def score(problem: NonadditiveProblem, sweep: Sweep, table: Table, cutoff: float) -> float:
    """Judge the table in the current mode. A tree with a leaf that is too small scores HUGE."""
    sums, goal, state = table.sums, problem.goal, sweep.state
    n_leaves, n_filled = state[N_LEAVES], 0
    for i in range(n_leaves):
        count = sums[table.leaves[i], ROWS]
        if 0 < count < problem.min_leaf:
            return HUGE
        n_filled += count > 0
    state[WORK] += 40 + 12 * n_leaves
    if state[MODE] == OBJECTIVE:
        splits = problem.penalty * (n_filled - 1)
        return splits + whole_loss(goal, table, n_leaves, cutoff - splits, 50 + 10 * n_leaves)
    if state[MODE] == CHANCE:
        return uniform(state) - n_filled
    loss = 0.0
    for i in range(n_leaves):
        leaf = table.leaves[i]
        if goal.code == BUDGET:
            least = 1e3
            for treatment in range(len(goal.caps)):
                least = min(least, priced(goal, sums, leaf, treatment, sweep.guide[treatment]))
            loss += least
        elif sums[leaf, ROWS] > 0:
            negative = sums[leaf, NEGATIVE] * sweep.guide[NEGATIVE]
            positive = sums[leaf, POSITIVE] * sweep.guide[POSITIVE]
            loss += negative * positive / max(negative + positive, 1e-300)
    return loss + 2 * TOLERANCE * n_filled


@kernel
def graft(nodes: np.ndarray, node: int, start: int, count: int) -> None:
    """Replace a subtree by the `count` rows from `start`, which lie within it."""
    total, end = nodes[0, SIZE], node + nodes[node, SIZE]
    for ancestor in range(node):
        if ancestor + nodes[ancestor, SIZE] > node:
            nodes[ancestor, SIZE] -= end - node - count
    copy_nodes(nodes, start, nodes, node, count)
    copy_nodes(nodes, end, nodes, node + count, total - end)


@inline
def _sprout(nodes: np.ndarray, node: int) -> None:
    """Give a leaf two leaves as children."""
    for i in range(nodes[0, SIZE] - 1, node, -1):
        copy_nodes(nodes, i, nodes, i + 2, ONE)
    copy_nodes(nodes, node, nodes, node + 1, ONE + ONE)
    for ancestor in range(node + 1):
        if ancestor + nodes[ancestor, SIZE] > node:
            nodes[ancestor, SIZE] += 2


@kernel
def settle(problem: NonadditiveProblem, sweep: Sweep) -> None:
    """Route the rows through a changed tree, remove its empty leaves, and sum the others."""
    nodes, settled, stats = sweep.nodes, sweep.settled, problem.stats
    n_nodes = 0
    while n_nodes != nodes[0, SIZE]:
        n_nodes = nodes[0, SIZE]
        for node in range(n_nodes):
            for k in range(stats.shape[1]):
                settled[node, k] = 0.0
        for row in range(len(stats)):
            leaf = find_leaf(problem.columns, nodes, ZERO, row)
            sweep.leaf_of[row] = leaf
            for k in range(stats.shape[1]):
                settled[leaf, k] += stats[row, k]
        sweep.state[WORK] += 12 * len(stats)
        for node in range(n_nodes - 1, -1, -1):
            if nodes[node, FEATURE] != LEAF:
                settled[node, ROWS] = settled[node + 1, ROWS]
                settled[node, ROWS] += settled[right_child(nodes, node), ROWS]
                # A split's sums are unused, so the first marks the only child with rows.
                if settled[node + 1, ROWS] == 0:
                    settled[node, 0] = 1.0
                elif settled[node + 1, ROWS] == settled[node, ROWS]:
                    settled[node, 0] = -1.0
        for node in range(n_nodes - 1, -1, -1):
            if nodes[node, FEATURE] != LEAF and settled[node, 0] != 0:
                kept = right_child(nodes, node) if settled[node, 0] > 0 else node + 1
                graft(nodes, node, kept, nodes[kept, SIZE])


@kernel
def tabulate(sweep: Sweep, table: Table) -> None:
    """Fill the table with the tree's leaves."""
    n_leaves = 0
    for node in range(sweep.nodes[0, SIZE]):
        if sweep.nodes[node, FEATURE] == LEAF:
            table.leaves[n_leaves] = node
            n_leaves += 1
            for k in range(table.sums.shape[1]):
                table.sums[node, k] = sweep.settled[node, k]
    sweep.state[N_LEAVES] = n_leaves


@kernel
def _cross(
    problem: NonadditiveProblem, sweep: Sweep, table: Table, first: int, last: int, side: int
) -> None:
    """Put the groups at the positions from `first` up to `last` on one side."""
    sums, stats = table.sums, problem.stats
    for position in range(first, last):
        group = sweep.sequence[position]
        if sweep.side[group] != side:
            sweep.side[group] = side
            for i in range(sweep.starts[group], sweep.starts[group + 1]):
                row = sweep.rows[i]
                old, new = sweep.targets[row, 1 - side], sweep.targets[row, side]
                for k in range(stats.shape[1]):
                    sums[old, k] -= stats[row, k]
                    sums[new, k] += stats[row, k]


@kernel
def _best_cut(problem: NonadditiveProblem, sweep: Sweep, table: Table, n_cuts: int) -> float:
    """Send left the best run of groups that a few cuts find, and return its score."""
    n_groups = sweep.state[N_GROUPS]
    low, high, at, best_at, best = ZERO, n_groups, ZERO, ZERO, HUGE
    stride = (n_groups + n_cuts - 1) // n_cuts
    start = below(sweep.state, stride)
    while True:
        for step in range(-1, (high - start) // stride + 2):
            cut = min(max(start + step * stride, low), high)
            if cut != at or step < 0:
                _cross(problem, sweep, table, at, cut, ONE)
                _cross(problem, sweep, table, cut, at, ZERO)
                at = cut
                value = score(problem, sweep, table, best)
                if value < best - TOLERANCE:
                    best, best_at = value, cut
        if stride == 1 or best == HUGE:
            break
        low, high = max(best_at - stride + 1, 0), min(best_at + stride - 1, n_groups)
        start, stride = low, (stride + 3) // 4
    _cross(problem, sweep, table, best_at, at, ZERO)
    _cross(problem, sweep, table, at, best_at, ONE)
    return best


@inline
def _flip_levels(problem: NonadditiveProblem, sweep: Sweep, table: Table, best: float) -> float:
    """Move single levels across wherever that helps."""
    n_groups = sweep.state[N_GROUPS]
    first = below(sweep.state, n_groups)
    for step in range(min(n_groups, _MAX_FLIPS)):
        position = (first + step) % n_groups
        side = ONE * sweep.side[sweep.sequence[position]]
        _cross(problem, sweep, table, position, position + 1, 1 - side)
        value = score(problem, sweep, table, best)
        if value < best - TOLERANCE:
            best = value
        else:
            _cross(problem, sweep, table, position, position + 1, side)
    return best


@inline
def _group_rows(problem: NonadditiveProblem, sweep: Sweep, node: int, feature: int) -> None:
    """List the node's rows by rising code, in groups that are all on the right."""
    codes, order, end = problem.columns.codes, problem.columns.order, node + sweep.nodes[node, SIZE]
    n_rows = n_groups = 0
    for i in range(order.shape[1]):
        row = order[feature, i]
        sweep.rows[n_rows] = row
        n_rows += (node <= sweep.leaf_of[row]) & (sweep.leaf_of[row] < end)
    previous = -1
    for i in range(n_rows):
        code = codes[feature, sweep.rows[i]]
        sweep.starts[n_groups] = i
        n_groups += code != previous
        previous = code
    sweep.starts[n_groups] = n_rows
    for group in range(n_groups):
        sweep.sequence[group], sweep.side[group] = group, 0
    sweep.state[N_GROUPS] = n_groups
    sweep.state[WORK] += order.shape[1] + 12 * n_rows


@inline
def _order_levels(problem: NonadditiveProblem, sweep: Sweep) -> None:
    """Order the levels by their preference between two classes, or two random treatments."""
    n_choices = len(sweep.guide)
    one = below(sweep.state, n_choices)
    other = (one + 1 + below(sweep.state, n_choices - 1)) % n_choices
    for group in range(sweep.state[N_GROUPS]):
        difference = weight = 0.0
        for i in range(sweep.starts[group], sweep.starts[group + 1]):
            difference += problem.stats[sweep.rows[i], one] - problem.stats[sweep.rows[i], other]
            weight += problem.stats[sweep.rows[i], WEIGHT]
        sweep.key[group] = difference / max(weight, 1e-300)
    sort_falling(sweep.sequence, sweep.state[N_GROUPS], sweep.key)


@inline
def _note_split(columns: Columns, sweep: Sweep, feature: int) -> None:
    """Write the groups' present sides as a split."""
    split, missing = sweep.split, columns.n_values[feature]
    for field in range(split.shape[1]):
        split[0, field] = 0
    split[0, FEATURE] = feature
    if not columns.categorical[feature]:
        split[0, CUT] = missing
    for group in range(sweep.state[N_GROUPS] - 1, -1, -1):
        code = np.int64(columns.codes[feature, sweep.rows[sweep.starts[group]]])
        if columns.categorical[feature]:
            split[0, BITS + (code >> 6)] |= np.int64(sweep.side[group]) << (code & 63)
        elif code == missing:
            split[0, MISSING_LEFT] = sweep.side[group]
        elif sweep.side[group] == 0:
            split[0, CUT] = code


@inline
def _try_feature(
    problem: NonadditiveProblem,
    sweep: Sweep,
    table: Table,
    node: int,
    feature: int,
    n_cuts: int,
    best: float,
) -> float:
    """Note the feature's best split if it beats `best`, and return the better score."""
    columns = problem.columns
    _group_rows(problem, sweep, node, feature)
    n_groups, categorical = sweep.state[N_GROUPS], columns.categorical[feature]
    highest = columns.codes[feature, sweep.rows[sweep.starts[n_groups - 1]]]
    if categorical:
        _order_levels(problem, sweep)
        again = sweep.nodes[node, FEATURE] == feature
    else:
        again = highest == columns.n_values[feature]
    for attempt in range(1 + again):
        for position in range(n_groups * attempt):
            if categorical:  # start from the present subset
                row = sweep.rows[sweep.starts[sweep.sequence[position]]]
                side = ONE * goes_left(columns, sweep.nodes, node, ZERO + row)
                _cross(problem, sweep, table, position, position + 1, side)
            else:  # send the missing values left first
                sweep.sequence[position] = (position + n_groups - 1) % n_groups
        if categorical and attempt:
            value = score(problem, sweep, table, HUGE)
        else:
            value = _best_cut(problem, sweep, table, n_cuts)
        if categorical:
            value = _flip_levels(problem, sweep, table, value)
        if value < best - TOLERANCE:
            best = value
            _note_split(columns, sweep, feature)
        _cross(problem, sweep, table, ZERO, n_groups, ZERO)
    return best


@shared
def _resplit(
    problem: NonadditiveProblem,
    sweep: Sweep,
    table: Table,
    node: int,
    n_features: int,
    n_cuts: int,
    halt: np.ndarray,
) -> int:
    """Give a node the best split on its own feature or `n_features` others, if that scores less.

    Its own feature gets four times `n_cuts` cuts. Return 1 if the tree changed.
    """
    nodes, columns, stats, state = sweep.nodes, problem.columns, problem.stats, sweep.state
    own, end, spare = nodes[node, FEATURE], node + nodes[node, SIZE], len(nodes) - 1
    if own == LEAF and (
        sweep.settled[node, ROWS] < 2 * problem.min_leaf or nodes[0, SIZE] + 2 > spare
    ):
        return 0
    tabulate(sweep, table)
    best = before = HUGE if state[MODE] == CHANCE else score(problem, sweep, table, HUGE)
    if own == LEAF:
        table.leaves[state[N_LEAVES]] = spare
        state[N_LEAVES] += 1
        for k in range(stats.shape[1]):
            table.sums[spare, k] = 0.0
    for row in range(len(stats)):
        leaf = sweep.leaf_of[row]
        if own == LEAF:
            sweep.targets[row, 0], sweep.targets[row, 1] = node, spare
        elif node <= leaf < end:
            for side in range(2):
                child = node + 1 if side else right_child(nodes, node)
                sweep.targets[row, side] = find_leaf(columns, nodes, child, row)
            for k in range(stats.shape[1]):
                table.sums[leaf, k] -= stats[row, k]
                table.sums[sweep.targets[row, 0], k] += stats[row, k]
    state[WORK] += 2 * len(stats) + 12 * int(sweep.settled[node, ROWS])
    total = len(columns.codes)
    needed = min(n_features, total)
    always = LEAF if state[MODE] == CHANCE and n_features else own
    for feature in range(total):
        drawn = below(state, total - feature) < needed
        needed -= drawn
        if (drawn or feature == always) and not halt[0]:
            cuts = 4 * n_cuts if feature == own else n_cuts
            best = _try_feature(problem, sweep, table, node, feature, cuts, best)
    if best == before:
        return 0
    if own == LEAF:
        _sprout(nodes, node)
    sweep.split[0, SIZE] = nodes[node, SIZE]
    copy_nodes(sweep.split, ZERO, nodes, node, ONE)
    settle(problem, sweep)
    return 1


@inline
def resplit(
    problem: NonadditiveProblem,
    sweep: Sweep,
    table: Table,
    node: int,
    n_features: int,
    n_cuts: int,
    halt: np.ndarray,
) -> int:
    """Call `_resplit`, which is compiled only once."""
    return call(
        sweep.state[ADDRESS],
        (problem, sweep, table, np.int64(node), np.int64(n_features), np.int64(n_cuts), halt),
    )


def link(problem: NonadditiveProblem, sweep: Sweep, table: Table) -> None:
    """Tell a sweep where `resplit` finds its code. The first call compiles or loads it."""
    sweep.state[ADDRESS] = address_of(_resplit, problem, sweep, table, 0, 0, 0, sweep.state)
