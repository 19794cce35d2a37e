"""The censoring model, against Kaplan-Meier and against known curves."""

import numpy as np
import pytest

from annealtree.core.follow_up import FollowUp
from annealtree.core.survival import censoring_curve
from annealtree.learners.censoring import fit_censoring


def followed(rng, leaves):
    onset = rng.exponential(8, len(leaves))
    return FollowUp.right_censored(np.minimum(onset, leaves), onset <= leaves)


@pytest.mark.parametrize("seed", range(5))
def test_without_dependence_it_is_kaplan_meier_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(400, 5)), rng.uniform(0.2, 3, 400)
    rows = FollowUp.right_censored(rng.integers(0, 9, 400).astype(float), rng.random(400) < 0.5)
    model, times = fit_censoring(X, rows, weight), np.arange(0, 10, 0.5)
    expected = censoring_curve(rows.time, rows.event, weight)
    assert model.used == []
    np.testing.assert_allclose(model.curves(X[:1], times)[0], expected.before(times))
    np.testing.assert_allclose(model.curves(X[:1], times + 0.1)[0], expected.before(times + 0.1))
    np.testing.assert_allclose(model.before(X, rows.time), expected.before(rows.time))
    np.testing.assert_allclose(rows.observable(rows.time, weight), expected.before(rows.time))


def test_each_site_gets_its_own_end_of_follow_up():
    rng = np.random.default_rng(0)
    site = rng.integers(0, 3, 900)
    X = np.column_stack([site[:, None] == np.arange(3), rng.normal(size=900)])
    model = fit_censoring(X, followed(rng, np.array([2.0, 4, 9])[site]), np.ones(900), horizon=5)
    curves = model.curves(np.eye(4)[:3], np.array([2.0, 3, 5]))
    np.testing.assert_allclose(curves, [[1, 0, 0], [1, 1, 0], [1, 1, 1]])


def test_a_smooth_rate_of_dropout_is_followed_on_new_rows():
    rng = np.random.default_rng(1)
    X, new = rng.normal(size=(2, 3000, 4))

    def rate(X):
        return 0.15 * np.exp(0.7 * X[:, 0] - 0.4 * X[:, 1])

    rows = followed(rng, rng.exponential(1 / rate(X)))
    model = fit_censoring(X, rows, np.ones(3000), horizon=5)
    error = model.curves(new, np.array([3.0]))[:, 0] - np.exp(-3 * rate(new))
    assert np.abs(error).mean() < 0.035  # one curve for all rows is off by 0.18


def test_rows_that_are_never_censored_stay_so():
    rows = FollowUp.right_censored(np.arange(50.0), np.ones(50, dtype=bool))
    model = fit_censoring(np.arange(50.0)[:, None], rows, np.ones(50))
    assert (model.before(np.zeros((50, 1)), rows.time) == 1).all()
