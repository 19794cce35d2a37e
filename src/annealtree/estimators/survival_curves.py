"""A survival tree's curves: those observed in each node, and those that it predicts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from annealtree.core.intervals import weight_ratio
from annealtree.core.monotone import leaf_order
from annealtree.core.steadying import chosen_times, steadied
from annealtree.core.survival import Curve
from annealtree.core.tree import Tree
from annealtree.estimators.base import Outcome, Training
from annealtree.estimators.survival_outcome import SurvivalOutcome, rows_of
from annealtree.learners.dropout import correction
from annealtree.search.request import Found
from annealtree.tasks.summary import independent, samples_by_node
from annealtree.tasks.survival import SurvivalSummary, summarise_follow_up


def observed_curves(tree: Tree, leaf: np.ndarray, outcome: Outcome) -> SurvivalSummary:
    """Summarise each node's own rows, allowing for their weights, their groups and dropout."""
    assert isinstance(outcome, SurvivalOutcome)
    rows, weight, dropout = rows_of(outcome), outcome.weight, outcome.dropout
    plain = independent(weight, outcome.group)
    if dropout is None and plain:
        summary = summarise_follow_up(tree, leaf, rows, weight)
        return replace(summary, worth=np.ones((tree.n_nodes, 2)))
    ratio, corrections, worth = weight_ratio(weight, rows.event), [], []
    for own, sample in samples_by_node(tree, leaf, weight, outcome.group):
        leaving = None if dropout is None else dropout.take(outcome["place"][own])
        needed = not plain or (leaving is not None and leaving.applies)
        corrections.append(correction(rows.take(own), sample, ratio, leaving) if needed else None)
        worth.append(sample.size / len(own))
    summary = summarise_follow_up(tree, leaf, rows, weight, corrections)
    return replace(summary, worth=np.outer(worth, [1 / ratio, ratio]))


def _of_all_nodes(
    tree: Tree, leaves: np.ndarray, risks: np.ndarray, weight: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """Given some leaves' risks, give a split their mean, and an empty node its parent's."""
    totals = np.zeros((tree.n_nodes, len(root) + 1))
    totals[leaves] = weight[leaves, None] * np.column_stack([risks, np.ones(len(leaves))])
    totals = tree.accumulate(totals)
    for node in np.flatnonzero(totals[:, -1] == 0):
        totals[node] = totals[tree.parent[node]]
    means = totals[:, :-1] / totals[:, -1:]
    means[0], means[leaves] = root, risks
    return np.maximum.accumulate(means.clip(0, 1), axis=1)


def with_predictions(
    summary: SurvivalSummary, training: Training, found: Found, steady: bool
) -> SurvivalSummary:
    """Add the predicted risks, if they are to be `steady` or monotone."""
    tree, task, signs = found.tree, training.task, training.request.monotone
    # With delayed entry, the first rows may all end before the others enter. No baseline is left.
    steady = steady and bool(summary.curve(0).survival[:-1].all())
    if tree.n_nodes == 1 or (signs is None and not steady):
        return summary
    assert summary.worth is not None
    leaf = tree.apply(training.X)
    sums, weight = task.sums(leaf, tree.n_nodes), np.bincount(leaf, task.weight, tree.n_nodes)
    filled = np.unique(leaf)  # `refit` may leave a leaf empty
    worth = np.sqrt(summary.worth[filled].prod(axis=1))

    def predict(
        curve: Callable[[int], Curve], events: np.ndarray, shrunk: np.ndarray
    ) -> np.ndarray:
        times = chosen_times(everyone := curve(0))
        if steady:
            curves = [(curve(node), summary.curve(node)) for node in filled]
            mean_weight = weight[filled] / summary.rows[filled]
            risks = steadied(everyone, curves, mean_weight, events[filled] * worth, shrunk)
        else:
            risks = np.array([1 - curve(node).at(times) for node in filled])
        return _of_all_nodes(tree, filled, risks, weight, 1 - everyone.at(times))

    unshrunk = (sums[filled, 0] + 1) / (sums[filled, 1] + 1)
    risks = predict(summary.event_curve, summary.events, found.estimates[filled, 0] / unshrunk)
    if signs is not None:
        from annealtree.search.monotone import pooled_estimates  # predicting needs no numba

        order, leaves = leaf_order(tree, signs), tree.leaves
        pooled = [
            pooled_estimates(task, order, at_one_time[:, None], sums[leaves], weight[leaves])
            for at_one_time in risks[leaves].T
        ]
        risks = _of_all_nodes(tree, leaves, np.hstack(pooled), weight, risks[0])
    if summary.competing is None:
        return replace(summary, predicted=risks)
    others = predict(summary.competing_curve, summary.competing, np.ones(len(filled)))
    return replace(summary, predicted=risks, predicted_competing=others)
