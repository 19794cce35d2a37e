"""Counts under Poisson's deviance, against brute force and scikit-learn."""

import numpy as np
import pytest
from four_tasks import SEARCHES, make
from oracles import brute
from sklearn.metrics import d2_tweedie_score
from sklearn.tree import DecisionTreeRegressor

import annealtree

every_search = pytest.mark.parametrize("search", [*SEARCHES, "exact"])


def counts(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (n, 3)).astype(float)
    return X, rng.poisson(np.where(X[:, 0] < 3, 0.4, 5.0) * (1 + (X[:, 1] > 3))), rng


def poisson(search="greedy", **params):
    return make("regression", search, criterion="poisson", **params)


@pytest.mark.parametrize("search", ["exact", "anneal"])
@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_is_that_of_brute_force(search, seed):
    X, y, rng = counts(24, seed)
    X[rng.random(X.shape) < 0.1] = np.nan
    weight, cost = rng.uniform(0.3, 3, len(y)), 0.03 * (seed % 2)
    trees = brute.Trees(X, [False] * 3, brute.poisson_loss(y, weight), 2, 1 + seed % 3, cost)
    model = poisson(search, max_depth=2, min_samples_leaf=1 + seed % 3, complexity=cost)
    assert model.fit(X, y, weight).objective_ == pytest.approx(trees.optimum())
    assert model.optimal_ == (search == "exact")


def test_the_greedy_tree_and_its_loss_are_those_of_scikit_learn():
    X, y, _ = counts(400, 0)
    ours = poisson(max_depth=2, min_samples_leaf=30).fit(X, y)
    peer = DecisionTreeRegressor(criterion="poisson", max_depth=2, min_samples_leaf=30).fit(X, y)
    assert ours.predict(X) == pytest.approx(peer.predict(X))
    assert ours.loss_ == pytest.approx(1 - d2_tweedie_score(y, peer.predict(X), power=1))


@every_search
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_leaf_of_zeros_predicts_above_zero(search, unit):
    X, y = np.arange(8.0)[:, None], unit * np.array([0, 0, 0, 0, 4, 4, 4, 4])
    predicted = poisson(search, max_depth=1).fit(X, y).predict(X) / unit
    assert predicted == pytest.approx([2 / 5] * 4 + [4] * 4)


@every_search
def test_tuning_finds_the_rates_and_the_model_saves(search, tmp_path):
    X, y, _ = counts(400, 1)
    model = poisson(search, max_depth=2, complexity="auto", min_samples_leaf="auto").fit(X, y)
    assert model.predict([[0, 0, 0], [5, 0, 0], [5, 5, 0]]) == pytest.approx([0.4, 5, 10], rel=0.3)
    model.save(tmp_path / "counts.json")
    loaded = annealtree.load(tmp_path / "counts.json")
    assert loaded.criterion == "poisson" and loaded.export_text() == model.export_text()
    assert set(loaded.export_rules()["prediction"]) == set(model.predict(X))


def test_tuning_survives_a_fold_of_zeros():
    X, y = np.arange(30.0)[:, None], np.append(np.zeros(29), 3)
    assert (poisson("anneal", complexity="auto").fit(X, y).predict(X) > 0).all()


@pytest.mark.parametrize(
    ("y", "weight", "message"),
    [
        ([1, -1, 2], None, "negative at row 1"),
        ([0, 0, 0], None, "0 in every row"),
        ([0, 0, 5], [1, 1, 0], "0 in every row"),
    ],
)
def test_what_is_no_count_is_refused(y, weight, message):
    with pytest.raises(ValueError, match=message):
        poisson().fit([[0], [1], [2]], y, weight)


def test_an_unknown_criterion_is_refused():
    with pytest.raises(ValueError, match="criterion must be one of"):
        make("regression", criterion="gini").fit([[0], [1]], [0, 1])
