"""New rows against the training rows: undoing what a reader assumed, and warning of differences."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from annealtree.core.cautions import muted, warn
from annealtree.tables import parsing
from annealtree.tables.cells import Cells, spell
from annealtree.tables.column import UNSEEN, Column, format_number, listed
from annealtree.tables.extents import FEWEST, Extent
from annealtree.tables.missing import DASH, has_signs, holds_tags, scope, with_words
from annealtree.tables.spelling import FRACTION, GUESSED, Origin, Spelling
from annealtree.tables.type_inference import number_codes

_LIKE = "Read the file with read_table(path, like=model)."
_SEVERAL = 5  # rows: fewer may all lack a value without any slip


def within_folds() -> AbstractContextManager[None]:
    """Silence the warnings about new rows. A fold lacks some of its own table's levels anyway."""
    return muted("Column .* (has unseen levels|is missing in|seems to be on another)")


def _levels_by_value(column: Column, values: pd.Series, origin: Origin) -> dict[Any, list[str]]:
    """Return the texts that each value may have been in its file."""
    texts: dict[Any, list[str]] = {}
    levels = [level for level in column.levels if isinstance(level, str)]
    if values.dtype.kind in "iuf":
        pairs = list(origin.written)
        listed_ = {value for value, _ in pairs}
        pairs += [(v, spell(v)) for v in set(values.dropna()) - listed_ if spell(v) in levels]
    elif values.dtype.kind == "b":
        pairs = [
            (text.lower() == "true", text) for text in levels if text.lower() in ("true", "false")
        ]
    else:
        text = Cells.of_values(column.name, levels).text
        if values.dtype.kind == "m":
            times = pd.Index(parsing.times(text))
        else:
            dates = parsing.dates(text, np.ones(len(text), dtype=bool))
            times = pd.Index(dates.day_first if origin.spelling.dayfirst else dates.month_first)
            times = times.tz_localize(values.dt.tz and "UTC")
        pairs = list(zip(times, levels, strict=True))
    for value, text in pairs:
        texts.setdefault(value, []).append(text)
    return texts


def check_assumptions(column: Column, origin: Origin) -> None:
    """Refuse a decimal mark or an order of dates that was assumed, and is not the model's."""
    name, read, fitted = column.name, origin.spelling, column.spelling
    if origin.either_way and fitted.overruled and read.decimal != fitted.decimal:
        raise ValueError(
            f"Column {name!r} was read with decimal={read.decimal!r}, but in the training file "
            f"this column had the other mark. {_LIKE}"
        )
    if origin.assumed and column.kind in ("number", "date"):
        for option in ("decimal", "dayfirst"):
            if {getattr(read, option), getattr(fitted, option)} in ({".", ","}, {True, False}):
                raise ValueError(
                    f"Column {name!r} was read with {option}={getattr(read, option)!r}, though the "
                    f"file did not show it, and the training file had the other. {_LIKE} Or pass "
                    f"{option}= to it."
                )


def check_guesses(column: Column, values: np.ndarray) -> None:
    """Do the same for numbers that have lost their origin, as they do in a join."""
    if column.spelling.decimal == "," and np.isin(values, GUESSED.get(column.name, ())).any():
        check_assumptions(column, Origin(Spelling("."), assumed=True))


def _as_written(column: Column, values: pd.Series, origin: Origin) -> pd.Series:
    """Undo what `read_table` made of the file alone, where the model knows better."""
    name, read = column.name, origin.spelling
    if column.kind == "number" and origin.clock and values.dtype.kind in "Mm":
        start, seconds = origin.clock
        return (values - np.datetime64(start) if start else values) / np.timedelta64(seconds, "s")
    if column.kind in ("number", "boolean") and isinstance(values.dtype, pd.CategoricalDtype):
        codes: dict[str, Any] = {}
        for code, label in origin.written or ():
            if codes.setdefault(label, code) != code and (values == label).any():
                raise ValueError(
                    f"Column {name!r} was fitted as numbers, and {label!r} is the label of "
                    f"several. {_LIKE}"
                )
        return values.astype(object).map(lambda label: codes.get(label, label))
    if not column.levels:
        return values
    if values.dtype == object and origin.written is not None:  # as in one row of a table
        values = values.infer_objects() if pd.api.types.infer_dtype(values) != "string" else values
    cells = with_words(values, column.levels).to_numpy(dtype=object, copy=True)
    gone = values.isna().to_numpy()
    if origin.written is not None and values.dtype.kind == "O" and not has_signs(column.levels):
        # A "+" in another row does not make a level of a dash that was missing in training.
        words = (word for word in values.dropna().unique() if isinstance(word, str))
        dashes = [word for word in words if scope(word) == DASH and word not in column.levels]
        cells[values.isin(dashes).to_numpy()] = np.nan
    lost = [word for word in origin.blanked if word in column.levels and word not in read.missing]
    if lost and gone.any() and not holds_tags(values):
        said = f"Column {name!r} has the level {lost[0]!r}, which read_table read as missing"
        if len(origin.blanked) > 1:
            raise ValueError(f"{said}, as it did other cells. {_LIKE}")
        warn(f"{said}. Its {gone.sum():,} missing values count as that level. {_LIKE}")
        cells[gone] = lost[0]
    if values.dtype.kind in "iufbMm" and origin.written is not None:
        texts = _levels_by_value(column, values, origin)
        for value in set(values.dropna()).intersection(texts).difference(column.levels):
            if len(set(column.places_of(texts[value]))) > 1:
                raise ValueError(
                    f"Column {name!r} holds {listed(texts[value])}, which the model tells apart, "
                    f"but read_table read as one value. {_LIKE}"
                )
            cells[(values == value).to_numpy(bool, na_value=False)] = texts[value][0]
    return pd.Series(cells, dtype=object)


def encode(column: Column, values: pd.Series, origin: Origin | None, strict: bool) -> np.ndarray:
    """Encode a column that may come from `read_table`.

    If `strict`, any unseen level draws a warning. Otherwise only a column that seems recoded does.
    """
    if origin is not None:
        values = _as_written(column, values, origin)
    encoded = column.encode(values, origin.spelling.decimal if origin else None)
    recoded = len(column.levels) <= FEWEST and not (encoded >= 0).any()
    if column.levels and (strict or (recoded and values.nunique() > 1)):
        _warn_of_unseen(column, values, encoded)
    return encoded


def _warn_of_unseen(column: Column, values: pd.Series, encoded: np.ndarray) -> None:
    unseen = (encoded == UNSEEN) | (np.isnan(encoded) & values.notna().to_numpy())
    if not unseen.any():
        return
    codes, distinct = pd.factorize(with_words(values, column.levels)[unseen].astype(object))
    rare = Column(column.name, "category", column.rare).places_of(distinct)
    is_new = np.array([place is None for place in rare], dtype=bool)
    new, count = distinct[is_new].tolist(), int(is_new[codes].sum())
    alike = {spell(level).casefold(): level for level in column.levels}
    twin = next((level for level in new if spell(level).casefold() in alike), None)
    # A loaded model cannot tell its rare levels from new ones, but knows how many to expect.
    unsure = column.rare_share and not column.rare and twin is None
    if not count or (
        unsure and bdtrc(count - 1, len(values), min(2 * column.rare_share, 1)) > 1e-4
    ):
        return
    remedy = f"Check that it is coded as in fit, where it held {listed(column.levels)}."
    if twin is not None:
        remedy = f"Respell them: fit had {alike[spell(twin).casefold()]!r}, not {twin!r}."
    fate = "They count as missing."
    if column.kind == "category":
        fate = "A tree sends them to the heavier side of a split."
    if column.kind == "category" and column.rare_share:
        fate = "They go the way of the levels that were rare in training."
    warn(
        f"Column {column.name!r} has unseen levels in {count:,} of {len(unseen):,} rows: "
        f"{listed(new)}. {fate} {remedy}"
    )


def warn_if_empty(column: Column, values: np.ndarray) -> None:
    """Warn if a column that training had filled in is missing in most of several rows."""
    if len(values) >= _SEVERAL and (count := np.isnan(values).sum()) >= 0.75 * len(values):
        warn(
            f"Column {column.name!r} is missing in {count:,} of {len(values):,} rows, but seldom "
            "or never was in training. They all take one side wherever it is tested, so their "
            "predictions may be far off. Check how the column was read or joined."
        )


def with_codes(column: Column, low: float, high: float) -> Column:
    """Keep the codes for "missing" that lie outside a column's training range.

    `missing=` applies to a whole file, so a code within the range may be another column's.
    """
    codes = [code for code in number_codes(column.spelling.missing) if not low <= code <= high]
    return replace(column, codes=tuple(codes)) if column.kind == "number" else column


def _percent_scale(unit: str, largest: float) -> str:
    return unit or (FRACTION if largest <= 2 else "%")


def is_familiar(column: Column, low: float, high: float, extent: Extent, unit: str) -> bool:
    """Say whether the range of some numbers alone shows that `warn_of_scale` has nothing to say."""
    if column.spelling.missing or unit != column.spelling.unit:
        return False
    margin = (extent.high - extent.low) / 10
    least = min(abs(extent.low), abs(extent.high)) * (extent.low * extent.high > 0)
    return (
        max(extent.low - low, high - extent.high) <= margin
        and min(abs(low), abs(high)) * (low * high > 0) >= least / 10
        and max(-low, high) >= extent.usual / 10
    )


def warn_of_scale(column: Column, values: np.ndarray, extent: Extent, unit: str) -> None:
    """Count the numbers that seem to be in other units, or to be codes for "missing"."""
    values, name, fitted = values[~np.isnan(values)], column.name, column.spelling.unit
    if not len(values):
        return
    codes = number_codes(column.spelling.missing)
    if n_coded := np.isin(values, codes).sum():
        found = np.intersect1d(values, codes).tolist()
        fate = "They count as missing." if set(found) <= set(column.codes) else _LIKE
        warn(
            f"Column {name!r} holds {listed(found)} in {n_coded:,} rows, which meant missing in "
            f"the training file. {fate}"
        )
        return
    low, high, usual = extent
    sizes = np.abs(values.astype(np.float64))
    differ = bool(unit and fitted and unit != fitted)
    if {unit, fitted} & {"%", FRACTION} and unit != fitted:
        now, then = sizes.max(), max(-low, high)
        alike = max(now, then) <= 2 and then / 10 <= now <= 10 * then  # as 0.5% and 1.2 are
        differ |= not alike and _percent_scale(unit, now) != _percent_scale(fitted, then)
    if differ:
        words = {"": "plain numbers", "%": "per cent, as in 55", FRACTION: "fractions, as in 0.55"}
        warn(
            f"Column {name!r} is in {words.get(unit, unit)} in {len(values):,} rows, but was in "
            f"{words.get(fitted, fitted)} in fit. Put it on that scale. "
            + _LIKE
            * ({unit, fitted} == {"%", FRACTION})
        )
    if differ or not usual:
        return
    span, least = high - low, min(abs(low), abs(high)) * (low * high > 0)
    beyond = np.maximum(low - values.astype(np.float64), values.astype(np.float64) - high)
    far = (beyond > 5 * span) | ((sizes > 0) & (sizes < least / 10))
    if 4 * far.sum() < len(values):
        far[:] = False
    # Many rows may show a smaller shift, or a shrinking that stays within the range.
    if not far.any() and len(values) >= FEWEST:
        if 2 * (beyond > span / 10).sum() > len(values):
            far = beyond > 0
        elif sizes.max() < usual / 10 and len(np.unique(sizes)) >= FEWEST:
            far = sizes > 0
    if far.any():
        ends = " to ".join(f"{end:.4g}" for end in (values[far].min(), values[far].max()))
        warn(
            f"Column {name!r} seems to be on another scale in {far.sum():,} of {len(values):,} "
            f"rows. They run from {ends}, and the training rows from about {format_number(low)} "
            f"to {format_number(high)}. Check its units, and convert it."
        )


def warn_of_revision(column: Column) -> None:
    """Say that an old model may have been fitted on misread values."""
    warn(
        f"Column {column.name!r} is read differently than annealtree 0.1.0 read it, and this model "
        "dates from then. If it was fitted on such a file, it learned wrong values: fit it again."
    )
