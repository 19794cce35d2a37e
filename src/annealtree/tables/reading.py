"""`read_table`: its options, and the way from a file to a DataFrame."""

import io
import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from annealtree.core.cautions import warn
from annealtree.tables.cells import spell
from annealtree.tables.conversion import Converter
from annealtree.tables.files import typed, workbook
from annealtree.tables.files.layout import find_table
from annealtree.tables.files.text import decode, read_text
from annealtree.tables.files.unpacking import unpack
from annealtree.tables.spelling import attach
from annealtree.tables.type_inference import Options


def read_table(
    path: str | os.PathLike[str],
    *,
    like: Any = None,
    sheet: str | int | None = None,
    header_line: int | Literal["auto"] | None = "auto",
    skip_lines: Iterable[int] = (),
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    missing: Iterable[str | float] = (),
    categorical: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a text, Excel, OpenDocument, Parquet, Stata, SPSS or SAS file into a table for `fit`.

    Parameters
    ----------
    path : str or path
        A local file, of at most 4 GB unpacked. Its extension gives the format, and may be followed
        by .gz, .bz2, .xz, .zst or .zip.
    like : fitted tree or rule list, optional
        Read the model's columns as it knows them: their kinds and levels, and the decimal mark,
        order of day and month, and `missing` of its training file. Use it for rows to predict.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. By default, the largest that is visible.
    header_line : int, "auto" or None
        The line with the column names, counted from 1 as in an editor; None if there is none.
    skip_lines : iterable of int
        Lines to leave out, such as units or footnotes.
    delimiter : str, optional
        By default whichever of comma, semicolon, tab, bar and space splits the lines evenly.
    decimal : {".", ","}, optional
        Needed only where a column does not show whether 1,234 is about one or about a thousand.
    dayfirst : bool, optional
        Needed only where a column does not show whether 01/02/2024 is in January or February.
    encoding : str, optional
        The default is UTF-8, or what the file declares; for Stata 13 and older, Latin-1.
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
        If the file is damaged, ambiguous or too large. The message gives the place and the remedy.

    Notes
    -----
    Text: a byte-order mark, Excel's `sep=;` line and spaces around values are ignored. Backslashes
    stay as typed, and so do quotes that do not enclose a whole cell. Within a quoted cell, a
    doubled or escaped quote is one quote. Under a header that is one name short, as R writes it,
    the first field becomes the index, unless it only counts the rows.

    Workbooks: a formula gives its saved value, and hidden sheets are left out. A cell merged over
    several rows fills each, except in .xlsb. In .xlsx and .ods, a number shown with leading zeros
    pads its whole column.

    Parquet: types and categoricals are kept, and a named index becomes a column. Categories that
    are numbers are sorted, since the file does not keep their order.

    Stata, SPSS and SAS: declared missing codes become missing, and date and time formats become
    dates and durations. If under half of a column's distinct values have labels, it stays numbers,
    with a warning. SAS's labels come from formats.sas7bcat in the same folder, or from a catalogue
    that is named as the file is. These files take only `like`, `missing`, `categorical` and
    `encoding`, and Parquet only the first three.

    `like` keeps a row of nothing but missing values, and a last row "Total" if that is a level.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, not a {type(path).__name__}.")
    if like is not None and not (hasattr(like, "schema_") and hasattr(like, "_used_columns")):
        raise ValueError(f"like must be a fitted tree or rule list, not {like!r:.80}.")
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
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file at {file.absolute()}.")

    order = None if dayfirst is None else bool(dayfirst)
    missing = _listed(missing)
    options = Options(decimal, order, tuple(map(spell, missing)))
    converter = Converter(options, list(map(spell, _listed(categorical))), like)
    named = like is not None and like.schema_.named
    known = {column.name: column.levels for column in like.schema_} if named else {}
    try:
        suffix, stream = unpack(file)
        with stream:
            if suffix in typed.FORMATS:
                content = typed.read_typed(io.BytesIO(stream.read()), suffix, file, encoding)
                table = converter.from_typed(*content, missing)
            else:
                if suffix in workbook.SUFFIXES:
                    grid = workbook.read_workbook(stream.read(), sheet)
                else:
                    grid = read_text(decode(stream, encoding or "utf-8-sig"), delimiter, known)
                table = converter.from_grid(grid, *find_table(grid, header_line, skipped, known))
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from error.__cause__
    for doubt in converter.doubts:
        warn(f"{file.name}: {doubt}")
    table.attrs = {"notes": converter.notes + converter.doubts}
    attach(table, converter.origins)
    return table


def _listed(values: Any) -> list[Any]:
    if values is None:
        return []
    return [values] if np.isscalar(values) else list(values)
