"""The pipeline's parameters, and where and how it saves results, tables and figures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from matplotlib.figure import Figure

from annealtree.study.paths import PARAMS, ROOT

PROFILES = ("quick", "full")


def read_params() -> dict[str, Any]:
    """Read params.yaml."""
    return yaml.safe_load(PARAMS.read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Profile:
    """One size of the study: "quick" for dvc.yaml, "full" for full/dvc.yaml."""

    name: str
    root: Path = ROOT

    def __post_init__(self) -> None:
        if self.name not in PROFILES:
            raise ValueError(f"The profile must be one of {PROFILES}, not {self.name!r}.")

    @property
    def results(self) -> Path:
        """The folder of result tables and saved trees."""
        return self.root / "results" / self.name

    @property
    def figures(self) -> Path:
        """The folder of figures and formatted tables."""
        return self.root / "figures" / self.name

    @property
    def runs(self) -> Path:
        """The folder of prepared data, rewards and executed notebooks, which git ignores."""
        return self.root / "runs" / self.name

    @property
    def checkpoints(self) -> Path:
        """The folder of finished jobs, which the profiles share."""
        return self.root / "runs" / "checkpoints"


def write_text(text: str, path: Path) -> None:
    """Write a file with the same bytes on any system, and make its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")


def save_csv(frame: pd.DataFrame, path: Path) -> None:
    """Save results, to more digits than any table shows and fewer than rounding disturbs."""
    write_text(frame.to_csv(index=False, float_format="%.8g", lineterminator="\n"), path)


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
