"""Run whichever heuristic search a request names."""

from typing import Any

import numpy as np

from annealtree.engine.problem import Problem
from annealtree.engine.pruning import prepare_scoring
from annealtree.search.anneal.annealer import anneal
from annealtree.search.anneal.runner import ALL_TREES, TreeSpace, prepare_anneal
from annealtree.search.baselines import multistart
from annealtree.search.exact import refine
from annealtree.search.pairs.margin import prefer_plain
from annealtree.search.request import Request
from annealtree.search.robust import perturb
from annealtree.search.run import Run
from annealtree.search.settings import (
    AnnealSearch,
    ExactSearch,
    GreedySearch,
    LocalSearch,
    ThesisSearch,
    Tuning,
)
from annealtree.search.small_leaves import without_doubtful_leaves
from annealtree.search.steered.space import space_of
from annealtree.search.training_set import TrainingSet

_EXACT_TUNING_EFFORT = 0.2
_TAUGHT_EFFORT = 0.2  # smooth labels have fewer local optima
_PAIRED_TREES = 2  # of a fold's best trees, since each must have its pairs checked


def prepare_searches(rows: TrainingSet, request: Request) -> None:
    """Load or compile what the request needs, before its clock starts."""
    problem = rows.problem(request, 0.0)
    if isinstance(request.search, GreedySearch | LocalSearch | ThesisSearch):
        multistart.prepare_baselines(problem)
    tunes_exact = isinstance(request.search, ExactSearch) and isinstance(request.complexity, Tuning)
    repairs = request.robustness or request.teacher is not None or request.pairable
    if isinstance(request.search, AnnealSearch) or tunes_exact or repairs:
        space_of(rows).prepare(problem)
    if request.pairable and rows.steering is not None:  # their guide trees are unconstrained
        prepare_anneal(problem)
    prepare_scoring(problem)


def search_rows(
    rows: TrainingSet,
    request: Request,
    complexity: float,
    run: Run,
    seed: int,
    final: bool,
    share: float = 1.0,
    peer: Any = None,
) -> list[np.ndarray]:
    """Return a heuristic search's best few trees. `share` is its part of the annealer's effort.

    The search may see a teacher's rows or perturbed ones, but its trees fit the real rows' limits.
    """
    real, space = rows.problem(request, complexity), space_of(rows)
    problem = searched = rows.searched_problem(request, complexity)
    if request.robustness:
        problem = perturb(problem, request.robustness, seed)
    if rows.taught is not None:
        share *= _TAUGHT_EFFORT
    trees = _best_trees(problem, run, request, seed, final, share, peer, space)
    if rows.pairs:
        trees = trees[: 1 if final or run.stopped else _PAIRED_TREES]
        if request.robustness:
            trees = [space.repair(searched, run, tree) for tree in trees]
        trees = [prefer_plain(rows, searched, run, tree, space) for tree in trees]
    # A search that was cut short, or saw only a sample, may leave a fixed split short of rows.
    if request.robustness or rows.taught is not None or rows.steering is not None:
        trees = [space.repair(real, run, tree) for tree in trees]
    return [without_doubtful_leaves(rows, tree) for tree in trees]


def _best_trees(
    problem: Problem,
    run: Run,
    request: Request,
    seed: int,
    final: bool,
    share: float,
    peer: Any,
    space: TreeSpace,
) -> list[np.ndarray]:
    settings = request.search
    if isinstance(settings, GreedySearch):
        trees = multistart.greedy(problem, run)
    elif isinstance(settings, LocalSearch | ThesisSearch):
        if isinstance(settings, LocalSearch):
            trees = multistart.local(problem, run, seed, settings.n_starts)
        else:
            trees = multistart.thesis(problem, run, seed, settings, final, peer)
        trees = trees[: max(1, settings.n_starts // 10)]
    elif (
        final
        and run.timed
        and space is ALL_TREES
        and isinstance(settings, AnnealSearch)
        and refine.pays(problem, run.remaining)
    ):
        trees = [refine.anneal_and_refine(problem, run, seed)]
    elif isinstance(settings, AnnealSearch):
        effort = None if run.timed else share * settings.effort
        trees = anneal(problem, run, seed, effort, space=space)
    else:
        trees = anneal(problem, run, seed, share * _EXACT_TUNING_EFFORT)
    return trees
