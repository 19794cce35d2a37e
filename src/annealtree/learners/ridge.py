"""Ridge-penalised generalised linear models, on an additive basis or on a kernel's.

One fitter serves all three families. scikit-learn's would need three classes, none of which takes
soft labels and absent classes, or can be stopped at a deadline. On a small table, setting up
scipy's optimiser takes longer than a whole fit here.
"""

from collections.abc import Callable

import numpy as np

from annealtree.tasks.base import Family

_MAX_STEPS, _LONGEST_STEP, _TOLERANCE = 30, 4.0, 0.004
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


def _curvature(mean: np.ndarray, change: np.ndarray, family: Family) -> np.ndarray:
    """Return the second derivative of each row's loss along a change in its scores."""
    if family == "multinomial":
        change = change - (mean * change).sum(axis=0)
    return (change**2 if family == "gaussian" else mean * change**2).sum(axis=0)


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
    # Dividing by the diagonal of the curvature lets the descent finish in few steps.
    variance = {"gaussian": 1.0, "poisson": prior, "multinomial": prior * (1 - prior)}[family]
    diagonal, predictions = weight @ rows**2 * variance, []
    score = np.repeat(coefficients[:, :1], len(rows), axis=1)
    for penalty in penalties:
        ridge = np.append(1e-3, np.full(basis.shape[1], penalty))
        (direction, last), last_size = np.zeros((2, *coefficients.shape)), 1.0
        for _ in range(_MAX_STEPS):  # of Polak and Ribiere's conjugate gradients
            mean = inverse_link(score, family)
            descent = (weight * (labels - mean)).astype(np.float32) @ rows - ridge * coefficients
            scaled = descent / (diagonal + ridge)
            size = np.vdot(descent, scaled)
            if not size > _TOLERANCE or stopped():
                break
            direction = scaled + max(0.0, (size - np.vdot(descent, last)) / last_size) * direction
            change, last, last_size = direction.astype(np.float32) @ rows.T, scaled, size
            bend = weight @ _curvature(mean, change, family) + np.vdot(direction, ridge * direction)
            step = np.vdot(descent, direction) / bend
            if family != "gaussian":  # Newton's step can overshoot where the loss is flat
                step /= max(1.0, np.abs(step * change).max() / _LONGEST_STEP)
            coefficients += step * direction
            score += step * change
        fitted = coefficients.astype(np.float32)
        predictions.append(inverse_link(fitted[:, :1] + fitted[:, 1:] @ basis.T, family).T)
    return predictions
