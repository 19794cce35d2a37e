"""Ridge-penalised generalised linear models, on an additive basis or on a kernel's.

One fitter serves all three families. scikit-learn's would need three classes, none of which takes
soft labels and absent classes, or can be stopped at a deadline.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.kernel_approximation import Nystroem

from annealtree.tasks.base import Family

_MAX_STEPS = 40
_N_LANDMARKS = 150
_MAX_LOG_RATE = 10.0


def additive_basis(X: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Expand a design matrix, and return the column of X that each new column comes from.

    A column of two values stays one column. Any other gives three: its clipped value, its rank,
    and its rank's distance from the middle. Only the `training` rows set the scales.
    """
    blocks, source = [], []
    for j, values in enumerate(X.T):
        known = np.sort(values[training]).astype(np.float64)
        if known[0] == known[-1]:
            continue
        if np.count_nonzero(np.diff(known)) == 1:
            curves = [2.0 * (values > known[0])]
        else:
            cut = len(known) // 100
            clipped = np.clip(values, known[cut], known[-1 - cut])
            rank = np.searchsorted(known, values) + np.searchsorted(known, values, "right")
            rank = 1.2 * (rank / len(known) - 1)
            curves = [0.7 * clipped / (clipped[training].std() or 1.0), rank, np.abs(rank)]
        blocks += [curve - curve[training].mean() for curve in curves]
        source += [j] * len(curves)
    basis = np.array(blocks, dtype=np.float32).reshape(len(blocks), len(X)).T
    return basis, np.array(source, dtype=np.int64)


def kernel_basis(points: np.ndarray, training: np.ndarray, seed: int) -> np.ndarray:
    """Return Nystroem's basis for a Gaussian kernel as wide as the training points' spread."""
    spread = float(points[training].var(axis=0).sum())
    if not spread:
        return points[:, :0]
    n_landmarks = min(_N_LANDMARKS, len(training))
    kernel = Nystroem(gamma=0.5 / spread, n_components=n_landmarks, random_state=seed)
    basis = kernel.fit(points[training].astype(np.float64)).transform(points)
    return (basis - basis[training].mean(axis=0)).astype(np.float32)


def _inverse_link(score: np.ndarray, family: Family) -> np.ndarray:
    if family == "multinomial":
        return softmax(score, axis=1)
    return np.exp(np.minimum(score, _MAX_LOG_RATE)) if family == "poisson" else score


def _loss_and_mean(
    score: np.ndarray, labels: np.ndarray, family: Family
) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative log-likelihood of each cell, but for a constant, and its mean."""
    if family == "multinomial":
        log = log_softmax(score, axis=1)
        return -labels * log, np.exp(log)
    mean = _inverse_link(score, family)
    if family == "poisson":
        return mean * np.maximum(score - _MAX_LOG_RATE + 1, 1) - labels * score, mean
    return (score - labels) ** 2 / 2, mean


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
    basis = np.column_stack([np.ones(len(basis), dtype=np.float32), basis])
    rows, weight = basis[training], weight[:, None]
    prior = (weight * labels).sum(axis=0) / weight.sum()
    coefficients = np.zeros((basis.shape[1], labels.shape[1]))
    coefficients[0] = prior if family == "gaussian" else np.log(prior + 1e-6)
    # Dividing by the diagonal of the curvature lets the optimiser finish in few steps.
    variance = {"gaussian": 1.0, "poisson": prior, "multinomial": prior * (1 - prior)}[family]
    curvature = (rows**2).T @ weight * variance + 1e-3
    predictions = []
    for penalty in penalties:
        ridge = np.append(1e-3, np.full(len(coefficients) - 1, penalty))[:, None]
        step = 1 / np.sqrt(curvature + ridge)

        def objective(
            flat: np.ndarray, ridge: np.ndarray = ridge, step: np.ndarray = step
        ) -> tuple[float, np.ndarray]:
            if stopped():
                return 0.0, np.zeros_like(flat)
            trial = flat.reshape(coefficients.shape) * step
            score = (rows @ trial.astype(np.float32)).astype(np.float64)
            loss, mean = _loss_and_mean(score, labels, family)
            gradient = rows.T @ (weight * (mean - labels)).astype(np.float32) + ridge * trial
            return (weight * loss).sum() + (ridge * trial**2).sum() / 2, (gradient * step).ravel()

        options = {"maxiter": _MAX_STEPS, "ftol": 1e-5, "gtol": 0.02}
        start = (coefficients / step).ravel()
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        coefficients[:] = found.x.reshape(coefficients.shape) * step
        predictions.append(_inverse_link(basis @ coefficients.astype(np.float32), family))
    return predictions
