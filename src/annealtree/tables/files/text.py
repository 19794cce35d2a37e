"""Delimited text. Arrow splits the rows; `csv` samples the first, and takes those Arrow skips."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import compress, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from annealtree.tables.files.layout import SAMPLE, Grid
from annealtree.tables.parsing import dates, is_number

_DELIMITERS = "\t;|,"  # The first wins a tie: commas also occur inside names and numbers.
_BLOCK = 2**22  # Bytes that are split at once. No row may be longer.


def _requote(text: str, delimiter: str) -> tuple[str, dict[int, str | None]]:
    """Give quoted cells the one form that Arrow and `csv` read without loss.

    Return too, by line, the cells that span lines, and None for one that is never closed.
    """
    stop = re.escape(delimiter + "\t" * (delimiter == " ")) + "\n"
    close = rf'"(?=[ \t]*[{stop}])'
    forms = (
        rf'(?P<doubled>[^"]*+(?:""[^"]*+)*){close}',
        rf'(?P<escaped>[^"]*+(?:(?<=\\)"[^"]*+)*){close}',  # R escapes quotes, and nothing else.
        rf'(?P<typed>[^"{stop}]*+"[^{stop}]*)',  # as in: "big" one
        "(?P<unclosed>)",
    )
    plain = rf'"[^"\n]*+{close}(?:[^"]*+(?<=[{stop}])"[^"\n]*+{close}){{0,999}}'  # skipped in runs
    cells = re.compile(rf'[{stop}](?:{plain}| *+"(?:{"|".join(forms)}))')
    end = text.find("\n", text.rfind('"') + 1) + 1 or len(text)  # Often only the names are quoted.
    quoted, parts, line, done = f"\n{text[:end]}\n", list[str](), 0, 0
    tall: dict[int, str | None] = {}
    for cell in cells.finditer(quoted):
        if form := cell.lastgroup:
            held = cell[form].replace('\\"' if form == "escaped" else '""', '"')
            held = '"' + cell[form] if form in ("typed", "unclosed") else held
            parts += quoted[done : cell.start() + 1], '"' + held.replace('"', '""') + '"'
            line, done = line + parts[-2].count("\n"), cell.end()
            if form == "unclosed" or "\n" in held:
                tall[line] = None if form == "unclosed" else held
                line += held.count("\n")
    return "".join([*parts, quoted[done:-1], text[end:]])[1:] if parts else text, tall


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":  # Any run of spaces and tabs is one delimiter.
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _sample(head: list[str], delimiter: str) -> tuple[int, list[list[str]]]:
    """Return the prevailing number of fields in the first rows, and those rows."""
    rows: list[list[str]] = []
    lines = io.StringIO(_requote("".join(head), delimiter)[0])
    with suppress(csv.Error):  # Reported if this delimiter is chosen.
        rows.extend(row for row in _split(lines, delimiter) if "".join(row).strip())
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (width * widths[width], widths[width]), default=1), rows


def _find_delimiter(head: list[str], names: Collection[str]) -> str:
    """Return the delimiter that splits most lines evenly, or that reveals a model's names."""
    samples = {mark: _sample(head, mark) for mark in _DELIMITERS + " "}
    even = {m: sum(len(row) == n > 1 for row in rows) for m, (n, rows) in samples.items()}
    best = max(_DELIMITERS, key=even.__getitem__) if any(map(even.get, _DELIMITERS)) else ","
    known = {
        mark: max((sum(cell.strip() in names for cell in row) for row in rows), default=0)
        for mark, (_, rows) in samples.items()
        if names
    }
    if any(known.values()):
        return max(best + _DELIMITERS + " ", key=known.__getitem__)
    if even[best] and (best != "," or re.search(r"\D,|,\D", re.sub('"[^"]*"', "_", "".join(head)))):
        return best
    width, rows = samples[" "]
    if even[" "] < max(even[best], len(rows) / 2, 1):
        return best
    return " " if '" ' in "".join(head) or _has_spaced_columns(rows, width) else best


def _has_spaced_columns(rows: list[list[str]], width: int) -> bool:
    """Tell columns from the spaces within one: "Ann Lee", "70 kg", "stage 2" or "5 Jan 2024"."""
    if all(is_number(cell) for row in rows for cell in row):
        return True
    wide = [row for row in rows if len(row) >= max(2, width - 1)]
    numeric = [any(map(is_number, row)) for row in wide]
    if not any(numeric) or all(numeric) or (numeric[0] and len(rows[0]) == 1):
        return False
    first, last = ({row[end].lower() for row in rows[1:]} for end in (0, -1))
    if width == 2 and not any(map(is_number, last)):
        return len(rows[0]) > 1 and (len(last) > 1 or len(last.pop()) > 3)
    if width == 2 and first <= {word.lower() for word in rows[0]}:
        return False
    lines = pa.array([" ".join(row) for row in compress(wide, numeric)])
    return bool(np.isnat(dates(lines, np.ones(len(lines), dtype=bool)).day_first).all())


def decode(stream: IO[bytes], encoding: str) -> str:
    """Return a file's text, with one kind of line ending."""
    try:
        with io.TextIOWrapper(stream, encoding) as text:
            return text.read()
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'cp1252' or 'utf-16'.") from None
    except UnicodeError as error:
        raise ValueError(
            f"it is not text in the encoding {encoding} ({error}). Save it as CSV UTF-8, or name "
            "its encoding: encoding='cp1252' for Excel's plain CSV in western Europe and the "
            "Americas, encoding='utf-16' for its Unicode text."
        ) from None


def read_text(text: Any, delimiter: str | None, names: Collection[str]) -> Grid:
    """Split a text file into fields. `names` are those of a model's columns, if there is one."""
    if hint := re.match(r"sep=(.)\n", text[:6]):  # Excel's own way to name the delimiter.
        delimiter, text = delimiter or hint[1], text[5:]
    head = [line[0] for line in islice(re.finditer(".*\n|.+", text), SAMPLE)]
    del head[max(3, text.count("\n", 0, _BLOCK // 8) + 1) :]
    if not head:
        raise ValueError("the file is empty.")
    if "\0" in head[0].strip("\0\n"):
        raise ValueError("its first line holds NUL bytes. If it is text, try encoding='utf-16-le'.")
    delimiter = delimiter or _find_delimiter(head, names)
    if delimiter in '\0\r\n"':
        raise ValueError(f"delimiter={delimiter!r} cannot be used. Save the file with commas.")
    grid = Grid([], np.empty(0), delimiter=delimiter, quoted=head[0][0] == '"')
    width, (text, tall) = _sample(head, delimiter)[0], _requote(text, delimiter)
    within: list[int] = []  # Arrow counts rows, but a cell may span several lines.
    for line, cell in tall.items():
        if cell is None:
            raise ValueError(
                f"line {line} has a quoted cell that runs into other text or to the end of data. "
                "Look there for a stray quote."
            )
        breaks, marks = cell.count("\n"), cell.count(delimiter)
        within += range(line, line + breaks)
        if not grid.doubts and 0 < marks <= breaks * (width - 1) and marks % (width - 1) == 0:
            grid.doubts.append(
                f"A cell on line {line} holds what looks like a row of the table. Look there for "
                "a stray quote."
            )
    # Arrow splits only at ASCII, so the unit separator stands in for a delimiter such as "§".
    mark = delimiter if delimiter.isascii() else "\x1f"
    text, fields, odd = text.replace(delimiter, mark).encode(), list(map(str, range(width))), {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = row.text.replace(mark, delimiter)
        return "skip"

    block = max(_BLOCK, 8 * max(map(len, head)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=block, column_names=fields),
            arrow_csv.ParseOptions(
                delimiter=mark,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(fields, pa.string()),
                null_values=[""],
                strings_can_be_null=width == 1,
                quoted_strings_can_be_null=False,
            ),
        )
        lines = np.delete(np.arange(len(table) + len(odd) + len(within)), within) + 1
        grid.ragged = {int(lines[k]): next(_split([row], delimiter)) for k, row in odd.items()}
    except (pa.ArrowInvalid, csv.Error) as error:
        raise ValueError(f"it cannot be split into rows ({error}). Check its quotes.") from None
    grid.columns, grid.lines = table.columns, np.delete(lines, list(odd))
    if mark != delimiter:
        grid.columns = [pc.replace_substring(column, mark, delimiter) for column in grid.columns]
    if width == 1:  # A row with no value is written as "", and is no empty line.
        grid.kept = grid.lines[pc.equal(grid.columns[0], "").fill_null(False).to_numpy()]
        grid.columns[0] = grid.columns[0].fill_null("")
    return grid
