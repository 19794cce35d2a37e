"""Ridge-penalised generalised linear models, on an additive basis or on a kernel's.

One fitter serves all three families. scikit-learn's would need three classes, none of which takes
soft labels and absent classes, or can be stopped at a deadline.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from annealtree.tasks.base import Family

_PRECISION = {"maxiter": 40, "ftol": 1e-4, "gtol": 0.05}
_N_LANDMARKS = 100
_MAX_LOG_RATE = 10.0


def curves(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Expand one column into centred curves, one a row. Only the `real` rows set their scales.

    A column of two values stays one curve. Any other gives three: its clipped value, its rank,
    and its rank's distance from the middle.
    """
    known = np.sort(values[real]).astype(np.float64)
    if np.count_nonzero(np.diff(known)) <= 1:
        found = [2.0 * (values > known[0]) * (known[-1] > known[0])]
    else:
        cut, (distinct, place) = len(known) // 100, np.unique(values, return_inverse=True)
        clipped = np.clip(values, known[cut], known[-1 - cut])
        rank = np.searchsorted(known, distinct) + np.searchsorted(known, distinct, "right")
        rank = 1.2 * (rank[place] / len(known) - 1)
        found = [0.7 * clipped / (clipped[real].std() or 1.0), rank, np.abs(rank)]
    return np.array([curve - curve[real].mean() for curve in found], dtype=np.float32)


def kernel_basis(points: np.ndarray, training: np.ndarray, seed: int) -> np.ndarray:
    """Return Nystroem's basis for a Gaussian kernel as wide as the training points' spread.

    It lies along the kernel's own axes, where a ridge converges in a few steps.
    """
    spread = float(points[training].var(axis=0).sum())
    if not spread:
        return points[:, :0]
    landmarks = np.random.default_rng(seed).permutation(training)[:_N_LANDMARKS]
    points = points / np.float32(spread**0.5)
    halves = (points**2).sum(axis=1) / 2
    kernel = np.exp(points @ points[landmarks].T - halves[:, None] - halves[landmarks])
    sizes, axes = np.linalg.eigh(kernel[landmarks])
    kept = sizes > 1e-5 * sizes[-1]  # the rest is rounding
    kernel -= kernel[training].mean(axis=0)
    return kernel @ (axes[:, kept] / np.sqrt(sizes[kept]))


def inverse_link(score: np.ndarray, family: Family) -> np.ndarray:
    """Turn scores into means. Both have a row for each label."""
    if family == "multinomial":
        odds = np.exp(score - score.max(axis=0))
        return odds / odds.sum(axis=0)
    return np.exp(np.minimum(score, _MAX_LOG_RATE)) if family == "poisson" else score


def _losses(score: np.ndarray, mean: np.ndarray, labels: np.ndarray, family: Family) -> np.ndarray:
    """Return the negative log-likelihood of each cell, but for a constant."""
    if family == "multinomial":
        return -labels * np.log(mean + 1e-300)
    if family == "poisson":
        return mean * np.maximum(score - _MAX_LOG_RATE + 1, 1) - labels * score
    return (score - labels) ** 2 / 2


def ridge_path(
    basis: np.ndarray,
    training: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    family: Family,
    penalties: tuple[float, ...],
    stopped: Callable[[], bool],
) -> list[np.ndarray]:
    """Fit on the `training` rows of a basis at each penalty, and predict all of its rows.

    `labels` and `weight` are those of the training rows. Each fit starts from the one before, so
    the penalties should fall.
    """
    rows = np.column_stack([np.ones(len(training), dtype=np.float32), basis[training]])
    labels = np.ascontiguousarray(labels.T)
    prior = (labels @ weight / weight.sum())[:, None]
    coefficients = np.zeros((len(labels), rows.shape[1]))
    coefficients[:, :1] = prior if family == "gaussian" else np.log(prior + 1e-6)
    # Dividing by the diagonal of the curvature lets the optimiser finish in few steps.
    variance = {"gaussian": 1.0, "poisson": prior, "multinomial": prior * (1 - prior)}[family]
    curvature = weight @ rows**2 * variance + 1e-3

    def objective(flat: np.ndarray, ridge: np.ndarray, step: np.ndarray) -> tuple[float, np.ndarray]:
        if stopped():
            return 0.0, np.zeros_like(flat)
        trial = flat.reshape(coefficients.shape) * step
        score = (trial.astype(np.float32) @ rows.T).astype(np.float64)
        mean, pull = inverse_link(score, family), ridge * trial
        gradient = (weight * (mean - labels)).astype(np.float32) @ rows + pull
        loss = (_losses(score, mean, labels, family) @ weight).sum() + np.vdot(pull, trial) / 2
        return loss, (gradient * step).ravel()

    predictions = []
    for penalty in penalties:
        ridge = np.append(1e-3, np.full(basis.shape[1], penalty))
        step = 1 / np.sqrt(curvature + ridge)
        start = (coefficients / step).ravel()
        found = minimize(objective, start, (ridge, step), "L-BFGS-B", True, options=_PRECISION)
        coefficients[:] = found.x.reshape(coefficients.shape) * step
        fitted = coefficients.astype(np.float32)
        predictions.append(inverse_link(fitted[:, :1] + fitted[:, 1:] @ basis.T, family).T)
    return predictions
