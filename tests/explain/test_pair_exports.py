"""Splits on two features, as they are printed, drawn and saved. fixtures/pairs has the models."""

import json
import math
import operator
import pickle
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from four_tasks import each_released_task, make

from annealtree import load
from annealtree.estimators.saving.storage import checksum

FOLDER = Path(__file__).parents[1] / "fixtures" / "pairs"
ROWS = pd.read_csv(FOLDER / "rows.csv")
X = ROWS[["age", "nodes", "waist", "height"]]
TERM = re.compile(r"(?:(\S+) <= )?(.+) (<|>=) (\S+)( or missing)?")


def saved(task):
    return load(FOLDER / f"{task}.json")


def holds(term, row):
    """Read one printed condition as the manual says to, with Python's own arithmetic."""
    low, formula, sign, bound, or_missing = TERM.fullmatch(term.strip("()")).groups()
    divides_badly = " / " in formula and row[formula.split(" / ")[1]] <= 0
    value = math.nan if divides_badly else eval(formula, {}, row)
    if math.isnan(value):
        return bool(or_missing)
    compare = operator.lt if sign == "<" else operator.ge
    return compare(value, float(bound)) and float(low or "-inf") <= value


@each_released_task
def test_saved_models_predict_as_when_they_were_written(task, tmp_path):
    model = saved(task)
    assert {pair.slope is None for pair in model.tree_.pairs} == {True, False}
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["format_version"] == 3
    for copy in model, load(tmp_path / "again.json"), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_series_equal(pd.Series(copy.predict(X), name=task), ROWS[task])


@each_released_task
def test_each_row_meets_the_printed_rule_of_its_leaf_alone(task):
    model, rng = saved(task), np.random.default_rng(0)
    grid = pd.DataFrame(rng.integers([30, 0, 60, 140], [90, 6, 120, 200], (500, 4)) * 1.0)
    odd = rng.choice([np.nan, 0, -1, 1e308, -1e308, 1e-308], grid.shape)
    grid = grid.mask(rng.random(grid.shape) < 0.1, odd).set_axis(X.columns, axis=1)
    rules = model.export_rules()["rule"]
    for row, leaf in zip(grid.to_dict("records"), model.apply(grid), strict=True):
        met = [k for k, rule in rules.items() if all(holds(t, row) for t in rule.split(" and "))]
        assert met == [leaf]


@each_released_task
def test_text_dot_and_plot_name_the_formulas(task):
    model = saved(task)
    ax = model.plot()
    drawn = " ".join(" ".join(text.get_text() for text in ax.texts).split())
    plt.close(ax.figure)
    for shown in model.export_text(), model.export_dot(), drawn:
        assert re.search(r"age \+ [\d.]+ \* nodes", shown) and "waist / height" in shown
        assert "divides by 0 or less" in " ".join(shown.split())


def test_a_row_is_explained_with_the_values_behind_each_formula():
    model = saved("regression")
    row = pd.DataFrame({"age": [40], "nodes": [2], "waist": [72], "height": [180]})
    text = model.explain_row(row)
    assert "60 (age is 40, nodes is 2)" in text and "0.4 (waist is 72, height is 180)" in text
    assert "missing (waist is 72, height is 0)" in model.explain_row(row.assign(height=0))


def test_a_name_that_looks_like_arithmetic_is_bracketed():
    table = pd.DataFrame(np.mgrid[:9, :9].reshape(2, -1).T, columns=["mg/dl", "2020"])
    model = make("classification", max_depth=1, max_split_features=2)
    model.fit(table, table["mg/dl"] - table["2020"] < 1)
    assert model.export_rules()["short_rule"].iloc[0] == "(mg/dl) - (2020) < 1"


def test_a_tree_with_pairs_stays_format_2_if_the_parameter_is_reset(tmp_path):
    saved("regression").set_params(max_split_features=1).save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 3


@pytest.mark.parametrize(
    "change",
    [{"first": 4}, {"second": -1}, {"first": 1, "second": 1}, {"slope": 0}, {"slope": "2"}, None],
)
def test_an_impossible_pair_is_refused(change, tmp_path):
    document = json.loads((FOLDER / "regression.json").read_text())
    if change is None:
        document["state"]["pairs"].pop()
    else:
        document["state"]["pairs"][0] |= change
    del document["checksum"]
    (tmp_path / "model.json").write_text(json.dumps(document | {"checksum": checksum(document)}))
    with pytest.raises(ValueError, match=r"pair|slope|unknown column"):
        load(tmp_path / "model.json")
