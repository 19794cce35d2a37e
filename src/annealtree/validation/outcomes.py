"""The observed outcome of each task, and the scores that it gives to any model's forecasts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from annealtree.core import scores
from annealtree.core.follow_up import FollowUp
from annealtree.core.intervals import (
    Estimate,
    Events,
    Sample,
    log_log,
    mean_with_interval,
    rate_interval,
    weight_ratio,
    wilson,
)
from annealtree.core.scores import Score
from annealtree.learners.horizon import Cohort

_N_TIMES = 10  # over which the Brier score is averaged
_UNKNOWN = Estimate(np.nan, np.nan, np.nan)


class Forecast(NamedTuple):
    """What a model predicts for some rows.

    Attributes
    ----------
    prediction : ndarray of shape (n,)
        The number, the risk score, or the class's position.
    chances : ndarray of shape (n, k)
        The probability of each class, or the risk by each of `Censored.times` or by the horizon
        alone. k is 0 for a number, and for a score in points, which only ranks the rows.
    """

    prediction: np.ndarray
    chances: np.ndarray

    def take(self, rows: np.ndarray) -> Forecast:
        """Return the forecast of some rows."""
        return Forecast(self.prediction[rows], self.chances[rows])

    @staticmethod
    def held_out(by_fold: Sequence[Forecast], fold: np.ndarray) -> Forecast:
        """Give each row the forecast of the model that did not train on it."""
        rows = np.arange(len(fold))
        return Forecast(*(np.array(part)[fold, rows] for part in zip(*by_fold, strict=True)))


@dataclass(frozen=True, eq=False)
class ObservedOutcome(ABC):
    """What happened to some rows. Those of weight 0 count for nothing.

    `quantity` names what `predicted` gives, and `group` numbers the independent units. With a
    `threshold`, a row counts as predicted positive if its risk reaches that.
    """

    weight: np.ndarray
    group: np.ndarray
    quantity: str
    threshold: float | None = field(default=None, kw_only=True)

    @abstractmethod
    def predicted(self, forecast: Forecast) -> np.ndarray:
        """Return the one number for each row that calibration compares with the outcome."""

    @abstractmethod
    def observed(self, members: np.ndarray, forecast: Forecast) -> Estimate:
        """Return what that number should have been in some rows, given their numbers."""

    @abstractmethod
    def _scores(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        """Return the task's scores by name."""

    @property
    def strata(self) -> np.ndarray:
        """A whole number for each row, which folds should share out evenly."""
        return np.zeros(len(self.weight), dtype=np.int64)

    @property
    def binary(self) -> tuple[np.ndarray, np.ndarray] | None:
        """If a risk is predicted: who had the event, and weights that are 0 where it is unknown."""
        return None

    @property
    def calibrated_weight(self) -> np.ndarray:
        """The weights of the rows whose predictions can be compared with an outcome."""
        return self.weight

    def only_ranks(self, forecast: Forecast) -> bool:
        """Say whether a forecast is a score in points, which cannot be calibrated."""
        return self.binary is not None and not forecast.chances.shape[1]

    def measure(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        """Return by name those of the task's scores that a forecast allows."""
        return (self._rank_scores if self.only_ranks(forecast) else self._scores)(forecast, fold)

    def with_intervals(self, found: dict[str, Score], *by_fold: dict[str, Score]) -> pd.DataFrame:
        """Return the scores of a held-out forecast as a table.

        `by_fold` has those of each fold's model on all rows. Intervals widen where they disagree.
        """
        rows = [
            scores.interval(score, self.weight, self.group, [other[name] for other in by_fold])
            for name, score in found.items()
        ]
        return pd.DataFrame(rows, pd.Index(list(found), name="score"))

    def _rank_scores(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        assert self.binary is not None
        return {"auc": scores.auc(forecast.prediction, *self.binary, fold)}

    def _sample(self, members: np.ndarray) -> Sample:
        return Sample(self.weight[members], self.group[members])

    def _expected(self, risk: np.ndarray) -> Score:
        return scores.mean(risk, self.weight)

    def _risk_scores(self, risk: np.ndarray, fold: np.ndarray) -> dict[str, Score]:
        assert self.binary is not None
        event, known = self.binary
        expected = self._expected(risk)
        found = {
            "auc": scores.auc(risk, event, known, fold),
            "brier": scores.mean((event - risk) ** 2, known, "share"),
            "scaled_brier": scores.explained(risk, 1.0 * event, known),
            "observed_over_expected": scores.ratio(scores.mean(event, known), expected),
            "calibration_slope": scores.logistic_slope(risk, event, known, fold),
        }
        if self.threshold is not None:
            found["net_benefit"] = self.net_benefit(risk, self.threshold)
        return found

    def net_benefit(self, risk: np.ndarray, threshold: float) -> Score:
        """Return Vickers and Elkin's net benefit: true positives less the odds times false ones."""
        assert self.binary is not None
        event, known = self.binary
        benefit = np.where(event, 1.0, -threshold / (1 - threshold))
        return scores.mean(benefit * (risk >= threshold), known)


@dataclass(frozen=True, eq=False)
class Numbers(ObservedOutcome):
    """A numeric outcome. With a `power` above 0, it is scored by that Tweedie deviance too.

    With `exposure`, `y` holds rates, and `weight` has been multiplied by the exposure.
    """

    y: np.ndarray
    criterion: str = "squared_error"
    power: float = 0.0
    exposure: np.ndarray | None = None

    def predicted(self, forecast: Forecast) -> np.ndarray:
        """Return the predicted mean."""
        return forecast.prediction

    def observed(self, members: np.ndarray, forecast: Forecast) -> Estimate:
        """Return the mean, with Student's interval, or under a deviance with Wilson's."""
        found = mean_with_interval(self.y[members], self.weight[members], self.group[members])
        if not self.power or np.isnan(found.low) or not self.y[self.weight > 0].any():
            return found
        totals, weight, exposure = self.y, self.weight, None
        if self.exposure is not None:
            totals, exposure = totals * self.exposure, self.exposure[members]
            weight = weight / np.where(weight > 0, self.exposure, 1.0)
        sample = Sample(weight[members], self.group[members])
        spread = sample.dispersion(totals[members], Events.of(totals, weight), exposure)
        return Estimate(found.estimate, *map(float, rate_interval(found.estimate, spread)))

    def _scores(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        # Dividing by a power of two is exact, and keeps the squares of huge values finite.
        largest = max(np.abs(self.y).max(), np.abs(forecast.prediction).max())
        unit, weight = float(np.ldexp(0.5, np.frexp(largest)[1])), self.weight
        y, guess = self.y / unit, forecast.prediction / unit
        found = {
            "r2": scores.explained(guess, y, weight),
            "rmse": scores.root(scores.mean((y - guess) ** 2, weight)).times(unit),
            "mae": scores.mean(np.abs(y - guess), weight, "positive").times(unit),
            "observed_minus_expected": scores.mean(y - guess, weight).times(unit),
            "calibration_slope": scores.linear_slope(guess, y, weight, fold),
        }
        if self.power:
            # A rival may predict 0 or less, which has no deviance.
            rate = np.where(weight > 0, np.where(guess > 0, guess, np.nan), 1.0)
            deviance = scores.tweedie_deviance(np.where(weight > 0, y, rate), rate, self.power)
            mean = scores.mean(deviance, weight, "positive")
            found[f"{self.criterion}_deviance"] = mean.times(unit ** (2 - self.power))
        return found


@dataclass(frozen=True, eq=False)
class Classes(ObservedOutcome):
    """Each row's class, as a position in `classes`. `positive` is None unless there are two.

    `costs` is a table of true class by predicted class, if the tree has one. Of two classes, `both`
    has the names if each is to be scored as the positive one. `plain` keeps the unnamed scores.
    """

    label: np.ndarray
    positive: int | None
    costs: np.ndarray | None
    both: tuple[str, ...] = ()
    plain: bool = True
    classes: tuple[Any, ...] = ()
    order: list[int] | None = None  # in which to list the classes

    @property
    def strata(self) -> np.ndarray:
        """Each row's class."""
        return self.label

    @property
    def binary(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Of two classes, who is in the positive one."""
        return None if self.positive is None else (self.label == self.positive, self.weight)

    def _named(self, forecast: Forecast) -> np.ndarray:
        if self.positive is None:
            return forecast.prediction
        return np.full(len(forecast.prediction), self.positive)

    def predicted(self, forecast: Forecast) -> np.ndarray:
        """Return the chance of the positive class, or among more classes of the predicted one."""
        return forecast.chances[np.arange(len(forecast.chances)), self._named(forecast)]

    def observed(self, members: np.ndarray, forecast: Forecast) -> Estimate:
        """Return that class's share, with Wilson's interval."""
        named, sample = self.label == self._named(forecast), self._sample(members)
        share = float(np.average(named[members], weights=self.weight[members]))
        if sample.n_groups < 2:
            return Estimate(share, np.nan, np.nan)
        n_rows = sample.rows_behind(named[members], weight_ratio(self.weight, named))
        return Estimate(share, *map(float, wilson(share, n_rows)))

    def chosen(self, forecast: Forecast) -> np.ndarray:
        """Return the position of each row's predicted class."""
        if self.threshold is None or self.positive is None:
            return forecast.prediction
        reached = self.predicted(forecast) >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)

    def _scores(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        label, weight, chosen = self.label, self.weight, self.chosen(forecast)
        found = _label_scores(chosen, label, weight, self.positive, self.costs)
        for k, name in enumerate(self.both):
            own = _label_scores(chosen, label, weight, k, None)
            found |= {f"{score}[{name}]": own[score] for score in ("sensitivity", "ppv", "f1")}
        if not self.plain:
            for name in "sensitivity", "specificity", "ppv", "npv", "f1":
                del found[name]
        if self.positive is not None:
            return found | self._risk_scores(self.predicted(forecast), fold)
        is_class = label[:, None] == np.arange(forecast.chances.shape[1])
        columns = zip(forecast.chances.T, is_class.T, strict=True)
        errors = np.square(is_class - forecast.chances).sum(axis=1)
        return found | {
            "auc": scores.average([scores.auc(*column, weight, fold) for column in columns]),
            "brier": scores.mean(errors, weight, "positive"),
            "scaled_brier": scores.explained(forecast.chances, 1.0 * is_class, weight),
        }


def _label_scores(
    chosen: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    positive: int | None,
    costs: np.ndarray | None,
) -> dict[str, Score]:
    """Score the predicted classes, as opposed to their probabilities."""
    right = chosen == label
    found = {"accuracy": scores.mean(right, weight, "share")}
    if positive is None:
        recalls = [scores.mean(right, weight * (label == k), "share") for k in np.unique(label)]
        found["balanced_accuracy"] = scores.average(recalls)
    else:
        found["sensitivity"] = scores.mean(right, weight * (label == positive), "share")
        found["specificity"] = scores.mean(right, weight * (label != positive), "share")
        found["ppv"] = scores.mean(right, weight * (chosen == positive), "share")
        found["npv"] = scores.mean(right, weight * (chosen != positive), "share")
        either = 1.0 * (label == positive) + (chosen == positive)
        found["f1"] = scores.mean(right, weight * either, "share")
    if costs is not None:
        found["mean_cost"] = scores.mean(costs[label, chosen], weight)
    return found


@dataclass(frozen=True, eq=False)
class Censored(ObservedOutcome):
    """Censored times, as a survival tree predicts them. `cohort` cuts them off at the horizon."""

    rows: FollowUp
    cohort: Cohort
    time_unit: str = field(default="", kw_only=True)

    @property
    def strata(self) -> np.ndarray:
        """How each row's follow-up ended."""
        return self.rows.event + 2 * self.rows.competing.astype(np.int64)

    @property
    def binary(self) -> tuple[np.ndarray, np.ndarray]:
        """Who had the event by the horizon, under censoring weights."""
        return self.cohort.rows.event, self.cohort.known_weight

    @property
    def calibrated_weight(self) -> np.ndarray:
        """The weights, but 0 for the rows that enter after the horizon."""
        return self.cohort.weight

    @cached_property
    def times(self) -> np.ndarray:
        """Evenly spaced times after the first entry. The last is the horizon."""
        start = max(self.rows.entry[self.cohort.weight > 0].min(), 0.0)
        return np.linspace(start, self.cohort.horizon, _N_TIMES + 1)[1:]

    @cached_property
    def _known_by_time(self) -> list[np.ndarray]:
        return [self.cohort.known_weight_at(time) for time in self.times]

    def predicted(self, forecast: Forecast) -> np.ndarray:
        """Return the risk by the horizon."""
        return forecast.chances[:, -1]

    def _expected(self, risk: np.ndarray) -> Score:
        # Those who lived to enter late are healthier than the rows that the weights stand for.
        delayed = self.cohort.rows.delayed
        return scores.mean(
            risk, self.cohort.known_weight if delayed else self.cohort.followed_weight
        )

    def observed(self, members: np.ndarray, forecast: Forecast) -> Estimate:
        """Return the Kaplan-Meier or Aalen-Johansen risk, corrected for dropout."""
        risk, n_rows, sound = self.cohort.risk(members, self.group[members])
        if not sound:
            return _UNKNOWN
        if risk not in (0, 1) and self._sample(members).n_groups < 2:
            return Estimate(risk, np.nan, np.nan)
        return Estimate(float(risk), *map(float, self._interval(risk, n_rows)))

    def _interval(self, risk: float, n_rows: float) -> tuple[float, float]:
        """Return the interval that the tree prints for such a risk."""
        if risk in (0, 1):
            return wilson(risk, n_rows)
        low, high = log_log(np.array([1 - risk]), np.array([risk / (1 - risk) / n_rows]))
        return 1 - high[0], 1 - low[0]

    def _concordance(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        return {
            "concordance": scores.concordance(self.rows, forecast.prediction, self.weight, fold)
        }

    def _rank_scores(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        return self._concordance(forecast, fold) | super()._rank_scores(forecast, fold)

    def _scores(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        rows, risk, found = self.rows, self.predicted(forecast), self._concordance(forecast, fold)
        if forecast.chances.shape[1] == _N_TIMES:
            by_time = zip(self.times, forecast.chances.T, self._known_by_time, strict=True)
            briers = [
                scores.mean(((rows.event & (rows.time <= time)) - chance) ** 2, known, "share")
                for time, chance, known in by_time
            ]
            found["integrated_brier"] = scores.average(briers)
        if self.threshold is not None:
            event, known = self.binary
            found |= _label_scores(risk >= self.threshold, event.astype(np.intp), known, 1, None)
        return found | self._risk_scores(risk, fold)


@dataclass(frozen=True, eq=False)
class CensoredClasses(Censored):
    """Censored times, as a classifier with a horizon predicts them. Its classes are False, True."""

    positive: int
    costs: np.ndarray | None

    def _interval(self, risk: float, n_rows: float) -> tuple[float, float]:
        return wilson(risk, n_rows)

    def _concordance(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        return {}  # nothing is predicted beyond the horizon

    def _scores(self, forecast: Forecast, fold: np.ndarray) -> dict[str, Score]:
        (event, known), risk = self.binary, self.predicted(forecast)
        chosen = forecast.prediction if self.threshold is None else 1 * (risk >= self.threshold)
        found = _label_scores(chosen, event.astype(np.intp), known, self.positive, self.costs)
        return found | self._risk_scores(risk, fold)
