"""`counts` against its oracle: the same call on the repeated rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
import sklearn
from four_tasks import make, noisy_outcome
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline

import annealtree
from annealtree import AnnealSearch, OptimalRuleList, evaluate_tree

TASKS = ["classification", "horizon", "regression", "survival", "policy"]
TUNED = {"complexity": "auto", "min_samples_leaf": "auto"}


def problem(task, weighted=False, grouped=False, search="greedy", **params):
    """Return a tree, the arguments for a table of counts, and those for its repeated rows."""
    rng = np.random.default_rng(0)
    site = pd.Categorical(rng.integers(0, 14, 70))
    X = pd.DataFrame({"x": rng.normal(size=70), "z": rng.integers(0, 3, 70), "site": site})
    signal = 3 * (X["x"] > 0).to_numpy() + site.codes % 2 - 1.5
    y = noisy_outcome("survival" if task == "horizon" else task, signal, rng)
    counts = rng.integers(0, 5, 70)
    by_row = {"X": X, "y": y}
    if weighted:
        by_row["sample_weight"] = rng.uniform(0.5, 2, 70)
    if grouped:
        by_row["groups"] = rng.integers(0, 25, 70)
    if task == "policy":
        by_row["treatment"] = rng.choice(y.columns, 70)
        params["min_received"] = 6
    if task == "horizon":
        task, params["horizon"] = "classification", 0.4
    rows = np.repeat(np.arange(70), counts)
    repeated = {"groups": np.arange(len(rows))} | {k: v.take(rows) for k, v in by_row.items()}
    return make(task, search, **{"max_depth": 2} | params), by_row | {"counts": counts}, repeated


def assert_same(one, other, X):
    assert one.export_text() == other.export_text()
    np.testing.assert_array_equal(one.predict(X), other.predict(X))
    assert one.objective_ == other.objective_


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("more", [False, True])
def test_a_tuned_fit_and_its_score_are_those_of_the_repeated_rows(task, more):
    tree, counted, repeated = problem(task, more, more, AnnealSearch(0.05), teacher=None, **TUNED)
    one, other = clone(tree).fit(**counted), clone(tree).fit(**repeated)
    assert one.n_splits_ > 0
    assert_same(one, other, counted["X"])
    pd.testing.assert_frame_equal(one.export_rules(), other.export_rules())
    scored = [
        one.score(**{k: v for k, v in given.items() if k not in ("groups", "treatment")})
        for given in (counted, repeated)
    ]
    assert scored[0] == pytest.approx(scored[1], rel=1e-9)


def test_a_teacher_sees_the_repeated_rows():
    tree, counted, repeated = problem("regression", search=AnnealSearch(0.05), **TUNED)
    assert_same(clone(tree).fit(**counted), clone(tree).fit(**repeated), counted["X"])


@pytest.mark.parametrize("grouped", [False, True])
def test_a_rule_list_is_that_of_the_repeated_rows(grouped):
    _, counted, repeated = problem("classification", True, grouped)
    model = OptimalRuleList("auto", max_rules=2, max_candidates=30, random_state=0)
    one, other = clone(model).fit(**counted), clone(model).fit(**repeated)
    assert_same(one, other, counted["X"])
    score = one.score(counted["X"], counted["y"], counts=counted["counts"])
    assert score == pytest.approx(one.score(repeated["X"], repeated["y"]))


@pytest.mark.parametrize("task", TASKS)
def test_refit_and_edit_are_those_of_the_repeated_rows(task):
    tree, counted, repeated = problem(task, True, min_samples_leaf=25)
    tree.fit(**counted)
    assert_same(tree.refit(**counted), tree.refit(**repeated), counted["X"])
    edits = (tree.edit(changes={0: ("z", 1), 1: None}, **by) for by in (counted, repeated))
    assert_same(*edits, counted["X"])


@pytest.mark.filterwarnings("ignore:No training row|These look like|In leaf")
@pytest.mark.parametrize("task", TASKS[:4])
@pytest.mark.parametrize(("refit", "more"), [(True, False), (True, True), (False, True)])
def test_an_evaluation_is_that_of_the_repeated_rows(task, refit, more):
    tree, counted, repeated = problem(task, more, more, min_samples_leaf=20)
    how = {"refit": refit, "n_folds": 2, "random_state": 0}
    one, other = (evaluate_tree(tree.fit(**counted), **by, **how) for by in (counted, repeated))
    for name in ("scores", "leaves", "calibration"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name))
    assert one.notes == other.notes
    held_out = np.zeros((70, len(one.trees)), dtype=int)
    np.add.at(held_out, (repeated["X"].index, other.folds), 1)
    np.testing.assert_array_equal(one.folds, held_out)


@pytest.mark.parametrize("grouped", [False, True])
def test_paths_stability_and_near_trees_are_those_of_the_repeated_rows(grouped):
    tree, *both = problem("regression", True, grouped, complexity=0.02, min_samples_leaf=10)
    pd.testing.assert_frame_equal(*(annealtree.size_path(tree, **by).table for by in both))
    how = {"n_resamples": 4, "random_state": 0}
    pd.testing.assert_frame_equal(*(annealtree.split_stability(tree, **by, **how) for by in both))
    tree.set_params(max_depth=1)
    one, other = (annealtree.rashomon_set(tree, **by, epsilon=0.05, max_trees=1) for by in both)
    assert one.count == other.count
    assert_same(one.trees[0], other.trees[0], both[0]["X"])


def cells():
    """Return a full table of four columns by an outcome, and its counts."""
    grid = np.array(list(itertools.product(range(4), *[range(2)] * 3)))
    risk = 0.2 + 0.5 * grid[:, 1] * (grid[:, 0] < 3)
    counts = np.random.default_rng(0).poisson(120 * np.where(grid[:, 3], risk, 1 - risk))
    return grid[:, :3], grid[:, 3], counts


def test_whole_weights_on_cells_point_to_counts():
    X, y, counts = cells()
    tree = make("classification", **TUNED)
    with pytest.warns(UserWarning, match="pass them as counts="):
        tree.fit(X, y, counts)
    with pytest.warns(UserWarning, match="pass them as counts="):
        evaluate_tree(make("classification"), X, y, sample_weight=counts, random_state=0)
    with pytest.warns(UserWarning, match="pass them as counts="):
        make("regression", **TUNED).fit(X[::2], np.sqrt(counts[1::2]), counts[::2])
    assert evaluate_tree(tree, X, y, counts=counts, random_state=0).scores["low"]["auc"] > 0.7


def test_ordinary_weights_draw_no_warning():
    X, y, counts = cells()
    tree, rng = make("classification", **TUNED), np.random.default_rng(0)
    tree.fit(X, y, counts, counts=1).fit(X, y, counts + 0.5).fit(X, y, 3)
    survey = rng.integers(0, 32, 200)
    for features in (X[survey], rng.normal(size=(200, 1)), rng.normal(size=(200, 3))):
        tree.fit(features, y[survey], rng.integers(100, 900, 200))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (-1, "counts is negative at row 5"),
        (2.5, "counts is not a whole number at row 5"),
        (np.nan, "counts is missing .* at row 5"),
        (np.inf, "counts is infinite .* at row 5"),
        (1e300, "counts is too large at row 5"),
        (3e8, "counts add up to 300,00.*limit.*sample_weight"),
    ],
)
def test_bad_counts_are_refused(wrong, message):
    X, y, counts = cells()
    counts = np.where(np.arange(32) == 5, wrong, counts)
    with pytest.raises(ValueError, match=message):
        make("classification").fit(X, y, counts=counts)
    with pytest.raises(ValueError, match=message):
        evaluate_tree(make("classification"), X, y, counts=counts)


def test_an_evaluation_refuses_more_forecasts_than_memory_holds():
    X, y = np.arange(1000.0)[:, None], np.arange(1000) % 500
    tree = make("classification", max_depth=0).fit(X, y)
    with pytest.raises(ValueError, match="counts add up to 300,000 cases"):
        evaluate_tree(tree, X, y, counts=300, refit=False)


def test_messages_are_about_the_table_as_given():
    X, y, counts = cells()
    tree = make("regression")
    with pytest.raises(ValueError, match=r"y is missing .* at row 7 \(counting from 0\)\."):
        tree.fit(X, np.where(np.arange(32) == 7, np.nan, y), counts=counts)
    with pytest.raises(ValueError, match="X has 32 rows but counts has 31"):
        tree.fit(X, y, counts=counts[1:])
    with pytest.raises(ValueError, match="counts is zero for every row that has any weight"):
        tree.fit(X, y, y, counts=1 - y)


def test_rewards_refuse_counts_by_name():
    X, y, counts = cells()
    with pytest.raises(ValueError, match="RewardEstimator takes no counts"):
        annealtree.RewardEstimator().fit_predict(X, X[:, 2], y, counts=counts)
    with pytest.raises(ValueError, match="evaluate_policy takes no counts"):
        annealtree.evaluate_policy(make("policy"), X, X[:, 2], y, counts=counts)


def test_routing_brings_counts_to_fit_and_score():
    tree, by, _ = problem("regression")
    X, y, counts = by["X"][["x", "z"]], by["y"], by["counts"]
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(tree, X, y, cv=KFold(2), params={"counts": counts})
    for score, parts in zip(found, KFold(2).split(X), strict=True):
        train, test = (np.repeat(part, counts[part]) for part in parts)
        expected = tree.fit(X.iloc[train], y[train]).score(X.iloc[test], y[test])
        assert score == pytest.approx(expected)


def test_a_grid_search_brings_groups_to_the_tree_by_routing_or_by_a_pipeline():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(80), 6)
    X = rng.normal(size=(80, 4))[patient] + rng.normal(0, 0.01, (480, 4))
    y, tree = rng.normal(size=80)[patient], make("regression", **TUNED)
    assert clone(tree).fit(X, y).get_n_leaves() > 4
    with sklearn.config_context(enable_metadata_routing=True):
        grid = GridSearchCV(tree, {"max_depth": [4]}, cv=GroupKFold(3)).fit(X, y, groups=patient)
    assert grid.best_estimator_.get_n_leaves() == 1
    grid = GridSearchCV(Pipeline([("tree", tree)]), {"tree__max_depth": [4]}, cv=GroupKFold(3))
    grid.fit(X, y, groups=patient, tree__groups=patient)
    assert grid.best_estimator_["tree"].get_n_leaves() == 1
