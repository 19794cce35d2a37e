"""Costs under the gamma and Tweedie deviances, against brute force and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from amounts import draw
from four_tasks import SEARCHES, make
from oracles import brute
from sklearn.linear_model import LinearRegression
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance

import annealtree
from annealtree.learners.teachers import StackedTeacher
from annealtree.tasks.regression import deviance_task

every_search = pytest.mark.parametrize("search", [*SEARCHES, "exact"])
both_kinds = pytest.mark.parametrize("power", [1.5, 2])


def costs(n, power, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (n, 3)).astype(float)
    return X, draw(np.where(X[:, 0] < 3, 0.4, 5.0 + 10 * (X[:, 1] > 3)), power, rng), rng


def tweedie(power, search="greedy", **params):
    kind = (
        {"criterion": "gamma"} if power == 2 else {"criterion": "tweedie", "tweedie_power": power}
    )
    return make("regression", search, **kind, **params)


@pytest.mark.parametrize("search", ["exact", "anneal"])
@pytest.mark.parametrize(("seed", "power"), list(enumerate([1.01, 1.3, 1.5, 1.9, 1.99, 2, 2])))
def test_the_optimum_is_that_of_brute_force(search, seed, power):
    X, y, rng = costs(24, power, seed)
    y[rng.random(len(y)) < 0.4 * (power < 2)] = 0
    X[rng.random(X.shape) < 0.1] = np.nan
    weight, cost, least = rng.uniform(0.3, 3, len(y)), 0.03 * (seed % 2), 1 + seed % 3
    loss = brute.tweedie_loss(y, weight, power)
    trees = brute.Trees(X, [False, False, True], loss, 2, least, cost)
    # At the tests' usual effort, one seed in five misses the hardest of these optima.
    settings = annealtree.AnnealSearch(effort=0.2) if search == "anneal" else search
    model = tweedie(power, settings, max_depth=2, min_samples_leaf=least, complexity=cost)
    model.fit(pd.DataFrame(X).astype({2: "category"}), y, weight)
    assert model.objective_ == pytest.approx(trees.optimum())
    assert model.optimal_ == (search == "exact")


@pytest.mark.parametrize("power", [1.2, 1.8, 2])
def test_the_annealer_ranks_columns_by_this_deviance(power):
    # Many columns gain more under Poisson's deviance than the one that marks the cheapest rows.
    rng = np.random.default_rng(0)
    X = rng.random((3000, 12))
    y = draw(np.exp(0.9 * (X[:, 1:] > 0.7).sum(axis=1) / 2 - 7 * (X[:, 0] < 0.08)), power, rng, 0.1)
    annealed, best = (tweedie(power, how, max_depth=1).fit(X, y) for how in ("anneal", "greedy"))
    assert annealed.loss_ == pytest.approx(best.loss_)


@every_search
@pytest.mark.parametrize("power", [1, 1.4, 2])
def test_the_loss_is_that_of_scikit_learn(search, power):
    X, y, rng = costs(200, power, 0)
    weight = rng.uniform(0.3, 3, len(y))
    model = tweedie(power, search, max_depth=2, min_samples_leaf=20).fit(X, y, weight)
    explained = d2_tweedie_score(y, model.predict(X), sample_weight=weight, power=power)
    assert model.n_splits_ == 3 and model.loss_ == pytest.approx(1 - explained)


@pytest.mark.parametrize("power", [1.1, 1.7, 2])
def test_the_held_out_loss_is_half_of_the_deviance(power):
    _, y, rng = costs(50, power, 1)
    task, mean = deviance_task(y, np.ones(50), power), rng.uniform(0.1, 3, 50)
    ours = task.held_out_loss(mean[:, None], task.stats, "honest").mean()
    assert 2 * ours == pytest.approx(mean_tweedie_deviance(y / y.mean(), mean, power=power))


@every_search
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_leaf_of_zeros_has_no_loss_and_predicts_above_zero(search, unit):
    X, y = np.arange(8.0)[:, None], unit * np.array([0.7, 0.7, 0.7, 0, 0, 0, 0, 0])
    model = tweedie(1.95, search, max_depth=2).fit(X, y, np.sqrt(np.arange(1, 9)))
    assert model.n_splits_ == 1 and model.loss_ == pytest.approx(0, abs=1e-9)
    assert (model.predict(X) > 0).all()


@both_kinds
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"teacher": StackedTeacher()},
        {"robustness": 0.1},
        {"max_split_features": 2},
        {"max_variables": 2},
    ],
    ids=str,
)
def test_tuning_finds_the_means_and_the_model_saves(power, params, tmp_path):
    X, y, _ = costs(600, power, 1)
    tuned = {"complexity": "auto", "min_samples_leaf": "auto"}
    model = tweedie(power, "anneal", max_depth=2, **tuned, **params).fit(X, y)
    means = model.predict([[0, 2, 0], [5, 0, 0], [5, 5, 0]])
    assert means == pytest.approx([0.4, 5, 15], rel=0.35)
    model.save(tmp_path / "costs.json")
    loaded = annealtree.load(tmp_path / "costs.json")
    assert loaded.tweedie_power == model.tweedie_power
    assert loaded.export_text() == model.export_text()


@both_kinds
def test_a_teacher_may_predict_below_zero(power):
    X, y, _ = costs(600, power, 1)
    assert LinearRegression().fit(X, y).predict(X).min() < 0
    model = tweedie(power, "anneal", max_depth=2, teacher=LinearRegression()).fit(X, y)
    assert model.teacher_ and model.loss_ < 0.7 and (model.predict(X) > 0).all()


@both_kinds
def test_shrinkage_adds_rows_at_the_parents_mean(power):
    X, y = np.arange(4.0)[:, None], np.array([1, 1, 5, 5])
    model = tweedie(power, max_depth=1, shrinkage=2).fit(X, y)
    assert model.predict(X) == pytest.approx([2, 2, 4, 4])


@both_kinds
@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_stump_is_the_best_that_keeps_the_order(power, sign):
    X, rng = np.arange(30.0)[:, None], np.random.default_rng(2)
    y = draw(np.where(abs(X[:, 0] - 12) < 5, 9.0, 1.0), power, rng, 0.2)
    loss = brute.tweedie_loss(y, np.ones(30), power)
    allowed = [k for k in range(1, 30) if sign * (y[k:].mean() - y[:k].mean()) > 0]
    model = tweedie(power, "anneal", max_depth=1, monotonic_cst=[sign]).fit(X, y)
    assert model.loss_ == pytest.approx(min(loss(range(k)) + loss(range(k, 30)) for k in allowed))
    deeper = model.set_params(max_depth=3).fit(X, y)
    assert (sign * np.diff(deeper.predict(X)) >= 0).all()


@both_kinds
def test_evaluation_gives_the_deviance_of_scikit_learn(power):
    X, y, _ = costs(400, power, 3)
    model = tweedie(power, max_depth=1).fit(X[:200], 1000 * y[:200])
    scores = annealtree.evaluate_tree(model, X[200:], 1000 * y[200:], refit=False).scores
    expected = mean_tweedie_deviance(1000 * y[200:], model.predict(X[200:]), power=power)
    assert scores.loc[f"{model.criterion}_deviance", "estimate"] == pytest.approx(expected)


def test_no_proof_is_claimed_where_rounding_hides_the_cheapest_rows():
    X, y = np.arange(6.0)[:, None], np.array([1e-40, 1e-40, 1e-20, 1e-20, 1, 2])
    model = tweedie(2, "exact", max_depth=2).fit(X, y)
    assert not model.optimal_ and "rounding" in model.scope_


@pytest.mark.parametrize(
    ("power", "y", "message"),
    [
        (2, [1, 0, 2], "y is 0 at row 1.*tweedie"),
        (1.5, [1, -1, 2], "negative at row 1.*'tweedie'"),
        (1.5, [0, 0, 0], "0 in every row"),
        (0.5, [1, 2, 3], "tweedie_power must be a number from 1 to 2"),
        ("1.5", [1, 2, 3], "tweedie_power must be a number from 1 to 2"),
    ],
)
def test_what_the_deviance_cannot_take_is_refused(power, y, message):
    with pytest.raises(ValueError, match=message):
        tweedie(power).fit([[0], [1], [2]], y)
