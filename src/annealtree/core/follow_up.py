"""When each row was under observation, and the risk sets that follow from that."""

from dataclasses import dataclass, replace

import numpy as np

# Two times that differ by less than this share of their size differ only by rounding.
TIME_TOLERANCE = 1e-9


def as_typed(times: np.ndarray) -> np.ndarray:
    """Return float32 times as the decimals that they stand for, so that 4.9 ties with 4.9."""
    if times.dtype != np.float32:
        return times
    distinct, place = np.unique(times.ravel(), return_inverse=True)
    return distinct.astype(str).astype(np.float64)[place].reshape(times.shape)


def tie_times(times: np.ndarray, anchor: float | None = None) -> np.ndarray:
    """Make equal the times that differ only by rounding, as R's `aeqSurv` does.

    Those that tie with `anchor`, such as a horizon, take its value.
    """
    every = times if anchor is None else np.append(times, anchor)
    distinct, place = np.unique(every, return_inverse=True)
    first = np.diff(distinct, prepend=-np.inf) > TIME_TOLERANCE * distinct
    tie, value = first.cumsum() - 1, distinct[first]
    merged = np.bincount(tie) > 1
    value[merged] = [float(f"{time:.12g}") for time in value[merged]]
    if anchor is not None:
        value[tie[place[-1]]] = anchor
    return value[tie[place[: len(times)]]]


def sum_from(values: np.ndarray, weight: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the weight of the values at or after each of some rising times."""
    passed = np.searchsorted(times, values, side="right")
    return np.bincount(passed, weight, len(times) + 1)[:0:-1].cumsum()[::-1]


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A row is at risk after `entry` and up to `time`. At a tied time, events precede censoring.

    Attributes
    ----------
    time : ndarray of shape (n_rows,)
    event, competing : ndarray of bool
        Whether the row ended in the event of interest, or in another that rules it out.
    entry : ndarray of shape (n_rows,)
        Minus infinity where the data have no entry times, so that an event at time 0 counts.
    """

    time: np.ndarray
    event: np.ndarray
    competing: np.ndarray
    entry: np.ndarray

    @classmethod
    def right_censored(cls, time: np.ndarray, event: np.ndarray) -> "FollowUp":
        """Describe rows with one kind of event, all followed from the start."""
        n_rows = len(time)
        return cls(time, event.astype(bool), np.zeros(n_rows, bool), np.full(n_rows, -np.inf))

    @property
    def ended(self) -> np.ndarray:
        """Whether each row had an event of any cause."""
        return self.event | self.competing

    @property
    def delayed(self) -> bool:
        """Whether some row entered after time 0."""
        return bool((self.entry > 0).any())

    def known_at(self, horizon: float) -> np.ndarray:
        """Say which rows were not censored before a horizon, so that their state then is known."""
        return self.ended | (self.time >= horizon)

    def take(self, rows: np.ndarray) -> "FollowUp":
        """Return some rows."""
        return FollowUp(**{name: values[rows] for name, values in vars(self).items()})

    def until(self, horizon: float) -> "FollowUp":
        """Censor every row at the horizon. One that enters later is then never at risk."""
        return replace(
            self,
            time=np.minimum(self.time, horizon),
            event=self.event & (self.time <= horizon),
            competing=self.competing & (self.time <= horizon),
            entry=np.minimum(self.entry, horizon),
        )

    def at_risk(self, times: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the weight at risk at each of some rising times."""
        staying = sum_from(self.time, weight, times)
        if not (self.entry >= 0).any():
            return staying
        # Counts are exact, where a difference of weights may leave a speck in an empty risk set.
        ones = np.ones(len(weight))
        anyone = sum_from(self.time, ones, times) > sum_from(self.entry, ones, times)
        difference = staying - sum_from(self.entry, weight, times)
        return np.where(anyone, np.maximum(difference, weight.min()), 0.0)

    def observable(self, times: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the chance of having entered, and of not yet being censored, at any times.

        It is the share of the rows at risk over the share free of events (Geskus, 2011). Without
        delayed entry that is the Kaplan-Meier curve of censoring; with it, it may exceed 1.
        """
        exposed, free = self._exposed_and_free(times, weight)
        return exposed / weight.sum() / free

    def original_weight(self, weight: np.ndarray) -> np.ndarray:
        """Return each row's weight, with that of its like who did not live to enter."""
        return weight / self._exposed_and_free(np.nextafter(self.entry, np.inf), weight)[1]

    def _exposed_and_free(
        self, times: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight at risk at any times, and the share free of events just before."""
        grid, place = np.unique(np.append(self.time, times), return_inverse=True)
        exposed = self.at_risk(grid, weight)
        ended = np.bincount(place[: len(weight)], weight * self.ended, len(grid))
        # Events that empty the risk set would leave no share for the rows that enter later.
        left = exposed - ended
        stays = np.divide(left, exposed, out=np.ones(len(grid)), where=left > 1e-12 * exposed)
        free = np.maximum(np.append(1.0, stays[:-1].cumprod()), 1e-100)
        return exposed[place[len(weight) :]], free[place[len(weight) :]]
