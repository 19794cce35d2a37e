"""From arrays to a fitted tree: rank the columns, tune, search, and describe the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from annealtree.engine.nodes import one_leaf
from annealtree.engine.problem import Problem, rank_columns
from annealtree.engine.pruning import prepare_scoring, prune
from annealtree.search import defaults
from annealtree.search.anneal import driver as anneal
from annealtree.search.exact.caveats import POOLED, ROUNDING, pools_levels
from annealtree.search.heuristics import best_trees
from annealtree.search.published import driver as published
from annealtree.search.request import Found, Proof, Request
from annealtree.search.result import describe
from annealtree.search.run import Run
from annealtree.search.settings import (
    AnnealSearch,
    ExactSearch,
    GreedySearch,
    LocalSearch,
    ThesisSearch,
    Tuning,
)
from annealtree.search.tuning.driver import tune
from annealtree.tasks.base import Task, make_problem

_TUNING_SHARE = 0.5  # of the time limit


def _prepare(problem: Problem, request: Request) -> None:
    """Load or compile what the request needs, before its clock starts."""
    if isinstance(request.search, GreedySearch | LocalSearch | ThesisSearch):
        published.prepare_published(problem)
    tunes_exact = isinstance(request.search, ExactSearch) and isinstance(request.complexity, Tuning)
    if isinstance(request.search, AnnealSearch) or tunes_exact or request.robustness:
        anneal.prepare_anneal(problem)
    prepare_scoring(problem)


def _prove(
    problem: Problem, task: Task, run: Run, request: Request, X: np.ndarray
) -> dict[str, Any]:
    """Return the fields of a `Proof` that claims no more than was searched."""
    from annealtree.search.exact.driver import prove

    assert isinstance(request.search, ExactSearch)
    proof = prove(problem, request.search, run, request.seed)
    scope = ""
    if pools_levels(X, problem.columns):
        scope = f"The exact search tried only {POOLED}; min_category_size=1 tries all."
    elif task.scale == 0 and task.weight.min() < 1e-9 * task.weight.max():
        scope = ROUNDING  # one leaf looks perfect, but the light rows may be lost in the sums
    if scope:
        proof = Proof(proof.nodes, 0.0, False, f"{proof.scope} {scope}".strip())
    return proof._asdict()


def find_tree(X: np.ndarray, categorical: np.ndarray, task: Task, request: Request) -> Found:
    """Find the best tree that the request allows. The caller has checked every input."""
    if request.objective is not None:
        from annealtree.search.nonadditive.driver import find_nonadditive

        return find_nonadditive(X, categorical, task, request)
    exact = isinstance(request.search, ExactSearch)
    if exact and request.robustness:
        raise ValueError("search='exact' proves the plain loss. Leave robustness at 'auto' or 0.")
    request = defaults.resolve(request, task)
    columns = rank_columns(X, categorical, request.min_category_size)
    depth, min_leaf = -1 if request.max_depth is None else request.max_depth, request.min_leaf or 1
    problem = make_problem(columns, task, depth, min_leaf, 0.0, request.max_leaves)
    _prepare(problem, request)
    peer = getattr(request.search, "peer", None)
    if peer is not None:
        peer = published.import_peer(peer, X, problem)
    with Run(request.n_threads, request.time_limit, request.verbose) as run:
        doubted = False
        if isinstance(request.complexity, Tuning):
            run.recording = False
            with run.share(_TUNING_SHARE):
                request, doubted = tune(problem, task, run, request, request.complexity)
            run.recording = True
        assert not isinstance(request.complexity, Tuning)
        problem = make_problem(
            columns, task, depth, min_leaf, request.complexity, request.max_leaves
        )
        claims: dict[str, Any] = {}
        if exact:
            claims = _prove(problem, task, run, request, X)
            nodes = claims.pop("nodes")
        elif request.complexity >= 1 or task.scale == 0:
            nodes = one_leaf(columns)
        else:
            greedy = anneal.first_tree(problem, run, request.seed) if doubted else None
            nodes = best_trees(problem, run, request, request.seed, True, peer=peer)[0]
            # A better objective from fewer splits is no overfitting, whatever the folds said.
            if greedy is not None and len(greedy) <= len(nodes):
                nodes = greedy
                run.history.clear()
        if request.robustness:
            run.history.clear()  # it is that of the perturbed copies
        # Siblings that gain nothing, such as two leaves with one prescription, are merged.
        nodes = prune(problem._replace(penalty=0.0), nodes)
        return replace(describe(nodes, columns, X, task, request, run), **claims)
