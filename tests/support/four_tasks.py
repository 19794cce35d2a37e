"""One way to set up each task, for tests that apply to all of them."""

import numpy as np
import pandas as pd
import pytest

import annealtree
from annealtree import AnnealSearch, LocalSearch, ThesisSearch

MODELS = {
    "classification": "OptimalTreeClassifier",
    "regression": "OptimalTreeRegressor",
    "survival": "OptimalSurvivalTree",
    "policy": "OptimalPolicyTree",
    "effect": "OptimalEffectTree",
}
SEARCHES = {
    "greedy": "greedy",
    "local": LocalSearch(n_starts=3),
    "thesis": ThesisSearch(n_starts=2, rate=0.5),
    "anneal": AnnealSearch(effort=0.02),
}
each_task = pytest.mark.parametrize("task", MODELS)
each_released_task = pytest.mark.parametrize("task", list(MODELS)[:4])  # these have old files
each_search = pytest.mark.parametrize("search", SEARCHES)


def make(task, search="greedy", **params):
    """Return a quick estimator without regularisation."""
    defaults = {"complexity": 0, "min_samples_leaf": 1, "n_jobs": 1, "random_state": 0}
    kind = getattr(annealtree, MODELS[task])
    return kind(search=SEARCHES.get(search, search), **defaults | params)


def two_groups(task, group):
    """Return an outcome whose loss is 0 exactly when no leaf mixes the groups 0 and 1."""
    group = np.asarray(group, dtype=int)
    if task == "survival":
        return pd.DataFrame({"time": 2.0 - group, "event": group})
    if task == "policy":
        return pd.DataFrame({"control": 1.0 - group, "treated": 1.0 * group})
    if task == "effect":
        return pd.DataFrame({0: 0.0 * group, 1: 1.0 * group})
    return group if task == "classification" else 1.0 * group


def noisy_outcome(task, signal, rng):
    """Return an outcome that depends on a signal, with noise."""
    n = len(signal)
    if task == "survival":
        time, leaves = rng.exponential(np.exp(-signal)).round(1), rng.exponential(2, n).round(1)
        event = time <= leaves
        event[0] = True
        return pd.DataFrame({"time": np.minimum(time, leaves), "event": event})
    if task == "policy":
        rewards = np.outer(signal, [0, 1, -1]) + rng.normal(size=(n, 3))
        return pd.DataFrame(rewards, columns=["none", "drug", "surgery"])
    if task == "effect":
        return pd.DataFrame(np.outer(signal, [0, 1]) + rng.normal(size=(n, 2)) / 2**0.5)
    y = signal + rng.normal(size=n)
    return y if task == "regression" else np.array(["low", "mid", "high"])[np.digitize(y, [0, 1])]


def mixed_table(n, rng):
    """Return a table with every kind of column and missing values, and a signal in three."""
    days = pd.to_timedelta(rng.integers(0, 3000, n), unit="D")
    seconds = pd.to_timedelta(rng.integers(0, 10**6, n), unit="s")
    grades = ["none", "mild", "bad", "worst"]
    table = pd.DataFrame(
        {
            "float": rng.normal(size=n) * 10.0 ** rng.integers(-9, 9),
            "single": rng.normal(size=n).astype(np.float32),
            "count": pd.array(rng.integers(0, 9, n), dtype="Int64"),
            "flag": pd.array(rng.random(n) < 0.5, dtype="boolean"),
            "text": pd.array(rng.choice(["a", 'b "c"', "<d>", "東京"], n), dtype="string"),
            "many": pd.Series([f"site {k}" for k in rng.integers(0, 15, n)], dtype=object),
            "coded": pd.Categorical(rng.choice([10, 20, 30], n)),
            "grade": pd.Categorical(rng.choice(grades, n), grades, ordered=True),
            "date": pd.Timestamp("2015-01-01") + days,
            "instant": pd.Timestamp("2020-03-25", tz="Europe/Paris") + seconds,
            "stay": seconds[::-1],
        }
    )
    table = table.mask(rng.random(table.shape) < rng.choice([0, 0.1, 0.4], table.shape[1]))
    table = table[rng.permutation(table.columns)[: rng.integers(3, table.shape[1] + 1)]]
    codes = [pd.factorize(table[name], sort=True)[0] for name in table.columns[:3]]
    return table, sum(np.where(code > np.median(code), 1.0, -0.7) for code in codes)
