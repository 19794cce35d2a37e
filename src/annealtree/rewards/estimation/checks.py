"""Warnings about input that would give plausible but wrong rewards."""

import numpy as np

from annealtree.core.cautions import warn
from annealtree.rewards.estimation.crossfit import Observed, Predictions
from annealtree.rewards.estimation.giveaways import Giveaway
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE

# In standard deviations. It is high, so that correct chances almost never raise a warning.
_MAX_DEVIATIONS = 5
# A feature that explains this much of a trial's treatment is a record of it.
_GIVES_AWAY = 0.5


def warn_if_chances_misfit(data: Observed, group: np.ndarray) -> bool:
    """Warn, and return True, if the stated chances do not fit the treatments received."""
    chances, received = data.known_propensity, data.assignment.closeness
    if chances is None:
        return False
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
    misfit = any(map(surprising, [*np.eye(len(labels)), chances]))
    if misfit:
        stated, seen = (np.average(v, axis=0, weights=data.weight) for v in (chances, received))
        k = int(np.abs(stated - seen).argmax())
        warn(
            f"propensity does not fit the treatments received: {labels[k]!r} has a mean chance of "
            f"{stated[k]:.0%}, and {seen[k]:.0%} of rows received it. One number or column is the "
            f"chance of {labels[-1]!r}. Name the treatments in a dict or a DataFrame; if whole "
            "groups were randomised, give groups.",
        )
    return misfit


def check_giveaway(found: Giveaway | None, randomised: bool, method: str) -> str:
    """Refuse or question a feature that predicts the treatment. Return a note if it is certain."""
    if found is None:
        return ""
    finding = f"The feature {found.name!r} gives the treatment away"
    remedy = "If it records the treatment, or something measured after it, drop it from X."
    if randomised and found.strength >= _GIVES_AWAY:
        raise ValueError(
            f"{finding}, which propensity says was drawn at random. {remedy} If the chances "
            "depended on it, give each row's own, or leave propensity out. If whole groups were "
            "randomised, give groups."
        )
    if randomised:
        warn(
            f"The feature {found.name!r} predicts the treatment better than propensity allows, so "
            f"the rewards may be confounded. {remedy} If the treatment was not randomised, leave "
            "propensity out; if whole groups were randomised, give groups.",
        )
        return ""
    if found.copies and method == "weighted":
        raise ValueError(
            f"{finding}, so method='weighted' would call every other reward 0. {remedy}"
        )
    note = f"{finding}, so no like rows received another, and nothing can be compared. {remedy}"
    return note if found.certain else ""


def short_follow_up(data: Observed, predictions: Predictions) -> str:
    """Return a note if many rows' follow-up ends too early for the horizon."""
    shares = np.average(predictions.unfollowed > 0.5, axis=0, weights=data.weight)
    if shares.max() < UNKNOWABLE_SHARE:
        return ""
    return (
        f"For {shares.max():.0%} of the rows, hardly any like them that received "
        f"{data.treatments.labels[shares.argmax()]!r} were followed until "
        f"horizon={data.outcome.horizon:g}, so their rewards rest on extrapolation. Choose an "
        "earlier horizon."
    )


def warn_if_mostly_floored(data: Observed, predictions: Predictions, floor: np.ndarray) -> None:
    """Warn if the floor, meant for a few outliers, applies to most of a treatment's rows."""
    evidence = data.assignment.closeness * data.weight[:, None]
    floored = (evidence * (predictions.propensity < floor)).sum(axis=0) > evidence.sum(axis=0) / 2
    if floored.any():
        label, least = data.treatments.labels[floored.argmax()], floor[floored.argmax()]
        warn(
            f"Most rows that received {label!r} have a propensity below the floor of {least:.2g}, "
            "so its rewards are not fully corrected for confounding. Lower min_propensity, merge "
            "rare treatments, or for a dose widen bandwidth.",
        )
