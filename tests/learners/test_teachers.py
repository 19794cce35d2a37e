"""The parts of the built-in teacher, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.tree import ExtraTreeRegressor

from annealtree.learners.extra_trees import extra_trees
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


def test_shrinkage_damps_each_step_of_a_path_by_its_parents_size():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)).astype(np.float32), rng.normal(size=(60, 1))
    (plain, shrunk), _ = extra_trees(X, np.arange(60), y, np.ones(60), (0.0, 7.0), 1, 5, never)
    peer = ExtraTreeRegressor(random_state=5).fit(X, y)
    mean, size = peer.tree_.value[:, 0, 0], peer.tree_.n_node_samples
    paths = [row.indices for row in peer.decision_path(X)]
    expected = [mean[0] + (np.diff(mean[p]) / (1 + 7 / size[p[:-1]])).sum() for p in paths]
    assert plain == pytest.approx(y)
    assert shrunk[:, 0] == pytest.approx(expected)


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
