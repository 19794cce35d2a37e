"""The best tree of each size, with the held-out loss of trees of that size."""

from dataclasses import replace

import numpy as np

from annealtree.core.cautions import warn
from annealtree.engine.nodes import one_leaf
from annealtree.search import defaults
from annealtree.search.heuristics import prepare_searches, search_rows
from annealtree.search.pairs.selection import with_pairs
from annealtree.search.request import Request, Sized
from annealtree.search.result import describe, describe_rows
from annealtree.search.run import Run
from annealtree.search.settings import Tuning
from annealtree.search.slopes.find import sizes_with_slopes, varies
from annealtree.search.steered.skeleton import training_set
from annealtree.search.steered.space import space_of
from annealtree.search.training_set import TrainingSet
from annealtree.search.tuning.curves import Fold, blocks_of, tree_losses
from annealtree.search.tuning.selection import standard_error
from annealtree.search.tuning.tuner import Tuner
from annealtree.tasks.base import Task

_MAX_LEAVES = 32  # unless max_leaves asks for more
_FOLD_EFFORT = 0.08
_TUNING_SHARE = 0.3  # of the time limit


def _search(rows: TrainingSet, request: Request, run: Run, final: bool) -> np.ndarray:
    assert not isinstance(request.complexity, Tuning)
    effort = 1.0 if final else _FOLD_EFFORT
    nodes = search_rows(rows, request, request.complexity, run, request.seed, final, effort)[0]
    return space_of(rows).prune(rows.problem(request, 0.0), nodes)


def _validate(folds: list[Fold], request: Request, run: Run) -> tuple[np.ndarray, float]:
    """Return each block's held-out loss at the request's size, and the shrinkage that suits it."""
    shrinkages = defaults.shrinkages(request, folds[0].rows)
    trees = [_search(fold.rows, request, run, False) for fold in folds]
    losses = np.vstack(
        [tree_losses(*pair, shrinkages, "honest") for pair in zip(trees, folds, strict=True)]
    )
    best = losses.sum(axis=0).argmin()
    return losses[:, best], float(shrinkages[best])


def find_sizes(X: np.ndarray, categorical: np.ndarray, task: Task, request: Request) -> list[Sized]:
    """Search at every number of leaves. The folds, and any teacher, serve all sizes."""
    if request.slopes and varies(task):
        return sizes_with_slopes(X, categorical, task, request)
    tuning, complexity = Tuning(), 0.0
    if isinstance(request.complexity, Tuning):
        tuning = request.complexity
    else:
        complexity = request.complexity
    rows, request = training_set(X, categorical, task, request)
    columns, smallest = rows.columns, request.min_leaves
    feasible = min(2 ** (request.max_depth or 0), max(1, len(X) // rows.min_leaf))
    most = request.max_leaves or max(_MAX_LEAVES, smallest)
    request = replace(request, max_leaves=min(most, feasible))
    assert request.max_leaves is not None
    prepare_searches(rows, request)
    with Run(request.n_threads, request.time_limit, request.verbose) as run:
        # Slivers of a time limit would leave every size half searched, so it only cuts the path.
        run.recording = run.timed = False
        with run.share(_TUNING_SHARE):
            tuner = Tuner(X, rows, request, tuning, run)
            tuner.validate()
            folds = list(tuner.folds())
        rows, _ = with_pairs(tuner.rows, request, run)
        blocks = blocks_of(tuner.sample.task, folds)
        one, largest = blocks.levelled(blocks.one_leaf), request.max_leaves
        request = replace(request, complexity=complexity, min_leaf=rows.min_leaf)
        sizes = [Sized(describe(one_leaf(columns), columns, X, task, request), 1.0, 0.0)]
        sizes = sizes if smallest == 1 else []
        for n_leaves in range(max(2, smallest), (largest if task.scale else smallest) + 1):
            sized = replace(request, max_leaves=n_leaves)
            loss, shrinkage = _validate(folds, sized, run)
            nodes = _search(rows, sized, run, True)
            if run.stopped and sizes:
                warn(
                    f"time_limit ran out before the tree of {n_leaves} leaves. Raise it for more.",
                )
                break
            run.advance((1 - _TUNING_SHARE) / largest)
            if len(nodes) == 2 * n_leaves - 1:  # otherwise the last split gains nothing
                sized = replace(sized, shrinkage=shrinkage, teacher=tuner.teacher)
                found = describe_rows(nodes, rows, X, sized)
                unit = one.mean() or 1.0
                ratio = loss.mean() / unit
                error = standard_error(blocks.levelled(loss) - ratio * one) / unit
                sizes.append(Sized(found, float(ratio), float(error)))
    return sizes
