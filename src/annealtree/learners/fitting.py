"""Check and fit any scikit-learn model, with a seed and with weights."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

# On a smaller matrix, starting threads takes longer than it saves.
_CELLS_FOR_THREADS = 2000


def is_estimator(model: Any) -> bool:
    """Say whether this is an instance of a scikit-learn estimator."""
    return hasattr(model, "fit") and hasattr(model, "get_params") and not isinstance(model, type)


def require_method(model: Any, parameter: str, kind: str, method: str) -> None:
    """Raise a ValueError unless the parameter's value is an estimator with this method."""
    if not is_estimator(model) or not hasattr(model, method):
        raise ValueError(f"{parameter} must be {kind} with a {method} method, not {model!r}.")


def fit_copy(model: Any, X: np.ndarray, y: Any, weight: np.ndarray, seed: int) -> Any:
    """Return a fitted copy of a model. It gets the seed unless it has one of its own."""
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


def fit_forest(
    forest: Any, X: np.ndarray, y: Any, weight: np.ndarray, seed: int, n_threads: int
) -> Any:
    """Fit a copy of a forest on threads. It predicts on one, so that its sums keep one order."""
    forest.set_params(n_jobs=n_threads if X.size >= _CELLS_FOR_THREADS else 1)
    with warnings.catch_warnings():  # scikit-learn's threads can leave the filters altered
        return fit_copy(forest, X, y, weight, seed).set_params(n_jobs=1)
