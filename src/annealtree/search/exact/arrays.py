"""The arrays of the exact search.

A **point** stands for rows that no split separates. An **ordering** ranks the points so that each
of its splits sends the ranks below a cut left; its left sets are therefore nested. A split is named
by `ordering << 32 | cut`. A **subproblem** is a set of points, as bits, and a remaining depth.

Every cost here is an **excess**: summed loss plus penalties, less the points' floors, which are the
losses that they would have in leaves of their own and that no tree avoids.

The search needs only `leaf_loss` to know a loss. Its bounds assume that splitting a leaf never
raises the loss, which holds whenever a leaf's loss is the least that one prediction can give on its
rows. Wherever this package names a loss, it is for speed or for a tighter bound.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.losses import Loss

UNLIMITED = 1 << 20  # the depth of every subproblem when there is no limit
NO_SPLIT = -1

# Columns of `Points.amounts`. MASS is the most by which the point can raise an optimal excess.
ROWS, FLOOR, MASS = range(3)

# What is known of a subproblem's optimum: LOW <= optimum <= HIGH. LOOSE is a lower bound that also
# holds without a minimum leaf size or treatment count. Only such a bound carries over to other sets
# of points, since with a minimum, more rows can allow a better tree.
LOW, LOOSE, HIGH = 0, 2, 4
# A row of `Stack.table` has these for the left side of a split, each followed by the right side's,
# and then the left side's floor and mass.
LEFT_FLOOR, LEFT_MASS, TABLE_WIDTH = 6, 7, 8


class Points(NamedTuple):
    """The data, and what to minimise."""

    ranks: np.ndarray  # int32 (n_orderings, n_points)
    order: np.ndarray  # uint32 (n_orderings, n_points): the points by rising rank
    for_missing: np.ndarray  # bool (n_orderings,): repeats another unless rank 0 is present
    stats: np.ndarray  # float64 (n_points, n_stats)
    amounts: np.ndarray  # float64 (n_points, 3)
    # Where errors can be counted in int16, each point has one class. Otherwise these are empty.
    label: np.ndarray  # uint32 (n_points,)
    weights: np.ndarray  # int16 (n_points,): the rows, negated for the first of two classes
    loss: Loss
    loose_loss: Loss  # the same without its `min_count`
    min_leaf: float
    penalty: float
    tolerance: float
    constrained: bool  # whether LOOSE can differ from LOW


class SplitPairs(NamedTuple):
    """Every split as a yes-or-no question, if they are few and errors are counted; else empty."""

    splits: np.ndarray  # int64 (n_splits,)
    bits: np.ndarray  # uint64 (n_splits, n_words): the points on the rarer side
    member: np.ndarray  # int16 (n_points, width): the same, with n_splits padded to whole lanes
    starts: np.ndarray  # uint32 (n_points + 1,): each point's run in `offsets`
    offsets: np.ndarray  # uint32: split * width, for each split that has the point
    counts: np.ndarray  # int16 (n_classes, n_splits + 1, width), scratch; the last row is "any"
    results: np.ndarray  # int16 (6, width), scratch


class Memo(NamedTuple):
    """The subproblems met so far. Entry 0 is in no slot: it serves a root that finds no room."""

    slots: np.ndarray  # uint64 (a power of 2,): hash << 32 | entry, or 0
    keys: np.ndarray  # uint64 (capacity, n_words + 1): the points, then the depth
    bounds: np.ndarray  # float64 (capacity, 3): LOW, LOOSE and HIGH, at half their numbers
    split: np.ndarray  # int64 (capacity,): the root of the tree that costs HIGH
    used: np.ndarray  # int64 (1,)
    salt: np.ndarray  # uint64 (n_words + 1,): odd multipliers


# Columns of `Stack.state`. CURRENT is the row of the split being solved, and SIDE the child being
# solved. The queue runs from HEAD to TAIL. REACH is the depth whose splits the budget can pay for.
DEPTH, ENTRY, N_SPLITS, HEAD, TAIL, CURRENT, SIDE, REACH, BEST_SPLIT, STATE_WIDTH = range(10)
# Columns of `Stack.costs`. LEAST and LEAST_LOOSE are the lowest bounds of the splits dealt with.
# SLACK is how far past the budget a bound on the current split would still rule out neighbours.
BUDGET, BEST, LEAST, LEAST_LOOSE, LOOSE_LEAF, SLACK, ALL_ROWS, ALL_FLOOR, ALL_MASS = range(9)
COSTS_WIDTH = 9


class Stack(NamedTuple):
    """The open subproblems, one a level."""

    state: np.ndarray  # int64 (n_levels, STATE_WIDTH)
    costs: np.ndarray  # float64 (n_levels, COSTS_WIDTH)
    keys: np.ndarray  # uint64 (3 n_levels, n_words + 1): a level's own, its left's, its right's
    splits: np.ndarray  # int64 (n_levels, n_splits): names, or numbers in `SplitPairs`
    table: np.ndarray  # float64 (n_levels, n_splits, TABLE_WIDTH)
    # Runs first..last of one ordering's open splits, between the solved rows `before` and `after`.
    queue: np.ndarray  # int32 (n_levels, n_splits, 4): before, first, last, after; -1 for none
    overlap: np.ndarray  # int16, for each level: `SplitPairs.counts` summed over the classes


class Scratch(NamedTuple):
    """Work space for the subproblem being opened."""

    members: np.ndarray  # uint32 (n_points + 1,)
    inside: np.ndarray  # uint8 (n_points,)
    # Per ordering that splits the members: point << 32 | class << 1 | whether a cut follows.
    sequence: np.ndarray  # int64 (n_orderings, n_points + 1)
    cuts: np.ndarray  # int64 (n_orderings, 2): how many members precede the first cut, and the last
    sums: np.ndarray  # float64 (3, n_stats): all members, a left side, a right side
    batch: np.ndarray  # int64 (LANES,): rows of the table
    goes_left: np.ndarray  # int16 (n_points, LANES)
    counts: np.ndarray  # int16 (4 n_stats, LANES)
    lane_sums: np.ndarray  # float64 (5 (n_stats + 1), LANES)
    running: np.ndarray  # float64 (n_stats + 1,)
    losses: np.ndarray  # float64 (12, LANES): see `stumps`
    sizes: np.ndarray  # int64 (4,): see below


# Items of `Scratch.sizes`. WORK is a rough count of processor cycles, the same on every run.
N_MEMBERS, N_ORDERINGS, WORK, LEVEL = range(4)
