"""A chain's best tree, put together from the best subtrees that it has seen.

Subtrees on different rows are independent. While the chain is warm they are seldom all at their
best at once, so the record takes each one when it is.
"""

from annealtree.engine.jit import int64, kernel
from annealtree.engine.layout import COST, DEPTH, ROWS_KEY, Layout, graft, toward
from annealtree.engine.nodes import SIZE


@kernel
def take_subtree(record: Layout, place: int, layout: Layout, node: int) -> None:
    """Copy a subtree and its costs into the record, whose `rows` are not used."""
    graft(record, place, layout.nodes, node)
    for i in range(layout.nodes[node, SIZE]):
        record.value[place + i, COST] = layout.value[node + i, COST]
        for field in (DEPTH, ROWS_KEY):
            record.info[place + i, field] = layout.info[node + i, field]


@kernel
def update_record(record: Layout, layout: Layout, changed: int, tolerance: float) -> None:
    """Take the changed subtree, and each above it, if it beats the record's on the same rows."""
    for depth in range(layout.info[changed, DEPTH], -1, -1):
        node = int64(0)
        for _ in range(depth):
            node = toward(layout.nodes, node, changed)
        for place in range(record.nodes[0, SIZE]):
            if record.info[place, ROWS_KEY] == layout.info[node, ROWS_KEY]:
                gain = record.value[place, COST] - layout.value[node, COST]
                if record.info[place, DEPTH] <= depth and gain > tolerance:
                    _improve(record, place, layout, node, gain)
                break


@kernel
def _improve(record: Layout, place: int, layout: Layout, node: int, gain: float) -> None:
    ancestor, shift = int64(0), record.info[place, DEPTH] - layout.info[node, DEPTH]
    while ancestor != place:
        record.value[ancestor, COST] -= gain
        ancestor = toward(record.nodes, ancestor, place)
    take_subtree(record, place, layout, node)
    for i in range(place, place + record.nodes[place, SIZE]):
        record.info[i, DEPTH] += shift
