"""Brute force for nonadditive objectives and rule lists. It imports nothing from the library."""

import functools
import itertools

import numpy as np


def as_bits(mask):
    return sum(1 << int(i) for i in np.flatnonzero(mask))


def all_splits(X, categorical):
    """Return every way in which one split can part the rows, as masks."""
    masks = []
    for values, is_category in zip(X.T, categorical, strict=True):
        missing = np.isnan(values)
        distinct = np.unique(values[~missing])
        if is_category:
            subsets = itertools.product([False, True], repeat=len(distinct))
            sides = [np.isin(values, distinct[list(subset)]) for subset in subsets]
        else:
            sides = [values < threshold for threshold in [*distinct, np.inf]]
        masks += sides + [side | missing for side in sides]
    return masks


def all_partitions(X, categorical, max_depth, min_leaf):
    """Return the leaves of every tree, each leaf as the bits of its rows."""
    splits = {as_bits(mask) for mask in all_splits(X, categorical)}

    @functools.cache
    def grow(rows, depth):
        found = {frozenset([rows])}
        for split in splits if depth else ():
            left, right = rows & split, rows & ~split
            if min(left.bit_count(), right.bit_count()) >= min_leaf:
                found |= {a | b for a in grow(left, depth - 1) for b in grow(right, depth - 1)}
        return found

    return grow((1 << len(X)) - 1, max_depth)


def least_objective(
    X, categorical, max_depth, min_leaf, complexity, stats, loss_of_leaves, max_leaves=None
):
    """Return the least objective of any tree, given the loss of a table of summed `stats`."""

    @functools.cache
    def sums(rows):
        return tuple(stats[[i for i in range(len(X)) if rows >> i & 1]].sum(axis=0))

    partitions = all_partitions(X, categorical, max_depth, min_leaf)
    tables = {
        tuple(sorted(map(sums, leaves)))
        for leaves in partitions
        if len(leaves) <= (max_leaves or len(X))
    }
    return min(loss_of_leaves(np.array(t)) + complexity * (len(t) - 1) for t in tables)


@functools.cache
def labellings(n_leaves, n_labels):
    return np.array(list(itertools.product(range(n_labels), repeat=n_leaves)))


def count_loss(function):
    """Return the loss of leaves (negatives, positives) under their best labelling."""

    def loss(table):
        positive = labellings(len(table), 2)
        return function(positive @ table[:, 0], (1 - positive) @ table[:, 1]).min()

    return loss


def area_loss(max_fpr):
    """Return one minus the mean height, up to max_fpr, of the ROC curve of leaves' shares."""

    def loss(table):
        ranked = sorted(table / table.sum(axis=0), key=lambda leaf: -leaf[1] / leaf.sum())
        x = y = area = 0.0
        for run, rise in ranked:
            if run > 0 and x < max_fpr:
                end = min(x + run, max_fpr)
                area += (end - x) * (y + y + rise * (end - x) / run) / 2
            x, y = x + run, y + rise
        return 1 - area / max_fpr

    return loss


def budget_loss(shares, min_count, scale):
    """Return the least regret of leaves (regrets, counts received, weight) within the shares."""
    n = len(shares)

    def loss(table):
        given = np.eye(n)[labellings(len(table), n)]
        used = np.einsum("alt,l->at", given, table[:, -1]) / table[:, -1].sum()
        fine = (used <= np.array(shares) + 1e-12).all(axis=1)
        fine &= ((given * table[:, n : 2 * n]).sum(axis=2) >= min_count).all(axis=1)
        return (given * table[:, :n]).sum(axis=(1, 2))[fine].min(initial=np.inf) / scale

    return loss


def least_list_objective(masks, label, weight, complexity, max_rules):
    """Return the least objective of any ordered list of the rules whose rows are `masks`."""

    @functools.cache
    def error(rows):
        among = [i for i in range(len(label)) if rows >> i & 1]
        by_class = np.bincount(label[among], weight[among], 1)
        return (by_class.sum() - by_class.max()) / weight.sum()

    @functools.cache
    def best(rest, room):
        longer = [complexity + error(rest & r) + best(rest & ~r, room - 1) for r in rules if room]
        return min([error(rest), *longer])

    rules = [as_bits(mask) for mask in masks]
    return best((1 << len(label)) - 1, max_rules)
