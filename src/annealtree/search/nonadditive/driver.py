"""The search for objectives that judge the whole tree: F1, ROC areas, a user's loss, budgets."""

from dataclasses import replace

import numpy as np

from annealtree.core.tree import Tree
from annealtree.engine.nodes import FEATURE, LEAF, SIZE
from annealtree.engine.problem import rank_columns
from annealtree.search.defaults import auto_leaf
from annealtree.search.exact.caveats import POOLED, pools_levels
from annealtree.search.nonadditive.annealing import (
    Scored,
    anneal_whole,
    improve,
    prepare_annealing,
    score_tree,
    unrecorded,
)
from annealtree.search.nonadditive.goal import INFEASIBLE
from annealtree.search.nonadditive.objectives import AreaJudge, BudgetJudge, Judge, make_judge, risk
from annealtree.search.nonadditive.proof import prepare_proof, prove_whole
from annealtree.search.nonadditive.sweep import NonadditiveProblem
from annealtree.search.nonadditive.tuning import tune_penalty
from annealtree.search.request import Found, Proof, Request
from annealtree.search.result import describe
from annealtree.search.run import Run
from annealtree.search.settings import AnnealSearch, ExactSearch, Tuning
from annealtree.tasks.base import Task

_SEED_EFFORT, _SEED_DEPTH = 0.2, 5  # of the annealing that starts an exact search
# Each split's credit takes a labelling, so a larger tree keeps the summable loss's importances.
_MOST_CREDITED = 31


def _check(request: Request) -> AnnealSearch | ExactSearch:
    if not isinstance(request.search, AnnealSearch | ExactSearch):
        raise ValueError(
            "This criterion or budget scores the whole tree, which needs search='anneal' or "
            f"search='exact', not {request.search!r}."
        )
    if request.robustness:
        raise ValueError(
            "robustness needs a loss that sums over the leaves. Leave it at 'auto' or 0 with "
            "this criterion or budget."
        )
    return request.search


def _merge_twins(problem: NonadditiveProblem, judge: Judge, tree: Scored) -> Scored:
    """Merge sibling leaves that the objective treats alike, which never raises the loss."""
    while True:
        nodes, keys = tree.nodes.copy(), np.zeros(len(tree.nodes))
        area = isinstance(judge, AreaJudge)
        keys[nodes[:, FEATURE] == LEAF] = risk(tree.sums) if area else judge.label(tree.sums).labels
        stumps = np.flatnonzero(nodes[:, SIZE] == 3)
        twins = stumps[np.abs(keys[stumps + 1] - keys[stumps + 2]) < 1e-13]
        if not len(twins):
            return tree
        nodes[twins] = nodes[twins + 1]
        keep = ~np.isin(np.arange(len(nodes)), [twins + 1, twins + 2])
        before = np.append(0, keep.cumsum())
        nodes[:, SIZE] = before[np.arange(len(nodes)) + tree.nodes[:, SIZE]] - before[:-1]
        tree = score_tree(problem, judge, nodes[keep])


def _tidy(problem: NonadditiveProblem, judge: Judge, run: Run, tree: Scored) -> Scored:
    """Set every threshold at its best, and drop the splits that gain nothing."""
    guide = judge.guide([tree.sums])
    # The depth sizes the chain's arrays, and a proof without a depth limit can outgrow it.
    roomy = problem._replace(max_depth=max(problem.max_depth, len(tree.sums).bit_length()))
    (tidied,) = run.map(lambda nodes: improve(roomy, judge, run, nodes, guide, 0, 0), [tree.nodes])
    no_worse = tidied.objective <= tree.objective + judge.tolerance(tree.objective) / 100
    return _merge_twins(problem, judge, tidied if no_worse else tree)


def _importances(judge: Judge, tree: Tree, sums: np.ndarray, n_features: int) -> np.ndarray:
    """Credit each split with the fall in loss when it is added, parents first."""
    leaves, losses = {0}, [judge.label(sums[:1]).loss]
    for node in tree.splits:
        leaves ^= {node, node + 1, tree.right[node]}
        losses.append(judge.label(sums[sorted(leaves)]).loss)
    gains = -np.diff(np.minimum.accumulate(losses))
    importances = np.bincount(tree.feature[tree.splits], gains, n_features).astype(np.float64)
    return np.abs(importances) / (importances.sum() or 1.0)


def find_whole(X: np.ndarray, categorical: np.ndarray, task: Task, request: Request) -> Found:
    """Find the best tree for `request.objective`, and label its leaves."""
    settings, judge = _check(request), make_judge(request.objective, task)
    columns = rank_columns(X, categorical, request.min_category_size)
    depth = _SEED_DEPTH if request.max_depth is None else request.max_depth
    # Leaves of single rows would fit any ranking or reward, so tuning also bounds their size.
    tuned = isinstance(request.complexity, Tuning)
    min_leaf = request.min_leaf or (auto_leaf(len(X)) if tuned else 1)
    problem = NonadditiveProblem(columns, judge.stats, judge.goal, depth, min_leaf, 0.0)
    prepare_annealing(problem, judge)
    if isinstance(settings, ExactSearch):
        prepare_proof(problem)
    with Run(request.n_threads, request.time_limit, request.verbose) as run:
        effort = settings.effort if isinstance(settings, AnnealSearch) else _SEED_EFFORT
        if isinstance(request.complexity, Tuning):
            with run.share(0.5), unrecorded(run):
                share = None if run.timed and isinstance(settings, AnnealSearch) else effort
                penalty = tune_penalty(problem, judge, request.complexity, run, request.seed, share)
            complexity = penalty * judge.unit
        else:
            complexity = request.complexity
        problem = problem._replace(penalty=float(complexity / judge.unit))
        if isinstance(settings, ExactSearch):
            with run.share(0.3):
                best = anneal_whole(problem, judge, run, request.seed, effort)
            with run.share(0.95):
                unlimited = request.max_depth is None
                (proof,) = run.map(
                    lambda start: prove_whole(problem, judge, settings, run, start, unlimited),
                    [best],
                )
            best = score_tree(problem, judge, proof.nodes)
            if depth and pools_levels(X, columns):
                scope = f"{proof.scope} The exact search tried only {POOLED}.".strip()
                proof = Proof(best.nodes, 0.0, False, scope)
        else:
            with run.share(0.95):
                best = anneal_whole(
                    problem, judge, run, request.seed, None if run.timed else effort
                )
            proof = Proof(best.nodes, 0.0, False)
        best = _tidy(problem, judge, run, best)
        run.record(judge.offset + judge.unit * best.objective)
    found = describe(
        best.nodes, columns, X, task, replace(request, complexity=complexity, min_leaf=min_leaf)
    )
    tree = found.tree
    sums = tree.accumulate(judge.sums(tree.apply(X), tree.n_nodes))
    loss, leaf_labels = judge.label(sums[tree.leaves])
    if isinstance(judge, BudgetJudge) and loss >= INFEASIBLE:
        raise ValueError(
            "No labelling of the leaves was found that meets the budget and the minimum count. "
            "Lower max_depth or the minimum count."
        )
    labels = (found.estimates * (-1 if isinstance(judge, BudgetJudge) else 1)).argmax(axis=1)
    labels[tree.leaves] = leaf_labels
    objective = loss + problem.penalty * len(tree.splits)
    if len(tree.splits) <= _MOST_CREDITED:
        found = replace(found, importances=_importances(judge, tree, sums, X.shape[1]))
    return replace(
        found,
        loss=judge.offset + judge.unit * loss,
        history=np.array(run.history),
        lower_bound=judge.offset + judge.unit * min(proof.lower_bound, objective),
        optimal=proof.optimal and objective <= proof.lower_bound + 100 * judge.tolerance(objective),
        scope=proof.scope,
        labels=labels,
    )
