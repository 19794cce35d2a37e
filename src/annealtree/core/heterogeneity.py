"""Tests of whether a treatment's effect is the same for everyone.

If it is, a row's difference of rewards, less the average, is uncorrelated with any function of its
features. Each test sums those residuals along some such functions, or *directions*. It takes the
sums' variance from the residuals themselves, added up within groups, so it is a robust score test.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse, stats

from annealtree.core.intervals import Sample

_CUTS = (0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9)  # as quantiles
_MOST_PAIRED = 60  # columns; among more, the search for a pair has next to no power
_N_DRAWS = 3999
_MOST_BLOCKS = 400  # more groups are pooled at random, which keeps them independent
# Imaginary rows of the usual spread in each leaf, since a few rows without an event hardly vary.
_STEADYING_ROWS = 4


def _residuals(values: np.ndarray, base: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each row's weighted departure from `values = constant * base`, on a unit scale."""
    residual = weight * (values - base * (weight @ values) / (weight @ base))
    largest = np.abs(residual).max()
    return residual / largest if largest > 1e-12 * np.abs(weight * values).max() else 0 * residual


def _summing(group: np.ndarray, factor: np.ndarray) -> sparse.csr_array:
    """Return the matrix that multiplies rows by a factor each, and sums them by group."""
    return sparse.csr_array((factor, (group, np.arange(len(group)))))


def leaves_p(
    values: np.ndarray,
    weight: np.ndarray,
    group: np.ndarray,
    leaf: np.ndarray,
    *,
    predicted: np.ndarray | None = None,
    base: np.ndarray | None = None,
) -> float:
    """Test that all leaves have the same mean of `values`, or the same ratio of it to `base`'s.

    Given effects that were `predicted` from other rows, ask only whether the values rise with them.
    The p-value is NaN if there is nothing to compare.
    """
    base = np.ones(len(values)) if base is None else base
    used = weight > 0
    if not used.any() or weight @ base <= 0:
        return np.nan
    values, base, weight, group = values[used], base[used], weight[used], group[used]
    leaves, leaf, sizes = np.unique(leaf[used], return_inverse=True, return_counts=True)
    directions = np.eye(len(leaves))[leaf, 1:] if predicted is None else predicted[used, None]
    n_groups = len(np.unique(group))
    if n_groups <= directions.shape[1] or not np.ptp(directions, axis=0).any():
        return np.nan
    directions = directions - weight * base @ directions / (weight @ base)
    directions /= np.abs(directions).max()
    residual = _residuals(values, base, weight)
    by_group, total = _summing(group, residual) @ directions, residual @ directions
    steadying = np.mean(residual**2) * _STEADYING_ROWS / sizes[leaf]
    variance = by_group.T @ by_group + (directions.T * steadying) @ directions
    squared = float(total @ np.linalg.pinv(variance) @ total) * (1 - 1 / n_groups)
    if predicted is None:
        return float(stats.chi2.sf(squared, len(total)))
    return float(stats.norm.sf(np.sign(total[0]) * squared**0.5))


def _directions(ranks: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each column's trend, its steps, and its products with itself and with later columns."""
    for j, column in enumerate(ranks.T):
        yield "trend", column[:, None]
        cuts = np.unique(np.quantile(column, _CUTS, method="lower"))
        yield "step", column[:, None] > cuts[cuts < column.max()]
        if ranks.shape[1] <= _MOST_PAIRED:
            yield "pair", column[:, None] * ranks[:, j:]


def scan_p(
    X: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray,
    group: np.ndarray,
    seed: int,
    stopped: Callable[[], bool] = lambda: False,
) -> float:
    """Test that the mean of `values` does not depend on the columns of X, using every row.

    Three statistics look for many small trends, for one trend or step, and for one product of two
    columns. The least of their p-values is judged against its like when each group's residuals get
    a random sign (a wild bootstrap), which allows for all that was tried. The result is NaN if
    there are too few groups, or if the scan is `stopped`.
    """
    used, rng = weight > 0, np.random.default_rng(seed)
    X, values, weight = X[used], values[used], weight[used] / (weight.max() or 1.0)
    groups, group = np.unique(group[used], return_inverse=True)
    if len(groups) < 3:
        return np.nan
    block = rng.permutation(len(groups))[group] % _MOST_BLOCKS
    ranks = stats.rankdata(X, axis=0) / (len(X) + 1) - 0.5
    residual = _residuals(values, np.ones(len(values)), weight)
    summing, typical = _summing(block, residual), np.mean(residual**2)
    signs = rng.choice(np.array([-1, 1], np.float32), (1 + _N_DRAWS, block.max() + 1))
    # The first row is what was observed. Estimating the average took a little from its variance.
    signs[0] = max(1 - 1 / Sample(weight, block).size, 0) ** 0.5
    trends, single, paired = np.zeros((3, len(signs)))
    for kind, directions in _directions(ranks[:, np.ptp(ranks, axis=0) > 0]):
        if stopped():
            return np.nan
        varied = directions[:, (directions != directions[0]).any(axis=0)]
        centred = varied - weight @ varied / weight.sum()
        by_block = summing @ centred
        # A small subgroup without events hardly varies, which must not pass for precision.
        own = (by_block**2).sum(axis=0) + 1e-300
        variance = np.maximum(own, typical * (centred**2).sum(axis=0))
        squares = (signs @ (by_block / np.sqrt(own)).astype(np.float32)) ** 2
        if kind == "trend":
            trends += squares @ (own / variance)
        # For a maximum, draws that were marked down too would be beaten too often.
        squares[0] *= own / variance
        largest = paired if kind == "pair" else single
        np.maximum(largest, squares.max(axis=1, initial=0), out=largest)
    # A pair is the least likely cause, so it must do twice as well.
    places = stats.rankdata([-trends, -single, -paired], "max", axis=1) * [[1], [1], [2]]
    least = places.min(axis=0)
    return float(np.mean(least <= least[0]))
