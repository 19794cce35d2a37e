"""What "auto" means for the leaf size, shrinkage and teacher. Held-out results chose each."""

from dataclasses import replace
from math import isqrt

import numpy as np

from annealtree.core.checks import is_auto
from annealtree.search.request import Request
from annealtree.search.settings import AnnealSearch, Tuning
from annealtree.search.small_leaves import NOISY_LEAF
from annealtree.search.training_set import TrainingSet

_SHRINKAGES = (0, 3, 10, 30, 100, 300)  # in rows; tuning picks one


def auto_leaf(n_rows: float) -> int:
    """Return the fewest rows in a leaf, where nothing is known of the noise."""
    return max(1, round(n_rows**0.5 / 4))


def resolve(request: Request, n_rows: int) -> Request:
    """Fill in what is "auto", except what tuning is to choose."""
    tuned = isinstance(request.complexity, Tuning)
    if isinstance(request.complexity, Tuning) and isinstance(request.search, AnnealSearch):
        if request.min_leaf or request.complexity.score != "honest":
            return replace(request, min_leaf=request.min_leaf or auto_leaf(n_rows))
        return replace(request, min_leaf=min(NOISY_LEAF, isqrt(n_rows)), allows_small_leaves=True)
    teacher = None if is_auto(request.teacher) else request.teacher
    shrinkage = request.shrinkage
    if shrinkage is None and not (tuned and teacher is not None):
        shrinkage = 0.0
    return replace(request, min_leaf=request.min_leaf or 1, shrinkage=shrinkage, teacher=teacher)


def shrinkages(request: Request, rows: TrainingSet) -> np.ndarray:
    """Return the shrinkages that tuning chooses from."""
    if request.shrinkage is not None or not rows.task.tunes_shrinkage:
        return np.array([request.shrinkage or 0.0])
    return np.array(_SHRINKAGES)
