"""Fitted models as functions from a design matrix to numbers. Unlike closures, they pickle."""

from collections.abc import Iterator
from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

# A survival model returns a whole curve for each row, so rows are predicted in batches.
_BATCH_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Constant:
    """The same prediction for every row."""

    value: Any

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.value, (len(X), *np.shape(self.value)))


@dataclass(frozen=True, eq=False)
class Mean:
    """A classifier's chance of 1, or the mean from a regressor of `(y - centre) / unit`."""

    model: Any
    centre: float = 0.0
    unit: float = 1.0

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if is_classifier(self.model):
            return self.model.predict_proba(X)[:, 1]
        return self.centre + self.unit * np.ravel(self.model.predict(X)).astype(np.float64)


class Outlook(NamedTuple):
    """What a survival model expects of some rows: at the start, and after each of `times`.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
    expected : ndarray of shape (n_rows, n_times + 1)
        The outcome, given that the row has had no event so far.
    free : ndarray of shape (n_rows, n_times + 1)
        The chance of that.
    """

    times: np.ndarray
    expected: np.ndarray
    free: np.ndarray


@dataclass(frozen=True, eq=False)
class SurvivalMean:
    """A survival model's chance of no event by the horizon, or its mean time until then.

    `competing` is a second model, of the causes that rule the event out. `n_times` is about how
    many steps the curves have.
    """

    model: Any
    horizon: float
    mean_time: bool
    competing: Any = None
    n_times: int = 1000

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.concatenate([outlook.expected[:, 0].copy() for _, outlook in self.outlooks(X)])

    def outlooks(self, X: np.ndarray) -> Iterator[tuple[slice, Outlook]]:
        """Yield each batch of rows with its outlook."""
        size = max(1, _BATCH_CELLS // self.n_times)
        for start in range(0, len(X), size):
            rows = slice(start, start + size)
            yield rows, self._outlook(X[rows])

    def _outlook(self, X: np.ndarray) -> Outlook:
        curves = [_curves(m, X) for m in (self.model, self.competing) if m is not None]
        times = np.unique(np.concatenate([steps[steps <= self.horizon] for steps, _ in curves]))
        hazards = [_hazards(*curve, times) for curve in curves]
        any_cause = np.sum(hazards, axis=0)
        free = np.column_stack([np.ones(len(X)), (1 - any_cause.clip(0, 1)).cumprod(axis=1)])
        incidence = free[:, :-1] * hazards[0] / np.maximum(any_cause, 1)
        best = self.horizon if self.mean_time else 1.0
        lost = best - np.append(0.0, times) * self.mean_time  # to an event at each time
        to_come = np.zeros_like(free)
        to_come[:, :-1] = (incidence * lost[1:])[:, ::-1].cumsum(axis=1)[:, ::-1]
        # A row that outlives the end of its curve is expected to have the event at once.
        shortfall = np.divide(to_come, free, out=np.tile(lost, (len(X), 1)), where=free > 0)
        return Outlook(times, best - shortfall, free)


def _curves(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return some times and each row's survival, from inside any pipelines and searches."""
    if hasattr(model, "best_estimator_"):
        return _curves(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        return _curves(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    predict = model.predict_survival_function
    if hasattr(model, "unique_times_") and "return_array" in signature(predict).parameters:
        return model.unique_times_, predict(X, return_array=True)
    functions = predict(X)
    times = np.unique(np.concatenate([function.x for function in functions]))
    return times, np.array([_held(f.x, np.asarray(f(f.x))[None], times)[0, 1:] for f in functions])


def _held(steps: np.ndarray, survival: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return step curves at the start, where they are 1, and at some times."""
    padded = np.column_stack([np.ones(len(survival)), survival])
    return padded[:, np.append(0, np.searchsorted(steps, times, side="right"))]


def _hazards(steps: np.ndarray, survival: np.ndarray, times: np.ndarray) -> np.ndarray:
    held = _held(steps, survival, times)
    before, after = held[:, :-1], held[:, 1:]
    return 1 - np.divide(after, before, out=np.ones_like(after), where=before > 0)


@dataclass(frozen=True, eq=False)
class Probabilities:
    """One classifier's probabilities, or several regressors' predictions side by side."""

    models: list[Any]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if is_classifier(self.models[0]):
            return self.models[0].predict_proba(X).astype(np.float64)
        return np.column_stack([model.predict(X) for model in self.models]).astype(np.float64)
