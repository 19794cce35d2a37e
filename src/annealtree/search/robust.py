"""Robust training: search on several copies of the rows, with their numbers perturbed.

A split that holds only because two rows happen to lie in one order gains little on the copies.
"""

import numpy as np

from annealtree.engine.problem import Columns, Problem

_MAX_COPIES = 5
_ENOUGH_ROWS = 10_000


def perturb(problem: Problem, robustness: float, seed: int) -> Problem:
    """Return the problem on copies in which each number takes the value of a nearby rank.

    The step is normal, with a standard deviation of `robustness / 4` of the rows. Categories and
    missing values stay, and so do the codes, so trees carry back.
    """
    columns, rng = problem.columns, np.random.default_rng(seed)
    n_copies = int(np.clip(_ENOUGH_ROWS // len(problem.stats), 1, _MAX_COPIES))
    codes = np.tile(columns.codes, n_copies)
    for feature in np.flatnonzero(~columns.categorical):
        ordered = columns.codes[feature, columns.order[feature]]
        n_present = int(np.searchsorted(ordered, columns.n_values[feature]))
        steps = rng.normal(0, robustness / 4 * n_present, (n_copies, n_present))
        ranks = np.clip(np.rint(np.arange(n_present) + steps), 0, n_present - 1).astype(np.int64)
        copies = codes[feature].reshape(n_copies, -1)
        copies[:, columns.order[feature, :n_present]] = ordered[ranks]
    order = np.argsort(codes, axis=1, kind="stable").astype(np.int32)
    loss = problem.loss
    return problem._replace(
        columns=Columns(codes, order, columns.n_values, columns.categorical),
        stats=np.tile(problem.stats, (n_copies, 1)),
        loss=loss._replace(
            min_count=n_copies * loss.min_count, forbidden=n_copies * loss.forbidden
        ),
        min_leaf=n_copies * problem.min_leaf,
        penalty=n_copies * problem.penalty,
        scale=n_copies * problem.scale,
        tolerance=n_copies * problem.tolerance,
    )
