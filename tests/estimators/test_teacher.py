"""The teacher, through the estimators: when it acts, and what stays true of the real rows."""

import json
import pickle
import time
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_search, each_task, make, mixed_table, noisy_outcome
from oracles import brute
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sksurv.linear_model import CoxPHSurvivalAnalysis

import annealtree
from annealtree import AnnealSearch, Tuning
from annealtree.learners.teachers import StackedTeacher

LINEAR = {
    "classification": LogisticRegression(max_iter=1000),
    "regression": LinearRegression(),
    "survival": CoxPHSurvivalAnalysis(alpha=1.0),
    "policy": LinearRegression(),
    "effect": LinearRegression(),
}
TUNED = {"complexity": "auto", "min_samples_leaf": "auto", "max_depth": 3}


def smooth(task, n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, noisy_outcome(task, X[:, :3].sum(axis=1) / 1.5, rng), rng


def real_loss(task, y, weight):
    if task == "classification":
        return brute.class_loss(y, weight, "gini")
    if task == "survival":
        return brute.deviance_loss(y["time"].to_numpy(), y["event"].to_numpy(), weight)
    if task == "policy":
        return brute.regret_loss(y.to_numpy(), weight, np.zeros(len(y)), 0)
    return brute.squared_loss(np.diff(y)[:, 0] if task == "effect" else y, weight)


@each_task
@each_search
def test_loss_counts_and_limits_are_those_of_the_real_rows(task, search):
    X, y, rng = smooth(task, 120)
    weight = np.ones(len(X)) if task == "survival" else rng.uniform(0.5, 2, len(X))
    model = make(task, search, teacher=LINEAR[task], max_leaves=5, min_samples_leaf=15)
    leaf = model.fit(X, y, weight).apply(X)
    leaves = [np.flatnonzero(leaf == node).tolist() for node in model.tree_.leaves]
    assert 1 < len(leaves) <= 5 and min(map(len, leaves)) >= 15
    assert model.export_rules()["rows"].tolist() == list(map(len, leaves))
    assert model.loss_ == pytest.approx(sum(map(real_loss(task, y, weight), leaves)))
    assert model.teacher_ == type(LINEAR[task]).__name__
    if task == "regression":
        means = np.bincount(leaf, weight * y)[leaf] / np.bincount(leaf, weight)[leaf]
        assert model.predict(X) == pytest.approx(means)


class Fixed(RegressorMixin, BaseEstimator):
    """Predicts from the last column whatever it is told, and notes the rows that it sees."""

    seen: ClassVar[list] = []

    def __init__(self, high=10.0):
        self.high = high

    def fit(self, X, y):
        self.seen.append(set(X[:, 0]))
        return self

    def predict(self, X):
        return self.high * (X[:, -1] > 0)


def test_the_search_follows_the_teacher_and_shrinkage_pulls_toward_it():
    X, y, _ = smooth("regression", 100)
    model = make("regression", teacher=Fixed(), max_depth=1, shrinkage=50).fit(X, y)
    high = X[:, -1] > 0
    expected = [
        (y[side].sum() + 50 * label) / (side.sum() + 50) for side, label in ((~high, 0), (high, 10))
    ]
    assert model.predict(X) == pytest.approx(np.where(high, expected[1], expected[0]))


def test_a_folds_teacher_sees_none_of_its_held_out_groups():
    X, y, _ = smooth("regression", 100)
    X[:, 0] = patient = np.arange(100) // 5
    Fixed.seen.clear()
    make("regression", teacher=Fixed(), **TUNED).fit(X, y, groups=patient)
    *folds, final = Fixed.seen
    assert final == set(patient)
    assert sorted(p for fold in folds for p in final - fold) == list(range(20))


@each_task
def test_the_default_is_taught_and_says_so_but_keeps_no_teacher(task, tmp_path):
    X, y, _ = smooth(task)
    model = make(task, AnnealSearch(0.2), **TUNED).fit(X, y)
    assert "built-in" in model.teacher_ and model.teacher_ in " ".join(model.export_text().split())
    assert b"sklearn.tree" not in pickle.dumps(model)
    model.save(tmp_path / "tree.json")
    assert json.loads((tmp_path / "tree.json").read_text())["format_version"] == 3
    for copy in (annealtree.load(tmp_path / "tree.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.teacher_, copy.export_text()) == (model.teacher_, model.export_text())
    threaded = make(task, AnnealSearch(0.2), **TUNED, n_jobs=3).fit(X, y)
    assert np.array_equal(threaded.predict(X), model.predict(X))


def test_a_taught_tree_predicts_new_rows_better():
    errors = {"auto": 0.0, None: 0.0}
    for seed in range(3):
        X, y, rng = smooth("regression", 200, seed)
        new = rng.normal(size=(2000, 5))
        for teacher in errors:
            model = make("regression", AnnealSearch(0.2), **TUNED, teacher=teacher).fit(X, y)
            errors[teacher] += np.mean((model.predict(new) - new[:, :3].sum(axis=1) / 1.5) ** 2)
    assert errors["auto"] < errors[None]


def test_an_exact_rule_is_kept_exactly():
    X = np.random.default_rng(0).uniform(size=(400, 6))
    y = (X[:, 0] > 0.5) ^ (X[:, 1] > 0.3)
    model = make("classification", AnnealSearch(0.5), **TUNED).fit(X, y)
    assert (model.get_n_leaves(), model.loss_) == (4, 0)


@pytest.mark.parametrize(
    "params",
    [
        {"search": "greedy"},
        {"search": "exact", "max_depth": 2},
        {"complexity": 0.01},
        {"complexity": Tuning(score="thesis")},
        {"teacher": None},
    ],
)
def test_auto_acts_only_with_a_tuned_annealer(params):
    X, y, _ = smooth("regression", 200)
    model = make("regression", **{"search": "anneal"} | TUNED | params).fit(X, y)
    assert model.n_splits_ and model.teacher_ is None and "teacher" not in model.export_text()


def test_auto_skips_a_long_table():
    X, y, _ = smooth("regression", 40_000)
    assert make("regression", "anneal", **TUNED | {"max_depth": 1}).fit(X, y).teacher_ is None


@each_task
@pytest.mark.parametrize("complexity", [0.001, Tuning(holdout=0.3), Tuning(3)])
def test_any_table_with_weights_and_groups(task, complexity):
    rng = np.random.default_rng(3)
    X, signal = mixed_table(400, rng)
    weight = rng.integers(0, 4, 400) * 1e6
    model = make(
        task, teacher=StackedTeacher(), complexity=complexity, robustness=0.1, max_leaves=4
    )
    model.fit(X, noisy_outcome(task, signal, rng), weight, groups=np.arange(400) // 2)
    assert model.teacher_ and model.summary_.rows[0] == np.count_nonzero(weight)


@pytest.mark.parametrize(
    ("task", "params"),
    [
        ("classification", {"criterion": "error", "class_weight": "balanced"}),
        ("classification", {"criterion": "entropy"}),
        ("classification", {"horizon": 1.0}),
        ("regression", {"criterion": "poisson"}),
    ],
)
@pytest.mark.parametrize("built_in", [True, False])
@pytest.mark.filterwarnings("ignore:In leaf .* few rows or none are at risk")
def test_every_summable_criterion_can_be_taught(task, params, built_in):
    X, y, rng = smooth("survival" if "horizon" in params else task)
    y = rng.poisson(np.exp(X[:, 0])) if task == "regression" else y
    teacher = StackedTeacher() if built_in else LINEAR[task]
    model = make(task, "anneal", **TUNED, teacher=teacher, **params).fit(X, y)
    assert model.teacher_ and model.tree_.feature[0] < 3
    assert task != "regression" or model.predict(X).min() > 0


def test_only_real_rows_count_as_having_received_a_treatment():
    X, rewards, rng = smooth("policy")
    received = rng.choice(rewards.columns, len(X), p=[0.6, 0.2, 0.2])
    model = make("policy", "anneal", teacher=LinearRegression(), min_received=15, shrinkage=500)
    table = pd.DataFrame({"leaf": model.fit(X, rewards, treatment=received).apply(X)})
    followed = table.assign(n=model.predict(X) == received).groupby("leaf")["n"].sum()
    assert len(followed) > 1 and followed.min() >= 15


@pytest.mark.parametrize(
    ("task", "params", "message"),
    [
        ("regression", {"teacher": "forest"}, "teacher must be 'auto', None or"),
        ("regression", {"teacher": LinearRegression}, "teacher must be"),
        ("regression", {"teacher": LogisticRegression()}, "teacher is a classifier"),
        ("regression", {"teacher": Fixed(np.nan)}, "teacher predicts NaN"),
        ("survival", {"teacher": LinearRegression()}, "teacher could not be fitted"),
        ("classification", {"teacher": LinearRegression()}, "predict_proba"),
        ("regression", {"teacher": LinearRegression(), "search": "exact"}, "teacher.*exact"),
        (
            "policy",
            {"teacher": Fixed(), "search": "anneal", "budget": {"drug": 0.2}},
            "teacher.*budget",
        ),
    ],
)
def test_a_teacher_that_cannot_serve_is_refused_by_name(task, params, message):
    X, y, _ = smooth(task, 50)
    with pytest.raises(ValueError, match=message):
        make(task, **params).fit(X, y)


def test_one_leaf_predicts_the_real_mean():
    X, y, _ = smooth("regression", 100)
    model = make("regression", teacher=Fixed(), max_depth=0, shrinkage=200).fit(X, y)
    assert model.teacher_ is None and model.predict(X[:1]) == pytest.approx(y.mean())


@pytest.mark.parametrize("seed", range(3))
def test_wildly_uneven_weights_overflow_nothing(seed):
    X, y, rng = smooth("survival", 100, seed)
    model = make("survival", teacher=StackedTeacher()).fit(X, y, np.exp(15 * rng.normal(size=100)))
    assert np.isfinite(model.predict(X)).all()


def test_a_slow_teacher_of_your_own_leaves_the_search_its_time():
    class Slow(LinearRegression):
        def predict(self, X):
            time.sleep(0.6)
            return super().predict(X)

    X, y, _ = smooth("regression", 100)
    assert make("regression", teacher=Slow(), time_limit=0.5).fit(X, y).teacher_ == "Slow"


NEIGHBOURS = KNeighborsRegressor(), {"n_neighbors": [1, 200]}


@pytest.mark.parametrize(
    ("task", "teacher"),
    [
        ("regression", GridSearchCV(*NEIGHBOURS)),
        ("regression", GridSearchCV(*NEIGHBOURS, cv=GroupKFold(3))),
        ("regression", make_pipeline(StandardScaler(), RidgeCV([1e-3, 1e6]))),
        ("regression", StackingRegressor([("near", KNeighborsRegressor(1))], LinearRegression())),
        ("classification", CalibratedClassifierCV(DecisionTreeClassifier())),
    ],
    ids=["search", "group search", "ridge", "stack", "calibrated"],
)
def test_a_teachers_own_folds_keep_groups_whole(task, teacher):
    rng = np.random.default_rng(0)
    patient = rng.permutation(360) // 6
    X, y = rng.normal(size=(60, 50))[patient], (np.arange(60) % 2)[patient]
    tree = make(task, max_depth=2, teacher=teacher, shrinkage=1e9).fit(X, y, groups=patient)
    predicted = tree.predict(X) if task == "regression" else tree.predict_proba(X)[:, 1]
    # A teacher that could recognise the patients would be sure of this noise.
    assert predicted.std() < 0.15
