"""Execute the pipeline's notebooks."""

import ast
import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from annealtree.report.notebooks import execute
from annealtree.study.paths import NOTEBOOKS, ROOT
from annealtree.study.profile import DRAFT, Profile

# The notebook of each stage that computes results, in order. The other notebooks only draw.
COMPUTING = {
    "prepare_data": "01_prepare_data",
    "estimate_rewards": "02_reward_models",
    "anneal": "03_annealing_runs",
    "study_cases": "05_case_studies",
    "prove_sparse_trees": "06_sparse_trees",
    "dose_warfarin": "07_warfarin",
}
_FULL_ONLY = "08_our_results"


def names() -> list[str]:
    """List the pipeline's notebooks in order."""
    return sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


def drawing(profile: str) -> list[str]:
    """List the notebooks that draw a profile's figures from its saved results."""
    others = [name for name in names() if name not in COMPUTING.values()]
    return [name for name in others if profile == "full" or name != _FULL_ONLY]


def definitions(name: str, **given: Any) -> SimpleNamespace:
    """Return a notebook's imports, functions and CONSTANTS, without running the rest of it.

    `given` supplies the other variables that those read, which is `study` for the pipeline's.
    """
    cells = json.loads((NOTEBOOKS / f"{name}.ipynb").read_bytes())["cells"]
    code = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    module = ast.parse(re.sub(r"(?m)^[%!].*", "", "\n".join(code)))  # without IPython's magics
    module.body = [
        node
        for node in module.body
        if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
        or (isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper())
    ]
    found = SimpleNamespace(__name__="__main__", **given)
    exec(compile(module, name, "exec"), vars(found))
    return found


def run_notebook(name: str, profile: Profile) -> Path:
    """Execute a notebook with papermill, showing what it prints, and return the executed copy."""
    copy = profile.runs / "notebooks" / f"{name}.ipynb"
    given = {"profile": profile.name}
    before = os.environ.get(DRAFT, "")
    os.environ[DRAFT] = str(profile.draft or "")  # the kernel inherits it
    try:
        execute(NOTEBOOKS / copy.name, copy, given, stderr_file=sys.stderr, cwd=ROOT)
    finally:
        os.environ[DRAFT] = before
    return copy
