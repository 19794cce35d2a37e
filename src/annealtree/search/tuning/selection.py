"""The rules that choose a complexity from held-out losses: the smallest tree about as good."""

from typing import NamedTuple

import numpy as np

from annealtree.search.tuning.curves import Blocks, Curve, average

ONE_LEAF = 1.0  # a complexity that no split can pay
_SMOOTHING = 0.3  # in the logarithm of the complexity
# A tree is about as good as the best if it gives up under this share of the loss, and of the gain
# over one leaf. Without a teacher, whose trees are steadier, half a standard error will also do.
_ABOUT_AS_GOOD, _ERRORS = (0.005, 0.015), 0.5
# Much more is given up for a tree that can be taken in at a glance.
READABLE_LEAVES, _WORTH_READING = 8, (0.08, 0.25)
# Evidence, in standard errors, that there is anything to predict. A teacher's is the keener test.
_TREE_EVIDENCE, _TEACHER_EVIDENCE, _STRONG_EVIDENCE = 1.5, 2.0, 3.0
_REAL_LABEL_ERRORS = 1.0  # by which the real labels must beat a teacher's
_SMALL_LOSS = 0.02


class Choice(NamedTuple):
    """What tuning chose, and what the best tree that it had to choose from was worth."""

    complexity: float
    shrinkage: float
    least_loss: np.ndarray  # of each block
    evidence: float = 0.0  # its gain over one leaf, in standard errors
    readable: bool = False  # whether READABLE_LEAVES are enough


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
    return Choice(middle, float(shrinkages[row]), curve.loss[[row], step])


def choose(
    curves: list[Curve],
    shrinkages: np.ndarray,
    blocks: Blocks,
    teacher_evidence: float | None,
    limited: bool,
) -> Choice:
    """Choose the largest complexity whose trees are about as good as the best.

    `teacher_evidence` is None for trees on the real labels. `limited` says that the user has
    already set a size that they can read.
    """
    grid, losses = _smoothed(curves)
    losses, one_leaf = blocks.levelled(losses), blocks.levelled(blocks.one_leaf)
    best = _last_minimum(losses.mean(axis=0).min(axis=0))
    row = int(losses.mean(axis=0)[:, best].argmin())
    least = losses[:, row, best]
    evidence, gain = z_score(one_leaf - least), (one_leaf - least).mean()
    if evidence <= _evidence_needed(teacher_evidence):
        return Choice(ONE_LEAF, float(shrinkages[0]), least, evidence)

    excess = losses[:, row] - least[:, None]

    def within(of_loss: float, of_gain: float) -> np.ndarray:
        return excess.mean(axis=0) <= min(of_loss * least.mean(), of_gain * gain) + 1e-9

    close = within(*_ABOUT_AS_GOOD)
    if teacher_evidence is None:
        close |= excess.mean(axis=0) <= _ERRORS * standard_error(excess)
    smallest = best
    while smallest + 1 < len(grid) and close[smallest + 1]:
        smallest += 1
    fits = np.mean([curve.leaves_at(grid) for curve in curves], axis=0) <= READABLE_LEAVES
    short = max(smallest, int(fits.argmax()))
    readable = not limited and bool(within(*_WORTH_READING)[short])
    complexity = float(grid[short if readable else smallest])
    return Choice(complexity, float(shrinkages[row]), least, evidence, readable)


def _smoothed(curves: list[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of complexities, and every block's losses averaged over nearby ones.

    The steps of a pruning curve are narrow and noisy.
    """
    steps = np.concatenate([curve.complexity for curve in curves])
    steps = steps[steps > 1e-12] if steps.max() > 1e-12 else np.array([ONE_LEAF])
    logs = np.arange(np.log(steps.min()) - 1, np.log(steps.max()) + 1, 0.1)
    nearby = np.exp(-0.5 * ((logs[:, None] - logs) / _SMOOTHING) ** 2)
    losses = np.concatenate([curve.at(np.exp(logs)) for curve in curves])
    return np.exp(logs), losses @ (nearby / nearby.sum(axis=0))


def _evidence_needed(teacher_evidence: float | None) -> float:
    if teacher_evidence is None:
        return _TREE_EVIDENCE
    return 0.01 if teacher_evidence > _TEACHER_EVIDENCE else _STRONG_EVIDENCE


def prefers_real_labels(real: Choice, taught: Choice) -> bool:
    """Say whether the trees on the real labels clearly beat both one leaf and the teacher's."""
    if len(taught.least_loss) != len(real.least_loss):  # the time limit cut one of them short
        return len(taught.least_loss) < len(real.least_loss)
    better = z_score(taught.least_loss - real.least_loss) > _REAL_LABEL_ERRORS
    return real.evidence > _STRONG_EVIDENCE and (better or taught.complexity == ONE_LEAF)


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
