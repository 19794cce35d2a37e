"""The constraints as the kernels see them, and the two that bind a tree's shape.

The fixed splits form the *skeleton*, a tree with which every searched tree begins. No move changes
its shape, so a node is fixed if its path from the root leads to one of the skeleton's splits.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import inline, int64, kernel
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, right_child
from annealtree.engine.problem import Problem
from annealtree.engine.rows import partition
from annealtree.engine.working_tree import COUNT, DEPTH, START, WorkingTree, place

# What the search may change at a node.
ANYTHING, THRESHOLD, MISSING_SIDE, NOTHING = range(4)


class CodedConstraints(NamedTuple):
    """A *feature* is a column of the problem: a column of the table, or a pair of them."""

    skeleton: np.ndarray
    freedom: np.ndarray  # of each of the skeleton's nodes
    directions: np.ndarray  # (n_monotone, n_features), as `core.monotone.directions` gives them
    reads: np.ndarray  # (n_features, 2): the table's columns in each feature
    barred: np.ndarray  # (n_features,): the pairs that cannot be monotone
    max_variables: int
    max_leaves: int  # the problem's limit, or what the rows and the depth allow
    room: int  # the leaves that a tree may have within a move


@kernel
def freedom_of(constraints: CodedConstraints, nodes: np.ndarray, node: int) -> int:
    """Say what the search may change at a node."""
    at, twin = int64(0), int64(0)
    while at != node and constraints.skeleton[twin, FEATURE] != LEAF:
        if node >= right_child(nodes, at):
            at, twin = right_child(nodes, at), right_child(constraints.skeleton, twin)
        else:
            at, twin = at + 1, twin + 1
    return constraints.freedom[twin]


@kernel
def lay_out(
    problem: Problem, constraints: CodedConstraints, working: WorkingTree, top: int
) -> None:
    """Do as `place` does, but never move or remove a fixed split, however few its rows."""
    nodes, info, node = working.nodes, working.info, top
    while node < top + nodes[top, SIZE]:
        if freedom_of(constraints, nodes, node) == ANYTHING:
            place(problem, working, node)
            node += nodes[node, SIZE]
            continue
        start, count = info[node, START], info[node, COUNT]
        rows = working.rows[start : start + count]
        n_left = partition(problem.columns, nodes, node, rows, working.spare)
        left, right = node + 1, right_child(nodes, node)
        info[left, START], info[left, COUNT] = start, n_left
        info[right, START], info[right, COUNT] = start + n_left, count - n_left
        info[left, DEPTH] = info[right, DEPTH] = info[node, DEPTH] + 1
        node += 1


@inline
def mark_variables(
    constraints: CodedConstraints, nodes: np.ndarray, apart: int, used: np.ndarray
) -> int:
    """Flag the table's columns that the splits read, but for split `apart`, and count them."""
    count = 0
    for column in range(len(used)):
        used[column] = 0
    for node in range(nodes[0, SIZE]):
        for k in range(2 if node != apart and nodes[node, FEATURE] != LEAF else 0):
            column = constraints.reads[nodes[node, FEATURE], k]
            count += 1 - used[column]
            used[column] = 1
    return count


@kernel
def list_features(
    constraints: CodedConstraints, used: np.ndarray, n_more: int, features: np.ndarray
) -> int:
    """List the features that read at most `n_more` columns beyond those flagged, and count them."""
    count = 0
    for feature in range(len(features)):
        first, second = constraints.reads[feature, 0], constraints.reads[feature, 1]
        n_new = 1 - used[first] + (1 - used[second]) * (first != second)
        if n_new <= n_more and not constraints.barred[feature]:
            features[count] = feature
            count += 1
    return count


@kernel
def allowed_features(
    constraints: CodedConstraints,
    nodes: np.ndarray,
    node: int,
    used: np.ndarray,
    features: np.ndarray,
) -> int:
    """List the features on which a node may split, given the other splits, and count them."""
    if freedom_of(constraints, nodes, node) != ANYTHING:
        features[0] = nodes[node, FEATURE]
        return 1
    n_more = constraints.max_variables - mark_variables(constraints, nodes, node, used)
    return list_features(constraints, used, n_more, features)
