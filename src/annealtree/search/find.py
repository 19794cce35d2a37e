"""From arrays to a fitted tree: rank the columns, tune, search, and describe the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from annealtree.engine.losses import SQUARED
from annealtree.engine.nodes import one_leaf
from annealtree.engine.problem import Columns, Problem, make_problem, rank_columns, take_rows
from annealtree.engine.target import Target
from annealtree.search import anneal, defaults, published, refine
from annealtree.search.caveats import POOLED, ROUNDING, pools_levels
from annealtree.search.estimates import estimate
from annealtree.search.request import Found, Proof, Request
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
from annealtree.search.trees import decode, prepare_scoring, prune
from annealtree.search.tuning import batch_prune, clearly_better, held_out_rows, make_fold

_TUNING_SHARE = 0.5  # of the time limit
_EXACT_TUNING_EFFORT = 0.2
_MAX_TUNING_ROWS = 50_000


def _search(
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


def _tune(
    problem: Problem, target: Target, run: Run, request: Request, tuning: Tuning
) -> tuple[Request, bool]:
    """Return the request with a complexity and a shrinkage, and whether to keep the greedy tree."""
    columns, n_rows = problem.columns, len(target.stats)
    if n_rows < 2 * problem.min_leaf or problem.max_depth == 0:
        return replace(request, complexity=0.0, shrinkage=request.shrinkage or 0.0), False
    if n_rows > _MAX_TUNING_ROWS and tuning.holdout is None:
        rows = np.random.default_rng(request.seed).choice(n_rows, _MAX_TUNING_ROWS, replace=False)
        columns, target = take_rows(columns, np.sort(rows)), target.take(np.sort(rows))
    folds = [
        make_fold(columns, target, held) for held in held_out_rows(target, tuning, request.seed)
    ]
    trees, firsts, cautious = [], [], defaults.doubts_annealing(request, target)
    for k, fold in enumerate(folds):
        # A leaf keeps its share of the rows, so that the folds' trees can have the final shape.
        min_leaf = max(1, problem.min_leaf * len(fold.target.stats) // n_rows)
        part = make_problem(fold.columns, fold.target, problem.max_depth, min_leaf, 0.0)
        with run.share(1 / (len(folds) - k)):
            if cautious:
                firsts.append([anneal.first_tree(part, run, request.seed)])
            trees.append(_search(part, run, request, request.seed + k + 1, False, 1 / len(folds)))
    shrinkages = defaults.SHRINKAGES if request.shrinkage is None else [request.shrinkage]
    choice, stop_early = batch_prune(folds, trees, np.array(shrinkages), tuning.score), False
    if cautious:
        plain = batch_prune(folds, firsts, np.array(shrinkages), tuning.score)
        if not clearly_better(choice, plain):
            choice, stop_early = plain, True
    complexity = choice.complexity
    if complexity < 1:
        # What a useless split gains falls in proportion to the rows.
        complexity *= len(target.stats) / n_rows
    return replace(request, complexity=complexity, shrinkage=choice.shrinkage), stop_early


def _prepare(problem: Problem, request: Request) -> None:
    """Load or compile what the request needs, before its clock starts."""
    if isinstance(request.search, GreedySearch | LocalSearch | ThesisSearch):
        published.prepare_published(problem)
    tunes_exact = isinstance(request.search, ExactSearch) and isinstance(request.complexity, Tuning)
    if isinstance(request.search, AnnealSearch) or tunes_exact or request.robustness:
        anneal.prepare_anneal(problem)
    prepare_scoring(problem)


def _prove(
    problem: Problem, target: Target, run: Run, request: Request, X: np.ndarray
) -> dict[str, Any]:
    """Return the fields of a `Proof` that claims no more than was searched."""
    from annealtree.search.exact import prove

    assert isinstance(request.search, ExactSearch)
    proof = prove(problem, request.search, run, request.seed)
    scope = ""
    if pools_levels(X, problem.columns):
        scope = f"The exact search tried only {POOLED}; min_category_size=1 tries all."
    elif target.scale == 0 and target.weight.min() < 1e-9 * target.weight.max():
        scope = ROUNDING  # one leaf looks perfect, but the light rows may be lost in the sums
    if scope:
        proof = Proof(proof.nodes, 0.0, False, f"{proof.scope} {scope}".strip())
    return proof._asdict()


def find_tree(X: np.ndarray, categorical: np.ndarray, target: Target, request: Request) -> Found:
    """Find the best tree that the request allows. The caller has checked every input."""
    if request.objective is not None:
        from annealtree.search.whole import find_whole

        return find_whole(X, categorical, target, request)
    exact = isinstance(request.search, ExactSearch)
    if exact and request.robustness:
        raise ValueError("search='exact' proves the plain loss. Leave robustness at 'auto' or 0.")
    request = defaults.resolve(request, target)
    columns = rank_columns(X, categorical, request.min_category_size)
    depth, min_leaf = -1 if request.max_depth is None else request.max_depth, request.min_leaf or 1
    problem = make_problem(columns, target, depth, min_leaf, 0.0)
    _prepare(problem, request)
    peer = getattr(request.search, "peer", None)
    if peer is not None:
        peer = published.import_peer(peer, X, columns, depth)
    with Run(request.n_threads, request.time_limit, request.verbose) as run:
        stop_early = False
        if isinstance(request.complexity, Tuning):
            run.recording = False
            with run.share(_TUNING_SHARE):
                request, stop_early = _tune(problem, target, run, request, request.complexity)
            run.recording = True
        assert not isinstance(request.complexity, Tuning)
        problem = make_problem(columns, target, depth, min_leaf, request.complexity)
        claims: dict[str, Any] = {}
        if exact:
            claims = _prove(problem, target, run, request, X)
            nodes = claims.pop("nodes")
        elif request.complexity >= 1 or target.scale == 0:
            nodes = one_leaf(columns)
        elif stop_early:
            nodes = anneal.first_tree(problem, run, request.seed)
        else:
            nodes = _search(problem, run, request, request.seed, True, peer=peer)[0]
        if request.robustness:
            run.history.clear()  # it is that of the perturbed copies
        # Siblings that gain nothing, such as two leaves with one prescription, are merged.
        nodes = prune(problem._replace(penalty=0.0), nodes)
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
