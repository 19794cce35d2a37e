"""Take the shrinkage out of the default forests' held-out predictions, before they judge a policy.

A forest pulls its predictions toward the middle, and is level beyond its rows. Under strong
confounding both forests err in the same rows, and the product of their errors biases a gain by more
than its interval shows. So each is followed by a penalised linear model, of its own prediction and
the features. Each fold's linear model is fitted on the other folds.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV

from annealtree.rewards.estimation.crossfit import Observed, Predictions
from annealtree.rewards.estimation.trend import PENALTIES, Scaling

_FEWEST_ROWS = 20
# The inverse penalties on the features: as good as left out, held back, and nearly free.
_FREEDOMS = (1e-6, 0.01, 1.0)


def calibrate_outcomes(data: Observed, predictions: Predictions, folds: np.ndarray) -> Predictions:
    """Add to the outcome models whatever part of their residuals a line can predict."""
    features, given, outcome = Scaling.of(data.X)(data.X), data.assignment, data.outcome
    fitted, expected = predictions.fitted.copy(), predictions.expected.copy()
    centre, unit = fitted.mean(), fitted.std() or 1.0

    def design(rows: np.ndarray, predicted: np.ndarray, dose: np.ndarray | None) -> np.ndarray:
        more = [] if dose is None else [np.broadcast_to(dose, len(rows))[rows]]
        return np.column_stack([features[rows], (predicted[rows] - centre) / unit, *more])

    labels = data.treatments.labels
    if given.dose is None:
        arms = [(given.column == k, {k: None}) for k in range(len(labels))]
    else:
        arms = [(np.ones(len(folds), bool), dict(enumerate(data.treatments.standardise(labels))))]
    scale = np.abs(predictions.residual).max() or 1.0
    for fold in range(folds.max() + 1):
        held = folds == fold
        for arm, served in arms:
            train = arm & ~held & (data.weight > 0)
            if train.sum() < _FEWEST_ROWS:
                continue
            line = RidgeCV(PENALTIES).fit(
                design(train, predictions.fitted, given.dose),
                predictions.residual[train] / scale,
                data.weight[train] / data.weight[train].mean(),
            )
            slopes, level = scale * line.coef_, scale * line.intercept_
            fitted[held & arm] += level + design(held & arm, fitted, given.dose) @ slopes
            for k, dose in served.items():
                expected[held, k] += level + design(held, expected[:, k], dose) @ slopes
    if given.dose is None and (outcome.binary or outcome.censored):
        most = outcome.horizon if outcome.mean_time else 1.0
        fitted, expected = fitted.clip(0, most), expected.clip(0, most)
    residual = predictions.residual + (predictions.fitted - fitted)
    return predictions._replace(fitted=fitted, expected=expected, residual=residual)


def calibrate_chances(data: Observed, predictions: Predictions, folds: np.ndarray) -> Predictions:
    """Return the propensities that best predict held-out treatments: the forest's, or a line's."""
    column, used = data.assignment.column, data.weight > 0
    if np.bincount(column[used]).min() < _FEWEST_ROWS:
        return predictions
    features, logs = Scaling.of(data.X)(data.X), np.log(predictions.propensity.clip(0.005))
    logs -= logs.mean(axis=0)
    candidates = [predictions.propensity]
    for freedom in _FREEDOMS:
        design, chances = np.hstack([logs, features * freedom**0.5]), np.empty_like(logs)
        for fold in range(folds.max() + 1):
            train = used & (folds != fold)
            weight = data.weight[train] / data.weight[train].mean()
            line = LogisticRegression(tol=1e-3, max_iter=10_000)
            line.fit(design[train], column[train], weight)
            chances[folds == fold] = line.predict_proba(design[folds == fold])
        candidates.append(chances)
    rows = np.arange(len(column))
    best = max(candidates, key=lambda p: data.weight @ np.log(p[rows, column].clip(0.005)))
    return predictions._replace(propensity=best)
