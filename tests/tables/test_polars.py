"""Polars gives what pandas does, in X and in every argument that has a value for each row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from four_tasks import make
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import annealtree as at

N, GRADES = 160, ["none", "mild", "severe"]
RNG = np.random.default_rng(0)
AGE = RNG.normal(size=N)
NOISY = AGE + RNG.normal(size=N) / 2
FEATURES = ["age", "site", "stage", "day"]
PANDAS = pd.DataFrame(
    {
        "age": AGE,
        "site": RNG.choice(["b", "a", None], N),
        "stage": pd.Categorical(RNG.choice(GRADES, N), GRADES, ordered=True),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 99, N), unit="D"),
        "pressure": NOISY,
        "visits": RNG.poisson(np.exp(AGE)),
        "grade": pd.Categorical.from_codes(np.digitize(NOISY, [-0.5, 0.5]), GRADES, ordered=True),
        # The first row has the later word, which Polars then hands over as the first level.
        "state": pd.Categorical(np.where((NOISY > 0) == (NOISY[0] > 0), "well", "ill")),
        "time": RNG.exponential(np.exp(-AGE)).round(2) + 0.01,
        "event": RNG.random(N) < 0.8,
        "arm": pd.Categorical(RNG.choice(["none", "drug"], N), ["none", "drug"], ordered=True),
        "weight": RNG.random(N) + 0.5,
        "ward": RNG.integers(0, 50, N).astype(str),
        "n": RNG.integers(1, 3, N),
        "drug": 0.4,
        "none": 0.6,
    }
)
POLARS = pl.from_pandas(PANDAS.astype({"state": str})).with_columns(
    pl.col("stage", "grade").cast(pl.String).cast(pl.Enum(GRADES)),
    pl.col("arm").cast(pl.String).cast(pl.Enum(["none", "drug"])),
    pl.col("state").cast(pl.Categorical),
    pl.col("day").cast(pl.Date),
)
FITS = {
    "number": ("regression", "pressure", {}),
    "rate": ("regression", "visits", {"criterion": "poisson"}),
    "ordered": ("classification", "grade", {}),
    "two words": ("classification", "state", {}),
    "survival": ("survival", ["time", "event"], {}),
    "horizon": ("classification", ["time", "event"], {"horizon": 0.5}),
}


@pytest.mark.parametrize("case", FITS)
def test_fits_scores_and_evaluations(case):
    task, outcome, parameters = FITS[case]

    def results(table):
        X, y = table[FEATURES], table[outcome]
        by_row = {"sample_weight": table["weight"], "groups": table["ward"], "counts": table["n"]}
        by_row |= {"exposure": table["weight"]} if case == "rate" else {}
        tree = make(task, max_depth=1, **parameters).fit(X, y, **by_row)
        found = at.evaluate_tree(tree, X, y, n_folds=2, random_state=0, **by_row)
        stable = at.split_stability(tree, X, y, n_resamples=1, random_state=0, **by_row)
        del by_row["groups"]
        texts = tree.refit(X, y, **by_row).export_text(), tree.explain_row(X[:1]), repr(found)
        return *texts, tree.export_rules().to_csv(), tree.score(X, y, **by_row), stable.to_csv()

    assert results(POLARS) == results(PANDAS)


def test_pipelines_rivals_and_rule_lists():
    def results(table):
        piped, X = make_pipeline(StandardScaler(), make("regression", max_depth=1)), table[["age"]]
        rivals = {"line": LinearRegression(), "given": table["age"], "built in": "regression"}
        found = at.evaluate_tree(piped, X, table["pressure"], rivals=rivals, random_state=0)
        rules = at.OptimalRuleList(complexity=0.05).fit(X, table["state"])
        return repr(found), rules.export_text(), rules.score(X, table["state"])

    assert results(POLARS) == results(PANDAS)


@pytest.mark.parametrize(("outcome", "horizon"), [("pressure", None), (["time", "event"], 0.5)])
def test_rewards_policies_and_effects(outcome, horizon):
    def results(table):
        X, arm, y = table[FEATURES], table["arm"], table[outcome]
        known = {"propensity": table[["drug", "none"]], "n_estimators": 3, "n_folds": 2}
        estimator = at.RewardEstimator(horizon=horizon, n_jobs=1, random_state=0, **known)
        rewards = estimator.fit_predict(X, arm, y, groups=table["ward"])
        tree = make("policy", max_depth=1).fit(X, rewards, treatment=arm)
        options = {"rewards": estimator, "confounders": table["weight"], "random_state": 0}
        new = X.tail(N // 2), arm.tail(N // 2), y.tail(N // 2)
        estimator.set_params(propensity=0.4)
        options["confounders"] = options["confounders"].tail(N // 2)
        found = at.evaluate_policy(tree, *new, refit=False, **options)
        effects = at.OptimalEffectTree(1, search="greedy", complexity=0).fit(X, rewards)
        matched = at.prognostic_match(
            X, arm, y, treated="drug", horizon=horizon, n_folds=2, random_state=0
        )
        return (
            rewards.to_csv(),
            tree.export_text(),
            found.verdict,
            effects.export_text(),
            [*matched.rows],
        )

    assert results(POLARS) == results(PANDAS)
