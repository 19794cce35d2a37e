"""From arrays to a fitted tree, for a criterion that is not a sum over the leaves."""

from dataclasses import replace

import numpy as np

from annealtree.core.tree import Tree
from annealtree.engine.nodes import FEATURE, LEAF, SIZE
from annealtree.engine.problem import NO_LIMIT
from annealtree.engine.pruning import keep_splits
from annealtree.engine.ranking import rank_columns
from annealtree.search.defaults import auto_leaf
from annealtree.search.exact.caveats import POOLED
from annealtree.search.folds import tuning_groups
from annealtree.search.nonadditive.annealing import (
    Scored,
    anneal_nonadditive,
    improve,
    prepare_annealing,
    score_tree,
)
from annealtree.search.nonadditive.objectives import (
    AreaObjective,
    BudgetObjective,
    Objective,
    make_objective,
    risk,
)
from annealtree.search.nonadditive.proof import prepare_proof, prove_nonadditive
from annealtree.search.nonadditive.sweep import NonadditiveProblem
from annealtree.search.nonadditive.tree_loss import INFEASIBLE
from annealtree.search.nonadditive.tuning import tune_penalty
from annealtree.search.request import Found, Proof, Request
from annealtree.search.result import describe
from annealtree.search.run import Run
from annealtree.search.settings import AnnealSearch, ExactSearch, Tuning
from annealtree.tasks.base import Task

_SEED_EFFORT, _SEED_DEPTH = 0.2, 5  # of the annealing that starts an exact search
# Crediting a split means labelling the leaves again, so a tree with more splits than this keeps the
# importances of the additive loss.
_MOST_CREDITED = 31


def _merge_siblings(problem: NonadditiveProblem, objective: Objective, tree: Scored) -> Scored:
    """Merge sibling leaves that the objective treats alike, which never raises the loss."""
    while True:
        nodes, keys = tree.nodes, np.zeros(len(tree.nodes))
        area = isinstance(objective, AreaObjective)
        keys[nodes[:, FEATURE] == LEAF] = (
            risk(tree.sums) if area else objective.label(tree.sums).labels
        )
        stumps = np.flatnonzero(nodes[:, SIZE] == 3)
        alike = stumps[np.abs(keys[stumps + 1] - keys[stumps + 2]) < 1e-13]
        if not len(alike):
            return tree
        kept = nodes[:, FEATURE] != LEAF
        kept[alike] = False
        tree = score_tree(problem, objective, keep_splits(nodes, kept))


def _polish(problem: NonadditiveProblem, objective: Objective, run: Run, tree: Scored) -> Scored:
    """Move every threshold to its best place, and drop the splits that gain nothing."""
    prices = objective.prices([tree.sums])
    # The depth sizes the chain's arrays, and a proof without a depth limit can outgrow it.
    roomy = problem._replace(max_depth=max(problem.max_depth, len(tree.sums).bit_length()))
    polished = run.call(improve, roomy, objective, run, tree.nodes, prices, 0, 0)
    no_worse = polished.cost <= tree.cost + objective.tolerance(tree.cost) / 100
    return _merge_siblings(problem, objective, polished if no_worse else tree)


def _importances(objective: Objective, tree: Tree, sums: np.ndarray, n_features: int) -> np.ndarray:
    """Credit each split with the fall in loss when it is added, parents first."""
    leaves, losses = {0}, [objective.label(sums[:1]).loss]
    for node in tree.splits:
        leaves ^= {node, node + 1, tree.right[node]}
        losses.append(objective.label(sums[sorted(leaves)]).loss)
    gains = -np.diff(np.minimum.accumulate(losses))
    importances = np.bincount(tree.feature[tree.splits], gains, n_features).astype(np.float64)
    return np.abs(importances) / (importances.sum() or 1.0)


def _tune(
    problem: NonadditiveProblem,
    objective: Objective,
    run: Run,
    request: Request,
    effort: float | None,
) -> float:
    """Return the complexity in the user's units, tuning it unless it was given."""
    if not isinstance(request.complexity, Tuning):
        return request.complexity
    with run.share(0.5), run.unrecorded():
        penalty = tune_penalty(
            problem, objective, request.complexity, request.groups, run, request.seed, effort
        )
    return penalty * objective.unit


def _prove(problem: NonadditiveProblem, objective: Objective, run: Run, request: Request) -> Proof:
    """Anneal briefly for a first tree, then better it or prove it optimal."""
    settings, unlimited = request.search, request.max_depth is None
    assert isinstance(settings, ExactSearch)
    with run.share(0.3):
        first = anneal_nonadditive(problem, objective, run, request.seed, _SEED_EFFORT)
    with run.share(0.95):
        proof = run.call(prove_nonadditive, problem, objective, settings, run, first, unlimited)
    if problem.max_depth and request.pooled:
        scope = f"{proof.scope} The exact search tried only {POOLED}.".strip()
        return Proof(proof.nodes, 0.0, False, scope)
    return proof


def _objective(request: Request, task: Task) -> Objective:
    """Apply the request's criterion, to which the positive class is always the second."""
    if request.positive == 0:
        task = replace(task, stats=np.ascontiguousarray(task.stats[:, ::-1]))
    return make_objective(request.objective, task)


def _label(
    found: Found, objective: Objective, X: np.ndarray, request: Request
) -> tuple[Found, float]:
    """Give a tree the objective's labels, loss and importances. Also return its rescaled loss."""
    tree, budgeted = found.tree, isinstance(objective, BudgetObjective)
    sums = tree.accumulate(objective.sums(tree.apply(X), tree.n_nodes))
    leaves = np.unique(tree.apply(X))  # all of them, unless `refit` has left some empty
    loss, leaf_labels = objective.label(sums[leaves])
    if budgeted and loss >= INFEASIBLE:
        raise ValueError(
            "No labelling of the leaves was found that meets the budget and the minimum count. "
            "Lower max_depth or the minimum count."
        )
    labels = found.estimates.argmin(axis=1) if budgeted else found.estimates.argmax(axis=1)
    labels[leaves] = leaf_labels if request.positive else 1 - leaf_labels
    if len(tree.splits) <= _MOST_CREDITED:
        found = replace(found, importances=_importances(objective, tree, sums, X.shape[1]))
    return replace(found, loss=objective.in_user_units(loss), labels=labels), loss


def label_leaves(found: Found, X: np.ndarray, task: Task, request: Request) -> Found:
    """Label and score the leaves of any tree by `request.objective`, with no search."""
    return _label(found, _objective(request, task), X, request)[0]


def find_nonadditive(X: np.ndarray, categorical: np.ndarray, task: Task, request: Request) -> Found:
    """Find the best tree for `request.objective`, and label its leaves."""
    settings, objective = request.search, _objective(request, task)
    columns = rank_columns(X, categorical)
    max_leaves = request.max_leaves or NO_LIMIT
    depth = min(_SEED_DEPTH if request.max_depth is None else request.max_depth, max_leaves - 1)
    # Leaves of single rows would fit any ranking or reward, so tuning also bounds their size.
    tuned = isinstance(request.complexity, Tuning)
    min_leaf = request.min_leaf or (auto_leaf(len(X)) if tuned else 1)
    if isinstance(request.complexity, Tuning):
        how = request.groups, request.complexity, request.min_category_size
        request = replace(request, groups=tuning_groups(X, categorical, task.observed, *how))
    problem = NonadditiveProblem(
        columns, objective.stats, objective.spec, depth, min_leaf, 0.0, max_leaves
    )
    prepare_annealing(problem, objective)
    if isinstance(settings, ExactSearch):
        prepare_proof(problem)
    with Run(request.n_threads, request.time_limit, request.verbose) as run:
        effort: float | None = _SEED_EFFORT
        if isinstance(settings, AnnealSearch):
            effort = None if run.timed else settings.effort
        complexity = _tune(problem, objective, run, request, effort)
        problem = problem._replace(penalty=float(complexity / objective.unit))
        if isinstance(settings, ExactSearch):
            proof = _prove(problem, objective, run, request)
            best = score_tree(problem, objective, proof.nodes)
        else:
            with run.share(0.95):
                best = anneal_nonadditive(problem, objective, run, request.seed, effort)
            proof = Proof(best.nodes, 0.0, False)
        best = _polish(problem, objective, run, best)
        run.record(objective.in_user_units(best.cost))
    request = replace(request, complexity=complexity, min_leaf=min_leaf)
    found, loss = _label(describe(best.nodes, columns, X, task, request), objective, X, request)
    cost = loss + problem.penalty * len(found.tree.splits)
    return replace(
        found,
        history=np.array(run.history),
        lower_bound=objective.in_user_units(min(proof.lower_bound, cost)),
        optimal=proof.optimal and cost <= proof.lower_bound + 100 * objective.tolerance(cost),
        scope=proof.scope,
    )
