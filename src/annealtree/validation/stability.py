"""How often a tree's splits and slopes return when it is fitted again on part of the rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from annealtree.core.cautions import muted
from annealtree.core.checks import check_number
from annealtree.core.slopes import Slope
from annealtree.estimators.base import BaseOptimalTree
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.revision import searching_copy
from annealtree.explain.conditions import trace
from annealtree.explain.slopes import change_span, worded
from annealtree.explain.words import cell
from annealtree.tables.cases import Cases
from annealtree.tables.column import Column
from annealtree.validation.evaluation import check_tree

# Two splits are similar if the sides that they give the same rows correlate at least this well.
SIMILAR = 0.8
_DRAWN = 2 / 3
_COLUMNS = ["split", "depth", "similar", "same_feature", "thresholds"]


class Stability(NamedTuple):
    """How often the resamples' trees repeat each split and use each column, and their sizes."""

    splits: pd.DataFrame
    columns: pd.DataFrame
    n_splits: np.ndarray


def _sides(model: Any, X: Any) -> dict[int, np.ndarray]:
    """Say which rows each split would send left, whether or not they reach it."""
    tree, encoded = model.tree_, model._encode(X)
    rows = np.arange(len(encoded))
    return {k: tree.goes_left(k, tree.values(k, encoded, rows)) for k in tree.splits.tolist()}


def _most_similar(sides: dict[int, np.ndarray], rows: np.ndarray, left: np.ndarray) -> int | None:
    """Return the split that divides some rows most nearly as `left` does, if any is similar."""
    similarity = {}
    for node, side in sides.items():
        other = side[rows]
        if other.any() and not other.all():
            similarity[node] = abs(np.corrcoef(left, other)[0, 1])
    best = max(similarity, key=similarity.__getitem__, default=None)
    return best if best is not None and similarity[best] >= SIMILAR else None


def _on_scale_of(own: Column, other: Column, threshold: float) -> float | None:
    """Restate another tree's threshold, since it may number ordered levels otherwise."""
    if own.kind != "ordered":
        return threshold
    return own.places_of([other.levels[math.ceil(threshold)]])[0]


def _splits(model: Any, others: list[Any], X: Any, cases: np.ndarray) -> pd.DataFrame:
    """Compare by rows and by names, since the model may number columns and levels differently."""
    own, tree = model._encode(X), model.tree_
    branches = trace(model._view())[0]
    # Each tree's sides, and not its matrix: they differ in which levels are rare.
    views = [(other._view(), _sides(other, X)) for other in others]
    reaching, records = {0: cases}, []
    for node in tree.splits.tolist():
        rows, branch = reaching[node], branches[node + 1]
        left = tree.goes_left(node, tree.values(node, own, rows))
        reaching[node + 1], reaching[tree.right[node]] = rows[left], rows[~left]
        shares, ends = [np.nan, np.nan], []
        if left.any() and not left.all():
            found = [(view, _most_similar(sides, rows, left)) for view, sides in views]
            similar = [(v.column(k), v.tree.threshold[k]) for v, k in found if k is not None]
            same = [(column, cut) for column, cut in similar if column.name == branch.column.name]
            shares = [len(similar) / len(others), len(same) / len(others)]
            scaled = [
                _on_scale_of(branch.column, *split) for split in same if np.isfinite(split[1])
            ]
            if cuts := sorted(cut for cut in scaled if cut is not None):
                ends = [branch.column.format_threshold(cut) for cut in (cuts[0], cuts[-1])]
        thresholds = cell(" to ".join(dict.fromkeys(ends)))
        records.append((cell(branch.words(exact=False)), tree.depth[node], *shares, thresholds))
    return pd.DataFrame(records, pd.Index(tree.splits, name="node"), _COLUMNS)


def _amounts(
    model: Any, X: Any, cases: np.ndarray
) -> Iterator[tuple[Slope, np.ndarray, np.ndarray]]:
    """Yield each slope, the cases that it applies to, and what it adds for every case."""
    tree, encoded = model.tree_, model._encode(X)
    leaf = tree.apply(encoded)[cases]
    for slope in tree.slopes:
        applies, steps = tree.beneath(slope.node, leaf), slope.steps(encoded[cases, slope.feature])
        yield slope, applies, applies * steps * slope.coefficient(tree.link)


def _slopes(model: Any, others: list[Any], X: Any, cases: np.ndarray) -> pd.DataFrame:
    """Compare each slope with the one in each other tree that moves its rows most nearly alike."""
    view, link, own = model._view(), model.tree_.link, list(_amounts(model, X, cases))
    matches: list[list[tuple[str, float]]] = [[] for _ in own]
    for other in others:
        theirs = [(other.schema_[s.feature].name, a) for s, _, a in _amounts(other, X, cases)]
        for (_, rows, amount), found in zip(own, matches, strict=True):
            varied = [(name, a[rows]) for name, a in theirs if _varies(a[rows])]
            varied *= _varies(amount := amount[rows])
            likeness = [np.corrcoef(amount, a)[0, 1] for _, a in varied]
            if max(likeness, default=0) >= SIMILAR:
                name, nearest = varied[int(np.argmax(likeness))]
                found.append((name, max(likeness) * nearest.std() / amount.std()))
    records = []
    for (slope, rows, amount), found in zip(own, matches, strict=True):
        # Each is restated for this slope's step, since units and ranges differ between trees.
        same = slope.coefficient(link) * np.array(
            [factor for name, factor in found if name == view.schema[slope.feature].name]
        )
        sizes = (same if link == "identity" else np.exp(same)).tolist()
        shares = np.array([len(found), len(same)]) / (
            len(others) if _varies(amount[rows]) else np.nan
        )
        said = str(worded(view, slope)), view.tree.depth[slope.node]
        records.append((*said, *shares, "", cell(change_span(view, slope, sizes))))
    nodes = pd.Index([slope.node for slope, _, _ in own], name="node")
    return pd.DataFrame(records, nodes, [*_COLUMNS, "slopes"])


def _varies(values: np.ndarray) -> bool:
    return len(values) > 0 and bool(np.ptp(values) > 0)


def _columns(others: list[Any]) -> pd.DataFrame:
    names = list(map(cell, others[0].schema_.names))
    used = np.zeros((len(others), len(names), 2), dtype=bool)
    for k, other in enumerate(others):
        for node in other.tree_.splits:
            used[k, other.tree_.columns_of(node, len(names)), : 1 + (node == 0)] = True
        for slope in other.tree_.slopes:
            used[k, slope.feature, : 1 + (slope.node == 0)] = True
    table = pd.DataFrame(used.mean(axis=0), pd.Index(names, name="column"), ["anywhere", "root"])
    return table[table["anywhere"] > 0].sort_values("anywhere", ascending=False, kind="stable")


def measure_stability(
    tree: BaseOptimalTree,
    X: Any,
    y: Any,
    sample_weight: Any,
    n_resamples: int,
    random_state: Any,
    **fit_params: Any,
) -> Stability:
    """Do the work of `split_stability`, and keep what else the resamples show."""
    check_tree(tree)
    signature(tree.fit).bind(X, y, sample_weight, **fit_params)  # refuses a misspelt keyword
    check_number("n_resamples", n_resamples, 1, 10_000, whole=True)
    rng = np.random.default_rng(seed := resolve_seed(random_state))
    if not tree.__sklearn_is_fitted__():
        tree = clone(tree)
        tree.set_params(random_state=seed if tree.random_state is None else tree.random_state)
        tree.fit(X, y, sample_weight, **fit_params)
    tree._require_exposure(fit_params.get("exposure"))
    cases = Cases.read(sample_weight, fit_params.get("counts"), len(tree.apply(X)))
    rows = np.arange(len(cases.weight))[cases.rows()]
    group, kept = cases.groups(fit_params.get("groups")), cases.weight[rows] > 0
    present, others = np.unique(group[kept]), []
    if len(present) < 3:
        raise ValueError("split_stability needs three or more rows or groups, to leave some out.")
    with muted():  # they concern trees that nobody sees
        for _ in range(n_resamples):
            # A bootstrap's repeated rows would pass for signal, and grow larger trees. Weights of
            # 0 keep every column's kind the same in all the trees.
            drawn = np.isin(group, rng.permutation(present)[: round(_DRAWN * len(present))])
            again = searching_copy(tree).set_params(random_state=int(rng.integers(2**31)))
            others.append(again.fit(X, y, **fit_params | cases.only(drawn)))
        splits = _splits(tree, others, X, rows[kept])
        if tree.tree_.slopes:
            tables = _slopes(tree, others, X, rows[kept]), splits.assign(slopes="")
            splits = pd.concat([t for t in tables if len(t)]).sort_index(kind="stable")
    return Stability(splits, _columns(others), np.array([other.n_splits_ for other in others]))


def split_stability(
    tree: BaseOptimalTree,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    n_resamples: int = 20,
    random_state: Any = None,
    **fit_params: Any,
) -> pd.DataFrame:
    """Tune and fit a tree again on random two-thirds of the rows, and see which splits return.

    Parameters
    ----------
    tree : tree estimator
        It is not changed. If it is not fitted, a copy is first fitted on all rows.
    X, y, sample_weight
        As for `fit`.
    n_resamples : int, default=20
    random_state : int, RandomState or Generator, optional
    **fit_params
        Other keywords of `fit`. With `groups`, whole groups are drawn; with `counts`, cases.

    Returns
    -------
    DataFrame
        One row for each of the tree's splits, by node: the `split` and its `depth`; the share of
        the new trees with a `similar` split, one that divides the node's rows nearly the same way
        (a correlation of 0.8 or more); the share in which that split is on the `same_feature`;
        and the range of those splits' `thresholds`, as text. Each slope has a row too, before its
        node's split. A `similar` slope moves the node's rows nearly the same way, and `slopes` has
        the range of those on the same feature, for one step of this one.
    """
    return measure_stability(tree, X, y, sample_weight, n_resamples, random_state, **fit_params)[0]
