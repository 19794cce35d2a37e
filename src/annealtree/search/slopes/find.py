"""From arrays to a fitted tree with slopes, or to one of each size."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from annealtree.core.cautions import warn
from annealtree.learners.thread_pools import one_blas_thread
from annealtree.search.heuristics import prepare_searches
from annealtree.search.pairs.selection import with_pairs
from annealtree.search.request import Found, Request, Sized
from annealtree.search.run import Run
from annealtree.search.settings import AnnealSearch, Tuning
from annealtree.search.slopes.fitting import fit_tree, to_tree
from annealtree.search.slopes.likelihood import likelihood_of
from annealtree.search.slopes.menu import Table
from annealtree.search.slopes.search import best_models, cheapest
from annealtree.search.slopes.space import Space
from annealtree.search.slopes.tuning import SlopeTuner
from annealtree.search.steered.skeleton import training_set
from annealtree.search.training_set import TrainingSet
from annealtree.search.tuning.curves import blocks_of
from annealtree.search.tuning.selection import ONE_LEAF, standard_error
from annealtree.search.tuning.tuner import tune_and_teach
from annealtree.tasks.base import Task

_MAX_ROWS = 30_000  # that choose the terms. All rows fit their numbers.
_SMALL_LEAF = 100  # rows. A larger least leaf would hold a sample back too much.
_TUNING_SHARE = 0.6  # of the time limit


def varies(task: Task) -> bool:
    """Say whether an outcome leaves a slope anything to explain."""
    differ = task.family == "poisson" or np.ptp(task.labels()[0][:, -1]) > 0
    return bool(task.scale and differ and len(task.stats) > 2)


def _price(complexity: float, task: Task) -> float:
    """Restate a complexity as deviance. As in a plain tree, no term can pay one of 1 or more."""
    return complexity * likelihood_of(task).unit if complexity < ONE_LEAF else 1e100


@contextmanager
def _searching(
    X: np.ndarray, categorical: np.ndarray, task: Task, request: Request
) -> Iterator[tuple[np.ndarray, TrainingSet, Table, Request, Run]]:
    """Yield the rows that choose the terms, as values and ranked, with the resolved request."""
    if len(X) > _MAX_ROWS and request.min_leaves == 1 and (request.min_leaf or 1) <= _SMALL_LEAF:
        drawn = np.sort(np.random.default_rng(request.seed).permutation(len(X))[:_MAX_ROWS])
        groups = None if request.groups is None else request.groups[drawn]
        X, task, request = X[drawn], task.take(drawn), replace(request, groups=groups)
    # Greedy growth gets the annealer's defaults, the teacher included.
    rows, resolved = training_set(X, categorical, task, replace(request, search=AnnealSearch()))
    prepare_searches(rows, resolved)
    request = replace(resolved, search=request.search)
    with Run(request.n_threads, request.time_limit, request.verbose) as run, one_blas_thread():
        run.recording = False
        yield X, rows, Table(X, rows.columns, request), request, run


def find_with_slopes(X: np.ndarray, categorical: np.ndarray, task: Task, request: Request) -> Found:
    """Do as `find_tree` does, for a request with slopes."""
    with _searching(X, categorical, task, request) as (sample, rows, table, request, run):
        with run.share(_TUNING_SHARE):
            tuner = partial(SlopeTuner, table=table)
            rows, request = tune_and_teach(sample, rows, request, run, tuner)
        assert not isinstance(request.complexity, Tuning)
        space = Space(with_pairs(rows, request, run)[0], table, request)
        price = _price(request.complexity, rows.task)
        models = best_models(space, run, request.seed, price, final=True)
        tree = to_tree(models[cheapest(models, price)].terms, space, sample)
        return fit_tree(tree, X, task, request, run, rows.taught)


def sizes_with_slopes(
    X: np.ndarray, categorical: np.ndarray, task: Task, request: Request
) -> list[Sized]:
    """Do as `find_sizes` does, by the number of terms."""
    given = request.complexity
    tuning, complexity = (given, 0.0) if isinstance(given, Tuning) else (Tuning(), given)
    with _searching(X, categorical, task, request) as (sample, rows, table, request, run):
        with run.share(_TUNING_SHARE):
            tuner = SlopeTuner(sample, rows, request, tuning, run, table)
            with run.share(0.5):
                tuner.validate()
            paths = tuner.paths(0.0)
        if not paths:
            raise ValueError("time_limit left no time to cross-validate any size. Raise it.")
        rows, shrinkages = tuner.rows, paths[0].shrinkages
        space = Space(with_pairs(rows, request, run)[0], table, request)
        models = best_models(space, run, request.seed, final=True)
        models = models[: cheapest(models, _price(complexity, rows.task)) + 1]
        if run.stopped:
            warn("time_limit ran out before every size was searched in full. Raise it for more.")
        request = replace(
            request, complexity=complexity, teacher=tuner.teacher, min_leaf=rows.min_leaf
        )
        blocks = blocks_of(tuner.sample.task, [path.fold for path in paths])
        sizes: dict[int, Sized] = {}
        one = blocks.levelled(tuner.one_leaf(paths))
        for model in models:
            losses = blocks.levelled(np.vstack([path.within(model.size) for path in paths]))
            best = losses.sum(axis=0).argmin()
            loss = losses[:, best] if model.size else one
            sized = replace(request, shrinkage=float(shrinkages[best]))
            found = fit_tree(to_tree(model.terms, space, sample), X, task, sized, None, rows.taught)
            ratio = loss.mean() / one.mean()
            error = standard_error(loss - ratio * one) / one.mean()
            sizes.setdefault(found.n_terms, Sized(found, float(ratio), float(error)))
    return [sizes[size] for size in sorted(sizes)]
