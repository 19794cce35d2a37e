"""What a tree with slopes predicts, against plain sums and simulated truths."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from planted_slopes import adopted, sloped_model

from annealtree import evaluate_tree, split_stability
from annealtree.core.slopes import Slope
from annealtree.core.tree import Tree

TIMES = [0.25, 0.5, 1.0]
# A split at group < 0.5, and a hazard or odds that doubles for each 1 of x.
TREE = Tree(
    np.array([1, -1, -1]),
    np.array([2, -1, -1]),
    np.array([0.5, np.nan, np.nan]),
    ((), (), ()),
    *np.zeros((2, 3), dtype=bool),
    slopes=(Slope(0, 0, "linear", 2.0, 0.0, 1.0, -2.0, 2.0),),
    link="log",
)
RATIOS = [[1.0], [0.5], [1.5]]


def cohort(n, entry=False, causes=False):
    """Return rows that follow `TREE`, and their hazard ratios: with causes, Fine and Gray's."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-2, 2, n), "group": rng.integers(2, size=n)})
    ratio = (0.5 + X["group"].to_numpy()) * 2 ** X["x"].to_numpy()
    hazard = rng.exponential(size=n) / ratio
    time, kind = hazard, np.ones(n, dtype=int)
    if causes:  # the baseline is 1 - exp(-t), and the rest end by the other cause
        own = hazard < 1
        time = np.where(own, -np.log1p(-hazard * own), rng.exponential(size=n))
        kind = 2 - own
    start = rng.uniform(0, 0.5, n) * (rng.random(n) < 0.5) * entry
    end = start + rng.exponential(3, n)
    y = pd.DataFrame({"time": np.minimum(time, end), "event": kind * (time <= end)})
    seen = time > start
    return X[seen], (y.assign(entry=start) if entry else y)[seen], ratio[seen]


@pytest.mark.parametrize("entry", [False, True])
def test_the_baseline_is_breslows(entry):
    X, y, ratio = cohort(150, entry)
    y = y.assign(time=np.ceil(10 * y["time"]) / 10)  # ties
    weight = np.random.default_rng(1).uniform(0.5, 2, len(X))
    model = adopted(make("survival"), X, y, TREE, RATIOS, sample_weight=weight)
    jumps = [
        (weight * y["event"])[y["time"] == t].sum()
        / (weight * ratio)[(y["time"] >= t) & (y.get("entry", 0) < t)].sum()
        for t in np.unique(y["time"])
    ]
    hazard, times = np.outer(ratio, np.cumsum(jumps)), np.unique(y["time"])
    np.testing.assert_allclose(model.predict(X), ratio)
    np.testing.assert_allclose(model.predict_cumulative_hazard_function(X, times=times), hazard)
    np.testing.assert_allclose(model.predict_survival_function(X, times=times), np.exp(-hazard))
    risk = model.predict_cumulative_incidence(X, times=times)
    np.testing.assert_allclose(risk, 1 - np.exp(-hazard))
    function = pickle.loads(pickle.dumps(model.predict_cumulative_incidence(X)[7]))
    np.testing.assert_allclose(function(times), risk[7])
    np.testing.assert_array_equal(function.y, model.predict_cumulative_incidence(X, True)[7])


@pytest.mark.parametrize("entry", [False, True])
def test_with_causes_the_incidence_is_fine_and_grays_and_the_chances_add_up(entry):
    X, y, ratio = cohort(6000, entry, causes=True)
    model = adopted(
        make("survival", cause=1, shrinkage="auto", search="anneal"), X, y, TREE, RATIOS
    )
    X, ratio = X[:300], ratio[:300]
    truth = 1 - np.exp(np.outer(ratio, np.expm1(-np.array(TIMES))))
    np.testing.assert_allclose(
        model.predict_cumulative_incidence(X, times=TIMES), truth, atol=0.035
    )
    others = np.outer(np.exp(-ratio), -np.expm1(-np.array(TIMES)))
    error = model.predict_survival_function(X, times=TIMES) - (1 - truth - others)
    assert np.abs(pd.DataFrame(error).groupby(model.apply(X)).mean()).max(axis=None) < 0.025
    free = model.predict_survival_function(X, True)
    assert (np.diff(free) <= 0).all()
    assert (free + model.predict_cumulative_incidence(X, True) <= 1 + 1e-12).all()


def frail_leave(n):
    """Return rows whose frailty, which `TREE` lacks, brings both the event and dropout."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-2, 2, n), "group": rng.integers(2, size=n)})
    X["frail"] = rng.integers(2, size=n)
    rate = (0.5 + X["group"]) * 2 ** X["x"] * np.where(X["frail"], 1.2, 0.15)
    time, end = rng.exponential(1 / rate), rng.exponential(np.where(X["frail"], 0.6, 10))
    y = pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})
    return X, y, (time <= 1).mean()


def test_the_baseline_is_corrected_for_dropout_on_a_feature_that_the_tree_lacks():
    X, y, truth = frail_leave(5000)
    risk = adopted(make("survival"), X, y, TREE, RATIOS).predict_cumulative_incidence(X, times=[1])
    blind = adopted(make("survival"), X[["x", "group"]], y, TREE, RATIOS)
    assert risk.mean() == pytest.approx(truth, abs=0.015)
    assert blind.predict_cumulative_incidence(X, times=[1]).mean() < truth - 0.04


@pytest.mark.filterwarnings("ignore:Some rows had under")
@pytest.mark.parametrize("class_weight", [None, {True: 3}])
def test_a_horizons_chances_average_to_each_leafs_own_risk(class_weight):
    X, y, _ = frail_leave(1500)
    parameters = {"horizon": 1, "slopes": True, "max_terms": 2, "class_weight": class_weight}
    model = make("classification", **parameters).fit(X, y)
    assert "x" in model.slopes_["feature"].tolist()
    factors = [1, 3 if class_weight else 1]
    chances, shares = model.predict_proba(X) / factors, model.summary_.shares / factors
    means = pd.Series(chances[:, 1] / chances.sum(axis=1)).groupby(model.apply(X)).mean()
    np.testing.assert_allclose(means, (shares[:, 1] / shares.sum(axis=1))[means.index], atol=1e-3)


def test_coarse_times_keep_the_risks_at_their_multiples():
    X, y, _ = cohort(300, entry=True, causes=True)
    model = adopted(make("survival", cause=1), X, y, TREE, RATIOS)
    shared = pickle.loads(pickle.dumps(model.coarsen_times(0.25)))
    assert len(shared.summary_.baseline) == len(shared.unique_times_) < 30
    for method in "predict_cumulative_incidence", "predict_survival_function":
        np.testing.assert_allclose(*(getattr(m, method)(X, times=TIMES) for m in (shared, model)))


def test_long_curves_keep_their_baseline_beside_the_life_table():
    X, y, _ = cohort(6000)
    model = adopted(make("survival"), X, y, TREE, RATIOS)
    assert "life_table" in model.summary_.to_saved()
    both = model, pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(*(m.predict_survival_function(X[:5], True) for m in both))


def test_monotone_risks_keep_their_order_at_every_time():
    X, y, _ = cohort(400)
    signs = {"x": 1, "group": 1}
    model = make("survival", "anneal", slopes=True, max_terms=4, monotonic_cst=signs).fit(X, y)
    assert model.tree_.slopes
    grid = pd.MultiIndex.from_product([np.linspace(-3, 3, 20), [0, 1]], names=list(X)).to_frame()
    risks = model.predict_cumulative_incidence(grid, True).reshape(20, 2, -1)
    assert min(np.diff(risks, axis=0).min(), np.diff(risks, axis=1).min()) > -1e-12


@pytest.mark.parametrize("costs", [[[0, 1], [1, 0]], [[0, 4], [1, 0]], [[1, 9], [3, 2]]])
def test_each_row_gets_its_own_cheapest_class(costs):
    model, X, _ = sloped_model("classification", n_slopes=12, misclassification_costs=costs)
    chances = model.predict_proba(X)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    cheapest = model.classes_[(chances @ costs).argmin(axis=1)]
    np.testing.assert_array_equal(model.predict(X), cheapest)
    assert pd.Series(cheapest).groupby(model.apply(X)).nunique().max() == 2


def test_a_certain_leaf_stays_certain():
    X, y, _ = cohort(50)
    estimates = [[0.5, 0.5], [1, 0], [0, 1]]
    model = adopted(make("classification"), X, y["event"], replace(TREE, link="logit"), estimates)
    np.testing.assert_array_equal(model.predict_proba(X)[:, 1], X["group"])
    np.testing.assert_array_equal(model.predict(X), X["group"])
    assert "infinite" in model.explain_row({"x": 1, "group": 1})


def test_predict_needs_and_checks_a_slopes_column_and_no_other():
    X, y, ratio = cohort(100)
    model = adopted(make("survival"), X.assign(other=1.5), y, TREE, RATIOS)
    np.testing.assert_allclose(model.predict(X), ratio)
    with pytest.raises(ValueError, match="Missing: 'x'"):
        model.predict(X[["group"]])
    with pytest.warns(UserWarning, match="'x' seems to be on another scale"):
        model.predict(X.assign(x=100 * X["x"]))
    with pytest.warns(UserWarning, match="'x' is missing in"):
        np.testing.assert_allclose(model.predict(X.assign(x=np.nan)), 0.5 + X["group"])


@pytest.mark.parametrize("seed", range(5))
def test_a_slopes_range_is_nobodys_exact_extreme(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(60, 12, 60).round(), "kg": rng.normal(80, 9, 60).round(1)})
    X["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=60), "D")
    y = sum((X[name] - X[name].mean()) / X[name].std() for name in X)
    slopes = make("regression", slopes=True, max_terms=3).fit(X, y).slopes_
    assert set(slopes["feature"]) == set(X)
    for slope in slopes.itertuples():
        assert X[slope.feature].min() < slope.low < slope.high < X[slope.feature].max()


@pytest.mark.parametrize("first", [0, 30, 1990])
def test_an_end_that_many_rows_share_stays_as_round_as_it_is(first):
    X = pd.DataFrame({"x": first + np.arange(2000) % 51})
    slopes = make("regression", slopes=True, max_terms=1).fit(X, 2.0 * X["x"]).slopes_
    assert slopes[["low", "high"]].to_numpy().tolist() == [[first, first + 50]]


def test_a_true_slope_is_stable_and_one_on_noise_is_not():
    X, _, ratio = cohort(400)
    rng = np.random.default_rng(2)
    X["noise"], y = rng.normal(size=400), np.log2(ratio) + rng.normal(size=400) / 2
    model = make("regression", slopes=True, max_terms=3, complexity=0.01)
    slopes = (TREE.slopes[0]._replace(change=1.0), Slope(2, 2, "linear", 0.1, 0.0, 1.0, -2.0, 2.0))
    model = adopted(model, X, y, replace(TREE, slopes=slopes, link="identity"), RATIOS)
    table = split_stability(model, X, y, n_resamples=5, random_state=0)
    assert table.index.tolist() == [0, 0, 2]
    assert table["split"].iloc[0] == "prediction + 1 for each 1 of x above 0 (within -2 to 2)"
    assert table["same_feature"].iloc[[0, 2]].tolist() == [1, 0]
    ends = [float(end.replace(" ", "")) for end in table["slopes"].iloc[0].strip("()").split("to")]
    assert ends == pytest.approx([1] * len(ends), abs=0.1)


def test_evaluate_tree_takes_slopes_where_no_class_is_positive():
    model, X, y = sloped_model("classification", y=np.resize(["a", "b"], 300))
    with pytest.warns(UserWarning, match="."):
        assert len(evaluate_tree(model, X, y, refit=False).leaves) == 4
