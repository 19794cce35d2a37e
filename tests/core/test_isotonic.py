"""Isotonic regression on a partial order, against its max-min formula."""

from itertools import product

import numpy as np
import pytest

from annealtree.search.monotone import blocks


def max_min(order, values, weight):
    """An item's value is the most, over upper sets, of the least, over lower sets, of a mean."""
    sets = np.array(list(product([False, True], repeat=len(values))))
    uppers = [s for s in sets if not order[s][:, ~s].any()]

    def least(i, upper):
        parts = [upper & ~other for other in uppers if not other[i]]
        return min(np.average(values[part], weights=weight[part]) for part in parts)

    return [max(least(i, upper) for upper in uppers if upper[i]) for i in range(len(values))]


@pytest.mark.parametrize("seed", range(40))
def test_blocks_give_the_isotonic_regression(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(3, 8)
    order = rng.random((n, n)) < 0.45
    order = np.triu(order, 1) | (order & (rng.random((n, n)) < 0.05))  # a few have cycles
    values, weight = rng.integers(0, 9, n) / 7, rng.integers(1, 6, n) * 1.0
    block = blocks(order, values, weight)
    means = np.bincount(block, values * weight) / np.bincount(block, weight)
    np.testing.assert_allclose(means[block], max_min(order, values, weight), atol=1e-12)
