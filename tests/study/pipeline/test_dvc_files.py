"""The two dvc.yaml files: an edit to any source that a stage runs makes that stage stale."""

import re

import pytest
import yaml

from annealtree.study.experiments.fingerprint import modules
from annealtree.study.paths import ROOT
from annealtree.study.pipeline import notebooks
from annealtree.study.profile import read_params

FILES = {"quick": "dvc.yaml", "full": "full/dvc.yaml"}
STAGES = {
    profile: yaml.safe_load((ROOT / file).read_bytes())["stages"] for profile, file in FILES.items()
}
SEARCHES = {"anneal", "study_cases", "dose_warfarin", "prove_sparse_trees"}
SOURCES = [path.relative_to(ROOT).as_posix() for path in modules(ROOT / "src")]
PRESENTATION = "src/annealtree/study/presentation"


def notebooks_of(profile, stage):
    if stage == "draw_figures":
        return notebooks.drawing(profile)
    return [notebooks.COMPUTING[stage]] if stage in notebooks.COMPUTING else []


def covers(deps, path):
    return any(f"{path}/".startswith(f"{dep}/") for dep in deps)


def each_stage(leave_out):
    pairs = [(p, name) for p in FILES for name in STAGES[p] if name not in leave_out]
    return pytest.mark.parametrize(("profile", "name"), pairs)


@each_stage(leave_out=("study_private",))  # it always runs
def test_a_stage_depends_on_its_notebooks_and_on_all_the_source_that_it_could_run(profile, name):
    deps = STAGES[profile][name]["deps"]
    needed = SOURCES + [f"notebooks/{n}.ipynb" for n in notebooks_of(profile, name)]
    assert [path for path in needed if not covers(deps, path)] == []
    assert [dep for dep in deps if dep.startswith("src/") and not (ROOT / dep).exists()] == []


def test_only_drawing_imports_the_presentation_that_checkpoints_leave_out():
    files = [path for path in SOURCES if not covers([PRESENTATION], path)]
    importing = re.compile(r"(from|import) .*\bpresentation\b")
    users = [name for name in files if importing.search((ROOT / name).read_text(encoding="utf-8"))]
    assert users == ["src/annealtree/study/pipeline/drawing.py"]


@each_stage(leave_out=("draw_figures", "study_private"))
def test_no_other_stage_depends_on_a_notebook_that_draws(profile, name):
    drawing = [f"notebooks/{notebook}.ipynb" for notebook in notebooks.drawing("full")]
    assert [path for path in drawing if covers(STAGES[profile][name]["deps"], path)] == []


@each_stage(leave_out=())
def test_a_stage_runs_itself_after_the_checks_on_parameters_that_exist(profile, name):
    stage = STAGES[profile][name].get("do", STAGES[profile][name])
    assert stage["cmd"] == f"python -m annealtree.study stage {name} {profile}"
    for key in stage.get("params", ()):
        value = read_params()
        for part in key.split("."):
            value = value[part]
        assert key not in ("own", "own.datasets"), "dvc.lock would hold a private entry"
    if name in SEARCHES:
        assert any(dep.startswith(f"runs/{profile}/inputs/") for dep in stage["deps"])


def test_dvc_deletes_nothing_that_git_tracks():
    for stage in STAGES["full"].values():
        for out in stage.get("outs", ()):
            ((path, options),) = out.items()
            assert path.startswith("runs/") or options.get("persist"), path
