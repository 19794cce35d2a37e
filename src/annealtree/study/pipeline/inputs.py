"""Try the researcher's own files and classes before any search, and show them to DVC.

dvc.yaml cannot name files that params.yaml chooses. So the first stage makes folders of links to
them, the later stages depend on those folders, and DVC reads each file through its link.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from annealtree.study import datasets
from annealtree.study.cases.cohorts import Indicators, read_cohort
from annealtree.study.data import catalogue
from annealtree.study.data.splits import Split
from annealtree.study.experiments import own_rivals
from annealtree.study.own_data import load_own, locate
from annealtree.study.paths import ROOT
from annealtree.study.pipeline.parameters import own_cohorts, refuse
from annealtree.study.profile import Profile, write_text
from annealtree.tables.outcomes import survival_target


def check_inputs(params: dict[str, Any], profile: str) -> None:
    """Read every table that params.yaml describes, and fit each rival to a small one."""
    own = params["own"]
    refuse(
        [
            *dataset_faults(own, "datasets"),
            *dataset_faults(own, "shared_datasets"),
            *_rival_faults(own["rivals"], params[profile]["data"]),
            *_cohort_faults(params["case_studies"]),
        ]
    )
    if not params["case_studies"].get("share"):
        for key, file in own_cohorts(params).items():
            if _seen_by_git(file):
                print(f"Warning: git does not ignore {file} ({key}). Move it to data/own/.")
    if profile == "full":  # downloads, which would otherwise fail after all the searches
        datasets.load_compas()
        datasets.load_fourclass()


def link_inputs(params: dict[str, Any], profile: Profile) -> None:
    """Link to the files whose results may be published. The private ones must leave no checksum."""
    folder, own = profile.runs / "inputs", params["own"]
    _link(folder / "datasets", {k: locate(v["file"]) for k, v in own["shared_datasets"].items()})
    _link(folder / "cohorts", {key: locate(file) for key, file in own_cohorts(params).items()})
    files: dict[str, Path] = {}
    versions = []
    for spec in own["rivals"].values():
        modules, packages = own_rivals.sources(spec["class"])
        files |= modules
        versions += packages
    _link(folder / "rivals", files, *sorted(set(versions)))


def dataset_faults(own: dict[str, Any], key: str) -> Iterator[str]:
    """Load the datasets under a key of `own`, and print what was made of each."""
    for name, spec in own[key].items():
        if key == "datasets" and _seen_by_git(spec["file"]):
            yield (
                f"own.datasets.{name} is private, but git does not ignore {spec['file']}. Move the "
                "file to data/own/, or list it under own.shared_datasets."
            )
            continue
        try:
            entry = load_own(name, spec).entry
        except (OSError, ValueError, TypeError, ImportError) as error:
            yield f"own.{key}.{name}: {error}"
        else:
            print(f"{name}: {entry.n:,} rows and {entry.p} features. {entry.note}".strip())


def _seen_by_git(file: str) -> bool:
    """Say whether git tracks a file of the checkout, or `git add .` would make it do so."""
    path = locate(file).resolve()
    if not (path.is_file() and path.is_relative_to(ROOT.resolve()) and shutil.which("git")):
        return False
    command = ["git", "check-ignore", "--quiet", str(path)]
    # 0 means ignored, and 128 that there is no repository.
    return subprocess.run(command, cwd=ROOT, capture_output=True).returncode == 1


def _link(folder: Path, files: dict[str, Path], *notes: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    write_text("".join(f"{line}\n" for line in (*files, *notes)), folder / "list.txt")
    for name, file in files.items():
        inside = file.is_relative_to(ROOT)  # then the link survives a move of the checkout
        target = os.path.relpath(file.resolve(), folder.resolve()) if inside else file
        (folder / f"{name}.link").symlink_to(target)


def _rival_faults(specs: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    for name, spec in specs.items():
        task = spec["task"]
        n_labels = 3 if _has_many_labels(task, wanted) else 2
        labels = {"classification": "classes", "policy": "treatments"}.get(task)
        try:
            own_rivals.make_job(_trial_split(task, n_labels), 2, spec)()
        except Exception as error:  # a rival may raise anything
            table = f"{task} table of {n_labels} {labels}" if labels else f"{task} table"
            yield (
                f"own.rivals.{name} fails on a small {table}. Check its class, task and params. "
                f"{type(error).__name__}: {error}"
            )


def _has_many_labels(task: str, wanted: dict[str, Any]) -> bool:
    """Say whether any of a profile's public datasets has over two classes or treatments."""
    names = datasets.names(task, wanted["packaged"]) if wanted[task] == "all" else wanted[task]
    entries = [catalogue.entry(task, name) for name in names]
    return any(max(entry.classes, len(entry.doses)) > 2 for entry in entries)


def _trial_split(task: str, n_labels: int, n_rows: int = 400, n_features: int = 30) -> Split:
    """Make up a table that is large enough for any likely `params`, and has no negative value."""
    rng = np.random.default_rng(0)
    X = rng.integers(10, size=(n_rows, n_features)).astype(float)
    signal = X[:, 0] / 3 + rng.random(n_rows)
    outcomes = {
        "classification": (signal * n_labels / 4).astype(int),
        "regression": signal,
        "policy": np.column_stack([signal, 4 - signal, np.full(n_rows, 2.5)][:n_labels]),
        "survival": survival_target(rng.exponential(signal), rng.random(n_rows) < 0.8),
    }
    table, y, cut = pd.DataFrame(X), outcomes[task], 3 * n_rows // 4
    return Split(task, "trial", 0, table[:cut], y[:cut], table[cut:], y[cut:], 0.3, 30, n_rows)


def _cohort_faults(params: dict[str, Any]) -> Iterator[str]:
    for name, key in (("sarcoma", "cohort"), ("gist", "cohort"), ("gist", "validation")):
        design = params[name]
        if not design.get(key):
            continue
        try:
            cohort = read_cohort(design[key], design)
            Indicators(cohort.X)
        except (OSError, ValueError) as error:
            yield f"case_studies.{name}.{key}: {error}"
            continue
        time, horizon = cohort.y["time"], design["horizon"]
        if not (cohort.y["event"] & (time <= horizon)).any() or time.max() < horizon:
            yield (
                f"case_studies.{name}.horizon is {horizon}. In {cohort.name}, some patient must "
                f"have the event by then, and some be followed until then. Give it in the units of "
                f"{design['time']!r}, which runs to {time.max():g}."
            )
        if cohort.treatment is not None:
            labels, treated = np.unique(cohort.treatment).tolist(), design.get("treated")
            if len(labels) != 2:
                yield f"case_studies.gist.treatment has {len(labels)} values. Name a column of two."
            elif labels != [0, 1] if treated is None else treated not in labels:
                yield f"case_studies.gist.treated is {treated!r}. Set it to one of {labels}."
