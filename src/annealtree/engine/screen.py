"""The screen: a cheap guess at the few features that are worth an exact scan.

Each numeric feature is cut into at most 32 bins, and a row adds to one cell of each: a cycle or two
a feature, where an exact scan takes twenty to a hundred. The bins only rank the features.

A stump is scored from the binned sums. A split above other splits is scored with every leaf's
prediction held fixed, so that a row has one number: what it costs on the left less on the right
(as in Carreira-Perpinan and Tavallali's tree alternating optimisation).
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.jit import inline, kernel, uint32
from annealtree.engine.losses import CLASS_LOSSES, DEVIANCE, GUARDED_REGRET, REGRET, SQUARED
from annealtree.engine.nodes import FEATURE, LEAF, SIZE
from annealtree.engine.problem import Problem
from annealtree.engine.rows import sum_rows
from annealtree.engine.working_tree import (
    COUNT,
    SHARP,
    SMOOTH,
    START,
    WorkingTree,
    is_flat,
    leaf_energy,
)

_N_BINS = 32
_MAX_BYTES = 16 * 2**20
_STEP = 0.01  # of a finite difference, in rows
_N_PASSED = 3
# A feature passes with this share of the best stump's gain, or of the gain of the split in place.
_STUMP_BAR, _ROUTE_BAR = 0.85, 0.6


class Bins(NamedTuple):
    """What the threads share. A feature with missing values has two columns, one for each side."""

    cell: np.ndarray  # uint32 (n_rows, n_columns); it has no columns if nothing is screened
    starts: np.ndarray  # (n_columns + 1,): each column's first cell
    feature: np.ndarray  # (n_columns,)
    plane: np.ndarray  # uint32 (n_rows, n_terms): a row adds each `amount` to one plane of sums
    amount: np.ndarray  # (n_rows, n_terms). Plane 0 counts rows.
    weight_plane: int  # the later planes are the outcome's


class Screen(NamedTuple):
    """One thread's scratch."""

    bins: Bins
    sums: np.ndarray  # (n_planes, n_cells)
    parts: np.ndarray  # (4, n_cells): each side's sum of squares, and largest sum
    slopes: np.ndarray  # (n_leaves, n_stats + 1): of the energy, by each sum and by the count
    gains: np.ndarray  # (n_features,)
    chosen: np.ndarray  # (n_features,)


def no_bins() -> Bins:
    """Return bins that screen nothing."""
    none, starts = np.zeros((0, 0), dtype=np.uint32), np.zeros(1, dtype=np.int64)
    return Bins(none, starts, starts[:0], none, np.zeros((0, 0)), 0)


def _terms(problem: Problem) -> tuple[np.ndarray, np.ndarray, int] | None:
    """Restate a leaf's energy as -(sharp max G + smooth |G|^2 / A), or as nearly as can be.

    This is a fast path. It returns None for a loss that it does not know, which goes unscreened.
    """
    stats, code = problem.stats, problem.loss.code
    ones, label = np.ones(len(stats)), 0
    if code == SQUARED:
        weight, outcome = stats[:, 0], stats[:, 1]
    elif code == DEVIANCE:  # Pearson's statistic in place of the deviance
        weight, outcome = stats[:, 1], stats[:, 0]
    elif code in (REGRET, GUARDED_REGRET):
        regret = stats[:, : stats.shape[1] // (1 if code == REGRET else 2)]
        weight, outcome = ones, regret.mean(axis=1, keepdims=True) - regret
    elif code in CLASS_LOSSES and problem.loss.one_hot:
        weight = outcome = stats.sum(axis=1)
        label = stats.argmax(axis=1)
    elif code in CLASS_LOSSES:
        weight, outcome = stats.sum(axis=1), stats
    else:
        return None
    weights = [ones] if (weight == 1).all() else [ones, weight]
    amount = np.ascontiguousarray(np.column_stack([*weights, outcome]))
    plane = np.tile(np.arange(amount.shape[1]), (len(stats), 1))
    plane[:, -1] += label
    return plane.astype(np.uint32), amount, len(weights) - 1


def screens_roughly(problem: Problem) -> bool:
    """Say whether the screen can mislead: under the deviance it overrates a few early events."""
    return problem.loss.code == DEVIANCE


def make_bins(problem: Problem) -> Bins:
    """Bin the numeric features by their quantiles, unless that would take much memory."""
    columns = problem.columns
    n_features, n_rows = columns.codes.shape
    if n_rows * (4 * n_features + 12 * problem.stats.shape[1]) > _MAX_BYTES:
        return no_bins()
    cells, starts, features = [], [0], []
    for feature in np.flatnonzero(~columns.categorical & (columns.n_values > 0)):
        codes, missing = columns.codes[feature], columns.n_values[feature]
        counts = np.bincount(codes, minlength=missing + 1)
        bin_of = np.arange(missing + 1)
        if missing > _N_BINS:
            # A value as common as several bins leaves those bins to the other values.
            shares = np.minimum(counts, n_rows // _N_BINS + 1).cumsum()
            bin_of = np.append(0, shares[:-1]) * _N_BINS // (shares[-1] + 1)
        width = bin_of[-2] + 1 + (counts[-1] > 0)
        bin_of[-1] = width - 1
        for turn in range(1 + (counts[-1] > 0)):
            cells.append(((bin_of + turn) % width + starts[-1])[codes].astype(np.uint32))
            starts.append(starts[-1] + width)
            features.append(feature)
    terms = _terms(problem)
    if not cells or terms is None:
        return no_bins()
    return Bins(np.column_stack(cells), np.array(starts), np.array(features), *terms)


def new_screen(problem: Problem, bins: Bins, n_leaves: int) -> Screen:
    """Allocate the screen's arrays."""
    n_features, n_cells = len(problem.columns.codes), bins.starts[-1]
    return Screen(
        bins,
        np.zeros((int(bins.plane.max(initial=0)) + 1, n_cells)),
        np.zeros((4, n_cells)),
        np.zeros((n_leaves, problem.stats.shape[1] + 1)),
        np.zeros(n_features),
        np.zeros(n_features, dtype=np.int64),
    )


@inline
def _add(sums: np.ndarray, cells: np.ndarray, amount: float) -> None:
    for i in range(len(cells)):
        sums[cells[i]] += amount


@inline
def _score_stumps(
    problem: Problem, working: WorkingTree, screen: Screen, rows: np.ndarray
) -> float:
    """Fill `gains` with what each feature's best binned stump gains, and return the most."""
    bins, sums, parts = screen.bins, screen.sums, screen.parts
    n_planes, n_cells = sums.shape
    for plane in range(n_planes):
        for cell in range(n_cells):
            sums[plane, cell] = 0.0
    for row in rows:
        for term in range(bins.plane.shape[1]):
            _add(sums[bins.plane[row, term]], bins.cell[row], bins.amount[row, term])
    for part in range(4):
        for cell in range(n_cells):
            parts[part, cell] = 0.0 if part < 2 else -np.inf
    for plane in range(n_planes):
        running, total = sums[plane], 0.0
        for column in range(len(bins.feature)):
            total = 0.0
            for cell in range(bins.starts[column], bins.starts[column + 1]):
                total += running[uint32(cell)]
                running[uint32(cell)] = total
        for cell in range(n_cells if plane > bins.weight_plane else 0):
            left, right = running[cell], total - running[cell]
            parts[0, cell] += left * left
            parts[1, cell] += right * right
            parts[2, cell] = max(parts[2, cell], left)
            parts[3, cell] = max(parts[3, cell], right)
    flat = is_flat(problem.loss)
    sharp, smooth = (working.blend[SHARP], working.blend[SMOOTH]) if flat else (0.0, 1.0)
    counts, weights, gain = sums[0], sums[bins.weight_plane], parts[0]
    weight, least, most = weights[n_cells - 1], problem.min_leaf, len(rows) - problem.min_leaf
    unsplit = sharp * parts[2, n_cells - 1] + smooth * parts[0, n_cells - 1] / weight
    for cell in range(n_cells):
        squares = gain[cell] / (weights[cell] + 1e-9) + parts[1, cell] / (
            weight - weights[cell] + 1e-9
        )
        both = sharp * (parts[2, cell] + parts[3, cell]) + smooth * squares
        gain[cell] = both - unsplit if (least <= counts[cell]) & (counts[cell] <= most) else 0.0
    overall = 0.0
    for column in range(len(bins.feature)):
        best = screen.gains[bins.feature[column]]
        for cell in range(bins.starts[column], bins.starts[column + 1]):
            best = max(best, gain[uint32(cell)])
        screen.gains[bins.feature[column]], overall = best, max(overall, best)
    return overall


@inline
def _find_slopes(problem: Problem, working: WorkingTree, slopes: np.ndarray, top: int) -> None:
    """Work out what each statistic costs in each leaf of a placed subtree."""
    sums, n_stats, leaf = working.sums, problem.stats.shape[1], 0
    for node in range(top, top + working.nodes[top, SIZE]):
        if working.nodes[node, FEATURE] != LEAF:
            continue
        start, count = working.info[node, START], working.info[node, COUNT]
        sum_rows(problem.stats, working.rows[start : start + count], sums[0])
        energy = leaf_energy(problem.loss, working.blend, sums, 0, count)
        for k in range(n_stats):
            sums[0, k] += _STEP
            slopes[leaf, k] = (
                leaf_energy(problem.loss, working.blend, sums, 0, count) - energy
            ) / _STEP
            sums[0, k] -= _STEP
        slopes[leaf, n_stats] = (
            leaf_energy(problem.loss, working.blend, sums, 0, count + 1) - energy
        )
        leaf += 1


@inline
def _score_routes(
    problem: Problem, working: WorkingTree, screen: Screen, leaf_of: np.ndarray, node: int
) -> float:
    """Fill `gains` with what each feature gains over one subtree alone; return the split's own."""
    bins, sums, slopes, stats = screen.bins, screen.sums[0], screen.slopes, problem.stats
    _find_slopes(problem, working, slopes, node)
    for cell in range(len(sums)):
        sums[cell] = 0.0
    start, n_left = working.info[node, START], working.info[node + 1, COUNT]
    first_right, n_stats = (working.nodes[node + 1, SIZE] + 1) // 2, stats.shape[1]
    all_left = current = 0.0
    for i in range(working.info[node, COUNT]):
        row = working.rows[uint32(start + i)]
        left, right = slopes[leaf_of[0, row]], slopes[uint32(first_right + leaf_of[1, row])]
        extra = left[n_stats] - right[n_stats]
        for k in range(n_stats):
            extra += stats[row, k] * (left[k] - right[k])
        _add(sums, bins.cell[row], extra)
        all_left += extra
        current += extra if i < n_left else 0.0
    alone = min(0.0, all_left)
    for column in range(len(bins.feature)):
        total = least = 0.0
        for cell in range(bins.starts[column], bins.starts[column + 1]):
            total += sums[uint32(cell)]
            least = min(least, total)
        feature = bins.feature[column]
        screen.gains[feature] = max(screen.gains[feature], alone - least)
    return alone - current


@kernel
def screen_features(
    problem: Problem, working: WorkingTree, screen: Screen, leaf_of: np.ndarray, node: int
) -> int:
    """List the features to scan at a placed node in `chosen`, and return their number.

    Categorical features are always listed, and so is the feature of a split above other splits.
    """
    gains, chosen, own = screen.gains, screen.chosen, LEAF
    for feature in range(len(gains)):
        gains[feature] = 0.0
    if working.nodes[node, SIZE] <= 3:
        start, count = working.info[node, START], working.info[node, COUNT]
        best = _score_stumps(problem, working, screen, working.rows[start : start + count])
        bar = _STUMP_BAR * best - problem.tolerance
    else:
        own = working.nodes[node, FEATURE]
        bar = _ROUTE_BAR * _score_routes(problem, working, screen, leaf_of, node)
    n_chosen = 0
    for feature in range(len(gains)):
        if feature == own or problem.columns.categorical[feature]:
            chosen[n_chosen], gains[feature] = feature, -np.inf
            n_chosen += 1
    for _ in range(_N_PASSED):
        top = 0
        for feature in range(len(gains)):
            top = feature if gains[feature] > gains[top] else top
        if not gains[top] > bar:
            break
        chosen[n_chosen], gains[top] = top, -np.inf
        n_chosen += 1
    return n_chosen
