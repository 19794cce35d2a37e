"""The report on a user's own table."""

import base64
from html.parser import HTMLParser

import matplotlib as mpl
import nbformat
import numpy as np
import pandas as pd
import pytest

from annealtree.report import command
from annealtree.report.data import read_own_data
from annealtree.report.evidence import compare, fit_tree, stability
from annealtree.report.page import render
from annealtree.study.paths import NOTEBOOKS

MARKUP = '<b>size</b> & "{{ 7 }}" $'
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


@pytest.mark.parametrize("task", ROLES)
def test_the_page_finds_the_planted_split_and_keeps_text_as_text(file, task, monkeypatch):
    mpl.use("agg")
    monkeypatch.setattr("annealtree.report.evidence.N_FOLDS", 2)
    others = [name for name in OUTCOMES if name not in ROLES[task].values()]
    data = read_own_data(file, **ROLES[task], drop=others)
    assert (data.task, list(data.X), len(data.X)) == (task, [MARKUP, "site"], 117)

    fit = fit_tree(data, max_depth=1, search="greedy", complexity=0.01, n_estimators=2, n_jobs=1)
    comparison, stable = compare(data, fit, n_estimators=2), stability(data, fit, resamples=3)
    first = comparison.table.iloc[:, 0].str.split().str[0].astype(float)
    assert list(first.index[:3]) == ["This tree", "CART", "Random forest"]
    assert (first.iloc[:3] > first.iloc[3] + 0.1).all()
    assert stable.splits["A similar split"].tolist() == [1]

    page = Page(render(data, fit, comparison, stable))
    assert not page.tags & {"b", "i", "u", "em", "script"}
    for words in (f"{MARKUP} < ", "<em>Title</em>", "Dropped 3 rows", "117 of 120", "trial & co"):
        assert words in page.text
    assert page.addresses
    for address in page.addresses:
        assert b"<svg" in base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"))


def test_a_split_on_noise_is_shown_to_be_unstable(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 13))).add_prefix("x")
    table.to_csv(tmp_path / "noise.csv", index=False)
    data = read_own_data(tmp_path / "noise.csv", "x0")
    fit = fit_tree(data, max_depth=1, search="greedy", complexity=0)
    assert stability(data, fit, resamples=10).splits["A similar split"][0] <= 0.5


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
        ({"target": "days", "event": "days"}, "different columns"),
    ],
)
def test_a_wrong_question_gets_a_clear_answer(file, options, message):
    with pytest.raises(ValueError, match=message):
        read_own_data(file, **options)


def test_makes_variables_become_the_notebooks_parameters(file, monkeypatch):
    variables = {"DATA": str(file), "TARGET": "-$x y", "DROP": 'a, "b,c"', "MINIMIZE": "no"}
    for name, value in (variables | {"DOSES": "1,2.5", "SKIP_LINES": "2"}).items():
        monkeypatch.setenv(f"REPORT_{name}", value)
    parameters = command.parse(["--depth", "2"])
    assert parameters.pop("out").endswith("trial & co.html")
    assert parameters == {
        "data": str(file),
        "target": "-$x y",
        "drop": ["a", "b,c"],
        "minimize": False,
        "doses": [1, 2.5],
        "depth": 2,
        "reading": {"skip_lines": [2]},
    }
    cells, declared = nbformat.read(NOTEBOOKS / "report.ipynb", 4).cells, {}
    exec(next(c.source for c in cells if "parameters" in c.metadata.get("tags", ())), {}, declared)
    assert set(declared) == {*command._ANALYSIS, "reading"}


def test_the_page_never_replaces_the_data(file):
    with pytest.raises(SystemExit):
        command.parse(["--data", str(file), "--target", "label", "--out", str(file)])


def test_outcomes_as_a_spreadsheet_spells_them(tmp_path, monkeypatch):
    monkeypatch.setattr("annealtree.report.evidence.N_FOLDS", 2)
    path = tmp_path / "table.csv"
    path.write_text("x,grade,gaps,died\n" + "1,0.5,0,TRUE\n2,0.5,1,FALSE\n" * 15 + "3,1.5,,TRUE\n")
    assert read_own_data(path, "x", event="died", event_value="TRUE").y["event"].sum() == 16
    assert read_own_data(path, "gaps").y.astype(str).unique().tolist() == ["0", "1"]
    data = read_own_data(path, "grade", task="classification")
    fit = fit_tree(data, max_depth=1, search="greedy", complexity=0.01)
    assert fit.tree.classes_.tolist() == [0.5, 1.5]
    assert compare(data, fit, n_estimators=2).table["AUC ↑"].str.endswith("(one fold)").all()
