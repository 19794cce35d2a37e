"""State a constrained tree's splits on the real values.

A plain split is free wherever its own training rows do not decide: in the gap between two values,
and for levels and missing values that never reached it. A fixed split is not. Nor, always, is a
split of a monotone tree, since those choices decide which leaves a new row can move between.
"""

from collections.abc import Callable, Mapping

import numpy as np

from annealtree.core.monotone import leaf_order
from annealtree.core.pairs import feature_values
from annealtree.core.tree import Tree
from annealtree.engine.nodes import BITS, CUT, FEATURE, LEAF, MISSING_LEFT, SIZE, find_leaves
from annealtree.search.constraints import FixedSplit, StatedSplit
from annealtree.search.monotone import pooled_loss
from annealtree.search.pairs.thresholds import pair_threshold
from annealtree.search.request import Request
from annealtree.search.training_set import TrainingSet
from annealtree.tables.column import UNSEEN


class _Column:
    """One feature's splits, stated so that they part all values as the kernels' codes do."""

    def __init__(
        self, feature: int, nodes: np.ndarray, rows: TrainingSet, X: np.ndarray, request: Request
    ) -> None:
        self.feature, self.nodes, self.rows, self.X, self.request = feature, nodes, rows, X, request
        self.splits = np.flatnonzero(nodes[:, FEATURE] == feature).tolist()
        self.values = feature_values(X, np.arange(len(X)), feature, rows.pairs)
        self.codes, self.n_values = rows.columns.codes[feature], rows.columns.n_values[feature]
        self.present = self.codes < self.n_values

    def _pick(self, below: float, above: float) -> float:
        if not np.isfinite([below, above]).all():  # only a teacher's rows lie on one side
            return min(above, float(np.nextafter(below, np.inf)) if below > -np.inf else above)
        if self.feature < self.X.shape[1]:
            return self.request.pick_threshold(self.feature, below, above)
        return pair_threshold(self.rows.pairs[self.feature - self.X.shape[1]], self.X, below, above)

    def _gap(self, cut: int, reached: np.ndarray) -> tuple[float, float]:
        """Return the values next to a cut among some rows, or failing those among all."""
        left, right = self.codes < cut, self.present & (self.codes >= cut)
        left, right = (side & reached if (side & reached).any() else side for side in (left, right))
        return self.values[left].max(initial=-np.inf), self.values[right].min(initial=np.inf)

    def _thresholds(self, leaf: np.ndarray, given: Mapping[int, float]) -> dict[int, float]:
        """Return a threshold for each cut, in the cuts' own order. Some are `given`."""
        reached: dict[int, np.ndarray] = {}
        for node in self.splits:
            cut = self.nodes[node, CUT]
            inside = (leaf >= node) & (leaf < node + self.nodes[node, SIZE])
            if 0 < cut < self.n_values:
                reached[cut] = inside | reached.get(cut, False)
        cuts = sorted(reached)
        gaps = [self._gap(cut, reached[cut]) for cut in cuts]
        tops = [given.get(cut, above) for cut, (_, above) in zip(cuts, gaps, strict=True)]
        picked = [
            given[cut] if cut in given else self._pick(float(below), float(min(tops[k:])))
            for k, (cut, (below, _)) in enumerate(zip(cuts, gaps, strict=True))
        ]
        return dict(zip(cuts, np.maximum.accumulate(picked).tolist(), strict=True))

    def numeric(self, leaf: np.ndarray, fixed: Mapping[int, FixedSplit]) -> dict[int, StatedSplit]:
        """State the splits. If no training row lacks a value, a missing one follows the median."""
        own = {n: fixed[n].threshold for n in self.splits if n in fixed}
        given = {node: value for node, value in own.items() if value is not None}
        thresholds = self._thresholds(leaf, {self.nodes[n, CUT]: t for n, t in given.items()})
        median, stated = np.sort(self.values)[len(self.values) // 2], {}
        for node in self.splits:
            cut, missing_left = self.nodes[node, [CUT, MISSING_LEFT]]
            if cut not in thresholds:  # it asks only whether the value is missing
                stated[node] = StatedSplit(np.inf, (), False, swap=bool(cut <= 0))
                continue
            threshold = given.get(node, thresholds[cut])
            missing_left = median < threshold if self.present.all() else missing_left
            stated[node] = StatedSplit(threshold, (), bool(missing_left))
        return stated

    def categorical(self, fixed: Mapping[int, FixedSplit]) -> dict[int, StatedSplit]:
        """State the splits. A new level follows the rare ones, or without any the commonest."""
        codes, stated = np.arange(self.n_values + 1), {}
        rare = self.values == UNSEEN
        guide = np.bincount(self.codes[rare if rare.any() else self.present], minlength=1).argmax()
        for node in self.splits:
            left = (self.nodes[node, BITS + (codes >> 6)] >> (codes & 63)) & 1 == 1
            listed = fixed[node].levels if node in fixed else None
            swap = listed is None and bool(left[guide])
            left ^= swap
            levels = np.unique(self.values[left[self.codes] & self.present]).astype(int).tolist()
            missing_left = bool(left[-1]) and not self.present.all()
            missing_left |= listed is not None and fixed[node].missing_left
            stated[node] = StatedSplit(np.nan, listed or tuple(levels), missing_left, swap)
        return stated


def decode_steered(
    nodes: np.ndarray,
    rows: TrainingSet,
    X: np.ndarray,
    request: Request,
    decode: Callable[[Mapping[int, StatedSplit]], Tree],
) -> Tree:
    """Decode a tree, leaving to `decode` each split that it can state at no cost in loss."""
    assert rows.steering is not None
    task, signs, fixed = rows.task, rows.steering.constraints.signs, rows.steering.locate(nodes)
    leaf, by_feature = find_leaves(rows.columns, nodes), {}
    for feature in np.unique(nodes[nodes[:, FEATURE] != LEAF, FEATURE]).tolist():
        if signs.any() or any(split.feature == feature for split in fixed.values()):
            column = _Column(feature, nodes, rows, X, request)
            if rows.columns.categorical[feature]:
                by_feature[feature] = column.categorical(fixed)
            else:
                by_feature[feature] = column.numeric(leaf, fixed)
    always = {}
    for node, split in fixed.items():
        if split.levels is not None or not rows.columns.categorical[split.feature]:
            stated = by_feature[split.feature][node]
            always[node] = stated._replace(missing_left=split.missing_left or None)
    if not signs.any():
        return decode(always)

    def attempt(features: set[int]) -> tuple[Tree, float]:
        tree = decode(always | {n: s for j in features for n, s in by_feature[j].items()})
        place = np.searchsorted(tree.leaves, tree.apply(X))
        sums, weight = task.sums(place, len(tree.leaves)), np.bincount(place, task.weight)
        return tree, pooled_loss(task, leaf_order(tree, signs), sums, weight)

    needed = set(by_feature)
    tree, least = attempt(needed)
    for freed in [set(needed), *({feature} for feature in by_feature)]:
        if freed <= needed:
            plainer, loss = attempt(needed - freed)
            if loss <= least + 1e-12 * len(X):
                tree, needed = plainer, needed - freed
    return tree
