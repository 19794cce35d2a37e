"""Simulated tables of nine kinds, with a known truth. The seed also draws each table's sizes.

A kind gives features and a *signal*, in units of the noise. A task turns that into an outcome: the
signal is a mean, a treatment's benefit, or a multiple of the log odds or of the log hazard.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from annealtree.study.datasets import survival_target
from benchmarks.heldout.scores import exposure

TASKS = ("classification", "regression", "survival", "policy")
_N_NEW = 20_000
_LOG_ODDS, _LOG_HAZARD = 1.6, 0.8  # for each unit of the signal
_HORIZON = 0.7  # about the median time, at a signal of 0

Generator = np.random.Generator


class Design(NamedTuple):
    """How many rows a table has, how to draw their features, and the signal that those give."""

    n_rows: int
    features: Callable[[int], np.ndarray]
    signal: Callable[[np.ndarray], np.ndarray]


class Table(NamedTuple):
    """What `fit` gets, and new rows with their true risk, mean or benefit."""

    task: str
    X: np.ndarray
    y: np.ndarray
    keywords: dict[str, Any]
    X_new: np.ndarray
    truth: np.ndarray


def _size(rng: Generator, least: int, most: int) -> int:
    return round(least * (most / least) ** rng.random())


def _normal(rng: Generator, n_features: int) -> Callable[[int], np.ndarray]:
    return lambda n_rows: rng.normal(size=(n_rows, n_features))


def _clinical(rng: Generator, n_features: int) -> Callable[[int], np.ndarray]:
    """Correlated columns, of which every third is yes or no."""

    def features(n_rows: int) -> np.ndarray:
        X = 0.9 * rng.normal(size=(n_rows, n_features)) + 0.45 * rng.normal(size=(n_rows, 1))
        X[:, 1::3] = np.sign(X[:, 1::3])
        return X

    return features


def _fading(rng: Generator, n_features: int, spread: float) -> np.ndarray:
    """Return coefficients of falling size, whose squares sum to `spread` squared."""
    sizes = rng.choice([-1, 1], n_features) * rng.uniform(0.5, 0.85) ** np.arange(n_features)
    return spread * sizes / np.linalg.norm(sizes)


def _small_and_noisy(rng: Generator) -> Design:
    n_features = _size(rng, 5, 20)
    slopes = _fading(rng, n_features, rng.uniform(0.35, 0.65))
    return Design(_size(rng, 120, 600), _clinical(rng, n_features), lambda X: X @ slopes)


def _long_and_weak(rng: Generator) -> Design:
    steps, cuts = _fading(rng, 4, rng.uniform(0.04, 0.15)), rng.uniform(-0.5, 0.5, 4)
    features = _normal(rng, _size(rng, 4, 8))
    return Design(_size(rng, 25_000, 120_000), features, lambda X: np.sign(X[:, :4] - cuts) @ steps)


def _sharp_rules(rng: Generator) -> Design:
    n_terms, height = rng.integers(2, 4), rng.uniform(1.5, 3)
    cuts = rng.uniform(-0.6, 0.8, n_terms) - 0.4 * (n_terms - 2)
    return Design(
        _size(rng, 300, 2000),
        _normal(rng, _size(rng, 5, 20)),
        lambda X: height * ((X[:, :n_terms] > cuts).all(axis=1) - 0.4),
    )


def _smooth_trends(rng: Generator) -> Design:
    sizes = rng.permutation(_fading(rng, 4, rng.uniform(0.7, 1.5)))

    def signal(X: np.ndarray) -> np.ndarray:
        a, b, c, d = X[:, :4].T
        return np.column_stack([a, b * (1 + a / 2), 1.5 * np.tanh(c), 1.6 * abs(d) - 1.3]) @ sizes

    return Design(_size(rng, 300, 3000), _clinical(rng, _size(rng, 5, 30)), signal)


def _pure_interactions(rng: Generator) -> Design:
    order = rng.integers(2, 4)
    height = rng.uniform(0.35, 0.7) * (order - 1)
    return Design(
        _size(rng, 500, 2000),
        _normal(rng, _size(rng, 4, 10)),
        lambda X: height * np.sign(X[:, :order]).prod(axis=1),
    )


def _rare_markers(rng: Generator) -> Design:
    n_rows, n_features, step = _size(rng, 1000, 30_000), _size(rng, 3, 8), rng.choice([0, 0.3])
    share = _size(rng, 8, 30) / n_rows

    def features(n_rows: int) -> np.ndarray:
        marked = rng.permutation(n_rows) < share * n_rows
        return np.column_stack([marked, rng.normal(size=(n_rows, n_features))])

    return Design(n_rows, features, lambda X: 6 * X[:, 0] + step * (X[:, 1] > 0) - 2)


def _step_and_trend(rng: Generator, n_rows: int) -> Design:
    step, slope = rng.uniform(0.4, 0.9), rng.uniform(0.1, 0.5)
    features = _normal(rng, _size(rng, 4, 15))
    return Design(n_rows, features, lambda X: step * np.sign(X[:, 0]) + slope * X[:, 1])


def _few_values(rng: Generator) -> Design:
    levels = rng.integers(2, 5, rng.integers(3, 6))
    slopes = _fading(rng, len(levels), rng.uniform(0.3, 0.8))
    return Design(
        _size(rng, 500, 5000),
        lambda n_rows: rng.integers(levels, size=(n_rows, len(levels))).astype(float),
        lambda X: (X - (levels - 1) / 2) @ slopes + 0.5 * (X[:, 0] * X[:, 1] == 0) - 0.3,
    )


KINDS: dict[str, Callable[[Generator], Design]] = {
    "small and noisy": _small_and_noisy,
    "long with weak effects": _long_and_weak,
    "sharp rules": _sharp_rules,
    "smooth trends": _smooth_trends,
    "pure interactions": _pure_interactions,
    "rare markers": _rare_markers,
    "clustered rows": lambda rng: _step_and_trend(rng, _size(rng, 80, 300)),
    "aggregated rows": _few_values,
    "outliers": lambda rng: _step_and_trend(rng, _size(rng, 300, 2000)),
}


def _outcome(task: str, signal: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the outcome as a matrix: one column, or for survival the time and the event."""
    if task == "classification":
        return (rng.random(len(signal)) < expit(_LOG_ODDS * signal))[:, None].astype(float)
    if task == "survival":
        time = rng.exponential(np.exp(-_LOG_HAZARD * signal))
        end = rng.uniform(0.2, 3, len(signal))
        return np.column_stack([np.minimum(time, end), time <= end])
    return (signal + rng.normal(0, 2 if task == "policy" else 1, len(signal)))[:, None]


def _truth(task: str, signal: np.ndarray) -> np.ndarray:
    if task == "survival":
        return 1 - np.exp(-_HORIZON * np.exp(_LOG_HAZARD * signal))
    return expit(_LOG_ODDS * signal) if task == "classification" else signal


def _spoil(task: str, X: np.ndarray, y: np.ndarray, rng: Generator) -> None:
    """Make a few cells wild, and a few outcomes wrong."""
    share = rng.uniform(0.01, 0.04)
    X[rng.random(X.shape) < share] *= 30
    wrong = rng.random(len(y)) < share
    if task == "classification":
        y[wrong] = 1 - y[wrong]
    elif task == "survival":
        y[wrong, 0] *= rng.choice([0.01, 100], wrong.sum())
    else:
        y[wrong, 0] += rng.normal(0, 12, wrong.sum())


def simulate(kind: str, task: str, seed: int) -> Table:
    """Draw one table."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind), TASKS.index(task)])
    design, keywords = KINDS[kind](rng), {}
    X = design.features(design.n_rows)
    y = _outcome(task, design.signal(X), rng)
    if kind == "clustered rows":  # exact copies, or near-equal visits that `groups` names
        patient = np.repeat(np.arange(len(X)), rng.integers(1, _size(rng, 4, 20), len(X)))
        X, y = X[patient], y[patient]
        if seed % 2:
            X, keywords = X + rng.normal(0, 0.05, X.shape), {"groups": patient}
    elif kind == "aggregated rows":
        y[:, 0] = np.ceil(20 * y[:, 0]) / 20 if task == "survival" else y[:, 0].round()
        cells, counts = np.unique(np.hstack([X, y]), axis=0, return_counts=True)
        X, y, keywords = cells[:, : X.shape[1]], cells[:, X.shape[1] :], {"counts": counts}
    elif kind == "outliers":
        _spoil(task, X, y, rng)
    if task == "survival":
        y = survival_target(y[:, 0], y[:, 1] > 0)
    else:
        y = np.column_stack([0 * y, y]) if task == "policy" else y[:, 0]
    X_new = design.features(max(_N_NEW, design.n_rows))
    return Table(task, X, y, keywords, X_new, _truth(task, design.signal(X_new)))


def error(table: Table, predicted: np.ndarray) -> float:
    """Return the error against the truth, as a share of that of the best constant.

    `predicted` is a chance, a mean, a hazard ratio or a treatment for each new row. The error is
    the squared one, for survival that of the risk by a horizon; for a policy it is the regret.
    """
    truth = table.truth
    if table.task == "policy":
        regret = np.maximum(np.column_stack([truth, -truth]), 0)
        return regret[np.arange(len(truth)), predicted].mean() / regret.mean(axis=0).min()
    if table.task == "survival":
        y = np.repeat(table.y, table.keywords.get("counts", 1))
        predicted = 1 - np.exp(-predicted * exposure(y, survival_target([_HORIZON], [True])))
    return np.mean((predicted - truth) ** 2) / truth.var()
