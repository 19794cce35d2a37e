"""The report on a user's own table."""

import base64
from html.parser import HTMLParser

import nbformat
import numpy as np
import pandas as pd
import pytest
from browser import assert_fits, launched, offline_page

from annealtree import AnnealSearch
from annealtree.report import command
from annealtree.report.data import read_own_data, read_second_cohort
from annealtree.report.evidence import compare, fit_tree, stability, validate
from annealtree.report.page import render
from annealtree.study.paths import NOTEBOOKS

MARKUP = '<b>size</b> & "{{ 7 }}" $'
LONG = "The_hospital_at_which_the_first_operation_was_carried_out"
ROLES = {
    "classification": {"target": "label"},
    "regression": {"target": "amount"},
    "survival": {"target": "days", "event": "status", "event_value": "dead"},
    "policy": {"target": "response", "treatment": "arm"},
}
OUTCOMES = ["label", "amount", "days", "status", "response", "arm"]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """A table in which one column, with an awkward name, decides every outcome."""
    rng, n = np.random.default_rng(0), 120
    large, arm = rng.random(n) < 0.5, rng.choice(["<i>new</i>", "old"], n)
    table = pd.DataFrame(
        {
            "row": np.arange(n),
            "patient": [f"P{k}" for k in range(n)],
            MARKUP: 10 * large + rng.random(n),
            "site": pd.Series(rng.choice(["a", "b", "c"], n)).mask(rng.random(n) < 0.2),
            "study": "same",
            "label": np.where(large, "<u>ill</u>", "well"),
            "amount": 5 * large + rng.normal(size=n),
            "days": rng.exponential(np.where(large, 1, 30)),
            "status": rng.choice(["dead", "alive"], n, p=[0.8, 0.2]),
            "response": 4.0 * (large == (arm == "old")) + rng.normal(size=n),
            "arm": arm,
        }
    )
    table.loc[:2, OUTCOMES] = np.nan
    path = tmp_path_factory.mktemp("own") / "trial & co.csv"
    path.write_text("<em>Title</em>\n\n" + table.to_csv(index=False, sep=";", decimal=","))
    return path


def another_cohort(file):
    return "\n".join(file.read_text().splitlines()[:-20])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module", params=ROLES)
def planted(request, file):
    """Each task's comparison, stability and page, with a second cohort."""
    task = request.param
    others = [name for name in OUTCOMES if name not in ROLES[task].values()]
    data = read_own_data(file, **ROLES[task], drop=others, names={"site": LONG})
    assert (data.task, list(data.X), len(data.X)) == (task, [MARKUP, LONG], 117)

    fit = fit_tree(data, max_depth=1, search="greedy", complexity=0.01, n_estimators=2, n_jobs=1)
    comparison, stable = compare(data, fit), stability(data, fit, resamples=3)
    (other := file.with_name("<s>other.csv")).write_text(another_cohort(file))
    validation = validate(read_second_cohort(other, data, fit.tree), fit, comparison)
    return comparison, stable, render(data, fit, comparison, stable, validation, f"<b>{LONG}")


def test_the_page_finds_the_planted_split_and_keeps_text_as_text(planted):
    comparison, stable, html = planted
    table = comparison.table.drop("Tree with slopes", errors="ignore")
    first = table.iloc[:, 0].str.split().str[0].astype(float)
    assert list(first.index[[0, 2, 3]]) == ["Tree", "CART", "Random forest"]
    assert first.index[1].endswith(" regression") and (first.iloc[:4] > first.iloc[4] + 0.1).all()
    assert stable.splits["similar"].tolist() == [1]

    page = Page(html)
    assert "A second cohort: <s>other.csv" in page.text and "97 of this file's" in page.text
    assert "<i>new" not in html and not page.tags & {"b", "u", "s", "em", "script"}
    for words in (f"{MARKUP} < ", "<em>Title</em>", "Dropped 3 rows", "117 of 120", "trial & co"):
        assert words in page.text
    assert page.addresses
    for address in page.addresses:
        assert b"<svg" in base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"))


def test_method_words_come_last(planted):
    body = planted[-1].partition("<body>")[2]
    before, methods = (Page(part).text.lower() for part in body.split('<h2 id="methods">'))
    for word in "teacher", "fold", "cross-", "shrunk", "ridge", "doubly robust", "propensity":
        assert word not in before
    assert "folds" in methods and before.index("what to distrust") < before.index("leaf")


@pytest.fixture(scope="module")
def browser():
    with launched() as started:
        yield started


def test_the_page_suits_a_phone_a_laptop_and_paper(planted, browser, tmp_path):
    # An image that had to shrink would have text too small to read.
    shrunk = """[...document.images].filter(
        image => image.checkVisibility() && image.width < 0.85 * image.naturalWidth
    ).map(image => image.alt)"""
    with offline_page(browser, tmp_path) as show:
        assert_fits(page := show(planted[-1]))
        for media, width in ("screen", 375), ("screen", 1280), ("print", 688):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("img[alt^='The tree.']:visible").count() == 1
            assert media == "print" or not page.evaluate(shrunk)


def test_a_split_on_noise_is_shown_to_be_unstable(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 13))).add_prefix("x")
    table.to_csv(tmp_path / "noise.csv", index=False)
    data = read_own_data(tmp_path / "noise.csv", "x0")
    fit = fit_tree(data, max_depth=1, search="greedy", complexity=0)
    assert stability(data, fit, resamples=10).splits["similar"][0] <= 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "lable"}, "Did you mean 'label'"),
        ({"target": "study"}, "one value only"),
        ({"target": "patient"}, "too many for classes"),
        ({"target": "label", "drop": ["absent"]}, "'absent' for drop"),
        ({"target": "label", "task": "regression"}, "needs numbers"),
        ({"target": "label", "task": "ranking"}, "task must be"),
        ({"target": "days", "task": "survival"}, "event column"),
        ({"target": "days", "event": "status"}, "event_value"),
        ({"target": "days", "event": "status", "event_value": "Dead"}, "'Dead'"),
        ({"target": "days", "event": "patient", "event_value": "P9"}, "marks 1 event"),
        ({"target": "days", "event": "status", "cause": 1}, "code it 0 if censored"),
        ({"target": "days", "event": "row", "cause": 1, "event_value": "1"}, "both name"),
        ({"target": "days", "event": "row", "entry": "amount", "treatment": "arm"}, "no entry"),
        ({"target": "amount", "entry": "days"}, "for a censored outcome"),
        ({"target": "label", "groups": "patients"}, "Did you mean 'patient'"),
        ({"target": "days", "event": "days"}, "different columns"),
        ({"target": "label", "names": {"sit": "Site"}}, "'sit' for names. Did you mean 'site'"),
        ({"target": "label", "names": {"site": "arm"}}, "call two columns 'arm'"),
        ({"target": "days", "event": "status", "exposure": "amount"}, "exposure is for regression"),
    ],
)
def test_a_wrong_question_gets_a_clear_answer(file, options, message):
    with pytest.raises(ValueError, match=message):
        read_own_data(file, **options)


def test_makes_variables_become_the_notebooks_parameters(file, monkeypatch):
    variables = {"DATA": str(file), "TARGET": "-$x y", "DROP": 'a, "b,c"', "MINIMIZE": "no"}
    for name, value in (variables | {"DOSES": "1,2.5", "SKIP_LINES": "2"}).items():
        monkeypatch.setenv(f"REPORT_{name}", value)
    monkeypatch.setenv("REPORT_MONOTONIC_CST", 'age:1, "dose: mg, daily:-1"')
    monkeypatch.setenv("REPORT_FIXED_SPLITS", '{"": ("age", 40), "L": ("site", {"a"})}')
    monkeypatch.setenv("REPORT_NAMES", 'bp:Blood pressure, "ecg:ECG, at rest"')
    parameters = command.parse(["--depth", "2", "--teacher", "None"])
    assert parameters.pop("out").endswith("trial & co.html")
    assert parameters == {
        "data": str(file),
        "target": "-$x y",
        "drop": ["a", "b,c"],
        "minimize": False,
        "doses": [1, 2.5],
        "depth": 2,
        "names": {"bp": "Blood pressure", "ecg": "ECG, at rest"},
        "parameters": {
            "teacher": "none",
            "monotonic_cst": {"age": 1, "dose: mg, daily": -1},
            "fixed_splits": {"": ["age", 40], "L": ["site", ["a"]]},
        },
        "reading": {"skip_lines": [2]},
    }
    cells, declared = nbformat.read(NOTEBOOKS / "report.ipynb", 4).cells, {}
    exec(next(c.source for c in cells if "parameters" in c.metadata.get("tags", ())), {}, declared)
    assert set(declared) == {*command._ANALYSIS, "parameters", "reading"}


def test_the_page_never_replaces_the_data(file):
    with pytest.raises(SystemExit):
        command.parse(["--data", str(file), "--target", "label", "--out", str(file)])


def test_outcomes_as_a_spreadsheet_spells_them(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("x,grade,gaps,died\n" + "1,0.5,0,TRUE\n2,0.5,1,FALSE\n" * 15 + "3,1.5,,TRUE\n")
    assert read_own_data(path, "x", event="died", event_value="TRUE").y["event"].sum() == 16
    assert read_own_data(path, "gaps").y.astype(str).unique().tolist() == ["0", "1"]
    data = read_own_data(path, "grade", task="classification")
    fit = fit_tree(data, max_depth=1, search="greedy", complexity=0.01)
    assert fit.tree.classes_.tolist() == [0.5, 1.5]
    assert float(compare(data, fit).table["AUC ↑"]["No split"]) == 0.5


def test_entry_causes_and_groups_reach_the_fit_and_every_score(tmp_path):
    rng, n = np.random.default_rng(0), 1500
    high, joined = rng.random(n) < 0.5, rng.uniform(-1, 1, n).clip(0)
    ends = rng.exponential([np.full(n, 6), np.where(high, 1, 4), np.full(n, 2)])
    ends[0] += joined
    table = pd.DataFrame({"high": high, "noise": rng.random(n), "family": np.arange(n) // 2})
    table = table.assign(years=ends.min(axis=0), status=ends.argmin(axis=0), joined=joined)
    path = tmp_path / "cohort.csv"
    table[table.years > joined].to_csv(path, index=False)
    roles = {"target": "years", "event": "status", "entry": "joined", "groups": "family"}
    assert "give cause" in read_own_data(path, **roles, event_value="1").warnings[0]
    data = read_own_data(path, **roles, cause=1)
    assert list(data.X) == ["high", "noise"]
    fit = fit_tree(data, max_depth=1, search="greedy", complexity=0.01, horizon=2)
    comparison = compare(data, fit)
    true = np.array([1 / 3 * (1 - np.exp(-1.5)), 2 / 3 * (1 - np.exp(-3))])
    found = comparison.evaluation
    assert found.leaves["observed"].groupby("leaf").mean().tolist() == pytest.approx(true, abs=0.05)
    assert (pd.Series(found.folds).groupby(data.groups).nunique() == 1).all()
    # CART finds the same split, so its curves must be about as good.
    brier = comparison.table["Brier score ↓"].str.split().str[0].astype(float)
    assert brier["CART"] == pytest.approx(brier["Tree"], abs=0.008)
    assert brier["CART"] < brier["No split"] - 0.015
    table.assign(arm=np.arange(n) % 2).drop(columns="joined").to_csv(path, index=False)
    trial = read_own_data(path, "years", event="status", cause=1, treatment="arm")
    policy = fit_tree(trial, max_depth=0, search="greedy", complexity=0, horizon=2, n_estimators=3)
    assert policy.y.to_numpy().mean() == pytest.approx(1 - true.mean(), abs=0.04)
    table.drop(columns="high").to_csv(other := tmp_path / "other.csv", index=False)
    with pytest.raises(ValueError, match=r"second cohort, other\.csv.*'high'"):
        read_second_cohort(other, data, fit.tree)


def test_the_options_that_steer_reach_the_tree(file):
    flags = {
        "max-leaves": "3",
        "max-variables": "2",
        "max-split-features": "2",
        "teacher": "none",
        "monotonic-cst": f"{MARKUP}:1",
        "fixed-splits": '{"": ("site", ["a"])}',
        "pos-label": "<u>ill</u>",
        "misclassification-costs": "[[0, 5], [1, 0]]",
    }
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    given = command.parse(["--data", str(file), "--target", "label", *arguments])["parameters"]
    data = read_own_data(file, "label", drop=OUTCOMES[1:])
    fit = fit_tree(data, max_depth=2, complexity=0.01, search=AnnealSearch(effort=0.02), **given)
    assert fit.tree.get_params().items() >= (given | {"teacher": None}).items()
    assert fit.tree.export_rules()["rule"].str.contains("site").all() and fit.tree.n_splits_ == 2
    comparison = compare(data, fit)
    assert comparison.table["Mean cost ↓"]["CART"] == "0.000"
    page = Page(render(data, fit, comparison, stability(data, fit, resamples=1)))
    assert "chance of <u>ill</u>" in page.text and "u" not in page.tags
    with pytest.raises(ValueError, match="classification task takes no costs"):
        fit_tree(data, costs={"old": 1})
    with pytest.raises(ValueError, match="pos_label must be one of"):
        fit_tree(data, pos_label="Well")


def test_a_policys_costs_bind_its_peers_too(file):
    data = read_own_data(file, **ROLES["policy"], drop=OUTCOMES[:4])
    fit = fit_tree(data, search="greedy", complexity=0.01, n_estimators=2, costs={"old": 99})
    values = compare(data, fit).table.iloc[:5, 0]
    assert values.nunique() == 1  # nobody is given the costly treatment


def test_an_event_column_whose_name_says_censored_is_not_taken_at_its_word(tmp_path):
    path, rows = tmp_path / "table.csv", "1,3,1\n2,5,0\n4,4,1\n" * 12
    for name in "censored", "CNSR", "alive":
        path.write_text(f"x,days,{name}\n{rows}")
        with pytest.raises(ValueError, match=r"means no event.*event_value"):
            read_own_data(path, "days", event=name)
        assert read_own_data(path, "days", event=name, event_value="0").y["event"].sum() == 12
    path.write_text(f"x,days,cens\n{rows}")
    data = read_own_data(path, "days", event="cens")
    assert data.y["event"].sum() == 24 and "is read as the event" in data.warnings[0]


def test_a_table_of_counts_is_reported_as_its_cases(tmp_path):
    cells = pd.DataFrame({"smoker": ["n", "n", "y", "y"], "ill": [0, 1] * 2, "n": [90, 10, 20, 30]})
    cells.to_csv(path := tmp_path / "cells.csv", index=False)
    data = read_own_data(path, "ill", counts="n")
    assert list(data.X) == ["smoker"] and "the file's 4 rows" in data.notes[0]
    tree = fit_tree(data, teacher="none").tree
    assert tree.summary_.rows.tolist() in ([150, 100, 50], [150, 50, 100])
    cells.assign(n=[90, 10, -1, 30]).to_csv(path, index=False)
    with pytest.raises(ValueError, match="counts is negative at row 2"):
        read_own_data(path, "ill", counts="n")


def test_a_labelled_outcome_is_reported_for_its_higher_code(tmp_path):
    table, path = (
        pd.DataFrame({"x": np.arange(40) / 2, "y": [0] * 25 + [1] * 15}),
        tmp_path / "a.dta",
    )
    table.to_stata(path, write_index=False, value_labels={"y": {0: "healthy", 1: "cancer"}})
    data = read_own_data(path, "y")
    fit = fit_tree(data, search="greedy", complexity=0.01, n_jobs=1)
    assert compare(data, fit).evaluation.quantity == "probability of cancer"
