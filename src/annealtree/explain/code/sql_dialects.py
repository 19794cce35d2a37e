"""How each database spells names and values, so that it computes what `predict` does."""

import math
import re
import sys
from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any

from annealtree.tables.column import Column, Level, format_number

_LARGEST = sys.float_info.max
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


def is_text(column: Column) -> bool:
    """Say whether a database holds a column as text. It must, if any level is text."""
    if column.kind not in ("category", "ordered"):
        return False
    return not column.levels or any(isinstance(level, str) for level in column.levels)


def _quoted(text: str, mark: str) -> str:
    if _UNWRITABLE.search(text):
        raise ValueError(f"SQL cannot hold a character of {text!r}. Remove it, and fit again.")
    return mark + text.replace(mark, 2 * mark) + mark


class Dialect(ABC):
    """Standard SQL, as PostgreSQL and DuckDB have it. Every value is NULL where it is missing."""

    name: str
    _quote = '"'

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
        return f"NULLIF(CAST({self.column(column)} AS DOUBLE PRECISION), 'NaN')"

    def value(self, column: Column, compared: Any) -> str:
        """Read a column, to be compared with some levels or a `threshold`."""
        name = self.column(column)
        if is_text(column):
            if len(set(map(str, column.levels))) < len(column.levels):
                raise ValueError(
                    f"Column {column.name!r} has a number and a text that SQL would spell alike. "
                    "Convert it with .astype('string'), and fit again."
                )
            return f"CAST({name} AS TEXT)"  # an enum would refuse a level that it lacks
        if column.kind == "date":
            return self._date(name, column.utc, compared)
        if column.kind == "duration":
            return self._seconds(name)
        if column.kind == "boolean" or (column.levels and set(map(type, column.levels)) == {bool}):
            return self._boolean(column)
        exact = any(isinstance(level, int) and abs(level) >= 2**53 for level in column.levels)
        return name if exact else self.number(column)

    def _boolean(self, column: Column) -> str:
        return self.number(column)

    def _date(self, name: str, utc: bool, compared: datetime | None) -> str:
        return f"CAST({name} AS {'TIMESTAMPTZ' if utc else 'TIMESTAMP'})"

    @abstractmethod
    def _seconds(self, name: str) -> str:
        """Read a duration, or a time of day, in seconds."""

    def threshold(self, threshold: float | datetime | timedelta) -> str:
        """Write what a `value` is compared with."""
        if isinstance(threshold, datetime):
            return self._moment(threshold)
        seconds = threshold.total_seconds() if isinstance(threshold, timedelta) else threshold
        return self._float(seconds)

    def _moment(self, moment: datetime) -> str:
        return f"{'TIMESTAMPTZ' if moment.tzinfo else 'TIMESTAMP'} '{moment}'"

    def fault(self, column: Column) -> str:
        """Return a condition that holds where `predict` would refuse the value, if there is one."""
        if column.kind == "boolean":
            return f"{self._boolean(column)} NOT IN (0, 1)"
        return f"abs({self.number(column)}) = 'Infinity'" * (column.kind == "number")

    def ratio(self, first: str, second: str) -> str:
        """Divide one `number` by another, if that is positive."""
        return f"(CASE WHEN {second} > 0 THEN {first} / {second} END)"

    def weighted_sum(self, first: str, slope: float, second: str) -> str:
        """Add a multiple of one `number` to another."""
        return f"({first} + {self._float(slope)} * {second})"


class DuckDB(Dialect):
    """DuckDB 1.1 or later, whose doubles overflow to infinity."""

    name = "DuckDB"

    def _float(self, value: float) -> str:
        # Without an exponent it is a DECIMAL, which may not convert to the nearest double.
        text = format_number(value)
        return text if "e" in text or (value.is_integer() and abs(value) < 2**53) else f"{text}e0"

    def _seconds(self, name: str) -> str:
        return f"epoch_us({name}) / 1e6"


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

    def _boolean(self, column: Column) -> str:
        # No boolean converts to a double, and a cast to an integer would round 0.5.
        name = f"CAST({self.column(column)} AS TEXT)"
        words = f"CASE {name} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {name} END"
        return f"NULLIF(CAST({words} AS DOUBLE PRECISION), 'NaN')"

    def _seconds(self, name: str) -> str:
        return f"EXTRACT(EPOCH FROM {name})"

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

    def _formula(self, first: str, second: str, cases: dict[str, str], otherwise: str) -> str:
        whens = " ".join(f"WHEN {when} THEN {then}" for when, then in cases.items())
        pair = f"(SELECT {first} AS a, {second} AS b) AS pair"
        return f"(SELECT CASE {whens} ELSE {otherwise} END FROM {pair})"


class SQLite(Dialect):
    """SQLite, where any column may hold any type, dates are ISO text and durations are seconds."""

    name = "SQLite"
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
        return f"CAST({self.column(column)} AS REAL)"

    def _date(self, name: str, utc: bool, compared: datetime | None) -> str:
        # ISO text sorts as time does. The date functions would round it to milliseconds.
        if not utc:
            return f"replace({name}, 'T', ' ')"
        whole = f"datetime(substr({name}, 1, 19) || ltrim(substr({name}, 20), '.0123456789'))"
        finer = compared is not None and compared.microsecond > 0
        return f"({whole} || rtrim(substr({name}, 20), 'Z'))" if finer else whole

    def _moment(self, moment: datetime) -> str:
        # Without its trailing zeros, it sorts before every spelling of the same moment.
        text = str(moment.replace(tzinfo=None))
        text = text.rstrip("0") if moment.microsecond else text.removesuffix(":00")
        return f"'{text.removesuffix(' 00:00')}'"

    def _seconds(self, name: str) -> str:
        clock = f"3600 * substr({name}, 1, 2) + 60 * substr({name}, 4, 2) + substr({name}, 7)"
        return f"round(1e6 * CASE typeof({name}) WHEN 'text' THEN {clock} ELSE {name} END) / 1e6"

    def fault(self, column: Column) -> str:
        """A value of the wrong type would be compared all the same, so it is a fault too."""
        name, digits = self.column(column), "[0-9][0-9]"
        if is_text(column):
            return f"typeof({name}) NOT IN ('text', 'null')" * bool(column.levels)
        if column.kind == "date":
            zone = f"substr({name}, 11) {'NOT ' * column.utc}GLOB '*[-+Z]*'"
            shape = f"{name} NOT GLOB '{digits}{digits}-{digits}-{digits}*'"
            return f"{shape} OR {zone} OR ({name} IS NOT NULL AND julianday({name}) IS NULL)"
        text = f"typeof({name}) IN ('text', 'blob')"
        if column.kind == "duration":
            clock = f"{name} GLOB '{digits}:{digits}*' AND {name} NOT GLOB '*[^0-9:.]*'"
            return f"{text} AND NOT ({clock})"
        if column.kind == "boolean":
            return f"{text} OR {name} NOT IN (0, 1)"
        return f"{text} OR {name} IN (9e999, -9e999)" if column.kind == "number" else text


DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "postgresql": PostgreSQL(), "duckdb": DuckDB()}
