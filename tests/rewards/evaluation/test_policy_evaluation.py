"""evaluate_policy: what it may see, and its answers where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make, mixed_table
from policy_cases import BEST_GAIN, evaluate, linear, simulate, stump
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold

from annealtree import RewardEstimator
from annealtree.core.intervals import mean_with_interval
from annealtree.estimators.policy import ThinSupportWarning


def test_a_folds_outcomes_reach_neither_its_tree_nor_the_models_that_score_it():
    X, treatment, outcome = simulate(300)
    groups = np.arange(300) // 3
    before = evaluate(stump(), X, treatment, outcome, groups=groups)
    held = before.folds == 0
    assert (before.folds.reshape(-1, 3).std(axis=1) == 0).all()
    after = evaluate(stump(), X, treatment, outcome + 50 * held * X["x2"].values, groups=groups)
    assert after.policies[0].export_rules().equals(before.policies[0].export_rules())
    assert not after.policies[1].export_rules().equals(before.policies[1].export_rules())
    unobserved = held & (treatment == "none")
    assert after.rewards["drug"][unobserved].equals(before.rewards["drug"][unobserved])


def test_five_folds_cost_ten_fits(monkeypatch):
    sizes, fit = [], LogisticRegression.fit
    monkeypatch.setattr(
        LogisticRegression, "fit", lambda self, X, y: sizes.append(len(X)) or fit(self, X, y)
    )
    evaluate(stump(), *simulate(300), rewards=linear(n_folds=5))
    assert sizes == [180] * 10


def test_the_gain_is_against_each_folds_own_best_single_treatment():
    X, treatment, outcome = simulate(600, slope=0.2)
    found = evaluate(stump(), X, treatment, outcome)
    gains = []
    for row, fold in enumerate(found.folds):
        tree, rewards = found.policies[fold], found.rewards.iloc[row]
        rival = tree.treatments_[tree.summary_.mean[0].argmax()]
        gains.append(rewards[found.prescribed[row]] - rewards[rival])
    assert found.gain == pytest.approx(np.mean(gains))
    assert found.gain_over_current == pytest.approx(found.value - outcome.mean())


@pytest.mark.parametrize("method", ["doubly_robust", "direct"])
def test_a_placebo_gains_in_training_but_not_when_evaluated(method):
    claims = 0
    for seed in range(10):
        X, treatment, outcome = simulate(300, slope=0, seed=seed)
        found = evaluate(stump(), X, treatment, outcome, rewards=linear(method=method))
        claims += found.gain_interval[0] > 0
        assert np.mean([tree.loss_ for tree in found.policies]) < 1
    assert claims <= 1


def test_intervals_cover_a_real_gain():
    covered = 0
    for seed in range(10):
        found = evaluate(stump(), *simulate(800, seed=seed))
        # Treating above a threshold t gains the normal density at t.
        assert all(tree.tree_.feature[0] == 1 for tree in found.policies)
        truth = np.mean([stats.norm.pdf(tree.tree_.threshold[0]) for tree in found.policies])
        covered += found.gain_interval[0] < truth < found.gain_interval[1]
        assert "does better" in repr(found)
    assert covered >= 9


def test_minimising_mirrors_maximising_with_costs():
    X, treatment, outcome = simulate(400)
    high = evaluate(stump(costs={"drug": 0.2}), X, treatment, outcome)
    low = evaluate(stump(costs={"drug": 0.2}, maximize=False), X, treatment, -outcome)
    assert (low.value, *low.gain_interval) == pytest.approx((-high.value, *high.gain_interval))
    paid = outcome - 0.2 * (treatment == "drug")
    assert low.gain_over_current == pytest.approx(high.value - paid.mean())


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_copies_of_a_row_in_one_group_add_no_certainty(unit):
    values, ones = np.random.default_rng(0).normal(size=30), np.ones(120)
    student = stats.ttest_1samp(values, 0).confidence_interval()
    found = mean_with_interval(np.repeat(values * unit, 4), ones, np.arange(120) // 4)
    assert np.divide(found, unit) == pytest.approx((values.mean(), *student))


def test_disagreeing_trees_widen_the_interval():
    by_tree = np.random.default_rng(0).normal(size=(5, 100))
    rows = by_tree[0], np.ones(100), np.arange(100)
    plain = mean_with_interval(*rows)
    assert mean_with_interval(*rows, by_tree[[0] * 5]) == pytest.approx(plain)
    wide = mean_with_interval(*rows, by_tree)
    # Five unrelated trees have four degrees of freedom, and half of that is added.
    assert wide.high - wide.low == pytest.approx(3**0.5 * (plain.high - plain.low), rel=0.1)


def test_confounders_adjust_the_rewards_but_stay_out_of_the_tree():
    X, treatment, outcome = simulate(3000)
    blind = evaluate(stump(), X[["x1"]], treatment, outcome)
    adjusted = evaluate(stump(), X[["x1"]], treatment, outcome, confounders=X["x0"])
    assert np.ptp(blind.treatments["value"]) > 0.5
    assert np.ptp(adjusted.treatments["value"]) < 0.15
    assert adjusted.policies[0].feature_names_in_.tolist() == ["x1"]


def test_a_fitted_tree_is_scored_on_new_rows_leaf_by_leaf():
    X, treatment, outcome = simulate(1000)
    rewards = linear(random_state=0).fit_predict(X, treatment, outcome)[["none", "drug"]]
    tree = stump().fit(X, rewards)
    with pytest.warns(UserWarning, match="table that this tree was fitted on"):
        evaluate(tree, X, treatment, outcome, refit=False)
    X, treatment, outcome = simulate(4000, seed=1)
    found = evaluate(tree, X, treatment, outcome, refit=False)
    leaves = found.leaves
    assert found.prescribed.tolist() == tree.predict(X).tolist()
    assert leaves["treatment"].tolist() == ["none", "drug"]
    counts = pd.crosstab(tree.apply(X), treatment)
    assert leaves[["received[drug]", "received[none]"]].values.tolist() == counts.values.tolist()
    assert np.average(leaves["gain"], weights=leaves["rows"]) == pytest.approx(found.gain)
    assert found.gain == pytest.approx(BEST_GAIN, abs=0.08)
    assert len(found.plot().get_yticklabels()) == 4
    empty = evaluate(tree, *(part[X["x1"] > 1] for part in (X, treatment, outcome)), refit=False)
    assert empty.leaves["rows"].iloc[0] == 0
    assert np.isnan(empty.leaves["gain"].iloc[0])


def test_a_leaf_without_evidence_is_reported_once():
    X, treatment, outcome = simulate(600)
    treatment[X["x1"] > -0.5] = "none"
    outcome = np.where(treatment == "drug", X["x1"] + 0.5, 0.0)
    with pytest.warns(ThinSupportWarning, match="In 3 of 3 folds") as caught:
        evaluate(stump(), X, treatment, outcome)
    assert len(caught) == 1


def test_a_messy_table_may_hold_text_that_only_one_fold_has():
    rng = np.random.default_rng(0)
    table, signal = mixed_table(200, rng)
    table = table.assign(remark=["rare", *[None] * 199]).set_axis(rng.permutation(200))
    treated = rng.random(200) < 0.5
    rewards = RewardEstimator(propensity=0.5, n_folds=3, n_estimators=3)
    found = evaluate(stump(), table, treated, treated * (signal - signal.mean()), rewards=rewards)
    assert found.gain_interval[0] > 0
    assert found.rewards.index.equals(table.index)
    assert found.prescribed.dtype == bool


def test_weights_change_the_population():
    X, treatment, outcome = simulate(1500)
    found = evaluate(stump(), X, treatment, outcome, sample_weight=2.0 * (X["x1"] > 0.5))
    assert found.treatments["prescribed"]["drug"] == 1
    assert found.value == pytest.approx(stats.norm.pdf(0.5) / stats.norm.sf(0.5), abs=0.25)
    assert "one treatment" in found.verdict


def test_the_depth_can_be_chosen_inside_the_folds():
    grid = GridSearchCV(stump(), {"max_depth": [0, 1]}, cv=2)
    assert [tree.max_depth for tree in evaluate(grid, *simulate(600, 2)).policies] == [1, 1, 1]


def test_groups_reach_a_grid_search_that_splits_by_them():
    grid = GridSearchCV(stump(), {"max_depth": [0, 1]}, cv=GroupKFold(2))
    found = evaluate(grid, *simulate(600, 2), groups=np.arange(600) // 4)
    assert [tree.max_depth for tree in found.policies] == [1, 1, 1]


def test_listed_costs_stay_with_their_treatments_when_a_fitted_tree_is_refitted():
    X, *rest = simulate(400)
    tree = stump(costs=[0, 0.5]).fit(X, linear().fit_predict(X, *rest)[["none", "drug"]])
    named = evaluate(stump(costs={"drug": 0.5}), X, *rest)
    pd.testing.assert_frame_equal(evaluate(tree, X, *rest).table, named.table)


@pytest.mark.parametrize("name", ["outcome", "confounders"])
def test_a_column_in_another_order_is_questioned(name):
    X, treatment, outcome = simulate(150)
    X.index += 1000
    given = {"outcome": pd.Series(outcome, X.index), "confounders": X["x0"]}
    with pytest.warns(UserWarning, match=f"{name} has the index of X in another order"):
        evaluate(stump(), X[["x1"]], treatment, **given | {name: given[name][::-1]})


def test_the_verdict_says_when_a_gain_is_extrapolated():
    X, treatment, outcome = simulate(900, 2)
    sound = evaluate(stump(), X, treatment, outcome)
    assert sound.extrapolated == 0
    assert sound.verdict == f"The policy does better than the best single treatment. {sound.aim}"
    # A column that gives the treatment away leaves no overlap, though every leaf holds both arms.
    found = evaluate(stump(), X, treatment, outcome, confounders=10.0 * (treatment == "drug"))
    assert found.extrapolated == 1
    assert "rests on extrapolation" in found.verdict


def test_the_verdict_names_a_rival_that_the_budget_chose():
    X, treatment, outcome = simulate(400, 0)
    tree = make("policy", "anneal", max_depth=1, min_samples_leaf=40, budget={"drug": 0.5})
    found = evaluate(tree, X, treatment, outcome + 3 * (treatment == "drug"))
    assert found.value < found.treatments["value"]["drug"]
    assert "better than the best single treatment that the budget allows" in found.verdict


def test_doses_and_censoring_together():
    pytest.importorskip("sksurv")
    rng = np.random.default_rng(0)
    X, dose = rng.choice([-1.0, 1.0], (900, 1)), rng.uniform(0, 2, 900)
    time, leaves = rng.exponential(np.exp(1.5 * X[:, 0] * (dose - 1))), rng.exponential(3, 900)
    outcome = pd.DataFrame({"time": np.minimum(time, leaves), "event": time <= leaves})
    rewards = RewardEstimator(doses=[0.25, 1.75], horizon=1, n_folds=3, n_estimators=3, n_jobs=1)
    found = evaluate(stump(), X, dose, outcome, rewards=rewards)
    assert found.prescribed.tolist() == (1 + 0.75 * X[:, 0]).tolist()
    assert found.value == pytest.approx(np.exp(-np.exp(-1.125)), abs=0.08)
    assert found.value - found.gain_over_current == pytest.approx((time > 1).mean(), abs=0.03)


def test_bad_input_is_named():
    data = simulate(100)
    with pytest.raises(TypeError, match="must be an OptimalPolicyTree"):
        evaluate(LinearRegression(), *data)
    with pytest.raises(TypeError, match="must be a RewardEstimator"):
        evaluate(stump(), *data, rewards=pd.DataFrame())
    with pytest.raises(ValueError, match="n_folds must be a whole number from 3"):
        evaluate(stump(), *data, rewards=linear(n_folds=2))
    with pytest.raises(ValueError, match="keeps no tree"):
        evaluate(GridSearchCV(stump(), {"max_depth": [1]}, refit=False), *data)
    with pytest.raises(ValueError, match="not fitted"):
        evaluate(stump(), *data, refit=False)
    with pytest.raises(ValueError, match="chooses among 0, 1"):
        evaluate(stump().fit(data[0][:2], np.eye(2)), *data, refit=False)
