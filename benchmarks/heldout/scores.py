"""Honest scores: a model is frozen on the training rows, and judged on the others.

Every method hands in the same kind of prediction for each held-out row:

- classification: a probability for each class of the training rows, in sorted order;
- regression: a number;
- survival: a hazard ratio to the training rows' Nelson-Aalen baseline;
- policy: the number of a treatment.
"""

import numpy as np
from scipy.special import xlogy

from annealtree.core.survival import censoring_curve, kaplan_meier
from benchmarks.heldout.tables import Split


def score(data: Split, predicted: np.ndarray) -> dict[str, float]:
    """Return `loss`, over that of one leaf, and the accuracy or concordance where there is one."""
    return _SCORES[data.task](data.y, data.y_test, predicted)


def exposure(y_train: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the training rows' cumulative hazard at each time of `y`: one leaf's expected events.

    It is never below its first step, or an event before the first in training would cost every
    method infinitely much.
    """
    times, events = np.unique(y_train["time"][y_train["event"]], return_counts=True)
    at_risk = len(y_train) - np.searchsorted(np.sort(y_train["time"]), times)
    step = np.maximum(np.searchsorted(times, y["time"], side="right") - 1, 0)
    return np.cumsum(events / at_risk)[step]


def median_time(data: Split) -> float:
    """Return the median of a whole cohort's times."""
    return float(np.median(np.append(data.y["time"], data.y_test["time"])))


def known_by(time: float, y: np.ndarray, cohort: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return who had the event by a time, and weights that make up for a cohort's censoring."""
    staying = censoring_curve(cohort["time"], cohort["event"], np.ones(len(cohort)))
    event = y["event"] & (y["time"] <= time)
    return event, (event | (y["time"] > time)) / staying.before(np.minimum(y["time"], time))


def pooled_risk(y: np.ndarray, time: float) -> float:
    """Return Kaplan and Meier's risk by a time."""
    return 1 - float(kaplan_meier(y["time"], y["event"], np.ones(len(y))).at(time))


def squared_error(data: Split, predicted: np.ndarray) -> float:
    """Score means, chances of the second class or risks by `median_time`, over one leaf's score."""
    if data.task != "survival":
        return _regression(data.y, data.y_test, predicted)["loss"]
    time = median_time(data)
    event, weight = known_by(time, data.y_test, np.append(data.y, data.y_test))
    return weight @ (event - predicted) ** 2 / (weight @ (event - pooled_risk(data.y, time)) ** 2)


def _classification(y_train: np.ndarray, y: np.ndarray, proba: np.ndarray) -> dict[str, float]:
    classes, counts = np.unique(y_train, return_counts=True)
    # A class that training never saw has no column, and so probability 0.
    truth = y[:, None] == classes

    def brier(p: np.ndarray) -> float:
        return np.mean(1 + np.sum(p**2 - 2 * p * truth, axis=1))

    return {
        "loss": brier(proba) / brier(counts / counts.sum()),
        "accuracy": np.mean(classes[proba.argmax(axis=1)] == y),
    }


def _regression(y_train: np.ndarray, y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {"loss": np.sum((y - predicted) ** 2) / np.sum((y - y_train.mean()) ** 2)}


def _survival(y_train: np.ndarray, y: np.ndarray, ratio: np.ndarray) -> dict[str, float]:
    event, time, hazard = y["event"], y["time"], exposure(y_train, y)

    def deviance(expected: np.ndarray) -> float:
        return np.sum(expected - event - xlogy(event, expected))

    # Harrell's pairs: an event, and a row known to outlive it.
    outlives = (time > time[event, None]) | ((time == time[event, None]) & ~event)
    agreement = (np.sign(ratio[event, None] - ratio) + 1) / 2
    return {
        "loss": deviance(ratio * hazard) / deviance(hazard),
        "concordance": agreement[outlives].mean(),
    }


def _policy(_: np.ndarray, truth: np.ndarray, chosen: np.ndarray) -> dict[str, float]:
    """Return the true regret, over that of the treatment that is truly best for all."""
    regret = truth.max(axis=1, keepdims=True) - truth
    return {"loss": regret[np.arange(len(truth)), chosen].mean() / regret.mean(axis=0).min()}


_SCORES = {
    "classification": _classification,
    "regression": _regression,
    "survival": _survival,
    "policy": _policy,
}
