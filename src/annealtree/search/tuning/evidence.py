"""Whether the features predict anything, by a test on all rows.

Held-out losses show any pattern that a tree can find. But a faint one shows in them at under half
of the standard errors that this test gives it.
"""

import numpy as np

from annealtree.core.heterogeneity import scan_p
from annealtree.learners.design import feature_matrix
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.training_set import TrainingSet

_LEVEL = 0.025  # the folds' trees err about half as often again
_WILD = 0.003  # of the rows, at each end. Clipping more would turn skewness into a pattern.


def shows_a_pattern(X: np.ndarray, rows: TrainingSet, request: Request, run: Run) -> bool:
    """Scan the columns for a trend, a step or a product that the outcome follows."""
    (labels, weight), varies = rows.task.labels(), rows.columns.codes.any(axis=1)
    if rows.task.wild_labels:  # one wild reward can hide every pattern
        labels = labels.clip(*np.quantile(labels, [_WILD, 1 - _WILD], axis=0))
    # Of many classes the commonest will do, and the last follows from the others.
    tested = np.argsort(-labels.var(axis=0))[: np.clip(labels.shape[1] - 1, 1, 3)]
    matrix = feature_matrix(X[:, varies], rows.columns.categorical[varies])[0]
    group = np.arange(len(X)) if request.groups is None else request.groups
    return any(
        scan_p(matrix, label, weight, group, request.seed, lambda: run.stopped)
        <= _LEVEL / len(tested)
        for label in labels.T[tested]
    )
