"""Run whichever heuristic search a request names."""

from dataclasses import replace
from typing import Any

import numpy as np

from annealtree.engine.nodes import FEATURE
from annealtree.engine.problem import Columns, Problem
from annealtree.engine.pruning import prepare_scoring
from annealtree.learners.extra_trees import prepare_extra_trees
from annealtree.search.anneal.annealer import anneal
from annealtree.search.anneal.runner import ALL_TREES, prepare_anneal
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
_MARGIN = 0.25  # of a split's price: two trees whose costs are this close predict about as well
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
    if request.teacher is not None:
        prepare_extra_trees()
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
    trees = _best_trees(problem, run, request, seed, final, share, peer, rows)
    if rows.pairs:
        trees = trees[: 1 if final or run.stopped else _PAIRED_TREES]
        if request.robustness:
            trees = [space.repair(searched, run, tree) for tree in trees]
        trees = [prefer_plain(rows, searched, run, tree, space) for tree in trees]
    # A search that was cut short, or saw only a sample, may leave a fixed split short of rows.
    if request.robustness or rows.taught is not None or rows.steering is not None:
        trees = [space.repair(real, run, tree) for tree in trees]
    trees = [without_doubtful_leaves(rows, tree) for tree in trees]
    if not rows.pairs or request.max_terms is None:
        return trees
    # A split on a pair counts twice. If the best tree is then too large, a tree of fewer leaves
    # competes with one that has no pair.
    n_columns = len(rows.columns.codes) - len(rows.pairs)
    sizes = [len(tree) // 2 + np.count_nonzero(tree[:, FEATURE] >= n_columns) for tree in trees]
    if sizes[0] <= request.max_terms:
        return [tree for tree, size in zip(trees, sizes, strict=True) if size <= request.max_terms]
    fewer = replace(request, max_leaves=len(trees[0]) // 2)
    tries = [(_without_pairs(rows), request), (rows, fewer)][: 1 + (len(trees[0]) > 3)]
    trees = [search_rows(*given, complexity, run, seed, False, share)[0] for given in tries]
    return [min(trees, key=lambda tree: space.cost(searched, tree))]


def _without_pairs(rows: TrainingSet) -> TrainingSet:
    def plain(columns: Columns) -> Columns:
        return Columns(*(field[: -len(rows.pairs)] for field in columns))

    taught = rows.taught and rows.taught._replace(columns=plain(rows.taught.columns))
    return replace(rows, columns=plain(rows.columns), taught=taught, pairs=())


def _best_trees(
    problem: Problem,
    run: Run,
    request: Request,
    seed: int,
    final: bool,
    share: float,
    peer: Any,
    rows: TrainingSet,
) -> list[np.ndarray]:
    settings, space = request.search, space_of(rows)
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
        # With starts, the annealer would not fall back on a sample when time is short.
        effort, starts = (None, ()) if run.timed else (share * settings.effort, rows.starts)
        # Folds or a teacher show that the aim is to predict, and not the least objective.
        margin = _MARGIN * problem.penalty if starts or rows.taught is not None else 0.0
        trees = anneal(problem, run, seed, effort, starts, space=space, margin=margin)
    else:
        trees = anneal(problem, run, seed, share * _EXACT_TUNING_EFFORT)
    return trees
