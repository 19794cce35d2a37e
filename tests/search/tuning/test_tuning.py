"""Tuning: batch pruning against pruning each tree afresh, and the tables that mislead folds."""

import threading

import numpy as np
import pandas as pd
import pytest
import sklearn
from four_tasks import each_task, make, noisy_outcome
from problems import random_task
from sklearn.model_selection import GroupKFold, cross_val_score

from annealtree import AnnealSearch, OptimalTreeRegressor, Tuning
from annealtree.engine.nodes import find_leaves
from annealtree.engine.pruning import prune
from annealtree.engine.ranking import rank_columns
from annealtree.search.baselines import multistart
from annealtree.search.folds import held_out_masks
from annealtree.search.run import Run
from annealtree.search.training_set import TrainingSet
from annealtree.search.tuning import curves, tuner
from annealtree.tasks.base import make_problem
from annealtree.tasks.survival import survival_task


@pytest.mark.parametrize("seed", range(5))
def test_the_pruning_curve_is_the_held_out_brier_score_of_each_pruned_tree(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 3))
    task, _ = random_task("gini3", X[:, 0] * X[:, 1], rng, weighted=True)
    columns = rank_columns(X, np.zeros(3, dtype=bool))
    fold = curves.make_fold(TrainingSet(columns, task, 1), np.arange(150) < 50, None, 150)
    with Run() as run:
        tree = multistart.local(
            make_problem(fold.rows.columns, fold.rows.task, 4, 2, 0), run, seed, 3
        )[0]
    curve = curves.pruning_curve(tree, fold, np.zeros(1), "honest")
    for complexity in np.geomspace(1e-4, 0.3, 25):
        pruned = prune(make_problem(fold.rows.columns, fold.rows.task, 4, 2, complexity), tree)
        sums = fold.rows.task.sums(find_leaves(fold.rows.columns, pruned), len(pruned))
        reached = sums[find_leaves(fold.held_columns, pruned)]
        errors = reached / reached.sum(axis=1, keepdims=True) - (fold.held_task.stats > 0)
        brier = fold.held_task.weight @ (errors**2).sum(axis=1)
        assert curve.at(np.array([complexity])).sum() == pytest.approx(brier)


def test_the_thesis_s_survival_score_refits_a_leaf_on_all_its_held_out_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    task = survival_task(rng.exponential(np.exp(X[:, 0])), rng.random(150) < 0.8, np.ones(150))
    columns = rank_columns(X, np.zeros(2, dtype=bool))
    fold = curves.make_fold(TrainingSet(columns, task, 1), np.arange(150) < 50, None, 150)
    with Run() as run:
        tree = multistart.greedy(make_problem(fold.rows.columns, fold.rows.task, 2, 10, 0), run)[0]
    leaf, (event, hazard, _) = find_leaves(fold.held_columns, tree), fold.held_task.stats.T
    expected = hazard * np.bincount(leaf, event)[leaf] / np.bincount(leaf, hazard)[leaf]
    curve = curves.pruning_curve(tree, fold, np.zeros(1), "thesis")
    assert curve.at(np.zeros(1)).sum() == pytest.approx(-np.log(expected[event > 0]).sum())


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


def tuned(task, **params):
    return make(task, AnnealSearch(0.2), complexity="auto", min_samples_leaf="auto", **params)


@pytest.mark.parametrize("how", [Tuning(), Tuning(50), Tuning(holdout=0.3)])
def test_no_group_is_on_both_sides_of_a_fold(how):
    rng = np.random.default_rng(0)
    groups, strata = np.sort(rng.integers(0, 12, 100)), rng.integers(0, 3, 100)
    masks = held_out_masks(strata, groups, how, 0)
    assert len(masks) == (1 if how.holdout else min(how.n_folds, 12))
    assert how.holdout or (np.sum(masks, axis=0) == 1).all()
    assert all(held.any() and not set(groups[held]) & set(groups[~held]) for held in masks)


@each_task
def test_rows_of_noise_given_twice_make_one_leaf(task):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 4)), noisy_outcome(task, np.zeros(60), rng)
    twice = np.tile(np.arange(60), 2)
    y = y.iloc[twice] if isinstance(y, pd.DataFrame) else y[twice]
    assert tuned(task).fit(X[twice], y).get_n_leaves() == 1


@pytest.mark.parametrize("params", [{}, {"criterion": "f1"}])
def test_groups_keep_a_tree_from_learning_who_is_who(params):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(30), 8)
    X = rng.normal(size=(30, 4))[patient] + rng.normal(0, 0.01, (240, 4))
    y, names = (patient % 2), [f"patient {p}" for p in patient]
    model = tuned("classification", max_depth=3, **params)
    assert model.fit(X, y).get_n_leaves() > 4
    assert model.fit(X, y, groups=names).get_n_leaves() == 1


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1] * 20, "groups has one value"), ([1, 2], "groups has 2"), ([None, 1] * 10, "groups")],
)
def test_groups_that_cannot_serve_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        tuned("regression").fit(np.arange(20.0)[:, None], np.arange(20.0), groups=groups)


@pytest.mark.parametrize("teacher", ["auto", None])
@pytest.mark.parametrize("sizes", [[300] + [20] * 10, [450, 50], [400] + [1] * 100])
def test_one_large_group_does_not_hide_a_plain_signal(teacher, sizes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y, groups = 3 * (X[:, 0] > 0) + rng.normal(0, 0.3, 500), np.repeat(range(len(sizes)), sizes)
    assert tuned("regression", max_depth=2, teacher=teacher).fit(X, y, groups=groups).loss_ < 0.06


def test_a_readable_size_is_not_bought_with_the_whole_signal():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (4000, 4))
    y = rng.random(4000) < np.where(X.sum(axis=1) % 2, 0.62, 0.38)
    assert tuned("classification").fit(X, y).get_n_leaves() > 12


def test_a_leaf_must_be_worth_reading_unless_the_size_is_given():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    noisy, clean = (X.sum(axis=1) + rng.normal(0, noise, 400) for noise in (3, 0.1))
    assert 4 < tuned("regression").fit(X, noisy).get_n_leaves() <= 8
    assert tuned("regression", max_leaves=16).fit(X, noisy).get_n_leaves() > 8
    assert tuned("regression").fit(X, clean).get_n_leaves() > 12


def test_groups_that_are_routed_to_a_splitter_need_no_request():
    X, site = np.arange(30.0)[:, None], np.arange(30) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            make("regression"), X, X[:, 0], cv=GroupKFold(3), params={"groups": site}
        )
    assert scores.min() > 0.9


def test_the_search_of_a_lone_fold_keeps_every_thread(monkeypatch):
    search_rows, meeting, met = tuner.search_rows, threading.Barrier(2, timeout=10), []

    def spy(rows, request, complexity, run, *more):
        met.extend(run.map(lambda _: meeting.wait(), range(2)))
        return search_rows(rows, request, complexity, run, *more)

    monkeypatch.setattr(tuner, "search_rows", spy)
    X, tuning = np.arange(60.0)[:, None], Tuning(holdout=0.3)
    OptimalTreeRegressor(2, complexity=tuning, teacher=None, n_jobs=2).fit(X, X[:, 0])
    assert sorted(met) == [0, 1]
