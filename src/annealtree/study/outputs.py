"""How a table or a figure is saved, beside the names of `annealtree.study.profile`."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from annealtree.study.profile import PROFILES as PROFILES
from annealtree.study.profile import Profile as Profile
from annealtree.study.profile import read_params as read_params
from annealtree.study.profile import save_csv as save_csv
from annealtree.study.profile import write_text as write_text


def save_figure(figure: Figure, path: Path) -> None:
    """Save a PNG that repeats byte for byte."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130, bbox_inches="tight", metadata={"Software": None})


def markdown(frame: pd.DataFrame) -> str:
    """Format a table, with four decimals and nothing for a missing value."""
    cells = frame.map(lambda x: "" if pd.isna(x) else f"{x:.4f}" if isinstance(x, float) else x)
    return cells.to_markdown(index=False, disable_numparse=True)


def save_table(frame: pd.DataFrame, path: Path, caption: str) -> str:
    """Save a table under its caption as Markdown, and return that text."""
    text = f"{caption}\n\n{markdown(frame)}\n"
    write_text(text, path)
    return text
