"""Run the pipeline's notebooks: `python -m annealtree.study {run,redraw,smoke}`."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from annealtree.report.notebooks import execute
from annealtree.study.paths import NOTEBOOKS, ROOT, RUNS

_PIPELINES = {"quick": "dvc.yaml", "full": "full/dvc.yaml"}
_REDRAWN = ("04_figures", "05_case_studies", "06_sparse_trees", "07_warfarin")


def run_notebook(name: str, profile: str, **parameters: Any) -> None:
    """Execute a notebook with papermill, showing what it prints, and keep the copy in runs/."""
    copy = RUNS / profile / "notebooks" / f"{name}.ipynb"
    given = {"profile": profile, **parameters}
    execute(NOTEBOOKS / copy.name, copy, given, stderr_file=sys.stderr, cwd=ROOT)


def smoke(profile: str, keep: Path | None) -> None:
    """Run a pipeline at the `tiny` size of params.yaml, in a copy of the checkout."""
    with tempfile.TemporaryDirectory() as temporary:
        copy = keep or Path(temporary)
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file() and not name.startswith(("results/", "figures/")):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(ROOT / name, copy / name)
        params = yaml.safe_load((copy / "params.yaml").read_bytes())
        tiny = params.pop("tiny")
        tiny[profile] = tiny.pop("profile")
        (copy / "params.yaml").write_text(yaml.safe_dump(_overlay(params, tiny)))

        def call(*command: str, **options: Any) -> Any:
            # The stages say `python`, which must be this one. It finds the copy as its root.
            path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
            environment = os.environ | {"PATH": path}
            done = subprocess.run(command, cwd=copy, env=environment, **options)
            return sys.exit(done.returncode) if done.returncode else done

        dvc = (sys.executable, "-m", "dvc")
        call("git", "init", "--quiet")
        call(*dvc, "repro", _PIPELINES[profile])
        call(*dvc, "metrics", "show", f"results/{profile}/metrics", "--recursive")
        status = call(*dvc, "status", "--json", _PIPELINES[profile], stdout=subprocess.PIPE)
        stale = {k: v for k, v in json.loads(status.stdout).items() if v != ["always changed"]}
        if stale:
            sys.exit(f"A second run would repeat these stages: {stale}")


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _overlay(base[key], value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m annealtree.study", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    one = commands.add_parser("run", help="execute one notebook, as a DVC stage does")
    one.add_argument("notebook", choices=sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")))
    one.add_argument("profile", choices=_PIPELINES)
    commands.add_parser("redraw", help="redraw figures/full from the committed results")
    tiny = commands.add_parser("smoke", help=smoke.__doc__)
    tiny.add_argument("profile", choices=_PIPELINES, nargs="?", default="quick")
    tiny.add_argument("--keep", type=Path, help="make the copy in this folder, and keep it")
    arguments = parser.parse_args()
    if arguments.command == "run":
        run_notebook(arguments.notebook, arguments.profile)
    elif arguments.command == "smoke":
        smoke(arguments.profile, arguments.keep)
    elif not (ROOT / "results" / "full" / "datasets.csv").is_file():
        sys.exit("There are no results in results/full. Restore them with git, or run `make full`.")
    else:
        for name in _REDRAWN:
            run_notebook(name, "full", redraw=True)


if __name__ == "__main__":
    main()
