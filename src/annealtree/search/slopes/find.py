"""From arrays to a fitted tree with slopes."""

from dataclasses import replace

import numpy as np

from annealtree.core.checks import is_auto
from annealtree.learners.teachers import StackedTeacher
from annealtree.learners.thread_pools import one_blas_thread
from annealtree.search import defaults
from annealtree.search.heuristics import prepare_searches
from annealtree.search.pairs.selection import with_pairs
from annealtree.search.request import Found, Request
from annealtree.search.run import Run
from annealtree.search.settings import AnnealSearch, Tuning
from annealtree.search.slopes.fitting import fit_tree, to_tree
from annealtree.search.slopes.likelihood import likelihood_of
from annealtree.search.slopes.menu import Table
from annealtree.search.slopes.search import best_models
from annealtree.search.slopes.terms import Rows
from annealtree.search.slopes.tuning import score_fold
from annealtree.search.steered.skeleton import training_set
from annealtree.search.teaching import can_pay, teach
from annealtree.search.tuning.selection import standard_error, z_score
from annealtree.search.tuning.tuner import Tuner
from annealtree.tasks.base import Task


def varies(task: Task) -> bool:
    """Say whether an outcome leaves a slope anything to explain."""
    return bool(task.scale) and bool(np.ptp(task.labels()[0][:, -1]) or task.family == "poisson")


def find_with_slopes(X: np.ndarray, categorical: np.ndarray, task: Task, request: Request) -> Found:
    """Do as `find_tree` does, for a request with slopes."""
    if request.max_terms is None:
        request = replace(request, max_terms=2 ** (request.max_depth or 0) - 1)
    assert request.max_terms is not None
    # Greedy growth gets the annealer's defaults, its teacher included.
    rows, resolved = training_set(X, categorical, task, replace(request, search=AnnealSearch()))
    prepare_searches(rows, resolved)
    request, most = replace(resolved, search=request.search), request.max_terms
    table, complexity = Table.of(X, rows.columns, request), request.complexity
    with Run(request.n_threads, request.time_limit, request.verbose) as run, one_blas_thread():
        run.recording, teacher, held_out = False, request.teacher, []
        if isinstance(complexity, Tuning) and len(X) >= 2 * rows.min_leaf:
            tuner = Tuner(X, rows, request, complexity, run)
            folds, held_out = list(tuner.folds()), tuner.held_out
        if is_auto(teacher):
            teacher = StackedTeacher() if held_out and can_pay(rows, run) else None
        teaching = teacher is not None and teach(teacher, X, rows, held_out, request, run)
        rows = teaching.final(rows) if teaching else rows
        request = replace(request, teacher=teacher, complexity=0.0 if held_out else complexity)
        if held_out:
            parts = []
            for k, fold in enumerate(folds):
                fold = fold._replace(rows=teaching.fold(k, fold.rows)) if teaching else fold
                sizes, _, loss = score_fold(fold, table, request, run, request.seed + k + 1)
                parts.append(loss[..., np.searchsorted(sizes[1:], np.arange(most + 1), "right")])
            losses = np.vstack(parts)
            row, best = np.unravel_index(losses.sum(axis=0).argmin(), losses.shape[1:])
            excess = losses[:, row] - losses[:, row, [best]]
            most = int((excess.mean(axis=0) <= standard_error(excess) / 2).argmax())
            most = max(most * (z_score(excess[:, 0]) > 2), request.min_leaves - 1)
            request = replace(request, shrinkage=float(defaults.shrinkages(request, rows)[row]))
        elif isinstance(complexity, Tuning):
            request, most = replace(request, complexity=0.0), request.min_leaves - 1
        rows, _ = with_pairs(rows, request, run)
        models = best_models(rows, table, replace(request, max_terms=most), run, request.seed, True)
        assert not isinstance(request.complexity, Tuning)
        real = likelihood_of(task)
        null = real.fit(np.ones((1, len(X)))).point.deviance.sum()
        price = request.complexity * null
        model = min(models, key=lambda model: model.cost + price * model.size)
        tree = to_tree(model.terms, rows, Rows(rows.columns, table.values), X, request)
        return fit_tree(tree, X, task, request, rows.taught)
