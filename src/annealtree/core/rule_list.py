"""A fitted rule list on real values. It needs numpy alone, so predicting never compiles."""

from typing import NamedTuple

import numpy as np

SIGNS = {"<": np.less, ">=": np.greater_equal, "=": np.equal, "!=": np.not_equal}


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
        values = X[:, self.feature].astype(np.float64)
        return np.where(np.isnan(values), self.missing, SIGNS[self.sign](values, self.value))


Rule = tuple[Clause, ...]


def first_match(rules: tuple[Rule, ...], X: np.ndarray) -> np.ndarray:
    """Return the first rule whose clauses each row meets, or `len(rules)` if there is none."""
    matched = np.full(len(X), len(rules))
    for position in reversed(range(len(rules))):
        matched[np.all([clause.holds(X) for clause in rules[position]], axis=0)] = position
    return matched
