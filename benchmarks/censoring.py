"""Leaf risks against a known truth, under awkward follow-up: `python -m benchmarks.censoring`.

In each simulated cohort a marker changes the risk by the horizon. A second feature, `useless`,
changes only how the rows are observed. The survival tree and the horizon classifier are asked:

- With one leaf for each marker and `useless`, are the risks unbiased, and do the intervals cover?
- Given `useless` alone, how often does a tuned tree split on it, with and without the teacher?
"""

import argparse
import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from annealtree import AnnealSearch
from annealtree.core.survival import kaplan_meier
from annealtree.tables.outcomes import status_at_horizon
from benchmarks.common import collect, estimator

N_ROWS, HORIZON = 1000, 5.0
SCENARIOS = ("site", "entry", "causes", "dropout")
MODELS = ("survival", "horizon")


class Cohort(NamedTuple):
    """The observed rows, and each one's true risk by the horizon."""

    X: pd.DataFrame
    y: pd.DataFrame
    risk: np.ndarray


def simulate(scenario: str, n_rows: int, seed: int) -> Cohort:
    """Draw a cohort. Times to the event are Weibull's, with a hazard that rises.

    - "site": follow-up lasts 1 to 7 years at one site, and 4 to 15 at the other.
    - "entry": 80% of one group and 20% of the other enter late, if they have had no event by then.
    - "causes": the competing event comes far sooner in one group, which also drops out sooner.
    - "dropout": the frail have more events and drop out sooner, most of all in one group.
    """
    rng = np.random.default_rng([SCENARIOS.index(scenario), seed])
    marker, useless = rng.integers(2, size=(2, n_rows))
    X = pd.DataFrame({"marker": marker, "useless": useless})
    hazard = np.where(marker, 0.9, 0.2)  # cumulative, by the horizon
    entry, other, leaves = np.zeros(n_rows), np.full(n_rows, np.inf), rng.uniform(4, 15, n_rows)
    if scenario == "site":
        leaves = np.where(useless, rng.uniform(1, 7, n_rows), leaves)
    elif scenario == "entry":
        entry = rng.uniform(0, 4.5, n_rows) * (rng.random(n_rows) < np.where(useless, 0.8, 0.2))
        leaves = entry + rng.uniform(2, 10, n_rows)
    elif scenario == "dropout":
        X["frailty"] = frailty = rng.uniform(-1, 1, n_rows)
        hazard = np.where(marker, 1.5, 0.12) * np.exp(frailty)
        leaves = rng.exponential(np.where(useless, 8, 20) * np.exp(-1.2 * frailty))
    onset, risk = HORIZON * (rng.exponential(size=n_rows) / hazard) ** (2 / 3), -np.expm1(-hazard)
    if scenario == "causes":
        fated = rng.random(n_rows) < 0.6  # to have the event, rather than the competing one
        other = np.where(fated, np.inf, rng.exponential(np.where(useless, 1, 10)))
        onset, risk = np.where(fated, onset, np.inf), 0.6 * risk
        leaves = np.where(useless, rng.uniform(1, 9, n_rows), leaves)
    time = np.minimum.reduce([onset, other, leaves])
    y = pd.DataFrame({"time": time, "event": (time == onset) + 2 * (time == other)})
    seen = time > entry
    return Cohort(X[seen], (y.assign(entry=entry) if entry.any() else y)[seen], risk[seen])


@cache
def _population(scenario: str) -> Cohort:
    return simulate(scenario, 50_000, 10**6)


def _fit(scenario: str, model: str, X: pd.DataFrame, y: pd.DataFrame, **parameters: Any) -> Any:
    parameters["cause"] = 1 if scenario == "causes" else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a warning excuses no run
        if model == "survival":
            return estimator("survival", **parameters).fit(X, y)
        return estimator("classification", horizon=HORIZON, **parameters).fit(X, y)


def _naive_risk(model: str, y: pd.DataFrame, own: np.ndarray) -> float:
    """Ignore entry, censor the competing events, and take censoring to be alike for all rows."""
    time, event, ones = y["time"].to_numpy(), y["event"].to_numpy() == 1, np.ones(len(y))
    if model == "survival":
        return float(1 - kaplan_meier(time[own], event[own], ones[own]).at(np.array(HORIZON)))
    happened, weight = status_at_horizon(time, event, ones, HORIZON)
    return float(np.average(happened[own], weights=weight[own]))


def leaf_risks(scenario: str, model: str, seed: int) -> list[dict]:
    """Return each leaf's risk and interval. Under "dropout" there are two, which mix frailties."""
    (X, y, _), population = simulate(scenario, N_ROWS, seed), _population(scenario)
    depth = 1 if scenario == "dropout" else 2
    tree = _fit(scenario, model, X, y, max_depth=depth, search="greedy", complexity=0)
    summary, leaf, reached, rows = tree.summary_, tree.apply(X), tree.apply(population.X), []
    for node in tree.tree_.leaves:
        if model == "survival":
            risk, low, high = map(float, summary.risk(node, HORIZON))
        else:
            risk, low, high = (part[node, 1] for part in (summary.shares, *summary.interval()))
        cell = X[leaf == node].iloc[:, :depth].mean().round().astype(int)
        rows.append(
            {
                "leaf": " ".join(f"{name}={value}" for name, value in cell.items()),
                "truth": population.risk[reached == node].mean(),
                "naive": _naive_risk(model, y, leaf == node),
            }
            | {"risk": risk, "low": low, "high": high}
        )
    return [{k: v if k == "leaf" else round(v, 4) for k, v in row.items()} for row in rows]


def useless_splits(scenario: str, model: str, taught: bool, seed: int) -> list[dict]:
    """Say whether a tuned fit splits on the feature that only changes follow-up."""
    X, y, _ = simulate(scenario, N_ROWS, seed)
    search = AnnealSearch(effort=0.02)  # there are only two trees to choose from
    options = {"search": search, "teacher": "auto" if taught else None, "random_state": seed}
    tree = _fit(scenario, model, X[["useless"]], y, **options)
    return [{"favoured": tree.n_splits_ > 0}]


def summarise(leaves: pd.DataFrame, splits: pd.DataFrame) -> pd.DataFrame:
    """Return, for each scenario and model, the worst leaf's bias and the shares of runs."""
    leaves = leaves.eval(
        """error = risk - truth
        naive_error = naive - truth
        width = high - low
        covers = low <= truth <= high"""
    )
    keys = ["scenario", "model"]
    by_leaf = leaves.groupby([*keys, "leaf"]).agg(
        bias=("error", "mean"),
        standard_error=("error", "sem"),
        width=("width", "mean"),
        naive_bias=("naive_error", "mean"),
    )
    worst = by_leaf.loc[by_leaf["bias"].abs().groupby(keys).idxmax()].droplevel("leaf")
    return worst.assign(
        naive_bias=by_leaf["naive_bias"].groupby(keys).agg(lambda bias: max(bias, key=abs)),
        coverage=leaves.groupby(keys)["covers"].mean(),
        favoured=splits[~splits["taught"]].groupby(keys)["favoured"].mean(),
        favoured_if_taught=splits[splits["taught"]].groupby(keys)["favoured"].mean(),
    )


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/censoring*.csv lack, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=1, help="how many fits run at once")
    options = parser.parse_args(arguments)
    cases = [
        {"scenario": scenario, "model": model, "seed": seed}
        for seed in range(options.runs)
        for scenario in SCENARIOS
        for model in MODELS
    ]
    leaves = collect("censoring", cases, leaf_risks, options.jobs)
    # Without frailty among the features, dropout depends on what no model can see.
    cases = [case for case in cases if case["scenario"] != "dropout"]
    cases = [case | {"taught": taught} for taught in (False, True) for case in cases]
    splits = collect("censoring_useless", cases, useless_splits, options.jobs)
    print(summarise(leaves, splits).to_string(float_format="%.4f"))


if __name__ == "__main__":
    main()
