"""Workbooks. calamine reads the values, but cannot tell their formats or formulas."""

import io
import re
import warnings
import zipfile
from contextlib import suppress
from itertools import product
from typing import IO, Any
from xml.etree.ElementTree import iterparse

import numpy as np
import pyarrow as pa
from openpyxl import load_workbook
from openpyxl.utils import get_column_letter
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from annealtree.core.cautions import filters_restored
from annealtree.tables.cells import spell
from annealtree.tables.files.layout import Grid
from annealtree.tables.files.unpacking import check_size

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_CELL_BYTES = 32  # What calamine takes for each cell up to the last, even an empty one.
# A formula's cell with no value, unless that is the empty text. Some writers put a 0 in its place.
_FORMULA = rb'<(\w+:)?c\b(?![^>]*t="str")[^>]*>\s*<(\w+:)?f\b([^>]*/>|[^>]*>[^<]*</[\w:]+>)\s*'
_NO_VALUE = rb"(<(\w+:)?v\s*/>|<(\w+:)?v>%s</|</)"
_TELLING = rb'numFmtId="(9|10)"|formatCode="([^"]*%|00+")'  # formats in per cent, or padded
_SHOWN = re.compile(r'(00+)|(?:"[^"]*"|\\.|[^"\\%])*%.*')  # In quotes, % is only a label.
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def _choose(book: Any, sheet: str | int | None, grid: Grid) -> str:
    names = book.sheet_names
    if sheet is None:
        sheets = {name: book.get_sheet_by_name(name) for name in names}
        sizes = {name: cells.height * cells.width for name, cells in sheets.items()}
        hidden = [s.name for s in book.sheets_metadata if s.visible != SheetVisibleEnum.Visible]
        filled = [name for name in names if sizes[name] and name not in hidden]
        sheet = max(filled or names, key=sizes.__getitem__)  # The first is often a cover or a key.
        if len(filled) > 1 or sheet in hidden:
            grid.doubts.append(
                f"Read {sheet!r}, the largest of the sheets {filled or names}. Choose with sheet=."
            )
        grid.notes += [f"Left out the hidden sheet {name!r}." for name in hidden if name != sheet]
        if sheet != max(names, key=sizes.__getitem__):
            grid.revised.update(range(sheets[sheet].total_width + 1))
    elif isinstance(sheet, int) and 0 <= sheet < len(names):
        sheet = names[sheet]
    if sheet not in names:
        raise ValueError(f"it has no sheet {sheet!r}. Its sheets are {names}.")
    return str(sheet)


def _open_xlsx(archive: zipfile.ZipFile, content: bytes) -> tuple[Any, tuple]:
    """Return openpyxl's view, if it has more to tell, and what an unsaved formula reads as."""
    stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    pattern = re.compile(_FORMULA + _NO_VALUE % (b"0?" * stale))
    sheets = (archive.read(name) for name in archive.namelist() if "xl/worksheets/" in name)
    unsaved = ("", 0)[: 1 + stale] if any(b"f>" in x and pattern.search(x) for x in sheets) else ()
    styles = b"".join(archive.read(name) for name in archive.namelist() if "styles.xml" in name)
    book = None
    # openpyxl is stricter than calamine, and has no one type of error. The values do without it.
    with suppress(Exception), filters_restored:
        warnings.filterwarnings("ignore", module="openpyxl")  # of the parts that it leaves out
        book = load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
    for sheet in book.worksheets if book else ():
        claimed, widest = (sheet.max_row or 0) * (sheet.max_column or 0), 0
        sheet.reset_dimensions()  # The claim may count cells that only have a format.
        for line, row in enumerate(sheet.values if claimed > 10**7 else (), 1):
            if filled := [k for k, value in enumerate(row, 1) if value is not None]:
                check_size(line * (widest := max(widest, filled[-1])) * _CELL_BYTES)
    return book if unsaved or re.search(_TELLING, styles) else None, unsaved  # It is slow.


def _xlsx_formats(sheet: Any, unsaved: tuple, rows: list[list[Any]], grid: Grid) -> dict:
    """Return "%" or "000" by row and column, and warn of formulas whose values are lost."""
    formats, lost = {}, []
    for line, cells in enumerate(sheet.iter_rows()):
        for place, cell in enumerate(cells):
            value = rows[line][place] if line < len(rows) and place < len(rows[line]) else ""
            if cell.data_type == "f" and value in unsaved:
                lost.append(cell.coordinate)
            elif value != "" and (shown := _SHOWN.fullmatch(cell.number_format)):
                formats[line, place] = shown[1] or "%"
    if lost:
        grid.doubts.append(
            f"{len(lost):,} formulas, such as that in cell {lost[0]}, have no saved value, and are "
            "read as missing or 0. Open the workbook in a spreadsheet program, and save it."
        )
    return formats


def _ods_formats(xml: IO[bytes], name: str) -> tuple[dict, list]:
    """Return the same formats, by the text that each cell shows, and the merged ranges."""

    def last(part: Any, start: int, what: str) -> int:
        return start + int(part.get(f"{_ODS}number-{what}", 1)) - 1

    formats, merged, bottom = {}, [], -1
    for _, part in iterparse(xml):
        if part.tag == f"{_ODS}table-row":
            top, bottom, right = bottom + 1, last(part, bottom + 1, "rows-repeated"), -1
            for cell in part:
                left, right = right + 1, last(cell, right + 1, "columns-repeated")
                kind, text = cell.get(_ODS_TYPE), cell.findtext("{*}p", "")
                if kind == "percentage" or (kind == "float" and re.fullmatch(r"0\d+", text)):
                    for at in product(range(top, bottom + 1), range(left, right + 1)):
                        formats[at] = text if kind == "float" else "%"
                end = last(cell, top, "rows-spanned"), last(cell, left, "columns-spanned")
                merged += [((top, left), end)] * (end != (top, left))
            part.clear()
        elif part.tag == f"{_ODS}table" and part.get(f"{_ODS}name") == name:
            break
        elif part.tag == f"{_ODS}table":
            formats, merged, bottom = {}, [], -1
    return formats, merged


def _apply_formats(formats: dict, rows: list[list[Any]], stored: Any, grid: Grid) -> None:
    """Note the columns in per cent, and show padded codes as the sheet does."""
    grid.percent = {at[1] for at, shown in formats.items() if shown == "%" and stored[at]}
    widths = {at[1]: len(shown) for at, shown in formats.items() if "0" in shown and stored[at]}
    for place, width in widths.items():
        for line in np.flatnonzero(stored[:, place]):
            if (text := spell(rows[line][place])).isdigit():
                rows[line][place], stored[line, place] = text.zfill(width), False
    for place in sorted(grid.percent):
        lines = np.flatnonzero(stored[:, place]).tolist()
        if plain := [k for k in lines if rows[k][place] and formats.get((k, place)) != "%"]:
            grid.doubts.append(
                f"Cell {get_column_letter(place + 1)}{plain[0] + 1} is a plain number among "
                "percentages, where 55% is 0.55. If it is data, give it their scale and format."
            )


def read_workbook(content: bytes, sheet: str | int | None) -> Grid:
    """Return the cells of a sheet, by default the largest that is visible."""
    grid, parts = Grid([], np.empty(0)), []
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            parts = (archive := zipfile.ZipFile(io.BytesIO(content))).namelist()
            check_size(sum(member.file_size for member in archive.infolist()))
        styled, unsaved = _open_xlsx(archive, content) if "xl/workbook.xml" in parts else (None, ())
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        cells = book.get_sheet_by_name(name := _choose(book, sheet, grid))
        rows: list[list[Any]] = cells.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"it is damaged, locked by a password or not a workbook ({error}). "
            "Save it again as .xlsx or .csv."
        ) from error
    if not rows:
        raise ValueError("the file is empty.")
    formats = _xlsx_formats(styled[name], unsaved, rows, grid) if styled else {}
    merged = cells.merged_cell_ranges or []
    if "content.xml" in parts:
        formats, merged = _ods_formats(archive.open("content.xml"), name)
    # Only downwards: a title or a remark that is merged across columns is still one value.
    for (top, left), (bottom, right) in merged:
        if right > left:
            grid.spanned.append(top + 1)
        if bottom > top and top < len(rows) and left < len(rows[0]):
            for line in range(top + 1, min(bottom + 1, len(rows))):
                rows[line][left] = rows[top][left]
                formats[line, left] = formats.get((top, left), "")
            grid.revised.add(left)
    grid.stored = np.array([[type(cell) in (int, float) for cell in row] for row in rows])
    _apply_formats(formats, rows, grid.stored, grid)
    grid.columns = [pa.chunked_array([list(map(spell, c))]) for c in zip(*rows, strict=True)]
    grid.lines = np.arange(1, len(rows) + 1)
    return grid
