"""Give a file's columns their types, and say what was done: the file's side of type inference."""

import re
import unicodedata
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from annealtree.tables import parsing
from annealtree.tables.cells import SAMPLE_ROWS, Cells, matches, spell
from annealtree.tables.column import Column, as_level, format_number, listed
from annealtree.tables.files.layout import Grid
from annealtree.tables.files.typed import Declared
from annealtree.tables.missing import AMONG_VALUES, DASH, NEVER, tagged_nan
from annealtree.tables.spelling import FRACTION, Origin, Spelling, remember
from annealtree.tables.type_inference import (
    Options,
    Reading,
    answer_lists,
    declared_missing,
    infer,
    number_codes,
    read_as,
)

_DATE_NAME = re.compile(r"(?<![a-z])(date|datum|dob)(?![a-z])", re.IGNORECASE)
_SERIAL_DATES = (7_000, 60_000)  # About 1920 to 2060.
_RECENT_SERIAL_DATES = (36_500, 51_000)  # About 2000 to 2040.
_MOST_WRITTEN = 256  # Distinct numbers whose spellings are remembered, in case they are levels.


class Converter:
    """Converts one file, with `notes` on what was done, `doubts` to warn of, and `origins`."""

    def __init__(self, options: Options, categorical: list[str], like: Any) -> None:
        self.options, self.categorical, self.like = options, categorical, like
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.origins: dict[str, Origin] = {}
        self.fitted: dict[str, Column] = {}
        self.needed: set[str] = set()
        self.whole: set[str] = set()  # The columns of integers.

    def _match_names(self, names: list[str]) -> None:
        if unknown := [name for name in self.categorical if name not in names]:
            raise ValueError(f"categorical names {unknown}, but the columns are {names}.")
        if self.like is None:
            return
        schema = self.like.schema_
        if not schema.named and len(names) != len(schema):
            raise ValueError(
                f"it has {len(names)} columns, but the model of like= takes {len(schema)}, by "
                "position. Fit on a table with names, or leave like= out."
            )
        labels = schema.names if schema.named else names
        self.fitted = dict(zip(labels, schema, strict=True))
        self.needed = {labels[feature] for feature in self.like._used_columns()}
        if absent := sorted(self.needed.difference(names)):
            raise ValueError(
                f"it lacks {listed(absent, 20)}, which the model of like= needs. Its columns are "
                f"{listed(names, 20)}."
            )

    def from_grid(
        self, grid: Grid, header: list[str], names: list[str], labels: pd.Series | None
    ) -> pd.DataFrame:
        """Convert the cells of a text file or a sheet."""
        self.notes, self.doubts = grid.notes, grid.doubts
        self.options = self.options._replace(delimiter=grid.delimiter)
        self._match_names(names)
        table: dict[str, Any] = {}
        # The decimal marks that columns show, and whether beyond doubt.
        marks: dict[str, bool] = {}
        undecided = []
        valued, ruled = np.zeros((2, len(grid.lines)), dtype=bool)
        dashed = valued.copy()
        for place, cells in enumerate(grid.release(names)):
            name = cells.name
            if not header[place] and name not in self.fitted:
                if cells.blank.all():
                    continue
                if any(header):
                    self.notes.append(f"Column {place + 1} has no name, and is called {name!r}.")
            reading, table[name] = self._read(cells, self.options), None
            if not valued.all():
                valued |= ~(reading.missing & (cells.scope != AMONG_VALUES))[cells.codes]
                dashes = ruled if reading.kind in ("number", "date") else dashed
                dashes |= (cells.scope == DASH)[cells.codes]
            numeric = "numbers" in (reading.looks_like, f"{reading.kind}s")
            if numeric and (reading.assumed or reading.unclear):
                undecided.append((place, cells, reading))
                continue
            if (mark := reading.spelling.decimal) and not reading.either_way:
                marks[mark] = marks.get(mark, False) or not answer_lists(cells, reading)[0]
            table[name] = self._column(cells, reading, place in grid.percent, place in grid.revised)
        for place, cells, reading in undecided:
            reading = self._like_its_neighbours(cells, reading, marks)
            revised = place in grid.revised
            table[cells.name] = self._column(cells, reading, place in grid.percent, revised)
        for name, origin in self.origins.items():
            # Release 0.1.0 let one column's decimal mark overrule another's 45,000.
            if origin.either_way and set(marks) - {origin.spelling.decimal}:
                self.origins[name] = origin._replace(revised=True)
        # A line of dashes is a rule if one stands among numbers. Among words, "-" may be a result.
        empty = ~valued & (ruled | (~dashed & (self.like is None)))
        if len(table) > 1 and empty.any() and not empty.all():
            self.notes.append(f"Skipped lines {grid.lines[empty].tolist()}, which hold no value.")
            table = {name: values[~empty].reset_index(drop=True) for name, values in table.items()}
            grid.lines = grid.lines[~empty]
        for name, values in table.items():
            if (
                name in self.whole or isinstance(values.dtype, pd.BooleanDtype)
            ) and not values.hasnans:
                table[name] = values.astype(np.int64 if name in self.whole else bool)
        frame = pd.DataFrame(table, copy=False)
        return frame if labels is None else frame.set_axis(pd.Index(labels[grid.lines]))

    def _read(self, cells: Cells, options: Options) -> Reading:
        name = cells.name
        if name in self.categorical:
            return Reading("category", declared_missing(cells, options), codes=True)
        if column := self.fitted.get(name):
            reading = read_as(cells, options, column.kind, column.spelling, column.levels)
            if not reading.unclear and not reading.strays.any():
                return reading
            if name in self.needed:
                self._refuse(cells, reading, f"stands where the model has {column.kind}s")
            return self._left_as_text(cells)
        return infer(cells, options)

    def _left_as_text(self, cells: Cells) -> Reading:
        self.notes.append(f"Left column {cells.name!r} as text. The model does not need it.")
        return Reading("category", declared_missing(cells, self.options))

    def _refuse(self, cells: Cells, reading: Reading, fault: str, last: str = "") -> None:
        hint = " For rows to predict, pass like=model." * (self.like is None)
        if reading.unclear:
            raise ValueError(
                f"{reading.unclear}. Correct it, or pass {reading.option}, or "
                f"categorical=[{cells.name!r}] if the column holds categories.{hint}"
            )
        text, line = cells.first(reading.strays)
        if "\n" in text and self.options.delimiter:
            fault += ". It spans lines, so it may hold a row: look for a stray quote"
        raise ValueError(
            f"{cells.cite(reading.strays)} {fault}. Correct it, or pass missing=[{text!r}] if it "
            f"means no value, or skip_lines=[{line}] if the line is not data.{last}{hint}"
        )

    def _like_its_neighbours(self, cells: Cells, own: Reading, marks: dict[str, bool]) -> Reading:
        """Read a column of the like of 1,234 by the mark that the others show, with a warning."""
        shown, delimiter = [mark for mark in marks if marks[mark]], self.options.delimiter
        if own.assumed and (delimiter == "," or "," not in shown):
            return own
        ambiguous = matches(cells.text, r".*[.,]\d{3}\D*") & ~cells.stored
        said = f"{cells.cite(ambiguous)} may have decimals or thousands"
        if own.unclear not in ("", said):
            return own
        if len(shown) != 1 or shown == [delimiter]:
            return Reading("category", own.missing, unclear=said, option=own.option)
        reading = self._read(cells, self.options._replace(decimal=shown[0]))
        reading.assumed = True
        reading.doubts.append(
            f"{said}. It was read with decimal={shown[0]!r}, as other columns are. Pass that to "
            "confirm it, or the other mark."
        )
        return reading

    def _question_category(self, cells: Cells, reading: Reading) -> Reading:
        """Refuse a stray or two among numbers or dates. Many may be levels, as in 2, 3, "more"."""
        name, slip = cells.name, False
        if reading.looks_like and not reading.unclear:
            n_values = cells.count(~reading.missing & (cells.scope == NEVER))
            n_strays = cells.count(reading.strays)
            slip = n_values > 2 * n_strays and n_strays <= max(1, n_values / 10)
        unneeded = self.like is not None and name not in self.needed
        if unneeded and (reading.unclear or reading.looks_like):
            return self._left_as_text(cells)
        if reading.unclear:
            self._refuse(cells, reading, "")
        if slip:
            line = cells.first(reading.strays)[1]
            last = f" If the column holds categories, pass categorical=[{name!r}]."
            if line == cells.first(~reading.missing)[1]:
                last += f" If that line holds the names, pass header_line={line}."
            fault = f"stands among {reading.looks_like}, as {n_strays} of its {n_values} cells do"
            self._refuse(cells, reading, fault, last)
        if reading.looks_like:
            reading.codes = True
            self.doubts.append(
                f"Read column {name!r} as categories, though it looks like {reading.looks_like}, "
                f"because of cells such as {cells.cite(reading.strays)}. Correct them, list them "
                f"in missing=, or confirm with categorical=[{name!r}]."
            )
        return reading

    def _column(self, cells: Cells, reading: Reading, percent: bool, revised: bool) -> pd.Series:
        """Turn a reading into a Series, and record its origin."""
        reading, name = self._question_category(cells, reading), cells.name
        self.notes += reading.notes
        self.doubts += reading.doubts
        spelling = reading.spelling._replace(missing=self.options.missing)
        written: list[tuple[float, str]] | None = []
        spelling = spelling._replace(unit=FRACTION) if percent and not spelling.unit else spelling
        if reading.kind == "category":
            values = self._levels(cells, reading)
        elif reading.kind == "number":
            values, spelling = self._numbers(cells, reading, spelling, percent)
            written = self._written(cells, reading)
        elif reading.kind == "date":
            values = self._dates(cells, reading)
        else:
            values = pd.Series(reading.values[cells.codes]).mask(reading.missing[cells.codes])
            values = values.astype("boolean") if reading.kind == "boolean" else values
        blanked = cells.distinct(reading.missing)
        if words := [word for word in blanked if word]:
            count = cells.count(reading.missing & ~cells.blank)
            self.notes.append(f"Read {words} as missing in column {name!r} ({count} of its cells).")
            text = reading.kind == "category" and not reading.codes and name not in self.fitted
            if text and (reading.missing & (cells.scope == DASH)).any():
                values = values.astype(object)
            if values.dtype in (float, object):
                at = np.flatnonzero(reading.missing & (cells.scope != NEVER))
                nans, cut = np.full(len(cells.text), np.nan), reading.missing[cells.codes]
                tags = {word: tagged_nan(word) for word in blanked if word not in spelling.missing}
                nans[at] = [tags.get(word, np.nan) for word in cells.text.take(at).to_pylist()]
                array = values.to_numpy(copy=True)
                array[cut] = nans[cells.codes[cut]]
                values = pd.Series(array, dtype=array.dtype, copy=False)
        revised = revised or (reading.kind == "category" and spelling.decimal == ",")  # "1,3"
        self.origins[name] = Origin(
            spelling, reading.assumed, blanked * bool(words), written, revised, reading.either_way
        )
        return values

    def _levels(self, cells: Cells, reading: Reading) -> pd.Series:
        column = self.fitted.get(cells.name)
        if column is None or cells.name in self.categorical or not column.levels:
            if not reading.codes and self.like is None and len(cells.text) <= _MOST_WRITTEN:
                self._question_twins(cells, reading)
            words = cells.words(reading.missing)
            return words.astype("category") if reading.codes else words
        # The model's own levels, so that the table suits its exports too.
        text = cells.text.to_pylist()
        given = [float(t) if s else t for t, s in zip(text, cells.stored, strict=True)]
        if not all(isinstance(level, str) for level in column.levels):
            plain = read_as(cells, self.options, "number", Spelling()).values
            given = [
                g if np.isnan(x) or abs(x) >= 2**53 else x
                for g, x in zip(given, plain, strict=True)
            ]
        exact = set(column.levels)
        given = [t if t in exact else g for t, g in zip(text, given, strict=True)]
        places = column.places_of(given)
        found = [t if k is None else column.levels[k] for t, k in zip(text, places, strict=True)]
        found = [
            None if gone else level for level, gone in zip(found, reading.missing, strict=True)
        ]
        if column.kind == "category" and all(isinstance(level, str) for level in column.levels):
            return pa.array(found, pa.string()).take(cells.codes).to_pandas()
        levels = pd.Index([*dict.fromkeys([*column.levels, *(v for v in found if v is not None)])])
        ordered = column.kind == "ordered" and len(levels) == len(column.levels)
        return pd.Series(pd.Categorical(np.array(found, object)[cells.codes], levels, ordered))

    def _numbers(
        self, cells: Cells, reading: Reading, spelling: Spelling, percent: bool
    ) -> tuple[Any, Spelling]:
        name, present = cells.name, ~reading.missing
        numbers = np.where(present, reading.values, np.nan)
        guessed = reading.assumed and spelling.decimal == "."
        remember(name, numbers[matches(cells.text, r".*\..*")] if guessed else numbers, guessed)
        if spelling.decimal == ",":
            self.notes.append(f"Read the commas in column {name!r} as decimal marks.")
        if spelling.unit not in ("", FRACTION):
            self.notes.append(f"Read column {name!r} as numbers, without the {spelling.unit} sign.")
        wanted = self.fitted[name].spelling.unit if name in self.fitted else ""
        if (wanted == "%" and percent) or (wanted, spelling.unit) == (FRACTION, "%"):
            self.notes.append(f"Put the percentages of column {name!r} on the model's scale.")
            # Cell by cell, since one column may hold both 0.55 and the text 55%.
            other = cells.stored if wanted == "%" else matches(cells.text, ".*%.*")
            shift = 2 if wanted == "%" else -2  # On the digits, since 100 * 0.55 is not 55.
            numbers[other] = [float(Decimal(str(x)).scaleb(shift)) for x in numbers[other]]
            return pd.Series(numbers[cells.codes]), spelling._replace(unit=wanted)
        values = numbers[present]
        if len(values) and name not in self.fitted:
            self._question_day_counts(name, values.min(), values.max())
        pointed = spelling.decimal is not None and cells.holds(spelling.decimal)
        if len(values) and not pointed and (values == np.floor(values)).all():
            largest = np.abs(values).max()
            if largest < 2**53:
                self.whole.add(name)
            elif largest < 2**63:
                text = parsing.digits(cells.text, spelling.decimal or ".")
                if matches(text, r"-?\d+")[present].all():
                    exact = pc.if_else(present, text, None).cast(pa.int64()).take(cells.codes)
                    return exact.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get), spelling
        return pd.Series(numbers[cells.codes], copy=False), spelling

    def _question_day_counts(self, name: str, low: float, high: float) -> None:
        named = bool(_DATE_NAME.search(name))
        earliest, latest = _SERIAL_DATES if named else _RECENT_SERIAL_DATES
        if earliest <= low <= high <= latest:
            (self.doubts if named else self.notes).append(
                f"Read column {name!r} as numbers, though they look like a spreadsheet's day "
                "counts. If so, format them as dates there to get dates in the rules."
            )

    def _question_twins(self, cells: Cells, reading: Reading) -> None:
        """Warn of two levels that may be one, typed twice. Genotypes such as Aa and AA are not."""
        seen: dict[str, str] = {}
        for level in cells.distinct(~reading.missing):
            key = unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
            if len(key) > 2 and seen.setdefault(key, level) != level:
                self.doubts.append(
                    f"Column {cells.name!r} has both {seen[key]!r} and {level!r}, which count as "
                    f"two levels. Respell one, or confirm with categorical=[{cells.name!r}]."
                )
                return

    def _written(self, cells: Cells, reading: Reading) -> list[tuple[float, str]] | None:
        """Return the unusual spellings of a few numbers. Note any two that became one number."""
        present = ~reading.missing
        if len(cells.text) == len(cells.codes) > SAMPLE_ROWS:
            return None
        values = np.sort(reading.values[present])
        twice = values[1:][values[1:] == values[:-1]]
        alike = cells.distinct(present & (reading.values == twice[0])) if len(twice) else []
        if len(alike) > 1 and cells.name not in self.fitted:
            self.notes.append(
                f"Read {alike[0]!r} and {alike[1]!r} in column {cells.name!r} as one number. If "
                f"they are different codes, pass categorical=[{cells.name!r}]."
            )
        if len(cells.text) > _MOST_WRITTEN:
            return None
        pairs = compress(zip(reading.values.tolist(), cells.text.to_pylist(), strict=True), present)
        repeated = set(twice.tolist())
        return [(x, text) for x, text in pairs if x in repeated or text != format_number(x)]

    def _dates(self, cells: Cells, reading: Reading) -> pd.Series:
        present, column = ~reading.missing, self.fitted.get(cells.name)
        dates = pd.Series(np.where(present, reading.values, np.datetime64("NaT"))[cells.codes])
        if not ((reading.zoned & present).any() or (column and column.utc)):
            return dates
        if (bare := present & ~reading.zoned).any():
            self.doubts.append(f"{cells.cite(bare)} has no time zone, and was read as UTC.")
        return dates.dt.tz_localize("UTC")

    def from_typed(self, table: Any, declared: dict[str, Declared], as_given: list) -> pd.DataFrame:
        """Apply the options and the value labels to a table that has its types already."""
        self._match_names(list(map(str, table.columns)))
        columns = {}
        for label, values in table.items():
            name, column = str(label), self.fitted.get(str(label))
            missing = (*self.options.missing, *(column.spelling.missing if column else ()))
            labels, ordinal, clock = declared.get(name, Declared({}))
            names = {code: spell(text) for code, text in labels.items()}
            codes = [*number_codes(missing), *(c for c in names if names[c] in missing)]
            gone = _among(values, missing, codes) if missing else np.zeros(len(values), dtype=bool)
            values = values.mask(gone) if gone.any() else values
            written = None
            if names and values.isin(list(names)).any():
                distinct = values.dropna().unique().tolist()
                written = [(code, names[code]) for code in distinct if code in names]
                wanted = 2 * len(written) >= len(distinct) or values.dtype.kind not in "iuf"
                if name in self.categorical or (bool(column.levels) if column else wanted):
                    # A rank that no row has still has its place, for the rows to predict.
                    ranked = sorted({*distinct, *(names if ordinal else ())})
                    spelled = {code: names.get(code, spell(code)) for code in ranked}
                    levels = dict.fromkeys(spelled[code] for code in ranked if code not in codes)
                    values = values.map(spelled).astype(pd.CategoricalDtype([*levels], ordinal))
                elif column is None:
                    self.doubts.append(
                        f"Read column {name!r} as numbers, since only some have labels, such as "
                        f"{written[0][1]!r} for {spell(written[0][0])}. List any that mean no "
                        f"value in missing=, or pass categorical=[{name!r}]."
                    )
            if isinstance(values.dtype, pd.CategoricalDtype) and gone.any():
                unwanted = _among(values.cat.categories.to_series(), missing, codes)
                values = values.cat.remove_categories(values.cat.categories[unwanted])
            columns[label] = values.astype("category") if name in self.categorical else values
            far = values.dtype.kind == "M" and not values.dt.year.dropna().between(1678, 2261).all()
            # Release 0.1.0 wrapped such dates round, and matched `missing` only type for type.
            revised = bool(far or (gone.any() and not table[label][gone].isin(as_given).all()))
            spelling = Spelling(missing=missing)
            self.origins[name] = Origin(spelling, written=written, revised=revised, clock=clock)
        return pd.DataFrame(columns, copy=False)


def _among(values: pd.Series, missing: tuple[str, ...], codes: list[Any]) -> np.ndarray:
    """Say which values are among the spellings of "missing", as they would be in a text file."""
    if values.dtype.kind in "iuf":
        narrow = values.dtype == np.float32
        return values.isin(np.array(codes, dtype=np.float32 if narrow else float)).to_numpy(bool)
    if pa.types.is_nested(pa.array(values.dropna()[:1]).type):
        return np.zeros(len(values), dtype=bool)
    places, distinct = pd.factorize(values)
    spelled = [spell(as_level(value)) for value in distinct]
    found = [text in missing or bool(set(number_codes([text])) & set(codes)) for text in spelled]
    return np.array([*found, False])[places]
