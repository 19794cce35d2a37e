"""What a fitted model decides, in the terms that SQL, Python and the HTML page all share.

Each of those exports only translates a `Test`. So thresholds, missing values, unseen levels and
the order of categories are settled here, once.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.pairs import Pair
from annealtree.core.slopes import Slope
from annealtree.explain.conditions import Condition, side_of
from annealtree.explain.slopes import yes_or_no
from annealtree.explain.view import TreeView
from annealtree.tables.column import Column, Level, format_number, listed
from annealtree.tables.datetimes import round_time
from annealtree.tables.schema import Schema
from annealtree.tables.type_inference import number_codes

_OPPOSITES = {"<": ">=", "in": "not in", "always": "never"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


@dataclass(frozen=True)
class Test:
    """A question about one value of a row, whose answer is always yes or no.

    Attributes
    ----------
    subject : int or Pair
        A column's position, or a formula of two columns.
    sign : {"<", ">=", "in", "not in", "always", "never"}
        When a value that is present passes.
    value : float, datetime, timedelta, tuple of levels, or None
        What it is compared with. A boolean has the levels False and True.
    missing : bool
        Whether a missing value passes.
    """

    subject: int | Pair
    sign: str
    value: Any
    missing: bool

    @classmethod
    def of(cls, subject: int | Pair, condition: Condition) -> "Test":
        """Restate one side of a split, or one clause of a rule."""
        column, missing = condition.column, condition.missing
        if column.kind in ("ordered", "boolean"):
            # A level outside the order goes with the missing ones, so list the other side.
            levels = tuple(
                level
                for number, level in enumerate(levels_of(column))
                if (condition.low <= number < condition.high) != missing
            )
            sign = ("not in" if missing else "in") if levels else "always" if missing else "never"
            return cls(subject, sign, levels or None, missing)
        if condition.only_missing or condition.any_present:
            return cls(subject, "never" if condition.only_missing else "always", None, missing)
        if column.kind == "category":
            levels = tuple(column.levels[number] for number in sorted(condition.levels))
            return cls(subject, "not in" if condition.unseen else "in", levels, missing)
        below = math.isfinite(condition.high)
        threshold = _threshold(column, condition.high if below else condition.low)
        return cls(subject, "<" if below else ">=", threshold, missing)

    def __invert__(self) -> "Test":
        return replace(self, sign=_OPPOSITES[self.sign], missing=not self.missing)

    @property
    def columns(self) -> tuple[int, ...]:
        """The one or two columns that it reads."""
        return self.subject[:2] if isinstance(self.subject, Pair) else (self.subject,)


def levels_of(column: Column) -> tuple[Level, ...]:
    """Return the values of a category or a boolean; other columns have none."""
    return (False, True) if column.kind == "boolean" else column.levels


def _threshold(column: Column, threshold: float) -> float | datetime | timedelta:
    if column.kind not in ("date", "duration"):
        return threshold
    microseconds, finer = divmod(round_time(threshold), 1000)
    said = f"Column {column.name!r} is split at {column.format_threshold(threshold)}"
    if finer:
        raise ValueError(
            f"{said}, but exported times are exact to a microsecond. Round the column with "
            ".dt.round('us'), and fit again."
        )
    try:
        span = timedelta(microseconds=microseconds)
        epoch = datetime(1970, 1, 1, tzinfo=UTC if column.utc else None)
        return epoch + span if column.kind == "date" else span
    except OverflowError:
        raise ValueError(
            f"{said}, but exported times lie in the years 1 to 9999. Make the column a number, "
            "and fit again."
        ) from None


def split_tests(view: TreeView) -> dict[int, Test]:
    """Return, for each split, the test that sends a row to its first child."""
    return {
        node: Test.of(view.tree.tested(node, len(view.schema)), side_of(view, node, left=True))
        for node in view.tree.splits.tolist()
    }


class Cases(NamedTuple):
    """A row takes the first case whose tests it all passes, or else reaches the leaf `otherwise`.

    A case leads to more cases. With none, this is just a leaf.
    """

    cases: tuple[tuple[tuple[Test, ...], "Cases"], ...]
    otherwise: int

    def tests(self) -> Iterator[Test]:
        """Yield every test, at any depth."""
        for tests, then in self.cases:
            yield from tests
            yield from then.tests()


def tree_cases(view: TreeView) -> Cases:
    """Restate a tree.

    The smaller side of a split is nested, and the larger goes on with the same list. So the
    nesting grows with the logarithm of the leaves. SQLite's parser fails at about 20 levels.
    """
    tree, tests = view.tree, split_tests(view)
    n_leaves = tree.accumulate((tree.feature < 0).astype(int))

    def below(node: int) -> Cases:
        cases = []
        while node in tests:
            test, nested, node = tests[node], node + 1, int(tree.right[node])
            if n_leaves[nested] > n_leaves[node]:
                test, nested, node = ~test, node, nested
            cases.append(((test,), below(nested)))
        return Cases(tuple(cases), node)

    return below(0)


class Term(NamedTuple):
    """What a slope adds, on the scale of the link, for a row that reaches one of `leaves`.

    A row gets the amount of the one test in `amounts` that it passes, or else 0. For a `trend`, the
    test asks whether the value is present, and the amount is for each step. The trend counts times
    in seconds, and dates from 1970.
    """

    feature: int
    leaves: frozenset[int]
    amounts: tuple[tuple[Test, float], ...]
    trend: Slope | None


def tree_terms(view: TreeView, sign: int = 1) -> tuple[Term, ...]:
    """Restate a tree's slopes, in their order. With a `sign` of -1 they are for the first class."""
    tree, terms = view.tree, []
    for slope in tree.slopes:
        feature, column, trend = slope.feature, view.schema[slope.feature], None
        if found := yes_or_no(column, slope):
            steps = [(Test.of(feature, found[0]), float(found[1]))]
        elif column.kind == "ordered":
            taken = slope.steps(np.arange(len(column.levels), dtype=float))
            alike = {n: tuple(compress(column.levels, taken == n)) for n in taken.tolist() if n}
            steps = [(Test(feature, "in", levels, False), n) for n, levels in alike.items()]
        else:
            per = 1.0 if column.kind == "number" else 1e9
            scale = {name: getattr(slope, name) / per for name in ("centre", "unit", "low", "high")}
            steps, trend = [(Test(feature, "always", None, False), 1.0)], slope._replace(**scale)
        amounts = tuple((test, sign * slope.coefficient(tree.link) * n) for test, n in steps)
        leaves = tree.leaves[tree.beneath(slope.node, tree.leaves)]
        terms += [Term(feature, frozenset(leaves.tolist()), amounts, trend)] * bool(amounts)
    return tuple(terms)


def columns_read(schema: Schema, tests: list[Test]) -> dict[int, Column]:
    """Return the columns that some tests read, by position.

    A category that is tested only for being missing loses its levels, which may be patient ids.
    """
    compared = {test.subject for test in tests if test.value is not None}
    return {
        j: schema[j] if j in compared else replace(schema[j], levels=())
        for j in sorted({j for test in tests for j in test.columns})
    }


def _codes_left(column: Column) -> list[str]:
    if column.kind != "number":
        return list(column.spelling.missing)
    numbers = number_codes(column.spelling.missing)  # A word among them gives NULL or an error.
    return [format_number(code) for code in numbers if code not in column.codes]


class Program(NamedTuple):
    """A model to write as code: its columns, its cases, and each leaf's result.

    With slopes, a leaf's result is a number to which the `terms` are added, and `finish` turns that
    sum s into the answer. It is "sum" (s), "ratio" (exp(s)), "chance" (1 / (1 + exp(-s))), "risk"
    (1 - exp(-exp(s))), or two labels, of which the second is for s > 0.
    """

    schema: Schema
    cases: Cases
    results: Mapping[int, Level]
    meaning: str
    remark: str = ""  # a sentence that whoever uses the code must see
    terms: tuple[Term, ...] = ()
    finish: str | tuple[Level, ...] = "sum"

    def tests(self) -> list[Test]:
        """Return every test, those of the terms too."""
        return [*self.cases.tests(), *(test for term in self.terms for test, _ in term.amounts)]

    def warn_of_codes(self) -> None:
        """Name the codes for "missing" that exported code takes at face value."""
        columns = columns_read(self.schema, self.tests()).values()
        left = {column.name: _codes_left(column) for column in columns}
        if coded := [name for name in left if left[name]]:
            codes = dict.fromkeys(code for name in coded for code in left[name])
            warn(
                f"In the training file, {listed(list(codes))} meant missing in "
                f"{listed(coded)}. The export takes such a code for a "
                "real value, so turn it into NULL or None first.",
            )
