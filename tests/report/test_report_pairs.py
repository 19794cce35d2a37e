"""The report on a tree that splits on two features."""

import html

import numpy as np
import pandas as pd

from annealtree.report.data import read_own_data
from annealtree.report.evidence import compare, fit_tree, stability
from annealtree.report.page import render


def test_the_page_shows_the_pair_and_credits_both_columns(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).integers(1, 10, (300, 3)), columns=list("abc"))
    table["label"] = np.where(table["a"] - table["b"] < 1, "ill", "well")
    table.to_csv(tmp_path / "table.csv", index=False)
    data = read_own_data(tmp_path / "table.csv", "label")
    quick = {"search": "greedy", "complexity": 0.01, "n_jobs": 1}
    fit = fit_tree(data, max_depth=1, max_split_features=2, **quick)
    stable = stability(data, fit, resamples=3)
    assert stable.splits["similar"].tolist() == [1]
    assert stable.columns["root"].to_dict() == {"a": 1, "b": 1}
    page = render(data, fit, compare(data, fit), stable)
    assert "a - b < 1" in html.unescape(page)
