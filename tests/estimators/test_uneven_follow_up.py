"""Censoring and entry that depend on the features, against a simulated truth."""

import warnings

import numpy as np
import pandas as pd
import pytest
from four_tasks import make

from annealtree.core.follow_up import FollowUp
from annealtree.learners.horizon import follow_until
from annealtree.tables.outcomes import read_follow_up
from benchmarks.censoring import HORIZON, SCENARIOS, simulate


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


def test_dropout_of_the_frail_is_corrected_by_the_classifier_and_named_by_the_tree():
    X, y, risk = simulate("dropout", 10_000, 0)
    marked = X["marker"] == 1
    corrected = classifier().fit(X, y).predict_proba(X[marked])[0, 1]
    assert corrected == pytest.approx(risk[marked].mean(), abs=0.012)
    with pytest.warns(UserWarning, match="Censoring depends on .*'frailty'.* biases the curve"):
        tree = make("survival", max_depth=1).fit(X, y)
    assert tree.predict_cumulative_incidence(X[marked], times=HORIZON)[0, 0] < corrected - 0.02
    assert "biases" in tree.export_text()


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
def test_uneven_follow_up_is_corrected_and_named_under_delayed_entry_too(dropout, last_entry):
    X, y, risk = entering_late(20_000, dropout, last_entry)
    corrected = classifier(max_depth=0).fit(X, y).predict_proba(X[:1])[0, 1]
    assert corrected == pytest.approx(risk, abs=0.015)
    cohort = cohort_of(X, y)
    share = np.average(cohort.rows.event, weights=cohort.known_weight)
    assert share == pytest.approx(risk, abs=0.015)
    with pytest.warns(UserWarning, match="Entry or censoring depends on 'frail'"):
        tree = make("survival", max_depth=0).fit(X, y)
    assert tree.predict_cumulative_incidence(X[:1], times=HORIZON)[0, 0] < risk - 0.03
    assert "biases" not in make("survival", max_depth=1).fit(X, y).export_text()


def test_the_variance_allows_for_the_estimate_of_those_who_never_entered():
    cohorts = [cohort_of(*entering_late(800, (20, 20), (0, 4), seed)[:2]) for seed in range(200)]
    risk, variance, _ = np.transpose([one.risk(np.flatnonzero(one.weight)) for one in cohorts])
    assert variance.mean() ** 0.5 == pytest.approx(risk.std(), rel=0.1)


def test_entry_that_is_alike_at_the_origin_draws_no_remark():
    X, y, _ = entering_late(5000, (20, 20), (4, 4))
    assert "biases" not in make("survival", max_depth=0).fit(X, y).export_text()


def test_the_first_entry_is_kept_by_a_classifier():
    X, y, _ = entering_late(400, (20, 20), (3, 3))
    X, y = X[y["time"] > 0.25], y[y["time"] > 0.25]
    late = classifier().fit(X, y.assign(entry=y["entry"].clip(0.25)))
    assert late._fitted.first_entry == 0.25
    assert classifier().fit(X, y.drop(columns="entry"))._fitted.first_entry == 0


def test_follow_up_that_says_nothing_of_the_risk_draws_no_remark():
    X, y, _ = simulate("site", 3000, 0)
    assert "biases" not in make("survival", max_depth=1).fit(X, y).export_text()


def test_a_site_that_never_reaches_the_horizon_is_left_out_by_name():
    X, y = two_sites(short=2)
    with pytest.warns(UserWarning, match=r"300 rows \(site is new\)"):
        model = classifier().fit(X, y)
    old = y[X["site"] == "old"]
    assert model.n_splits_ == 0
    assert model.predict_proba(X)[1, 1] == pytest.approx((old["time"] <= HORIZON).mean())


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
    assert clustered.variance == pytest.approx(once.variance)
    assert cohort.risk(np.arange(200)).variance == pytest.approx(once.variance / 2)
