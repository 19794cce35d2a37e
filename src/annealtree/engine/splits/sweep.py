"""The split sweep: the best new split of a node, with both of its subtrees kept.

It costs O(rows x features). Results are remembered by the hashes of the node's rows and subtrees,
so an unchanged state is not swept twice.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import address_of, call, inline, int64, kernel, shared, uint32
from annealtree.engine.nodes import (
    BITS,
    CUT,
    FEATURE,
    LEAF,
    MISSING_LEFT,
    SIZE,
    copy_nodes,
    count_leaves,
    node_width,
    right_child,
)
from annealtree.engine.problem import Problem
from annealtree.engine.rng import scramble
from annealtree.engine.rows import partition
from annealtree.engine.splits.bins import Bins, no_bins
from annealtree.engine.splits.lines import Lines, new_lines, sort_rows, sort_stretch
from annealtree.engine.splits.scan import (
    CLASSES,
    PAIR,
    SOFT,
    Sides,
    choose_form,
    new_sides,
    rows_needed,
    scan_classes,
    scan_general,
    scan_pair,
    scan_soft,
    sum_leaf,
)
from annealtree.engine.splits.screen import Screen, new_screen, screen_features
from annealtree.engine.splits.slide import Slider, new_slider, slide, sum_leaves
from annealtree.engine.splits.subsets import Cells, SplitLimits, new_cells, sweep_subsets
from annealtree.engine.splits.top_splits import TopSplits, offer
from annealtree.engine.working_tree import (
    COUNT,
    DEPTH,
    ENERGY,
    ROWS_KEY,
    SHAPE_KEY,
    SMOOTH,
    START,
    WorkingTree,
    leaf_energy,
    max_nodes,
    new_working_tree,
    toward,
)

# The columns of a result: the energy with the new split, and of each subtree on all of the rows.
WITH_SPLIT, LEFT_ALONE, RIGHT_ALONE = range(3)
# `counters`: row visits so far, sweeps done and answered from memory, what keys are mixed with,
# how many levels are enumerated, and where the compiled sweep is.
WORK, SWEEPS, RECALLS, SALT, MAX_ENUMERATED, _ADDRESS = range(6)
SCREENED = 0  # in place of a number of features: those that the screen passes
NO_FEATURES = -1  # likewise, for the energy of each subtree alone and no new split
NEARBY = -2  # likewise, for a numeric split's own feature, and only what a slide reaches
_MEMO_BYTES = 2**19
_SAMPLED = 7  # times the square root of a node's rows: how many the screen sees above other splits


class Sweeper(NamedTuple):
    """One thread's scratch. A sweep's result is a row of `splits` and of `energies`."""

    splits: np.ndarray
    energies: np.ndarray
    keys: np.ndarray
    features: np.ndarray  # a sweep tries the first few of these
    ends: np.ndarray  # of each node's rows, while they are routed
    counters: np.ndarray
    halt: np.ndarray
    lines: Lines
    sides: Sides
    cells: Cells
    top_splits: TopSplits
    screen: Screen
    slider: Slider


def new_sweeper(
    problem: Problem,
    halt: np.ndarray,
    rank: int = 1,
    max_enumerated: int = 10,
    bins: Bins | None = None,
) -> Sweeper:
    """Allocate all that sweeps of this problem need."""
    columns, width = problem.columns, node_width(problem.columns)
    (n_features, n_rows), n_stats = columns.codes.shape, problem.stats.shape[1]
    n_leaves = max_nodes(problem) // 2 + 3
    n_levels = int(columns.n_values[columns.categorical].max(initial=-1)) + 1
    n_slots = 2 ** max(4, int(np.log2(_MEMO_BYTES / (8 * width + 32))))
    working = new_working_tree(problem)
    sweeper = Sweeper(
        np.zeros((n_slots, width), dtype=np.int64),
        np.zeros((n_slots, 3)),
        np.zeros(n_slots, dtype=np.int64),
        np.arange(n_features),
        np.zeros(2 * max_nodes(problem) + 3, dtype=np.uint32),
        np.array([0, 0, 0, 1, max_enumerated, 0]),
        halt,
        new_lines(problem),
        new_sides(problem, n_leaves),
        new_cells(n_rows, n_stats, n_leaves, n_levels, width - BITS),
        TopSplits(np.zeros((rank, width), dtype=np.int64), np.zeros(rank)),
        new_screen(problem, bins or no_bins(), n_leaves),
        new_slider(working),
    )
    sweeper.counters[_ADDRESS] = address_of(_sweep, problem, working, sweeper, 0, 0, 0, 0, 0)
    return sweeper


@kernel
def _route(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, rows: np.ndarray, top: int, side: int
) -> float:
    """Send rows through a subtree, note their leaves, and return its energy on them."""
    nodes, ends, routed = working.nodes, sweeper.ends, sweeper.lines.spare[0]
    leaf_of = sweeper.sides.leaf_of[side]
    if nodes[top, FEATURE] == LEAF:
        routed = rows
    else:
        for i in range(len(rows)):
            routed[i] = rows[i]
    ends[top], start, leaf, energy = len(rows), 0, 0, 0.0
    for node in range(top, top + nodes[top, SIZE]):
        here = routed[start : ends[node]]
        if nodes[node, FEATURE] == LEAF:
            sum_leaf(problem, sweeper.sides, here, working.sums[0])
            energy += leaf_energy(problem.loss, working.blend, working.sums, 0, len(here))
            for row in here:
                leaf_of[row] = leaf
            start, leaf = start + len(here), leaf + 1
        else:
            ends[node + 1] = start + partition(problem.columns, nodes, node, here, working.spare)
            ends[right_child(nodes, node)] = ends[node]
    return energy + problem.penalty * (leaf - 1)


@inline
def _pick_cuts(
    top_splits: TopSplits,
    limits: SplitLimits,
    totals: np.ndarray,
    line: np.ndarray,
    codes: np.ndarray,
    low: int,
    high: int,
    constant: float,
    feature: int,
    missing: int,
    missing_left: int,
) -> None:
    """Offer each place from `low` to `high` at which the value changes."""
    bar = top_splits.scores[limits.rank - 1] - limits.tolerance - constant
    for i in range(low, high + 1):
        b = uint32(i)
        score = totals[b]
        if score < bar and codes[line[b - 1]] != codes[line[b]]:
            place = offer(top_splits, limits.rank, score + constant, limits.tolerance)
            if place >= 0:
                before, after = codes[line[b - 1]], codes[line[b]]
                cut = missing if after == missing else (before + after + 1) // 2
                top_splits.splits[place, FEATURE] = feature
                top_splits.splits[place, CUT] = 0 if before == missing else cut
                top_splits.splits[place, MISSING_LEFT] = missing_left
                bar = top_splits.scores[limits.rank - 1] - limits.tolerance - constant


@inline
def _subtrees(nodes: np.ndarray, node: int) -> tuple[int, int]:
    """Return the subtrees that a new split would keep. A leaf stands for both."""
    return (node, node) if nodes[node, FEATURE] == LEAF else (node + 1, right_child(nodes, node))


@kernel
def _route_both(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, node: int, rows: np.ndarray, slot: int
) -> None:
    """Send rows through both of a node's subtrees, and note the energy of each alone."""
    nodes = working.nodes
    left, right = _subtrees(nodes, node)
    n_paths = count_leaves(nodes, left) * count_leaves(nodes, right)
    energy = working.value[node, ENERGY]
    for side in range(2):
        if n_paths == 1 and (side or left == right):  # one leaf, whose energy is known
            for row in rows:
                sweeper.sides.leaf_of[side, row] = 0
        else:
            energy = _route(problem, working, sweeper, rows, right if side else left, side)
        sweeper.energies[slot, LEFT_ALONE + side] = energy
    per_row = 2 + int64(np.log2(n_paths)) + problem.stats.shape[1] // 16
    sweeper.counters[WORK] += len(rows) * per_row


@inline
def _offer_slide(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, node: int, floor: int
) -> None:
    """Make a node's own split, at its best threshold nearby, the best so far."""
    top_splits, member = sweeper.top_splits, sweeper.lines.member
    cut, energy, work = slide(problem, working, sweeper.sides, sweeper.slider, member, node, floor)
    copy_nodes(working.nodes, node, top_splits.splits, 0, 1)
    top_splits.splits[0, CUT], top_splits.scores[0] = cut, energy
    sweeper.counters[WORK] += work + working.info[node, COUNT] // 2


@inline
def _screen(
    problem: Problem, working: WorkingTree, sweeper: Sweeper, node: int, rows: np.ndarray, slot: int
) -> tuple[int, bool]:
    """Return the number of features to scan, and whether all rows must still be routed."""
    screen, seen, n_nodes = sweeper.screen, rows, working.nodes[node, SIZE]
    stride = max(1, int(np.sqrt(len(rows)) / _SAMPLED)) if n_nodes > 3 else 1
    if stride > 1:
        seen = sweeper.lines.spare[1, : (len(rows) + stride - 1) // stride]
        for i in range(len(seen)):
            seen[i] = rows[i * stride]
    _route_both(problem, working, sweeper, node, seen, slot)
    n_chosen, gain = screen_features(
        problem, working, screen, sweeper.sides, sweeper.slider.placed, node, seen, stride
    )
    per_column = len(seen) * screen.bins.word.shape[1] + 30 * len(screen.bins.unit)
    sweeper.counters[WORK] += len(screen.bins.feature) * per_column // 15
    if stride == 1:
        return n_chosen, False
    # A sample's energies will not do, if the split gains so little that one subtree may replace it.
    sweeper.energies[slot, LEFT_ALONE] = sweeper.energies[slot, RIGHT_ALONE] = np.inf
    return n_chosen, n_chosen > 0 or stride * gain < 2 * problem.penalty * n_nodes


@shared
def _sweep(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    node: int,
    n_features: int,
    rank: int,
    floor: int,
    key: int,
) -> int:
    nodes, info, counters = working.nodes, working.info, sweeper.counters
    columns, lines, sides, top_splits = (
        problem.columns,
        sweeper.lines,
        sweeper.sides,
        sweeper.top_splits,
    )
    stats = problem.stats
    left, right = _subtrees(nodes, node)
    slot = key & (len(sweeper.keys) - 1)
    counters[SWEEPS] += 1

    count, depth = info[node, COUNT], info[node, DEPTH]
    rows = working.rows[info[node, START] : info[node, START] + count]
    n_left, n_right = (nodes[left, SIZE] + 1) // 2, (nodes[right, SIZE] + 1) // 2
    for i in range(rank):
        top_splits.scores[i] = np.inf
    for row in rows:
        lines.member[row] = 1
    screen, screened, routes = sweeper.screen, n_features == SCREENED, n_features != NEARBY
    if n_features == NEARBY or (screened and nodes[node, SIZE] > 3):
        sum_leaves(problem, working, sides, sweeper.slider, node)
        if not columns.categorical[nodes[node, FEATURE]]:
            _offer_slide(problem, working, sweeper, node, floor)
    sweeper.energies[slot, LEFT_ALONE] = sweeper.energies[slot, RIGHT_ALONE] = np.inf
    if screened:
        n_features, routes = _screen(problem, working, sweeper, node, rows, slot)
    if routes:
        _route_both(problem, working, sweeper, node, rows, slot)
    form, sharp, smooth, constant = choose_form(
        problem.loss, working.blend, problem.stats, rows[: count * (n_features > 0)], sides.pair
    )
    penalty = problem.penalty * (n_left + n_right - 1)
    limits = SplitLimits(
        rank, floor, problem.min_leaf, counters[MAX_ENUMERATED], penalty, problem.tolerance
    )
    ancestor = 0
    for level in range(1, depth + 1):
        ancestor = toward(nodes, ancestor, node)
        lines.path[level] = info[ancestor, ROWS_KEY]
    counters[WORK] += 100
    per_row = 1 if form in (PAIR, CLASSES) else 2 + (form != SOFT) + problem.stats.shape[1] // 5

    for i in range(n_features):
        if sweeper.halt[0]:
            key = 0
            break
        feature = screen.chosen[i, 0] if screened else sweeper.features[i]
        codes, missing = columns.codes[feature], columns.n_values[feature]
        line = columns.order[feature].view(np.uint32)
        stretch = line[screen.chosen[i, 1] : screen.chosen[i, 2]] if screened else line
        begin, end = 0, count
        if 2 * len(stretch) < len(line):
            begin, end = sort_stretch(lines, rows, stretch, codes)
            line = lines.spare[0, :count]
        else:
            level = sort_rows(lines, line, feature, depth, count)
            if level > len(lines.kept):
                line = lines.spare[0, :count]
            elif level > 0:
                line = lines.kept[level - 1, feature, :count]
        counters[WORK] += (count + (2 * per_row - 1) * (end - begin)) // 2
        if codes[line[0]] == codes[line[count - 1]]:
            continue
        if columns.categorical[feature]:
            counters[WORK] += 6 * sweep_subsets(
                sweeper.cells,
                top_splits,
                limits,
                problem.loss,
                working.blend,
                problem.stats,
                sides.leaf_of,
                line,
                codes,
                feature,
                n_left,
                n_left + n_right,
            )
            continue
        n_missing = 0
        while codes[line[count - 1 - n_missing]] == missing:
            n_missing += 1
        for missing_left in range(2 if n_missing else 1):
            if missing_left:
                turned = lines.spare[1]
                for j in range(count):
                    turned[j] = line[j - n_missing if j >= n_missing else j + count - n_missing]
                line = turned[:count]
            low = max(problem.min_leaf, rows_needed(sides, line, 0, n_left, floor))
            if low >= count:
                continue
            high = count - max(problem.min_leaf, rows_needed(sides, line, 1, n_right, floor))
            low, high = max(low, begin + 1), min(high, end - 1)
            while low <= high and codes[line[low - 1]] == codes[line[low]]:
                low += 1
            while low <= high and codes[line[high - 1]] == codes[line[high]]:
                high -= 1
            if low > high:
                continue
            for side in range(1, -1, -1):
                n = n_right if side else n_left
                steps, first = (count - low, count - high) if side else (high, low)
                if form == PAIR:
                    scan_pair(sides, line, side, n, steps, first, sharp, smooth)
                elif form == CLASSES:
                    scan_classes(sides, line, side, n, steps, first, sharp, smooth)
                elif form == SOFT:
                    scan_soft(sides, line, side, n, steps, first, sharp, smooth, stats)
                else:
                    scan_general(
                        sides,
                        line,
                        side,
                        n,
                        steps,
                        first,
                        codes,
                        stats,
                        problem.loss,
                        working.blend,
                    )
            _pick_cuts(
                top_splits,
                limits,
                sides.totals,
                line,
                codes,
                low,
                high,
                constant + penalty,
                feature,
                missing,
                missing_left,
            )

    for row in rows:
        lines.member[row] = 0
    place = rank - 1
    while place > 0 and top_splits.scores[place] == np.inf:
        place -= 1
    copy_nodes(top_splits.splits, place, sweeper.splits, slot, 1)
    sweeper.energies[slot, WITH_SPLIT] = top_splits.scores[place]
    sweeper.keys[slot] = key
    return slot


@inline
def sweep(
    problem: Problem,
    working: WorkingTree,
    sweeper: Sweeper,
    node: int,
    n_features: int,
    rank: int,
    floor: int,
) -> int:
    """Find the `rank`-th best split of a node, and return the row of the result.

    Only splits that leave `floor` rows in every leaf count; with fewer than `rank` scores, the
    worst is taken, and with none the energy is infinite. A leaf is swept as a stump. The result
    holds until the next sweep. A sweep cut short by `halt` returns the best so far. One that is
    SCREENED or NEARBY needs a placed node, and may leave each subtree's own energy infinite.
    """
    info, counters = working.info, sweeper.counters
    left, right = _subtrees(working.nodes, node)
    key = scramble(info[node, ROWS_KEY] ^ counters[SALT])
    key = scramble(scramble(key ^ info[left, SHAPE_KEY]) ^ info[right, SHAPE_KEY])
    key = scramble(scramble(key ^ int(working.blend[SMOOTH] * 2**30)) ^ (floor << 16 | rank))
    key = scramble(key ^ (SCREENED if n_features == NEARBY else n_features))
    if n_features == NEARBY and sweeper.keys[key & (len(sweeper.keys) - 1)] != key:
        key = scramble(key ^ info[node, SHAPE_KEY])  # a screened sweep would have done as well
    for i in range(n_features if n_features < len(sweeper.features) else 0):
        key = scramble(key ^ sweeper.features[i])
    slot = key & (len(sweeper.keys) - 1)
    counters[WORK] += 10
    if sweeper.keys[slot] == key:
        counters[RECALLS] += 1
        return slot
    numbers = int64(node), int64(n_features), int64(rank), int64(floor), key
    arguments = (problem, working, sweeper) + numbers  # noqa: RUF005
    return call(sweeper.counters[_ADDRESS], arguments)
