"""What "auto" means for the leaf size, shrinkage and teacher. Held-out results chose each."""

from dataclasses import replace

import numpy as np

from annealtree.core.checks import is_auto
from annealtree.search.request import Request
from annealtree.search.settings import AnnealSearch, Tuning
from annealtree.search.training_set import TrainingSet

# In rows; tuning picks one. A teacher's estimate deserves more trust than a parent's.
_TOWARD_PARENT = (0, 2, 5, 12, 30, 80)
_TOWARD_TEACHER = (0, 10, 30, 100, 300, 1000)


def auto_leaf(n_rows: int) -> int:
    """Return the fewest rows in a leaf of a tuned tree."""
    return max(1, round(n_rows**0.5 / 4))


def resolve(request: Request, n_rows: int) -> Request:
    """Fill in what is "auto", except what tuning is to choose."""
    tuned = isinstance(request.complexity, Tuning)
    if tuned and isinstance(request.search, AnnealSearch):
        return replace(request, min_leaf=request.min_leaf or auto_leaf(n_rows))
    teacher = None if is_auto(request.teacher) else request.teacher
    shrinkage = request.shrinkage
    if shrinkage is None and not (tuned and teacher is not None):
        shrinkage = 0.0
    return replace(request, min_leaf=request.min_leaf or 1, shrinkage=shrinkage, teacher=teacher)


def shrinkages(request: Request, rows: TrainingSet) -> np.ndarray:
    """Return the shrinkages that tuning chooses from."""
    if request.shrinkage is not None or not rows.task.tunes_shrinkage:
        return np.array([request.shrinkage or 0.0])
    return np.array(_TOWARD_PARENT if rows.taught is None else _TOWARD_TEACHER)
