"""Thresholds that are short enough to print in full."""

import math
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np


def shortest_between(below: float, above: float) -> float:
    """Return the roundest decimal t with `below < t <= above`, nearest the middle among equals."""
    # The values as printed, so that 0.1 and 0.2 have their middle at 0.15 exactly.
    middle = (Fraction(repr(float(below))) + Fraction(repr(float(above)))) / 2
    exponent = Decimal(max(abs(below), abs(above))).adjusted() + 1
    for power in range(exponent, exponent - 19, -1):
        step = Fraction(10) ** power
        nearest = math.floor(middle / step + Fraction(1, 2)) * step
        if abs(nearest) <= sys.float_info.max:
            value = float(nearest)
            if below < value <= above:
                return value
    return above


def _guises(value: float) -> tuple[float, ...]:
    """Return a value as it is, as a float32, and as the decimal that a float32 stands for."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return value, float(single), float(str(single)) if float(single) == value else value


def threshold_between(below: float, above: float) -> float:
    """Return a round t with `below < t <= above`, if it can be so in float32 and float64 alike.

    A float32 0.7 lies just under 0.7, so "x < 0.7" would move it to the other side.
    """
    lows, highs = _guises(below), _guises(above)
    low, high = max(lows), min(highs)
    if not low < high:
        return shortest_between(below, above)
    threshold = shortest_between(lows[-1], highs[-1])
    if low < threshold <= high:
        return threshold
    inset = high / 100 - low / 100
    return shortest_between(low + inset, high - inset)
