"""Fitted models as functions from a design matrix to numbers. Unlike closures, they pickle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

# A survival model returns a whole curve for each row, so rows are predicted in batches.
_BATCH_ROWS = 2000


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


@dataclass(frozen=True, eq=False)
class SurvivalMean:
    """A survival model's chance of no event by the horizon, or its mean time until then."""

    model: Any
    horizon: float
    mean_time: bool

    def __call__(self, X: np.ndarray) -> np.ndarray:
        batches = np.array_split(X, -(-len(X) // _BATCH_ROWS))
        return np.concatenate([self._batch(batch) for batch in batches])

    def _batch(self, X: np.ndarray) -> np.ndarray:
        curves = self.model.predict_survival_function(X)
        times = curves[0].x[curves[0].x <= self.horizon]
        steps = np.array([np.append(1.0, (c.a * c.y + c.b)[: len(times)]) for c in curves])
        if self.mean_time:
            return steps @ np.diff(times, prepend=0.0, append=self.horizon)
        return steps[:, -1]


@dataclass(frozen=True, eq=False)
class Probabilities:
    """One classifier's probabilities, or several regressors' predictions clipped to 0..1."""

    models: list[Any]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if is_classifier(self.models[0]):
            return self.models[0].predict_proba(X).astype(np.float64)
        return np.clip(np.column_stack([model.predict(X) for model in self.models]), 0.0, 1.0)
