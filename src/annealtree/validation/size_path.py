"""The trade between a tree's size and its loss on new rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from inspect import signature
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from annealtree.estimators.base import BaseOptimalTree
from annealtree.search.support import SIZE_PATH, check_support

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Model = TypeVar("Model", bound=BaseOptimalTree)


@dataclass(frozen=True, eq=False)
class SizePath(Generic[Model]):
    """The result of `size_path`.

    Attributes
    ----------
    table : DataFrame
        One row for each size: `leaves`, `held_out_loss` and its `standard_error`. The loss is a
        share of that of one leaf, so the first row is exactly 1. With slopes, a size is a
        number of `terms`, which comes first.
    trees : list of fitted estimators
        The tree of each row of `table`, fitted on all rows.
    """

    table: pd.DataFrame
    trees: list[Model] = field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the held-out loss against the size.

        Parameters
        ----------
        ax : Axes, optional
            By default, a new figure.

        Returns
        -------
        Axes
        """
        from annealtree.explain.figures.sizes import plot_sizes

        return plot_sizes(self.table, ax)


def size_path(
    tree: Model, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any
) -> SizePath[Model]:
    """Fit the best tree of each size, and cross-validate each size.

    Parameters
    ----------
    tree : tree estimator
        It is not changed. Its parameters apply to every size. The sizes run from 1 to its
        `max_leaves`, or without one to what `max_depth` allows, but at most 32. With slopes
        they run from 0 to `max_terms`. A `time_limit` covers the whole path, which ends early, with
        a warning, if the time runs out.
    X, y, sample_weight
        As for `fit`.
    **fit_params
        Other keywords of `fit`, such as `groups` or `counts`.

    Returns
    -------
    SizePath
        A size at which no further split gains anything is left out.

    Examples
    --------
    >>> path = size_path(OptimalTreeRegressor(max_leaves=8), X, y)  # doctest: +SKIP
    >>> path.trees[path.table["held_out_loss"].argmin()]  # doctest: +SKIP
    """
    if not isinstance(tree, BaseOptimalTree):
        raise ValueError(f"tree must be one of the tree estimators, not {tree!r}.")
    signature(tree.fit).bind(X, y, sample_weight, **fit_params)  # refuses a misspelt keyword
    training = tree._prepare(X, y, sample_weight, **fit_params)
    request = training.request
    check_support(request, SIZE_PATH)
    if len(training.X) < 2:
        raise ValueError("size_path needs two or more rows, so that some can be held out.")
    from annealtree.search.sizes import find_sizes  # predicting and loading need no numba

    sizes = find_sizes(training.X, training.schema.categorical, training.task, request)
    trees = [tree._fitted_copy(training, size.found) for size in sizes]
    for fitted, size in zip(trees, sizes, strict=True):
        if tree.slopes:
            fitted.set_params(max_terms=size.found.n_terms)
        else:
            fitted.set_params(max_leaves=fitted.get_n_leaves())
    rows = [(t.get_n_leaves(), size.loss, size.error) for t, size in zip(trees, sizes, strict=True)]
    table = pd.DataFrame(rows, columns=["leaves", "held_out_loss", "standard_error"])
    if tree.slopes:
        table.insert(0, "terms", [size.found.n_terms for size in sizes])
    return SizePath(table, trees)
