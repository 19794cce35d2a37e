"""Each leaf's effect, the lottery, and the bounds under hidden confounding."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from policy_cases import BEST_GAIN, evaluate, linear, simulate, stump
from scipy import stats
from scipy.optimize import linprog
from scipy.special import expit

from annealtree.rewards.evaluation.sensitivity import recipients, worst_case


def test_held_out_rows_reach_neither_the_tree_nor_its_rewards():
    X, treatment, outcome = simulate(600)
    options = {"test_size": 0.3, "groups": np.arange(600) // 3}
    before = evaluate(stump(), X, treatment, outcome, **options)
    held = np.isin(np.arange(600), before.held_out)
    assert held.sum() == 180 and not held.reshape(-1, 3).std(axis=1).any()
    assert before.rewards.index.equals(X.index[held])
    after = evaluate(stump(), X, treatment, outcome + 50 * held * X["x2"].values, **options)
    assert after.policies[0].export_rules().equals(before.policies[0].export_rules())
    assert before.leaves["rows"].sum() == 180
    assert before.leaves["rule"].tolist() == before.policies[0].export_rules().short_rule.tolist()


def test_the_intervals_cover_the_true_effects_of_leaves_that_follow_noise():
    covered = []
    for seed in range(15):
        found = evaluate(stump(max_depth=2), *simulate(600, 0, seed), test_size=0.5)
        covered += [*(found.leaves["effect_low"] < 0) & (found.leaves["effect_high"] > 0)]
    assert len(covered) > 30 and np.mean(covered) > 0.87


@pytest.mark.parametrize("sign", [1, -1])
def test_an_effect_is_in_the_outcomes_units_and_before_costs(sign):
    X, treatment, outcome = simulate(40_000)
    policy = stump(costs={"drug": 0.5}, maximize=sign > 0)
    found = evaluate(policy, X, treatment, sign * outcome, test_size=0.5)
    cut = found.policies[0].tree_.threshold[0]
    truth = stats.norm.pdf(cut) / np.array([stats.norm.cdf(cut), stats.norm.sf(cut)])
    assert found.leaves["alternative"].tolist() == ["drug", "none"]
    assert found.leaves["effect"].tolist() == pytest.approx(sign * truth, abs=0.08)


def test_with_three_treatments_the_training_rows_choose_the_alternative():
    rng = np.random.default_rng(0)
    X, arm = rng.choice([-1.0, 1.0], (900, 1)), rng.integers(0, 3, 900)
    names = np.array(["$a_$", "b", "c"])
    trained = pd.DataFrame(X * [2, 1, 0], columns=names).iloc[:, ::-1]
    tree = stump().fit(X[:200], trained[:200])
    outcome = X[:, 0] * np.array([2, 0, 1.5])[arm] + rng.normal(0, 0.1, 900)
    found = evaluate(tree, X, names[arm], outcome, refit=False)
    assert found.leaves["alternative"].tolist() == ["b", "b"]
    assert found.effects["alternative"].tolist() == ["b", "$a_$", "b", "c"]
    assert found.effects["effect"].tolist() == pytest.approx([-1.5, 0.5, 2, 0.5], abs=0.04)
    ax = found.plot_effects(against="c")
    ax.figure.draw_without_rendering()
    first, second = (label.get_text() for label in ax.get_yticklabels())
    assert "vs b" in first and "$a_$ (n" in second and "vs c" in second
    with pytest.raises(ValueError, match="against must be one of"):
        found.plot_effects(against="d")


def test_a_leaf_without_overlap_has_no_effect():
    X, _, outcome = simulate(2000)
    tree = stump().fit(X[:300], pd.DataFrame({"drug": X["x1"], "none": 0})[:300])
    chance = np.where(X["x1"] > 0, 1.0, 0.5)
    treated = np.random.default_rng(1).random(2000) < chance
    rewards = linear(propensity=1 - chance, propensity_model=None)
    given = np.where(treated, "drug", "none")
    found = evaluate(tree, X, given, outcome, refit=False, rewards=rewards)
    assert found.leaves["effect"].isna().tolist() == [False, True]
    assert "cannot be known" in found.plot_effects().texts[0].get_text()


def test_bad_requests_for_effects_are_named():
    data = simulate(100)
    with pytest.raises(ValueError, match=r"test_size=0\.5"):
        evaluate(stump(), *data).plot_effects()
    with pytest.raises(ValueError, match="test_size must be"):
        evaluate(stump(), *data, test_size=30)
    with pytest.raises(ValueError, match="holds out 1 of 100"):
        evaluate(stump(), *data, test_size=0.01)
    with pytest.raises(ValueError, match="refit=False keeps yours"):
        evaluate(stump(), *data, test_size=0.5, refit=False)


def rationed():
    return make("policy", "anneal", max_depth=1, min_samples_leaf=40, budget={"drug": 0.5})


def test_a_drug_that_helps_all_alike_gains_nothing_over_a_lottery():
    X, treatment, outcome = simulate(900, 0)
    found = evaluate(rationed(), X, treatment, outcome + 3 * (treatment == "drug"))
    assert found.gain_interval[0] > 1
    assert found.gain_over_lottery_interval[0] < 0 < found.gain_over_lottery_interval[1] < 0.3
    assert "no evidence that the policy beats a lottery" in found.verdict
    assert evaluate(stump(), X, treatment, outcome).gain_over_lottery is None


def test_the_lottery_deals_out_each_folds_prescriptions_at_random():
    X, treatment, outcome = simulate(3000)
    weight = 1 + np.arange(3000) % 2
    helped = outcome + 3 * (treatment == "drug")
    found = evaluate(rationed(), X, treatment, helped, sample_weight=weight)
    drawn = np.empty(3000)
    for fold in range(3):
        rows = found.folds == fold
        share = np.average(found.prescribed[rows] == "drug", weights=weight[rows])
        drawn[rows] = found.rewards[["drug", "none"]][rows] @ [share, 1 - share]
    assert found.table["estimate"]["lottery"] == pytest.approx(np.average(drawn, weights=weight))
    assert found.gain_over_lottery == pytest.approx(BEST_GAIN, abs=0.08)
    assert "better than a lottery" in found.verdict
    assert len(found.plot().get_yticklabels()) == 3


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("ratio", [1, 1.5, 4])
def test_the_bound_is_the_optimum_of_its_linear_programme(ratio, side):
    rng = np.random.default_rng(0)
    residual, odds, weight = rng.normal(size=50), *rng.uniform(0.2, 3, (2, 50))
    groups = recipients(np.full((50, 1), side), odds[:, None], residual, None)
    found = weight @ worst_case(np.zeros(50), groups, ratio, weight)
    mass = weight * odds
    least = linprog(side * mass * residual, A_eq=[mass], b_eq=mass.sum(), bounds=(1 / ratio, ratio))
    assert found == pytest.approx(least.fun - side * mass @ residual, abs=1e-8)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_tipping_point_finds_the_strength_of_the_worst_hidden_confounder(sign):
    # A placebo, whose odds are tripled or cut to a third by the very outcome that will follow.
    rng = np.random.default_rng(0)
    x, outcome = rng.choice([-1.0, 1.0], 20_000), rng.random(20_000) < 0.5
    treated = rng.random(20_000) < expit(np.log(3) * x * (2 * outcome - 1))
    found = evaluate(stump(maximize=sign > 0), x[:, None], treated, outcome)
    estimate, interval = found.tipping_points.loc["gain over best single"]
    assert estimate == pytest.approx(3, rel=0.1) and 1 < interval < estimate
    assert f"a factor of {estimate:.2f}" in repr(found)
    start = found.sensitivity.query("odds_ratio == 1").set_index("gain")
    np.testing.assert_allclose(start[["bound", "low"]], found.table.loc[start.index].iloc[:, :2])
    assert len(found.plot_sensitivity().get_legend().get_texts()) == 2


@pytest.mark.parametrize("censored", [False, True])
def test_a_leaf_without_events_shows_no_effect_and_no_certainty(censored):
    X, treatment, _ = simulate(600)
    event = (X["x1"] > 0.2) & (treatment == "none") & (np.arange(600) % 3 > 0)
    outcome = pd.DataFrame({"time": 2 - 1.5 * event, "event": event}) if censored else event
    models = {"outcome_model": make("survival", max_depth=1), "horizon": 1} if censored else {}
    tree = stump(maximize=censored).fit(X, pd.DataFrame({"drug": X["x1"], "none": 0.0}))
    X = X.assign(x2=X["x2"] + 1)  # new rows, as far as the tree can tell
    found = evaluate(tree, X, treatment, outcome, rewards=linear(**models), refit=False)
    leaf = found.leaves.iloc[0]
    assert not event[tree.apply(X) == leaf.name].any()
    n = leaf[["received[drug]", "received[none]"]].to_numpy(float) + 2
    half = 1.96 * np.sqrt(((n - 1) / n**3).sum())
    assert leaf["effect_high"] - leaf["effect"] >= 0.999 * half
    assert leaf["value_high"] - leaf["value_low"] > half
    assert leaf["gain_over_current_high"] - leaf["gain_over_current_low"] > half / 2
