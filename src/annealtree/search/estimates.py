"""What each node predicts, and how well that fits other rows. Both need summed statistics alone."""

import numpy as np

from annealtree.engine import losses
from annealtree.engine.target import Target

_CLASSES = (losses.GINI, losses.ENTROPY, losses.ERROR)


def estimate(
    target: Target, sums: np.ndarray, weight: np.ndarray, parent: np.ndarray, shrinkage: float
) -> np.ndarray:
    """Return each node's estimate, as `Found.estimates` describes it.

    A node's rows are joined by `shrinkage` imaginary ones that follow its parent's estimate.
    `weight` is each node's summed weight, and a parent comes before its children.
    """
    code, exposure = target.loss.code, weight
    if code == losses.SQUARED:
        totals = sums[:, 1:2]
    elif code == losses.DEVIANCE:
        # One imaginary event keeps a leaf without events finite, as in rpart.
        totals, exposure = sums[:, :1] + 1, sums[:, 1] + 1
        shrinkage *= sums[0, 1] / weight[0]
    else:
        totals = sums[:, : sums.shape[1] // 2] if code == losses.GUARDED_REGRET else sums
    values = totals / exposure[:, None]
    if shrinkage > 0:
        for node in range(1, len(values)):
            pulled = totals[node] + shrinkage * values[parent[node]]
            values[node] = pulled / (exposure[node] + shrinkage)
    if code == losses.GUARDED_REGRET:
        values[sums[:, values.shape[1] :] < target.loss.min_count] = np.inf
    return values


def held_out_loss(target: Target, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
    """Return the summed loss of each node's estimate on other rows, whose statistics are `sums`.

    The honest scores are Brier's, squared error, deviance and regret. The thesis's are one less
    the true class's probability, and the deviance with each hazard fitted again.
    """
    code = target.loss.code
    if code in _CLASSES:
        total, hit = sums.sum(axis=1), (values * sums).sum(axis=1)
        return total - hit if score == "thesis" else total * (1 + (values**2).sum(axis=1)) - 2 * hit
    if code == losses.SQUARED:
        return sums[:, 2] - 2 * values[:, 0] * sums[:, 1] + values[:, 0] ** 2 * sums[:, 0]
    if code == losses.DEVIANCE:
        if score == "thesis":
            return target.leaf_losses(sums)
        return values[:, 0] * sums[:, 1] - sums[:, 0] * (np.log(values[:, 0]) + 1) + sums[:, 2]
    return sums[np.arange(len(sums)), values.argmin(axis=1)]
