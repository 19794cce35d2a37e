"""A reader who works a printed tree with slopes by hand gets what `predict` gives."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drawn_trees import messy_table
from oracles.by_hand import Reader
from planted_slopes import DAY, LINKS, adopted, sloped_model

from annealtree.core.slopes import Slope
from annealtree.explain.slopes import change_span

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen levels")
ORDERS = {"grade": ["low", "mid", "high", "top"], "band": ["small", "large"]}


def table(seed, n=300):
    rng = np.random.default_rng(seed)
    return messy_table(rng, n).assign(
        stay=pd.to_timedelta(rng.integers(1, 500, n), "h"),
        sex=rng.integers(1, 3, n),
        band=pd.Categorical(rng.choice(ORDERS["band"], n), ORDERS["band"], ordered=True),
    )


def case(task, seed, **params):
    """Return a model, new rows with unseen levels, and the same rows as dicts."""
    model = sloped_model(task, seed, 1 + seed % 5, 10, table(seed), **params)[0]
    rows = table(seed + 100, 60)
    for name in ("site", "grade"):
        rows[name] = rows[name].astype(object).mask(rows.index % 7 == 0, "new")
    return model, rows, rows.to_dict("records")


@pytest.mark.parametrize("seed", range(8))
def test_the_printed_odds_and_cutoff_give_the_chance_and_the_class(seed):
    positive, other = ("yes", "no") if seed % 2 else ("no", "yes")
    costs = {"yes": {"no": 3}} if seed % 4 < 2 else None
    model, rows, records = case(
        "classification", seed, pos_label=positive, misclassification_costs=costs
    )
    reader = Reader(model.export_text(), ORDERS)
    odds = np.array([reader.work_out(row, rf"of {positive} .*?odds (.+?)\)") for row in records])
    chance = model.predict_proba(rows)[:, seed % 2]
    np.testing.assert_allclose(odds, chance / (1 - chance), rtol=0.005)
    cutoff = float(re.search(rf"{positive} is predicted .* above (.+?)%", reader.notes)[1]) / 100
    clear = np.abs(chance - cutoff) > 1e-9
    expected = np.where(chance > cutoff, positive, other)
    np.testing.assert_array_equal(model.predict(rows)[clear], expected[clear])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("task", ["regression", "poisson", "survival"])
def test_the_printed_numbers_give_the_prediction(task, seed):
    model, rows, records = case(task, seed)
    reader = Reader(model.export_text(), ORDERS)
    by_hand = [reader.work_out(row, r"^(?:hazard ratio )?(\S+)") for row in records]
    tolerance = {"atol": 0.005} if task == "regression" else {"rtol": 0.005}
    np.testing.assert_allclose(by_hand, model.predict(rows), **tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_the_printed_risk_and_hazard_ratios_give_the_risk(seed):
    model, rows, records = case("survival", seed)
    reader = Reader(model.export_text(horizon=0.5), ORDERS)
    risks = model.predict_cumulative_incidence(rows, times=[0.5])[:, 0]
    for row, risk in zip(records, risks, strict=True):
        start = float(re.search(r"predicted (.+?)%", reader.follow(row)[0])[1]) / 100
        leaf_ratio = float(re.search(r"ratio (\S+)", reader.follow(row)[0])[1])
        ratio = reader.work_out(row, r"ratio (\S+)") / leaf_ratio
        ends = [1 - (1 - start - rounding) ** ratio for rounding in (-0.0005, 0.0005)]
        assert ends[0] <= risk <= ends[1]


@pytest.mark.parametrize("task", LINKS)
def test_explain_row_shows_a_sum_that_comes_to_the_prediction(task):
    model, rows, _ = case(task, 3, **({"pos_label": "no"} if task == "classification" else {}))
    predicted = model.predict(rows)
    if task == "classification":
        labels, predicted = predicted, np.divide(*model.predict_proba(rows).T)
    for k in range(15):
        last = model.explain_row(rows.iloc[k]).splitlines()[-1]
        terms, total = re.search(r"(-?\d[-+x\d. e]*) = (-?\d+\.?\d*)", last).groups()
        close = {"abs": 0.03} if task == "regression" else {"rel": 0.02}
        assert eval(terms.replace("x", "*")) == pytest.approx(predicted[k], **close)
        assert float(total) == pytest.approx(predicted[k], rel=0.005, abs=0.005)
        assert task != "classification" or last.startswith(f"Prediction: {labels[k]};")


@pytest.fixture
def clinic():
    X = table(0)[["age", "seen", "smoker", "site", "grade"]]
    model, _, y = sloped_model("classification", n_leaves=1, table=X)
    start = pd.Timestamp("2021-01-01").value
    slopes = (
        Slope(0, 0, "linear", 1.4, 60.0, 10.0, 25.0, 85.0),
        Slope(0, 1, "linear", 0.8, start, 365.25 * DAY, start - 335 * DAY, start + 365 * DAY),
        Slope(0, 2, "linear", 2.0, 1.0),
        Slope(0, 3, "levels", 2.1, levels=(0, 2)),
        Slope(0, 4, "linear", 1.5, 1.0, 1.0, 0.0, 3.0),
    )
    return adopted(model, X, y, replace(model.tree_, slopes=slopes), [[0.8, 0.2]])


def test_every_text_has_the_same_words_for_a_slope(clinic):
    lines = [
        "odds of ill x 1.4 for each 10 of Age above 60 (within 25 to 85)",
        "odds of ill x 0.8 for each year that seen is after 2021-01-01 "
        "(within 2020-02-01 to 2022-01-01)",
        "odds of ill x 0.5 if smoker = False",
        "odds of ill x 2.1 if site in {a, c}",
        "odds of ill x 1.5 for each level that grade is above mid (within low to top)",
    ]
    names = {"feature_names": {"age": "Age"}, "class_names": {"yes": "ill"}}
    rules = clinic.export_rules(**names)
    assert rules["slopes"].tolist() == ["; ".join(lines)]
    assert rules["base_probability[ill]"].tolist() == [0.2]
    assert "prediction" not in rules
    for text in clinic.export_text(**names), clinic.export_dot(**names):
        assert all(line in text for line in lines)
        assert "chance of ill 20.0% (odds 0.25) before slopes" in text
        assert "A leaf's value is for a row that no slope changes" in text


def test_the_table_of_slopes_is_in_the_columns_own_units(clinic):
    slopes = clinic.slopes_.set_index("feature")
    assert slopes["slope"].tolist() == [1.4, 0.8, 0.5, 2.1, 1.5]
    assert set(slopes["measure"]) == {"odds ratio"}
    scale = slopes[["centre", "unit", "low", "high"]]
    assert scale.loc["age"].tolist() == [60, 10, 25, 85]
    assert scale.loc["grade"].tolist() == ["mid", 1, "low", "top"]
    assert scale.loc["seen"].tolist()[:2] == [pd.Timestamp("2021-01-01"), pd.Timedelta("365.25D")]
    plain = sloped_model("regression", n_slopes=0)[0].slopes_
    assert plain.empty
    assert list(plain) == list(clinic.slopes_)


def test_a_slope_whose_range_ends_at_its_centre_is_counted_downward():
    X = table(0)[["age"]]
    model, _, y = sloped_model("regression", n_leaves=1, n_slopes=0, table=X)
    slopes = (Slope(0, 0, "linear", -3.0, 60.0, 10.0, 25.0, 60.0),)
    model = adopted(model, X, y, replace(model.tree_, slopes=slopes), [[1.0]])
    assert "+ 3 for each 10 of age below 60 (within 25 to 60)" in model.export_text()
    assert "prediction + 6 (2 steps of + 3 for each" in model.explain_row({"age": 40})
    assert model.slopes_[["slope", "unit"]].to_numpy().tolist() == [[3, -10]]
    assert model.predict(pd.DataFrame({"age": [40]})) == [7]


def test_explain_row_says_where_a_value_lies_beyond_the_range(clinic):
    row = {"age": 95, "seen": None, "smoker": True, "site": "a", "grade": "mid"}
    lines = clinic.explain_row(row).splitlines()
    assert lines[1].startswith("age is 95, which counts as 85: odds of yes x 2.32 (2.5 steps of")
    assert lines[2].startswith("seen is missing: no change")
    assert lines[-1] == "Prediction: yes; odds 0.25 x 2.32 x 2.1 = 1.22; chance of yes 54.9%."


def one_slope(task, slope, estimates):
    X = table(0)[["age"]]
    model, _, y = sloped_model(task, n_leaves=1, n_slopes=0, table=X)
    return adopted(model, X, y, replace(model.tree_, slopes=(slope,), link=LINKS[task]), estimates)


@pytest.mark.parametrize("ratio", [0.43, 1.065, 0.99973, 12.0, 1.6])
def test_a_ratio_that_was_rounded_downward_is_printed_round(ratio):
    model = one_slope("poisson", Slope(0, 0, "linear", 1 / ratio, 60.0, 10.0, 25.0, 60.0), [[1.0]])
    assert f"prediction x {ratio:g} for each 10 of age below 60" in model.export_text()
    assert model.slopes_["slope"].tolist() == [ratio]


def test_the_span_of_other_fits_runs_the_way_of_the_slopes_own_words():
    slope = Slope(0, 0, "linear", 0.5, 60.0, 10.0, 25.0, 60.0)
    view = one_slope("poisson", slope, [[1.0]])._view()
    assert change_span(view, slope, [0.43, 0.6, 1 / 1.00321]) == "x 1.0032 to x 2.33"
    assert change_span(view, slope, []) == ""


@pytest.mark.filterwarnings("ignore:.*another scale")
def test_large_numbers_are_grouped_but_years_are_not():
    slope = Slope(0, 0, "linear", -1.54e6, 2010.0, 1e4, 1990.0, 2.5e5)
    model = one_slope("regression", slope, [[5e6]])
    line = "- 1,540,000 for each 10,000 of age above 2010 (within 1990 to 250,000)"
    assert line in model.export_text()
    assert model.explain_row({"age": 12010}).endswith("5,000,000 - 1,540,000 = 3,460,000.")


def test_a_label_that_is_a_number_does_not_read_as_arithmetic(clinic):
    text = clinic.export_text(class_names={"yes": "1", "no": "0"})
    assert "odds of class 1 x 1.4 for each" in text
    assert "chance of class 1 20.0%" in text


def test_a_survival_leaf_prints_the_risk_that_its_slopes_start_from():
    model, X, _ = sloped_model("survival", 0, 3, 4, table(0))
    reader, rows = Reader(model.export_text(), ORDERS), X.iloc[:20]
    for k, row in enumerate(rows.astype(object).to_dict("records")):
        leaf, slopes = reader.follow(row)
        risk, time = map(float, re.search(r"predicted (.*)% risk by time (\S+)", leaf).groups())
        ratio = np.prod(
            [size ** (steps if sign == "x" else -steps) for sign, size, steps in slopes]
        )
        expected = 1 - model.predict_survival_function(rows, times=[time])[k, 0]
        assert 1 - (1 - risk / 100) ** ratio == pytest.approx(expected, abs=0.005)
