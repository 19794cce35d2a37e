"""How well a model, ours or a peer's, predicts held-out rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from annealtree.tables.outcomes import survival_target

_BRIER_TIMES = 20


def classification_measures(model: Any, X: Any, y: Any) -> dict[str, float]:
    """Score class probabilities. A class that training never saw has probability 0.

    `expected_error` is the mean of 1 - p(true class), and `brier` is summed over the classes.
    `auc` is the mean over the classes of one against the rest, and NaN if the rows hold one class.
    """
    proba = model.predict_proba(X)
    truth = np.asarray(y)[:, None] == np.asarray(model.classes_)
    of_truth = (proba * truth).sum(axis=1)
    mixed = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    areas = [roc_auc_score(truth[:, k], proba[:, k]) for k in mixed]
    return {
        "expected_error": float(np.mean(1 - of_truth)),
        "brier": float(np.mean(1 - 2 * of_truth + (proba**2).sum(axis=1))),
        "accuracy": float(np.mean(truth[np.arange(len(truth)), proba.argmax(axis=1)])),
        "auc": float(np.mean(areas)) if areas else np.nan,
    }


def regression_measures(model: Any, y_train: Any, X: Any, y: Any) -> dict[str, float]:
    """Score predictions. `relative_error` is their squared error over the training mean's."""
    y = np.asarray(y, dtype=float)
    error = float(np.mean((y - model.predict(X)) ** 2))
    of_mean = float(np.mean((y - np.mean(y_train)) ** 2))
    return {"relative_error": error / of_mean if of_mean > 0 else np.nan, "rmse": error**0.5}


def integrated_brier(
    time: np.ndarray, event: np.ndarray, survival_at: Callable[[np.ndarray], np.ndarray]
) -> float:
    """Average the Brier score between the 10th and 90th centile of time. NaN without an event.

    `survival_at(times)` gives the predicted curves, of shape (n_rows, n_times).
    """
    from sksurv.metrics import integrated_brier_score

    low, high = np.quantile(time, [0.1, 0.9])
    # The held-out rows give the censoring curve, which is then defined wherever they need it.
    # Follow-up past the grid is cut, so that it cannot fall to 0 at an event.
    y = survival_target(np.minimum(time, high), event & (time < high))
    if low == high or not y["event"].any():
        return np.nan
    grid = np.linspace(low, high, _BRIER_TIMES, endpoint=False)
    return float(integrated_brier_score(y, y, survival_at(grid), grid))
