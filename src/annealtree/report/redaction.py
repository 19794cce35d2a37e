"""Take the rare cells out of the notes and warnings that a report repeats.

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


def common_text(table: pd.DataFrame, few_levels: int = FEW_LEVELS) -> set[str]:
    """Return a table's column names, and the text cells that are not rare in their column."""
    common = set(map(str, table.columns))
    for _, values in table.select_dtypes(["object", "string", "category"]).items():
        rows = values.astype(str)[values.notna()].value_counts()
        common.update(rows.index if len(rows) <= few_levels else rows.index[rows >= FEW_ROWS])
    return common


def quotations(values: Iterable[Any]) -> set[str]:
    """Return some harmless values as a message would quote them."""
    return {repr(as_level(value)) for value in (*values, *_OUR_WORDS)}


def redacted(message: str, harmless: Container[str]) -> str:
    """Put an ellipsis in place of each quotation that is not among the harmless ones."""

    def shown(found: re.Match[str]) -> str:
        keep = found[0] in harmless or message.endswith(_NO_CELL, 0, found.start())
        return found[0] if keep else "'…'"

    return re.sub(f"{_QUOTED}|{_NUMBERED_LEVELS}", shown, message)
