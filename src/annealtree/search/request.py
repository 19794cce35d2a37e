"""What an estimator asks of `find_tree`, and what it gets back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from annealtree.core.thresholds import shortest_between
from annealtree.core.tree import Tree
from annealtree.search.constraints import Constraints
from annealtree.search.settings import Settings, Tuning

MAX_DEPTH = 20


def _plain_threshold(feature: int, below: float, above: float) -> float:
    return shortest_between(below, above)


@dataclass(frozen=True)
class Request:
    """An estimator's parameters, checked and resolved. None stands for "auto"."""

    search: Settings
    max_depth: int | None  # None, no limit, is for the exact search alone
    min_leaf: int | None  # rows
    complexity: float | Tuning
    shrinkage: float | None = None
    robustness: float | None = None
    min_category_size: int = 5
    pooled: bool = False  # whether X gives several rare levels one number
    time_limit: float | None = None
    n_threads: int = 1
    seed: int = 0
    verbose: bool = False
    objective: Any = None  # one of `nonadditive.criteria`, where it does not sum over leaves
    # Chooses a threshold t with below < t <= above, given the feature and those two values.
    pick_threshold: Callable[[int, float, float], float] = _plain_threshold
    max_leaves: int | None = None
    max_terms: int | None = None  # `max_leaves` allows for it already, but for pairs and slopes
    slopes: bool = False
    kinds: tuple[str, ...] = ()  # of each column, as in `tables.column.KINDS`
    max_split_features: int = 1
    teacher: Any = None  # "auto", None or an estimator
    groups: np.ndarray | None = None  # a whole number a row; a group stays whole in every fold
    # The columns that a split on two features may use, each with its sorted values and then NaN.
    pairable: Mapping[int, np.ndarray] = field(default_factory=dict)
    constraints: Constraints | None = None
    kept: Tree | None = None  # splits that are given, so that only the leaves are estimated
    allows_small_leaves: bool = False  # whether `min_leaf` gives way to a leaf beyond doubt
    positive: int = 1  # of two classes, the one that `objective` counts as positive

    @property
    def monotone(self) -> np.ndarray | None:
        """The sign of each column, if any is constrained."""
        constraints = self.constraints
        return constraints.signs if constraints and constraints.signs.any() else None

    @property
    def min_leaves(self) -> int:
        """The leaves that the fixed splits make."""
        return 1 if self.constraints is None else len(self.constraints.fixed) + 1


@dataclass(frozen=True, eq=False)
class Found:
    """The result of a search.

    Attributes
    ----------
    tree : Tree
    estimates : ndarray of shape (n_nodes, k)
        What each node predicts, after shrinkage: class probabilities, the outcome's mean, the
        hazard ratio to the baseline, or the scaled regret of each treatment (the least is
        prescribed; it is infinite where a minimum count forbids the treatment).
    importances : ndarray of shape (n_features,)
        Each feature's share of the fall in loss; all 0 without a fall.
    loss, complexity, shrinkage, robustness : float
    min_leaf : int
    history : ndarray of shape (n_improvements, 2)
        Seconds since the search began, and the best objective then.
    lower_bound : float
    optimal : bool
    scope : str
        Empty, or a sentence on how the exact search reduced the set of splits.
    labels : ndarray of shape (n_nodes,), optional
        The class or treatment of each leaf, where the objective chooses them.
    teacher : str, optional
        The name of the teacher that guided the search.
    """

    tree: Tree
    estimates: np.ndarray
    importances: np.ndarray
    loss: float
    complexity: float
    shrinkage: float
    robustness: float
    min_leaf: int
    history: np.ndarray
    lower_bound: float = 0.0
    optimal: bool = False
    scope: str = ""
    labels: np.ndarray | None = None
    teacher: str | None = None

    @property
    def n_terms(self) -> int:
        """The number of splits and slopes. A split on two features counts as two."""
        pairs = np.count_nonzero(self.tree.feature >= len(self.importances))
        return len(self.tree.splits) + int(pairs) + len(self.tree.slopes)


class Sized(NamedTuple):
    """A tree, and the cross-validated loss of its size as a share of that of one leaf."""

    found: Found
    loss: float
    error: float


class Proof(NamedTuple):
    """The best tree of an exact search, and what is proved of it, in the units of `objective_`."""

    nodes: np.ndarray
    lower_bound: float
    optimal: bool
    scope: str = ""
