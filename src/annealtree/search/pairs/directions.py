"""Find the pairs that best split one node's rows, with slopes of one or two digits.

Every task is judged here by the weighted squared error of its labels. That only proposes pairs:
the search judges them by the task's own loss.
"""

import math
from collections.abc import Sequence

import numpy as np

from annealtree.core.pairs import Pair

_MAX_LABELS = 3  # principal components of the classes or treatments
_N_REGRESSED, _N_RATIOS, _N_REFINED = 3, 3, 2
_N_ANGLES, _N_ZOOMS = 6, 3
_ROUNDING_COST = 0.01  # the share of a split's gain that a simpler formula may give up
_LEAD = 0.02  # the share by which a candidate's gain must exceed a plain split's
_TIE = 1e-9  # gains this close differ only by rounding
_TINY = 1e-12


class Node:
    """The rows of one node. `values` has one row for each column, with NaN where it is missing."""

    def __init__(
        self, values: np.ndarray, labels: np.ndarray, weight: np.ndarray, min_leaf: int
    ) -> None:
        self.values, self.weight, self.min_leaf = values, weight / weight.sum(), min_leaf
        totals = (labels - self.weight @ labels) * self.weight[:, None]
        sizes, axes = np.linalg.eigh(totals.T @ totals)
        kept = np.flatnonzero(sizes >= 1e-6 * sizes[-1])[-_MAX_LABELS:]
        self.totals = np.ascontiguousarray((totals @ axes[:, kept]).T)
        self.error = float((self.totals**2 / self.weight.clip(_TINY)).sum())

    def stake(self, gain: float) -> float:
        """Return what differences in gain are measured against: it, or the error that it leaves."""
        return max(0.0, min(gain, self.error - gain))

    def gains(self, features: np.ndarray) -> np.ndarray:
        """Return how far the best threshold on each row of `features` lowers the squared error."""
        order = np.argsort(features, axis=1)
        ordered = np.take_along_axis(features, order, axis=1)
        allowed = ordered[:, :-1] < ordered[:, 1:]
        allowed[:, : self.min_leaf - 1] = allowed[:, features.shape[1] - self.min_leaf :] = False
        weight = self.weight[order[:, :-1]].cumsum(axis=1)
        totals = self.totals.take(order[:, :-1], axis=1).cumsum(axis=2)
        gains = _gain(totals, weight)
        if np.isnan(ordered[:, -1]).any():  # missing values may go left instead
            missing = np.isnan(features)
            totals += (self.totals @ missing.T)[:, :, None]
            gains = np.maximum(gains, _gain(totals, weight + (missing @ self.weight)[:, None]))
        return (gains * allowed).max(axis=1)

    def pair_gains(self, pairs: Sequence[Pair]) -> np.ndarray:
        """Return the gain of each pair's best threshold."""
        values = self.values
        return self.gains(np.array([p.combine(values[p.first], values[p.second]) for p in pairs]))

    def standardised(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return rows of values with mean 0 and variance 1, missing ones at 0, and their units."""
        present = ~np.isnan(values)
        values = np.where(present, values, 0.0)
        reach = np.abs(values).max(axis=1, keepdims=True).clip(1e-300)  # keeps the squares finite
        values = values / reach
        mean = (values @ self.weight) / (present @ self.weight).clip(_TINY)
        values = (values - mean[:, None]) * present
        spread = np.sqrt(values**2 @ self.weight).clip(_TINY)
        return values / spread[:, None], spread * reach[:, 0]


def _gain(totals: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return a split's gain from its left side's sums. All rows sum to 0, and weigh 1."""
    return np.einsum("kij,kij->ij", totals, totals) / np.maximum(weight * (1 - weight), _TINY)


class _Sums:
    """The weighted sums of two columns, each named by an angle in their whitened plane.

    Equal steps in that angle change the order of the rows about equally, however the columns are
    scaled or correlated.
    """

    def __init__(self, node: Node) -> None:
        scores, self.units = node.standardised(node.values)
        self.correlation = ((scores * node.weight) @ scores.T).clip(-1 + 1e-9, 1 - 1e-9)
        self.apart = np.sqrt(1 - self.correlation**2)
        self.along = scores @ node.totals.T
        # The labels' covariance with what each second column adds to each first.
        added = self.along[None] - self.correlation[..., None] * self.along[:, None]
        self.across = added / self.apart[..., None]
        self.explained = (self.along**2).sum(axis=1)[:, None] + (self.across**2).sum(axis=2)

    def regressed_angle(self, first: int, second: int) -> float:
        """Return the angle of the sum that best predicts the labels linearly."""
        along, across = self.along[first], self.across[first, second]
        return math.atan2(2 * along @ across, along @ along - across @ across) / 2

    def pair(self, first: int, second: int, angle: float) -> Pair:
        """Return the sum at an angle, in the columns' own units."""
        of_second = math.sin(angle) / float(self.apart[first, second])
        of_first = math.cos(angle) - float(self.correlation[first, second]) * of_second
        units = float(self.units[first]) / float(self.units[second])
        return Pair(first, second, of_second / (of_first or _TINY) * units)


def _largest_above_diagonal(scores: np.ndarray, count: int) -> list[tuple[int, int]]:
    first, second = np.triu_indices(len(scores), 1)
    best = np.argsort(-scores[first, second], kind="stable")[:count]
    return list(zip(first[best].tolist(), second[best].tolist(), strict=True))


def _promising_columns(sums: _Sums, plain: np.ndarray) -> list[tuple[int, int]]:
    """List the two columns that regress best, and partners for the column that splits best."""
    best, runner_up = np.argsort(-plain, kind="stable")[:2].tolist()
    partner = next(int(j) for j in np.argsort(-sums.explained[best], kind="stable") if j != best)
    with_best = [(min(best, other), max(best, other)) for other in (runner_up, partner)]
    return list(dict.fromkeys(_largest_above_diagonal(sums.explained, _N_REGRESSED) + with_best))


def _ratio(first: int, second: int, divisor: np.ndarray) -> Pair:
    """Return a ratio of two positive columns. Either way up, it parts the rows alike."""
    return Pair(first, second) if divisor[second] else Pair(second, first)


def _promising_ratios(node: Node, positive: np.ndarray, divisor: np.ndarray) -> list[Pair]:
    """List the ratios whose logarithms best predict the labels linearly."""
    columns = np.flatnonzero(positive)
    if len(columns) < 2:
        return []
    scores, units = node.standardised(np.log(node.values[columns]))
    logs = scores * units[:, None]
    covariance, along = (logs * node.weight) @ logs.T, logs @ node.totals.T
    variance = np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance
    explained = ((along[:, None] - along[None]) ** 2).sum(axis=2) / variance.clip(_TINY)
    allowed = np.logical_or.outer(divisor[columns], divisor[columns])
    best = _largest_above_diagonal(np.where(allowed, explained, -1.0), _N_RATIOS)
    return [_ratio(int(columns[i]), int(columns[j]), divisor) for i, j in best if allowed[i, j]]


def _roundings(pair: Pair) -> list[list[Pair]]:
    """Return the sums beside this one with a slope of 1, of one digit, and of two digits.

    The columns change places if that makes the slope 1 or more, as in `age + 10 * nodes`.
    """
    first, second, slope = pair
    if slope is None or not 1e-300 < abs(slope) < 1e300:
        return []
    unit = Pair(first, second, math.copysign(1, slope))
    if abs(slope) < 1:
        first, second, slope = second, first, 1 / slope
    roundings = [[unit]]
    for digits in (1, 2):
        power = math.floor(math.log10(abs(slope))) + 1 - digits
        below = math.floor(slope / 10.0**power)
        slopes = [float(f"{whole}e{power}") for whole in (below, below + 1)]
        roundings.append([Pair(first, second, s) if abs(s) > 1 else unit for s in slopes if s])
    return roundings


def _simplest(node: Node, choices: list[list[Pair]]) -> tuple[Pair, float]:
    """Return the best pair of the first list that has one about as good as any, and its gain."""
    pairs = [pair for equally_simple in choices for pair in equally_simple]
    gain = dict(zip(pairs, node.pair_gains(pairs).tolist(), strict=True))
    best = max(gain.values())
    enough = best * (1 - _TIE) - _ROUNDING_COST * node.stake(best)
    leaders = (max(equally_simple, key=gain.__getitem__) for equally_simple in choices)
    return next((pair, gain[pair]) for pair in leaders if gain[pair] >= enough)


def _refine(node: Node, sums: _Sums, first: int, second: int, angle: float, gain: float) -> Pair:
    """Close in on the best angle, from the best of the evenly spaced ones."""
    step = math.pi / _N_ANGLES
    for _ in range(_N_ZOOMS):
        step /= 3
        angles = angle + step * np.array([-2, -1, 1, 2])
        gains = node.pair_gains([sums.pair(first, second, a) for a in angles])
        if gains.max() > gain:
            angle, gain = angles[gains.argmax()], gains.max()
    return sums.pair(first, second, angle)


def best_pairs(node: Node, positive: np.ndarray, divisor: np.ndarray) -> dict[Pair, float]:
    """Return a few pairs that split the node better than any one column, and by how much.

    `positive` says which columns a ratio may use, and `divisor` which it may divide by. Pairs
    number the rows of `node.values`.
    """
    plain, sums = node.gains(node.values), _Sums(node)
    columns = _promising_columns(sums, plain)
    turn = np.arange(_N_ANGLES) * math.pi / _N_ANGLES
    angles = np.array([sums.regressed_angle(*two) + turn for two in columns])
    coarse = [sums.pair(*two, a) for two, row in zip(columns, angles, strict=True) for a in row]
    gains = node.pair_gains(coarse).reshape(angles.shape)
    found = []
    for k in np.argsort(-gains.max(axis=1), kind="stable")[:_N_REFINED]:
        (first, second), best = columns[k], gains[k].argmax()
        choices = _roundings(_refine(node, sums, first, second, angles[k, best], gains[k, best]))
        if positive[first] and positive[second] and (divisor[first] or divisor[second]):
            choices.insert(1, [_ratio(first, second, divisor)])
        if choices:
            found.append(_simplest(node, choices))
    if ratios := _promising_ratios(node, positive, divisor):
        ratio, gain = _simplest(node, [ratios])
        if all(gain > other * (1 + _TIE) for _, other in found):
            found.append((ratio, gain))
    rival = float(plain.max())
    needed = rival * (1 + _TIE) + _LEAD * node.stake(rival) + _TINY
    return {pair: gain - rival for pair, gain in found if gain > needed}
