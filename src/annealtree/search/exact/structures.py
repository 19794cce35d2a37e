"""The best tree of each structure in a `TreeGraph`.

A tree's structure is its leaves' rules without their numbers: for each leaf, which features are
bounded from above, from below, or to some levels. So the order of the splits does not matter.
A structure follows from the root's split and the structures of its two sides. Only the cheapest
tree of each structure is therefore kept at any subproblem.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from annealtree.engine.nodes import join, one_leaf
from annealtree.search.exact.graph import Part, TreeGraph
from annealtree.search.exact.space import pack

# What a branch says of its feature.
_BELOW, _ABOVE, _SOME_LEVELS, _FIRST_LEVEL, _SECOND_LEVEL, _MISSING, _PRESENT = range(7)
_KINDS = 7
_LEAF = 0  # the number of the structure without a split


class Best(NamedTuple):
    """A tree: its cost in quanta, the required features that it uses, and its parts."""

    cost: int
    bits: int = 0
    n_splits: int = 0
    parts: "tuple[int, Best, Best] | None" = None


class Structures:
    """Numbers the structures that it meets, and keeps each part's best trees."""

    def __init__(self, graph: TreeGraph) -> None:
        self.graph, self.space = graph, graph.space
        # A rule is a set of bits, one for each feature and kind of branch.
        self.rules: list[tuple[int, ...]] = [(0,)]
        self.numbers = {self.rules[_LEAF]: _LEAF}
        self.known: dict[Part, dict[int, Best]] = {}
        self.joined, self.holding = cache(self._joined), cache(self._holding)

    def within(self, root: Part, excess: float) -> list[Best]:
        """Return the best tree of each structure that costs `excess` at most, cheapest first."""
        graph = self.graph

        def cost(tree: Best) -> int:
            return tree.cost - graph.surcharge * tree.n_splits

        trees, limit = self.best(root, self.space.everything()).values(), graph.limit(excess)
        kept = (tree for tree in trees if cost(tree) <= limit and tree.bits == graph.required)
        return sorted(kept, key=cost)

    def nodes(self, tree: Best) -> np.ndarray:
        """Return a tree as `engine.nodes` has it."""
        if tree.parts is None:
            return one_leaf(self.space.columns)
        split, left, right = tree.parts
        return join(self.space.node(split), self.nodes(left), self.nodes(right))

    def best(self, part: Part, members: np.ndarray) -> dict[int, Best]:
        """Return a part's best tree for each structure, cheapest first."""
        if part in self.known:
            return self.known[part]
        graph, found = self.graph, {_LEAF: Best(part.leaf)} if part.leaf <= part.budget else {}
        rest = part.budget - graph.penalty
        for option in part.options:
            split, left_part, right_part = option
            left = members & graph.left_of(split)
            right = members ^ left
            branches, idle = self._branches(split, left, right), graph.is_idle(part, option)
            seconds = self.best(right_part, right)
            for i, first in self.best(left_part, left).items():
                graph.check(len(found))
                for j, second in seconds.items():
                    if first.cost + second.cost > rest:
                        break
                    size = first.n_splits + second.n_splits + 1
                    if size > graph.max_splits or (idle and size == 1):
                        continue
                    cost = first.cost + second.cost + graph.penalty
                    number = self.joined(*branches, i, j)
                    if number not in found or cost < found[number].cost:
                        bits = first.bits | second.bits | graph.bit[split >> 32]
                        found[number] = Best(cost, bits, size, (split, first, second))
        graph.room -= 2 * len(found)
        self.known[part] = dict(sorted(found.items(), key=lambda item: item[1].cost))
        return self.known[part]

    def _joined(self, left_branch: int, right_branch: int, left: int, right: int) -> int:
        sides = (left_branch, left), (right_branch, right)
        rules = tuple(sorted(rule | branch for branch, k in sides for rule in self.rules[k]))
        self.graph.room -= 1
        if rules not in self.numbers:
            self.numbers[rules] = len(self.rules)
            self.rules.append(rules)
            self.graph.room -= 1 + len(rules) / 4
        return self.numbers[rules]

    def _branches(self, split: int, left: np.ndarray, right: np.ndarray) -> tuple[int, int]:
        """Return the bit of each side of a split, given the points on each."""
        feature, columns = self.space.orderings[split >> 32].feature, self.space.columns
        n_values = int(columns.n_values[feature])
        present = ~self.holding(feature, n_values)
        if not (left & present).any():
            kinds = _MISSING, _PRESENT
        elif not (right & present).any():
            kinds = _PRESENT, _MISSING
        elif not columns.categorical[feature]:
            kinds = _BELOW, _ABOVE
        elif n_values > 2:
            kinds = _SOME_LEVELS, _SOME_LEVELS
        elif (left & self.holding(feature, 0)).any():
            kinds = _FIRST_LEVEL, _SECOND_LEVEL
        else:
            kinds = _SECOND_LEVEL, _FIRST_LEVEL
        return 1 << _KINDS * feature + kinds[0], 1 << _KINDS * feature + kinds[1]

    def _holding(self, feature: int, code: int) -> np.ndarray:
        """Return the set of points that no split of a feature tells from one of its codes."""
        ranks = self.space.points.ranks
        alike = np.full(ranks.shape[1], code in self.space.columns.codes[feature])
        for ordering, rank in zip(self.space.orderings, ranks, strict=True):
            if ordering.feature == feature:
                alike &= rank == ordering.rank_of_code[code]
        return pack(alike)
