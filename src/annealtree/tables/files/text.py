"""Delimited text. Arrow splits the rows; `csv` samples the first, and takes those Arrow skips."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import compress, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from annealtree.tables.cells import raw
from annealtree.tables.files.layout import SAMPLE, Grid
from annealtree.tables.files.unpacking import Opener
from annealtree.tables.parsing import dates, is_number

_DELIMITERS = "\t;|,"  # The first wins a tie: commas also occur inside names and numbers.
_BLOCK = 2**22  # Bytes that are split at once. No row may be longer.


def _split(lines: list[str], delimiter: str, **dialect: Any) -> Any:
    if delimiter == " ":  # Any run of spaces and tabs is one delimiter.
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)


def _sample(head: list[str], delimiter: str, escape: str | None) -> tuple[int, list[list[str]]]:
    """Return the prevailing number of fields in the first rows, and those rows."""
    rows: list[list[str]] = []
    with suppress(csv.Error):  # Reported, with its line, if this delimiter is chosen.
        rows.extend(
            row for row in _split(head, delimiter, escapechar=escape) if "".join(row).strip()
        )
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (width * widths[width], widths[width]), default=1), rows


def _find_delimiter(head: list[str], escape: str | None, names: Collection[str]) -> str:
    """Return the delimiter that splits most lines evenly, or that reveals a model's names."""
    samples = {mark: _sample(head, mark, escape) for mark in _DELIMITERS + " "}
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


def _strictly(lines: list[str], first: int, delimiter: str, escape: str | None) -> list[list[str]]:
    """Split some lines, or name the one with a stray quote."""
    reader, rows = _split(lines, delimiter, escapechar=escape, strict=True), []
    line = first
    try:
        for row in reader:
            rows.append(row)
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"line {line} cannot be split into fields ({error}). Look there for a stray quote."
        ) from None
    return rows


def read_text(opener: Opener, encoding: str, delimiter: str | None, names: Collection[str]) -> Grid:
    """Split a text file into fields. `names` are those of a model's columns, if there is one."""
    try:
        with opener() as stream, io.TextIOWrapper(stream, encoding) as text:
            head = text.readlines(_BLOCK // 8)[:SAMPLE]
            head += islice(text, 2 * (len(head) < 3))
        return _read(opener, encoding, head, delimiter, names)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'cp1252' or 'utf-16'.") from None
    except UnicodeError as error:
        raise ValueError(
            f"it is not text in the encoding {encoding} ({error}). Save it as CSV UTF-8, or name "
            "its encoding: encoding='cp1252' for Excel's plain CSV in western Europe and the "
            "Americas, encoding='utf-16' for its Unicode text."
        ) from None


def _read_as_ascii(opener: Opener, encoding: str, delimiter: str, names: Collection[str]) -> Grid:
    """Arrow splits only at ASCII, so the unit separator stands in for a delimiter such as "§"."""
    with io.TextIOWrapper(opener(), encoding) as text:
        content = text.read().replace(delimiter, "\x1f").encode()
    grid = read_text(lambda: io.BytesIO(content), "utf-8", "\x1f", names)
    grid.columns = [pc.replace_substring(column, "\x1f", delimiter) for column in grid.columns]
    for row in grid.ragged.values():
        row[:] = (cell.replace("\x1f", delimiter) for cell in row)
    return grid


def _read(
    opener: Opener, encoding: str, head: list[str], delimiter: str | None, names: Collection[str]
) -> Grid:
    if not head:
        raise ValueError("the file is empty.")
    if "\0" in head[0].strip("\0\n"):
        raise ValueError("its first line holds NUL bytes. If it is text, try encoding='utf-16-le'.")
    if hint := re.fullmatch(r"sep=(.)\n", head[0]):  # Excel's own way to name the delimiter.
        delimiter, head[0] = delimiter or hint[1], "\n"
    escape = "\\" if re.search(r'\\"(?!")\w.*\\"', "".join(head)) else None  # as R writes quotes
    delimiter = delimiter or _find_delimiter(head, escape, names)
    if not delimiter.isascii():
        return _read_as_ascii(opener, encoding, delimiter, names)
    if delimiter in '\0\r\n"':
        raise ValueError(f"delimiter={delimiter!r} cannot be used. Save the file with commas.")
    width, odd = _sample(head, delimiter, escape)[0], {}

    def set_aside(row: Any) -> str:
        odd[row.number] = re.sub(r"\r\n?", "\n", row.text)
        return "skip"

    fields = list(map(str, range(width)))
    block = max(_BLOCK, 8 * max(map(len, head)))
    try:
        with opener() as stream:
            table = arrow_csv.read_csv(
                stream,
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=block, column_names=fields, encoding=encoding
                ),
                arrow_csv.ParseOptions(
                    delimiter=delimiter,
                    escape_char=escape or False,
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
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise UnicodeError(error) from None
        raise ValueError(
            f"it cannot be split into rows ({error}). Look for a stray quote."
        ) from None

    grid = Grid(table.columns, np.empty(0), delimiter=delimiter, quoted='"' in head[0][:1])
    # Arrow counts rows, but a cell may span several lines.
    heights = np.ones(len(table) + len(odd), dtype=np.int64)
    regular = np.delete(np.arange(len(heights)), np.array(list(odd), dtype=np.int64) - 1)
    swallowed = np.zeros(len(table), dtype=bool)
    for place, column in enumerate(grid.columns):
        if all(raw(chunk)[0].min(initial=255) > ord(" ") for chunk in column.chunks):
            continue
        if any((raw(chunk)[0] == ord('"')).any() for chunk in column.chunks):
            padded = pc.match_substring_regex(column, '^ +".*" *$')  # as in: 1, "a"
            bare = pc.replace_substring_regex(column, '^ +"(.*)" *$', r"\1")
            column = pc.if_else(padded, pc.replace_substring(bare, '""', '"'), column)
        if any(np.isin(raw(chunk)[0], (10, 13)).any() for chunk in column.chunks):
            column = pc.replace_substring_regex(column, r"\r\n?", "\n")
            breaks, marks = (
                pc.count_substring(column, c).fill_null(0).to_numpy() for c in ("\n", delimiter)
            )
            heights[regular] += breaks
            swallowed |= (
                (marks > 0) & (marks % max(width - 1, 1) == 0) & (marks <= breaks * (width - 1))
            )
        grid.columns[place] = column
    for number, text in odd.items():
        heights[number - 1] += text.count("\n")
    lines = np.cumsum(heights) - heights + 1
    grid.lines = lines[regular]
    if width == 1:  # A row with no value is written as "", and is no empty line.
        grid.kept = grid.lines[pc.equal(grid.columns[0], "").fill_null(False).to_numpy()]
        grid.columns[0] = grid.columns[0].fill_null("")
    # Arrow lets a quote that is never closed run to the end of the file.
    if len(table) and heights[regular[-1]] > 1:
        with io.TextIOWrapper(opener(), encoding) as file:
            _strictly(
                list(islice(file, grid.lines[-1] - 1, None)), grid.lines[-1], delimiter, escape
            )
    for number, text in odd.items():
        line = int(lines[number - 1])
        grid.ragged[line] = next(iter(_strictly([text], line, delimiter, escape)), [])
    if hint:
        grid.drop([1])
    if swallowed.any():
        grid.doubts.append(
            f"A cell on line {lines[regular][swallowed.argmax()]} holds what looks like a row of "
            "the table. Look there for a stray quote."
        )
    return grid
