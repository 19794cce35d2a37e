"""Leaf losses: functions of the summed row statistics of one leaf.

Every loss is a sum over the leaf's rows (not a mean) and is at least 0.

==============  ===========================================================================
GINI            weight per class
ENTROPY         weight per class; the logarithm's base is the number of classes
ERROR           weight per class
SQUARED         w, w y, w y^2
DEVIANCE        w event, w hazard, -w event log(hazard)
REGRET          w regret per treatment
GUARDED_REGRET  w regret per treatment, then 1 under the treatment that the row received
==============  ===========================================================================
"""

import math
from typing import NamedTuple

import numpy as np

from annealtree.engine.jit import inline, kernel

GINI, ENTROPY, ERROR, SQUARED, DEVIANCE, REGRET, GUARDED_REGRET = range(7)
TINY = 1e-300


class Loss(NamedTuple):
    """A leaf loss. The last two fields serve GUARDED_REGRET alone."""

    code: int
    min_count: float = 0.0  # rows of a leaf that must have received what it prescribes
    forbidden: float = 0.0  # the loss of a leaf that may prescribe nothing: worse than no tree


@inline
def x_log_ratio(x: float, y: float) -> float:
    """Return x log(x / y), which tends to 0 with x."""
    return x * math.log(x / max(y, TINY)) if x > TINY else 0.0


@kernel
def leaf_loss(loss: Loss, sums: np.ndarray, leaf: int) -> float:
    """Return the loss of the leaf whose statistics are `sums[leaf]`."""
    width = sums.shape[1]
    if loss.code == SQUARED:
        return max(sums[leaf, 2] - sums[leaf, 1] ** 2 / max(sums[leaf, 0], TINY), 0.0)
    if loss.code == DEVIANCE:
        return max(sums[leaf, 2] - x_log_ratio(sums[leaf, 0], sums[leaf, 1]), 0.0)
    if loss.code == REGRET:
        least = sums[leaf, 0]
        for k in range(1, width):
            least = min(least, sums[leaf, k])
        return least
    if loss.code == GUARDED_REGRET:
        least = loss.forbidden
        for k in range(width // 2):
            if sums[leaf, width // 2 + k] >= loss.min_count:
                least = min(least, sums[leaf, k])
        return least
    total = largest = squares = 0.0
    for k in range(width):
        total += sums[leaf, k]
        largest = max(largest, sums[leaf, k])
        squares += sums[leaf, k] * sums[leaf, k]
    if loss.code == ERROR:
        return total - largest
    if loss.code == GINI:
        return max(total - squares / max(total, TINY), 0.0)
    entropy = 0.0
    for k in range(width):
        entropy -= x_log_ratio(sums[leaf, k], total)
    return max(entropy, 0.0) / math.log(max(width, 2))
