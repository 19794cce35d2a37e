"""The functions that `python.py` copies into an export, to read a row as `tables/column.py` does.

They may use the standard library alone. Each gives None for a missing value.
"""

import math
import re
import struct
from datetime import datetime, time, timedelta
from fractions import Fraction
from typing import Any


def _read(row: Any, name: str) -> Any:
    if name not in row:
        raise KeyError(f"The row has no {name!r}. Give None if its value is missing.")
    value = row[name]
    if hasattr(value, "dtype"):  # a numpy scalar
        kind = value.dtype.kind
        value = (value.astype(f"{kind}8[us]") if kind in "Mm" else value).item()
    try:
        return None if value != value else value  # NaN and NaT differ from themselves
    except TypeError:  # pandas.NA
        return None


def _wrong(name: str, value: Any, kind: str) -> ValueError:
    return ValueError(f"{name!r} must be {kind}, or None if it is missing, not {value!r}.")


def _read_value(row: Any, name: str) -> Any:
    value = _read(row, name)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if not isinstance(value, str):
        return value
    words = (
        r"|\?|\.\.?|-{1,3}|[\u2013\u2014\u2212]|n/?a|n\.[ad]\.|nd|na[nt]|null|<na>|\\n|missing|none|nil"
        r"|unknown|not available|#(n/?a|nv|name\?|(div/0|value|ref|num|null)!)"
    )
    text = value.strip().lower()
    return None if re.fullmatch(words, text) else {"true": True, "false": False}.get(text, value)


def _read_number(row: Any, name: str, point: bool = True) -> float | None:
    value = _read_value(row, name)
    if value is None:
        return None
    if isinstance(value, str) and "." in value and not point:
        raise _wrong(name, value, "a number and not text, since it was fitted with decimal commas")
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.inf
    # float() also takes "1_0", "-nan" and the digits of other scripts.
    if math.isinf(number) or (isinstance(value, str) and re.search(r"[^-+.0-9eE\s]", value)):
        raise _wrong(name, value, "a finite number")
    return None if math.isnan(number) else number


def _read_boolean(row: Any, name: str) -> bool | None:
    number = _read_number(row, name)
    if number not in (None, 0, 1):
        raise _wrong(name, row[name], "True, False, 1 or 0")
    return None if number is None else bool(number)


def _spelling(level: Any) -> str:
    text = str(level)
    numeric = len(text) < 40 and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text)
    return str(Fraction(text)) if numeric else text


def _read_level(row: Any, name: str, levels: tuple[Any, ...]) -> Any:
    value = _read(row, name)
    if isinstance(value, datetime):
        value = str(value).removesuffix(" 00:00:00")
    elif isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    elif value is not None and type(value) not in (str, bool, int, float):
        value = str(value)
    if value is None or value in levels:
        return value
    # A file may spell the level 1 as "1.0", or the level "02139" as 2139.
    spelling, is_text = _spelling(value), isinstance(value, str)
    alike = [v for v in levels if isinstance(v, str) != is_text and _spelling(v) == spelling]
    return alike[0] if len(alike) == 1 else value


def _read_word(row: Any, name: str, levels: tuple[Any, ...], words: dict[str, str]) -> Any:
    # Where annealtree.read_table took a level such as "none" for missing, the NaN still names it.
    bits = struct.pack(">d", row[name]).hex() if isinstance(row.get(name), float) else ""
    return words[bits] if bits in words else _read_level(row, name, levels)


def _read_date(row: Any, name: str, zone: bool) -> datetime | None:
    value = _read_value(row, name)
    text = str(value.to_timestamp() if hasattr(value, "to_timestamp") else value)
    if value is None:
        return None
    iso = re.match(r"\d{4}-\d\d-\d\d([T ]|$)", text)
    try:
        moment = datetime.fromisoformat(text) if iso else None
    except ValueError:
        moment = None
    if moment is None or (moment.tzinfo is not None) != zone:
        raise _wrong(name, value, f"a date {'with' if zone else 'without'} a time zone")
    return moment


def _read_duration(row: Any, name: str) -> timedelta | None:
    value = _read_value(row, name)
    if isinstance(value, str) and re.fullmatch(r"([01]?\d|2[0-3])(:[0-5]\d){1,2}", value.strip()):
        value = time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", value.strip()))
    if isinstance(value, time):
        return datetime.combine(datetime.min, value, tzinfo=None) - datetime.min
    if value is not None and not isinstance(value, timedelta):
        raise _wrong(name, value, "a timedelta or a time of day")
    return value


def _weighted_sum(first: float | None, slope: float, second: float | None) -> float | None:
    return None if first is None or second is None else first + slope * second


def _ratio(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None or second <= 0 else first / second


def _seconds(value: datetime | timedelta | None) -> float | None:
    if isinstance(value, datetime):
        value = (
            value.replace(tzinfo=None) - datetime(1970, 1, 1) - (value.utcoffset() or timedelta())
        )
    return None if value is None else value / timedelta(seconds=1)


def _steps(value: float | None, centre: float, low: float, high: float, unit: float) -> float:
    return 0.0 if value is None else (min(max(value, low), high) - centre) / unit


def _doublings(value: float | None, centre: float, low: float, high: float) -> float:
    return 0.0 if value is None else math.log2(min(max(value, low), high) / centre)


def _as_ratio(log_ratio: float) -> float:
    return math.exp(min(log_ratio, 700))


def _as_chance(log_odds: float) -> float:
    return 1 / (1 + _as_ratio(-log_odds))


def _as_risk(log_hazard: float) -> float:
    return -math.expm1(-_as_ratio(log_hazard))
