"""Give a fitted tree new leaves or changed splits, without a search: `refit` and `edit`.

A revised estimator keeps its splits in every later fit, and so do its clones. Otherwise
cross-validation would search afresh, and score another tree under this one's name.
"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from annealtree.core.cautions import muted
from annealtree.core.pairs import Pair, feature_values
from annealtree.core.slopes import Slope
from annealtree.core.tree import Tree
from annealtree.estimators.constraints import clear_of_rounding, read_split
from annealtree.explain.pairs import formula
from annealtree.search.request import Request
from annealtree.tables.column import UNSEEN, Column, as_level, listed
from annealtree.tables.schema import Schema

KEPT_SPLITS = (
    "This tree came from refit or edit, so it keeps its splits and only its leaves are estimated. "
    "In cross-validation the splits are not chosen within the folds, so the scores are too good if "
    "the same rows suggested them. To search again, build a new estimator."
)
_NOTES = {
    "refit": "The splits come from an earlier fit, and the leaves from these rows.",
    "edit": "The tree was edited by hand.",
}


class _Split(NamedTuple):
    """One node's entries in a `Tree`. A `missing_left` of None is yet to be settled."""

    feature: int = -1
    threshold: float = np.nan
    levels: tuple[int, ...] = ()
    missing_left: bool | None = False
    saw_missing: bool = False


def revision_note(fitted: Any) -> str:
    """Return the sentences to print under a revised tree, given its `Fitted`."""
    if fitted.revised is None:
        return ""
    note = _NOTES.get(fitted.revised, "")
    leaves = fitted.found.tree.leaves
    if empty := leaves[fitted.summary.rows[leaves] == 0].tolist():
        note += f" No row reached leaf {listed(empty, 20)}, which shows its parent's figures."
    return note


def searching_copy(model: Any) -> Any:
    """Return an unfitted copy that searches for its splits, even if the model was revised."""
    copy = clone(model)
    copy.__dict__.pop("_splits_of", None)
    return copy


def _with_new_levels(column: Column, values: pd.Series) -> Column:
    """Number any new levels after the old ones, so that every split still means the same."""
    if column.kind == "empty":
        return Column.infer(column.name, values)
    if column.kind != "category":
        return column
    new = dict.fromkeys(map(as_level, values[column.encode(values) == UNSEEN].unique()))
    ordered = sorted(new, key=lambda level: (isinstance(level, str), level))
    return replace(column, levels=(*column.levels, *ordered))


def _read_changes(changes: Any, tree: Tree, schema: Schema, X: np.ndarray) -> dict[int, _Split]:
    if not isinstance(changes, Mapping):
        raise ValueError(
            "changes must be a dict by node number, such as {0: ('age', 40), 4: None}, not "
            f"{changes!r}."
        )
    # A formula that the tree already tests can be named as it is printed.
    formulas = (Column(formula(pair, schema)) for pair in tree.pairs)
    names, read = replace(schema, columns=(*schema, *formulas)), {}
    for node, change in changes.items():
        if (
            not isinstance(node, Integral)
            or isinstance(node, bool)
            or node not in range(tree.n_nodes)
        ):
            raise ValueError(
                f"changes names node {node!r}, but the tree's nodes are 0 to {tree.n_nodes - 1}, "
                "in the order of export_text."
            )
        read[int(node)] = _Split()
        if change is None:
            continue
        split = clear_of_rounding(read_split(change, names, where := f"changes[{node}]"), X)
        name = names[split.feature].name
        if split.threshold is None and split.levels is None:
            raise ValueError(
                f"{where} gives column {name!r} no threshold or levels, and edit searches for "
                "nothing. Give them, or fit again with fixed_splits."
            )
        if split.feature < len(schema) and np.isnan(X[:, split.feature]).all():
            raise ValueError(f"{where} names column {name!r}, of which X has no values. Add them.")
        threshold = np.nan if split.threshold is None else split.threshold
        missing_left = split.missing_left or None
        read[int(node)] = _Split(split.feature, threshold, split.levels or (), missing_left)
    parent = tree.parent
    for node in read:
        above = node
        while (above := parent[above]) >= 0:
            if above in read and read[above].feature < 0:
                raise ValueError(
                    f"changes names node {node}, which lies under node {above}, a leaf after this "
                    "edit. Remove one of the two."
                )
    return read


def _own_split(tree: Tree, node: int) -> _Split:
    flags = bool(tree.missing_left[node]), bool(tree.saw_missing[node])
    return _Split(int(tree.feature[node]), float(tree.threshold[node]), tree.levels[node], *flags)


def _route(split: _Split, values: np.ndarray, weight: np.ndarray) -> tuple[_Split, np.ndarray]:
    """Say which rows go left. At a new split, missing values follow the heavier side."""
    missing = np.isnan(values)
    left = np.isin(values, split.levels) if np.isnan(split.threshold) else values < split.threshold
    missing_left = split.missing_left
    if missing_left is None:
        missing_left = bool(weight[left].sum() > weight[~left & ~missing].sum())
    saw_missing = split.saw_missing or bool(missing.any())
    settled = split._replace(missing_left=missing_left, saw_missing=saw_missing)
    return settled, np.where(missing, missing_left, left)


def _rebuild(
    old: Tree, changes: dict[int, _Split] | None, X: np.ndarray, weight: np.ndarray
) -> tuple[Tree, list[int]]:
    """Return the changed tree, and the nodes that were dropped. With no `changes`, none are.

    A slope stays with its node's rows, and goes if the node does, or a new leaf hides it.
    """
    slopes: list[Slope] = []
    splits: list[_Split] = []
    right: list[int] = []
    pairs: dict[Pair, int] = {}
    dropped = []
    # An old node (-1 for a new leaf), its rows, and the new node whose right child it is.
    pending = [(0, np.arange(len(X)), -1)]
    while pending:
        node, rows, parent = pending.pop()
        split = _Split() if node < 0 else (changes or {}).get(node, _own_split(old, node))
        slopes += [slope._replace(node=len(splits)) for slope in old.slopes if slope.node == node]
        if split.feature >= 0:
            values = feature_values(X, rows, split.feature, old.pairs)
            split, left = _route(split, values, weight[rows])
            children = (node + 1, int(old.right[node])) if old.feature[node] >= 0 else (-1, -1)
            if changes is not None and (left.all() or not left.any()):
                dropped.append(node)
                pending.append((children[0 if left.any() else 1], rows, parent))
                continue
            pending += [(children[1], rows[~left], len(splits)), (children[0], rows[left], -1)]
        if split.feature >= X.shape[1]:
            number = pairs.setdefault(old.pairs[split.feature - X.shape[1]], len(pairs))
            split = split._replace(feature=X.shape[1] + number)
        if parent >= 0:
            right[parent] = len(splits)
        splits.append(split)
        right.append(-1)
    feature, threshold, levels, missing_left, saw_missing = zip(*splits, strict=True)
    flags = np.array(missing_left), np.array(saw_missing)
    tree = Tree(np.array(feature), np.array(right), np.array(threshold), levels, *flags, (*pairs,))
    return replace(tree, slopes=tuple(slopes), link=old.link), sorted(dropped)


class Revision(NamedTuple):
    """The fitted tree that gives a fit its splits. `action` is "refit", "edit", or None later."""

    source: Any
    action: str | None = None
    changes: Any = None

    def encode(self, table: Any) -> tuple[Schema, np.ndarray]:
        """Encode rows as the source does. A DataFrame may lack the untested columns."""
        self.source._encode(table)  # for the checks and the warnings of `predict`
        old, frame = self.source.schema_, pd.DataFrame(table, copy=False)
        places = dict(enumerate(range(len(old))))
        if old.named and frame.columns.tolist() != list(range(frame.shape[1])):
            labels = {str(label): place for place, label in enumerate(frame.columns)}
            places = {j: labels[name] for j, name in enumerate(old.names) if name in labels}
        with muted():
            columns = [
                _with_new_levels(column, frame.iloc[:, places[j]]) if j in places else column
                for j, column in enumerate(old)
            ]
            schema = replace(old, columns=tuple(columns))
            return schema, schema.encode(table, type(self.source).__name__, places)

    def with_labels(self, outcome: Any) -> Any:
        """Give an `Outcome` the source's classes, with their order and the positive one."""
        before = self.source._fitted
        outcome = outcome.with_classes(before.labels) if self.action else outcome
        same = np.array_equal(before.labels, outcome.labels)
        return replace(outcome, positive=before.positive, order=before.order) if same else outcome

    def restrict(
        self, request: Request, schema: Schema, X: np.ndarray, weight: np.ndarray
    ) -> tuple[Request, tuple[str, ...]]:
        """Return the request to estimate the leaves alone, and what the user must be told."""
        source, changes = self.source, None
        if self.action == "edit":
            changes = _read_changes(self.changes, source.tree_, schema, X)
        tree, dropped = _rebuild(source.tree_, changes, X, weight)
        sizes = np.bincount(tree.apply(X), minlength=tree.n_nodes)[tree.leaves]
        cautions = [] if self.action else [KEPT_SPLITS]
        if dropped:
            cautions.append(
                f"After this edit, the split at node {listed(dropped, 20)} has no rows on one "
                "side. It is dropped, along with that side."
            )
        if empty := tree.leaves[sizes == 0].tolist():
            cautions.append(
                f"No row reaches leaf {listed(empty, 20)}, so it gets its parent's estimate. "
                "edit(X, y, {}) would drop such leaves."
            )
        # A strength that was tuned toward a teacher says nothing of shrinking toward the parent.
        tuned = 0.0 if source.teacher_ else source.shrinkage_
        request = replace(
            request,
            kept=tree,
            teacher=None,
            complexity=source.complexity_,
            shrinkage=tuned if request.shrinkage is None else request.shrinkage,
            robustness=0.0,
            min_leaf=min(source.min_samples_leaf_, int(sizes[sizes > 0].min())),
        )
        return request, tuple(cautions)

    def mark(self, fitted: Any) -> Any:
        """Record in a `Fitted` how its tree came about."""
        before = self.source._fitted
        if "edit" in (self.action, before.revised):
            # An edit may overrule a fixed split or the limit on variables, so it claims neither.
            return fitted._replace(revised="edit", shape="")
        return fitted._replace(revised="refit", shape=before.shape)


Plan = Revision  # its name in pickles of release 0.2.0
