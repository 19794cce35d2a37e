"""Workbooks. calamine reads the values; openpyxl tells what it cannot: formats and formulas."""

import io
import re
import warnings
import zipfile
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa

from annealtree.core.cautions import filters_restored
from annealtree.tables.cells import spell
from annealtree.tables.files.layout import SAMPLE, Grid
from annealtree.tables.files.unpacking import check_size

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_CELL_BYTES = 32  # What calamine takes for each cell up to the last, even an empty one.
# A formula's cell with no value, unless that is the empty text. Some writers put a 0 in its place.
_FORMULA = rb'<(\w+:)?c\b(?![^>]*t="str")[^>]*>\s*<(\w+:)?f\b([^>]*/>|[^>]*>[^<]*</[\w:]+>)\s*'
_NO_VALUE = rb"(<(\w+:)?v\s*/>|<(\w+:)?v>%s</|</)"


def _choose(book: Any, sheet: str | int | None, grid: Grid) -> str:
    from python_calamine import SheetVisibleEnum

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


def _open_xlsx(content: bytes) -> Any:
    """Check the unpacked size, and return openpyxl's view of the workbook if it has one."""
    from openpyxl import load_workbook

    if not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            return None
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        pattern = re.compile(_FORMULA + _NO_VALUE % (b"0?" * stale))
        found = any(b"f>" in (xml := archive.read(name)) and pattern.search(xml) for name in sheets)
        unsaved = ("", 0)[: 1 + stale] if found else ()
    book = None
    # openpyxl is stricter than calamine, and has no one type of error. The values do without it.
    with suppress(Exception), filters_restored:
        warnings.filterwarnings("ignore", module="openpyxl")  # of the parts that it leaves out
        book = load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
        book.unsaved_values = unsaved
    for sheet in book.worksheets if book else ():
        claimed = (sheet.max_row or 0) * (sheet.max_column or 0)
        sheet.reset_dimensions()
        if claimed > 10**7:  # The claim may count cells that only have a format.
            widest = 0
            for line, row in enumerate(sheet.values, 1):
                if filled := [k for k, value in enumerate(row, 1) if value is not None]:
                    widest = max(widest, filled[-1])
                    check_size(line * widest * _CELL_BYTES)
    return book


def _apply_formats(sheet: Any, unsaved: tuple, rows: list[list[Any]], grid: Grid) -> None:
    """Note the columns in per cent, show padded codes as the sheet does, and find lost values."""
    padded, lost = {}, []
    plain: dict[int, str] = {}  # Each column's first number that is not shown in per cent.
    for line, cells in enumerate(sheet.iter_rows()):
        if line >= SAMPLE and not (unsaved or grid.percent):  # openpyxl is slow.
            break
        for place, cell in enumerate(cells):
            value = rows[line][place] if line < len(rows) and place < len(rows[line]) else ""
            if cell.data_type == "f" and value in unsaved:
                lost.append(cell.coordinate)
            elif type(value) in (int, float):
                if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
                    grid.percent.add(place)
                    continue
                if value and place not in plain:
                    plain[place] = cell.coordinate
                if re.fullmatch("00+", cell.number_format):
                    padded[place] = len(cell.number_format)
    for place, width in padded.items():
        for row in rows:
            if type(row[place]) in (int, float) and row[place] >= 0 and row[place] % 1 == 0:
                row[place] = spell(row[place]).zfill(width)
    grid.doubts += [
        f"Cell {plain[place]} is a plain number among percentages, where 55% is 0.55. If it is "
        "data, give it their scale and format."
        for place in sorted(grid.percent.intersection(plain))
    ]
    if lost:
        grid.doubts.append(
            f"{len(lost):,} formulas, such as that in cell {lost[0]}, have no saved value, and are "
            "read as missing or 0. Open the workbook in a spreadsheet program, and save it."
        )


def read_workbook(content: bytes, sheet: str | int | None) -> Grid:
    """Return the cells of a sheet, by default the largest that is visible."""
    from python_calamine import CalamineError, CalamineWorkbook

    grid = Grid([], np.empty(0))
    try:
        styled = _open_xlsx(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name = _choose(book, sheet, grid)
        cells = book.get_sheet_by_name(name)
        rows: list[list[Any]] = cells.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"it is damaged, locked by a password or not a workbook ({error}). "
            "Save it again as .xlsx or .csv."
        ) from error
    if not rows:
        raise ValueError("the file is empty.")
    if styled is not None:
        with closing(styled):
            _apply_formats(styled[name], styled.unsaved_values, rows, grid)
    # Only downwards: a title or a remark that is merged across columns is still one value.
    for (top, left), (bottom, right) in cells.merged_cell_ranges or ():
        if right > left:
            grid.spanned.append(top + 1)
        if bottom > top and top < len(rows) and left < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
            grid.revised.add(left)
    grid.columns = [pa.chunked_array([list(map(spell, c))]) for c in zip(*rows, strict=True)]
    grid.stored = np.array([[type(cell) in (int, float) for cell in row] for row in rows])
    grid.lines = np.arange(1, len(rows) + 1)
    return grid
