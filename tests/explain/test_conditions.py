"""Columns of two codes, and ordered bands of numbers, read as a person would say them."""

import re

import numpy as np
import pandas as pd
import pytest
from drawn_trees import random_view
from four_tasks import make

import annealtree
from annealtree.explain.conditions import TWO_VALUES_RULE, trace
from annealtree.explain.text.leaf_table import export_rules


@pytest.mark.parametrize("low", [0, 1])
def test_two_codes_are_named_and_the_footnote_places_any_other_number(low, tmp_path):
    X = pd.DataFrame({"node4": [low, low + 1] * 10})
    make("regression").fit(X, X["node4"] * 3.0 + np.arange(20) / 99).save(tmp_path / "tree.json")
    tree = annealtree.load(tmp_path / "tree.json")
    rules = tree.export_rules()
    assert rules["short_rule"].tolist() == [f"node4 = {low}", f"node4 = {low + 1}"]
    assert rules["rule"][1].startswith(f"node4 < {low + 1}")
    assert f"node4 = {low + 1}" in tree.export_text() and TWO_VALUES_RULE in tree.export_text()
    others = pd.DataFrame({"node4": low + np.array([-1, 0, 0.9, 1, 1.1])})
    assert tree.apply(others).tolist() == [1, 1, 1, 2, 2]


def test_a_number_between_the_two_keeps_the_threshold():
    X = pd.DataFrame({"share": [0, 0.5, 1, 1] * 5})
    text = make("classification").fit(X, (X["share"] == 1).to_numpy()).export_text()
    assert "share < " in text and TWO_VALUES_RULE not in text


def test_a_rule_list_names_two_codes_too():
    X = pd.DataFrame({"prior": [0, 1] * 10})
    model = annealtree.OptimalRuleList(complexity=0.001).fit(X, X["prior"].to_numpy())
    assert re.match("if prior = [01]", model.export_text())
    assert TWO_VALUES_RULE in model.export_text() and " = " not in model.rules_[0]


@pytest.mark.parametrize("seed", range(4))
def test_ordered_bands_are_named_with_no_sign_before_them(seed):
    bands = ["<=20", "21-40", "41-60", "61-80", "81-90", "91-99", ">99"]
    table = pd.DataFrame({"age": pd.Categorical(bands * 4, bands, ordered=True)})
    view = random_view("regression", 2 + seed, seed, table)
    leaf, branches = view.tree.apply(view.schema.encode(table)), trace(view)[0]
    for number, rule in export_rules(view)["short_rule"].items():
        named = re.split(", | or ", rule.removeprefix("age is "))
        if ends := re.fullmatch(r"age is from (\S+) to (\S+)", rule):
            named = bands[bands.index(ends[1]) : bands.index(ends[2]) + 1]
        assert table["age"].isin(named).tolist() == (leaf == number).tolist()
        assert branches[number].words(exact=False) == rule
