"""Survival: a leaf estimates a hazard ratio to the Nelson-Aalen hazard of all rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from annealtree.core.follow_up import TIME_TOLERANCE, FollowUp
from annealtree.core.intervals import Z_95
from annealtree.core.life_table import CENSORED, COMPETING, EVENT, LifeTable
from annealtree.core.steadying import keeping_pace
from annealtree.core.survival import Correction, Curve, Prognosis, curves_of, exposures, steps_taken
from annealtree.core.tree import Tree
from annealtree.engine.losses import (
    DEVIANCE,
    Loss,
)
from annealtree.tasks.base import mean_one, shrunk_means
from annealtree.tasks.rates import RateTask
from annealtree.tasks.summary import Summary, node_sizes

# Curves of fewer steps are saved in full, in under 1 MB.
_LONG_CURVES = 10_000
_PREDICTED = "predicted", "predicted_competing", "baseline", "ratio"
_BESIDE_TABLE = "rows", "weight", "effective_rows", "worth", *_PREDICTED


@dataclass(frozen=True, eq=False)
class SurvivalTask(RateTask):
    """Each row's event, against its exposure: the baseline's hazard while it was at risk.

    Slopes move the baseline, so the task keeps what that is made from. A teacher's has none of it.
    """

    follow_up: FollowUp | None = None
    stratum: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Self:
        """Return the task on some rows. Their exposures stay those to the hazard of all."""
        follow_up = self.follow_up and self.follow_up.take(rows)
        stratum = None if self.stratum is None else self.stratum[rows]
        return replace(super().take(rows), follow_up=follow_up, stratum=stratum)

    def relabel(self, origin: np.ndarray, labels: np.ndarray) -> Self:
        """Return the task with a teacher's hazard ratios."""
        return replace(super().relabel(origin, labels), follow_up=None, stratum=None)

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
    return SurvivalTask(Loss(DEVIANCE), stats, weight, rows, stratum, outcome=outcome)


def _end_to_end(curves: Iterable[tuple[Curve, Curve]], causes: bool) -> dict[str, Any]:
    """Lay out each node's two curves, as `curves_of` gives them, as the fields of a summary."""
    free, spared = zip(*curves, strict=True)
    parts = dict(zip(Curve._fields, map(np.concatenate, zip(*free, strict=True)), strict=True))
    if causes:
        parts["incidence"] = np.concatenate([1 - curve.survival for curve in spared])
        parts["incidence_variance"] = np.concatenate([curve.variance for curve in spared])
    return parts | {"start": np.cumsum([0, *(len(curve.time) for curve in free)])}


def _read_corrections(saved: Any, n_nodes: int) -> list[Correction | None] | None:
    if saved is None:
        return None
    pieces = np.array(saved["pieces"])
    columns = np.array([saved[name] for name in Correction._fields], dtype=np.float64)
    fits = pieces.shape == (n_nodes,) and pieces.dtype.kind == "i" and pieces.min() >= 0
    if not (fits and columns.shape[1:] == (pieces.sum(),) and (columns[1:] > 0).all()):
        raise ValueError("the life table's corrections are impossible")
    return [
        Correction(*own) if own.size else None for own in np.hsplit(columns, pieces.cumsum()[:-1])
    ]


@dataclass(frozen=True, eq=False)
class SurvivalSummary(Summary):
    """`events` counts rows. The curves lie end to end: a node's is `start[node]:start[node+1]`.

    With competing causes, `events` counts those of interest and `competing` the others. `survival`
    is then freedom from any, and `incidence_variance` is that of log(1 - incidence).

    The curves describe a node's own rows, corrected for dropout. They follow from `life_table` and
    any `corrections`, which are saved in their place if they are long. A summary that was loaded
    from its curves has neither.

    `worth` has two columns: what a row at risk counts for while the risk is 0, and once it is 1.
    `predicted` has each node's predicted risk at a few times, if that is not its own. The root's
    is its own, and marks those times. `predicted_competing` is the same for the other causes.

    With slopes, the event's summed hazard is predicted as a node's `ratio` times one `baseline`,
    which has an entry for each of the root's times. The rest then serves only for the other causes.

    Once `coarsened`, `summed_hazard` has each node's `Prognosis.summed` at the root's times.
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
    worth: np.ndarray | None = None
    predicted: np.ndarray | None = None
    predicted_competing: np.ndarray | None = None
    baseline: np.ndarray | None = None
    ratio: np.ndarray | None = None
    summed_hazard: np.ndarray | None = None
    life_table: LifeTable | None = field(default=None, repr=False)
    corrections: list[Correction | None] | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        tree: Tree,
        table: LifeTable,
        sizes: list[np.ndarray],
        corrections: list[Correction | None] | None = None,
    ) -> "SurvivalSummary":
        """Work out every node's curves, given the fields of `Summary`."""
        curves = map(curves_of, table.by_node(tree), corrections or [None] * tree.n_nodes)
        competing = table.n_rows(tree, COMPETING)
        rows, weight, effective_rows = sizes
        return cls(
            rows,
            weight,
            effective_rows,
            events=table.n_rows(tree, EVENT),
            competing=competing if competing.any() else None,
            life_table=table,
            corrections=corrections,
            **_end_to_end(curves, bool(competing.any())),
        )

    def coarsened(self, step: float) -> "SurvivalSummary":
        """Return a summary that knows the curves only at the multiples of `step`."""
        curves = []
        for node in range(len(self.rows)):
            free = self.curve(node)
            cells = np.append(free.time, [0.0] * int(free.at_risk[0] > 0)) / step
            near = np.union1d(
                np.floor(cells * (1 + TIME_TOLERANCE)), np.ceil(cells * (1 - TIME_TOLERANCE))
            )
            times = np.unique([float(f"{time:.12g}") for time in near * step])
            curves.append((free.only_at(times), self.event_curve(node).only_at(times)))
        parts, times = _end_to_end(curves, self.has_causes), curves[0][0].time
        every = map(self.prognosis, range(len(self.rows)))
        parts["summed_hazard"] = np.array([own.summed_at(times) for own in every])
        if self.baseline is not None:
            known = steps_taken(self.curve(0).time, times)
            parts["baseline"] = np.append(0.0, self.baseline)[known]
        return replace(self, life_table=None, corrections=None, **parts)

    def to_saved(self) -> dict[str, Any]:
        """Return the curves, or if they are long the life table."""
        table, arrays = self.life_table, self.arrays()
        if table is None or len(self.time) < max(_LONG_CURVES, len(table.time)):
            return arrays
        saved: dict[str, Any] = {name: arrays[name] for name in _BESIDE_TABLE if name in arrays}
        if self.corrections and any(self.corrections):
            columns = map(np.concatenate, zip(*filter(None, self.corrections), strict=True))
            pieces = np.array([len(own.time) if own else 0 for own in self.corrections])
            saved["corrections"] = dict(
                zip(Correction._fields, columns, strict=True), pieces=pieces
            )
        return saved | {"life_table": table.to_saved()}

    @classmethod
    def from_saved(
        cls, saved: Mapping[str, Any], tree: Tree, n_labels: int = 0
    ) -> "SurvivalSummary":
        """Undo `to_saved`, or raise a ValueError, KeyError or TypeError."""
        if "life_table" not in saved:
            return super().from_saved(saved, tree, n_labels)
        rest = dict(saved)
        table = LifeTable.from_saved(rest.pop("life_table"), tree)
        corrections = _read_corrections(rest.pop("corrections", None), tree.n_nodes)
        sizes = Summary.from_dict(
            {name: rest.pop(name) for name in _BESIDE_TABLE[:3]}, tree.n_nodes
        )
        if (table.n_rows(tree, CENSORED, EVENT, COMPETING) != sizes.rows).any() or (
            (sizes.rows[table.leaf] == 0).any()
        ):
            raise ValueError("the life table does not hold the leaves' rows")
        with np.errstate(all="ignore"):
            summary = cls.of(tree, table, list(sizes.arrays().values()), corrections)
        falls = [
            np.diff(c.survival, prepend=1) < 0 for c in map(summary.curve, range(tree.n_nodes))
        ]
        if (summary.at_risk < np.concatenate(falls)).any():
            raise ValueError("the life table has rows that leave before they enter")
        checked = cls.from_dict(rest | summary.arrays(), tree.n_nodes)
        return replace(checked, life_table=table, corrections=corrections)

    @property
    def has_causes(self) -> bool:
        """Whether other causes compete with the event."""
        return self.competing is not None

    def curve(self, node: int) -> Curve:
        """Return the chance of being free of any event, in a node's own rows."""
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

    def competing_curve(self, node: int) -> Curve:
        """Return the chance of not having had a competing event. It has no variance of its own."""
        curve = self.curve(node)
        spared = 1 - (self.event_curve(node).survival - curve.survival)
        return curve._replace(survival=np.minimum.accumulate(spared.clip(0, 1)))

    def predicted_curves(self, node: int) -> tuple[Curve, Curve]:
        """Return what is predicted in place of `curve` and of `event_curve`. Neither has a band."""
        free, spared, hazard, _ = self.prognosis(node)
        free, spared = (c._replace(survival=c.survival * np.exp(-hazard)) for c in (free, spared))
        return free, spared

    def prognosis(self, node: int) -> Prognosis:
        """Return a node's predicted curves, from which those of any row in it follow."""
        free, spared, everyone = self.curve(node), self.event_curve(node), self.event_curve(0)
        if self.predicted is not None:
            left = alive = 1 - keeping_pace(1 - everyone.survival, *self.predicted[[0, node]])
            if (other := self.predicted_competing) is not None:
                competing = keeping_pace(1 - self.competing_curve(0).survival, *other[[0, node]])
                alive = left - np.minimum(competing, left[-1])
            free, spared = everyone._replace(survival=alive), everyone._replace(survival=left)
        summed = None if self.summed_hazard is None else self.summed_hazard[node]
        if self.baseline is None or self.ratio is None:
            if summed is not None:  # a node's own curve has only some of the root's times
                summed = np.append(0.0, summed)[steps_taken(everyone.time, free.time)]
            return Prognosis(free, spared, np.zeros(len(free.time)), summed)
        # Other causes take the same share of those whom the event spares, whatever their slopes.
        alive, left = free.at(everyone.time), spared.at(everyone.time)
        ones = np.ones(len(left))
        share = np.minimum.accumulate(np.divide(alive, left, out=ones.copy(), where=left > 0))
        free, spared = (everyone._replace(survival=values) for values in (share.clip(0, 1), ones))
        return Prognosis(free, spared, self.ratio[node] * self.baseline, summed)

    def predicted_risk(self, node: int, times: Any) -> np.ndarray:
        """Return the predicted chance of the event by each time, before any slopes."""
        return self.prognosis(node).risk(np.asarray(times, dtype=np.float64))

    def band(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the band around `event_curve`: the intervals of `risk`."""
        curve = self.event_curve(node)
        if self.worth is None:  # formats 1 and 2 drew no band where the risk is 0 or 1
            return curve.band()
        _, low, high = self.risk(node, curve.time)
        return 1 - high, 1 - low

    def risk(self, node: int, times: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the observed risk by each time, and the ends of its log-log interval.

        Where the chance is 0 or 1, the interval is Wilson's. Past the node's last row, it reaches
        up to the chance if everyone still free of events had the event.
        """
        times, curve = np.asarray(times, dtype=np.float64), self.event_curve(node)
        step, risk = steps_taken(curve.time, times), 1 - curve.at(times)
        high, low = (1 - np.append(1.0, end)[step] for end in curve.band())
        # A risk of 1 rests on the last step alone, but is no less than the risks before it.
        final = int(curve.survival.argmin())
        earlier = 1 - curve.band()[1][:final].min(initial=1.0)
        seen = curve.at_risk_at(np.minimum(times, curve.end))
        seen = np.where(risk < 1, seen, curve.at_risk[final])
        worth = self.effective_rows[node] / self.rows[node] if self.rows[node] else 1.0
        if self.worth is not None:
            worth = np.where(risk < 1, *self.worth[node])
        reach = Z_95**2 / (seen * worth + Z_95**2)
        low = np.where(risk == 1, np.maximum(1 - reach, earlier), low)
        high = np.where(risk == 0, reach, high)
        unseen = self.curve(node).survival[-1] * (times > curve.end * (1 + TIME_TOLERANCE))
        return risk, low, np.minimum(high + unseen, 1.0)

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        by_time = (*Curve._fields, "incidence", "incidence_variance")
        shapes: dict[str, tuple[int, ...]] = {"start": (n_nodes + 1,), "worth": (n_nodes, 2)}
        for name in "predicted", "predicted_competing":
            shapes[name] = n_nodes, max(np.size(getattr(self, name)) // n_nodes, 1)
        shapes["baseline"] = tuple(self.start.ravel()[1:2])
        shapes["summed_hazard"] = n_nodes, *shapes["baseline"]
        return shapes | dict.fromkeys(by_time, (self.time.size,))

    def _sound(self) -> bool:
        if self.start[0] != 0 or self.start[-1] != len(self.time) or min(np.diff(self.start)) < 1:
            return False
        if (
            len(
                {part is None for part in (self.competing, self.incidence, self.incidence_variance)}
            )
            > 1
        ):
            return False
        for risks in self.predicted, self.predicted_competing:
            if risks is not None and (np.diff(risks, prepend=0, append=1) < 0).any():
                return False
        if self.summed_hazard is not None and (np.diff(self.summed_hazard, prepend=0) < 0).any():
            return False
        if self.baseline is None or self.ratio is None:
            if self.baseline is not self.ratio:
                return False
        elif (np.diff(self.baseline, prepend=0) < 0).any() or (self.ratio < 0).any():
            return False
        nodes = range(len(self.rows))
        return (self.worth is None or bool((self.worth > 0).all())) and all(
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
    tree: Tree,
    leaf: np.ndarray,
    rows: FollowUp,
    weight: np.ndarray,
    corrections: list[Correction | None] | None = None,
) -> SurvivalSummary:
    """Summarise censored times, in memory of the order of rows x depth."""
    table = LifeTable.of(rows, weight, leaf)
    return SurvivalSummary.of(tree, table, node_sizes(tree, leaf, weight), corrections)
