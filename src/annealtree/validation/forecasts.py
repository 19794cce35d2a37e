"""What any model predicts for each row, from its own predict methods, or as the user gave it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from annealtree.core.survival import steps_taken
from annealtree.tables.column import listed
from annealtree.tables.outcomes import check_length, read_numbers
from annealtree.tables.schema import as_pandas
from annealtree.tables.treatments import positions
from annealtree.validation.outcomes import (
    Censored,
    CensoredClasses,
    Classes,
    Forecast,
    ObservedOutcome,
)


def unwrapped(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the estimator inside any fitted pipelines and searches, and X as it reaches that."""
    if isinstance(model, Pipeline):
        return unwrapped(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if isinstance(model, FrozenEstimator):
        return unwrapped(model.estimator, X)
    return unwrapped(model.best_estimator_, X) if hasattr(model, "best_estimator_") else (model, X)


def _cheapest(chances: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    return (-chances if costs is None else chances @ costs).argmin(axis=1)


def _without_chances(values: np.ndarray) -> Forecast:
    return Forecast(values, np.empty((len(values), 0)))


def from_columns(columns: np.ndarray, truth: ObservedOutcome) -> Forecast:
    """Read the chance of each class; the number; or a risk score and then the risks by time."""
    if isinstance(truth, Classes):
        # A second cohort's new classes all have the position after the tree's own.
        unseen = max(0, truth.label.max() + 1 - columns.shape[1])
        return Forecast(_cheapest(columns, truth.costs), np.pad(columns, ((0, 0), (0, unseen))))
    if isinstance(truth, CensoredClasses):
        risk = columns[:, -1:]
        return Forecast(_cheapest(np.hstack([1 - risk, risk]), truth.costs), risk)
    return Forecast(columns[:, 0], columns[:, 1:])


def _places(labels: Any, truth: Classes) -> np.ndarray:
    place = positions(labels, truth.classes)
    if (place < 0).any():
        raise ValueError(
            f"It predicts {listed(pd.unique(np.asarray(labels)[place < 0]).tolist())}, but the "
            f"classes are {listed(truth.classes, 20)}. Code them alike."
        )
    return place


def _from_chances(chances: np.ndarray, labels: Any, truth: Classes) -> Forecast:
    columns = np.zeros((len(chances), len(truth.classes)))
    columns[:, _places(labels, truth)] = chances
    return from_columns(columns, truth)


def _from_table(table: Any, truth: ObservedOutcome, n_rows: int) -> Forecast:
    """Read a column of probabilities for each class."""
    if not isinstance(truth, Classes | CensoredClasses):
        raise ValueError(f"Give one prediction for each row, not the shape {np.shape(table)}.")
    classes, frame = getattr(truth, "classes", (False, True)), pd.DataFrame(table)
    chances = np.column_stack([read_numbers(frame[k], f"column {k!r}", n_rows) for k in frame])
    if (chances < 0).any() or not np.allclose(chances.sum(axis=1), 1, atol=0.02):
        raise ValueError("Each row's probabilities must be 0 or more, and add up to 1.")
    if isinstance(truth, Classes) and not isinstance(frame.columns, pd.RangeIndex):
        return _from_chances(chances, frame.columns, truth)
    if chances.shape[1] != len(classes):
        raise ValueError(f"Give a column for each of {listed(classes, 20)}, in that order.")
    return from_columns(chances, truth)


def given_forecast(given: Any, truth: ObservedOutcome, n_rows: int) -> Forecast:
    """Read predictions: numbers, classes, probabilities, or for a risk points or ordered stages."""
    given = as_pandas(given)
    if np.ndim(given) == 2 and np.shape(given)[1] > 1:
        return _from_table(given, truth, n_rows)
    values = pd.Series(np.ravel(given)).infer_objects()
    check_length("the rival", len(values), n_rows)
    ordered = getattr(getattr(given, "dtype", None), "ordered", False)
    if ordered and truth.binary and not set(values) <= set(getattr(truth, "classes", ())):
        stage = pd.Series(given).cat.codes.replace(-1, np.nan)
        return _without_chances(read_numbers(stage, "The prediction", n_rows))
    if isinstance(truth, Classes):
        labels = values.dtype.kind not in "biuf" or set(values) <= set(truth.classes)
        if truth.positive is None or labels:
            return from_columns(np.eye(len(truth.classes))[_places(values, truth)], truth)
    risk = read_numbers(values, "The prediction", n_rows)
    if truth.binary is None or risk.min() < 0 or risk.max() > 1:
        return _without_chances(risk)
    if isinstance(truth, Classes):
        return from_columns(
            np.column_stack([1 - risk, risk][:: 1 if truth.positive else -1]), truth
        )
    return from_columns(np.column_stack([risk, risk]), truth)


def _censored_forecast(model: Any, X: Any, truth: Censored) -> Forecast:
    if hasattr(model, "predict_proba"):
        if getattr(model, "horizon", None) not in (None, truth.cohort.horizon):
            raise ValueError(f"Its horizon is {model.horizon:g}, not {truth.cohort.horizon:g}.")
        risk = np.asarray(model.predict_proba(X))[:, -1:]
        chosen = np.asarray(model.predict(X)) == model.classes_[-1]
        return Forecast(1 * chosen if isinstance(truth, CensoredClasses) else risk[:, 0], risk)
    score = np.asarray(model.predict(X), dtype=np.float64)
    if hasattr(model, "predict_cumulative_incidence"):
        risks = model.predict_cumulative_incidence(X, times=truth.times)
    elif hasattr(model, "predict_survival_function"):  # as in scikit-survival
        curves = model.predict_survival_function(X)
        steps = steps_taken(curves[0].x, truth.times)
        risks = 1 - np.array([np.append(1.0, curve(curve.x))[steps] for curve in curves])
    else:
        return _without_chances(score)
    return from_columns(np.column_stack([score, risks]), truth)


def model_forecast(model: Any, X: Any, truth: ObservedOutcome) -> Forecast:
    """Return what a fitted model predicts for each row of X."""
    model, X = unwrapped(model, X)
    if isinstance(truth, Censored):
        return _censored_forecast(model, X, truth)
    if isinstance(truth, Classes) and hasattr(model, "predict_proba"):
        forecast = _from_chances(np.asarray(model.predict_proba(X)), model.classes_, truth)
        return forecast._replace(prediction=_places(model.predict(X), truth))
    if isinstance(truth, Classes) and truth.binary and hasattr(model, "decision_function"):
        rising = _places(model.classes_, truth)[-1] == truth.positive
        return _without_chances(np.asarray(model.decision_function(X)) * (1 if rising else -1))
    predicted = model.predict(X)
    if isinstance(truth, Classes) and hasattr(model, "classes_"):
        return from_columns(np.eye(len(truth.classes))[_places(predicted, truth)], truth)
    return given_forecast(predicted, truth, len(predicted))
