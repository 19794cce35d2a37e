"""A table of the study, before any format is chosen, and its Markdown.

All text is plain, since much of it is a user's. Each format escapes what it would read as markup.
"""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

# An underscore inside a word, a lone "<" and a bracket that opens no link mean nothing to Markdown.
_MARKUP = re.compile(
    r"[\\`*|$~]|(?<![^\W_])_|_(?![^\W_])|<(?=[^\s\d=])|&(?=#?\w+;)|(?<=\])\(|^[#>]"
)
_HEADINGS = {
    "n_splits": "splits",
    "n_starts": "starts",
    "auc": "AUC",
    "integrated_brier": "integrated Brier",
    "harrell_c": "Harrell's C",
    "propensity_auc": "propensity AUC",
    "smd_before": "SMD before",
    "smd_after": "SMD after",
    "mortality_kaplan_meier": "mortality by Kaplan-Meier",
}


@dataclass(frozen=True)
class Bold:
    """A cell to stress."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Table:
    """A caption, followed by frames and notes.

    Attributes
    ----------
    parts : list of DataFrame or str
        A frame's named index holds the columns that say what a row is. Without one, its first
        column does. A text just before a frame introduces it.
    number : str
        Such as "3.1", or empty.
    title : str
        What leads the caption of a table without a number.
    """

    caption: str
    parts: list[pd.DataFrame | str]
    number: str = ""
    title: str = ""


def flatten(frame: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Return a frame with its named index as columns, and how many columns say what a row is."""
    if frame.index.names[0] is None:
        return frame, 1
    return frame.reset_index(), frame.index.nlevels


def spelt_out(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a frame whose headings, if they are a result file's, read as words."""

    def words(name: str | None) -> str | None:
        return name and _HEADINGS.get(name, name.replace("_", " "))

    return frame.rename(columns=words).rename_axis([words(name) for name in frame.index.names])


def plain(value: Any) -> str:
    """Format a cell on one line, with four decimals and nothing for a missing value."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z.4f}"
    return " ".join(str(value).split())


def escape(value: Any) -> str:
    """Return Markdown that shows a cell or a text as it is."""
    text = _MARKUP.sub(r"\\\g<0>", plain(value))
    return f"**{text}**" if isinstance(value, Bold) else text


def markdown(table: Table) -> str:
    """Format a table as Markdown."""
    lead = f"Table {table.number}." if table.number else table.title
    blocks = [f"{escape(Bold(lead)) if lead else ''} {escape(table.caption)}".strip()]
    for part in table.parts:
        if isinstance(part, str):
            blocks.append(escape(part))
        else:
            cells = flatten(part)[0].astype(object).map(escape).rename(columns=escape)
            blocks.append(cells.to_markdown(index=False, disable_numparse=True))
    return "\n\n".join(blocks) + "\n"
