"""`evaluate_effects`, and the comparison of arms that it shares with `evaluate_policy`."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from matplotlib.text import Text
from policy_cases import evaluate, linear, simulate, stump
from scipy import stats
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV

from annealtree import OptimalEffectTree, OptimalSurvivalTree, evaluate_effects
from annealtree.core.heterogeneity import leaves_p, scan_p

BY_SIGN = {"search": "anneal", "fixed_splits": {"": ("x1", 0)}}


def tree(**params):
    return make("effect", **{"max_depth": 1, "min_samples_leaf": 40, "control": "none"} | params)


def judge(model, *data, **options):
    return evaluate_effects(model, *data, **{"rewards": linear(), "random_state": 0} | options)


def plain(**params):
    """Rewards whose means are, but for the folds, each arm's plain mean in a trial."""
    return linear(outcome_model=DummyRegressor(), propensity_model=None, propensity=0.5, **params)


def trial(n, risk_ratio, seed=0):
    """Return a trial in which the old are at four times the risk, and the drug multiplies it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 80, n), "sex": rng.choice(["f", "m"], n)})
    arm = np.tile(["drug", "none"], n // 2)
    risk = np.where(X["age"] < 50, 0.15, 0.6) * np.where(arm == "drug", risk_ratio, 1)
    return X, arm, pd.Series(rng.random(n) < risk, name="death")


@pytest.fixture(scope="module")
def by_age():
    data, model = trial(3000, 0.5), tree(search="anneal", fixed_splits={"": ("age", 50)})
    return judge(model, *data, rewards=plain()), *data


def texts(ax):
    return [text.get_text() for text in ax.figure.findobj(Text) if text.get_text()]


def test_the_average_is_that_of_econml_with_the_same_models():
    learners = pytest.importorskip("econml.dr")
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    X, given, y = simulate(600)
    found = judge(tree(), X, given, y)
    # econml fits one model, with the arm as the last column. This makes it one line for each arm.
    each_arm = FunctionTransformer(lambda Z: np.hstack([Z, Z[:, :-1] * Z[:, -1:]]))
    theirs = learners.LinearDRLearner(
        model_regression=make_pipeline(each_arm, LinearRegression()),
        model_propensity=LogisticRegression(),
        cv=[(np.flatnonzero(found.folds != k), np.flatnonzero(found.folds == k)) for k in range(3)],
    ).fit(y, given == "drug", W=X)
    assert found.average.estimate == pytest.approx(theirs.ate(), abs=1e-4)
    assert found.average[1:] == pytest.approx(theirs.ate_interval(), abs=1e-3)


def test_leaves_come_from_rows_that_did_not_choose_them():
    X, given, y = simulate(800)
    found = judge(model := tree(), X, given, y)
    assert not hasattr(model, "tree_")
    assert (found.splits_from, len(found.held_out), found.tree.n_splits_) == ("part", 400, 1)
    assert "one tree (.tree), grown on 400 rows" in found.verdict
    assert found.heterogeneity_p < 0.01
    held = (found.rewards["drug"] - found.rewards["none"]).iloc[found.held_out]
    for leaf, own in held.groupby(found.tree.apply(X.iloc[found.held_out])):
        expected = own.mean(), *stats.ttest_1samp(own, 0).confidence_interval()
        assert found.leaves.loc[leaf, ["effect", "low", "high"]].tolist() == pytest.approx(expected)
    assert found.tree.export_rules()["prediction"].tolist() == pytest.approx(found.leaves["effect"])
    changed = y + 5 * np.isin(X.index, found.held_out) * (given == "drug") * X["x2"]
    assert judge(model, X, given, changed).leaves["rule"].equals(found.leaves["rule"])
    assert repr(pickle.loads(pickle.dumps(found))) == repr(judge(model, X, given, y))


def test_fixed_splits_give_the_usual_table_of_subgroups(by_age):
    found, X, arm, died = by_age
    assert (found.prespecified, len(found.held_out)) == (True, 3000)
    errors = []
    for old, leaf in enumerate(found.leaves.itertuples()):
        drug, none = (died[((X["age"] >= 50) == old) & (arm == a)] for a in ("drug", "none"))
        assert (leaf.events_treated, leaf.rows_treated) == (drug.sum(), len(drug))
        assert (leaf.events_control, leaf.rows_control) == (none.sum(), len(none))
        assert leaf.effect == pytest.approx(drug.mean() - none.mean(), abs=0.02)
        assert leaf.ratio_low < 0.5 < leaf.ratio_high
        assert leaf.ratio == pytest.approx(leaf.mean_treated / leaf.mean_control)
        needed = -1 / np.array([leaf.effect, leaf.low, leaf.high])
        assert [leaf.nnt, leaf.nnt_low, leaf.nnt_high] == pytest.approx(needed)
        errors.append((leaf.high - leaf.low) / 2 / 1.96)
    z = np.ptp(found.leaves["effect"]) / np.hypot(*errors)
    assert stats.norm.isf(found.heterogeneity_p / 2) == pytest.approx(z, rel=0.03)
    assert found.overall["unadjusted"] == pytest.approx(np.subtract(*died.groupby(arm).mean()))
    assert found.average.estimate == pytest.approx(found.overall["unadjusted"], abs=1e-3)


def test_one_risk_ratio_for_all_is_told_from_one_risk_difference(by_age):
    found = by_age[0]
    assert found.heterogeneity_p < 0.001
    assert found.ratios_p > 0.05
    assert "There is evidence that the effect differs among these subgroups" in found.verdict
    assert "other arms" not in found.verdict
    assert "Against none, drug lowers the chance of death." in found.verdict
    assert "measured as a difference in risk. One risk ratio for all" in found.verdict
    X, arm, died = by_age[1:]
    harmed = died | ((arm == "drug") & (X["age"] < 30))
    other = judge(tree(search="anneal", fixed_splits={"": ("age", 50)}), X, arm, harmed)
    assert "risk ratios differ too" in other.verdict


def test_no_evidence_is_not_called_no_difference():
    found = judge(tree(complexity=0.2), *simulate(400, slope=0))
    assert (found.splits_from, found.leaves["rows"].tolist()) == ("none", [400])
    assert found.leaves["effect"].item() == pytest.approx(found.average.estimate)
    assert "no evidence that the effect differs" in found.verdict
    assert "does not show that it is the same" in found.verdict
    assert "only if the features hold every confounder" in found.verdict


def test_what_is_fixed_decides_which_rows_are_used():
    X, given, y = simulate(600)
    X["flag"] = X["x2"] > 0

    def origin(**params):
        found = judge(tree(search="anneal", **params), X, given, y)
        return found.splits_from, found.prespecified

    assert origin(fixed_splits={"": "flag"}) == ("fixed", True)
    assert origin(fixed_splits={"": "x1"}) == ("part", False)
    assert origin(fixed_splits={"": "flag"}, max_depth=3, max_leaves=2) == ("fixed", True)
    assert origin(fixed_splits={"": "flag"}, max_depth=2) == ("part", False)
    assert origin(fixed_splits={"": "flag"}, max_depth=2, complexity=0.5) == ("fixed", False)


def test_no_outcome_decides_where_missing_values_go_at_a_fixed_split():
    X, given, y = simulate(400)
    X.loc[X["x1"] > 1, "x1"] = np.nan
    shifts = (9 * sign * X["x1"].isna() * (given == "drug") for sign in (-1, 1))
    first, second = (judge(tree(**BY_SIGN), X, given, y + shift).leaves for shift in shifts)
    assert first["rows"].equals(second["rows"])


def test_a_fitted_tree_is_judged_on_new_rows_and_warns_of_its_own():
    X, given, y = simulate(400)
    rewards = linear().fit_predict(X, given, y)
    fitted = tree().fit(X, rewards)
    new = simulate(400, seed=1)
    found = judge(fitted, *new, refit=False)
    assert found.tree is fitted
    assert found.leaves["rows"].sum() == 400
    assert "only if these rows did not suggest the splits" in found.verdict
    edited = fitted.edit(X, rewards, {0: ("x1", 0.5)})
    assert judge(edited, *new).leaves["rule"].tolist() == ["x1 < 0.5", "x1 >= 0.5"]
    for model, refit in (fitted, False), (edited, True):
        with pytest.warns(UserWarning, match="the table that this tree was fitted on"):
            judge(model, X, given, y, refit=refit)


def test_slopes_get_intervals_from_the_held_out_rows():
    X, given, y = simulate(1200)
    found = judge(tree(slopes=True, max_terms=1), X, given, y)
    (slope,), (row,) = found.tree.tree_.slopes, found.slopes.itertuples()
    held = (found.rewards["drug"] - found.rewards["none"]).iloc[found.held_out]
    line = stats.linregress(slope.steps(X["x1"].to_numpy()[found.held_out]), held)
    assert row.slope == pytest.approx(line.slope)
    assert row.high - row.slope == pytest.approx(1.96 * line.stderr, rel=0.2)
    assert "the effect changes by" in found.caption
    assert found.tree_p < 0.001


def test_copies_in_groups_and_rows_without_weight_add_nothing():
    X, given, y = simulate(300)
    once = judge(tree(**BY_SIGN), X, given, y)
    rows = np.arange(300).repeat(4)
    weight = 1.0 * (np.arange(1200) % 4 > 0)
    data = X.iloc[rows], given[rows], y[rows] + 50 * (weight == 0) * (given[rows] == "drug")
    often = judge(tree(**BY_SIGN), *data, groups=rows, sample_weight=weight)
    assert often.leaves["rows"].sum() == 900
    assert often.average == pytest.approx(once.average, abs=0.03)
    columns = ["effect", "low", "high"]
    np.testing.assert_allclose(often.leaves[columns], once.leaves[columns], atol=0.04)


def test_a_censored_outcome_counts_events_by_the_horizon():
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame({"x1": rng.normal(size=2000)}), np.tile(["drug", "none"], 1000)
    time, leaves = rng.exponential(np.where(arm == "drug", 2, 1)), rng.exponential(2, 2000)
    y = pd.DataFrame({"time": np.minimum(time, leaves), "event": time <= leaves})
    model = OptimalSurvivalTree(0, complexity=0, n_jobs=1)
    found = judge(
        tree(**BY_SIGN), X, arm, y, rewards=plain(horizon=1).set_params(outcome_model=model)
    )
    row = found.overall
    assert row["events_treated"] == (y["event"] & (y["time"] <= 1))[arm == "drug"].sum()
    assert row["low"] < np.exp(-0.5) - np.exp(-1) < row["high"]
    assert row["ratio_low"] < np.expm1(-0.5) / np.expm1(-1) < row["ratio_high"]
    assert "raises the chance of being free of the event at time 1" in found.verdict


def test_without_overlap_nothing_is_claimed():
    X, _, y = simulate(600)
    found = judge(tree(**BY_SIGN), X, np.where(X["x1"] > 0, "drug", "none"), y)
    assert found.leaves["effect"].isna().all()
    assert np.isnan(found.heterogeneity_p)
    assert "average effect of drug against none cannot be known" in found.verdict
    assert texts(found.plot()).count("not known") == 3
    plt.close("all")


@pytest.mark.parametrize("grouped", [False, True])
def test_the_tests_keep_their_size(grouped):
    rng, group, ones = np.random.default_rng(0), np.arange(240) // (1 + 5 * grouped), np.ones(240)
    scanned, compared = [], []
    for seed in range(400):
        X = rng.normal(size=(240, 2))[group]
        values = 3 + np.exp(X[:, 0] / 2) * rng.normal(size=240)[group] + rng.normal(size=240)
        compared.append(leaves_p(values, ones, group, np.digitize(X[:, 0], [-0.4, 0.4])))
        scanned += [scan_p(X, values, ones, group, seed)] if seed < 50 else []
    assert 0.015 < np.mean(np.less(compared, 0.05)) < 0.07
    assert stats.kstest(scanned, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    "shape", [lambda x: x[0] > 1, lambda x: x[0] * x[1] > 0, lambda x: x[0] ** 2]
)
def test_the_scan_finds_steps_products_and_bends(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    assert scan_p(X, shape(X.T) + rng.normal(size=600), np.ones(600), np.arange(600), 0) < 0.002


def three_arms(n=1500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x1": rng.normal(size=n), "site": rng.choice(["a", "b"], n)})
    given = np.where(rng.random(n) < expit(X["x1"]), rng.choice(["low", "high"], n), "none")
    effect = pd.Series(given).map({"none": 0, "low": 1, "high": 3})
    return X, given, X["x1"] + effect + rng.normal(size=n)


@pytest.mark.parametrize("kind", ["effects", "policy"])
def test_each_arm_is_compared_with_the_control_and_weighting_balances_them(kind):
    X, given, y = three_arms()
    if kind == "policy":
        found = evaluate(stump(costs={"high": 9}), X, given, y, control="none", test_size=0.5)
    else:
        found = judge(tree(treated="low"), X, given, y)
        assert found.average.estimate == found.arms.loc["low", "effect"]
        others = f"include {(given[found.held_out] == 'high').sum():,} rows of other arms"
        assert others in found.verdict
        assert others in found.caption
    assert found.arms["rows"].tolist() == [1500, 1500]
    for arm, truth in {"low": 1, "high": 3}.items():
        row, balance = found.arms.loc[arm], found.balance.loc[arm, "x1"]
        assert row["low"] < truth < row["high"] < row["unadjusted"]
        own, none = X["x1"][given == arm], X["x1"][given == "none"]
        smd = (own.mean() - none.mean()) / np.sqrt((own.var() + none.var()) / 2)
        assert balance["smd_before"] == pytest.approx(smd)
        assert abs(balance["smd_after"]) < 0.15 < 0.7 < smd
    assert {"low", "high"} <= set(texts(found.plot_arms()))
    assert {"x1", "site = a", "site = b"} - {*texts(found.plot_balance())} == {"site = a"}
    plt.close("all")


def test_a_hidden_confounder_bounds_an_effect_of_either_sign():
    X, given, y = three_arms()
    up, down = (judge(tree(treated="low"), X, given, sign * y) for sign in (1, -1))
    pd.testing.assert_frame_equal(up.tipping_points, down.tipping_points)
    assert up.sensitivity["bound"][0] == pytest.approx(up.average.estimate)
    assert "To erase the average effect" in down.verdict
    assert "Size of the average effect" in texts(up.plot_sensitivity())
    plt.close("all")


def test_rows_with_little_overlap_count_for_less_in_the_choice_of_splits():
    X, given, y = simulate(2000, slope=0.5)
    given = np.where(np.random.default_rng(1).random(2000) < expit(2 * X["x0"]), "drug", "none")
    weights = []

    class Watched(OptimalEffectTree):
        def _task(self, outcome):
            weights.append((task := super()._task(outcome)).weight)
            return task

    found = judge(Watched(**tree().get_params()), X, given, y)
    chose = X["x0"].drop(found.held_out)
    assert stats.spearmanr(weights[0], chose.abs())[0] < -0.9
    assert np.ptp(weights[-1]) == 0  # the leaves are plain means
    assert "weighted" not in found.tree.export_text()


def test_no_table_holds_a_rare_level():
    X, given, y = simulate(300)
    X["name"] = [f"secret {k}" if k < 30 else "common" for k in range(300)]
    assert "secret" not in judge(tree(), X, given, y).balance.to_csv()


@pytest.mark.parametrize("options", [{}, {"scale": "ratio", "better": "lower"}, {"width": 6}])
def test_the_forest_plot_draws_the_table_and_no_text_collides(by_age, options):
    found = by_age[0]
    names = {"age": "Age in whole years on the day of the first visit $x$"}
    ax = found.plot(feature_names=names, class_names={"none": "usual care"}, **options)
    columns = ["ratio_low", "ratio_high"] if "scale" in options else ["low", "high"]
    drawn = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(drawn, found.leaves[columns])
    assert ax.figure.get_figwidth() == pytest.approx(options.get("width", 7.1))
    leaf = found.leaves.iloc[0]
    assert f"{leaf['events_treated']}/{leaf['rows_treated']}" in texts(ax)
    assert ("← Favours drug" in texts(ax)) == ("better" in options)
    assert 3 <= sum(ax.viewLim.containsx(tick) for tick in ax.get_xticks()) <= 6
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(ax.figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    assert min(text.get_fontsize() for text in ax.texts) >= 7
    plt.close("all")


def test_a_grid_search_chooses_within_the_training_part():
    search = GridSearchCV(tree(), {"max_depth": [0, 1]}, cv=2)
    assert judge(search, *simulate(600)).tree.n_splits_ == 1


def test_bad_requests_are_named(by_age):
    data = simulate(200)
    for options, fault in [
        ({"counts": 2}, "takes no counts"),
        ({"test_size": None}, "test_size"),
        ({"refit": False}, "not fitted"),
        ({"rewards": np.zeros((200, 2))}, "must be a RewardEstimator"),
    ]:
        with pytest.raises((ValueError, TypeError), match=fault):
            judge(tree(), *data, **options)
    with pytest.raises(TypeError, match="must be an OptimalEffectTree"):
        judge(stump(), *data)
    with pytest.raises(ValueError, match="which of 'drug', 'none' is the control"):
        judge(tree(control=None), *data)
    with pytest.raises(ValueError, match="scale='ratio' needs a risk"):
        judge(tree(), *data).plot(scale="ratio")
    for name in "scale", "better", "width":
        with pytest.raises((ValueError, TypeError), match=name):
            by_age[0].plot(**{name: "odds"})
