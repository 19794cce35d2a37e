"""Simulated studies whose effects are known."""

from collections.abc import Callable
from typing import Any, NamedTuple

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
    outcome: Any
    effect: np.ndarray
    groups: np.ndarray | None = None


def confounded(
    n_rows: int, seed: int | list[int], effect: str, baseline: str, strength: float = 1.0
) -> Study:
    """Draw rows in which x0 and x1 bear on both the outcome and the chance of being treated."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N_FEATURES, n_rows))
    treated = (rng.random(n_rows) < expit(0.8 * x[0] + 0.5 * x[1] - 0.4)).astype(int)
    truth = 0.5 + strength * EFFECTS[effect](x)
    outcome = BASELINES[baseline](x) + treated * truth + rng.normal(size=n_rows)
    return Study(x.T, treated, outcome, truth)


def trial(n_rows: int, seed: int | list[int]) -> Study:
    """Draw a risk of about 12%. A third are treated, which takes 4 points off any risk."""
    rng = np.random.default_rng(seed)
    x, treated = rng.normal(size=(N_FEATURES, n_rows)), rng.random(n_rows) < 1 / 3
    x[5:] = x[5:] > np.linspace(0, 1.8, 5)[:, None]  # flags, down to 4% of the rows
    risk = 0.05 + 0.6 * expit(x[0] + x[5] - 3) - 0.04 * treated
    return Study(x.T, 1 * treated, rng.random(n_rows) < risk, np.full(n_rows, -0.04))


def censored(n_rows: int, seed: int | list[int]) -> Study:
    """Draw a trial that adds 10 points to any survival at time 1. The frail treated drop out."""
    rng = np.random.default_rng(seed)
    x, treated = rng.normal(size=(N_FEATURES, n_rows)), rng.integers(0, 2, n_rows)
    survival = 0.15 + 0.7 * expit(-x[0] - 0.5 * x[1]) + 0.1 * treated
    time = rng.exponential(-1 / np.log(survival))
    leaves = rng.exponential(1 / np.where(treated, 0.5 * np.exp(0.6 * x[0]), 0.2))
    outcome = {"time": np.minimum(time, leaves), "event": time <= leaves}
    return Study(x.T, treated, outcome, np.full(n_rows, 0.1))


def clustered(n_rows: int, seed: int | list[int]) -> Study:
    """Draw groups of 20 that are randomised whole, and share half their features and an error."""
    rng, group = np.random.default_rng(seed), np.arange(n_rows) // 20
    x = rng.normal(size=(N_FEATURES, n_rows))
    x[:5] = x[:5, group]
    treated, shared = rng.integers(0, 2, n_rows)[group], 0.5 * rng.normal(size=n_rows)[group]
    outcome = x[0] + 0.5 * x[5] + 0.5 * treated + shared + rng.normal(size=n_rows)
    return Study(x.T, treated, outcome, np.full(n_rows, 0.5), group)
