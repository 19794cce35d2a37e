"""Teachers: stronger models, whose predictions are labels with less noise for a tree to fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier

from annealtree.learners.fitting import fit_copy, require_method
from annealtree.learners.ridge import curves, ridge_path
from annealtree.tasks.base import Task


class StackedTeacher(BaseEstimator):
    """The built-in teacher: a blend of forests, boosting and ridge models. See `stack`."""


def teacher_name(teacher: Any) -> str:
    """Return the words by which a tree's text names its teacher."""
    if isinstance(teacher, StackedTeacher):
        return "built-in ensemble"
    return type(teacher).__name__


def check_teacher(teacher: Any, task: Task) -> None:
    """Raise a ValueError unless this estimator can teach the task."""
    if isinstance(teacher, StackedTeacher):
        return
    if task.family == "multinomial":
        require_method(teacher, "teacher", "'auto', None or a classifier", "predict_proba")
        return
    require_method(teacher, "teacher", "'auto', None or an estimator", "predict")
    if hasattr(teacher, "__sklearn_tags__") and is_classifier(teacher):
        raise ValueError(f"teacher is a classifier, but y holds no classes: {teacher!r}.")


def _predictions(
    teacher: Any, X: np.ndarray, task: Task, rows: np.ndarray, seed: int, groups: np.ndarray | None
) -> np.ndarray:
    """Fit a user's estimator on some real rows, and return its predictions as a matrix."""
    assert task.outcome is not None
    y, given = task.outcome[rows], (task.weight[rows], seed % 2**32)
    groups = None if groups is None else groups[rows]
    if task.family != "multinomial":
        outputs = y.T if y.ndim == 2 else [y]
        models = [fit_copy(teacher, X[rows], output, *given, groups) for output in outputs]
        return np.column_stack([model.predict(X) for model in models]).astype(np.float64)
    chances = np.zeros((len(X), task.stats.shape[1]))
    present, y = np.unique(y, return_inverse=True)  # a fold may lack a rare class
    one_class = len(present) == 1
    chances[:, present] = (
        1 if one_class else fit_copy(teacher, X[rows], y, *given, groups).predict_proba(X)
    )
    return chances


def _hazard_ratios(risk: np.ndarray, task: Task, rows: np.ndarray) -> np.ndarray:
    """Calibrate risk scores, which may be on any scale."""
    labels, exposure = (part[rows] for part in task.labels())
    basis = curves(risk[:, 0], rows).T
    return ridge_path(basis, rows, labels, exposure, "poisson", (5.0,), lambda: False)[0]


def users_labels(
    teacher: Any,
    X: np.ndarray,
    task: Task,
    training: Sequence[np.ndarray],
    seed: int,
    groups: np.ndarray | None,
) -> list[np.ndarray]:
    """Fit a user's estimator on each set of real rows, and return its labels for all rows of X."""
    assert task.outcome is not None
    labels = []
    for rows in training:
        try:
            with config_context(enable_metadata_routing=False):  # fit_copy passes weights by name
                predicted = _predictions(teacher, X, task, rows, seed, groups)
        except (TypeError, ValueError) as error:
            raise ValueError(f"teacher could not be fitted to this outcome: {error}") from error
        if not np.isfinite(predicted).all():
            raise ValueError(f"teacher predicts NaN or infinity. Use another than {teacher!r}.")
        censored = task.outcome.dtype.names is not None
        labels.append(
            _hazard_ratios(predicted, task, rows) if censored else task.labels_of(predicted)
        )
    return labels
