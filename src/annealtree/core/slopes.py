"""Slopes: linear terms that a node adds, on the scale of a link, for every row beneath it."""

from typing import Literal, NamedTuple

import numpy as np

Link = Literal["identity", "log", "logit"]
Form = Literal["linear", "log", "levels", "missing"]
MOST_LOG = 700.0  # exp() of no more than this, in either direction, is a normal float


class Slope(NamedTuple):
    """One term of a tree. Its numbers are round, so the printed term is the term.

    Attributes
    ----------
    node : int
        It applies to every row that passes through this node, which may be a leaf.
    feature : int
        The column that it reads.
    form : {"linear", "log", "levels", "missing"}
        What a *step* is: one `unit` above `centre`, a doubling from `centre`, having one of
        `levels`, or being missing. In the first three forms a missing value takes no step.
    change : float
        What one step does. Under the identity link it is added. Under the others it is a ratio,
        which multiplies the rate, the hazard or the odds.
    centre, unit : float
        On a boolean or an ordered category, the centre and the range are places of levels.
    low, high : float
        A value outside this range counts as the nearer end, so that no slope extrapolates.
    levels : tuple of int
        Numbers of an unordered category's levels. A rare or unseen level is never among them.
    """

    node: int
    feature: int
    form: Form
    change: float
    centre: float = 0.0
    unit: float = 1.0
    low: float = 0.0
    high: float = 1.0
    levels: tuple[int, ...] = ()

    def steps(self, values: np.ndarray) -> np.ndarray:
        """Return how many steps each encoded value of the feature takes."""
        if self.form == "missing":
            return np.isnan(values).astype(float)
        if self.form == "levels":
            return np.isin(values, self.levels).astype(float)
        held = np.where(np.isnan(values), self.centre, np.clip(values, self.low, self.high))
        held = held.astype(float, copy=False)
        return (
            np.log2(held / self.centre) if self.form == "log" else (held - self.centre) / self.unit
        )

    def coefficient(self, link: Link) -> float:
        """Return what one step adds on the scale of the link."""
        return self.change if link == "identity" else float(np.log(self.change))


def shifted(values: np.ndarray | float, offset: np.ndarray, link: Link) -> np.ndarray:
    """Move means, rates or chances by an offset on the scale of the link. 0 changes no bit."""
    if link == "identity":
        return values + offset
    ratio = np.exp(np.clip(offset, -MOST_LOG, MOST_LOG))
    if link == "log":
        return values * ratio
    return np.where(offset == 0, values, values / (values + (1 - values) / ratio))


def log_odds(chances: np.ndarray, cutoff: float = 0.5) -> np.ndarray:
    """Return the second of two classes' log odds, less those of a `cutoff`, kept finite."""
    logs = np.log(np.maximum(chances * [cutoff, 1 - cutoff], 1e-300))
    return logs[..., 1] - logs[..., 0]
