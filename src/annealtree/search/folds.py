"""The rows that each fold holds out, for every model that is tuned."""

import numpy as np
import pandas as pd

from annealtree.core.cautions import muted, warn
from annealtree.core.folds import deal_folds
from annealtree.search.settings import Tuning
from annealtree.tables.cases import row_kinds
from annealtree.tables.column import UNSEEN

_MOST = 0.5  # of the repeats, which chance or a category must account for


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


def tuning_groups(
    X: np.ndarray,
    categorical: np.ndarray,
    outcome: np.ndarray,
    groups: np.ndarray | None,
    tuning: Tuning,
    min_category_size: int = 1,
) -> np.ndarray | None:
    """Return the groups that tuning keeps whole: the given ones, or else any of `copies`."""
    if groups is not None or tuning.score != "honest" or tuning.holdout is not None:
        return groups
    return copies(X, categorical, outcome, min_category_size)


def copies(
    X: np.ndarray, categorical: np.ndarray, outcome: np.ndarray, min_category_size: int = 1
) -> np.ndarray | None:
    """Group the rows with equal features, or return None if new rows would repeat them too.

    A fold should imitate new rows. A copy on each side of it rewards a tree for memorising, but
    where chance or a category makes rows equal, what the tree learns of them holds for new rows.
    """
    kind = row_kinds(X)
    if not _n_repeats(kind) or _is_chance(X, kind):
        return None
    first = np.unique(kind, return_index=True)[1]
    own = ~_attributes(X, categorical, kind, first, min_category_size)
    if own.all() or not _is_chance(X[:, own], kind):
        return kind
    if (outcome != outcome[first[kind]]).any():
        return None
    # Copies of patients under their ids look just like a table to be learnt by heart.
    warn(
        f"The {len(X):,} rows repeat only {len(first):,} distinct ones, outcome and all. They are "
        "taken for copies, and held out together. If they are separate cases, whose outcome "
        "follows from a category, pass groups=range(len(X)). If they are copies, drop them, or "
        "pass their ids as groups.",
    )
    return kind


def exact_copies(
    X: np.ndarray, categorical: np.ndarray, outcome: np.ndarray, min_category_size: int = 1
) -> np.ndarray | None:
    """Return the groups of `copies` if their outcomes agree too, so that they add no evidence."""
    with muted():  # tuning gives the warning
        kind = copies(X, categorical, outcome, min_category_size)
    if kind is None or (outcome != outcome[np.unique(kind, return_index=True)[1][kind]]).any():
        return None
    return kind


def _n_repeats(kind: np.ndarray) -> int:
    return len(kind) - 1 - int(kind.max())


def _is_chance(X: np.ndarray, kind: np.ndarray) -> bool:
    """Say whether most repeats remain once half of the columns are shuffled against the rest.

    Shuffling each column alone would also undo what related columns, such as symptoms, share.
    """
    by_values = np.argsort([len(pd.unique(column)) for column in X.T], kind="stable")
    one, other = (row_kinds(X[:, by_values[start::2]]) for start in (0, 1))
    shuffled = np.column_stack([one, np.random.default_rng(0).permutation(other)])
    return _n_repeats(row_kinds(shuffled)) >= _MOST * _n_repeats(kind)


def _attributes(
    X: np.ndarray, categorical: np.ndarray, kind: np.ndarray, first: np.ndarray, min_size: int
) -> np.ndarray:
    """Mark the columns that only describe a category's levels, as beds do a hospital."""
    repeats, found = np.bincount(kind) - 1, np.zeros(X.shape[1], dtype=bool)
    codes = np.column_stack([pd.factorize(column)[0] + 1 for column in X[first].T])
    for j in np.flatnonzero(categorical):
        _, example, level = np.unique(codes[:, j], return_index=True, return_inverse=True)
        # A tree cannot learn a rare level, only memorise it by the other columns.
        named = X[first, j] != UNSEEN  # a fit gives all its rare levels this one number
        learnable = named & (np.bincount(level, repeats + 1)[level] >= min_size)
        if not found[j] and repeats[learnable].sum() >= _MOST * repeats.sum():
            found |= (codes == codes[example[level]])[named].all(axis=0)
            found[j] = False
    return found
