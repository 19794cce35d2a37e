"""A survival tree's predicted risks, its intervals under weights and groups, and coarse times."""

import copy
import json
import re
import sqlite3

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit, logit

from annealtree import evaluate_tree, load
from annealtree.explain.words import percent

TIMES = np.linspace(0, 6, 61)
pytestmark = pytest.mark.filterwarnings("ignore:In leaf", "ignore:No row reaches")
each_kind = pytest.mark.parametrize("kind", ["plain", "tied", "entry", "causes", "dropout"])


def cohort(kind="plain", n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    onset = rng.weibull(np.where(X["a"] > 0, 3, 0.8)) * np.exp(1 - X["b"] / 2)
    other = rng.exponential(4 if kind == "causes" else 1e9, n)
    leaves = rng.exponential(6 * np.exp(-X["b"] * (kind == "dropout")))
    time = np.minimum.reduce([onset, other, leaves])
    y = pd.DataFrame({"time": time, "event": (time == onset) + 2 * (time == other)})
    if kind == "tied":
        y["time"] = np.ceil(time)
    if kind == "entry":
        y["entry"] = np.minimum(rng.uniform(-0.5, 0.5, n).clip(0), time / 2)
        y[["entry", "time"]] += 0.0123
    return X, y


def steadied(X, y, **parameters):
    """Return a tree with small leaves. Its splits are greedy, so that the test is quick."""
    tree = make("survival", max_depth=3, min_samples_leaf=4, cause=1).fit(X, y)
    return tree.set_params(**{"search": "anneal"} | parameters).refit(X, y)


def risks(tree, X, times=TIMES):
    return tree.predict_cumulative_incidence(X, times=times)


@each_kind
@pytest.mark.parametrize("seed", range(2))
def test_curves_are_proper_and_survive_saving(kind, seed, tmp_path):
    X, y = cohort(kind, seed=seed)
    whole = steadied(X, y, shrinkage=[20, "auto"][seed])
    for tree in whole, whole.refit(X[X["a"] > 0], y[X["a"] > 0]):  # the second has empty leaves
        risk, free = risks(tree, X), tree.predict_survival_function(X, times=TIMES)
        for rising in risk, 1 - free, 1 - free - risk:
            assert (np.diff(rising, prepend=0, append=1) >= -1e-12).all()
        assert risk.max() < 1
        assert (np.diff(tree.predict_cumulative_hazard_function(X, times=TIMES)) >= 0).all()
        assert "all rows: " in (text := tree.export_text()) and "hazard ratio 1  [" in text
        tree.save(tmp_path / "tree.json")
        np.testing.assert_array_equal(risks(load(tmp_path / "tree.json"), X), risk)


def test_steadied_risks_do_better_on_new_rows():
    errors = np.zeros(2)
    X_new, _ = cohort(n=2000, seed=99)
    truth = stats.weibull_min.cdf(
        2, np.where(X_new["a"] > 0, 3, 0.8), 0, np.exp(1 - X_new["b"] / 2)
    )
    for seed in range(8):
        X, y = cohort(n=120, seed=seed)
        trees = steadied(X, y), steadied(X, y, shrinkage=0)
        errors += [np.mean((risks(tree, X_new, 2)[:, 0] - truth) ** 2) for tree in trees]
    assert errors[0] < 0.85 * errors[1]


def test_steadied_risks_follow_hazard_ratios_that_clearly_differ():
    reversed_pairs = np.zeros(2)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
        time, end = rng.exponential(np.exp(-X["a"] / 2)), rng.exponential(3, 150)
        y = pd.DataFrame({"time": np.minimum(time, end), "event": 1 * (time < end)})
        for k, tree in enumerate([steadied(X, y), steadied(X, y, shrinkage=0)]):
            leaves = X.iloc[np.unique(tree.apply(X), return_index=True)[1]]
            ratio, risk = tree.predict(leaves), risks(tree, leaves, [0.3, 0.6, 1.2])
            higher, lower = np.nonzero(ratio[:, None] > 1.5 * ratio)
            reversed_pairs[k] += (risk[higher] < risk[lower]).sum()
    assert reversed_pairs[0] == 0 < reversed_pairs[1]


def test_large_leaves_keep_their_own_curves_even_if_they_cross():
    X, y = cohort(n=6000)
    tree = make("survival", "anneal", max_depth=0).fit(X, y).edit(X, y, {0: ("a", 0)})
    for leaf in 1, 2:
        observed = tree.summary_.risk(leaf, TIMES)[0]
        np.testing.assert_allclose(tree.summary_.predicted_risk(leaf, TIMES), observed, atol=0.01)


@each_kind
@pytest.mark.parametrize("shrinkage", ["auto", 0])
def test_a_monotone_tree_keeps_its_order_at_every_time(kind, shrinkage):
    X, y = cohort(kind)
    tree = make("survival", "anneal", max_depth=0, cause=1, shrinkage=shrinkage).fit(X, y)
    free = tree.edit(X, y, {0: ("b", 0)}).edit(X, y, {1: ("a", 0), 2: ("a", 0.2)})
    tree = copy.copy(free).set_params(monotonic_cst={"a": -1, "b": 1}).refit(X, y)
    grid = pd.MultiIndex.from_product([np.linspace(-3, 3, 25)] * 2, names=["a", "b"]).to_frame()
    risk = tree.predict_cumulative_incidence(grid, return_array=True).reshape(25, 25, -1)
    assert (np.diff(risk, axis=0) <= 0).all() and (np.diff(risk, axis=1) >= 0).all()
    assert np.ptp(risk, axis=(0, 1)).max() > 0.2
    unconstrained = risks(free, grid).reshape(25, 25, -1)
    assert (np.diff(unconstrained, axis=0) > 0).any()


def test_the_root_of_a_taught_tree_has_a_ratio_of_one():
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    X, y = cohort()
    tree = make("survival", max_depth=2, shrinkage=300, teacher=CoxPHSurvivalAnalysis()).fit(X, y)
    assert tree.export_text().startswith("all rows: hazard ratio 1  [")


@pytest.mark.parametrize("kind", ["plain", "causes"])
def test_every_export_gives_the_predicted_risk_beside_the_observed_one(kind):
    X, y = cohort(kind)
    tree, name = steadied(X, y), "risk" if kind == "plain" else "incidence"
    rules, predicted = tree.export_rules(horizon=2), risks(tree, X, 2)[:, 0]
    np.testing.assert_array_equal(rules[f"predicted_{name}"][tree.apply(X)], predicted)
    own = steadied(X, y, shrinkage=0).export_rules(horizon=2)
    observed = [name, f"{name}_low", f"{name}_high"]
    assert rules[observed].equals(own[observed]) and own[name].equals(own[f"predicted_{name}"])

    exec(tree.export_python("probability", horizon=2), code := {})
    np.testing.assert_array_equal([code["predict"](row) for row in X.to_dict("records")], predicted)
    X.to_sql("t", database := sqlite3.connect(":memory:"))
    query = f"SELECT {tree.export_sql('sqlite', 'probability', horizon=2)} FROM t"
    np.testing.assert_allclose(np.ravel(database.execute(query).fetchall()), predicted, 1e-14)
    database.close()
    leaves = evaluate_tree(tree, *cohort(kind, seed=1), refit=False, horizon=2).leaves
    np.testing.assert_array_equal(leaves["predicted"], rules[f"predicted_{name}"])

    row = rules.loc[(rules[name] - rules[f"predicted_{name}"]).abs().idxmax()]
    said = f"{row[f'predicted_{name}']:.1%}"
    drawn = " ".join(text.get_text() for text in tree.plot(Figure().gca(), horizon=2).texts)
    legend = tree.plot_curves(Figure().gca(), horizon=2).get_legend().get_texts()
    for words in tree.export_text(horizon=2), drawn, " ".join(text.get_text() for text in legend):
        leaf = f"predicted {said} [a-z]+ by time 2[;,]? observed {percent(row[name])} "
        assert re.search(leaf, " ".join(words.split()))
    assert re.search(f'Predicted [^"]* by time 2"[^%]*{said}', tree.export_html(horizon=2))


def one_leaf(model, y, weight=None, groups=None, **parameters):
    X, parameters = np.zeros((len(y), 1)), {"max_depth": 0, "cause": 1} | parameters
    if model == "survival":
        return np.array(
            make(model, **parameters).fit(X, y, weight, groups=groups).summary_.risk(0, 2)
        )
    summary = (
        make("classification", horizon=2, **parameters).fit(X, y, weight, groups=groups).summary_
    )
    return np.array([part[0, 1] for part in (summary.shares, *summary.interval())])


each_model = pytest.mark.parametrize("model", ["survival", "horizon"])


@each_model
@pytest.mark.parametrize("kind", ["plain", "tied", "causes"])
def test_five_rows_of_one_patient_count_as_one(model, kind):
    y, patient = cohort(kind, 100)[1], np.arange(100).repeat(5)
    found = one_leaf(model, y.iloc[patient].reset_index(drop=True), groups=patient)
    assert found == pytest.approx(one_leaf(model, y), abs=1e-6)


@each_model
@pytest.mark.parametrize("kind", ["plain", "entry", "causes"])
def test_the_interval_under_weights_and_groups_is_the_jackknifes(model, kind):
    y, group = cohort(kind, 600)[1], np.arange(600) // 3
    y = y.sort_values("time", key=lambda time: time + np.arange(600) % 3, ignore_index=True)
    weight = np.where(y["event"] == 1, 1.0, 4.0)
    entry = np.asarray(y.get("entry", np.full(600, -1.0)))
    ended = y[(y["time"] <= 2) & (y["event"] > 0)].sort_values("time")
    at = ended["time"].to_numpy()[:, None]
    without = weight * (group != np.arange(200)[:, None])
    at_risk = without @ ((entry < at) & (y["time"].to_numpy() >= at)).T
    hazard, wanted = without[:, ended.index] / at_risk, ended["event"].to_numpy() == 1
    left_out = (np.cumprod(1 - hazard, axis=1) / (1 - hazard) * hazard) @ wanted
    _, low, high = one_leaf(model, y, weight, group)
    assert high - low == pytest.approx(2 * 1.96 * left_out.std() * 199**0.5, rel=0.06)


def test_class_weights_multiply_the_odds_at_both_ends_of_a_risk():
    y = cohort()[1]
    expected = expit(logit(one_leaf("horizon", y)) + np.log(8))
    found = one_leaf("horizon", y, class_weight={True: 8, False: 1})
    assert found == pytest.approx(expected, abs=0.004)


def test_a_leaf_without_events_has_a_band_that_counts_groups():
    X, patient = np.repeat([[0], [1]], 100, axis=0), np.arange(200) // 5
    y = pd.DataFrame({"time": 3 - X[:, 0], "event": X[:, 0]})
    summary = make("survival", max_depth=1).fit(X, y, groups=patient).summary_
    most = stats.binomtest(0, 20).proportion_ci(method="wilson").high
    assert summary.risk(1, 2) == pytest.approx((0, 0, most))
    assert summary.band(1)[0] == pytest.approx(1 - most)
    assert summary.risk(2, 2) == pytest.approx((1, 1 - most, 1))


@each_kind
def test_coarse_times_keep_the_answers_at_their_steps_and_hold_no_exact_time(kind, tmp_path):
    X, y = cohort(kind)
    tree, steps = steadied(X, y), np.arange(1, 12) / 2
    before = tree.export_text()
    tree.coarsen_times(0.5).save(path := tmp_path / "shared.json")
    shared = load(path)
    assert tree.export_text() == before
    np.testing.assert_allclose(risks(shared, X, steps + 0.2), risks(tree, X, steps), atol=1e-12)
    for horizon in 1, 2.5:
        ours, theirs = (
            each.export_rules(horizon=horizon).filter(regex="risk|incidence")
            for each in (shared, tree)
        )
        inside = ~theirs.filter(regex="^(risk|incidence)$").isin([1]).any(axis=1)
        pd.testing.assert_frame_equal(ours[inside], theirs[inside])
    assert not (shared.summary_.time % 0.5).any()
    exact = {f"{time:.9g}" for time in y.drop(columns="event").to_numpy().ravel() if time % 0.5}
    for text in path.read_text(), shared.export_html(), shared.export_text():
        assert not exact & {f"{float(n):.9g}" for n in re.findall(r"\d+\.\d+(?:e-\d+)?", text)}
    assert "life_table" not in json.loads(path.read_text())["state"]["summary"]
    shared.plot_curves(Figure().gca())


@pytest.mark.parametrize("kind", ["entry", "causes", "dropout"])
@pytest.mark.parametrize(
    "parameters", [{"shrinkage": 20}, {"shrinkage": 0}, {"slopes": True, "max_terms": 3}], ids=str
)
def test_coarse_times_keep_every_predicted_curve(kind, parameters, tmp_path):
    X, y = cohort(kind)
    tree, steps = make("survival", max_depth=2, cause=1, **parameters).fit(X, y), [1, 2, 4, 8]
    tree.coarsen_times(0.5).coarsen_times(1).save(tmp_path / "shared.json")
    shared = load(tmp_path / "shared.json")
    for name in "survival_function", "cumulative_incidence", "cumulative_hazard_function":
        ours, theirs = (getattr(one, f"predict_{name}")(X, times=steps) for one in (shared, tree))
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("step", [0, -1, 1e-9, 1e9, "year", np.nan])
def test_a_step_must_suit_the_times(step):
    with pytest.raises(ValueError, match="step"):
        make("survival", max_depth=0).fit(*cohort(n=20)).coarsen_times(step)
