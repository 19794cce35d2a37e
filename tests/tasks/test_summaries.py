"""The nodes' summaries, against numpy, scipy and scikit-survival."""

import json

import numpy as np
import pytest
from drawn_trees import TASKS, random_view
from scipy import stats
from sksurv.nonparametric import kaplan_meier_estimator

from annealtree.core.survival import kaplan_meier
from annealtree.tasks.classification import summarise_classes
from annealtree.tasks.policy import summarise_policy
from annealtree.tasks.regression import summarise_regression
from annealtree.tasks.survival import summarise_survival

ONE_LEAF = random_view("regression", 1).tree


@pytest.mark.parametrize("seed", range(5))
def test_curve_and_band_equal_scikit_survivals(seed):
    rng = np.random.default_rng(seed)
    time, event = rng.integers(0, 30, 80).astype(float), rng.random(80) < 0.6
    curve = kaplan_meier(time, event, np.full(80, 0.37))
    times, survival, band = kaplan_meier_estimator(event, time, conf_type="log-log")
    np.testing.assert_array_equal(curve.time, times)
    np.testing.assert_allclose(curve.survival, survival)
    inside = (survival > 0) & (survival < 1)
    np.testing.assert_allclose(np.array(curve.band())[:, inside], band[:, inside])
    assert curve.at_risk.tolist() == [(time >= t).sum() for t in times]


def test_weights_act_as_repeated_rows_on_the_curve():
    curve = kaplan_meier(np.array([1, 3, 4]), np.array([1, 0, 1]), np.array([2.0, 1, 1]))
    assert curve.at(np.array([0.5, 3, 9])).tolist() == [1, 0.5, 0]
    assert curve.median == 1


def test_curve_from_time_zero_stays_level_and_may_have_no_median():
    time = np.array([0, 2, 4, 6])
    curve = kaplan_meier(time, np.array([1, 1, 0, 0]), np.ones(4))
    np.testing.assert_allclose(curve.at(np.array([0, 1, 5, 100])), [0.75, 0.75, 0.5, 0.5])
    assert kaplan_meier(time, np.array([1, 0, 0, 0]), np.ones(4)).median == np.inf


def test_curves_take_memory_in_proportion_to_rows_times_depth():
    rng, tree, n = np.random.default_rng(0), random_view("survival", 8).tree, 20_000
    leaf = rng.choice(tree.leaves, n)
    summary = summarise_survival(tree, leaf, rng.random(n), np.ones(n), np.ones(n))
    assert len(summary.time) == (tree.depth[leaf] + 1).sum()


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_intervals_are_wilsons_and_students_at_any_scale_of_weights(scale):
    leaf, weight = np.zeros(20, dtype=int), np.full(20, float(scale))
    low, high = summarise_classes(
        ONE_LEAF, leaf, (np.arange(20) < 3).astype(int), 2, weight
    ).interval()
    assert (low[0, 1], high[0, 1]) == pytest.approx(
        tuple(stats.binomtest(3, 20).proportion_ci(method="wilson"))
    )
    rewards = np.random.default_rng(0).normal(size=(20, 2))
    low, high = summarise_policy(ONE_LEAF, leaf, rewards, weight).interval()
    np.testing.assert_allclose(
        [low[0], high[0]], stats.ttest_1samp(rewards, 0).confidence_interval()
    )


def test_every_node_summarises_the_rows_below_it():
    rng, tree = np.random.default_rng(1), random_view("regression", 7).tree
    leaf, y, weight = rng.choice(tree.leaves, 300), rng.normal(size=300), rng.integers(1, 4, 300)
    summary = summarise_regression(tree, leaf, y, weight.astype(float))
    below = {node: leaf == node for node in tree.leaves}
    for node in tree.splits[::-1]:
        below[node] = below[node + 1] | below[tree.right[node]]
    for node, rows in below.items():
        repeated = np.repeat(y[rows], weight[rows])
        assert (summary.rows[node], summary.weight[node]) == (rows.sum(), len(repeated))
        assert (summary.mean[node], summary.std[node]) == pytest.approx(
            (repeated.mean(), repeated.std())
        )
        assert summary.quantiles[node, 2] == np.quantile(repeated, 0.5, method="inverted_cdf")


def test_huge_targets_stay_finite():
    y = np.array([1e308, 1.7e308])
    summary = summarise_regression(ONE_LEAF, np.zeros(2, dtype=int), y, np.ones(2))
    assert (summary.mean[0], summary.std[0]) == pytest.approx((1.35e308, 0.35e308))


@pytest.mark.parametrize("task", TASKS)
def test_strict_json_round_trip_and_refusal_of_edits(task):
    view = random_view(task, 4)
    kind, sizes = type(view.summary), (view.tree.n_nodes, len(view.labels))
    saved = json.loads(json.dumps(view.summary.to_dict(), allow_nan=False))
    assert kind.from_dict(saved, *sizes).to_dict() == saved
    for name, values in saved.items():
        for edited in (values[:-1], "text", [None] * len(values)):
            with pytest.raises(ValueError, match="summary"):
                kind.from_dict(saved | {name: edited}, *sizes)
