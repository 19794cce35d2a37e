"""From arrays to a fitted tree: rank the columns, tune, search, and describe the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from annealtree.engine.losses import SQUARED
from annealtree.engine.problem import Columns, Problem, make_problem, rank_columns
from annealtree.engine.target import Target
from annealtree.search.estimates import estimate
from annealtree.search.request import Found, Request
from annealtree.search.run import Run
from annealtree.search.settings import (
    AnnealSearch,
    ExactSearch,
    GreedySearch,
    LocalSearch,
    ThesisSearch,
    Tuning,
)
from annealtree.search.trees import decode, prune
from annealtree.search.tuning import Fold, batch_prune


def _search(
    problem: Problem, run: Run, settings: Any, seed: int, peer: Any, final: bool
) -> list[np.ndarray]:
    from annealtree.search import anneal, published

    if isinstance(settings, GreedySearch):
        return published.greedy(problem, run)
    if isinstance(settings, LocalSearch):
        return published.local(problem, run, seed, settings.n_starts)[
            : max(1, settings.n_starts // 10)
        ]
    if isinstance(settings, ThesisSearch):
        return published.thesis(problem, run, seed, settings, final, peer)[
            : max(1, settings.n_starts // 10)
        ]
    effort = settings.effort if isinstance(settings, AnnealSearch) else 0.2
    return anneal.anneal(problem, run, seed, None if run.timed else effort * (1 if final else 0.1))


def find_tree(X: np.ndarray, categorical: np.ndarray, target: Target, request: Request) -> Found:
    """Find the best tree that the request allows. The caller has checked every input."""
    if request.objective is not None:
        from annealtree.search.whole import find_whole

        return find_whole(X, categorical, target, request)
    from annealtree.search import anneal, published

    settings, seed = request.search, request.seed
    columns = rank_columns(X, categorical, request.min_category_size)
    min_leaf = request.min_leaf or 1
    depth = -1 if request.max_depth is None else request.max_depth
    problem = make_problem(columns, target, depth, min_leaf, 0.0)
    ours = isinstance(settings, AnnealSearch | ExactSearch)
    (anneal.prepare_anneal if ours else published.prepare_published)(problem)
    peer = getattr(settings, "peer", None)
    if peer is not None:
        peer = published.import_peer(peer, X, columns, depth)
    complexity, shrinkage = request.complexity, request.shrinkage or 0.0
    with Run(request.n_threads, request.time_limit, request.verbose) as run:
        if isinstance(complexity, Tuning) and len(X) >= 2:

            def search_folds(folds: list[Fold]) -> list[list[np.ndarray]]:
                found = []
                for k, fold in enumerate(folds):
                    with run.share(1 / (len(folds) - k)):
                        part = make_problem(fold.columns, fold.target, depth, min_leaf, 0.0)
                        found.append(_search(part, run, settings, seed + k + 1, None, False))
                return found

            run.recording = False
            with run.share(0.5):
                complexity, shrinkage = batch_prune(
                    columns, target, complexity, np.array([shrinkage]), seed, search_folds
                )
            run.recording = True
        elif isinstance(complexity, Tuning):
            complexity = 0.0
        problem = make_problem(columns, target, depth, min_leaf, complexity)
        claims: dict[str, Any] = {}
        if isinstance(settings, ExactSearch):
            from annealtree.search.exact import prove

            claims = prove(problem, settings, run, seed)._asdict()
            nodes = claims.pop("nodes")
        else:
            nodes = _search(problem, run, settings, seed, peer, True)[0]
        nodes = prune(problem._replace(penalty=0.0), nodes)
        request = replace(request, complexity=complexity, shrinkage=shrinkage, min_leaf=min_leaf)
        return replace(describe(nodes, columns, X, target, request, run), **claims)


def describe(
    nodes: np.ndarray,
    columns: Columns,
    X: np.ndarray,
    target: Target,
    request: Request,
    run: Run | None = None,
) -> Found:
    """Decode a tree and score it on the real values. `request.complexity` must be a number.

    The tree's objective ends the history of `run`, if one is given.
    """
    assert not isinstance(request.complexity, Tuning)
    tree = decode(nodes, columns, X, target.weight, request.pick_threshold)
    leaves = tree.apply(X)
    sums = tree.accumulate(target.sums(leaves, tree.n_nodes))
    weight = tree.accumulate(np.bincount(leaves, target.weight, tree.n_nodes))
    node_loss, splits, scale = target.leaf_losses(sums), tree.splits, target.scale
    loss = float(node_loss[tree.leaves].sum() / scale) if scale else 0.0
    gains = np.maximum(node_loss[splits] - node_loss[splits + 1] - node_loss[tree.right[splits]], 0)
    importances = np.bincount(tree.feature[splits], gains, X.shape[1]).astype(np.float64)
    objective = loss + request.complexity * len(splits)
    history = [step for step in (run.history if run else []) if step[1] > objective + 1e-12]
    reached = run.history[len(history) :] if run else []
    history.append((reached[0][0] if reached else run.elapsed if run else 0.0, objective))
    shrinkage = request.shrinkage or 0.0
    estimates = estimate(target, sums, weight, tree.parent, shrinkage)
    if target.loss.code == SQUARED:
        estimates = target.offset + target.unit * estimates
    return Found(
        tree,
        estimates,
        importances / (importances.sum() or 1.0),
        loss,
        float(request.complexity),
        shrinkage,
        request.robustness or 0.0,
        request.min_leaf or 1,
        np.array(history),
    )
