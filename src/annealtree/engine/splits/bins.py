"""The table as the screen sees it: a byte for each value, and a few whole numbers for each row.

A numeric feature is cut by its quantiles into at most 32 bins, one for each lane of a vector.

A row's *numbers* are 1, then its weight if the rows' weights differ, then its outcomes. They are
chosen so that a leaf's energy is -(sharp max G + smooth |G|^2 / A), or as near as can be, where A
sums the weights and G the outcomes. Each is rounded to a whole number of units, and two share a
64-bit *word*, so that one addition sums both. Most tasks need only one word. Unweighted rows of
several classes leave out the 1, and so add to only one word too.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import entry, prepare, uint32
from annealtree.engine.compiling.simd import LANES
from annealtree.engine.losses import CLASS_LOSSES, GUARDED_REGRET, RATE_LOSSES, REGRET, SQUARED
from annealtree.engine.problem import Columns, Problem

_UNITS = 2**30  # in a number's sum over all rows. Half a word holds twice as many.


class Bins(NamedTuple):
    """What the threads share. A feature with missing values has two columns, one for each side."""

    cell: np.ndarray  # uint8 (n_rows, n_columns); it has no columns if nothing is screened
    feature: np.ndarray  # (n_columns,)
    starts: np.ndarray  # int32 (n_columns, LANES + 1): each bin's place in the feature's order
    word: np.ndarray  # uint16 (n_rows, n_terms): a row adds each `amount` to one word of sums
    amount: np.ndarray  # int64 (n_rows, n_terms)
    unit: np.ndarray  # (n_numbers,)
    weight_at: int  # the number that is the weight; the later ones are the outcomes


def no_bins() -> Bins:
    """Return bins that screen nothing."""
    cell, starts, word, amount = (
        np.zeros((0, 0), dtype) for dtype in (np.uint8, np.int32, np.uint16, np.int64)
    )
    return Bins(cell, np.zeros(0, dtype=np.int64), starts, word, amount, np.zeros(0), 0)


def _weight_and_outcomes(problem: Problem) -> tuple[np.ndarray, np.ndarray] | None:
    """Return None for a loss that this fast path does not know, which then goes unscreened."""
    stats, code = problem.stats, problem.loss.code
    if code == SQUARED:
        return stats[:, 0], stats[:, 1:2]
    if code in RATE_LOSSES:
        return stats[:, 1], stats[:, :1]
    if code in (REGRET, GUARDED_REGRET):
        regret = stats[:, : stats.shape[1] // (1 if code == REGRET else 2)]
        weight, outcomes = np.ones(len(stats)), regret.mean(axis=1, keepdims=True) - regret
    elif code in CLASS_LOSSES:
        weight, outcomes = stats @ np.ones(stats.shape[1]), stats
    else:
        return None
    # Two outcomes mirror each other about their mean, so one stands for both.
    return weight, (outcomes[:, :1] - outcomes[:, 1:]) / 2 if outcomes.shape[1] == 2 else outcomes


def _words(
    weight: np.ndarray, outcomes: np.ndarray, one_hot: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Pack the rows' numbers, and return the last four fields of `Bins`."""
    n_rows, weight_at = len(weight), int(not np.allclose(weight, 1))
    totals = np.append([weight.sum()] * weight_at, np.abs(outcomes).sum(axis=0))
    unit = np.append(1.0, np.where(totals > 0, totals / _UNITS, 1.0))

    def packed(values: np.ndarray, number: int | np.ndarray) -> np.ndarray:
        return np.rint(values / unit[number]).astype(np.int64) << 32 * (number & 1)

    one_hot = one_hot and outcomes.shape[1] > 2
    if one_hot and not weight_at:  # the classes' counts sum to the count, which so needs no term
        number = 1 + outcomes.argmax(axis=1, keepdims=True)
        return (number // 2).astype(np.uint16), 1 << 32 * (number & 1), np.ones(len(unit)), 0
    amount = np.zeros((n_rows, 2 if one_hot else (len(unit) + 1) // 2), dtype=np.int64)
    word = np.tile(np.arange(amount.shape[1], dtype=np.uint16), (n_rows, 1))
    amount[:, 0] = 1 + packed(weight, 1) if weight_at else 1
    if one_hot:
        number = weight_at + 1 + outcomes.argmax(axis=1)
        word[:, 1], amount[:, 1] = number // 2, packed(weight, number)
    else:
        for k, outcome in enumerate(outcomes.T, weight_at + 1):
            amount[:, k // 2] += packed(outcome, k)
    return word, amount, unit, weight_at


@entry
def _cut(
    columns: Columns, features: np.ndarray, cell: np.ndarray, starts: np.ndarray, line: np.ndarray
) -> None:
    """Fill `cell` and `starts`. Missing values come last, or in a feature's second column first."""
    n_rows = len(cell)
    for column in range(len(features)):
        feature = features[column]
        codes, order = columns.codes[feature], columns.order[feature]
        missing = columns.n_values[feature]
        turn = 1 if column > 0 and features[column - 1] == feature else 0
        for place in range(n_rows):  # alone in its loop, a read need not wait for the one before
            line[place] = codes[uint32(order[place])]
        # A value as common as several bins leaves those bins to the other values.
        cap, shares, n_distinct, repeats, previous = n_rows // LANES + 1, 0, 0, 0, -1
        for code in line:
            repeats, previous = repeats + 1 if code == previous else 0, code
            shares += repeats < cap and code != missing
            n_distinct += repeats == 0 and code != missing
        room = LANES - 1 if previous == missing else LANES
        current, seen, previous = -1, 0, -1
        for place in range(n_rows):
            repeats, previous = repeats + 1 if line[place] == previous else 0, line[place]
            if repeats == 0 and (
                n_distinct <= room or previous == missing or seen * room >= (current + 1) * shares
            ):
                current += 1
                starts[column, current] = place
            seen += repeats < cap
        for unused in range(current + 1, LANES + 1):
            starts[column, unused] = n_rows
        # One column's bytes fit in the cache, as all of `cell` would not.
        own = line.view(np.uint8)
        for lane in range(current + 1):
            number = 0 if turn and lane == current else lane + turn
            for row in order[starts[column, lane] : starts[column, lane + 1]]:
                own[uint32(row)] = number
        for row in range(n_rows):
            cell[row, column] = own[row]


def prepare_bins(columns: Columns) -> None:
    """Load or compile the kernel."""
    bins = no_bins()
    prepare(_cut, columns, bins.feature, bins.cell, bins.starts, np.zeros(0, dtype=np.int32))


def make_bins(problem: Problem) -> Bins:
    """Bin the numeric features, and restate the rows' statistics."""
    columns = problem.columns
    numeric = np.flatnonzero(~columns.categorical & (columns.n_values > 0))
    if not len(numeric) or (numbers := _weight_and_outcomes(problem)) is None:
        return no_bins()
    has_missing = columns.codes[numeric, columns.order[numeric, -1]] == columns.n_values[numeric]
    features = numeric.repeat(1 + has_missing)
    cell = np.empty((len(problem.stats), len(features)), dtype=np.uint8)
    starts = np.empty((len(features), LANES + 1), dtype=np.int32)
    _cut(columns, features, cell, starts, np.empty(len(cell), dtype=np.int32))
    return Bins(cell, features, starts, *_words(*numbers, problem.loss.one_hot))
