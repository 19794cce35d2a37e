"""Delayed entry, competing causes and awkward outcomes, on cases small enough to work by hand."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_search, make
from matplotlib.figure import Figure
from sksurv.linear_model import CoxPHSurvivalAnalysis

import annealtree
from annealtree import AnnealSearch, OptimalSurvivalTree, OptimalTreeClassifier, size_path

QUICK = {"search": AnnealSearch(0.02), "n_jobs": 1, "random_state": 0}
LATE = pd.DataFrame({"entry": [0, 0, 3, 3], "time": [1, 4, 5, 6], "event": [1, 1, 0, 1]})
CAUSES = pd.DataFrame({"time": [1, 2, 3, 4], "event": [2, 2, 1, 0]})
each_model = pytest.mark.parametrize("kind", ["survival", "horizon"])


def model_of(kind, horizon, **parameters):
    if kind == "survival":
        return OptimalSurvivalTree(**QUICK | parameters)
    return OptimalTreeClassifier(horizon=horizon, **QUICK | parameters)


def risks(model, X, horizon):
    if isinstance(model, OptimalSurvivalTree):
        return model.predict_cumulative_incidence(X, times=[horizon])[:, 0]
    return model.predict_proba(X)[:, 1]


def one_risk(kind, y, horizon, **parameters):
    X = np.zeros((len(y), 1))
    return risks(model_of(kind, horizon, complexity=0, **parameters).fit(X, y), X, horizon)[0]


def registry(n=700, seed=0):
    """The old are followed from later, and die of other causes. Only the marker raises cause 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"marker": rng.integers(0, 2, n), "noise": rng.integers(0, 5, n)})
    first, other = rng.exponential(1 / (0.03 + 0.25 * X["marker"])), rng.exponential(10, n)
    entry = rng.uniform(0, 3, n) * (rng.random(n) < 0.6)
    time = np.minimum.reduce([first, other, entry + rng.uniform(2, 12, n)])
    y = pd.DataFrame({"entry": entry, "time": time, "event": (time == first) + 2 * (time == other)})
    return X[time > entry], y[time > entry]


@each_model
def test_a_row_is_at_risk_only_after_its_entry(kind):
    assert one_risk(kind, LATE, 2) == pytest.approx(1 / 2)
    assert one_risk(kind, LATE, 4) == pytest.approx(2 / 3)
    assert one_risk(kind, LATE.to_records(index=False), 4) == pytest.approx(2 / 3)


@each_model
def test_impossible_entries_are_refused_and_empty_ones_left_out(kind):
    with pytest.raises(ValueError, match=r"'entry'\] is after y\['time'\] at row 2"):
        one_risk(kind, LATE.assign(entry=[0, 0, 5.5, 3]), 4)
    with pytest.raises(ValueError, match=r"'entry'\] is missing"):
        one_risk(kind, LATE.assign(entry=[0, 0, np.nan, 3]), 4)
    longer = pd.concat([LATE, pd.DataFrame({"entry": [2], "time": [2], "event": [1]})])
    with pytest.warns(UserWarning, match="row 4 .* no time at risk"):
        assert one_risk(kind, longer, 4) == pytest.approx(2 / 3)


@each_model
def test_an_unused_column_of_y_draws_a_warning(kind):
    with pytest.warns(UserWarning, match="'start', which is not used"):
        assert one_risk(kind, LATE.rename(columns={"entry": "start"}), 2) == pytest.approx(1 / 4)


@each_model
def test_a_competing_event_rules_the_event_out(kind):
    assert one_risk(kind, CAUSES, 3, cause=1) == pytest.approx(1 / 4)
    assert one_risk(kind, CAUSES, 3, cause=2) == pytest.approx(1 / 2)
    with pytest.raises(ValueError, match="cause=1"):
        one_risk(kind, CAUSES, 3)
    with pytest.raises(ValueError, match="cause=3"):
        one_risk(kind, CAUSES, 3, cause=3)


@each_model
@pytest.mark.parametrize("cause", [0, 1.5, "1", True, [1]])
def test_a_cause_is_a_whole_number_from_one(kind, cause):
    with pytest.raises(ValueError, match="cause must be"):
        one_risk(kind, CAUSES, 3, cause=cause)


def test_the_survival_function_is_freedom_from_every_cause():
    model = make("survival", cause=1).fit(np.zeros((4, 1)), CAUSES)
    assert model.predict_survival_function([[0]])[0](3) == pytest.approx(1 / 4)
    assert model.predict_cumulative_incidence([[0]])[0]([0, 2.9, 3, 9]) == pytest.approx(
        [0, 0, 1 / 4, 1 / 4]
    )


def test_a_cause_needs_a_horizon():
    with pytest.raises(ValueError, match="Give horizon too"):
        OptimalTreeClassifier(cause=1).fit([[0], [1]], [0, 1])


@each_model
def test_true_in_a_column_called_censored_is_not_the_event(kind):
    y = pd.DataFrame({"time": np.arange(1, 11), "censored": np.arange(10) > 0})
    assert one_risk(kind, y, 5) == pytest.approx(0.1)
    assert one_risk(kind, y.to_records(index=False), 5) == pytest.approx(0.1)
    for name in ("alive", "was_censored", "event_free", "survived", "CNSR"):
        with pytest.raises(ValueError, match="Which value"):
            one_risk(kind, y.rename(columns={"censored": name}), 5)
    for name in ("cens", "is_censor", "censor_flag", "survival", "LTFU", "dropped_out"):
        with pytest.warns(UserWarning, match="is read as the event"):
            one_risk(kind, y.rename(columns={"censored": name}), 5)
    for name in ("uncensored", "licence_lapsed", "lost_graft"):
        assert one_risk(kind, y.rename(columns={"censored": name}), 5) == pytest.approx(4 / 9)


@each_model
@pytest.mark.parametrize("last", [4.9, 2.3])  # as float32, one lies above itself and one below
@pytest.mark.parametrize("dtype", ["float32", "Float32", "float64"])
def test_a_float32_time_ties_with_the_decimal_that_it_stands_for(kind, last, dtype):
    y = pd.DataFrame({"time": [2, 2, *[last] * 8], "event": [1] * 6 + [0] * 4})
    for horizon in (last, np.float32(last)):
        assert one_risk(kind, y.astype({"time": dtype}), horizon) == pytest.approx(0.6)


@each_model
def test_times_that_differ_by_rounding_are_tied(kind):
    time = [2, 2, *[64.4 - 59.4] * 4, *[64.1 - 59.1] * 2, 5, 5]
    y = pd.DataFrame({"time": time, "event": [1] * 6 + [0] * 4})
    assert one_risk(kind, y, 5) == pytest.approx(0.6)
    assert one_risk(kind, y, 64.1 - 59.1) == pytest.approx(0.6)


@pytest.mark.parametrize(
    "times",
    [
        pd.to_timedelta([30, 150], unit="D"),
        pd.Timedelta(days=30),
        [np.timedelta64(30, "D")],
        np.timedelta64(30, "D"),
        np.timedelta64(3, "ns"),
        pd.Series(pd.to_datetime(["2020-01-01"], utc=True)),
    ],
)
def test_durations_are_refused_as_times(times):
    model = make("survival").fit(np.zeros((4, 1)), LATE)
    for ask in (
        lambda: model.predict_survival_function([[0]], times=times),
        lambda: model.predict_cumulative_hazard_function([[0]], times=times),
        lambda: model.predict_cumulative_incidence([[0]], times=times),
        lambda: model.predict_survival_function([[0]])[0](times),
    ):
        with pytest.raises(ValueError, match="dates or durations"):
            ask()
    with pytest.raises(ValueError, match="horizon must be"):
        one_risk("horizon", LATE, times)


def test_ratios_and_predicted_risks_are_shrunk_and_observed_ones_are_not():
    X, y = registry()
    plain, shrunk = (
        make("survival", max_depth=1, cause=1, shrinkage=rows).fit(X, y) for rows in (0, 200)
    )
    assert np.ptp(shrunk.predict(X)) < 0.8 * np.ptp(plain.predict(X))
    assert np.ptp(risks(shrunk, X, 5)) < 0.8 * np.ptp(risks(plain, X, 5))
    assert shrunk.export_rules()["incidence"].equals(plain.export_rules()["incidence"])
    assert "shrunk" not in plain.export_text()
    assert "ratios and predicted risks are shrunk" in " ".join(shrunk.export_text().split())


def assert_finds_the_marker(model, X):
    truth = np.array([0.03 / 0.13 * (1 - np.exp(-0.65)), 0.28 / 0.38 * (1 - np.exp(-1.9))])
    assert model.tree_.feature[0] == 0
    assert np.abs(risks(model, X, 5) - truth[X["marker"]]).mean() < 0.06


@each_model
@each_search
def test_every_search_takes_entry_and_causes(kind, search):
    X, y = registry()
    model = model_of(kind, 5, max_depth=2, search=search, complexity=0.02, cause=1).fit(X, y)
    assert_finds_the_marker(model, X)
    assert model.score(*registry(seed=1)) > 0.68


@each_model
def test_tuning_and_the_size_path_take_entry_and_causes(kind):
    X, y = registry()
    assert_finds_the_marker(model_of(kind, 5, max_depth=2, cause=1).fit(X, y), X)
    path = size_path(model_of(kind, 5, max_leaves=3, cause=1, teacher=None), X, y)
    assert path.table["held_out_loss"][1] < 0.9
    assert_finds_the_marker(path.trees[1], X)


def test_a_survival_model_teaches_with_entry_and_causes():
    X, y = registry()
    model = model_of("survival", 5, cause=1, complexity=0.02, teacher=CoxPHSurvivalAnalysis())
    assert model.fit(X, y).teacher_ == "CoxPHSurvivalAnalysis"
    assert_finds_the_marker(model, X)


@each_model
def test_entry_and_causes_are_saved_printed_and_drawn(kind, tmp_path):
    X, y = registry()
    model = model_of(kind, 5, max_depth=1, complexity=0, cause=1).fit(X, y)
    model.save(tmp_path / "tree.json")
    assert json.loads((tmp_path / "tree.json").read_text())["format_version"] == 3
    for copy in (annealtree.load(tmp_path / "tree.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(risks(copy, X, 5), risks(model, X, 5))
        assert copy.export_text() == model.export_text()
    drawn = " ".join(text.get_text() for text in model.plot(Figure().gca()).texts)
    for words in (drawn, model.export_text()):
        assert "cause 1" in " ".join(words.split())
        assert "median" not in words


def test_the_table_of_rules_gives_the_incidence_that_is_predicted():
    X, y = registry()
    model = make("survival", max_depth=1, cause=1).fit(X, y)
    rules = model.export_rules()
    predicted = risks(model, X, rules["time"].iloc[0])
    np.testing.assert_allclose(sorted(rules["incidence"]), np.unique(predicted))
    assert rules[["events", "competing"]].sum().tolist() == np.bincount(y["event"])[1:].tolist()


@each_model
def test_saved_files_of_format_2_still_load(kind):
    model = annealtree.load(Path(__file__).parents[1] / "fixtures" / f"causes_{kind}.json")
    X = pd.DataFrame({"marker": [0, 1], "noise": 0})
    assert model.cause == 1
    assert risks(model, X, 5) == pytest.approx([0.070434, 0.609294], abs=1e-6)
    assert "Rows count from their entry" in model.export_text()


def test_a_file_with_incidences_is_format_2_whatever_the_parameters_say(tmp_path):
    model = make("survival", cause=1).fit(np.zeros((4, 1)), CAUSES)
    model.set_params(cause=None).save(tmp_path / "tree.json")
    assert json.loads((tmp_path / "tree.json").read_text())["format_version"] == 3


@each_model
def test_a_refitted_tree_counts_the_entry_and_causes_of_its_new_rows(kind):
    model = model_of(kind, 5, max_depth=1, complexity=0, cause=1)
    X, y = registry(seed=1)
    refitted = model.fit(*registry()).refit(X, y)
    np.testing.assert_allclose(risks(refitted, X, 5), risks(model.fit(X, y), X, 5))
