"""The rules that turn held-out losses into the price of a split."""

from typing import NamedTuple

import numpy as np

from annealtree.search.tuning.curves import Blocks, Curve, average
from annealtree.tasks.base import Task

ONE_LEAF = 1.0  # a complexity that no split can pay
EVIDENCE = 1.4  # the standard errors by which a difference counts
CHANCE_GAIN = 5.0  # rows' losses, for one outcome and a few columns
_WORTH_READING = 1 / 3  # see `least_gain`
_SMOOTHING = 0.3  # in the logarithm of the complexity
_SMALL_LOSS = 0.02


class Choice(NamedTuple):
    """The complexity and shrinkage of least held-out loss, and what their trees are worth."""

    complexity: float
    shrinkage: float
    evidence: float = np.inf  # that the features predict anything, in standard errors
    noise: float = 0.0  # the share of one leaf's held-out loss that the trees leave


def standard_error(values: np.ndarray) -> np.ndarray:
    """Return the standard error of the mean along the first axis."""
    return values.std(axis=0) / np.sqrt(max(1, len(values) - 1))


def z_score(values: np.ndarray) -> float:
    """Return a mean in standard errors. A mean that is only rounding counts as 0."""
    return float(values.mean() / (standard_error(values) + 1e-9))


def _last_minimum(loss: np.ndarray) -> int:
    """Return the last place at which a loss is least, so that ties go to the smaller tree."""
    return int(np.flatnonzero(loss <= loss.min() + 1e-9 * max(1.0, abs(loss.min())))[-1])


def choose_as_published(curves: list[Curve], shrinkages: np.ndarray) -> Choice:
    """Choose the middle of a step with the least loss. The last step is taken to end at 1."""
    curve = average([curve._replace(loss=curve.loss.sum(axis=0)) for curve in curves])
    step = _last_minimum(curve.loss.min(axis=0))
    ends = np.append(curve.complexity, max(1.0, curve.complexity[-1]))
    row = curve.loss[:, step].argmin()
    middle = float(ends[step] + ends[step + 1]) / 2
    return Choice(middle, float(shrinkages[row]))


def choose(curves: list[Curve], shrinkages: np.ndarray, blocks: Blocks) -> Choice:
    """Choose the complexity and shrinkage of least held-out loss."""
    grid, losses = _smoothed(curves)
    losses, one_leaf = blocks.levelled(losses), blocks.levelled(blocks.one_leaf)
    best = _last_minimum(losses.mean(axis=0).min(axis=0))
    row = int(losses.mean(axis=0)[:, best].argmin())
    loss = losses[:, row, best]
    noise = max(0.0, loss.mean()) / one_leaf.mean() if loss.mean() < one_leaf.mean() else 1.0
    return Choice(float(grid[best]), float(shrinkages[row]), z_score(one_leaf - loss), float(noise))


def chance_gain(task: Task, n_columns: int) -> float:
    """Return a low guess at what the best split gains on noise, in rows' losses.

    A random split gains one row's loss. The best stands out more among many columns, and less
    where the loss is a sum over many classes, whose luck evens out.
    """
    labels, weight = task.labels()
    centred = labels - weight @ labels / (weight.sum() or 1.0)
    products = (centred.T * weight) @ centred
    per_outcome = np.linalg.norm(products) / (np.trace(products) or 1.0)  # 1 / root(their number)
    return float(1 + max(CHANCE_GAIN - 1, 1 + np.log(n_columns)) * per_outcome)


def least_gain(noise: float, n_cases: float, limited: bool, leaf_cost: float = 1.0) -> float:
    """Return what a split must truly gain, as a share of one leaf's loss.

    Estimating one more leaf costs one case's loss, or `leaf_cost` times that. Unless the user has
    `limited` the size, a split must also be worth reading: its gain must show beside the sampling
    error of the whole tree's gain, which grows with the root of that gain.
    """
    worth_reading = 0.0 if limited else _WORTH_READING * (n_cases * (1 - noise)) ** 0.5
    return max(1.0, leaf_cost, worth_reading) * noise / n_cases


def _smoothed(curves: list[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of complexities, and every block's losses averaged over nearby ones.

    The steps of a pruning curve are narrow and noisy.
    """
    steps = np.concatenate([curve.complexity for curve in curves])
    steps = steps[steps > 1e-12] if steps.max() > 1e-12 else np.array([ONE_LEAF])
    logs = np.arange(np.log(steps.min()) - 1, np.log(steps.max()) + 1, _SMOOTHING / 3)
    nearby = np.exp(-0.5 * ((logs[:, None] - logs) / _SMOOTHING) ** 2)
    losses = np.concatenate([curve.at(np.exp(logs)) for curve in curves])
    return np.exp(logs), losses @ (nearby / nearby.sum(axis=0))


def choose_from_ladder(losses: np.ndarray) -> int:
    """Pick a column of held-out losses, one row a fold, whose last column is of no split.

    The choice is the sparsest within two standard errors of the best, by paired differences, since
    that is the best of many. Between trees with splits, one is enough where two would cost much.
    It serves the scores that jump, such as F1 and a rule list's error. They do not sum over blocks
    of rows and cannot be smoothed, so `choose` does not apply.
    """
    usable = np.flatnonzero(np.isfinite(losses).all(axis=0))
    if not len(usable):
        return losses.shape[1] // 2
    losses = losses[:, usable]
    gaps = losses - losses[:, [losses.mean(axis=0).argmin()]]
    errors = standard_error(gaps)
    errors = np.append(np.clip(_SMALL_LOSS, errors, 2 * errors)[:-1], 2 * errors[-1])
    last = first = np.flatnonzero(gaps.mean(axis=0) <= errors + 1e-12)[-1]
    if last == len(usable) - 1:
        return int(usable[last])
    while first > 0 and np.allclose(losses[:, first - 1], losses[:, last], rtol=0, atol=1e-12):
        first -= 1
    return int(usable[(first + last) // 2])
