"""What an evaluation of a policy found, as tables, words and figures."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from annealtree.explain.words import aim
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE
from annealtree.rewards.evaluation.verdict import verdict, what_would_erase

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from matplotlib.axes import Axes

    from annealtree.estimators.policy import OptimalPolicyTree


class Evaluation:
    """The figures that a reviewer asks for first, of a policy or of effects."""

    outcome: str

    def _table(self, name: str) -> pd.DataFrame:
        if (table := getattr(self, name)) is None:
            raise ValueError("This result is from an older version. Call evaluate_policy again.")
        return table

    def plot_arms(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw each arm against the control, in all rows.

        Parameters
        ----------
        ax : Axes, optional
        **options
            `scale`, `better` and `width`, as for `EffectEvaluation.plot`.
        """
        from annealtree.rewards.evaluation.forest import plot_forest

        arms = self._table("arms")
        names = arms["control"].tolist()[0], arms.index.tolist()[0] if len(arms) == 1 else "the arm"
        return plot_forest(arms.assign(rule=arms.index), self.outcome, names, ax, **options)

    def plot_balance(self, ax: Axes | None = None) -> Axes:
        """Draw how the arms' features differ from the control's, before and after weighting."""
        from annealtree.rewards.estimation.figures import plot_weighted_balance

        return plot_weighted_balance(self._table("balance"), ax)

    def plot_sensitivity(self, ax: Axes | None = None) -> Axes:
        """Draw how far a hidden confounder of each strength could lower the gains."""
        from annealtree.rewards.estimation.figures import plot_sensitivity

        return plot_sensitivity(self._table("sensitivity"), self._table("tipping_points"), ax)


@dataclass(frozen=True, eq=False, repr=False)
class PolicyEvaluation(Evaluation):
    """What `evaluate_policy` found. Intervals are at 95%, and a positive gain is an improvement.

    Attributes
    ----------
    value, value_interval
        The mean outcome under the policy, net of costs.
    gain, gain_interval
        Over the best single treatment, as chosen on the training rows.
    gain_over_current, gain_over_current_interval
        Over the treatments that the rows really received.
    gain_over_lottery, gain_over_lottery_interval
        With a budget, over giving the same treatments to as many rows, at random. Otherwise None.
    table : DataFrame
        The `estimate`, `low` and `high` of all the values and gains.
    unsupported : Series
        For each row of `table`: of the rows that it depends on, the share that had almost no chance
        of a treatment that it needs, or of being followed under it until the horizon. From 10%, it
        is listed in `cannot_be_known`.
    extrapolated : float
        That share for `gain`.
    treatments : DataFrame
        By treatment: the value of giving it to all, the shares prescribed it and receiving it, and
        the share that is `unsupported`.
    arms, balance : DataFrame
        Each treatment against the control, in all rows and before costs, and the balance of their
        features. See `EffectEvaluation`.
    leaves : DataFrame or None
        With `test_size` or `refit=False`, by leaf: its rule, prescription, rows, value and gains,
        and its `effect` against the `alternative`, the next best treatment in training.
    effects : DataFrame or None
        Likewise, each leaf's effect against every other treatment. An effect is the mean outcome
        under the leaf's treatment minus that under the alternative, before costs. It is NaN where
        the leaf lacks overlap, or under 2 of its rows or groups received either. Where an arm has
        under 5 events, or under 5 rows without one, the interval is at least Agresti and Caffo's.
    sensitivity : DataFrame
        The least that each gain could be (`bound`), and the `low` end of that bound's interval, if
        a hidden confounder changed the odds of treatment by up to each `odds_ratio`.
    tipping_points : DataFrame
        By gain, the odds ratio that could bring its `estimate`, or its `interval`, to 0.
    diagnostics : DataFrame
        As `RewardEstimator.diagnostics`, for the rewards that did the scoring.
    policies : tuple of OptimalPolicyTree
        Each fold's tree, or the one tree that `leaves` describes.
    held_out : ndarray
        The positions in X of the rows that were scored: all of them, unless `test_size` is given.
    folds, prescribed : ndarray of shape (n_held_out,)
        Each row's fold, and its treatment under the tree that never saw it.
    rewards : DataFrame of shape (n_held_out, n_treatments)
        The held-out rewards, net of costs.
    notes : tuple of str
        Why a figure cannot be known, or how the folds disagreed. They are printed with the result,
        and `verdict` ends with them unless the gain is clear.
    short_follow_up : bool
        Whether some rows are unsupported because their follow-up ends before the horizon.
    randomised : bool
        Whether the rewards were given a trial's `propensity`.
    outcome : str
        The name of the outcome, or empty.
    """

    value: float
    value_interval: tuple[float, float]
    gain: float
    gain_interval: tuple[float, float]
    gain_over_current: float
    gain_over_current_interval: tuple[float, float]
    extrapolated: float
    table: pd.DataFrame
    treatments: pd.DataFrame
    leaves: pd.DataFrame | None
    diagnostics: pd.DataFrame
    policies: tuple[OptimalPolicyTree, ...]
    folds: np.ndarray
    prescribed: np.ndarray
    rewards: pd.DataFrame
    # A pickle of release 0.1.0 lacks the rest, and reads these defaults.
    gain_over_lottery: float | None = None
    gain_over_lottery_interval: tuple[float, float] | None = None
    unsupported: pd.Series | None = None
    effects: pd.DataFrame | None = None
    sensitivity: pd.DataFrame | None = None
    tipping_points: pd.DataFrame | None = None
    held_out: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    short_follow_up: bool = False
    randomised: bool = False
    outcome: str = ""
    arms: pd.DataFrame | None = None
    balance: pd.DataFrame | None = None

    @property
    def aim(self) -> str:
        """A sentence that names the outcome, and says whether more of it counts as a gain."""
        return aim(self.outcome, self.policies[0].maximize)

    @property
    def cannot_be_known(self) -> tuple[str, ...]:
        """The rows of `table` that lack overlap or follow-up, and so are extrapolation."""
        shares: Any = self.unsupported
        if shares is None:
            shares = {"gain over best single": self.extrapolated}
        return tuple(name for name, share in shares.items() if share >= UNKNOWABLE_SHARE)

    @property
    def verdict(self) -> str:
        """Whether the policy beats its rivals, in words, with any reason for doubt."""
        return verdict(self)

    def __repr__(self) -> str:
        table = self.table
        if self.cannot_be_known:
            marks = ["cannot be known" * (name in self.cannot_be_known) for name in table.index]
            table = table.assign(**{"": marks})
        lines = [table.to_string(float_format="{:.4g}".format), self.verdict]
        lines += [note for note in self.notes if note not in self.verdict]
        names = "gain over best single", "the gain over the best single treatment"
        return "\n".join(filter(None, [*lines, what_would_erase(self, *names)]))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the gains with their intervals, and each leaf's if there are `leaves`."""
        from annealtree.rewards.estimation.figures import plot_gains

        return self._with_aim(plot_gains(self.table, self.leaves, self.cannot_be_known, ax))

    def plot_effects(self, ax: Axes | None = None, *, against: Any = None) -> Axes:
        """Draw a forest plot: the effect of each leaf's treatment, with its interval.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        against : object, optional
            The treatment to compare with, such as the control. By default, and in the leaves that
            prescribe it, the comparison is with the leaf's next best treatment.
        """
        from annealtree.rewards.estimation.figures import plot_effects
        from annealtree.rewards.evaluation.leaves import chosen_effects

        if self.effects is None:
            raise ValueError(
                "Each fold grew its own tree, so there is no one set of leaves. Call "
                "evaluate_policy with test_size=0.5, or with refit=False and new rows."
            )
        shown = chosen_effects(self.effects, tuple(self.rewards.columns), against)
        return self._with_aim(plot_effects(shown, self.policies[0].maximize, ax))

    def plot_sensitivity(self, ax: Axes | None = None) -> Axes:
        """Draw how far a hidden confounder of each strength could lower the gains."""
        return self._with_aim(super().plot_sensitivity(ax))

    def _with_aim(self, ax: Axes) -> Axes:
        ax.set_title(textwrap.fill(self.aim, 60), fontsize=9, parse_math=False)
        return ax
