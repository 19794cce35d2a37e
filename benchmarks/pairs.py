"""Splits on two features: planted rules, and the cost in time. `python -m benchmarks.pairs`.

Their held-out losses are part of `benchmarks.heldout`.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from annealtree.explain.pairs import formula
from benchmarks.common import collect, estimator, load, warm_up

N_ROWS, N_NOISE_COLUMNS, LABEL_NOISE = 2000, 10, 0.1
TIMED = [
    ("classification", "iris"),
    ("classification", "breast_cancer_diagnostic"),
    ("classification", "spambase"),
    ("regression", "concrete"),
    ("survival", "gbsg2"),
    ("policy", "wine_red"),
    ("regression", "simulated_wide"),
]


class Rule(NamedTuple):
    """The ranges of `a` and `b`, the true class, and what each split of the right tree tests."""

    ranges: list[tuple[float, float]]
    truth: Callable[[np.ndarray, np.ndarray], np.ndarray]
    formulas: list[str]


RULES = {
    "a - b < 3": Rule([(0, 20), (0, 15)], lambda a, b: a - b < 3, ["a - b"]),
    "a + 10 b < 85": Rule([(30, 90), (0, 5)], lambda a, b: a + 10 * b < 85, ["a + 10 * b"]),
    "a / b < 0.5": Rule([(60, 120), (150, 200)], lambda a, b: a / b < 0.5, ["a / b"]),
    "a < 7 and b < 6": Rule([(0, 10), (0, 10)], lambda a, b: (a < 7) & (b < 6), ["a", "b"]),
}


def simulate(rule: str, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return a table, its labels with some flipped, and the true ones."""
    rng = np.random.default_rng(seed)
    a, b = (rng.uniform(*ends, N_ROWS) for ends in RULES[rule].ranges)
    noise = pd.DataFrame(rng.uniform(1, 10, (N_ROWS, N_NOISE_COLUMNS))).add_prefix("noise")
    truth = RULES[rule].truth(a, b)
    return noise.assign(a=a, b=b), truth ^ (rng.random(N_ROWS) < LABEL_NOISE), truth


def formulas(model: Any) -> list[str]:
    """Return what each of a tree's splits tests, sorted."""
    tree, schema = model.tree_, model.schema_
    tested = (tree.tested(node, len(schema)) for node in tree.splits)
    return sorted(schema[t].name if isinstance(t, int) else formula(t, schema) for t in tested)


def _planted(rule: str, seed: int) -> list[dict]:
    X, y, truth = simulate(rule, seed)
    model = estimator("classification", max_split_features=2, random_state=seed).fit(X, y)
    found = {"found": "; ".join(formulas(model)), "recovered": formulas(model) == RULES[rule][2]}
    return [found | {"splits": model.n_splits_, "agreement": np.mean(model.predict(X) == truth)}]


def _time(task: str, dataset: str) -> list[dict]:
    """Fit the defaults without pairs and with them, in seconds of processor time."""
    if dataset == "simulated_wide":
        X = np.random.default_rng(0).normal(size=(500, 1001))
        X, y = X[:, 1:], X[:, :5].sum(axis=1)
    else:
        _, X, y = load(task, dataset)
    seconds = {}
    for name, n_features in ("plain", 1), ("pairs", 2):
        began = time.process_time()
        estimator(task, max_split_features=n_features, random_state=0).fit(X, y)
        seconds[name] = round(time.process_time() - began, 2)
    return [{"rows": len(X), "features": X.shape[1]} | seconds]


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/pairs_*.csv lack, and print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args(arguments).seeds)
    warm_up()
    runs = collect("pairs_time", [{"task": t, "dataset": name} for t, name in TIMED], _time)
    print(runs.assign(ratio=runs["pairs"] / runs["plain"]).round(2).to_string(index=False))
    cases = [{"rule": rule, "seed": seed} for seed in seeds for rule in RULES]
    runs = collect("pairs_planted", cases, _planted)
    print(runs.groupby("rule")[["recovered", "splits", "agreement"]].mean().to_string())


if __name__ == "__main__":
    main()
