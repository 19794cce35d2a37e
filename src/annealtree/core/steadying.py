"""Steady the survival curves of small leaves, by borrowing their shape from all the leaves.

A curve has a level and a shape. The level follows the leaf's hazard ratio, which is shrunk already.
The shape is the leaf's own where it has many events to go by, and otherwise that of a baseline that
all leaves share, as in Cox's model. That baseline is fitted with the ratios, since the hazard of
all rows falls as the frail die, which would pull even large leaves together.
"""

from collections.abc import Sequence

import numpy as np

from annealtree.core.survival import Curve

# The baseline counts for as much as this many of a leaf's own events. From 10 to 100 did equally
# well on the thesis's cohorts, but more than 10 biases large leaves whose hazards differ in shape.
_SHARED_EVENTS = 10.0
_MOST_TIMES = 64
_N_SWEEPS = 30


def chosen_times(everyone: Curve) -> np.ndarray:
    """Return a few of the times at which a curve falls. Between them, leaves keep pace with it."""
    falling = np.diff(everyone.survival, prepend=1.0) < 0
    falls = everyone.time[falling] if falling.any() else everyone.time[-1:]  # weightless events
    return falls[np.unique(np.linspace(0, len(falls) - 1, _MOST_TIMES).round().astype(np.intp))]


def _events(
    curve: Curve, free: Curve, everyone: Curve, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a leaf's observed events up to each time from the last, and those expected of it."""
    grid = np.union1d(curve.time[curve.time < times[-1]], times)
    spared, left = (np.append(1.0, each.at(grid[:-1])) for each in (curve, free))
    # Rows with a competing event stay at risk, as Fine and Gray have it.
    at_risk = curve.at_risk_at(grid) * np.divide(
        spared, left, out=np.ones(len(grid)), where=left > 0
    )
    observed, expected = (
        np.bincount(np.searchsorted(times, grid), at_risk * np.diff(hazard, prepend=0.0))
        for hazard in (curve.cumulative_hazard_at(grid), everyone.cumulative_hazard_at(grid))
    )
    return observed, expected


def _over(above: np.ndarray, below: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    return np.where(below > 0, above / np.where(below > 0, below, 1.0), otherwise)


def steadied(
    everyone: Curve,
    leaves: Sequence[tuple[Curve, Curve]],
    weight: np.ndarray,
    evidence: np.ndarray,
    shrunk_by: np.ndarray,
) -> np.ndarray:
    """Return each leaf's risk by each of the `chosen_times`.

    Parameters
    ----------
    everyone : Curve
        The chance of not having had the event, for all rows.
    leaves : list of (Curve, Curve)
        The same for each leaf, and its chance of being free of any event.
    weight : ndarray of shape (n_leaves,)
        The mean weight of a leaf's rows, where that of all rows is 1.
    evidence : ndarray of shape (n_leaves,)
        How many independent events a leaf has.
    shrunk_by : ndarray of shape (n_leaves,)
        The leaf's hazard ratio over what it would be without shrinkage.
    """
    times = chosen_times(everyone)
    counts = np.array([_events(*curves, everyone, times) for curves in leaves])
    observed, expected = counts[:, 0] * weight[:, None], counts[:, 1] * weight[:, None]
    ratio = shrunk_by * (observed.sum(axis=1) + 1) / (expected.sum(axis=1) + 1)
    wanted = ratio * expected.sum(axis=1)

    level, baseline = ratio, np.ones(len(times))
    for _ in range(_N_SWEEPS):  # Breslow's estimate, for the events that each leaf should have
        baseline = _over(observed.sum(axis=0), level @ expected, 1.0)
        baseline *= _over(wanted.sum(), observed.sum(), 1.0)
        level = _over(wanted, expected @ baseline, ratio)
    own = _over(observed, expected, 0.0) * _over(wanted, observed.sum(axis=1), 0.0)[:, None]

    steps = np.diff(everyone.cumulative_hazard_at(everyone.time), prepend=0.0)
    piece = np.searchsorted(times, everyone.time).clip(max=len(times) - 1)
    hazard, squares = np.bincount(piece, steps), np.bincount(piece, steps**2)
    most = np.array([[curve.at_risk.max()] for curve, _ in leaves])
    trust = evidence[:, None] * _over(counts[:, 1], hazard * most, 0.0)
    relative = (trust * own + _SHARED_EVENTS * np.outer(level, baseline)) / (trust + _SHARED_EVENTS)
    # A piece is taken as so many equal steps. None is certain, even where all rows had the event.
    n_steps = _over(hazard**2, squares, 1.0)
    stays = np.maximum(1 - relative * hazard / n_steps, 0.5 / (most + 1))
    # A few events leave the level in doubt. Averaging over it (a gamma) keeps risks from 100%.
    shape = evidence[:, None] + 1
    return 1 - (1 - np.cumsum(n_steps * np.log(stays), axis=1) / shape) ** -shape


def keeping_pace(risk: np.ndarray, marks: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a leaf's risks at more times, given its `values` where all rows' `risk` hits `marks`.

    Unlike `np.interp`, this cannot put two leaves out of order by rounding.
    """
    marks, values = np.append(0.0, marks), np.append(0.0, values)
    after = np.searchsorted(marks, risk).clip(1, len(marks) - 1)
    part = _over(risk - marks[after - 1], marks[after] - marks[after - 1], 0.0).clip(0, 1)
    return np.maximum.accumulate((1 - part) * values[after - 1] + part * values[after]).clip(0, 1)
