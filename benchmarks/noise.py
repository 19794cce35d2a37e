"""What the defaults find where there is nothing to find: `python -m benchmarks.noise`.

For each task, how often is a tree of pure noise one leaf? And for a placebo, given more often to
those who do better anyway, how often is the interval of `evaluate_policy`'s gain above zero?
"""

import argparse
import warnings

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression

import annealtree
from annealtree.estimators.policy import ThinSupportWarning
from annealtree.study.datasets import survival_target
from benchmarks import confounded
from benchmarks.common import ESTIMATORS, collect, estimator

N_ROWS, N_FEATURES = 300, 5
GAINS = ["gain over best single", "gain over current"]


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


def _placebo(seed: int) -> list[dict]:
    data = confounded.simulate("placebo", N_ROWS, seed)
    rewards = annealtree.RewardEstimator(
        outcome_model=LinearRegression(), propensity_model=LogisticRegression(), random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ThinSupportWarning):
        tree = estimator("policy", random_state=seed)
        found = annealtree.evaluate_policy(tree, *data[:3], rewards=rewards)
    return [{"quantity": gain, **found.table.loc[gain, ["estimate", "low"]]} for gain in GAINS]


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/noise*.csv lack, and print the shares."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1, help="how many fits run at once")
    options = parser.parse_args(arguments)
    seeds = [{"seed": seed} for seed in range(options.runs)]
    cases = [{"task": task} | seed for seed in seeds for task in ESTIMATORS]
    runs = collect("noise", cases, _noise, options.jobs)
    one_leaf = (runs["leaves"] == 1).groupby(runs["task"])
    print(one_leaf.agg(runs="size", one_leaf="mean").to_string(), flush=True)
    runs = collect("noise_placebo", seeds, _placebo, options.jobs)
    significant = (runs["low"] > 0).groupby(runs["quantity"])
    print(significant.agg(runs="size", significant="mean").to_string())


if __name__ == "__main__":
    main()
