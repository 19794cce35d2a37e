"""RewardEstimator: its formulas against oracles, its inputs, and its diagnostics."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from four_tasks import make, mixed_table
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from annealtree import RewardEstimator, prognostic_match


def confounded(n, seed=0):
    """Return rows where x0 drives treatment and outcome. The true values are 0 and 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    treatment = (rng.random(n) < expit(X[:, 0])).astype(int)
    return X, treatment, 2 * X[:, 0] + treatment * (1 + X[:, 1]) + rng.normal(size=n)


def censored(n, seed=0):
    """Return a trial with hazards 1 and 0.5, whose second arm is censored far more often."""
    rng = np.random.default_rng(seed)
    X, treatment = rng.normal(size=(n, 2)), rng.integers(0, 2, n)
    time, leaves = rng.exponential(1 + treatment), rng.exponential(4 - 3 * treatment)
    return X, treatment, pd.DataFrame({"time": np.minimum(time, leaves), "event": time <= leaves})


def linear(method="doubly_robust", **params):
    models = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    return RewardEstimator(method, **models | {"n_jobs": 1, "random_state": 0} | params)


def forests(method="doubly_robust", **params):
    defaults = {"n_estimators": 3, "n_folds": 2, "n_jobs": 1, "random_state": 0}
    return RewardEstimator(method, **defaults | params)


class LinearPerArm(RegressorMixin, BaseEstimator):
    """econml has one outcome model, given X and a one-hot treatment; this fits a line per arm."""

    def fit(self, table, y):
        X, arm = table[:, :3], table[:, 3:] @ [1, 2]
        self.lines_ = [LinearRegression().fit(X[arm == k], y[arm == k]) for k in range(3)]
        return self

    def predict(self, table):
        arm = (table[:, 3:] @ [1, 2]).astype(int)
        return np.choose(arm, [line.predict(table[:, :3]) for line in self.lines_])


def test_doubly_robust_rewards_equal_econmls_scores():
    dr = pytest.importorskip("econml.dr")
    X, treatment, outcome = confounded(400)
    treatment = np.where(X[:, 2] + np.random.default_rng(1).normal(size=400) > 1, 2, treatment)
    ours = linear(min_propensity=0.05).fit(X, treatment, outcome)
    assert ours.diagnostics()["n_floored"].sum() > 0
    folds = [(np.flatnonzero(ours.folds_ != k), np.flatnonzero(ours.folds_ == k)) for k in range(5)]
    peer = dr.DRLearner(
        model_regression=LinearPerArm(),
        model_propensity=LogisticRegression(),
        min_propensity=0.05,
        cv=folds,
    ).fit(outcome, treatment, X=X, cache_values=True)
    assert ours.propensities_.to_numpy().max() < 0.95  # econml also caps them
    np.testing.assert_allclose(ours.rewards_, peer._cached_values.nuisances[0], atol=1e-8)


def test_direct_and_weighted_rewards_follow_their_formulas():
    X, treatment, outcome = confounded(200)
    direct = linear("direct").fit(X, treatment, outcome)
    weighted = linear("weighted", min_propensity=0).fit(X, treatment, outcome)
    train, test = direct.folds_ != 2, direct.folds_ == 2
    chance = LogisticRegression().fit(X[train], treatment[train]).predict_proba(X[test])
    for arm in (0, 1):
        rows = train & (treatment == arm)
        line = LinearRegression().fit(X[rows], outcome[rows])
        np.testing.assert_allclose(direct.rewards_[arm][test], line.predict(X[test]))
        expected = (treatment[test] == arm) * outcome[test] / chance[:, arm]
        np.testing.assert_allclose(weighted.rewards_[arm][test], expected)
    assert direct.predict([[0, 1, 0]]).to_numpy()[0] == pytest.approx([0, 2], abs=0.3)


@pytest.mark.parametrize(
    ("wrong", "unbiased"),
    [
        ({"outcome_model": DummyRegressor()}, True),
        ({"propensity_model": DummyClassifier()}, True),
        ({"outcome_model": DummyRegressor(), "propensity_model": DummyClassifier()}, False),
    ],
)
def test_one_right_model_is_enough(wrong, unbiased):
    values = linear(**wrong).fit_predict(*confounded(30_000)).mean()
    assert (np.abs(values - [0, 1]).max() < 0.08) == unbiased


@pytest.mark.parametrize(
    "propensity",
    [
        0.25,
        [0.25] * 4,
        [0.75, 0.25],
        {"b": 0.25, "a": 0.75},
        pd.DataFrame({"b": [0.25] * 4, "a": [0.75] * 4}),
    ],
)
def test_known_propensities_are_used_and_not_floored(propensity):
    estimator = forests("weighted", propensity=propensity, min_propensity=0.4)
    rewards = estimator.fit_predict(np.eye(4), list("abab"), [3, 1, 6, 2])
    assert rewards.to_dict("list") == {"a": [4, 0, 8, 0], "b": [0, 4, 0, 8]}


@pytest.mark.parametrize("varying", [False, True])
def test_the_chance_of_the_wrong_treatment_is_questioned(varying):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    chance = expit(X[:, 0]) if varying else 0.25  # the first keeps the counts when swapped
    data = X, np.where(rng.random(400) < chance, "drug", "placebo"), np.ones(400)
    forests("weighted", propensity=1 - chance).fit(*data)
    with pytest.warns(UserWarning, match="is the chance of 'placebo'"):
        forests("weighted", propensity=chance).fit(*data)


def test_groups_randomised_whole_may_stray_from_their_chances():
    groups = np.arange(1000) // 100
    data = np.ones((1000, 1)), groups < 3, np.ones(1000)
    forests("weighted", propensity=0.5).fit(*data, groups=groups)
    with pytest.warns(UserWarning, match="give groups"):
        forests("weighted", propensity=0.5).fit(*data)


def test_the_floor_does_not_quietly_shrink_rare_treatments():
    data = np.ones((800, 1)), np.arange(800) % 100, np.ones(800)
    trial = forests("weighted", propensity="constant").fit(*data)
    assert trial.rewards_.mean().tolist() == pytest.approx([1] * 100)
    observed = linear("weighted", propensity_model=DummyClassifier(), n_folds=4)
    assert observed.fit(*data).rewards_.mean().tolist() == pytest.approx([1] * 100)
    with pytest.warns(UserWarning, match="Most rows that received 0 have a propensity below"):
        observed.set_params(min_propensity=0.02).fit(*data)
    X, *rest = doses(1000)
    with pytest.warns(UserWarning, match="widen bandwidth"):
        forests(doses=[25, 50], bandwidth=0.005, propensity="constant").fit(X[:, 1:], *rest)


@pytest.mark.parametrize("fit", [linear().fit, prognostic_match])
@pytest.mark.parametrize("name", ["treatment", "outcome", "groups"])
def test_a_column_in_another_order_is_questioned(fit, name):
    X, _, outcome = confounded(20)
    given = {"treatment": np.arange(20) % 2, "outcome": outcome, "groups": np.arange(20)}
    with pytest.warns(UserWarning, match=f"{name} has the index of X in another order"):
        fit(pd.DataFrame(X), **given | {name: pd.Series(given[name])[::-1]})


def test_no_inner_model_sees_the_group_that_it_predicts():
    rng = np.random.default_rng(0)
    X, outcome = np.repeat(rng.normal(size=(40, 2)), 6, axis=0), np.repeat(np.arange(40.0), 6)
    groups, treatment = [f"patient {i // 6}" for i in range(240)], np.arange(240) % 2
    estimator = linear("direct", outcome_model=KNeighborsRegressor(1))
    assert (estimator.fit_predict(X, treatment, outcome)[0] == outcome).mean() > 0.9
    assert not (estimator.fit_predict(X, treatment, outcome, groups=groups)[0] == outcome).any()
    assert np.bincount(estimator.folds_).tolist() == [48] * 5


@pytest.mark.parametrize("seed", range(2))
def test_messy_tables_suit_any_learner(seed):
    rng = np.random.default_rng(seed)
    table, signal = mixed_table(150, rng)
    table = table.assign(id=[f"p{i}" for i in range(150)], empty=np.nan, huge=1e300 * signal)
    table.index = rng.permutation(150) + 7
    treatment = pd.Categorical(rng.choice(["low", "high"], 150), ["none", "low", "high"])
    logistic = make_pipeline(StandardScaler(), LogisticRegression())
    for estimator in forests(), forests(outcome_model=logistic, propensity_model=logistic):
        rewards = estimator.fit_predict(table, treatment, signal > np.median(signal) - 0.1)
        assert rewards.columns.tolist() == ["low", "high"]
        assert rewards.index.equals(table.index)
        assert np.isfinite(rewards).all(axis=None)


def test_one_seed_gives_one_result_on_any_threads_and_after_pickling():
    data = confounded(1400)
    boosting = HistGradientBoostingRegressor(max_iter=2, max_features=0.5, min_samples_leaf=3)
    estimator = forests(outcome_model=boosting).fit(*data)
    assert clone(estimator).set_params(n_jobs=2).fit_predict(*data).equals(estimator.rewards_)
    assert pickle.loads(pickle.dumps(estimator)).predict(data[0]).equals(estimator.predict(data[0]))
    assert (
        not clone(estimator)
        .set_params(random_state=1)
        .fit_predict(*data)
        .equals(estimator.rewards_)
    )


def test_weights_reach_the_models_and_weight_zero_trains_nothing():
    X, treatment, outcome = confounded(100)
    weight = np.arange(100) % 3
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    estimator = linear("direct", outcome_model=pipeline)
    estimator.fit(X, treatment, np.where(weight, outcome, 1e6), sample_weight=weight)
    rows = (estimator.folds_ != 0) & (treatment == 1)
    line = LinearRegression().fit(X[rows], outcome[rows], weight[rows])
    test = estimator.folds_ == 0
    np.testing.assert_allclose(estimator.rewards_[1][test], line.predict(X[test]))


def doses(n):
    """Return rows whose dose rises with x0, which also raises the outcome."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    dose = np.round(50 + 6 * X[:, 0] + 15 * rng.normal(size=n))
    return X, dose, X[:, 0] + (dose - 50) / 20 * np.sign(X[:, 1]) + dose / 50


def test_the_kernel_corrects_a_useless_model_of_a_dose():
    estimator = forests(doses=[35, 50, 65], outcome_model=DummyRegressor(), n_estimators=10)
    X, dose, outcome = doses(3000)
    rewards = estimator.fit_predict(X, dose, outcome)
    assert rewards.mean().tolist() == pytest.approx([0.7, 1.0, 1.3], abs=0.12)
    assert outcome[abs(dose - 65) < 4].mean() > 1.55


def test_doses_in_mg_and_in_g_give_the_same_policy():
    X, dose, outcome = doses(300)
    found = []
    for unit in (1, 1000):
        estimator = forests(doses=[30 / unit, 50 / unit, 70 / unit])
        rewards = estimator.fit_predict(X, dose / unit, outcome)
        tree = make("policy", max_depth=1).fit(X, rewards, treatment=dose / unit)
        found.append((rewards.to_numpy(), tree.predict(X) * unit, tree.summary_.received))
    for in_mg, in_g in zip(*found, strict=True):
        np.testing.assert_allclose(in_mg, in_g, rtol=1e-12)
    assert np.mean(found[0][1] == np.where(X[:, 1] > 0, 70, 30)) > 0.9


@pytest.mark.parametrize("method", ["doubly_robust", "direct", "weighted"])
@pytest.mark.parametrize("reward", ["probability", "mean_time"])
def test_censored_rewards_find_the_true_survival(method, reward):
    pytest.importorskip("sksurv")
    estimator = forests(method, horizon=1, survival_reward=reward, propensity="constant")
    survival = np.exp(-np.array([1, 0.5]))
    truth = survival if reward == "probability" else (1 - survival) * [1, 2]
    assert estimator.fit_predict(*censored(3000)).mean().tolist() == pytest.approx(truth, abs=0.04)


def test_censoring_weights_give_kaplan_meier_with_ties():
    # Both folds hold the same rows, so each censoring curve is that of the rows that it weighs.
    times, events = [1, 2, 2, 3, 3, 4] * 4, [1, 1, 0, 0, 1, 0] * 4
    treatment, groups = np.repeat([0, 1, 0, 1], 6), np.repeat([0, 1], 12)
    estimator = forests("weighted", horizon=3, propensity=0.5)
    outcome = {"time": times, "event": events}
    rewards = estimator.fit_predict(np.ones((24, 1)), treatment, outcome, groups=groups)
    assert rewards.mean().tolist() == pytest.approx([5 / 6 * 4 / 5 * 2 / 3] * 2)


def test_any_survival_model_serves_and_is_scored_by_harrells_c():
    cox = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis()
    X, treatment, outcome = censored(200)
    X[:, 0] += np.log(outcome["time"])
    estimator = linear(outcome_model=cox, horizon=1).fit(X, treatment, outcome)
    arm = treatment == 0
    time, score = outcome["time"][arm].to_numpy(), estimator.expected_[0][arm].to_numpy()
    pairs = (time[:, None] < time) & outcome["event"][arm].to_numpy()[:, None]
    concordance = (score[:, None] < score)[pairs].mean()
    assert estimator.diagnostics()["harrell_c"][0] == pytest.approx(concordance, abs=1e-3)
    assert concordance > 0.65


def test_only_a_survival_model_needs_scikit_survival(monkeypatch):
    monkeypatch.setitem(sys.modules, "sksurv.ensemble", None)
    with pytest.raises(ImportError, match="pip install scikit-survival"):
        forests(horizon=1).fit(*censored(100))
    assert "n_censored" in forests("weighted", horizon=1).fit(*censored(100)).diagnostics()


def test_diagnostics_measure_fit_and_overlap():
    X, treatment, outcome = confounded(500)
    names = np.array(["$a_$", "b"])[treatment]
    estimator = linear(min_propensity=0.1).fit(X, names, outcome)
    row, chance = estimator.diagnostics().loc["b"], estimator.propensities_["b"]
    weight = 1 / chance[treatment == 1].clip(0.1)
    error = (outcome - estimator.expected_["b"])[treatment == 1]
    assert row["rows"] == treatment.sum()
    assert row["n_floored"] == (chance < 0.1).sum() > 0
    assert row["effective_rows"] == pytest.approx(weight.sum() ** 2 / (weight**2).sum())
    assert row["outcome_r2"] == pytest.approx(1 - (error**2).mean() / outcome[treatment == 1].var())
    assert 0.7 < row["propensity_auc"] < 0.8
    figure = estimator.plot_diagnostics()
    figure.draw_without_rendering()
    assert "$a_$" in figure.axes[0].get_title("left")


X, T, Y = confounded(40)
TIMES = pd.DataFrame({"time": np.arange(40.0), "event": np.arange(40) % 2})


@pytest.mark.parametrize(
    ("params", "treatment", "outcome", "message"),
    [
        ({}, ["drug"] * 40, Y, "Every row received the treatment 'drug'"),
        ({}, [2, *T[1:]], Y, "Too few rows or groups received the treatment 2"),
        ({}, Y, Y, "doses="),
        ({}, T[1:], Y, "40 rows but treatment has 39"),
        ({}, [None, *T[1:]], Y, "treatment is missing at row 0"),
        ({}, ["a", "b", " ", "a"] * 10, Y, "treatment is missing at row 2"),
        ({"survival_reward": "mean_time"}, T, Y, "survival_reward is for a censored"),
        ({"method": "weighted", "propensity": 1.0 * T}, T, Y, "no chance of"),
        ({}, T, [*Y[1:], np.nan], "outcome is missing .* row 39"),
        ({}, T, [*Y[1:], np.inf], "outcome is infinite"),
        ({}, T, ["dead", "alive"] * 20, "say which one counts"),
        ({}, T, TIMES, "needs a horizon"),
        ({"horizon": 5}, T, Y, "horizon is for a censored outcome"),
        ({"horizon": 50}, T, TIMES.assign(event=1 - TIMES.event), "followed until horizon=50"),
        ({"horizon": 30}, [0] * 19 + [1] * 21, TIMES, "No row that received 0 was followed"),
        ({"horizon": 0.5}, T, TIMES, "No event happened"),
        ({"horizon": 5, "outcome_model": LinearRegression()}, T, TIMES, "scikit-survival model"),
        ({"method": "ipw"}, T, Y, "method must be one of"),
        ({"n_folds": 1}, T, Y, "n_folds"),
        ({"n_folds": 50}, T, Y, "40 rows cannot fill"),
        ({"propensity": [0.5, 0.2]}, T, Y, "must sum to 1"),
        ({"propensity": {"x": 1}}, T, Y, "propensity names 'x'"),
        ({"propensity_model": LinearRegression()}, T, Y, "predict_proba"),
        ({"outcome_model": LogisticRegression()}, T, Y, "not 0 or 1"),
        ({"outcome_model": LinearRegression}, T, Y, "outcome_model must be"),
        ({"doses": [0, 1000]}, Y, Y, "No row received a dose near 1000"),
        ({"doses": [1, 1]}, Y, Y, "different numbers"),
        ({"doses": [0, 1]}, ["a", "b"] * 20, Y, "treatment must be numbers"),
        ({"doses": [0, 1], "propensity": 0.5}, Y, Y, "'constant'"),
    ],
)
def test_bad_input_is_named(params, treatment, outcome, message):
    with pytest.raises(ValueError, match=message):
        forests(**params).fit(X, treatment, outcome)
