"""The regression tree."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import RegressorMixin

from annealtree.estimators.base import BaseOptimalTree, Outcome, name_of, shared_docs
from annealtree.tables.outcomes import read_numbers
from annealtree.tasks.regression import RegressionSummary, squared_error_task, summarise_regression

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.search.request import Found
    from annealtree.tasks.base import Task


@shared_docs
class OptimalTreeRegressor(RegressorMixin, BaseOptimalTree):
    """A small regression tree, optimised as a whole.

    `y` is one number a row. `loss_` is the squared error as a share of that of one leaf.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _summary_type = RegressionSummary

    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        values = read_numbers(y, "y", len(weight))
        if float(values.max()) - float(values.min()) == np.inf:
            raise ValueError("The range of y overflows a float. Divide y by a large number.")
        return Outcome({"y": values}, weight, name=name_of(y))

    def _task(self, outcome: Outcome) -> Task:
        return squared_error_task(outcome["y"], outcome.weight)

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> RegressionSummary:
        return summarise_regression(tree, leaf, outcome["y"], outcome.weight)

    def _node_predictions(self, found: Found) -> np.ndarray:
        return found.estimates[:, 0]
