"""The wording of slopes, which every text, table, figure and page shares."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from annealtree.core.slopes import Slope
from annealtree.explain import words
from annealtree.explain.conditions import Condition
from annealtree.explain.view import TreeView
from annealtree.tables.column import Column, format_number
from annealtree.tables.datetimes import format_duration
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

_DAY = 86_400e9
_YEAR = 365.25 * _DAY
_SHORT = 6  # characters, of a ratio that is easier to multiply by than its inverse is to divide by
_UP, _DOWN = ("above", "after", "doubling"), ("below", "before", "halving")
_COLUMNS = ["node", "feature", "slope", "measure", "step", "centre", "unit", "low", "high"]


class Wording(NamedTuple):
    """A slope in words, such as "odds of yes", "x 1.4", "for each 10 of age above 60", "35 to 85".

    `limits` is empty for a term that a row has or lacks. `size` is the `change` as a number: what
    is added, or the ratio. `way` is -1 if the words count steps downward, as they do where the
    range ends at the centre.
    """

    subject: str
    change: str
    step: str
    limits: str
    size: float
    way: int = 1

    def __str__(self) -> str:
        within = f" (within {self.limits})" * bool(self.limits)
        return f"{self.subject} {self.change} {self.step}{within}"


def typeset(change: str) -> str:
    """Give a change the signs of print, for a figure or a page."""
    return {"-": "\u2212", "x": "\u00d7", "/": "\u00f7"}.get(change[0], change[0]) + change[1:]


def orientation(view: TreeView) -> int:
    """Return -1 if the class that is shown is the first, whose odds a positive offset lowers."""
    return -1 if isinstance(view.summary, ClassSummary) and view.positive == 0 else 1


def subject(view: TreeView) -> str:
    """Name what the slopes change."""
    if isinstance(view.summary, ClassSummary):
        return f"odds of {words.sloped_class(view)}"
    if isinstance(view.summary, SurvivalSummary):
        return "hazard"
    if isinstance(view.summary, RegressionSummary) and view.summary.exposure is not None:
        return "rate"
    return "effect" if view.arms else "prediction"


def _number(value: float) -> str:
    return words.grouped(format_number(value))


def _written(column: Column, value: float) -> str:
    """Write a column's value as a slope's line does."""
    return _number(value) if column.kind == "number" else words.visible(column.format_value(value))


def _change(view: TreeView, change: float, sign: int) -> tuple[str, float]:
    """Write a change, or with a `sign` of -1 its reverse, in numbers that are still round."""
    if view.tree.link == "identity":
        return f"{'-' if sign * change < 0 else '+'} {_number(abs(change))}", sign * change
    # A ratio was rounded either as it stands or as its inverse. The shorter of the two is that one.
    ratio, inverse = (float(f"{change**power:.12g}") for power in (sign, -sign))
    if len(f"{ratio:.12g}") <= max(len(f"{inverse:.12g}"), _SHORT):
        return f"x {_number(ratio)}", ratio
    return f"/ {_number(inverse)}", change**sign


def yes_or_no(column: Column, slope: Slope) -> tuple[Condition, int] | None:
    """Return the values that take a step and its sign, unless steps are counted along a scale."""
    if slope.form == "missing":
        return Condition(column, low=math.inf, unseen=False), 1
    if slope.form == "levels":
        return Condition(column, levels=frozenset(slope.levels), unseen=False, missing=False), 1
    if column.kind in ("boolean", "ordered") and _one_step(slope):
        if slope.centre == slope.low:
            return Condition(column, low=slope.high, missing=False), 1
        return Condition(column, high=slope.high, missing=False), -1
    return None


def _one_step(slope: Slope) -> bool:
    """Say whether a slope's range is a single step, which starts or ends at its centre."""
    single = slope.form == "linear" and slope.high - slope.low == slope.unit == 1
    return single and slope.centre in (slope.low, slope.high)


def _of_two_codes(column: Column, slope: Slope) -> bool:
    return _one_step(slope) and (slope.low, slope.high) == column.two_values


def _unit(column: Column, unit: float) -> str:
    if column.kind in ("date", "duration"):
        if unit % _YEAR == 0:
            return "year" if unit == _YEAR else f"{unit / _YEAR:g} years"
        return "day" if unit == _DAY else format_duration(unit)
    if column.kind == "ordered":
        return "level" if unit == 1 else f"{format_number(unit)} levels"
    return _number(unit)


def worded(view: TreeView, slope: Slope) -> Wording:
    """Put a slope in words. Of two classes, it speaks of the positive one."""
    column, sign, limits = view.schema[slope.feature], orientation(view), ""
    name, way = words.visible(column.name), 1
    if found := yes_or_no(column, slope):
        step, sign = f"if {found[0].words()}", sign * found[1]
    elif _of_two_codes(column, slope):
        code = slope.low + slope.high - slope.centre
        step, sign = f"if {name} = {format_number(code)}", sign * int(code - slope.centre)
    else:
        ends = slope.centre, slope.low, slope.high
        centre, low, high = (_written(column, value) for value in ends)
        unit, limits = _unit(column, slope.unit), f"{low} to {high}"
        way = -1 if slope.centre == slope.high else 1
        side, when, fold = _UP if way > 0 else _DOWN
        step = {
            "date": f"for each {unit} that {name} is {when} {centre}",
            "ordered": f"for each {unit} that {name} is {side} {centre}",
        }.get(column.kind, f"for each {unit} of {name} {side} {centre}")
        if slope.form == "log":
            step = f"for each {fold} of {name} from {centre}"
    change, size = _change(view, slope.change, sign * way)
    return Wording(subject(view), change, step, limits, size, way)


def change_span(view: TreeView, slope: Slope, changes: list[float]) -> str:
    """Write the least and the largest of some other changes, the way that a slope is worded."""
    sizes = sorted(worded(view, slope._replace(change=change)).size for change in changes)
    is_ratio = view.tree.link != "identity"  # a ratio near 1 needs more digits
    ends = (
        float(words.rounded(end, 10 * abs(end - 1)) if is_ratio else f"{end:.3g}")
        for end in sizes[:1] + sizes[-1:]
    )
    return " to ".join(dict.fromkeys(_change(view, end, 1)[0] for end in ends))


def slope_lines(view: TreeView, node: int) -> list[str]:
    """Write the slopes that a node itself carries, one line each."""
    return [str(worded(view, slope)) for slope in view.tree.slopes if slope.node == node]


def slope_notes(view: TreeView) -> list[str]:
    """Say how to work out a prediction from the slopes, if there are any."""
    tree, summary = view.tree, view.summary
    if not tree.slopes:
        return []
    notes = ["Start from the leaf's value, and apply each slope on the way to it."]
    said = [worded(view, slope) for slope in tree.slopes]
    if any(wording.limits for wording in said):
        notes.append(
            "Steps may be fractions, and count in reverse on the other side. A value outside "
            "a slope's range counts as the nearer end, and a missing one takes no step."
        )
    if any(_of_two_codes(view.schema[slope.feature], slope) for slope in tree.slopes):
        notes.append(
            "For a slope on a column of two codes, a number between them takes part of the step, "
            "and any other counts as the nearer."
        )
    if any(_unit(view.schema[s.feature], s.unit).endswith(("year", "years")) for s in tree.slopes):
        notes.append("A year is 365.25 days.")
    if isinstance(summary, ClassSummary):
        cutoff = view.cutoff if view.positive else 1 - view.cutoff
        reason = "".join(f", {rule}" for rule in view.label_rules)
        notes.append(
            f"The chance is odds / (1 + odds), and {words.sloped_class(view)} is "
            f"predicted where it is above {words.rounded(100 * cutoff)}%{reason}."
        )
    if isinstance(summary, SurvivalSummary):
        notes.append(
            "Hazard ratios are to one baseline, fitted with them. Slopes that multiply the hazard "
            "by m turn a predicted risk r into 1 - (1 - r)^m."
        )
    return notes


def slope_table(view: TreeView) -> pd.DataFrame:
    """Return one row a slope. `estimators/explained.py` documents the columns."""
    measure = {"identity": "difference", "log": "ratio", "logit": "odds ratio"}[view.tree.link]
    measure = f"{subject(view)} ratio" if subject(view) in ("hazard", "rate") else measure
    records = []
    for slope in view.tree.slopes:
        column, wording = view.schema[slope.feature], worded(view, slope)
        scale: list[Any] = [np.nan] * 4
        if wording.limits:
            scale = [_typed(column, value) for value in (slope.centre, slope.low, slope.high)]
            unit = np.nan if slope.form == "log" else _typed(column, slope.unit, True)
            scale.insert(1, wording.way * unit)
        name = words.cell(column.name)
        records.append([slope.node, name, wording.size, measure, wording.step, *scale])
    return pd.DataFrame(records, columns=_COLUMNS)


def _typed(column: Column, value: float, span: bool = False) -> Any:
    """Return an encoded value, or with `span` a difference of two, as the column holds it."""
    if column.kind == "duration" or (column.kind == "date" and span):
        return pd.Timedelta(format_duration(value))
    if column.kind == "date":
        return pd.Timestamp(column.format_value(value))
    return words.cell(column.levels[int(value)]) if column.levels and not span else value
