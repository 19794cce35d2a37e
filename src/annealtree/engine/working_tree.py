"""The tree that a search edits, with its rows laid out and its costs kept current.

The rows of a node are `rows[START : START + COUNT]`, its left child's first. After an edit, `place`
lays out the changed subtree again.

Error and regret are flat almost everywhere, which blinds a search. It may therefore minimise an
*energy*: `blend[SHARP]` times the loss plus `blend[SMOOTH]` times a squared-error relative of it.
For the other losses the energy is the loss. Both include the penalty of the splits.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel, move_rows
from annealtree.engine.leaf_loss import leaf_loss
from annealtree.engine.losses import ERROR, GUARDED_REGRET, REGRET, TINY, Loss
from annealtree.engine.nodes import (
    BITS,
    CUT,
    FEATURE,
    LEAF,
    MISSING_LEFT,
    SIZE,
    copy_nodes,
    goes_left,
    node_width,
    right_child,
)
from annealtree.engine.problem import Problem, possible_leaves
from annealtree.engine.rng import scramble
from annealtree.engine.rows import partition, sum_rows

START, COUNT, DEPTH, ROWS_KEY, SHAPE_KEY = range(5)
ENERGY, COST = range(2)
SHARP, SMOOTH = range(2)
FLAT_LOSSES = (ERROR, REGRET, GUARDED_REGRET)


class WorkingTree(NamedTuple):
    """A tree being edited. `nodes`, `info` and `value` have one row a node."""

    nodes: np.ndarray
    info: np.ndarray  # START, COUNT, DEPTH, and hashes of the node's rows and of its subtree
    value: np.ndarray  # ENERGY and COST of the subtree
    rows: np.ndarray
    spare: np.ndarray  # as long as `rows`
    blend: np.ndarray
    sums: np.ndarray  # scratch for one leaf


def max_nodes(problem: Problem) -> int:
    """Return the size of the largest placed tree. Within a move it may have twice `max_leaves`."""
    return 2 * min(possible_leaves(problem), 2 * problem.max_leaves) - 1


def new_working_tree(problem: Problem) -> WorkingTree:
    """Allocate a working tree, with room for a move that doubles the tree before it is repaired."""
    room = 2 * max_nodes(problem) + 3
    return WorkingTree(
        np.zeros((room, node_width(problem.columns)), dtype=np.int64),
        np.zeros((room, 5), dtype=np.int64),
        np.zeros((room, 2)),
        np.zeros(len(problem.stats), dtype=np.uint32),
        np.zeros(len(problem.stats), dtype=np.uint32),
        np.array([1.0, 0.0]),
        np.zeros((1, problem.stats.shape[1])),
    )


@inline
def is_flat(loss: Loss) -> bool:
    """Say whether a loss is one that `blend` smooths."""
    return loss.code in FLAT_LOSSES


def smooth_unit(problem: Problem) -> float:
    """Return the weight at which the smooth loss is about as large as the loss; 0 if it has none.

    One very poor treatment can make the squared regrets dwarf all that a policy could gain.
    """
    if problem.loss.code in (REGRET, GUARDED_REGRET):
        regret = problem.stats[:, : problem.stats.shape[1] // (1 + (problem.loss.code != REGRET))]
        spread = len(regret) * (regret - regret.mean(axis=1, keepdims=True)).var(axis=0).sum()
        return min(1.0, problem.scale / spread) if spread else 0.0
    return float(problem.loss.code in FLAT_LOSSES)


@inline
def leaf_energy(loss: Loss, blend: np.ndarray, sums: np.ndarray, leaf: int, count: int) -> float:
    """Return the energy of a leaf of `count` rows. An empty leaf has none."""
    if count == 0:
        return 0.0
    plain = leaf_loss(loss, sums, leaf)
    if blend[SMOOTH] == 0.0 or not is_flat(loss):
        return plain
    if loss.code == GUARDED_REGRET and plain >= loss.forbidden:
        return plain
    width = sums.shape[1] // 2 if loss.code == GUARDED_REGRET else sums.shape[1]
    total = squares = 0.0
    for k in range(width):
        total += sums[leaf, k]
        squares += sums[leaf, k] * sums[leaf, k]
    if loss.code == ERROR:
        smooth = total - squares / max(total, TINY)
    else:
        smooth = (total * total / width - squares) / count
    return blend[SHARP] * plain + blend[SMOOTH] * smooth


@inline
def toward(nodes: np.ndarray, ancestor: int, node: int) -> int:
    """Return the child of `ancestor` under which `node` lies."""
    right = right_child(nodes, ancestor)
    return right if node >= right else ancestor + 1


@kernel
def resize(working: WorkingTree, node: int, size: int) -> None:
    """Make the run of a subtree `size` rows long, keeping its first rows."""
    nodes, info, value = working.nodes, working.info, working.value
    end, total = node + nodes[node, SIZE], nodes[0, SIZE]
    shift = size - nodes[node, SIZE]
    if shift == 0:
        return
    ancestor = 0
    while ancestor != node:
        nodes[ancestor, SIZE] += shift
        ancestor = toward(nodes, ancestor, node)
    nodes[node, SIZE] = size
    move_rows(nodes, end, end + shift, total - end)
    move_rows(info, end, end + shift, total - end)
    move_rows(value, end, end + shift, total - end)


@inline
def clear(nodes: np.ndarray, node: int) -> None:
    """Write a leaf into one row."""
    for field in range(nodes.shape[1]):
        nodes[node, field] = 0
    nodes[node, FEATURE], nodes[node, SIZE] = LEAF, 1


@kernel
def make_leaf(working: WorkingTree, node: int) -> None:
    """Replace a subtree by a leaf."""
    resize(working, node, 1)
    clear(working.nodes, node)


@kernel
def promote(working: WorkingTree, node: int, child: int) -> None:
    """Replace a subtree by one of its own."""
    nodes = working.nodes
    old, new = nodes[node, SIZE], nodes[child, SIZE]
    copy_nodes(nodes, child, nodes, node, new)
    nodes[node, SIZE] = old
    resize(working, node, new)


@kernel
def set_split(working: WorkingTree, node: int, splits: np.ndarray, which: int) -> None:
    """Give a node the split in `splits[which]`. It keeps its subtrees, or gains two leaves."""
    nodes = working.nodes
    if nodes[node, FEATURE] == LEAF:
        resize(working, node, 3)
        clear(nodes, node + 1)
        clear(nodes, node + 2)
    size = nodes[node, SIZE]
    copy_nodes(splits, which, nodes, node, 1)
    nodes[node, SIZE] = size


@kernel
def graft(working: WorkingTree, node: int, source: np.ndarray, start: int) -> None:
    """Replace a subtree by a subtree of another array."""
    resize(working, node, source[start, SIZE])
    copy_nodes(source, start, working.nodes, node, source[start, SIZE])


@kernel
def _total(working: WorkingTree, node: int, penalty: float) -> None:
    """Work out a split's costs and keys from its children's."""
    nodes, info, value = working.nodes, working.info, working.value
    left, right = node + 1, right_child(nodes, node)
    value[node, ENERGY] = value[left, ENERGY] + value[right, ENERGY] + penalty
    value[node, COST] = value[left, COST] + value[right, COST] + penalty
    info[node, ROWS_KEY] = info[left, ROWS_KEY] ^ info[right, ROWS_KEY]
    key = nodes[node, FEATURE] << 33 | nodes[node, CUT] << 1 | nodes[node, MISSING_LEFT]
    for field in range(BITS, nodes.shape[1]):
        key = scramble(key) ^ nodes[node, field]
    key = scramble(scramble(key) ^ info[left, SHAPE_KEY])
    info[node, SHAPE_KEY] = scramble(key ^ info[right, SHAPE_KEY])


@kernel
def _make_room(problem: Problem, working: WorkingTree, node: int, n_left: int) -> bool:
    """Move a threshold toward a side that is a little short of rows for its leaves, if one is.

    Say whether it moved. Afterwards neither side is short.
    """
    nodes, columns = working.nodes, problem.columns
    start, count, feature = (
        working.info[node, START],
        working.info[node, COUNT],
        nodes[node, FEATURE],
    )
    least = problem.min_leaf * ((nodes[node + 1, SIZE] + 1) // 2)
    most = count - problem.min_leaf * ((nodes[right_child(nodes, node), SIZE] + 1) // 2)
    upward = least <= 2 * n_left < 2 * least
    downward = count - most <= 2 * (count - n_left) < 2 * (count - most)
    if columns.categorical[feature] or least > most or not (upward or downward):
        return False
    cut = near = nodes[node, CUT]
    far, reached = columns.n_values[feature] + 1 if upward else -1, -1
    while abs(far - near) > 1:
        nodes[node, CUT], taken = (near + far) // 2, 0
        for row in working.rows[start : start + count]:
            taken += goes_left(columns, nodes, node, row)
        if taken >= least if upward else taken <= most:
            far, reached = nodes[node, CUT], taken
        else:
            near = nodes[node, CUT]
    nodes[node, CUT] = far if least <= reached <= most else cut
    return least <= reached <= most


@kernel
def place(problem: Problem, working: WorkingTree, top: int) -> None:
    """Lay out and score an edited subtree, and update its ancestors.

    It also repairs: a split below the depth limit becomes a leaf. One with too few rows on a
    side moves its threshold, or else gives way to its other side.
    """
    nodes, info, value = working.nodes, working.info, working.value
    node = top
    while node < top + nodes[top, SIZE]:
        start, count = info[node, START], info[node, COUNT]
        rows = working.rows[start : start + count]
        if nodes[node, FEATURE] == LEAF:
            key = 0
            sum_rows(problem.stats, rows, working.sums[0])
            for i in range(count):
                key ^= scramble(rows[i])
            value[node, COST] = leaf_loss(problem.loss, working.sums, 0)
            value[node, ENERGY] = leaf_energy(problem.loss, working.blend, working.sums, 0, count)
            info[node, ROWS_KEY], info[node, SHAPE_KEY] = key, 0
            node += 1
            continue
        if info[node, DEPTH] >= problem.max_depth or count < 2 * problem.min_leaf:
            make_leaf(working, node)
            continue
        n_left = partition(problem.columns, nodes, node, rows, working.spare)
        left, right = node + 1, right_child(nodes, node)
        if problem.min_leaf > 1 and _make_room(problem, working, node, n_left):
            continue
        if min(n_left, count - n_left) < problem.min_leaf:
            promote(working, node, right if n_left < problem.min_leaf else left)
            continue
        info[left, START], info[left, COUNT] = start, n_left
        info[right, START], info[right, COUNT] = start + n_left, count - n_left
        info[left, DEPTH] = info[right, DEPTH] = info[node, DEPTH] + 1
        node += 1
    for node in range(top + nodes[top, SIZE] - 1, top - 1, -1):
        if nodes[node, FEATURE] != LEAF:
            _total(working, node, problem.penalty)
    for depth in range(info[top, DEPTH] - 1, -1, -1):
        ancestor = 0
        for _ in range(depth):
            ancestor = toward(nodes, ancestor, top)
        _total(working, ancestor, problem.penalty)


@kernel
def load(working: WorkingTree, tree: np.ndarray) -> None:
    """Start afresh from a tree, which `place` must then lay out."""
    for row in range(len(working.rows)):
        working.rows[row] = row
    copy_nodes(tree, 0, working.nodes, 0, tree[0, SIZE])
    working.info[0, START], working.info[0, COUNT], working.info[0, DEPTH] = 0, len(working.rows), 0


@kernel
def copy_tree(source: WorkingTree, target: WorkingTree, top: int) -> None:
    """Copy a placed tree, with the rows of one subtree. That is quicker than placing it again."""
    size = source.nodes[0, SIZE]
    copy_nodes(source.nodes, 0, target.nodes, 0, size)
    copy_nodes(source.info, 0, target.info, 0, size)
    copy_nodes(source.value, 0, target.value, 0, size)
    start, count = source.info[top, START], source.info[top, COUNT]
    rows, copied = source.rows[start : start + count], target.rows[start : start + count]
    for i in range(len(rows)):
        copied[i] = rows[i]


@inline
def can_split(problem: Problem, working: WorkingTree, node: int) -> bool:
    """Say whether a node has the depth and the rows for a split."""
    return (working.info[node, DEPTH] < problem.max_depth) & (
        working.info[node, COUNT] >= 2 * problem.min_leaf
    )
