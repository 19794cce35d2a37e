"""The survival tree, with scikit-survival's prediction methods."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.validation import check_is_fitted

from annealtree.core.cautions import warn
from annealtree.core.checks import check_amount, is_auto
from annealtree.core.follow_up import as_typed
from annealtree.core.scores import concordance
from annealtree.core.survival import Prognosis, follow_up_concordance
from annealtree.estimators.base import BaseOptimalTree, Outcome, Training, shared_docs
from annealtree.estimators.explained import display_docs
from annealtree.estimators.survival_curves import observed_curves, with_predictions
from annealtree.estimators.survival_outcome import (
    entry_note,
    rows_of,
    survival_note,
    survival_outcome,
)
from annealtree.explain.names import Names, displayed
from annealtree.explain.notes import reworded
from annealtree.explain.times import first_time
from annealtree.search.settings import AnnealSearch, ExactSearch
from annealtree.tables.cases import times_counts
from annealtree.tables.outcomes import (
    read_follow_up,
    read_weights,
    warn_if_reordered,
    weights_at_risk,
)
from annealtree.tasks.survival import SurvivalSummary, follow_up_task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from annealtree.core.tree import Tree
    from annealtree.estimators.saving.state import Fitted
    from annealtree.explain.view import TreeView
    from annealtree.search.request import Found
    from annealtree.tables.schema import Schema
    from annealtree.tasks.base import Task
    from annealtree.tasks.summary import Summary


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
    """A curve that is `y[i]` from time `x[i]` on. Call it with times.

    Its values are worked out on demand, since with slopes every row may have a curve of its own.
    """

    x: np.ndarray
    _at: Callable[[np.ndarray], np.ndarray] = field(repr=False)
    domain = (0.0, np.inf)

    @property
    def y(self) -> np.ndarray:
        """The value from each of `x` on."""
        return self._at(self.x)

    def __call__(self, times: Any) -> Any:
        """Return the value at one time, or at each of several."""
        return self._at(_read_times(times))[()]


@shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class OptimalSurvivalTree(BaseOptimalTree):
    """A small survival tree for censored times, optimised as a whole.

    `y` is a DataFrame with the columns "time" and "event", or scikit-survival's structured array.
    A column "entry" gives the time at which each row came under observation, from the same origin.
    `loss_` is the deviance of a proportional hazard for each leaf, relative to a single leaf's.
    `predict` gives that hazard ratio as the risk score. The curves are corrected for dropout that
    the features explain, and the predicted ones are steadied in small leaves unless `shrinkage=0`.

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
    summary_: SurvivalSummary = field(init=False)

    cause: int | None = None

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
        return 1, "The predicted risk"

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> SurvivalSummary:
        return observed_curves(tree, leaf, outcome)

    def _adopt(self, training: Training, found: Found) -> Self:
        outcome = replace(training.outcome, note=survival_note(training, found, self.cause))
        # All rows are the baseline, whatever a teacher makes of them.
        found = replace(found, estimates=np.vstack([[1.0], found.estimates[1:]]))
        return super()._adopt(replace(training, outcome=outcome), found)

    def _with_predictions(self, summary: Summary, training: Training, found: Found) -> Summary:
        assert isinstance(summary, SurvivalSummary)
        # The baselines are kept as published, and `shrinkage=0` asks for the leaves' own curves.
        ours = isinstance(training.request.search, AnnealSearch | ExactSearch)
        steady = found.shrinkage > 0 or (ours and is_auto(self.shrinkage))
        return with_predictions(summary, training, found, steady)

    def _view(self) -> TreeView:
        view = super()._view()
        if self.summary_.predicted is None or self.shrinkage_ or self._fitted.monotone:
            return view
        return replace(view, adjustments=("steadied in small leaves",))

    def _node_predictions(self, found: Found) -> np.ndarray:
        return found.estimates[:, 0]

    def _set_fitted(self, fitted: Fitted) -> None:
        super()._set_fitted(fitted)
        self.unique_times_ = self.summary_.curve(0).time

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Return each row's predicted chance of being free of the event, as a curve over time.

        It is the Kaplan-Meier curve of the row's leaf, corrected for dropout and steadied. With
        slopes it is Cox's: Breslow's baseline under the row's hazard ratio. It stays level after
        the last training time. With `cause`, it is freedom from every kind of event.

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
            A callable step function for each row, or the values, of shape (n_rows, n_times).
        """
        return self._curves(X, Prognosis.survival, return_array, times)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Return the summed hazard of the curves of `predict_survival_function`, in their form."""
        return self._curves(X, Prognosis.cumulative_hazard, return_array, times)

    def predict_cumulative_incidence(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Return the chance of the event by each time, as `predict_survival_function` does.

        With `cause`, it rests on the Aalen-Johansen curve of the row's leaf, or with slopes on Fine
        and Gray's model. Without, it is one minus the survival function.
        """
        return self._curves(X, Prognosis.risk, return_array, times)

    def coarsen_times(self, step: float) -> Self:
        """Return a copy to share, which holds no patient's exact time.

        A fitted tree holds every time of entry and exit, by leaf. The copy knows its curves only at
        the multiples of `step`. There its risks and intervals are this tree's, and in between they
        stay level. Counts remain exact, so choose a step within which several patients leave.

        Parameters
        ----------
        step : float
            In the units of the fit, such as 365.25 for whole years where times are in days.

        Returns
        -------
        OptimalSurvivalTree
        """
        check_is_fitted(self)
        step, last = check_amount("step", step, positive=True), self.unique_times_[-1]
        if not last * 1e-6 <= step <= last:
            raise ValueError(
                f"step={step:g} does not suit times that run to {last:g}. Give it in their units."
            )
        summary = self.summary_.coarsened(step)
        starts = (entry_note(first_time(each.curve(0))) for each in (self.summary_, summary))
        note, shared = reworded(self._fitted.note, *starts), copy.copy(self)
        shared._set_fitted(self._fitted._replace(summary=summary, note=note))
        return shared

    def _curves(
        self,
        X: Any,
        evaluate: Callable[..., np.ndarray],
        return_array: bool,
        times: Any,
    ) -> np.ndarray:
        if not isinstance(return_array, bool | np.bool_):
            raise ValueError("return_array must be True or False. Give times by name: times=[...].")
        leaf, offset = self._reach(X)
        grid = self.unique_times_ if times is None else np.atleast_1d(_read_times(times))
        as_values = return_array or times is not None
        curves = np.empty((len(leaf), len(grid))) if as_values else np.empty(len(leaf), object)
        for node in np.unique(leaf):
            own, prognosis = leaf == node, self.summary_.prognosis(node)
            offsets, place = np.unique(offset[own], return_inverse=True)
            if as_values:
                curves[own] = evaluate(prognosis, grid, offsets[:, None])[place]
            else:
                each = [StepFunction(grid, partial(evaluate, prognosis, offset=k)) for k in offsets]
                curves[own] = np.array(each, dtype=object)[place]
        return curves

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
        if self.tree_.slopes:  # a pass for each distinct risk would then be one for each row
            score = concordance(rows, risk, weight / weight.max(), np.zeros(len(risk), int)).value
        else:
            score = follow_up_concordance(rows, risk, weight)
        if np.isnan(score):
            warn(
                "The concordance is undefined, since no row outlives another's event.",
                UndefinedMetricWarning,
            )
        return score
