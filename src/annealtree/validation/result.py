"""The result of `evaluate_tree`, with its table and its figures."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from annealtree.core.checks import check_number
from annealtree.explain.words import rounded
from annealtree.learners.fitting import innermost
from annealtree.tables.column import listed
from annealtree.validation.outcomes import Classes, Forecast, Numbers, ObservedOutcome
from annealtree.validation.risk_groups import (
    MOST_GROUPS,
    RiskGroups,
    best_cuts,
    read_cuts,
    read_names,
)
from annealtree.validation.tables import score_name, with_intervals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAIN_SCORES = (
    *("concordance", "auc", "brier", "mean_cost", "net_benefit", "r2", "rmse"),
    *("poisson_deviance", "gamma_deviance", "tweedie_deviance"),
    *("observed_over_expected", "calibration_slope"),
)


class RivalEvaluation(NamedTuple):
    """A rival's `label` in tables and figures, and its tables as `TreeEvaluation` has them.

    Its calibration is in up to five sets of rows. A score in points only ranks the rows, so it has
    neither calibration nor a decision curve. A rule that gives only a class has empty calibration.
    """

    label: str
    scores: pd.DataFrame
    calibration: pd.DataFrame | None
    decision_curve: pd.DataFrame | None


def _chosen(parameter: str, names: Any, known: Sequence[str]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"{parameter} has {listed(unknown)}, but this evaluation has "
            f"{listed(known, 30) or 'none'}."
        )
    return names


@dataclass(frozen=True, eq=False, repr=False)
class TreeEvaluation:
    """The result of `evaluate_tree`. Printing it gives the scores, any differences, and the notes.

    Attributes
    ----------
    scores : DataFrame
        One row a score: its `estimate`, and the `low` and `high` ends of its 95% interval.
        A score that these rows do not define is NaN.
    differences : DataFrame or None
        The same for the tree's score less each rival's, indexed by (rival, score).
    rivals : dict
        By name, each rival's `scores`, `calibration` and `decision_curve`.
    leaves : DataFrame
        For each leaf: its `rows`, for a risk their `events`, the mean `predicted` and the
        `observed` value of `quantity`, the `low` and `high` ends of the latter's interval, and its
        `rule`. After cross-validation it has every fold's leaves, with that fold's held-out rows.
    calibration : DataFrame
        The same numbers for up to ten sets of rows with similar predictions.
    decision_curve : DataFrame or None
        For a risk: the `net_benefit` of treating the rows at or above each threshold, its `low`
        and `high`, and that of `treat_all`. Treating nobody has 0.
    confusion : DataFrame or None
        For classes: how many rows of each observed class (down) got each predicted one (across).
    quantity : str
        What is predicted and observed, such as "risk of the event by 5 years".
    horizon : float or None
    notes : tuple of str
        How the tree was scored, on how many rows and events, and then any cautions.
    trees : list of fitted estimators
        The tree or pipeline of each fold, or the frozen one alone.
    folds : ndarray of shape (n_rows,)
        Which of `trees` predicted each row. With `counts`, a row's cases are dealt to several
        folds, so it has a column for each tree: how many of the row's cases that one predicted.
    """

    scores: pd.DataFrame
    leaves: pd.DataFrame
    calibration: pd.DataFrame
    decision_curve: pd.DataFrame | None
    quantity: str
    horizon: float | None
    notes: tuple[str, ...]
    trees: list[Any]
    folds: np.ndarray
    # The defaults are for the pickles of release 0.2.0.
    differences: pd.DataFrame | None = None
    _rivals: tuple[tuple[str, RivalEvaluation], ...] = ()
    confusion: pd.DataFrame | None = None
    _cohorts: dict[str, tuple[ObservedOutcome, Forecast]] | None = None
    _truth: ObservedOutcome = field(kw_only=True)

    @property
    def rivals(self) -> Mapping[str, RivalEvaluation]:
        """Each rival's own results, by name."""
        return MappingProxyType(dict(self._rivals))

    @property
    def _by_leaf(self) -> bool:
        """Whether each leaf of one tree makes one prediction."""
        return len(self.trees) == 1 and not innermost(self.trees[0]).tree_.slopes

    def risk_groups(
        self, n_groups: int = 3, *, cuts: Any = None, names: Sequence[str] | None = None
    ) -> RiskGroups:
        """Merge the leaves, or under slopes the rows, into a few groups by their predictions.

        No scored outcome has a say in the groups. They come from the training rows: those of the
        fitted tree's leaves, or for a tree with slopes those given as `training`. Failing that, and
        after cross-validation, they come from the scored rows' predictions.

        Parameters
        ----------
        n_groups : int, default=3
            Up to 6, with predictions as alike within each as can be. A small tree may give fewer.
        cuts : list of float, optional
            In place of `n_groups`, the predictions at which each next group begins.
        names : list of str, optional
            From the lowest group up.

        Returns
        -------
        RiskGroups
            It has the `cuts`, a `table`, and `plot`.
        """
        if isinstance(self._truth, Classes) and self._truth.positive is None:
            raise ValueError("Risk groups need two classes, a number or censored times.")
        if self._cohorts is None:
            raise ValueError("This result is from an earlier release. Call evaluate_tree again.")
        leaves = self.leaves["predicted"] if self._by_leaf else None
        check_number("n_groups", n_groups, 2, MOST_GROUPS, whole=True)
        if cuts is not None:
            cuts = read_cuts(cuts, self._truth)
        elif leaves is not None:
            weight = innermost(self.trees[0]).summary_.weight[leaves.index]
            cuts = best_cuts(leaves.to_numpy(), weight, n_groups)
        else:
            truth, forecast = next(iter(self._cohorts.values()))
            cuts = best_cuts(truth.predicted(forecast), truth.weight, n_groups)
        return RiskGroups(cuts, read_names(names, len(cuts) + 1), self._cohorts, leaves)

    def table(self, scores: Sequence[str] | None = None) -> pd.DataFrame:
        """Return a table for a paper: each model's scores, and then the differences, as text.

        Parameters
        ----------
        scores : list of str, optional
            The columns, from the index of `scores`. By default, the few that are usually reported.

        Returns
        -------
        DataFrame
        """
        main = [name for name in _MAIN_SCORES if name in self.scores.index]
        names = main if scores is None else _chosen("scores", scores, list(self.scores.index))
        models = {"Tree": self.scores} | {rival.label: rival.scores for _, rival in self._rivals}
        if self.differences is not None:
            models |= {f"Tree - {r.label}": self.differences.loc[name] for name, r in self._rivals}
        table = pd.DataFrame("", list(models), names)
        for name in names:
            known = {label: own.loc[name] for label, own in models.items() if name in own.index}
            table.loc[list(known), name] = with_intervals(known.values())
        return table.rename(columns=score_name)

    def plot(
        self,
        *,
        quantity: str | None = None,
        rivals: Sequence[str] | None = None,
        width: float | None = None,
    ) -> Figure:
        """Draw observed against predicted, and for a risk the decision curve beside it.

        Parameters
        ----------
        quantity : str, optional
            What to call the prediction on its axis, such as "risk of relapse by 5 years".
        rivals : list of str, optional
            The rivals that get a line. By default all do.
        width : float, optional
            In inches. By default a panel fills a journal's column, and two fill its page.
            Under 5 inches, one panel goes below the other.

        Returns
        -------
        Figure
        """
        from annealtree.explain.figures.validation import plot_evaluation

        if not isinstance(quantity, str | None):
            raise TypeError(f"quantity must be text, such as {self.quantity!r}, not {quantity!r}.")
        names = (
            list(self.rivals) if rivals is None else _chosen("rivals", rivals, list(self.rivals))
        )
        drawn = [self.rivals[name] for name in names if self.rivals[name].calibration is not None]
        points, shares = (
            self.leaves if self._by_leaf else self.calibration,
            not isinstance(self._truth, Numbers),
        )
        curve = self.decision_curve
        return plot_evaluation(points, curve, quantity or self.quantity, shares, drawn, width)

    def __repr__(self) -> str:
        first, *others = (textwrap.fill(note, 88) for note in self.notes)
        tables = [self.scores.to_string(float_format=rounded)]
        if self.differences is not None:
            main = self.differences[self.differences.index.isin(_MAIN_SCORES, level="score")]
            tables += ["The tree less each rival:", main.to_string(float_format=rounded)]
        return "\n".join([first, *tables, *others])
