"""The regression that a tree's user would otherwise fit: linear, logistic, log-linear or Cox's.

It has a term for every column, and a ridge penalty that is cross-validated. scikit-learn has no
Cox model, so one small fitter serves every likelihood.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import boxcox, log_softmax, softmax, xlogy

from annealtree.core.follow_up import FollowUp
from annealtree.core.survival import RiskSets, steps_taken
from annealtree.search.folds import fold_numbers

_PENALTIES = np.logspace(1, -6, 15)  # for each row, on columns of unit variance
_TUNING_FOLDS = 5
_MOST_LOG_RATIO = 30.0


@dataclass(frozen=True, eq=False)
class Target:
    """What a built-in rival learns from rows of positive weight.

    Attributes
    ----------
    task : {"classification", "regression", "survival", "policy"}
    y : ndarray of shape (n_rows, k)
        A yes/no column for each class, the number, the event, or each treatment's reward.
    weight, group : ndarray of shape (n_rows,)
    power : float
        That of Tweedie's deviance, for a rate or a cost. 0 is squared error.
    rows, times : optional
        For survival, the follow-up, and the times by which risks are wanted.

    A rival predicts a column for each of `y`'s. For survival it predicts a hazard ratio, and then
    the risk by each time.
    """

    task: str
    y: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    power: float = 0.0
    rows: FollowUp | None = None
    times: np.ndarray | None = None

    def take(self, chosen: np.ndarray) -> Target:
        """Return the target of some rows."""
        own = {name: getattr(self, name)[chosen] for name in ("y", "weight", "group")}
        return replace(self, **own, rows=None if self.rows is None else self.rows.take(chosen))

    @cached_property
    def risk_sets(self) -> RiskSets:
        """For survival, who is at risk when."""
        assert self.rows is not None
        return RiskSets(self.rows, self.weight)

    def tuning_folds(self, seed: int) -> list[np.ndarray]:
        """Return the rows that each fold holds out. One group cannot be divided, so has none."""
        strata = self.y.argmax(axis=1) if self.task == "classification" else self.y[:, 0] > 0
        fold = fold_numbers(strata, self.group, _TUNING_FOLDS, seed)
        return [fold == k for k in range(fold.max() + 1)] if fold.any() else []


def tweedie_loss(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    """Return half of each row's deviance, but for a term in y alone."""
    return boxcox(mean, 2 - power) - y * boxcox(mean, 1 - power) if power else (y - mean) ** 2 / 2


def _ratio(score: np.ndarray) -> np.ndarray:
    return np.exp(score.clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO))


def _loss(target: Target, score: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the negative log-likelihood of some linear predictors, and its gradient in them."""
    y, weight = target.y, target.weight[:, None]
    if target.task == "classification":
        log = log_softmax(score, axis=1)
        return -np.sum(weight * y * log), weight * (np.exp(log) - y)
    if target.task == "survival":
        sets, ratio = target.risk_sets, _ratio(score)
        hazard = sets.hazard(ratio[:, 0])
        loss = -np.sum(weight * y * score) - xlogy(sets.events, hazard).sum()
        return loss, weight * (ratio * sets.exposure(hazard)[:, None] - y)
    mean = _ratio(score) if target.power else score
    gradient = (mean - y) * (mean ** (1 - target.power) if target.power else 1)
    return np.sum(weight * tweedie_loss(y, mean, target.power)), weight * gradient


def _fitted(X: np.ndarray, target: Target, penalty: float, start: np.ndarray) -> np.ndarray:
    """Return the coefficients. The first column of X is the intercept's, which is all but free."""
    ridge, total = np.append(1e-8, np.full(len(start) - 1, penalty))[:, None], target.weight.sum()

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        trial = flat.reshape(start.shape)
        loss, gradient = _loss(target, X @ trial)
        gradient = X.T @ gradient / total + ridge * trial
        return loss / total + np.sum(ridge * trial**2) / 2, gradient.ravel()

    options = {"maxiter": 200, "gtol": 1e-5}
    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)


def _tuned_penalty(X: np.ndarray, target: Target, seed: int) -> float:
    """Lower the penalty until the held-out loss has twice failed to fall."""
    folds = [(X[~k], target.take(~k), X[k], target.take(k)) for k in target.tuning_folds(seed)]
    fits, losses = np.zeros((len(folds), X.shape[1], target.y.shape[1])), []
    for penalty in _PENALTIES:
        losses.append(0.0)
        for fit, (X_train, train, X_held, held) in zip(fits, folds, strict=True):
            fit[:] = _fitted(X_train, train, penalty, fit)
            losses[-1] += _loss(held, X_held @ fit)[0]
        if np.argmin(losses) < len(losses) - 2:
            break
    return float(_PENALTIES[np.argmin(losses)])


def predict_by_regression(
    X: np.ndarray, target: Target, new: np.ndarray, seed: int, penalty: float | None = None
) -> np.ndarray:
    """Fit the task's regression to a design matrix, and predict new rows as `Target` describes."""
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    if target.power:  # an exponential would let one wild value decide every score
        new = new.clip(X.min(axis=0) - np.ptp(X, axis=0) / 2, X.max(axis=0) + np.ptp(X, axis=0) / 2)
    X, new = (np.insert((rows - centre) / spread, 0, 1.0, axis=1) for rows in (X, new))
    penalty = _tuned_penalty(X, target, seed) if penalty is None else penalty
    coefficients = _fitted(X, target, penalty, np.zeros((X.shape[1], target.y.shape[1])))
    score = new @ coefficients
    if target.task == "classification":
        return softmax(score, axis=1)
    if target.times is None:
        return _ratio(score) if target.power else score
    sets = target.risk_sets
    baseline = np.append(0.0, sets.hazard(_ratio(X @ coefficients)[:, 0]).cumsum())
    hazards = _ratio(score) * baseline[steps_taken(sets.times, target.times)]
    return np.hstack([_ratio(score), -np.expm1(-hazards)])
