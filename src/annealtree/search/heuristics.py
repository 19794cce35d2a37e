"""Run whichever heuristic search a request names."""

from typing import Any

import numpy as np

from annealtree.engine.problem import Problem
from annealtree.search.anneal import driver as anneal
from annealtree.search.exact import refine
from annealtree.search.published import driver as published
from annealtree.search.request import Request
from annealtree.search.robust import perturb
from annealtree.search.run import Run
from annealtree.search.settings import (
    AnnealSearch,
    GreedySearch,
    LocalSearch,
    ThesisSearch,
)

_EXACT_TUNING_EFFORT = 0.2


def best_trees(
    problem: Problem,
    run: Run,
    request: Request,
    seed: int,
    final: bool,
    share: float = 1.0,
    peer: Any = None,
) -> list[np.ndarray]:
    """Return a heuristic search's best few trees. `share` is its part of the annealer's effort."""
    settings, real = request.search, problem
    if request.robustness:
        problem = perturb(problem, request.robustness, seed)
    if isinstance(settings, GreedySearch):
        trees = published.greedy(problem, run)
    elif isinstance(settings, LocalSearch | ThesisSearch):
        if isinstance(settings, LocalSearch):
            trees = published.local(problem, run, seed, settings.n_starts)
        else:
            trees = published.thesis(problem, run, seed, settings, final, peer)
        trees = trees[: max(1, settings.n_starts // 10)]
    elif final and isinstance(settings, AnnealSearch) and refine.pays(problem, run.remaining):
        trees = [refine.anneal_and_refine(problem, run, seed)]
    elif isinstance(settings, AnnealSearch):
        trees = anneal.anneal(problem, run, seed, None if run.timed else share * settings.effort)
    else:
        trees = anneal.anneal(problem, run, seed, share * _EXACT_TUNING_EFFORT)
    return [anneal.repair(real, run, tree) for tree in trees] if request.robustness else trees
