"""Fit the numbers of a tree whose terms are chosen: shrink them, round them, and describe it."""

from dataclasses import replace

import numpy as np

from annealtree.core.monotone import leaf_order
from annealtree.core.slopes import Link, Slope
from annealtree.core.thresholds import shortest_between
from annealtree.core.tree import Tree
from annealtree.learners.teachers import teacher_name
from annealtree.search.monotone import blocks
from annealtree.search.request import Found, Request
from annealtree.search.result import decode_rows, describe_tree
from annealtree.search.run import Run
from annealtree.search.settings import Tuning
from annealtree.search.slopes.likelihood import Cox, Fit, Likelihood, gram, likelihood_of
from annealtree.search.slopes.shapes import numeric_slopes
from annealtree.search.slopes.space import Space
from annealtree.search.slopes.terms import Terms, to_nodes
from annealtree.search.training_set import TaughtRows
from annealtree.tasks.base import Task
from annealtree.tasks.regression import SquaredErrorTask

# Rounding may cost this share of the deviance for each slope, and move it by this share of itself.
_ROUNDING_LOSS, _ROUNDING_SHARE = 2e-4, 0.05


def _narrowed(slope: Slope, column: np.ndarray, rows: np.ndarray, request: Request) -> Slope:
    """Keep a slope to the range that its own node's rows have."""
    own = slope.form in ("linear", "log") and numeric_slopes(slope.feature, column, request, rows)
    if not own or (low := max(slope.low, own[0].low)) >= (high := min(slope.high, own[0].high)):
        return slope
    return slope._replace(low=low, high=high, centre=min(max(slope.centre, low), high))


def to_tree(terms: Terms, space: Space, X: np.ndarray) -> Tree:
    """Restate some terms on the real values. Decoding may exchange a split's children."""
    tree = decode_rows(to_nodes(terms, space.rows.columns), space.rows, X, space.request)
    leaf, reach, parent, slopes = tree.apply(X), space.real.reach(terms), tree.parent, []
    for path, rule in terms:
        if isinstance(rule, Slope):
            node = leaf[reach[path].argmax()]
            for _ in range(tree.depth[node] - len(path)):
                node = parent[node]
            slope = (
                _narrowed(rule, X[:, rule.feature], reach[path], space.request) if path else rule
            )
            slopes.append(slope._replace(node=int(node)))
    return replace(tree, slopes=tuple(sorted(slopes, key=lambda s: (s.node, s.feature, s.low))))


def _design(tree: Tree, X: np.ndarray) -> np.ndarray:
    """Return a row of ones, then one for each split, then one for each slope."""
    leaf = tree.apply(X)
    slopes = (s.steps(X[:, s.feature]) * tree.beneath(s.node, leaf) for s in tree.slopes)
    return np.array([*_leftward(tree, leaf), *slopes])


def _leftward(tree: Tree, leaf: np.ndarray) -> np.ndarray:
    """Return the intercept's and the splits' part of the design, for rows in some leaves."""
    return np.array([tree.beneath(node, leaf) for node in (0, *(tree.splits + 1))], dtype=float)


def _rounded(slope: Slope, coefficient: float, slack: float, link: Link, positive: int) -> Slope:
    """Give a slope the roundest change within `slack` of a coefficient, and near in proportion."""
    ends = coefficient + np.array([-1, 1]) * min(slack, _ROUNDING_SHARE * abs(coefficient))
    if link == "identity":
        return slope._replace(change=shortest_between(*ends))
    # The inverse is printed for the odds of the first class, and for steps below the centre.
    if (positive == 0) != (slope.centre == slope.high):
        return slope._replace(change=1 / shortest_between(*np.exp(-ends[::-1])))
    return slope._replace(change=shortest_between(*np.exp(ends)))


def _importances(tree: Tree, design: np.ndarray, fit: Fit, n_columns: int) -> np.ndarray:
    """Share out the variance of the linear predictor among the terms' columns.

    Terms that overlap share it evenly, whatever their order, as in Zuber and Strimmer's CAR scores.
    A split counts within its node, so in a tree without slopes each gets its own gain.
    """
    weight = fit.point.information
    reach = {0: design[0]}
    for node, left in zip(tree.splits, design[1:], strict=False):
        reach[node + 1], reach[tree.right[node]] = left, reach[node] - left
    nodes = [*tree.splits, *(slope.node for slope in tree.slopes)]
    centred = np.array(
        [
            row - reach[node] * (weight @ row) / (weight @ reach[node] or 1.0)
            for node, row in zip(nodes, design[1:], strict=True)
        ]
    )
    covariance = gram(centred, fit.point)
    spread = np.sqrt(covariance.diagonal()) + 1e-150
    values, vectors = np.linalg.eigh(covariance / spread / spread[:, None])
    vectors, values = vectors[:, values > 1e-10], values[values > 1e-10]
    along = centred @ (weight * (fit.coefficients @ design)) / spread
    gains = (vectors / np.sqrt(values) @ vectors.T @ along) ** 2
    reads = [tree.columns_of(node, n_columns) for node in tree.splits]
    importances = np.zeros(n_columns)
    for read, gain in zip([*reads, *((s.feature,) for s in tree.slopes)], gains, strict=True):
        importances[list(read)] += gain / len(read)
    return importances / (importances.sum() or 1.0)


def _node_values(
    tree: Tree, coefficients: np.ndarray, weight: np.ndarray, signs: np.ndarray | None
) -> np.ndarray:
    """Return each node's value on the scale of the link, given the leaves' weights by node.

    A split has the mean of its leaves, and a node without rows has its parent's value.
    """
    values, leaves, totals = np.zeros(tree.n_nodes), tree.leaves, tree.accumulate(weight)
    values[leaves] = coefficients @ _leftward(tree, leaves)
    sums = tree.accumulate(values * weight)
    for node, parent in enumerate(tree.parent):
        values[node] = sums[node] / totals[node] if totals[node] else values[parent]
    if signs is not None:
        order, own = leaf_order(tree, signs), weight[leaves] + 1e-9
        block = blocks(order, values[leaves], own)
        means = np.bincount(block, values[leaves] * own)[block] / np.bincount(block, own)[block]
        values[leaves] = np.where(order, means[:, None], means).max(axis=0)  # against rounding
    return values


def _joint_fit(
    tree: Tree, X: np.ndarray, real: Likelihood, request: Request, taught: TaughtRows | None
) -> tuple[Tree, np.ndarray, np.ndarray, Fit]:
    """Return the tree less any slope of a forbidden sign, its design, its prior and its fit."""
    design = _design(tree, X)
    toward = np.zeros(len(design))
    if taught is not None and taught.X is not None:
        toward = likelihood_of(taught.task).fit(_design(tree, taught.X)).coefficients
    fit = real.fit(design, None, request.shrinkage or 0.0, toward)
    signs = np.zeros(X.shape[1]) if request.monotone is None else request.monotone
    kept = tuple(
        slope
        for slope, beta in zip(tree.slopes, fit.coefficients[1 + len(tree.splits) :], strict=True)
        if abs(beta) > 1e-6 and (slope.form == "missing" or beta * signs[slope.feature] >= 0)
    )
    if len(kept) < len(tree.slopes):
        return _joint_fit(replace(tree, slopes=kept), X, real, request, taught)
    return tree, design, toward, fit


def fit_tree(
    tree: Tree,
    X: np.ndarray,
    task: Task,
    request: Request,
    run: Run | None = None,
    taught: TaughtRows | None = None,
) -> Found:
    """Fit a tree's slopes and leaves together, round the slopes, and fit the leaves to those."""
    assert not isinstance(request.complexity, Tuning)
    if not tree.slopes:
        return describe_tree(tree, X, task, request, run, taught)
    real, shrinkage = likelihood_of(task), request.shrinkage or 0.0
    tree, design, toward, fit = _joint_fit(tree, X, real, request, taught)
    if not tree.slopes:
        return fit_tree(tree, X, task, request, run, taught)
    unit = task.unit if isinstance(task, SquaredErrorTask) else 1.0
    first, leaf = 1 + len(tree.splits), tree.apply(X)
    deviance = max(fit.point.deviance.sum(), 1e-6 * len(X))
    slacks = np.sqrt(_ROUNDING_LOSS * deviance / (gram(design, fit.point).diagonal() + 1e-12))
    slopes = tuple(
        _rounded(slope, beta * unit, slack * unit, real.link, request.positive)
        for slope, beta, slack in zip(
            tree.slopes, fit.coefficients[first:], slacks[first:], strict=True
        )
    )
    tree = replace(tree, slopes=slopes, link=real.link)
    offset = tree.offset(X, leaf) / unit
    beta = real.fit(design[:first], fit.coefficients[:first], shrinkage, toward[:first], offset)[0]
    weight = np.bincount(leaf, task.weight, tree.n_nodes)
    values = _node_values(tree, beta, weight, request.monotone)
    values -= values[0] * isinstance(real, Cox)  # the baseline takes up any level
    loss = max(real.losses(values[leaf] + offset).sum(), 0.0) / task.scale if task.scale else 0.0
    return Found(
        tree,
        task.in_outcome_units(real.estimates(values)),
        _importances(tree, design, fit, X.shape[1]),
        float(loss),
        float(request.complexity),
        shrinkage,
        0.0,
        request.min_leaf or 1,
        np.array([[run.elapsed if run else 0.0, loss + request.complexity * (len(design) - 1)]]),
        teacher=teacher_name(request.teacher) if taught else None,
    )
