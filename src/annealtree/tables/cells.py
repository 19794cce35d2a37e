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


def tidy(text: pa.Array) -> pa.Array:
    """Do what `spell` does, to a whole array."""
    text = pc.ascii_trim(text, "\0 \t\n\r\v\f")
    if (odd := pc.invert(pc.string_is_ascii(text))).true_count:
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

    @property
    def blank(self) -> np.ndarray:
        """Where a value is empty."""
        return flags(pc.binary_length(self.text)) == 0

    def holds(self, characters: str) -> bool:
        """Say whether any of some ASCII characters occurs anywhere."""
        data = np.frombuffer(self.text.buffers()[2] or b"", np.uint8)
        return any((part == c).any() for part in (data[:999], data) for c in characters.encode())

    @cached_property
    def scope(self) -> np.ndarray:
        """Where each value means "missing", as `missing.scope` has it."""
        scopes = np.full(len(self.text), NEVER, dtype=np.int8)
        at = np.flatnonzero(flags(pc.binary_length(self.text)) <= max(map(len, WORDS)))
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
