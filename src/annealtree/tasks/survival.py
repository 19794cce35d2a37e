"""Survival: a leaf estimates a hazard ratio to the Nelson-Aalen hazard of all rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from annealtree.core.follow_up import TIME_TOLERANCE, FollowUp
from annealtree.core.intervals import Z_95
from annealtree.core.life_table import CENSORED, COMPETING, EVENT, LifeTable
from annealtree.core.survival import Curve, curves_of, exposures, steps_taken
from annealtree.core.tree import Tree
from annealtree.engine.losses import (
    DEVIANCE,
    Loss,
)
from annealtree.tasks.base import mean_one, shrunk_means
from annealtree.tasks.rates import RateTask
from annealtree.tasks.summary import Summary, node_sizes

# Curves of fewer steps are saved in full, in under 1 MB, so that release 0.1.0 can read them.
_LONG_CURVES = 10_000


class SurvivalTask(RateTask):
    """Each row's event, against its exposure: the baseline's hazard while it was at risk."""

    def estimate(
        self, sums: np.ndarray, weight: np.ndarray, parent: np.ndarray, shrinkage: float
    ) -> np.ndarray:
        """Return the hazard ratio. One imaginary event keeps it above 0, as in rpart."""
        exposure_per_row = sums[0, 1] / weight[0]
        return shrunk_means(sums[:, :1] + 1, sums[:, 1] + 1, parent, shrinkage * exposure_per_row)

    def held_out_loss(self, values: np.ndarray, sums: np.ndarray, score: str) -> np.ndarray:
        """Return the deviance. The thesis fits each hazard again on the held-out rows."""
        return (
            self.leaf_losses(sums)
            if score == "thesis"
            else super().held_out_loss(values, sums, score)
        )

    @property
    def strata(self) -> np.ndarray:
        """Whether each row had the event."""
        return (self.stats[:, 0] > 0).astype(np.int64)


def survival_task(time: np.ndarray, event: np.ndarray, weight: np.ndarray) -> SurvivalTask:
    """Describe right-censored times. See `follow_up_task`."""
    return follow_up_task(FollowUp.right_censored(time, event), weight)


def follow_up_task(
    rows: FollowUp, weight: np.ndarray, stratum: np.ndarray | None = None
) -> SurvivalTask:
    """Describe censored times, under the deviance of a proportional hazard per leaf.

    `stratum` groups the rows that are followed alike, which matters with competing causes.
    """
    weight = mean_one(weight)
    hazard = exposures(rows, weight, stratum)[0]
    events = weight * rows.event
    log_hazard = np.log(hazard, out=np.zeros(len(weight)), where=events > 0)
    stats = np.column_stack([events, weight * hazard, -events * log_hazard])
    # Other models know only right-censoring. Under proportional hazards the exposure is an
    # exponential time, so it can stand for the time of a row that entered late or stays at risk.
    plain = not (rows.delayed or rows.competing.any())
    outcome = np.empty(len(weight), dtype=[("event", bool), ("time", np.float64)])
    outcome["event"], outcome["time"] = rows.event, rows.time if plain else hazard
    return SurvivalTask(Loss(DEVIANCE), stats, weight, outcome=outcome)


@dataclass(frozen=True, eq=False)
class SurvivalSummary(Summary):
    """`events` counts rows. The curves lie end to end: a node's is `start[node]:start[node+1]`.

    With competing causes, `events` counts those of interest and `competing` the others. `survival`
    is then freedom from any, and `incidence_variance` is that of log(1 - incidence).

    The curves follow from `life_table`, which is saved in their place if they are long. A summary
    that was loaded from its curves has none.
    """

    events: np.ndarray
    start: np.ndarray
    time: np.ndarray
    survival: np.ndarray
    variance: np.ndarray
    at_risk: np.ndarray
    competing: np.ndarray | None = None
    incidence: np.ndarray | None = None
    incidence_variance: np.ndarray | None = None
    life_table: LifeTable | None = field(default=None, repr=False)

    @classmethod
    def of(cls, tree: Tree, table: LifeTable, sizes: list[np.ndarray]) -> "SurvivalSummary":
        """Work out every node's curves, given the fields of `Summary`."""
        free, spared = zip(*map(curves_of, table.by_node(tree)), strict=True)
        start = np.cumsum([0, *(len(curve.time) for curve in free)])
        time, survival, variance, at_risk = map(np.concatenate, zip(*free, strict=True))
        rows, weight, effective = sizes
        curves = start, time, survival, variance, at_risk
        summary = cls(rows, weight, effective, table.n_rows(tree, EVENT), *curves, life_table=table)
        if not (competing := table.n_rows(tree, COMPETING)).any():
            return summary
        return replace(
            summary,
            competing=competing,
            incidence=np.concatenate([1 - curve.survival for curve in spared]),
            incidence_variance=np.concatenate([curve.variance for curve in spared]),
        )

    def to_saved(self) -> dict[str, Any]:
        """Return the curves, or if they are long the life table."""
        table = self.life_table
        if table is None or len(self.time) < max(_LONG_CURVES, len(table.time)):
            return self.arrays()
        sizes = Summary(self.rows, self.weight, self.effective_rows)
        return sizes.arrays() | {"life_table": table.to_saved()}

    @classmethod
    def from_saved(
        cls, saved: Mapping[str, Any], tree: Tree, n_labels: int = 0
    ) -> "SurvivalSummary":
        """Undo `to_saved`, or raise a ValueError, KeyError or TypeError."""
        if "life_table" not in saved:
            return super().from_saved(saved, tree, n_labels)
        rest = dict(saved)
        table = LifeTable.from_saved(rest.pop("life_table"), tree)
        sizes = Summary.from_dict(rest, tree.n_nodes)
        if (table.n_rows(tree, CENSORED, EVENT, COMPETING) != sizes.rows).any() or (
            (sizes.rows[table.leaf] == 0).any()
        ):
            raise ValueError("the life table does not hold the leaves' rows")
        with np.errstate(all="ignore"):
            summary = cls.of(tree, table, list(sizes.arrays().values()))
        falls = [
            np.diff(c.survival, prepend=1) < 0 for c in map(summary.curve, range(tree.n_nodes))
        ]
        if (summary.at_risk < np.concatenate(falls)).any():
            raise ValueError("the life table has rows that leave before they enter")
        return replace(cls.from_dict(summary.arrays(), tree.n_nodes), life_table=table)

    @property
    def has_causes(self) -> bool:
        """Whether other causes compete with the event."""
        return self.competing is not None

    def curve(self, node: int) -> Curve:
        """Return the Kaplan-Meier curve of a node."""
        span = slice(self.start[node], self.start[node + 1])
        return Curve(self.time[span], self.survival[span], self.variance[span], self.at_risk[span])

    def event_curve(self, node: int) -> Curve:
        """Return the chance of not having had the event of interest: one minus its incidence."""
        curve, span = self.curve(node), slice(self.start[node], self.start[node + 1])
        if self.incidence is None or self.incidence_variance is None:
            return curve
        return curve._replace(
            survival=1 - self.incidence[span], variance=self.incidence_variance[span]
        )

    def risk(self, node: int, times: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the chance of the event by each time, and the ends of its log-log interval.

        Where the chance is 0 or 1, the interval is Wilson's. Past the node's last row, it reaches
        up to the chance if everyone still free of events had the event.
        """
        times, curve = np.asarray(times, dtype=np.float64), self.event_curve(node)
        step, risk = steps_taken(curve.time, times), 1 - curve.at(times)
        high, low = (1 - np.append(1.0, end)[step] for end in curve.band())
        # A risk of 1 rests on the last step alone, but is no less than the risks before it.
        final = int(curve.survival.argmin())
        earlier = 1 - curve.band()[1][:final].min(initial=1.0)
        seen = curve.at_risk_at(np.minimum(times, curve.time[-1]))
        seen = np.where(risk < 1, seen, curve.at_risk[final])
        worth = self.effective_rows[node] / self.rows[node] if self.rows[node] else 1.0
        reach = Z_95**2 / (seen * worth + Z_95**2)
        low = np.where(risk == 1, np.maximum(1 - reach, earlier), low)
        high = np.where(risk == 0, reach, high)
        unseen = self.curve(node).survival[-1] * (times > curve.time[-1] * (1 + TIME_TOLERANCE))
        return risk, low, np.minimum(high + unseen, 1.0)

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        by_time = (*Curve._fields, "incidence", "incidence_variance")
        return {"start": (n_nodes + 1,)} | dict.fromkeys(by_time, (self.time.size,))

    def _sound(self) -> bool:
        if self.start[0] != 0 or self.start[-1] != len(self.time) or min(np.diff(self.start)) < 1:
            return False
        nodes = range(len(self.rows))
        return all(
            (np.diff(curve.time) > 0).all()
            and (np.diff(curve.survival, prepend=1, append=0) <= 0).all()
            and (curve.variance >= 0).all()
            for curve in (*map(self.curve, nodes), *map(self.event_curve, nodes))
        )


def summarise_survival(
    tree: Tree, leaf: np.ndarray, time: np.ndarray, event: np.ndarray, weight: np.ndarray
) -> SurvivalSummary:
    """Summarise right-censored times. See `summarise_follow_up`."""
    return summarise_follow_up(tree, leaf, FollowUp.right_censored(time, event), weight)


def summarise_follow_up(
    tree: Tree, leaf: np.ndarray, rows: FollowUp, weight: np.ndarray
) -> SurvivalSummary:
    """Summarise censored times, in memory of the order of rows x depth."""
    return SurvivalSummary.of(
        tree, LifeTable.of(rows, weight, leaf), node_sizes(tree, leaf, weight)
    )
