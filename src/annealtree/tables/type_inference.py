"""Turn columns of text into numbers, dates, booleans or categories, guessing nothing silently."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

# In any letter case. "NA" is matched apart, since "Na" is sodium.
_MISSING = {"", "?", ".", "..", "n/a", "n.a.", "nan", "nat", "null", "<na>", "missing", "\\n"}
_MISSING |= {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_DASHES = {"-", "--", "---", "\u2013", "\u2014"}
# Among words these can be real categories, as "none" is for a treatment.
_MISSING_AMONG_VALUES = {"na", "none", "nil", "unknown", "nd", "n.d.", "not available"} | _DASHES

_GAPS = " '\u2019\u2009\u202f"
_CURRENCY = "$€£¥₹"
_UNIT = f"^[{_CURRENCY}] ?| ?[%{_CURRENCY}]$"
_NEARLY_A_NUMBER = (
    f"[-+<>≤≥~(={_CURRENCY} ]*[0-9\uff10-\uff19][0-9\uff10-\uff19.,\uff0e{_GAPS}]*"
    f"([-)*%{_CURRENCY}]| [^ 0-9]{{1,6}}|[kmcµ]?[glm])?"
)
_TIME = r"(?:[T ] ?\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[-+][\d:]+))?)?"
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PLAIN_DATE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[- ]?{MONTH}[- ]?\d{{4}}|{MONTH} \d\d?,? \d{{4}})"
)
_SHORT_YEAR = rf"(?:\d\d?/\d\d?/\d\d|\d\d?-{MONTH}-\d\d)"
_LOCAL_DATE = r"(?:\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)"
_DATE_NAME = re.compile(r"(?<![a-z])(date|datum|dob)(?![a-z])", re.IGNORECASE)
_SERIAL_DATES = (7_000, 60_000)  # About 1920 to 2060.


def _number_pattern(decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_GAPS}][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+]?(?:{digits}(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?|INF)"


_NUMBER = {decimal: _number_pattern(decimal) for decimal in ".,"}


class Cells(NamedTuple):
    """A column by line number: its text, and the number where a workbook stored one, or NaN."""

    text: pd.Series
    stored: pd.Series

    def where(self, keep: pd.Series) -> "Cells":
        """Return some of the cells."""
        return Cells(self.text[keep], self.stored[keep])


def is_number(cell: str) -> bool:
    """Say whether a cell is a number, under either decimal mark."""
    return cell[-1:].isdigit() and any(re.fullmatch(form, cell) for form in _NUMBER.values())


def _matches(text: pd.Series, pattern: str) -> pd.Series:
    return text.str.fullmatch(f"(?:{pattern})").astype(bool)


def _digits(text: pd.Series, decimal: str) -> pd.Series:
    thousands = "," if decimal == "." else "."
    return text.str.replace(f"[{thousands}{_GAPS}]", "", regex=True).str.replace(decimal, ".")


def _numbers(cells: Cells, decimal: str) -> pd.Series:
    """Read each cell as a number, or as NaN if it is none."""
    text = cells.text.str.replace("\u2212", "-")
    typed = _matches(text, _NUMBER[decimal]) & cells.stored.isna()
    numbers = cells.stored.copy()
    # Python's float rounds correctly, so a saved double comes back bit for bit.
    numbers[typed] = _digits(text[typed], decimal).to_numpy(dtype=object).astype(float)
    return numbers


def _first(name: str, text: pd.Series) -> str:
    return f"{text.iloc[0][:60]!r} on line {text.index[0]} of column {name!r}"


class Speller:
    """The conventions of one file, with `notes` on what was done and `doubts` to warn of."""

    def __init__(
        self,
        decimal: str | None,
        dayfirst: bool | None,
        missing: Iterable[str | float],
        categorical: Iterable[str],
    ) -> None:
        self.decimal, self.dayfirst, self.categorical = decimal, dayfirst, set(categorical)
        self.missing = {str(spelling).strip() for spelling in missing}
        self.codes = [float(code) for code in self.missing if re.fullmatch(r"-?\d+(\.\d+)?", code)]
        self.notes: list[str] = []
        self.doubts: list[str] = []

    def ends_in_sum(self, cells: Cells) -> bool:
        """Say whether a column's last number is the sum of the others."""
        readings = (_numbers(cells, decimal).to_numpy() for decimal in ".,")
        with np.errstate(all="ignore"):
            return any(x[-1] and np.isclose(np.nansum(x[:-1]), x[-1], 1e-4, 0) for x in readings)

    def convert(self, columns: dict[str, Cells], delimiter: str | None) -> pd.DataFrame:
        """Give each column its type."""
        present = {name: self._present(name, cells) for name, cells in columns.items()}
        values = {
            name: self._without_unit(name, cells)
            for name, cells in present.items()
            if name not in self.categorical
        }
        readings = {
            name: {mark: _numbers(cells, mark) for mark in self.decimal or ".,"}
            for name, cells in values.items()
        }
        decimal = self.decimal or self._decimal_mark(values, readings, delimiter)
        lines = next(iter(columns.values())).text.index
        used = np.any([lines.isin(cells.text.index) for cells in present.values()], axis=0)
        if len(columns) > 1 and used.any() and not used.all():
            self.notes.append(f"Skipped lines {lines[~used].tolist()}, which hold no value.")
            lines = lines[used]
        table = {}
        for name, cells in columns.items():
            if name in self.categorical:
                column = _words(present[name].text).astype("category")
            else:
                numbers = readings[name][decimal]
                column = self._column(name, present[name].text, values[name], numbers, decimal)
            if len(column) < len(lines):
                spelled = cells.text[lines].drop(column.index)
                if len(spelled := spelled[spelled != ""]):
                    self.notes.append(
                        f"Read {list(spelled.unique())} as missing in column {name!r} "
                        f"({len(spelled)} of its cells)."
                    )
                column = column.astype("boolean") if column.dtype == bool else column
            table[name] = column.reindex(lines)
        return pd.DataFrame(table)

    def _present(self, name: str, cells: Cells) -> Cells:
        absent = cells.text.isin(self.missing | {""})
        if name not in self.categorical:
            absent |= cells.text.str.lower().isin(_MISSING) | cells.text.isin(["NA", "na"])
            if not cells.text.str.startswith("+").any():  # Beside "+", a dash is a test's result.
                absent |= cells.text.isin(_DASHES)
        return cells.where(~absent)

    def _without_unit(self, name: str, cells: Cells) -> Cells:
        """Leave what could be values, without a currency or per cent sign that all of them have."""
        cells = cells.where(~cells.text.str.lower().isin(_MISSING_AMONG_VALUES))
        text = cells.text
        if len(text) and (signs := re.findall(f"[%{_CURRENCY}]", text.iloc[0])):
            bare = text.str.replace("-" + signs[0], signs[0] + "-").str.replace(
                _UNIT, "", regex=True
            )
            if text.str.contains(signs[0], regex=False).all() and all(map(is_number, bare)):
                self.notes.append(f"Read column {name!r} as numbers, without the {signs[0]} sign.")
                return Cells(bare, cells.stored)
        return cells

    def _decimal_mark(
        self,
        values: dict[str, Cells],
        readings: dict[str, dict[str, pd.Series]],
        delimiter: str | None,
    ) -> str:
        proof: dict[str, str] = {}
        unclear = ""
        for name, reading in readings.items():
            text, point, comma = values[name].text, reading["."], reading[","]
            if (point.notna() | comma.notna()).sum() <= len(text) / 2:
                continue
            only = {".": point.notna() & comma.isna(), ",": comma.notna() & point.isna()}
            for mark, telling in only.items():
                if telling.any():
                    proof.setdefault(mark, _first(name, text[telling]))
            differs = point.notna() & comma.notna() & (point != comma)
            if delimiter != ";":  # Outside semicolon files, a lone point is a decimal point.
                differs &= text.str.contains(",").astype(bool)
            if differs.any():
                unclear = unclear or _first(name, text[differs])
        if len(proof) == 2:
            raise ValueError(
                f"it has both a decimal point, {proof['.']}, and a decimal comma, {proof[',']}. "
                "Correct one, or list its column in categorical= if it holds no numbers."
            )
        if unclear and not proof:
            raise ValueError(
                f"{unclear} may have decimals or thousands. Pass decimal='.' or decimal=','."
            )
        if "," in proof:
            self.notes.append("Read commas in numbers as decimal marks.")
        return next(iter(proof), ".")

    def _column(
        self, name: str, text: pd.Series, cells: Cells, numbers: pd.Series, decimal: str
    ) -> pd.Series:
        values = cells.text
        if not len(values):
            return _words(text) if len(text) else numbers
        if numbers.notna().all():
            return self._number_column(name, values, numbers[~numbers.isin(self.codes)], decimal)
        lower = values.str.lower()
        if lower.isin(["true", "false"]).all():
            return lower.eq("true").astype(bool)
        dates = self._dates(name, values)
        if dates.notna().all():
            return dates

        for kind, fits in (("numbers", numbers.notna()), ("dates", dates.notna())):
            strays = values[~fits]
            # A stray or two is a slip. Many, as in 2, 3, 4, "5 or more", may well be categories.
            if fits.sum() > len(strays) and len(strays) <= max(1, len(values) / 10):
                names = f" If that line holds the names, pass header_line={strays.index[0]}."
                raise ValueError(
                    f"{_first(name, strays)} stands among {kind}, as {len(strays)} of its "
                    f"{len(values)} cells do. Correct it, or pass missing=[{strays.iloc[0][:60]!r}]"
                    f" if it means no value, skip_lines=[{strays.index[0]}] if the line is not "
                    f"data, or categorical=[{name!r}] if the column holds categories."
                    + ("" if fits.iloc[0] else names)
                )
        fits = numbers.notna() | dates.notna()
        alike = fits | _matches(values, _NEARLY_A_NUMBER)
        if alike.mean() >= 0.5 or 2 * values[alike].nunique() > values.nunique():
            self.doubts.append(
                f"Read column {name!r} as categories, though it looks like numbers or dates, "
                f"because of cells such as {_first(name, values[~fits])}. Correct them, list "
                f"them in missing=, or confirm with categorical=[{name!r}]."
            )
            return _words(text).astype("category")
        return _words(text)

    def _number_column(
        self, name: str, text: pd.Series, numbers: pd.Series, decimal: str
    ) -> pd.Series:
        text = text[numbers.index]
        if not len(text) or not _matches(_digits(text, decimal), "[-+\u2212]?[0-9]+").all():
            return numbers
        if _matches(text, "0[0-9]+").any():
            self.notes.append(
                f"Read column {name!r} as numbers, without their leading zeros. "
                "If they are codes, list it in categorical=."
            )
        if _DATE_NAME.search(name) and numbers.between(*_SERIAL_DATES).all():
            self.doubts.append(
                f"Read column {name!r} as numbers, though they look like a spreadsheet's day "
                "counts. Format them as dates there to get dates in the rules."
            )
        if numbers.abs().max() < 2**53:
            return numbers.astype(np.int64)
        if numbers.abs().max() >= 2**63:
            return numbers
        exact = [int(cell) for cell in _digits(text.str.replace("\u2212", "-"), decimal)]
        return pd.Series(exact, text.index, dtype="Int64")

    def _dates(self, name: str, text: pd.Series) -> pd.Series:
        """Read each cell as a date, or as NaT if it is none."""
        shaped = _matches(text, f"(?i:{_PLAIN_DATE}|{_LOCAL_DATE}|{_SHORT_YEAR}){_TIME}")
        if shaped.mean() < 0.5:
            return pd.Series(pd.NaT, text.index)
        local = text[_matches(text, _LOCAL_DATE + _TIME)]
        dayfirst = bool(len(local)) and self._day_comes_first(name, local)
        if len(short := text[_matches(text, f"(?i:{_SHORT_YEAR}){_TIME}")]):
            self.doubts.append(
                f"Years of two digits, as in {_first(name, short)}, were put within 50 years of "
                "today. Save them with four digits to be sure."
            )
        zoned = bool(_matches(text[shaped], r".*:\d\d.*(Z|UTC|[-+][\d:]+)").any())
        parts = [
            pd.to_datetime(part, format="mixed", dayfirst=first, utc=zoned, errors="coerce")
            for part, first in ((local, dayfirst), (text[shaped].drop(local.index), False))
            if len(part)
        ]
        return pd.concat(parts).reindex(text.index)

    def _day_comes_first(self, name: str, text: pd.Series) -> bool:
        parts = text.str.extract(r"^(\d+)\D(\d+)").astype(int)
        not_month = {True: text[parts[0] > 12], False: text[parts[1] > 12]}
        orders = [True, False] if self.dayfirst is None else [bool(self.dayfirst)]
        possible = [order for order in orders if not len(not_month[not order])]
        if not possible:
            raise ValueError(
                f"{_first(name, not_month[not orders[0]])} has its day and month in another order "
                "than other cells, or than dayfirst= says. Correct it."
            )
        # Dates with points are written day first everywhere.
        if len(possible) == 2 and not _matches(text, r"\d+\..*").all():
            raise ValueError(
                f"{_first(name, text)} may start with the day or the month. "
                "Pass dayfirst=True or dayfirst=False."
            )
        return possible[0]


def _words(text: pd.Series) -> pd.Series:
    return pd.Series(text.tolist(), text.index)  # In pandas's default type for text.
