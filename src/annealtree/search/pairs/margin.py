"""Put a plain split in the place of each pair that is not clearly better.

The kernels charge every split alike, so the margin is applied to the trees that they return.
"""

import numpy as np

from annealtree.engine.nodes import CUT, FEATURE, LEAF, MISSING_LEFT, SIZE, find_leaves
from annealtree.engine.problem import Columns, Problem
from annealtree.search.anneal.runner import TreeSpace
from annealtree.search.run import Run
from annealtree.search.training_set import TrainingSet, node_sums, parents
from annealtree.tasks.base import Task

# A pair must save this share of the tree's loss, and the loss of this many average rows.
_OF_LOSS, _OF_ROWS = 0.005, 8


def _cost_of_going_left(
    columns: Columns, task: Task, nodes: np.ndarray, node: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a split's rows, and how much more each loses in its left subtree than in its right."""
    leaf = find_leaves(columns, nodes)
    estimates = node_sums(parents(nodes), task, leaf, None).estimates(task, 0.0)
    rows, losses = np.flatnonzero((leaf >= node) & (leaf < node + nodes[node, SIZE])), []
    for child in (node + 1, node + 1 + nodes[node + 1, SIZE]):
        reached = child + find_leaves(columns, nodes[child : child + nodes[child, SIZE]])
        losses.append(task.held_out_loss(estimates[reached[rows]], task.stats[rows], "honest"))
    return rows, losses[0] - losses[1]


def _with_plain_split(
    problem: Problem, task: Task, nodes: np.ndarray, node: int, features: list[int]
) -> np.ndarray:
    """Return the tree with the threshold on one feature that best feeds the node's subtrees."""
    rows, extra = _cost_of_going_left(problem.columns, task, nodes, node)
    options = []
    for feature in features:
        n_codes = problem.columns.n_values[feature] + 1
        by_code = np.bincount(problem.columns.codes[feature, rows], extra, n_codes)
        below = by_code[:-1].cumsum()
        for missing_left in (0, 1):
            left = below + missing_left * by_code[-1]
            options.append((left.min(), False, feature, left.argmin() + 1, missing_left))
            options.append(
                (extra.sum() - left.max(), True, feature, left.argmax() + 1, missing_left)
            )
    _, swapped, *split = min(options)
    changed = nodes.copy()
    changed[node, [FEATURE, CUT, MISSING_LEFT]] = split
    if swapped:
        below_node = slice(node + 1, node + nodes[node, SIZE])
        changed[below_node] = np.roll(nodes[below_node], -nodes[node + 1, SIZE], axis=0)
    return changed


def _rivals(rows: TrainingSet, nodes: np.ndarray, node: int) -> list[int]:
    """List the columns that could take a pair's place: those of any candidate, or of the tree."""
    n_plain = len(rows.columns.codes) - len(rows.pairs)
    others = {j for j in np.delete(nodes[:, FEATURE], node).tolist() if j != LEAF}
    read = {k for j in others for k in ((j,) if j < n_plain else rows.pairs[j - n_plain][:2])}
    most = rows.steering.constraints.max_variables if rows.steering else None
    if most is None or len(read) < most:
        read |= {j for pair in rows.pairs for j in pair[:2]}
    return sorted(j for j in read if not rows.columns.categorical[j])


def prefer_plain(
    rows: TrainingSet, problem: Problem, run: Run, nodes: np.ndarray, space: TreeSpace
) -> np.ndarray:
    """Return a feasible tree of the searched problem in which every pair earns its margin."""
    n_plain = len(problem.columns.codes) - len(rows.pairs)
    loss = space.cost(problem._replace(penalty=0.0), nodes)
    margin = loss * max(_OF_LOSS, _OF_ROWS / len(problem.stats)) + problem.tolerance
    node = 0
    while node < len(nodes):
        if nodes[node, FEATURE] >= n_plain:
            allowed, rivals = space.cost(problem, nodes) + margin, _rivals(rows, nodes, node)
            plain = _with_plain_split(problem, rows.searched_task, nodes, node, rivals)
            if space.cost(problem, plain) <= allowed:
                plain = space.repair(problem, run, plain)
                if space.cost(problem, plain) <= allowed:
                    nodes, node = plain, -1  # the other pairs now have other rows
        node += 1
    return space.prune(problem, nodes)
