"""Batch pruning: the complexity and shrinkage at which pruned trees fit held-out rows best."""

from typing import NamedTuple

import numpy as np

from annealtree.engine.nodes import find_leaves
from annealtree.engine.problem import Columns, take_rows
from annealtree.engine.pruning import children
from annealtree.search.settings import Tuning
from annealtree.tasks.base import Task

_ONE_LEAF = 1.0  # a complexity that no split can pay
_SMOOTHING = 0.3  # in the logarithm of the complexity
# The standard errors by which a tree must beat a somewhat smaller one, and one leaf.
_ERRORS, _LEAF_ERRORS = 0.5, 1.5


class Fold(NamedTuple):
    """Training rows and held-out rows."""

    columns: Columns
    task: Task
    held_columns: Columns
    held_task: Task


class Curve(NamedTuple):
    """Held-out loss as a step function: `loss[:, i]` holds from `complexity[i]` on."""

    complexity: np.ndarray
    loss: np.ndarray  # one row for each shrinkage
    n_splits: np.ndarray


class Choice(NamedTuple):
    """What tuning chose, and each fold's held-out loss and tree size with it."""

    complexity: float
    shrinkage: float
    loss: np.ndarray
    n_splits: np.ndarray


def held_out_rows(task: Task, tuning: Tuning, seed: int) -> list[np.ndarray]:
    """Return a mask of each fold's held-out rows, stratified by class, event or outcome."""
    n_rows = len(task.stats)
    if tuning.holdout is not None:
        n_held = min(n_rows - 1, max(1, round(tuning.holdout * n_rows)))
        return [np.arange(n_rows) >= n_rows - n_held]
    stratum = task.strata
    shuffled = np.random.default_rng(seed).permutation(n_rows)
    n_folds = min(tuning.n_folds, n_rows)
    fold = np.empty(n_rows, dtype=np.int64)
    fold[shuffled[np.argsort(stratum[shuffled], kind="stable")]] = np.arange(n_rows) % n_folds
    return [fold == k for k in range(n_folds)]


def make_fold(columns: Columns, task: Task, held: np.ndarray) -> Fold:
    """Part the rows by a mask."""
    train, test = np.flatnonzero(~held), np.flatnonzero(held)
    return Fold(
        take_rows(columns, train), task.take(train), take_rows(columns, test), task.take(test)
    )


def vanishing_points(nodes: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """Return the penalty from which each node no longer splits, under weakest-link pruning."""
    point = np.zeros(len(nodes))
    # Per subtree: the (penalty, gain, splits) of each group of splits that vanish together.
    groups: dict[int, list[tuple[float, float, int]]] = {}
    for node, left, right in reversed(children(nodes)):
        rest = sorted(groups.pop(left, []) + groups.pop(right, []))
        gain, count = loss[node] - loss[left] - loss[right], 1
        while rest and rest[-1][0] >= gain / count:
            _, more, splits = rest.pop()
            gain, count = gain + more, count + splits
        point[node] = max(0.0, gain / count)
        groups[node] = [*rest, (point[node], gain, count)]
    for node, left, right in children(nodes):
        point[left], point[right] = min(point[left], point[node]), min(point[right], point[node])
    return point


def pruning_curve(nodes: np.ndarray, fold: Fold, shrinkages: np.ndarray, score: str) -> Curve:
    """Score every weakest-link pruning of a tree on the held-out rows."""
    leaves, size = find_leaves(fold.columns, nodes), len(nodes)
    sums, weight = fold.task.sums(leaves, size), np.bincount(leaves, fold.task.weight, size)
    held = fold.held_task.sums(find_leaves(fold.held_columns, nodes), size)
    parent = np.zeros(size, dtype=np.int64)
    for node, left, right in reversed(children(nodes)):
        parent[left] = parent[right] = node
        for totals in (sums, weight, held):
            totals[node] = totals[left] + totals[right]
    point = vanishing_points(nodes, fold.task.leaf_losses(sums)) / (fold.task.scale or 1.0)
    steps, step = np.unique(point, return_inverse=True)
    curves = []
    for shrinkage in shrinkages:
        values = fold.task.estimate(sums, weight, parent, shrinkage)
        loss = fold.task.held_out_loss(values, held, score)
        # A node is a leaf from its own point until its parent's.
        change = np.bincount(step, loss) - np.bincount(step[parent[1:]], loss[1:], len(steps))
        curves.append(change.cumsum())
    return Curve(steps, np.array(curves), size - np.bincount(step).cumsum())


def _step(curve: Curve, complexities: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.searchsorted(curve.complexity, complexities, "right") - 1)


def read(curve: Curve, complexities: np.ndarray) -> np.ndarray:
    """Return the loss at some complexities."""
    return curve.loss[:, _step(curve, complexities)]


def average(curves: list[Curve]) -> Curve:
    """Average step functions on the union of their breakpoints."""
    steps = np.unique(np.concatenate([curve.complexity for curve in curves]))
    n_splits = np.mean([curve.n_splits[_step(curve, steps)] for curve in curves], axis=0)
    return Curve(steps, np.mean([read(curve, steps) for curve in curves], axis=0), n_splits)


def _last_minimum(loss: np.ndarray) -> int:
    """Return the last place at which a loss is least, so that ties go to the smaller tree."""
    return int(np.flatnonzero(loss <= loss.min() + 1e-9 * max(1.0, abs(loss.min())))[-1])


def _as_published(curve: Curve) -> tuple[float, int]:
    """Choose the middle of a step with the least loss. The last step is taken to end at 1."""
    step = _last_minimum(curve.loss.min(axis=0))
    ends = np.append(curve.complexity, max(1.0, curve.complexity[-1]))
    return float(ends[step] + ends[step + 1]) / 2, int(curve.loss[:, step].argmin())


def _cautiously(curves: list[Curve]) -> tuple[float, int]:
    """Choose the largest complexity that the folds cannot tell from the best.

    The steps are narrow and noisy, so the curves are first smoothed over nearby complexities.
    """
    steps = np.concatenate([curve.complexity for curve in curves])
    steps = steps[steps > 1e-12]
    if not len(steps):
        return _ONE_LEAF, 0
    logs = np.arange(np.log(steps.min()) - 1, np.log(steps.max()) + 1, 0.1)
    nearby = np.exp(-0.5 * ((logs[:, None] - logs) / _SMOOTHING) ** 2)
    loss = np.array([read(curve, np.exp(logs)) for curve in curves]) @ (nearby / nearby.sum(axis=0))
    best = _last_minimum(loss.mean(axis=0).min(axis=0))
    shrinkage = int(loss.mean(axis=0)[:, best].argmin())
    one_leaf = [curve.loss[shrinkage, -1] for curve in curves]
    excess = np.column_stack([loss[:, shrinkage], one_leaf]) - loss[:, shrinkage, [best]]
    error = excess.std(axis=0) / np.sqrt(max(1, len(curves) - 1))
    if excess[:, -1].mean() <= _LEAF_ERRORS * error[-1] + 1e-9:
        return _ONE_LEAF, 0
    close = excess.mean(axis=0) <= _ERRORS * error + 1e-9
    while best + 1 < len(logs) and close[best + 1]:
        best += 1
    return float(np.exp(logs[best])), shrinkage


def choose(curves: list[Curve], shrinkages: np.ndarray, score: str) -> Choice:
    """Choose the complexity and shrinkage, given each fold's curve."""
    complexity, row = _as_published(average(curves)) if score == "thesis" else _cautiously(curves)
    loss = np.array([curve.loss[row, _step(curve, complexity)] for curve in curves])
    n_splits = np.array([curve.n_splits[_step(curve, complexity)] for curve in curves])
    return Choice(complexity, float(shrinkages[row]), loss, n_splits)


def clearly_better(choice: Choice, other: Choice) -> bool:
    """Say whether a choice beats another by a standard error, or at all with smaller trees."""
    gain = other.loss - choice.loss
    smaller = choice.n_splits.mean() < other.n_splits.mean()
    margin = 0.0 if smaller else gain.std() / np.sqrt(max(1, len(gain) - 1))
    return bool(gain.mean() > margin + 1e-9)
