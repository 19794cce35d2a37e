"""One column of a table: what kind it is, how it becomes floats, and how those are printed."""

import datetime
import math
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import filterfalse, islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.thresholds import shortest_between
from annealtree.tables import datetimes
from annealtree.tables.type_inference import MONTH

Level = str | bool | int | float
KINDS = ("number", "boolean", "category", "ordered", "date", "duration", "empty")
UNSEEN = -1

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)|nan|", re.IGNORECASE)
# Numbers as people format them: decimal commas, grouped digits, currency and per cent signs.
_FORMATTED = re.compile(r"[-+\u2212]?[$€£¥]?\s?[-+]?\.?\d[\d.,'\s]*([eE][+-]?\d+)?\s?[%$€£¥]?")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?([^\d\s.,]{1,8})")
_BOUND = re.compile(r"[<>≤≥~]=?\s?[-+]?\.?\d[\d.,]*")  # as a laboratory writes "<0.1"
_SPELT_DATE = re.compile(
    r"(\d{1,4}([-/.])\w{1,3}\2\d{2,4}"
    rf"|(\d\d? ?)?(?i:{MONTH})[- ]?(\d\d?,? )?(19|20)\d\d"
    r"|(19|20)\d\d-(0\d|1[012]))([T ].*)?|\d\d?:[0-5]\d(:\d\d)?( ?[AaPp][Mm])?"
)
_PADDED_CODE = re.compile(r"0\d+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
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
        if distinct.astype(np.float64).nunique() < len(distinct):
            warnings.warn(
                f"Column {name!r} has integers above 2^53, some of which count as equal. Subtract "
                "its minimum, or declare it categorical with .astype('category').",
                stacklevel=2,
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
    """

    name: str
    kind: str = "number"
    levels: tuple[Level, ...] = ()
    utc: bool = False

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
        kind = "category" if declared else _kind_of(name, codes, distinct)
        if kind == "category":
            levels = dict.fromkeys(map(as_level, distinct))
            return cls(name, kind, tuple(sorted(levels, key=lambda v: (isinstance(v, str), v))))
        first = islice(filterfalse(_is_blank, distinct), 1)
        return cls(name, kind, utc=kind == "date" and _has_zone(first))

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return the values as floats, with NaN for the missing ones."""
        if self.kind == "empty":
            return np.full(len(values), np.nan)
        if self.kind == "number" and values.dtype.kind in "iufb":
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        codes, distinct = _factorize(self.name, values)
        if self.kind == "date" and distinct.dtype.kind != "M" and any(map(_is_blank, distinct)):
            return self.encode(values.astype(object).mask(values.astype(object).map(_is_blank)))
        return np.append(self._encode_distinct(distinct) if len(distinct) else [], np.nan)[codes]

    def _encode_distinct(self, distinct: pd.Index) -> Any:
        if self.kind in ("category", "ordered"):
            return self._encode_levels([as_level(value) for value in distinct])
        if self.kind == "date":
            return self._encode_dates(distinct)
        if self.kind == "duration":
            if distinct.dtype.kind != "m" or isinstance(distinct.dtype, pd.ArrowDtype):
                self._refuse([v for v in distinct if not isinstance(v, _DURATIONS)])
                distinct = pd.Index([_to_duration(value) for value in distinct])
            return datetimes.to_nanoseconds(pd.TimedeltaIndex(distinct))
        self._refuse([value for value in distinct if not _is_number(value)])
        floats = [_to_float(value) for value in distinct]
        if self.kind == "boolean":
            self._refuse([v for v in floats if v not in (0, 1) and not math.isnan(v)])
        return floats

    def _encode_levels(self, given: list[Level]) -> list[float]:
        exact: dict[Level, float] = {level: i for i, level in enumerate(self.levels)}
        numbers = [exact.get(level) for level in given]
        if None in numbers:
            # A file read afresh may spell the level 1 as "1.0", or the level "02139" as 2139.
            respelled: dict[tuple[bool, str], float | None] = {}
            for i, level in enumerate(self.levels):
                key = isinstance(level, str), _spelling(level)
                respelled[key] = None if key in respelled else i
            numbers = [
                respelled.get((not isinstance(level, str), _spelling(level))) if i is None else i
                for level, i in zip(given, numbers, strict=True)
            ]
        # Ids are all new as a matter of course, but a few levels hardly ever are.
        if numbers.count(None) == len(given) > 1 and 0 < len(self.levels) <= _MOST_NUMERIC_LEVELS:
            warnings.warn(
                f"Column {self.name!r} was fitted on {listed(self.levels)}, but holds only unseen "
                f"levels: {listed(given)}. Check that it is coded as it was in fit.",
                stacklevel=2,
            )
        unseen = UNSEEN if self.kind == "category" else np.nan
        return [unseen if number is None else number for number in numbers]

    def _encode_dates(self, distinct: pd.Index) -> np.ndarray:
        if isinstance(distinct, pd.PeriodIndex):
            distinct = distinct.to_timestamp()
        elif distinct.dtype.kind != "M" or isinstance(distinct.dtype, pd.ArrowDtype):
            dates = [_to_date(value) for value in distinct]
            self._refuse([v for v, date in zip(distinct, dates, strict=True) if date is None])
            distinct = pd.Index(dates, dtype=object)
        sample = distinct if distinct.dtype == object else distinct[:1]
        if any(getattr(date, "tzinfo", None) is None for date in sample if self.utc) or (
            not self.utc and _has_zone(sample)
        ):
            raise ValueError(
                f"Column {self.name!r} mixes dates with and without a time zone. Give all of "
                "them one, or none, with .dt.tz_localize(), in fit and in predict."
            )
        return datetimes.to_nanoseconds(pd.to_datetime(distinct, utc=True))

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
        threshold = shortest_between(below, above)
        with np.errstate(over="ignore"):
            low, cut, high = np.array([below, threshold, above], dtype=np.float32)
        # A float32 0.7 lies just under 0.7, so "x < 0.7" would read as false where it is true.
        if float(low) == below and float(high) == above and cut == low:
            return shortest_between((below + float(np.nextafter(low, high))) / 2, above)
        return threshold

    def format_value(self, value: float) -> str:
        """Write an encoded value as the user would: a level as typed, a date as a date."""
        if math.isnan(value):
            return "missing"
        if self.kind in ("category", "ordered"):
            return "unseen" if value == UNSEEN else str(self.levels[int(value)])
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


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def _is_number(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return bool(_NUMBER.fullmatch(str(as_level(value)).strip()))
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, _DURATIONS)


def _to_float(value: Any) -> float:
    try:
        return float(value.strip() or "nan") if isinstance(value, str | bytes) else float(value)
    except OverflowError:
        return math.inf


def _to_date(value: Any) -> pd.Timestamp | None:
    if isinstance(value, pd.Period):
        return value.to_timestamp()
    if isinstance(value, str):
        try:
            return pd.Timestamp(str(value)) if _ISO_DATE.fullmatch(value) else None
        except ValueError:
            return None
    return pd.Timestamp(value) if isinstance(value, _DATES) else None


def _to_duration(value: Any) -> pd.Timedelta:
    if isinstance(value, datetime.time):
        value = value.replace(tzinfo=None).isoformat()
    return pd.Timedelta(value)


def _has_zone(dates: Iterable[Any]) -> bool:
    return any(getattr(_to_date(date), "tzinfo", None) is not None for date in dates)


def _kind_of(name: str, codes: np.ndarray, distinct: pd.Index) -> str:
    """Classify a column whose type does not settle it, by its distinct values."""
    if distinct.dtype.kind in "Mm":
        return "date" if distinct.dtype.kind == "M" else "duration"
    values: list[Any] = [as_level(v) if isinstance(v, bytes) else v for v in distinct.tolist()]
    if all(isinstance(value, bool | np.bool_) for value in values):
        return "boolean"
    if all(isinstance(value, _DURATIONS) for value in values):
        return "duration"
    written = [value for value in distinct.tolist() if not _is_blank(value)]
    if written and all(_to_date(value) is not None for value in written):
        return "date"
    if all(isinstance(value, str) and value.isdecimal() for value in values) and any(
        map(_PADDED_CODE.fullmatch, values)
    ):
        return "category"  # postcodes and the like: nobody writes a measurement as 007
    if all(map(_is_number, values)):
        return "number"
    n_dates = sum(bool(_SPELT_DATE.fullmatch(str(value))) for value in values)
    if n_dates > max(len(values) / 2, _MOST_NUMERIC_LEVELS):
        warnings.warn(
            f"Column {name!r} looks like dates or times, but is used as categories. Convert it "
            "with pd.to_datetime, or declare it categorical with .astype('category').",
            stacklevel=2,
        )
    else:
        _question_numbers(name, values, np.bincount(codes[codes >= 0]))
    return "category"


def _question_numbers(name: str, values: list[Any], counts: np.ndarray) -> None:
    """Raise or warn if the distinct values of a text column, or its rows, are mostly numbers."""
    texts = [str(value).strip() for value in values]
    numeric = np.array([bool(_FORMATTED.fullmatch(text)) for text in texts])
    units = [_WITH_UNIT.fullmatch(text) for text in texts]
    with_unit = np.array([unit is not None for unit in units])
    # Several suffixes make codes, as in 12A and 14C, unless a space sets them off, as in 70 kg.
    suffixes = {unit[1] for unit in units if unit}
    spaced = len(suffixes) <= 3 and all(" " in unit[0] for unit in units if unit)
    if with_unit.sum() > _MOST_NUMERIC_LEVELS and (len(suffixes) == 1 or spaced):
        numeric |= with_unit
    bounds = np.array([bool(_BOUND.fullmatch(text)) for text in texts])
    if (numeric | bounds).sum() > _MOST_NUMERIC_LEVELS:  # Fewer are bands, such as <40 and >65.
        numeric |= bounds
    if numeric.sum() < 2 or max(numeric.mean(), np.average(numeric, weights=counts)) < 0.5:
        return
    strays = [values[i] for i in np.argsort(numeric, kind="stable") if not _is_number(values[i])]
    message = (
        f"Column {name!r} looks like numbers, but holds {listed(strays)}. Convert it to numbers, "
        "or declare it categorical with .astype('category')."
    )
    if numeric.sum() > _MOST_NUMERIC_LEVELS:
        raise ValueError(message)
    warnings.warn(f"{message} It is used as categories.", stacklevel=2)
