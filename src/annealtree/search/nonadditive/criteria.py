"""The criteria that are not a sum over the leaves, as values for `Request.objective`.

Each depends on all of a tree's leaves together, and chooses their labels itself. Of two classes,
the second is the positive one. Estimators import this module, so it must not import numba.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from annealtree.core.checks import check_number

NONADDITIVE_CRITERIA = ("f1", "auc", "partial_auc")


@dataclass(frozen=True)
class F1:
    """One minus the F1 score of the positive class."""


@dataclass(frozen=True)
class RocArea:
    """One minus the area under the ROC hull up to `max_fpr`, as a share of the most possible."""

    max_fpr: float = 1.0


@dataclass(frozen=True)
class CountLoss:
    """A user's `function(false_positives, false_negatives)`, which never falls as either rises.

    The searches scale weights to a mean of 1; `mean_weight` restores the user's units.
    """

    function: Callable[[float, float], float]
    mean_weight: float = 1.0


@dataclass(frozen=True)
class Budget:
    """A policy's regret, where `shares` limits the share of the weight that a treatment may get."""

    shares: Mapping[int, float]


Criterion = F1 | RocArea | CountLoss | Budget


def classification_objective(
    criterion: object, max_fpr: float | None = None, mean_weight: float = 1.0
) -> Criterion | None:
    """Return the nonadditive criterion that a classifier asks for, or None if it asks for none.

    Parameters
    ----------
    criterion : str or callable
        "f1", "auc", "partial_auc" or `loss(false_positives, false_negatives)`.
    max_fpr : float, optional
        The false positive rate at which "partial_auc" ends.
    mean_weight : float, default=1.0
        The mean of the rows' weights, so that a callable sees summed weights as the user gave them.
    """
    if callable(criterion):
        return CountLoss(criterion, float(mean_weight))
    if not isinstance(criterion, str) or criterion not in NONADDITIVE_CRITERIA:
        return None
    if criterion == "partial_auc":
        check_number("max_fpr", max_fpr, 1e-6, 1)
        return RocArea(float(max_fpr or 1.0))
    return F1() if criterion == "f1" else RocArea()
