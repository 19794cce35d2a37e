"""The candidate rules of a table: conjunctions of simple clauses, as bitsets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from annealtree.core.rule_list import Clause, Rule
from annealtree.search.rule_lists.tally import BitLayout, tally_pairs
from annealtree.search.rule_lists.triage import columns_by_promise
from annealtree.search.run import Run
from annealtree.tables.column import UNSEEN

_MAX_PADDED_GROUPS = 256
_TRIED_REGARDLESS = 500
_CHUNK = 1 << 16  # floats of one batch of tallies


class Mining(NamedTuple):
    """Which conjunctions are candidates. `OptimalRuleList` documents the fields."""

    max_conditions: int
    max_thresholds: int
    min_support: float
    max_candidates: int
    pick_threshold: Callable[[int, float, float], float]


@dataclass(frozen=True, eq=False)
class Candidates:
    """Rules, and the rows that each catches. `everything` is the one bitset of all rows."""

    rules: list[Rule]
    bits: np.ndarray
    layout: BitLayout
    everything: np.ndarray
    n_classes: int
    complete: bool = True  # false if the time ran out before every conjunction was scored
    n_unread: int = 0  # the columns for which there was no time

    def tally(self, first: np.ndarray, second: np.ndarray, halt: np.ndarray | None) -> np.ndarray:
        """Return the weight per class of each pair's intersection; after a halt, partly zeros."""
        out = np.zeros((len(first), len(second), self.n_classes))
        tally_pairs(self.layout, first, second, out, np.zeros(1, int) if halt is None else halt)
        return out


def _clauses(
    values: np.ndarray, feature: int, categorical: bool, weight: np.ndarray, mining: Mining
) -> tuple[list[Clause], np.ndarray]:
    """Return a column's clauses, and codes that are equal for rows that no clause separates."""
    missing = np.isnan(values)
    distinct, rank = np.unique(values[~missing], return_inverse=True)
    shares, gaps = np.bincount(rank, weight[~missing]), bool(missing.any())
    clauses = [Clause(feature, "<", -np.inf, True), Clause(feature, ">=", -np.inf)] * gaps
    codes = np.full(len(values), -1, dtype=np.int32)
    if categorical:
        common = np.argsort(-shares, kind="stable")[: mining.max_candidates]
        named = distinct[common] != UNSEEN  # rare levels meet only "!=", as unseen ones do
        common = np.sort(common[named & (shares[common] >= mining.min_support - 1e-12)])
        for sign in ("=", "!="):
            with_gaps = gaps and sign == "!="
            clauses += [Clause(feature, sign, float(v), with_gaps) for v in distinct[common]]
        codes[~missing] = np.where(np.isin(rank, common), rank, -2)
        return clauses, codes
    cuts = np.arange(1, len(distinct))
    if len(cuts) > mining.max_thresholds:
        # Each threshold halves the heaviest run of values, so that one common value wastes none.
        below, ends = np.append(0, shares.cumsum()), [0, len(distinct)]
        for _ in range(mining.max_thresholds):
            at = int(np.argmax(np.where(np.diff(ends) > 1, np.diff(below[ends]), -1)))
            low, high = ends[at], ends[at + 1]
            distance = np.abs(below[low + 1 : high] - (below[low] + below[high]) / 2)
            ends.insert(at + 1, low + 1 + int(distance.round(12).argmin()))
        cuts = np.array(ends[1:-1])
    thresholds = [mining.pick_threshold(feature, distinct[cut - 1], distinct[cut]) for cut in cuts]
    for with_gaps in (False, True)[: 1 + gaps]:
        clauses += [
            Clause(feature, s, float(t), with_gaps) for t in thresholds for s in ("<", ">=")
        ]
    codes[~missing] = np.searchsorted(cuts, rank, side="right")
    return clauses, codes


def _ranks(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of a whole number and a value, in rising order."""
    distinct, rank = np.unique(second, return_inverse=True)
    return np.unique(first * len(distinct) + rank, return_inverse=True)[1]


def _lay_out(
    atom: np.ndarray, label: np.ndarray, n_classes: int, weight: np.ndarray
) -> tuple[BitLayout, np.ndarray]:
    """Return the layout of the bitsets, and a row that each bit stands for (-1 for padding)."""
    totals = np.bincount(atom * n_classes + label, weight, (atom.max() + 1) * n_classes)
    forced = totals.reshape(-1, n_classes).argmax(axis=1)[atom] != label
    _, first, counts = np.unique(
        _ranks(atom * n_classes + label, weight), return_index=True, return_counts=True
    )
    # Equal rows become one bit for each binary digit of their number.
    which, digit = np.nonzero(counts[:, None] >> np.arange(int(counts.max()).bit_length()) & 1)
    rows, weights = first[which], weight[first[which]] * 2.0**digit
    kind = 2 * label[rows] + forced[rows]
    group = _ranks(kind, weights)
    order = np.argsort(group, kind="stable")
    if group.max() >= _MAX_PADDED_GROUPS:
        group = np.unique(kind, return_inverse=True)[1]
    sizes = np.bincount(group)
    padding = -sizes % 64
    position = np.arange(len(rows)) + (padding.cumsum() - padding)[group[order]]
    row_of = np.full(len(rows) + padding.sum(), -1)
    by_bit: np.ndarray = np.zeros(len(row_of))
    row_of[position], by_bit[position] = rows[order], weights[order]
    by_bit, leaders = by_bit.reshape(-1, 64), row_of[::64]
    shared = np.where(by_bit.max(axis=1) == by_bit[:, 0], by_bit[:, 0], 0.0)
    return BitLayout(label[leaders].astype(np.int64), forced[leaders], shared, by_bit), row_of


def _pack(bits: np.ndarray) -> np.ndarray:
    return np.packbits(bits, bitorder="little").view("<u8").astype(np.uint64)


def _gain(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return the fall in Gini impurity from splitting a part off some rows."""

    def purity(sums: np.ndarray) -> np.ndarray:
        return (sums**2).sum(axis=-1) / np.maximum(sums.sum(axis=-1), 1e-12)

    return (purity(part) + purity(whole - part) - purity(whole)).round(13)


def _by_gain(gain: np.ndarray, batch: int) -> Iterator[int]:
    """Yield the places of the gains of 0 or more, best first. Only those asked for are sorted."""
    above = np.inf
    while above > 0:
        least = max(np.partition(gain, -batch)[-batch], 0.0) if batch < len(gain) else 0.0
        places = np.flatnonzero((gain >= least) & (gain < above))
        yield from places[np.argsort(-gain[places], kind="stable")]
        above, batch = least, 8 * batch


def _read_columns(
    X: np.ndarray,
    rows: np.ndarray,
    categorical: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    mining: Mining,
    run: Run,
) -> tuple[dict[int, list[Clause]], np.ndarray]:
    """Return the clauses of each column that there is time for, and number the rows they equate."""
    order = columns_by_promise(X, rows, label, weight, run) if run.timed else np.arange(X.shape[1])
    # Turning the clauses into bitsets takes time too, and conjunctions come after that.
    reserve = run.remaining / 2
    clauses, atom, n_atoms = {}, np.zeros(len(rows), dtype=np.int64), 1
    for feature in order.tolist():
        if run.halt[0] and run.remaining > 0:  # not the time limit, but the user
            raise KeyboardInterrupt
        values = X[:, feature][rows].astype(np.float64, copy=False)
        clauses[feature], codes = _clauses(values, feature, categorical[feature], weight, mining)
        if n_atoms * (n_codes := int(codes.max()) + 3) >= 2**62:
            distinct, atom = np.unique(atom, return_inverse=True)
            n_atoms = len(distinct)
        atom, n_atoms = atom * n_codes + codes + 2, n_atoms * n_codes
        if run.remaining < reserve:
            break
    return dict(sorted(clauses.items())), np.unique(atom, return_inverse=True)[1]


def mine(
    X: np.ndarray,
    rows: np.ndarray,
    categorical: np.ndarray,
    label: np.ndarray,
    n_classes: int,
    weight: np.ndarray,
    mining: Mining,
    run: Run,
) -> Candidates:
    """Mine conjunctions, shortest first. Of rules that catch the same rows, keep the shortest.

    If there are too many, keep those that improve most on both their last clause and the rest. This
    passes over the many near copies of one strong clause. `label` and `weight` are those of `rows`.
    """
    weight = weight / weight.sum()
    by_column, atom = _read_columns(X, rows, categorical, label, weight, mining, run)
    layout, row_of = _lay_out(atom, label, n_classes, weight)
    everything, clauses = _pack(row_of >= 0)[None], [c for own in by_column.values() for c in own]
    single, at, source = np.zeros((len(clauses), everything.size), dtype=np.uint64), 0, rows[row_of]
    for feature, own in by_column.items():
        values = X[:, feature][source]
        for clause in own:
            single[at], at = _pack(clause.holds_for(values)), at + 1
    single &= everything
    table = Candidates([], everything, layout, everything, n_classes)
    parents: list[Rule] = [()]
    parent_bits = everything
    seen, found, cut_short = {everything.tobytes()}, [], False
    for level in range(mining.max_conditions):
        # Single clauses are mined whatever the time, so that a list can always be returned.
        halt = run.halt if level else None
        if not parents or not clauses or (level and run.stopped):
            break
        alone = table.tally(everything, single, None)
        step, gains = max(_CHUNK // (len(single) * n_classes), 1), []
        for start in range(0, len(parents), step):
            chunk = parent_bits[start : start + step]
            both = table.tally(chunk, single, halt)
            gain = _gain(both, table.tally(chunk, everything, halt))
            gain = np.minimum(gain, _gain(both, alone)) if level else gain
            common = both.sum(axis=-1) >= max(mining.min_support - 1e-12, 1e-300)
            gains.append(np.where(common, np.maximum(gain, 0), -1).ravel())
            if run.stopped:
                break
        gain, rules, rule_bits = np.concatenate(gains), [], []
        # Past the deadline, the best few are still worth their small cost.
        for n_tried, pair in enumerate(_by_gain(gain, 4 * mining.max_candidates)):
            if n_tried >= _TRIED_REGARDLESS and run.stopped:
                cut_short = True
                break
            parent, at = divmod(int(pair), len(clauses))
            bits = parent_bits[parent] & single[at]
            if bits.tobytes() not in seen:
                seen.add(bits.tobytes())
                rules.append(tuple(sorted((*parents[parent], clauses[at]))))
                rule_bits.append(bits)
                found.append((level > 0, -gain[pair], rules[-1], bits))
            if len(rules) == mining.max_candidates:
                break
        parents, parent_bits = rules, np.array(rule_bits, dtype=np.uint64)
        if level == 0:
            clauses, single = [rule[0] for rule in rules], parent_bits
    # Single clauses come first, but take at most half of the room that conjunctions could use.
    found.sort(key=lambda entry: entry[:2])
    n_single = sum(not entry[0] for entry in found)
    room = max(mining.max_candidates - (len(found) - n_single), -(-mining.max_candidates // 2))
    found = (found[: min(n_single, room)] + found[n_single:])[: mining.max_candidates]
    kept = np.array([entry[3] for entry in found], dtype=np.uint64).reshape(-1, everything.size)
    n_unread = X.shape[1] - len(by_column)
    complete = (mining.max_conditions == 1 or not run.stopped) and not (cut_short or n_unread)
    rules = [entry[2] for entry in found]
    return Candidates(rules, kept, layout, everything, n_classes, complete, n_unread)
