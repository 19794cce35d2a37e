"""`evaluate_policy` where naive answers go wrong: `python -m benchmarks.causal`.

Three scenarios, each run with a real effect and with a placebo. The runs go to
results/benchmarks/causal_runs.csv and their summary to causal.csv. A run goes on from what is
saved, so delete the first file to measure afresh.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from annealtree import OptimalPolicyTree, RewardEstimator, evaluate_policy
from annealtree.estimators.policy import ThinSupportWarning
from benchmarks import common
from benchmarks.common import collect

N_ROWS, N_TRUTH, N_FEATURES, N_FOLDS, N_TREES = 1500, 40_000, 3, 3, 15
DOSES = [0, 5, 10]


class World(NamedTuple):
    """Observed rows, their expected outcomes under each treatment and as treated, and settings."""

    treatment: np.ndarray
    outcome: Any
    truth: np.ndarray
    current: np.ndarray
    settings: dict[str, Any]


def dropout(x: np.ndarray, effect: float, seed: int, rng: np.random.Generator) -> World:
    """Draw a trial in which the frail, with a high x0, die sooner and drop out of one arm."""
    arm = rng.integers(0, 2, len(x[0]))
    frailty = np.exp(0.7 * x[0])
    hazards = 0.5 * frailty[:, None] * np.exp(-0.7 * effect * np.outer(np.sign(x[1]), [0, 1]))
    hazard = np.choose(arm, hazards.T)
    time, leaves = (
        rng.exponential(1 / hazard),
        rng.exponential(1 / np.where(arm, 0.6 * frailty, 0.1)),
    )
    outcome = {"time": np.minimum(time, leaves), "event": time <= leaves}
    return World(arm, outcome, np.exp(-hazards), np.exp(-hazard), {"horizon": 1, "propensity": 0.5})


def doses(x: np.ndarray, effect: float, seed: int, rng: np.random.Generator) -> World:
    """Draw doses from 0 to 10 that rise with x0. The best is always at one end of the range."""
    tilt = np.tanh(x[0])
    dose = 10 * np.log1p(rng.random(len(tilt)) * np.expm1(tilt)) / tilt
    slope = effect * np.where(x[1] > 0, 0.2, -0.1)
    current = x[0] + slope * dose
    truth = x[0][:, None] + np.outer(slope, DOSES)
    return World(dose, current + rng.normal(size=len(dose)), truth, current, {"doses": DOSES})


def overlap(x: np.ndarray, effect: float, seed: int, rng: np.random.Generator) -> World:
    """Draw treatments that x0 all but decides. The seeds vary how firmly, and x0's own effect."""
    strength, bend = (1.5, 2, 2.5, 3, 4)[seed % 5], 0.25 * (seed % 2)
    treated = (rng.random(len(x[0])) < expit(strength * x[0])).astype(int)
    truth = (x[0] + bend * x[0] ** 2)[:, None] + effect * np.outer(0.7 * np.sign(x[1]), [0, 1])
    current = np.choose(treated, truth.T)
    return World(treated, current + rng.normal(size=len(current)), truth, current, {})


SCENARIOS = {scenario.__name__: scenario for scenario in (dropout, doses, overlap)}


def measure(scenario: str, effect: int, seed: int) -> list[dict]:
    """Return the intervals of one evaluation, beside the truth about the same trees."""
    rng = np.random.default_rng([seed, effect])
    X, new_X = (rng.normal(size=(n, N_FEATURES)) for n in (N_ROWS, N_TRUTH))
    data, future = (SCENARIOS[scenario](rows.T, effect, seed, rng) for rows in (X, new_X))
    # An unpruned tree always splits, so a placebo is never excused by a single leaf.
    tree = OptimalPolicyTree(1, search="greedy", complexity=0, min_samples_leaf=50, n_jobs=1)
    rewards = RewardEstimator(n_folds=N_FOLDS, n_estimators=N_TREES, n_jobs=1, **data.settings)
    found = evaluate_policy(tree, X, *data[:2], rewards=rewards, random_state=seed)

    def true_value(prescribed: Any) -> float:
        places = np.searchsorted(found.rewards.columns, prescribed)
        return float(future.truth[np.arange(N_TRUTH), places].mean())

    value = np.mean([true_value(tree.predict(new_X)) for tree in found.policies])
    single = np.mean([true_value(tree.best_single_) for tree in found.policies])
    truths = {
        "policy": value,
        "gain over best single": value - single,
        "gain over current": value - future.current.mean(),
    }
    return [
        {"quantity": name, "truth": truth, "known": name not in found.cannot_be_known}
        | found.table.loc[name].to_dict()
        for name, truth in truths.items()
    ]


def summarise(runs: pd.DataFrame) -> Iterator[dict]:
    """Yield each quantity's bias where it was said to be known, and the shares of right answers."""
    for key, part in runs.groupby(["scenario", "effect", "quantity"], sort=False):
        known = part[part["known"]]
        error, truth = known["estimate"] - known["truth"], part["truth"]
        covers = (part["low"] - 1e-9 <= truth) & (truth <= part["high"] + 1e-9)
        above = part["known"] & (part["low"] > 0)
        yield dict(zip(("scenario", "effect", "quantity"), key, strict=True)) | {
            "runs": len(part),
            "unknown": 1 - part["known"].mean(),
            "bias": error.mean(),
            "bias_error": error.sem(),
            "width": (known["high"] - known["low"]).mean(),
            "covers_or_unknown": (covers | ~part["known"]).mean(),
            "covers_if_known": covers[part["known"]].mean(),
            "favoured": np.nan if key[2] == "policy" else above.mean(),
        }


def main(arguments: list[str] | None = None) -> None:
    """Run the scenarios, and write their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="each gives two runs a scenario")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    options = parser.parse_args(arguments)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    cases = [
        {"scenario": scenario, "effect": effect, "seed": seed}
        for scenario in options.scenarios
        for seed in seeds
        for effect in (1, 0)
    ]
    warnings.simplefilter("ignore", ThinSupportWarning)
    runs = collect("causal_runs", cases, measure)
    summary = pd.DataFrame(summarise(runs))
    summary.to_csv(common.RESULTS / "causal.csv", index=False, float_format="%.4f")
    print(summary.to_string(index=False, float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
