"""The words that stand for a missing value, and NaNs that remember which word they were.

"none" is missing among numbers, but a level among words. So a file of "none" and "2" is read as
NaN and 2, though the model may know both as levels. The word is therefore kept in the NaN's spare
bits, as R's haven does. Unlike a note on the table, that follows the cell through any selection,
sort or join.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

# In any letter case, except that "Na" is sodium.
_USUAL = ("", "?", ".", "..", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "missing", "\\n")
_IN_SHEETS = ("#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_ALWAYS = (*_USUAL, *_IN_SHEETS)
_DASHES = ("-", "--", "---", "\u2013", "\u2014", "\u2212")
_AMONG_VALUES = ("none", "nil", "unknown", "nd", "n.d.", "not available")
WORDS = (*_ALWAYS, *_DASHES, *_AMONG_VALUES)

# Where a word means "missing": everywhere; unless a column has results such as "+"; only among
# numbers, dates and booleans; nowhere.
ALWAYS, DASH, AMONG_VALUES, NEVER = range(4)
_SCOPES = dict.fromkeys(WORDS, AMONG_VALUES) | dict.fromkeys(_ALWAYS, ALWAYS)
_SCOPES |= dict.fromkeys(_DASHES, DASH)

SIGNED = r"\+.*|.*\+"  # Beside "+" or "2+", a dash is a test's result.

TAGGED = [case(w) for w in WORDS for case in (str.lower, str.upper, str.title, str.capitalize)]
# The tags lie in the 22 bits that float32 keeps too.
_FIRST_TAG, _SHIFT = 0x7FFD_A000_0000_0000, 29


def scope(word: str) -> int:
    """Say where a cell's text means "missing"."""
    return AMONG_VALUES if word == "Na" else _SCOPES.get(word.lower(), NEVER)


def tagged_nan(word: str) -> float:
    """Return a NaN from which `with_words` recovers a word for "missing"."""
    word = word if word in TAGGED else word.lower()
    if not word or word not in TAGGED:
        return np.nan
    return float(np.uint64(_FIRST_TAG + (TAGGED.index(word) << _SHIFT)).view(np.float64))


def holds_tags(values: pd.Series) -> bool:
    """Say whether a column's type keeps the bits of its NaNs."""
    return isinstance(values.dtype, np.dtype) and values.dtype.kind in "fO"


def has_signs(levels: Iterable[Any]) -> bool:
    """Say whether a dash would be a test's result among these levels."""
    return any(isinstance(level, str) and re.fullmatch(SIGNED, level) for level in levels)


def with_words(values: pd.Series, levels: Iterable[Any]) -> pd.Series:
    """Put back the words that would not have been missing among these levels."""
    if not holds_tags(values) or not values.hasnans:
        return values
    at = np.flatnonzero(values.isna())
    nans = np.array([cell if isinstance(cell, float) else np.nan for cell in values.iloc[at]])
    tags = (nans.view(np.uint64) - np.uint64(_FIRST_TAG)) >> np.uint64(_SHIFT)
    if (tags >= len(TAGGED)).all():
        return values
    levels, cells = set(levels), values.to_numpy(dtype=object, copy=True)
    least = DASH if has_signs(levels) else AMONG_VALUES
    for tag in np.unique(tags[tags < len(TAGGED)]):
        if (word := TAGGED[tag]) in levels or scope(word) >= least:
            cells[at[tags == tag]] = word
    return pd.Series(cells, dtype=object)
