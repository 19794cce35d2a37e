"""The two dvc.yaml files: each stage declares the code that it imports, and no search a plot."""

import ast
import inspect
import json

import pytest
import yaml

from annealtree.study.experiments import unused
from annealtree.study.experiments.fingerprint import imported, imports
from annealtree.study.paths import NOTEBOOKS, ROOT
from annealtree.study.pipeline import notebooks, stages
from annealtree.study.profile import read_params

FILES = {"quick": "dvc.yaml", "full": "full/dvc.yaml"}
STAGES = {
    profile: yaml.safe_load((ROOT / file).read_bytes())["stages"] for profile, file in FILES.items()
}
NOTEBOOK = {
    "prepare_data": "01_prepare_data",
    "estimate_rewards": "02_reward_models",
    "anneal": "03_annealing_runs",
}
SEARCHES = {"anneal", "study_cases", "dose_warfarin", "prove_sparse_trees"}
PLOTS = ("canvas", "curves", "dot", "page", "panels", "plot", "sizes", "text_layout", "validation")
DRAWING = (
    *(f"annealtree.explain.{name}" for name in PLOTS),
    "annealtree.rewards.estimation.figures",
)
# These only find the checkout and start kernels.
PLUMBING = ("annealtree.report.notebooks", "annealtree.study.paths", "annealtree._moved")
# Code that a stage imports and does not run. For the others, that is DRAWING.
EXPERIMENTS = "annealtree.study.experiments"
IDLE = {
    "estimate_rewards": (
        *unused.DRAWING,
        *(f"{EXPERIMENTS}.{name}" for name in ("protocol", "rivals", "metrics")),
        "annealtree.estimators.survival",  # a model of censored outcomes, and the study has none
    ),
    "anneal": (*unused.DRAWING, f"{EXPERIMENTS}.reward_models"),
    "draw_figures": (),
}


def notebooks_of(profile, stage):
    if stage == "draw_figures":
        return notebooks.drawing(profile)
    return [NOTEBOOK[stage]] if stage in NOTEBOOK else []


def code_of(profile, stage):
    """List the source files that a stage may run."""
    sources = [] if stage in NOTEBOOK else [inspect.getsource(stages.STAGES[stage])]
    if (profile, stage) == ("full", "draw_figures"):
        sources.append(inspect.getsource(stages._publish))
    for name in notebooks_of(profile, stage):
        cells = json.loads((NOTEBOOKS / f"{name}.ipynb").read_bytes())["cells"]
        lines = (line for cell in cells if cell["cell_type"] == "code" for line in cell["source"])
        sources += [line.rstrip("\n") for line in lines if not line.startswith("%")]
    modules = imports(ast.parse("\n".join(sources)), "")
    found = imported(modules, PLUMBING + IDLE.get(stage, DRAWING))
    paths = ("src/" + path.as_posix().rpartition("/src/")[2] for path, _ in found.values())
    return sorted(path for path in paths if not path.endswith("__init__.py"))


def covers(deps, path):
    return any(f"{path}/".startswith(f"{dep}/") for dep in deps)


def each_stage(leave_out):
    pairs = [(p, name) for p in FILES for name in STAGES[p] if name not in leave_out]
    return pytest.mark.parametrize(("profile", "name"), pairs)


@each_stage(leave_out=("check_params", "study_private"))
def test_a_stage_declares_its_notebooks_and_the_code_that_they_import(profile, name):
    deps = STAGES[profile][name]["deps"]
    needed = code_of(profile, name) + [f"notebooks/{n}.ipynb" for n in notebooks_of(profile, name)]
    assert [path for path in needed if not covers(deps, path)] == []
    code = [dep for dep in deps if dep.startswith("src/")]
    assert [dep for dep in code if not any(covers([dep], path) for path in needed)] == []


@each_stage(leave_out=("draw_figures", "study_private"))
def test_no_other_stage_depends_on_a_plot(profile, name):
    drawing = [
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "src" / "annealtree").rglob("*.py")
        if "presentation" in path.parts or "\nimport matplotlib" in path.read_text(encoding="utf-8")
    ]
    drawing += [f"src/{module.replace('.', '/')}.py" for module in DRAWING]
    drawing += [f"notebooks/{notebook}.ipynb" for notebook in notebooks.drawing("full")]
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
