"""Which rows reach each split of a tree, and which of its two subtrees would serve them better."""

import numpy as np

from annealtree.engine.nodes import SIZE, find_leaves
from annealtree.engine.problem import Columns
from annealtree.search.training_set import node_sums, parents
from annealtree.tasks.base import Task


class Routing:
    """A tree, with its leaves' estimates fitted to some rows."""

    def __init__(self, columns: Columns, task: Task, nodes: np.ndarray) -> None:
        self.columns, self.task, self.nodes = columns, task, nodes
        self.leaf = find_leaves(columns, nodes)
        self.estimates = node_sums(parents(nodes), task, self.leaf, None).estimates(task, 0.0)

    def rows(self, node: int) -> np.ndarray:
        """Return the rows that reach a node."""
        return np.flatnonzero((self.leaf >= node) & (self.leaf < node + self.nodes[node, SIZE]))

    def cost_of_going_left(self, node: int, rows: np.ndarray) -> np.ndarray:
        """Return how much more each row loses in a split's left subtree than in its right."""
        nodes, stats, losses = self.nodes, self.task.stats[rows], []
        for child in (node + 1, node + 1 + nodes[node + 1, SIZE]):
            reached = child + find_leaves(self.columns, nodes[child : child + nodes[child, SIZE]])
            losses.append(self.task.held_out_loss(self.estimates[reached[rows]], stats, "honest"))
        return losses[0] - losses[1]
