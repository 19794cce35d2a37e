"""Simulated studies whose effects are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

N_FEATURES = 10
Shape = Callable[[np.ndarray], np.ndarray]  # of the features, one row each

EFFECTS: dict[str, Shape] = {
    "step": lambda x: 1.0 * (x[0] > 0.3),
    "subgroup": lambda x: 1.5 * ((x[0] > 0) & (x[2] > -0.3)),
    "linear": lambda x: 0.5 * x[0] + 0.4 * x[2] - 0.3 * x[4],
    "curved": lambda x: 2 * expit(3 * x[0]) * expit(3 * x[2]) + 0.5 * np.abs(x[4]),
    "crossed": lambda x: 0.6 * np.sign(x[0] * x[2]),
}
BASELINES: dict[str, Shape] = {
    "linear": lambda x: x[0] + 0.5 * x[1] + 0.5 * x[3],
    "curved": lambda x: 2 * np.sin(1.5 * x[0]) + x[1] * x[3] + 2 * (x[5] > 0.5) + np.abs(x[6]),
}


class Study(NamedTuple):
    """Observed rows, and each one's true effect."""

    X: np.ndarray
    treatment: np.ndarray
    outcome: np.ndarray
    effect: np.ndarray


def confounded(effect: str, baseline: str, n_rows: int, seed: int | list[int]) -> Study:
    """Draw rows in which x0 and x1 bear on both the outcome and the chance of being treated."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N_FEATURES, n_rows))
    treated = (rng.random(n_rows) < expit(0.8 * x[0] + 0.5 * x[1] - 0.4)).astype(int)
    truth = EFFECTS[effect](x)
    outcome = BASELINES[baseline](x) + treated * truth + rng.normal(size=n_rows)
    return Study(x.T, treated, outcome, truth)
