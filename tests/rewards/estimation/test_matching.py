"""Prognostic matching and its balance table."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

from annealtree import prognostic_match


def cohort(n, seed=0):
    """Return rows where the high-risk are treated more often, and the effect is 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"risk": rng.normal(size=n), "$site_$": rng.choice(["a", "b", None], n)})
    treatment = (rng.random(n) < expit(0.8 * X["risk"].to_numpy() - 2)).astype(int)
    return X, treatment, treatment - 2 * X["risk"].to_numpy() + 0.3 * rng.normal(size=n)


def match(*data, **options):
    return prognostic_match(*data, **{"model": LinearRegression(), "random_state": 0} | options)


@pytest.mark.parametrize("n", [1500, 8000])  # the larger is matched in parts
def test_matching_removes_the_confounding(n):
    X, treatment, outcome = cohort(n)
    found = match(X, treatment, outcome)
    treated, control = found.pairs["treated"], found.pairs["control"]
    assert treated.tolist() == np.flatnonzero(treatment).tolist()
    assert control.is_unique
    assert not treatment[control].any()
    assert (outcome[treated] - outcome[control]).mean() == pytest.approx(1, abs=0.1)
    risk = X["risk"].to_numpy()
    spread = np.sqrt((risk[treatment == 1].var(ddof=1) + risk[treatment == 0].var(ddof=1)) / 2)
    balance = found.balance.loc["risk"]
    assert balance["smd_after"] == pytest.approx((risk[treated] - risk[control]).mean() / spread)
    assert balance["smd_before"] > 0.6
    assert abs(balance["smd_after"]) < 0.05


def test_the_pairs_are_the_best_possible():
    rng = np.random.default_rng(0)
    found = match(rng.normal(size=(11, 1)), [1] * 4 + [0] * 7, rng.normal(size=11))
    least = min(
        ((found.score[:4] - found.score[list(controls)]) ** 2).sum()
        for controls in itertools.permutations(range(4, 11), 4)
    )
    assert (found.pairs["distance"] ** 2).sum() == pytest.approx(least)


def test_the_score_ignores_the_outcomes_of_the_treated():
    X, treatment, outcome = cohort(200)
    assert match(X, treatment, outcome).pairs.equals(
        match(X, treatment, outcome * 9**treatment).pairs
    )


def test_a_ratio_a_caliper_and_the_figure():
    X, treatment, outcome = cohort(300)
    with pytest.warns(UserWarning, match="treated rows found no control"):
        found = match(X, np.where(treatment, "a", "b"), outcome, treated="a", ratio=2, caliper=0.01)
    assert found.pairs["distance"].max() <= 0.01 * found.score.std()
    assert found.pairs["treated"].value_counts().max() == 2
    assert len(found.unmatched) + found.pairs["treated"].nunique() == treatment.sum()
    assert (pd.Series(treatment[found.rows]).groupby(found.groups).sum() == 1).all()
    ax = found.plot()
    ax.figure.draw_without_rendering()
    assert "$site_$ is missing" in [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("treatment", "options", "message"),
    [
        (["a", "b"] * 15, {}, "treated must say which"),
        ([0, 1, 2] * 10, {}, "two treatments"),
        ([0] + [1] * 29, {}, "Too few rows or groups are untreated"),
        ([0, 1] * 15, {"ratio": 0}, "ratio"),
        ([0, 1] * 15, {"caliper": 1e-12}, "Widen it"),
    ],
)
def test_bad_input_is_named(treatment, options, message):
    X, _, outcome = cohort(30)
    with pytest.raises(ValueError, match=message):
        match(X, treatment, outcome, **options)
