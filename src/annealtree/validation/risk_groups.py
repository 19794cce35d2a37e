"""A few groups of predicted risk, as a paper reports them. For a plain tree, merged leaves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from annealtree.core.thresholds import shortest_between
from annealtree.explain.words import rounded
from annealtree.validation.outcomes import Censored, Forecast, Numbers, ObservedOutcome
from annealtree.validation.tables import compared

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GROUPS = 6
_MOST_VALUES = 64
_NAMES = {
    1: ["All"],
    2: ["Low", "High"],
    3: ["Low", "Intermediate", "High"],
    4: ["Low", "Moderate", "High", "Very high"],
    5: ["Very low", "Low", "Moderate", "High", "Very high"],
}


def best_cuts(values: np.ndarray, weight: np.ndarray, n_groups: int) -> tuple[float, ...]:
    """Return the round cuts that keep most of the predictions' variance (Fisher, 1958).

    Many distinct values are first put on a round grid. Too few give fewer groups.
    """
    values, weight = values[weight > 0], weight[weight > 0] / weight.max()
    levels, place = np.unique(values, return_inverse=True)
    if many := len(levels) > _MOST_VALUES:
        ends = np.quantile(values, [0.005, 0.995], method="nearest")
        unit = 10.0 ** np.floor(np.log10((np.ptp(ends) or np.ptp(levels)) / 20))
        steps, place = np.unique(np.floor(values.clip(*ends) / unit), return_inverse=True)
        levels = np.array([float(f"{step * unit:.12g}") for step in steps])
    centred = (values - values.mean()) / (np.ptp(values) or 1.0)
    mass, total = (np.append(0, np.bincount(place, w).cumsum()) for w in (weight, weight * centred))
    # gain[i, j] is what a group of the levels from i up to j adds to the variance between groups.
    span, gain = mass - mass[:, None], np.full((len(mass), len(mass)), -np.inf)
    np.divide((total - total[:, None]) ** 2, span, out=gain, where=span > 0)
    best, starts = gain[0], []
    for _ in range(min(n_groups, len(levels)) - 1):
        starts.append((best[:, None] + gain).argmax(axis=0))
        best = (best[:, None] + gain).max(axis=0)
    cuts, end = list[float](), len(levels)
    for start in reversed(starts):
        end = start[end]
        cuts.insert(0, float(levels[end]) if many else shortest_between(*levels[end - 1 : end + 1]))
    return tuple(cuts)


def read_cuts(cuts: Any, truth: ObservedOutcome) -> tuple[float, ...]:
    """Check the cuts that a user gives."""
    given, shares = np.atleast_1d(cuts), not isinstance(truth, Numbers)
    sound = given.ndim == 1 and given.dtype.kind in "iuf" and len(given) < MOST_GROUPS
    sound = sound and np.isfinite(given).all() and (np.diff(1.0 * given) > 0).all()
    if not sound or (shares and not ((given > 0) & (given <= 1)).all()):
        kind = "risks between 0 and 1, such as [0.1, 0.3]" if shares else "numbers"
        raise ValueError(f"cuts must be up to {MOST_GROUPS - 1} rising {kind}, not {cuts!r}.")
    return tuple(map(float, given))


def read_names(names: Sequence[str] | None, n_groups: int) -> tuple[str, ...]:
    """Check the names that a user gives, or name the groups from the lowest up."""
    if names is None:
        return tuple(_NAMES.get(n_groups) or (f"Group {k + 1}" for k in range(n_groups)))
    texts = not isinstance(names, str) and all(isinstance(name, str) for name in names)
    if not (texts and len(names) == len(set(names)) == n_groups):
        raise ValueError(f"names must be {n_groups} different texts, one a group, not {names!r}.")
    return tuple(names)


@dataclass(frozen=True, eq=False, repr=False)
class RiskGroups:
    """The result of `TreeEvaluation.risk_groups`.

    Attributes
    ----------
    cuts : tuple of float
        The predictions at which each next group begins. They give another cohort the same groups.
    names : tuple of str
    table : DataFrame
        For each group: its `range` of predictions, the columns of `TreeEvaluation.calibration`,
        and for a fitted tree without slopes its `leaves`. If the evaluation had `training` rows,
        the index is (cohort, group), and the cohorts are "Training" and "Validation".
    """

    cuts: tuple[float, ...]
    names: tuple[str, ...]
    _cohorts: dict[str, tuple[ObservedOutcome, Forecast]]
    _leaves: pd.Series | None  # what each leaf predicts

    @property
    def _truth(self) -> ObservedOutcome:
        return self._cohorts["Validation"][0]

    def _sets(self, predicted: Any) -> dict[str, np.ndarray]:
        place = np.searchsorted(self.cuts, predicted, side="right")
        return {name: place == k for k, name in enumerate(self.names)}

    def _ranges(self) -> list[str]:
        shares = not isinstance(self._truth, Numbers)
        ends = [f"{100 * cut:.10g}%" if shares else f"{cut:.10g}" for cut in self.cuts]
        middle = (f"{low} to under {high}" for low, high in pairwise(ends))
        return [f"under {ends[0]}", *middle, f"{ends[-1]} or more"] if ends else ["any"]

    def _table(self, truth: ObservedOutcome, forecast: Forecast) -> pd.DataFrame:
        table = compared(truth, forecast, self._sets(truth.predicted(forecast)))
        table.insert(0, "range", self._ranges())
        if self._leaves is not None:
            own = (self._leaves.index[chosen] for chosen in self._sets(self._leaves).values())
            table["leaves"] = [", ".join(map(str, leaves)) for leaves in own]
        return table.rename_axis("group")

    @property
    def table(self) -> pd.DataFrame:
        """Each group's rows, events, and predicted and observed values."""
        tables = {name: self._table(*cohort) for name, cohort in self._cohorts.items()}
        return pd.concat(tables, names=["cohort"]) if len(tables) > 1 else tables["Validation"]

    def plot(
        self,
        *,
        titles: Sequence[str] | None = None,
        quantity: str | None = None,
        show_risk: bool = False,
        width: float | None = None,
    ) -> Figure:
        """Draw what was observed in each group, beside its mean prediction.

        For censored times these are curves up to the horizon, above their numbers at risk. Each
        cohort has a panel, and a group has the same colour in every cohort and figure.

        Parameters
        ----------
        titles : list of str, optional
            One for each panel: the training rows, if there are any, and then the scored ones.
        quantity : str, optional
            The label of the upright axis, such as "Free of relapse".
        show_risk : bool, default=False
            Draw the risk, which rises from 0, in place of survival. With `cause`, it always is.
        width : float, optional
            In inches, as for `TreeEvaluation.plot`.

        Returns
        -------
        Figure
        """
        from annealtree.explain.figures import risk_groups as figures

        truth, n_panels = self._truth, len(self._cohorts)
        titles = [titles] if isinstance(titles, str) else titles
        if titles is None:
            titles = list(self._cohorts) if n_panels > 1 else [""]
        if len(titles) != n_panels or not all(isinstance(text, str) for text in titles):
            raise ValueError(f"titles must list a text for each of {n_panels} panels: {titles!r}.")
        if not isinstance(quantity, str | None):
            raise TypeError(f"quantity must be text, not {quantity!r}.")
        if not isinstance(truth, Censored):
            if show_risk:
                raise ValueError("show_risk is for censored times. Leave it out.")
            tables = [self._table(*cohort) for cohort in self._cohorts.values()]
            label, shares = quantity or f"Observed {truth.quantity}", truth.binary is not None
            return figures.plot_group_points(tables, titles, label, shares, width)
        panels = [self._curves(*cohort) for cohort in self._cohorts.values()]
        ranges, causes = dict(zip(self.names, self._ranges(), strict=True)), truth.rows.competing
        axes = figures.Scales(truth.cohort.horizon, truth.time_unit, quantity, bool(causes.any()))
        return figures.plot_group_curves(panels, titles, ranges, axes, show_risk, width)

    def _curves(self, truth: ObservedOutcome, forecast: Forecast) -> dict[str, tuple[Any, ...]]:
        """Return the observed curves of each group that has rows, and its predicted risks."""
        assert isinstance(truth, Censored) and isinstance(self._truth, Censored)
        found, times = {}, self._truth.times[-forecast.chances.shape[1] :]
        for name, chosen in self._sets(truth.predicted(forecast)).items():
            if len(members := np.flatnonzero(chosen & (truth.calibrated_weight > 0))):
                predicted = np.average(forecast.chances[members], 0, truth.weight[members])
                found[name] = *truth.cohort.curves(members, truth.group[members]), times, predicted
        return found

    def __repr__(self) -> str:
        table = self.table.to_string(float_format=rounded)
        return f"Groups by the predicted {self._truth.quantity}:\n{table}"
