"""Execute the pipeline's notebooks."""

import os
import sys
from pathlib import Path
from typing import Any

from annealtree.report.notebooks import execute
from annealtree.study.paths import NOTEBOOKS, ROOT
from annealtree.study.profile import DRAFT, Profile

_FULL_ONLY = ("06_sparse_trees", "08_our_results")


def names() -> list[str]:
    """List the pipeline's notebooks in order."""
    return sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


def drawing(profile: str) -> list[str]:
    """List the notebooks that draw a profile's figures, which are those from 04 on."""
    return [n for n in names() if n >= "04" and (profile == "full" or n not in _FULL_ONLY)]


def run_notebook(name: str, profile: Profile, **parameters: Any) -> Path:
    """Execute a notebook with papermill, showing what it prints, and return the executed copy."""
    copy = profile.runs / "notebooks" / f"{name}.ipynb"
    given = {"profile": profile.name, **parameters}
    before = os.environ.get(DRAFT, "")
    os.environ[DRAFT] = str(profile.draft or "")  # the kernel inherits it
    try:
        execute(NOTEBOOKS / copy.name, copy, given, stderr_file=sys.stderr, cwd=ROOT)
    finally:
        os.environ[DRAFT] = before
    return copy
