"""The held-out benchmark's scores, rivals and sums, against independent workings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss
from sklearn.tree import DecisionTreeRegressor
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import nelson_aalen_estimator

from annealtree.study.datasets import survival_target
from benchmarks import common
from benchmarks.heldout import report, rivals, scores, tables
from benchmarks.heldout.tables import Split


def test_brier_score_charges_for_a_class_absent_from_training():
    y_train, y = np.array([0, 0, 0, 2]), np.array([0, 1, 2])
    proba = np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
    found = scores.score(Split("classification", None, y_train, None, y), proba)
    whole = np.insert(proba, 1, 0, axis=1)
    expected = brier_score_loss(y, whole) / brier_score_loss(y, [[0.75, 0, 0.25]] * 3)
    assert found == pytest.approx({"loss": expected, "accuracy": 2 / 3})


def test_survival_scores_agree_with_scikit_survival():
    rng = np.random.default_rng(0)
    y = survival_target(rng.integers(1, 9, 80), rng.random(80) < 0.7)
    times, hazard = nelson_aalen_estimator(y["event"], y["time"])
    assert scores.exposure(y, y) == pytest.approx(hazard[np.searchsorted(times, y["time"])])
    ratio = rng.choice([0.5, 1, 2], 30)
    data = Split("survival", None, y[:50], None, y[50:])
    expected = concordance_index_censored(y["event"][50:], y["time"][50:], ratio)[0]
    assert scores.score(data, ratio)["concordance"] == pytest.approx(expected)
    assert scores.score(data, np.ones(30))["loss"] == 1


def test_regret_is_over_that_of_the_best_single_treatment():
    truth = np.array([[0, 3.0], [1, 0], [1, 0]])
    found = scores.score(Split("policy", None, None, None, truth), np.array([1, 1, 0]))
    assert found == pytest.approx({"loss": 1 / 2})


@pytest.mark.parametrize("n_leaves", [2, 4, 7, 16])
def test_first_nodes_are_the_best_first_tree_of_that_size(n_leaves):
    rng = np.random.default_rng(n_leaves)
    X = rng.normal(size=(400, 4)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=400)
    X[rng.random(X.shape) < 0.1] = np.nan
    grown = rivals.BestFirst("regression", X[:300], y[:300], 5)
    cart = DecisionTreeRegressor(
        max_depth=5, max_leaf_nodes=n_leaves, min_samples_leaf=5, random_state=0
    ).fit(X[:300], y[:300])
    assert grown.predict(X[300:], n_leaves, 0) == pytest.approx(cart.predict(X[300:]))
    for shrinkage, loss in enumerate(grown.losses(X[300:], y[300:])[n_leaves - 1]):
        error = grown.predict(X[300:], n_leaves, shrinkage) - y[300:]
        assert loss + np.sum(y[300:] ** 2) == pytest.approx(np.sum(error**2))


@pytest.mark.parametrize("task", tables.TASKS[:3])
def test_the_regression_does_nearly_as_well_as_a_linear_truth(task):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=1200), "c": pd.Categorical(rng.choice(["a", "b"], 1200))}
    )
    score = (X["x"] + (X["c"] == "a") - 0.5).to_numpy()
    if task == "survival":
        time = rng.exponential(np.exp(-score))
        y, truth = survival_target(time.clip(max=0.2), time < 0.2), np.exp(score - 0.5)
    elif task == "regression":
        y, truth = score + rng.normal(size=1200), score
    else:
        truth = 1 / (1 + np.exp(np.outer(score, [1, -1])))
        y = 1 * (rng.random(1200) < truth[:, 1])
    data = Split(task, X[:800], y[:800], X[800:], y[800:])
    found = scores.score(data, rivals.regression(data, 0, tables.NO_LIMIT)[0])["loss"]
    assert found == pytest.approx(scores.score(data, truth[800:])["loss"], abs=0.02) and found < 0.9


def test_folds_share_out_every_class():
    y = np.repeat([0, 1, 2], [50, 10, 5])
    assert (pd.crosstab(tables.folds("classification", y, 0), y) == [10, 2, 1]).all(axis=None)


def test_methods_are_compared_on_the_splits_that_both_ran():
    rows = [("a", 0, "ours", 1), ("a", 0, "cart", 2), ("a", 1, "cart", 9)]
    rows += [("b", 0, "ours", 1), ("b", 0, "cart", 8)]
    runs = pd.DataFrame(rows, columns=["table", "split", "method", "loss"]).assign(limit=8)
    means = report.paired(runs, ["ours", "cart"], 8)
    assert report.ratio(means["ours"], means["cart"])["ratio"] == pytest.approx(1 / 4)


def test_plain_trees_are_interpolated_to_as_many_mentions():
    rows = [("ours", 4, 4, 0.9), ("ours", 8, 8, 0.6), ("ours", 16, 16, 0.4), ("pairs", 8, 8, 0.45)]
    runs = pd.DataFrame(rows, columns=["method", "limit", "leaves", "loss"])
    means = report.at_equal_mentions(runs.assign(table="a", split=0, mentions=11))
    assert means.loc["a", ["pairs", "ours"]].tolist() == pytest.approx([0.45, 0.5])


def test_collect_measures_each_case_once_and_takes_new_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "RESULTS", tmp_path)
    measured = []

    def measure(n):
        measured.append(n)
        return [{"odd" if n % 2 else "even": n}]

    common.collect("runs", [{"n": 1}, {"n": 2}], measure)
    table = common.collect("runs", [{"n": n} for n in (1, 2, 3, 4)], measure)
    assert measured == [1, 2, 3, 4]
    assert table.fillna(0).to_numpy().tolist() == [[1, 1, 0], [2, 0, 2], [3, 3, 0], [4, 0, 4]]
