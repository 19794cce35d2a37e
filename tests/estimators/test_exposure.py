"""Totals over an exposure: the tree is that of the rates, weighted by their exposure."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from four_tasks import make
from sklearn.metrics import mean_poisson_deviance, r2_score
from sklearn.model_selection import KFold, cross_val_score

import annealtree
from annealtree import evaluate_tree, size_path, split_stability


def claims(n=600, seed=0):
    """Return policies whose exposure rises with a column that has no bearing on the rate."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(20, 80, n), "loyal": rng.random(n) < 0.5})
    years = pd.Series(rng.uniform(0.1, 1, n) * (1 + 9 * X["loyal"]), name="years")
    return X, pd.Series(rng.poisson(years * np.where(X["age"] < 40, 1, 0.3)), name="claims"), years


def stump(**params):
    return make("regression", **{"criterion": "poisson", "max_depth": 1} | params)


@pytest.mark.parametrize("criterion", ["poisson", "tweedie", "gamma"])
def test_the_tree_is_that_of_the_weighted_rates(criterion):
    X, y, years = claims()
    y, weight = y + (criterion == "gamma"), np.random.default_rng(1).uniform(1, 2, len(y))
    model = stump(criterion=criterion, max_depth=2).fit(X, y, weight, exposure=years)
    plain = stump(criterion=criterion, max_depth=2).fit(X, y / years, weight * years)
    assert model.predict(X) == pytest.approx(plain.predict(X))
    assert model.loss_ == pytest.approx(plain.loss_)


def test_every_output_gives_the_rate_and_what_it_rests_on(tmp_path):
    X, y, years = claims()
    assert "loyal" in stump().fit(X, y).export_text()
    stump().fit(X, y, exposure=years).save(tmp_path / "rates.json")
    model = annealtree.load(tmp_path / "rates.json")
    rules, leaf, text = model.export_rules(), model.apply(X), model.export_text()
    assert rules["total"].tolist() == pytest.approx(y.groupby(leaf).sum().tolist())
    assert rules["exposure"].tolist() == pytest.approx(years.groupby(leaf).sum().tolist())
    assert rules["prediction"].tolist() == pytest.approx(list(rules["total"] / rules["exposure"]))
    said = f"total {y[leaf == 1].sum()} in exposure {years[leaf == 1].sum():.0f}"
    assert "age" in text and said in text and said in model.export_html()
    assert "claims per unit of years" in text and "weighted" not in text
    drawn = " ".join(label.get_text() for label in model.plot().figure.axes[0].texts)
    assert said in drawn and "Boxes" not in drawn
    assert "rate for one unit of exposure" in model.export_python()


def test_the_interval_is_near_that_of_a_robust_poisson_regression():
    X, y, years = claims(3000)
    y = y * np.random.default_rng(1).poisson(2, len(y))  # more spread than Poisson's
    summary = stump(max_depth=0).fit(X, y, exposure=years).summary_
    peer = sm.GLM(y, np.ones(len(y)), sm.families.Poisson(), exposure=years).fit(cov_type="HC0")
    ends = np.exp(peer.conf_int().to_numpy()[0])
    assert np.ravel(summary.interval()) - summary.mean == pytest.approx(ends - summary.mean, 0.03)


def test_a_leaf_without_events_gets_the_interval_of_its_exposure():
    X, years = np.arange(200.0)[:, None], np.random.default_rng(0).uniform(1, 9, 200)
    y = 1.0 * (X[:, 0] >= 100)
    rules = stump().fit(X, y, exposure=years).export_rules()
    assert rules.loc[1, "mean_high"] == pytest.approx(1.96**2 / years[:100].sum(), 1e-3)


def test_rows_without_exposure_are_left_out_and_counts_repeat_rows():
    X, y, years = claims()
    y[:50], years[:50] = 0, 0.0
    counts = np.arange(len(y)) % 3
    rows = np.repeat(np.arange(len(y)), counts * (years > 0))
    model = stump().fit(X, y, counts=counts, exposure=years)
    repeated = stump().fit(X.iloc[rows], y[rows], exposure=years[rows])
    assert model.export_text() == repeated.export_text()
    model = stump().fit(*claims(seed=1)[:2], exposure=1)
    pd.testing.assert_frame_equal(
        evaluate_tree(model, X, y, counts=counts, exposure=years, refit=False).leaves,
        evaluate_tree(model, X.iloc[rows], y[rows], exposure=years[rows], refit=False).leaves,
    )


def test_what_takes_the_keywords_of_fit_takes_exposure():
    (X, y, years), (X2, y2, years2) = claims(), claims(seed=1)
    model = stump().fit(X, y, exposure=years)
    leaf = model.apply(X2)
    own = y2.groupby(leaf).sum() / years2.groupby(leaf).sum()
    assert model.refit(X2, y2, exposure=years2).predict(X2) == pytest.approx(own[leaf].to_numpy())
    pooled = model.edit(X2, y2, {0: None}, exposure=years2)
    assert pooled.predict(X2) == pytest.approx(y2.sum() / years2.sum())
    rates = y2 / years2, model.predict(X2)
    r2 = r2_score(*rates, sample_weight=years2)
    assert model.score(X2, y2, exposure=years2) == pytest.approx(r2)

    frozen = evaluate_tree(model, X2, y2, exposure=years2, refit=False)
    deviance = mean_poisson_deviance(*rates, sample_weight=years2)
    assert frozen.scores.loc["poisson_deviance", "estimate"] == pytest.approx(deviance)
    assert frozen.leaves["observed"].tolist() == pytest.approx(own.tolist())
    folds = evaluate_tree(stump(), X, y, exposure=years, rivals=["regression"], random_state=0)
    assert all("age" in tree.export_text() for tree in folds.trees)
    rival = folds.rivals["regression"].scores
    assert abs(rival.loc["observed_minus_expected", "estimate"]) < 0.02  # it predicts rates too
    assert "age" in size_path(stump(), X, y, exposure=years).trees[1].export_text()
    splits = split_stability(model, X, y, exposure=years, n_resamples=3, random_state=0)
    assert splits["similar"].tolist() == [1]


def test_routing_brings_exposure_to_fit_and_score():
    X, y, years = claims()
    expected = [
        stump().fit(X.iloc[a], y[a], exposure=years[a]).score(X.iloc[b], y[b], exposure=years[b])
        for a, b in KFold(2).split(X)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(stump(), X, y, cv=2, params={"exposure": years})
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, X, y: model.score(X, y),
        lambda model, X, y: model.refit(X, y),
        lambda model, X, y: model.edit(X, y, {}),
        lambda model, X, y: evaluate_tree(model, X, y, refit=False),
        lambda model, X, y: split_stability(model, X, y),
    ],
)
def test_totals_are_never_taken_for_rates(call):
    X, y, years = claims()
    with pytest.raises(ValueError, match="fitted with exposure"):
        call(stump().fit(X, y, exposure=years), X, y)


@pytest.mark.parametrize(
    ("criterion", "exposure", "message"),
    [
        ("poisson", [1, -1, 1], "exposure is negative at row 1"),
        ("poisson", [0, 1, 0], "exposure is 0 while y is not at row 2"),
        ("poisson", [1, np.nan, 1], "exposure is missing.* at row 1"),
        ("poisson", [1, 1], "exposure"),
        ("squared_error", [1, 1, 1], "exposure needs criterion="),
    ],
)
def test_a_wrong_exposure_is_refused(criterion, exposure, message):
    with pytest.raises(ValueError, match=message):
        stump(criterion=criterion).fit([[0], [1], [2]], [0, 1, 2], exposure=exposure)


def test_other_tasks_refuse_exposure_by_name():
    X, y, years = claims()
    with pytest.raises(ValueError, match="exposure is for a regression tree"):
        evaluate_tree(make("classification"), X, y > 0, exposure=years)
