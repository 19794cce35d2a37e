"""Set aside the many-level columns whose levels predict nothing on held-out rows.

A column of 50 levels offers 2^49 splits, and the best of them gains much even on noise. No one
complexity can charge for that without also pruning the real splits on other columns.
"""

import numpy as np

from annealtree.engine.nodes import FEATURE
from annealtree.engine.problem import Columns
from annealtree.search.tuning.curves import Blocks, Fold, tree_losses
from annealtree.search.tuning.selection import EVIDENCE, z_score

_MANY_LEVELS = 10
_N_SHUFFLES = 4


def _many_levels(columns: Columns) -> np.ndarray:
    return np.flatnonzero(columns.categorical & (columns.n_values > _MANY_LEVELS))


def has_many_levels(columns: Columns) -> bool:
    """Say whether any column is one to test."""
    return len(_many_levels(columns)) > 0


def _shuffled(fold: Fold, feature: int, rng: np.random.Generator) -> Fold:
    codes = fold.held_columns.codes.copy()
    rng.shuffle(codes[feature])
    return fold._replace(held_columns=fold.held_columns._replace(codes=codes))


def useless_columns(
    folds: list[Fold], trees: list[np.ndarray], blocks: Blocks, shrinkage: float, seed: int
) -> list[int]:
    """List the many-level columns that the folds' trees do as well without.

    The test is permutation importance: whether shuffling the column raises the held-out loss.
    """

    def loss(nodes: np.ndarray, fold: Fold) -> np.ndarray:
        return tree_losses(nodes, fold, np.array([shrinkage]), "honest")[:, 0]

    columns, rng, useless = folds[0].rows.columns, np.random.default_rng(seed), []
    for feature in _many_levels(columns):
        rises = []
        for fold, nodes in zip(folds, trees, strict=True):
            rise = np.zeros(fold.block.max() + 1)
            if feature in nodes[:, FEATURE]:
                shuffled = [loss(nodes, _shuffled(fold, feature, rng)) for _ in range(_N_SHUFFLES)]
                rise = np.mean(shuffled, axis=0) - loss(nodes, fold)
            rises.append(rise)
        # The bar rises with the levels, as does the room to overfit.
        needed = EVIDENCE * min(2.0, np.log(columns.n_values[feature] / _MANY_LEVELS))
        if z_score(blocks.levelled(np.concatenate(rises))) <= needed:
            useless.append(int(feature))
    return useless


def without(columns: Columns, features: list[int]) -> Columns:
    """Return the columns with some made constant, so that no search can split on them."""
    codes, order = columns.codes.copy(), columns.order.copy()
    codes[features], order[features] = 0, np.arange(codes.shape[1])
    return columns._replace(codes=codes, order=order)
