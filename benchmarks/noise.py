"""What the defaults find where there is nothing to find: `python -m benchmarks.noise`.

For each task, how often is a tree of pure noise one leaf?
"""

import argparse

import numpy as np

from annealtree.study.datasets import survival_target
from benchmarks.common import ESTIMATORS, collect, estimator

N_ROWS, N_FEATURES = 300, 5


def _outcome(task: str, rng: np.random.Generator) -> np.ndarray:
    if task == "classification":
        return rng.integers(2, size=N_ROWS)
    if task == "survival":
        time, censored_at = rng.exponential([[1], [2]], size=(2, N_ROWS))
        return survival_target(np.minimum(time, censored_at), time <= censored_at)
    return rng.normal(size=(N_ROWS, 2) if task == "policy" else N_ROWS)


def _noise(task: str, seed: int) -> list[dict]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS, N_FEATURES))
    model = estimator(task, random_state=seed).fit(X, _outcome(task, rng))
    return [{"leaves": model.get_n_leaves()}]


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/noise.csv lacks, and print the shares."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1, help="how many fits run at once")
    options = parser.parse_args(arguments)
    seeds = [{"seed": seed} for seed in range(options.runs)]
    cases = [{"task": task} | seed for seed in seeds for task in ESTIMATORS]
    runs = collect("noise", cases, _noise, options.jobs)
    one_leaf = (runs["leaves"] == 1).groupby(runs["task"])
    print(one_leaf.agg(runs="size", one_leaf="mean").to_string())


if __name__ == "__main__":
    main()
