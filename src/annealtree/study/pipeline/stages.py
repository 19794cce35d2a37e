"""The stages of dvc.yaml and full/dvc.yaml. Each imports only what it needs, to start quickly."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from annealtree.study.paths import ROOT, RUNS
from annealtree.study.pipeline import notebooks
from annealtree.study.pipeline.folders import replace_folders
from annealtree.study.profile import Profile

Params = dict[str, Any]


def working_profile(name: str) -> Profile:
    """Return where the stages write. Git tracks the full results, so those are first a draft."""
    return Profile(name, draft=RUNS / name if name == "full" else None)


def check_params(profile: Profile, params: Params) -> None:
    from annealtree.study.pipeline import dvc_cache
    from annealtree.study.pipeline.inputs import check_inputs, link_inputs

    if profile.name == "quick" and dvc_cache.move_if_needed():
        sys.exit("DVC has read its settings already, so repeat the command.")
    check_inputs(params, profile.name)
    link_inputs(params, profile)


def study_cases(profile: Profile, params: Params) -> None:
    from annealtree.study.cases import designs

    designs.run_sarcoma(profile, params["case_studies"])
    designs.run_gist(profile, params["case_studies"])


def dose_warfarin(profile: Profile, params: Params) -> None:
    from annealtree.study.cases import dosing

    dosing.run(profile, params["warfarin"])


def prove_sparse_trees(profile: Profile, params: Params) -> None:
    from annealtree.study.experiments import sparse_trees

    folder = profile.results / "sparse_trees"
    folder.mkdir(parents=True, exist_ok=True)
    for run in (sparse_trees.run_compas, sparse_trees.run_fourclass, sparse_trees.run_scaling):
        run(params["sparse_trees"], folder)


def draw_figures(profile: Profile, params: Params) -> None:
    _draw(profile)
    if profile.draft:
        executed = [profile.runs / "notebooks" / f"{name}.ipynb" for name in notebooks.names()]
        _publish(profile, [path for path in executed if path.exists()], with_results=True)


def study_private(profile: Profile, params: Params) -> None:
    from annealtree.study.pipeline.private import run_private

    run_private(profile, params)


def _notebook(name: str) -> Callable[[Profile, Params], object]:
    return lambda profile, _: notebooks.run_notebook(name, profile)


STAGES: dict[str, Callable[[Profile, Params], object]] = {
    "check_params": check_params,
    "prepare_data": _notebook("01_prepare_data"),
    "estimate_rewards": _notebook("02_reward_models"),
    "anneal": _notebook("03_annealing_runs"),
    "study_cases": study_cases,
    "dose_warfarin": dose_warfarin,
    "prove_sparse_trees": prove_sparse_trees,
    "draw_figures": draw_figures,
    "study_private": study_private,
}


def redraw(name: str, items: list[str]) -> None:
    """Draw some figures and tables, or all, from the results in results/, and fit nothing."""
    profile = Profile(name)
    if not (profile.results / "datasets.csv").is_file():
        remedy = "Restore them with git, or run `make full`" if name == "full" else "Run `make`"
        raise FileNotFoundError(f"There are no results in results/{name}. {remedy}.")
    if items:
        _draw_items(profile, items)
        return
    RUNS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=RUNS) as folder:
        draft = Profile(name, draft=Path(folder))
        shutil.copytree(profile.results, draft.results)
        try:
            _publish(draft, _draw(draft), with_results=False)
        finally:
            if (executed := draft.runs / "notebooks").exists():
                shutil.copytree(executed, profile.runs / "notebooks", dirs_exist_ok=True)


def _draw_items(profile: Profile, items: list[str]) -> None:
    from annealtree.study.pipeline.parameters import ParameterError
    from annealtree.study.pipeline.rules import choose
    from annealtree.study.presentation.catalogue import ITEMS

    stems = [Path(item).stem for item in items]
    for stem in stems:
        if stem not in ITEMS:
            raise ParameterError(f"There is no figure or table {stem}. {choose(stem, list(ITEMS))}")
    for stem in stems:
        print(*ITEMS[stem](profile), sep="\n")


def _draw(profile: Profile) -> list[Path]:
    from joblib import Parallel, cpu_count, delayed

    shutil.rmtree(profile.figures, ignore_errors=True)
    names = notebooks.drawing(profile.name)
    # Processes, since a run sets the environment and the working directory.
    pool = Parallel(n_jobs=min(len(names), cpu_count()))
    return list(pool(delayed(notebooks.run_notebook)(n, profile, redraw=True) for n in names))


def _publish(draft: Profile, executed: list[Path], with_results: bool) -> None:
    """Move a finished draft into place, then renew the committed pages that quote it."""
    from annealtree.study.copies import keep_copy
    from annealtree.study.presentation.comparisons import Results
    from annealtree.study.presentation.verdicts import update_page

    final = Profile(draft.name, draft=None)
    folders = {final.figures: draft.figures}
    replace_folders(folders | {final.results: draft.results} if with_results else folders)
    if final.name == "full":
        for notebook in executed:
            keep_copy(notebook)
        for page in sorted((ROOT / "docs" / "study").glob("*.md")):
            if "<!-- generated:" in page.read_text(encoding="utf-8"):
                update_page(Results(final), page)
