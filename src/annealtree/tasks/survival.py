"""Survival: a leaf estimates a hazard ratio to the Nelson-Aalen hazard of all rows."""

from dataclasses import dataclass

import numpy as np

from annealtree.core.survival import Curve, kaplan_meier, nelson_aalen
from annealtree.core.tree import Tree
from annealtree.engine.losses import (
    DEVIANCE,
    Loss,
)
from annealtree.tasks.base import mean_one, shrunk_means
from annealtree.tasks.rates import RateTask
from annealtree.tasks.summary import Summary, node_sizes, rows_by_node


class SurvivalTask(RateTask):
    """Each row's event, against its exposure: the baseline's cumulative hazard at its time."""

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
    """Describe right-censored times, under the deviance of a proportional hazard per leaf."""
    weight = mean_one(weight)
    times, baseline = nelson_aalen(time, event, weight)
    hazard = baseline[np.searchsorted(times, time)]
    events = weight * event
    log_hazard = np.log(hazard, out=np.zeros(len(time)), where=events > 0)
    stats = np.column_stack([events, weight * hazard, -events * log_hazard])
    outcome = np.empty(len(time), dtype=[("event", bool), ("time", np.float64)])
    outcome["event"], outcome["time"] = event, time
    return SurvivalTask(Loss(DEVIANCE), stats, weight, outcome=outcome)


@dataclass(frozen=True, eq=False)
class SurvivalSummary(Summary):
    """`events` counts rows. The curves lie end to end: a node's is `start[node]:start[node+1]`."""

    events: np.ndarray
    start: np.ndarray
    time: np.ndarray
    survival: np.ndarray
    variance: np.ndarray
    at_risk: np.ndarray

    def curve(self, node: int) -> Curve:
        """Return the Kaplan-Meier curve of a node."""
        span = slice(self.start[node], self.start[node + 1])
        return Curve(self.time[span], self.survival[span], self.variance[span], self.at_risk[span])

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return {"start": (n_nodes + 1,)} | dict.fromkeys(Curve._fields, (self.time.size,))

    def _sound(self) -> bool:
        if self.start[0] != 0 or self.start[-1] != len(self.time) or min(np.diff(self.start)) < 1:
            return False
        return all(
            (np.diff(curve.time) > 0).all()
            and (np.diff(curve.survival, prepend=1, append=0) <= 0).all()
            and (curve.variance >= 0).all()
            for curve in map(self.curve, range(len(self.rows)))
        )


def summarise_survival(
    tree: Tree, leaf: np.ndarray, time: np.ndarray, event: np.ndarray, weight: np.ndarray
) -> SurvivalSummary:
    """Summarise right-censored times, in memory of the order of rows x depth."""
    curves = [kaplan_meier(time[r], event[r], weight[r]) for r in rows_by_node(tree, leaf)]
    events = tree.accumulate(np.bincount(leaf[event.astype(bool)], minlength=tree.n_nodes))
    start = np.cumsum([0, *(len(curve.time) for curve in curves)])
    rows, total, effective = node_sizes(tree, leaf, weight)
    joined = (np.concatenate(parts) for parts in zip(*curves, strict=True))
    return SurvivalSummary(rows, total, effective, events, start, *joined)
