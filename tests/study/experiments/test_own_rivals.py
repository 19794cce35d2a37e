"""A rival by its import path gets the protocol's limits and the same scores as the baselines."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from study_jobs import make_split, methods

from annealtree.study import paths
from annealtree.study.experiments import own_rivals, scores
from annealtree.study.experiments.jobs import run_jobs

TREES = {
    "classification": "sklearn.tree.DecisionTreeClassifier",
    "regression": "sklearn.tree:DecisionTreeRegressor",
    "policy": "sklearn.tree.DecisionTreeRegressor",
    "survival": "sksurv.tree.SurvivalTree",
}


def run(split, path, depth=2, **params):
    return own_rivals.make_job(split, depth, {"class": path, "params": params})()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "ROOT", tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    for name in ("mine", "my_helper"):
        sys.modules.pop(name, None)
    own_rivals._digest.cache_clear()


@pytest.mark.parametrize("task", TREES)
def test_the_baseline_as_a_rival_gets_the_baseline_s_scores(task):
    split = make_split(task=task)
    if task == "policy":
        split = replace(split, maximize=False)
    ours = methods().fit_and_score(split, methods().peer, 2, complexity=0.0)
    theirs = run(split, TREES[task])
    for name in theirs.keys() - {"seconds", "n_splits"}:
        assert theirs[name] == pytest.approx(ours[name]), name
    assert theirs["n_splits"] == 3


def test_our_own_tree_can_be_a_rival_and_labels_may_be_text():
    split = make_split(task="classification")
    names = np.array(["no", "yes"])
    split = replace(split, y_train=names[split.y_train], y_test=names[split.y_test])
    ours = run(split, "annealtree.OptimalTreeClassifier", search="greedy", complexity=0.0)
    assert ours["accuracy"] == run(split, TREES["classification"])["accuracy"] > 0.7
    sure = run(split, "sklearn.linear_model.RidgeClassifier")  # it has no predict_proba
    assert sure["honest_score"] == pytest.approx(2 * (1 - sure["accuracy"]))


def test_a_survival_model_without_leaves_is_scored_by_its_hazards():
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    split = make_split(task="survival")
    rows = split.X_train, split.y_train, split.X_test, split.y_test
    found = run(split, "sksurv.linear_model.CoxPHSurvivalAnalysis")
    cox = CoxPHSurvivalAnalysis().fit(*rows[:2])
    assert found["concordance"] == pytest.approx(cox.score(*rows[2:]))
    assert np.isnan(found["thesis_score"]) and found["honest_score"] < 1
    blind = CoxPHSurvivalAnalysis(alpha=1e12).fit(*rows[:2])  # every ratio is then 1
    assert scores.hazard_scores(blind, *rows)["honest_score"] == pytest.approx(1)


def test_a_rival_without_a_depth_runs_once_and_params_beat_the_protocol(tmp_path):
    split = make_split()
    ridge = {"class": "sklearn.linear_model.Ridge"}
    run_jobs([own_rivals.make_job(split, depth, ridge) for depth in (2, 5)], tmp_path, n_jobs=1)
    assert len(list(tmp_path.iterdir())) == 1
    assert run(split, TREES["regression"], 5, max_depth=1)["n_splits"] == 1


def test_a_module_in_the_checkout_is_watched_with_what_it_imports(checkout):
    (checkout / "my_helper.py").write_text("import numpy\nSHAPE = (-1, 1)\n")
    (checkout / "mine.py").write_text(
        "import my_helper\n"
        "class Spoiler:\n"
        "    def fit(self, X, y):\n"
        "        self.mean = y.mean()\n"
        "        X[:] = y[:] = 0\n"
        "    def predict(self, X):\n"
        "        return (0 * X[:, 0] + self.mean).reshape(my_helper.SHAPE)\n"
    )
    split, spec = make_split(), {"class": "mine.Spoiler"}
    assert run(split, "mine.Spoiler")["honest_score"] == pytest.approx(1)
    assert split.X_train.any(axis=None) and split.y_train.any()
    files, versions = own_rivals.sources("mine.Spoiler")
    assert files == {name: checkout / f"{name}.py" for name in ("mine", "my_helper")}
    assert versions == [f"numpy {np.__version__}"]
    before = own_rivals.make_job(split, 2, spec)
    (checkout / "my_helper.py").write_text("import numpy\nSHAPE = (-1,)\n")
    own_rivals._digest.cache_clear()
    run_jobs([own_rivals.make_job(split, 2, spec)], checkout / "kept", n_jobs=1)
    with pytest.raises(RuntimeError, match="not the same code"):
        run_jobs([before], checkout / "kept", n_jobs=1)
