"""Folds that keep groups whole and spread every treatment evenly."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.tables.treatments import as_column


def group_numbers(groups: Any, n_rows: int) -> np.ndarray:
    """Return each row's group as 0, 1, ... Without groups, each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    return pd.factorize(as_column(groups, "groups", n_rows))[0]


def deal_folds(
    stratum: np.ndarray, group: np.ndarray, n_folds: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return each row's fold.

    The groups are dealt out like cards, ordered by their commonest stratum and then by size.
    Unlike scikit-learn's StratifiedGroupKFold this takes rare strata and a million groups.
    """
    n_groups, n_strata = group.max() + 1, stratum.max() + 1
    if n_groups < n_folds:
        unit = "rows" if n_groups == len(group) else "groups"
        raise ValueError(f"{n_groups} {unit} cannot fill n_folds={n_folds} folds. Lower n_folds.")
    counts = np.bincount(group * n_strata + stratum, minlength=n_groups * n_strata)
    counts = counts.reshape(n_groups, n_strata)
    order = np.lexsort((rng.permutation(n_groups), -counts.sum(axis=1), counts.argmax(axis=1)))
    fold = np.empty(n_groups, dtype=np.int64)
    fold[order] = np.arange(n_groups) % n_folds
    return fold[group]
