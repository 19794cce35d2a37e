"""The parts of the built-in teacher, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.tree import DecisionTreeRegressor

from annealtree.learners.extra_trees import ExtraTrees
from annealtree.learners.ridge import ridge_path
from annealtree.learners.stack import stacked_labels
from annealtree.learners.synthetic import synthetic_rows
from annealtree.search.run import Run
from annealtree.tasks.regression import squared_error_task


def never():
    return False


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_the_ridge_fit_is_that_of_scikit_learn(family):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(300, 4)).astype(np.float32), rng.uniform(0.5, 2, 200)
    y, rows = rng.poisson(np.exp(X[:200, 0] / 2)), np.arange(200)
    if family == "multinomial":
        y = np.minimum(y, 2)
        labels = np.eye(3)[y]
        expected = LogisticRegression(C=1 / 20).fit(X[rows], y, weight).predict_proba(X)
    else:
        peer = Ridge(20) if family == "gaussian" else PoissonRegressor(alpha=20 / weight.sum())
        labels, expected = 1.0 * y[:, None], peer.fit(X[rows], y, weight).predict(X)[:, None]
    ours = ridge_path(X, rows, labels, weight, family, (500.0, 20.0), never)[1]
    assert ours == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("n_labels", "depth"), [(1, 40), (3, 40), (1, 2)])
def test_on_columns_of_two_values_a_random_tree_is_cart_with_shrinkage(n_labels, depth):
    rng = np.random.default_rng(0)
    X = (rng.integers(2, size=(400, 3)) * [1, -3, 1e6] + [0, 5, -1e6]).astype(np.float32)
    y, weight, rows = rng.normal(size=(200, n_labels)), rng.uniform(0.5, 2, 200), np.r_[0:400:2]
    trees = ExtraTrees(X.T.copy(), rows, n_labels, (0.0, 7.0), 5)
    trees.aim(y.T, weight)
    trees.grow(max_depth=depth)
    peer = DecisionTreeRegressor(max_depth=depth).fit(X[rows], y, weight)
    mean, size = peer.tree_.value[..., 0], peer.tree_.weighted_n_node_samples
    paths = [row.indices for row in peer.decision_path(X)]
    shrunk = [mean[0] + 1 / (1 + 7 / size[p[:-1]]) @ np.diff(mean[p], axis=0) for p in paths]
    assert pytest.approx(peer.predict(X).reshape(400, -1)) == trees.total[0].T
    assert pytest.approx(np.array(shrunk)) == trees.total[1].T
    assert trees.importances / trees.importances.sum() == pytest.approx(peer.feature_importances_)


def test_a_random_tree_learns_its_rows_by_heart_unless_its_leaves_must_be_heavy():
    rng = np.random.default_rng(0)
    columns, y = rng.standard_cauchy((4, 90)).astype(np.float32), rng.normal(size=(1, 90))
    free, heavy = (ExtraTrees(columns, np.arange(90), 1, (0.0,), 1) for _ in range(2))
    for trees, least in (free, 0), (heavy, 4):
        trees.aim(y, np.ones(90))
        trees.grow(least)
    assert free.total[0] == pytest.approx(y)
    assert np.unique(heavy.total, return_counts=True)[1].min() > 4


def test_synthetic_rows_mix_near_neighbours_alone():
    rng = np.random.default_rng(0)
    cluster = np.arange(200) % 2
    X = rng.normal(size=(200, 30)) + 50 * cluster[:, None]
    origin, source = synthetic_rows(X, 30, 1000, 0)
    assert np.bincount(origin).tolist() == [5] * 200
    assert (cluster[source] == cluster[origin, None]).all()
    assert 0.1 < (source != origin[:, None]).mean() < 0.6


@pytest.mark.parametrize("signal", [0, 1])
def test_a_folds_labels_follow_the_signal_and_not_its_own_noise(signal):
    rng = np.random.default_rng(1)
    X, noise, fold = rng.normal(size=(600, 4)), rng.normal(size=600), np.arange(600) % 5
    truth = signal * (np.abs(X[:, 0]) * 2 + X[:, 1] * (X[:, 2] > 0))
    task = squared_error_task(truth + noise, np.ones(600))
    with Run() as run:
        taught = stacked_labels(X, task, np.arange(600), fold, 0, run)
    held_out = task.in_outcome_units(np.array(taught.folds)[fold, np.arange(600), 0])
    assert np.mean((held_out - truth) ** 2) < (0.25 if signal else 0.03)
    assert np.mean((held_out - truth) * noise) < 0.05
