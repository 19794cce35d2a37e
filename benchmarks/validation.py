"""How often the intervals of `evaluate_tree` cover: `python -m benchmarks.validation`.

A greedy tree of depth 2 is cross-validated on simulated cohorts. One such tree is also scored,
frozen, on many more. A tree's true score is its score on a huge cohort.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from annealtree import evaluate_tree
from annealtree.validation.forecasts import model_forecast
from annealtree.validation.reading import read_truth
from benchmarks.common import collect, estimator

N_ROWS, N_FROZEN_RUNS = 300, 200
N_HUGE, N_HUGE_FROZEN = 8_000, 60_000  # every fold of every run is scored on the first
DESIGNS = {
    "two classes": "classification",
    "noise": "classification",
    "groups of four": "classification",
    "three classes": "classification",
    "numbers": "regression",
    "dropout by feature": "survival",
    "entry and causes": "survival",
}


def simulate(design: str, n: int, seed: int) -> tuple[np.ndarray, object, dict]:
    """Return X, y and the other arguments of `evaluate_tree`."""
    rng = np.random.default_rng(seed)
    group = np.arange(n) // (4 if design == "groups of four" else 1)
    X = rng.normal(size=(n, 3))[group]
    signal = (X[:, 0] + 0.6 * X[:, 1]) * (design != "noise")
    if design == "groups of four":
        return X, rng.random(n) < expit(signal + rng.normal(0, 2, n)[group]), {"groups": group}
    if design in ("two classes", "noise"):
        return X, rng.random(n) < expit(signal - 1), {}
    if DESIGNS[design] != "survival":
        y = signal + rng.normal(size=n)
        return X, y if design == "numbers" else np.digitize(y, [0, 1]), {}
    ends, entry = [rng.exponential(2, n), rng.exponential(np.exp(-signal / 2))], np.zeros(n)
    if design == "entry and causes":
        entry = rng.uniform(-0.5, 0.5, n).clip(0)
        ends = [ends[0] + entry, ends[1], rng.exponential(2, n)]
    else:
        ends[0] *= np.where(X[:, 0] > 0, 0.4, 2)
    y = pd.DataFrame({"time": np.min(ends, axis=0), "event": np.argmin(ends, axis=0)})
    seen = y["time"] > entry
    return X[seen], y.assign(entry=entry)[seen], {"horizon": 0.8}


def _tree(design: str) -> object:
    settings = {"search": "greedy", "max_depth": 2, "complexity": 0, "min_samples_leaf": 30}
    own = {"cause": 1} if design == "entry and causes" else {}
    return estimator(DESIGNS[design], shrinkage=0, **settings, **own)


@cache
def _huge(design: str, n_rows: int) -> tuple:
    X, y, options = simulate(design, n_rows, 10**6)
    return X, read_truth(_tree(design), X, y, **options)[0]


def _true_scores(design: str, tree: object, n_rows: int) -> pd.Series:
    X, truth = _huge(design, n_rows)
    forecast = model_forecast(tree, X, truth)
    found = truth.measure(forecast, np.zeros(len(X), dtype=np.int64))
    return pd.Series({name: score.value for name, score in found.items()})


def _covered(scores: pd.DataFrame, true: pd.Series) -> dict[str, int]:
    # A score that is the same on any rows, such as a sensitivity of 0, tests nothing.
    scores = scores.assign(true=true).dropna().query("low < high and true not in [0, 1]")
    return scores["true"].between(scores["low"], scores["high"]).astype(int).to_dict()


def _in_folds(design: str, seed: int) -> list[dict]:
    X, y, options = simulate(design, N_ROWS, 2 * seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = evaluate_tree(_tree(design), X, y, random_state=seed, **options)
        true = pd.DataFrame([_true_scores(design, tree, N_HUGE) for tree in found.trees])
    return [_covered(found.scores, true.mean())]


def _frozen(design: str) -> list[dict]:
    rows = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        tree = _tree(design).fit(*simulate(design, N_ROWS, 0)[:2])
        true = _true_scores(design, tree, N_HUGE_FROZEN)
        for seed in range(1, N_FROZEN_RUNS + 1):
            X, y, options = simulate(design, N_ROWS, seed)
            # The scores of `evaluate_tree(refit=False)`, without its slower tables.
            truth = read_truth(tree, X, y, frozen=True, **options)[0]
            forecast = model_forecast(tree, X, truth)
            scores = truth.with_intervals(truth.measure(forecast, np.zeros(len(X), dtype=np.int64)))
            rows.append({"seed": seed} | _covered(scores, true))
    return rows


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/validation*.csv lack, and print the shares that cover."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=25, help="of cross-validation, a design")
    parser.add_argument("--jobs", type=int, default=1, help="how many runs go at once")
    options = parser.parse_args(arguments)
    designs = [{"design": design} for design in DESIGNS]
    cases = [design | {"seed": seed} for seed in range(options.runs) for design in designs]
    runs = {
        "frozen": collect("validation_frozen", designs, _frozen, options.jobs),
        "folds": collect("validation", cases, _in_folds, options.jobs),
    }
    table = pd.concat(runs, names=["mode"]).reset_index("mode").drop(columns="seed")
    table = table.melt(["design", "mode"], var_name="score", value_name="covered").dropna()
    for by in ("design", "score"):
        shares = table.pivot_table("covered", by, "mode", margins=True)
        print(shares.to_string(float_format="{:.1%}".format), end="\n\n")


if __name__ == "__main__":
    main()
