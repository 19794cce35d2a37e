"""Optimal trees by trying everything, on raw values. It shares no code with the library."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product

import numpy as np


def class_loss(label, weight, criterion):
    """Return the loss of a leaf as a function of its rows, in the units of `loss_`."""
    n_classes, total = len(set(label)), sum(weight)

    def loss(rows):
        by_class = {}
        for row in rows:
            by_class[label[row]] = by_class.get(label[row], 0) + weight[row]
        size = sum(by_class.values())
        shares = [part / size for part in by_class.values()]
        if criterion == "error":
            return size / total * (1 - max(shares))
        if criterion == "gini":
            return size / total * (1 - sum(share**2 for share in shares))
        return -size / total * sum(share * math.log(share, max(n_classes, 2)) for share in shares)

    return loss


def _relative(loss, n):
    whole = loss(range(n))
    return lambda rows: loss(rows) / whole if whole > 1e-12 else 0.0


def squared_loss(y, weight):
    def loss(rows):
        mean = sum(weight[i] * y[i] for i in rows) / sum(weight[i] for i in rows)
        return sum(weight[i] * (y[i] - mean) ** 2 for i in rows)

    return _relative(loss, len(y))


def poisson_loss(y, weight):
    def loss(rows):
        mean = sum(weight[i] * y[i] for i in rows) / sum(weight[i] for i in rows)
        return sum(weight[i] * y[i] * math.log(y[i] / mean) for i in rows if y[i])

    return _relative(loss, len(y))


def tweedie_loss(y, weight, power):
    def deviance(y, mean):
        if power == 2:
            return y / mean - 1 - math.log(y / mean)
        a, b = 1 - power, 2 - power
        return y**b / (a * b) - y * mean**a / a + mean**b / b

    def loss(rows):
        mean = sum(weight[i] * y[i] for i in rows) / sum(weight[i] for i in rows)
        return sum(weight[i] * deviance(y[i], mean) for i in rows) if mean else 0.0

    return _relative(loss, len(y))


def deviance_loss(time, event, weight):
    n = len(time)
    at_risk = [sum(weight[j] for j in range(n) if time[j] >= time[i]) for i in range(n)]
    hazard = [
        sum(weight[j] / at_risk[j] for j in range(n) if event[j] and time[j] <= time[i])
        for i in range(n)
    ]

    def loss(rows):
        died = [i for i in rows if event[i]]
        if not died:
            return 0.0
        ratio = sum(weight[i] for i in died) / sum(weight[i] * hazard[i] for i in rows)
        return -sum(weight[i] * math.log(ratio * hazard[i]) for i in died)

    return _relative(loss, n)


def regret_loss(rewards, weight, received, min_received):
    def loss(rows):
        regrets = [
            sum(weight[i] * (max(rewards[i]) - rewards[i][k]) for i in rows)
            for k in range(len(rewards[0]))
            if sum(received[i] == k for i in rows) >= min_received
        ]
        return min(regrets, default=math.inf)

    return _relative(loss, len(rewards))


@dataclass
class Trees:
    """All trees on `X`, in which NaN is missing. `max_depth=None` is no limit."""

    X: np.ndarray
    categorical: list
    loss: object
    max_depth: int | None
    min_leaf: int
    complexity: float

    def __post_init__(self):
        self.loss, self.splits = cache(self.loss), cache(self.splits)
        self._optimum, self._within = cache(self._optimum), cache(self._within)
        self._least = cache(self._least)
        self._columns = [[None if math.isnan(x) else x for x in c] for c in self.X.T.tolist()]
        self._root = frozenset(range(len(self.X))), self.max_depth

    def splits(self, rows):
        """Return each (feature, one side, the other side) once."""
        found = set()
        for feature, column in enumerate(self._columns):
            values = sorted({column[i] for i in rows} - {None})
            if self.categorical[feature]:
                sets = [c for k in range(len(values) + 1) for c in combinations(values, k)]
            else:
                sets = [values[:k] for k in range(len(values) + 1)]
            for chosen in sets:
                for also in ([], [None]):
                    left = frozenset(i for i in rows if column[i] in [*chosen, *also])
                    if self.min_leaf <= len(left) <= len(rows) - self.min_leaf:
                        found.add((feature, frozenset([left, rows - left])))
        return [(feature, *sides) for feature, sides in found]

    def optimum(self):
        return self._optimum(*self._root)

    def _optimum(self, rows, depth):
        best, below = self.loss(rows), depth and depth - 1
        for _, left, right in [] if depth == 0 else self.splits(rows):
            cost = self._optimum(left, below) + self._optimum(right, below)
            best = min(best, self.complexity + cost)
        return best

    def limited_optimum(self, max_leaves):
        return self._least(*self._root, max_leaves)

    def _least(self, rows, depth, n_leaves):
        best, below = self.loss(rows), depth and depth - 1
        for _, left, right in [] if depth == 0 or n_leaves == 1 else self.splits(rows):
            for n in range(1, n_leaves):
                cost = self._least(left, below, n) + self._least(right, below, n_leaves - n)
                best = min(best, self.complexity + cost)
        return best

    def within(self, epsilon):
        """Return (objective, each split's feature) for each tree within epsilon, best first."""
        return self._within(*self._root, epsilon + 1e-9)

    def _within(self, rows, depth, margin):
        # A tree within the margin of its optimum has subtrees within the margin of theirs.
        limit, below = self._optimum(rows, depth) + margin, depth and depth - 1
        trees = [(self.loss(rows), ())]
        for feature, left, right in [] if depth == 0 else self.splits(rows):
            if self.complexity + self._optimum(left, below) + self._optimum(right, below) > limit:
                continue
            for left_cost, left_uses in self._within(left, below, margin):
                for right_cost, right_uses in self._within(right, below, margin):
                    cost, uses = left_cost + right_cost, left_uses + right_uses
                    if uses or cost < self.loss(rows) - 1e-9:
                        trees.append((self.complexity + cost, (feature, *uses)))
        return sorted((tree for tree in trees if tree[0] <= limit), key=lambda tree: tree[0])

    def branch(self, feature, side, other):
        """Say what a split requires of the rows on one side, without its threshold or levels."""
        column = self._columns[feature]
        here, there = ({column[i] for i in rows} - {None} for rows in (side, other))
        if not here or not there:
            return feature, "present" if here else "missing"
        if not self.categorical[feature]:
            return feature, "low" if min(here) < min(there) else "high"
        return feature, f"is {min(here)}" if len(set(column) - {None}) == 2 else "some levels"

    def structures(self, epsilon):
        """Return the least objective of each structure within epsilon, best first."""

        # A tree's structure follows from its root's split and its subtrees' structures, so of the
        # subtrees that share one, only the best matters.
        @cache
        def every(rows, depth):
            limit, below = self._optimum(rows, depth) + epsilon + 1e-9, depth and depth - 1
            best = {((),): self.loss(rows)} if self.loss(rows) <= limit else {}
            for feature, left, right in [] if depth == 0 else self.splits(rows):
                least = self.complexity + self._optimum(left, below) + self._optimum(right, below)
                if least > limit:
                    continue
                lefts = under(self.branch(feature, left, right), left, below)
                rights = under(self.branch(feature, right, left), right, below)
                for (first, a), (second, b) in product(lefts, rights):
                    cost, rules = self.complexity + a + b, first + second
                    if cost <= limit and (len(rules) > 2 or a + b < self.loss(rows) - 1e-9):
                        rules = tuple(sorted(rules))
                        best[rules] = min(cost, best.get(rules, cost))
            return best

        @cache
        def under(branch, rows, depth):
            return [
                ([tuple(sorted({branch, *rule})) for rule in rules], cost)
                for rules, cost in every(rows, depth).items()
            ]

        return dict(sorted(every(*self._root).items(), key=lambda item: item[1]))


def least_regret(X, regret, depth, min_leaf, penalty):
    """Return the least summed regret plus penalties, by matrices: for larger, complete tables."""
    sides = np.array([column < value for column in X.T for value in np.unique(column)[1:]])
    stats = np.column_stack([regret, np.ones(len(X))])

    def leaves(sums):
        return np.where(sums[-1] >= min_leaf, sums[:-1].min(axis=0), np.inf)

    def best(rows, depth):
        leaf = leaves(stats[rows].sum(axis=0))
        if depth > 2:
            splits = [
                best(rows & side, depth - 1) + best(rows & ~side, depth - 1) for side in sides
            ]
            return min(leaf, penalty + min(splits))
        splits = penalty
        for half in (rows & sides, rows & ~sides):
            weighted = half * stats.T[:, None, :]
            whole, left = weighted.sum(axis=2), weighted @ sides.T.astype(float)
            stumps = penalty + (leaves(left) + leaves(whole[:, :, None] - left)).min(axis=1)
            splits = splits + np.minimum(leaves(whole), stumps)
        return min(leaf, splits.min())

    return best(np.ones(len(X), dtype=bool), depth)
