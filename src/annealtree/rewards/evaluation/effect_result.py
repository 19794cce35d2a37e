"""What an evaluation of an effect tree found, as tables, words and figures."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from annealtree.estimators.explained import display_docs
from annealtree.explain.names import Names, displayed
from annealtree.explain.text.leaf_table import export_rules
from annealtree.explain.words import cell
from annealtree.rewards.evaluation import effect_words
from annealtree.rewards.evaluation.result import Evaluation
from annealtree.tables.treatments import positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from annealtree.core.intervals import Estimate
    from annealtree.estimators.effect import OptimalEffectTree


@dataclass(frozen=True, eq=False, repr=False)
class EffectEvaluation(Evaluation):
    """What `evaluate_effects` found. An effect is the treated arm's outcome minus the control's.

    Intervals are at 95%, each on its own, with no correction for the number of leaves.

    Attributes
    ----------
    average : Estimate
        The `estimate`, `low` and `high` of the effect in all rows.
    heterogeneity_p : float
        For "the effect is the same for everyone". If `prespecified`, it is `leaves_p`. Otherwise it
        joins a scan of all features on all rows to `tree_p`, or `leaves_p`, and allows for both.
    leaves : DataFrame
        By leaf of `tree`, on the rows `held_out`: its `rule` and `rows`; each arm's rows, events
        and adjusted mean, as `rows_control`, `events_treated` and so on; and the `effect`, from
        `low` to `high`. For a risk there are also the event's risk `ratio` and `nnt`, the number to
        treat for one event more or fewer, each with its interval. The estimates are NaN where under
        2 rows or groups received an arm, or where 10% are `unsupported` by overlap or follow-up.
    slopes : DataFrame
        For each of the tree's slopes, on those rows: what one `step` of its `feature` adds to the
        effect, as `slope`, `low` and `high`. A leaf's effect is still the mean over its rows.
    leaves_p, ratios_p : float
        For "these leaves have the same effect", and "the same risk ratio". NaN for one leaf.
    tree_p : float
        For "the held-out effects do not rise with the tree's predictions", slopes included. NaN
        unless other rows made those predictions.
    tree : OptimalEffectTree
        The tree that `leaves` describes. Unless `refit=False`, it is refitted to `held_out`.
    splits_from : {"part", "fixed", "earlier", "none"}
        What chose its splits: the rows not held out, `fixed_splits`, an earlier fit, or nothing.
    prespecified : bool
        Whether the tree's limits left room for nothing but its `fixed_splits`.
    held_out : ndarray
        The positions in X of the rows behind `leaves`. It is all of them, unless some chose splits.
    arms : DataFrame
        Each arm against the control in all rows, with the columns of `leaves`, and the `unadjusted`
        difference of their means.
    balance : DataFrame
        By arm and feature, as in `Matching.balance`, before and after weighting by 1 / propensity.
    diagnostics, sensitivity, tipping_points : DataFrame
        As in `PolicyEvaluation`. The one "gain" is the size of the average effect.
    rewards : DataFrame of shape (n_rows, n_treatments)
        The cross-fitted rewards behind every figure.
    folds : ndarray of shape (n_rows,)
    notes : tuple of str
        Why a figure cannot be known. `verdict` ends with them.
    randomised : bool
    outcome : str
        The name of the outcome, or empty.
    """

    average: Estimate
    heterogeneity_p: float
    leaves: pd.DataFrame
    slopes: pd.DataFrame
    leaves_p: float
    ratios_p: float
    tree_p: float
    tree: OptimalEffectTree
    splits_from: str
    prespecified: bool
    held_out: np.ndarray
    arms: pd.DataFrame
    balance: pd.DataFrame
    diagnostics: pd.DataFrame
    sensitivity: pd.DataFrame
    tipping_points: pd.DataFrame
    rewards: pd.DataFrame
    folds: np.ndarray
    notes: tuple[str, ...]
    randomised: bool
    outcome: str

    @property
    def overall(self) -> pd.Series:
        """The treated arm's row of `arms`."""
        return self.arms.iloc[positions([cell(self.tree.treated_)], tuple(self.arms.index))[0]]

    @property
    def verdict(self) -> str:
        """The average effect, whether it differs, and which tree the leaves belong to, in words."""
        return effect_words.verdict(self)

    @property
    def caption(self) -> str:
        """The notes of the forest plot."""
        return effect_words.caption(self)

    def __repr__(self) -> str:
        shown = self.leaves[["rule", "rows", "effect", "low", "high"]]
        return (
            f"{shown.to_string(float_format='{:.3g}'.format)}\n{textwrap.fill(self.verdict, 100)}"
        )

    @display_docs
    def plot(
        self,
        ax: Axes | None = None,
        *,
        scale: Literal["difference", "ratio"] = "difference",
        better: Literal["lower", "higher"] | None = None,
        width: float = 7.1,
        notes: bool = True,
        feature_names: Names = None,
        class_names: Names = None,
    ) -> Axes:
        """Draw a forest plot: the effect in all rows, and in each leaf.

        Parameters
        ----------
        ax : Axes, optional
            To hold the intervals, with the columns of text on either side. By default a new figure.
        scale : {"difference", "ratio"}, default="difference"
            "ratio" draws risk ratios, on a log scale.
        better : {"lower", "higher"}, optional
            Which way on that scale is better. The axis then says which side favours which arm.
        width : float, default=7.1
            Of a new figure, in inches. The text keeps its size, so it needs about 5.5 at least.
        notes : bool, default=True
            Whether to print `caption` under the figure.
        {features}
        {classes}

        Returns
        -------
        Axes
        """
        from annealtree.rewards.evaluation.forest import plot_forest

        view = displayed(
            replace(self.tree._view(), target_name=self.outcome), feature_names, class_names
        )
        rows = self.leaves.assign(rule=export_rules(view)["short_rule"])
        overall = self.overall.to_frame().T.assign(rule="All rows")
        table = pd.concat([overall, rows[: len(rows) * (len(rows) > 1)]])
        options: dict[str, Any] = {
            "scale": scale,
            "better": better,
            "width": width,
            "caption": self.caption * notes,
        }
        if self.splits_from == "part":
            options["between"] = f"In the {self.leaves['rows'].sum():,} held-out rows:"
        return plot_forest(table, view.target_name, view.arms, ax, overall=True, **options)
