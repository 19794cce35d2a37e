"""Search the folds of the training rows, and choose the complexity by batch pruning."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from annealtree.engine.problem import Problem, take_rows
from annealtree.search import defaults
from annealtree.search.anneal import driver as anneal
from annealtree.search.heuristics import best_trees
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.settings import (
    Tuning,
)
from annealtree.search.tuning.curves import (
    average,
    choose,
    clearly_better,
    held_out_rows,
    make_fold,
    pruning_curve,
)
from annealtree.tasks.base import Task, make_problem

_MIN_TUNING_ROWS, _MAX_TUNING_ROWS = 1000, 50_000
_TUNING_CELLS_PER_SECOND = 2e6  # rows x columns x depth
_GUESS = 5.0  # about what a split gains on noise, in rows' losses


def tune(
    problem: Problem, task: Task, run: Run, request: Request, tuning: Tuning
) -> tuple[Request, bool]:
    """Return the request with a complexity and a shrinkage, and whether greedy did as well."""
    columns, n_rows = problem.columns, len(task.stats)
    if n_rows < 2 * problem.min_leaf or problem.max_depth == 0:
        return replace(request, complexity=0.0, shrinkage=request.shrinkage or 0.0), False
    # Under a time limit, the folds get no more rows than they can grow and prune their trees on.
    affordable = run.remaining * _TUNING_CELLS_PER_SECOND / (len(columns.codes) + 20)
    n_used = int(min(_MAX_TUNING_ROWS, max(_MIN_TUNING_ROWS, affordable / problem.max_depth)))
    if n_rows > n_used and tuning.holdout is None:
        rows = np.sort(np.random.default_rng(request.seed).choice(n_rows, n_used, replace=False))
        columns, task = take_rows(columns, rows), task.take(rows)
    shrinkages = np.array(defaults.SHRINKAGES if request.shrinkage is None else [request.shrinkage])
    masks, cautious = (
        held_out_rows(task, tuning, request.seed),
        defaults.doubts_annealing(request, task),
    )
    curves, greedy_curves = [], []
    for k, held in enumerate(masks):
        fold = make_fold(columns, task, held)
        # A leaf keeps its share of the rows, so that the folds' trees can have the final shape.
        min_leaf = max(1, problem.min_leaf * len(fold.task.stats) // n_rows)
        part = make_problem(
            fold.columns, fold.task, problem.max_depth, min_leaf, 0.0, request.max_leaves
        )
        score = partial(pruning_curve, fold=fold, shrinkages=shrinkages, score=tuning.score)
        with run.share(1 / (len(masks) - k)):
            greedy = anneal.first_tree(part, run, request.seed) if cautious else None
            with run.share(0.8):
                trees = best_trees(part, run, request, request.seed + k + 1, False, 1 / len(masks))
                starved = run.stopped and len(trees[0]) == 1
            if not starved:
                curves.append(
                    average([score(t) for t in trees if t is trees[0] or not run.stopped])
                )
                greedy_curves += [] if greedy is None else [score(greedy)]
    if not curves:
        warnings.warn(
            "time_limit left no time to tune the complexity, so a cautious guess was used. "
            "Raise the limit, or give the complexity as a number.",
            stacklevel=5,
        )
        return replace(
            request, complexity=_GUESS / n_rows, shrinkage=request.shrinkage or 0.0
        ), False
    choice, doubted = choose(curves, shrinkages, tuning.score), False
    if cautious:
        plain = choose(greedy_curves, shrinkages, tuning.score)
        if not clearly_better(choice, plain):
            choice, doubted = plain, True
    complexity = choice.complexity
    if complexity < 1:
        # What a useless split gains falls in proportion to the rows.
        complexity *= len(task.stats) / n_rows
    return replace(request, complexity=complexity, shrinkage=choice.shrinkage), doubted
