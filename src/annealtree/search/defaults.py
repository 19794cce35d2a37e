"""What "auto" means for the leaf size, shrinkage and robustness. Held-out results chose each."""

from dataclasses import replace

from annealtree.search.request import Request
from annealtree.search.settings import AnnealSearch, Tuning
from annealtree.tasks.base import Task

SHRINKAGES = (0, 2, 5, 12, 30, 80)  # in rows; tuning picks one


def auto_leaf(n_rows: int) -> int:
    """Return the fewest rows in a leaf of a tuned tree."""
    return max(1, round(n_rows**0.5 / 4))


def resolve(request: Request, task: Task) -> Request:
    """Fill in what is "auto". The shrinkage stays None where tuning is to choose it."""
    if isinstance(request.search, AnnealSearch) and isinstance(request.complexity, Tuning):
        request = replace(request, min_leaf=request.min_leaf or auto_leaf(len(task.stats)))
        if task.tunes_shrinkage:
            return request
    return replace(request, min_leaf=request.min_leaf or 1, shrinkage=request.shrinkage or 0.0)


def doubts_annealing(request: Request, task: Task) -> bool:
    """Say whether tuning keeps the greedy tree unless annealing clearly predicts better."""
    annealed = isinstance(request.search, AnnealSearch) and not request.robustness
    return annealed and task.prefers_greedy
