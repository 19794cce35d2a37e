"""The study with the researcher's private datasets added, in a folder that git ignores.

DVC would write a checksum of each input and output to dvc.lock, which git tracks. So this stage
declares none of them, always runs, and keeps its own record of what it last saw.
"""

import shutil
from copy import deepcopy
from dataclasses import replace
from typing import Any

import yaml

from annealtree.study.experiments.fingerprint import PACKAGE, digest, modules
from annealtree.study.own_data import locate
from annealtree.study.paths import NOTEBOOKS, PARAMS, PRIVATE
from annealtree.study.pipeline.folders import replace_folders
from annealtree.study.pipeline.inputs import dataset_faults
from annealtree.study.pipeline.notebooks import run_notebook
from annealtree.study.pipeline.parameters import refuse
from annealtree.study.profile import Profile, write_text

_NOTEBOOKS = ("01_prepare_data", "02_reward_models", "03_annealing_runs", "04_figures")


def run_private(public: Profile, params: dict[str, Any]) -> None:
    """Run the notebooks again with the private datasets. The public fits have checkpoints."""
    specs, target = params["own"]["datasets"], PRIVATE / public.name
    if not specs:
        return
    state, record = _state(public, specs), target / "inputs.sha256"
    if not (record.is_file() and record.read_text(encoding="utf-8") == state):
        refuse(dataset_faults(params["own"], "datasets"))
        draft = replace(public, draft=public.runs / "private")
        shutil.rmtree(draft.runs, ignore_errors=True)
        joined = deepcopy(params)
        joined["own"]["shared_datasets"] |= specs
        joined[public.name]["runs"]["shown"] |= {s["task"]: n for n, s in reversed(specs.items())}
        write_text(yaml.safe_dump(joined, sort_keys=False), draft.runs / PARAMS.name)
        for name in _NOTEBOOKS:
            run_notebook(name, draft)
        for rows in ("data", "rewards"):
            shutil.rmtree(draft.runs / rows, ignore_errors=True)
        write_text(state, draft.runs / record.name)
        replace_folders({target: draft.runs})
        shutil.rmtree(draft.runs)
    print(f"The tables and figures with {', '.join(specs)} are in private/{public.name}/figures/.")


def _state(public: Profile, specs: dict[str, Any]) -> str:
    """Digest all that the private results rest on."""
    files = [PARAMS, *(NOTEBOOKS / f"{name}.ipynb" for name in _NOTEBOOKS)]
    files += [locate(spec["file"]) for spec in specs.values()]
    files += sorted(public.results.glob("*.csv")) + sorted((public.runs / "inputs").glob("*/*"))
    return digest(files + modules(PACKAGE))
