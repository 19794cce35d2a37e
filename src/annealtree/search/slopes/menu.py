"""The splits and slopes on offer, each as a function of its column's bins.

Sums by bin then score every offer at every node at once. They only rank the offers: whatever the
search takes, it fits on the exact values.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TypeGuard

import numpy as np
from scipy.sparse import csc_array

from annealtree.core.slopes import Slope
from annealtree.engine.nodes import BITS, FEATURE, one_leaf
from annealtree.engine.problem import Columns
from annealtree.search.request import Request
from annealtree.search.slopes.likelihood import Likelihood, Point
from annealtree.search.slopes.shapes import numeric_slopes
from annealtree.search.slopes.terms import Split, Term, Terms
from annealtree.tables.column import UNSEEN

_N_BINS = 24
_MAX_COLUMNS = 100  # that are on offer. The annealer's trees may still split on any.
_N_SETS = 12  # of a category's levels, of each sort: alone, from the lowest up, from the top down
_PRIOR_ROWS = 10  # that pull a level's mean toward that of all rows, when levels are ranked
# A term that was picked from more offers gains more on noise, so it must gain this much more than a
# straight slope at the root. The unit is what one useless coefficient gains.
LOG, RAMP, DEEP, SPLIT, LEVEL = 0.5, 2.0, 2.0, 4.0, 0.8


class Table:
    """What all folds of a fit share: the features, and nothing of the outcome.

    `values` has each column's value at each of its codes.
    """

    def __init__(self, X: np.ndarray, columns: Columns, request: Request) -> None:
        self.values = [np.full(n_values + 1, np.nan) for n_values in columns.n_values]
        for values, codes, column in zip(self.values, columns.codes, X.T, strict=True):
            values[codes] = column

        self.slopes = cache(lambda j: numeric_slopes(j, X[:, j], request))


Offer = tuple[Split | Slope, np.ndarray, float]  # a rule, its value in each bin, and its charge


def _split(columns: Columns, feature: int) -> np.ndarray:
    row = one_leaf(columns)[0]
    row[FEATURE] = feature
    return row


def _bin_starts(codes: np.ndarray, n_values: int, values: np.ndarray | None) -> np.ndarray:
    """Return each bin's first code. Bins are narrow in rows, and in a long tail in values too."""
    below = np.bincount(codes, minlength=n_values + 1)[:-1].cumsum()
    if n_values <= _N_BINS:
        return np.arange(n_values + 1)
    starts = np.searchsorted(below, below[-1] * np.arange(1, _N_BINS) / _N_BINS) + 1
    if values is not None:
        starts = np.append(
            starts, np.searchsorted(values[:-1], np.linspace(values[0], values[-2], 8))
        )
    return np.union1d(starts, [0, n_values])


def _numeric_offers(
    columns: Columns, j: int, starts: np.ndarray, binned: np.ndarray, table: Table
) -> Iterator[Offer]:
    bins, counts = np.arange(len(starts)), np.bincount(binned, minlength=len(starts))
    missing, split = bins == bins[-1], Split.of(_split(columns, j))
    for k in bins[1 : None if counts[-1] else -1]:
        yield split.moved(starts[k], False), bins < k, SPLIT
        if counts[-1] and k < bins[-1]:
            yield split.moved(starts[k], True), (bins < k) | missing, SPLIT
    if j >= len(table.values):  # a pair
        return
    if counts[-1]:
        yield Slope(0, j, "missing", 0.0), missing, 0.0
    means = np.bincount(binned, table.values[j][columns.codes[j]] / counts[binned], len(starts))
    for k, slope in enumerate(table.slopes(j)):
        steps, charge = slope.steps(means), LOG if slope.form == "log" else RAMP * (k > 0)
        is_step = k > 0 and len(set(steps[counts > 0].tolist())) < 3
        yield slope, steps, 1.05 * SPLIT if is_step else charge  # a split says that more plainly


def _level_offers(columns: Columns, j: int, values: np.ndarray, point: Point) -> Iterator[Offer]:
    codes, bins = columns.codes[j], np.arange(len(values))
    weights = None, point.information, point.score
    counts, mass, score = (np.bincount(codes, weight, len(values)) for weight in weights)
    named = bins[(counts > 0) & ~np.isnan(values) & (values != UNSEEN)]
    effect = score / (mass + _PRIOR_ROWS * point.information.mean() + 1e-12)
    ranked = named[np.argsort(effect[named], kind="stable")]
    sets = [(code,) for code in named[np.argsort(-counts[named], kind="stable")[:_N_SETS]]]
    for size in np.unique(np.linspace(1, len(ranked), _N_SETS).astype(int)):
        sets += [tuple(np.sort(ranked[:size])), tuple(np.sort(ranked[-size:]))]
    charge = LEVEL * max(len(named) - 2, 0)
    for chosen in dict.fromkeys([*filter(None, sets), (bins[-1],)]):
        inside, row = np.isin(bins, chosen), _split(columns, j)
        np.bitwise_or.at(row, BITS + (bins[inside] >> 6), np.int64(1) << (bins[inside] & 63))
        share = counts[inside].sum() / len(codes)
        if not 0 < share < 1:
            continue
        yield Split.of(row), inside, SPLIT + charge
        if inside[-1]:
            yield Slope(0, j, "missing", 0.0), inside, 0.0
        # Of a set and the rest, which fit alike, the rarer reads better.
        elif 2 * counts[inside].sum() <= counts[named].sum() or len(chosen) == 1 != len(named) - 1:
            own = charge if len(chosen) > 1 else min(charge, RAMP)
            levels = tuple(values[inside].astype(int).tolist())
            yield Slope(0, j, "levels", 0.0, levels=levels), inside, own


def _shortlist(columns: Columns, point: Point) -> list[int]:
    """List the columns that vary. Of very many, keep those that tell most alone."""
    varying = np.flatnonzero(np.ptp(columns.codes, axis=1)).tolist()

    def merit(j: int) -> float:
        codes = columns.codes[j].astype(np.int64)
        codes = codes if columns.categorical[j] else 4 * codes // columns.n_values[j]
        score, mass = np.bincount(codes, point.score), np.bincount(codes, point.information)
        return (score**2 - np.bincount(codes, point.score**2)) @ (1 / (mass + 1e-9))

    if len(varying) <= _MAX_COLUMNS:
        return varying
    return sorted(sorted(varying, key=merit)[-_MAX_COLUMNS:])


def _is_trend(rule: Split | Slope, *forms: str) -> TypeGuard[Slope]:
    return isinstance(rule, Slope) and rule.form in (forms or ("linear", "log"))


class Menu:
    """The offers for one set of searched rows.

    Attributes
    ----------
    rules : list of Split or Slope
    features, charges : ndarray of shape (n_offers,)
    is_split, is_flag : ndarray of bool
        A flag is a slope that takes two values, as a split does.
    straight : dict
        The slope over the whole range of each numeric column.
    """

    def __init__(self, columns: Columns, table: Table, likelihood: Likelihood) -> None:
        point = likelihood.at(np.full(len(likelihood.y), likelihood.intercept))
        offers: list[Offer] = []
        self._blocks: list[tuple[slice, np.ndarray, np.ndarray]] = []
        binned, self.n_bins = [], 0
        for j in _shortlist(columns, point):
            codes, values = columns.codes[j], table.values[j] if j < len(table.values) else None
            if columns.categorical[j]:
                assert values is not None
                own = list(_level_offers(columns, j, values, point))
            else:
                starts = _bin_starts(codes, columns.n_values[j], values)
                codes = np.searchsorted(starts, codes, side="right") - 1
                own = list(_numeric_offers(columns, j, starts, codes, table))
            if own:
                shapes = np.array([shape for _, shape, _ in own], dtype=np.float64)
                self._blocks.append(
                    (slice(self.n_bins, self.n_bins + shapes.shape[1]), shapes, shapes**2)
                )
                binned.append(codes + self.n_bins)
                offers += own
                self.n_bins += shapes.shape[1]
        self._binned = np.array(binned, dtype=np.int32).T.copy()
        self._ones = np.ones(self._binned.size)
        self.rules = [rule for rule, _, _ in offers]
        self.features = np.array([rule.feature for rule in self.rules], dtype=np.int64)
        self.charges = np.array([charge for _, _, charge in offers])
        self.is_split = np.array([isinstance(rule, Split) for rule in self.rules], dtype=bool)
        self.is_flag = np.array(
            [isinstance(r, Slope) and len(set(v.tolist())) < 3 for r, v, _ in offers], dtype=bool
        )
        ends = [(r.low, r.high) if _is_trend(r) else (np.nan, np.nan) for r in self.rules]
        self._low, self._high = np.reshape(ends, (-1, 2)).T
        self._linear = {(r.feature, r.low, r.high): r for r in self.rules if _is_trend(r, "linear")}
        self.straight = {rule.feature: rule for rule in reversed(self._linear.values())}
        self._is_linear = np.array([_is_trend(rule, "linear") for rule in self.rules], dtype=bool)
        self._charges = {
            rule.feature if isinstance(rule, Split) else rule: charge for rule, _, charge in offers
        }

    def charge(self, term: Term) -> float:
        """Return what a term must gain beyond a straight slope at the root."""
        if isinstance(term.rule, Split):
            return self._charges.get(term.rule.feature, SPLIT)
        return self._charges[term.rule] + DEEP * bool(term.path)

    def clashes(self, rule: Split | Slope) -> np.ndarray:
        """Say how each offer overlaps a slope: 0 not at all, 1 as `side_by_side` can mend, else 2.

        Nobody can read the net trend of slopes that overlap, so a node's never do.
        """
        if not _is_trend(rule):
            return np.zeros(len(self.rules), dtype=np.int8)
        low, high = self._low, self._high
        overlaps = (self.features == rule.feature) & (low < rule.high) & (high > rule.low)
        mends = ((low == rule.low) != (high == rule.high)) & self._is_linear & (rule.form != "log")
        return (overlaps * (2 - mends)).astype(np.int8)

    def side_by_side(self, terms: Terms) -> Terms:
        """Restate a last slope that shares one end with another as two on adjoining ranges."""
        for k, (path, old) in enumerate(terms[:-1]):
            at, new = terms[-1]
            alike = at == path and old.feature == new.feature
            if (
                alike
                and _is_trend(old, "linear")
                and _is_trend(new, "linear")
                and (old.low == new.low) != (old.high == new.high)
            ):
                ends = sorted({old.low, old.high, new.low, new.high})
                parts = (Term(at, self._linear[old.feature, *span]) for span in pairwise(ends))
                return *terms[:k], *terms[k + 1 : -1], *parts
        return terms

    def sums(
        self, leaf: np.ndarray, beneath: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sum each offer times each column of `weights`, over the rows of each node.

        `beneath` says which leaves each node holds. The sums have the shape (n_offers, n_nodes,
        n_columns). The sums of each offer's square times the first column come second.
        """
        (n_nodes, n_leaves), (n_rows, width) = beneath.shape, self._binned.shape
        cells = self._binned + (leaf * self.n_bins).astype(np.int32)[:, None]
        starts = np.arange(0, cells.size + 1, width, dtype=np.int32)
        member = csc_array((self._ones, cells.ravel(), starts), (n_leaves * self.n_bins, n_rows))
        by_bin = beneath @ (member @ weights).reshape(n_leaves, -1)
        by_bin = by_bin.reshape(n_nodes, self.n_bins, -1).transpose(1, 0, 2).copy()
        flat = by_bin.reshape(self.n_bins, -1)
        sums = np.vstack([shapes @ flat[bins] for bins, shapes, _ in self._blocks])
        squares = np.vstack([square @ by_bin[bins, :, 0] for bins, _, square in self._blocks])
        return sums.reshape(len(sums), n_nodes, -1), squares
