"""The survival tree, with scikit-survival's prediction methods."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from annealtree.core.survival import Curve, concordance
from annealtree.estimators.base import BaseOptimalTree, Outcome, shared_docs
from annealtree.tables.outcomes import read_survival, read_weights
from annealtree.tasks.survival import SurvivalSummary, summarise_survival, survival_task

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.estimators.state import Fitted
    from annealtree.search.request import Found
    from annealtree.tasks.base import Task


def _read_times(times: Any) -> np.ndarray:
    array = np.asarray(times, dtype=np.float64)
    if array.ndim > 1 or not (array >= 0).all():
        raise ValueError("times must be a number or a flat list of numbers, each 0 or more.")
    return array


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A curve that is `y[i]` from time `x[i]` on, and `start` before `x[0]`. Call it with times."""

    x: np.ndarray
    y: np.ndarray
    start: float
    domain = (0.0, np.inf)

    def __call__(self, times: Any) -> Any:
        """Return the value at one time, or at each of several."""
        step = np.searchsorted(self.x, _read_times(times), side="right")
        return np.where(step > 0, self.y[step - 1], self.start)[()]


@shared_docs
class OptimalSurvivalTree(BaseOptimalTree):
    """A small survival tree for right-censored times, optimised as a whole.

    `y` is a DataFrame with the columns "time" and "event", or scikit-survival's structured array.
    `loss_` is the deviance of a proportional hazard for each leaf, relative to a single leaf's.
    `predict` gives that hazard ratio as the risk score, and the curves are each leaf's own.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    unique_times_ : ndarray
        The distinct training times.
    {attributes}
    """

    _summary_type = SurvivalSummary
    summary_: SurvivalSummary

    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        time, event, name = read_survival(y, len(weight))
        return Outcome({"time": time, "event": event}, weight, name=name)

    def _task(self, outcome: Outcome) -> Task:
        if not outcome["event"].any():
            raise ValueError(
                "y has no event: every row of positive weight is censored. Code the event as 1 "
                "or True."
            )
        return survival_task(outcome["time"], outcome["event"], outcome.weight)

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> SurvivalSummary:
        return summarise_survival(tree, leaf, outcome["time"], outcome["event"], outcome.weight)

    def _node_predictions(self, found: Found) -> np.ndarray:
        return found.estimates[:, 0]

    def _set_fitted(self, fitted: Fitted) -> None:
        super()._set_fitted(fitted)
        self.unique_times_ = self.summary_.curve(0).time

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Return the Kaplan-Meier curve of each row's leaf. It stays level after its last row.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
        return_array : bool, default=False
            Return the values at `unique_times_`, in place of functions.
        times : array-like of shape (n_times,), optional
            Return the values at these times, in place of functions.

        Returns
        -------
        ndarray
            A callable step function for each row, shared within a leaf; or the values, of
            shape (n_rows, n_times).
        """
        return self._curves(X, Curve.at, 1.0, return_array, times)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Return the Nelson-Aalen curve of each row's leaf, as `predict_survival_function` does."""
        return self._curves(X, Curve.cumulative_hazard_at, 0.0, return_array, times)

    def _curves(
        self,
        X: Any,
        evaluate: Callable[[Curve, np.ndarray], np.ndarray],
        start: float,
        return_array: bool,
        times: Any,
    ) -> np.ndarray:
        if not isinstance(return_array, bool | np.bool_):
            raise ValueError("return_array must be True or False. Give times by name: times=[...].")
        leaves, place = np.unique(self.apply(X), return_inverse=True)
        grid = self.unique_times_ if times is None else np.atleast_1d(_read_times(times))
        values = np.array([evaluate(self.summary_.curve(leaf), grid) for leaf in leaves])
        if return_array or times is not None:
            return values[place]
        return np.array([StepFunction(grid, row, start) for row in values], dtype=object)[place]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance index of the risk scores: 0.5 is chance and 1 is perfect."""
        risk = self.predict(X)
        time, event, _ = read_survival(y, len(risk))
        score = concordance(time, event, risk, read_weights(sample_weight, len(risk)))
        if np.isnan(score):
            warnings.warn(
                "The concordance is undefined, since no row outlives another's event.",
                UndefinedMetricWarning,
                stacklevel=2,
            )
        return score
