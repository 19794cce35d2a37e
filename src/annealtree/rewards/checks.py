"""Warnings about input that would give plausible but wrong rewards."""

import warnings

import numpy as np

from annealtree.rewards.crossfit import Observed, Predictions

# In standard deviations. It is high, so that correct chances almost never raise a warning.
_MAX_DEVIATIONS = 5


def warn_if_chances_misfit(data: Observed, group: np.ndarray) -> None:
    """Warn if the stated chances do not fit the treatments received, as when they are swapped."""
    chances, received = data.known_propensity, data.assignment.closeness
    if chances is None:
        return
    chances = chances / chances.sum(axis=1, keepdims=True)

    def surprising(points: np.ndarray) -> bool:
        """Compare the points of the treatments received with what the chances promise."""
        centred = points - (chances * points).sum(axis=1, keepdims=True)
        excess = data.weight @ (received * centred).sum(axis=1)
        # A whole group may have been randomised at once, so its rows' deviations add up.
        deviation = np.bincount(group, data.weight * np.sqrt((chances * centred**2).sum(axis=1)))
        return bool(abs(excess) > _MAX_DEVIATIONS * np.linalg.norm(deviation) + 1)

    # Each treatment's count, and the chances themselves, which show a swap that keeps the counts.
    labels = data.treatments.labels
    if any(map(surprising, [*np.eye(len(labels)), chances])):
        stated, seen = (np.average(v, axis=0, weights=data.weight) for v in (chances, received))
        k = int(np.abs(stated - seen).argmax())
        warnings.warn(
            f"propensity does not fit the treatments received: {labels[k]!r} has a mean chance of "
            f"{stated[k]:.0%}, and {seen[k]:.0%} of rows received it. One number or column is the "
            f"chance of {labels[-1]!r}. Name the treatments in a dict or a DataFrame; if whole "
            "groups were randomised, give groups.",
            stacklevel=4,
        )


def warn_if_mostly_floored(data: Observed, predictions: Predictions, floor: float) -> None:
    """Warn if the floor, meant for a few outliers, applies to most of a treatment's rows."""
    evidence = data.assignment.closeness * data.weight[:, None]
    floored = (evidence * (predictions.propensity < floor)).sum(axis=0) > evidence.sum(axis=0) / 2
    if floored.any():
        label = data.treatments.labels[floored.argmax()]
        warnings.warn(
            f"Most rows that received {label!r} have a propensity below min_propensity={floor:g}, "
            "so its rewards are not fully corrected for confounding. Lower min_propensity, merge "
            "rare treatments, or for a dose widen bandwidth.",
            stacklevel=3,
        )
