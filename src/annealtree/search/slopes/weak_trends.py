"""A ridge regression on every column, which sees weak trends in a cohort of few events.

The built-in teacher learns its blend from held-out events, so with few of them it learns little.
The ridge's one penalty comes from the marginal likelihood, which holds no rows out.
"""

from dataclasses import replace

import numpy as np

from annealtree.learners.design import Design
from annealtree.learners.ridge import ridge_path
from annealtree.search.run import Run
from annealtree.search.training_set import TrainingSet

_PENALTIES = np.geomspace(3000, 3, 7)  # in events, on columns of unit variance
_FAR = 3.0  # standard deviations
_EVEN = 70  # the events at which the ridge and the teacher count alike


def _standardised(X: np.ndarray, categorical: np.ndarray, n_real: int) -> np.ndarray:
    matrix = Design(categorical, X[:n_real]).transform(X)
    matrix = matrix[:, np.ptp(matrix[:n_real], axis=0) > 0]
    real = matrix[:n_real]
    return ((matrix - real.mean(axis=0)) / real.std(axis=0)).clip(-_FAR, _FAR)


def _log_bayes_factors(basis: np.ndarray, events: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Compare each penalty with no trend at all, in Laplace's approximation around no trend."""
    centred = basis - np.average(basis, axis=0, weights=expected)
    _, roots, axes = np.linalg.svd(centred * np.sqrt(expected)[:, None], full_matrices=False)
    score, penalty = axes @ ((events - expected) @ centred), _PENALTIES[:, None]
    return (score**2 / (roots**2 + penalty) - np.log1p(roots**2 / penalty)).sum(axis=1) / 2


def with_weak_trends(rows: TrainingSet, per_case: float, run: Run) -> tuple[TrainingSet, float]:
    """Mix the ridge into a teacher's hazard ratios. Return its evidence too, in standard errors."""
    taught, (ratios, exposure) = rows.taught, rows.task.labels()
    assert taught is not None
    assert taught.X is not None
    real, weight = np.arange(len(exposure)), rows.task.weight
    basis = _standardised(taught.X, rows.columns.categorical, len(real))
    # Uneven weights, and rows that share a case, tell less than their number says.
    exposure = exposure * weight.sum() / (weight @ weight) / per_case
    events = ratios[:, 0] * exposure
    factors = _log_bayes_factors(basis[real], events, exposure)
    penalty = np.exp(np.average(np.log(_PENALTIES), weights=np.exp(factors - factors.max())))
    ridge = ridge_path(basis, real, ratios, exposure, "poisson", (penalty,), lambda: run.stopped)[0]
    share = _EVEN / (_EVEN + events.sum())
    labels = share * ridge + (1 - share) * taught.task.labels()[0]
    task = taught.task.relabel(np.arange(len(labels)), labels)
    evidence = float(np.sqrt(2 * factors.max(initial=0.0)))
    return replace(rows, taught=taught._replace(task=task)), evidence
