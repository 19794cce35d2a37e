"""Small leaves, which a tuned tree has only where the real rows leave no doubt of them.

No one least size suits every table: five rows of a noisy cohort show nothing, and five with a rare,
certain marker show much.
"""

from collections.abc import Iterator
from math import ceil

import numpy as np

from annealtree.engine.nodes import FEATURE, LEAF, SIZE, find_leaves, join
from annealtree.search.training_set import TrainingSet, add_up, parents

NOISY_LEAF = 10  # cases. A leaf of this many needs no evidence of its own.
_CHANCE = 1e-4  # of so extreme a leaf, times the number of columns that offered one
_TILTS = 2.0 ** np.arange(-1, 8, 0.5)  # any tilt gives a true bound, and the best is taken


def _deviations(labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return weight[:, None] * (labels - weight @ labels / (weight.sum() or 1.0))


def surprise(labels: np.ndarray, weight: np.ndarray, inside: np.ndarray) -> float:
    """Return minus the log of the chance that rows drawn at random differ as much as those inside.

    It is Chernoff's bound for draws from these very rows, so it assumes no shape of noise, and one
    wild outcome counts as no more than one rare row.
    """
    deviations = _deviations(labels, weight)
    scores = deviations @ deviations[inside].sum(axis=0)
    scores /= np.abs(scores).max() or 1.0
    means = np.log([np.exp(tilt * scores).mean() for tilt in _TILTS])
    return float(np.max(_TILTS * scores[inside].sum() - inside.sum() * means))


def _judge(rows: TrainingSet, nodes: np.ndarray, below: float) -> Iterator[tuple[int, int, bool]]:
    """Yield each node of fewer rows than `below`, its rows, and whether it is beyond doubt."""
    leaf, parent = find_leaves(rows.columns, nodes), parents(nodes)
    sizes = add_up(np.bincount(leaf, minlength=len(nodes)), parent)
    labels, weight = rows.task.labels()
    fixed = {} if rows.steering is None else rows.steering.locate(nodes)
    needed = rows.per_case * np.log(len(rows.columns.codes) / _CHANCE)

    def under(node: int) -> np.ndarray:
        return (leaf >= node) & (leaf < node + nodes[node, SIZE])

    for node in np.flatnonzero((sizes < below) & (parent >= 0)).tolist():
        if parent[node] not in fixed:
            near = under(parent[node])
            sure = sizes[node] and surprise(labels[near], weight[near], under(node)[near]) > needed
            yield node, int(sizes[node]), bool(sure)


def rows_per_case(rows: TrainingSet, groups: np.ndarray | None) -> float:
    """Return how many rows are worth one independent case: the design effect of the groups.

    A group's rows count as one only so far as they share both their outcome and their features.
    """
    if groups is None:
        return 1.0
    group = np.unique(groups, return_inverse=True)[1]

    def effect(deviations: np.ndarray) -> float:
        return (np.bincount(group, deviations) ** 2).sum() / (deviations @ deviations or 1.0)

    of_outcome = max(map(effect, _deviations(*rows.task.labels()).T))
    of_features = [effect(codes - codes.mean()) for codes in rows.columns.codes if codes.any()]
    return max(1.0, min(of_outcome, float(np.median(of_features or [1.0]))))


def cases_needed(noise: float) -> int:
    """Return the cases with which a leaf of the usual effect is two standard errors from the rest.

    `noise` is the share of the outcome's variation that a tree cannot predict.
    """
    return NOISY_LEAF if noise >= 1 else int(np.clip(ceil(4 * noise / (1 - noise)), 1, NOISY_LEAF))


def least_leaf(rows: TrainingSet, pilot: np.ndarray) -> int:
    """Return what the least leaf size must not exceed, given a tree that was grown without one.

    It is half the size of the smallest node that is beyond doubt, since folds and a teacher's rows
    do not hold an exact share of it. That need not be a leaf: free splits cut up a marker's rows.
    """
    judged = _judge(rows, pilot, 2 * NOISY_LEAF * rows.per_case)
    return min((ceil(size / 2) for _, size, sure in judged if sure), default=len(rows.task.stats))


def _without(nodes: np.ndarray, leaf: int) -> np.ndarray:
    """Return the tree with a leaf's sibling in their parent's place."""
    right = 1 + nodes[1, SIZE]
    on_left, on_right = nodes[1:right], nodes[right:]
    if leaf in (1, right):
        return on_right if leaf == 1 else on_left
    if leaf < right:
        return join(nodes[0], _without(on_left, leaf - 1), on_right)
    return join(nodes[0], on_left, _without(on_right, leaf - right))


def without_doubtful_leaves(rows: TrainingSet, nodes: np.ndarray) -> np.ndarray:
    """Remove each leaf of fewer than `rows.small_leaf` rows that is not beyond doubt."""
    while rows.min_leaf < rows.small_leaf:
        doubtful = (node for node, _, sure in _judge(rows, nodes, rows.small_leaf) if not sure)
        leaf = next((node for node in doubtful if nodes[node, FEATURE] == LEAF), None)
        if leaf is None:
            break
        nodes = _without(nodes, leaf)
    return nodes
