"""From the kernels' nodes to the result of a search: a tree on real values, with its estimates."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from annealtree.core.pairs import Pair, feature_values
from annealtree.core.tree import Tree
from annealtree.engine.nodes import BITS, CUT, FEATURE, LEAF, MISSING_LEFT, SIZE
from annealtree.engine.problem import Columns
from annealtree.learners.teachers import teacher_name
from annealtree.search.constraints import StatedSplit
from annealtree.search.monotone import keep_monotone, pooled_sums
from annealtree.search.pairs.thresholds import pair_threshold
from annealtree.search.request import Found, Request
from annealtree.search.run import Run
from annealtree.search.settings import Tuning
from annealtree.search.steered.decoding import decode_steered
from annealtree.search.training_set import TaughtRows, TrainingSet, node_sums
from annealtree.tables.column import UNSEEN
from annealtree.tasks.base import Task


def decode(
    nodes: np.ndarray,
    columns: Columns,
    X: np.ndarray,
    weight: np.ndarray,
    pick_threshold: Callable[[int, float, float], float],
    pairs: tuple[Pair, ...] = (),
    stated: Mapping[int, StatedSplit] | None = None,
) -> Tree:
    """Restate a tree on the real values. Each split must have training rows on both sides.

    Children may change places, to meet the conventions of `Tree`. The last columns stand for
    `pairs`, of which the tree keeps those that it tests. Some nodes' splits may be `stated`.
    """
    feature, right = np.full(len(nodes), -1), np.full(len(nodes), -1)
    threshold = np.full(len(nodes), np.nan)
    missing_left, saw_missing = np.zeros((2, len(nodes)), dtype=bool)
    levels: list[tuple[int, ...]] = [()] * len(nodes)
    kept: dict[Pair, int] = {}
    pending = [(0, 0, np.arange(len(X)))]
    while pending:
        node, at, rows = pending.pop()
        column = int(nodes[node, FEATURE])
        if column == LEAF:
            continue
        codes, values = columns.codes[column, rows], feature_values(X, rows, column, pairs)
        missing = codes == columns.n_values[column]
        if columns.categorical[column]:
            left = (nodes[node, BITS + (codes >> 6)] >> (codes & 63)) & 1 == 1
        else:
            left = np.where(missing, nodes[node, MISSING_LEFT] == 1, codes < nodes[node, CUT])
        only_missing = np.array_equal(left, missing) or np.array_equal(left, ~missing)
        on_left, on_right = rows.compress(left), rows.compress(~left)
        heavier_left = weight[on_left].sum() > weight[on_right].sum()
        first, second = node + 1, node + 1 + nodes[node + 1, SIZE]
        given = stated.get(node) if stated else None
        if given:
            swap = given.swap
        elif only_missing:
            swap = left[missing][0] != columns.categorical[column]
        elif columns.categorical[column]:
            rare = left[values == UNSEEN]  # they have no number by which a split could list them
            swap = rare[0] if len(rare) else heavier_left
        else:
            swap = False
        if swap:
            first, second, left, heavier_left = second, first, ~left, not heavier_left
            on_left, on_right = on_right, on_left
        feature[at], right[at], saw_missing[at] = column, at + 1 + nodes[first, SIZE], missing.any()
        pair = pairs[column - X.shape[1]] if column >= X.shape[1] else None
        if pair:
            feature[at] = kept.setdefault(pair, X.shape[1] + len(kept))
        missing_left[at] = left[missing][0] if saw_missing[at] else heavier_left
        if given:
            threshold[at], levels[at] = given.threshold, given.levels
            if given.missing_left is not None:
                missing_left[at] = given.missing_left
        elif columns.categorical[column]:
            levels[at] = tuple(np.unique(values[left & ~missing]).astype(int).tolist())
        elif only_missing:
            threshold[at] = np.inf
        else:
            below, above = values.compress(left & ~missing), values.compress(~left & ~missing)
            gap = float(below.max()), float(above.min())
            threshold[at] = pair_threshold(pair, X, *gap) if pair else pick_threshold(column, *gap)
        pending += [(first, at + 1, on_left), (second, right[at], on_right)]
    return Tree(feature, right, threshold, tuple(levels), missing_left, saw_missing, tuple(kept))


def _importances(tree: Tree, gains: np.ndarray, n_columns: int) -> np.ndarray:
    """Add up the splits' gains by column. The two columns of a pair get half each."""
    importances = np.zeros(n_columns)
    for node, gain in zip(tree.splits, gains, strict=True):
        read = list(tree.columns_of(node, n_columns))
        importances[read] += gain / len(read)
    return importances


def describe(
    nodes: np.ndarray,
    columns: Columns,
    X: np.ndarray,
    task: Task,
    request: Request,
    run: Run | None = None,
) -> Found:
    """Do as `describe_rows` does, for a search without a teacher, pairs or constraints."""
    return describe_rows(nodes, TrainingSet(columns, task, request.min_leaf or 1), X, request, run)


def decode_rows(nodes: np.ndarray, rows: TrainingSet, X: np.ndarray, request: Request) -> Tree:
    """Decode a tree that may have pairs and constraints."""
    weight = rows.task.weight
    plain = partial(decode, nodes, rows.columns, X, weight, request.pick_threshold, rows.pairs)
    return plain() if rows.steering is None else decode_steered(nodes, rows, X, request, plain)


def describe_rows(
    nodes: np.ndarray, rows: TrainingSet, X: np.ndarray, request: Request, run: Run | None = None
) -> Found:
    """Decode a tree, and describe it as `describe_tree` does."""
    tree = decode_rows(nodes, rows, X, request)
    return describe_tree(tree, X, rows.task, request, run, rows.taught)


def describe_tree(
    tree: Tree,
    X: np.ndarray,
    task: Task,
    request: Request,
    run: Run | None = None,
    taught: TaughtRows | None = None,
) -> Found:
    """Score a tree on the real values, and estimate its nodes. The complexity must be a number.

    The tree's objective ends the history of `run`, if one is given.
    """
    assert not isinstance(request.complexity, Tuning)
    taught = taught if len(tree.splits) else None  # one leaf needs no guide
    routed = None if taught is None or taught.X is None else (taught.task, tree.apply(taught.X))
    trained = node_sums(tree.parent, task, tree.apply(X), routed)
    node_loss, splits, scale = task.leaf_losses(trained.sums), tree.splits, task.scale
    node_loss[trained.weight == 0] = 0.0
    shrinkage = request.shrinkage or 0.0
    estimates, loss = trained.estimates(task, shrinkage), float(node_loss[tree.leaves].sum())
    if request.monotone is not None:
        estimates, loss = keep_monotone(tree, request.monotone, task, trained, estimates)
        # A split gets no credit for a difference that pooling takes away.
        node_loss = task.leaf_losses(pooled_sums(tree, request.monotone, task, trained))
        node_loss[trained.weight == 0] = 0.0
    loss = loss / scale if scale else 0.0
    gains = np.maximum(node_loss[splits] - node_loss[splits + 1] - node_loss[tree.right[splits]], 0)
    if request.monotone is not None:
        gains[gains < 1e-10 * len(X)] = 0.0  # rounding, between leaves of one block
    importances = _importances(tree, gains, X.shape[1])
    objective = loss + request.complexity * len(splits)
    history = [step for step in (run.history if run else []) if step[1] > objective + 1e-12]
    reached = run.history[len(history) :] if run else []
    history.append((reached[0][0] if reached else run.elapsed if run else 0.0, objective))
    return Found(
        tree,
        task.in_outcome_units(estimates),
        importances / (importances.sum() or 1.0),
        loss,
        float(request.complexity),
        shrinkage,
        request.robustness or 0.0,
        request.min_leaf or 1,
        np.array(history),
        teacher=None if taught is None else teacher_name(request.teacher),
    )
