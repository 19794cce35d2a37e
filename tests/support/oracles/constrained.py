"""Optimal trees under constraints, by trying everything. It shares no code with the library.

The table must hold every combination of its columns' values, so that any two rows that differ in
one column are in it. A tree is a tuple of leaves, each a set of rows.
"""

from functools import cache
from itertools import combinations, product

import numpy as np


def _partitions(items):
    if not items:
        yield []
        return
    for rest in _partitions(items[1:]):
        yield [items[0], *rest]
        for k in range(len(rest)):
            yield [*rest[:k], items[0] | rest[k], *rest[k + 1 :]]


def ordered_rows(X, signs):
    """Return the pairs of rows (i, j) for which i's prediction may not exceed j's."""
    same = (X[:, None] == X) | (np.isnan(X[:, None]) & np.isnan(X))
    ordered = np.zeros((len(X), len(X)), dtype=bool)
    for feature, sign in signs.items():
        column = sign * X[:, feature]
        ordered |= np.delete(same, feature, axis=2).all(axis=2) & (column[:, None] < column)
    return np.nonzero(ordered)


def _splits(X, categorical, rows, fixed):
    """Yield (feature, left rows). `fixed` is None, or a feature and its threshold or None."""
    for feature in range(X.shape[1]) if fixed is None else [fixed[0]]:
        values = sorted({X[i, feature] for i in rows if not np.isnan(X[i, feature])})
        missing = {i for i in rows if np.isnan(X[i, feature])}
        sets = [values[:k] for k in range(1, len(values) + (fixed is None))]
        if feature in categorical:
            sets = [c for k in range(1, len(values) + 1) for c in combinations(values, k)]
        if fixed is not None and fixed[1] is not None:
            sets = [[value for value in values if value < fixed[1]]]
        for chosen in sets:
            left = frozenset(i for i in rows if X[i, feature] in chosen)
            yield from {(feature, left), (feature, left | missing)}


def constrained_optimum(
    X, loss, value, depth, *, categorical=(), signs=None, fixed=None, most=(99, 99), min_leaf=1
):
    """Return the least loss. `value(rows)` rises with a leaf's prediction.

    `most` holds the most leaves and the most variables.
    """
    loss, value, (lower, upper) = cache(loss), cache(value), ordered_rows(X, signs or {})

    def trees(rows, path):
        split = (fixed or {}).get(path)
        found = set() if split else {(frozenset([rows]), frozenset())}
        for feature, left in _splits(X, categorical, rows, split) if len(path) < depth else ():
            if min_leaf <= len(left) <= len(rows) - min_leaf:
                sides = product(trees(left, path + "L"), trees(rows - left, path + "R"))
                found |= {(a | b, used | more | {feature}) for (a, used), (b, more) in sides}
        return {tree for tree in found if len(tree[0]) <= most[0] and len(tree[1]) <= most[1]}

    def monotone(pools):
        prediction = np.empty(len(X))
        for pool in pools:
            prediction[list(pool)] = value(pool)
        return (prediction[lower] <= prediction[upper] + 1e-12).all()

    best = np.inf
    candidates = {leaves for leaves, _ in trees(frozenset(range(len(X))), "")}
    for leaves in sorted(candidates, key=lambda leaves: sum(map(loss, leaves))):
        if sum(map(loss, leaves)) >= best:  # pooling never lowers a loss
            break
        for pools in _partitions(list(leaves)):
            if sum(map(loss, pools)) < best and monotone(pools):
                best = sum(map(loss, pools))
    return best
