"""The regression tree."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import RegressorMixin

from annealtree.estimators.base import BaseOptimalTree, Outcome, name_of, shared_docs
from annealtree.estimators.model import weighty
from annealtree.tables.cases import times_counts
from annealtree.tables.outcomes import read_numbers, warn_if_reordered, warn_of_strays
from annealtree.tasks.regression import CRITERIA, RegressionSummary, summarise_regression

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.search.request import Found
    from annealtree.tasks.base import Task


def _check_counts(y: np.ndarray, weight: np.ndarray) -> None:
    if (y < 0).any():
        raise ValueError(
            f"y is negative at row {(y < 0).argmax()} (counting from 0), but criterion='poisson' "
            "is for counts. Correct such rows, or use 'squared_error'."
        )
    if not y[weighty(weight)].any():
        raise ValueError(
            "y is 0 in every row of positive weight, but criterion='poisson' needs a count above 0."
        )


@shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class OptimalTreeRegressor(RegressorMixin, BaseOptimalTree):
    """A small regression tree, optimised as a whole.

    `y` is one number a row. `loss_` is the criterion as a share of that of one leaf.

    Parameters
    ----------
    {parameters}
    criterion : {"squared_error", "poisson"}, default="squared_error"
        "poisson" is Poisson's deviance, for counts and rates. It needs `y` to be 0 or more, and not
        all 0, and its predictions are above 0.

    Attributes
    ----------
    {attributes}
    """

    _summary_type = RegressionSummary

    criterion: str = "squared_error"

    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        if not isinstance(self.criterion, str) or self.criterion not in CRITERIA:
            raise ValueError(f"criterion must be one of {list(CRITERIA)}, not {self.criterion!r}.")
        values = read_numbers(y, "y", len(weight))
        if self.criterion == "poisson":
            _check_counts(values, weight)
        if float(values.max()) - float(values.min()) == np.inf:
            raise ValueError("The range of y overflows a float. Divide y by a large number.")
        warn_of_strays(values, weight, "y")
        return Outcome({"y": values}, weight, name=name_of(y))

    def _task(self, outcome: Outcome) -> Task:
        return CRITERIA[self.criterion](outcome["y"], outcome.weight)

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> RegressionSummary:
        rates = self.criterion == "poisson"
        return summarise_regression(tree, leaf, outcome["y"], outcome.weight, outcome.group, rates)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, counts: Any = None) -> float:
        """Return the coefficient of determination, R squared."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight, counts=counts)
        return super().score(X, y, times_counts(sample_weight, counts, X))

    def _node_predictions(self, found: Found) -> np.ndarray:
        return found.estimates[:, 0]
