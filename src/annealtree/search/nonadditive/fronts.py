"""The exact search's kernel: every subtree of a set of rows that no other one dominates.

A subtree is represented by a point, whose first field is its number of splits::

    F_SCORE, TABULATED   splits, false positive rate, false negative rate   (leaves labelled)
    BUDGET               splits, loss, weight per treatment                 (leaves labelled)
    ROC_AREA             splits, then each leaf's negatives and positives, riskiest first

A point dominates another if it is as good whatever the rest of the tree: in every field, or, for
an area, because its ROC hull is nowhere lower.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import entry, inline
from annealtree.search.nonadditive.tree_loss import (
    BUDGET,
    HUGE,
    ROC_AREA,
    LossSpec,
    Table,
    rate_bound,
    roc_loss,
)

_SLACK = 1e-13
FULL = -1


class Children(NamedTuple):
    """The fronts on either side of each candidate split, laid end to end."""

    points: np.ndarray  # float64 (n_points, width)
    starts: np.ndarray  # int64 (2 n_splits + 1,): the left front, then the right one


class Limits(NamedTuple):
    """The bounds that rule a subtree out.

    `rest` is the best that the rows outside the subtree could do, if each distinct row had a leaf.
    For a loss of the error rates, it holds corners that lie under their hull. For an area, it holds
    the leaves of their ROC hull. For a budget, it holds a Lagrangian bound and then its prices.
    """

    rest: np.ndarray
    penalty: float
    cutoff: float  # the incumbent's cost, less the penalty of the splits above
    max_splits: int
    limited: bool  # whether `max_leaves` is set, so that a split is worth saving at any penalty
    best_only: bool  # at the root, where the bound is the tree's cost


class Front(NamedTuple):
    """Points, and for each its split and the positions of its two halves in their fronts."""

    points: np.ndarray  # float64 (capacity, width)
    links: np.ndarray  # int64 (capacity, 3); the split is -1 for a leaf


@inline
def _join(spec: LossSpec, points: np.ndarray, a: int, b: int, out: np.ndarray, to: int) -> None:
    out[to, 0] = points[a, 0] + points[b, 0] + 1
    if spec.code != ROC_AREA:
        for k in range(1, out.shape[1]):
            out[to, k] = points[a, k] + points[b, k]
        return
    i = j = 1
    end_a, end_b = 3 + 2 * int(points[a, 0]), 3 + 2 * int(points[b, 0])
    for k in range(1, out.shape[1], 2):
        if i == end_a and j == end_b:
            out[to, k] = out[to, k + 1] = 0.0
        elif j == end_b or (
            i < end_a and points[a, i + 1] * points[b, j] >= points[b, j + 1] * points[a, i]
        ):
            out[to, k], out[to, k + 1] = points[a, i], points[a, i + 1]
            i += 2
        else:
            out[to, k], out[to, k + 1] = points[b, j], points[b, j + 1]
            j += 2


@inline
def _loss_bound(spec: LossSpec, rest: np.ndarray, table: Table, out: np.ndarray, at: int) -> float:
    if spec.code == ROC_AREA:
        n_leaves = out.shape[1] // 2
        for leaf in range(n_leaves):
            table.sums[leaf, 0], table.sums[leaf, 1] = out[at, 2 * leaf + 1], out[at, 2 * leaf + 2]
        return roc_loss(spec.max_fpr, table, n_leaves + len(rest))
    if spec.code == BUDGET:
        bound = out[at, 1] + rest[0, 0]
        for treatment in range(len(spec.caps)):
            if out[at, 2 + treatment] > spec.caps[treatment]:
                return HUGE
            bound += rest[0, 1 + treatment] * out[at, 2 + treatment]
        return bound
    bound = HUGE
    for i in range(len(rest)):
        bound = min(bound, rate_bound(spec, out[at, 1] + rest[i, 0], out[at, 2] + rest[i, 1]))
    return bound


@inline
def _dominates(spec: LossSpec, limits: Limits, points: np.ndarray, a: int, b: int) -> bool:
    if limits.limited and points[a, 0] > points[b, 0]:
        return False
    extra_penalty = limits.penalty * (points[a, 0] - points[b, 0])
    if spec.code == BUDGET:
        for treatment in range(len(spec.caps)):
            more = points[a, 2 + treatment] > points[b, 2 + treatment] + _SLACK
            if more and spec.caps[treatment] <= 1:
                return False
        return points[a, 1] + extra_penalty <= points[b, 1] + _SLACK
    if extra_penalty > 0:
        return False
    if spec.code != ROC_AREA:
        return points[a, 1] <= points[b, 1] + _SLACK and points[a, 2] <= points[b, 2] + _SLACK
    x = y = 0.0
    for i in range(1, 3 + 2 * int(points[a, 0]), 2):
        run, rise = points[a, i], points[a, i + 1]
        height = x * rise - y * run  # of each corner of b, over this edge of a
        for j in range(1, 1 + 2 * int(points[b, 0]), 2):
            height += points[b, j + 1] * run - points[b, j] * rise
            if height > _SLACK * (run + rise):
                return False
        x, y = x + run, y + rise
    return True


@inline
def _move(front: Front, source: int, target: int) -> None:
    for k in range(front.points.shape[1]):
        front.points[target, k] = front.points[source, k]
    for k in range(3):
        front.links[target, k] = front.links[source, k]


@entry
def extend_front(
    spec: LossSpec,
    children: Children,
    limits: Limits,
    table: Table,
    front: Front,
    count: int,
    halt: np.ndarray,
) -> int:
    """Add to the first `count` points every pair of children worth keeping; return the new count.

    Return FULL if they do not fit. After a halt, the front is sound but incomplete.
    """
    points, starts, cutoff = front.points, children.starts, limits.cutoff
    new, other = len(points) - 1, 0
    if spec.code == ROC_AREA:
        for i in range(len(limits.rest)):
            for k in range(2):
                table.sums[points.shape[1] // 2 + i, k] = limits.rest[i, k]
    for split in range(len(starts) // 2):
        for a in range(starts[2 * split], starts[2 * split + 1]):
            for b in range(starts[2 * split + 1], starts[2 * split + 2]):
                if halt[0]:
                    return count
                if children.points[a, 0] + children.points[b, 0] >= limits.max_splits:
                    continue
                _join(spec, children.points, a, b, points, new)
                bound = _loss_bound(spec, limits.rest, table, points, new)
                bound += limits.penalty * points[new, 0]
                if bound >= cutoff:
                    continue
                if limits.best_only:
                    cutoff, count = bound, 0
                beaten = False
                for _ in range(count):  # from the last point that won, which often wins again
                    other = other if other < count else 0
                    beaten = _dominates(spec, limits, points, other, new)
                    if beaten:
                        break
                    other += 1
                if beaten:
                    continue
                for old in range(count - 1, -1, -1):
                    if _dominates(spec, limits, points, new, old):
                        count -= 1
                        _move(front, count, old)
                if count == new:
                    return FULL
                front.links[new, 0] = split
                front.links[new, 1] = a - starts[2 * split]
                front.links[new, 2] = b - starts[2 * split + 1]
                _move(front, new, count)
                count += 1
    return count
