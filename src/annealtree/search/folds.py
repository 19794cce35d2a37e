"""The rows that each fold holds out, for every model that is tuned."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import exprel

from annealtree.core.folds import deal_folds
from annealtree.search.settings import Tuning

# Where few rows are distinct, or each comes very often, each may be a kind of case that new rows
# will repeat. A tree should then learn it by heart.
_MIN_DISTINCT, _MAX_COPIES = 20, 10
_BEYOND_CHANCE = 5  # times as many repeats as independent columns would give
_AGREEING = 0.9  # the share of repeats whose outcome must be the same too


def fold_numbers(
    strata: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int
) -> np.ndarray:
    """Return each row's fold. There are no more folds than groups."""
    groups = np.arange(len(strata)) if groups is None else pd.factorize(groups)[0]
    n_folds = min(n_folds, int(groups.max()) + 1)
    return deal_folds(strata.astype(np.int64), groups, n_folds, np.random.default_rng(seed).random)


def held_out_masks(
    strata: np.ndarray,
    groups: np.ndarray | None,
    tuning: Tuning,
    seed: int,
    every_stratum: bool = False,
) -> list[np.ndarray]:
    """Return a mask of each fold's held-out rows. A group is never on both sides.

    With `every_stratum`, only folds with every stratum on both sides are returned.
    """
    n_rows, n_folds = len(strata), tuning.n_folds
    if groups is not None and (groups == groups[0]).all():
        raise ValueError("groups has one value, so no rows can be held out. Leave groups out.")
    if tuning.holdout is not None:
        n_held = min(n_rows - 1, max(1, round(tuning.holdout * n_rows)))
        held = np.arange(n_rows) >= n_rows - n_held
        masks = [held if groups is None else np.isin(groups, groups[held])]
        if masks[0].all():
            raise ValueError(
                "Every group has a row among the last ones, which Tuning(holdout=...) holds out. "
                "Sort the rows by group, or tune with folds."
            )
    else:
        if every_stratum:
            n_folds = min(n_folds, int(np.unique(strata, return_counts=True)[1].min()))
        fold = fold_numbers(strata, groups, n_folds, seed)
        masks = [fold == k for k in range(fold.max() + 1)]
    if every_stratum:
        kinds = set(strata)
        masks = [held for held in masks if set(strata[held]) == set(strata[~held]) == kinds]
    return masks


def copies(X: np.ndarray, outcome: np.ndarray) -> np.ndarray | None:
    """Group the rows that are copies of one another, or return None if the table has none.

    A copy on each side of a fold rewards a tree for memorising. Equal rows are not copies where the
    columns take so few values that rows agree by chance, or where their outcomes differ.
    """
    group = pd.factorize(np.array([hash(row.tobytes()) for row in X], dtype=np.int64))[0]
    n_distinct, n_repeats = group.max() + 1, len(X) - group.max() - 1
    if not n_repeats or n_distinct < _MIN_DISTINCT:
        return None
    first = np.unique(group, return_index=True)[1]
    differing = (outcome != outcome[first[group]]).reshape(len(X), -1).any(axis=1).sum()
    chance = 1.0  # that two rows are equal, were the columns independent
    for column in X[first].T:
        chance *= ((np.unique(column, return_counts=True)[1] / n_distinct) ** 2).sum()
    expected = len(X) * (1 - exprel(-len(X) * chance))  # repeats, among 1 / chance possible rows
    if n_repeats < _BEYOND_CHANCE * expected or differing > (1 - _AGREEING) * n_repeats:
        return None
    if len(X) <= _MAX_COPIES * n_distinct:
        return group
    warnings.warn(
        f"The {len(X):,} rows repeat only {n_distinct:,} distinct ones. If they are copies, the "
        "tree will be too large: pass groups to fit, with one label for all copies of a row. If "
        "new rows will repeat them too, pass groups=range(len(X)).",
        stacklevel=2,
    )
    return None
