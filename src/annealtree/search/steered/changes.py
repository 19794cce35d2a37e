"""The best change at one node, judged by the energy of the whole tree under the constraints.

The ordinary sweep proposes a split. It ignores the constraints, so its energy is a lower bound: if
the split meets that bound, none is better. Otherwise the feature's other thresholds are weighed,
and the sweep proposes again without that feature.

A change is weighed on a *trial* copy of the nodes, so the working tree's rows stay where they are.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import address_of, call, inline, int64, kernel, shared
from annealtree.engine.moves import search_floor, take_option
from annealtree.engine.nodes import (
    CUT,
    FEATURE,
    LEAF,
    MISSING_LEFT,
    SIZE,
    copy_nodes,
    count_leaves,
    find_leaf,
    flip_level,
    right_child,
)
from annealtree.engine.problem import Problem
from annealtree.engine.rows import sum_rows
from annealtree.engine.splits.sweep import (
    LEFT_ALONE,
    NO_FEATURES,
    SCREENED,
    WITH_SPLIT,
    WORK,
    Sweeper,
    sweep,
)
from annealtree.engine.working_tree import (
    COST,
    COUNT,
    ENERGY,
    ROWS_KEY,
    START,
    WorkingTree,
    clear,
    new_working_tree,
)
from annealtree.search.steered.constraints import (
    ANYTHING,
    NOTHING,
    THRESHOLD,
    CodedConstraints,
    freedom_of,
)
from annealtree.search.steered.pooling import Pools, fine, has_missing, new_pools, weigh

NO_CHANGE = -1  # beside the sweep's three options
# `scores`: the working tree's energy and cost, as in `pooling`; the energy of the best change, with
# the price of the leaves that it adds; and the energy of the saved tree
BEST, SAVED = 2, 3
_N_REMEMBERED = 1024
_N_STOPS = 12  # the thresholds weighed in one pass, before the next closes in on the best


class SteeredScratch(NamedTuple):
    """One thread's tree and scratch."""

    constraints: CodedConstraints
    address: int  # of the compiled `_best_change`
    working: WorkingTree
    sweeper: Sweeper
    saved: WorkingTree  # the tree before a move
    draft: np.ndarray  # for a kick
    pools: Pools
    trial: WorkingTree  # its rows are not used
    splits: np.ndarray  # the best change's split, and the one being tried
    scores: np.ndarray
    n_proposals: np.ndarray  # (1,): that a node gets
    used: np.ndarray  # a flag for each of the table's columns
    keys: np.ndarray  # of the rows of recent leaves
    remembered: np.ndarray  # their sums


def new_scratch(
    problem: Problem, constraints: CodedConstraints, working: WorkingTree, sweeper: Sweeper
) -> SteeredScratch:
    """Allocate, and load or compile the kernels."""
    n_nodes = len(working.nodes)
    n_leaves = min(n_nodes // 2 + 1, 2 * constraints.max_leaves + 3)
    scratch = SteeredScratch(
        constraints,
        0,
        working,
        sweeper,
        new_working_tree(problem)._replace(spare=working.spare),
        working.nodes.copy(),
        new_pools(problem, constraints, n_nodes, n_leaves),
        new_working_tree(problem)._replace(rows=working.rows, spare=working.spare),
        working.nodes[:2].copy(),
        np.zeros(4),
        np.zeros(1, dtype=np.int64),
        np.zeros(len(constraints.reads), dtype=np.int64),
        np.zeros(_N_REMEMBERED, dtype=np.int64),
        np.zeros((_N_REMEMBERED, problem.stats.shape[1])),
    )
    return scratch._replace(address=address_of(_best_change, problem, scratch, 0, 0, 0.0, 0.0))


@kernel
def _gather(stats: np.ndarray, scratch: SteeredScratch, top: int, size: int) -> None:
    """Fill in the leaves' sums for a tree in which subtree `top` is `size` nodes, all empty."""
    working, sums, counts = scratch.working, scratch.pools.sums, scratch.pools.counts
    nodes, info = working.nodes, working.info
    end = top + nodes[top, SIZE] if size else top
    for node in range(top, top + size):
        counts[node] = 0
        for k in range(sums.shape[1]):
            sums[node, k] = 0.0
    for node in range(nodes[0, SIZE]):
        if nodes[node, FEATURE] != LEAF or top <= node < end:
            continue
        key, start, count = info[node, ROWS_KEY], info[node, START], info[node, COUNT]
        slot, to = key & (_N_REMEMBERED - 1), node if node < top else node + top + size - end
        if scratch.keys[slot] != key:
            scratch.keys[slot] = key
            sum_rows(stats, working.rows[start : start + count], scratch.remembered[slot])
        counts[to] = count
        for k in range(sums.shape[1]):
            sums[to, k] = scratch.remembered[slot, k]


@inline
def _weigh(problem: Problem, scratch: SteeredScratch, nodes: np.ndarray, floor: int) -> float:
    """Return the energy of a tree whose leaves' sums have been filled in."""
    work = weigh(problem, scratch.pools, nodes, scratch.working.blend, floor)
    scratch.sweeper.counters[WORK] += work
    return scratch.pools.result[ENERGY]


@inline
def rescore(problem: Problem, scratch: SteeredScratch) -> float:
    """Note the energy and cost of the placed tree in `scores`, and return the energy."""
    _gather(problem.stats, scratch, int64(0), int64(0))
    scratch.scores[ENERGY] = _weigh(problem, scratch, scratch.working.nodes, problem.min_leaf)
    scratch.scores[COST] = scratch.pools.result[COST]
    return scratch.scores[ENERGY]


@inline
def _add_row(stats: np.ndarray, pools: Pools, leaf: int, row: int, times: int) -> None:
    pools.counts[leaf] += times
    for k in range(stats.shape[1]):
        pools.sums[leaf, k] += times * stats[row, k]


@kernel
def _draft(problem: Problem, scratch: SteeredScratch, node: int, option: int) -> None:
    """Make a change in the trial tree, and sum its leaves."""
    working, trial, start = scratch.working, scratch.trial, scratch.working.info[node, START]
    copy_nodes(working.nodes, 0, trial.nodes, 0, working.nodes[0, SIZE])
    take_option(trial, node, option, scratch.splits, int64(1))
    _gather(problem.stats, scratch, node, trial.nodes[node, SIZE])
    for row in working.rows[start : start + working.info[node, COUNT]]:
        leaf = find_leaf(problem.columns, trial.nodes, node, row)
        _add_row(problem.stats, scratch.pools, leaf, row, 1)


@kernel
def _offer(problem: Problem, scratch: SteeredScratch, node: int, price: float) -> float:
    """Weigh the trial tree, keep its split if it is the best so far, and return its energy."""
    nodes = scratch.trial.nodes
    energy = _weigh(problem, scratch, nodes, problem.min_leaf)
    energy += price * (count_leaves(nodes, 0) - count_leaves(scratch.working.nodes, 0))
    if energy < scratch.scores[BEST] - problem.tolerance:
        scratch.scores[BEST] = energy
        copy_nodes(nodes, node, scratch.splits, 0, 1)
    return energy


@inline
def _aligned_cut(nodes: np.ndarray, node: int, before: int, after: int) -> int:
    """Return a cut between two codes that another split on the node's feature has, or else -1.

    Two cuts that nearly agree leave a sliver through which a row can pass between more leaves.
    """
    for other in range(nodes[0, SIZE]):
        same = other != node and nodes[other, FEATURE] == nodes[node, FEATURE]
        if same and before < nodes[other, CUT] <= after:
            return nodes[other, CUT]
    return -1


@inline
def _sort_rows(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, node: int, feature: int
) -> int:
    """Sort a node's rows that have a value of a feature into `lines.spare[1]`, and count them."""
    member, line, codes = sweeper.lines.member, sweeper.lines.spare[1], problem.columns.codes
    start, count = working.info[node, START], 0
    rows = working.rows[start : start + working.info[node, COUNT]]
    for row in rows:
        member[row] = codes[feature, row] < problem.columns.n_values[feature]
    for row in problem.columns.order[feature]:
        line[count] = row
        count += int64(member[row])
    for row in rows:
        member[row] = 0
    return count


@inline
def _try_thresholds(
    problem: Problem, scratch: SteeredScratch, node: int, feature: int, price: float
) -> None:
    """Offer evenly spaced thresholds of a feature, and then ever closer ones around the best."""
    working, sweeper = scratch.working, scratch.sweeper
    columns, nodes, pools = problem.columns, scratch.trial.nodes, scratch.pools
    line = sweeper.lines.spare[1, : _sort_rows(problem, working, sweeper, node, feature)]
    codes, own = columns.codes[feature], working.nodes[node, FEATURE] == feature
    for missing_left in range(1 + has_missing(columns, feature)):
        low, high = 1, len(line) - 1
        while low <= high and not sweeper.halt[0]:
            clear(scratch.splits, 1)
            scratch.splits[1, FEATURE], scratch.splits[1, MISSING_LEFT] = feature, missing_left
            scratch.splits[1, CUT] = codes[line[low - 1]]
            _draft(problem, scratch, node, int64(WITH_SPLIT))
            sweeper.counters[WORK] += 2 * working.info[node, COUNT]
            first = low - 1
            while first > 0 and codes[line[first - 1]] == codes[line[first]]:
                first -= 1
            stride = 1 if high - low < 3 * _N_STOPS else (high - low) // _N_STOPS
            stop, least, best = low, np.inf, -1
            for place in range(first + 1, high + 1):
                row = line[place - 1]
                right = find_leaf(columns, nodes, right_child(nodes, node), row)
                _add_row(problem.stats, pools, right, row, -1)
                _add_row(problem.stats, pools, find_leaf(columns, nodes, node + 1, row), row, 1)
                before, after = codes[row], codes[line[place]]
                if before == after or place < stop:
                    continue
                cut = _aligned_cut(nodes, node, before, after)
                nodes[node, CUT] = cut if cut >= 0 else (before + after + 1) // 2
                stop = place + stride
                energy = _offer(problem, scratch, node, price)
                if energy < least:
                    least, best = energy, place
            # Another feature than the node's own is refined only while it is the best so far.
            leads = least <= scratch.scores[BEST] + problem.tolerance
            if stride == 1 or best < 0 or not (own or leads):
                break
            low, high = max(low, best - stride + 1), min(high, best + stride - 1)


@inline
def flip_missing(problem: Problem, splits: np.ndarray, which: int) -> None:
    """Send a split's missing values to its other side."""
    feature = splits[which, FEATURE]
    if problem.columns.categorical[feature]:
        flip_level(splits, which, problem.columns.n_values[feature])
    else:
        splits[which, MISSING_LEFT] ^= 1


@inline
def _is_threshold(problem: Problem, splits: np.ndarray, which: int) -> bool:
    """Say whether a split is one that a feature fixed alone may have."""
    feature, columns = splits[which, FEATURE], problem.columns
    return columns.categorical[feature] or 0 < splits[which, CUT] < columns.n_values[feature]


@shared
def _best_change(
    problem: Problem, scratch: SteeredScratch, node: int, breadth: int, price: float, bar: float
) -> int:
    constraints, working, sweeper = scratch.constraints, scratch.working, scratch.sweeper
    nodes, scores, features = working.nodes, scratch.scores, sweeper.features
    freedom, count = freedom_of(constraints, nodes, node), working.info[node, COUNT]
    is_leaf, tolerance = nodes[node, FEATURE] == LEAF, problem.tolerance
    scores[BEST], chosen = bar, NO_CHANGE
    # What the constraints add to the energy, and so the most that a change can win back from them.
    slack = scores[ENERGY] - working.value[0, ENERGY]
    if slack > tolerance:
        _gather(problem.stats, scratch, node, nodes[node, SIZE])
        rest = _weigh(problem, scratch, nodes, 0)
        # Emptying the subtree's leaves keeps the penalty of its splits.
        rest -= problem.penalty * (count_leaves(nodes, node) - 1)
        for other in range(nodes[0, SIZE]):
            inside = node <= other < node + nodes[node, SIZE]
            if nodes[other, FEATURE] == LEAF and not inside:
                rest += fine(problem.scale, problem.min_leaf, working.info[other, COUNT])
    else:
        rest = working.value[0, ENERGY] - working.value[node, ENERGY]
    # Without an order or a fine to think of, the sweep's energies are exact.
    exact = len(constraints.directions) == 0 and freedom == ANYTHING
    n_features = len(features) if breadth == SCREENED else breadth
    floor = search_floor(problem) if exact else problem.min_leaf
    # Only a fixed split can lack the rows for a sweep, or have more leaves than it has room for.
    fits = count >= 2 * problem.min_leaf and count_leaves(nodes, node) <= constraints.room
    sweeps = freedom == ANYTHING or (freedom == THRESHOLD and fits)
    for proposal in range(scratch.n_proposals[0] if breadth != NO_FEATURES else 1):
        slot, feature, met = 0, nodes[node, FEATURE], False
        if sweeps:
            slot = sweep(problem, working, sweeper, node, breadth, 1, floor)
        n_options = 3 if freedom == ANYTHING and proposal == 0 and not is_leaf else 1
        for option in range(n_options - 1, -1, -1):
            added, bound = int64(is_leaf), -np.inf
            if option != WITH_SPLIT:
                other = right_child(nodes, node) if option == LEFT_ALONE else node + 1
                added = -count_leaves(nodes, other)
                if breadth == NO_FEATURES and added < -1:
                    continue
            if sweeps:
                bound = rest + sweeper.energies[slot, option] + price * added
                copy_nodes(sweeper.splits, slot, scratch.splits, 1, 1)
            else:
                copy_nodes(nodes, node, scratch.splits, 1, 1)
                flip_missing(problem, scratch.splits, 1)
            met = bound >= scores[BEST] - tolerance and (freedom == ANYTHING or slack <= tolerance)
            if met or bound == np.inf:
                continue
            feature, before = scratch.splits[1, FEATURE], scores[BEST]
            if exact:
                scores[BEST], met = bound, True
                copy_nodes(scratch.splits, 1, scratch.splits, 0, 1)
            elif freedom != NOTHING and (
                freedom != THRESHOLD or _is_threshold(problem, scratch.splits, 1)
            ):
                _draft(problem, scratch, node, option)
                sweeper.counters[WORK] += count
                energy = _offer(problem, scratch, node, price)
                met = energy <= bound + tolerance
            chosen = option if scores[BEST] < before else chosen
        if met or freedom > THRESHOLD or sweeper.halt[0]:
            break
        if not problem.columns.categorical[feature]:
            before = scores[BEST]
            _try_thresholds(problem, scratch, node, feature, price)
            chosen = WITH_SPLIT if scores[BEST] < before else chosen
        n_features -= 1
        for i in range(n_features):
            if features[i] == feature:
                features[i], features[i + 1] = features[i + 1], feature
        breadth = n_features
        if n_features == 0:
            break
    return chosen


@inline
def best_change(
    problem: Problem, scratch: SteeredScratch, node: int, breadth: int, price: float, bar: float
) -> int:
    """Return the sweep's option that gives the tree the least energy below `bar`, or NO_CHANGE.

    The split is then `scratch.splits[0]`, and the energy is `scratch.scores[BEST]`, in which each
    added leaf costs `price`. `breadth` is as for `sweep`; with NO_FEATURES, only the loss of one
    leaf counts as a change. The tree must have been placed and rescored.
    """
    arguments = problem, scratch, int64(node), int64(breadth), float(price), float(bar)
    return call(scratch.address, arguments)
