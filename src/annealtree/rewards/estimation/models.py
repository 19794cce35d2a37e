"""The outcome and propensity models behind the rewards: the user's own, or the defaults."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.utils import get_tags

from annealtree.core.cautions import muted
from annealtree.estimators.survival import OptimalSurvivalTree
from annealtree.learners.fitting import fit_copy, fit_forest, is_estimator, nested, require_method
from annealtree.learners.predictors import Constant, Mean, Probabilities, SurvivalMean
from annealtree.rewards.estimation.outcomes import Outcome
from annealtree.rewards.estimation.trend import FEWEST_ROWS, OnTrend, Trend
from annealtree.tables.outcomes import survival_target

# A survival forest keeps a curve at every node, so its memory grows with the distinct times.
_GRID_TIMES = 50


def survival_package() -> Any:
    """Import scikit-survival, which is optional because of its licence."""
    try:
        import sksurv.ensemble
    except ImportError as error:
        raise ImportError(
            "The default model of a censored outcome needs scikit-survival (GPL-3.0), which is not "
            "installed. Run `pip install scikit-survival`, or do without it by giving "
            "OptimalSurvivalTree() as the outcome model."
        ) from error
    return sksurv


def _on_grid(time: np.ndarray, horizon: float) -> np.ndarray:
    """Move each time to the nearest of a few quantiles, none of them past the horizon."""
    shares = np.linspace(0, 1, _GRID_TIMES)
    grid = np.union1d(np.quantile(time[time <= horizon], shares, method="nearest"), horizon)
    return grid[np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, time)]


class Part(NamedTuple):
    """The rows that one model learns from, and its seed."""

    X: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None
    seed: int

    def take(self, rows: np.ndarray) -> "Part":
        """Return some of the rows."""
        groups = None if self.groups is None else self.groups[rows]
        return Part(self.X[rows], self.weight[rows], groups, self.seed)


@dataclass(frozen=True, eq=False)
class Learners:
    """The user's inner models; None stands for the default, whose forests have `n_trees` trees."""

    outcome_model: Any = None
    propensity_model: Any = None
    n_trees: int = 100
    n_threads: int = 1

    def check(self, outcome: Outcome, doses: bool = False) -> None:
        """Raise a ValueError if a model is of the wrong kind for its job."""
        model = self.outcome_model
        if model is not None:
            kind, method = "a scikit-learn regressor", "predict"
            if outcome.censored:
                kind = "an OptimalSurvivalTree or a scikit-survival model"
                method = "predict_survival_function"
            elif is_estimator(model) and is_classifier(model):
                if not outcome.binary:
                    raise ValueError("outcome_model is a classifier, but outcome is not 0 or 1.")
                kind, method = "a classifier", "predict_proba"
            require_method(model, "outcome_model", kind, method)
        model = self.propensity_model
        if model is not None and not doses:
            require_method(model, "propensity_model", "a scikit-learn classifier", "predict_proba")
        elif model is not None:
            require_method(model, "propensity_model", "a scikit-learn regressor", "predict")
            if is_classifier(model):
                raise ValueError("With doses, propensity_model must be a regressor.")

    def fit_outcome(self, part: Part, outcome: Outcome) -> Any:
        """Return a function from rows to their expected outcome."""
        if outcome.censored:
            return self._fit_survival(part, outcome)
        y = outcome.value
        if (y == y[0]).all():
            return Constant(y[0])
        if self.outcome_model is not None:
            y = y.astype(np.int64) if is_classifier(self.outcome_model) else y
            return Mean(_fit(self.outcome_model, part, y))
        return self._fit_mean(part, y, min_leaf=5)

    def fit_arms(self, part: Part, outcome: Outcome, arm: np.ndarray, n_arms: int) -> list[Any]:
        """Return such a function for each arm, given the arm of each row."""
        y, arms = outcome.value, [arm == k for k in range(n_arms)]
        parts = [part.take(own)._replace(seed=part.seed + k) for k, own in enumerate(arms)]
        if (
            self.outcome_model is not None
            or outcome.censored
            or len(y) < FEWEST_ROWS
            or not np.ptp(y)
        ):
            return list(map(self.fit_outcome, parts, map(outcome.take, arms)))
        marks = np.eye(n_arms)
        marked = np.hstack([part.X, marks[arm]])
        trend = Trend(marked, y, part.weight, part.seed)
        rest = y - trend(marked)
        return [
            OnTrend(trend, mark, self._fit_mean(rows, rest[own], min_leaf=10))
            if np.ptp(y[own])
            else Constant(y[own][0])
            for mark, rows, own in zip(marks, parts, arms, strict=True)
        ]

    def _fit_mean(self, part: Part, y: np.ndarray, min_leaf: int) -> Mean:
        # A forest's impurity loses its digits when the outcome is tiny or far from 0.
        centre, unit = y.min() / 2 + y.max() / 2, y.max() / 2 - y.min() / 2 or 1.0
        forest = RandomForestRegressor(self.n_trees, min_samples_leaf=min_leaf, max_features=0.5)
        return Mean(self._grow(forest, part, (y - centre) / unit), centre, unit)

    def _grow(self, model: Any, part: Part, y: Any) -> Any:
        return fit_forest(model, part.X, y, part.weight, part.seed, self.n_threads)

    def _fit_survival(self, part: Part, outcome: Outcome) -> Any:
        rows, horizon = outcome.follow_up, outcome.horizon
        early = rows.time <= horizon
        if len(early) < 2 or not (rows.event & early).any():
            known = outcome.value[outcome.known]
            return Constant(known[0] if len(known) else horizon if outcome.mean_time else 1.0)
        time = _on_grid(rows.time, horizon) if self.outcome_model is None else rows.time

        def fit(event: np.ndarray) -> Any:
            """Model the hazard of one kind of event; any other ends the row's time at risk."""
            if self.outcome_model is not None:
                return _fit_hazard(self.outcome_model, part, survival_target(time, event))
            forest = survival_package().ensemble.RandomSurvivalForest
            y = survival_target(time, event & early)
            return self._grow(forest(self.n_trees, min_samples_leaf=10), part, y)

        other = fit(rows.competing) if (rows.competing & early).any() else None
        return SurvivalMean(fit(rows.event), horizon, outcome.mean_time, other, len(set(time)))

    def fit_propensity(self, part: Part, column: np.ndarray) -> Any:
        """Return a function from rows to their chance of each treatment."""
        if self.propensity_model is None:
            forest = RandomForestClassifier(self.n_trees, **_smooth_forest(len(column)))
            return Probabilities([self._grow(forest, part, column)])
        return Probabilities([_fit(self.propensity_model, part, column)])

    def fit_density(self, part: Part, moments: np.ndarray) -> Any:
        """Return a function from rows to their expected `moments`, which `doses` describes."""
        model = self.propensity_model
        if model is None:
            forest = RandomForestRegressor(self.n_trees, **_smooth_forest(len(moments)))
            return Probabilities([self._grow(forest, part, moments)])
        # A search or a stack may claim several outputs on behalf of a part that cannot take them.
        alone = get_tags(model).target_tags.multi_output and len(nested(model)) == 1
        return Probabilities([_fit(model, part, y) for y in ([moments] if alone else moments.T)])


def _fit(model: Any, part: Part, y: Any) -> Any:
    return fit_copy(model, part.X, y, part.weight, part.seed, part.groups)


def _fit_hazard(model: Any, part: Part, y: np.ndarray) -> Any:
    """Fit a user's survival model to one kind of event."""
    model = clone(model)
    for inner in nested(model):
        if isinstance(inner, OptimalSurvivalTree):
            inner.cause = None  # the causes are already told apart
    with muted("Censoring depends on"):  # the rewards correct for this themselves
        return _fit(model, part, y)


def _smooth_forest(n_rows: int) -> dict[str, Any]:
    # Propensities are divided by, so small leaves' noise near 0 would swamp the rewards.
    return {"min_samples_leaf": max(5, round(n_rows**0.5 / 2)), "max_features": 0.5}
