"""Folds that keep groups whole and spread every stratum evenly."""

from collections.abc import Callable

import numpy as np


def deal_folds(
    stratum: np.ndarray, group: np.ndarray, n_folds: int, shuffle: Callable[[int], np.ndarray]
) -> np.ndarray:
    """Return each row's fold.

    The groups are dealt out like cards, ordered by their commonest stratum, then by size, and then
    by `shuffle(n_groups)`, such as a generator's `permutation`.
    Unlike scikit-learn's StratifiedGroupKFold this takes rare strata and a million groups.
    """
    n_groups, n_strata = group.max() + 1, stratum.max() + 1
    if n_groups < n_folds:
        unit = "rows" if n_groups == len(group) else "groups"
        raise ValueError(f"{n_groups} {unit} cannot fill n_folds={n_folds} folds. Lower n_folds.")
    counts = np.bincount(group * n_strata + stratum, minlength=n_groups * n_strata)
    counts = counts.reshape(n_groups, n_strata)
    order = np.lexsort((shuffle(n_groups), -counts.sum(axis=1), counts.argmax(axis=1)))
    fold = np.empty(n_groups, dtype=np.int64)
    fold[order] = np.arange(n_groups) % n_folds
    return fold[group]
