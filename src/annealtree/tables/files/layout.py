"""Find the table among a sheet's titles, gaps and totals."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from annealtree.tables import parsing
from annealtree.tables.cells import Cells, flags, spell, tidy
from annealtree.tables.missing import NEVER, scope
from annealtree.tables.parsing import is_number

SAMPLE = 200  # Rows from which the layout is judged.
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean|median|std|stdev):?",
    re.IGNORECASE,
)
Known = Mapping[str, Collection[Any]]  # A model's columns, with their levels.
_Rows = dict[int, list[str]]  # by line number


@dataclass
class Grid:
    """The cells of a text file or a sheet, as text.

    Attributes
    ----------
    columns : list of ChunkedArray
    lines : ndarray of int
        The line of each row of `columns`.
    ragged : dict
        The other lines, which have more or fewer fields.
    stored : ndarray of shape (n_lines, n_columns), optional
        Where a workbook holds a number.
    percent, revised : set of int
        The columns that a workbook shows in per cent, and those that release 0.1.0 misread.
    quoted : bool
        Whether the file starts with a quote.
    kept, spanned : sequence of int
        The lines that are rows though they hold no text, and those with a cell over two columns.
    """

    columns: list[pa.ChunkedArray]
    lines: np.ndarray
    ragged: _Rows = field(default_factory=dict)
    stored: np.ndarray | None = None
    percent: set[int] = field(default_factory=set)
    revised: set[int] = field(default_factory=set)
    delimiter: str | None = None
    quoted: bool = False
    kept: Any = ()
    spanned: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def rows(self, start: int, count: int) -> _Rows:
        """Return some rows of `columns`."""
        columns = (column[start : start + count].to_pylist() for column in self.columns)
        lines = self.lines[start : start + count].tolist()
        return dict(
            zip(lines, (list(map(spell, r)) for r in zip(*columns, strict=True)), strict=True)
        )

    def find(self, row: list[str]) -> list[int]:
        """Return the lines that hold just these cells."""
        at = np.arange(len(self.lines))
        for column, cell in zip(self.columns, row + [""] * len(self.columns), strict=False):
            if len(at):
                at = at[flags(pc.equal(tidy(column.take(at).combine_chunks()), cell))]
        bare = [cell for cell in row if cell]
        ragged = [n for n, r in self.ragged.items() if list(filter(None, map(spell, r))) == bare]
        return sorted([*self.lines[at].tolist(), *ragged])

    def drop(self, lines: Iterable[int]) -> list[int]:
        """Leave some lines out, and return those that there were."""
        lines = list(lines)
        gone = np.isin(self.lines, lines)
        found = [*self.lines[gone].tolist(), *(n for n in lines if self.ragged.pop(n, None))]
        kept = np.flatnonzero(~gone)
        unbroken = len(kept) and kept[-1] - kept[0] < len(kept)
        for place, column in enumerate(self.columns if gone.any() else ()):
            self.columns[place] = (
                column[kept[0] : kept[-1] + 1] if unbroken else column.filter(~gone)
            )
        self.lines = self.lines[kept]
        return sorted(found)

    def square(self, width: int, least: int) -> None:
        """Bring every line to one width. It needs `least` fields, and no text beyond the width."""
        wrong = {
            n: len(r)
            for n, r in self.ragged.items()
            if len(r) < least or "".join(r[width:]).strip()
        }
        spare = [
            pc.not_equal(pc.utf8_trim_whitespace(c), "").to_numpy() for c in self.columns[width:]
        ]
        bad = np.any([np.full(len(self.lines), len(self.columns) < least), *spare], axis=0)
        wrong |= dict.fromkeys(self.lines[bad][:1].tolist(), len(self.columns))
        if wrong:
            line = min(wrong)
            raise ValueError(
                f"line {line} has {wrong[line]} fields, where {width} are expected. Look there "
                "for a line cut short or a delimiter outside quotes, or leave the line out with "
                f"skip_lines=[{line}]. If a title was taken for the names, pass header_line=."
            )
        blank = pa.chunked_array([pa.repeat("", len(self.lines))])
        self.columns = (self.columns + [blank] * width)[:width]
        if self.ragged:
            order = np.argsort(lines := np.append(self.lines, list(self.ragged)))
            for place, column in enumerate(self.columns):
                more = ["".join(row[place : place + 1]) for row in self.ragged.values()]
                self.columns[place] = pa.chunked_array([*column.chunks, more]).take(order)
            self.lines, self.ragged = lines[order], {}

    def release(self, names: list[str]) -> Iterator[Cells]:
        """Hand over the columns one by one, so that each is freed once it has been read."""
        for place, name in enumerate(names):
            stored = None if self.stored is None else self.stored[self.lines - 1, place]
            yield Cells.of_text(name, self.columns.pop(0), stored, self.lines)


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


def _find_header(sample: _Rows, known: Collection[str], quoted: bool) -> int:
    """Return the line with a model's names, or else the first that is about as full as the data."""
    named = {line: len(set(row).intersection(known)) for line, row in sample.items()}
    if max(named.values()) >= min(2, len(known)) > 0:
        return max(named, key=named.__getitem__)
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
    data = bool(numbers) and not years and not positions
    above = sample.get(line - 1, [])
    if len(above) == len(sample[line]) - 1 > 0:  # R writes no name above its row labels.
        columns = zip(*(row for n, row in sample.items() if n >= line), strict=False)
        heads = any(
            len(rest) > 1 and scope(top) == NEVER and all(map(is_number, rest))
            for top, *rest in columns
        )
        if data or (quoted and line == 2 and len(above) > 1 and not heads):
            return line - 1
    if data:
        raise ValueError(
            f"line {line} should hold the column names, but it has the number {numbers[0]}. Pass "
            f"header_line={line} if these are the names, the right line if they are elsewhere, or "
            "header_line=None if the file has none."
        )
    return line


def _row_labels(grid: Grid, header: list[str], line: int) -> pd.Index | None:
    """Take off a first column that has no place in the header, as R's write.table writes it."""
    rows = [*grid.rows(0, SAMPLE).values(), *grid.ragged.values()]
    if any(len(row) != len(header) + 1 for row in rows):
        return None
    if not any(row[-1] for row in rows):
        if grid.quoted and all(row[0].isdigit() for row in rows):
            grid.doubts.append(
                f"Line {line} is one name short, and the empty last field was left out. If the "
                "first field is the row's label, as R writes it, add a name for it."
            )
        return None
    grid.square(len(header) + 1, len(header) + 1)
    labels = pd.Index(pc.utf8_trim_whitespace(grid.columns.pop(0)).to_pandas())
    counted = labels.equals(pd.RangeIndex(1, len(labels) + 1).astype(str))
    # In "70,5,a" under two names, the comma is more likely a decimal mark.
    commas = grid.delimiter == "," and not grid.quoted and any(map(is_number, labels[:SAMPLE]))
    if not labels.is_unique or "" in labels or (commas and not (counted and len(header) > 1)):
        raise ValueError(
            f"line {line} has one field fewer than the lines below it. If it holds the column "
            "names, add the one that is missing, or pass delimiter=';' if the commas are decimal "
            "marks. If it is a title, pass header_line=."
        )
    grid.notes.append(f"Line {line} is one name short, so the first field is the row's label.")
    return None if counted else labels.rename(None)


def _name_columns(header: list[str], grid: Grid) -> list[str]:
    names: dict[str, None] = {}
    for position, typed in enumerate(header, 1):
        name = " ".join(typed.splitlines()) or f"column {position}"
        while name in names:
            name += f" (column {position})"
            grid.doubts.append(f"Two columns are named {typed!r}. The later is now {name!r}.")
        names[name] = None
    return list(names)


def _ends_in_sum(column: pa.ChunkedArray) -> bool:
    if not is_number(spell(column[-1].as_py())):
        return False
    readings = (parsing.numbers(tidy(column.combine_chunks()), decimal) for decimal in ".,")
    with np.errstate(all="ignore"):
        return any(x[-1] and np.isclose(np.nansum(x[:-1]), x[-1], 1e-4, 0) for x in readings)


def _check_last_row(grid: Grid, header: list[str], known: Known) -> None:
    """Drop a total that a column adds up to. Warn of any other summary, or of a footnote."""
    ((line, row),) = grid.rows(len(grid.lines) - 1, 1).items()
    place, label = next(((k, cell) for k, cell in enumerate(row) if cell), (0, ""))
    total = _TOTAL.fullmatch(label) and len(grid.lines) > 2
    alone = len(row) > 2 and not any(row[1:]) and re.search(r"[^\W\d].*[ :]|^[*#]", label)
    if not (total or alone) or label in known.get(header[place], ()):
        return
    if pc.any(pc.equal(grid.columns[place][:-1], label)).as_py():
        return
    others = [k for k, cell in enumerate(row) if k != place and cell.strip("0.,-")]
    sums = [_ends_in_sum(grid.columns[k]) for k in others]
    if total and any(sums):
        # A column of 0 and 1 may add up by chance, in the row of a "total" knee replacement.
        said = f"Skipped line {line}, which holds the columns' totals."
        if all(sums):
            grid.notes.append(said)
        else:
            grid.doubts.append(
                f"{said} Not all add up: confirm with skip_lines=[{line}], or move the line up if "
                "it is data."
            )
        grid.drop([line])
    else:
        grid.doubts.append(
            f"Kept line {line}, which {'starts with' if total else 'holds only'} {label[:60]!r}. "
            f"If it is not data, pass skip_lines=[{line}]."
        )


def find_table(
    grid: Grid, header_line: int | str | None, skip_lines: list[int], known: Known
) -> tuple[list[str], list[str], pd.Series | None]:
    """Leave only the rows of data. Return the header, the columns' names and any labels by line."""
    empty = np.array(grid.drop(np.setdiff1d(grid.find([]), grid.kept).tolist()))
    grid.notes += [f"Skipped line {line}, as asked." for line in grid.drop(skip_lines)]
    depth = min(SAMPLE, 20 + 10**5 // max(len(grid.columns), 1))
    depth += header_line if isinstance(header_line, int) and header_line > 0 else 0
    ragged = {n: list(map(spell, grid.ragged[n])) for n in sorted(grid.ragged)[:depth]}
    sample = dict(sorted((grid.rows(0, depth) | ragged).items())[:depth])
    if not sample:
        raise ValueError("the file is empty.")
    if header_line == "auto":
        header_line = _find_header(sample, known, grid.quoted)
    labels = None
    if header_line is None:
        header = [""] * len(next(iter(sample.values())))
    elif isinstance(header_line, int) and header_line in sample:
        header = sample[header_line]
        for line in grid.drop(line for line in sample if line <= header_line)[:-1]:
            title = " ".join(filter(None, sample[line]))
            grid.notes.append(f"Skipped line {line}, above the header: {title[:80]!r}.")
        below = header_line + 1
        while grid.stored is not None and below in sample:  # A name may be merged downwards.
            if any(
                cell not in ("", name) for cell, name in zip(sample[below], header, strict=True)
            ):
                break
            grid.drop([below])
            below += 1
        # A file pasted together from several repeats its header.
        if len(header) > 1 and not any(map(is_number, header)):
            for line in grid.drop(grid.find(header)):
                grid.notes.append(f"Skipped line {line}, which repeats the header.")
        if len(grid.columns) == len(header) + 1:
            labels = _row_labels(grid, header, header_line)
    else:
        raise ValueError(f"header_line={header_line!r} is not a line with text. Count from 1.")
    if not len(grid.lines) and not grid.ragged:
        raise ValueError("it has column names but no rows of data.")
    grid.square(len(header), max((k for k, n in enumerate(header, 1) if n), default=len(header)))
    if len(gaps := empty[(empty > grid.lines[0]) & (empty < grid.lines[-1])]):
        (grid.notes if len(header) > 1 else grid.doubts).append(
            f"Skipped {len(gaps):,} empty lines among the rows, from line {gaps[0]}. If they are "
            "rows with no value, add a column that names each row."
        )
    labelled = None if labels is None else pd.Series(labels, grid.lines)
    _check_last_row(grid, header, known)
    if len(spanned := grid.lines[np.isin(grid.lines, grid.spanned)]):
        grid.doubts.append(
            f"A cell on line {spanned[0]} is merged across columns, and counts for the first "
            "alone. Unmerge such cells, and fill in each."
        )
    return header, _name_columns(header, grid), labelled
