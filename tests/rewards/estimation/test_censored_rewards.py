"""Censored rewards: one right model is enough, with dropout, ties and competing causes."""

import sys

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from policy_cases import evaluate, stump
from sklearn.base import BaseEstimator
from statsmodels.duration.survfunc import CumIncidenceRight

from annealtree import RewardEstimator, prognostic_match
from annealtree.estimators.survival import StepFunction
from annealtree.learners.censoring import fit_censoring
from annealtree.rewards.estimation import crossfit


def curves(max_depth):
    """Return a model that is Kaplan and Meier's curve: of all rows, or of each side of a split."""
    return make("survival", max_depth=max_depth, min_samples_leaf=5)


def trial(**params):
    defaults = {"propensity": "constant", "horizon": 1, "n_folds": 3, "random_state": 0}
    return RewardEstimator(**defaults | {"outcome_model": curves(1), "n_jobs": 1} | params)


def frail_dropout(n):
    """Return a placebo trial. The frail have a hazard of 2, not 0.5, and drop out of one arm."""
    rng = np.random.default_rng(0)
    frail, arm = rng.random((2, n)) < 0.5
    time = rng.exponential(np.where(frail, 0.5, 2))
    leaves = rng.exponential(np.where(frail & arm, 0.6, 10))
    outcome = pd.DataFrame({"time": np.minimum(time, leaves), "event": time <= leaves})
    return 1.0 * frail[:, None], arm, outcome.round(2)


@pytest.mark.parametrize("reward", ["probability", "mean_time"])
@pytest.mark.parametrize("wrong", ["outcome", "censoring", "both"])
def test_dropout_of_the_frail_needs_only_one_right_model(wrong, reward, monkeypatch):
    if wrong != "outcome":
        monkeypatch.setattr(crossfit, "fit_censoring", lambda X, *rest: fit_censoring(0 * X, *rest))
    X, arm, outcome = frail_dropout(40_000)
    estimator = trial(outcome_model=curves(int(wrong == "censoring")), survival_reward=reward)
    means = estimator.fit_predict(X, arm, outcome).groupby(X[:, 0]).mean()
    hazard = np.array([[0.5], [2]])
    truth = np.exp(-hazard) if reward == "probability" else (1 - np.exp(-hazard)) / hazard
    assert (np.abs(means.to_numpy() - truth).max() < 0.02) == (wrong != "both")


class Guess(BaseEstimator):
    """A survival model that ignores its data, and whose curve ends before the rows do."""

    def fit(self, X, y, sample_weight=None):
        return self

    def predict_survival_function(self, X):
        times, values = np.array([0.5, 2, 4]), np.array([1, 0.9, 0.2, 0])
        return [StepFunction(times, lambda at: values[times.searchsorted(at, "right")])] * len(X)


@pytest.mark.parametrize("model", [Guess(), curves(0), None])
@pytest.mark.parametrize("reward", ["probability", "mean_time"])
def test_any_outcome_model_gives_aalen_johansen_with_ties_and_weights(model, reward):
    rng = np.random.default_rng(0)
    time, event, weight = rng.integers([1, 0, 1], [8, 3, 4], (40, 3)).T
    # Both arms of both folds hold the same rows, so each curve is that of the rows that it weighs.
    outcome = {"time": np.tile(time, 4), "event": np.tile(event, 4)}
    arm, groups, weights = np.arange(160) // 40 % 2, np.arange(160) // 80, np.tile(weight, 4)
    method = "weighted" if model is None else "doubly_robust"
    estimator = trial(method=method, outcome_model=model, survival_reward=reward)
    estimator.set_params(n_folds=2, horizon=5, cause=1)
    estimator.fit(np.ones((160, 1)), arm, outcome, groups=groups, sample_weight=weights)
    peer = CumIncidenceRight(time.repeat(weight), event.repeat(weight))
    free = 1 - peer.cinc[0][:5]
    assert peer.times[:5].tolist() == [1, 2, 3, 4, 5]
    truth = free[4] if reward == "probability" else 1 + free[:4].sum()
    assert np.average(estimator.rewards_, 0, weights) == pytest.approx([truth] * 2)


@pytest.mark.parametrize("method", ["direct", "doubly_robust"])
@pytest.mark.parametrize("model", [curves(0), None])
def test_a_competing_cause_rules_the_event_out(method, model):
    if model is None:
        pytest.importorskip("sksurv")
    rng = np.random.default_rng(0)
    arm = rng.integers(0, 2, 3000)
    other = 0.2 + 2 * arm
    times = rng.exponential(np.column_stack([np.full(3000, 3), np.ones(3000), 1 / other]))
    data = np.ones((3000, 1)), arm, {"time": times.min(axis=1), "event": times.argmin(axis=1)}
    estimator = trial(method=method, outcome_model=model, cause=1, n_estimators=5)
    total = np.array([1.2, 3.2])
    risk = 1 - estimator.fit_predict(*data).mean()
    assert risk.tolist() == pytest.approx((1 - np.exp(-total)) / total, abs=0.04)
    with pytest.raises(ValueError, match="cause=1"):
        trial().fit(*data)


def test_matching_takes_a_cause():
    outcome = {"time": np.tile([1, 2, 3, 4], 30), "event": np.tile([2, 2, 1, 0], 30)}
    treated, options = np.arange(120) >= 100, {"horizon": 3, "cause": 1, "model": curves(0)}
    found = prognostic_match(np.ones((120, 1)), treated, outcome, random_state=0, **options)
    assert found.score.mean() == pytest.approx(0.75, abs=0.02)


def test_delayed_entry_and_a_needless_cause_are_refused():
    X, arm, outcome = frail_dropout(100)
    with pytest.raises(ValueError, match="'entry' after time 0"):
        trial().fit(X, arm, outcome.assign(entry=outcome["time"] / 2))
    with pytest.raises(ValueError, match="cause is for a censored outcome"):
        RewardEstimator(cause=1).fit(X, arm, outcome["time"])


def test_times_that_differ_from_the_horizon_by_rounding_tie_with_it():
    def rewards(times):
        outcome = {"time": times * 10, "event": [1, 1, 0, 0, 0] * 10}
        return trial(horizon=5).fit_predict(np.ones((50, 1)), np.arange(50) % 2, outcome)

    assert rewards([2, 64.4 - 59.4, 64.1 - 59.1, 5, 6]).equals(rewards([2, 5, 5, 5, 6]))


def test_a_site_whose_follow_up_ends_early_cannot_be_known():
    rng = np.random.default_rng(0)
    late, arm = rng.random((2, 1500)) < 0.5
    time, leaves = rng.exponential(2, 1500), rng.uniform(0.3, np.where(late, 0.6, 4))
    outcome = {"time": np.minimum(time, leaves), "event": time <= leaves}
    data = 1.0 * late[:, None], arm, outcome
    with pytest.warns(UserWarning, match="Choose an earlier horizon"):
        trial().fit(*data)
    found = evaluate(stump(), *data, rewards=trial())
    assert {"policy", "current practice", "gain over current"} <= set(found.cannot_be_known)
    assert "cannot be known" in found.verdict and "earlier horizon" in found.verdict
    assert not evaluate(stump(), *data, rewards=trial(horizon=0.4)).cannot_be_known


def test_follow_up_may_end_early_for_rows_that_have_all_had_the_event():
    rng = np.random.default_rng(0)
    frail, arm = rng.random((2, 4000)) < 0.5
    time, leaves = rng.exponential(np.where(frail, [[0.1], [0.2]], [[2], [5]]))
    outcome = {"time": np.minimum(time, leaves), "event": time <= leaves}
    assert not evaluate(
        stump(), 1.0 * frail[:, None], arm, outcome, rewards=trial()
    ).short_follow_up


def test_our_own_tree_needs_no_scikit_survival(monkeypatch):
    for name in "sksurv", "sksurv.ensemble", "sksurv.metrics":
        monkeypatch.setitem(sys.modules, name, None)
    assert trial().fit(*frail_dropout(600)).diagnostics()["harrell_c"].min() > 0.55


def test_an_inner_tree_may_name_the_cause_and_does_not_warn_of_what_the_rewards_correct():
    X, arm, outcome = frail_dropout(2000)
    outcome["event"] *= 1 + (np.arange(2000) % 5 > 0)
    plain, named = (
        trial(outcome_model=curves(0).set_params(cause=cause), cause=2).fit_predict(X, arm, outcome)
        for cause in (None, 2)
    )
    np.testing.assert_array_equal(named, plain)
