"""The energy of a whole tree under the constraints, from the sums of its leaves.

Leaves that are out of order are pooled, and a pool has the loss of one leaf. So a tree's energy is
never less than it is without the constraints. The order is that of `core.monotone`, but on codes:
a column that has no missing value, and a level that no row has, add nothing to it.
"""

from typing import NamedTuple

import numpy as np

from annealtree.core.isotonic import find_blocks
from annealtree.engine.compiling.jit import address_of, call, entry, inline, int64, kernel, shared
from annealtree.engine.leaf_loss import leaf_loss
from annealtree.engine.losses import RATE_LOSSES, REGRET, SQUARED, Loss
from annealtree.engine.nodes import BITS, CUT, FEATURE, LEAF, MISSING_LEFT, SIZE, right_child
from annealtree.engine.problem import Columns, Problem
from annealtree.engine.working_tree import COST, ENERGY, leaf_energy
from annealtree.search.steered.constraints import CodedConstraints

# A node's box, for one feature: its range of codes, then a bit for each level that can reach it.
# The one bit of a numeric feature is for its missing values.
_LOW, _HIGH, _LEVELS = range(3)
_find_blocks = kernel(find_blocks)


class Pools(NamedTuple):
    """One thread's scratch, and the constraints that it serves."""

    constraints: CodedConstraints
    address: int  # of the compiled `_weigh`
    sums: np.ndarray  # (n_nodes, n_stats): the caller fills in those of the leaves
    counts: np.ndarray  # likewise
    result: np.ndarray  # ENERGY and COST
    items: np.ndarray  # the nodes that are being ordered
    axes: np.ndarray  # the features that the tree tests
    boxes: np.ndarray  # (n_nodes, n_axes, _LEVELS + n_words)
    precedes: np.ndarray
    terms: np.ndarray
    links: np.ndarray
    flow: np.ndarray
    pooled: np.ndarray  # (1, n_stats)


def new_pools(problem: Problem, constraints: CodedConstraints, n_nodes: int, n_items: int) -> Pools:
    """Allocate for trees of `n_nodes` nodes, of which `n_items` are ordered at once.

    The first call loads or compiles the kernel.
    """
    n_stats, n = problem.stats.shape[1], n_items if len(constraints.directions) else 0
    n_axes = min(n, len(constraints.reads))
    n_words = max(1, constraints.skeleton.shape[1] - BITS)
    pools = Pools(
        constraints,
        0,
        np.zeros((n_nodes, n_stats)),
        np.zeros(n_nodes, dtype=np.int64),
        np.zeros(2),
        np.zeros(n_nodes, dtype=np.int64),
        np.zeros(n_axes, dtype=np.int64),
        np.zeros((n_nodes, n_axes, _LEVELS + n_words), dtype=np.int64),
        np.zeros((n, n), dtype=bool),
        np.zeros((3, n)),
        np.zeros((4, n), dtype=np.int64),
        np.zeros((n, n)),
        np.zeros((1, n_stats)),
    )
    address = address_of(_weigh, problem, pools, constraints.skeleton, np.zeros(2), 0)
    return pools._replace(address=address)


@inline
def has_missing(columns: Columns, feature: int) -> bool:
    """Say whether any row lacks a feature."""
    last = columns.order[feature, columns.order.shape[1] - 1]
    return columns.codes[feature, last] == columns.n_values[feature]


@inline
def _fill_boxes(columns: Columns, nodes: np.ndarray, axes: np.ndarray, boxes: np.ndarray) -> int:
    """List the tree's features in `axes`, work out each node's box, and count the features."""
    n_axes, width = 0, boxes.shape[2]
    for node in range(nodes[0, SIZE]):
        feature, axis = nodes[node, FEATURE], 0
        while axis < n_axes and axes[axis] != feature:
            axis += 1
        if feature == LEAF or axis < n_axes:
            continue
        axes[axis], n_axes = feature, n_axes + 1
        n_ranked = 0 if columns.categorical[feature] else columns.n_values[feature]
        n_bits = columns.n_values[feature] - n_ranked + has_missing(columns, feature)
        boxes[0, axis, _LOW], boxes[0, axis, _HIGH] = 0, n_ranked
        for field in range(_LEVELS, width):
            boxes[0, axis, field] = -1 if n_bits >= 64 else ~(int64(-1) << max(n_bits, 0))
            n_bits -= 64
    for node in range(nodes[0, SIZE]):
        if nodes[node, FEATURE] == LEAF:
            continue
        left, right, own = node + 1, right_child(nodes, node), 0
        for axis in range(n_axes):
            own = axis if axes[axis] == nodes[node, FEATURE] else own
            for field in range(width):
                boxes[left, axis, field] = boxes[right, axis, field] = boxes[node, axis, field]
        boxes[left, own, _HIGH] = min(boxes[node, own, _HIGH], nodes[node, CUT])
        boxes[right, own, _LOW] = max(boxes[node, own, _LOW], nodes[node, CUT])
        for field in range(_LEVELS, width):
            bits = nodes[node, MISSING_LEFT]
            if columns.categorical[axes[own]]:
                bits = nodes[node, BITS + field - _LEVELS]
            boxes[left, own, field] &= bits
            boxes[right, own, field] &= ~bits
    return n_axes


@kernel
def _can_move(boxes: np.ndarray, a: int, b: int, axis: int, direction: int, paired: bool) -> bool:
    """Say whether a feature that stays, rises or falls lets a row go from box a to box b."""
    low_a, high_a = boxes[a, axis, _LOW], boxes[a, axis, _HIGH]
    low_b, high_b = boxes[b, axis, _LOW], boxes[b, axis, _HIGH]
    can_rise, can_fall = direction < 0 or low_a < high_b, direction > 0 or low_b < high_a
    if low_a < high_a and low_b < high_b and can_rise and can_fall:
        return True
    in_both = 0
    for field in range(_LEVELS, boxes.shape[2] if direction == 0 or paired else 0):
        in_both |= boxes[a, axis, field] & boxes[b, axis, field]
    return in_both != 0


@kernel
def _order(columns: Columns, pools: Pools, nodes: np.ndarray, n: int) -> None:
    """Fill `precedes` for the first `n` items."""
    boxes, axes, directions = pools.boxes, pools.axes, pools.constraints.directions
    n_axes = _fill_boxes(columns, nodes, axes, boxes)
    for i in range(n):
        for j in range(n):
            pools.precedes[i, j] = False
    for row in range(len(directions)):
        moves = False
        for axis in range(n_axes):
            moves |= directions[row, axes[axis]] != 0
        for i in range(n if moves else 0):
            for j in range(n):
                axis = 0 if i != j else n_axes + 1
                while axis < n_axes:
                    feature = axes[axis]
                    paired = pools.constraints.reads[feature, 0] != feature
                    a, b = pools.items[i], pools.items[j]
                    can = _can_move(boxes, a, b, axis, directions[row, feature], paired)
                    axis += 1 if can else n_axes + 1
                pools.precedes[i, j] |= axis == n_axes


@inline
def _terms(loss: Loss, sums: np.ndarray, leaf: int, count: int) -> tuple[float, float]:
    """Return the total and the weight whose ratio rises with a leaf's prediction."""
    if loss.code == SQUARED:
        return sums[leaf, 1], sums[leaf, 0]
    if loss.code in RATE_LOSSES:
        return sums[leaf, 0], sums[leaf, 1]
    if loss.code == REGRET:
        return sums[leaf, 0] - sums[leaf, 1], float(count)
    return sums[leaf, 1], sums[leaf, 0] + sums[leaf, 1]


@inline
def fine(scale: float, floor: int, count: int) -> float:
    """Return the charge for a leaf short of rows: above any loss, and higher the shorter it is."""
    return 2 * scale * floor / (count + 0.5) if count < floor else 0.0


@shared
def _weigh(problem: Problem, pools: Pools, nodes: np.ndarray, blend: np.ndarray, floor: int) -> int:
    sums, counts, terms, pooled = pools.sums, pools.counts, pools.terms, pools.pooled
    constraints, n, extra = pools.constraints, 0, problem.penalty * (nodes[0, SIZE] // 2)
    for node in range(nodes[0, SIZE]):
        if nodes[node, FEATURE] == LEAF:
            extra += fine(problem.scale, floor, counts[node])
            pools.items[n] = node
            n += counts[node] > 0
        elif constraints.barred[nodes[node, FEATURE]]:  # only a random kick makes such a split
            extra += 2 * problem.scale
    out_of_order = False
    if len(constraints.directions):
        _order(problem.columns, pools, nodes, n)
        for i in range(n):
            terms[0, i], terms[1, i] = _terms(
                problem.loss, sums, pools.items[i], counts[pools.items[i]]
            )
        for i in range(n):
            for j in range(n):
                above = terms[0, i] * terms[1, j] > terms[0, j] * terms[1, i]
                out_of_order |= pools.precedes[i, j] & above
    n_blocks = n
    if out_of_order:
        n_blocks = _find_blocks(pools.precedes, terms, n, pools.links, pools.flow)
    energy = cost = extra
    for block in range(n_blocks):
        count = 0
        for k in range(sums.shape[1]):
            pooled[0, k] = 0.0
        for i in range(0 if out_of_order else block, n if out_of_order else block + 1):
            if not out_of_order or pools.links[0, i] == block:
                count += counts[pools.items[i]]
                for k in range(sums.shape[1]):
                    pooled[0, k] += sums[pools.items[i], k]
        energy += leaf_energy(problem.loss, blend, pooled, 0, count)
        cost += leaf_loss(problem.loss, pooled, 0)
    pools.result[ENERGY], pools.result[COST] = energy, cost
    return 50 + 10 * n + n * n * (len(constraints.directions) + 2 * out_of_order)


@inline
def weigh(problem: Problem, pools: Pools, nodes: np.ndarray, blend: np.ndarray, floor: int) -> int:
    """Put a tree's energy and cost in `pools.result`, and return the work spent.

    Each leaf with fewer than `floor` rows is fined. An empty one is left out of the order.
    """
    return call(pools.address, (problem, pools, nodes, blend, int64(floor)))


@entry
def weigh_tree(problem: Problem, pools: Pools, nodes: np.ndarray, blend: np.ndarray) -> None:
    """Do as `weigh` does, from Python and without fines."""
    weigh(problem, pools, nodes, blend, 0)


@entry
def order_nodes(columns: Columns, pools: Pools, nodes: np.ndarray) -> None:
    """Fill `precedes` for all of a tree's nodes, which gives the order of any pruning's leaves."""
    for node in range(nodes[0, SIZE]):
        pools.items[node] = node
    _order(columns, pools, nodes, nodes[0, SIZE])


@entry
def compiled_blocks(
    precedes: np.ndarray, terms: np.ndarray, n: int, links: np.ndarray, flow: np.ndarray
) -> int:
    """Do as `find_blocks` does, but fast enough for every pruning of every fold."""
    return _find_blocks(precedes, terms, n, links, flow)
