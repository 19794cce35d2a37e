"""Weighted means with 95% intervals that respect groups."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    """A mean and the ends of its interval, which are NaN for fewer than two groups."""

    estimate: float
    low: float
    high: float


def mean_with_interval(
    values: np.ndarray, weight: np.ndarray, group: np.ndarray, extra_variance: float = 0.0
) -> Estimate:
    """Return the weighted mean, with Student's interval from the groups' summed deviations."""
    if not weight.any():
        return Estimate(np.nan, np.nan, np.nan)
    share = weight / weight.sum()
    mean = float(share @ values)
    n_groups = np.count_nonzero(np.bincount(group, share))
    if n_groups < 2:
        return Estimate(mean, np.nan, np.nan)
    deviations = np.bincount(group, share * (values - mean))
    variance = deviations @ deviations * n_groups / (n_groups - 1) + extra_variance
    half = float(stdtrit(n_groups - 1, 0.975) * np.sqrt(variance))
    return Estimate(mean, mean - half, mean + half)
