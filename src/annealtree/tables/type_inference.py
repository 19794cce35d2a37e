"""What a column of text holds. `read_table`, `fit` and `predict` all ask here.

`infer` decides from the column alone, and `read_as` goes by what a model was fitted on. Neither
raises or warns: the caller words the remedy, which differs between a file and a DataFrame.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from annealtree.tables import parsing
from annealtree.tables.cells import Cells, flags, matches
from annealtree.tables.missing import ALWAYS, DASH, NEVER, SIGNED, has_signs
from annealtree.tables.parsing import GAPS, MONTH, SIGNS
from annealtree.tables.spelling import Spelling

_EITHER_WAY = r"[-+]?[1-9]\d{0,2}\.\d{3}"
_NEARLY_A_NUMBER = (
    f"[-+<>≤≥~(={SIGNS} ]*[0-9\uff10-\uff19][0-9\uff10-\uff19.,\uff0e{GAPS}]*"
    f"([-)*{SIGNS}]| [^ 0-9]{{1,8}}|[kmcµ]?[glm]|y|yrs?|min|lbs?|mmHg)?"
)
_NEARLY_A_DATE = (
    rf"(\d{{1,4}}[-/.]\w{{1,3}}[-/.]\d{{2,4}}|(\d\d? ?)?(?i:{MONTH})[- ]?(\d\d?,? )?(19|20)\d\d"
    r"|(19|20)\d\d-(0\d|1[012]))([T ].*)?|\d\d?:[0-5]\d(:\d\d)?( ?[AaPp][Mm])?"
)


class Options(NamedTuple):
    """What is known beside the cells: the user's options, and the delimiter of a text file."""

    decimal: str | None = None
    dayfirst: bool | None = None
    missing: tuple[str, ...] = ()
    delimiter: str | None = None


@dataclass
class Reading:
    """A column's kind, and `values` for each of its cells' `text`. A category has no `values`.

    Attributes
    ----------
    missing : ndarray of bool
    looks_like : str
        For a category that may be a mistake: "numbers", "dates" or "times".
    strays : ndarray of bool, optional
        The values that are not of that kind, or of the kind that `read_as` was asked for.
    unclear : str
        If there are two ways to read the column, a sentence that says so.
    option : str
        The options of `read_table` that would settle that.
    assumed : bool
        Whether the decimal mark or the order of day and month is only the customary one.
    either_way : bool
        Whether the numbers could all be read with the other decimal mark, to other values.
    codes : bool
        Whether it is text that would otherwise have been read as numbers.
    """

    kind: str
    missing: np.ndarray
    values: Any = None
    spelling: Spelling = field(default_factory=Spelling)
    zoned: Any = None
    looks_like: str = ""
    strays: Any = None
    unclear: str = ""
    option: str = ""
    assumed: bool = False
    either_way: bool = False
    codes: bool = False
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def number_codes(missing: Iterable[str]) -> list[float]:
    """Return the numbers among some spellings of "missing"."""
    return [float(code) for code in missing if re.fullmatch(r"-?\d+(\.\d+)?", code)]


def declared_missing(cells: Cells, options: Options) -> np.ndarray:
    """Say which values are blank, or missing by the user's word."""
    missing = cells.blank
    for word in options.missing:
        missing |= flags(pc.equal(cells.text, word))
        if re.fullmatch(r"-?\d+", word):  # Also among words. But 9.000 may be thousands.
            missing |= matches(cells.text, f"{word}[.,]00?")
    return missing


def _first_sign(cells: Cells, present: np.ndarray) -> str:
    signed = present & matches(cells.text, f".*[{SIGNS}].*")
    first = cells.first(signed)[0] if signed.any() else ""
    return next((sign for sign in SIGNS if sign in first), "")


def _with_mark(mark: str | None, options: Options) -> Spelling:
    return Spelling(mark, overruled={mark, options.decimal} == {".", ","})


def _numbers(cells: Cells, present: np.ndarray, options: Options, fitted: Any = None) -> Reading:
    """Read numbers. A value that only one decimal mark can read shows the column's mark."""
    text, typed = cells.text, present & ~cells.stored
    plain = parsing.plain_numbers(text, present)
    if plain is not None:
        if not typed.any() or not cells.holds("."):
            return Reading("number", ~present, plain)
        head = compress(text[:20].to_pylist(), typed)
        if any("." in cell and not re.fullmatch(_EITHER_WAY, cell) for cell in head):
            return Reading("number", ~present, plain, _with_mark(".", options))
    if unit := _first_sign(cells, present):
        bare = parsing.without_sign(text, unit)
        if fitted is not None or not flags(pc.equal(bare, text))[present].any():
            text = bare
    point = parsing.numbers(text, ".") if plain is None else plain
    comma = np.where(cells.stored, point, parsing.numbers(text, ","))
    fits = {".": ~np.isnan(point) & present, ",": ~np.isnan(comma) & present}
    shown = [mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()]
    differs = fits["."] & fits[","] & (point != comma)
    commas = flags(pc.match_substring(text, ","))
    reading = Reading("number", ~present, option="decimal='.' or decimal=','")
    reading.either_way = bool(differs.any()) and not shown
    mark = shown[0] if len(shown) == 1 else options.decimal
    # A model's mark does not settle 1,234, unless its own file had such thousands.
    known = getattr(fitted, "decimal", None)
    settles = known and (fitted.grouped or not (differs & (commas == (known == "."))).any())
    if len(shown) == 2 and (differs.any() or (options.decimal != "," and fitted is None)):
        reading.unclear = (
            f"it has both a decimal point, {cells.cite(fits['.'] & ~fits[','])}, and a decimal "
            f"comma, {cells.cite(fits[','] & ~fits['.'])}"
        )
        reading.option = "decimal=',' if both are decimal marks"
    elif settles and fitted.overruled and not shown:
        mark = known
    elif differs.any() and options.decimal is None:
        if settles:
            mark = known if shown in ([], [known]) else None
        elif not shown and options.delimiter != ";" and not (differs & commas).any():
            mark, reading.assumed = ".", True
        if mark is None:
            reading.unclear = f"{cells.cite(differs)} may have decimals or thousands"
    by_comma = fits[","] & (~fits["."] | (mark == ","))
    reading.values = np.where(by_comma, comma, np.where(fits["."], point, np.nan))
    grouped = (typed & np.where(by_comma, flags(pc.match_substring(text, ".")), commas)).any()
    marked = bool(shown) or grouped or differs.any()
    reading.spelling = _with_mark(mark if marked else None, options)._replace(
        grouped=bool(grouped), unit=unit
    )
    return reading


def _dates(cells: Cells, present: np.ndarray, options: Options, fitted: Any = None) -> Reading:
    """Read dates. A value that only one order of day and month can read shows the column's."""
    dates = parsing.dates(cells.text, present)
    fits = {True: ~np.isnat(dates.day_first), False: ~np.isnat(dates.month_first)}
    only = {order: present & fits[order] & ~fits[not order] for order in fits}
    shown = [order for order in only if only[order].any()]
    differs = present & fits[True] & fits[False] & (dates.day_first != dates.month_first)
    reading = Reading("date", ~present, zoned=dates.zoned, option="dayfirst=True or dayfirst=False")
    order = options.dayfirst
    if order is None and differs.any():
        order = getattr(fitted, "dayfirst", None)
    if order is None and shown:
        order = shown[0]
    if order is not None and only[not order].any():
        reading.unclear = (
            f"{cells.cite(only[not order])} has its day and month in another order than other "
            "cells, or than dayfirst= or the model's own file says"
        )
    elif order is None and differs.any():
        if matches(cells.text, r"\d+\..*")[differs].all():  # Dates with points are day first.
            order, reading.assumed = True, True
        else:
            reading.unclear = f"{cells.cite(differs)} may start with the day or the month"
    if (dates.short_year & present).any():
        reading.doubts.append(
            f"Years of two digits, as in {cells.cite(dates.short_year & present)}, were put within "
            "50 years of today. Save them with four digits to be sure."
        )
    reading.values = np.where(fits[True] & (~fits[False] | bool(order)), *dates[:2])
    reading.spelling = Spelling(dayfirst=order if shown or differs.any() else None)
    return reading


def _booleans(cells: Cells) -> np.ndarray:
    return np.select([matches(cells.text, f"(?i:{w})") for w in ("false", "true")], [0, 1], np.nan)


def _unread(reading: Reading) -> np.ndarray:
    return np.isnan(reading.values) & ~reading.missing


def _without_codes(reading: Reading, options: Options) -> Reading:
    if codes := number_codes(options.missing):
        reading.missing = reading.missing | np.isin(reading.values, codes)
    return reading


def answer_lists(cells: Cells, reading: Reading) -> tuple[bool, bool]:
    """Say whether decimal commas could be ticked answers, as in "1,3", and whether those rise."""
    if reading.spelling.decimal != "," or reading.spelling.unit or len(cells.text) > 1000:
        return False, False
    typed = cells.distinct(~reading.missing)
    if not all(re.fullmatch(r"\d\d?(,[1-9]\d?)?", cell) for cell in typed):
        return False, False
    pairs = [[int(part) for part in cell.split(",")] for cell in typed if "," in cell]
    small = all(max(pair) < 20 for pair in pairs)
    halves = all(second == 5 for _, second in pairs)
    return small, small and not halves and all(first < second for first, second in pairs)


def _as_numbers(cells: Cells, reading: Reading, text: Reading, options: Options) -> Reading:
    """Return the reading of a column whose values are all numbers, unless they are codes."""
    present, name = ~reading.missing, cells.name
    large = present & (np.abs(reading.values) >= 2**63)
    if large.any() and matches(cells.text, r"-?\d+")[present].all():
        text.codes = True
        text.notes.append(
            f"Read column {name!r} as text, since its integers are too long to count."
        )
        return text
    if options.decimal == "." or (options.decimal is None and options.delimiter != ";"):
        small, rising = answer_lists(cells, reading)
        rising = rising or (small and options.decimal == ".")
        if rising or (small and options.delimiter == ","):
            (text if rising else reading).doubts.append(
                f"Read column {name!r} as {'categories' if rising else 'numbers'}, though "
                f"{cells.cite(matches(cells.text, '.*,.*'))} may be a list of answers or a "
                f"decimal. Pass categorical=[{name!r}] or decimal=',' to read_table."
            )
        if rising:
            text.codes, text.spelling = True, reading.spelling
            return text
    if reading.unclear:
        text.unclear, text.option, text.looks_like = reading.unclear, reading.option, "numbers"
        text.strays = present
        return text
    return _without_codes(reading, options)


def infer(cells: Cells, options: Options) -> Reading:
    """Decide what a column holds. Where it is unclear, the reading is a category that says why."""
    declared = declared_missing(cells, options)
    present = ~declared & (cells.scope == NEVER)
    dashes = cells.scope == DASH
    if dashes.any() and cells.holds("+") and matches(cells.text, SIGNED).any():
        dashes[:] = False
    text = Reading("category", declared | (cells.scope == ALWAYS) | dashes)
    if not present.any():
        nothing = np.full(len(present), np.nan)
        return Reading("empty", text.missing, nothing) if text.missing.all() else text

    numbers = _numbers(cells, present, options)
    fits = present & ~_unread(numbers)
    if (fits & flags(pc.greater_equal(cells.text, "00")) & flags(pc.less(cells.text, "0:"))).any():
        text.codes, text.spelling = True, numbers.spelling  # Nobody writes a measurement as 007.
        text.notes.append(f"Read column {cells.name!r} as text, since it has leading zeros.")
        return text
    if fits[present].all():
        return _as_numbers(cells, numbers, text, options)

    if cells.holds(",") and matches(cells.text, r"1?\d(, ?1?\d)*")[present].all():
        text.codes = True  # Ticked answers, since some cell, such as "1,2,4", is no number.
        return text
    tried = {"numbers": numbers}
    if (
        len(cells.text) < 100
        and not _unread(truth := Reading("boolean", ~present, _booleans(cells))).any()
    ):
        return truth
    if cells.holds("0123456789"):
        tried["dates"] = dates = _dates(cells, present, options)
        if not _unread(dates).any():
            text.unclear, text.option, text.looks_like = dates.unclear, dates.option, "dates"
            text.strays = present
            return text if dates.unclear else dates
    if cells.holds(":"):
        if matches(cells.text, r"1:\d+")[present].all():  # titres
            return text
        times = Reading("duration", ~present, parsing.times(cells.text))
        if not _unread(times).any():
            return times

    def prevail(alike: np.ndarray) -> bool:
        most_rows = 2 * cells.count(alike & present) >= cells.count(present)
        return most_rows or 2 * (alike & present).sum() > present.sum()

    if "dates" in tried:
        for kind, nearly in (("dates", _NEARLY_A_DATE), ("numbers", _NEARLY_A_NUMBER)):
            if prevail(~_unread(tried[kind]) | matches(cells.text, nearly)):
                text.looks_like, text.strays = kind, _unread(tried[kind])
                break
    return text


def count_alike(cells: Cells, reading: Reading) -> int:
    """Count the distinct values of a doubtful category that resemble what it looks like."""
    nearly = _NEARLY_A_NUMBER if reading.looks_like == "numbers" else _NEARLY_A_DATE
    return int(((cells.scope == NEVER) & (~reading.strays | matches(cells.text, nearly))).sum())


def read_as(
    cells: Cells, options: Options, kind: str, fitted: Spelling, levels: Iterable[Any] = ()
) -> Reading:
    """Read a column as the kind that a model was fitted on, and mark the values that are not."""
    options = options._replace(missing=(*options.missing, *fitted.missing))
    declared = declared_missing(cells, options)
    if kind in ("category", "ordered", "empty"):
        words = cells.scope <= (ALWAYS if has_signs(levels) else DASH)
        for word in set(cells.distinct(words)).intersection(levels):
            words &= flags(pc.not_equal(cells.text, word))
        return Reading("category", declared | words, strays=np.zeros_like(words))
    present = ~declared & (cells.scope == NEVER)
    if kind == "date":
        reading = _dates(cells, present, options, fitted)
    elif kind == "duration":
        reading = Reading(kind, ~present, parsing.times(cells.text))
    else:
        reading = _without_codes(_numbers(cells, present, options, fitted), options)
        if _unread(reading).any():
            reading.values = np.where(np.isnan(reading.values), _booleans(cells), reading.values)
        if kind == "boolean":
            reading.kind, reading.values[~np.isin(reading.values, (0, 1))] = kind, np.nan
    reading.strays = _unread(reading)
    return reading
