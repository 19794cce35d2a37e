"""The slopes that a column of numbers may have, in round numbers and natural units."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from annealtree.core.slopes import Slope
from annealtree.core.thresholds import shortest_between
from annealtree.search.request import Request
from annealtree.tables.rare_levels import FEW_LEVELS, FEW_ROWS

Pick = Callable[[float, float], float]  # a round t with below < t <= above
_KNOTS = np.array([0, 0.02, 0.08, 0.25, 0.5, 0.75, 0.92, 0.98, 1])  # where a slope may level off
_FAR = 3.0  # a value is a stray if it lies this many times the middle 80%'s width beyond them
_SLACK = 0.15  # how far rounding may move a knot, as a share of the way to the next
_SKEWED = 3.0  # the ratio of the largest value to the least, from which a logarithm is on offer
# In nanoseconds: from a millisecond to a day, 30 days, a year and ten.
_TIME_UNITS = 1e9 * np.array([1e-3, 1, 60, 3600, 86_400, 2_592_000, 31_557_600, 315_576_000])


def _quantiles(ordered: np.ndarray, shares: np.ndarray | tuple[float, ...]) -> np.ndarray:
    return ordered[np.rint(np.multiply(shares, len(ordered) - 1)).astype(int)]


def _without_strays(ordered: np.ndarray) -> np.ndarray:
    """Return some sorted values without their strays, which are at most 1% at each end."""
    least, low, high, most = _quantiles(ordered, (0.01, 0.1, 0.9, 0.99))
    reach = _FAR * (high - low)
    usual = ordered[(ordered >= min(least, low - reach)) & (ordered <= max(most, high + reach))]
    return usual if usual[0] < usual[-1] else ordered


def _knots(ordered: np.ndarray, kind: str, pick: Pick, codes: bool) -> list[float]:
    """Return some quantiles, rounded. The ends move only inward, so no slope extrapolates.

    An end that few rows share gives way: the range is printed, and the oldest age must not be.
    `codes`, such as stages or small counts, give nobody away, and keep their ends.
    """
    knots = np.unique(_quantiles(ordered, _KNOTS))
    if codes:
        return [_round(pick, knot, knot, kind) for knot in knots]
    few = min(FEW_ROWS, len(ordered) // 2)
    least, low, high, most = ordered[[0, few - 1, -few, -1]]
    knots = np.unique(knots.clip(low, high))
    if not len(gaps := np.diff(knots)):
        return []
    slack = _SLACK * np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))
    spans = np.column_stack([knots - slack, knots + slack])
    spans[0, 0], spans[-1, 1] = (
        min(np.nextafter(least, np.inf), low),
        max(np.nextafter(most, -np.inf), high),
    )
    return [_round(pick, start, end, kind) for start, end in spans]


def _round(pick: Pick, low: float, high: float, kind: str) -> float:
    """Return the roundest value from `low` to `high`, both included."""
    if kind in ("date", "duration"):
        return pick(np.nextafter(low, -np.inf), high)
    if kind != "number":
        return float(np.ceil(low))
    if low == high and float(np.float32(low)) == low:
        return float(str(np.float32(low)))  # the decimal that it stands for
    return shortest_between(np.nextafter(low, -np.inf), high) + 0.0


def _unit(spread: float, kind: str, whole: bool) -> float:
    """Return the largest natural step within a spread."""
    if kind in ("date", "duration"):
        return float(_TIME_UNITS[spread >= _TIME_UNITS].max(initial=1.0))
    power = int(np.floor(np.log10(spread) + 1e-9)) if kind == "number" else 0
    return float(f"1e{max(power, 0) if whole else power}")


def numeric_slopes(
    feature: int, column: np.ndarray, request: Request, rows: np.ndarray | slice = slice(None)
) -> list[Slope]:
    """List the slopes of some `rows`: the straight one, any logarithm, and those that level off."""
    values = column[rows]
    ordered = np.sort(values[~np.isnan(values)]).astype(np.float64)
    if not len(ordered) or not 1e-290 < ordered[-1] / 2 - ordered[0] / 2 < 1e290:
        return []
    ordered, pick = _without_strays(ordered), partial(request.pick_threshold, feature)
    kind = request.kinds[feature] if request.kinds else "number"
    codes = kind == "ordered" or len(np.unique(column[~np.isnan(column)])) <= FEW_LEVELS
    knots, whole = sorted(set(_knots(ordered, kind, pick, codes))), bool((ordered % 1 == 0).all())
    if len(knots) < 2:
        return []
    low, high, width = knots[0], knots[-1], ordered[-1] - ordered[0]
    spread = 2 * width * ((ordered - ordered[0]) / width).std()
    quartiles = _quantiles(ordered, (0.25, 0.5, 0.75))
    slack = np.diff(quartiles).min() / 2
    centre = _round(pick, quartiles[1] - slack, quartiles[1] + slack, kind) if knots[2:] else low

    def between(low: float, high: float) -> Slope:
        unit = _unit(min(spread, high - low), kind, whole)
        return Slope(0, feature, "linear", 0.0, min(max(centre, low), high), unit, low, high)

    slopes = [between(low, high)]
    if kind == "number" and low >= 0 and not codes:
        least = low or knots[1] / 2  # zeros lie one doubling below the small values
        if high >= _SKEWED * least:
            start = max(slopes[0].centre, low or knots[1])  # a value that rows have
            slopes.append(between(least, high)._replace(form="log", centre=start, unit=1.0))
    return slopes + [between(*ends) for ends in combinations(knots, 2) if ends != (low, high)]
