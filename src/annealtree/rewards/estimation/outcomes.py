"""An outcome as one number for each row. It is unknown for a row censored before the horizon."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.checks import check_amount
from annealtree.core.follow_up import FollowUp
from annealtree.estimators.base import name_of
from annealtree.tables.column import format_number, listed
from annealtree.tables.outcomes import check_followed, read_follow_up, read_numbers
from annealtree.tables.schema import as_pandas

SURVIVAL_REWARDS = ("probability", "mean_time")
# Rewards are squared for their variance, after weights of up to 1e12.
_LARGEST = 1e100


def is_censored(outcome: Any) -> bool:
    """Say whether an outcome comes as times and events."""
    if isinstance(outcome, pd.DataFrame):
        return outcome.shape[1] > 1
    names = getattr(getattr(outcome, "dtype", None), "names", None)
    return isinstance(outcome, Mapping) or bool(names)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A checked outcome. Without censoring, `horizon` is 0 and `time` and `event` are unused.

    Attributes
    ----------
    value : ndarray of shape (n_rows,)
        The number itself; or survival past the horizon, or the time lived until it (`mean_time`).
    known : ndarray of bool
        False where the row was censored before the horizon, so that `value` means nothing.
    competing : ndarray of bool, or None
        Where the row ended in another cause, so that it will never have the event.
    name : str
        What `value` measures, or empty.
    """

    value: np.ndarray
    known: np.ndarray
    time: np.ndarray
    event: np.ndarray
    horizon: float = 0.0
    mean_time: bool = False
    competing: np.ndarray | None = None
    name: str = ""

    @classmethod
    def read(
        cls,
        outcome: Any,
        n_rows: int,
        horizon: float | None,
        reward: str = "probability",
        cause: int | None = None,
    ) -> "Outcome":
        """Check numbers, or censored times with their horizon."""
        if reward not in SURVIVAL_REWARDS:
            raise ValueError(f"survival_reward must be one of {SURVIVAL_REWARDS}, not {reward!r}.")
        if not is_censored(outcome := as_pandas(outcome)):
            if horizon is not None:
                raise ValueError(
                    "horizon is for a censored outcome. Give outcome the columns 'time' and "
                    "'event', or leave horizon out."
                )
            if reward != "probability" or cause is not None:
                name = "survival_reward" if cause is None else "cause"
                raise ValueError(
                    f"{name} is for a censored outcome. Give outcome the columns 'time' and "
                    f"'event', and give a horizon; or leave {name} out."
                )
            value = _read_plain(outcome, n_rows)
            named = outcome.iloc[:, 0] if isinstance(outcome, pd.DataFrame) else outcome
            every = np.ones(n_rows, dtype=bool)
            return cls(value, every, value, every, name=name_of(named))
        if horizon is None:
            raise ValueError(
                "A censored outcome needs a horizon in the units of its times, such as "
                "RewardEstimator(horizon=1826) for five years in days."
            )
        horizon = check_amount("horizon", horizon, positive=True)
        rows, _ = read_follow_up(outcome, n_rows, cause, horizon)
        if rows.delayed:
            raise ValueError(
                "outcome has an 'entry' after time 0, but rewards and matching take no delayed "
                "entry: the rows that did not live to enter are missing from the comparison. Count "
                "each time from the start of treatment, for rows followed from then, and drop "
                "that column."
            )
        time, event = rows.time, rows.event
        happened = event & (time <= horizon)
        if not happened.any():
            raise ValueError(f"No event happened by horizon={horizon:g}. Choose a later horizon.")
        mean_time = reward == "mean_time"
        value = np.where(happened, time, horizon) if mean_time else 1.0 - happened
        known = rows.known_at(horizon)
        free = f"free of {'the event' if cause is None else f'cause {cause}'}"
        name = f"the time spent {free} up to" if mean_time else f"being {free} at"
        name += f" time {format_number(horizon)}"
        read = cls(value, known, time, event, horizon, mean_time, rows.competing, name)
        read.check_followed("No row")
        return read

    @property
    def parts(self) -> dict[str, np.ndarray]:
        """What was observed, under the names that a tree's outcome gives it."""
        if not self.censored:
            return {"y": self.value}
        competing = {} if self.competing is None else {"competing": self.competing}
        return {"time": self.time, "event": self.event} | competing

    @property
    def censored(self) -> bool:
        """Whether the outcome came as times and events."""
        return self.horizon > 0

    @property
    def follow_up(self) -> FollowUp:
        """The times and kinds of event of a censored outcome."""
        rows = FollowUp.right_censored(self.time, self.event)
        return rows if self.competing is None else replace(rows, competing=self.competing)

    @property
    def binary(self) -> bool:
        """Whether it is uncensored, and only ever 0 or 1."""
        return not self.censored and bool(np.isin(self.value, (0, 1)).all())

    def take(self, rows: np.ndarray) -> "Outcome":
        """Return the outcome of some rows."""
        return replace(
            self,
            value=self.value[rows],
            known=self.known[rows],
            time=self.time[rows],
            event=self.event[rows],
            competing=None if self.competing is None else self.competing[rows],
        )

    def check_followed(self, subject: str) -> None:
        """Refuse a horizon at which these rows' survival cannot be known."""
        check_followed(self.time, self.known, self.horizon, subject)


def _read_plain(outcome: Any, n_rows: int) -> np.ndarray:
    if isinstance(outcome, pd.DataFrame):
        outcome = outcome.iloc[:, 0]
    try:
        value = read_numbers(outcome, "outcome", n_rows)
    except ValueError as error:
        if np.shape(outcome) != (n_rows,) or "must be numbers" not in str(error):
            raise
        raise ValueError(
            f"outcome must be numbers, but holds {listed(pd.Series(outcome).unique().tolist())}. "
            "For labels, say which one counts, as in outcome == 'recovered'."
        ) from error
    if np.abs(value).max() > _LARGEST:
        raise ValueError(f"outcome reaches {np.abs(value).max():g}. Give it in larger units.")
    return value
