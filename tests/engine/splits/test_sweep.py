"""The sweep against trying every split, with missing values, categories and weights."""

import itertools

import numpy as np
import pytest
from oracles.naive import every_split
from problems import LOSSES, SOFT_LOSSES, random_task

from annealtree.core.thresholds import shortest_between
from annealtree.engine.nodes import one_leaf
from annealtree.engine.ranking import rank_columns
from annealtree.engine.rng import new_state
from annealtree.search.baselines import multistart
from annealtree.search.result import decode
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", LOSSES + SOFT_LOSSES)
def test_local_search_ends_where_no_split_of_the_root_is_better(kind, seed):
    rng = np.random.default_rng([seed, (LOSSES + SOFT_LOSSES).index(kind)])
    X = np.column_stack([rng.integers(0, k, 50) for k in (8, 4, 3, 5)]).astype(float)
    signal = np.sin(X[:, seed] * 2) + (X[:, 0] > 3) * X[:, 2]
    X[rng.random(X.shape) < [0.2, 0.1, 0, 0.1]] = np.nan
    categorical, min_leaf = np.array([False, True, True, False]), [1, 4][seed % 2]
    task, loss = random_task(kind, signal, rng, weighted=seed > 1)
    columns = rank_columns(X, categorical)
    problem = make_problem(columns, task, 1 + (seed > 0), min_leaf, 0.0)
    with Run() as run:
        starter = multistart.Starter(problem, run)
        cost, nodes = starter(one_leaf(columns), new_state(seed), n_features=2, descend=True)
    tree = decode(nodes, columns, X, task.weight, lambda _, a, b: shortest_between(a, b))

    def score(leaves, n_leaves):
        groups = [np.flatnonzero(leaves == leaf) for leaf in np.unique(leaves)]
        feasible = len(groups) == n_leaves and min(map(len, groups)) >= min_leaf
        return sum(map(loss, groups)) if feasible else np.inf

    def route(node):
        """Send every row through the engine's subtree, plainly."""
        feature, _, cut, missing_left, bits = nodes[node]
        if feature < 0:
            return np.full(50, node)
        codes = columns.codes[feature]
        left = (codes < cut) | (np.isnan(X[:, feature]) & bool(missing_left))
        left = (bits >> codes) & 1 if categorical[feature] else left
        return np.where(left, route(node + 1), route(node + 1 + nodes[node + 1, 1]))

    n_leaves, sides = len(tree.leaves), (route(1), route(1 + nodes[1, 1]))
    options = [score(np.where(mask, *sides), n_leaves) for mask in every_split(X, categorical)]
    assert cost / problem.scale == pytest.approx(score(tree.apply(X), n_leaves))
    assert cost / problem.scale == pytest.approx(min(options))


@pytest.mark.parametrize("kind", ["gini", "error", "squared", "deviance", "regret"])
def test_sorting_many_levels_finds_the_best_stump_where_that_is_exact(kind):
    rng = np.random.default_rng(1)
    X = rng.integers(0, 11, (120, 1)).astype(float)
    task, loss = random_task(kind, np.sin(X[:, 0] * 2), rng, weighted=True)
    problem = make_problem(rank_columns(X, np.ones(1, dtype=bool)), task, 1, 1, 0.0)
    with Run() as run:
        cost, _ = multistart.Starter(problem, run)(
            one_leaf(problem.columns), new_state(0), descend=True
        )
    masks = [m for m in itertools.islice(every_split(X, [True]), 1024) if 0 < m.sum() < 120]
    best = min(loss(np.flatnonzero(m)) + loss(np.flatnonzero(~m)) for m in masks)
    assert cost / problem.scale == pytest.approx(best)


@pytest.mark.parametrize(
    ("below", "above", "expected"),
    [
        (0.12, 0.37, 0.2),
        (3, 4, 4),
        (-1, 5, 0),
        (1, 1 + 2**-52, 1 + 2**-52),
        (1e308, 1.7e308, 1.4e308),
    ],
)
def test_thresholds_are_short(below, above, expected):
    assert shortest_between(below, above) == expected
