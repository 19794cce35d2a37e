"""What a failed or interrupted run leaves behind."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from annealtree.study import datasets
from annealtree.study.data.catalogue import DatasetUnavailable
from annealtree.study.data.download import CACHE, MIRROR
from annealtree.study.pipeline import drawing, notebooks, stages
from annealtree.study.pipeline.folders import replace_folders
from annealtree.study.prepare import load_datasets
from annealtree.study.profile import Profile, read_params, write_text


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*") if p.is_file()
    }


def test_folders_are_replaced_all_or_none_wherever_ctrl_c_falls(tmp_path, monkeypatch):
    kept, draft, rename = tmp_path / "kept", tmp_path / "draft", Path.rename
    for name in ("results/a", "results/leftover", "figures/a"):
        write_text("old", kept / name)
    new = dict.fromkeys(("results/a", "figures/a", "first/a"), "new")
    for name in new:
        write_text("new", draft / name)
    old, folders = contents(kept), {kept / path.name: path for path in draft.iterdir()}
    for stop in range(10):  # before and after each of the five renames
        moments = count()

        def interrupted(path, target, moments=moments, stop=stop):
            if next(moments) == stop:
                raise KeyboardInterrupt
            rename(path, target)
            if next(moments) == stop:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "rename", interrupted)
            replace_folders(folders)
        assert contents(kept) == old
    replace_folders(folders)
    assert contents(kept) == new


def test_a_figure_that_fails_replaces_nothing(tmp_path, monkeypatch):
    def run_notebook(name, profile, **_):
        write_text("new", profile.figures / name)
        if name == notebooks.drawing("full")[-1]:
            raise ZeroDivisionError

    replaced = []
    monkeypatch.setattr(notebooks, "run_notebook", run_notebook)
    monkeypatch.setattr(drawing, "replace_folders", replaced.append)
    for module in (stages, drawing):
        monkeypatch.setattr(module, "RUNS", tmp_path)
    monkeypatch.setattr(drawing, "cpu_count", lambda: 1)  # so the others are drawn before it fails
    with pytest.raises(ZeroDivisionError):
        stages.draw_figures(stages.working_profile("full"), {})
    assert (tmp_path / "full" / "figures" / "04_figures").exists()
    shutil.rmtree(tmp_path / "full")
    with pytest.raises(ZeroDivisionError):
        drawing.redraw("full", [])
    assert not replaced and not (Profile("full").figures / "04_figures").exists()


def test_a_failed_download_stops_the_run_unless_it_may_be_skipped(tmp_path, monkeypatch):
    monkeypatch.delenv(MIRROR, raising=False)
    monkeypatch.setenv(CACHE, str(tmp_path / "cache"))
    monkeypatch.setenv("ANNEALTREE_OFFLINE", "1")
    params, profile = read_params(), Profile("full", tmp_path)
    params["own"]["shared_datasets"] = {}
    shown = {"classification": "iris", "policy": "concrete", "survival": "veterans"}
    shown = params["full"]["runs"]["shown"] = shown | {"regression": "diabetes"}
    data = params["full"]["data"] = {"packaged": False} | {k: [v] for k, v in shown.items()}
    read = datasets._read  # a package's copy stands for a download that succeeded
    monkeypatch.setattr(datasets, "_read", lambda entry, _: read(entry, bool(entry.packaged)))
    data["policy"] += ["used_car", "garments"]
    with pytest.raises(DatasetUnavailable, match=r"garments.*full.data.skip_unavailable"):
        load_datasets(profile, params)
    assert not profile.results.exists()
    data["skip_unavailable"] = True
    listing = load_datasets(profile, params)[1]
    assert listing.dropna(subset="skipped")["dataset"].tolist() == ["used_car", "garments"]
    shown["policy"] = "used_car"
    with pytest.raises(DatasetUnavailable, match=r"full.runs.shown.policy"):
        load_datasets(profile, params)
