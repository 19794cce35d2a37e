"""How far a hidden confounder could lower a gain, under the marginal sensitivity model (Tan, 2006).

Among rows with the same features, the confounder may multiply or divide the odds of a treatment by
up to a ratio L. The rows that did not receive it then have the outcomes of those that did,
reweighted by between 1 / L and L. The worst case puts L on the outcomes beyond the quantile
L / (1 + L), and 1 / L on the rest (Dorn and Guo, 2023). Any other cut gives a looser bound, so an
inexact quantile errs on the safe side.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

AVERAGE = "average effect"  # the one "gain" of an evaluation of effects
ODDS_RATIOS = np.exp(np.log(100) * np.linspace(0, 1, 41) ** 2)


class Recipients(NamedTuple):
    """The rows that stand in for those who did not receive one treatment.

    Attributes
    ----------
    rows : ndarray of int
        In rising order of `residual`.
    residual : ndarray
        The outcome model's error, signed so that a high value lowers the gain.
    stands_for : ndarray
        How many rows of the comparison each stands in for.
    chance : ndarray or None
        For a yes/no outcome, the modelled chance of the answer that lowers the gain.
    """

    rows: np.ndarray
    residual: np.ndarray
    stands_for: np.ndarray
    chance: np.ndarray | None

    def loss(self, ratio: float, weight: np.ndarray) -> np.ndarray:
        """Return what each of these rows takes off the gain in the worst case."""
        mass, level = weight[self.rows] * self.stands_for, ratio / (1 + ratio)
        total = mass.cumsum()
        cuts = [self.residual[np.searchsorted(total, level * total[-1])]]
        if self.chance is not None:  # each row's own quantile is known: it is 0 or 1
            cuts.append((self.chance > 1 - level) - self.chance)
        excesses = [self.residual - cut for cut in cuts]
        losses = [excess * np.where(excess > 0, ratio - 1, 1 / ratio - 1) for excess in excesses]
        return self.stands_for * min(losses, key=lambda loss: mass @ loss)


def recipients(
    contrast: np.ndarray, odds: np.ndarray, residual: np.ndarray, chance: np.ndarray | None
) -> list[Recipients]:
    """Gather the rows on which a gain rests, by treatment and by the side that they count for.

    `contrast` is the coefficient of each row's reward under each treatment in the gain, and `odds`
    is 1[received] (1 - propensity) / propensity. `chance` is the fitted value of a 0/1 outcome.
    """
    found = []
    for signed in (contrast * odds).T:
        for side in 1, -1:
            rows = np.flatnonzero(side * signed < 0)
            rows = rows[np.argsort(side * residual[rows], kind="stable")]
            harmful = None if chance is None else (side < 0) + side * chance[rows]
            if len(rows):
                found.append(Recipients(rows, side * residual[rows], abs(signed[rows]), harmful))
    return found


def worst_case(
    gain: np.ndarray, groups: list[Recipients], ratio: float, weight: np.ndarray
) -> np.ndarray:
    """Return each row's part in the least gain that this odds ratio allows."""
    lowered = gain.copy()
    for group in groups:
        lowered[group.rows] -= group.loss(ratio, weight)
    return lowered


def sensitivity_table(bounds: dict[str, list[tuple[float, float, float]]]) -> pd.DataFrame:
    """Gather each gain's odds ratios, bounds and their low ends."""
    records = [(gain, *bound) for gain, curve in bounds.items() for bound in curve]
    return pd.DataFrame(records, columns=["gain", "odds_ratio", "bound", "low"])


def tipping_points(sensitivity: pd.DataFrame) -> pd.DataFrame:
    """Return, by gain, the odds ratios at which its bound and that bound's interval reach 0."""
    points = {
        gain: [_first_zero(curve[end].to_numpy()) for end in ("bound", "low")]
        for gain, curve in sensitivity.groupby("gain", sort=False)
    }
    return pd.DataFrame(list(points.values()), list(points), ["estimate", "interval"], float)


def _first_zero(curve: np.ndarray) -> float:
    if (curve > 0).all():
        return np.inf
    after = int((curve > 0).argmin())
    if after == 0:
        return 1.0
    step = [after, after - 1]
    return float(np.exp(np.interp(0, curve[step], np.log(ODDS_RATIOS[step]))))
