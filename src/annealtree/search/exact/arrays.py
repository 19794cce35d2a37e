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

from typing import Any, NamedTuple

import numpy as np

from annealtree.engine.losses import Loss

UNLIMITED = 1 << 20  # the depth of every subproblem when there is no limit
NO_SPLIT = -1


def _record(**fields: Any) -> np.dtype:
    """Return a structured type whose fields are attributes, in a kernel and in plain Python."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


# A point's `mass` is the most by which it can raise an optimal excess.
AMOUNTS = _record(rows="f8", floor="f8", mass="f8")
# What is known of a subproblem's optimum: low <= optimum <= high, and `split` is the root of the
# tree that costs `high`. `loose` is a lower bound that also holds without a minimum leaf size or
# treatment count. Only such a bound carries over to other sets of points, since with a minimum,
# more rows can allow a better tree.
BOUNDS = _record(low="f8", loose="f8", high="f8", split="i8")
# A split has those bounds for its left side and for its right. With `SplitPairs`, its `name` is its
# number there.
SPLIT = _record(name="i8", low="2f8", loose="2f8", high="2f8", left_floor="f8", left_mass="f8")
# A run of one ordering's open splits, between two solved ones; -1 for none.
RUN = _record(before="i4", first="i4", last="i4", after="i4")
# An open subproblem.
FRAME = _record(
    depth="i8",
    reach="i8",  # the depth whose splits the budget can pay for
    entry="i8",  # in the memo
    rows="f8",  # with the next two, the amounts of all its points
    floor="f8",
    mass="f8",
    budget="f8",
    best="f8",  # the cost of its best tree so far
    best_split="i8",
    least="f8",  # the lowest bound of the splits dealt with
    least_loose="f8",
    loose_leaf="f8",
    n_splits="i8",
    head="i8",  # its queue runs from here to `tail`
    tail="i8",
    current="i8",  # the row of the split being solved
    side="i8",  # the child being solved
    slack="f8",  # how far past the budget a bound on that split would still rule out neighbours
)
# `work` is a rough count of processor cycles, the same on every run.
COUNTERS = _record(n_members="i8", n_orderings="i8", work="i8", level="i8")


class Points(NamedTuple):
    """The data, and what to minimise."""

    ranks: np.ndarray  # int32 (n_orderings, n_points)
    order: np.ndarray  # uint32 (n_orderings, n_points): the points by rising rank
    for_missing: np.ndarray  # bool (n_orderings,): repeats another unless rank 0 is present
    stats: np.ndarray  # float64 (n_points, n_stats)
    amounts: np.ndarray  # AMOUNTS (n_points,)
    # Where errors can be counted in int16, each point has one class. Otherwise these are empty.
    label: np.ndarray  # uint32 (n_points,)
    weights: np.ndarray  # int16 (n_points,): the rows, negated for the first of two classes
    loss: Loss
    loose_loss: Loss  # the same without its `min_count`
    min_leaf: float
    penalty: float
    tolerance: float
    constrained: bool  # whether `loose` can differ from `low`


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
    bounds: np.ndarray  # BOUNDS (capacity,)
    used: np.ndarray  # int64 (1,)
    salt: np.ndarray  # uint64 (n_words + 1,): odd multipliers


class Stack(NamedTuple):
    """The open subproblems, one a level."""

    frames: np.ndarray  # FRAME (n_levels,)
    keys: np.ndarray  # uint64 (3 n_levels, n_words + 1): a level's own, its left's, its right's
    splits: np.ndarray  # SPLIT (n_levels, n_splits)
    queue: np.ndarray  # RUN (n_levels, n_splits)
    overlap: np.ndarray  # int16, for each level: `SplitPairs.counts` summed over the classes


class Scratch(NamedTuple):
    """Work space for the subproblem being opened."""

    members: np.ndarray  # uint32 (n_points + 1,)
    inside: np.ndarray  # uint8 (n_points,)
    # Per ordering that splits the members: point << 32 | class << 1 | whether a cut follows.
    sequence: np.ndarray  # int64 (n_orderings, n_points + 1)
    # How many members precede the first cut, and the last; and where its splits end in the level.
    cuts: np.ndarray  # int64 (n_orderings, 3)
    sums: np.ndarray  # float64 (3, n_stats): all members, a left side, a right side
    batch: np.ndarray  # int64 (LANES,): rows of `Stack.splits`
    sides: np.ndarray  # uint32 (n_points,): a bit for each split of the batch, set if it goes left
    goes_left: np.ndarray  # int16 (n_points, LANES): the same, for the members
    counts: np.ndarray  # int16 (4 n_stats, LANES)
    lane_sums: np.ndarray  # float64 (5 (n_stats + 1), LANES)
    running: np.ndarray  # float64 (n_stats + 1,)
    losses: np.ndarray  # float64 (12, LANES): see `stumps`
    counters: np.ndarray  # COUNTERS (1,)
