"""`monotonic_cst`, `fixed_splits` and `max_variables`, on every task."""

import json
import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_task, make, noisy_outcome
from oracles import brute
from oracles.constrained import constrained_optimum
from sklearn.base import clone

from annealtree import AnnealSearch, Tuning, load, rashomon_set, size_path

FIXTURES = Path(__file__).parents[1] / "fixtures"
GRADES = ["none", "mild", "bad", "worst"]
QUICK = AnnealSearch(effort=0.01)
FIXED = {"": ("age", 50), "L": ("site", ["a", "c"]), "R": "dose"}


def outcome_of(task, signal, rng):
    """Return an outcome with two classes or two treatments."""
    y = noisy_outcome(task, signal, rng)
    return y.iloc[:, :2] if task == "policy" else y != "low" if task == "classification" else y


def bound_value(model, X):
    """Return the number that `monotonic_cst` binds."""
    if hasattr(model, "classes_"):
        return model.predict_proba(X)[:, 1]
    prediction = model.predict(X)
    return prediction == model.treatments_[1] if hasattr(model, "treatments_") else prediction


def oracle_terms(task, y, weight):
    """Return a leaf's loss and the number that orders its prediction, as functions of its rows."""
    if task == "survival":
        time, event = y["time"].to_numpy(), y["event"].to_numpy()
        steps = event * weight / ((time >= time[:, None]) @ weight)
        loss, total = brute.deviance_loss(time, event, weight), event * weight
        weight = weight * ((time <= time[:, None]) @ steps)
    elif task == "policy":
        rewards = y.to_numpy()
        loss = brute.regret_loss(rewards, weight, np.zeros(len(y)), 0)
        total = weight * (rewards[:, 1] - rewards[:, 0])
    else:
        kind = task == "regression"
        loss = brute.squared_loss(y, weight) if kind else brute.class_loss(y, weight, "gini")
        total = weight * y
    return loss, lambda rows: total[list(rows)].sum() / max(weight[list(rows)].sum(), 1e-300)


CASES = {
    "one sign": {"signs": {0: 1}},
    "two signs": {"signs": {0: 1, 1: -1}, "min_leaf": 3},
    "variables": {"most": (99, 1)},
    "fixed": {"fixed": {"": (1, None), "R": (0, 1.5)}, "min_leaf": 2},
    "all": {"signs": {0: -1, 1: 1}, "fixed": {"": (0, None)}, "most": (3, 2)},
}


@each_task
@pytest.mark.parametrize("case", CASES)
def test_the_annealer_finds_the_constrained_optimum(task, case):
    rng, given = np.random.default_rng([len(task), len(case)]), CASES[case]
    X = np.array(list(product([0, 1, 2, 3], [0, 1, 2, np.nan], [0, 1, 2])))
    effects = rng.normal(size=(3, 4)) * 1.5
    signal = sum(effects[j, np.nan_to_num(X[:, j], nan=3).astype(int)] for j in range(3))
    y, weight = outcome_of(task, signal - signal.mean(), rng), rng.uniform(0.5, 2, len(X))
    most = given.get("most", (None, None))
    model = make(
        task,
        AnnealSearch(effort=0.3),
        max_depth=2,
        monotonic_cst=given.get("signs"),
        fixed_splits=given.get("fixed"),
        max_leaves=most[0],
        max_variables=most[1],
        min_samples_leaf=given.get("min_leaf", 1),
    ).fit(pd.DataFrame(X).astype({2: "category"}), y, weight)
    if task == "effect":
        task, y = "regression", np.diff(y)[:, 0]
    best = constrained_optimum(X, *oracle_terms(task, y, weight), 2, categorical=[2], **given)
    assert model.loss_ == pytest.approx(best, abs=1e-9)


def patients(n, rng):
    """Return a table with gaps in some columns, and a signal that is monotone in none."""
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 80, n) * 1.0,
            "dose": rng.uniform(1, 9, n).round(1),
            "grade": pd.Categorical(rng.choice(GRADES, n), GRADES, ordered=True),
            "site": rng.choice(list("abcde"), n).astype(object),
            "mass": rng.uniform(1, 9, n).round(1),
        }
    )
    signal = np.sin(X["age"] / 9) * (1 + (X["site"] < "c")) + (X["age"] / 15 - X["dose"] > -2)
    signal += np.cos(2 * X["grade"].cat.codes) + (X["mass"] / X["dose"] > 1) * 1.5 - 1
    for name in rng.choice(X.columns, 2, replace=False):
        X[name] = X[name].mask(rng.random(n) < 0.1)
    return X, signal.to_numpy()


def assert_monotone(model, signs, rng):
    """Move one column at a time in new rows, with values and gaps that training never met."""
    new = pd.DataFrame(
        {
            "age": rng.uniform(10, 90, 300),
            "dose": rng.uniform(-2, 11, 300),
            "grade": rng.choice(GRADES, 300),
            "site": rng.choice(list("abcdez"), 300),
            "mass": rng.uniform(-2, 11, 300),
        }
    ).mask(rng.random((300, 5)) < 0.15)
    grids = {"age": np.arange(10, 90, 1.0), "dose": np.arange(-2, 11, 0.2), "grade": GRADES}
    for name, sign in signs.items():
        moved = new.loc[new.index.repeat(len(grids[name]))]
        moved = moved.assign(**{name: np.tile(grids[name], len(new))})
        steps = np.diff(1.0 * bound_value(model, moved).reshape(len(new), -1))
        assert (sign * steps >= 0).all(), name


def assert_fixed(model):
    tree, names = model.tree_, model.schema_.names
    assert [names[tree.feature[node]] for node in (0, 1, tree.right[0])] == ["age", "site", "dose"]
    assert tree.threshold[0] == 50 and np.isfinite(tree.threshold[tree.right[0]])
    assert [model.schema_[3].levels[k] for k in tree.levels[1]] == ["a", "c"]


def columns_used(model):
    return {j for node in model.tree_.splits for j in model.tree_.columns_of(node, 5)}


TOGETHER = {
    "deep": {"max_depth": 5},
    "shrunk": {"shrinkage": 20, "robustness": 0.1, "min_samples_leaf": 4},
    "pairs": {"max_split_features": 2, "max_leaves": 7, "max_variables": 4},
    "tuned": {"complexity": Tuning(3), "teacher": None, "fixed_splits": FIXED, "max_variables": 3},
    "taught": {"complexity": Tuning(2), "min_samples_leaf": "auto", "fixed_splits": FIXED},
    "hurried": {"time_limit": 1e-4, "fixed_splits": FIXED, "min_samples_leaf": 9},
}


@each_task
@pytest.mark.parametrize("setting", TOGETHER)
@pytest.mark.filterwarnings("ignore:.*(unseen|never met|not seen|outside)")
def test_constraints_hold_on_new_rows(task, setting):
    rng, params = np.random.default_rng([len(task), *map(ord, setting)]), TOGETHER[setting]
    X, signal = patients(250, rng)
    signs = {"age": 1, "dose": -1, "grade": 1}
    model = make(task, QUICK, monotonic_cst=signs, **params).fit(X, outcome_of(task, signal, rng))
    assert_monotone(model, signs, rng)
    assert 1 < model.get_n_leaves() <= params.get("max_leaves", 32)
    assert len(columns_used(model)) <= params.get("max_variables", 5)
    assert model.summary_.rows.min() >= model.min_samples_leaf_
    if "fixed_splits" in params:
        assert_fixed(model)


def test_a_monotone_tree_can_split_on_a_pair_with_the_feature():
    X = np.random.default_rng(0).integers(0, 50, (400, 2))
    y = 1.0 * (X[:, 0] - X[:, 1] > 0)
    model = make("regression", QUICK, max_depth=1, max_split_features=2, monotonic_cst=[1, -1])
    assert model.fit(X, y).loss_ == pytest.approx(0, abs=1e-9)
    assert model.set_params(monotonic_cst=[1, 1]).fit(X, y).loss_ > 0.4


@pytest.mark.filterwarnings("ignore:.*(unseen|never met|not seen|outside)")
def test_the_risks_at_a_horizon_are_monotone():
    rng = np.random.default_rng(1)
    X, signal = patients(300, rng)
    model = make("classification", QUICK, horizon=0.8, monotonic_cst={"age": 1})
    model.set_params(min_samples_leaf=15).fit(X, noisy_outcome("survival", signal, rng))
    assert_monotone(model, {"age": 1}, rng)


@each_task
def test_a_column_whose_effect_is_pooled_away_has_no_importance(task):
    X = pd.DataFrame(np.mgrid[:2, :2].reshape(2, -1).T.repeat(100, axis=0), columns=["x", "z"])
    y = outcome_of(task, (2.0 * X["x"] + X["z"] - 2).to_numpy(), np.random.default_rng(0))
    fixed = {"": ("z", 1), "L": ("x", 1), "R": ("x", 1)}
    rising, falling = (
        make(task, QUICK, fixed_splits=fixed, monotonic_cst={"x": sign}).fit(X, y)
        for sign in (1, -1)
    )
    pooled, free = sorted([rising, falling], key=lambda model: -model.loss_)
    assert pooled.feature_importances_[0] == 0 < free.feature_importances_[0]


def test_a_fixed_split_against_the_sign_pools_its_leaves():
    X, y = pd.DataFrame({"x": [1, 2, 3, 4]}), [8.0, 8.0, 8.0, 0.0]
    model = make("regression", QUICK, monotonic_cst={"x": 1}, fixed_splits={"": ("x", 3.5)})
    np.testing.assert_allclose(model.fit(X, y).predict(X), 6)
    assert (model.n_splits_, model.loss_) == (1, pytest.approx(1))


@each_task
@pytest.mark.parametrize("complexity", [5, Tuning(3)])
def test_fixed_splits_survive_on_noise(task, complexity):
    rng = np.random.default_rng(2)
    X, signal = patients(120, rng)
    model = make(task, QUICK, fixed_splits=FIXED, complexity=complexity, teacher=None)
    assert_fixed(model.fit(X, outcome_of(task, 0 * signal, rng)))
    assert model.n_splits_ == 3 or complexity != 5


def test_a_fixed_split_may_single_out_one_row_of_a_rare_level():
    rng = np.random.default_rng(3)
    X = pd.DataFrame(
        {"site": [*map("s{}".format, rng.integers(0, 12, 98)), "x", "y"], "z": range(100)}
    )
    model = make("regression", QUICK, complexity="auto", min_samples_leaf="auto")
    model.set_params(fixed_splits={"": ("site", "x")}).fit(X, X["z"] + rng.normal(size=100))
    assert np.flatnonzero(model.apply(X) == 1).tolist() == [98]
    assert model.min_samples_leaf_ == 1 and model.n_splits_ > 1


def test_an_edit_keeps_a_float32_value_on_the_right_of_its_own_threshold():
    X, y = pd.DataFrame({"v": np.float32([0.5, 0.6, 0.7, 0.8])}), [0.0, 9, 9, 9]
    edited = make("regression", max_depth=1).fit(X, y).edit(X, y, {0: ("v", 0.7)})
    assert edited.apply(X).tolist() == [1, 1, 2, 2]
    assert edited.apply(pd.DataFrame({"v": [0.699999, 0.7]})).tolist() == [1, 2]


def test_a_fixed_split_that_no_row_passes_is_refused():
    X = pd.DataFrame({"x": [1, 2, 3, 4], "z": [1, 2, 3, 4]})
    model = make("regression", QUICK, fixed_splits={"": ("x", 3), "L": ("z", 4)})
    with pytest.raises(ValueError, match=r"\['L'\] leaves 0 training rows on its side R"):
        model.fit(X, X["x"])


def test_a_free_threshold_makes_room_for_the_splits_below_it():
    X = pd.DataFrame({"x": np.arange(100.0), "z": np.arange(100.0)})
    fixed = {"": "x", "L": ("z", 80)}
    model = make("regression", QUICK, max_depth=2, min_samples_leaf=5, fixed_splits=fixed)
    assert 84 < model.fit(X, 1.0 * (X["x"] > 20)).tree_.threshold[0] <= 95


@pytest.mark.parametrize(
    ("values", "threshold"),
    [
        (pd.date_range("2020-01-01", periods=4), pd.Timestamp("2020-01-03")),
        (pd.date_range("2020-01-01", periods=4), "2020-01-03"),
        (pd.to_timedelta([1, 2, 3, 4], unit="D"), pd.Timedelta(days=3)),
        (pd.Categorical(GRADES, GRADES, ordered=True), "bad"),
        ([False, False, True, True], True),
        (np.float32([0.5, 0.6, 0.7, 0.8]), 0.7),
        (["a", None, "b", "c"], {"a", None}),
        (["a", None, "b", "c"], ["a", pd.NA]),
        (["a", "b", "c", "c"], pd.Categorical(["a", "b"])),
        (["a", "b", "c", "c"], pd.Series(["a", "b"])),
        (pd.Categorical([1, 2, 0, 3]), range(1, 3)),
    ],
)
def test_each_kind_of_column_can_be_fixed_and_saved(values, threshold, tmp_path):
    X, y = pd.DataFrame({"v": values}), [0.0, 9, 9, 9]
    model = make("regression", QUICK, max_depth=1, fixed_splits={"": ("v", threshold)}).fit(X, y)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").fit(X, y).apply(X).tolist() == [1, 1, 2, 2]


@pytest.mark.filterwarnings("ignore:.*(unseen|never met|not seen|outside)")
def test_every_size_of_a_path_meets_the_constraints():
    rng = np.random.default_rng(4)
    X, signal = patients(200, rng)
    model = make("regression", QUICK, max_leaves=6, fixed_splits=FIXED, monotonic_cst={"age": -1})
    path = size_path(model, X, outcome_of("regression", signal, rng))
    assert path.table["leaves"].tolist() == [4, 5, 6]
    for tree in path.trees:
        assert_fixed(tree)
        assert_monotone(tree, {"age": -1}, rng)


def steered(task, **params):
    rng = np.random.default_rng(5)
    X, signal = patients(150, rng)
    params = {"monotonic_cst": {"age": 1}, "fixed_splits": FIXED, "max_variables": 4} | params
    return make(task, **{"search": QUICK} | params), X, outcome_of(task, signal, rng)


@each_task
def test_constraints_are_named_saved_cloned_and_pickled(task, tmp_path):
    model, X, y = steered(task)
    text = model.fit(X, y).export_text()
    assert "never falls as age grows" in text and "limited to 4 variables" in text
    assert "top 3 splits were fixed in advance, on age and site and dose" in text
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.export_text() == pickle.loads(pickle.dumps(model)).export_text() == text
    assert clone(loaded).set_params(n_jobs=2).fit(X, y).export_text() == text
    model.set_params(monotonic_cst=None, fixed_splits=None, max_variables=None)
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 3


def test_a_saved_constrained_tree_still_loads():
    model, table = load(FIXTURES / "constrained.json"), pd.read_csv(FIXTURES / "patients.csv")
    assert len(set(model.apply(table[model.feature_names_in_]))) == model.get_n_leaves() > 2
    assert model.misclassification_costs.shape == (2, 2) and model.max_variables == 2
    assert "monotone" in model.export_text() and "fixed in advance" in model.export_text()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": {"agee": 1}}, "'agee', which is not a column"),
        ({"monotonic_cst": {"site": 1}}, "'site', whose levels have no order"),
        ({"monotonic_cst": {"age": 2}}, "column 'age' the value 2"),
        ({"monotonic_cst": [1, 0]}, "each of the 5 columns"),
        ({"max_leaves": 300}, "at most 256"),
        ({"max_variables": 0}, "max_variables"),
        ({"max_variables": 2}, "needs max_variables=3"),
        ({"max_depth": 1}, "needs max_depth=2"),
        ({"max_leaves": 3}, "needs max_leaves=4"),
        ({"min_samples_leaf": 35}, "rows on its side [LR]. Lower min_samples_leaf"),
        ({"fixed_splits": [("age", 50)]}, "must be a dict"),
        ({"fixed_splits": {"root": "age"}}, "key 'root'"),
        ({"fixed_splits": {"L": "age"}}, "not its parent"),
        ({"fixed_splits": {"": ("age", 500)}}, "none of the values that reach it to side R"),
        ({"fixed_splits": {"": ("age", "old")}}, "threshold 'old'"),
        ({"fixed_splits": {"": ("age", [1, 2])}}, "Give one number"),
        ({"fixed_splits": {"": ("grade", 2)}}, "one of its levels"),
        ({"fixed_splits": {"": ("site", ["q"])}}, "lists 'q' for column 'site'"),
        ({"fixed_splits": {"": ("site", "a"), "L": ("site", "b")}}, r"\['L'\] sends none"),
        *(({"search": name}, "or use search='anneal'") for name in ("greedy", "thesis", "exact")),
        ({"criterion": "auc"}, "monotonic_cst and fixed_splits and max_variables cannot"),
    ],
)
def test_constraints_that_cannot_be_met_are_refused(params, message):
    model, X, y = steered("classification", **params)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_monotonicity_needs_one_number_to_bind():
    rng = np.random.default_rng(6)
    X, signal = patients(60, rng)
    for task, message in (("classification", "two classes"), ("policy", "two treatments")):
        with pytest.raises(ValueError, match=message):
            steered(task)[0].fit(X, noisy_outcome(task, signal, rng))
    model, X, y = steered("policy", min_received=2)
    with pytest.raises(ValueError, match="monotonic_cst and min_received"):
        model.fit(X, y, treatment=rng.choice(y.columns, len(X)))
    with pytest.raises(ValueError, match=r"monotonic_cst.* cannot be combined with rashomon_set"):
        rashomon_set(*steered("regression"), 0.01)


@each_task
@pytest.mark.filterwarnings("ignore:.*(unseen|never met|not seen|outside|no rows on one side)")
def test_refit_and_edit_stay_monotone(task):
    model, X, y = steered(task)
    rng = np.random.default_rng(7)
    against = outcome_of(task, (50 - X["age"].fillna(50).to_numpy()) / 10, rng)
    refitted = model.fit(X, y).refit(X, against)
    edited = model.edit(X, against, {1: ("age", 35), int(model.tree_.right[0]): ("age", 65)})
    assert_monotone(refitted, {"age": 1}, rng)
    assert_monotone(edited, {"age": 1}, rng)
    assert "monotone" in edited.export_text() and "fixed in advance" not in edited.export_text()


def test_idle_constraints_change_nothing():
    model, X, y = steered("regression", monotonic_cst=[0] * 5, fixed_splits={}, max_variables=5)
    assert model.fit(X, y).export_text() == make("regression", QUICK).fit(X, y).export_text()
