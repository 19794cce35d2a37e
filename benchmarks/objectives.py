"""Whole-tree objectives: certificates against brute force, and the annealer on real sizes.

python -m benchmarks.objectives
python -m benchmarks.objectives small --problems 20
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets, metrics
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from annealtree import AnnealSearch, ExactSearch, OptimalPolicyTree, OptimalTreeClassifier
from benchmarks import common

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from nonadditive_cases import KINDS, Case

DEPTH, MIN_LEAF, MAX_FPR = 4, 10, 0.1


def small(n_problems):
    """Count the problems on which each search ends at the optimum that brute force finds."""
    rows = []
    for kind in KINDS:
        annealed = proved = 0
        for seed in range(1000, 1000 + n_problems):
            case = Case(kind, seed)
            optimum = case.optimum()
            annealed += case.solve(AnnealSearch())[1] < optimum + 1e-9
            found, objective = case.solve(ExactSearch())
            proved += found.optimal and abs(objective - optimum) < 1e-9
        rows.append((kind, n_problems, proved, annealed))
    return pd.DataFrame(rows, columns=["objective", "problems", "proved", "annealed"])


def tables():
    digits = datasets.load_digits()
    yield "digit 8", digits.data, digits.target == 8
    X, y = datasets.load_diabetes(return_X_y=True)
    yield "diabetes, top quarter", X, y > np.quantile(y, 0.75)
    X, y = datasets.make_friedman1(5000, noise=3, random_state=0)
    yield "Friedman, top tenth", X, y > np.quantile(y, 0.9)


def measure(criterion, y, risk):
    """Score a ranking; F1 takes its best cut."""
    if criterion == "f1":
        precision, recall, _ = metrics.precision_recall_curve(y, risk)
        return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    if criterion == "auc":
        return metrics.roc_auc_score(y, risk)
    rescaled = metrics.roc_auc_score(y, risk, max_fpr=MAX_FPR)
    return MAX_FPR / 2 + (2 * rescaled - 1) * (1 - MAX_FPR / 2)


def treat_best_leaves(leaf, effect, share):
    """Return the mean gain from treating whole leaves, best first, while they fit the budget."""
    leaves = pd.Series(effect).groupby(leaf).agg(["mean", "size"]).sort_values("mean")[::-1]
    gain, room = 0.0, share * len(leaf)
    for mean, size in leaves.to_numpy():
        if mean > 0 and size <= room:
            gain, room = gain + mean * size, room - size
    return gain / len(leaf)


def real(n_seeds):
    """Compare training scores with those of trees that were grown for a summable loss."""
    shared = {"max_depth": DEPTH, "min_samples_leaf": MIN_LEAF}
    ours, rows = shared | {"complexity": 0, "n_jobs": 1}, []

    def timed(model, *data):
        began = time.process_time()
        return model.fit(*data), time.process_time() - began

    OptimalPolicyTree(1, budget={1: 0.5}, complexity=0).fit(np.eye(2), np.eye(2))  # compiles
    for seed in range(n_seeds):
        for name, X, y in tables():
            risks = {"CART": [], "summable": []}
            for weights in (None, "balanced"):
                both = {"class_weight": weights, "random_state": seed}
                rivals = (
                    DecisionTreeClassifier(**shared, **both),
                    OptimalTreeClassifier(**ours, **both),
                )
                for found, rival in zip(risks.values(), rivals, strict=True):
                    found.append(rival.fit(X, y).predict_proba(X)[:, 1])
            for criterion in ("f1", "auc", "partial_auc"):
                tree = OptimalTreeClassifier(**ours, criterion=criterion, random_state=seed)
                tree, seconds = timed(tree.set_params(max_fpr=MAX_FPR), X, y)
                best = {k: max(measure(criterion, y, r) for r in v) for k, v in risks.items()}
                rows.append((name, criterion, *best.values(), 1 - tree.loss_, seconds))
        X, effect = datasets.make_friedman1(5000, noise=3, random_state=0)
        effect = (effect - 12) / 5
        rewards = np.column_stack([0 * effect, effect])
        free = OptimalPolicyTree(**ours, random_state=seed).fit(X, rewards)
        tree = OptimalPolicyTree(**ours, budget={1: 0.2}, random_state=seed)
        tree, seconds = timed(tree, X, rewards)
        cart = DecisionTreeRegressor(**shared, random_state=seed).fit(X, effect)
        gains = [treat_best_leaves(rival.apply(X), effect, 0.2) for rival in (cart, free)]
        rows.append(
            ("Friedman", "gain, budget 20%", *gains, (effect * tree.predict(X)).mean(), seconds)
        )
    frame = pd.DataFrame(rows, columns=["data", "score", "CART", "summable", "direct", "seconds"])
    return frame.groupby(["data", "score"], sort=False).mean().round(4).reset_index()


def main(arguments: list[str] | None = None) -> None:
    """Run one part or both, and print and save their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["small", "real"], help="only this one")
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--output", type=Path, default=common.RESULTS)
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    for part, size in ((small, options.problems), (real, options.seeds)):
        if options.part in (None, part.__name__):
            table = part(size)
            table.to_csv(options.output / f"objectives_{part.__name__}.csv", index=False)
            print(table.to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
