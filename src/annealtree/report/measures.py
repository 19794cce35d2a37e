"""How well a classifier or a regressor, ours or a peer's, predicts held-out rows."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score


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
