"""The leaves' intervals under weights and groups, against statsmodels and exact arguments."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from four_tasks import make, noisy_outcome
from scipy import stats
from scipy.special import expit, logit

from annealtree import OptimalRuleList, evaluate_tree, load
from annealtree.core.intervals import Sample


def one_leaf(task, y, weight=None, groups=None, **parameters):
    model = make(task, max_depth=0, **parameters)
    return model.fit(np.zeros((len(y), 1)), y, weight, groups=groups)


def ends(model, node=0):
    return [np.ravel(end[node])[-1] for end in model.summary_.interval()]


def wilson(events, rows):
    return np.array(stats.binomtest(events, rows).proportion_ci(method="wilson"))


def test_five_rows_of_one_patient_count_as_one():
    patient = np.arange(100).repeat(5)
    model = one_leaf("classification", patient < 40, groups=patient)
    assert ends(model) == pytest.approx(wilson(40, 100))
    assert "500 rows; share of True: 40.0% (30.9% to 49.8%)" in model.export_text()
    rules = OptimalRuleList(complexity=0.1).fit(np.zeros((500, 1)), patient < 40, groups=patient)
    assert ends(rules) == pytest.approx(wilson(40, 100))


@pytest.mark.parametrize(
    ("task", "parameters"),
    [("regression", {}), ("regression", {"criterion": "poisson"}), ("policy", {})],
)
def test_copies_within_groups_add_nothing_to_a_mean(task, parameters, tmp_path):
    rng, patient = np.random.default_rng(0), np.arange(30).repeat(4)
    y = np.abs(np.asarray(noisy_outcome(task, np.zeros(30), rng)))
    model = one_leaf(task, y[patient], groups=patient, **parameters)
    model.save(tmp_path / "model.json")
    for each in model, load(tmp_path / "model.json"):
        assert ends(each) == pytest.approx(ends(one_leaf(task, y, **parameters)))


def test_rows_that_tuning_takes_for_copies_count_as_one_unless_their_outcomes_differ():
    X, y = np.random.default_rng(0).normal(size=(100, 3)).repeat(5, axis=0), np.arange(500) < 200
    model = make("classification", max_depth=0, complexity="auto")
    assert ends(model.fit(X, y)) == pytest.approx(wilson(40, 100))
    assert ends(model.fit(X, y, counts=np.ones(500))) == pytest.approx(wilson(200, 500))
    assert ends(model.fit(X, np.arange(500) % 5 < 2)) == pytest.approx(wilson(200, 500))


@pytest.mark.parametrize("factor", [8, 0.1])
@pytest.mark.parametrize("n_events", [0, 10, 150, 500])
def test_class_weights_multiply_the_odds_at_both_ends(factor, n_events):
    X = np.repeat([0, 1], 500)[:, None]
    y = np.append(np.arange(500) < n_events, np.arange(500) < 250)
    model = make("classification", max_depth=1, class_weight={True: factor, False: 1}).fit(X, y)
    expected = expit(logit(wilson(n_events, 500)) + np.log(factor))
    assert ends(model, 1) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_errors_agree_with_statsmodels_sandwich(seed):
    rng, group = np.random.default_rng(seed), np.arange(2000) // 4
    y = rng.normal(size=500)[group] + rng.normal(size=2000)
    weight = rng.uniform(1, 3, 2000) * np.where(y > 1, 4, 1)

    def sandwich(values):
        options = {"groups": group, "use_correction": False}
        fitted = sm.WLS(values, np.ones(2000), weight).fit(cov_type="cluster", cov_kwds=options)
        return fitted.conf_int()[0], fitted.bse[0]

    sample = Sample(weight, group)
    assert sample.variance(sample.share * (y - sample.share @ y)) == pytest.approx(
        sandwich(y)[1] ** 2
    )
    for task, values in ("regression", y), ("classification", 1 * (y > 1)):
        expected, error = sandwich(values)
        found = ends(one_leaf(task, values, weight, group))
        assert found == pytest.approx(expected, abs=0.05 * error)


def test_few_groups_give_students_interval_of_their_means():
    rng, site = np.random.default_rng(0), np.arange(4).repeat(50)
    y = rng.normal(size=4)[site] + rng.normal(size=200)
    expected = stats.ttest_1samp(pd.Series(y).groupby(site).mean(), 0).confidence_interval()
    assert ends(one_leaf("regression", y, groups=site)) == pytest.approx(tuple(expected))


def test_one_group_says_next_to_nothing():
    y, site = np.arange(100) % 2, np.zeros(100)
    assert np.isnan(ends(one_leaf("regression", y, groups=site))).all()
    low, high = ends(one_leaf("classification", y, groups=site))
    assert low < 0.06 and high > 0.94


def test_groups_that_agree_by_chance_are_no_surer_than_rows():
    model = one_leaf("classification", np.arange(100) % 2, groups=np.arange(100) // 50)
    assert ends(model) == pytest.approx(wilson(50, 100))


def test_a_rate_without_events_has_poissons_score_interval():
    X, y = np.repeat([0, 1], 200)[:, None], np.arange(400) >= 390
    rules = make("regression", max_depth=1, criterion="poisson").fit(X, 1 * y).export_rules()
    z = stats.norm.ppf(0.975)
    assert rules["mean_low"].iloc[0] == 0
    assert rules["mean_high"].iloc[0] == pytest.approx(z**2 / 200)
    score = (10 + z**2 / 2 + np.array([-z, z]) * (10 + z**2 / 4) ** 0.5) / 200
    assert rules[["mean_low", "mean_high"]].iloc[1].tolist() == pytest.approx(score, rel=0.02)


@pytest.mark.filterwarnings("ignore:These look like the rows")
@pytest.mark.parametrize("kind", ["classification", "regression", "poisson"])
def test_evaluate_tree_gives_the_same_intervals(kind):
    rng, group = np.random.default_rng(1), np.arange(300) // 3
    X, weight = rng.normal(size=(300, 2)), rng.lognormal(size=300)
    y = rng.poisson(np.exp(2 * X[:, 0] - 2))
    model = make("regression", criterion="poisson") if kind == "poisson" else make(kind)
    y = y > 0 if kind == "classification" else y
    model.set_params(max_depth=2, min_samples_leaf=20).fit(X, y, weight, groups=group)
    leaves = evaluate_tree(model, X, y, refit=False, groups=group, sample_weight=weight).leaves
    for node, row in leaves.iterrows():
        assert [row.low, row.high] == pytest.approx(ends(model, node))
