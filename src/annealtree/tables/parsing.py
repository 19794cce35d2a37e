"""Numbers, dates and times as people write them. What a function cannot read becomes NaN or NaT."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealtree.tables.cells import flags, matches

GAPS = " '\u2019\u2009\u202f"
SIGNS = "%$€£¥₹"
_LONG = 1000
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_CLOCK = r"(?P<h>\d+):(?P<min>[0-5]\d)(?::(?P<s>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
_TIME = rf"(?:(?:[T:]|,? +){_CLOCK} ?(?:(?P<utc>Z|UTC)|(?P<zh>[-+]\d\d?):?(?P<zmin>\d\d)?)?)?"
_DATES = (
    r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    r"(?P<either>\d\d?)[-/.](?P<m>\d\d?)[-/.](?P<y>\d{4})",
    r"(?P<either>\d\d?)/(?P<m>\d\d?)/(?P<y>\d\d)",
    rf"(?P<d>\d\d?)[-/ ]?(?P<m>{MONTH})[-/ ]?(?P<y>\d{{4}}|\d\d)",
    rf"(?P<m>{MONTH})\.? (?P<d>\d\d?),? (?P<y>\d{{4}})",
)


def _number_pattern(decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{GAPS}][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+\u2212]?(?:{digits}(?:[eE][-+\u2212]?[0-9]+)?|(?i:inf|infinity))"


NUMBER = {decimal: _number_pattern(decimal) for decimal in ".,"}


def is_number(cell: str) -> bool:
    """Say whether a cell is a number, under either decimal mark."""
    return cell[-1:].isdigit() and any(re.fullmatch(form, cell) for form in NUMBER.values())


def _floats(text: pa.Array, chosen: np.ndarray) -> np.ndarray:
    # Arrow rounds correctly, so a saved double comes back bit for bit.
    values = np.full(len(text), np.nan)
    values[chosen] = (text if chosen.all() else text.filter(chosen)).cast(pa.float64())
    return values


def plain_numbers(text: pa.Array, chosen: np.ndarray) -> np.ndarray | None:
    """Read the chosen values, if all are written as a program would. This is the fast way."""
    with suppress(pa.ArrowInvalid):
        if len(text) > _LONG:  # A cast that fails still goes through every value.
            _floats(text[:20], chosen[:20])
        values = _floats(text, chosen)
        return None if np.isnan(values[chosen]).any() else values
    return None


def digits(text: pa.Array, decimal: str) -> pa.Array:
    """Rewrite numbers as a program would."""
    text = pc.replace_substring_regex(text, f"[{',' if decimal == '.' else '.'}{GAPS}]", "")
    return pc.replace_substring(pc.replace_substring(text, decimal, "."), "\u2212", "-")


def numbers(text: pa.Array, decimal: str) -> np.ndarray:
    """Read numbers that have this decimal mark, and perhaps the other between thousands."""
    fits, values = matches(text, NUMBER[decimal]), np.full(len(text), np.nan)
    values[fits] = digits(text.filter(fits), decimal).cast(pa.float64())
    return values


def without_sign(text: pa.Array, sign: str) -> pa.Array:
    """Take a currency or per cent sign off either end."""
    return pc.replace_substring_regex(text, f"^([-+\u2212]?)[{sign}] ?| ?[{sign}]$", r"\1")


def _fields(text: pa.Array, pattern: str) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """Return the places of the values that match, and their named groups."""
    at = np.flatnonzero(matches(text, f"(?i){pattern}"))
    found = pc.extract_regex(text.take(at), f"(?i)^{pattern}$")
    return at, {field.name: found.field(field.name) for field in found.type}


def _given(field: pa.Array) -> np.ndarray:
    return flags(pc.not_equal(field, ""))


def _value(field: pa.Array) -> np.ndarray:
    return np.nan_to_num(_floats(field, _given(field)))


def _clock(fields: dict[str, pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """Return the hours, and the seconds past the hour."""
    hours, half = _value(fields["h"]), pc.ascii_lower(fields["half"])
    twelve = np.where(hours > 12, np.nan, hours % 12 + 12 * flags(pc.equal(half, "pm")))
    seconds = 60 * _value(fields["min"]) + _value(pc.replace_substring(fields["s"], ",", "."))
    return np.where(_given(half), twelve, hours), seconds


def _span(whole: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Add up seconds exactly: to the microsecond, or the nanosecond if the text was that fine."""
    nanoseconds = np.rint(seconds * 1e9).astype(np.int64)
    fine = (nanoseconds % 1000).any() and not (np.abs(whole) > 9e9).any()
    span = whole.astype("m8[s]") + (nanoseconds // 1000).astype("m8[us]")
    return span + (nanoseconds % 1000).astype("m8[ns]") if fine else span


def times(text: pa.Array) -> np.ndarray:
    """Read times of day, and durations such as "36:15:00" or "2 days 08:30:00"."""
    at, fields = _fields(text, rf"(?:(?P<days>-?\d{{1,6}}) days?,? \+?)?{_CLOCK}")
    hours, seconds = _clock(fields)
    hours[hours > np.where(_given(fields["s"]), 1e7, 24)] = np.nan  # 45:30 may be minutes.
    whole, rest = np.full(len(text), np.nan), np.zeros(len(text))
    whole[at], rest[at] = 86_400 * _value(fields["days"]) + 3600 * hours, seconds
    return _span(whole, rest)


class Dates(NamedTuple):
    """Values as dates, in UTC where `zoned`. The orders differ only for the like of 1/2/2024."""

    day_first: np.ndarray
    month_first: np.ndarray
    zoned: np.ndarray
    short_year: np.ndarray


def _days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    start = (12 * (year - 1970) + month - 1).astype(np.int64).astype("M8[M]")
    days = start.astype("M8[D]") + (day - 1).astype(np.int64)
    real = (year >= 1) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == start)
    return np.where(real, days.astype(np.int64), np.nan)


def dates(text: pa.Array, chosen: np.ndarray) -> Dates:
    """Read dates, with or without a time. pandas would take seconds for every 100,000."""
    zoned, short = np.zeros((2, len(text)), dtype=bool)
    with suppress(pa.ArrowInvalid):  # ISO dates with no zone, the usual kind, are Arrow's to read.
        iso = pc.if_else(chosen, text, None)
        iso[:20].cast(pa.timestamp("us"))
        values = flags(iso.cast(pa.timestamp("us")))
        return Dates(values, values, zoned, short)
    whole, rest = np.full((2, len(text)), np.nan), np.zeros(len(text))
    for form in _DATES:
        at, fields = _fields(text, form + _TIME)
        if not len(at):
            continue
        year, month = _value(fields["y"]), fields["m"]
        short[at] = flags(pc.equal(pc.binary_length(fields["y"]), 2))
        earliest = date.today().year - 50
        year = np.where(short[at], earliest + (year - earliest) % 100, year)
        if MONTH in form:
            name = pc.ascii_lower(pc.utf8_slice_codeunits(month, 0, 3))
            month = flags(pc.index_in(name, pa.array(_MONTHS))) + 1
        else:
            month = _value(month)
        day = _value(fields.get("either", fields.get("d")))
        days = _days(year, month, day)
        swapped = _days(year, day, month) if "either" in fields else days
        hours, rest[at] = _clock(fields)
        hours[hours > 23] = np.nan
        behind = flags(pc.starts_with(fields["zh"], "-"))
        offset = 3600 * _value(fields["zh"]) + np.where(behind, -60, 60) * _value(fields["zmin"])
        zoned[at] = _given(fields["utc"]) | _given(fields["zh"])
        whole[:, at] = 86_400 * np.array([days, swapped]) + 3600 * hours - offset
    day_first, month_first = np.datetime64(0, "s") + _span(whole, rest)
    return Dates(day_first, month_first, zoned, short)
