"""Estimators for right-censored times."""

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


def kaplan_meier(time: np.ndarray, event: np.ndarray, weight: np.ndarray) -> Curve:
    """Return the weighted Kaplan-Meier curve of some rows."""
    times, index = np.unique(time, return_inverse=True)
    weight = weight / weight.max()

    def at_risk(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(index, values)[::-1].cumsum()[::-1]

    exposed = np.maximum(at_risk(weight), np.finfo(float).tiny)
    hazard = np.minimum(np.bincount(index, weight * event) / exposed, 1.0)
    odds = np.divide(hazard, 1 - hazard, out=np.zeros(len(times)), where=hazard < 1)
    variance = np.cumsum(odds * (at_risk(weight**2) / exposed / exposed))
    return Curve(times.astype(np.float64), np.cumprod(1 - hazard), variance, at_risk(None))


def nelson_aalen(
    time: np.ndarray, event: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times, and the cumulative hazard at each."""
    times, index = np.unique(time, return_inverse=True)
    at_risk = np.bincount(index, weight)[::-1].cumsum()[::-1]
    return times, np.cumsum(np.bincount(index, weight * event) / at_risk)
