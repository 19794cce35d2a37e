"""The loss of a tree, from a table of its leaves' sums, under the best labels for those leaves.

Row statistics are scaled so that nothing here needs the totals::

    two classes   share of the negatives, share of the positives        WEIGHT  ROWS
    BUDGET        loss per treatment, [1 under the treatment received]  WEIGHT  ROWS

WEIGHT is the share of all weight, and ROWS is 1. A leaf whose ROWS is 0 is ignored.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, kernel
from annealtree.engine.losses import TINY

F_SCORE, ROC_AREA, TABULATED, BUDGET = range(4)
NEGATIVE, POSITIVE, WEIGHT, ROWS = 0, 1, -2, -1
INFEASIBLE = 1e9  # the loss of a tree that no labelling keeps within the budgets
HUGE = 1e300


class LossSpec(NamedTuple):
    """An objective as the kernels see it. Each code reads only its own fields."""

    code: int
    odds: float  # F_SCORE: the negatives' weight over the positives'
    max_fpr: float  # ROC_AREA
    fpr_knots: np.ndarray  # TABULATED: rising rates from 0 to 1
    fnr_knots: np.ndarray
    grid: np.ndarray  # the loss at each pair of knots
    caps: np.ndarray  # BUDGET: the most WEIGHT of each treatment; above 1 without a budget
    min_count: float  # rows of a leaf that must have received what it prescribes


class Table(NamedTuple):
    """Leaf sums, and the scratch space for scoring them."""

    sums: np.ndarray  # float64 (n_slots, n_stats)
    leaves: np.ndarray  # int64 (n_slots,): the slots in use, which scoring reorders
    key: np.ndarray  # float64 (n_slots,)
    least: np.ndarray  # float64 (n_slots,): each leaf's least priced loss
    choice: np.ndarray  # int64 (n_slots,)
    labels: np.ndarray  # int64 (n_slots,): the best treatments found
    prices: np.ndarray  # float64 (n_treatments,): Lagrange multipliers, kept between calls
    used: np.ndarray  # float64 (n_treatments,)


def make_table(spec: LossSpec, n_slots: int, n_stats: int) -> Table:
    """Allocate a table whose leaves are its slots, in order."""
    return Table(
        np.zeros((n_slots, n_stats)),
        np.arange(n_slots, dtype=np.int64),
        np.zeros(n_slots),
        np.zeros(n_slots),
        np.zeros(n_slots, dtype=np.int64),
        np.zeros(n_slots, dtype=np.int64),
        np.zeros(len(spec.caps)),
        np.zeros(len(spec.caps)),
    )


@kernel
def sort_falling(items: np.ndarray, n_items: int, key: np.ndarray) -> None:
    """Shell sort by falling `key[item]`, which is quick on the order left by the last call."""
    gap = 1
    while gap < n_items // 9:
        gap = 3 * gap + 1
    while gap > 0:
        for i in range(gap, n_items):
            item, j = items[i], i
            while j >= gap and key[items[j - gap]] < key[item]:
                items[j] = items[j - gap]
                j -= gap
            items[j] = item
        gap //= 3


@inline
def _rank_by_risk(table: Table, n_leaves: int) -> None:
    sums = table.sums
    for i in range(n_leaves):
        leaf = table.leaves[i]
        table.key[leaf] = sums[leaf, POSITIVE] / max(
            sums[leaf, NEGATIVE] + sums[leaf, POSITIVE], TINY
        )
    sort_falling(table.leaves, n_leaves, table.key)


@kernel
def roc_loss(max_fpr: float, table: Table, n_leaves: int) -> float:
    """Return one minus the mean height of the ROC hull up to `max_fpr`."""
    _rank_by_risk(table, n_leaves)
    fpr = tpr = area = 0.0
    for i in range(n_leaves):
        run, rise = table.sums[table.leaves[i], NEGATIVE], table.sums[table.leaves[i], POSITIVE]
        if run > 0:
            width = min(run, max_fpr - fpr)
            area += width * (tpr + 0.5 * rise * width / run)
            fpr += run
            if fpr >= max_fpr:
                break
        tpr += rise
    return 1 - area / max_fpr


@inline
def _cell(knots: np.ndarray, rate: float) -> int:
    low, high = 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if knots[middle] <= rate + 1e-12:
            low = middle
        else:
            high = middle
    return low


@kernel
def rate_loss(spec: LossSpec, fpr: float, fnr: float) -> float:
    """Return the loss at two error rates, interpolated between the knots of a user's loss."""
    if spec.code == F_SCORE:
        return 1 - 2 * (1 - fnr) / (2 - fnr + fpr * spec.odds)
    i, j = _cell(spec.fpr_knots, fpr), _cell(spec.fnr_knots, fnr)
    u = (fpr - spec.fpr_knots[i]) / (spec.fpr_knots[i + 1] - spec.fpr_knots[i])
    v = (fnr - spec.fnr_knots[j]) / (spec.fnr_knots[j + 1] - spec.fnr_knots[j])
    near = spec.grid[i, j] * (1 - v) + spec.grid[i, j + 1] * v
    far = spec.grid[i + 1, j] * (1 - v) + spec.grid[i + 1, j + 1] * v
    return near * (1 - u) + far * u


@inline
def rate_bound(spec: LossSpec, fpr: float, fnr: float) -> float:
    """Return a lower bound on the loss at two error rates, which is tight for F1."""
    if spec.code == F_SCORE:
        return rate_loss(spec, fpr, fnr)
    return spec.grid[_cell(spec.fpr_knots, fpr), _cell(spec.fnr_knots, fnr)]


@inline
def _count_loss(spec: LossSpec, table: Table, n_leaves: int) -> float:
    """Return the least loss from calling the riskiest leaves positive, which is optimal for F1.

    For a user's loss, also try changing the label of any one leaf.
    """
    _rank_by_risk(table, n_leaves)
    sums = table.sums
    best, best_fpr, best_fnr, n_positive = HUGE, 0.0, 1.0, 0
    fpr, fnr = 0.0, 1.0
    for i in range(n_leaves + 1):
        loss = rate_loss(spec, fpr, fnr)
        if loss < best:
            best, best_fpr, best_fnr, n_positive = loss, fpr, fnr, i
        if i < n_leaves:
            fpr += sums[table.leaves[i], NEGATIVE]
            fnr -= sums[table.leaves[i], POSITIVE]
    if spec.code == TABULATED:
        for i in range(n_leaves):
            sign = -1.0 if i < n_positive else 1.0
            fpr = best_fpr + sign * sums[table.leaves[i], NEGATIVE]
            fnr = best_fnr - sign * sums[table.leaves[i], POSITIVE]
            best = min(best, rate_loss(spec, fpr, fnr))
    return best


@inline
def priced(spec: LossSpec, sums: np.ndarray, leaf: int, treatment: int, price: float) -> float:
    """Return a leaf's loss plus the price of its weight, or HUGE if the treatment is barred."""
    if sums[leaf, ROWS] == 0:
        return 0.0 if treatment == 0 else HUGE
    if spec.min_count > 0 and sums[leaf, len(spec.caps) + treatment] < spec.min_count:
        return HUGE
    return sums[leaf, treatment] + price * sums[leaf, WEIGHT]


@kernel
def _least_without(spec: LossSpec, table: Table, leaf: int, left_out: int) -> float:
    least = HUGE
    for treatment in range(len(spec.caps)):
        if treatment != left_out:
            least = min(least, priced(spec, table.sums, leaf, treatment, table.prices[treatment]))
    return least


@kernel
def _dual_bound(spec: LossSpec, table: Table, n_leaves: int) -> float:
    """Return the Lagrangian lower bound at the table's prices, and fill `least`."""
    bound = 0.0
    for treatment in range(len(spec.caps)):
        bound -= table.prices[treatment] * spec.caps[treatment]
    for i in range(n_leaves):
        leaf = table.leaves[i]
        table.least[leaf] = _least_without(spec, table, leaf, len(spec.caps))
        bound += table.least[leaf]
    return bound


@inline
def _reprice(spec: LossSpec, table: Table, n_leaves: int, treatment: int) -> None:
    """Set one price to the gain per weight of the first leaf that its budget cannot take."""
    for i in range(n_leaves):
        leaf = table.leaves[i]
        gain = _least_without(spec, table, leaf, treatment)
        gain -= priced(spec, table.sums, leaf, treatment, 0.0)
        table.key[leaf] = gain / max(table.sums[leaf, WEIGHT], TINY)
    sort_falling(table.leaves, n_leaves, table.key)
    table.prices[treatment], room = 0.0, spec.caps[treatment]
    for i in range(n_leaves):
        leaf = table.leaves[i]
        room -= table.sums[leaf, WEIGHT]
        if room < 0:
            # Any price gives a true bound, but a vast one would drown the losses in rounding.
            table.prices[treatment] = min(max(table.key[leaf], 0.0), 1e4)
            return


@inline
def _knapsack(
    spec: LossSpec, table: Table, n_leaves: int, bound: float, best: float, max_steps: int
) -> float:
    """Search the labellings depth first, cheapest priced treatment first, for one below `best`."""
    sums, leaves, choice, used = table.sums, table.leaves, table.choice, table.used
    n_treatments = len(spec.caps)
    for i in range(n_leaves):
        # Leaves with a clear favourite come first, so that backtracking varies the doubtful ones.
        leaf, first, second = leaves[i], HUGE, HUGE
        for treatment in range(n_treatments):
            cost = priced(spec, sums, leaf, treatment, table.prices[treatment])
            first, second = min(first, cost), min(second, max(first, cost))
        table.key[leaf], choice[leaf] = second - first, -1
    sort_falling(leaves, n_leaves, table.key)
    for treatment in range(n_treatments):
        used[treatment] = 0.0
    i = 0
    for _ in range(max_steps):
        leaf = leaves[i]
        last, last_cost = choice[leaf], -HUGE
        if last >= 0:
            last_cost = priced(spec, sums, leaf, last, table.prices[last])
            used[last] -= sums[leaf, WEIGHT]
            bound -= last_cost - table.least[leaf]
        following, following_cost = -1, HUGE
        for treatment in range(n_treatments):
            cost = priced(spec, sums, leaf, treatment, table.prices[treatment])
            untried = cost > last_cost or (cost == last_cost and treatment > last)
            fits = used[treatment] + sums[leaf, WEIGHT] <= spec.caps[treatment]
            if untried and fits and cost < following_cost:
                following, following_cost = treatment, cost
        if following < 0 or bound + following_cost - table.least[leaf] >= best - 1e-13:
            choice[leaf] = -1
            i -= 1
            if i < 0:
                break
            continue
        choice[leaf] = following
        used[following] += sums[leaf, WEIGHT]
        bound += following_cost - table.least[leaf]
        if i + 1 < n_leaves:
            i += 1
            continue
        loss = 0.0
        for j in range(n_leaves):
            loss += sums[leaves[j], choice[leaves[j]]]
        if loss < best:
            best = loss
            for j in range(n_leaves):
                table.labels[leaves[j]] = choice[leaves[j]]
    return best


@kernel
def tree_loss(spec: LossSpec, table: Table, n_leaves: int, cutoff: float, max_steps: int) -> float:
    """Return a tree's loss. If that is at least `cutoff`, any value that large may be returned."""
    if spec.code == ROC_AREA:
        return roc_loss(spec.max_fpr, table, n_leaves)
    if spec.code != BUDGET:
        return _count_loss(spec, table, n_leaves)
    best = ceiling = min(cutoff, INFEASIBLE)
    if _dual_bound(spec, table, n_leaves) < ceiling:
        for treatment in range(len(spec.caps)):
            if spec.caps[treatment] <= 1:
                _reprice(spec, table, n_leaves, treatment)
        bound = _dual_bound(spec, table, n_leaves)
        best = _knapsack(spec, table, n_leaves, bound, best, max_steps)
    return best if best < ceiling or cutoff > INFEASIBLE else HUGE


@entry
def table_loss(spec: LossSpec, table: Table, cutoff: float, max_steps: int) -> float:
    """Return the loss of a table whose every slot is a leaf. A BUDGET also fills `labels`."""
    return tree_loss(spec, table, len(table.leaves), cutoff, max_steps)
