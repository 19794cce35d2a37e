"""The pipeline's parameters, and where each size of the study keeps its files."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from annealtree.study.paths import PARAMS, ROOT

if TYPE_CHECKING:
    import pandas as pd

PROFILES = ("quick", "full")
DRAFT = "ANNEALTREE_STUDY_DRAFT"


def read_params() -> dict[str, Any]:
    """Read params.yaml, or the one in a stage's draft, by which private datasets join the study."""
    draft = _draft_of_stage()
    path = draft / PARAMS.name if draft and (draft / PARAMS.name).is_file() else PARAMS
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def _draft_of_stage() -> Path | None:
    return Path(os.environ[DRAFT]) if os.environ.get(DRAFT) else None


@dataclass(frozen=True)
class Profile:
    """One size of the study: "quick" for dvc.yaml, "full" for full/dvc.yaml.

    Attributes
    ----------
    draft : Path or None
        A folder that takes the results, figures and working files, so that the committed ones stay
        as they are. A stage names it to its notebook in the environment variable `DRAFT`.
    """

    name: str
    root: Path = ROOT
    draft: Path | None = field(default_factory=_draft_of_stage)

    def __post_init__(self) -> None:
        if self.name not in PROFILES:
            raise ValueError(f"The profile must be one of {PROFILES}, not {self.name!r}.")

    @property
    def results(self) -> Path:
        """The folder of result tables and saved trees."""
        return self.draft / "results" if self.draft else self.root / "results" / self.name

    @property
    def figures(self) -> Path:
        """The folder of figures and formatted tables."""
        return self.draft / "figures" if self.draft else self.root / "figures" / self.name

    @property
    def runs(self) -> Path:
        """The folder of prepared data, rewards and executed notebooks, which git ignores."""
        return self.draft or self.root / "runs" / self.name

    @property
    def checkpoints(self) -> Path:
        """The folder of finished jobs, which the profiles share."""
        return self.root / "runs" / "checkpoints"


def write_text(text: str, path: Path) -> None:
    """Write a file with the same bytes on any system, and make its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")


def save_csv(frame: "pd.DataFrame", path: Path) -> None:
    """Save results, to more digits than any table shows and fewer than rounding disturbs."""
    write_text(frame.to_csv(index=False, float_format="%.8g", lineterminator="\n"), path)
