"""Draw the figures and tables from saved results, and put them in place."""

import shutil
import tempfile
from pathlib import Path

from joblib import Parallel, cpu_count, delayed

from annealtree.study.copies import keep_copy
from annealtree.study.paths import RUNS
from annealtree.study.pipeline import notebooks
from annealtree.study.pipeline.folders import replace_folders
from annealtree.study.pipeline.parameters import ParameterError
from annealtree.study.pipeline.schema import choose
from annealtree.study.profile import Profile


def draw_figures(profile: Profile) -> None:
    """Run the notebooks that draw. A draft then replaces the committed results and figures."""
    _draw(profile)
    if profile.draft:
        executed = [profile.runs / "notebooks" / f"{name}.ipynb" for name in notebooks.names()]
        _publish(profile, [path for path in executed if path.exists()], with_results=True)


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
    from annealtree.study.presentation.catalogue import ITEMS

    stems = [Path(item).stem for item in items]
    for stem in stems:
        if stem not in ITEMS:
            raise ParameterError(f"There is no figure or table {stem}. {choose(stem, list(ITEMS))}")
    for stem in stems:
        print(*ITEMS[stem](profile), sep="\n")


def _draw(profile: Profile) -> list[Path]:
    shutil.rmtree(profile.figures, ignore_errors=True)
    work = [delayed(notebooks.run_notebook)(n, profile) for n in notebooks.drawing(profile.name)]
    work.append(delayed(_draw_studies)(profile))
    # Processes, since a run sets the environment and the working directory.
    return Parallel(n_jobs=min(len(work), cpu_count()))(work)[:-1]


def _draw_studies(profile: Profile) -> None:
    """Save what the notebooks that fit only display, so that a redraw needs no fit."""
    from annealtree.study.presentation.catalogue import ITEMS

    talk = ("talk_", "table_talk_") if profile.name == "full" else ()
    for item in ITEMS.values():
        if item.stem.startswith(("case_studies/", "warfarin/", *talk)):
            item(profile)


def _publish(draft: Profile, executed: list[Path], with_results: bool) -> None:
    """Move a finished draft into place, with the copies of its executed notebooks."""
    final = Profile(draft.name, draft=None)
    folders = {final.figures: draft.figures}
    replace_folders(folders | {final.results: draft.results} if with_results else folders)
    if final.name == "full":
        for notebook in executed:
            keep_copy(notebook)
