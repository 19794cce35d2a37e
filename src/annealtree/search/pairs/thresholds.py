"""Thresholds for pairs, at which a reader's decimal arithmetic and float arithmetic agree."""

from decimal import Decimal

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.core.thresholds import shortest_between

_MAX_DECIMALS = 4  # with more, a sum all but never lands on a threshold
_MAX_TIES = 200_000  # that are worth checking one by one
_EXACT = 2.0**53


def _decimals(values: np.ndarray) -> int | None:
    """Return the decimal places of a column, in float64 or float32, if it has only a few."""
    values = values[~np.isnan(values)].astype(np.float64)
    with np.errstate(over="ignore"):
        for places in range(_MAX_DECIMALS + 1):
            rounded = values.round(places)
            if ((rounded == values) | (rounded.astype(np.float32) == values)).all():
                return places
    return None


def _ties_hold(
    pair: Pair, X: np.ndarray, decimals: tuple[int, int], places: int, threshold: float
) -> bool:
    """Say whether floats reach a threshold wherever decimals in the columns' ranges add up to it.

    The sum has `places` decimals, so it is worked out exactly in whole steps of that size.
    """
    assert pair.slope is not None
    first, second = (X[~np.isnan(X[:, j]), j].astype(np.float64) for j in pair[:2])
    low, high = (float(end) * 10.0 ** decimals[1] for end in (second.min(), second.max()))
    slope = pair.slope * 10.0 ** (places - decimals[1])
    reach = abs(slope) * max(-low, high) + abs(threshold) * 10.0**places
    if not (high - low < _MAX_TIES and reach < _EXACT):
        return False
    of_second = np.arange(round(low), round(high) + 1.0)
    of_first = round(threshold * 10.0**places) - round(slope) * of_second
    ties = np.array([of_first / 10.0**places, of_second / 10.0 ** decimals[1]])
    possible = of_first % 10.0 ** (places - decimals[0]) == 0
    ties = ties[:, possible & (ties[0] >= first.min() - 1) & (ties[0] <= first.max() + 1)]
    for held, column, n_decimals in zip(ties, (first, second), decimals, strict=True):
        if (column.round(n_decimals) != column).any():  # the column came as float32
            held[:] = held.astype(np.float32)
    return bool((pair.combine(*ties) >= threshold).all())


def pair_threshold(pair: Pair, X: np.ndarray, below: float, above: float) -> float:
    """Return a short threshold between two neighbouring values of a pair, clear of rounding.

    In floats, 1.2 - 0.3 is less than 0.9. So a threshold that a new row's sum could miss in that
    way is lowered by half a step, here to 0.85.
    """
    inset = above / 100 - below / 100
    threshold = shortest_between(below + inset, above - inset)
    first, second = _decimals(X[:, pair.first]), _decimals(X[:, pair.second])
    if pair.slope is None and first == second == 0:  # a tie then rounds just as the threshold does
        return shortest_between(below, above)
    if pair.slope is None or first is None or second is None:
        return threshold
    of_slope = max(0, -int(Decimal(repr(pair.slope)).normalize().as_tuple().exponent))
    places = max(first, second + of_slope)
    if places == 0:  # floats hold whole numbers exactly
        return shortest_between(below, above)
    step, written = Decimal(1).scaleb(-places), Decimal(repr(threshold))
    attainable = places <= _MAX_DECIMALS and written / step == (written / step).to_integral_value()
    if not attainable or _ties_hold(pair, X, (first, second), places, threshold):
        return threshold
    lowered = float(written - step / 2)
    return lowered if lowered > below else threshold
