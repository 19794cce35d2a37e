"""Data on which a naive answer is confident and wrong: edges, no overlap, and leaked treatments."""

import numpy as np
import pandas as pd
import pytest
from policy_cases import evaluate, linear, simulate, stump
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from annealtree import RewardEstimator


def forests(method="doubly_robust", **params):
    defaults = {"n_estimators": 10, "n_folds": 3, "n_jobs": 1, "random_state": 0}
    return RewardEstimator(method, **defaults | params)


@pytest.mark.parametrize("method", ["doubly_robust", "weighted"])
@pytest.mark.parametrize("propensity", [None, "constant"])
def test_doses_at_the_ends_of_the_range_are_not_pulled_inward(method, propensity):
    rng = np.random.default_rng(0)
    X, dose = rng.normal(size=(3000, 2)), rng.uniform(0, 10, 3000)
    blind = forests(method, doses=[0, 5, 10], outcome_model=DummyRegressor(), propensity=propensity)
    rewards = blind.fit_predict(X, dose, dose + rng.normal(0, 0.3, 3000))
    assert rewards.mean().tolist() == pytest.approx([0, 5, 10], abs=0.1)


def test_the_line_at_an_edge_keeps_a_confounder_balanced():
    rng = np.random.default_rng(0)
    sick = rng.random(60_000) < 0.5
    # The density of the dose rises for the sick and falls for the others, by a factor of e^1.5.
    dose = np.log1p(rng.random(60_000) * np.expm1(1.5)) / 1.5
    dose = np.where(sick, dose, 1 - dose)
    models = {"outcome_model": DummyRegressor(), "propensity_model": LinearRegression()}
    estimator = forests(doses=[0, 1], bandwidth=0.5, **models)
    rewards = estimator.fit_predict(1.0 * sick[:, None], dose, dose + 4 * sick)
    assert rewards.mean().tolist() == pytest.approx([2, 3], abs=0.07)


def test_a_few_fixed_doses_are_read_as_they_are():
    rng = np.random.default_rng(0)
    dose = rng.choice([10, 20, 40], 3000)
    estimator = forests(doses=[10, 20, 40], outcome_model=DummyRegressor(), propensity="constant")
    rewards = estimator.fit_predict(np.ones((3000, 1)), dose, 1.0 * (dose == 20))
    assert rewards.mean().tolist() == pytest.approx([0, 1, 0], abs=0.01)


@pytest.mark.parametrize("estimator", [forests(), forests("weighted"), linear()])
@pytest.mark.parametrize("exceptions", [0, 4])
def test_a_placebo_given_by_a_rule_cannot_be_known(estimator, exceptions):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(30, 90, 900), "size": rng.normal(size=900)})
    given, outcome = (X["age"] > 60) ^ (X.index < exceptions), X["age"] / 10 + rng.normal(size=900)
    found = evaluate(stump(max_depth=0), X, given, outcome, rewards=estimator)
    assert "Without overlap, the gain over current practice cannot be known" in found.verdict
    assert ("'age' gives the treatment away" in found.verdict) == (not exceptions)
    assert "does better" not in repr(found)


def test_the_forests_shrinkage_does_not_bias_the_rewards_or_an_evaluation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    prognosis = X.sum(axis=1) / 6**0.5  # a sum, which forests follow poorly
    data = X, rng.random(3000) < expit(1.2 * prognosis), 3 * prognosis + rng.normal(0, 0.3, 3000)
    found = evaluate(stump(max_depth=0), *data, rewards=forests())
    alone = forests().set_params(outcome_model=RandomForestRegressor(10, min_samples_leaf=5))
    assert np.ptp(found.treatments["value"]) < 0.1 < 0.3 < np.ptp(alone.fit_predict(*data).mean())
    assert np.ptp(forests().fit_predict(*data).mean()) < 0.1
    assert found.value - found.gain_over_current == pytest.approx(data[2].mean())


@pytest.mark.filterwarnings("ignore:Column .x0. of X repeats the outcome")
def test_weak_overlap_is_seen_through_a_forest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6))
    chance = expit(4 * X.sum(axis=1) / 6**0.5)
    found = evaluate(stump(max_depth=0), X, rng.random(1500) < chance, X[:, 0], rewards=forests())
    # For each treatment, 16.5% of rows have a true chance below the floor.
    assert found.treatments["unsupported"].between(0.12, 0.3).all()
    assert "gain over current" in found.cannot_be_known


RNG = np.random.default_rng(0)
ARM = RNG.integers(0, 2, 300)
LEAKS = {
    "itself": ARM,
    "renamed": np.array(["placebo", "drug"])[ARM],
    "milligrams taken": ARM * RNG.uniform(10, 50, 300),
    "blank for controls": np.where(ARM, RNG.normal(size=300), np.nan),
    "kit": [f"kit {2 * k + arm}" for k, arm in zip(RNG.integers(0, 12, 300), ARM, strict=True)],
    "as taken": ARM ^ (RNG.random(300) < 0.04),
    "blood level": 5 * ARM + RNG.normal(size=300),
}


def leaky(kind):
    X, _, outcome = simulate(300, 0)
    return X.assign(leak=LEAKS[kind]), ARM, outcome + 5


@pytest.mark.parametrize("kind", LEAKS)
@pytest.mark.parametrize("method", ["weighted", "doubly_robust"])
@pytest.mark.parametrize("propensity", [0.5, "constant"])
def test_a_trial_refuses_a_feature_that_records_the_arm(kind, method, propensity):
    with pytest.raises(ValueError, match="'leak' gives the treatment away"):
        evaluate(stump(), *leaky(kind), rewards=forests(method, propensity=propensity))


@pytest.mark.parametrize("kind", list(LEAKS)[:4])
def test_a_copy_of_the_treatment_is_named_without_a_trial_too(kind):
    with pytest.raises(ValueError, match="'leak' gives the treatment away"):
        forests("weighted").fit(*leaky(kind))
    with pytest.warns(UserWarning, match="'leak' gives the treatment away"):
        forests("direct", n_estimators=1).fit(*leaky(kind))


def test_a_copy_is_found_for_a_dose_and_for_a_few_clusters():
    X, _, outcome = simulate(320)
    dose, school = X["x0"].rank(), np.arange(320) // 20
    with pytest.raises(ValueError, match="'x0' gives the treatment away"):
        forests("weighted", doses=[100, 200]).fit(X, dose, outcome)
    trial = forests("weighted", propensity=0.5)
    trial.fit(X.assign(school=school.astype(str)), school % 2, outcome, groups=school)
    with pytest.raises(ValueError, match="'arm' gives the treatment away"):
        trial.fit(X.assign(arm=school % 2), school % 2, outcome, groups=school)


def test_a_trial_is_questioned_only_if_its_features_beat_its_chances():
    X, treatment, outcome = simulate(3000)
    with pytest.warns(UserWarning, match="'x0' predicts the treatment"):
        forests("weighted", propensity="constant").fit(X, treatment, outcome)
    rng = np.random.default_rng(1)
    chance = np.where(X["x0"] > 0, 0.95, 0.05)
    wide = X.assign(id=X.index.astype(str), site=rng.integers(0, 200, 3000).astype(str))
    forests("weighted", propensity=chance).fit(wide, rng.random(3000) < chance, outcome)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("propensity", [None, 0.5])
def test_an_id_gives_nothing_away(size, propensity):
    rng = np.random.default_rng(0)
    patient = np.arange(4000) // size
    X, arm = pd.DataFrame({"id": [f"p{k}" for k in patient]}), rng.random(4000) < 0.5
    estimator = forests("weighted", propensity=propensity, n_estimators=1)
    assert estimator.fit_predict(X, arm, np.ones(4000)).mean().between(0.9, 1.2).all()
    estimator.fit(X, arm[patient], np.ones(4000), groups=patient)


def test_folds_that_disagree_say_so():
    mixed = worse = 0
    for seed in range(8):
        found = evaluate(stump(complexity=0.03), *simulate(300, 0, seed))
        n_tailored = sum(tree.n_splits_ > 0 for tree in found.policies)
        assert (found.gain == 0) == (n_tailored == 0)
        assert ("disagree on whether to tailor" in repr(found)) == (0 < n_tailored < 3)
        mixed += 0 < n_tailored < 3
        if found.table["estimate"]["best single treatment"] < found.treatments.value.min() - 1e-9:
            assert "disagree on the best single treatment" in repr(found)
            worse += 1
    assert mixed and worse


def test_a_fitted_leaf_beside_a_gain_is_explained():
    X, *rest = simulate(600, 2)
    leaf = stump().fit(X, pd.DataFrame({"drug": np.ones(600), "none": 0.0}))
    assert "The tree that you fitted prescribes one treatment" in repr(evaluate(leaf, X, *rest))
