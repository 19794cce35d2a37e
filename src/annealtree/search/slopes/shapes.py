"""The slopes that a column of numbers may have, in round numbers and natural units."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from annealtree.core.slopes import Slope
from annealtree.tables.rare_levels import FEW_LEVELS, FEW_ROWS

Pick = Callable[[float, float], float]  # a round t with below < t <= above
_KNOTS = (0.0, 0.03, 0.2, 0.4, 0.6, 0.8, 0.97, 1.0)  # the quantiles at which a slope may level off
_FAR = 3.0  # a value is a stray if it lies this many times the middle 80%'s width beyond them
_SLACK = 0.15  # how far rounding may move a knot, as a share of the way to the next
_SKEWED = 3.0  # the ratio of the largest value to the least, from which a logarithm is on offer
# In nanoseconds: from a millisecond to a day, 30 days, a year and ten.
_TIME_UNITS = 1e9 * np.array([1e-3, 1, 60, 3600, 86_400, 2_592_000, 31_557_600, 315_576_000])


def _quantiles(ordered: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    return ordered[np.rint(np.multiply(shares, len(ordered) - 1)).astype(int)]


def usual_range(ordered: np.ndarray) -> np.ndarray:
    """Return some sorted values without their strays, which are at most 1% at each end."""
    least, low, high, most = _quantiles(ordered, (0.01, 0.1, 0.9, 0.99))
    reach = _FAR * (high - low)
    usual = ordered[(ordered >= min(least, low - reach)) & (ordered <= max(most, high + reach))]
    return usual if usual[0] < usual[-1] else ordered


def _knots(ordered: np.ndarray, pick: Pick) -> np.ndarray:
    """Return some quantiles. An end that few rows share gives way to a round value near it.

    The range is printed and saved, and the oldest patient's age must not be.
    """
    if np.count_nonzero(np.diff(ordered)) < FEW_LEVELS:  # these are codes or small counts
        return np.unique(_quantiles(ordered, _KNOTS))
    least, low, high, most = ordered[[0, FEW_ROWS - 1, -FEW_ROWS, -1]]
    knots = np.unique(_quantiles(ordered, _KNOTS).clip(low, high))
    knots[0] = pick(least, low) if least < low else low
    knots[-1] = pick(*np.nextafter([high, most], -np.inf)) if high < most else high
    return knots


def round_knots(knots: np.ndarray, pick: Pick) -> list[float]:
    """Round two or more rising values. The ends move only inward, so no slope extrapolates."""
    gaps = np.diff(knots)
    slack = _SLACK * np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))
    # Clearly under the first knot, since `pick` shuns a value that float32 cannot tell from below.
    below = np.nextafter(np.maximum(knots - slack, knots[0] - slack / 100), -np.inf)
    return list(map(pick, below, np.minimum(knots + slack, knots[-1])))


def _unit(ordered: np.ndarray, kind: str) -> float:
    """Return a step of about the values' spread."""
    width = ordered[-1] - ordered[0]
    spread = 2 * width * ((ordered - ordered[0]) / width).std()
    if kind in ("date", "duration"):
        return float(_TIME_UNITS[spread >= _TIME_UNITS].max(initial=1.0))
    whole = (ordered % 1 == 0).all()
    power = 0 if kind == "ordered" else int(np.floor(np.log10(spread)))
    return float(f"1e{max(power, 0) if whole else power}")


def numeric_slopes(feature: int, values: np.ndarray, kind: str, pick: Pick) -> list[Slope]:
    """List a column's slopes: the straight one, then any logarithm, then those that level off."""
    ordered = np.sort(values[~np.isnan(values)]).astype(np.float64)
    if not len(ordered) or not 1e-300 < ordered[-1] / 2 - ordered[0] / 2 < 1e300:
        return []
    ordered = usual_range(ordered)
    if kind in ("ordered", "boolean"):
        knots = np.unique(_quantiles(ordered, _KNOTS)).tolist()
    else:
        knots = round_knots(_knots(ordered, pick), pick)
    low, high, median = knots[0], knots[-1], ordered[len(ordered) // 2]
    centre = min(knots, key=lambda knot: abs(knot - median))
    if np.count_nonzero(np.diff(ordered)) == 1:
        centre = low
    elif kind != "ordered":
        quartiles = np.diff(_quantiles(ordered, (0.25, 0.5, 0.75))).min() / 2
        centre = pick(np.nextafter(median - quartiles, -np.inf), median + quartiles)

    unit = _unit(ordered, kind)

    def between(low: float, high: float) -> Slope:
        return Slope(0, feature, "linear", 0.0, min(max(centre, low), high), unit, low, high)

    slopes = [between(low, high)]
    if kind == "number" and low >= 0 and len(knots) > 2:
        least = low or knots[1] / 2  # zeros lie one doubling below the small values
        if high >= _SKEWED * least:
            slopes.append(between(least, high)._replace(form="log", unit=1.0))
    return slopes + [between(*ends) for ends in combinations(knots, 2) if ends != (low, high)]
