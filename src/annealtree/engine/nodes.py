"""A tree as the kernels store it: an int64 array with one row a node, in preorder.

A subtree is a run of rows, so it can be copied or replaced whole::

    row   0    1    2    3    4             0
    SIZE  5    3    1    1    1           /   \\       left child  = node + 1
                                         1     4      right child = node + 1 + SIZE[node + 1]
                                        / \\
                                       2   3

FEATURE is LEAF at a leaf. A numeric split sends codes below CUT left, and missing values too if
MISSING_LEFT is 1. A categorical split sends left the codes whose bit is set, in the words from
BITS on; there the missing code is a level like any other. Unused fields are 0.
"""

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, int64, uint32
from annealtree.engine.problem import Columns

FEATURE, SIZE, CUT, MISSING_LEFT, BITS = range(5)
LEAF = -1


def node_width(columns: Columns) -> int:
    """Return the length of a node's row."""
    levels = columns.n_values[columns.categorical]
    return BITS + (int(levels.max()) // 64 + 1 if len(levels) else 0)


def one_leaf(columns: Columns) -> np.ndarray:
    """Return the tree without a split."""
    nodes = np.zeros((1, node_width(columns)), dtype=np.int64)
    nodes[0, FEATURE], nodes[0, SIZE] = LEAF, 1
    return nodes


def join(split: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the tree with the node row `split` over two subtrees."""
    nodes = np.vstack([split, left, right])
    nodes[0, SIZE] = len(nodes)
    return nodes


@inline
def right_child(nodes: np.ndarray, node: int) -> int:
    """Return the right child of a split."""
    return node + 1 + nodes[node + 1, SIZE]


@inline
def count_leaves(nodes: np.ndarray, node: int) -> int:
    """Return the number of leaves in a subtree."""
    return (nodes[node, SIZE] + 1) >> 1


@inline
def goes_left(columns: Columns, nodes: np.ndarray, node: int, row: int) -> bool:
    """Say whether a split sends a row left."""
    at = uint32(node)
    feature = uint32(nodes[at, FEATURE])
    code = columns.codes[feature, row]
    if columns.categorical[feature]:
        return (nodes[at, BITS + (code >> 6)] >> (code & 63)) & 1 == 1
    return (code < nodes[at, CUT]) | (
        (nodes[at, MISSING_LEFT] == 1) & (code == columns.n_values[feature])
    )


@inline
def flip_level(nodes: np.ndarray, node: int, code: int) -> None:
    """Send a level to the other side of a categorical split."""
    nodes[node, BITS + (code >> 6)] ^= int64(1) << (code & 63)


@inline
def find_leaf(columns: Columns, nodes: np.ndarray, node: int, row: int) -> int:
    """Return the leaf that a row reaches from `node`."""
    while nodes[uint32(node), FEATURE] != LEAF:
        skipped = nodes[uint32(node + 1), SIZE]
        node += 1 + skipped * (not goes_left(columns, nodes, node, row))
    return node


@inline
def copy_nodes(source: np.ndarray, start: int, target: np.ndarray, to: int, count: int) -> None:
    """Copy `count` rows, first to last."""
    for i in range(count):
        for field in range(source.shape[1]):
            target[to + i, field] = source[start + i, field]


@entry
def _find_leaves(columns: Columns, nodes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = find_leaf(columns, nodes, 0, row)


def find_leaves(columns: Columns, nodes: np.ndarray) -> np.ndarray:
    """Return each row's leaf."""
    out = np.empty(columns.codes.shape[1], dtype=np.int64)
    _find_leaves(columns, np.ascontiguousarray(nodes), out)
    return out
