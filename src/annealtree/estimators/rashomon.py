"""The Rashomon set: every tree whose objective is within epsilon of the optimum."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from annealtree.core.cautions import warn
from annealtree.core.checks import check_amount, check_number
from annealtree.estimators.base import BaseOptimalTree
from annealtree.estimators.constraints import read_feature
from annealtree.search.settings import ExactSearch, Tuning
from annealtree.search.support import RASHOMON, check_support
from annealtree.tables.schema import Schema

Model = TypeVar("Model", bound=BaseOptimalTree)


@dataclass(frozen=True, eq=False)
class RashomonSet(Generic[Model]):
    """The result of `rashomon_set`.

    Attributes
    ----------
    trees : list of fitted estimators
        The best of the set, by rising `objective_`.
    count : int
        The number of trees within `epsilon` of `optimum`, listed or not. With `by_structure`, the
        number of their structures.
    optimum : float
        The least objective of any tree, whichever features it uses.
    epsilon : float
        What was asked for, or less if a limit was reached.
    complete : bool
        Whether `epsilon` is what was asked for, and every split was tried.
    scope : str
        Empty, or a sentence on why the set may lack trees.
    """

    trees: list[Model] = field(repr=False)
    count: int
    optimum: float
    epsilon: float
    complete: bool
    scope: str

    def to_frame(self) -> pd.DataFrame:
        """Return a table of each listed tree's objective, loss, number of splits and features."""
        rows = [
            (
                model.objective_,
                model.loss_,
                model.n_splits_,
                tuple(model.schema_.names[j] for j in sorted(set(model.tree_.feature) - {-1})),
            )
            for model in self.trees
        ]
        return pd.DataFrame(rows, columns=["objective", "loss", "n_splits", "features"])


def _positions(parameter: str, features: Any, schema: Schema) -> set[int]:
    if isinstance(features, str) or not isinstance(features, Iterable):
        features = [features]
    return {read_feature(feature, schema, parameter) for feature in features}


def rashomon_set(
    estimator: Model,
    X: Any,
    y: Any,
    epsilon: float,
    *,
    max_trees: int = 100,
    by_structure: bool = False,
    uses: Any = (),
    avoids: Any = (),
    time_limit: float | None = 60.0,
    sample_weight: Any = None,
    **fit_params: Any,
) -> RashomonSet[Model]:
    """Count the trees within `epsilon` of the optimal objective, and list the best of them.

    Two trees differ if they test different columns or divide the training rows differently, so
    mirror images count once. Trees in which a split into two leaves does not lower the loss are
    left out.

    Parameters
    ----------
    estimator : a tree estimator of any task
        Gives the loss, depth, `max_leaves`, leaf size and complexity, and is not changed. Where a
        parameter is "auto", its fitted value is used; if it is not fitted, a copy is fitted first.
        An `ExactSearch` as its `search` sets the memory limit and `max_thresholds`.
    X, y, sample_weight, **fit_params
        As for the estimator's `fit`.
    epsilon : float
        The margin, added to the optimal `objective_`.
    max_trees : int, default=100
        How many trees to list.
    by_structure : bool, default=False
        Count and list only the best tree of each structure. Trees have one structure if their
        leaves' rules differ only in thresholds, in the levels listed of a category with more than
        two, and in the side that missing values join. The order of the splits matters only if it
        changes the rules' form. Which side is split further always does.
    uses, avoids : column name or position, or a list of them
        Count and list only the trees that split on all of `uses` and on none of `avoids`.
    time_limit : float or None, default=60
        Seconds for finding and counting the trees.

    Returns
    -------
    RashomonSet
        At the time or memory limit it is the whole set for a smaller epsilon, with a warning.

    Raises
    ------
    TimeoutError, MemoryError
        If a limit is reached before even the optimal trees are counted.

    Examples
    --------
    >>> model = OptimalTreeClassifier(max_depth=2, complexity=0.01)
    >>> near = rashomon_set(model, X, y, epsilon=0.02, avoids="race")
    >>> print(near.count, near.trees[0].export_text())
    """
    from annealtree.engine.ranking import rank_columns
    from annealtree.search.exact.caveats import POOLED, rounding_caveat
    from annealtree.search.exact.rashomon import find_near
    from annealtree.search.find import find_tree
    from annealtree.search.result import describe
    from annealtree.search.run import Run
    from annealtree.tasks.base import make_problem

    if not isinstance(estimator, BaseOptimalTree):
        raise TypeError(
            "estimator must be one of annealtree's tree estimators, such as "
            f"OptimalTreeClassifier(max_depth=2), not {type(estimator).__name__}."
        )
    epsilon = check_amount("epsilon", epsilon)
    check_number("epsilon", epsilon, 0, 10**12)
    check_number("max_trees", max_trees, 0, 1_000_000, whole=True)
    if not isinstance(by_structure, bool | np.bool_):
        raise ValueError(f"by_structure must be True or False, not {by_structure!r}.")
    if time_limit is not None:
        time_limit = check_amount("time_limit", time_limit, positive=True, other="None")
    training = estimator._prepare(X, y, sample_weight, **fit_params)
    request, names = training.request, training.schema.names
    categorical = training.schema.categorical
    check_support(request, RASHOMON)
    used = _positions("uses", uses, training.schema)
    avoided = _positions("avoids", avoids, training.schema)
    if used & avoided:
        raise ValueError(f"{names[min(used & avoided)]!r} is in both uses and avoids. Drop one.")
    if isinstance(request.complexity, Tuning) or request.min_leaf is None:
        if estimator.__sklearn_is_fitted__():
            tuned = estimator._fitted.found
        else:
            untaught = replace(request, teacher=None)
            tuned = find_tree(training.X, categorical, training.task, untaught)
        if isinstance(request.complexity, Tuning):
            # A pull toward a teacher says nothing of how far to pull toward a parent.
            taught = getattr(estimator, "teacher_", None)
            shrinkage = request.shrinkage if taught else tuned.shrinkage
            request = replace(request, complexity=tuned.complexity, shrinkage=shrinkage)
        request = replace(request, min_leaf=request.min_leaf or tuned.min_leaf)
    request = replace(request, robustness=0.0)
    assert request.min_leaf is not None
    assert not isinstance(request.complexity, Tuning)

    columns = rank_columns(training.X, categorical)
    depth = -1 if request.max_depth is None else request.max_depth
    problem = make_problem(
        columns, training.task, depth, request.min_leaf, request.complexity, request.max_leaves
    )
    settings = request.search if isinstance(request.search, ExactSearch) else ExactSearch()
    with Run(1, time_limit) as run:
        near = find_near(problem, settings, run, epsilon, max_trees, used, avoided, by_structure)

    reductions = near.reductions + [POOLED] * request.pooled
    scope = f"The search tried only {' and '.join(reductions)}." if reductions else ""
    scope = rounding_caveat(problem) or scope
    if near.margin < epsilon:
        warn(
            "The time or memory limit was reached, so this is the set for "
            f"epsilon={near.margin:g}, not {epsilon:g}. Raise the limit or lower max_depth.",
        )
    trees = []
    for nodes in near.best:
        found = describe(nodes, columns, training.X, training.task, request)
        objective = found.loss + found.complexity * (len(nodes) // 2)
        found = replace(found, scope=scope)
        if not scope:
            optimal = objective <= near.optimum + 10 * problem.tolerance / problem.scale
            found = replace(found, lower_bound=min(near.optimum, objective), optimal=optimal)
        trees.append(estimator._fitted_copy(training, found))
    trees.sort(key=lambda model: model.objective_)  # ties can differ in their last digits
    complete = near.margin == epsilon and not scope
    return RashomonSet(trees, near.n_trees, near.optimum, near.margin, complete, scope)
