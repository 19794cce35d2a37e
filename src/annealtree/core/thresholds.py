"""Thresholds that are short enough to print in full."""

import math
import sys
from decimal import Decimal
from fractions import Fraction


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
