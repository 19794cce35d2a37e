"""Add a loss to `leaf_loss` alone, and check the searches against brute force.

Run it as a script with the JIT off, where a kernel can be replaced. It prints how many passed.
"""

import math
import sys

import numpy as np
from oracles import brute

from annealtree.engine import leaf_loss as module
from annealtree.engine.losses import Loss

NEW_CODE, known_loss = 99, module.leaf_loss


def leaf_loss(loss, sums, leaf):
    """Add Kearns and Mansour's impurity. It ranks splits unlike any loss that has a fast path."""
    if loss.code != NEW_CODE:
        return known_loss(loss, sums, leaf)
    return 2 * math.sqrt(max(sums[leaf, 0] * sums[leaf, 1], 0.0))


def greedy_cost(trees, rows, depth):
    """Return the cost of each tree that greedy growth can reach, however it breaks ties."""
    splits = trees.splits(rows) if depth else []
    gains = [trees.loss(rows) - trees.loss(left) - trees.loss(right) for _, left, right in splits]
    if max(gains, default=0) < 1e-9:
        return [trees.loss(rows)]
    return [
        first + second
        for gain, (_, left, right) in zip(gains, splits, strict=True)
        if gain > max(gains) - 1e-9
        for first in greedy_cost(trees, left, depth - 1)
        for second in greedy_cost(trees, right, depth - 1)
    ]


def check(seed):
    from annealtree.search.find import find_tree
    from annealtree.search.request import Request
    from annealtree.search.settings import AnnealSearch, ExactSearch, GreedySearch
    from annealtree.tasks.classification import ClassTask

    rng, n = np.random.default_rng(seed), 24
    X, categorical = rng.integers([8, 3, 3], size=(n, 3)) * 1.0, np.array([False, False, True])
    X[::6, 1] = np.nan
    weight = rng.choice([0.5, 1.5], n)
    stats = np.eye(2)[rng.integers(2, size=n)] * weight[:, None]
    task = ClassTask(Loss(NEW_CODE, one_hot=True), stats, weight)
    depth, min_leaf, complexity = 2 + seed // 4, 1 + seed % 2 * 2, seed // 2 % 2 * 0.02

    def loss(rows):
        negatives, positives = stats[list(rows)].sum(axis=0)
        return 2 * math.sqrt(negatives * positives) / weight.sum()

    def solve(search, complexity):
        found = find_tree(X, categorical, task, Request(search, depth, min_leaf, complexity))
        leaf = found.tree.apply(X)
        cost = sum(loss(np.flatnonzero(leaf == node)) for node in set(leaf))
        assert math.isclose(found.loss, cost, abs_tol=1e-9), (seed, search)
        return found, cost + complexity * len(found.tree.splits)

    trees = brute.Trees(X, categorical, loss, depth, min_leaf, complexity)
    found, cost = solve(ExactSearch(), complexity)
    assert found.optimal and abs(found.lower_bound - trees.optimum()) < 1e-9, seed
    assert abs(cost - trees.optimum()) < 1e-9, seed
    cost = solve(GreedySearch(), 0.0)[1]
    assert any(abs(cost - c) < 1e-9 for c in greedy_cost(trees, frozenset(range(n)), depth)), seed
    if depth == 2:
        assert abs(solve(AnnealSearch(0.01), complexity)[1] - trees.optimum()) < 1e-9, seed


if __name__ == "__main__":
    assert "annealtree.engine.working_tree" not in sys.modules  # it would keep the old function
    module.leaf_loss = leaf_loss
    print(len([check(seed) for seed in range(8)]))
