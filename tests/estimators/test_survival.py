import tracemalloc

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_search, make, noisy_outcome
from sksurv import metrics
from sksurv.nonparametric import kaplan_meier_estimator, nelson_aalen_estimator
from sksurv.util import Surv

from annealtree import AnnealSearch, OptimalSurvivalTree
from annealtree.study.datasets import load_support2

X4 = np.zeros((4, 1))


def times(time, event):
    return pd.DataFrame({"time": time, "event": event})


def cohort():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, Surv.from_dataframe("event", "time", noisy_outcome("survival", X[:, 0], rng))


def test_weighted_curves_are_those_of_repeated_rows():
    model = make("survival").fit(X4, times([1, 2, 3, 4], [1, 1, 0, 1]), [2, 0, 1, 1])
    assert model.predict_survival_function(X4)[0](3) == pytest.approx(0.5)


def test_the_curve_holds_from_time_zero_and_past_the_last_row():
    model = make("survival").fit(X4, times([0, 2, 4, 6], [1, 1, 0, 0]))
    asked, expected = [0, 1, 5, 100], [0.75, 0.75, 0.5, 0.5]
    np.testing.assert_allclose(model.predict_survival_function(X4)[0](asked), expected)
    np.testing.assert_allclose(model.predict_survival_function(X4, times=asked), [expected] * 4)
    with pytest.raises(ValueError, match="0 or more"):
        model.predict_survival_function(X4, times=[-1])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (times([1, -2, 3, 4], 1), "negative at row 1"),
        (times([1, 2, 3, 4], 0), "no event"),
        (times([1, 2, 3, 4], [1, 2, 2, 1]), "neither 0 nor 1 at row 1"),
        (times([1, 2, 3, 4], ["dead"] * 4), "must be numbers"),
        (times(pd.to_timedelta([1, 2, 3, 4], unit="D"), 1), "such as days"),
        (pd.DataFrame({"days": [1, 2, 3, 4], "died": 1}), "but it has 'days', 'died'"),
        (np.ones((4, 2)), "'time' and 'event'"),
    ],
)
def test_impossible_outcomes_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        make("survival").fit(X4, y)


def test_every_form_of_the_outcome_gives_one_tree():
    X, y = cohort()
    renamed = Surv.from_arrays(y["event"], y["time"], "died", "days")
    forms = [renamed, pd.DataFrame(renamed)[["days", "died"]], times(y["time"], 1 * y["event"])]
    for form in forms:
        assert make("survival").fit(X, form).loss_ == make("survival").fit(X, y).loss_


def test_curves_and_scores_agree_with_scikit_survival():
    X, y = cohort()
    model = make("survival", max_depth=2, min_samples_leaf=15).fit(X, y)
    leaf, risk = model.apply(X), model.predict(X)
    survival = model.predict_survival_function(X)
    hazard = model.predict_cumulative_hazard_function(X)
    for row in np.unique(leaf, return_index=True)[1]:
        rows = y[leaf == leaf[row]]
        for ours, theirs in ((survival, kaplan_meier_estimator), (hazard, nelson_aalen_estimator)):
            at, expected = theirs(rows["event"], rows["time"])
            np.testing.assert_allclose(ours[row](at), expected, atol=1e-12)
    array = model.predict_survival_function(X, return_array=True)
    np.testing.assert_array_equal(array[7], survival[7](model.unique_times_))

    expected = metrics.concordance_index_censored(y["event"], y["time"], risk)[0]
    assert model.score(X, y) == pytest.approx(expected)
    assert expected > 0.65
    weight = np.arange(200) % 3
    repeated = model.score(X.repeat(weight, axis=0), y.repeat(weight))
    assert model.score(X, y, weight) == pytest.approx(repeated)

    at = [0.2, 0.5, 1.0]
    assert metrics.as_concordance_index_ipcw_scorer(model, tau=2).fit(X, y).score(X, y) > 0.65
    assert metrics.as_integrated_brier_score_scorer(model, at).fit(X, y).score(X, y) > -0.2
    early = y["time"] < 2
    assert metrics.cumulative_dynamic_auc(y, y[early], risk[early], at)[1] > 0.65


@each_search
def test_scores_stay_finite_for_early_events_and_leaves_without_any(search):
    X = np.array([[0], [0], [1], [1]])
    model = make("survival", search).fit(X, times([5, 6, 7, 8], [1, 1, 0, 0]))
    assert np.isfinite(np.log(model.predict(X))).all()
    assert model.score(X, times([1, 2, 3, 4], 1)) == pytest.approx(5 / 6)
    np.testing.assert_array_equal(model.predict_survival_function(X, times=1), 1)


def test_twenty_thousand_distinct_times_take_megabytes():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 1))
    y = times(rng.exponential(1 + X[:, 0]), 1)
    model = make("survival", max_depth=2).fit(X, y)
    tracemalloc.start()
    model.predict(X), model.predict_survival_function(X), model.score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_support2_as_it_comes():
    support = load_support2()
    X, y = support.X, support.y
    assert X.isna().any(axis=1).mean() > 0.9
    model = OptimalSurvivalTree(3, complexity=0.001, search=AnnealSearch(0.02), random_state=0)
    model.fit(X[::2], y[::2])
    assert model.summary_.rows[0] == 4553
    assert model.score(X[1::2], y[1::2]) > 0.62
