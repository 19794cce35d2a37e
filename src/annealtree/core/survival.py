"""Curves and scores for right-censored times."""

from typing import NamedTuple

import numpy as np

from annealtree.core.intervals import Z_95


class Curve(NamedTuple):
    """A Kaplan-Meier curve, with one entry for each distinct time of its rows, censored or not.

    `variance` is Greenwood's, of log(survival), and `at_risk` counts rows.
    """

    time: np.ndarray
    survival: np.ndarray
    variance: np.ndarray
    at_risk: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the survival just after each time; it stays level after the last row."""
        return np.append(1.0, self.survival)[np.searchsorted(self.time, times, side="right")]

    def cumulative_hazard_at(self, times: np.ndarray) -> np.ndarray:
        """Return the Nelson-Aalen estimate from the curve alone, which is all that a tree keeps."""
        before = np.append(1.0, self.survival[:-1])
        hazard = 1 - np.divide(self.survival, before, out=np.ones(len(before)), where=before > 0)
        return np.append(0.0, hazard.cumsum())[np.searchsorted(self.time, times, side="right")]

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the pointwise log-log interval."""
        inside = (self.survival > 0) & (self.survival < 1)
        log = np.log(self.survival, out=np.ones(len(inside)), where=inside)
        stretch = np.exp(np.minimum(Z_95 * np.sqrt(self.variance) / np.abs(log), 700))
        return self.survival**stretch, self.survival ** (1 / stretch)

    @property
    def median(self) -> float:
        """The first time at which survival is one half or less; infinite if it never is."""
        reached = np.flatnonzero(self.survival <= 0.5 + 1e-12)
        return float(self.time[reached[0]]) if len(reached) else np.inf


class CensoringCurve(NamedTuple):
    """The chance of staying uncensored past each distinct time."""

    time: np.ndarray
    uncensored: np.ndarray

    def before(self, times: np.ndarray) -> np.ndarray:
        """Return the chance of staying uncensored until each time: one over a censoring weight."""
        return np.append(1.0, self.uncensored)[np.searchsorted(self.time, times)]


def _at_risk(index: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Return the weight of the rows at or after each distinct time, given each row's `index`."""
    return np.bincount(index, weight)[::-1].cumsum()[::-1]


def kaplan_meier(time: np.ndarray, event: np.ndarray, weight: np.ndarray) -> Curve:
    """Return the weighted Kaplan-Meier curve of some rows."""
    times, index = np.unique(time, return_inverse=True)
    weight = weight / weight.max()
    exposed = np.maximum(_at_risk(index, weight), np.finfo(float).tiny)
    hazard = np.minimum(np.bincount(index, weight * event) / exposed, 1.0)
    odds = np.divide(hazard, 1 - hazard, out=np.zeros(len(times)), where=hazard < 1)
    variance = np.cumsum(odds * (_at_risk(index, weight**2) / exposed / exposed))
    return Curve(times.astype(np.float64), np.cumprod(1 - hazard), variance, _at_risk(index, None))


def nelson_aalen(
    time: np.ndarray, event: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times, and the cumulative hazard at each."""
    times, index = np.unique(time, return_inverse=True)
    return times, np.cumsum(np.bincount(index, weight * event) / _at_risk(index, weight))


def censoring_curve(time: np.ndarray, event: np.ndarray, weight: np.ndarray) -> CensoringCurve:
    """Return the Kaplan-Meier curve of censoring.

    It is not `kaplan_meier` with the events swapped, for two reasons. At a tied time the events
    come first, so those rows are no longer at risk of being censored. And weights are divided by
    this curve, so each step is a ratio of sums, which unlike `1 - hazard` does not round to 0.
    """
    times, index = np.unique(time, return_inverse=True)
    weight = weight / weight.max()
    censored = np.bincount(index, weight * ~event)
    later = np.append(_at_risk(index, weight)[1:], 0.0)
    stays = np.divide(later, later + censored, out=np.ones(len(times)), where=censored > 0)
    return CensoringCurve(times, stays.cumprod())


def concordance(time: np.ndarray, event: np.ndarray, risk: np.ndarray, weight: np.ndarray) -> float:
    """Return Harrell's C, or NaN if no row outlives another's event. Tied risks count one half.

    It takes one pass for each distinct risk, which suits a tree.
    """
    # A row censored at the time of an event outlived it; two events at one time are no pair.
    rank = 2 * np.unique(time, return_inverse=True)[1] + ~event
    weight = weight / weight.max()
    agreeing = pairs = 0.0
    for level in np.unique(risk):
        later = np.append(_at_risk(rank, weight * (risk == level))[1:], 0.0)
        outlived_by = later[rank[event]] * weight[event]
        pairs += outlived_by.sum()
        agreeing += outlived_by @ (np.sign(risk[event] - level) + 1) / 2
    return float(agreeing / pairs) if pairs else np.nan
