"""Correct a censored outcome so that one right model, of survival or of censoring, is enough.

The outcome model expects Q(t) of a row that is still free of events at time t. Each time that a row
is seen to outlive some risk, or to have an event, that expectation moves. The moves sum to the
model's error, and each is divided by G, the chance that the row was still followed to show it.
If G is right, that makes up for the moves that censoring hid. If Q is right, every move has mean 0.
This is the augmented estimator of Robins and Rotnitzky (1992), summed by parts.
"""

from typing import Any

import numpy as np

from annealtree.learners.censoring import MIN_FOLLOWED, CensoringModel
from annealtree.learners.predictors import SurvivalMean
from annealtree.rewards.estimation.outcomes import Outcome


def censored_residuals(
    model: Any, censoring: CensoringModel, X: np.ndarray, outcome: Outcome, followed: np.ndarray
) -> np.ndarray:
    """Return the outcome model's errors. `followed` is G at each row's time, or at the horizon."""
    last, moves = np.empty(len(X)), np.zeros(len(X))
    if isinstance(model, SurvivalMean):
        ended = outcome.follow_up.ended
        for rows, (times, expected, _) in model.outlooks(X):
            time = outcome.time[rows]
            # Events come before censoring, so a row censored at a time has outlived that time.
            n_outlived = np.where(
                ended[rows], np.searchsorted(times, time), np.searchsorted(times, time, "right")
            )
            outlived = np.arange(len(times)) < n_outlived[:, None]
            chance = np.maximum(censoring.curves(X[rows], times), MIN_FOLLOWED)
            moves[rows] = (outlived * np.diff(expected) / chance).sum(axis=1)
            last[rows] = expected[np.arange(len(time)), n_outlived]
    else:
        last = model(X)
    return moves + outcome.known * (outcome.value - last) / np.maximum(followed, MIN_FOLLOWED)


def outlives_follow_up(
    model: Any, censoring: CensoringModel, X: np.ndarray, horizon: float
) -> np.ndarray:
    """Mark the rows whose like are no longer followed, while they may still have an event."""
    short = censoring.curves(X, np.array([horizon]))[:, 0] < MIN_FOLLOWED
    if short.any() and isinstance(model, SurvivalMean):
        places = np.flatnonzero(short)
        for rows, (times, _, free) in model.outlooks(X[places]):
            lost = censoring.curves(X[places[rows]], np.append(times, horizon)) < MIN_FOLLOWED
            short[places[rows]] = (free * lost).max(axis=1) > MIN_FOLLOWED
    return short
