"""Whether a default fit with slopes gives a planted truth back: `python -m benchmarks.recovery`.

With `--times`, how long such a fit takes beside one without slopes.
"""

import argparse
import time

import numpy as np

from annealtree.study.datasets import survival_target
from benchmarks.common import collect, estimator

TASKS = ("classification", "regression", "survival")
N_ROWS, N_FEATURES = 2000, 8
# Each truth on the scale of the link, its splits' features, and its slopes' features and depths.
TRUTHS = {
    "linear": (lambda a, b, c: a - 0.7 * b + 0.5 * c, [], [(0, 0), (1, 0), (2, 0)]),
    "tree": (
        lambda a, b, c: np.where(a > 0, np.where(b > 0.5, 2.5, 1), np.where(c > -0.3, -0.2, -1.5)),
        [0, 1, 2],
        [],
    ),
    "mixed": (lambda a, b, c: 0.8 * a + (b > 0.3) * (1.5 + c) - 0.6, [1], [(0, 0), (2, 1)]),
    "noise": (lambda a, b, c: 0 * a, [], []),
}


def _outcome(task: str, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if task == "classification":
        return signal + rng.logistic(size=len(signal)) > 0
    if task == "regression":
        return signal + rng.normal(size=len(signal))
    event, censored = rng.exponential(np.exp(-signal)), rng.exponential(2, len(signal))
    return survival_target(np.minimum(event, censored), event <= censored)


def _recover(truth: str, task: str, seed: int) -> list[dict]:
    rng = np.random.default_rng([seed, TASKS.index(task)])
    X, (signal, *expected) = rng.normal(size=(N_ROWS, N_FEATURES)), TRUTHS[truth]
    y = _outcome(task, signal(*X.T[:3]), rng)
    tree = estimator(task, slopes=True, random_state=seed).fit(X, y).tree_
    slopes = sorted((slope.feature, tree.depth[slope.node]) for slope in tree.slopes)
    exact = [sorted(tree.feature[tree.splits]), slopes] == expected
    return [{"splits": len(tree.splits), "slopes": len(slopes), "exact": exact}]


def _time(task: str, rows: int) -> list[dict]:
    rng = np.random.default_rng(0)
    X = rng.random((rows, 20))
    a, b, c, d, e = X.T[:5]  # Friedman's first function
    signal = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    y, seconds = _outcome(task, (signal - 14) / 4, rng), {}
    for name, slopes in ("plain", False), ("slopes", True):
        estimator(task, slopes=slopes, teacher=None).fit(X[:200], y[:200])  # loads the kernels
        began = time.process_time()
        estimator(task, slopes=slopes, random_state=0).fit(X, y)
        seconds[name] = round(time.process_time() - began, 2)
    return [seconds]


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/recovery*.csv lack, and print a summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="for each truth and task")
    parser.add_argument("--truths", nargs="+", choices=TRUTHS, default=TRUTHS)
    parser.add_argument("--times", action="store_true")
    options = parser.parse_args(arguments)
    if options.times:
        cases = [{"task": task, "rows": rows} for rows in (1000, 100_000) for task in TASKS]
        runs = collect("recovery_times", cases, _time)
        print(runs.assign(ratio=(runs["slopes"] / runs["plain"]).round(2)).to_string())
        return
    cases = [
        {"truth": truth, "task": task, "seed": seed}
        for seed in range(options.runs)
        for truth in options.truths
        for task in TASKS
    ]
    runs = collect("recovery", cases, _recover)
    print(runs.groupby(["truth", "task"])["exact"].agg(runs="size", exact="sum").to_string())


if __name__ == "__main__":
    main()
