"""What the training rows of every node looked like: the parts that all tasks share.

A summary is a dataclass of finite numeric arrays, so it saves as strict JSON.
An array that defaults to None is left out where it does not apply. A field that is no array is
marked `repr=False`, and is not among the `arrays`.
Unless said otherwise, an array has one row a node. The `summarise_*` functions take `leaf`, the
node that each row reaches (`Tree.apply`), and positive weights.

Intervals are at 95%, and take the tree as given. Under unequal weights or groups, a summary holds
what `core.intervals` works out for each node. Otherwise `effective_rows` is all that they need, and
a model of format 1 or 2 has nothing else.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from annealtree.core.intervals import Sample, student
from annealtree.core.tree import Tree

_COUNTS = {"rows", "events", "competing", "received", "start", "at_risk"}
_S = TypeVar("_S", bound="Summary")


@dataclass(frozen=True, eq=False)
class Summary:
    """The size of each node: its rows, their summed weight, and Kish's effective number."""

    rows: np.ndarray
    weight: np.ndarray
    effective_rows: np.ndarray

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the arrays as nested lists."""
        return {name: array.tolist() for name, array in self.arrays().items()}

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that apply, by name."""
        every = {part.name: getattr(self, part.name) for part in fields(self) if part.repr}
        return {name: array for name, array in every.items() if array is not None}

    def to_saved(self) -> dict[str, Any]:
        """Return what a saved model holds: arrays, or dicts of them."""
        return self.arrays()

    @classmethod
    def from_saved(cls: type[_S], saved: Mapping[str, Any], tree: Tree, n_labels: int = 0) -> _S:
        """Undo `to_saved`, whose arrays may have become lists, or raise ValueError."""
        return cls.from_dict(saved, tree.n_nodes, n_labels)

    @classmethod
    def from_dict(cls: type[_S], lists: Mapping[str, Any], n_nodes: int, n_labels: int = 0) -> _S:
        """Undo `to_dict`, or raise ValueError. `n_labels` counts the classes or treatments."""
        names = [part.name for part in fields(cls) if part.repr]
        required = [part.name for part in fields(cls) if part.default is not None]
        if not isinstance(lists, Mapping) or not set(required) <= set(lists) <= set(names):
            raise ValueError(f"the summary must hold {', '.join(required)}, and no unknown key")
        arrays = {}
        for name in lists:
            array = np.array(lists[name])
            if array.dtype.kind not in ("i" if name in _COUNTS else "if"):
                raise ValueError(f"the summary's {name} holds values of the wrong type")
            arrays[name] = array if name in _COUNTS else array.astype(np.float64)
        summary = cls(**arrays)
        shapes = summary._shapes(n_nodes, n_labels)
        for name, array in arrays.items():
            if array.shape != shapes.get(name, (n_nodes,)) or not np.isfinite(array).all():
                raise ValueError(f"the summary's {name} does not fit the tree")
        counted = summary.rows[0] > 0 and (summary.rows >= 0).all()  # `refit` may empty a node
        if not counted or (summary.effective_rows <= 0).any() or not summary._sound():
            raise ValueError("the summary holds impossible values")
        return summary

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return {}

    def _sound(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class MeanSummary(Summary):
    """A weighted `mean` and `std`, the mean's standard `error`, and its degrees of `freedom`."""

    mean: np.ndarray
    std: np.ndarray
    error: np.ndarray | None = field(default=None, kw_only=True)
    freedom: np.ndarray | None = field(default=None, kw_only=True)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of Student's interval for each mean; NaN for a node of one group."""
        error, freedom = self.error, self.freedom
        if error is None or freedom is None:
            freedom = self.effective_rows - 1
            error = (self.std.T / np.sqrt(np.maximum(freedom, 1e-9))).T
        with np.errstate(over="ignore"):
            half = (error.T * student(freedom)).T
            return self.mean - half, self.mean + half

    def _sound(self) -> bool:
        if self.error is None or self.freedom is None:
            return self.error is self.freedom
        return bool((self.error >= 0).all() and (self.freedom >= 0).all())


def independent(weight: np.ndarray, group: np.ndarray | None) -> bool:
    """Say whether rows weigh the same and share no group, so that textbook intervals hold."""
    return bool(weight.min() == weight.max() and (group is None or np.bincount(group).max() == 1))


def samples_by_node(
    tree: Tree, leaf: np.ndarray, weight: np.ndarray, group: np.ndarray | None
) -> Iterator[tuple[np.ndarray, Sample]]:
    """Yield the rows of each node, as `rows_by_node` does, with their weights and groups."""
    for rows in rows_by_node(tree, leaf):
        yield rows, Sample(weight[rows], None if group is None else group[rows])


def errors_of_means(
    tree: Tree, leaf: np.ndarray, values: np.ndarray, weight: np.ndarray, group: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return the fields `error` and `freedom` of a `MeanSummary`, if it needs them."""
    if independent(weight, group):
        return {}
    errors, freedom = [], []
    for rows, sample in samples_by_node(tree, leaf, weight, group):
        halves = values[rows].reshape(len(rows), -1).T / 2  # so that no difference overflows
        errors.append([2 * sample.error(sample.share * (v - sample.share @ v)) for v in halves])
        freedom.append(sample.freedom)
    error = np.reshape(errors, (tree.n_nodes, *values.shape[1:]))
    return {"error": np.minimum(error, np.finfo(float).max), "freedom": np.array(freedom)}


def rows_by_node(tree: Tree, leaf: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows of each node in turn. A node that has none gets its parent's."""
    # In preorder a subtree is a run of node numbers, so its rows are a run of the sorted rows.
    order = np.argsort(leaf.astype(np.min_scalar_type(tree.n_nodes)), kind="stable")  # by radix
    counts = np.bincount(leaf, minlength=tree.n_nodes)
    first, size = np.cumsum(counts) - counts, tree.accumulate(counts)
    for node in range(tree.n_nodes):
        if node and not size[node]:
            first[node], size[node] = first[tree.parent[node]], size[tree.parent[node]]
        yield order[first[node] : first[node] + size[node]]


def node_sizes(tree: Tree, leaf: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
    """Return the fields of `Summary`."""

    def total(values: np.ndarray | None) -> np.ndarray:
        return tree.accumulate(np.bincount(leaf, values, tree.n_nodes))

    rows = total(None)
    if weight.min() == weight.max() == 1:
        return [rows, rows.astype(np.float64), np.maximum(rows, 1.0)]
    relative = weight / weight.max()
    tiny, huge = np.finfo(float).tiny, np.finfo(float).max
    effective = np.maximum(total(relative) ** 2 / np.maximum(total(relative**2), tiny), 1.0)
    with np.errstate(over="ignore"):
        return [rows, np.minimum(total(weight), huge), effective]


def tally_by_node(
    tree: Tree, leaf: np.ndarray, label: np.ndarray, n_labels: int, weight: np.ndarray | None
) -> np.ndarray:
    """Return the weight, or without weights the rows, of each label in each node."""
    cells = np.bincount(leaf * n_labels + label, weight, tree.n_nodes * n_labels)
    return tree.accumulate(cells.reshape(tree.n_nodes, n_labels))


def mean_and_std(values: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and standard deviation of each column."""
    # Dividing by a power of two is exact, and keeps the squares of huge values finite.
    low, high = values.min(axis=0), values.max(axis=0)
    unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])
    scaled, weight = values / unit, None if weight is None else weight / weight.max()
    # Rounding must not move the mean of equal values, nor make 1e-17 of a mean of 0.
    mean = np.average(scaled, axis=0, weights=weight).clip(low / unit, high / unit)
    noise = 1e-15 * np.average(np.abs(scaled), axis=0, weights=weight)
    mean = np.where(np.abs(mean) < noise, 0.0, mean)
    return mean * unit, np.sqrt(np.average((scaled - mean) ** 2, axis=0, weights=weight)) * unit
