"""The outcome and propensity models behind the rewards: the user's own, or random forests."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.utils import get_tags

from annealtree.learners.fitting import fit_copy, fit_forest, is_estimator, require_method
from annealtree.learners.predictors import Constant, Mean, Probabilities, SurvivalMean
from annealtree.rewards.outcomes import Outcome
from annealtree.tables.outcomes import survival_target

# A survival forest keeps a curve at every node, so its memory grows with the distinct times.
_GRID_TIMES = 50


def survival_package() -> Any:
    """Import scikit-survival, which is optional because of its licence."""
    try:
        import sksurv.ensemble
        import sksurv.metrics
    except ImportError as error:
        raise ImportError(
            "A censored outcome needs scikit-survival (GPL-3.0), which is not installed. Run "
            "`pip install scikit-survival`, or use method='weighted', which does without it."
        ) from error
    return sksurv


def _on_grid(time: np.ndarray, horizon: float) -> np.ndarray:
    """Move each time to the nearest of a few quantiles, none of them past the horizon."""
    shares = np.linspace(0, 1, _GRID_TIMES)
    grid = np.union1d(np.quantile(time[time <= horizon], shares, method="nearest"), horizon)
    return grid[np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, time)]


@dataclass(frozen=True, eq=False)
class Learners:
    """The user's inner models; None stands for a random forest of `n_trees` trees."""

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
                kind, method = "a scikit-survival model", "predict_survival_function"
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

    def fit_outcome(self, X: np.ndarray, outcome: Outcome, weight: np.ndarray, seed: int) -> Any:
        """Return a function from rows to their expected outcome."""
        if outcome.censored:
            return self._fit_survival(X, outcome, weight, seed)
        y = outcome.value
        if (y == y[0]).all():
            return Constant(y[0])
        if self.outcome_model is not None:
            y = y.astype(np.int64) if is_classifier(self.outcome_model) else y
            return Mean(fit_copy(self.outcome_model, X, y, weight, seed))
        # A forest's impurity loses its digits when the outcome is tiny or far from 0.
        centre, unit = y.min() / 2 + y.max() / 2, y.max() / 2 - y.min() / 2
        forest = RandomForestRegressor(self.n_trees, min_samples_leaf=5, max_features=0.5)
        return Mean(self._grow(forest, X, (y - centre) / unit, weight, seed), centre, unit)

    def _grow(self, model: Any, X: np.ndarray, y: Any, weight: np.ndarray, seed: int) -> Any:
        return fit_forest(model, X, y, weight, seed, self.n_threads)

    def _fit_survival(self, X: np.ndarray, outcome: Outcome, weight: np.ndarray, seed: int) -> Any:
        time, event, horizon = outcome.time, outcome.event, outcome.horizon
        if len(X) < 2 or not (event & (time <= horizon)).any():
            known = outcome.value[outcome.known]
            return Constant(known[0] if len(known) else horizon if outcome.mean_time else 1.0)
        model, fit = self.outcome_model, fit_copy
        if model is None:
            forest = survival_package().ensemble.RandomSurvivalForest
            model, fit = forest(self.n_trees, min_samples_leaf=10), self._grow
            time, event = _on_grid(time, horizon), event & (time <= horizon)
        y = survival_target(time, event)
        return SurvivalMean(fit(model, X, y, weight, seed), horizon, outcome.mean_time)

    def fit_propensity(
        self, X: np.ndarray, column: np.ndarray, weight: np.ndarray, seed: int
    ) -> Any:
        """Return a function from rows to their chance of each treatment."""
        if self.propensity_model is None:
            forest = RandomForestClassifier(self.n_trees, **_smooth_forest(len(X)))
            return Probabilities([self._grow(forest, X, column, weight, seed)])
        return Probabilities([fit_copy(self.propensity_model, X, column, weight, seed)])

    def fit_density(self, X: np.ndarray, kernel: np.ndarray, weight: np.ndarray, seed: int) -> Any:
        """Return a function from rows to their mean kernel: the dose's density at each candidate.

        Dividing by it gives weights of mean 1 whatever the dose's distribution, also at its ends.
        """
        model = self.propensity_model
        if model is None:
            forest = RandomForestRegressor(self.n_trees, **_smooth_forest(len(X)))
            return Probabilities([self._grow(forest, X, kernel, weight, seed)])
        targets = [kernel] if get_tags(model).target_tags.multi_output else kernel.T
        return Probabilities([fit_copy(model, X, target, weight, seed) for target in targets])


def _smooth_forest(n_rows: int) -> dict[str, Any]:
    # Propensities are divided by, so small leaves' noise near 0 would swamp the rewards.
    return {"min_samples_leaf": max(5, round(n_rows**0.5 / 2)), "max_features": 0.5}
