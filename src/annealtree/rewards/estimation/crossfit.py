"""The inner models of one training part, and the rewards that follow from their predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from annealtree.learners.censoring import MIN_FOLLOWED, fit_censoring
from annealtree.learners.predictors import Constant
from annealtree.rewards.estimation.censored import censored_residuals, outlives_follow_up
from annealtree.rewards.estimation.doses import density_and_lean, kernel_moments, local_linear
from annealtree.rewards.estimation.models import Learners, Part
from annealtree.rewards.estimation.outcomes import Outcome
from annealtree.rewards.estimation.treatments import Assignment, Treatments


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
    residual : ndarray of shape (n_rows,)
        The outcome minus `fitted`, corrected for censoring.
    unfollowed : ndarray of shape (n_rows, n_treatments)
        1 where the follow-up of such rows, under that treatment, ends too early for the horizon.
    lean : ndarray of shape (n_rows, n_treatments)
        For a dose, as `doses.density_and_lean` gives it.
    """

    expected: np.ndarray
    propensity: np.ndarray
    fitted: np.ndarray
    followed: np.ndarray
    # A pickle of release 0.1.0 lacks the rest, which its diagnostics do without.
    residual: Any = None
    unfollowed: Any = None
    lean: Any = None

    def take(self, rows: np.ndarray) -> "Predictions":
        """Return the predictions for some of the rows."""
        return Predictions._make(None if field is None else field[rows] for field in self)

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

        part, outcome = Part(data.X, weight, data.group, seed).take(rows), data.outcome
        self.outcomes: list[Any] = [Constant(0.0)] * len(arms)
        if model_outcome:
            place = given.column[rows] * (given.dose is None)
            with_dose = part._replace(X=X[rows])
            self.outcomes = learners.fit_arms(with_dose, outcome.take(rows), place, len(arms))
        self.censoring = [
            fit_censoring(X[arm], outcome.take(arm).follow_up, weight[arm], outcome.horizon)
            for arm in arms
            if outcome.censored
        ]
        target = given.closeness[rows]
        if given.dose is not None:
            target = kernel_moments(target, self.treatments.distances(given.dose[rows]))
        self.propensity: Any
        if randomised or data.known_propensity is not None:
            self.propensity = Constant(np.average(target, axis=0, weights=weight[rows]))
        elif given.dose is None:
            self.propensity = learners.fit_propensity(part, given.column[rows])
        else:
            self.propensity = learners.fit_density(part, target)

    def _under_each(self, X: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield, for each treatment, the place of its models and the matrix that they take."""
        for k, label in enumerate(self.treatments.labels):
            if self.treatments.are_doses:
                yield 0, np.column_stack([X, np.full(len(X), self.treatments.standardise(label))])
            else:
                yield k, X

    def expected(self, X: np.ndarray) -> np.ndarray:
        """Return the expected outcome of each row under each treatment."""
        return np.column_stack([self.outcomes[k](matrix) for k, matrix in self._under_each(X)])

    def predict(self, data: Observed, rows: np.ndarray) -> Predictions:
        """Return every model's predictions for some rows."""
        X, given, outcome = data.X[rows], data.assignment.take(rows), data.outcome.take(rows)
        expected, known = self.expected(X), data.known_propensity
        propensity = self.propensity(X) if known is None else known[rows]
        if given.dose is None:
            arm, as_given, lean = given.column, X, np.zeros_like(expected)
            fitted = expected[np.arange(len(rows)), arm]
        else:
            arm, as_given = np.zeros(len(rows), dtype=np.int64), np.column_stack([X, given.dose])
            fitted = self.outcomes[0](as_given)
            propensity, lean = density_and_lean(propensity)
        followed, residual = np.ones(len(rows)), outcome.value - fitted
        unfollowed, horizon = np.zeros_like(expected), outcome.horizon
        if outcome.censored:
            models = list(zip(self.outcomes, self.censoring, strict=True))
            for k, (model, censoring) in enumerate(models):
                own = np.flatnonzero(arm == k)
                matrix, seen = as_given[own], outcome.take(own)
                followed[own] = censoring.before(matrix, np.minimum(seen.time, horizon))
                residual[own] = censored_residuals(model, censoring, matrix, seen, followed[own])
            for place, (k, matrix) in enumerate(self._under_each(X)):
                unfollowed[:, place] = outlives_follow_up(*models[k], matrix, horizon)
        return Predictions(expected, propensity, fitted, followed, residual, unfollowed, lean)


def follow_up_weights(outcome: Outcome, predictions: Predictions) -> np.ndarray:
    """Return 0 for a row censored before the horizon, else how many rows it stands for."""
    return outcome.known / np.maximum(predictions.followed, MIN_FOLLOWED)


def inverse_weights(
    data: Observed, rows: np.ndarray, predictions: Predictions, floor: np.ndarray
) -> np.ndarray:
    """Return 1[received] / propensity, with the propensities raised to the floor."""
    floored = np.maximum(predictions.propensity, np.maximum(floor, 1e-12))
    weights, dose = data.assignment.closeness[rows] / floored, data.assignment.dose
    if dose is None or predictions.lean is None:
        return weights
    distance = data.treatments.distances(dose[rows])
    due = predictions.propensity / floored
    return local_linear(weights, due, distance, predictions.lean, data.weight[rows])


def corrected_rewards(
    data: Observed, rows: np.ndarray, predictions: Predictions, floor: np.ndarray
) -> np.ndarray:
    """Return doubly robust rewards. With outcome models of 0, they are the weighted ones."""
    weights = inverse_weights(data, rows, predictions, floor)
    return predictions.expected + weights * predictions.residual[:, None]
