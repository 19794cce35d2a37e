"""A chain's best tree, put together from the best subtrees that it has seen.

Subtrees on different rows are independent. While the chain is warm they are seldom all at their
best at once, so the record takes each one when it is, if the record then keeps within `max_leaves`.
"""

from annealtree.engine.compiling.jit import int64, kernel
from annealtree.engine.nodes import SIZE, count_leaves
from annealtree.engine.problem import Problem
from annealtree.engine.working_tree import COST, DEPTH, ROWS_KEY, WorkingTree, graft, toward


@kernel
def take_subtree(record: WorkingTree, place: int, working: WorkingTree, node: int) -> None:
    """Copy a subtree and its costs into the record, whose `rows` are not used."""
    graft(record, place, working.nodes, node)
    for i in range(working.nodes[node, SIZE]):
        record.value[place + i, COST] = working.value[node + i, COST]
        for field in (DEPTH, ROWS_KEY):
            record.info[place + i, field] = working.info[node + i, field]


@kernel
def update_record(
    problem: Problem, record: WorkingTree, working: WorkingTree, changed: int
) -> None:
    """Take the changed subtree, and each above it, if it beats the record's on the same rows."""
    for depth in range(working.info[changed, DEPTH], -1, -1):
        node = int64(0)
        for _ in range(depth):
            node = toward(working.nodes, node, changed)
        for place in range(record.nodes[0, SIZE]):
            if record.info[place, ROWS_KEY] == working.info[node, ROWS_KEY]:
                gain = record.value[place, COST] - working.value[node, COST]
                others = count_leaves(record.nodes, 0) - count_leaves(record.nodes, place)
                fits = others + count_leaves(working.nodes, node) <= problem.max_leaves
                if fits and record.info[place, DEPTH] <= depth and gain > problem.tolerance:
                    _improve(record, place, working, node, gain)
                break


@kernel
def _improve(record: WorkingTree, place: int, working: WorkingTree, node: int, gain: float) -> None:
    ancestor, shift = int64(0), record.info[place, DEPTH] - working.info[node, DEPTH]
    while ancestor != place:
        record.value[ancestor, COST] -= gain
        ancestor = toward(record.nodes, ancestor, place)
    take_subtree(record, place, working, node)
    for i in range(place, place + record.nodes[place, SIZE]):
        record.info[i, DEPTH] += shift
