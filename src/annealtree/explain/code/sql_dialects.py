"""How each database spells names and values, so that it computes what `predict` does.

A column may have any type there. Where that leaves a value in doubt, the result is NULL.
"""

import math
import re
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from annealtree.core.slopes import Slope
from annealtree.tables.column import Column, Level, format_number

_LARGEST = sys.float_info.max
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d")
_NOT_A_TIME = -(2**63)  # What DataFrame.to_sql stores for a missing duration.
MICROSECONDS = {"D": 864e8, "h": 36e8, "min": 6e7, "s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


def is_text(column: Column) -> bool:
    """Say whether a database holds a column as text. It must, if any level is text."""
    if column.kind not in ("category", "ordered"):
        return False
    return not column.levels or any(isinstance(level, str) for level in column.levels)


def _decimals(column: Column) -> list[float]:
    """Return the levels that a database may not hold to the last digit."""
    return [v for v in column.levels if isinstance(v, float) and not v.is_integer()]


def _padded(column: Column) -> bool:
    return any(str(level).endswith(" ") for level in column.levels)


def _alone(levels: Iterable[str], key: Callable[[str], Any]) -> list[str]:
    """Return the levels that no other is like, once both are reduced to a key."""
    keys = {level: key(level) for level in levels}
    counts = Counter(keys.values())
    return [level for level in keys if counts[keys[level]] == 1]


def _quoted(text: str, mark: str) -> str:
    if _UNWRITABLE.search(text):
        raise ValueError(f"SQL cannot hold a character of {text!r}. Remove it, and fit again.")
    return mark + text.replace(mark, 2 * mark) + mark


class Dialect(ABC):
    """Standard SQL, as PostgreSQL and DuckDB have it. Every value is NULL where it is missing.

    `units` has, by column name, the unit of each duration that may be stored as a number.
    """

    name: str
    assumed_unit: str | None = None
    _quote = '"'
    _extremes = "LEAST", "GREATEST"
    _exactly = '"C"'  # the collation under which only equal texts are equal

    def __init__(self, units: Mapping[str, str] | None = None) -> None:
        self.units = units or {}

    def fold(self, name: str) -> bytes:
        """Return as much of a column's name as the database heeds."""
        return name.encode(errors="backslashreplace").lower()

    def column(self, column: Column) -> str:
        """Quote a column's name."""
        if not column.name:
            raise ValueError("SQL needs a name for every column. Name '', and fit again.")
        return _quoted(column.name, self._quote)

    def literal(self, value: Level) -> str:
        """Write a level, a result or a number."""
        if isinstance(value, str):
            return _quoted(value, "'")
        return self._float(value) if isinstance(value, float) else str(value).upper()

    def _float(self, value: float) -> str:
        return format_number(value)

    def as_float(self, code: str) -> str:
        """Give the whole expression the type of a double."""
        return f"CAST({code} AS DOUBLE PRECISION)"

    def number(self, column: Column) -> str:
        """Read a column as doubles, whatever type of number it has. NaN would sort last."""
        return self._unless_coded(
            f"NULLIF(CAST({self.column(column)} AS DOUBLE PRECISION), 'NaN')", column
        )

    def _unless_coded(self, number: str, column: Column) -> str:
        for code in column.codes:
            number = f"NULLIF({number}, {self._float(code)})"
        return number

    def value(self, column: Column, compared: Any) -> str:
        """Read a column, to be compared with some levels or a `threshold`."""
        name = self.column(column)
        if is_text(column):
            if len(set(map(str, column.levels))) < len(column.levels):
                raise ValueError(
                    f"Column {column.name!r} has a number and a text that SQL would spell alike. "
                    "Convert it with .astype('string'), and fit again."
                )
            return self._text(column)
        if column.kind == "date":
            return self._date(name, column.utc, compared)
        if column.kind == "duration":
            return self._seconds(name, self.units.get(column.name, self.assumed_unit))
        if column.kind == "boolean" or (column.levels and set(map(type, column.levels)) == {bool}):
            return self._boolean(column)
        if any(isinstance(level, int) and abs(level) >= 2**53 for level in column.levels):
            return self._exact_integer(name)
        with np.errstate(over="ignore"):
            single = all(float(np.float32(level)) == level for level in _decimals(column))
        return self.number(column) if single else self._as_printed(column)

    def _text(self, column: Column) -> str:
        # An enum would refuse a level that it lacks, and a collation may ignore case or spaces.
        return f"(CAST({self.column(column)} AS TEXT) COLLATE {self._exactly})"

    def _exact_integer(self, name: str) -> str:
        return f"CAST({name} AS DECIMAL(38, 9))"

    def _as_printed(self, column: Column) -> str:
        """Read a REAL's 0.1 as 0.1, and not as 0.100000001."""
        return f"NULLIF(CAST(CAST({self.column(column)} AS TEXT) AS DOUBLE PRECISION), 'NaN')"

    def among(self, value: str, levels: Iterable[Level]) -> str:
        """Test whether a value is one of some levels."""
        listing = ", ".join(map(self.literal, levels))
        return f"{value} IN ({listing})" if listing else f"{value} <> {value}"

    def _boolean(self, column: Column) -> str:
        # Not every boolean converts to a double, and a cast to an integer would round 0.5.
        name = f"CAST({self.column(column)} AS TEXT)"
        words = f"CASE {name} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {name} END"
        return f"NULLIF(CAST({words} AS DOUBLE PRECISION), 'NaN')"

    def _date(self, name: str, utc: bool, compared: datetime | None) -> str:
        return f"CAST({name} AS {'TIMESTAMPTZ' if utc else 'TIMESTAMP'})"

    @abstractmethod
    def _seconds(self, name: str, unit: str | None) -> str:
        """Read a duration, or a time of day, in seconds. With a `unit`, it may be a number."""

    def _count_in_seconds(self, count: str, unit: str) -> str:
        count = f"NULLIF({count}, {_NOT_A_TIME})"
        if unit == "ns":  # Rounding would carry it over a threshold, which is whole microseconds.
            return f"{count} / 1e9"
        return f"round({count} * {self._float(MICROSECONDS[unit])}) / 1e6"

    def threshold(self, threshold: float | datetime | timedelta) -> str:
        """Write what a `value` is compared with."""
        if isinstance(threshold, datetime):
            return self._moment(threshold)
        seconds = threshold.total_seconds() if isinstance(threshold, timedelta) else threshold
        return self._float(seconds)

    def _moment(self, moment: datetime) -> str:
        return f"{'TIMESTAMPTZ' if moment.tzinfo else 'TIMESTAMP'} '{moment}'"

    def faults(self, column: Column) -> Iterator[str]:
        """Yield the conditions under which `predict` would refuse a value, or read it otherwise."""
        yield from self._type_faults(column)
        value = self.value(column, None) if column.levels else ""
        if not is_text(column):
            near = [
                f"abs({value} - ({self._float(level)})) < {self._float(abs(level) * 1e-6)}"
                for level in _decimals(column)
            ]
            if near:  # Fewer digits were kept, here or in the training rows.
                yield f"NOT {self.among(value, column.levels)} AND ({' OR '.join(near)})"
        elif any(not isinstance(level, str) or _TIME.match(level) for level in column.levels):
            # A number or a time has many spellings as text.
            known = self.among(value, map(str, column.levels))
            yield f"ltrim({value}, '-0123456789') <> {value} AND NOT {known}"

    def _type_faults(self, column: Column) -> Iterator[str]:
        name, levels = self.column(column), list(map(str, column.levels))
        if column.kind == "boolean":
            yield f"{self._boolean(column)} NOT IN (0, 1)"
        elif column.kind == "number":
            yield f"abs({self.number(column)}) = 'Infinity'"
        elif column.kind == "date":  # A cast would go by the session's time zone and date order.
            zone = " ?(Z|[-+][0-9:]+)" * column.utc
            shape = f"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([ T][0-9:.]+{zone}){'?' * (not zone)}"
            yield self._other_than_date(name, column.utc, shape)
        elif column.kind == "duration":  # Each database and driver has its own month and year.
            yield self._has_months(name, column.name in self.units)
        elif is_text(column):
            numbers = list(filter(_NUMBER.fullmatch, levels))
            if numbers or {"True", "False"}.intersection(levels):  # 2139 may have been "02139".
                known = self.among(self._text(column), _alone(numbers, Fraction))
                yield f"{self._is_number(name)} AND NOT {known}"

    def _other_than_date(self, name: str, utc: bool, shape: str) -> str:
        return f"CAST({name} AS TEXT) !~ '^{shape}$'"

    def _has_months(self, name: str, counted: bool) -> str:
        return f"CAST({name} AS TEXT) ~ '.*(year|mon).*'"

    def _is_number(self, name: str) -> str:
        return f"typeof({name}) !~ 'VARCHAR|ENUM.*'"

    def ratio(self, first: str, second: str) -> str:
        """Divide one `number` by another, if that is positive."""
        return f"(CASE WHEN {second} > 0 THEN {first} / {second} END)"

    def weighted_sum(self, first: str, slope: float, second: str) -> str:
        """Add a multiple of one `number` to another."""
        return f"({first} + {self._float(slope)} * {second})"

    def measured(self, column: Column) -> str:
        """Read a column that a slope measures: times in seconds, and dates from 1970."""
        return self._since_1970(column) if column.kind == "date" else self.value(column, None)

    def _since_1970(self, column: Column) -> str:
        return f"EXTRACT(EPOCH FROM {self.value(column, None)})"

    def held(self, value: str, low: float, high: float) -> str:
        """Keep a number that is not NULL within a range."""
        least, greatest = self._extremes
        return self.as_float(
            f"{least}({greatest}({value}, {self._float(low)}), {self._float(high)})"
        )

    def steps(self, value: str, slope: Slope) -> str:
        """Count the steps that a value takes along a slope."""
        held, centre = self.held(value, slope.low, slope.high), self._float(slope.centre)
        if slope.form == "log":
            return f"(ln({held} / {centre}) / {self._float(math.log(2))})"
        return self._in_units(f"{held} - {centre}", self._float(slope.unit))

    def _in_units(self, distance: str, unit: str) -> str:
        return f"(({distance}) / {unit})"


class DuckDB(Dialect):
    """DuckDB 1.1 or later, whose doubles overflow to infinity."""

    name = "DuckDB"

    def _float(self, value: float) -> str:
        # Without an exponent it is a DECIMAL, which may not convert to the nearest double.
        text = format_number(value)
        return text if "e" in text or (value.is_integer() and abs(value) < 2**53) else f"{text}e0"

    def _seconds(self, name: str, unit: str | None) -> str:
        if unit is None:
            return f"epoch_us({name}) / 1e6"
        count = f"TRY_CAST({name} AS DOUBLE)"
        span = f"epoch_us(CAST(CAST({name} AS TEXT) AS INTERVAL)) / 1e6"
        counted = self._count_in_seconds(f"NULLIF({count}, 'NaN')", unit)
        return f"(CASE WHEN {count} IS NULL THEN {span} ELSE {counted} END)"


class PostgreSQL(Dialect):
    """PostgreSQL. Overflow or underflow would stop the query, so formulas look out for both."""

    name = "PostgreSQL"

    def fold(self, name: str) -> bytes:
        """It heeds the case of a quoted name, but only 63 bytes."""
        return name.encode(errors="backslashreplace")[:63].decode(errors="ignore").encode()

    def literal(self, value: Level) -> str:
        """A backslash in E'' means the same under any setting of the server."""
        if isinstance(value, str) and "\\" in value:
            return "E" + _quoted(value.replace("\\", "\\\\"), "'")
        return super().literal(value)

    def _text(self, column: Column) -> str:
        """CHAR(n) pads its values, as a client sees them, but a cast takes the spaces off again."""
        if not _padded(column):
            return super()._text(column)
        name = self.column(column)
        return f"(CASE WHEN {name} IS NOT NULL THEN concat({name}) END COLLATE {self._exactly})"

    def _type_faults(self, column: Column) -> Iterator[str]:
        yield from super()._type_faults(column)
        if _padded(column):  # Padding may have made one level of two, or another of one.
            shown, bare = self._text(column), super()._text(column)
            levels = {str(level): str(level).rstrip(" ") for level in column.levels}
            sure = self.among(shown, _alone(levels, levels.get))
            alike = self.among(bare, dict.fromkeys(levels.values()))
            yield f"{shown} <> {bare} AND {alike} AND NOT {sure}"

    def _other_than_date(self, name: str, utc: bool, shape: str) -> str:
        types = "'timestamptz'::regtype" if utc else "'date'::regtype, 'timestamp'::regtype"
        return (
            f"pg_typeof({name}) NOT IN ({types}) AND {super()._other_than_date(name, utc, shape)}"
        )

    def _is_number(self, name: str) -> str:
        return f"jsonb_typeof(to_jsonb({name})) <> 'string'"

    def _span(self, name: str, counted: bool) -> str:
        """Read an interval or a time, and nothing else. A number's text would pass for seconds."""
        if not counted:
            return f"CAST({name} AS INTERVAL)"
        return (
            f"CAST(CASE WHEN NOT {self._is_number(name)} THEN CAST({name} AS TEXT) END AS INTERVAL)"
        )

    def _has_months(self, name: str, counted: bool) -> str:
        return f"date_trunc('month', {self._span(name, counted)}) <> INTERVAL '0'"

    def _seconds(self, name: str, unit: str | None) -> str:
        span = f"EXTRACT(EPOCH FROM {self._span(name, unit is not None)})"
        if unit is None:
            return span
        counted = self._count_in_seconds(f"CAST(CAST({name} AS TEXT) AS NUMERIC)", unit)
        return f"(CASE WHEN {self._is_number(name)} THEN {counted} ELSE {span} END)"

    def ratio(self, first: str, second: str) -> str:
        """Divide. A quotient of 2^-1075 or less rounds to 0."""
        cases = {
            "a IS NULL OR b IS NULL OR b <= 0": "NULL",
            f"abs(a) > {_LARGEST} * LEAST(b, 1)": f"sign(a) * {_LARGEST}",
            f"LEAST(abs(a), 1) * {2.0**1023} <= GREATEST(b, 1) * {2.0**-52}": "0",
        }
        return self._formula(first, second, cases, "a / b")

    def weighted_sum(self, first: str, slope: float, second: str) -> str:
        """Add. Halving is exact, so the halves show whether the sum would overflow."""
        term, size = f"{self._float(slope)} * b", abs(slope)
        cases = {"a IS NULL OR b IS NULL": "NULL"}
        if size > 1:
            most = math.nextafter(_LARGEST / size, math.inf)
            while math.isinf(most * size):
                most = math.nextafter(most, 0)
            cases[f"abs(b) > {most}"] = f"sign(b) * {math.copysign(_LARGEST, slope)}"
        elif size <= 0.5:
            least = math.nextafter(float(Fraction(1, 2**1075) / Fraction(size)), 0)
            while not least * size:
                least = math.nextafter(least, math.inf)
            cases[f"abs(b) < {least}"] = "a"
        cases[f"LEAST(abs(a), abs({term})) < 1"] = f"a + {term}"
        cases[f"abs(a / 2 + {term} / 2) > {_LARGEST / 2}"] = f"sign(a) * {_LARGEST}"
        return self._formula(first, second, cases, f"a + {term}")

    def _in_units(self, distance: str, unit: str) -> str:
        """Adding one unit absorbs a distance so small that its quotient would underflow."""
        return f"(({distance} + {unit}) / {unit} - 1)"

    def _formula(self, first: str, second: str, cases: dict[str, str], otherwise: str) -> str:
        whens = " ".join(f"WHEN {when} THEN {then}" for when, then in cases.items())
        pair = f"(SELECT {first} AS a, {second} AS b) AS pair"
        return f"(SELECT CASE {whens} ELSE {otherwise} END FROM {pair})"


class SQLite(Dialect):
    """SQLite, where any column may hold any type, dates are ISO text and durations are numbers."""

    name = "SQLite"
    assumed_unit = "s"
    _exactly = "BINARY"
    _extremes = "min", "max"
    _quote = "`"  # in double quotes, a column that does not exist would silently become text

    def literal(self, value: Level) -> str:
        """TRUE would mean a column of that name, if there were one."""
        return super().literal(int(value) if isinstance(value, bool) else value)

    def _float(self, value: float) -> str:
        # SQLite can misread a tiny number, or one that lies almost midway between two doubles.
        if 0 < abs(value) < 1e-280:
            return f"({self._float(value * 2.0**200)} * {self._float(2.0**-200)})"
        text = format_number(value)
        error = abs(Fraction(text) - Fraction(value)) / Fraction(math.ulp(value))
        return text if error < 0.49 and (error == 0 or abs(value) < 2**53) else f"{value:.17e}"

    def as_float(self, code: str) -> str:
        """Its doubles are called REAL."""
        return f"CAST({code} AS REAL)"

    def number(self, column: Column) -> str:
        """It stores NaN as NULL."""
        return self._unless_coded(f"CAST({self.column(column)} AS REAL)", column)

    _boolean = _as_printed = number

    def _exact_integer(self, name: str) -> str:
        return f"CAST({name} AS NUMERIC)"

    def _date(self, name: str, utc: bool, compared: datetime | None) -> str:
        # ISO text sorts as time does. The date functions would round it to milliseconds.
        if not utc:
            return f"replace({name}, 'T', ' ')"
        whole = f"datetime(substr({name}, 1, 19) || ltrim(substr({name}, 20), '.0123456789'))"
        finer = compared is not None and compared.microsecond > 0
        return f"({whole} || rtrim(substr({name}, 20), 'Z'))" if finer else whole

    def _since_1970(self, column: Column) -> str:
        name = self.column(column)
        whole = f"round((julianday({self._date(name, True, None)}) - 2440587.5) * 86400)"
        return f"({whole} + CAST('0' || substr({name}, 20) AS REAL))"

    def _moment(self, moment: datetime) -> str:
        # Without its trailing zeros, it sorts before every spelling of the same moment.
        text = str(moment.replace(tzinfo=None))
        text = text.rstrip("0") if moment.microsecond else text.removesuffix(":00")
        return f"'{text.removesuffix(' 00:00')}'"

    def _seconds(self, name: str, unit: str | None) -> str:
        clock = f"3600 * substr({name}, 1, 2) + 60 * substr({name}, 4, 2) + substr({name}, 7)"
        text, count = self._count_in_seconds(clock, "s"), self._count_in_seconds(name, str(unit))
        return f"(CASE typeof({name}) WHEN 'text' THEN {text} ELSE {count} END)"

    def _type_faults(self, column: Column) -> Iterator[str]:
        """A value of the wrong type would be compared all the same, so it is a fault too."""
        name, digits = self.column(column), "[0-9][0-9]"
        text = f"typeof({name}) IN ('text', 'blob')"
        if is_text(column):
            yield f"typeof({name}) NOT IN ('text', 'null')"
        elif column.kind == "date":
            zone = f"substr({name}, 11) {'NOT ' * column.utc}GLOB '*[-+Z]*'"
            shape = f"{name} NOT GLOB '{digits}{digits}-{digits}-{digits}*'"
            yield f"{shape} OR {zone} OR ({name} IS NOT NULL AND julianday({name}) IS NULL)"
        elif column.kind == "duration":
            clock = f"{name} GLOB '{digits}:{digits}*' AND {name} NOT GLOB '*[^0-9:.]*'"
            yield f"{text} AND NOT ({clock})"
        elif column.kind == "boolean":
            yield f"{text} OR {name} NOT IN (0, 1)"
        elif column.kind == "number":
            yield f"{text} OR {name} IN (9e999, -9e999)"
        else:  # DataFrame.to_sql stores any categorical as text. A word differs from its cast.
            yield f"{name} <> CAST({name} AS NUMERIC)"


DIALECTS: dict[str, type[Dialect]] = {"sqlite": SQLite, "postgresql": PostgreSQL, "duckdb": DuckDB}
