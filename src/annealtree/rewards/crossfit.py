"""The inner models of one training part, and the rewards that follow from their predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from annealtree.core.survival import censoring_curve
from annealtree.learners.predictors import Constant
from annealtree.rewards.models import Learners
from annealtree.rewards.outcomes import Outcome
from annealtree.rewards.treatments import Assignment, Treatments

# The floor on the chance of staying uncensored, which caps a censoring weight at 20.
MIN_FOLLOWED = 0.05


@dataclass(frozen=True, eq=False)
class Observed:
    """A checked data set. `known_propensity` is None unless the user gave the chances."""

    X: np.ndarray
    treatments: Treatments
    assignment: Assignment
    outcome: Outcome
    weight: np.ndarray
    known_propensity: np.ndarray | None
    group: np.ndarray | None = None  # None only in a pickle of release 0.1.0

    def take(self, rows: np.ndarray) -> "Observed":
        """Return some rows, with their groups numbered afresh."""
        known, group = self.known_propensity, self.group
        return Observed(
            self.X[rows],
            self.treatments,
            self.assignment.take(rows),
            self.outcome.take(rows),
            self.weight[rows],
            None if known is None else known[rows],
            None if group is None else np.unique(group[rows], return_inverse=True)[1],
        )


class Predictions(NamedTuple):
    """The inner models' predictions for some rows.

    Attributes
    ----------
    expected : ndarray of shape (n_rows, n_treatments)
        The outcome under each treatment.
    propensity : ndarray of shape (n_rows, n_treatments)
        Before flooring.
    fitted : ndarray of shape (n_rows,)
        The outcome under the treatment or exact dose that the row received.
    followed : ndarray of shape (n_rows,)
        The chance of staying uncensored for as long as the row did, before flooring.
    """

    expected: np.ndarray
    propensity: np.ndarray
    fitted: np.ndarray
    followed: np.ndarray

    def take(self, rows: np.ndarray) -> "Predictions":
        """Return the predictions for some of the rows."""
        return Predictions(*(field[rows] for field in self))

    @classmethod
    def mean(cls, many: Sequence["Predictions"]) -> "Predictions":
        """Average several models' predictions for the same rows."""
        return cls(*(np.mean(field, axis=0) for field in zip(*many, strict=True)))

    @classmethod
    def join(cls, parts: Sequence["Predictions"], rows: Sequence[np.ndarray]) -> "Predictions":
        """Join the predictions for separate sets of rows, in the rows' order."""
        order = np.argsort(np.concatenate(rows))
        return cls(*(np.concatenate(field)[order] for field in zip(*parts, strict=True)))


class InnerModels:
    """The outcome, propensity and censoring models of the rows that `train` marks."""

    def __init__(
        self,
        data: Observed,
        train: np.ndarray,
        learners: Learners,
        seed: int,
        *,
        model_outcome: bool,
        randomised: bool,
    ) -> None:
        self.treatments = data.treatments
        rows = np.flatnonzero(train & (data.weight > 0))
        given, weight = data.assignment, data.weight
        # One model serves all doses, with the dose as a feature; each category has its own.
        arms, X = [rows], data.X
        if given.dose is None:
            arms = [rows[given.column[rows] == k] for k in range(len(self.treatments.labels))]
        else:
            X = np.column_stack([X, given.dose])
        for label, arm in zip(self.treatments.labels, arms, strict=False):
            if not len(arm):
                raise ValueError(
                    f"Too few rows or groups received the treatment {label!r}: some training "
                    "folds have none. Drop it or merge it with another. For a numeric dose, name "
                    "the candidates: RewardEstimator(doses=[...])."
                )
        self.outcomes = [
            learners.fit_outcome(X[arm], data.outcome.take(arm), weight[arm], seed + k)
            if model_outcome
            else Constant(0.0)
            for k, arm in enumerate(arms)
        ]
        self.censoring = [
            censoring_curve(data.outcome.time[arm], data.outcome.event[arm], weight[arm])
            for arm in arms
            if data.outcome.censored
        ]
        self.propensity: Any
        if randomised or data.known_propensity is not None:
            shares = np.average(given.closeness[rows], axis=0, weights=weight[rows])
            self.propensity = Constant(shares)
        elif given.dose is None:
            self.propensity = learners.fit_propensity(
                data.X[rows], given.column[rows], weight[rows], seed
            )
        else:
            self.propensity = learners.fit_density(
                data.X[rows], given.closeness[rows], weight[rows], seed
            )

    def expected(self, X: np.ndarray) -> np.ndarray:
        """Return the expected outcome of each row under each treatment."""
        if not self.treatments.are_doses:
            return np.column_stack([model(X) for model in self.outcomes])
        doses = self.treatments.standardise(self.treatments.labels)
        return np.column_stack([self._at_dose(X, np.full(len(X), dose)) for dose in doses])

    def _at_dose(self, X: np.ndarray, dose: np.ndarray) -> np.ndarray:
        return self.outcomes[0](np.column_stack([X, dose]))

    def predict(self, data: Observed, rows: np.ndarray) -> Predictions:
        """Return every model's predictions for some rows."""
        X, given, outcome = data.X[rows], data.assignment, data.outcome.take(rows)
        expected = self.expected(X)
        if given.dose is None:
            arm = given.column[rows]
            fitted = expected[np.arange(len(rows)), arm]
        else:
            arm = np.zeros(len(rows), dtype=np.int64)
            fitted = self._at_dose(X, given.dose[rows])
        followed = np.ones(len(rows))
        for k, curve in enumerate(self.censoring):
            followed[arm == k] = curve.before(np.minimum(outcome.time[arm == k], outcome.horizon))
        known = data.known_propensity
        propensity = self.propensity(X) if known is None else known[rows]
        return Predictions(expected, propensity, fitted, followed)


def follow_up_weights(outcome: Outcome, predictions: Predictions) -> np.ndarray:
    """Return 0 for a row censored before the horizon, else how many rows it stands for."""
    return outcome.known / np.maximum(predictions.followed, MIN_FOLLOWED)


def residuals(data: Observed, rows: np.ndarray, predictions: Predictions) -> np.ndarray:
    """Return the outcome model's errors, reweighted for censoring."""
    outcome = data.outcome.take(rows)
    return (outcome.value - predictions.fitted) * follow_up_weights(outcome, predictions)


def inverse_weights(
    data: Observed, rows: np.ndarray, predictions: Predictions, floor: float
) -> np.ndarray:
    """Return 1[received] / propensity, with the propensities raised to the floor."""
    return data.assignment.closeness[rows] / np.maximum(predictions.propensity, floor or 1e-12)


def corrected_rewards(
    data: Observed, rows: np.ndarray, predictions: Predictions, floor: float
) -> np.ndarray:
    """Return doubly robust rewards. With outcome models of 0, they are the weighted ones."""
    weights = inverse_weights(data, rows, predictions, floor)
    return predictions.expected + weights * residuals(data, rows, predictions)[:, None]
