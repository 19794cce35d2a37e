"""Rows and the cases that they stand for.

`counts` works by repeating rows: after they are checked and encoded, so that messages name the
user's own rows, and before anything is estimated, so that nothing else need know of it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.cautions import warn
from annealtree.tables.outcomes import read_counts, read_weights
from annealtree.tables.schema import as_table
from annealtree.tables.treatments import group_numbers

# A table of a few lines could otherwise ask for any amount of memory.
MAX_CASES = 5_000_000
MAX_CASE_CELLS = 100_000_000  # cases x (columns + classes or treatments)


@dataclass(frozen=True, eq=False)
class Cases:
    """The weight and the count of each row of a table. Without counts, each row is one case."""

    weight: np.ndarray  # 0 where the count is
    counts: np.ndarray | None

    @classmethod
    def read(cls, sample_weight: Any, counts: Any, n_rows: int) -> "Cases":
        """Check the two arguments of `fit`."""
        weight = read_weights(sample_weight, n_rows)
        if counts is None:
            return cls(weight, None)
        counts = read_counts(counts, n_rows) * (weight > 0)
        if not counts.any():
            raise ValueError("counts is zero for every row that has any weight. Check the counts.")
        return cls(weight * (counts > 0), counts)

    def rows(self, width: int = 1) -> Any:
        """Return the index that repeats each row once a case, if so many of this width can fit."""
        if self.counts is None:
            return slice(None)
        total = float(self.counts.sum())
        limit = max(min(MAX_CASES, MAX_CASE_CELLS // width), len(self.counts))
        if total > limit:
            raise ValueError(
                f"counts add up to {total:,.0f} cases, and the limit for this table is {limit:,}, "
                "since each case is held in memory. Pass them as sample_weight instead, with "
                f"complexity as a number; or divide them by {math.ceil(total / limit):,} or more, "
                "and round them."
            )
        return np.repeat(np.arange(len(self.counts)), self.counts.astype(np.intp))

    def groups(self, groups: Any) -> np.ndarray:
        """Return each case's group as 0, 1, ... Without groups, each case is its own."""
        of_row = group_numbers(groups, len(self.weight))[self.rows()]
        return np.arange(len(of_row)) if groups is None else pd.factorize(of_row)[0]

    def tuning_groups(self, groups: Any, kept: np.ndarray) -> np.ndarray | None:
        """Return the groups of the kept cases, or None to let tuning look for copies."""
        return None if groups is None and self.counts is None else self.groups(groups)[kept]

    def tally(self, chosen: np.ndarray) -> np.ndarray:
        """Return how many of each row's cases a mask chooses."""
        n_rows = len(self.weight)
        return np.bincount(np.arange(n_rows)[self.rows()][chosen], minlength=n_rows)

    def only(self, chosen: np.ndarray) -> dict[str, np.ndarray]:
        """Return the keywords with which `fit` takes the whole table, but only some cases."""
        if self.counts is None:
            return {"sample_weight": self.weight * chosen}
        return {"sample_weight": self.weight, "counts": self.tally(chosen)}


def times_counts(sample_weight: Any, counts: Any, X: Any) -> Any:
    """Return weights that give a score of the rows the value that it has on their cases."""
    if counts is None:
        return sample_weight
    cases = Cases.read(sample_weight, counts, len(as_table(X)))
    return cases.weight / cases.weight.max() * cases.counts


def refuse_counts(counts: Any, owner: str) -> None:
    """Refuse counts where the cases of one row get different results."""
    if counts is not None:
        raise ValueError(
            f"{owner} takes no counts, since each case gets its own rewards. Give it a row for "
            "each case, as from table.loc[table.index.repeat(counts)]."
        )


def _are_cells(table: np.ndarray) -> bool:
    """Say whether no two rows are equal, although by chance some would be."""
    n_rows = len(table)
    equal_pairs = n_rows * (n_rows - 1) / 2
    for column in table.T:
        sizes = np.bincount(pd.factorize(column, use_na_sentinel=False)[0])
        equal_pairs *= (sizes * (sizes - 1)).sum() / (n_rows * (n_rows - 1))
        if equal_pairs < 0.5:
            return False
    return bool(row_kinds(table).max() + 1 == n_rows)


def warn_if_counts(weight: np.ndarray, X: np.ndarray, outcome: Iterable[np.ndarray]) -> None:
    """Warn of whole weights on a table with one row for each combination of values."""
    kept = weight > 0
    given = weight[kept]
    if given.min() == given.max() or (given % 1).any() or np.minimum(given, 2**53).mean() < 2:
        return
    if _are_cells(X[kept]) or _are_cells(np.column_stack([X, *outcome])[kept]):
        warn(
            "sample_weight holds whole numbers, and each row is a different combination of a few "
            "values. If the numbers count cases, pass them as counts= instead: as weights they "
            f"leave only {len(given):,} cases to cross-validate on. If they are a survey's "
            "weights, add counts=1 to say so.",
        )


def row_kinds(X: np.ndarray) -> np.ndarray:
    """Number the distinct rows of a matrix 0, 1, ... Missing values equal one another."""
    kind, n_kinds = np.zeros(len(X), dtype=np.int64), 1
    for column in X.T:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if len(values) == len(X):
            return codes
        if n_kinds * len(values) >= 2**63:  # numbering many kinds is slow, so it waits till now
            kind, kinds = pd.factorize(kind)
            if (n_kinds := len(kinds)) == len(X):
                return kind
        kind, n_kinds = kind * len(values) + codes, n_kinds * len(values)
    return pd.factorize(kind)[0]
