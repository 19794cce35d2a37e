"""The last chapter's numbers, against the benchmarks' own report and against planted runs."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap

from annealtree.study.paths import RESULTS
from annealtree.study.presentation.our_results import (
    anytime,
    dosing_splits,
    effects,
    heldout,
    kinds,
    ratios,
    slopes,
)
from annealtree.study.profile import Profile
from benchmarks.effects import accuracy, inference
from benchmarks.heldout import report, tables

FULL = Profile("full")


@pytest.fixture(scope="module")
def runs():
    return heldout.read_runs(FULL)


@pytest.mark.parametrize(
    ("task", "rival"),
    [
        ("classification", "cart"),
        ("regression", "cart_shrunk"),
        ("survival", "sksurv"),
        ("survival", "regression"),
    ],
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


@pytest.mark.parametrize(("factor", "verdict"), [(0.1, "lower"), (10.0, "higher")])
def test_the_findings_follow_the_runs(runs, factor, verdict, monkeypatch):
    scaled = runs.assign(loss=runs["loss"] * np.where(runs["method"] == "ours", factor, 1))
    monkeypatch.setattr(heldout, "read_runs", lambda _: scaled)
    said = heldout.findings(FULL)
    assert said.count(f"our loss is {verdict} at") == said.count("our loss is") == 14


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


def test_a_ratio_of_means_has_the_interval_of_a_paired_bootstrap():
    theirs = pd.Series(np.random.default_rng(0).uniform(0.2, 1, 30))
    ours = theirs * np.linspace(0.6, 1.1, 30)
    found = ratios.ratio_of_means(ours, theirs)
    expected = bootstrap(
        (ours, theirs),
        lambda a, b, axis: a.sum(axis) / b.sum(axis),
        paired=True,
        method="percentile",
        random_state=1,
    ).confidence_interval
    assert [found["low"], found["high"]] == pytest.approx(list(expected), abs=0.005)
    assert (found["won"], found["lost"]) == (24, 6)


@pytest.mark.parametrize("rival", ["forward", "penalised", "pilot"])
def test_slopes_meet_a_rival_as_in_the_benchmark_s_report(rival):
    runs = pd.concat(ratios.saved(FULL, f"slopes_{n}").assign(method=n) for n in ("slopes", rival))
    runs = runs[(runs["task"] == "regression") & ((runs["limit"] > 0) | (rival == "penalised"))]
    means = report.paired(runs, ["slopes", rival], slopes.TERMS).mean()
    compared = slopes.compare(FULL).set_index(["task", "rival", "limit"])
    found = compared.loc["regression", rival, slopes.TERMS]
    assert found["ratio"] == pytest.approx(means["slopes"] / means[rival])


def test_the_effects_match_the_benchmarks_own_sums():
    expected = accuracy.summarise(ratios.saved(FULL, "effect_errors"))["over econml"]
    found = effects.compare(FULL).set_index(["model", "suite"])["ratio"]
    for model, label in effects.MODELS.items():
        assert found[label, "planted effects"] == pytest.approx(expected.loc[model, "planted"])
        assert found[label, "ACIC, 600 rows"] == pytest.approx(expected.loc[model, "ACIC 600"])
    runs = ratios.saved(FULL, "effect_tests")
    assert set(effects.WORLDS) == set(inference.CONSTANT | inference.VARYING)
    for test in ("p", "linear_p"):
        shares = inference.summarise(runs)[test].dropna().to_dict()
        assert effects.rejections(runs, test)["share"].dropna().to_dict() == pytest.approx(shares)


def test_each_kind_meets_its_own_better_rival(monkeypatch):
    errors = {"a": (0.1, 0.2, 0.8), "b": (0.3, 0.9, 0.1)}
    rows = [
        (kind, "regression", seed, method, error * (1 + seed))
        for kind, three in errors.items()
        for method, error in zip(kinds.METHODS, three, strict=True)
        for seed in range(3)
    ]
    runs = pd.DataFrame(rows, columns=["kind", "task", "seed", "method", "error"])
    found = kinds.compare(runs)["ratio"].to_dict()
    assert found == pytest.approx({"a": 0.5, "b": 3, kinds.ALL: 0.4 / 0.9})
    monkeypatch.setattr(ratios, "saved", lambda *_: runs)
    assert kinds.findings(FULL).endswith(
        "lower on these kinds: a.\n- It is higher on these kinds: b."
    )
