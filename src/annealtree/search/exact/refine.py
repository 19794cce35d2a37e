"""Annealing whose subtrees of depth 3 are then solved exactly, where time allows.

The exact solver counts errors in vectorised integers. Only under that loss does it find the optimum
of a shallow subtree sooner than annealing does, so other losses are not refined.
"""

import math

import numpy as np

from annealtree.engine.losses import ERROR
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, find_leaves, join
from annealtree.engine.problem import Problem, limit_binds, take_rows
from annealtree.engine.pruning import tree_cost
from annealtree.search.anneal.driver import anneal
from annealtree.search.run import Run

_DEPTH = 3
_MAX_ROWS = 30_000
_MEGABYTES = 200
_CANDIDATES = 24


def pays(problem: Problem, seconds: float) -> bool:
    """Say whether a time limit leaves room both to anneal and to solve one tree's subtrees."""
    n_features, n_rows = problem.columns.codes.shape
    if problem.loss.code != ERROR or problem.min_leaf > 1 or n_rows > _MAX_ROWS:
        return False
    if limit_binds(problem):  # the subtrees then compete for leaves
        return False
    # A rough fit to measured times; a solve that overruns is cut short and only wastes its share.
    needed = 0.01 + 8e-9 * n_features**_DEPTH * n_rows * max(1.0, n_rows / 4000)
    return (
        problem.max_depth in (_DEPTH, _DEPTH + 1)  # on deeper trees it measured no better
        and needed * (1.5 if problem.max_depth == _DEPTH else 8) < seconds < math.inf
        and bool(np.isin(problem.stats, (0, 1)).all())
        and not problem.columns.categorical.any()
    )


def _refine(problem: Problem, run: Run, nodes: np.ndarray) -> np.ndarray:
    """Replace the subtrees at depth `max_depth - 3` by optimal ones, until the time is up."""
    from annealtree.search.exact.solver import Solver
    from annealtree.search.exact.space import make_space

    cost = tree_cost(problem, nodes)
    if cost <= problem.tolerance or run.stopped:
        return nodes
    if problem.max_depth > _DEPTH and nodes[0, FEATURE] != LEAF:
        right = 1 + nodes[1, SIZE]
        went_right = find_leaves(problem.columns, nodes) >= right
        subtrees = []
        for side, subtree in enumerate((nodes[1:right], nodes[right:])):
            rows = np.flatnonzero(went_right == side)
            part = problem._replace(
                columns=take_rows(problem.columns, rows),
                stats=problem.stats[rows],
                max_depth=problem.max_depth - 1,
            )
            subtrees.append(_refine(part, run, subtree))
        return join(nodes[0], *subtrees)
    space = make_space(problem)
    solver, budget = Solver(space, _MEGABYTES, run), cost - space.floor
    (bounds,) = run.map(
        lambda rows: solver.solve(rows, _DEPTH, budget, run.halt), [space.everything()]
    )
    better = bounds.high < budget - problem.tolerance
    return solver.tree(space.everything(), _DEPTH) if better else nodes


def anneal_and_refine(problem: Problem, run: Run, seed: int) -> np.ndarray:
    """Spend the run's time on annealing, on refining its best trees, and on annealing again."""
    shallow = problem.max_depth == _DEPTH
    with run.share(0.15 if shallow else 0.5):
        trees = anneal(problem, run, seed, None, n_finalists=_CANDIDATES)
    with run.share(0.8):
        for i, tree in enumerate(trees[: 1 if shallow else None]):
            if not run.stopped:
                trees[i] = _refine(problem, run, tree)
                run.record(tree_cost(problem, trees[i]) / problem.scale)
        solved = shallow and not run.stopped
    trees.sort(key=lambda tree: tree_cost(problem, tree))
    if not solved and tree_cost(problem, trees[0]) > problem.tolerance:
        trees[1:] = anneal(problem, run, seed + 1, None, trees[:2])
    return min(trees, key=lambda tree: tree_cost(problem, tree))
