"""The leaf losses, and the row statistics that each one reads. `leaf_loss` has their formulas.

A leaf loss is a function of the summed statistics of the leaf's rows. It is a total over those
rows, not a mean, and is at least 0. Below, w is a row's weight.

==============  ===========================================================================
GINI            weight per class
ENTROPY         weight per class; the logarithm's base is the number of classes
ERROR           weight per class
SQUARED         w, w y, w y^2
DEVIANCE        w count, w exposure, w count log(count / exposure): half of Poisson's deviance
TWEEDIE         w y, w, -w box_cox(y, 2 - power) / (power - 1): half of Tweedie's deviance
REGRET          w regret per treatment
GUARDED_REGRET  w regret per treatment, then 1 under the treatment that the row received
==============  ===========================================================================
"""

from typing import NamedTuple

GINI, ENTROPY, ERROR, SQUARED, DEVIANCE, REGRET, GUARDED_REGRET, TWEEDIE = range(8)
CLASS_LOSSES = (GINI, ENTROPY, ERROR)
RATE_LOSSES = (DEVIANCE, TWEEDIE)  # a leaf predicts its first sum over its second
TINY = 1e-300


class Loss(NamedTuple):
    """A leaf loss."""

    code: int
    # For GUARDED_REGRET: how many rows of a leaf must have received what it prescribes, and the
    # loss of a leaf that may prescribe nothing, which is worse than that of any tree.
    min_count: float = 0.0
    forbidden: float = 0.0
    # For classes: a promise that each row's weight is in one class, which allows faster scans.
    one_hot: bool = False
    # For rates: the variance grows as this power of the mean. TWEEDIE's is above 1, and at most 2.
    power: float = 1.0
