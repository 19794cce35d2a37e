"""A task as a generalised linear model, whose coefficients Newton's method fits."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from annealtree.core.slopes import Link
from annealtree.core.survival import RiskSets
from annealtree.engine.losses import TINY
from annealtree.tasks.base import Task
from annealtree.tasks.survival import SurvivalTask

_MAX_STEPS = 100
_LEAST_NOISE = 1e-6  # the outcome's own is about 1
_MAX_PREDICTOR = 30.0  # under a link, so that no odds or rate overflows
_LEAST_PULL = 1e-4  # it keeps a fit finite where a term parts the classes perfectly


class Point(NamedTuple):
    """Each row's deviance at some linear predictor, with the two derivatives that Newton needs."""

    deviance: np.ndarray
    score: np.ndarray  # minus half of the first
    information: np.ndarray  # half of the second


class Fit(NamedTuple):
    """The coefficients of a design, which has a row for the intercept and then one a term."""

    coefficients: np.ndarray
    point: Point


class Likelihood:
    """Squared error, under the identity link. The subclasses have the other links.

    Weights are scaled to a total of `n_rows`, so that a teacher's rows count as the real ones do.
    """

    link: Link = "identity"

    def __init__(self, task: Task, n_rows: float | None = None) -> None:
        labels, weight = task.labels()
        self.task, self.scale = task, 1.0 if n_rows is None else n_rows / task.weight.sum()
        self.y, self.weight = labels[:, -1].copy(), weight * self.scale

    def at(self, predictor: np.ndarray) -> Point:
        """Evaluate the rows at a linear predictor."""
        error = self.y - predictor
        score = self.weight * error
        return Point(score * error, score, self.weight)

    def estimates(self, predictor: np.ndarray) -> np.ndarray:
        """Undo the link, and lay the result out as `Task.estimate` does."""
        return predictor[:, None]

    def _linked(self, mean: float) -> float:
        return mean

    def losses(self, predictor: np.ndarray) -> np.ndarray:
        """Return each row's honest score."""
        return self.task.held_out_loss(self.estimates(predictor), self.task.stats, "honest")

    def noise(self, point: Point) -> float:
        """Return the deviance that a useless coefficient gains: the scores' actual variance."""
        assumed = max(point.information.sum(), TINY) * self.scale
        return max(float(point.score @ point.score / assumed), _LEAST_NOISE)

    @cached_property
    def one_leaf_loss(self) -> float:
        """The loss of one leaf, in the units of `loss_`."""
        return self.losses(np.full(len(self.y), self.intercept)).sum() / (self.task.scale or 1.0)

    @cached_property
    def unit(self) -> float:
        """The deviance that a `loss_` of 1 stands for. For classes that holds only roughly."""
        deviance = self.at(np.full(len(self.y), self.intercept)).deviance.sum()
        return max(float(deviance), 1e-12) / max(self.one_leaf_loss, 1e-12)

    @cached_property
    def intercept(self) -> float:
        """The linear predictor of one leaf."""
        return self._linked(self.weight @ self.y / max(self.weight.sum(), TINY))

    def fit(
        self,
        design: np.ndarray,
        start: np.ndarray | None = None,
        shrinkage: float = 0.0,
        toward: np.ndarray | float = 0.0,
        offset: np.ndarray | float = 0.0,
        tolerance: float = 1e-9,
    ) -> Fit:
        """Minimise the deviance, until a step would gain less than `tolerance`.

        Each term is pulled `toward` a coefficient, as if by `shrinkage` more rows that have it.
        """
        if start is None:
            start = np.append(self.intercept, np.zeros(len(design) - 1))
        beta, point = start, self.at(start @ design + offset)
        ridge = self._row_information * _pulls(design, shrinkage)

        def penalised(beta: np.ndarray, point: Point) -> float:
            return point.deviance.sum() + ridge @ (beta - toward) ** 2

        for _ in range(_MAX_STEPS):
            gradient = design @ point.score - ridge * (beta - toward)
            step = np.linalg.solve(gram(design, point) + np.diag(ridge), gradient)
            before = penalised(beta, point)
            while step @ gradient > tolerance:
                trial = self.at((beta + step) @ design + offset)
                if penalised(beta + step, trial) <= before:
                    break
                step /= 2
            else:
                break
            beta, point = beta + step, trial
            if self.link == "identity":
                break
        return Fit(beta, point)

    @cached_property
    def _row_information(self) -> float:
        """What a row of weight 1 tells of the intercept, in one leaf."""
        return float(self.weight.sum() / self.scale / self.task.weight.sum())


class Logistic(Likelihood):
    """The log odds of the second of two classes."""

    link = "logit"

    def __init__(self, task: Task, n_rows: float | None = None) -> None:
        super().__init__(task, n_rows)
        y = self.y = self.y.clip(0, 1)
        self.saturated = xlogy(y, y) + xlogy(1 - y, 1 - y)

    def at(self, predictor: np.ndarray) -> Point:
        predictor = predictor.clip(-_MAX_PREDICTOR, _MAX_PREDICTOR)
        total = 1 + np.exp(predictor)
        chance = 1 - 1 / total
        deviance = 2 * self.weight * (self.saturated + np.log(total) - self.y * predictor)
        return Point(deviance, self.weight * (self.y - chance), self.weight * chance / total)

    def estimates(self, predictor: np.ndarray) -> np.ndarray:
        chance = expit(predictor.clip(-_MAX_PREDICTOR, _MAX_PREDICTOR))
        return np.column_stack([1 - chance, chance])

    def _linked(self, mean: float) -> float:
        return float(np.log((mean + 1e-9) / (1 - mean + 1e-9)))

    @cached_property
    def _row_information(self) -> float:
        return float(self.estimates(np.array([self.intercept])).prod())


class Tweedie(Likelihood):
    """The log of a rate or a cost, whose variance is a power of its mean: 1 for Poisson's."""

    link = "log"

    def at(self, predictor: np.ndarray) -> Point:
        mean, power = self.estimates(predictor)[:, 0], self.task.loss.power
        weight = self.weight if power == 1 else self.weight * mean ** (1 - power)
        information = weight * ((2 - power) * mean + (power - 1) * self.y)
        return Point(2 * self.scale * self.losses(predictor), weight * (self.y - mean), information)

    def estimates(self, predictor: np.ndarray) -> np.ndarray:
        return np.exp(predictor.clip(-_MAX_PREDICTOR, _MAX_PREDICTOR))[:, None]

    def _linked(self, mean: float) -> float:
        return float(np.log(mean + 1e-9))


class Cox(Tweedie):
    """The log of a hazard ratio. The baseline moves with it, as in Cox's partial likelihood."""

    def __init__(self, task: SurvivalTask) -> None:
        super().__init__(task)
        assert task.follow_up is not None
        self.risk_sets = RiskSets(task.follow_up, task.weight, task.stratum)
        self.pooled, self.events = self.risk_sets.hazard() + TINY, task.stats[:, 0]

    def at(self, predictor: np.ndarray) -> Point:
        risk_sets, ratio = self.risk_sets, self.estimates(predictor)[:, 0]
        hazard = risk_sets.hazard(ratio)
        expected = self.task.weight * ratio * risk_sets.exposure(hazard)
        raised = ratio * ((hazard + TINY) / self.pooled)[risk_sets.last]
        loss = expected - self.events * (np.log(raised) + 1) + self.task.stats[:, 2]
        return Point(2 * loss, self.events - expected, expected)

    def losses(self, predictor: np.ndarray) -> np.ndarray:
        """Return the deviance under the baseline that suits these rows.

        A frozen, pooled baseline would reward coefficients that are too near 0.
        """
        return self.at(predictor).deviance / 2


def _pulls(design: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return each term's summed square over some rows that have it. The intercept goes free."""
    pulls = np.full(len(design), _LEAST_PULL)
    if shrinkage:
        pulls += shrinkage * (design**2).sum(axis=1) / np.count_nonzero(design, axis=1).clip(1)
    return np.append(1e-12, pulls[1:])


def gram(design: np.ndarray, point: Point) -> np.ndarray:
    """Return the information about a design's coefficients."""
    return (design * point.information) @ design.T


def likelihood_of(task: Task, n_rows: float | None = None) -> Likelihood:
    """Return the model that slopes make of a task."""
    if isinstance(task, SurvivalTask) and task.follow_up is not None:
        return Cox(task)
    kinds = {"gaussian": Likelihood, "multinomial": Logistic, "poisson": Tweedie}
    return kinds[task.family](task, n_rows)
