"""Curves and scores for censored times, with delayed entry and competing causes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from annealtree.core.follow_up import TIME_TOLERANCE, FollowUp
from annealtree.core.intervals import log_log
from annealtree.core.life_table import COMPETING, ENTRY, EVENT, LifeTable
from annealtree.core.slopes import shifted


def steps_taken(steps: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Count the steps of a curve at or before each time, with those that tie up to rounding."""
    return np.searchsorted(steps * (1 - TIME_TOLERANCE), times, side="right")


class Curve(NamedTuple):
    """A Kaplan-Meier curve, with one entry for each distinct time of its rows, censored or not.

    With delayed entry, it has one for each time of entry too.
    `variance` is that of log(survival), and `at_risk` counts rows.
    """

    time: np.ndarray
    survival: np.ndarray
    variance: np.ndarray
    at_risk: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the survival just after each time; it stays level after the last row."""
        return np.append(1.0, self.survival)[steps_taken(self.time, times)]

    def cumulative_hazard_at(self, times: np.ndarray) -> np.ndarray:
        """Return the Nelson-Aalen estimate from the curve alone, which is all that a tree keeps."""
        before = np.append(1.0, self.survival[:-1])
        hazard = 1 - np.divide(self.survival, before, out=np.ones(len(before)), where=before > 0)
        return np.append(0.0, hazard.cumsum())[steps_taken(self.time, times)]

    def at_risk_at(self, times: np.ndarray) -> np.ndarray:
        """Count the rows that have entered before each time, and have not left before it."""
        return np.append(self.at_risk, 0)[np.searchsorted(self.time, times)]

    def misses_events_of(self, whole: "Curve", until: float) -> bool:
        """Say whether none of these rows was at risk for a fair part of a larger group's hazard."""
        times = whole.time[whole.time <= until]
        hazard = np.diff(whole.cumulative_hazard_at(times), prepend=0.0)
        return bool(hazard[self.at_risk_at(times) == 0].sum() > max(0.02, hazard.sum() / 10))

    def starts_thin(self, until: float = np.inf) -> bool:
        """Say whether an event among a handful of early entrants weighs on many later ones."""
        most_later = np.maximum.accumulate(self.at_risk[::-1])[::-1]
        falls = (np.diff(self.survival, prepend=1.0) < 0) & (self.time <= until)
        return bool((falls & (self.at_risk < 5) & (most_later >= 20)).any())

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the pointwise log-log interval."""
        return log_log(self.survival, self.variance)

    @property
    def end(self) -> float:
        """The last of the curve's times at which a row is at risk."""
        return float(self.time[np.flatnonzero(self.at_risk).max(initial=0)])

    def only_at(self, times: np.ndarray) -> "Curve":
        """Return the curve's values at some rising times, and nothing of those between."""
        variance = np.append(0.0, self.variance)[steps_taken(self.time, times)]
        return Curve(times, self.at(times), variance, self.at_risk_at(times * (1 - TIME_TOLERANCE)))

    @property
    def median(self) -> float:
        """The first time at which survival is one half or less; infinite if it never is."""
        reached = np.flatnonzero(self.survival <= 0.5 + 1e-12)
        return float(self.time[reached[0]]) if len(reached) else np.inf


class Prognosis(NamedTuple):
    """A leaf's predicted curves, for a row whose slopes add `offset` to the event's log hazard.

    `hazard` is the summed hazard that slopes multiply, at each of the curves' times: 0 in a plain
    tree. But for that, `free` would be freedom from any event, and `spared` from that of interest.
    `summed` is the summed hazard of `free`, if its steps are too coarse to tell that.
    """

    free: Curve
    spared: Curve
    hazard: np.ndarray
    summed: np.ndarray | None = None

    def proportional(self, times: np.ndarray, offset: Any = 0.0) -> np.ndarray:
        """Return `hazard` at any times, under the offset."""
        own = np.append(0.0, self.hazard)[steps_taken(self.free.time, times)]
        with np.errstate(over="ignore"):
            return shifted(own, offset, "log")

    def summed_at(self, times: np.ndarray) -> np.ndarray:
        """Return the summed hazard of `free` at any times."""
        if self.summed is None:
            return self.free.cumulative_hazard_at(times)
        return np.append(0.0, self.summed)[steps_taken(self.free.time, times)]

    def risk(self, times: np.ndarray, offset: Any = 0.0) -> np.ndarray:
        """Return the chance of the event by each time."""
        return 1 - self.spared.at(times) * np.exp(-self.proportional(times, offset))

    def survival(self, times: np.ndarray, offset: Any = 0.0) -> np.ndarray:
        """Return the chance of being free of any event at each time."""
        return self.free.at(times) * np.exp(-self.proportional(times, offset))

    def cumulative_hazard(self, times: np.ndarray, offset: Any = 0.0) -> np.ndarray:
        """Return the summed hazard of any event by each time."""
        return self.summed_at(times) + self.proportional(times, offset)


class Correction(NamedTuple):
    """What a life table cannot tell of its curves, for the pieces of time that end at `time`.

    Within a piece, dropout multiplies the hazards of the `event` and of the `competing` ones by
    these factors. `rows` is the effective number behind the risk at its end.
    """

    time: np.ndarray
    event: np.ndarray
    competing: np.ndarray
    rows: np.ndarray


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


class _Hazards(NamedTuple):
    """At each distinct time: the weight at risk, and the shares of it that end there.

    `per_row` is one over the effective number of rows at risk, or 0 where none ends.
    """

    time: np.ndarray
    exposed: np.ndarray
    of_event: np.ndarray
    of_any: np.ndarray
    per_row: np.ndarray
    at_risk: np.ndarray

    @classmethod
    def of(cls, table: LifeTable) -> "_Hazards":
        entering, event = table.kind == ENTRY, table.kind == EVENT
        ending = event | (table.kind == COMPETING)
        first = np.diff(table.time, prepend=-np.inf) > 0
        time, step = table.time.compress(first), first.cumsum() - 1

        def at_risk_and_ended(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            change = np.where(entering, -values, values) if entering.any() else values
            return _at_risk(step, change), np.bincount(step, values * ending)

        rows, n_ended = at_risk_and_ended(table.rows)
        exposed, ended = at_risk_and_ended(table.weight)
        # Counts are exact, where a difference of weights may leave a speck, or too little.
        exposed = np.where(rows > n_ended, np.maximum(exposed, ended), ended)
        exposed = np.maximum(exposed, np.finfo(float).tiny)
        squares = np.maximum(*at_risk_and_ended(table.squares)) * (ended > 0)
        of_any = ended / exposed
        of_any[rows.clip(1) == n_ended] = 1.0
        of_event = np.bincount(step, table.weight * event) / exposed
        steps = time, exposed, of_event, of_any, squares / exposed / exposed, rows.astype(np.int64)
        # Entry at time 0 is no step of a curve, unless other rows enter later.
        bare = entering[step == 0].all() and not table.time[entering].any()
        return cls(*(values[int(bare) :] for values in steps))

    def corrected(self, correction: Correction) -> "_Hazards":
        piece = np.searchsorted(correction.time, self.time).clip(max=len(correction.time) - 1)
        own, other = correction.event[piece], correction.competing[piece]
        of_any = np.maximum(self.of_any * other + self.of_event * (own - other), 0.0)
        most = 1 - (1 - self.of_any) / 10  # so that a curve reaches 0 only with its last rows
        scale = np.divide(most, of_any, out=np.ones(len(most)), where=of_any > most)
        return self._replace(of_event=self.of_event * own * scale, of_any=np.minimum(of_any, most))

    @property
    def survival(self) -> np.ndarray:
        return np.cumprod(1 - self.of_any)

    @property
    def before(self) -> np.ndarray:
        return np.append(1.0, self.survival[:-1])

    @property
    def incidence(self) -> np.ndarray:
        return np.minimum(np.cumsum(self.before * self.of_event), 1.0)

    def over_survivors(self, values: np.ndarray) -> np.ndarray:
        return np.divide(values, 1 - self.of_any, out=np.zeros(len(values)), where=self.of_any < 1)


def aalen_johansen(rows: FollowUp, weight: np.ndarray) -> tuple[Curve, Curve]:
    """Return the curve of freedom from any event, and one minus the event's cumulative incidence.

    The first is Kaplan and Meier's. The second's variance is by the delta method.
    """
    return curves_of(LifeTable.of(rows, weight))


def curves_of(table: LifeTable, correction: Correction | None = None) -> tuple[Curve, Curve]:
    """Return the two curves of `aalen_johansen`, for the rows of a life table."""
    steps, causes = _Hazards.of(table), bool((table.kind == COMPETING).any())
    if correction is None:
        return _curves(steps, causes)
    free, spared = _curves(steps.corrected(correction), causes)
    # Greenwood's variance gives the shape between the times at which the right one is known.
    _, left, plain, _ = spared.only_at(correction.time)
    if not (known := (left > 0) & (left < 1) & (plain > 0)).any():
        return free, spared
    factors = (1 - left[known]) / left[known] / correction.rows[known] / plain[known]
    factor = np.interp(free.time, correction.time[known], factors)
    free, spared = (curve._replace(variance=curve.variance * factor) for curve in (free, spared))
    return free, spared


def _curves(steps: _Hazards, causes: bool) -> tuple[Curve, Curve]:
    per_row = steps.per_row
    greenwood = steps.over_survivors(steps.of_any) * per_row
    free = Curve(steps.time, steps.survival, greenwood.cumsum(), steps.at_risk)
    if not causes:
        return free, free
    risk, before = steps.incidence, steps.before
    own = before * steps.of_event * per_row
    # Each step's term is a quadratic in the incidence still to come, expanded so that it sums.
    variance = (
        risk**2 * greenwood.cumsum()
        - 2 * risk * np.cumsum(risk * greenwood + own)
        + np.cumsum(risk**2 * greenwood + 2 * risk * own + before * (1 - steps.of_event) * own)
    )
    of_log = np.divide(variance.clip(0), (1 - risk) ** 2, out=np.zeros(len(risk)), where=risk < 1)
    return free, free._replace(survival=1 - risk, variance=of_log)


def kaplan_meier(time: np.ndarray, event: np.ndarray, weight: np.ndarray) -> Curve:
    """Return the weighted Kaplan-Meier curve of right-censored rows."""
    return aalen_johansen(FollowUp.right_censored(time, event), weight)[0]


def risks_and_influences(
    rows: FollowUp, weight: np.ndarray, times: np.ndarray
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the cumulative incidence by each time, and its slope in each row's log weight.

    Each of the times must be some row's.
    """
    weight = weight / weight.max()
    steps = _Hazards.of(LifeTable.of(rows, weight))
    risk, before = steps.incidence, steps.before
    first, last = (np.searchsorted(steps.time, t, side="right") for t in (rows.entry, rows.time))
    for step in np.searchsorted(steps.time, times):
        each = (steps.time <= steps.time[step]) * (steps.of_any > 0) / steps.exposed
        own, to_come = before * each, steps.over_survivors(risk[step] - risk) * each
        drift = np.append(0.0, np.cumsum(own * steps.of_event - to_come * steps.of_any))
        jump = own[last - 1] * rows.event - to_come[last - 1] * rows.ended
        yield float(risk[step]), weight * (jump - drift[last] + drift[first])


class RiskSets:
    """Who is at risk at each distinct time, worked out once for many baseline hazards.

    With competing causes the hazard is Fine and Gray's, which fixes the cumulative incidence. A row
    with a competing event then stays at risk, for as long as the other rows of its `stratum` show
    that it would have been followed.
    """

    def __init__(self, rows: FollowUp, weight: np.ndarray, stratum: np.ndarray | None = None):
        self.rows, self.weight = rows, weight
        self.times, self.last = np.unique(rows.time, return_inverse=True)
        self.first = np.searchsorted(self.times, rows.entry, side="right")
        self.events = np.bincount(self.last, weight * rows.event)
        self.staying = []
        stratum = np.zeros(len(weight), dtype=np.intp) if stratum is None else stratum
        for k in np.unique(stratum[rows.competing]):
            own = stratum == k
            chance = rows.take(own).observable(self.times, weight[own])
            self.staying.append((np.flatnonzero(own & rows.competing), chance))

    def hazard(self, ratio: np.ndarray | float = 1.0) -> np.ndarray:
        """Return Breslow's baseline hazard at each time, given each row's ratio to it."""
        weight, last, n_times = self.weight * ratio, self.last, len(self.times)
        exposed = np.bincount(last, weight)[::-1].cumsum()[::-1]
        if self.first.any():
            waiting = np.bincount(self.first, weight, n_times + 1)[:0:-1].cumsum()[::-1]
            exposed = np.maximum(exposed - waiting, weight.min())  # a difference may round to 0
        for other, chance in self.staying:
            joining = np.bincount(last[other] + 1, weight[other] / chance[last[other]], n_times + 1)
            exposed = exposed + chance * joining[:-1].cumsum()
        return self.events / exposed

    def exposure(self, hazard: np.ndarray) -> np.ndarray:
        """Return how much of a baseline hazard each row was exposed to."""
        total, last = np.append(0.0, hazard.cumsum()), self.last
        exposure = np.maximum(total[last + 1] - total[self.first], hazard[last])
        for other, chance in self.staying:
            later = np.append((hazard * chance)[::-1].cumsum()[::-1], 0.0)
            exposure[other] += later[last[other] + 1] / chance[last[other]]
        return exposure


def exposures(
    rows: FollowUp, weight: np.ndarray, stratum: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pooled hazard that each row was exposed to, then its times and running total."""
    risk_sets = RiskSets(rows, weight, stratum)
    hazard = risk_sets.hazard()
    return risk_sets.exposure(hazard), risk_sets.times, hazard.cumsum()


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
    """Return Harrell's C for right-censored rows. See `follow_up_concordance`."""
    return follow_up_concordance(FollowUp.right_censored(time, event), risk, weight)


def follow_up_concordance(rows: FollowUp, risk: np.ndarray, weight: np.ndarray) -> float:
    """Return Harrell's C, or NaN if no row outlives another's event. Tied risks count one half.

    An event is compared only with rows that had entered by then. A row with a competing event
    outlives every event, since it will never have one (Wolbers and others, 2009).
    It takes one pass for each distinct risk, which suits a tree.
    """
    times, place = np.unique(rows.time[rows.event], return_inverse=True)
    # A row censored at the time of an event outlived it; two events at one time are no pair.
    end = np.where(rows.event, np.nextafter(rows.time, -np.inf), rows.time)
    outliving = replace(rows, time=np.where(rows.competing, np.inf, end))
    weight = weight / weight.max()
    agreeing = pairs = 0.0
    for level in np.unique(risk):
        own = risk == level
        outlived_by = outliving.take(own).at_risk(times, weight[own])[place] * weight[rows.event]
        pairs += outlived_by.sum()
        agreeing += outlived_by @ (np.sign(risk[rows.event] - level) + 1) / 2
    return float(agreeing / pairs) if pairs else np.nan
