"""A fitted rule list on real values. It needs numpy alone, so predicting never compiles."""

from typing import NamedTuple

import numpy as np

SIGNS = {"<": np.less, ">=": np.greater_equal, "=": np.equal, "!=": np.not_equal}
_BLOCK = 2**14  # rows, which then stay in the processor's cache


class Clause(NamedTuple):
    """A comparison of one column with a threshold, or with a category's number.

    A missing value meets it if `missing` is true. With a `value` of minus infinity, it asks only
    whether the value is missing.
    """

    feature: int
    sign: str
    value: float
    missing: bool = False

    def holds(self, X: np.ndarray) -> np.ndarray:
        """Say which rows of an encoded table meet the clause."""
        return self.holds_for(X[:, self.feature])

    def holds_for(self, values: np.ndarray) -> np.ndarray:
        """Say which values of its column meet the clause."""
        met = SIGNS[self.sign](values.astype(np.float64, copy=False), self.value)
        return met | np.isnan(values) if self.missing else met & ~np.isnan(values)


Rule = tuple[Clause, ...]


def first_match(
    rules: tuple[Rule, ...], X: np.ndarray, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return the first rule whose clauses each row meets, or `len(rules)` if there is none."""
    rows = np.arange(len(X)) if rows is None else rows
    matched = np.full(len(rows), len(rules))
    for start in range(0, len(rows), _BLOCK):
        block, found = rows[start : start + _BLOCK], matched[start : start + _BLOCK]
        columns = {j: X[:, j][block] for j in {c.feature for rule in rules for c in rule}}
        for position in reversed(range(len(rules))):
            met = np.all([c.holds_for(columns[c.feature]) for c in rules[position]], axis=0)
            found -= (found - position) * met
    return matched
