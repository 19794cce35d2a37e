"""One column of a table: what kind it is, how it becomes floats, and how those are printed."""

import datetime
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.cautions import warn
from annealtree.core.thresholds import threshold_between
from annealtree.tables import datetimes
from annealtree.tables.cells import Cells, matches
from annealtree.tables.missing import AMONG_VALUES, NEVER, with_words
from annealtree.tables.spelling import Spelling
from annealtree.tables.type_inference import Options, Reading, count_alike, infer, read_as

Level = str | bool | int | float
KINDS = ("number", "boolean", "category", "ordered", "date", "duration", "empty")
UNSEEN = -1

# Text with more distinct numbers than this is a measurement, not labels such as 2, 4 and "more".
_MOST_NUMERIC_LEVELS = 10
_DATES = (datetime.date, np.datetime64, pd.Period)
_DURATIONS = (datetime.timedelta, np.timedelta64, datetime.time)  # a time of day is since midnight


def as_level(value: Any) -> Level:
    """Return a value as JSON can hold it: text, a boolean or a finite number."""
    if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, _DURATIONS):
        value = value.item()
    if type(value) in (str, bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def format_number(value: float) -> str:
    """Write a number with just the digits that give it back exactly."""
    return repr(float(value) + 0.0).removesuffix(".0")


def listed(values: Sequence[Any], most: int = 5) -> str:
    """Quote the first few values for a message."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(repr(as_level(value)) for value in values[:most]) + more


def check_integers(name: str, values: pd.Series) -> None:
    """Warn if float64 cannot tell some of a column's integers apart."""
    if values.dtype.kind in "iu" and ((values > 2**53) | (values < -(2**53))).any():
        distinct = values.dropna().drop_duplicates()
        _warn_if_merged(name, len(distinct), distinct.astype(np.float64).nunique())


def _warn_if_merged(name: str, n_integers: int, n_floats: int) -> None:
    if n_floats < n_integers:
        warn(
            f"Column {name!r} has integers above 2^53, some of which count as equal. Subtract "
            "its minimum, or declare it categorical with .astype('category').",
        )


@dataclass(frozen=True)
class Column:
    """How one feature is encoded.

    Attributes
    ----------
    name : str
    kind : {"number", "boolean", "category", "ordered", "date", "duration", "empty"}
        Only a category splits into subsets. A boolean is 0 or 1, an ordered category is its
        level's number, and dates and durations are nanoseconds: these split at a threshold.
        An empty column had no value in training, so it is never tested and may later hold anything.
    levels : tuple
        The values behind the numbers 0, 1, ... of a category, ordered or not.
    utc : bool
        Whether dates came with a time zone. They are then compared and printed in UTC.
    spelling : Spelling
        How the training rows were written, if they came as text.
    rare : tuple
        The levels that had too few training rows to get a number. They are encoded as unseen ones
        are, and serve only to spare them a warning. No output but a pickle may hold them.
    rare_share : float
        Roughly, the share of the training rows that had one of those.
    n_settled : int
        How many of the first levels a fit has already kept, so that a refit keeps them too.
    codes : tuple of float
        The numbers, such as -999, that meant missing in the training file and do so in new rows.
    two_values : tuple of float
        (0, 1) or (1, 2), if the model tests a column of numbers that held only those in training.
    """

    name: str
    kind: str = "number"
    levels: tuple[Level, ...] = ()
    utc: bool = False
    spelling: Spelling = field(default=Spelling(), compare=False, repr=False)
    rare: tuple[Level, ...] = field(default=(), compare=False, repr=False)
    rare_share: float = field(default=0.0, compare=False, repr=False)
    n_settled: int = field(default=0, compare=False, repr=False)
    codes: tuple[float, ...] = field(default=(), compare=False, repr=False)
    two_values: tuple[float, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def infer(cls, name: str, values: pd.Series) -> "Column":
        """Decide what a column holds."""
        dtype = values.dtype
        if values.isna().all():
            return cls(name, "empty")
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            return cls(name, "ordered", tuple(dict.fromkeys(map(as_level, dtype.categories))))
        arrow = getattr(dtype, "pyarrow_dtype", None)
        declared = isinstance(dtype, pd.CategoricalDtype) or hasattr(arrow, "ordered")
        if declared and getattr(arrow, "ordered", False):
            return cls.infer(name, values.array.__arrow_array__().to_pandas())
        if not declared and dtype.kind in "iufb":
            check_integers(name, values)
            return cls(name, "boolean" if dtype.kind == "b" else "number")
        codes, distinct = _factorize(name, values)
        if not declared:
            kind, utc, spelling = _kind_of(name, codes, distinct)
            if kind != "category":
                return cls(name, kind, utc=utc, spelling=spelling)
            distinct = _factorize(name, with_words(values, distinct))[1]
        levels = dict.fromkeys(map(as_level, distinct))
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.inferred_type == "string":
            # Words keep the order that they were given, such as that of a file's codes.
            return cls(name, "category", tuple(map(as_level, distinct.sort_values())))
        return cls(name, "category", tuple(sorted(levels, key=lambda v: (isinstance(v, str), v))))

    def encode(self, values: pd.Series, decimal: str | None = None) -> np.ndarray:
        """Return the values as floats, with NaN for the missing ones.

        Text is read as it was in training, unless its own `decimal` mark is known.
        """
        if self.kind == "empty":
            return np.full(len(values), np.nan)
        if self.kind == "number" and values.dtype.kind in "iufb":
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        if self.kind in ("category", "ordered"):
            codes, distinct = _factorize(self.name, with_words(values, self.levels))
            unseen = UNSEEN if self.kind == "category" else np.nan
            places = [unseen if k is None else k for k in self.places_of(distinct)]
            return np.array([*places, np.nan])[codes]
        codes, distinct = _factorize(self.name, values)
        floats, text = np.full(len(distinct) + 1, np.nan), np.zeros(len(distinct), dtype=bool)
        if distinct.dtype.kind not in "Mm":
            text[:] = list(map(_is_text, distinct))
        if text.any():
            floats[:-1][text] = self._encode_text(
                _cells(self.name, distinct[text].tolist()), decimal
            )
        if not text.all():
            floats[:-1][~text] = self._encode_typed(distinct[~text])
        return floats[codes]

    def places_of(self, values: Any) -> list[int | None]:
        """Return the number of each value's level, or None if it has none."""
        given = list(map(as_level, values))
        exact = {level: i for i, level in enumerate(self.levels)}
        places = [exact.get(level) for level in given]
        if None not in places:
            return places
        # A file read afresh may spell the level 1 as "1.0", or the level "02139" as 2139.
        respelled: dict[tuple[bool, str], int | None] = {}
        for i, level in enumerate(self.levels):
            key = isinstance(level, str), _spelling(level)
            respelled[key] = None if key in respelled else i
        return [
            respelled.get((not isinstance(level, str), _spelling(level))) if i is None else i
            for level, i in zip(given, places, strict=True)
        ]

    def _encode_text(self, cells: Cells, decimal: str | None) -> np.ndarray:
        fitted = self.spelling._replace(missing=())
        reading = read_as(cells, Options(decimal), self.kind, fitted)
        self._refuse(cells.distinct(reading.strays))
        if reading.unclear:
            raise ValueError(
                f"Column {self.name!r} was fitted as {self.kind}s, but {reading.unclear}. "
                "Convert it."
            )
        present, found = ~reading.missing, reading.spelling
        if found.unit not in ("", fitted.unit) or (
            found.decimal == "," not in (decimal, fitted.decimal)
        ):
            self._refuse(cells.distinct(present & matches(cells.text, r".*[^\d.].*")))
        if self.kind == "date":
            self._check_zones(reading.zoned[present])
        values = reading.values
        if self.kind in ("date", "duration"):
            values = datetimes.to_nanoseconds(pd.Index(values))
        return np.where(present, values, np.nan)

    def _encode_typed(self, distinct: pd.Index) -> Any:
        native = isinstance(
            distinct, pd.DatetimeIndex if self.kind == "date" else pd.TimedeltaIndex
        )
        if self.kind == "date":
            if not native:
                self._refuse([value for value in distinct if not isinstance(value, _DATES)])
                distinct = pd.Index([_to_date(value) for value in distinct], dtype=object)
            self._check_zones(
                [date.tzinfo is not None for date in distinct[: 1 if native else None]]
            )
            return datetimes.to_nanoseconds(pd.to_datetime(distinct, utc=True))
        if self.kind == "duration":
            if not native:
                self._refuse([value for value in distinct if not isinstance(value, _DURATIONS)])
                distinct = pd.TimedeltaIndex([_to_duration(value) for value in distinct])
            return datetimes.to_nanoseconds(distinct)
        self._refuse([value for value in distinct if not _is_number(value)])
        floats = [_to_float(value) for value in distinct]
        if self.kind == "boolean":
            self._refuse([v for v in floats if v not in (0, 1) and not math.isnan(v)])
        return floats

    def _check_zones(self, zoned: Any) -> None:
        if (np.asarray(zoned) != self.utc).any():
            raise ValueError(
                f"Column {self.name!r} mixes dates with and without a time zone. Give all of "
                "them one, or none, with .dt.tz_localize(), in fit and in predict."
            )

    def _refuse(self, strays: list[Any]) -> None:
        if strays:
            raise ValueError(
                f"Column {self.name!r} was fitted as {self.kind}s, but holds {listed(strays)}. "
                "Convert those values, or make them missing."
            )

    def pick_threshold(self, below: float, above: float) -> float:
        """Return a threshold t that reads well, with `below < t <= above`."""
        below, above = float(below), float(above)
        if self.kind in ("date", "duration"):
            return float(datetimes.roundest(below, above, calendar=self.kind == "date"))
        if self.kind == "ordered":
            return float(math.floor((below + above) / 2) + 1)
        return threshold_between(below, above)

    def format_value(self, value: float) -> str:
        """Write an encoded value as the user would: a level as typed, a date as a date."""
        if math.isnan(value):
            return "missing"
        if self.kind in ("category", "ordered"):
            unnamed = "a rare level" if self.rare_share else "unseen"
            return unnamed if value == UNSEEN else str(self.levels[int(value)])
        if self.kind == "boolean":
            return str(bool(value))
        if self.kind == "date":
            return datetimes.format_date(value) + " UTC" * self.utc
        return datetimes.format_duration(value) if self.kind == "duration" else format_number(value)

    def format_threshold(self, threshold: float) -> str:
        """Write the t of `value < t` exactly. For an ordered category it is a level."""
        whole = self.kind in ("ordered", "boolean")
        return self.format_value(math.ceil(threshold) if whole else threshold)


def _factorize(name: str, values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's place among the distinct values (-1 if missing), and those values."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: make column {name!r} real.")
    try:
        if hasattr(getattr(values.dtype, "pyarrow_dtype", None), "ordered"):
            values = values.astype(object)
        if values.dtype == object:  # pandas 2 would guess at their type, and overflow on 10**400
            codes, distinct = pd.factorize(values.to_numpy())
            return codes, pd.Index(distinct, dtype=object)
        return pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {name!r} holds lists, dicts or the like. Each cell of the X argument must "
            "be a string, a number, a boolean or a date: unpack the column or drop it."
        ) from error


def _spelling(level: Level) -> str:
    """Spell a level so that all ways to write one number agree."""
    text = str(level)
    if len(text) < 40 and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
        return str(Fraction(text))
    return text


def _is_text(value: Any) -> bool:
    return isinstance(value, str | bytes)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, _DURATIONS)


def _to_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _to_date(value: Any) -> pd.Timestamp:
    return value.to_timestamp() if isinstance(value, pd.Period) else pd.Timestamp(value)


def _to_duration(value: Any) -> pd.Timedelta:
    if isinstance(value, datetime.time):
        value = value.replace(tzinfo=None).isoformat()
    return pd.Timedelta(value)


def _cells(name: str, values: list[Any], codes: np.ndarray | None = None) -> Cells:
    plain = (
        _to_date(v) if isinstance(v, _DATES) else as_level(v) if isinstance(v, bytes) else v
        for v in values
    )
    return Cells.of_values(name, list(plain), codes)


def _kind_of(name: str, codes: np.ndarray, distinct: pd.Index) -> tuple[str, bool, Spelling]:
    """Classify a column whose type does not settle it. Say too whether its dates have a zone."""
    if distinct.dtype.kind == "M":
        return "date", getattr(distinct[0], "tzinfo", None) is not None, Spelling()
    values = distinct.tolist()
    for kind, types in (("boolean", bool | np.bool_), ("duration", _DURATIONS), ("date", _DATES)):
        if all(isinstance(value, types) for value in values):
            return kind, kind == "date" and _to_date(values[0]).tzinfo is not None, Spelling()
    if all(map(_is_number, values)):
        whole = [value for value in values if 2**53 < abs(value) < math.inf and value == int(value)]
        _warn_if_merged(name, len(whole), len(set(map(_to_float, whole))))
        return "number", False, Spelling()
    cells = _cells(name, values, codes[codes >= 0])
    reading = infer(cells, Options())
    for doubt in reading.doubts:
        warn(doubt)
    if reading.looks_like:
        _question_category(cells, reading)
    elif reading.kind not in ("category", "empty"):
        if words := cells.distinct(reading.missing & (cells.scope == AMONG_VALUES)):
            warn(
                f"Column {name!r} looks like {reading.kind}s, so {listed(words)} counts as "
                "missing. If it is a level, declare the column with .astype('category').",
            )
        if reading.kind == "number" and matches(cells.text, r"-?\d{16,}").any():
            large = np.abs(reading.values) > 2**53
            _warn_if_merged(name, len(cells.distinct(large)), len(set(reading.values[large])))
    utc = reading.kind == "date" and bool(reading.zoned[~reading.missing][0])
    return reading.kind, utc, reading.spelling


def _question_category(cells: Cells, reading: Reading) -> None:
    """Raise or warn if a column of text is mostly numbers or dates, but cannot be read as such."""
    many = count_alike(cells, reading) > _MOST_NUMERIC_LEVELS
    numeric = reading.looks_like == "numbers"
    fitting = (cells.scope == NEVER) & ~reading.strays
    if not (many or reading.unclear or fitting.sum() > 1):
        return
    fault = reading.unclear or f"it holds {listed(cells.distinct(reading.strays))}"
    message = (
        f"Column {cells.name!r} looks like {reading.looks_like}, but {fault}. Convert it "
        f"{'to numbers' if numeric else 'with pd.to_datetime'}, or declare it categorical with "
        ".astype('category')."
    )
    if many and numeric:
        raise ValueError(message)
    warn(f"{message} It is used as categories.")
