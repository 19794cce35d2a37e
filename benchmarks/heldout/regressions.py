"""Linear, logistic and Cox regressions: on every column, and on the best few.

Each public function fits a whole grid of settings, as `slopes_rivals.tuned` expects.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from annealtree.core.follow_up import FollowUp
from annealtree.core.survival import RiskSets

MOST_TERMS = 12
# On columns of unit variance, in units of one row's curvature.
RIDGES = 10 ** np.arange(5, -1.5, -0.5)
FORWARD_RIDGES = (1000.0, 200.0, 50.0, 10.0, 0.3)
LASSO_SHARES = np.geomspace(0.7, 0.002, 14)  # of the least penalty that keeps no column
_MOST_STEPS, _TOLERANCE = 50, 1e-4


class Part(NamedTuple):
    """Training rows and new rows, standardised. For survival, `time` is when the risk is wanted."""

    task: str
    X: np.ndarray
    y: np.ndarray
    new: np.ndarray
    time: float


# Each setting's number of terms, and its predictions for the new rows: means, chances or risks.
Fits = Iterator[tuple[int, np.ndarray]]


class Likelihood:
    """The training rows' outcome, as a function of their linear predictors."""

    def __init__(self, part: Part) -> None:
        self.task, self.time = part.task, part.time
        if self.task == "survival":
            self.y = 1.0 * part.y["event"]
            rows = FollowUp.right_censored(part.y["time"], part.y["event"])
            self.sets = RiskSets(rows, np.ones(len(self.y)))
        else:
            self.unit = (part.y.std() or 1.0) if self.task == "regression" else 1.0
            self.y = part.y / self.unit
        share = self.y.mean()
        self.usual_curvature = {"regression": 1.0, "survival": share}.get(
            self.task, share * (1 - share)
        )

    def at(self, score: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the negative log-likelihood, and each row's gradient and curvature.

        Cox's curvature holds the baseline fixed. That is too high, so steps are short but safe.
        """
        y = self.y
        if self.task == "regression":
            return np.sum((score - y) ** 2) / 2, score - y, np.ones(len(y))
        if self.task == "classification":
            chance = expit(score)
            return np.sum(np.logaddexp(0, score) - y * score), chance - y, chance * (1 - chance)
        ratio = np.exp(score := score.clip(-50, 50))
        hazard = self.sets.hazard(ratio)
        expected = ratio * self.sets.exposure(hazard)
        return -y @ score - xlogy(self.sets.events, hazard).sum(), expected - y, expected

    def predict(self, trained: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Turn new rows' linear predictors into predictions, given those of the training rows."""
        if self.task != "survival":
            return self.unit * score if self.task == "regression" else expit(score)
        baseline = self.sets.hazard(np.exp(trained))[self.sets.times <= self.time].sum()
        return -np.expm1(-baseline * np.exp(score.clip(-50, 50)))


def fit(
    X: np.ndarray, outcome: Likelihood, start: np.ndarray, ridge: float, lasso: float = 0.0
) -> np.ndarray:
    """Return the coefficients, by Newton's method. The first column, of ones, is not penalised."""
    ridges = np.append(1e-8, np.full(len(start) - 1, ridge * outcome.usual_curvature))

    def at(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loss, gradient, curvature = outcome.at(X @ beta)
        return loss + ridges @ beta**2 / 2 + lasso * np.abs(beta[1:]).sum(), gradient, curvature

    beta, (loss, gradient, curvature) = start, at(start)
    for _ in range(_MOST_STEPS):
        rooted = X * np.sqrt(curvature)[:, None]
        hessian = rooted.T @ rooted + np.diag(ridges)
        goal = hessian @ beta - X.T @ gradient - ridges * beta
        trial = _lasso(hessian, goal, beta, lasso) if lasso else np.linalg.solve(hessian, goal)
        while (found := at(trial))[0] > loss and np.abs(trial - beta).max() > 1e-6:
            trial = (trial + beta) / 2
        gain, beta, (loss, gradient, curvature) = loss - found[0], trial, found
        if gain < _TOLERANCE or outcome.task == "regression":
            break
    return beta


def _lasso(hessian: np.ndarray, goal: np.ndarray, start: np.ndarray, penalty: float) -> np.ndarray:
    """Minimise b'Hb / 2 - goal'b + penalty |b|, with the intercept free."""
    lean = hessian[0, 1:] / hessian[0, 0]
    lower = np.linalg.cholesky(hessian[1:, 1:] - np.outer(lean, hessian[0, 1:]))
    target = np.linalg.solve(lower, goal[1:] - lean * goal[0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the next step goes on from here
        options = {"alphas": [penalty / len(target)], "coef_init": start[1:].copy(), "tol": 1e-5}
        rest = lasso_path(lower.T, target, precompute=False, max_iter=300, **options)[1][:, 0]
    return np.append(goal[0] / hessian[0, 0] - lean @ rest, rest)


def _with_ones(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """Add the intercept's column. New values keep to the training range, as under our slopes."""
    new = part.new.clip(part.X.min(axis=0), part.X.max(axis=0))
    return np.insert(part.X, 0, 1.0, axis=1), np.insert(new, 0, 1.0, axis=1)


def penalised(part: Part) -> Fits:
    """Fit on every column: a path of ridges, and then one of lassos."""
    (X, new), outcome = _with_ones(part), Likelihood(part)
    null = np.append(fit(X[:, :1], outcome, np.zeros(1), 0), np.zeros(X.shape[1] - 1))
    largest = np.abs(X.T @ outcome.at(X @ null)[1]).max()
    for path in [(r, 0.0) for r in RIDGES], [(0.1, share * largest) for share in LASSO_SHARES]:
        beta = null
        for ridge, lasso in path:
            beta = fit(X, outcome, beta, ridge, lasso)
            yield np.count_nonzero(beta[1:]), outcome.predict(X @ beta, new @ beta)


def forward(part: Part) -> Fits:
    """Under each of several ridges, add the column that gains most, and refit, again and again."""
    (X, new), outcome = _with_ones(part), Likelihood(part)
    squares = X**2
    for ridge in FORWARD_RIDGES:
        kept, beta = [0], fit(X[:, :1], outcome, np.zeros(1), ridge)
        for _ in range(MOST_TERMS):
            if len(kept) < X.shape[1]:
                _, gradient, curvature = outcome.at(X[:, kept] @ beta)
                cross, pull = (X[:, kept].T * curvature) @ X, ridge * outcome.usual_curvature
                own = cross[:, kept] + np.diag([1e-8] + [pull] * (len(kept) - 1))
                # The score test, net of what the kept columns already explain of each other one.
                rest = (
                    curvature @ squares + pull - (cross * np.linalg.solve(own, cross)).sum(axis=0)
                )
                gains = (gradient @ X) ** 2 / np.maximum(rest, 1e-12)
                gains[kept] = -1
                kept.append(int(gains.argmax()))
                beta = fit(X[:, kept], outcome, np.append(beta, 0), ridge)
            yield len(kept) - 1, outcome.predict(X[:, kept] @ beta, new[:, kept] @ beta)
