"""Each task's estimator with its defaults, and an outcome in which to plant a tree."""

import numpy as np

from annealtree import (
    OptimalPolicyTree,
    OptimalSurvivalTree,
    OptimalTreeClassifier,
    OptimalTreeRegressor,
)

TASKS = {
    "classification": OptimalTreeClassifier,
    "regression": OptimalTreeRegressor,
    "survival": OptimalSurvivalTree,
    "policy": OptimalPolicyTree,
}


def outcome(task, group, rng):
    """Return an outcome that is clearly better where `group` is true."""
    noise = rng.normal(size=len(group))
    if task == "classification":
        return group ^ (noise > 1.6)
    if task == "regression":
        return 3 * group + noise
    if task == "policy":
        return np.column_stack([np.zeros(len(group)), 3 * group - 1.5 + noise])
    time, event = rng.exponential(np.exp(2.5 * group)), rng.random(len(group)) < 0.9
    return np.rec.fromarrays([event, time], names="event,time")
