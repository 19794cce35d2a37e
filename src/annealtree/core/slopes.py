"""Slopes: linear terms that a node adds, on the scale of a link, for every row beneath it."""

from typing import Literal, NamedTuple

import numpy as np

Link = Literal["identity", "log", "logit"]
Form = Literal["linear", "log", "levels", "missing"]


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
    low, high : float
        A value outside this range counts as the nearer end, so that no slope extrapolates.
    levels : tuple of int
        Category numbers.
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


def shifted(values: np.ndarray, offset: np.ndarray, link: Link) -> np.ndarray:
    """Move means, rates or chances by an offset on the scale of the link. 0 changes no bit."""
    if link == "identity":
        return values + offset
    if link == "log":
        return values * np.exp(offset)
    return np.minimum(values * np.exp(offset) / (1 + values * np.expm1(offset)), 1.0)
