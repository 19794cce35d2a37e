"""Solving the subtrees of an annealed tree exactly, against brute force."""

import math

import numpy as np
import pytest
from oracles import brute

from annealtree import OptimalTreeClassifier
from annealtree.engine.nodes import CUT, FEATURE, MISSING_LEFT, find_leaves, join, one_leaf
from annealtree.engine.ranking import rank_columns
from annealtree.search.exact import refine
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem
from annealtree.tasks.classification import class_task


def draw(seed, depth, criterion="error", weight=None, categorical=False):
    """Return noisy data with ties and missing values, and its problem."""
    rng, n = np.random.default_rng(seed), 60
    X, y = rng.integers([3, 4, 5], size=(n, 3)) * 1.0, rng.integers(2 + seed % 2, size=n)
    X[::7, 1] = np.nan
    task = class_task(y, y.max() + 1, np.ones(n) if weight is None else weight, criterion)
    columns = rank_columns(X, np.array([categorical, False, False]))
    return X, y, make_problem(columns, task, depth, 1, [0, 0.01, 0.03][seed % 3])


def least_cost(X, y, problem, depth):
    errors = brute.class_loss(y.tolist(), [1] * len(y), "error")
    return len(y) * brute.Trees(X, [0] * 3, errors, depth, 1, problem.penalty / len(y)).optimum()


def cost(y, problem, nodes):
    leaf = find_leaves(problem.columns, nodes)
    correct = sum(np.bincount(y[leaf == node]).max() for node in set(leaf))
    return len(y) - correct + problem.penalty * (len(nodes) // 2)


def stump(problem):
    """Return the tree that sends a first feature of 0 left."""
    split, leaf = one_leaf(problem.columns), one_leaf(problem.columns)
    split[0, FEATURE], split[0, CUT] = 0, 1
    return join(split, leaf, leaf)


def refined(problem, run, nodes):
    best = refine._Refiner(problem, run, nodes)
    best.try_root(nodes[0])
    return best.nodes


@pytest.mark.parametrize("seed", range(6))
def test_a_tree_of_depth_4_keeps_its_root_and_gets_optimal_subtrees(seed):
    X, y, problem = draw(seed, 4)
    with Run() as run:
        nodes = refined(problem, run, stump(problem))
    sides = sum(least_cost(X[side], y[side], problem, 3) for side in (X[:, 0] < 1, X[:, 0] >= 1))
    assert (nodes[0, FEATURE], nodes[0, CUT]) == (0, 1)
    assert cost(y, problem, nodes) == pytest.approx(sides + problem.penalty)


@pytest.mark.parametrize("seed", range(3))
def test_trying_every_root_gives_the_optimum(seed):
    X, y, problem = draw(seed, 4)
    with Run() as run:
        best, root = refine._Refiner(problem, run, stump(problem)), stump(problem)[0]
        for feature, n_values in enumerate(problem.columns.n_values):
            for cut, side in np.ndindex(n_values + 1, 2):
                root[[FEATURE, CUT, MISSING_LEFT]] = feature, cut, side
                best.try_root(root)
    assert cost(y, problem, best.nodes) == pytest.approx(least_cost(X, y, problem, 4))


@pytest.mark.parametrize("depth", [3, 4, 5, 6])
@pytest.mark.parametrize("seed", range(6))
def test_bisecting_every_feature_gives_the_optimum(seed, depth):
    X, y, problem = draw(seed, depth)
    with Run() as run:
        best = refine._Refiner(problem, run, stump(problem))
        best.try_every_root([stump(problem)])
    assert cost(y, problem, best.nodes) == pytest.approx(least_cost(X, y, problem, depth))


def test_a_stopped_run_leaves_the_tree_as_it_is():
    problem = draw(0, 3)[2]
    nodes = stump(problem)
    with Run() as run:
        run.halt[0] = 1
        assert refined(problem, run, nodes) is nodes


@pytest.mark.parametrize("depth", [3, 4])
def test_a_timed_fit_refines_what_the_annealer_finds(depth, monkeypatch):
    X, y, problem = draw(1, depth)
    races = []
    monkeypatch.setattr(refine, "_probes", lambda _: 1e12)  # as if a proof were out of reach
    monkeypatch.setattr(refine, "pays", lambda *_: True)

    def race(problem, run, *_, **__):
        """Return at once, and end the fit the second time."""
        races.append(problem)
        if len(races) == 2:
            monkeypatch.setattr(refine._Refiner, "done", True)
        return [stump(problem)]

    monkeypatch.setattr(refine, "anneal", race)
    model = OptimalTreeClassifier(depth, criterion="error", complexity=0.01, min_samples_leaf=1)
    model.set_params(time_limit=600, n_jobs=1).fit(X, y)
    sides = (X[:, 0] < 1, X[:, 0] >= 1)
    expected = problem.penalty + sum(least_cost(X[s], y[s], problem, depth - 1) for s in sides)
    assert model.objective_ == pytest.approx(expected / len(y))
    assert model.get_depth() <= depth and len(races) == 2


def test_the_annealer_gets_the_time_back_if_one_root_takes_too_long(monkeypatch):
    problem = draw(1, 5)[2]
    with Run() as run:
        better = refined(problem, run, stump(problem))
    races = iter([[stump(problem)], [better]])
    monkeypatch.setattr(refine, "anneal", lambda *_, **__: next(races))
    monkeypatch.setattr(refine, "_ROOT_SHARE", 0.0)
    with Run(1, 600) as run:
        assert refine.anneal_and_refine(problem, run, 0) is better


def test_a_timed_fit_of_depth_4_ends_with_the_optimum_if_it_can_be_proven(monkeypatch):
    X, y, problem = draw(1, 4)
    starts = iter([[stump(problem)]])  # a second race would fail
    monkeypatch.setattr(refine, "anneal", lambda *_, **__: next(starts))
    model = OptimalTreeClassifier(4, criterion="error", complexity=0.01, min_samples_leaf=1)
    model.set_params(time_limit=600, n_jobs=1).fit(X, y)
    assert model.objective_ == pytest.approx(least_cost(X, y, problem, 4) / len(y))


def test_only_counted_errors_at_depths_3_to_6_with_time_to_spare_are_refined():
    problem = draw(0, 3)[2]
    assert refine.pays(problem, 10) and refine.pays(problem._replace(max_depth=6), 10)
    assert not refine.pays(problem, 1e-3) and not refine.pays(problem, math.inf)
    for other in (
        problem._replace(max_depth=2),
        problem._replace(max_depth=7),
        problem._replace(min_leaf=2),
        problem._replace(max_leaves=7),
        draw(0, 3, criterion="gini")[2],
        draw(0, 3, weight=np.arange(1.0, 61))[2],
        draw(0, 3, categorical=True)[2],
    ):
        assert not refine.pays(other, 10)
