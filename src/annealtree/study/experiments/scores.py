"""Held-out scores of a fitted tree, ours or a peer's: the thesis's, and an honest one.

The thesis's scores never charge for a useless split, so they serve only to compare with its
tables. Every `*_scores` function returns `thesis_score`, `honest_score` and some further measures.
"""

from typing import Any

import numpy as np
from scipy.special import xlogy

from annealtree.core.intervals import mean_interval
from annealtree.core.survival import concordance, kaplan_meier, nelson_aalen
from annealtree.report.measures import classification_measures, regression_measures

_BRIER_TIMES = 20


def classification_scores(model: Any, X: Any, y: Any) -> dict[str, float]:
    """Score held-out rows by the mean of 1 - p(true class), and honestly by the Brier score."""
    found = classification_measures(model, X, y)
    return {"thesis_score": found.pop("expected_error"), "honest_score": found.pop("brier")} | found


def regression_scores(model: Any, y_train: Any, X: Any, y: Any) -> dict[str, float]:
    """Score held-out rows by squared error over that of the training mean, for both scores."""
    found = regression_measures(model, y_train, X, y)
    return dict.fromkeys(("thesis_score", "honest_score"), found.pop("relative_error")) | found


def policy_scores(
    chosen: Any, train_rewards: Any, rewards: Any, maximize: bool = True
) -> dict[str, float]:
    """Score prescriptions by their mean reward, under a model fitted on the held-out rows alone.

    Parameters
    ----------
    chosen : array of int
        The column of `rewards` prescribed to each held-out row.
    train_rewards, rewards : array of shape (n_rows, n_treatments)
        The training rewards choose the best single treatment, whose value is `best_single`.
    maximize : bool
        Whether a high reward is good. `gain`, over the best single treatment, is positive for a
        better policy either way. The 95% intervals treat the rewards as independent rows.
    """
    sign = 1 if maximize else -1
    rewards = np.asarray(rewards, dtype=float)
    earned = rewards[np.arange(len(rewards)), np.asarray(chosen)]
    single = rewards[:, np.argmax(sign * np.asarray(train_rewards).mean(axis=0))]
    value = float(earned.mean())
    _, value_low, value_high = mean_interval(earned)
    gain, gain_low, gain_high = mean_interval(sign * (earned - single))
    return {
        "thesis_score": value,
        "honest_score": value,
        "value_low": value_low,
        "value_high": value_high,
        "best_single": float(single.mean()),
        "gain": gain,
        "gain_low": gain_low,
        "gain_high": gain_high,
    }


def survival_scores(
    model: Any, X_train: Any, y_train: Any, X: Any, y: Any, hazard_ratio: Any = None
) -> dict[str, float]:
    """Score held-out rows by their deviance over that of one leaf.

    The thesis score refits each leaf's hazard on the held-out rows. The honest score keeps the
    training hazards. Both use the training rows' Nelson-Aalen baseline.

    Parameters
    ----------
    model : a fitted tree with `apply`
    y_train, y : structured arrays
        As in scikit-survival: the event, then the time.
    hazard_ratio : array, optional
        The model's own ratio to the baseline for each held-out row, if it shrinks its leaves. By
        default (D + 1) / (H + 1), from the events and the summed baseline of the training leaf.
    """
    train_event, train_time = event_and_time(y_train)
    event, time = event_and_time(y)
    leaves = np.concatenate([_leaves(model, X_train), _leaves(model, X)])
    train_leaf, leaf = np.split(np.unique(leaves, return_inverse=True)[1], [len(train_time)])
    times, baseline = nelson_aalen(train_time, train_event, np.ones(len(train_time)))
    if hazard_ratio is None:
        exposure = baseline[np.searchsorted(times, train_time)]
        events = np.bincount(train_leaf, train_event, leaf.max() + 1)
        expected = np.bincount(train_leaf, exposure, leaf.max() + 1)
        hazard_ratio = ((events + 1) / (expected + 1))[leaf]
    # The floor keeps an event before the first training event from costing infinitely much.
    hazard = np.maximum(_step(times, baseline, time, 0.0), baseline[baseline > 0].min())
    refitted = np.bincount(leaf, event)[leaf] / np.bincount(leaf, hazard)[leaf]
    pooled = event.sum() / hazard.sum()
    return {
        "thesis_score": _ratio(
            _deviance(event, refitted * hazard), _deviance(event, pooled * hazard)
        ),
        "honest_score": _ratio(_deviance(event, hazard_ratio * hazard), _deviance(event, hazard)),
        "concordance": concordance(time, event, np.asarray(hazard_ratio), np.ones(len(time))),
        "integrated_brier": _integrated_brier(
            train_event, train_time, train_leaf, event, time, leaf
        ),
    }


def event_and_time(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take scikit-survival's structured array apart."""
    event, time = y.dtype.names or ()
    return y[event].astype(bool), y[time].astype(float)


def _leaves(model: Any, X: Any) -> np.ndarray:
    # scikit-survival's `apply` does not cast its input as its `fit` does.
    if type(model).__module__.startswith("sksurv") and isinstance(X, np.ndarray):
        X = X.astype(np.float32)
    return model.apply(X)


def _ratio(loss: float, one_leaf: float) -> float:
    return loss / one_leaf if one_leaf > 0 else np.nan


def _deviance(event: np.ndarray, expected: np.ndarray) -> float:
    return float(np.sum(expected - event - xlogy(event, expected)))


def _step(times: np.ndarray, values: np.ndarray, at: np.ndarray, start: float) -> np.ndarray:
    return np.append(start, values)[np.searchsorted(times, at, side="right")]


def _integrated_brier(
    train_event: np.ndarray,
    train_time: np.ndarray,
    train_leaf: np.ndarray,
    event: np.ndarray,
    time: np.ndarray,
    leaf: np.ndarray,
) -> float:
    """Average the Brier score of the leaves' curves between the 10th and 90th centile of time."""
    from sksurv.metrics import integrated_brier_score
    from sksurv.util import Surv

    low, high = np.quantile(time, [0.1, 0.9])
    grid = np.linspace(low, high, _BRIER_TIMES, endpoint=False)
    if low == high or not event.any():
        return np.nan
    curves = np.ones((max(leaf.max(), train_leaf.max()) + 1, len(grid)))
    for number in np.unique(train_leaf):
        rows = train_leaf == number
        curve = kaplan_meier(train_time[rows], train_event[rows], np.ones(rows.sum()))
        curves[number] = curve.at(grid)
    # The held-out rows give the censoring curve, which is then defined wherever they need it.
    # Follow-up past the grid is cut, so that it cannot fall to 0 at an event.
    y = Surv.from_arrays(event & (time < high), np.minimum(time, high))
    if not y["event"].any():
        return np.nan
    return float(integrated_brier_score(y, y, curves[leaf], grid))
