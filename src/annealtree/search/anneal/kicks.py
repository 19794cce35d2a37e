"""The disturbances that a move starts with. Each edits one subtree, which must then be placed.

RESPLIT  the best split among a few random features, over the node's subtrees in either order
INSERT   the same over the node's whole subtree and a new leaf, which pushes the subtree down
NUDGE    a nearby threshold, or one level moved
LIFT     a split from further down, over two copies of the subtree: a rotation
HOIST    one child in the node's place
CROSS    a subtree of another chain's tree in the node's place
REGROW   a random split over two leaves; it also stands in where another kick cannot apply
"""

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, kernel
from annealtree.engine.nodes import (
    BITS,
    CUT,
    FEATURE,
    LEAF,
    MISSING_LEFT,
    SIZE,
    copy_nodes,
    flip_level,
    right_child,
)
from annealtree.engine.problem import Columns
from annealtree.engine.rng import below, scramble, uniform
from annealtree.engine.working_tree import (
    COUNT,
    SHAPE_KEY,
    START,
    WorkingTree,
    clear,
    graft,
    promote,
    set_split,
)

KICKS = ("resplit", "insert", "nudge", "lift", "hoist", "cross", "regrow")
RESPLIT, INSERT, NUDGE, LIFT, HOIST, CROSS, REGROW = range(len(KICKS))


@inline
def draw_kick(state: np.ndarray, odds: np.ndarray) -> int:
    """Draw a kick by its cumulative odds."""
    kick, draw = 0, uniform(state) * odds[-1]
    while odds[kick] <= draw:
        kick += 1
    return kick


@kernel
def _random_split(nodes: np.ndarray, top: int, state: np.ndarray) -> int:
    """Draw one of the splits of a subtree that has some."""
    while True:
        node = top + below(state, nodes[top, SIZE])
        if nodes[node, FEATURE] != LEAF:
            return node


@kernel
def _draw_split(
    columns: Columns,
    working: WorkingTree,
    node: int,
    near: bool,
    draft: np.ndarray,
    state: np.ndarray,
) -> None:
    """Write a random split into `draft[0]`: any at all, or one `near` the node's own."""
    start, count = working.info[node, START], working.info[node, COUNT]
    clear(draft, int64(0))
    draft[0, FEATURE], draft[0, MISSING_LEFT] = below(state, len(columns.codes)), below(state, 2)
    if near:
        copy_nodes(working.nodes, node, draft, 0, 1)
    feature = draft[0, FEATURE]
    code = columns.codes[feature, working.rows[start + below(state, count)]]
    if columns.categorical[feature]:
        draft[0, MISSING_LEFT] = 0
        for word in range(0 if near else draft.shape[1] - BITS):
            draft[0, BITS + word] = scramble(below(state, 2**52)) << 1 | below(state, 2)
        flip_level(draft, 0, code)
        return
    # The nearest of a few rows' values: the more are drawn, the shorter the step.
    for _ in range(int(min(count, 256) ** uniform(state)) if near else 0):
        other = columns.codes[feature, working.rows[start + below(state, count)]]
        if abs(other + 0.5 - draft[0, CUT]) < abs(code + 0.5 - draft[0, CUT]):
            code = other
    upward = code >= draft[0, CUT] if near else code == 0 or uniform(state) < 0.5
    draft[0, CUT] = min(code + upward, columns.n_values[feature])


@kernel
def _rebuild(working: WorkingTree, node: int, draft: np.ndarray, left: int, right: int) -> None:
    """Put the split in `draft[0]` over copies of two subtrees; -1 stands for a new leaf."""
    size = 1
    for child in (left, right):
        if child < 0:
            clear(draft, size)
        else:
            copy_nodes(working.nodes, child, draft, size, working.nodes[child, SIZE])
        size += draft[size, SIZE]
    draft[0, SIZE] = size
    graft(working, node, draft, int64(0))


@kernel
def disturb(
    columns: Columns,
    working: WorkingTree,
    node: int,
    kick: int,
    donor: np.ndarray,
    draft: np.ndarray,
    state: np.ndarray,
) -> bool:
    """Apply a kick, and say whether a sweep must still choose the node's split."""
    nodes, new, first = working.nodes, int64(-1), int64(0)
    if (
        kick == REGROW
        or nodes[node, FEATURE] == LEAF
        or (kick == LIFT and nodes[node, SIZE] == 3)
        # A donor found on a sample, with smaller leaves, may be too large to fit.
        or (kick == CROSS and not 1 < donor[0, SIZE] <= len(nodes) - nodes[0, SIZE])
    ):
        _draw_split(columns, working, node, False, draft, state)
        _rebuild(working, node, draft, new, new)
        return False
    left, right = node + 1, right_child(nodes, node)
    heads = uniform(state) < 0.5
    if kick in (RESPLIT, INSERT):
        if kick == INSERT:
            left, right = node, new
        copy_nodes(nodes, node, draft, first, 1)
        _rebuild(working, node, draft, left if heads else right, right if heads else left)
        # The sweep comes before `place`, and must not be recalled under the old subtrees' keys.
        working.info[node + 1, SHAPE_KEY] = below(state, 2**52)
        working.info[right_child(nodes, node), SHAPE_KEY] = 0
        return True
    if kick == NUDGE:
        _draw_split(columns, working, node, True, draft, state)
        set_split(working, node, draft, first)
    elif kick == LIFT:
        lifted = node
        while lifted == node:
            lifted = _random_split(nodes, node, state)
        copy_nodes(nodes, lifted, draft, first, 1)
        _rebuild(working, node, draft, node, node)
    elif kick == HOIST:
        promote(working, node, left if heads else right)
    else:
        graft(working, node, donor, _random_split(donor, first, state))
    return False
