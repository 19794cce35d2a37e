"""Warfarin dosing, where the truth is known: `python -m benchmarks.warfarin`.

Each run is the analysis of notebooks/07_warfarin.ipynb.
It simulates the starting doses anew, learns a tree from 3,000 random patients with the
default settings, and evaluates it on the others. How often does it give the right band, and do
the intervals of `evaluate_policy` cover the truth?
"""

import argparse

from annealtree.core.intervals import mean_interval
from annealtree.study.cases import dosing
from annealtree.study.experiments.runs import Study
from annealtree.study.pipeline.notebooks import definitions
from benchmarks.common import collect

N_TRAIN = 3000


def _measure(seed: int) -> list[dict]:
    steps = definitions("07_warfarin", study=Study("full"))
    steps.FOREST_TREES, steps.EFFORT = 100, 1.0  # the library's defaults, whatever params.yaml says
    return [steps.analyse(N_TRAIN, seed, all_answers=False)]


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/warfarin.csv lacks, and print its summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1, help="how many runs go at once")
    options = parser.parse_args(arguments)
    seeds = [{"seed": seed} for seed in range(options.runs)]
    runs = collect("warfarin", seeds, _measure, options.jobs)
    shares, checks = dosing.summarise(runs)
    right = runs["value_truth"]
    print(f"\nGiven the right band, in {len(runs)} runs\n{shares.to_string(float_format='%.4f')}")
    print(f"The tree: {right.min():.4f} to {right.max():.4f}, {runs['leaves'].mean():.1f} leaves")
    lead = mean_interval(right - runs["cart"])
    print("Its lead over CART: {:+.4f} ({:+.4f} to {:+.4f})".format(*lead))
    print(f"\n{checks.to_string(float_format='%.4f')}")
    covering, total = runs[["leaf_intervals_covering", "leaf_intervals"]].sum()
    print(f"The intervals of {covering} of {total} leaves cover the true effect.")


if __name__ == "__main__":
    main()
