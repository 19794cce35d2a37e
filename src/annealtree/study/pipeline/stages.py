"""The stages of dvc.yaml and full/dvc.yaml. Each imports only what it needs, to start quickly."""

import sys
from collections.abc import Callable
from typing import Any

from annealtree.study.paths import RUNS
from annealtree.study.pipeline import notebooks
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


def draw_figures(profile: Profile, params: Params) -> None:
    from annealtree.study.pipeline import drawing

    drawing.draw_figures(profile)


def study_private(profile: Profile, params: Params) -> None:
    from annealtree.study.pipeline.private import run_private

    run_private(profile, params)


def _notebook(name: str) -> Callable[[Profile, Params], object]:
    return lambda profile, _: notebooks.run_notebook(name, profile)


STAGES: dict[str, Callable[[Profile, Params], object]] = {
    "check_params": check_params,
    **{stage: _notebook(name) for stage, name in notebooks.COMPUTING.items()},
    "draw_figures": draw_figures,
    "study_private": study_private,
}
