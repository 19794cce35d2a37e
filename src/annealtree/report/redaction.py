"""Take the rare cells, and the Python, out of the notes and warnings that a report repeats.

A message quotes whatever helps to find a fault, such as a stray name among numbers. The page is for
passing on, so it keeps a quotation only if that is known to be harmless.
"""

import re
from collections.abc import Container, Iterable
from typing import Any

import pandas as pd

from annealtree.tables.column import as_level
from annealtree.tables.missing import TAGGED
from annealtree.tables.rare_levels import FEW_LEVELS, FEW_ROWS

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NUMBERED_LEVELS = r"(?<= rows: )-?\d(?:[-\d., ]*\d)?"  # as the warning of unseen levels has them
# What follows these is an option that the message suggests, or the file's title.
_NO_CELL = ("=", "astype(", "line 1, above the header: ")
_OUR_WORDS = (*TAGGED, "event", "time", "entry")
# A remedy that only a programmer could follow, and the page's words for some of the library's.
_CODE = re.compile(r"\b(?:min|max)_\w|\w\(|\w=|time_limit|propensity out")
_PLAIN: dict[str, Any] = {
    r"\bhorizon=": "time ",
    r" of X\b": "",
    r"\bin fit\b": "in training",
    r"\bfit had\b": "training had",
    r"\b(cause|groups|event_value)(?=\.$)": lambda option: option[0].upper(),
}


def common_text(table: pd.DataFrame, few_levels: int = FEW_LEVELS) -> set[str]:
    """Return a table's column names, and the cells that are not rare in their column."""
    common = set(map(str, table.columns))
    for _, values in table.items():
        rows = values.astype(str)[values.notna()].value_counts()
        common.update(rows.index if len(rows) <= few_levels else rows.index[rows >= FEW_ROWS])
    return common


def quotations(values: Iterable[Any]) -> set[str]:
    """Return some harmless values as a message would quote them."""
    return {repr(as_level(value)) for value in (*values, *_OUR_WORDS)}


def plain(warning: str) -> str:
    """Word one of the library's warnings for a reader who writes no Python."""
    quoted = re.findall(_QUOTED, warning)  # the user's own text, which stays as it is
    place = iter(range(len(quoted)))
    sentences = re.split(r"(?<=\.) ", re.sub(_QUOTED, lambda _: f"\0{next(place)}\0", warning))
    for pattern, words in _PLAIN.items():
        sentences = [re.sub(pattern, words, sentence) for sentence in sentences]
    kept = [sentences[0], *(sentence for sentence in sentences[1:] if not _CODE.search(sentence))]
    return re.sub(r"\0(\d+)\0", lambda found: quoted[int(found[1])], " ".join(kept))


def redacted(message: str, harmless: Container[str]) -> str:
    """Put an ellipsis in place of each quotation that is not among the harmless ones."""

    def shown(found: re.Match[str]) -> str:
        keep = found[0] in harmless or message.endswith(_NO_CELL, 0, found.start())
        return found[0] if keep else "'…'"

    return re.sub(f"{_QUOTED}|{_NUMBERED_LEVELS}", shown, message)
