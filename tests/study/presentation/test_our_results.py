"""The last chapter's numbers, against the benchmarks' own report and against planted runs."""

import numpy as np
import pandas as pd
import pytest

from annealtree.study.paths import RESULTS
from annealtree.study.presentation import anytime, dosing_splits, heldout
from annealtree.study.profile import Profile
from benchmarks.heldout import report, tables

FULL = Profile("full")


@pytest.fixture(scope="module")
def runs():
    return heldout.read_runs(FULL)


@pytest.mark.parametrize(
    ("task", "rival"),
    [("classification", "cart"), ("regression", "cart_shrunk"), ("survival", "sksurv")],
)
def test_the_ratios_match_the_benchmark_s_report(runs, task, rival):
    compared = heldout.compare(runs).set_index(["task", "rival", "limit"])
    for limit in tables.LIMITS:
        means = report.paired(runs[runs["table"].isin(tables.names(task))], ["ours", rival], limit)
        expected, row = report.ratio(means["ours"], means[rival]), compared.loc[task, rival, limit]
        del expected["se"]
        assert row[list(expected)].to_dict() == pytest.approx(expected)
        assert row["loss"] == pytest.approx(means["ours"].mean())


def test_an_acic_problem_counts_once_at_its_two_sizes(runs):
    compared = heldout.compare(runs)
    problems = {problem for problem, _ in tables.ACIC.values()}
    assert set(compared.loc[compared["task"] == "policy", "problems"]) == {len(problems)}


def test_only_splits_that_both_methods_ran_are_compared(runs):
    planted = runs[runs["method"].isin(["ours", "sksurv"]) & (runs["task"] == "survival")]
    ours = planted["method"] == "ours"
    planted = planted.assign(loss=np.where(ours, np.where(planted["split"] == 0, 1.0, 50.0), 2.0))
    compared = heldout.compare(planted[ours | (planted["split"] == 0)])
    assert compared["ratio"].tolist() == pytest.approx([0.5] * 3)


@pytest.mark.parametrize(("factor", "verdict"), [(0.2, "lower"), (5.0, "higher")])
def test_the_findings_follow_the_runs(runs, factor, verdict, monkeypatch):
    scaled = runs.assign(loss=runs["loss"] * np.where(runs["method"] == "ours", factor, 1))
    monkeypatch.setattr(heldout, "read_runs", lambda _: scaled)
    said = heldout.findings(FULL)
    assert said.count(f"our loss is {verdict} at") == said.count("our loss is") == 11


def test_an_anytime_curve_waits_for_every_seed(tmp_path):
    losses = {
        ("anneal", 0): {0.1: 0.1, 0.5: 0.1, 1.0: 0.1},
        ("anneal", 1): {0.5: 0.5, 1.0: 0.2},
        ("local", 0): {0.1: 0.9, 1.0: 0.3},
        ("other", 0): {1.0: 0.05},
    }
    rows = [(*run, *point) for run, curve in losses.items() for point in curve.items()]
    (tmp_path / "results" / "benchmarks").mkdir(parents=True)
    table = pd.DataFrame(rows, columns=["method", "seed", "seconds", "objective"])
    table.assign(task="survival", dataset="a").to_csv(tmp_path / "results/benchmarks/anytime.csv")
    profile = Profile("quick", tmp_path)
    (line, *_) = anytime.figure(profile).axes[0].lines
    assert line.get_xydata() == pytest.approx(np.array([[0.5, 0.3], [1.0, 0.15]]))
    assert anytime.table(profile).parts[0]["ours is as low by"].tolist() == ["", "0.5 s", "never"]
    local, other = anytime.findings(profile).splitlines()
    assert "on 1 of 1 problem, within 0.5 s" in local and "on 0 of 1" in other


def test_the_warfarin_tables_sum_up_the_saved_splits():
    saved = pd.read_csv(RESULTS / "benchmarks" / "warfarin.csv")
    rules = dosing_splits.rules_table(FULL).parts[0].set_index("rule")
    lead = 100 * (saved["value_truth"] - saved["cart"]).mean()
    assert rules.at["CART", "the tree's lead"].startswith(f"{lead:+.1f} [")
    covering = saved["gain_truth"].between(saved["gain_low"], saved["gain_high"]).sum()
    coverage = dosing_splits.coverage_table(FULL).parts[0].iloc[1]
    assert coverage["intervals that cover the truth"] == f"{covering} of {len(saved)}"
