"""Settings objects for the searches and for tuning, which `get_params` and grid search reach."""

import copy
from typing import Any

from sklearn.base import BaseEstimator

from annealtree.core.checks import check_number

# Each cooling schedule's default rate, and the range that gives 1 to about 100,000 steps.
SCHEDULES = {
    "geometric": (0.95, 0.01, 0.99995),
    "logarithmic": (15.0, 8.6, 142.0),
    "linear": (0.011, 0.00001, 0.98),
}


class Settings(BaseEstimator):
    """The base of all settings objects."""

    def check(self) -> None:
        """Raise a ValueError for an impossible setting."""


class GreedySearch(Settings):
    """Grow the tree by the best split of each node, then prune it at the complexity."""


class LocalSearch(Settings):
    """Local search from random greedy trees (Bertsimas and Dunn's OCT, OPT and OST).

    Parameters
    ----------
    n_starts : int, default=100
        The number of starting trees.
    """

    def __init__(self, n_starts: int = 100) -> None:
        self.n_starts = n_starts

    def check(self) -> None:
        """Raise a ValueError for an impossible setting."""
        check_number("n_starts", self.n_starts, 1, 100_000, whole=True)


class ThesisSearch(Settings):
    """Simulated annealing as published (OCT-SA, OPT-SA, OST-SA and ORT-SA).

    Parameters
    ----------
    n_starts : int, default=100
        The number of random starts. The local-search tree, a greedy tree and one leaf are added.
    schedule : {"geometric", "logarithmic", "linear"}, default="geometric"
        The temperature at step k: `rate**k`, `1 / (1 + rate * log(1 + k))` or `1 - rate * k`.
        A chain ends when it falls below 0.01.
    rate : float, optional
        By default 0.95, 15 and 0.011 for the three schedules: 89, 734 and 90 steps.
    chain_length : int, default=2
        Nodes tried at each temperature (the thesis's l).
    radius : int, default=3
        The rank of the split tried at first, which falls to 1 (the thesis's r).
    peer : fitted scikit-learn or scikit-survival tree, optional
        The greedy start, fitted on the same numeric columns. By default, our own greedy tree.
    """

    def __init__(
        self,
        n_starts: int = 100,
        schedule: str = "geometric",
        rate: float | None = None,
        chain_length: int = 2,
        radius: int = 3,
        peer: Any = None,
    ) -> None:
        self.n_starts = n_starts
        self.schedule = schedule
        self.rate = rate
        self.chain_length = chain_length
        self.radius = radius
        self.peer = peer

    def check(self) -> None:
        """Raise a ValueError for an impossible setting."""
        check_number("n_starts", self.n_starts, 1, 100_000, whole=True)
        check_number("chain_length", self.chain_length, 1, 100, whole=True)
        check_number("radius", self.radius, 1, 100, whole=True)
        if not isinstance(self.schedule, str) or self.schedule not in SCHEDULES:
            raise ValueError(f"schedule must be one of {list(SCHEDULES)}, not {self.schedule!r}.")
        if self.rate is not None:
            check_number(f"The {self.schedule} rate", self.rate, *SCHEDULES[self.schedule][1:])
        if self.peer is not None and not hasattr(self.peer, "tree_"):
            raise ValueError("peer must be a fitted scikit-learn or scikit-survival tree.")

    def __sklearn_clone__(self) -> "ThesisSearch":
        # scikit-learn's own clone would forget that the peer is fitted.
        return copy.copy(self)


class AnnealSearch(Settings):
    """Our annealer, the default search.

    Parameters
    ----------
    effort : float, default=1.0
        A multiple of the default amount of work. A `time_limit` overrides it.
    """

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort

    def check(self) -> None:
        """Raise a ValueError for an impossible setting."""
        check_number("effort", self.effort, 0.0001, 100_000)


class ExactSearch(Settings):
    """Branch and bound, which proves a tree optimal or bounds how far from optimal it is.

    Parameters
    ----------
    memory_limit : float, default=2000
        Megabytes for solved subproblems. Those in progress may take as much again, or 100 MB if
        that is more, at 88 bytes for each candidate split. If not even one fits, there is no proof.
    max_thresholds : int, optional
        Try only this many thresholds of each feature, at its quantiles. The result is then no
        certificate for all trees, and `optimal_` is false.
    """

    def __init__(self, memory_limit: float = 2000, max_thresholds: int | None = None) -> None:
        self.memory_limit = memory_limit
        self.max_thresholds = max_thresholds

    def check(self) -> None:
        """Raise a ValueError for an impossible setting."""
        check_number("memory_limit", self.memory_limit, 0.01, 10_000_000)
        if self.max_thresholds is not None:
            check_number("max_thresholds", self.max_thresholds, 1, 2**31 - 1, whole=True)


class Tuning(Settings):
    """How the complexity is tuned. `complexity="auto"` is `Tuning()`.

    Parameters
    ----------
    n_folds : int, default=5
        The number of cross-validation folds.
    holdout : float, optional
        Validate on this share of the rows, the last ones, in place of folds.
    score : {"honest", "thesis"}, default="honest"
        A proper score of the training leaves' estimates, or the score that the thesis reports.
    """

    def __init__(self, n_folds: int = 5, holdout: float | None = None, score: str = "honest"):
        self.n_folds = n_folds
        self.holdout = holdout
        self.score = score

    def check(self) -> None:
        """Raise a ValueError for an impossible setting."""
        check_number("n_folds", self.n_folds, 2, 100, whole=True)
        if self.holdout is not None:
            check_number("holdout", self.holdout, 0.01, 0.99)
        if self.score not in ("honest", "thesis"):
            raise ValueError(f"score must be 'honest' or 'thesis', not {self.score!r}.")


SEARCHES: dict[str, type[Settings]] = {
    "anneal": AnnealSearch,
    "thesis": ThesisSearch,
    "local": LocalSearch,
    "greedy": GreedySearch,
    "exact": ExactSearch,
}
