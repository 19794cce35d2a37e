"""Simulated records of a confounded treatment, whose true effects are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

N_FEATURES = 5

# Each treatment's effect over no treatment.
EFFECTS: dict[str, Callable[[np.ndarray], list[np.ndarray]]] = {
    "placebo": lambda x: [0 * x[0]],
    "subgroup": lambda x: [np.where((x[0] > -0.3) & (x[2] > -0.3), 0.8, -0.6)],
    "smooth": lambda x: [0.5 * (x[0] + x[2])],
    "interaction": lambda x: [0.7 * np.sign(x[0] * x[2])],
    "three arms": lambda x: [np.where(x[0] > 0, 0.8, -0.4), np.where(x[2] > 0.3, 1.2, -0.4)],
}
WORLDS = [name for name in EFFECTS if name != "placebo"]


class Sample(NamedTuple):
    """Observed rows, and `truth`: each row's expected outcome under each treatment."""

    X: np.ndarray
    treatment: np.ndarray
    outcome: np.ndarray
    truth: np.ndarray

    def value(self, prescribed: np.ndarray | int) -> float:
        """Return the true mean outcome under some prescriptions."""
        return float(self.truth[np.arange(len(self.X)), prescribed].mean())


def simulate(world: str, n_rows: int, seed: int | list[int]) -> Sample:
    """Draw rows in which x0 and x1 raise both the outcome and the chance of being treated."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, N_FEATURES))
    baseline = X[:, 0] + 0.5 * X[:, 1] + 0.5 * X[:, 3]
    truth = baseline[:, None] + np.column_stack([np.zeros(n_rows), *EFFECTS[world](X.T)])
    odds = np.column_stack([np.zeros(n_rows), 0.6 * X[:, 0] + 0.4 * X[:, 1], 0.6 * X[:, 1]])
    chance = softmax(odds[:, : truth.shape[1]], axis=1)
    treatment = (rng.random((n_rows, 1)) > chance.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return Sample(
        X, treatment, truth[np.arange(n_rows), treatment] + rng.normal(size=n_rows), truth
    )
