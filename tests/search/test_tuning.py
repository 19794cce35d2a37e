"""Batch pruning against pruning each tree afresh."""

import numpy as np
import pytest
from problems import random_task

from annealtree import OptimalTreeRegressor, Tuning
from annealtree.engine.nodes import find_leaves
from annealtree.engine.problem import rank_columns
from annealtree.engine.pruning import prune
from annealtree.search.published import driver as published
from annealtree.search.run import Run
from annealtree.search.tuning import curves as tuning
from annealtree.tasks.base import make_problem


@pytest.mark.parametrize("seed", range(5))
def test_the_pruning_curve_is_the_held_out_brier_score_of_each_pruned_tree(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 3))
    task, _ = random_task("gini3", X[:, 0] * X[:, 1], rng, weighted=True)
    columns = rank_columns(X, np.zeros(3, dtype=bool))
    fold = tuning.make_fold(columns, task, np.arange(150) < 50)
    with Run() as run:
        tree = published.local(make_problem(fold.columns, fold.task, 4, 2, 0), run, seed, 3)[0]
    curve = tuning.pruning_curve(tree, fold, np.zeros(1), "honest")
    for complexity in np.geomspace(1e-4, 0.3, 25):
        pruned = prune(make_problem(fold.columns, fold.task, 4, 2, complexity), tree)
        sums = fold.task.sums(find_leaves(fold.columns, pruned), len(pruned))
        reached = sums[find_leaves(fold.held_columns, pruned)]
        errors = reached / reached.sum(axis=1, keepdims=True) - (fold.held_task.stats > 0)
        brier = fold.held_task.weight @ (errors**2).sum(axis=1)
        assert tuning.read(curve, np.array([complexity])).item() == pytest.approx(brier)
        assert curve.n_splits[curve.complexity <= complexity][-1] == len(pruned) // 2


def test_the_thesis_takes_the_midpoint_of_the_best_interval():
    # Training rows: the lower split gains 2 and the root 81, of 83. The last four rows validate,
    # and favour the stump.
    x = np.array([0, 1, 2, 3, 0, 1, 2, 3])[:, None]
    y = np.array([0, 2, 10, 10, 1, 1, 10, 10])
    how = Tuning(holdout=0.5, score="thesis")
    model = OptimalTreeRegressor(2, search="greedy", complexity=how).fit(x, y)
    assert model.complexity_ == pytest.approx((2 + 81) / 2 / 83)


def test_shrinkage_adds_imaginary_rows_at_the_parents_estimate():
    x, y = np.arange(4)[:, None], np.array([0, 2, 10, 10])
    model = OptimalTreeRegressor(2, search="greedy", complexity=0, shrinkage=2).fit(x, y)
    left = (0 + 2 + 2 * 5.5) / 4
    np.testing.assert_allclose(model.predict(x), [2 * left / 3, (2 + 2 * left) / 3, 7.75, 7.75])
    assert model.loss_ == pytest.approx(0, abs=1e-12)
