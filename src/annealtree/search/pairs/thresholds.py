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


def _sum_decimals(pair: Pair, X: np.ndarray) -> int | None:
    """Return the decimal places of a sum, if it has only a few. With 0, floats hold it exactly."""
    first, second = _decimals(X[:, pair.first]), _decimals(X[:, pair.second])
    if pair.slope is None or first is None or second is None:
        return None
    of_slope = max(0, -int(Decimal(repr(pair.slope)).normalize().as_tuple().exponent))
    places = max(first, second + of_slope)
    return places if places <= _MAX_DECIMALS else None


def pair_threshold(pair: Pair, X: np.ndarray, below: float, above: float) -> float:
    """Return a short threshold between two neighbouring values of a pair, clear of rounding.

    In floats, 1.2 - 0.3 is less than 0.9. So a threshold that a new row's sum could equal is
    lowered by half a step, here to 0.85. Whole numbers need no such care.
    """
    places = _sum_decimals(pair, X)
    if places == 0:
        return shortest_between(below, above)
    inset = above / 100 - below / 100
    threshold = shortest_between(below + inset, above - inset)
    if places is None:
        return threshold
    step, written = Decimal(1).scaleb(-places), Decimal(repr(threshold))
    lowered = float(written - step / 2)
    attainable = written / step == (written / step).to_integral_value()
    return lowered if attainable and lowered > below else threshold
