"""The best new split of one node, scored by the objective of the whole tree.

Each of the node's rows has a leaf on either side: in the subtrees that are kept, or in two slots of
the table if the node is itself a leaf. Rows with the same value of the feature form a group, and a
group changes sides as one. A leaf may fall empty. It then costs nothing, until `route_rows` removes
it.

This shares the node layout and the tree edits with `splits.sweep`, but not the sweep itself. There
a split's loss depends only on the node's own rows, so every cut is scored from running sums and the
result is remembered. Here a cut changes the best labels of every other leaf, so each one costs a
pass over the whole table, and nothing can be remembered. This sweep therefore scores a few evenly
spaced cuts, and then closes in on the best of them.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import address_of, call, inline, int64, kernel, shared
from annealtree.engine.losses import TINY
from annealtree.engine.nodes import (
    BITS,
    CUT,
    FEATURE,
    LEAF,
    MISSING_LEFT,
    SIZE,
    find_leaf,
    goes_left,
    right_child,
)
from annealtree.engine.problem import Columns
from annealtree.engine.rng import below, uniform
from annealtree.engine.working_tree import WorkingTree, clear, promote, set_split
from annealtree.search.nonadditive.tree_loss import (
    BUDGET,
    HUGE,
    NEGATIVE,
    POSITIVE,
    ROWS,
    WEIGHT,
    LossSpec,
    Table,
    make_table,
    priced,
    sort_falling,
    tree_loss,
)

# What scores a split: the objective, a smooth additive loss that mimics it, or a random number.
OBJECTIVE, SURROGATE, RANDOM = range(3)
# The fields of `Sweep.state`. SEED comes first, where `engine.rng` expects it.
SEED, WORK, MODE, N_LEAVES, N_GROUPS = range(5)
TOLERANCE = 1e-11
_MAX_FLIPS = 64


class NonadditiveProblem(NamedTuple):
    """Minimise the loss of `spec` plus `penalty` a split."""

    columns: Columns
    stats: np.ndarray
    spec: LossSpec
    max_depth: int
    min_leaf: int
    penalty: float
    max_leaves: int


class Sweep(NamedTuple):
    """One thread's tree, and its scratch space."""

    tree: WorkingTree  # only its nodes are used: no subtree has a cost of its own
    table: Table
    halt: np.ndarray
    address: int  # of the compiled `_resplit`
    split: np.ndarray  # int64 (1, node width): the best split so far
    leaf_sums: np.ndarray  # float64 (n_slots, n_stats): one row a node of `tree`
    prices: np.ndarray  # float64: the cost of missing each class, or each treatment's price
    state: np.ndarray  # int64
    leaf_of: np.ndarray  # int32 (n_rows,)
    targets: np.ndarray  # int32 (n_rows, 2): a row's leaf on the right, and on the left
    rows: np.ndarray  # int32 (n_rows + 1,): the node's rows by rising code
    starts: np.ndarray  # int32 (n_rows + 1,): where each group begins in `rows`
    sequence: np.ndarray  # int64 (n_rows,): the order in which groups go left
    side: np.ndarray  # int8 (n_rows,): 1 where a group is on the left
    key: np.ndarray  # float64 (n_rows,)


@kernel
def score(problem: NonadditiveProblem, sweep: Sweep, cutoff: float) -> float:
    """Score the table in the current mode. A tree with a leaf that is too small scores HUGE."""
    table, spec, state = sweep.table, problem.spec, sweep.state
    sums, n_leaves, n_filled = table.sums, state[N_LEAVES], 0
    for i in range(n_leaves):
        count = sums[table.leaves[i], ROWS]
        if 0 < count < problem.min_leaf:
            return HUGE
        n_filled += count > 0
    state[WORK] += 40 + 12 * n_leaves
    if state[MODE] == OBJECTIVE:
        splits = problem.penalty * (n_filled - 1)
        return splits + tree_loss(spec, table, n_leaves, cutoff - splits, 50 + 10 * n_leaves)
    if state[MODE] == RANDOM:
        return uniform(state) - n_filled
    loss = 0.0
    for i in range(n_leaves):
        leaf = table.leaves[i]
        if spec.code == BUDGET:
            least = 1e3
            for treatment in range(len(spec.caps)):
                least = min(least, priced(spec, sums, leaf, treatment, sweep.prices[treatment]))
            loss += least
        elif sums[leaf, ROWS] > 0:
            negative = sums[leaf, NEGATIVE] * sweep.prices[NEGATIVE]
            positive = sums[leaf, POSITIVE] * sweep.prices[POSITIVE]
            loss += negative * positive / max(negative + positive, TINY)
    return loss + 2 * TOLERANCE * n_filled


@kernel
def route_rows(problem: NonadditiveProblem, sweep: Sweep) -> None:
    """Route the rows through a changed tree, remove its empty leaves, and sum the others."""
    nodes, leaf_sums, stats = sweep.tree.nodes, sweep.leaf_sums, problem.stats
    n_nodes = 0
    while n_nodes != nodes[0, SIZE]:
        n_nodes = nodes[0, SIZE]
        for node in range(n_nodes):
            for k in range(stats.shape[1]):
                leaf_sums[node, k] = 0.0
        for row in range(len(stats)):
            leaf = find_leaf(problem.columns, nodes, 0, row)
            sweep.leaf_of[row] = leaf
            for k in range(stats.shape[1]):
                leaf_sums[leaf, k] += stats[row, k]
        sweep.state[WORK] += 12 * len(stats)
        for node in range(n_nodes - 1, -1, -1):
            if nodes[node, FEATURE] != LEAF:
                leaf_sums[node, ROWS] = leaf_sums[node + 1, ROWS]
                leaf_sums[node, ROWS] += leaf_sums[right_child(nodes, node), ROWS]
                # A split's sums are unused, so the first marks the only child with rows.
                if leaf_sums[node + 1, ROWS] == 0:
                    leaf_sums[node, 0] = 1.0
                elif leaf_sums[node + 1, ROWS] == leaf_sums[node, ROWS]:
                    leaf_sums[node, 0] = -1.0
        for node in range(n_nodes - 1, -1, -1):
            if nodes[node, FEATURE] != LEAF and leaf_sums[node, 0] != 0:
                kept = right_child(nodes, node) if leaf_sums[node, 0] > 0 else node + 1
                promote(sweep.tree, node, kept)


@kernel
def fill_table(sweep: Sweep) -> None:
    """Fill the table with the tree's leaves."""
    table, n_leaves = sweep.table, 0
    for node in range(sweep.tree.nodes[0, SIZE]):
        if sweep.tree.nodes[node, FEATURE] == LEAF:
            table.leaves[n_leaves] = node
            n_leaves += 1
            for k in range(table.sums.shape[1]):
                table.sums[node, k] = sweep.leaf_sums[node, k]
    sweep.state[N_LEAVES] = n_leaves


@kernel
def _move_groups(
    problem: NonadditiveProblem, sweep: Sweep, first: int, last: int, side: int
) -> None:
    """Put the groups at the positions from `first` up to `last` on one side."""
    sums, stats = sweep.table.sums, problem.stats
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
def _best_cut(problem: NonadditiveProblem, sweep: Sweep, n_cuts: int) -> float:
    """Send left the best run of groups that a few cuts find, and return its score."""
    n_groups = sweep.state[N_GROUPS]
    low, high, at, best_at, best = 0, n_groups, 0, 0, HUGE
    stride = (n_groups + n_cuts - 1) // n_cuts
    start = below(sweep.state, stride)
    while True:
        for step in range(-1, (high - start) // stride + 2):
            cut = min(max(start + step * stride, low), high)
            if cut != at or step < 0:
                _move_groups(problem, sweep, at, cut, 1)
                _move_groups(problem, sweep, cut, at, 0)
                at = cut
                value = score(problem, sweep, best)
                if value < best - TOLERANCE:
                    best, best_at = value, cut
        if stride == 1 or best == HUGE:
            break
        low, high = max(best_at - stride + 1, 0), min(best_at + stride - 1, n_groups)
        start, stride = low, (stride + 3) // 4
    _move_groups(problem, sweep, best_at, at, 0)
    _move_groups(problem, sweep, at, best_at, 1)
    return best


@inline
def _flip_levels(problem: NonadditiveProblem, sweep: Sweep, best: float) -> float:
    """Move single levels across wherever that helps."""
    n_groups = sweep.state[N_GROUPS]
    first = below(sweep.state, n_groups)
    for step in range(min(n_groups, _MAX_FLIPS)):
        position = (first + step) % n_groups
        side = int64(sweep.side[sweep.sequence[position]])
        _move_groups(problem, sweep, position, position + 1, 1 - side)
        value = score(problem, sweep, best)
        if value < best - TOLERANCE:
            best = value
        else:
            _move_groups(problem, sweep, position, position + 1, side)
    return best


@inline
def _group_rows(problem: NonadditiveProblem, sweep: Sweep, node: int, feature: int) -> None:
    """List the node's rows by rising code, in groups that are all on the right."""
    codes, order = problem.columns.codes, problem.columns.order
    end = node + sweep.tree.nodes[node, SIZE]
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
    n_choices = len(sweep.prices)
    one = below(sweep.state, n_choices)
    other = (one + 1 + below(sweep.state, n_choices - 1)) % n_choices
    for group in range(sweep.state[N_GROUPS]):
        difference = weight = 0.0
        for i in range(sweep.starts[group], sweep.starts[group + 1]):
            difference += problem.stats[sweep.rows[i], one] - problem.stats[sweep.rows[i], other]
            weight += problem.stats[sweep.rows[i], WEIGHT]
        sweep.key[group] = difference / max(weight, TINY)
    sort_falling(sweep.sequence, sweep.state[N_GROUPS], sweep.key)


@inline
def _write_split(columns: Columns, sweep: Sweep, feature: int) -> None:
    """Write the groups' present sides as a split."""
    split, missing = sweep.split, columns.n_values[feature]
    clear(split, 0)
    split[0, FEATURE] = feature
    if not columns.categorical[feature]:
        split[0, CUT] = missing
    for group in range(sweep.state[N_GROUPS] - 1, -1, -1):
        code = int64(columns.codes[feature, sweep.rows[sweep.starts[group]]])
        if columns.categorical[feature]:
            split[0, BITS + (code >> 6)] |= int64(sweep.side[group]) << (code & 63)
        elif code == missing:
            split[0, MISSING_LEFT] = sweep.side[group]
        elif sweep.side[group] == 0:
            split[0, CUT] = code


@inline
def _try_feature(
    problem: NonadditiveProblem, sweep: Sweep, node: int, feature: int, n_cuts: int, best: float
) -> float:
    """Write down the feature's best split if it beats `best`, and return the better score."""
    columns = problem.columns
    _group_rows(problem, sweep, node, feature)
    n_groups, categorical = sweep.state[N_GROUPS], columns.categorical[feature]
    highest = columns.codes[feature, sweep.rows[sweep.starts[n_groups - 1]]]
    if categorical:
        _order_levels(problem, sweep)
        again = sweep.tree.nodes[node, FEATURE] == feature
    else:
        again = highest == columns.n_values[feature]
    for attempt in range(1 + again):
        for position in range(n_groups * attempt):
            if categorical:  # start from the present subset
                row = sweep.rows[sweep.starts[sweep.sequence[position]]]
                side = int64(goes_left(columns, sweep.tree.nodes, node, int64(row)))
                _move_groups(problem, sweep, position, position + 1, side)
            else:  # send the missing values left first
                sweep.sequence[position] = (position + n_groups - 1) % n_groups
        if categorical and attempt:
            value = score(problem, sweep, HUGE)
        else:
            value = _best_cut(problem, sweep, n_cuts)
        if categorical:
            value = _flip_levels(problem, sweep, value)
        if value < best - TOLERANCE:
            best = value
            _write_split(columns, sweep, feature)
        _move_groups(problem, sweep, 0, n_groups, 0)
    return best


@shared
def _resplit(
    problem: NonadditiveProblem, sweep: Sweep, node: int, n_features: int, n_cuts: int
) -> int:
    """Give a node the best split on its own feature or `n_features` others, if that scores less.

    Its own feature gets four times `n_cuts` cuts. Return 1 if the tree changed.
    """
    nodes, columns, stats, state = sweep.tree.nodes, problem.columns, problem.stats, sweep.state
    table = sweep.table
    own, end, spare = nodes[node, FEATURE], node + nodes[node, SIZE], len(nodes) - 1
    if own == LEAF and (
        sweep.leaf_sums[node, ROWS] < 2 * problem.min_leaf or nodes[0, SIZE] + 2 > spare
    ):
        return 0
    fill_table(sweep)
    best = before = HUGE if state[MODE] == RANDOM else score(problem, sweep, HUGE)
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
    state[WORK] += 2 * len(stats) + 12 * int(sweep.leaf_sums[node, ROWS])
    total = len(columns.codes)
    needed = min(n_features, total)
    always = LEAF if state[MODE] == RANDOM and n_features else own
    for feature in range(total):
        drawn = below(state, total - feature) < needed
        needed -= drawn
        if (drawn or feature == always) and not sweep.halt[0]:
            cuts = 4 * n_cuts if feature == own else n_cuts
            best = _try_feature(problem, sweep, node, feature, cuts, best)
    if best == before:
        return 0
    set_split(sweep.tree, node, sweep.split, 0)
    route_rows(problem, sweep)
    return 1


@inline
def resplit(
    problem: NonadditiveProblem, sweep: Sweep, node: int, n_features: int, n_cuts: int
) -> int:
    """Call `_resplit` by its address, so that it is compiled only once."""
    arguments = problem, sweep, int64(node), int64(n_features), int64(n_cuts)
    return call(sweep.address, arguments)


def new_sweep(
    problem: NonadditiveProblem, start: np.ndarray, prices: np.ndarray, seed: int, halt: np.ndarray
) -> Sweep:
    """Allocate one thread's arrays, holding the tree `start`. The first call loads the kernel."""
    n_rows, n_stats = problem.stats.shape
    # A leaf is split only while there is room, so this also keeps the tree within `max_leaves`.
    n_slots = 2 * min(2**problem.max_depth, max(n_rows // problem.min_leaf, 1), problem.max_leaves)
    nodes, unused = np.zeros((n_slots, start.shape[1]), dtype=np.int64), np.zeros((n_slots, 0))
    nodes[: len(start)] = start
    sweep = Sweep(
        WorkingTree(nodes, *[unused] * (len(WorkingTree._fields) - 1)),
        make_table(problem.spec, n_slots, n_stats),
        halt,
        0,
        start[:1].copy(),
        np.zeros((n_slots, n_stats)),
        np.array(prices, dtype=np.float64),
        np.zeros(N_GROUPS + 1, dtype=np.int64),
        np.empty(n_rows, dtype=np.int32),
        np.empty((n_rows, 2), dtype=np.int32),
        np.empty(n_rows + 1, dtype=np.int32),
        np.empty(n_rows + 1, dtype=np.int32),
        np.empty(n_rows, dtype=np.int64),
        np.empty(n_rows, dtype=np.int8),
        np.empty(n_rows),
    )
    sweep.state[SEED] = seed
    return sweep._replace(address=address_of(_resplit, problem, sweep, 0, 0, 0))
