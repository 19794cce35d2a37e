"""Find a feature that gives the treatment away, such as the arm's own column left in the table."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr
from scipy.stats import chi2

from annealtree.rewards.estimation.crossfit import Observed
from annealtree.tables.schema import Schema

_MAX_ROWS, _MAX_LEVELS = 5000, 20
_RARE = 5  # a level with fewer rows, such as an id, reaches no model
# So small that a sound trial is almost never questioned, whatever its columns and their cuts.
_CHANCE = 1e-10
# A perfect match is no accident if it has this many rows or groups on each side.
_FEWEST = 8


class Giveaway(NamedTuple):
    """The feature that best predicts who received some treatment.

    Attributes
    ----------
    name : str
    strength : float
        The share of the treatment's deviance that it explains: 1 if it tells it without fail, and
        about a half if it is right nine times in ten.
    copies : bool
        Whether it is the treatment under another name, and not just a rule such as "over 60".
    """

    name: str
    strength: float
    copies: bool

    @property
    def certain(self) -> bool:
        """Whether no row goes against it."""
        return self.strength > 1 - 1e-6


def find_giveaway(schema: Schema, encoded: np.ndarray, data: Observed) -> Giveaway | None:
    """Return the feature that best predicts the treatment, beyond any stated chances and luck."""
    assert data.group is not None
    rows = np.flatnonzero(data.weight > 0)
    if len(rows) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False)
    weight, group, dose = data.weight[rows], data.group[rows], data.assignment.dose
    # A whole group may have been randomised at once, so it counts as one row.
    weight = weight * weight.sum() / np.square(np.bincount(group, weight)).sum()
    if dose is None:
        received = data.assignment.closeness[rows] > 0
    else:
        middle = np.median(dose[rows])
        received = np.column_stack([dose[rows] > middle, dose[rows] < middle])
    chance = np.broadcast_to(weight @ received / weight.sum(), received.shape)
    if data.known_propensity is not None:
        chance = data.known_propensity[rows] / data.known_propensity[rows].sum(axis=1)[:, None]
    # For each row and treatment: the weight that did and did not receive it, then that expected.
    counts = weight[:, None, None] * np.stack([received, ~received, chance, 1 - chance], axis=2)
    whole = np.maximum(_deviance(counts).sum(axis=0), 1e-300)
    ample = [min(len(set(group[r])), len(set(group[~r]))) >= _FEWEST for r in received.T]
    found = []
    for name, categorical, values in zip(
        schema.names, schema.categorical, encoded[rows].T, strict=True
    ):
        levels, level = np.unique(values, return_inverse=True)
        if categorical:
            common = np.bincount(level)[level] >= _RARE
            levels, level = np.unique(np.where(common, level, -1), return_inverse=True)
        totals = np.zeros((len(levels), *counts.shape[1:]))
        np.add.at(totals, level, counts)
        if categorical or len(levels) <= _MAX_LEVELS:
            # By chance, a small level has a mean deviance of up to 1.4, not 1.
            explained, freedom = _deviance(totals).sum(axis=0), 1.4 * len(levels)
        else:
            explained, freedom = _deviance_of_best_cut(totals, np.isnan(levels[-1])), 3
        holds = totals[:, :, 0] > 0
        copies = ample & (holds.sum(axis=0) == 1) & ~(holds & (totals[:, :, 1] > 0)).any(axis=0)
        if (copies & (whole > 1)).any():  # unless the stated chances foretold it
            found.append(Giveaway(name, 1.0, True))
        elif (sure := explained > chi2.isf(_CHANCE, freedom)).any():
            strength = float((explained / whole)[sure].max())
            in_step = dose is not None and _in_step(level, dose[rows])
            found.append(Giveaway(name, strength, in_step))
    return max(found, key=lambda one: (one.copies, one.strength), default=None)


def _deviance(totals: np.ndarray) -> np.ndarray:
    """Return the binomial deviance of the counts received from those expected."""
    return 2 * rel_entr(totals[..., :2].clip(0), totals[..., 2:].clip(1e-12)).sum(axis=-1)


def _deviance_of_best_cut(totals: np.ndarray, last_is_missing: bool) -> np.ndarray:
    below = totals[: len(totals) - last_is_missing].cumsum(axis=0)
    best = (_deviance(below) + _deviance(below[-1] - below)).max(axis=0)
    return best + last_is_missing * _deviance(totals[-1])


def _in_step(level: np.ndarray, dose: np.ndarray) -> bool:
    """Say whether each dose has one value of a column, and each value one dose."""
    return len(set(zip(level, dose, strict=True))) == level.max() + 1 == len(set(dose))
