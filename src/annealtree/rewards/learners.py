"""Fit one inner model, whatever its kind, and ask it for a mean outcome or for propensities."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from annealtree.rewards.outcomes import Outcome

# A survival forest keeps a curve at every node, so its memory grows with the distinct times.
_GRID_TIMES = 50
_ROWS_A_BATCH = 2000
_CELLS_FOR_THREADS = 2000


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


def _fit(model: Any, X: np.ndarray, y: Any, weight: np.ndarray, seed: int) -> Any:
    """Fit a copy, seeded unless its owner seeded it."""
    model = clone(model)
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, seed))
    if (weight == weight[0]).all():
        return model.fit(X, y)
    prefix, last = "", model
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
    if not has_fit_parameter(last, "sample_weight"):
        raise ValueError(f"{type(last).__name__} takes no sample_weight. Use a model that does.")
    return model.fit(X, y, **{f"{prefix}sample_weight": weight / weight.mean()})


@dataclass(frozen=True, eq=False)
class Constant:
    """The same prediction for every row."""

    value: Any

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.value, (len(X), *np.shape(self.value)))


@dataclass(frozen=True, eq=False)
class _Mean:
    model: Any
    centre: float = 0.0
    unit: float = 1.0

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if is_classifier(self.model):
            return self.model.predict_proba(X)[:, 1]
        return self.centre + self.unit * np.ravel(self.model.predict(X)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class _SurvivalMean:
    model: Any
    horizon: float
    mean_time: bool

    def __call__(self, X: np.ndarray) -> np.ndarray:
        batches = np.array_split(X, -(-len(X) // _ROWS_A_BATCH))
        return np.concatenate([self._batch(batch) for batch in batches])

    def _batch(self, X: np.ndarray) -> np.ndarray:
        curves = self.model.predict_survival_function(X)
        times = curves[0].x[curves[0].x <= self.horizon]
        steps = np.array([np.append(1.0, (c.a * c.y + c.b)[: len(times)]) for c in curves])
        if self.mean_time:
            return steps @ np.diff(times, prepend=0.0, append=self.horizon)
        return steps[:, -1]


@dataclass(frozen=True, eq=False)
class _Chances:
    models: list[Any]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if is_classifier(self.models[0]):
            return self.models[0].predict_proba(X).astype(np.float64)
        return np.clip(np.column_stack([model.predict(X) for model in self.models]), 0.0, 1.0)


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
            job, method = "a scikit-learn regressor", "predict"
            if outcome.censored:
                job, method = "a scikit-survival model", "predict_survival_function"
            elif _is_estimator(model) and is_classifier(model):
                if not outcome.binary:
                    raise ValueError("outcome_model is a classifier, but outcome is not 0 or 1.")
                job, method = "a classifier", "predict_proba"
            _require(model, "outcome_model", job, method)
        model = self.propensity_model
        if model is not None and not doses:
            _require(model, "propensity_model", "a scikit-learn classifier", "predict_proba")
        elif model is not None:
            _require(model, "propensity_model", "a scikit-learn regressor", "predict")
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
            return _Mean(_fit(self.outcome_model, X, y, weight, seed))
        # A forest's impurity loses its digits when the outcome is tiny or far from 0.
        centre, unit = y.min() / 2 + y.max() / 2, y.max() / 2 - y.min() / 2
        forest = RandomForestRegressor(self.n_trees, min_samples_leaf=5, max_features=0.5)
        return _Mean(self._grow(forest, X, (y - centre) / unit, weight, seed), centre, unit)

    def _grow(self, model: Any, X: np.ndarray, y: Any, weight: np.ndarray, seed: int) -> Any:
        """Fit a default forest. It predicts on one thread, so its sums keep one order."""
        n_jobs = self.n_threads if X.size >= _CELLS_FOR_THREADS else 1
        with warnings.catch_warnings():  # scikit-learn's threads can leave the filters altered
            return _fit(model.set_params(n_jobs=n_jobs), X, y, weight, seed).set_params(n_jobs=1)

    def _fit_survival(self, X: np.ndarray, outcome: Outcome, weight: np.ndarray, seed: int) -> Any:
        time, event, horizon = outcome.time, outcome.event, outcome.horizon
        if len(X) < 2 or not (event & (time <= horizon)).any():
            known = outcome.value[outcome.known]
            return Constant(known[0] if len(known) else horizon if outcome.mean_time else 1.0)
        model, fit = self.outcome_model, _fit
        if model is None:
            forest = survival_package().ensemble.RandomSurvivalForest
            model, fit = forest(self.n_trees, min_samples_leaf=10), self._grow
            time, event = _on_grid(time, horizon), event & (time <= horizon)
        y = np.empty(len(time), dtype=[("event", bool), ("time", np.float64)])
        y["event"], y["time"] = event, time
        return _SurvivalMean(fit(model, X, y, weight, seed), horizon, outcome.mean_time)

    def fit_propensity(
        self, X: np.ndarray, column: np.ndarray, weight: np.ndarray, seed: int
    ) -> Any:
        """Return a function from rows to their chance of each treatment."""
        if self.propensity_model is None:
            forest = RandomForestClassifier(self.n_trees, **_smooth_forest(len(X)))
            return _Chances([self._grow(forest, X, column, weight, seed)])
        return _Chances([_fit(self.propensity_model, X, column, weight, seed)])

    def fit_density(self, X: np.ndarray, kernel: np.ndarray, weight: np.ndarray, seed: int) -> Any:
        """Return a function from rows to their mean kernel: the dose's density at each candidate.

        Dividing by it gives weights of mean 1 whatever the dose's distribution, also at its ends.
        """
        model = self.propensity_model
        if model is None:
            forest = RandomForestRegressor(self.n_trees, **_smooth_forest(len(X)))
            return _Chances([self._grow(forest, X, kernel, weight, seed)])
        targets = [kernel] if get_tags(model).target_tags.multi_output else kernel.T
        return _Chances([_fit(model, X, target, weight, seed) for target in targets])


def _smooth_forest(n_rows: int) -> dict[str, Any]:
    # Propensities are divided by, so small leaves' noise near 0 would swamp the rewards.
    return {"min_samples_leaf": max(5, round(n_rows**0.5 / 2)), "max_features": 0.5}


def _is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "get_params") and not isinstance(model, type)


def _require(model: Any, name: str, job: str, method: str) -> None:
    if not _is_estimator(model) or not hasattr(model, method):
        raise ValueError(f"{name} must be {job} with a {method} method, not {model!r}.")
