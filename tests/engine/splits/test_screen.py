"""The screen must pass the feature that trying every split would choose."""

import numpy as np
import pytest
from problems import SOFT_LOSSES, random_task

from annealtree.engine.nodes import CUT, FEATURE, SIZE, one_leaf
from annealtree.engine.ranking import rank_columns
from annealtree.engine.splits.bins import make_bins
from annealtree.search.anneal.runner import (
    ALL_TREES,
    ChainRunner,
    best_tree,
    make_plan,
    new_chain,
    polish_tree,
)
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem
from annealtree.tasks.regression import squared_error_task


def polish(problem, tree):
    """Run screened local search from a tree, and return the objective and the tree."""
    chain = new_chain(problem, tree, 0)
    with Run() as run:
        runner = ChainRunner(problem, run, bins=make_bins(problem))
        assert len(runner.bins.feature) >= len(problem.columns.codes)
        runner.advance_once(chain, make_plan(tree, screened=True))
    return chain.costs[0] / problem.scale, best_tree(chain)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "kind", ["gini", "gini3", "error", "error3", "squared", "regret3", *SOFT_LOSSES]
)
def test_with_a_bin_a_value_the_screened_stump_is_the_best(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 9, (80, 15)).astype(float)
    task, loss = random_task(kind, X @ rng.normal(size=15), rng, weighted=seed % 2)
    X[rng.random(X.shape) < 0.1 * (seed > 1)] = np.nan
    min_leaf = [1, 25][seed > 3]
    problem = make_problem(rank_columns(X, np.zeros(15, dtype=bool)), task, 1, min_leaf, 0.0)
    masks = [(x < t) | (np.isnan(x) & side) for x in X.T for t in range(10) for side in (0, 1)]
    sides = [(np.flatnonzero(m), np.flatnonzero(m == 0)) for m in masks]
    best = min(loss(a) + loss(b) for a, b in sides if min(len(a), len(b)) >= min_leaf)
    assert polish(problem, one_leaf(problem.columns))[0] == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
def test_the_screen_finds_the_true_root_above_two_good_subtrees(seed):
    rng = np.random.default_rng(seed)
    X, root = rng.integers(0, 100, (600, 30)).astype(float), 10 + 5 * seed
    X[:, 0] = np.where(rng.random(600) < 0.7, X[:, root], X[:, 0])
    y = np.where(X[:, root] < 50, X[:, 1] < 50, X[:, 2] < 50).astype(float)
    columns = rank_columns(X, np.zeros(30, dtype=bool))
    problem = make_problem(columns, squared_error_task(y, np.ones(600)), 2, 1, 0.0)
    tree = np.repeat(one_leaf(columns), 7, axis=0)
    tree[[0, 1, 4], FEATURE], tree[[0, 1, 4], SIZE], tree[[0, 1, 4], CUT] = [0, 1, 2], [7, 3, 3], 50
    objective, tree = polish(problem, tree)
    assert (objective, tree[0, FEATURE]) == (pytest.approx(0, abs=1e-9), root)


def test_a_common_value_leaves_the_bins_to_the_rare_ones():
    X = np.append(np.zeros(9000), np.arange(1.0, 1001))[:, None]
    columns = rank_columns(X, np.zeros(1, dtype=bool))
    problem = make_problem(columns, squared_error_task(X[:, 0], np.ones(len(X))), 2, 1, 0.0)
    cells = make_bins(problem).cell[:, 0].astype(int)
    assert np.all(np.diff(cells) >= 0)
    assert 20 < len(np.unique(cells)) <= 32


@pytest.mark.parametrize("seed", range(20))
def test_bins_follow_the_order_and_never_part_equal_values(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 400))
    X = (rng.normal(size=(n, 4)) * [1, 5, 12, 1000]).round()
    X[1:, ::2][rng.random((n - 1, 2)) < 0.1 * (seed % 3)] = np.nan
    columns = rank_columns(X, np.zeros(4, dtype=bool))
    bins = make_bins(make_problem(columns, squared_error_task(X[:, 1], np.ones(n)), 2, 1, 0.0))
    assert np.bincount(bins.feature).tolist() == (1 + np.isnan(X).any(axis=0)).tolist()
    for column, feature in enumerate(bins.feature):
        second = column > 0 and bins.feature[column - 1] == feature
        values = np.nan_to_num(X[:, feature], nan=-1e9 if second else 1e9)
        cells = bins.cell[np.argsort(values), column].astype(int)
        steps, rises = np.diff(cells), np.diff(np.sort(values)) > 0
        assert cells[0] == 0 and cells[-1] < 32 and set(steps) <= {0, 1} and not steps[~rises].any()
        if rises.sum() < 32:
            assert steps[rises].all()
        if not second:
            assert bins.starts[column].tolist() == np.searchsorted(cells, range(33)).tolist()


@pytest.mark.parametrize("kind", ["gini", "gini3", "error", "squared", "deviance", *SOFT_LOSSES])
def test_a_scan_of_a_stretch_finds_a_threshold_inside_a_bin(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 70))  # more columns than one block
    task, _ = random_task(kind, np.where(X[:, 67] < 0.6, -2.0, 2.0), rng, weighted=True)
    problem = make_problem(rank_columns(X, np.zeros(70, dtype=bool)), task, 1, 1, 0.0)
    with Run() as run:
        exact = polish_tree(problem, run, one_leaf(problem.columns), ALL_TREES)
    assert exact[0, FEATURE] == 67
    assert polish(problem, one_leaf(problem.columns))[1].tolist() == exact.tolist()
