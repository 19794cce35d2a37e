"""The condition that a branch, or a whole path, puts on one column, and its wording."""

import math
import re
from dataclasses import dataclass, replace
from itertools import accumulate

from annealtree.explain.view import TreeView
from annealtree.explain.words import visible
from annealtree.tables.column import Column

_NEEDS_QUOTES = re.compile(r"[,{}]|^\s|\s$|^$|\b(missing|unseen|or|and)\b")
# A level such as "<=20", "21-40", "65+" or "(20, 40]", which reads badly after a sign.
_BAND = re.compile(r"[<>=≤≥]|\d\s*([-+,\u2013]|to\b)|(?i:\b(under|over)\s+\d)")
_SHORT_LIST = 12
TWO_VALUES_RULE = (
    "In a column of two codes, another number counts as the lower, "
    "or as the higher if it is above both."
)


@dataclass(frozen=True)
class Condition:
    """A set of values of one column.

    Attributes
    ----------
    column : Column
    low, high : float
        For a column that splits at thresholds, the values with `low <= value < high`.
    levels : frozenset of int
        For a category, the levels in the set; with `unseen`, the only ones not in it.
    unseen, missing : bool
        Whether the set holds levels that training never saw, and the missing value.
    saw_missing : bool
        Whether a training row came this way with its value missing.
    """

    column: Column
    low: float = -math.inf
    high: float = math.inf
    levels: frozenset[int] = frozenset()
    unseen: bool = True
    missing: bool = True
    saw_missing: bool = True

    def __and__(self, other: "Condition") -> "Condition":
        if self.unseen == other.unseen:
            levels = self.levels | other.levels if self.unseen else self.levels & other.levels
        else:
            levels = other.levels - self.levels if self.unseen else self.levels - other.levels
        return Condition(
            self.column,
            max(self.low, other.low),
            min(self.high, other.high),
            levels,
            self.unseen and other.unseen,
            self.missing and other.missing,
            self.saw_missing and other.saw_missing,
        )

    @property
    def name(self) -> str:
        """The column's name, on one line."""
        return visible(self.column.name)

    @property
    def only_missing(self) -> bool:
        """Whether no value that is present belongs."""
        return self.low >= self.high or not (self.levels or self.unseen)

    @property
    def any_present(self) -> bool:
        """Whether every value that is present belongs."""
        return self.low == -math.inf and self.high == math.inf and self.unseen and not self.levels

    def listing(self) -> tuple[list[str], bool]:
        """Return a category's levels as words, and whether they are the ones left out."""
        numbers, n_levels = sorted(self.levels), len(self.column.levels)
        inverted = self.unseen
        short = 0 < n_levels - len(numbers) <= max(len(numbers), _SHORT_LIST)
        if inverted and short and not self.column.rare_share:  # a list would leave those out
            numbers, inverted = sorted(set(range(n_levels)) - self.levels), False
        return [self._level(number) for number in numbers], inverted

    @property
    def one_of_two(self) -> bool:
        """Whether it picks one of the only two numbers that the column held in training."""
        ends = [end for end in (self.low, self.high) if math.isfinite(end)]
        return len(ends) == 1 and tuple(ends) == self.column.two_values[1:]

    def comparisons(self, exact: bool = False) -> list[tuple[str, str]]:
        """Return the operators and values that bound a column that splits at thresholds."""
        column = self.column
        if self.one_of_two and not exact:
            return [("=", column.format_value(column.two_values[math.isfinite(self.low)]))]
        if column.kind not in ("ordered", "boolean"):
            ends = ((">=", self.low), ("<", self.high))
            return [(sign, column.format_threshold(t)) for sign, t in ends if math.isfinite(t)]
        top = len(column.levels) - 1 if column.kind == "ordered" else 1
        first = math.ceil(max(self.low, 0))
        last = math.ceil(min(self.high, top + 1)) - 1
        if first == last:
            return [("is" if _banded(column) else "=", self._level(first))]
        if _banded(column):
            *others, final = map(self._level, range(first, last + 1))
            if len(others) > 3:
                return [("is", f"from {others[0]} to {final}")]
            return [("is", f"{', '.join(others)} or {final}")]
        lower = [(">=", self._level(first))] if math.isfinite(self.low) else []
        return lower + ([("<=", self._level(last))] if math.isfinite(self.high) else [])

    def words(self, exact: bool = True, bracket: bool = False) -> str:
        """Write the condition. Unless `exact`, leave out the cases that training never met."""
        if self.only_missing:
            return f"{self.name} is missing"
        if self.any_present:
            return f"{self.name} is not missing"
        also, choice = [], False
        if self.column.kind == "category":
            levels, inverted = self.listing()
            text = f"{self.name} {'not in' if inverted else 'in'} {{{', '.join(levels)}}}"
            also += ["unseen"] * (exact and self.unseen and not inverted)
        else:
            *lower, (sign, value) = self.comparisons(exact)
            text = "".join(f"{low} <= " for _, low in lower) + f"{self.name} {sign} {value}"
            choice = sign == "is" and " or " in value
        also += ["missing"] * (self.missing and (exact or self.saw_missing))
        text = " or ".join([text, *also])
        return f"({text})" if (also or choice) and bracket else text

    def label(self, most_characters: int | None = None) -> str:
        """Write the condition without its column, for a branch of a drawn tree."""
        if self.only_missing or self.any_present:
            return "missing" if self.only_missing else "not missing"
        if self.column.kind == "category":
            levels, inverted = self.listing()
            text = _shortened(levels, most_characters)
            if inverted:
                return "missing, or " * (self.missing and self.saw_missing) + "all but " + text
        else:
            signs = {"=": "", "is": "", "<": "< ", "<=": "≤ ", ">=": "≥ "}
            text = ", ".join(signs[sign] + value for sign, value in self.comparisons())
        return text + " or missing" * (self.missing and self.saw_missing)

    def _level(self, number: int) -> str:
        text = visible(self.column.format_value(number))
        return f'"{text}"' if _NEEDS_QUOTES.search(text) else text


def _banded(column: Column) -> bool:
    """Say whether a column's ordered levels are bands of numbers, which a condition then names."""
    return column.kind == "ordered" and any(_BAND.search(str(level)) for level in column.levels)


def _shortened(levels: list[str], most_characters: int | None) -> str:
    lengths = accumulate(len(level) + 2 for level in levels)
    shown = max(1, sum(length <= (most_characters or math.inf) for length in lengths))
    more = f" and {len(levels) - shown:,} more" if shown < len(levels) else ""
    return ", ".join(levels[:shown]) + more


def side_of(view: TreeView, node: int, left: bool) -> Condition:
    """Return the values that one split sends to one side, whatever the splits above it."""
    tree, column = view.tree, view.column(node)
    missing = bool(tree.missing_left[node]) == left
    side = Condition(column, missing=missing, saw_missing=bool(tree.saw_missing[node]))
    threshold = float(tree.threshold[node])
    if math.isnan(threshold):
        return replace(side, levels=frozenset(tree.levels[node]), unseen=not left)
    return replace(side, high=threshold) if left else replace(side, low=threshold)


def trace(view: TreeView) -> tuple[dict[int, Condition], dict[int, dict[int, Condition]]]:
    """Return the branch into each node but the root, and each node's whole path by feature.

    A branch names no level, and no missing value, that an earlier split sent elsewhere.
    """
    tree = view.tree
    branches: dict[int, Condition] = {}
    paths: dict[int, dict[int, Condition]] = {0: {}}
    for node in tree.splits.tolist():
        feature = int(tree.feature[node])
        column = view.column(node)
        for child in (node + 1, int(tree.right[node])):
            side = side_of(view, node, left=child == node + 1)
            joint = paths[node].get(feature, Condition(column)) & side
            paths[child] = paths[node] | {feature: joint}
            named = _banded(column)
            branches[child] = joint if named else replace(joint, low=side.low, high=side.high)
    return branches, paths


def unseen_rules(view: TreeView, second_branch: str) -> list[str]:
    """Say where the tree sends a level or a code that training never saw, if it tests any."""
    columns = [view.column(node) for node in view.tree.splits]
    columns += [c for s in view.tree.slopes if (c := view.schema[s.feature]).kind == "ordered"]
    kinds, rare = {c.kind for c in columns}, {c.kind for c in columns if c.rare_share}
    level = "A level rare or" if "category" in rare else "A level"
    ordered = "A rare or" if "ordered" in rare else "An"
    rules = {
        "category": f"{level} unseen in training takes the {second_branch} branch.",
        "ordered": f"{ordered} unseen level of an ordered category counts as missing.",
    }
    coded = any(side_of(view, node, left=True).one_of_two for node in view.tree.splits)
    return [rule for kind, rule in rules.items() if kind in kinds] + [TWO_VALUES_RULE] * coded
