"""From arrays to a fitted tree: rank the columns, tune, search, and describe the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from annealtree.core.tree import Tree
from annealtree.engine.nodes import one_leaf
from annealtree.engine.problem import Problem
from annealtree.search.baselines import multistart
from annealtree.search.exact.caveats import POOLED, ROUNDING
from annealtree.search.heuristics import prepare_searches, search_rows
from annealtree.search.pairs.selection import with_pairs
from annealtree.search.request import Found, Proof, Request
from annealtree.search.result import describe_rows
from annealtree.search.run import Run
from annealtree.search.settings import (
    ExactSearch,
    Tuning,
)
from annealtree.search.slopes.find import find_with_slopes, varies
from annealtree.search.slopes.fitting import fit_tree
from annealtree.search.steered.skeleton import training_set
from annealtree.search.steered.space import space_of
from annealtree.search.support import check_support
from annealtree.search.tuning.tuner import tune_and_teach
from annealtree.tasks.base import Task

_TUNING_SHARE = 0.5  # of the time limit


def _prove(problem: Problem, task: Task, run: Run, request: Request) -> dict[str, Any]:
    """Return the fields of a `Proof` that claims no more than was searched."""
    from annealtree.search.exact.search import prove

    assert isinstance(request.search, ExactSearch)
    proof = prove(problem, request.search, run, request.seed)
    scope = ""
    if request.pooled:
        scope = f"The exact search tried only {POOLED}; min_category_size=1 tries all."
    elif task.scale == 0 and task.weight.min() < 1e-9 * task.weight.max():
        scope = ROUNDING  # one leaf looks perfect, but the light rows may be lost in the sums
    if scope:
        proof = Proof(proof.nodes, 0.0, False, f"{proof.scope} {scope}".strip())
    return proof._asdict()


def _estimate_leaves(tree: Tree, X: np.ndarray, task: Task, request: Request) -> Found:
    """Describe a tree whose splits are given. Nothing is searched, so it has no history."""
    found = fit_tree(tree, X, task, request)
    if np.isinf(found.estimates).all(axis=1).any():
        raise ValueError(
            "A leaf has no treatment that as many of its rows received as min_received asks. "
            "Lower min_received, or merge that leaf with edit."
        )
    if request.objective is not None:
        from annealtree.search.nonadditive.search import label_leaves

        found = label_leaves(found, X, task, request)
    return replace(found, history=np.empty((0, 2)))


def find_tree(X: np.ndarray, categorical: np.ndarray, task: Task, request: Request) -> Found:
    """Find the best tree that the request allows. The caller has checked each input alone."""
    check_support(request)
    if request.kept is not None:
        return _estimate_leaves(request.kept, X, task, request)
    if request.slopes and varies(task):
        return find_with_slopes(X, categorical, task, request)
    request = replace(request, slopes=False)
    if request.objective is not None:
        from annealtree.search.nonadditive.search import find_nonadditive

        return find_nonadditive(X, categorical, task, request)
    exact = isinstance(request.search, ExactSearch)
    rows, request = training_set(X, categorical, task, request)
    prepare_searches(rows, request)
    peer = getattr(request.search, "peer", None)
    if peer is not None:
        peer = multistart.import_peer(peer, X, rows.problem(request, 0.0))
    with Run(request.n_threads, request.time_limit, request.verbose) as run:
        run.recording = False
        with run.share(_TUNING_SHARE):
            rows, request = tune_and_teach(X, rows, request, run)
        assert not isinstance(request.complexity, Tuning)
        if request.complexity < 1:
            rows, _ = with_pairs(rows, request, run)
        # The objectives on a teacher's rows, or on perturbed ones, are not those of the real rows.
        # Nor are those of trees whose pairs have yet to earn their margin.
        run.recording = rows.taught is None and not request.robustness and not rows.pairs
        problem = rows.problem(request, request.complexity)
        claims: dict[str, Any] = {}
        if exact:
            claims = _prove(problem, task, run, request)
            nodes = claims.pop("nodes")
        elif (request.complexity >= 1 or task.scale == 0) and request.min_leaves == 1:
            nodes = one_leaf(rows.columns)
        else:
            nodes = search_rows(
                rows, request, request.complexity, run, request.seed, True, peer=peer
            )[0]
        # Siblings that gain nothing, such as two leaves with one prescription, are merged.
        nodes = space_of(rows).prune(problem._replace(penalty=0.0), nodes)
        if not run.recording:
            run.recording = True
            run.record(space_of(rows).cost(problem, nodes) / problem.scale)
        found = describe_rows(nodes, rows, X, request, run)
        return replace(found, **claims)
