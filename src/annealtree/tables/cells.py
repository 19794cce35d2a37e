"""A column of text, held as its distinct values, so that each is examined once."""

import unicodedata
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from annealtree.tables.missing import NEVER, WORDS, scope

TEXT = pa.large_string()
SAMPLE_ROWS = 16_384
_WORDS = pa.array(WORDS, TEXT)


def spell(cell: Any) -> str:
    """Write a cell as text, without the differences that nobody can see."""
    if isinstance(cell, str):
        if not cell.isascii():
            cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip("\ufeff\u200b")
            cell = cell.encode(errors="backslashreplace").decode()
        return cell.strip("\0").strip()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def flags(array: pa.Array) -> np.ndarray:
    """Return Arrow's booleans as numpy's."""
    return array.to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Say which values match a pattern from end to end."""
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def raw(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return an array's bytes and where each value starts, for tests too simple for a pattern."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64 if text.type == TEXT else np.int32)
    starts = starts[text.offset : text.offset + len(text) + 1]
    content = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    return content, starts - starts[0] if starts[0] else starts


def tidy(text: pa.Array) -> pa.Array:
    """Do what `spell` does, to a whole array."""
    data = raw(text)[0]
    if len(data) and data.min() <= ord(" "):
        text = pc.ascii_trim(text, "\0 \t\n\r\v\f")
    if len(data) and data.max() > 127:
        # Only accents that stand apart, jamo and invisible characters call for Python.
        odd = pc.match_substring_regex(
            text, r"[\pM\p{Cf}\x85\x{1100}-\x{11ff}\x{2126}-\x{212b}]|[^\PZ ]"
        )
        spelled = [spell(cell) for cell in text.filter(odd).to_pylist()]
        text = pc.replace_with_mask(text, odd, pa.array(spelled, text.type))
    return text


@dataclass(frozen=True, eq=False)
class Cells:
    """Row `i` holds `text[codes[i]]`. Every mask has one entry for each of `text`.

    Attributes
    ----------
    stored : ndarray of bool
        Where the text stands for a number that a workbook or a DataFrame held as a number.
    lines : ndarray of int, optional
        Each row's line in its file.
    """

    name: str
    text: pa.Array
    codes: np.ndarray
    stored: np.ndarray
    lines: np.ndarray | None = None

    @classmethod
    def of_text(cls, name: str, rows: pa.ChunkedArray, stored: Any, lines: np.ndarray) -> "Cells":
        """Gather a file's column. `stored` is None, or has an entry for each row."""
        text = rows.cast(TEXT).combine_chunks()
        # Hashing is wasted on measurements, which hardly repeat.
        if len(text) <= SAMPLE_ROWS or len(text[:SAMPLE_ROWS].unique()) < SAMPLE_ROWS / 2:
            coded = text.dictionary_encode()
            text, codes = coded.dictionary, coded.indices.to_numpy()
        else:
            codes = np.arange(len(text))
        if stored is None:
            return cls(name, tidy(text), codes, np.zeros(len(text), dtype=bool), lines)
        pairs, codes = np.unique(2 * codes + stored, return_inverse=True)
        return cls(name, tidy(text.take(pairs // 2)), codes, pairs % 2 == 1, lines)

    @classmethod
    def of_values(cls, name: str, distinct: list[Any], codes: Any = None) -> "Cells":
        """Gather the distinct values of a DataFrame's column."""
        text = pa.array([spell(value) for value in distinct], TEXT)
        stored = np.array([isinstance(value, float) for value in distinct], dtype=bool)
        return cls(name, text, np.arange(len(text)) if codes is None else codes, stored)

    @cached_property
    def _raw(self) -> tuple[np.ndarray, np.ndarray]:
        return raw(self.text)

    def byte(self, place: int) -> np.ndarray:
        """Return each value's byte at a place, where -1 is the last. Too short a value gives 0."""
        data, starts = self._raw
        if not len(data):
            return np.zeros(len(self.text), dtype=np.uint8)
        at = starts[1:] - 1 if place < 0 else starts[:-1] + place
        return data.take(at, mode="clip") * (starts[1:] - starts[:-1] > max(place, 0))

    def holds(self, characters: str) -> bool:
        """Say whether any of some ASCII characters occurs anywhere."""
        data = self._raw[0]
        return any((part == c).any() for part in (data[:999], data) for c in characters.encode())

    @cached_property
    def scope(self) -> np.ndarray:
        """Where each value means "missing", as `missing.scope` has it."""
        scopes = np.full(len(self.text), NEVER, dtype=np.int8)
        at = np.flatnonzero(self.byte(-1) - np.uint8(ord("0")) > 9)  # No such word ends in a digit.
        if len(at):
            at = at[flags(pc.is_in(pc.ascii_lower(self.text.take(at)), _WORDS))]
            words = self.text.take(at).dictionary_encode()
            found = np.array([scope(word) for word in words.dictionary.to_pylist()], dtype=np.int8)
            scopes[at] = found[words.indices.to_numpy()]
        return scopes

    def count(self, mask: np.ndarray) -> int:
        """Count the rows that hold some of the values."""
        return int(np.count_nonzero(mask[self.codes]))

    def distinct(self, mask: np.ndarray) -> list[str]:
        """List some of the values."""
        return self.text.filter(mask).unique().to_pylist() if mask.any() else []

    def first(self, mask: np.ndarray) -> tuple[str, int]:
        """Return the text and the line of the first row that holds one of some values."""
        row = int(mask[self.codes].argmax())
        return self.text[self.codes[row]].as_py()[:60], 0 if self.lines is None else self.lines[row]

    def cite(self, mask: np.ndarray) -> str:
        """Name that row's cell in a message."""
        text, line = self.first(mask)
        return f"{text!r} {f'on line {line} of' if line else 'in'} column {self.name!r}"

    def words(self, missing: np.ndarray) -> pd.Series:
        """Return the rows in pandas's default type for text."""
        return self.text.take(pa.array(self.codes, mask=missing[self.codes])).to_pandas()
