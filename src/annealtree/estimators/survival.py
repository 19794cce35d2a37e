"""The survival tree, with scikit-survival's prediction methods."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from annealtree.core.cautions import warn
from annealtree.core.follow_up import as_typed
from annealtree.core.survival import follow_up_concordance, steps_taken
from annealtree.estimators.base import BaseOptimalTree, Outcome, Training, shared_docs
from annealtree.estimators.explained import display_docs
from annealtree.estimators.survival_outcome import rows_of, survival_note, survival_outcome
from annealtree.explain.names import Names, displayed
from annealtree.tables.cases import times_counts
from annealtree.tables.outcomes import (
    read_follow_up,
    read_weights,
    warn_if_reordered,
    weights_at_risk,
)
from annealtree.tasks.survival import SurvivalSummary, follow_up_task, summarise_follow_up

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from annealtree.core.tree import Tree
    from annealtree.estimators.saving.state import Fitted
    from annealtree.search.request import Found
    from annealtree.search.settings import Settings, Tuning
    from annealtree.tables.schema import Schema
    from annealtree.tasks.base import Task


def _read_times(times: Any) -> np.ndarray:
    given = np.asarray(times)
    dated = date | timedelta | np.datetime64 | np.timedelta64
    if given.dtype.kind in "Mm" or (
        given.dtype == object and any(isinstance(time, dated) for time in given.flat)
    ):
        raise ValueError(
            "times holds dates or durations. Convert it to numbers in the units of the fit, such "
            "as days."
        )
    array = as_typed(given).astype(np.float64)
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
        step = steps_taken(self.x, _read_times(times))
        return np.where(step > 0, self.y[step - 1], self.start)[()]


@shared_docs
class OptimalSurvivalTree(BaseOptimalTree):
    """A small survival tree for censored times, optimised as a whole.

    `y` is a DataFrame with the columns "time" and "event", or scikit-survival's structured array.
    A column "entry" gives the time at which each row came under observation, from the same origin.
    `loss_` is the deviance of a proportional hazard for each leaf, relative to a single leaf's.
    `predict` gives that hazard ratio as the risk score, and the curves are each leaf's own.

    Parameters
    ----------
    {parameters}
    cause : int, optional
        The event of interest, where `y["event"]` is 0 for a censored row and 1, 2, ... for
        competing causes. The hazard is then Fine and Gray's, so `predict` rises with that cause's
        cumulative incidence. The survival function is freedom from any event.

    Attributes
    ----------
    unique_times_ : ndarray
        The distinct training times, with those of entry.
    {attributes}
    """

    _inner_attributes = (*BaseOptimalTree._inner_attributes, "unique_times_")
    _summary_type = SurvivalSummary
    summary_: SurvivalSummary

    def __init__(
        self,
        max_depth: int | None = 4,
        *,
        max_leaves: int | None = None,
        max_split_features: int = 1,
        max_variables: int | None = None,
        monotonic_cst: Any = None,
        fixed_splits: Mapping[str, Any] | None = None,
        min_samples_leaf: int | float | str = "auto",
        complexity: float | str | Tuning = "auto",
        search: str | Settings = "anneal",
        teacher: Any = "auto",
        time_limit: float | None = None,
        shrinkage: float | str = "auto",
        robustness: float | str = "auto",
        min_category_size: int = 5,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool = False,
        cause: int | None = None,
    ) -> None:
        super().__init__(
            max_depth,
            max_leaves=max_leaves,
            max_split_features=max_split_features,
            max_variables=max_variables,
            monotonic_cst=monotonic_cst,
            fixed_splits=fixed_splits,
            min_samples_leaf=min_samples_leaf,
            complexity=complexity,
            search=search,
            teacher=teacher,
            time_limit=time_limit,
            shrinkage=shrinkage,
            robustness=robustness,
            min_category_size=min_category_size,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.cause = cause

    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        rows, name = read_follow_up(y, len(weight), self.cause)
        return Outcome(vars(rows), weights_at_risk(rows, weight), name=name)

    def _given_features(self, outcome: Outcome, schema: Schema, X: np.ndarray) -> Outcome:
        return survival_outcome(outcome, schema, X)

    def _task(self, outcome: Outcome) -> Task:
        if not outcome["event"].any():
            raise ValueError(
                "y has no event: every row of positive weight is censored. Code the event as 1 "
                "or True."
                if self.cause is None
                else f"y has no event of cause={self.cause}. Name one of the values of y['event']."
            )
        return follow_up_task(rows_of(outcome), outcome.weight, outcome["stratum"])

    def _monotone_in(self, outcome: Outcome) -> tuple[int, str]:
        return 1, "The hazard ratio, though not the observed curves,"

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> SurvivalSummary:
        return summarise_follow_up(tree, leaf, rows_of(outcome), outcome.weight)

    def _adopt(self, training: Training, found: Found) -> Self:
        outcome = replace(training.outcome, note=survival_note(training, found, self.cause))
        return super()._adopt(replace(training, outcome=outcome), found)

    def _node_predictions(self, found: Found) -> np.ndarray:
        return found.estimates[:, 0]

    def _set_fitted(self, fitted: Fitted) -> None:
        super()._set_fitted(fitted)
        self.unique_times_ = self.summary_.curve(0).time

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Return the Kaplan-Meier curve of each row's leaf. It stays level after its last row.

        With `cause`, it is the chance of being free of every kind of event.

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
        return self._curves(
            X, lambda leaf, t: self.summary_.curve(leaf).at(t), 1.0, return_array, times
        )

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Return the Nelson-Aalen curve of each row's leaf, as `predict_survival_function` does."""

        def hazard(leaf: int, times: np.ndarray) -> np.ndarray:
            return self.summary_.curve(leaf).cumulative_hazard_at(times)

        return self._curves(X, hazard, 0.0, return_array, times)

    def predict_cumulative_incidence(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Return the chance of the event by each time, as `predict_survival_function` does.

        With `cause`, this is the Aalen-Johansen curve of each row's leaf. Without, it is one minus
        the survival function.
        """

        def incidence(leaf: int, times: np.ndarray) -> np.ndarray:
            return 1 - self.summary_.event_curve(leaf).at(times)

        return self._curves(X, incidence, 0.0, return_array, times)

    def _curves(
        self,
        X: Any,
        evaluate: Callable[[int, np.ndarray], np.ndarray],
        start: float,
        return_array: bool,
        times: Any,
    ) -> np.ndarray:
        if not isinstance(return_array, bool | np.bool_):
            raise ValueError("return_array must be True or False. Give times by name: times=[...].")
        leaves, place = np.unique(self.apply(X), return_inverse=True)
        grid = self.unique_times_ if times is None else np.atleast_1d(_read_times(times))
        values = np.array([evaluate(leaf, grid) for leaf in leaves])
        if return_array or times is not None:
            return values[place]
        return np.array([StepFunction(grid, row, start) for row in values], dtype=object)[place]

    @display_docs
    def plot_curves(
        self,
        ax: Axes | None = None,
        *,
        nodes: Any = None,
        show_risk: bool = False,
        bands: bool | None = None,
        fontsize: float = 9,
        feature_names: Names = None,
        horizon: float | None = None,
        time_unit: str | None = None,
    ) -> Axes:
        """Draw all the leaves' curves in one plot, above their numbers at risk and their rules.

        Parameters
        ----------
        ax : Axes, optional
            By default, a new figure. The table and the legend lie below the Axes, so give your
            own figure `layout="constrained"`.
        nodes : list of int, optional
            The nodes to draw, in place of all the leaves. Node 0 holds all the rows.
        show_risk : bool, default=False
            Draw the risk, which rises from 0, in place of survival. With `cause`, it always is.
        bands : bool, optional
            Whether to draw 95% bands. By default, up to 6 curves have them.
        fontsize : float, default=9
        {features}
        {time}

        Returns
        -------
        Axes
        """
        from annealtree.explain.figures.curves import plot_curves

        view = displayed(self._view(), feature_names, None, horizon, time_unit)
        return plot_curves(
            view, ax, nodes=nodes, show_risk=show_risk, bands=bands, fontsize=fontsize
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, counts: Any = None) -> float:
        """Return Harrell's concordance index of the risk scores: 0.5 is chance and 1 is perfect.

        An event is compared with the rows that had entered by then. With `cause`, a row that a
        competing event ended outlives every event.
        """
        warn_if_reordered(X, y=y, sample_weight=sample_weight, counts=counts)
        sample_weight = times_counts(sample_weight, counts, X)
        risk = self.predict(X)
        rows, _ = read_follow_up(y, len(risk), self.cause)
        weight = weights_at_risk(rows, read_weights(sample_weight, len(risk)))
        score = follow_up_concordance(rows, risk, weight)
        if np.isnan(score):
            warn(
                "The concordance is undefined, since no row outlives another's event.",
                UndefinedMetricWarning,
            )
        return score
