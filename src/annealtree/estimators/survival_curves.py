"""A survival tree's curves: those observed in each node, and those that it predicts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from annealtree.core.intervals import weight_ratio
from annealtree.core.monotone import leaf_order
from annealtree.core.slopes import MOST_LOG, shifted
from annealtree.core.steadying import chosen_times, steadied
from annealtree.core.survival import Curve, RiskSets, steps_taken
from annealtree.core.tree import Tree
from annealtree.estimators.base import Outcome, Training
from annealtree.estimators.survival_outcome import SurvivalOutcome, rows_of
from annealtree.learners.dropout import MOST_WEIGHT, correction
from annealtree.search.request import Found
from annealtree.tasks.summary import independent, samples_by_node
from annealtree.tasks.survival import SurvivalSummary, summarise_follow_up

_N_GRID = 1000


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


def _matching(hazard: np.ndarray, ratio: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the baseline under which rows of these ratios, together, have this summed hazard."""
    share, logs = weight / weight.sum(), np.log(ratio)
    grid = np.linspace(-logs.max() - 25, -logs.min() + 4, _N_GRID)
    # Rows of nearly one ratio count as one, at their mean.
    cell = ((logs - logs.min()) * (_N_GRID / (np.ptp(logs) or 1.0))).astype(np.intp)
    total, summed = np.bincount(cell, share), np.bincount(cell, share * logs)
    each = np.exp(np.minimum(grid[:, None] + summed[total > 0] / total[total > 0], MOST_LOG))
    together = -np.log1p(np.maximum(np.expm1(-each) @ total[total > 0], -1 + 1e-15))
    found = np.interp(np.log(np.maximum(hazard, 1e-300)), np.log(together), grid)
    return np.where(hazard > 0, np.exp(found), 0.0)


def _with_baseline(summary: SurvivalSummary, training: Training, found: Found) -> SurvivalSummary:
    """Add the one baseline that the hazard ratios of a tree with slopes multiply.

    It is Breslow's. That is biased where dropout depends on features that the tree lacks, so under
    uneven dropout it is the baseline with which all rows together get their corrected curve.
    """
    tree, outcome, weight = found.tree, training.outcome, training.task.weight
    assert isinstance(outcome, SurvivalOutcome)
    rows, leaf, everyone = rows_of(outcome), tree.apply(training.X), summary.event_curve(0)
    ratio = shifted(found.estimates[leaf, 0], tree.offset(training.X, leaf), "log")
    ratio = ratio.clip(1e-100, 1e100)
    risk_sets = RiskSets(rows, weight, outcome["stratum"])
    total = np.append(0.0, risk_sets.hazard(ratio).cumsum())
    baseline = total[steps_taken(risk_sets.times, everyone.time)]
    if outcome.dropout is not None and outcome.dropout.applies:
        # A row that entered late stands also for its like who did not live to enter.
        before = total[risk_sets.first] * ratio
        origin = weight * np.exp(np.minimum(before, np.log(MOST_WEIGHT)))
        baseline = _matching(everyone.cumulative_hazard_at(everyone.time), ratio, origin)
    return replace(summary, baseline=baseline, ratio=found.estimates[:, 0])


def with_predictions(
    summary: SurvivalSummary, training: Training, found: Found, steady: bool
) -> SurvivalSummary:
    """Add the predicted risks, if they are to be `steady` or monotone, or the tree has slopes."""
    tree, task, signs = found.tree, training.task, training.request.monotone
    if tree.slopes:
        # One baseline keeps the ratios' order, and leaves only the other causes to steady.
        summary = _with_baseline(summary, training, found)
        signs, steady = None, steady and summary.has_causes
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
    shrunk = np.ones(len(filled)) if tree.slopes else found.estimates[filled, 0] / unshrunk
    risks = predict(summary.event_curve, summary.events, shrunk)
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
