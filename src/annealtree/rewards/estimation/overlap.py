"""Overlap: which rows had almost no chance of which treatments."""

import numpy as np
from sklearn.isotonic import isotonic_regression

from annealtree.rewards.estimation.crossfit import Observed

# A figure cannot be known once this share of the rows behind it lack overlap.
UNKNOWABLE_SHARE = 0.1
# However low the floor, an estimated chance is too small if the whole table would give fewer rows.
_FEWEST_ROWS = 2


def lacks_overlap(
    data: Observed, propensity: np.ndarray, floor: np.ndarray, stated: bool
) -> np.ndarray:
    """Mark the treatments that each row could hardly have received, in the shape of `propensity`.

    A forest or a penalised model pulls chances of 0 toward the middle, so the model's word is not
    enough. The rows are also ranked by it, to see how often the lowest did receive the treatment.
    """
    if stated:
        return (propensity < floor) | (propensity == 0)
    used = data.weight > 0
    floor = np.maximum(floor, min(_FEWEST_ROWS / used.sum(), 0.02))
    pairs = zip(propensity.T, data.assignment.closeness.T, strict=True)
    seen = np.column_stack([_calibrated(chance, received, used) for chance, received in pairs])
    return np.minimum(propensity, seen) < floor


def _calibrated(chance: np.ndarray, received: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return the share that received a treatment, as a rising function of its estimated chance."""
    levels, place, counts = np.unique(chance[used], return_inverse=True, return_counts=True)
    totals = np.bincount(place, received[used])
    # One imaginary recipient at the bottom, so that a short run without any proves nothing.
    totals[0] += 1
    counts[0] += 1
    return np.interp(chance, levels, isotonic_regression(totals / counts, sample_weight=counts))


def unsupported_share(needed: np.ndarray, lacking: np.ndarray, weight: np.ndarray) -> float:
    """Of the rows that need some treatment's reward, return the share that lack overlap for one."""
    concerned = weight @ needed.any(axis=1)
    return float(weight @ (needed & lacking).any(axis=1) / (concerned or 1.0))
