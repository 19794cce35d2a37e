"""The printed rules, read back from their words alone, must send each row where the tree does."""

import operator
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drawn_trees import TASKS, messy_table, random_view

from annealtree.explain.text.dot import export_dot
from annealtree.explain.text.leaf_table import export_rules
from annealtree.explain.text.tree import explain_row, export_text
from annealtree.explain.words import percent, rounded

SIGNS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge, "=": operator.eq}
AWKWARD = ['say "when"', "a<b & c&amp;", "$x$ or $", "back\\slash\\n", "Возраст 年齢"]


def stranger_table(seed):
    """New rows, with missing values in every column, and levels that training never saw."""
    rng = np.random.default_rng(seed)
    table = messy_table(rng, 150).astype({"smoker": "boolean"})
    table.loc[rng.random(150) < 0.2, ["site", "town"]] = "new"
    return table.mask(rng.random(table.shape) < 0.2)


def follows(words, table):
    """Read one condition as a person would, knowing only the words and the raw table."""
    test, *also = words.removeprefix("(").removesuffix(")").split(" or ")
    name = next(word for word in test.split() if word in table)
    values = table[name]
    present = values.dropna()
    before, _, after = test.partition(name + " ")
    if after.startswith("is "):
        return values.isna().to_numpy() == (after == "is missing")
    if listing := re.fullmatch(r"(not )?in \{(.*)\}", after):
        holds = present.isin(listing[2].split(", ")) != bool(listing[1])
        holds |= present.eq("new") & ("unseen" in also)
    else:
        parse = {"grade": str, "smoker": "True".__eq__, "seen": pd.Timestamp}.get(name, float)
        sign, bound = after.split(" ", 1)
        holds = SIGNS[sign](present, parse(bound))
        if before:
            holds &= present >= parse(before.removesuffix(" <= "))
    return holds.reindex(values.index, fill_value="missing" in also).to_numpy(dtype=bool)


@pytest.mark.parametrize("seed", range(8))
def test_each_row_meets_the_rule_of_its_leaf_and_no_other(seed):
    view, table = random_view("classification", 14, seed), stranger_table(seed)
    leaf = view.tree.apply(view.schema.encode(table))
    for number, rule in export_rules(view)["rule"].items():
        meets = np.all([follows(term, table) for term in rule.split(" and ")], axis=0)
        np.testing.assert_array_equal(meets, leaf == number, err_msg=rule)


@pytest.mark.parametrize("seed", range(8))
def test_following_the_text_and_its_footnotes_reaches_the_leaf(seed):
    view, table = random_view("regression", 14, seed), stranger_table(seed)
    leaf = view.tree.apply(view.schema.encode(table))
    reaching, ends = [np.ones(len(table), dtype=bool)], 0
    for line in export_text(view).partition("\n\n")[0].splitlines()[1:]:
        indent, mark, words, star, number = re.fullmatch(
            r"([| ]*)([|`])-- (.*?)( \*)?(?: -> .*\[leaf (\d+);.*)?", line
        ).groups()
        words += " or missing" * bool(star) + " or unseen" * (mark == "`")
        depth = len(indent) // 4
        reaching[depth + 1 :] = [reaching[depth] & follows(words, table)]
        if number:
            ends += 1
            np.testing.assert_array_equal(reaching[-1], leaf == int(number), err_msg=line)
    assert ends == 14


def test_short_rules_are_exact_on_the_training_rows():
    table = messy_table(np.random.default_rng(5))
    view = random_view("classification", 20, table=table)
    rules = export_rules(view)
    for rule, rows in zip(rules["short_rule"], rules["rows"], strict=True):
        assert np.all([follows(term, table) for term in rule.split(" and ")], axis=0).sum() == rows


@pytest.mark.parametrize("task", TASKS)
def test_a_rows_path_ends_in_its_leaf(task):
    view = random_view(task, 10, seed=2)
    X = view.schema.encode(stranger_table(0))[:25]
    for row, leaf in zip(X, view.tree.apply(X), strict=True):
        *steps, last = explain_row(view, row).splitlines()
        assert len(steps) == view.tree.depth[leaf]
        assert f"[leaf {leaf}; {view.summary.rows[leaf]} row" in last


@pytest.mark.parametrize("task", TASKS)
def test_one_leaf(task):
    view = replace(random_view(task, 1), note="Proved on binned thresholds.")
    assert export_text(view).startswith("all rows -> ")
    assert export_text(view).endswith(view.note)
    assert export_rules(view)[["rule", "rows"]].to_numpy().tolist() == [["all rows", 600]]
    assert "->" not in export_dot(view)


def test_a_split_on_missingness_says_so():
    view = random_view("classification", 2, table=pd.DataFrame({"x": [0, 0, 0, np.nan, np.nan]}))
    assert export_rules(view)["rule"].tolist() == ["x is not missing", "x is missing"]


def test_levels_that_could_be_misread_are_quoted():
    view = random_view("regression", 2, table=pd.DataFrame({"x": ["a, b", "missing"]}))
    assert set(export_rules(view)["short_rule"]) == {'x in {"a, b"}', 'x in {"missing"}'}


@pytest.mark.parametrize("name", AWKWARD)
def test_names_appear_as_typed(name):
    table = pd.DataFrame({name: [0.0, 1.0]})
    view = random_view("classification", 2, table=table, labels=(name + "0", name + "1"))
    assert f"{name} < 1" in export_text(view)
    assert f"{name} is 0, so" in explain_row(view, np.zeros(1))
    assert export_rules(view)["short_rule"][1] == f"{name} < 1"
    label = re.search(r'\n  0 \[label="((?:[^"\\]|\\.)*)\\n" \+', export_dot(view))[1]
    assert re.sub(r"\\(.)", r"\1", label).replace("&amp;", "&") == name


def test_dot_has_every_edge_and_marks_the_way_of_missing_values():
    view = random_view("policy", 9, seed=4)
    edges = re.findall(r"\n  (\d+) -> (\d+) .*penwidth=([\d.]+)", export_dot(view))
    assert [int(parent) for parent, _, _ in edges] == view.tree.parent[1:].tolist()
    bold = {int(parent): int(child) for parent, child, width in edges if float(width) > 1}
    node = 0
    while node in bold:
        node = bold[node]
    assert node == view.tree.apply(np.full((1, len(view.schema)), np.nan))[0]


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [(1234.56, 0, "1235"), (0.012345, 0, "0.0123"), (1e9 + 0.25, 0.5, "1000000000.25"),
     (1.7e308, 0, "1.7e+308"), (-0.0, 1, "0"), (100, 0, "100"), (2.5e-9, 0, "2.5e-09")],
)  # fmt: skip
def test_rounding(value, spread, text):
    assert rounded(value, spread) == text


def test_only_an_exact_share_prints_as_none_or_all():
    assert [percent(p) for p in (0, 1e-5, 0.297, 0.99999, 1)] == [
        *("0%", "<0.1%", "29.7%", ">99.9%", "100%")
    ]
