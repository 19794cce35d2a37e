"""A forest plot as journals print it: a table with its intervals drawn in one column.

The Axes holds only the intervals. The columns of text hang on its sides, at distances in points.
"""

import re
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    Locator,
    LogLocator,
    MaxNLocator,
    NullLocator,
)

from annealtree.core.checks import check_amount
from annealtree.explain.figures.drawing import GREY, INK, font, text_width
from annealtree.explain.words import arm_name, visible
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE
from annealtree.rewards.evaluation.effect_words import effect_writer

_SIZE, _NOTE_SIZE = 8.0, 7.0
_LINE, _GAP, _MARGIN = 10.0, 9.0, 4.0  # in points
_NARROWEST_PANE, _NARROWEST_NAMES = 85.0, 65.0
_SLACK = 0.95  # on a screen, a long line of small text is wider than its measure
# The multiples of a power of ten that a log axis may mark, from the most to the fewest.
_LOG_TICKS = (1, 1.2, 1.5, 2, 3, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3)
_SCALES = {"difference": ["effect", "low", "high"], "ratio": ["ratio", "ratio_low", "ratio_high"]}


class _Column(NamedTuple):
    """A heading and a cell for each row, each as its lines."""

    heading: list[str]
    cells: list[list[str]]

    @property
    def width(self) -> float:
        bold = [text_width(line, _SIZE, True) for line in (*self.heading, *self.cells[0])]
        return max(*bold, *(text_width(line, _SIZE) for cell in self.cells for line in cell))


def _wrapped(text: str, room: float, size: float = _SIZE) -> list[str]:
    """Break a text into lines that fit in so many points."""
    for characters in range(int(len(text) * room / (text_width(text, size) or 1)) + 8, 3, -1):
        lines = textwrap.wrap(text, characters, break_on_hyphens=False) or [""]
        if max(text_width(line, size) for line in lines) <= room:
            return lines
    return [text]


def _typeset(rule: Any) -> str:
    """Write a rule as a journal would."""
    text = re.sub(r" in \{([^,{}]+)\}", r" = \1", visible(rule))
    return text.replace(" >= ", " ≥ ").replace(" <= ", " ≤ ")


def _rule_lines(rule: str, room: float) -> list[str]:
    """Break a rule between its conditions, and within one only if it is too long."""
    first, *others = rule.split(" and ")
    lines = [first]
    for condition in others:
        if text_width(joined := f"{lines[-1]} and {condition}", _SIZE) <= room:
            lines[-1] = joined
        else:
            lines.append(f"and {condition}")
    return [part for line in lines for part in _wrapped(line, room)]


def _arm_column(table: pd.DataFrame, side: str, name: str) -> _Column:
    cells, unit = [f"{n:,}" for n in table[f"rows_{side}"]], "rows"
    if f"events_{side}" in table:
        cells = [f"{k:,}/{n}" for k, n in zip(table[f"events_{side}"], cells, strict=True)]
        unit = "events/rows"
    return _Column([*_wrapped(name, 70), unit], [[cell] for cell in cells])


def _figures(estimates: np.ndarray, write: Callable[[float], str], name: str) -> _Column:
    cells = [
        "not known" if np.isnan(middle) else f"{write(middle)} ({write(low)} to {write(high)})"
        for middle, low, high in estimates
    ]
    minus = "\N{MINUS SIGN}"
    return _Column([name, "(95% interval)"], [[cell.replace("-", minus)] for cell in cells])


def _write(
    ax: Axes, lines: list[str], place: tuple[float, float], dx: float, dy: float = 0, **style: Any
) -> None:
    """Hang some lines at a share of the Axes' width and a height in its data, moved by points."""
    text = "\n".join(lines)
    face = font(text, style.pop("size", _SIZE), style.pop("bold", False))
    style = {"va": "center", "color": INK, "fontproperties": face, "parse_math": False, **style}
    where = ax.get_yaxis_transform()
    ax.annotate(text, place, (dx, dy), where, "offset points", annotation_clip=False, **style)


def _draw_intervals(
    ax: Axes, estimates: np.ndarray, sizes: np.ndarray, middles: np.ndarray, overall: bool
) -> None:
    if overall and not np.isnan(estimates[0, 0]):
        (middle, low, high), y = estimates[0], middles[0]
        ax.fill([low, middle, high, middle], [y, y - 4.5, y, y + 4.5], color=INK, linewidth=0)
        if len(estimates) > 1:
            ax.axvline(middle, color=GREY, linewidth=0.6, linestyle=(0, (3, 3)), zorder=0)
    rows = slice(int(overall), None)
    ax.hlines(middles[rows], estimates[rows, 1], estimates[rows, 2], INK, linewidth=0.9)
    areas = 8 + 40 * sizes[rows] / sizes[rows].max(initial=1)
    ax.scatter(estimates[rows, 0], middles[rows], areas, INK, marker="s", linewidths=0, zorder=3)


def _log_ticks(low: float, high: float) -> Locator:
    """Return the fullest round ticks of which at most five fall in a range."""
    for multiples in _LOG_TICKS:
        ticks = np.outer(10.0 ** np.arange(-3, 4), multiples)
        if len(inside := ticks[(low <= ticks) & (ticks <= high)]) <= 5:
            return FixedLocator(inside.tolist())
    return LogLocator(numticks=5)


def _draw_axis(ax: Axes, ratio: bool, factor: int) -> float:
    """Return where no effect lies, as a share of the width."""
    ax.axvline(float(ratio), color=INK, linewidth=0.6, zorder=0)
    if ratio:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    # The side without intervals keeps a fifth of the width, to show which side that is.
    low, high = np.log(ax.get_xlim()) if ratio else ax.get_xlim()
    ends = np.array([min(low, -high / 4), max(high, -low / 4)])
    ax.set_xlim(*np.exp(ends) if ratio else ends)
    ax.xaxis.set_major_locator(
        _log_ticks(*np.exp(ends)) if ratio else MaxNLocator(5, steps=[1, 2, 5])
    )
    label = FuncFormatter(lambda x, _: f"{factor * x:z.6g}".replace("-", "\N{MINUS SIGN}"))
    ax.xaxis.set_major_formatter(label)
    ax.tick_params(labelsize=_SIZE, width=0.6, length=3)
    ax.set_yticks([])
    ax.spines[["top", "left", "right"]].set_visible(False)
    ax.spines["bottom"].set_linewidth(0.6)
    return float(-ends[0] / np.ptp(ends))


def _check(table: pd.DataFrame, scale: Any, better: Any, width: Any) -> None:
    check_amount("width", width, positive=True)
    if scale not in tuple(_SCALES):
        raise ValueError(f"scale must be 'difference' or 'ratio', not {scale!r}.")
    if scale == "ratio" and "ratio" not in table:
        raise ValueError("scale='ratio' needs a risk: a yes/no outcome, or an event by a horizon.")
    if better not in (None, "lower", "higher"):
        raise ValueError(f"better must be 'lower', 'higher' or None, not {better!r}.")


def plot_forest(
    table: pd.DataFrame,
    outcome: str,
    arms: tuple[Any, Any],
    ax: Axes | None = None,
    *,
    overall: bool = False,
    between: str = "",
    scale: str = "difference",
    better: str | None = None,
    width: float = 7.1,
    caption: str = "",
) -> Axes:
    """Draw rows as `arms.compare` gives them, each named by its "rule".

    `arms` names the control and the treated. With `overall`, the first row is of all rows,
    and `between` heads the others.
    """
    _check(table, scale, better, width)
    ratio, risk = scale == "ratio", "ratio" in table
    control, treated = map(arm_name, arms)
    estimates = table[_SCALES[scale]].to_numpy(float, copy=True)
    estimates[table["unsupported"].to_numpy(float) >= UNKNOWABLE_SHARE] = np.nan
    write = (
        (lambda x: format(x, ".2f" if 0.01 <= x < 1e4 else ".1g"))
        if ratio
        else effect_writer(table)
    )
    figures = _figures(estimates, write, "Risk ratio" if ratio else "Difference")
    counts = [_arm_column(table, "treated", treated), _arm_column(table, "control", control)]
    rules = list(map(_typeset, table["rule"]))

    # Across: the names get what they need, short of what keeps the intervals readable.
    spare = 72 * width - 2 * _MARGIN - sum(c.width + _GAP for c in (*counts, figures)) - _GAP
    room = max(spare - max(_NARROWEST_PANE, 0.42 * spare), _NARROWEST_NAMES)
    names = _Column(["Subgroup" if overall else "Arm"], [_rule_lines(r, room) for r in rules])
    pane = max(spare - names.width, _NARROWEST_PANE)
    left, right = names.width + sum(c.width + _GAP for c in counts) + _GAP, figures.width + _GAP
    # Down: the data's y is in points from the top of the first row.
    heights = np.array([_LINE * len(cell) + 7 for cell in names.cells])
    skipped = (np.arange(len(heights)) > 0) * _LINE * bool(between)
    middles, body = heights.cumsum() - heights / 2 + skipped, heights.sum() + skipped[-1]
    head = _LINE * max(len(column.heading) for column in (*counts, figures)) + 6
    measured = visible(outcome) or "the outcome"
    title = f"Difference in {measured}"
    if risk:
        title = f"Difference in the chance of {measured} (percentage points)"
    titles = _wrapped("Risk ratio of the event (log scale)" if ratio else title, pane + 2 * right)
    sides = [f"{way} with {treated}" for way in ("Lower", "Higher")]
    if better:
        sides = [f"Favours {arm}" for arm in (treated, control)[:: 1 if better == "lower" else -1]]
    caption = re.sub(r"\bp ([=<]) ", "p\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", caption)
    notes = _wrapped(caption, _SLACK * (left + pane + right), _NOTE_SIZE) if caption else []
    lower, higher = (_wrapped(s, right + pane / 5 - 5) for s in (f"← {sides[0]}", f"{sides[1]} →"))
    n_lines = max(len(lower), len(higher))
    foot = 22 + _LINE * (n_lines + len(titles))
    if ax is None:
        size = np.array([left + pane + right, head + body + foot + 9 * len(notes)]) + 2 * _MARGIN
        corner = _MARGIN + left, size[1] - _MARGIN - head - body
        ax = plt.figure(figsize=size / 72).add_axes((*corner / size, *(pane, body) / size))

    _draw_intervals(ax, estimates, table["rows"].to_numpy(float), middles, overall)
    null = _draw_axis(ax, ratio, 100 if risk and not ratio else 1)
    ax.set_ylim(body, 0)
    # Each column's side of the Axes, its distance from that side, and its alignment.
    ends = -_GAP - (counts[1].width + _GAP), -_GAP
    columns = [(names, 0, -left, "left"), (figures, 1, right, "right")]
    columns += [(column, 0, dx, "right") for column, dx in zip(counts, ends, strict=True)]
    for column, side, dx, align in columns:
        _write(ax, column.heading, (side, 0), dx, 3, ha=align, va="bottom", bold=True)
        for row, (cell, y) in enumerate(zip(column.cells, middles, strict=True)):
            _write(ax, cell, (side, y), dx, ha=align, bold=overall and row == 0)
    for y in 0, *heights[: int(overall and len(heights) > 1)]:
        _rule_across(ax, y, left, right, INK if y == 0 else "#b0b0b0")
    _write(ax, lower, (null, body), -5, -18, ha="right", va="top", color=GREY)
    _write(ax, higher, (null, body), 5, -18, ha="left", va="top", color=GREY)
    _write(ax, titles, (0.5, body), 0, -20 - _LINE * n_lines, ha="center", va="top")
    if between:
        top = heights[0] + 3
        _write(ax, [between], (0, top), -left, va="top", size=_NOTE_SIZE, color=GREY)
    _write(ax, notes, (0, body), -left, -foot, va="top", size=_NOTE_SIZE, color=GREY)
    return ax


def _rule_across(ax: Axes, y: float, left: float, right: float, colour: str) -> None:
    """Rule the whole table, which reaches so many points beyond the Axes on either side."""
    where, line = ax.get_yaxis_transform(), {"arrowstyle": "-", "shrinkA": 0, "shrinkB": 0}
    style = line | {"color": colour, "linewidth": 0.6}
    ax.annotate("", (1, y), (0, y), where, where, style, annotation_clip=False)
    for side, dx in (0, -left), (1, right):
        ax.annotate("", (side, y), (dx, 0), where, "offset points", style, annotation_clip=False)
