"""Dates and durations as nanoseconds in a float, and round thresholds between two of them."""

import math

import numpy as np
import pandas as pd

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_UNITS = {"d": _DAY, "h": 3600 * _SECOND, "min": 60 * _SECOND, "s": _SECOND}
_UNITS |= {"ms": 10**6, "us": 10**3, "ns": 1}


def to_nanoseconds(values: pd.DatetimeIndex | pd.TimedeltaIndex) -> np.ndarray:
    """Return durations, or the time since 1970 (in UTC, if there is a zone). NaT becomes NaN."""
    return np.where(values.isna(), np.nan, values.asi8.astype(np.float64) * _UNITS[values.unit])


def roundest(below: float, above: float, calendar: bool) -> int:
    """Return the roundest time t with `below < float(t) <= above`, near the middle among equals.

    With `calendar`, the start of a year is rounder than that of a month, and that than a day's.
    """
    middle = (math.floor(below) + math.floor(above)) // 2
    if calendar:
        for unit in "YM":
            start = np.datetime64(middle // _DAY, "D").astype(f"M8[{unit}]")
            days = (start + np.arange(2)).astype("M8[D]").astype(np.int64).tolist()
            for time in sorted((day * _DAY for day in days), key=lambda t: abs(t - middle)):
                if below < float(time) <= above:
                    return time
    longer = [] if calendar else [1000 * _DAY, 100 * _DAY, 10 * _DAY]
    for step in [*longer, *_UNITS.values()]:
        start = middle // step * step
        for time in sorted((start, start + step), key=lambda t: abs(t - middle)):
            if below < float(time) <= above:
                return time
    return math.floor(above)


def round_time(value: float) -> int:
    # A float holds today's date to 256 ns, so recover the round time that it stands for.
    return roundest(math.nextafter(value, -math.inf), value, calendar=False)


def format_date(value: float) -> str:
    """Write a date in ISO order, with the time of day only as far as it is needed."""
    days, rest = divmod(round_time(value), _DAY)
    text = str(np.datetime64(days, "D"))
    if rest:
        clock = np.datetime_as_string(np.datetime64(rest, "ns"), unit="auto")
        text += " " + str(clock).partition("T")[2]
    return text


def format_duration(value: float) -> str:
    """Write a duration such as "3 days 12 h", which `pandas.Timedelta` reads back."""
    time = round_time(value)
    rest, parts = abs(time), []
    for unit, length in _UNITS.items():
        count, rest = divmod(rest, length)
        if count:
            parts.append(f"{count} {unit if unit != 'd' else 'day' if count == 1 else 'days'}")
    return "-" * (time < 0) + (" ".join(parts) or "0 days")
