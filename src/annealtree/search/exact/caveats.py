"""What keeps a finished exact search from being a proof about the user's own table."""

import numpy as np

from annealtree.engine import losses
from annealtree.engine.problem import Problem

POOLED = "splits that keep a column's rare levels together"
ROUNDING = (
    "Nothing is proved: the weights or outcomes span so many orders of magnitude that "
    "rounding could hide a better tree."
)
_MOST_DOUBT = 1e-6  # in the units of `objective_`
_EPSILON = 100 * np.finfo(np.float64).eps


def rounding_caveat(problem: Problem) -> str:
    """Return a sentence if rounding could hide a better tree, and otherwise an empty string.

    A leaf's sums are differences of larger ones, so they err in proportion to the largest.
    """
    code, stats = problem.loss.code, problem.stats
    if code == losses.SQUARED:
        largest = stats[:, 0].sum() * (stats[:, 2] / stats[:, 0]).max()
    elif code == losses.DEVIANCE:
        ratios = stats[:, 0] / np.maximum(stats[:, 1], 1e-200)
        largest = np.abs(stats[:, 2]).sum() + stats[:, 1].sum() * ratios.max()
    elif code == losses.TWEEDIE:  # the loss is steepest in the first sum where the mean is least
        means = stats[:, 0] / stats[:, 1]
        steepness = (means[means > 0] ** (1 - problem.loss.power)).sum()
        largest = np.abs(stats[:, 2]).sum() + stats[:, 0].sum() * steepness
    else:  # a loss on the scale of its statistics, such as an impurity or a regret
        largest = np.abs(stats).sum()
    if 10 * problem.tolerance + _EPSILON * largest <= _MOST_DOUBT * problem.scale:
        return ""
    return ROUNDING
