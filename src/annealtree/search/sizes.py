"""The best tree of each size, with the held-out loss of trees of that size."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from annealtree.engine.nodes import one_leaf
from annealtree.engine.problem import rank_columns
from annealtree.engine.pruning import prune
from annealtree.search import defaults
from annealtree.search.heuristics import prepare_searches, search_rows
from annealtree.search.request import Found, Request
from annealtree.search.result import describe
from annealtree.search.run import Run
from annealtree.search.settings import Tuning
from annealtree.search.training_set import TrainingSet
from annealtree.search.tuning.curves import Fold, tree_losses
from annealtree.search.tuning.driver import Tuner
from annealtree.search.tuning.selection import standard_error
from annealtree.tasks.base import Task

_MAX_LEAVES = 32  # unless max_leaves asks for more
_FOLD_EFFORT = 0.08
_TUNING_SHARE = 0.3  # of the time limit


class Sized(NamedTuple):
    """A tree, and the cross-validated loss of its size as a share of that of one leaf."""

    found: Found
    loss: float
    error: float


def _search(rows: TrainingSet, request: Request, run: Run, final: bool) -> np.ndarray:
    assert not isinstance(request.complexity, Tuning)
    if request.max_leaves == 1 or rows.task.scale == 0:
        return one_leaf(rows.columns)
    effort = 1.0 if final else _FOLD_EFFORT
    nodes = search_rows(rows, request, request.complexity, run, request.seed, final, effort)[0]
    return prune(rows.problem(request, 0.0), nodes)


def _validate(
    folds: list[Fold], request: Request, score: str, run: Run
) -> tuple[np.ndarray, float]:
    """Return each block's held-out loss at the request's size, and the shrinkage that suits it."""
    shrinkages, losses = defaults.shrinkages(request, folds[0].rows), []
    for k, fold in enumerate(folds):
        with run.share(0.5 / (len(folds) - k)):
            losses.append(
                tree_losses(_search(fold.rows, request, run, False), fold, shrinkages, score)
            )
    if request.max_leaves == 1:
        return np.vstack(losses)[:, 0], shrinkages[0]
    best = np.vstack(losses).sum(axis=0).argmin()
    return np.vstack(losses)[:, best], shrinkages[best]


def find_sizes(X: np.ndarray, categorical: np.ndarray, task: Task, request: Request) -> list[Sized]:
    """Search at every number of leaves. The folds, and any teacher, serve all sizes."""
    tuning, complexity = Tuning(), 0.0
    if isinstance(request.complexity, Tuning):
        tuning = request.complexity
    else:
        complexity = request.complexity
    request = defaults.resolve(request, len(X))
    columns = rank_columns(X, categorical, request.min_category_size)
    rows = TrainingSet(columns, task, request.min_leaf or 1)
    feasible = min(2 ** (request.max_depth or 0), max(1, len(X) // rows.min_leaf))
    request = replace(request, max_leaves=min(request.max_leaves or _MAX_LEAVES, feasible))
    assert request.max_leaves is not None
    prepare_searches(rows, request)
    sizes: list[Sized] = []
    with Run(request.n_threads, request.time_limit, request.verbose) as run:
        run.recording = False
        with run.share(_TUNING_SHARE):
            tuner = Tuner(X, rows, request, tuning, run)
            trial = tuner.validate()
        rows, folds = tuner.rows, tuner.folds if trial is None else trial.folds
        for n_leaves in range(1, request.max_leaves + 1):
            if sizes and run.stopped:
                break
            sized = replace(
                request, max_leaves=n_leaves, complexity=complexity, teacher=tuner.teacher
            )
            with run.share(1 / (request.max_leaves + 1 - n_leaves)):
                loss, shrinkage = _validate(folds, sized, tuning.score, run)
                nodes = _search(rows, sized, run, True)
            if not sizes:
                baseline = loss
            elif len(nodes) <= sizes[-1].found.tree.n_nodes:
                continue  # no further split gains anything
            unit = baseline.mean() or 1.0
            ratio = loss.mean() / unit if baseline.any() else 1.0
            found = describe(
                nodes, columns, X, task, replace(sized, shrinkage=shrinkage), None, rows.taught
            )
            sizes.append(Sized(found, ratio, float(standard_error(loss - ratio * baseline) / unit)))
    return sizes
