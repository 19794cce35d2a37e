"""Thresholds for pairs, at which a reader's decimal arithmetic and float arithmetic agree."""

from decimal import Decimal

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.core.thresholds import shortest_between

_MAX_DECIMALS = 4  # with more, a sum all but never lands on a threshold


def _decimals(values: np.ndarray) -> int | None:
    """Return the decimal places of a column, in float64 or float32, if it has only a few."""
    values = values[~np.isnan(values)].astype(np.float64)
    with np.errstate(over="ignore"):
        for places in range(_MAX_DECIMALS + 1):
            rounded = values.round(places)
            if ((rounded == values) | (rounded.astype(np.float32) == values)).all():
                return places
    return None


def _inexact_step(pair: Pair, X: np.ndarray) -> Decimal | None:
    """Return the step between a sum's possible values, if floats only approximate them."""
    first, second = _decimals(X[:, pair.first]), _decimals(X[:, pair.second])
    if pair.slope is None or first is None or second is None:
        return None
    of_slope = -int(Decimal(repr(pair.slope)).normalize().as_tuple().exponent)
    places = max(first, second + of_slope)
    exact = max(first, second, of_slope) == 0
    return None if exact or places > _MAX_DECIMALS else Decimal(1).scaleb(-places)


def pair_threshold(pair: Pair, X: np.ndarray, below: float, above: float) -> float:
    """Return a short threshold well clear of two neighbouring values of a pair.

    In floats, 1.2 - 0.3 is less than 0.9. So a threshold that a new row's sum could equal is
    lowered by half a step, here to 0.85.
    """
    inset = above / 100 - below / 100
    threshold = shortest_between(below + inset, above - inset)
    step, written = _inexact_step(pair, X), Decimal(repr(threshold))
    if step is None or (written / step) != (written / step).to_integral_value():
        return threshold
    lowered = float(written - step / 2)
    return lowered if lowered > below else threshold
