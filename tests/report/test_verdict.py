"""The sentences that open a report, on tables whose truth is known."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from annealtree.report import command
from annealtree.report.data import read_own_data, read_second_cohort
from annealtree.report.evidence import compare, fit_tree, stability, validate
from annealtree.report.page import render
from annealtree.report.subject import Subject
from annealtree.report.verdict import verdict

QUICK = {"search": "greedy", "complexity": 0.02, "max_depth": 2, "teacher": "none", "n_jobs": 1}
N = 400


def saved(path, outcome, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(-1, 1, (N, 3)).round(2), columns=list("abc"))
    table = table.assign(**outcome(table, rng))
    table.to_csv(path, index=False)
    return path


def evidence(folder, outcome, reading=None, **options):
    data = read_own_data(saved(folder / "t.csv", outcome), "y", **reading or {})
    fit = fit_tree(data, **QUICK | options)
    return data, fit, compare(data, fit), stability(data, fit, 2)


def text(*found):
    page = render(*found).partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def opening(data, fit, comparison, stable):
    paragraphs, doubts = verdict(Subject(data, fit.tree, None), comparison, stable)
    return " ".join([*paragraphs.values(), *doubts])


def corner(table, rng):
    return {"y": 4.0 * ((table.a > 0) & (table.b > 0)) + rng.normal(size=N)}


@pytest.fixture(scope="module")
def cornered(tmp_path_factory):
    return evidence(tmp_path_factory.mktemp("own"), corner)


def test_a_subgroup_makes_the_tree_clearly_better(cornered):
    said = opening(*cornered)
    assert re.search("sorts the 400 rows into 3 groups, by (a and b|b and a)", said)
    assert "clearly better than giving every row" in said
    assert re.search(r"clearly better than a linear regression \([23]\d% less error", said)
    assert "clearly worse" not in said and "slopes" not in said and "may be chance" not in said
    assert re.search("Linear regression [^A-Z]* clearly worse than the tree", text(*cornered))


def test_a_trend_makes_it_clearly_worse_and_slopes_are_offered(tmp_path):
    found = evidence(
        tmp_path, lambda t, rng: {"y": t.a + t.b + rng.normal(0, 0.2, N)}, max_leaves=3
    )
    said = text(*found)
    assert "It predicts clearly worse than a linear regression" in said
    assert "A tree with slopes, which" in said and "add SLOPES=yes and MAX_TERMS=2" in said
    assert sorted(found[2].sloped.slopes_["feature"]) == ["a", "b"]


def test_a_yes_no_feature_gives_no_clear_difference(tmp_path):
    def outcome(table, rng):
        return {"a": table.a > 0, "y": rng.random(N) < np.where(table.a > 0, 0.8, 0.2)}

    found = evidence(tmp_path, outcome, {"drop": ["b", "c"]}, slopes=False)
    said = opening(*found)
    assert "no clear difference from a logistic regression" in said
    assert "clearly better than giving every row" in said and "clearly worse" not in said
    assert list(found[2].evaluation.rivals) == ["regression", "cart", "forest", "No split"]


def test_noise_gives_one_leaf_and_no_claim(tmp_path):
    found = evidence(tmp_path, lambda t, rng: {"y": rng.random(N) < 0.3}, complexity=0.1)
    share = found[0].y.mean()
    said = text(*found).partition("What to distrust")[0]
    assert f"no split: it gives all 400 rows the same chance of y, {share:.1%}." in said
    assert "does not show that nothing matters" in said and "every row the same" not in said


@pytest.mark.parametrize(
    ("interval", "words"),
    [
        ((0.01, 0.2), "clearly worse than a linear"),
        ((-0.2, -0.01), "clearly better than a linear"),
        ((-0.001, 0.2), "no clear difference from a linear"),
        ((-0.2, 0.001), "no clear difference from a linear"),
        ((1e-17, 2e-17), "no clear difference from a linear"),
        ((np.nan, np.nan), "no clear difference from a linear"),
    ],
)
def test_the_interval_alone_decides(cornered, interval, words):
    data, fit, comparison, stable = cornered
    differences = comparison.evaluation.differences.copy()
    differences.loc[("regression", "rmse"), ["low", "high"]] = interval
    changed = replace(comparison.evaluation, differences=differences)
    assert words in opening(data, fit, replace(comparison, evaluation=changed), stable)


@pytest.mark.parametrize(("n_classes", "criterion"), [(3, None), (2, "f1")])
def test_slopes_are_not_tried_where_they_would_be_refused(tmp_path, n_classes, criterion):
    path = saved(tmp_path / "t.csv", lambda t, rng: {"y": np.arange(N) % n_classes})
    options = QUICK | {"search": "anneal", "max_depth": 0, "criterion": criterion}
    assert not fit_tree(read_own_data(path, "y"), **options).others


def test_a_rule_that_seldom_returns_is_named(cornered):
    *found, stable = cornered
    splits = stable.splits.assign(similar=[1, 0.4])
    said = opening(*found, stable._replace(splits=splits))
    assert f"1 of its 2 rules may be chance: {splits['split'].iloc[1]}." in said


def test_a_second_cohort_shows_where_the_predictions_fail(cornered, tmp_path):
    data, fit, comparison, _ = cornered
    path = saved(tmp_path / "b.csv", lambda t, rng: {"y": corner(t, rng)["y"] / 2 + 3}, seed=1)
    pd.read_csv(path).drop(columns="c").to_csv(path, index=False)
    said = text(*cornered, validate(read_second_cohort(path, data, fit.tree), fit, comparison))
    assert "In the second cohort, its predictions are too extreme and too low on average" in said
    assert "only the columns that both files hold" in said and "has not been tested" not in said


def test_a_second_cohort_that_falls_in_one_leaf_earns_no_praise(cornered, tmp_path):
    def sicker(table, rng):  # whose mean is nearer the worst leaf's than the first cohort's
        return {"a": table.a + 3, "b": table.b + 3, "y": 5 + rng.normal(size=N)}

    data, fit, comparison, _ = cornered
    second = read_second_cohort(saved(tmp_path / "b.csv", sicker, seed=1), data, fit.tree)
    said = text(*cornered, validate(second, fit, comparison))
    assert "of b.csv, it is no better than giving every row the same prediction" in said


def test_names_and_units_reach_the_whole_page_and_options_keep_the_files(tmp_path):
    def outcome(table, rng):
        hazard = np.exp(1.5 * table.a + 2 * (table.b > 0))
        return {"y": rng.exponential(5 / hazard), "status": rng.random(N) < 0.8}

    names, units = {"a": "Age", "b": "Size", "status": "relapse"}, {"a": "decades", "y": "years"}
    steer = {"fixed_splits": {"": ("b", 0)}, "monotonic_cst": {"a": 1}, "search": "anneal"}
    reading = {"event": "status", "names": names, "units": units}
    found = evidence(tmp_path, outcome, reading, horizon=1, slopes=True, max_terms=2, **steer)
    said = text(*found)
    assert said.startswith("A decision tree for the risk of relapse by 1 year From")
    assert "2 groups, by Size. It then moves each row's prediction up or down with Age (dec" in said
    for risk in found[1].tree.export_rules(horizon=1)["risk"]:  # in the table, and in the text
        assert said.count(f" {risk:.1%} ") == 2
    assert not re.search(r"\b[ab] [<>]|of a above", said)
    assert found[2].evaluation.rivals["No split"].scores.loc["auc", "estimate"] == 0.5


@pytest.mark.parametrize("criterion", [None, "tweedie"])
def test_totals_are_judged_as_rates_by_their_deviance(tmp_path, criterion):
    def outcome(table, rng):
        years = rng.uniform(1, 5, N)
        return {"years": years, "y": rng.poisson(years * np.where(table.a > 0, 1, 0.1))}

    found = evidence(tmp_path, outcome, {"exposure": "years"}, criterion=criterion, complexity=0.1)
    data, fit, *_ = found
    assert np.unique(fit.tree.predict(data.X)) == pytest.approx([0.1, 1], rel=0.3)
    second = validate(read_second_cohort(tmp_path / "t.csv", data, fit.tree), fit, found[2])
    said, name = text(*found, second), (criterion or "poisson").title()
    assert f"clearly better than a {name} regression" in said and f"{name} deviance" in said
    assert "The predicted y per unit of years runs from" in said
    flags = ["--data=t.csv", "--target=y", "--criterion=poisson"]
    assert command.parse(flags)["task"] == "regression"


def test_a_trial_gets_each_arms_effect_and_its_subgroups(tmp_path):
    def outcome(table, rng):
        arm = rng.choice(["drug", "placebo", "sugar"], N)
        return {"arm": arm, "y": (arm == "drug") * (1 + 4 * (table.a > 0)) + rng.normal(size=N)}

    options = {"control": "placebo", "randomised": True, "n_estimators": 3, "complexity": 0.1}
    found = evidence(tmp_path, outcome, {"treatment": "arm"}, slopes=True, **options)
    said, (drug, sugar) = text(*found), found[2].effects
    assert "Against placebo, drug raises y." in said and "is evidence that the effect" in said
    assert "no evidence that sugar, against placebo, changes y" in said
    assert "It gives drug to every row" in said and "Unless the treatment was random" not in said
    assert drug.leaves["effect"].tolist() == pytest.approx([1, 5], abs=0.7) and drug.tree.slopes
    # The table of arms and each arm's own sentence must give the same figure.
    assert drug.arms.loc["sugar", "effect"] == pytest.approx(sugar.average.estimate)
    assert "Were the arms alike?" in said
    with pytest.raises(ValueError, match="treated"):
        fit_tree(found[0], **QUICK | options, treated=["pill"])


def test_doses_are_compared_too(tmp_path):
    def outcome(table, rng):
        return {"mg": (dose := rng.uniform(0, 30, N)), "y": dose / 10 + rng.normal(size=N)}

    options = {"doses": [5.0, 15.0, 25.0], "treated": ["25"], "n_estimators": 2, "complexity": 0.1}
    said = text(*evidence(tmp_path, outcome, {"treatment": "mg"}, **options))
    assert re.search("Against treatment 5(.0)?, treatment 25(.0)? raises y", said)
    assert "Unless the treatment was randomised" in said


def test_the_arms_are_still_compared_if_no_effect_tree_can_be_grown(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise ValueError("Too few rows.")

    def outcome(table, rng):
        return {"arm": (arm := np.arange(N) % 2), "y": 3 * arm + rng.normal(0, 0.1, N)}

    monkeypatch.setattr("annealtree.evaluate_effects", refuse)
    said = text(*evidence(tmp_path, outcome, {"treatment": "arm"}, control="1", n_estimators=2))
    assert "cannot say who gains most. Too few rows." in said and "Who gains most" not in said
    assert re.search(r"against treatment 1 .* 0 200 200 -(3\.0|2\.9)", said)


def test_repeated_subjects_draw_a_warning(tmp_path):
    path = saved(tmp_path / "t.csv", lambda t, rng: {"y": t.a > 0, "id": np.arange(N) // 2})
    assert "give that column as GROUPS" in read_own_data(path, "y").warnings[0]
    assert not read_own_data(path, "y", groups="id").warnings
