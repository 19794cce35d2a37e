"""Restate a problem for the exact search: its splits as orderings, and its rows as points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import comb
from typing import NamedTuple, Self

import numpy as np

from annealtree.engine import losses
from annealtree.engine.compiling.simd import LANES
from annealtree.engine.leaf_loss import leaf_losses
from annealtree.engine.nodes import BITS, CUT, FEATURE, MISSING_LEFT, node_width
from annealtree.engine.problem import Columns, Problem, sum_by
from annealtree.search.exact.arrays import AMOUNTS, Points, SplitPairs

MAX_LEVELS = 12  # of a categorical column, counting missing as one: 2,047 subsets in 462 orderings
_MAX_SUBSET_CELLS = 50_000_000  # orderings times rows, shared equally by the categorical columns
_MAX_PAIRS = 600_000  # times classes: their counts should stay in the processor's cache
_MAX_COUNTED = np.iinfo(np.int16).max


class Ordering(NamedTuple):
    """Nested splits of one feature: each sends left the codes whose rank is below its cut."""

    feature: int
    rank_of_code: np.ndarray
    missing_left: bool = False


@dataclass(frozen=True, eq=False)
class Space:
    """The trees that the exact search chooses among.

    Attributes
    ----------
    n_splits : int
        The most splits that any subproblem has.
    floor : float
        The loss that no tree avoids. The kernels' costs leave it out.
    reductions : list of str
        A phrase for each way in which some splits were left out.
    """

    columns: Columns
    orderings: list[Ordering]
    points: Points
    split_pairs: SplitPairs
    n_splits: int
    floor: float
    reductions: list[str]

    def everything(self) -> np.ndarray:
        """Return the set of all points."""
        return pack(np.ones(len(self.points.stats), dtype=bool))

    def with_penalty(self, penalty: float) -> Self:
        """Return the same space with another cost for each split."""
        return replace(self, points=self.points._replace(penalty=float(penalty)))

    def left_of(self, split: int) -> np.ndarray:
        """Return the set of points that a split sends left."""
        return pack(self.points.ranks[split >> 32] < split & 0xFFFFFFFF)

    def node(self, split: int) -> np.ndarray:
        """Return a split as a row of `engine.nodes`."""
        ordering = self.orderings[split >> 32]
        left = ordering.rank_of_code < split & 0xFFFFFFFF
        row = np.zeros(node_width(self.columns), dtype=np.int64)
        row[FEATURE] = ordering.feature
        if self.columns.categorical[ordering.feature]:
            words = pack(left).view(np.int64)
            row[BITS : BITS + len(words)] = words
        else:
            row[CUT], row[MISSING_LEFT] = np.count_nonzero(left[:-1]), ordering.missing_left
        return row


def pack(flags: np.ndarray) -> np.ndarray:
    """Pack the last axis into 64-bit words."""
    length = flags.shape[-1]
    packed = np.zeros((*flags.shape[:-1], -(-length // 64) * 8), dtype=np.uint8)
    packed[..., : -(-length // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<u8")


@cache
def _subset_orderings(n_levels: int) -> list[list[int]]:
    """Cover the subsets of all but the last level with the fewest orderings (de Bruijn's method).

    Each ordering is returned as the rank of every level.
    """
    orderings: list[list[frozenset[int]]] = [[frozenset()]]
    for level in range(n_levels - 1):
        longer = [[*ordering, ordering[-1] | {level}] for ordering in orderings]
        shorter = [[subset | {level} for subset in ordering[:-1]] for ordering in orderings]
        orderings = longer + [ordering for ordering in shorter if ordering]
    return [
        [sum(level not in subset for subset in ordering if subset) for level in range(n_levels)]
        for ordering in orderings
    ]


def _category_orderings(problem: Problem, feature: int, reductions: set[str]) -> Iterator[Ordering]:
    codes = problem.columns.codes[feature]
    counts = np.bincount(codes, minlength=problem.columns.n_values[feature] + 1)
    present = np.flatnonzero(counts)
    n = len(present)
    most_orderings = _MAX_SUBSET_CELLS / len(codes) / np.count_nonzero(problem.columns.categorical)
    if n <= MAX_LEVELS and (n <= 4 or comb(n - 1, n // 2) <= most_orderings):
        orders = _subset_orderings(n)
    else:
        reductions.add("some subsets of the levels of columns that have many")
        sums = np.column_stack([np.bincount(codes, stat)[present] for stat in problem.stats.T])
        means = sums / counts[present, None]
        means -= means.mean(axis=0)
        along = means @ np.linalg.svd(means, full_matrices=False)[2][0]
        orders = [np.argsort(np.argsort(along, kind="stable")).tolist()]
    for order in orders:
        ranks = np.full(len(counts), max(order), dtype=np.int32)
        ranks[present] = order
        yield Ordering(feature, ranks)


def _number_orderings(
    columns: Columns, feature: int, max_thresholds: int | None, reductions: set[str]
) -> Iterator[Ordering]:
    n_values = int(columns.n_values[feature])
    codes, order = columns.codes[feature], columns.order[feature]
    ranks = np.arange(n_values + 1, dtype=np.int32)
    if max_thresholds is not None and n_values - 1 > max_thresholds:
        reductions.add(f"at most {max_thresholds:,} thresholds of each column")
        n_present = np.count_nonzero(codes < n_values)
        places = np.arange(1, max_thresholds + 1) * n_present // (max_thresholds + 1)
        cuts = np.unique(np.maximum(codes[order[places]], 1))
        ranks = np.searchsorted(np.append(cuts, n_values), ranks, side="right").astype(np.int32)
    yield Ordering(feature, ranks)
    if n_values > 1 and codes[order[-1]] == n_values:
        yield Ordering(feature, np.append(ranks[:-1] + 1, 0).astype(np.int32), missing_left=True)


def _group_rows(ranks: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Give the rows that agree on every ordering the same number."""
    key, span = np.zeros(ranks.shape[1], dtype=np.int64), 1
    for ordering, size in zip(ranks, sizes, strict=True):
        if span * size >= 2**46:  # which leaves room for a class
            distinct, key = np.unique(key, return_inverse=True)
            span = len(distinct)
            if span == len(key):
                break
        key, span = key * size + ordering, span * size
    return np.unique(key, return_inverse=True)[1]


def _floors_and_masses(problem: Problem, group: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return each group's own least loss, and the most that it can add to a leaf beyond that.

    The last branch holds for any loss. The others are tighter, which makes proofs faster.
    """
    code, stats = problem.loss.code, problem.stats
    floor = leaf_losses(problem.loss._replace(min_count=0.0), sums)
    if code == losses.REGRET:
        most = sums.max(axis=1)
    elif code == losses.GUARDED_REGRET:
        most = sums[:, : sums.shape[1] // 2].max(axis=1)
    elif code == losses.ERROR:
        most = sums.sum(axis=1) - sums.min(axis=1)
    elif code == losses.GINI:
        most = 2 * sums.sum(axis=1)
    elif code == losses.SQUARED:
        y = stats[:, 1] / stats[:, 0]  # a leaf's mean stays within the range of y
        most = np.bincount(group, stats[:, 0] * np.maximum(y - y.min(), y.max() - y) ** 2)
    else:  # unbounded, except that no optimum exceeds the loss of all rows in one leaf
        most = floor + leaf_losses(problem.loss, stats.sum(axis=0)[None])[0] + 1
    return np.column_stack([floor, np.maximum(most - floor, 0)])


def _pair_splits(points: Points, sizes: list[int]) -> SplitPairs:
    n_points, n_classes = points.stats.shape
    n_splits = sum(sizes) - len(sizes)
    # Pairs cost the square of the splits; bisection is cheaper once the orderings are long.
    few = n_splits <= max(2 * LANES, 4 * len(sizes)) and n_classes * n_splits**2 <= _MAX_PAIRS
    if not (few and len(points.label)):
        n_splits = n_points = 0
    ordering = np.repeat(np.arange(len(sizes)), np.array(sizes, dtype=np.int64) - 1)[:n_splits]
    cut = np.arange(n_splits) - np.searchsorted(ordering, ordering) + 1
    member = np.ones((n_splits + 1, n_points), dtype=bool)
    member[:-1] = points.ranks[ordering, :n_points] < cut[:, None]
    member[:-1] ^= 2 * np.count_nonzero(member[:-1], axis=1, keepdims=True) > n_points
    width = -(-n_splits // LANES) * LANES
    padded = np.zeros((n_points, width), dtype=np.int16)
    padded[:, :n_splits] = member[:-1].T
    point, split = np.nonzero(member.T)
    return SplitPairs(
        ordering << 32 | cut,
        pack(member[:-1]).astype(np.uint64),
        padded,
        np.searchsorted(point, np.arange(n_points + 1)).astype(np.uint32),
        (split * width).astype(np.uint32),
        np.empty((n_classes, n_splits + 1, width), dtype=np.int16),
        np.empty((6, width), dtype=np.int16),
    )


def make_space(problem: Problem, max_thresholds: int | None = None) -> Space:
    """List a problem's splits, and merge the rows that none of them separates."""
    columns, n_rows = problem.columns, len(problem.stats)
    reductions: set[str] = set()
    orderings: list[Ordering] = []
    for feature, categorical in enumerate(columns.categorical):
        if categorical:
            orderings += _category_orderings(problem, feature, reductions)
        else:
            orderings += _number_orderings(columns, feature, max_thresholds, reductions)
    ranks = np.empty((len(orderings), n_rows), dtype=np.int32)
    for row, ordering in zip(ranks, orderings, strict=True):
        ordering.rank_of_code.take(columns.codes[ordering.feature], out=row, mode="clip")
    sizes = (ranks.max(axis=1) + 1).tolist()

    point = group = _group_rows(ranks, sizes)
    n_points = int(group.max()) + 1
    stats = sum_by(group, problem.stats, n_points)
    of_group = _floors_and_masses(problem, group, stats)
    counted = (
        problem.loss.code == losses.ERROR
        and problem.loss.one_hot
        and n_rows <= _MAX_COUNTED
        and bool(((problem.stats == 0) | (problem.stats == 1)).all())
    )
    label, weights = np.empty(0, dtype=np.uint32), np.empty(0, dtype=np.int16)
    if counted:
        # One point for each class of a group. They stay together, so the first has its amounts.
        owner, classes = np.nonzero(stats)
        point = (np.cumsum(stats > 0) - 1)[group * stats.shape[1] + problem.stats.argmax(axis=1)]
        label, weights = classes.astype(np.uint32), stats[owner, classes].astype(np.int16)
        n_points = len(owner)
        of_group = of_group[owner]
        of_group[1:][owner[1:] == owner[:-1]] = 0
        stats = np.zeros((n_points, stats.shape[1]))
        stats[np.arange(n_points), classes] = weights
        if stats.shape[1] == 2:
            weights[classes == 0] *= -1
    amounts = np.empty(n_points, dtype=AMOUNTS)
    amounts["rows"], (amounts["floor"], amounts["mass"]) = np.bincount(point), of_group.T
    example = np.empty(n_points, dtype=np.int64)
    example[point] = np.arange(n_rows)
    ranks = ranks.take(example, axis=1)
    order = np.empty(ranks.shape, dtype=np.uint32)
    for i, (rank, size) in enumerate(zip(ranks, sizes, strict=True)):
        # numpy sorts 16-bit integers by radix.
        order[i] = (rank.astype(np.uint16) if size <= 2**16 else rank).argsort(kind="stable")
    points = Points(
        ranks,
        order,
        np.array([ordering.missing_left for ordering in orderings], dtype=bool),
        np.ascontiguousarray(stats),
        amounts,
        label,
        weights,
        problem.loss,
        problem.loss._replace(min_count=0.0),
        float(problem.min_leaf),
        problem.penalty,
        problem.tolerance,
        problem.min_leaf > 1 or problem.loss.min_count > 0,
    )
    n_splits, floor = sum(sizes) - len(sizes), float(amounts["floor"].sum())
    split_pairs = _pair_splits(points, sizes)
    return Space(columns, orderings, points, split_pairs, n_splits, floor, sorted(reductions))
