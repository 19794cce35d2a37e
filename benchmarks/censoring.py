"""Leaf risks against a known truth, under awkward follow-up: `python -m benchmarks.censoring`.

In each simulated cohort a marker changes the risk by the horizon. A second feature, `useless`,
changes only how the rows are observed. The survival tree and the horizon classifier are asked:

- With fixed splits, are the leaves' risks unbiased, and do the intervals cover?
- Given `useless` alone, how often does a tuned tree split on it, with and without the teacher?
"""

import argparse
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from annealtree import AnnealSearch
from annealtree.core.cautions import muted
from benchmarks.common import collect, estimator

N_ROWS, HORIZON = 1000, 5.0
SCENARIOS = ("site", "entry", "causes", "dropout")
# The log rates of the event and of dropout, given two standard normal features.
RATES = {
    "independent": lambda a, b: (a - b, 0 * b),
    "the fit leave": lambda a, b: (a - b, 0.9 * b),
    "the frail leave": lambda a, b: (a + b, 0.9 * b),
    "curved risk": lambda a, b: (a + np.abs(b + 0.5) - 0.9, 0.6 * b),
    "abrupt dropout": lambda a, b: (a + b, np.where(a + 2 * b > 0.5, 0.7, -1.5)),
    "with entry": lambda a, b: (a / 2 + b, 0.9 * b),
    "with causes": lambda a, b: (a + b, 0.9 * b),
    "closed site": lambda a, b: (a + b, 0 * b - 1),
}
MODELS = ("survival", "horizon")


class Cohort(NamedTuple):
    """The observed rows, and each one's true risk by the horizon."""

    X: pd.DataFrame
    y: pd.DataFrame
    risk: np.ndarray


def with_rates(scenario: str, n_rows: int, seed: int, late: bool = True) -> Cohort:
    """Draw exponential times. The marker is the sign of `a`, so each leaf mixes all values of `b`.

    A row of average dropout has a 47% chance of staying until the horizon. "with entry": half enter
    late. "with causes": a competing event strikes where `b` is low. "closed site": the rows with
    `b` above 0.5 are followed for under half of the time.
    """
    rng = np.random.default_rng([len(SCENARIOS) + list(RATES).index(scenario), seed])
    a, b = rng.normal(size=(2, n_rows))
    rate, leaving = np.exp(RATES[scenario](a, b)) * [[0.12], [0.15]]
    rival = 0.08 * np.exp(-b) if scenario == "with causes" else np.full(n_rows, 1e-12)
    entry = rng.uniform(-2, 2, n_rows).clip(0) * (late and scenario == "with entry")
    onset, other, leaves = rng.exponential(1 / np.array([rate, rival, leaving]))
    closes = np.where((b > 0.5) & (scenario == "closed site"), 2.0, np.inf)
    time = np.minimum.reduce([onset, other, entry + leaves, closes])
    X = pd.DataFrame({"marker": 1 * (a > 0), "a": a, "b": b})
    y = pd.DataFrame({"time": time, "event": (time == onset) + 2 * (time == other)})
    risk, seen = -np.expm1(-HORIZON * (rate + rival)) * rate / (rate + rival), time > entry
    return Cohort(X[seen], (y.assign(entry=entry) if entry.any() else y)[seen], risk[seen])


def simulate(scenario: str, n_rows: int, seed: int) -> Cohort:
    """Draw a cohort. Times to the event are Weibull's, with a hazard that rises.

    - "site": follow-up lasts 1 to 7 years at one site, and 4 to 15 at the other.
    - "entry": 80% of one group and 20% of the other enter late, if they have had no event by then.
    - "causes": the competing event comes far sooner in one group, which also drops out sooner.
    - "dropout": the frail have more events and drop out sooner, most of all in one group.

    Those of `RATES` are drawn by `with_rates`.
    """
    if scenario in RATES:
        return with_rates(scenario, n_rows, seed)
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


def _fit(scenario: str, model: str, X: pd.DataFrame, y: pd.DataFrame, **parameters: Any) -> Any:
    parameters["cause"] = 1 if "causes" in scenario else None
    if model == "survival":
        return estimator("survival", **parameters).fit(X, y)
    return estimator("classification", horizon=HORIZON, **parameters).fit(X, y)


def _fixed_tree(scenario: str, model: str) -> Any:
    """Split on the marker, and on `useless` too where that alone sets the follow-up."""
    X, y, _ = simulate(scenario, N_ROWS, 0)
    tree = _fit(scenario, model, X, y, max_depth=0).edit(X, y, {0: ("marker", 0.5)})
    if scenario in SCENARIOS[:3]:
        return tree.edit(X, y, dict.fromkeys((1, 2), ("useless", 0.5)))
    return tree


def _plain_risk(y: pd.DataFrame) -> float:
    """Return the Aalen-Johansen risk, which takes dropout to say nothing of the outcome."""
    ended = y[(y["event"] > 0) & (y["time"] <= HORIZON)].sort_values("time")
    entries = np.sort(y["entry"]) if "entry" in y else np.zeros(len(y))
    at_risk = np.searchsorted(entries, ended["time"]) - np.searchsorted(
        np.sort(y["time"]), ended["time"]
    )
    before = np.cumprod(np.append(1, 1 - 1 / at_risk[:-1]))
    return float((before / at_risk) @ (ended["event"] == 1))


@muted()  # a warning excuses no run
def leaf_risks(scenario: str, model: str, rows: int, runs: int) -> list[dict]:
    """Return the errors of each leaf's observed, predicted and plain risks over the runs."""
    tree, size = _fixed_tree(scenario, model), 400_000
    drawn = (
        with_rates(scenario, size, 0, False) if scenario in RATES else simulate(scenario, size, 0)
    )
    truth, found = pd.Series(drawn.risk).groupby(tree.apply(drawn.X)).mean(), []
    for seed in range(1, runs + 1):
        X, y, _ = simulate(scenario, rows, seed)
        fitted, leaf = tree.refit(X, y), tree.apply(X)
        summary = fitted.summary_
        for node, true in truth.items():
            if model == "survival":
                risk, low, high = map(float, summary.risk(node, HORIZON))
                predicted = float(summary.predicted_risk(node, HORIZON))
            else:
                risk, low, high = (part[node, 1] for part in (summary.shares, *summary.interval()))
                predicted = risk  # these trees have no shrinkage
            errors = np.array([risk, predicted, _plain_risk(y[leaf == node])]) - true
            found.append((node, *errors, low <= true <= high, high - low))
    errors = ["observed", "predicted", "plain"]
    by_leaf = pd.DataFrame(found, columns=["leaf", *errors, "covers", "width"]).groupby("leaf")
    rmse = by_leaf[errors].agg(lambda error: (error**2).mean() ** 0.5).add_suffix("_rmse")
    table = by_leaf.mean().join(rmse).assign(standard_error=by_leaf["observed"].sem())
    return table.round(4).reset_index().to_dict("records")


@muted()  # a warning excuses no run
def useless_splits(scenario: str, model: str, taught: bool, seed: int) -> list[dict]:
    """Say whether a tuned fit splits on the feature that only changes follow-up."""
    X, y, _ = simulate(scenario, N_ROWS, seed)
    search = AnnealSearch(effort=0.02)  # there are only two trees to choose from
    options = {"search": search, "teacher": "auto" if taught else None, "random_state": seed}
    tree = _fit(scenario, model, X[["useless"]], y, **options)
    return [{"favoured": tree.n_splits_ > 0}]


def summarise(leaves: pd.DataFrame) -> pd.DataFrame:
    """Return, for each scenario and model, the worst leaf's biases and the mean of the rest."""
    kinds = leaves.groupby(["scenario", "rows", "model"], sort=False)
    biases = kinds[["observed", "predicted", "plain"]].agg(lambda bias: max(bias, key=abs))
    rest = ["standard_error", "covers", "width", "observed_rmse", "predicted_rmse", "plain_rmse"]
    return 100 * biases.join(kinds[rest].mean())


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/censoring*.csv lack, and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=1, help="how many fits run at once")
    parser.add_argument("--only-risks", action="store_true", help="skip the slow, tuned fits")
    options = parser.parse_args(arguments)
    sizes = [(scenario, N_ROWS) for scenario in (*SCENARIOS, *RATES)] + [("independent", 100)]
    cases = [
        {"scenario": scenario, "model": model, "rows": rows, "runs": options.runs}
        for scenario, rows in sizes
        for model in MODELS
    ]
    leaves = collect("censoring", cases, leaf_risks, options.jobs)
    print(summarise(leaves[leaves["runs"] == options.runs]).to_string(float_format="%.1f"))
    if options.only_risks:
        return
    # Without frailty among the features, dropout depends on what no model can see.
    cases = [
        {"scenario": scenario, "model": model, "seed": seed, "taught": taught}
        for taught in (False, True)
        for seed in range(options.runs)
        for scenario in SCENARIOS[:3]
        for model in MODELS
    ]
    splits = collect("censoring_useless", cases, useless_splits, options.jobs)
    print(splits.groupby(["taught", "scenario", "model"])["favoured"].agg(["sum", "size"]))


if __name__ == "__main__":
    main()
