"""Open a table as people save it, and find the data among titles, gaps and totals."""

import csv
import io
import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from itertools import islice, pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from annealtree.tables.type_inference import Cells, Speller, is_number

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_DELIMITERS = "\t;|,"  # The first wins a tie: commas also occur inside names and numbers.
_SAMPLE = 200  # Rows from which the layout is judged.
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean|median|std|stdev):?",
    re.IGNORECASE,
)

_Rows = dict[int, list[Any]]  # The rows that are not empty, by line number.


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    header_line: int | Literal["auto"] | None = "auto",
    skip_lines: Iterable[int] = (),
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    encoding: str = "utf-8-sig",
    missing: Iterable[str | float] = (),
    categorical: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument or Parquet file into a table that `fit` accepts.

    Parameters
    ----------
    path : str or path
        A local file. Its extension tells workbooks and Parquet from delimited text.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. By default, the largest.
    header_line : int, "auto" or None
        The line with the column names, counted from 1 as in an editor; None if there is none.
    skip_lines : iterable of int
        Lines to leave out, such as units or footnotes.
    delimiter : str, optional
        By default whichever of comma, semicolon, tab and bar splits the lines evenly.
    decimal : {".", ","}, optional
        Needed only where the file does not show whether 1,234 is about one or about a thousand.
    dayfirst : bool, optional
        Needed only where a column does not show whether 01/02/2024 is in January or February.
    encoding : str
        Of a text file. The default is UTF-8, with or without a byte-order mark.
    missing : iterable of str or float
        Further spellings of "missing", such as "not measured" or -999.
    categorical : iterable of str
        Columns to keep as categories, spelled as in the file, even if they look like numbers.

    Returns
    -------
    DataFrame
        Its `attrs["notes"]` lists, in sentences, what was skipped or interpreted.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous. The message gives the place and the remedy.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, not a {type(path).__name__}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if delimiter is not None and (not isinstance(delimiter, str) or len(delimiter) != 1):
        raise ValueError(f"delimiter must be one character, not {delimiter!r}.")
    if dayfirst not in (None, True, False):
        raise ValueError(f"dayfirst must be True or False, not {dayfirst!r}.")
    skipped = _listed(skip_lines)
    if not all(isinstance(line, Integral) and int(line) > 0 for line in skipped):
        raise ValueError(f"skip_lines must be line numbers, counted from 1, not {skip_lines!r}.")
    header_line = int(header_line) if isinstance(header_line, Integral) else header_line
    missing = _listed(missing)
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file at {file.absolute()}.")
    categories = [_tidy(name) for name in _listed(categorical)]
    speller = Speller(decimal, dayfirst, missing, categories)
    try:
        if file.suffix.lower() in PARQUET:
            table = _read_parquet(file, missing, categories)
        else:
            if file.suffix.lower() in WORKBOOKS:
                rows = _workbook_rows(file, sheet, speller)
            else:
                rows, delimiter = _text_rows(file, encoding, delimiter)
            for line in skipped:
                if rows.pop(line, None):
                    speller.notes.append(f"Skipped line {line}, as asked.")
            columns = _columns(rows, header_line, speller)
            _require(categories, columns)
            table = speller.convert(columns, delimiter).reset_index(drop=True)
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from error.__cause__
    for doubt in speller.doubts:
        warnings.warn(f"{file.name}: {doubt}", stacklevel=2)
    table.attrs["notes"] = speller.notes + speller.doubts
    return table


def _listed(values: Any) -> list[Any]:
    if values is None:
        return []
    return [values] if np.isscalar(values) else list(values)


def _require(names: list[str], present: Iterable[str]) -> None:
    present = list(present)
    if unknown := [name for name in names if name not in present]:
        raise ValueError(f"categorical names {unknown}, but the columns are {present}.")


def _tidy(cell: Any) -> str:
    """Spell a cell as text, without the differences that nobody can see."""
    if isinstance(cell, str):
        if not cell.isascii():
            cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip("\ufeff\u200b")
        return cell.strip("\0").strip()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def _is_empty(row: list[Any]) -> bool:
    return not any(map(_tidy, row))


def _read_parquet(file: Path, missing: list[Any], categories: list[str]) -> pd.DataFrame:
    try:
        table = pd.read_parquet(file)
    except (OSError, ValueError, NotImplementedError) as error:
        raise ValueError(f"it is not a whole Parquet file ({error}). Export it again.") from error
    named = [name for name in table.index.names if name is not None and name not in table]
    table = (table.reset_index(named) if named else table).reset_index(drop=True)
    _require(categories, table.columns)
    if missing:
        table = table.mask(table.isin(missing))
    return table.astype(dict.fromkeys(categories, "category"))


def _workbook_rows(file: Path, sheet: str | int | None, speller: Speller) -> _Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        if sheet is None:
            sheets = {name: book.get_sheet_by_name(name) for name in names}
            sizes = {name: cells.height * cells.width for name, cells in sheets.items()}
            sheet = max(names, key=sizes.__getitem__)  # The first is often a cover or a key.
            if len(filled := [name for name in names if sizes[name]]) > 1:
                speller.doubts.append(
                    f"Read {sheet!r}, the largest of the sheets {filled}. Choose with sheet=."
                )
        elif isinstance(sheet, int) and 0 <= sheet < len(names):
            sheet = names[sheet]
        if sheet not in names:
            raise ValueError(f"it has no sheet {sheet!r}. Its sheets are {names}.")
        grid = book.get_sheet_by_name(str(sheet)).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(
            f"it is damaged, locked by a password or not a workbook ({error}). "
            "Save it again as .xlsx or .csv."
        ) from error
    return {line: row for line, row in enumerate(grid, 1) if not _is_empty(row)}


def _split(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for row in reader:
            if not _is_empty(row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} cannot be split into fields ({error}). Look there for a stray quote."
        ) from None


def _evenness(text: str, delimiter: str) -> int:
    """Count the sampled lines that a delimiter splits into the prevailing number of fields."""
    widths: Counter[int] = Counter()
    with suppress(ValueError):  # Reported, with its line, if this delimiter is chosen.
        widths.update(len(row) for _, row in islice(_split(text, delimiter, False), _SAMPLE))
    width = max(widths, key=lambda width: (width * widths[width], widths[width]), default=1)
    return widths[width] if width > 1 else 0


def _text_rows(file: Path, encoding: str, delimiter: str | None) -> tuple[_Rows, str]:
    try:
        text = file.read_text(encoding=encoding)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'cp1252' or 'utf-16'.") from None
    except UnicodeError as error:
        raise ValueError(
            f"it is not text in the encoding {encoding} ({error}). Save it as CSV UTF-8, or name "
            "its encoding: encoding='cp1252' for Excel's plain CSV in western Europe and the "
            "Americas, encoding='utf-16' for its Unicode text."
        ) from None
    if hint := re.match(r"sep=(.)\n", text):  # Excel's own way to name the delimiter.
        delimiter, text = delimiter or hint[1], text[hint.end() - 1 :]
    if delimiter is None:
        scores = {mark: _evenness(text[:4_000_000], mark) for mark in _DELIMITERS}
        delimiter = max(scores, key=scores.__getitem__) if any(scores.values()) else ","
    return dict(_split(text, delimiter, True)), delimiter


def _past_a_title(sample: _Rows, line: int) -> int:
    """Return the next line if this one is a title whose commas make it look like a header.

    An empty line then follows it, then a full line of distinct words, and then numbers.
    """
    below = [n for n in sample if n > line][:2]
    if len(below) < 2 or below[0] == line + 1:
        return line
    names, first = sample[below[0]], sample[below[1]]
    worded = all(names) and len(set(names)) == len(names) and not any(map(is_number, names))
    return below[0] if worded and sum(map(is_number, first)) > 1 else line


def _find_header(rows: _Rows) -> int:
    """Return the first line that is about as full as the lines of data are."""
    sample = {line: list(map(_tidy, row)) for line, row in islice(rows.items(), _SAMPLE)}
    filled = {line: sum(map(bool, row)) for line, row in sample.items()}
    typical = int(np.quantile(list(filled.values()), 0.75, method="higher"))
    enough = min(typical, max(3, typical // 2 + 1))
    # pandas and R leave the first name blank, above their row labels.
    has_labels = sum(bool(row[0]) for row in sample.values()) > len(sample) / 2
    line = next(n for n, row in sample.items() if filled[n] + (has_labels and not row[0]) >= enough)
    line = _past_a_title(sample, line)
    numbers = [cell for cell in sample[line] if is_number(cell)]
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers)
    years = years and len(numbers) > 1 and all(a < b for a, b in pairwise(numbers))
    positions = len(numbers) > 2 and numbers == [str(k) for k in range(len(numbers))]
    if numbers and not years and not positions:
        if len(sample.get(line - 1, ())) == len(sample[line]) - 1 > 0:
            raise ValueError(
                f"line {line - 1} has one field fewer than the line below it. If it holds the "
                "column names, add one for the row labels (in R, row.names=FALSE leaves them out), "
                "or pass delimiter=';' if the commas are decimal marks. If it is a title, pass "
                "header_line=None."
            )
        raise ValueError(
            f"line {line} should hold the column names, but it has the number {numbers[0]}. Pass "
            f"header_line={line} if these are the names, the right line if they are elsewhere, or "
            "header_line=None if the file has none."
        )
    return line


def _name_columns(header: list[str], speller: Speller) -> list[str]:
    names: dict[str, None] = {}
    for position, typed in enumerate(header, 1):
        if "\0" in typed:
            raise ValueError("its column names hold NUL bytes. Try encoding='utf-16-le'.")
        name = " ".join(typed.splitlines()) or f"column {position}"
        while name in names:
            name += f" (column {position})"
            speller.doubts.append(f"Two columns are named {typed!r}. The later is now {name!r}.")
        names[name] = None
    return list(names)


def _columns(rows: _Rows, header_line: int | str | None, speller: Speller) -> dict[str, Cells]:
    if not rows:
        raise ValueError("the file is empty.")
    if header_line == "auto":
        header_line = _find_header(rows)
    if header_line is None:
        header = [""] * len(next(iter(rows.values())))
    elif isinstance(header_line, int) and header_line in rows:
        header = list(map(_tidy, rows[header_line]))
        for line in [line for line in rows if line < header_line]:
            title = " ".join(filter(None, map(_tidy, rows.pop(line))))
            speller.notes.append(f"Skipped line {line}, above the header: {title[:80]!r}.")
        typed = rows.pop(header_line)
        # A file pasted together from several repeats its header.
        if len(typed) > 1 and not any(map(is_number, header)):
            for line in [line for line, row in rows.items() if row == typed]:
                del rows[line]
                speller.notes.append(f"Skipped line {line}, which repeats the header.")
    else:
        raise ValueError(f"header_line={header_line!r} is not a line with text. Count from 1.")
    if not rows:
        raise ValueError("it has column names but no rows of data.")

    named = max((k for k, name in enumerate(header, 1) if name), default=len(header))
    for line, row in rows.items():
        if len(row) < named or not _is_empty(row[len(header) :]):
            raise ValueError(
                f"line {line} has {len(row)} fields, where {len(header)} are expected. Look there "
                "for a line cut short or a delimiter outside quotes, or leave the line out with "
                f"skip_lines=[{line}]. If a title was taken for the names, pass header_line=."
            )
        row += [""] * (len(header) - len(row))

    columns = {}
    lines = pd.Index(list(rows))
    for position, name in enumerate(_name_columns(header, speller)):
        cells = [row[position] for row in rows.values()]
        text = pd.Series(list(map(_tidy, cells)), lines, dtype="string")
        if header[position] or text.ne("").any():
            stored = [cell if type(cell) in (int, float) else np.nan for cell in cells]
            columns[name] = Cells(text, pd.Series(stored, lines, dtype=float))
            if not header[position] and header_line is not None:
                speller.notes.append(f"Column {position + 1} has no name, and is called {name!r}.")
    _drop_sums(columns, speller)
    _question_footnote(columns, speller)
    return columns


def _drop_sums(columns: dict[str, Cells], speller: Speller) -> None:
    """Drop a last row that is labelled as a total, if a column does add up to it."""
    last = {name: cells.text.iloc[-1] for name, cells in columns.items()}
    name = next(filter(last.get, last), None)
    if name is None or not _TOTAL.fullmatch(last[name]):
        return
    text = columns[name].text
    if len(text) < 3 or text.eq(last[name]).sum() > 1:
        return
    where = f"line {text.index[-1]}"
    if any(map(speller.ends_in_sum, columns.values())):
        speller.notes.append(f"Skipped {where}, which holds the columns' totals.")
        columns.update({n: Cells(c.text.iloc[:-1], c.stored.iloc[:-1]) for n, c in columns.items()})
    else:
        speller.doubts.append(
            f"Kept {where}, which starts with {last[name]!r}. If it is not data, "
            f"pass skip_lines=[{text.index[-1]}]."
        )


def _question_footnote(columns: dict[str, Cells], speller: Speller) -> None:
    """Warn of a last line that holds nothing but a phrase of its own, in the first column."""
    first, *others = (cells.text for cells in columns.values())
    phrase, line = first.iloc[-1], first.index[-1]
    alone = len(others) > 1 and not any(text.iloc[-1] for text in others)
    if alone and re.search(r"[^\W\d].*[ :]|^[*#]", phrase) and first.eq(phrase).sum() == 1:
        speller.doubts.append(
            f"Kept line {line}, which holds only {phrase[:60]!r}. If it is a footnote, pass "
            f"skip_lines=[{line}]."
        )
