"""Weighted means with 95% intervals that respect groups and cross-fitting."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    """A mean and the ends of its interval, which are NaN for fewer than two groups."""

    estimate: float
    low: float
    high: float


def mean_with_interval(
    values: np.ndarray, weight: np.ndarray, group: np.ndarray, by_tree: np.ndarray | None = None
) -> Estimate:
    """Return the weighted mean, with Student's interval from the groups' summed deviations.

    `by_tree` holds every row's value under each fold's tree, in shape (n_trees, n_rows).
    Each fold trains the trees that the others score, so the folds' errors are correlated. Where
    five trees follow noise, the variance is about twice what independent rows would give; where
    they agree, it is the same. So we add half of the trees' summed squared disagreement, which is
    about half of its jackknife variance. That share rests on simulations with 3, 5 and 10 folds,
    not on a proof.
    """
    if not weight.any():
        return Estimate(np.nan, np.nan, np.nan)
    share = weight / weight.sum()
    mean = float(share @ values)
    n_groups = np.count_nonzero(np.bincount(group, share))
    if n_groups < 2:
        return Estimate(mean, np.nan, np.nan)

    unit = float(np.abs(values).max()) or 1.0  # so that no square underflows

    def spread(deviations: np.ndarray) -> float:
        return float(np.square(np.bincount(group, share * deviations / unit)).sum())

    variance = spread(values - mean) * n_groups / (n_groups - 1)
    if by_tree is not None:
        variance += sum(map(spread, by_tree - by_tree.mean(axis=0))) / 2
    half = unit * float(stdtrit(n_groups - 1, 0.975) * np.sqrt(variance))
    return Estimate(mean, mean - half, mean + half)


def mean_interval(values: ArrayLike) -> Estimate:
    """Return the mean of independent rows of equal weight, with Student's interval."""
    rows = np.asarray(values, dtype=float)
    return mean_with_interval(rows, np.ones(len(rows)), np.arange(len(rows)))
