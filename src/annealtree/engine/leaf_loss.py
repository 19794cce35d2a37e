"""The formula of each leaf loss. Every search can work from this alone."""

import math

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, kernel
from annealtree.engine.losses import (
    DEVIANCE,
    ENTROPY,
    ERROR,
    GINI,
    GUARDED_REGRET,
    REGRET,
    SQUARED,
    TINY,
    TWEEDIE,
    Loss,
)


@inline
def x_log_ratio(x: float, y: float) -> float:
    """Return x log(x / y), which tends to 0 with x."""
    return x * math.log(x / max(y, TINY)) if x > TINY else 0.0


@kernel
def box_cox(x: float, exponent: float) -> float:
    """Return (x^exponent - 1) / exponent, which tends to log x as the exponent does to 0."""
    if not exponent:
        return math.log(max(x, TINY))
    return math.expm1(exponent * math.log(x)) / exponent if x > 0 else -1 / exponent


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
    if loss.code == ENTROPY:
        entropy = 0.0
        for k in range(width):
            entropy -= x_log_ratio(sums[leaf, k], total)
        return max(entropy, 0.0) / math.log(max(width, 2))
    if loss.code == TWEEDIE:
        mean = sums[leaf, 0] / max(sums[leaf, 1], 1e-200)
        pooled = sums[leaf, 1] * box_cox(mean, 2 - loss.power) / (loss.power - 1)
        return max(sums[leaf, 2] + pooled, 0.0)
    return math.nan  # a code without a formula, which `leaf_losses` refuses before any search


@entry
def _leaf_losses(loss: Loss, sums: np.ndarray, out: np.ndarray) -> None:
    for leaf in range(len(sums)):
        out[leaf] = leaf_loss(loss, sums, leaf)


def leaf_losses(loss: Loss, sums: np.ndarray) -> np.ndarray:
    """Return the loss of each leaf, given one row of summed statistics a leaf."""
    out = np.empty(len(sums))
    _leaf_losses(loss, np.ascontiguousarray(sums, dtype=np.float64), out)
    if np.isnan(out).any():
        raise ValueError(f"leaf_loss gives no number for {loss}. Add its formula there.")
    return out
