"""How far a tree of 8 leaves moves between resamples: `python -m benchmarks.stability`.

A fifth of each dataset is held out, and each resample is four fifths of the rest. Rows are drawn
without replacement, since a repeated row would sit on both sides of a tuning fold.

`movement` is the variance of a held-out row's prediction between resamples, over the variance of
the outcome. `overlap` is the mean Jaccard index of two resamples' chosen features.
"""

import argparse
from itertools import combinations

import numpy as np

from annealtree.study import datasets
from benchmarks.common import collect
from benchmarks.heldout import ours, rivals, scores
from benchmarks.heldout.tables import MAX_DEPTH, Split, folds

DATASETS = {
    "classification": [
        "breast_cancer_diagnostic",
        "contraceptive_method_choice",
        "credit_approval",
        "heart_disease_cleveland",
        "statlog_german_credit",
    ],
    "regression": ["auto_mpg", "concrete", "diabetes", "qsar_fish", "real_estate"],
}
N_LEAVES, N_RESAMPLES = 8, 10
_OURS = {"ours": {}, "untaught": {"teacher": None}}


def _fit(method: str, data: Split, seed: int) -> rivals.Pruned:
    if method == "cart":
        return rivals.TunedTree(data, seed).best(N_LEAVES, shrink=False)
    model, predicted, facts = ours.fit(
        data, seed, max_depth=MAX_DEPTH, max_leaves=N_LEAVES, **_OURS[method]
    )
    features = set(data.X.columns[model.feature_importances_ > 0])
    return rivals.Pruned(predicted, facts["leaves"], features)


def _jaccard(first: set[str], second: set[str]) -> float:
    return len(first & second) / len(first | second) if first or second else 1.0


def _measure(task: str, dataset: str, method: str) -> list[dict]:
    whole = datasets.load(task, dataset)
    X, y = whole.X, whole.y
    held = folds(task, y, seed=0) == 0
    trees, losses = [], []
    for seed in range(N_RESAMPLES):
        rows = np.flatnonzero(~held)[folds(task, y[~held], seed) != 0]
        data = Split(task, X.iloc[rows], y[rows], X[held], y[held])
        trees.append(_fit(method, data, seed))
        losses.append(scores.score(data, trees[-1].predicted)["loss"])
    outcome = y[:, None] == np.unique(y) if task == "classification" else y
    spread = np.var([tree.predicted for tree in trees], axis=0, ddof=1).mean(axis=0).sum()
    overlaps = [_jaccard(a.features, b.features) for a, b in combinations(trees, 2)]
    return [
        {
            "movement": spread / outcome.var(axis=0).sum(),
            "overlap": np.mean(overlaps),
            "loss": np.mean(losses),
            "leaves": np.mean([tree.leaves for tree in trees]),
        }
    ]


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/stability.csv lacks, and print the means over datasets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1, help="how many fits run at once")
    cases = [
        {"task": task, "dataset": dataset, "method": method}
        for task, names in DATASETS.items()
        for dataset in names
        for method in ("cart", *_OURS)
    ]
    runs = collect("stability", cases, _measure, parser.parse_args(arguments).jobs)
    table = runs.groupby("method")[["movement", "overlap", "loss", "leaves"]].agg(["mean", "sem"])
    print(table.to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
