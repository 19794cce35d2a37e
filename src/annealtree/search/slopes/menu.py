"""The splits and slopes on offer, each as a function of its column's bins.

Sums by bin then score every offer at every node at once. They only rank the offers: whatever the
search takes, it fits on the exact values.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from annealtree.core.slopes import Slope
from annealtree.engine.nodes import BITS, CUT, FEATURE, MISSING_LEFT, one_leaf
from annealtree.engine.problem import Columns
from annealtree.search.request import Request
from annealtree.search.slopes.likelihood import Likelihood
from annealtree.search.slopes.shapes import numeric_slopes
from annealtree.search.slopes.terms import Split, Term
from annealtree.tables.column import UNSEEN

_N_BINS = 24
_N_SETS = 12  # of a category's levels, of each sort: alone, from the lowest up, from the top down
_PRIOR_ROWS = 10  # that pull a level's mean toward that of all rows, when levels are ranked
# A term that was picked from more offers gains more on noise, so it must gain this much more than a
# straight slope at the root. The unit is what one useless coefficient gains.
LOG, RAMP, DEEP, SPLIT, LEVEL = 0.5, 2.0, 2.0, 4.0, 0.5


class Table(NamedTuple):
    """What all folds of a fit share: each column's value at each code, and its numeric slopes."""

    values: list[np.ndarray]
    slopes: list[list[Slope]]

    @classmethod
    def of(cls, X: np.ndarray, columns: Columns, request: Request) -> "Table":
        """Read the features, and nothing of the outcome."""
        table = cls([], [])
        for j, (codes, n_values) in enumerate(zip(columns.codes, columns.n_values, strict=True)):
            values = np.full(n_values + 1, np.nan)
            values[codes] = X[:, j]
            kind = request.kinds[j] if request.kinds else "number"
            pick = partial(request.pick_threshold, j)
            table.values.append(values)
            table.slopes.append(
                [] if columns.categorical[j] else numeric_slopes(j, X[:, j], kind, pick)
            )
        return table


Offer = tuple[Split | Slope, np.ndarray, float]  # a rule, its value in each bin, and its charge


def _split(columns: Columns, feature: int, cut: int = 0, missing_left: bool = False) -> np.ndarray:
    row = one_leaf(columns)[0]
    row[[FEATURE, CUT, MISSING_LEFT]] = feature, cut, missing_left
    return row


def _bin_starts(codes: np.ndarray, n_values: int, values: np.ndarray | None) -> np.ndarray:
    """Return each bin's first code. Bins are narrow in rows, and in a long tail in values too."""
    below = np.bincount(codes, minlength=n_values + 1)[:-1].cumsum()
    if n_values <= _N_BINS:
        return np.arange(n_values + 1)
    starts = np.searchsorted(below, below[-1] * np.arange(1, _N_BINS) / _N_BINS) + 1
    if values is not None:
        starts = np.append(starts, np.searchsorted(values[:-1], np.linspace(*values[[0, -2]], 8)))
    return np.union1d(starts, [0, n_values])


def _numeric_offers(
    columns: Columns, j: int, starts: np.ndarray, binned: np.ndarray, table: Table
) -> Iterator[Offer]:
    bins, counts = np.arange(len(starts)), np.bincount(binned, minlength=len(starts))
    missing, charge = bins == bins[-1], SPLIT
    for k in bins[1 : None if counts[-1] else -1]:
        yield Split.of(_split(columns, j, starts[k])), bins < k, charge
        if counts[-1] and k < bins[-1]:
            yield Split.of(_split(columns, j, starts[k], True)), (bins < k) | missing, charge
    if j >= len(table.values):  # a pair
        return
    if counts[-1]:
        yield Slope(0, j, "missing", 0.0), missing, 0.0
    means = np.bincount(binned, table.values[j][columns.codes[j]] / counts[binned], len(starts))
    for k, slope in enumerate(table.slopes[j]):
        yield slope, slope.steps(means), LOG if slope.form == "log" else RAMP * (k > 0)


def _level_offers(
    columns: Columns, j: int, values: np.ndarray, likelihood: Likelihood
) -> Iterator[Offer]:
    codes, bins = columns.codes[j], np.arange(len(values))
    point = likelihood.at(np.full(len(codes), likelihood.intercept))
    counts, mass, score = (np.bincount(codes, w, len(values)) for w in (None, *point[:0:-1]))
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
        else:
            # Of a set and the rest, which fit alike, the rarer reads better.
            own = (charge if len(chosen) > 1 else min(charge, RAMP)) + 0.01 * (share > 0.5)
            levels = tuple(values[inside].astype(int).tolist())
            yield Slope(0, j, "levels", 0.0, levels=levels), inside, own


class Menu:
    """The offers for one set of searched rows.

    Attributes
    ----------
    rules : list of Split or Slope
    features, charges : ndarray of shape (n_offers,)
    is_split, is_flag : ndarray of bool
        A flag is a slope that takes two values, as a split does.
    """

    def __init__(
        self, columns: Columns, table: Table, likelihood: Likelihood, features: Sequence[int]
    ) -> None:
        offers: list[Offer] = []
        self._blocks: list[tuple[slice, np.ndarray]] = []
        binned, self.n_bins = [], 0
        for j in features:
            codes, values = columns.codes[j], table.values[j] if j < len(table.values) else None
            if columns.categorical[j]:
                assert values is not None
                own = list(_level_offers(columns, j, values, likelihood))
            else:
                starts = _bin_starts(codes, columns.n_values[j], values)
                codes = np.searchsorted(starts, codes, side="right") - 1
                own = list(_numeric_offers(columns, j, starts, codes, table))
            if own:
                shapes = np.array([shape for _, shape, _ in own], dtype=np.float64)
                self._blocks.append((slice(self.n_bins, self.n_bins + shapes.shape[1]), shapes))
                binned.append(codes + self.n_bins)
                offers += own
                self.n_bins += shapes.shape[1]
        self._binned = np.array(binned, dtype=np.int32).T.copy()
        self._ones = np.ones(self._binned.size)
        self.rules = [rule for rule, _, _ in offers]
        self.features = np.array([rule.feature for rule in self.rules], dtype=np.int64)
        self.charges = np.array([charge for _, _, charge in offers])
        self.is_split = np.array([isinstance(rule, Split) for rule in self.rules], dtype=bool)
        self.is_flag = ~self.is_split & [len(set(shape.tolist())) < 3 for _, shape, _ in offers]
        self._charges = {
            rule.feature if isinstance(rule, Split) else rule: charge for rule, _, charge in offers
        }

    def charge(self, term: Term) -> float:
        """Return what a term must gain beyond a straight slope at the root."""
        if isinstance(term.rule, Split):
            return self._charges.get(term.rule.feature, SPLIT)
        return self._charges[term.rule] + DEEP * bool(term.path)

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
        sums = np.vstack([shapes @ flat[bins] for bins, shapes in self._blocks])
        squares = np.vstack([shapes**2 @ by_bin[bins, :, 0] for bins, shapes in self._blocks])
        return sums.reshape(len(sums), n_nodes, -1), squares
