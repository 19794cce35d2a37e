"""Censoring and entry that depend on the features, against a simulated truth."""

import warnings

import numpy as np
import pandas as pd
import pytest
from four_tasks import make

from annealtree import evaluate_tree
from annealtree.core.follow_up import FollowUp
from annealtree.learners.horizon import follow_until
from annealtree.tables.outcomes import read_follow_up
from benchmarks.censoring import HORIZON, RATES, SCENARIOS, simulate, with_rates


def classifier(**parameters):
    return make("classification", **{"horizon": HORIZON, "max_depth": 1} | parameters)


def cohort_of(X, y, horizon=HORIZON):
    rows, _ = read_follow_up(y, len(y), 1)
    return follow_until(horizon, X.to_numpy(float), np.zeros(X.shape[1], bool), rows, ones(y))


def ones(y):
    return np.ones(len(y))


def two_sites(short, n=600):
    """The sites have one risk, 39% by time 5. One stops its follow-up at `short`."""
    onset, site = np.random.default_rng(0).exponential(10, n), np.arange(n) % 2
    time = np.minimum(onset, np.where(site, short, 9))
    X = pd.DataFrame({"site": np.where(site, "new", "old")})
    return X, pd.DataFrame({"time": time, "event": time == onset})


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_weights_of_the_search_are_unbiased_in_every_group(scenario):
    X, y, risk = simulate(scenario, 20_000, 0)
    cohort = cohort_of(X, y)
    assert 1 in cohort.features
    for members in X.groupby(["marker", "useless"]).indices.values():
        share = np.average(cohort.rows.event[members], weights=cohort.known_weight[members])
        assert share == pytest.approx(risk[members].mean(), abs=0.025)
    np.testing.assert_allclose(cohort.known_weight_at(HORIZON), cohort.known_weight)


def test_weights_at_an_earlier_time_are_one_over_the_true_chance_of_staying():
    X, y, _ = simulate("dropout", 10_000, 0)
    weight, rate = cohort_of(X, y).known_weight_at(3), np.exp(1.2 * X["frailty"]) / 20
    rate[X["useless"] == 1] *= 2.5
    known = (y["event"] == 1) | (y["time"] >= 3)
    expected = known * np.exp(rate * np.minimum(y["time"], 3))
    np.testing.assert_array_equal(weight > 0, known)
    assert np.abs(np.log(weight[known] / expected[known])).mean() < 0.03


@pytest.mark.filterwarnings("ignore:Follow-up does not", "ignore:Some rows had under")
@pytest.mark.parametrize("scenario", list(RATES)[1:])
def test_both_models_correct_the_dropout_that_the_features_explain(scenario):
    """Plain curves are 2 to 6 points off. In two scenarios, one of the inner models is wrong."""
    (X, y, _), everyone = simulate(scenario, 20_000, 0), with_rates(scenario, 100_000, 1, False)
    truth = everyone.risk.mean()
    tree = make("survival", max_depth=0, cause=1).fit(X, y)
    assert tree.predict_cumulative_incidence(X[:1], times=HORIZON) == pytest.approx(
        truth, abs=0.012
    )
    assert "and the risks are corrected for that" in tree.export_text()
    model = classifier(max_depth=0, cause=1).fit(X, y)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(truth, abs=0.012)
    _, low, high = tree.summary_.risk(0, HORIZON)
    assert np.ptp(model.summary_.interval(), axis=0)[0, 1] == pytest.approx(high - low, rel=0.2)


def test_tied_times_are_corrected_as_by_standardising_over_the_kinds_of_row():
    rng = np.random.default_rng(0)
    frail = rng.integers(2, size=4000)
    onset, leaves = rng.geometric(np.where(frail, [[0.4], [0.4]], [[0.1], [0.05]]))
    y = pd.DataFrame({"time": np.minimum(onset, leaves), "event": onset <= leaves})
    whole, apart = (make("survival", max_depth=k).fit(frail[:, None], y) for k in (0, 1))
    found, expected = (
        tree.predict_survival_function(frail[:, None], times=[1, 2, 3, 4]).mean(axis=0)
        for tree in (whole, apart)
    )
    np.testing.assert_allclose(found, expected, atol=0.004)


@pytest.mark.filterwarnings("ignore:For .* rows", "ignore:Some rows", "ignore:These look like")
@pytest.mark.filterwarnings("ignore:Follow-up does not")
def test_evaluate_tree_observes_the_corrected_risks():
    X, y, _ = simulate("the fit leave", 3000, 0)
    tree, model = make("survival", max_depth=1).fit(X, y), classifier().fit(X, y)
    leaves = evaluate_tree(tree, X, y, refit=False, horizon=HORIZON).leaves
    rules = tree.export_rules(horizon=HORIZON)[["risk", "risk_low", "risk_high"]]
    np.testing.assert_allclose(leaves[["observed", "low", "high"]], rules, atol=0.006)
    leaves = evaluate_tree(model, X, y, refit=False).leaves
    rules = model.export_rules()[["share[True]", "share_low[True]", "share_high[True]"]]
    np.testing.assert_allclose(leaves[["observed", "low", "high"]], rules)


def entering_late(n_rows, dropout, last_entry, seed=0):
    """Half are frail at the origin. Each pair of parameters is for the robust and the frail."""
    rng = np.random.default_rng(seed)
    frail = rng.integers(2, size=n_rows)
    onset = rng.exponential(np.take([16, 2.5], frail))
    entry = rng.uniform(-1, np.take(last_entry, frail)).clip(0)
    time = np.minimum(onset, entry + rng.exponential(np.take(dropout, frail)))
    y = pd.DataFrame({"entry": entry, "time": time, "event": time == onset})
    risk = 1 - np.exp(-HORIZON / np.array([16, 2.5])).mean()
    return pd.DataFrame({"frail": frail})[onset > entry], y[onset > entry], risk


@pytest.mark.parametrize(
    ("dropout", "last_entry"), [((50, 2.5), (0.01, 0.01)), ((50, 2.5), (3, 3)), ((20, 20), (0, 4))]
)
def test_uneven_follow_up_is_corrected_under_delayed_entry_too(dropout, last_entry):
    X, y, risk = entering_late(20_000, dropout, last_entry)
    corrected = classifier(max_depth=0).fit(X, y).predict_proba(X[:1])[0, 1]
    assert corrected == pytest.approx(risk, abs=0.015)
    cohort = cohort_of(X, y)
    share = np.average(cohort.rows.event, weights=cohort.known_weight)
    assert share == pytest.approx(risk, abs=0.015)
    tree = make("survival", max_depth=0).fit(X, y)
    assert tree.predict_cumulative_incidence(X[:1], times=HORIZON) == pytest.approx(risk, abs=0.015)


def test_the_variance_allows_for_the_estimate_of_those_who_never_entered():
    cohorts = [cohort_of(*entering_late(800, (20, 20), (0, 4), seed)[:2]) for seed in range(200)]
    risk, rows, _ = np.transpose([one.risk(np.flatnonzero(one.weight)) for one in cohorts])
    assert np.mean(risk * (1 - risk) / rows) ** 0.5 == pytest.approx(risk.std(), rel=0.1)


def test_entry_that_is_alike_at_the_origin_changes_little():
    X, y, _ = entering_late(5000, (20, 20), (4, 4))
    trees = [make("survival", max_depth=0).fit(each, y) for each in (X, 0 * X)]
    risk, plain = (tree.summary_.risk(0, HORIZON)[0] for tree in trees)
    assert risk == pytest.approx(plain, abs=0.005)


@pytest.mark.filterwarnings("ignore:Some rows had under", "ignore:Follow-up does not")
def test_a_feature_that_rises_with_age_does_not_bend_a_curve_by_age():
    """Carried back to the age of 50, the old entrants' markers would raise the risk by far."""
    rng = np.random.default_rng(0)
    entry = rng.uniform(50, 85, 6000)
    X = pd.DataFrame({"marker": (entry - 50) / 10 + rng.normal(size=6000)})
    lives = rng.exponential(200 * np.exp(-0.7 * X["marker"]))
    y = pd.DataFrame({"entry": entry, "time": entry + np.minimum(lives, 5), "event": lives < 5})
    tree, plain = (make("survival", max_depth=0).fit(each, y) for each in (X, 0 * X))
    risk = plain.summary_.risk(0, 80)[0]
    assert tree.summary_.risk(0, 80)[0] == risk
    assert classifier(max_depth=0, horizon=80).fit(X, y).summary_.shares[0, 1] == pytest.approx(
        risk
    )
    assert "depends on 'marker'. The risks are not corrected" in tree.export_text()


def test_corrected_intervals_stay_near_the_risk_to_the_end_of_follow_up():
    for seed in range(5):
        X, y, _ = simulate("the frail leave", 1000, seed)
        summary = make("survival", max_depth=1).fit(X, y).summary_
        for node in range(3):
            curve = summary.curve(node)
            low, high = summary.band(node)
            assert (high - low)[curve.at_risk >= 10].max() < 0.55  # as for 10 rows


def test_the_first_entry_is_kept_by_a_classifier():
    X, y, _ = entering_late(400, (20, 20), (3, 3))
    X, y = X[y["time"] > 0.25], y[y["time"] > 0.25]
    late = classifier().fit(X, y.assign(entry=y["entry"].clip(0.25)))
    assert late._fitted.first_entry == 0.25
    assert classifier().fit(X, y.drop(columns="entry"))._fitted.first_entry == 0


def test_follow_up_that_says_nothing_of_the_risk_changes_little():
    X, y, _ = simulate("site", 3000, 0)
    trees = [make("survival", max_depth=1).fit(each, y) for each in (X, X[["marker"]])]
    risks, plain = (tree.export_rules(horizon=HORIZON)["risk"] for tree in trees)
    np.testing.assert_allclose(risks, plain, atol=0.01)  # the standard error is 0.014


def test_a_site_that_never_reaches_the_horizon_is_named_and_its_risk_extrapolated():
    X, y = two_sites(short=2)
    with pytest.warns(UserWarning, match=r"300 rows \(site is new\)"):
        model = classifier().fit(X, y)
    assert model.n_splits_ == 0
    low, high = (end[0, 1] for end in model.summary_.interval())
    assert low < 1 - np.exp(-0.5) < high
    assert high - low > 2 * 1.96 * (0.39 * 0.61 / 600) ** 0.5  # as if all had been followed


def test_only_the_feature_that_marks_the_unfollowed_rows_describes_them():
    X, y, _ = simulate("dropout", 1500, 0)
    X["year"] = 2000 + np.arange(1500) % 10
    y[(X["year"] > 2007) & (y["time"] > 3)] = 3, 0
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        text = classifier().fit(X, y).export_text()
    assert "'frailty'" in text
    assert "300 rows (year is 2008 to 2009)" in text


def test_a_site_that_enters_too_late_has_no_silent_curve():
    X, y = two_sites(short=9)
    y["entry"] = np.where(X["site"] == "new", 4, 0)
    X, y = X[y["time"] > y["entry"]], y[y["time"] > y["entry"]]
    with pytest.warns(UserWarning, match="few rows or none have entered"):
        make("survival", max_depth=1).fit(X, y)
    with pytest.warns(UserWarning, match="does not cover the time .*site is new"):
        assert classifier().fit(X, y).n_splits_ == 0


@pytest.mark.filterwarnings("ignore:Column 'useless' was fitted on")
def test_the_score_weights_by_the_follow_up_of_sites_that_the_fit_never_saw():
    X, y, risk = simulate("site", 6000, 0)
    X["useless"] = np.where(X["useless"], "b", "a")
    model = classifier().fit(X, y)
    X["useless"] += "2"
    expected = np.where(model.predict(X), risk, 1 - risk).mean()
    assert model.score(X, y) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    "parameters",
    [
        {"search": "exact", "complexity": 0.01},
        {"search": "anneal", "criterion": "auc"},
        {"criterion": "entropy"},
    ],
)
def test_a_leafs_risk_is_the_same_whatever_found_it(parameters):
    X, y, _ = simulate("causes", 600, 0)
    expected = classifier(cause=1).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        classifier(cause=1, **parameters).fit(X, y).predict_proba(X), expected
    )


def test_class_weights_multiply_the_odds_and_shrinkage_pulls_toward_all_rows():
    X, y, _ = simulate("site", 600, 0)
    plain = classifier().fit(X, y)
    risk = plain.predict_proba(X)[:, 1]
    weighted = classifier(class_weight={True: 3, False: 1}).fit(X, y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(weighted / (1 - weighted), 3 * risk / (1 - risk))
    shrunk = classifier(shrinkage=1e9).fit(X, y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(shrunk, plain.summary_.shares[0, 1], atol=1e-6)


def test_copies_of_a_patient_add_nothing_to_a_clustered_risk():
    _, y = two_sites(short=6, n=100)
    twice = FollowUp.right_censored(*(np.tile(y[name], 2) for name in ("time", "event")))
    cohort = follow_until(7.0, np.zeros((200, 1)), np.zeros(1, bool), twice, np.ones(200))
    once, clustered = cohort.risk(np.arange(100)), cohort.risk(np.arange(200), np.arange(200) % 100)
    assert clustered.rows == pytest.approx(once.rows)
    assert cohort.risk(np.arange(200)).rows == pytest.approx(2 * once.rows)
