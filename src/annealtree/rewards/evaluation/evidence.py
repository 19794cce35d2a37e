"""What any evaluation starts from: the checked rows, and the held-out rewards that judge a tree."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from annealtree.core.intervals import Z_95, Estimate, mean_with_interval
from annealtree.explain.words import cell
from annealtree.rewards.estimation.balance import Measures, balance_table, measures_of
from annealtree.rewards.estimation.checks import warn_if_mostly_floored
from annealtree.rewards.estimation.crossfit import (
    Observed,
    Predictions,
    corrected_rewards,
    inverse_weights,
)
from annealtree.rewards.estimation.diagnostics import diagnostics_table
from annealtree.rewards.estimation.estimator import RewardEstimator
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE, lacks_overlap, unsupported_share
from annealtree.rewards.evaluation.calibration import calibrate_chances, calibrate_outcomes
from annealtree.rewards.evaluation.sensitivity import ODDS_RATIOS, recipients, worst_case
from annealtree.tables.outcomes import check_length, warn_if_reordered
from annealtree.tables.schema import Schema, as_pandas, as_table

# Fewer rows or groups that received a treatment say nothing of the spread of their outcomes.
_FEWEST_RECEIVED = 2
# Nor do fewer events say how often events happen.
_FEWEST_EVENTS = 5
UNKNOWN = Estimate(np.nan, np.nan, np.nan)


class Cohort(NamedTuple):
    """The checked arguments of an evaluation.

    Attributes
    ----------
    table : DataFrame or ndarray
        What a new tree may use. Its categories are declared, since in one fold their values might
        all be numbers.
    data : Observed
    measures : list
        The features and the confounders, as the table of balance takes them.
    giveaway : str
        A note on any feature that rules out overlap.
    """

    table: Any
    data: Observed
    measures: Measures
    giveaway: str

    @classmethod
    def read(
        cls,
        estimator: RewardEstimator,
        X: Any,
        treatment: Any,
        outcome: Any,
        confounders: Any,
        groups: Any,
        sample_weight: Any,
    ) -> "Cohort":
        """Check the rows."""
        table = as_table(X)
        warn_if_reordered(X, confounders=confounders)
        every = _with_confounders(table, confounders)
        design, data, giveaway = estimator._observe(
            every, treatment, outcome, groups, sample_weight
        )
        measures = measures_of(design.schema, design.schema.encode(every), data.weight > 0)
        return cls(_with_declared_categories(table, design.schema), data, measures, giveaway)


def _with_confounders(table: Any, confounders: Any) -> Any:
    if confounders is None:
        return table
    confounders = as_pandas(confounders)
    more = as_table(pd.DataFrame(confounders) if np.ndim(confounders) == 1 else confounders)
    check_length("confounders", len(more), len(table))
    left, right = (pd.DataFrame(part).reset_index(drop=True) for part in (table, more))
    names = [f"{name} (confounder)" for name in right.columns]
    joined = pd.concat([left, right.set_axis(names, axis=1)], axis=1)
    return joined.set_axis(table.index) if isinstance(table, pd.DataFrame) else joined


def _with_declared_categories(table: Any, schema: Schema) -> Any:
    if not isinstance(table, pd.DataFrame):
        return table
    names = table.columns[schema.categorical[: table.shape[1]]]
    return table.astype(dict.fromkeys(names, "category"))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Rows with the predictions of inner models that never saw them.

    `lacking` marks, for each row, the treatments for which it lacks overlap or follow-up. A method
    that takes a `weight` judges the rows as so weighted, and 0 leaves a row out.
    """

    estimator: RewardEstimator
    data: Observed
    predictions: Predictions
    lacking: np.ndarray
    floor: np.ndarray  # each treatment's least propensity

    @classmethod
    def of(
        cls, estimator: RewardEstimator, data: Observed, predictions: Predictions, folds: np.ndarray
    ) -> "Evidence":
        """Recalibrate the default forests, and check the overlap."""
        randomised = estimator.propensity is not None
        if not randomised:  # a trial's rewards are unbiased as they are
            if estimator.outcome_model is None and estimator.method != "weighted":
                predictions = calibrate_outcomes(data, predictions, folds)
            if estimator.propensity_model is None and estimator.doses is None:
                predictions = calibrate_chances(data, predictions, folds)
        floor = estimator._floors(data)
        warn_if_mostly_floored(data, predictions, floor)
        lacking = lacks_overlap(data, predictions.propensity, floor, randomised)
        return cls(estimator, data, predictions, lacking | (predictions.unfollowed > 0.5), floor)

    def take(self, rows: np.ndarray) -> "Evidence":
        """Return the evidence of some rows."""
        data, predictions = self.data.take(rows), self.predictions.take(rows)
        return replace(self, data=data, predictions=predictions, lacking=self.lacking[rows])

    @property
    def group(self) -> np.ndarray:
        """Each row's group."""
        assert self.data.group is not None
        return self.data.group

    @cached_property
    def rewards(self) -> np.ndarray:
        """The doubly robust rewards, or without an outcome model the weighted ones."""
        rows = np.arange(len(self.lacking))
        return corrected_rewards(self.data, rows, self.predictions, self.floor)

    def _inverse_weights(self) -> np.ndarray:
        rows = np.arange(len(self.lacking))
        return inverse_weights(self.data, rows, self.predictions, self.floor)

    def diagnostics(self) -> pd.DataFrame:
        """Return the table of `RewardEstimator.diagnostics`."""
        modelled = self.estimator.method != "weighted"
        return diagnostics_table(self.data, self.predictions, self.floor, modelled)

    def received(self, chosen: np.ndarray) -> np.ndarray:
        """Count, among the rows that a mask chooses, those that received each treatment."""
        return np.bincount(self.data.assignment.column[chosen], minlength=self.lacking.shape[1])

    def unsupported(self, weight: np.ndarray, control: int, treated: int) -> float:
        """Return the share of the rows that lack overlap or follow-up for either of two arms."""
        lacking = self.lacking[:, [control, treated]]
        return unsupported_share(np.ones_like(lacking), lacking, weight)

    def can_compare(self, weight: np.ndarray, control: int, treated: int) -> bool:
        """Say whether an effect in these rows would be more than extrapolation."""
        arms = ((weight > 0) & (self.data.assignment.column == k) for k in (control, treated))
        enough = all(len(np.unique(self.group[arm])) >= _FEWEST_RECEIVED for arm in arms)
        return bool(enough and self.unsupported(weight, control, treated) < UNKNOWABLE_SHARE)

    def effect(self, weight: np.ndarray, control: int, treated: int) -> Estimate:
        """Return the mean outcome under one treatment minus that under the control."""
        contrast = np.subtract(*np.eye(self.lacking.shape[1])[[treated, control]])
        found = mean_with_interval(self.rewards @ contrast, weight, self.group)
        return self.widened(found, contrast, weight)

    def widened(self, found: Estimate, contrast: np.ndarray, weight: np.ndarray) -> Estimate:
        """Where events are few, make an interval at least as wide as Agresti and Caffo's (2000).

        Rows without an event have rewards that hardly vary, which does not mean a known risk.
        """
        outcome = self.data.outcome
        if not (outcome.binary or outcome.censored):
            return found
        most, seen = outcome.horizon if outcome.mean_time else 1.0, (weight > 0) & outcome.known
        rows, low = self.received(seen), self.received(seen & (outcome.value < most))
        if not ((np.minimum(low, rows - low) < _FEWEST_EVENTS) & (contrast != 0)).any():
            return found
        share = (low + 1) / (rows + 2)
        half = Z_95 * most * float(contrast**2 @ (share * (1 - share) / (rows + 2))) ** 0.5
        middle = found.estimate
        return Estimate(middle, min(found.low, middle - half), max(found.high, middle + half))

    def sensitivity(
        self, gain: np.ndarray, contrast: np.ndarray, by_tree: np.ndarray | None = None
    ) -> list[tuple[float, float, float]]:
        """Return odds ratios, each with the least mean gain that it allows and that one's low end.

        `contrast` is the coefficient of each reward in each row's `gain`.
        """
        data, predictions, odds = self.data, self.predictions, self._inverse_weights()
        if not data.treatments.are_doses:  # nobody receives exactly a candidate dose
            odds *= np.maximum(1 - predictions.propensity, 0)
        chance = predictions.fitted if data.outcome.binary else None
        groups, bounds = recipients(contrast, odds, predictions.residual, chance), []
        for ratio in ODDS_RATIOS:
            least = worst_case(gain, groups, ratio, data.weight)
            bounds.append((ratio, *mean_with_interval(least, data.weight, self.group, by_tree)[:2]))
        return bounds

    def balance(self, measures: Measures, control: int) -> pd.DataFrame:
        """Compare each arm's features with the control's, before and after weighting."""
        labels, weight = self.data.treatments.labels, self.data.weight
        before = weight * (self.data.assignment.column == np.arange(len(labels))[:, None])
        stages = {"before": before, "after": weight * self._inverse_weights().T}
        tables = {
            cell(label): balance_table(measures, {s: (w[k], w[control]) for s, w in stages.items()})
            for k, label in enumerate(labels)
            if k != control
        }
        return pd.concat(tables, names=["treatment"])
