"""The trees that meet the constraints: how to search among them, score them and prune them."""

import heapq
from collections.abc import Iterator

import numpy as np

from annealtree.core.monotone import EITHER_WAY, directions
from annealtree.core.pairs import Pair
from annealtree.engine.compiling.jit import prepare
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, find_leaves
from annealtree.engine.problem import Columns, Problem, possible_leaves, sum_by, tighten
from annealtree.engine.pruning import keep_splits
from annealtree.engine.splits.sweep import Sweeper
from annealtree.engine.working_tree import COST, WorkingTree, max_nodes
from annealtree.search.anneal.runner import (
    ALL_TREES,
    TreeSpace,
    polish_tree,
    prepare_anneal,
)
from annealtree.search.anneal.work import default_work
from annealtree.search.constraints import MAX_MONOTONE_LEAVES, Steering
from annealtree.search.run import Run
from annealtree.search.steered.changes import SteeredScratch, new_scratch
from annealtree.search.steered.constraints import CodedConstraints
from annealtree.search.steered.moves import run_steered_chain
from annealtree.search.steered.pooling import (
    compiled_blocks,
    new_pools,
    order_nodes,
    weigh_tree,
)
from annealtree.search.training_set import TrainingSet, add_up, parents


class _Prunings:
    """The loss, under the constraints, of any pruning of one tree."""

    def __init__(self, problem: Problem, constraints: CodedConstraints, nodes: np.ndarray) -> None:
        self.problem, self.nodes = problem._replace(penalty=0.0), nodes
        self.parent, leaf = parents(nodes), find_leaves(problem.columns, nodes)
        self.counts = add_up(np.bincount(leaf, minlength=len(nodes)), self.parent)
        self.pools = new_pools(problem, constraints, len(nodes), len(nodes) // 2 + 1)
        self.pools.sums[:] = add_up(sum_by(leaf, problem.stats, len(nodes)), self.parent)

    def loss(self, kept: np.ndarray) -> float:
        """Return the summed loss with some splits kept, each along with its ancestors."""
        nodes = self.nodes.copy()
        nodes[~kept, FEATURE] = LEAF
        self.pools.counts[:] = self.counts * np.append(True, kept[self.parent[1:]])
        weigh_tree(self.problem, self.pools, nodes, np.array([1.0, 0.0]))
        return float(self.pools.result[COST])

    def weakest_first(self, fixed: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Remove the weakest link again and again. Yield its gain a split, and what is kept."""
        kept = self.nodes[:, FEATURE] != LEAF
        loss, waiting = self.loss(kept), [(-np.inf, node) for node in np.flatnonzero(kept & ~fixed)]
        while waiting:
            node = heapq.heappop(waiting)[1]
            if not kept[node]:
                continue
            fewer = kept.copy()
            fewer[node : node + self.nodes[node, SIZE]] = False
            pruned = self.loss(fewer)
            gain = (pruned - loss) / (kept.sum() - fewer.sum())
            if waiting and gain > waiting[0][0]:  # the others' gains may be out of date too
                heapq.heappush(waiting, (gain, node))
            else:
                kept, loss = fewer, pruned
                yield gain, kept


class SteeredSpace(TreeSpace):
    """The trees that meet some constraints, on the table's columns and then some pairs."""

    kernel = staticmethod(run_steered_chain)

    def __init__(self, steering: Steering, pairs: tuple[Pair, ...]) -> None:
        self.steering, signs = steering, steering.constraints.signs
        self.directions = directions(signs, pairs)
        self.reads = np.array([(j, j) for j in range(len(signs))] + [pair[:2] for pair in pairs])
        self.max_variables = steering.constraints.max_variables or len(signs)

    def _coded(self, problem: Problem) -> CodedConstraints:
        """State the constraints for the kernels."""
        return CodedConstraints(
            self.steering.skeleton,
            self.steering.freedom,
            self.directions,
            self.reads,
            (self.directions == EITHER_WAY).any(axis=0),
            self.max_variables,
            min(problem.max_leaves, possible_leaves(problem)),
            max_nodes(problem) // 2 + 1,
        )

    def start(self, columns: Columns) -> np.ndarray:
        """Return the skeleton."""
        return self.steering.skeleton

    def adapt(self, problem: Problem) -> Problem:
        """Leave room for the skeleton, which a fold's or a sample's limits might not."""
        paths, cap = self.steering.paths, MAX_MONOTONE_LEAVES if len(self.directions) else np.inf
        return tighten(
            problem._replace(
                max_depth=max(problem.max_depth, *map(len, paths)),
                min_leaf=max(1, min(problem.min_leaf, len(problem.stats) // (len(paths) // 2 + 1))),
                max_leaves=int(min(problem.max_leaves, cap)),
                penalty=min(problem.penalty, problem.scale),  # no split can pay even this
            )
        )

    def start_work(self, problem: Problem) -> float:
        """Each new leaf of a monotone tree has many splits weighed, each on all pairs of leaves."""
        n_leaves = min(problem.max_leaves, possible_leaves(problem))
        return 200.0 * n_leaves**3 if len(self.directions) and n_leaves > 32 else 0.0

    def scratch(self, problem: Problem, working: WorkingTree, sweeper: Sweeper) -> SteeredScratch:
        """Allocate one thread's scratch for `kernel`."""
        return new_scratch(problem, self._coded(problem), working, sweeper)

    def prepare(self, problem: Problem) -> None:
        """Load or compile the kernels."""
        prepare_anneal(problem, self)
        pools, nodes = new_pools(problem, self._coded(problem), 1, 1), self.steering.skeleton
        prepare(weigh_tree, problem, pools, nodes, np.zeros(2))
        if len(self.directions):
            prepare(order_nodes, problem.columns, pools, nodes)
            prepare(compiled_blocks, pools.precedes, pools.terms, 0, pools.links, pools.flow)

    def _fixed(self, nodes: np.ndarray) -> np.ndarray:
        """Say which of a tree's nodes are fixed splits."""
        fixed = np.zeros(len(nodes), dtype=bool)
        fixed[list(self.steering.locate(nodes))] = True
        return fixed

    def _shortfall(self, problem: Problem, nodes: np.ndarray) -> int:
        """Count the rows that the leaves lack, and an empty leaf as more than all."""
        counts = np.bincount(find_leaves(problem.columns, nodes), minlength=len(nodes))
        counts = counts[nodes[:, FEATURE] == LEAF]
        lacking = np.where(counts, problem.min_leaf - counts, problem.min_leaf * len(nodes))
        return int(lacking.clip(0).sum())

    def cost(self, problem: Problem, nodes: np.ndarray) -> float:
        """Return the pooled loss plus the penalty, which is infinite with too many variables."""
        splits = nodes[:, FEATURE] != LEAF
        if len(np.unique(self.reads[nodes[splits, FEATURE]])) > self.max_variables:
            return np.inf
        loss = _Prunings(problem, self._coded(problem), nodes).loss(splits)
        return loss + problem.penalty * int(splits.sum())

    def prune(self, problem: Problem, nodes: np.ndarray) -> np.ndarray:
        """Remove the weakest links that do not pay, or are past the limit, but no fixed split."""
        kept = nodes[:, FEATURE] != LEAF
        prunings = _Prunings(problem, self._coded(problem), nodes)
        for gain, fewer in prunings.weakest_first(self._fixed(nodes)):
            if gain > problem.penalty + problem.tolerance and kept.sum() < problem.max_leaves:
                break
            kept = fewer
        return keep_splits(nodes, kept)

    def vanishing_points(self, problem: Problem, nodes: np.ndarray) -> np.ndarray:
        """Return the penalty from which each node no longer splits: infinity if it is fixed."""
        point, reached = np.where(nodes[:, FEATURE] != LEAF, np.inf, 0.0), 0.0
        prunings = _Prunings(problem, self._coded(problem), nodes)
        for gain, kept in prunings.weakest_first(self._fixed(nodes)):
            reached = max(reached, gain)
            point[~kept & np.isinf(point)] = reached
        return point

    def order(self, problem: Problem, nodes: np.ndarray) -> np.ndarray:
        """Say which of a tree's nodes would precede which, were both leaves."""
        pools = new_pools(problem, self._coded(problem), len(nodes), len(nodes))
        order_nodes(problem.columns, pools, np.ascontiguousarray(nodes))
        return pools.precedes

    def repair(self, problem: Problem, run: Run, nodes: np.ndarray) -> np.ndarray:
        """Make a tree that was found on other rows feasible, if need be by moving fixed splits."""
        skeleton, nodes = self.steering.skeleton, super().repair(problem, run, nodes)
        least = self._shortfall(problem, skeleton)
        for start in (nodes, skeleton):
            if self._shortfall(problem, nodes) > least:
                nodes = polish_tree(problem, run, start, self, default_work(problem))
        return nodes if self._shortfall(problem, nodes) <= least else skeleton


def space_of(rows: TrainingSet) -> TreeSpace:
    """Return the trees that a search of some rows may choose among."""
    return ALL_TREES if rows.steering is None else SteeredSpace(rows.steering, rows.pairs)
