"""The default tree on the kinds of table that one rule of thumb or another gets wrong."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from scipy.stats import binom

from annealtree import AnnealSearch
from annealtree.engine.ranking import rank_columns
from annealtree.search import small_leaves
from annealtree.search.training_set import TrainingSet
from annealtree.tasks.regression import deviance_task, squared_error_task


def default(task, effort=0.1, **params):
    return make(task, AnnealSearch(effort), complexity="auto", min_samples_leaf="auto", **params)


def test_a_long_table_keeps_every_real_variable():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 6))
    y = rng.random(len(X)) < 0.1 + (X[:, :4] > 0) @ [0.2, 0.2, 0.2, 0.15]
    used = default("classification").fit(X, y).feature_importances_ > 0
    assert used.tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize(("n_rows", "n_marked"), [(20_001, 25), (1000, 7)])
def test_a_rare_certain_marker_gets_its_own_leaf(n_rows, n_marked):
    rng = np.random.default_rng(0)
    marked = np.arange(n_rows) < n_marked
    X = np.column_stack([marked, rng.normal(size=(n_rows, 3))])
    model = default("classification").fit(X, marked | (rng.random(n_rows) < 0.02))
    leaf = model.apply(X)
    assert np.array_equal(leaf == leaf[0], marked) and model.predict_proba(X[:1])[0, 1] > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_marker_is_kept_although_its_own_rows_vary(seed):
    rng = np.random.default_rng(seed)
    marked = np.arange(2000) < 8
    X = np.column_stack([marked, rng.normal(size=(2000, 5))])
    leaf = default("regression", teacher=None).fit(X, rng.normal(6 * marked)).apply(X)
    assert np.array_equal(leaf == leaf[0], marked)


@pytest.mark.parametrize("teacher", ["auto", None])
def test_a_few_wild_outcomes_get_no_leaf_of_their_own(teacher):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    y = np.sign(X[:, 0]) + rng.normal(0, 2, 400)
    y[X[:, 1].argmax()] += 14
    model = default("regression", teacher=teacher).fit(X, y)
    assert model.n_splits_ and model.export_rules()["rows"].min() >= 10


def test_a_clean_outcome_needs_few_rows_a_leaf():
    X = np.random.default_rng(0).exponential(size=(100, 2))
    model = default("regression").fit(X, X[:, 0] ** 2 + X[:, 1])
    assert model.min_samples_leaf_ <= model.export_rules()["rows"].min() < 5


def test_a_few_dangerous_hospitals_keep_their_risk():
    rng = np.random.default_rng(0)
    site = rng.integers(150, size=1400)
    X = pd.DataFrame({"site": pd.Categorical(site), "beds": rng.integers(50, 900, 150)[site]})
    y = rng.random(1400) < np.where(site < 8, 0.9, 0.005)
    assert default("classification").fit(X, y).predict_proba(X)[site < 8, 1].mean() > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_the_teacher_does_not_blur_a_sharp_rule(seed):
    """Where a threshold falls in a gap is luck, so the error itself is compared in the checks."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 10))
    inside = (X[:, 0] > 1) & (X[:, 1] > 0.7)
    y = 3.0 * inside + rng.normal(size=500)
    model = default("regression", 0.5).fit(X, y)
    assert model.get_n_leaves() == 3 and model.teacher_ is not None
    assert np.count_nonzero((model.predict(X) > 1.5) != inside) <= 1
    assert model.predict(X).max() > 0.8 * y[inside].mean()


@pytest.mark.parametrize("seed", [0, 2])
def test_a_parity_that_the_folds_found_is_not_lost(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6000, 10))
    truth = X[:, :3].prod(axis=1) > 0
    y = truth ^ (rng.random(6000) < 0.1)
    model = default("classification", 1, random_state=seed).fit(X[:1000], y[:1000])
    assert model.score(X, truth) > 0.95


@pytest.mark.parametrize(("n_inside", "n_events"), [(5, 5), (8, 4), (20, 3), (3, 1)])
def test_surprise_bounds_the_binomial_tail_closely(n_inside, n_events):
    labels = np.zeros((1000, 1))
    labels[:n_events] = labels[n_events - 20 :] = 1
    found = small_leaves.surprise(labels, np.ones(1000), np.arange(1000) < n_inside)
    exact = -binom.logsf(n_events - 1, n_inside, 0.02)
    assert exact - 2 < found <= exact + 1e-9


@pytest.mark.parametrize("power", [1, 1.5])
def test_under_rare_events_a_leaf_costs_what_a_random_split_gains(power):
    rng = np.random.default_rng(0)
    task = deviance_task(rng.gamma(rng.poisson(0.07, 4000)), rng.uniform(0.5, 1, 4000), power)
    halves = (task.sums(rng.integers(2, size=4000), 2) for _ in range(1000))
    gain = np.mean([1 - task.leaf_losses(sums).sum() / task.scale for sums in halves])
    assert task.leaf_cost == pytest.approx(4000 * gain, rel=0.15) and task.leaf_cost > 2


def test_a_group_counts_once_only_if_it_shares_both_features_and_outcome():
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(6)
    shared, own = rng.normal(size=(200, 4))[groups], rng.normal(size=(1200, 4))

    def per_case(X, y):
        columns = rank_columns(X[:, 1:], np.zeros(3, dtype=bool))
        task = squared_error_task(y[:, 0], np.ones(1200))
        return small_leaves.rows_per_case(TrainingSet(columns, task, 1), groups)

    assert per_case(shared, shared) == pytest.approx(6)
    assert per_case(shared, own) < 1.3 and per_case(own, shared) < 1.3


def test_a_signal_that_is_spread_over_many_classes_is_found():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    signal = X[:, 0] + X[:, 1] + 1.5 * rng.normal(size=3000)
    y = pd.qcut(signal, 80, labels=False)
    used = default("classification").fit(X, y).feature_importances_ > 0
    assert used.tolist() == [True, True, False, False]
