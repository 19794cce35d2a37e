"""What the training rows of every node looked like, for each task.

A summary is a dataclass of finite numeric arrays and nothing else, so it saves as strict JSON.
Unless said otherwise, an array has one row a node. The `summarise_*` functions take `leaf`, the
node that each row reaches (`Tree.apply`), and positive weights.

Intervals are at 95%. They rest on Kish's effective number of rows, so that rescaling the weights
changes nothing, and they take the tree as given.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeVar

import numpy as np

from annealtree.engine.tree import Tree

Z_95 = 1.959963984540054
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_COUNTS = {"rows", "events", "received", "start", "at_risk"}
_S = TypeVar("_S", bound="Summary")


@dataclass(frozen=True, eq=False)
class Summary:
    """The size of each node: its rows, their summed weight, and their effective number."""

    rows: np.ndarray
    weight: np.ndarray
    effective_rows: np.ndarray

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the arrays as nested lists."""
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}

    @classmethod
    def from_dict(cls: type[_S], lists: Mapping[str, Any], n_nodes: int, n_labels: int = 0) -> _S:
        """Undo `to_dict`, or raise ValueError. `n_labels` counts the classes or treatments."""
        names = [field.name for field in fields(cls)]
        if not isinstance(lists, Mapping) or set(lists) != set(names):
            raise ValueError(f"the summary must hold exactly {', '.join(names)}")
        arrays = {}
        for name in names:
            array = np.array(lists[name])
            if array.dtype.kind not in ("i" if name in _COUNTS else "if"):
                raise ValueError(f"the summary's {name} holds values of the wrong type")
            arrays[name] = array if name in _COUNTS else array.astype(np.float64)
        summary = cls(**arrays)
        shapes = summary._shapes(n_nodes, n_labels)
        for name, array in arrays.items():
            if array.shape != shapes.get(name, (n_nodes,)) or not np.isfinite(array).all():
                raise ValueError(f"the summary's {name} does not fit the tree")
        if (summary.rows < 1).any() or (summary.effective_rows <= 0).any() or not summary._sound():
            raise ValueError("the summary holds impossible values")
        return summary

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return {}

    def _sound(self) -> bool:
        return True

    def _half_width(self, std: np.ndarray) -> np.ndarray:
        """Half of Student's interval for a mean; NaN for a node of fewer than two rows."""
        from scipy.special import stdtrit

        freedom = np.where(self.effective_rows > 2 - 1e-9, self.effective_rows - 1, np.nan)
        with np.errstate(over="ignore"):
            return (std.T * (stdtrit(freedom, 0.975) / np.sqrt(freedom))).T


@dataclass(frozen=True, eq=False)
class ClassSummary(Summary):
    """`shares` is the weighted share of each class, of shape (n_nodes, n_classes)."""

    shares: np.ndarray

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of Wilson's interval for each share."""
        pull = Z_95**2 / self.effective_rows[:, None]
        centre = (self.shares + pull / 2) / (1 + pull)
        half = np.sqrt(pull * self.shares * (1 - self.shares) + pull**2 / 4) / (1 + pull)
        return np.clip(centre - half, 0, self.shares), np.clip(centre + half, self.shares, 1)

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return {"shares": (n_nodes, n_labels)}

    def _sound(self) -> bool:
        return bool(((self.shares >= 0) & (self.shares <= 1)).all())


@dataclass(frozen=True, eq=False)
class RegressionSummary(Summary):
    """The target's weighted `mean`, `std` and `quantiles` (one column for each of QUANTILES)."""

    mean: np.ndarray
    std: np.ndarray
    quantiles: np.ndarray

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return {"quantiles": (n_nodes, len(QUANTILES))}


class Curve(NamedTuple):
    """A Kaplan-Meier curve, with one entry for each distinct time of its rows, censored or not.

    `variance` is Greenwood's, of log(survival), and `at_risk` counts rows.
    """

    time: np.ndarray
    survival: np.ndarray
    variance: np.ndarray
    at_risk: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the survival just after each time; it stays level after the last row."""
        return np.append(1.0, self.survival)[np.searchsorted(self.time, times, side="right")]

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the pointwise log-log interval."""
        inside = (self.survival > 0) & (self.survival < 1)
        log = np.log(self.survival, out=np.ones(len(inside)), where=inside)
        stretch = np.exp(np.minimum(Z_95 * np.sqrt(self.variance) / np.abs(log), 700))
        return self.survival**stretch, self.survival ** (1 / stretch)

    @property
    def median(self) -> float:
        """The first time at which survival is one half or less; infinite if it never is."""
        reached = np.flatnonzero(self.survival <= 0.5 + 1e-12)
        return float(self.time[reached[0]]) if len(reached) else np.inf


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


@dataclass(frozen=True, eq=False)
class PolicySummary(Summary):
    """The rewards' weighted `mean` and `std`, and the rows that `received` each treatment.

    All three have shape (n_nodes, n_treatments). `received` is all 0 where it is not known.
    """

    mean: np.ndarray
    std: np.ndarray
    received: np.ndarray

    @property
    def knows_received(self) -> bool:
        """Whether the fit was told which treatment each row received."""
        return bool(self.received.any())

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the interval for each mean reward."""
        half = self._half_width(self.std)
        return self.mean - half, self.mean + half

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(("mean", "std", "received"), (n_nodes, n_labels))


def _rows_by_node(tree: Tree, leaf: np.ndarray) -> Iterator[np.ndarray]:
    # In preorder a subtree is a run of node numbers, so its rows are a run of the sorted rows.
    order = np.argsort(leaf, kind="stable")
    counts = np.bincount(leaf, minlength=tree.n_nodes)
    for first, size in zip(np.cumsum(counts) - counts, tree.accumulate(counts), strict=True):
        yield order[first : first + size]


def _sizes(tree: Tree, leaf: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
    def total(values: np.ndarray | None) -> np.ndarray:
        return tree.accumulate(np.bincount(leaf, values, tree.n_nodes))

    relative = weight / weight.max()
    tiny, huge = np.finfo(float).tiny, np.finfo(float).max
    effective = np.maximum(total(relative) ** 2 / np.maximum(total(relative**2), tiny), 1.0)
    with np.errstate(over="ignore"):
        return [total(None), np.minimum(total(weight), huge), effective]


def _tally(
    tree: Tree, leaf: np.ndarray, label: np.ndarray, n_labels: int, weight: np.ndarray | None
) -> np.ndarray:
    cells = np.bincount(leaf * n_labels + label, weight, tree.n_nodes * n_labels)
    return tree.accumulate(cells.reshape(tree.n_nodes, n_labels))


def _moments(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Dividing by a power of two is exact, and keeps the squares of huge values finite.
    unit = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=0))[1])
    scaled, weight = values / unit, weight / weight.max()
    mean = np.average(scaled, axis=0, weights=weight)
    return mean * unit, np.sqrt(np.average((scaled - mean) ** 2, axis=0, weights=weight)) * unit


def kaplan_meier(time: np.ndarray, event: np.ndarray, weight: np.ndarray) -> Curve:
    """Return the weighted Kaplan-Meier curve of some rows."""
    times, index = np.unique(time, return_inverse=True)
    weight = weight / weight.max()

    def at_risk(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(index, values)[::-1].cumsum()[::-1]

    exposed = np.maximum(at_risk(weight), np.finfo(float).tiny)
    hazard = np.minimum(np.bincount(index, weight * event) / exposed, 1.0)
    odds = np.divide(hazard, 1 - hazard, out=np.zeros(len(times)), where=hazard < 1)
    variance = np.cumsum(odds * (at_risk(weight**2) / exposed / exposed))
    return Curve(times.astype(np.float64), np.cumprod(1 - hazard), variance, at_risk(None))


def summarise_classes(
    tree: Tree, leaf: np.ndarray, label: np.ndarray, n_classes: int, weight: np.ndarray
) -> ClassSummary:
    """Summarise labels in 0..n_classes-1."""
    tally = _tally(tree, leaf, label, n_classes, weight / weight.max())
    rows, total, effective = _sizes(tree, leaf, weight)
    return ClassSummary(rows, total, effective, tally / tally.sum(axis=1, keepdims=True))


def summarise_regression(
    tree: Tree, leaf: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> RegressionSummary:
    """Summarise a numeric target."""
    table = np.empty((tree.n_nodes, 2 + len(QUANTILES)))
    for node, rows in enumerate(_rows_by_node(tree, leaf)):
        values, share = y[rows], weight[rows] / weight[rows].max()
        table[node, :2] = _moments(values, share)
        table[node, 2:] = np.quantile(values, QUANTILES, weights=share, method="inverted_cdf")
    rows, total, effective = _sizes(tree, leaf, weight)
    return RegressionSummary(rows, total, effective, table[:, 0], table[:, 1], table[:, 2:])


def summarise_survival(
    tree: Tree, leaf: np.ndarray, time: np.ndarray, event: np.ndarray, weight: np.ndarray
) -> SurvivalSummary:
    """Summarise right-censored times, in memory of the order of rows x depth."""
    curves = [kaplan_meier(time[r], event[r], weight[r]) for r in _rows_by_node(tree, leaf)]
    events = tree.accumulate(np.bincount(leaf[event.astype(bool)], minlength=tree.n_nodes))
    start = np.cumsum([0, *(len(curve.time) for curve in curves)])
    rows, total, effective = _sizes(tree, leaf, weight)
    joined = (np.concatenate(parts) for parts in zip(*curves, strict=True))
    return SurvivalSummary(rows, total, effective, events, start, *joined)


def summarise_policy(
    tree: Tree,
    leaf: np.ndarray,
    rewards: np.ndarray,
    weight: np.ndarray,
    received: np.ndarray | None = None,
) -> PolicySummary:
    """Summarise rewards as the user gave them. `received` holds column numbers of `rewards`."""
    moments = np.array([_moments(rewards[r], weight[r]) for r in _rows_by_node(tree, leaf)])
    counts = np.zeros((tree.n_nodes, rewards.shape[1]), dtype=np.int64)
    if received is not None:
        counts = _tally(tree, leaf, received, rewards.shape[1], None)
    rows, total, effective = _sizes(tree, leaf, weight)
    return PolicySummary(rows, total, effective, moments[:, 0], moments[:, 1], counts)
