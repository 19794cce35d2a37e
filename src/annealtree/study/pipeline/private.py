"""The study with the researcher's private datasets added, in a folder that git ignores.

DVC would write a checksum of each input and output to dvc.lock, which git tracks. So this stage
declares none of them, always runs, and keeps its own record of what it last saw.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from annealtree.study.data.catalogue import TASKS
from annealtree.study.experiments.fingerprint import PACKAGE, digest, modules
from annealtree.study.own_data import locate
from annealtree.study.paths import NOTEBOOKS, PARAMS, PRIVATE
from annealtree.study.pipeline.folders import replace_folders
from annealtree.study.pipeline.inputs import dataset_faults
from annealtree.study.pipeline.notebooks import run_notebook
from annealtree.study.pipeline.parameters import refuse
from annealtree.study.prepare import prepare_own
from annealtree.study.profile import Profile, save_csv, write_text

_NOTEBOOK = "04_figures"
_JOINED = ("datasets", "effort", "timings", "untuned", *TASKS, *(f"details/{t}" for t in TASKS))


def run_private(public: Profile, params: dict[str, Any]) -> None:
    """Run the private datasets, join their rows to the public ones, and draw the whole again."""
    specs, target = params["own"]["datasets"], PRIVATE / public.name
    if not specs:
        return
    state, record = _state(public, specs), target / "inputs.sha256"
    if not (record.is_file() and record.read_text(encoding="utf-8") == state):
        refuse(dataset_faults(params["own"], "datasets"))
        work = public.runs / "private"
        shutil.rmtree(work, ignore_errors=True)
        own, joined = (replace(public, draft=work / part) for part in ("own", "joined"))
        _fit(own, params)
        join_results(public.results, own.results, joined.results)
        run_notebook(_NOTEBOOK, joined, redraw=True)
        write_text(state, joined.runs / record.name)
        replace_folders({target: joined.runs})
        shutil.rmtree(work)
    print(f"The tables and figures with {', '.join(specs)} are in private/{public.name}/figures/.")


def _state(public: Profile, specs: dict[str, Any]) -> str:
    """Digest all that the private results rest on."""
    files = [PARAMS, NOTEBOOKS / f"{_NOTEBOOK}.ipynb", *(locate(s["file"]) for s in specs.values())]
    files += sorted(public.results.glob("*.csv")) + sorted((public.runs / "inputs").glob("*/*"))
    return digest(files + modules(PACKAGE))


def _fit(own: Profile, params: dict[str, Any]) -> None:
    from annealtree.study.experiments.runs import Study

    specs, size = params["own"]["datasets"], params[own.name]
    prepare_own(own, specs)
    first = {spec["task"]: name for name, spec in reversed(specs.items())}
    study = Study(own, params | {own.name: size | {"runs": size["runs"] | {"shown": first}}})
    if "policy" in first:
        study.estimate_rewards()
    study.describe_effort()
    study.run_methods()
    study.run_untuned()


def join_results(public: Path, own: Path, joined: Path) -> None:
    """Add one study's rows to a copy of another's. For its tasks, its trees are those shown."""
    from annealtree.study.experiments.metrics import save_metrics

    def read(folder: Path, name: str) -> pd.DataFrame:
        return pd.read_csv(folder / f"{name}.csv")

    # The other stages' folders may not be there yet, and gain no rows.
    others = shutil.ignore_patterns("case_studies", "sparse_trees", "warfarin")
    shutil.copytree(public, joined, ignore=others)
    for name in (*_JOINED, "rewards"):
        path = own / f"{name}.csv"
        if path.is_file() and len(path.read_bytes().splitlines()) > 1:
            save_csv(pd.concat([read(public, name), read(own, name)]), joined / f"{name}.csv")
    shutil.copytree(own / "trees", joined / "trees", dirs_exist_ok=True)
    theirs, index = read(own, "trees/index"), read(public, "trees/index")
    index = pd.concat([index[~index["task"].isin(theirs["task"])], theirs])
    save_csv(index, joined / "trees" / "index.csv")
    runs = [read(joined, t).merge(read(joined, f"details/{t}")).assign(task=t) for t in TASKS]
    save_metrics(pd.concat(runs, ignore_index=True), joined)
