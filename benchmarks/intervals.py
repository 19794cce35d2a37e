"""Could the interval of a policy's gain be narrower? `python -m benchmarks.intervals`.

Each run saves the two parts of the variance to results/benchmarks/intervals.csv, so that any share
of the second can be judged. Delete that file to measure again.
"""

import argparse
import warnings

import numpy as np
from scipy.special import stdtrit
from sklearn.linear_model import LinearRegression, LogisticRegression

from annealtree import AnnealSearch, OptimalPolicyTree, RewardEstimator, evaluate_policy
from annealtree.estimators.policy import ThinSupportWarning
from benchmarks.common import collect
from benchmarks.confounded import WORLDS, simulate

N_ROWS, N_TRUTH, EFFORT, DEPTH = 800, 40_000, 0.05, 2
FIRST_SEED = 1000
STUDENT = stdtrit(N_ROWS - 1, 0.975)


def measure(world: str, tuned: bool, n_folds: int, seed: int) -> list[dict]:
    """Return a gain, its truth, its variance as if rows were independent, and what is added."""
    data, future = simulate(world, N_ROWS, seed), simulate(world, N_TRUTH, 99)
    tree = OptimalPolicyTree(DEPTH, search=AnnealSearch(EFFORT), n_jobs=1, random_state=seed)
    tree.set_params(complexity="auto" if tuned else 0)
    models = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    rewards = RewardEstimator(**models, n_folds=n_folds, random_state=seed)
    found = evaluate_policy(tree, *data[:3], rewards=rewards)
    truths = [
        future.value(tree.predict(future.X)) - future.value(tree.best_single_)
        for tree in found.policies
    ]
    scores, rows = found.rewards.to_numpy(), np.arange(N_ROWS)
    singles = np.array([tree.best_single_ for tree in found.policies])[found.folds]
    variance = np.var(scores[rows, found.prescribed] - scores[rows, singles], ddof=1) / N_ROWS
    added = ((found.gain_interval[1] - found.gain) / STUDENT) ** 2 - variance
    return [{"gain": found.gain, "truth": np.mean(truths), "variance": variance, "added": added}]


def main(arguments: list[str] | None = None) -> None:
    """Measure the runs, and print the coverage with all, half and none of the added variance."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=141)
    cases = []
    for seed in range(FIRST_SEED, FIRST_SEED + parser.parse_args(arguments).seeds):
        real = WORLDS[seed % len(WORLDS)]
        kinds = [("placebo", False, 5), ("placebo", False, 3), (real, False, 5)]
        # The two slow kinds take a third of the seeds each.
        kinds += [("placebo", False, 10)] * (seed % 3 == 0) + [(real, True, 5)] * (seed % 3 == 1)
        cases += [{"world": w, "tuned": t, "n_folds": k, "seed": seed} for w, t, k in kinds]
    warnings.simplefilter("ignore", ThinSupportWarning)
    runs = collect("intervals", cases, measure)
    table = runs[["tuned", "n_folds"]].assign(placebo=runs["world"] == "placebo")
    for share in 1, 0.5, 0:
        half = STUDENT * np.sqrt((runs["variance"] + share * runs["added"]).clip(0))
        table[f"covers at {share}"] = (runs["gain"] - runs["truth"]).abs() <= half + 1e-9
        table[f"above 0 at {share}"] = runs["gain"] > half
    kinds_of_run = table.groupby(["placebo", "tuned", "n_folds"])
    print(kinds_of_run.mean().assign(runs=kinds_of_run.size()).round(3).to_string())


if __name__ == "__main__":
    main()
