"""What the figures and texts of a survival tree share about time."""

import math

import numpy as np

from annealtree.core.follow_up import TIME_TOLERANCE
from annealtree.core.survival import Curve
from annealtree.explain.view import TreeView
from annealtree.tasks.survival import SurvivalSummary


def first_time(curve: Curve) -> float:
    """Return where a curve starts: at 0, or under delayed entry at the first entry."""
    return float(curve.time[0]) if curve.at_risk[0] == 0 else 0.0


def ends_before(curve: Curve, time: float) -> bool:
    """Say whether follow-up stops short of a time, so that the risk may have gone on rising."""
    return bool(time > curve.end * (1 + TIME_TOLERANCE) and curve.survival[-1] > 0)


def numbers_at_risk(curve: Curve, times: np.ndarray) -> np.ndarray:
    """Count the rows at risk at each time. Those who enter first count at that time."""
    counts = curve.at_risk_at(times * (1 - TIME_TOLERANCE))
    if curve.at_risk[0] == 0:
        counts[np.isclose(times, curve.time[0], rtol=TIME_TOLERANCE, atol=0)] = curve.at_risk[1]
    return counts


def risk_time(view: TreeView) -> float:
    """Return the user's horizon, or else a round time that a tenth of all rows are followed to."""
    if view.horizon is not None:
        return view.horizon
    assert isinstance(view.summary, SurvivalSummary)
    everyone = view.summary.curve(0)
    time = everyone.time[everyone.at_risk >= everyone.at_risk.max() / 10][-1]
    span = time - everyone.time[0]
    unit = 10.0 ** math.floor(math.log10(span / 2)) if span > 0 else 0.0
    return float(f"{time // unit * unit:.12g}") if unit else float(time)
