"""A researcher's own table, from the file to the joined results."""

import json

import numpy as np
import pandas as pd
import pytest
from study_jobs import run_cells

from annealtree.study.data.catalogue import TASKS
from annealtree.study.own_data import load_own
from annealtree.study.pipeline import private
from annealtree.study.profile import DRAFT, Profile, read_params

ROLES = {
    "classification": {"target": "fate"},
    "regression": {"target": "days"},
    "survival": {"time": "days", "event": "fate", "positive": "died"},
    "policy": {"target": "days", "treatment": "drug"},
}


@pytest.fixture
def ward(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.integers(20, 90, 150).astype(float)
    table = pd.DataFrame(
        {
            "age": np.where(np.arange(150) < 3, np.nan, age),
            "site": rng.choice(["arm", "leg", "trunk"], 150),
            "drug": rng.choice(["new", "old"], 150),
            "dose": rng.uniform(1, 3, 150).round(2),
            "days": (100 - age + 5 * rng.random(150)).round(1),
            "fate": np.where(age > 40, "died", "alive"),
            "cens": (age > 40).astype(int),
            "chart": [f"x{row}" for row in range(150)],
        }
    )
    table.to_csv(tmp_path / "ward.csv", sep=";", decimal=",", index=False)
    return table, {"file": str(tmp_path / "ward.csv"), "features": ["age", "site"]}


def test_complete_rows_are_kept_with_a_feature_for_each_category(ward):
    table, spec = ward
    rows = table[3:]
    data = load_own("ward", spec | ROLES["survival"] | {"task": "survival"})
    assert list(data.X) == ["age", "site: arm", "site: leg", "site: trunk"]
    assert data.X["site: leg"].tolist() == (rows["site"] == "leg").tolist()
    assert data.y.tolist() == list(zip(rows["fate"] == "died", rows["days"], strict=True))
    assert "3 of 150 rows are incomplete" in data.entry.note
    dosed = {"task": "policy", "target": "days", "treatment": "dose", "doses": [3, 1]}
    treatment = load_own("ward", spec | dosed).treatment
    assert treatment.tolist() == np.where(rows["dose"] < 2, 1, 3).tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "Fate"}, "no column 'Fate'. Choose from"),
        ({"features": ["age", "fate"]}, "'fate' has two roles"),
        ({"features": ["chart"]}, "'chart' has 150 categories"),
        ({"target": "days"}, "task: regression"),
        ({"task": "regression"}, "'fate'"),
        ({"task": "policy", "target": "days", "treatment": "dose"}, "candidate `doses`"),
        ({"task": "policy", "target": "days", "treatment": "dose", "doses": [2, 9]}, "9.0 has 0"),
        ({"task": "survival", "time": "days", "event": "fate"}, "Set `positive`"),
        ({"task": "survival", "time": "days", "event": "cens"}, "Is 1 or 0 in 'cens' the event"),
        ({"task": "survival", "time": "days", "event": "fate", "positive": "dead"}, "'died'"),
    ],
)
def test_a_table_that_would_mislead_is_refused(ward, changes, message):
    spec = ward[1] | {"task": "classification", "target": "fate"} | changes
    if spec["task"] == "survival":
        del spec["target"]
    with pytest.raises(ValueError, match=message):
        load_own("ward", spec)


def test_private_rows_join_the_public_ones_once_for_each_change(ward, tmp_path, monkeypatch):
    def run_notebook(name, draft):
        monkeypatch.setenv(DRAFT, str(draft.runs))
        if name != "04_figures":
            run_cells(name, draft)
        ran.append(name)

    ran, params = [], read_params()
    params["own"] = {"rivals": {}, "shared_datasets": {}}
    params["own"]["datasets"] = {f"my_{t}": ward[1] | ROLES[t] | {"task": t} for t in TASKS}
    size, shown = params["quick"], {"classification": "iris", "survival": "veterans"}
    shown |= {"policy": "auto_mpg", "regression": "auto_mpg"}
    size["data"] |= {task: [name] for task, name in shown.items()}
    size["splits"]["count"], size["rewards"]["n_trees"] = 1, 2
    size["runs"] |= {"starts": 1, "anneal_effort": 0.001, "shown": shown}
    size["runs"]["depths"] = {task: [2] for task in TASKS}
    size["runs"]["settings"] |= {"schedules": ["linear"], "radii": []}
    public = Profile("quick", tmp_path)
    monkeypatch.setattr(private, "PRIVATE", tmp_path / "private")
    monkeypatch.setattr(private, "run_notebook", run_notebook)
    private.run_private(public, params)
    joined = tmp_path / "private" / "quick" / "results"
    for task in TASKS:
        runs = pd.read_csv(joined / f"{task}.csv")
        assert runs["dataset"].tolist() == [shown[task]] * 4 + [f"my_{task}"] * 4
        assert "age" in (joined / "trees" / f"{task}_peer.json").read_text()
    assert pd.read_csv(joined / "trees" / "index.csv").groupby("task").size().tolist() == [4] * 4
    mean = json.loads((joined / "metrics" / "regression.json").read_text())["peer"]["honest_score"]
    peers = pd.read_csv(joined / "regression.csv").query("method == 'peer'")
    assert mean == round(peers["honest_score"].mean(), 4)
    assert "my_" not in (joined / "equal_time.csv").read_text()
    assert not public.results.exists() and not list(joined.parent.rglob("*.npz"))
    monkeypatch.setattr(private, "run_notebook", lambda name, _: ran.append(name))
    private.run_private(public, params)
    assert len(ran) == 4
    with open(ward[1]["file"], "a") as file:
        file.write("\n")
    private.run_private(public, params)
    assert len(ran) == 8
