"""A slide must find what trying every threshold of the split's own feature finds."""

import numpy as np
import pytest
from problems import SOFT_LOSSES, random_task

from annealtree.engine.compiling.jit import entry
from annealtree.engine.nodes import CUT, FEATURE, MISSING_LEFT, SIZE, one_leaf
from annealtree.engine.ranking import rank_columns
from annealtree.engine.splits.sweep import NEARBY, WITH_SPLIT, new_sweeper, sweep
from annealtree.engine.working_tree import load, new_working_tree, place
from annealtree.tasks.base import make_problem


@entry
def slide_root(problem, working, sweeper, tree, floor):
    load(working, tree)
    place(problem, working, 0)
    return sweep(problem, working, sweeper, 0, NEARBY, 1, floor)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["gini", "error3", "squared", "deviance", "regret3", *SOFT_LOSSES])
def test_a_slide_finds_the_best_of_a_few_thresholds(kind, seed):
    rng, n = np.random.default_rng(seed), 48
    X = np.column_stack([np.arange(n) // 12, np.arange(n) % 2, np.arange(n) // 2 % 2]) * 1.0
    task, loss = random_task(kind, X @ rng.normal(size=3), rng, weighted=seed % 2)
    X[rng.choice(n, 3 * (seed > 1), replace=False), 0] = np.nan
    min_leaf, missing_left = [1, 7][seed > 3], seed % 2
    problem = make_problem(rank_columns(X, np.zeros(3, dtype=bool)), task, 2, min_leaf, 0.0)
    tree = np.repeat(one_leaf(problem.columns), 7, axis=0)
    tree[[0, 1, 4], FEATURE], tree[[0, 1, 4], SIZE] = [0, 1, 2], [7, 3, 3]
    tree[[0, 1, 4], CUT], tree[0, MISSING_LEFT] = [2, 1, 1], missing_left

    def cost(cut):
        left = np.where(np.isnan(X[:, 0]), missing_left, X[:, 0] < cut)
        leaf = np.where(left, X[:, 1], 2 + X[:, 2])
        leaves = [np.flatnonzero(leaf == i) for i in range(4)]
        return sum(map(loss, leaves)) if min(map(len, leaves)) >= min_leaf else np.inf

    working, sweeper = new_working_tree(problem), new_sweeper(problem, np.zeros(1, dtype=np.int64))
    slot = slide_root(problem, working, sweeper, tree, min_leaf)
    best = min(map(cost, range(1, 5)))
    assert cost(sweeper.splits[slot, CUT]) == pytest.approx(best)
    assert sweeper.energies[slot, WITH_SPLIT] / problem.scale == pytest.approx(best)
