"""The small chart in a leaf, for each task. All the charts of a tree share their scales."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from annealtree.core.survival import Curve
from annealtree.explain import words
from annealtree.explain.figures.drawing import (
    COLOURS,
    GREY,
    INK,
    LEADING,
    PALE,
    RULE,
    SMALL,
    Drawing,
    fill,
    text_width,
)
from annealtree.explain.times import ends_before, first_time, numbers_at_risk, risk_time
from annealtree.explain.view import TreeView
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.effect import EffectSummary
from annealtree.tasks.policy import PolicySummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

_LINE = LEADING * SMALL
_GAP = 5.0
_CURVE_POINTS = 400
_OVERALL = "#8c8c8c"


class Size(NamedTuple):
    """The room for a chart, in points."""

    length: float = 96.0  # of its axis
    height: float = 64.0  # of a curve
    labels: int = words.MOST_LABELS  # the classes or treatments to show
    name_width: float = 84.0
    name_lines: int = 4
    shared: bool = False  # whether the charts stand in a column, over one axis


class Panels(NamedTuple):
    """A chart for each node that was asked for, how to read them, and their axis."""

    charts: dict[int, Drawing]
    caption: str
    axis: Drawing
    title: str = ""  # of the upright axis, to stand over a column of them

    @property
    def width(self) -> float:
        """The room that any of them needs."""
        return max(part.width for part in (self.axis, *self.charts.values()))


class _Axis:
    """A horizontal scale with round ticks, long enough for their labels."""

    def __init__(
        self, low: float, high: float, length: float, beside: float = 0.0, sign: str = ""
    ) -> None:
        # Working in a power of ten keeps the widest range of doubles finite.
        size = max(abs(low), abs(high), 1e-290) if low or high else 1.0
        self.unit = 10.0 ** math.floor(math.log10(size))
        self.low, self.high = low / self.unit, high / self.unit
        if self.high - self.low < 1e-12:
            self.low, self.high = self.low - 0.05, self.high + 0.05
        for most in (5, 4, 3, 2):
            locator = MaxNLocator(most, steps=[1, 2, 5, 10])
            ticks = np.asarray(locator.tick_values(self.low, self.high))
            step, span = ticks[1] - ticks[0], self.high - self.low
            inside = (ticks >= self.low - 1e-9 * span) & (ticks <= self.high + 1e-9 * span)
            self.ticks = ticks[inside] * self.unit
            self.labels = [words.rounded(tick, step * self.unit) + sign for tick in self.ticks]
            widest = max(beside, *(text_width(label, SMALL) for label in self.labels))
            self.length = max(length, (widest + _GAP) * span / step)
            if self.length <= 1.05 * length:
                break
        self.widest, self.left = widest, widest / 2

    @property
    def right(self) -> float:
        return self.left + self.length

    @property
    def width(self) -> float:
        """Where the axis or its last label ends."""
        return max(self.right, float(self(self.ticks[-1])) + self.widest / 2)

    def __call__(self, values: np.ndarray | float) -> np.ndarray:
        share = (np.asarray(values) / self.unit - self.low) / (self.high - self.low)
        return self.left + self.length * np.clip(share, 0, 1)

    def under(self, charts: dict[int, Drawing], title: str, size: Size) -> Drawing:
        """Return the axis and its title, and put them under each chart unless they are shared."""
        drawing = Drawing(self.width, 2.5 + _LINE)
        drawing.line([self.left, self.right], 0, GREY, 0.5)
        for x, label in zip(self(self.ticks), self.labels, strict=True):
            drawing.line(x, [0, 2], GREY, 0.5)
            drawing.text(x, 2.5, label, SMALL, colour=GREY, align="center")
        for line in fill(title, self.width, most_lines=3):
            middle = min((self.left + self.right) / 2, self.width - text_width(line, SMALL) / 2)
            drawing.text(middle, drawing.height, line, SMALL, colour=GREY, align="center")
            drawing.height += _LINE
        for chart in () if size.shared else charts.values():
            chart.above(drawing)
        return drawing


def _colour(label: int) -> str:
    return COLOURS[label % len(COLOURS)]


def _dot(
    drawing: Drawing, x: float, y: float, radius: float, colour: str, corners: int = 20
) -> None:
    angle = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    drawing.shape(x + radius * np.cos(angle), y + radius * np.sin(angle), colour)


class _Rows:
    """Charts with one row for each class or treatment, under its name."""

    def __init__(self, view: TreeView, nodes: list[int], size: Size) -> None:
        self.view, self.most = view, size.labels
        self.shown = {node: words.shown_labels(view, node, size.labels) for node in nodes}
        labels = {k for shown in self.shown.values() for k in shown}
        names = {k: words.visible(view.labels[k]) for k in labels}
        self.names = {k: fill(names[k], size.name_width, most_lines=size.name_lines) for k in names}
        lines = [line for name in self.names.values() for line in name]
        self.left = max(text_width(line, SMALL) for line in lines) + _GAP

    def widest(self, cell: Callable[[int, int], str]) -> float:
        return max(text_width(cell(n, k), SMALL) for n in self.shown for k in self.shown[n])

    def start(self, node: int) -> tuple[Drawing, dict[int, float]]:
        """Return a chart with the names written, and the middle of each one's row."""
        drawing, middles = Drawing(), {}
        for k in self.shown[node]:
            middles[k] = drawing.height + _LINE * len(self.names[k]) / 2
            for line in self.names[k]:
                drawing.text(self.left - _GAP, drawing.height, line, SMALL, align="right")
                drawing.height += _LINE
            drawing.height += 1.5 * (len(self.names[k]) > 1)
        return drawing, middles

    def omitted(self, plural: str) -> str:
        total = len(self.view.labels)
        return f" A leaf shows {self.most} of {total} {plural}." * (total > self.most)


def _bar(chart: Drawing, ends: np.ndarray, y: float, half: float, colour: str) -> None:
    """Draw a share with its interval. `ends` has the x of 0, of the share, and of those limits."""
    zero, share, low, high = ends
    chart.box(zero, y - half, share, y + half, colour, 0.55)
    chart.line([low, high], y, INK, 0.7)
    for x in (low, high):
        chart.line(x, [y - 1.6, y + 1.6], INK, 0.7)


def _bar_ends(summary: ClassSummary) -> np.ndarray:
    return np.array([0 * summary.shares, summary.shares, *summary.interval()])


def _round_risk(highest: float) -> float:
    return next((end for end in (0.02, 0.1, 0.2, 0.4, 0.6, 0.8) if end >= highest), 1.0)


def _risk_panels(view: TreeView, summary: ClassSummary, nodes: list[int], size: Size) -> Panels:
    """Chart one class of two, since the other's bar would only mirror it."""
    ends = 100 * _bar_ends(summary)[:, :, view.positive]
    axis = _Axis(0, 100 * _round_risk(ends[:, [0, *nodes]].max() / 100), size.length, sign="%")
    overall, charts = float(axis(ends[1, 0])), {}
    for node in nodes:
        chart = charts[node] = Drawing(axis.width, 16.0)
        chart.box(axis.left, 3, axis.right, 13, PALE)
        chart.box(overall - 0.3, 0, overall + 0.3, 16, _OVERALL)
        _bar(chart, axis(ends[:, node]), 8, 5, COLOURS[0])
    share = f"{'weighted ' * view.weighted}share of {words.positive_class(view)}"
    caption = f"Bars: the {share} in the training rows, with its 95% interval. Grey line: all rows."
    return Panels(charts, caption, axis.under(charts, share[0].upper() + share[1:], size))


def _class_panels(view: TreeView, summary: ClassSummary, nodes: list[int], size: Size) -> Panels:
    rows, length = _Rows(view, nodes, size), 0.6 * size.length
    ends = rows.left + length * _bar_ends(summary)

    def share(node: int, k: int) -> str:
        return words.percent(summary.shares[node, k])

    width = rows.left + length + _GAP + rows.widest(share)
    charts = {}
    for node in nodes:
        chart, middles = rows.start(node)
        for k, y in middles.items():
            chart.box(rows.left, y - 3.5, rows.left + length, y + 3.5, PALE)
            _bar(chart, ends[:, node, k], y, 3.5, _colour(k))
            chart.text(width, y - _LINE / 2, share(node, k), SMALL, align="right")
        chart.width, charts[node] = width, chart
    of = f" ({words.visible(view.target_name)})" * bool(view.target_name)
    bars = f"Bars: the {'weighted ' * view.weighted}share of each class{of}"
    caption = f"{bars} in the training rows, with its 95% interval."
    return Panels(charts, caption + rows.omitted("classes"), Drawing())


def _policy_panels(view: TreeView, summary: PolicySummary, nodes: list[int], size: Size) -> Panels:
    rows = _Rows(view, nodes, size)
    low, high = (np.where(np.isfinite(end), end, summary.mean) for end in summary.interval())
    axis = _Axis(low[nodes].min(), high[nodes].max(), 0.7 * size.length)
    axis.left = max(axis.left, rows.left + 2)

    def reward(node: int, k: int) -> str:
        return words.rounded(summary.mean[node, k], summary.std[0].max())

    def received(node: int, k: int) -> str:
        return f"({summary.received[node, k]:,})"

    reward_end = axis.right + _GAP + rows.widest(reward)
    width = reward_end + (3 + rows.widest(received)) * summary.knows_received
    charts = {}
    for node in nodes:
        chart, middles = rows.start(node)
        for k, y in middles.items():
            chosen, x = k == view.prediction[node], float(axis(summary.mean[node, k]))
            chart.box(axis.left, y - 0.25, axis.right, y + 0.25, RULE)
            chart.box(
                float(axis(low[node, k])), y - 0.6, float(axis(high[node, k])), y + 0.6, _colour(k)
            )
            _dot(chart, x, y, 2.7, _colour(k))
            if not chosen:
                _dot(chart, x, y, 1.7, "white")
            chart.text(reward_end, y - _LINE / 2, reward(node, k), SMALL, align="right")
            if summary.knows_received:
                chart.text(width, y - _LINE / 2, received(node, k), SMALL, False, GREY, "right")
        chart.width, charts[node] = width, chart
    foot = axis.under(charts, "Weighted mean reward" if view.weighted else "Mean reward", size)
    caption = "Dots: mean training reward with its 95% interval; the filled one is prescribed."
    caption += " In brackets: rows that received the treatment." * summary.knows_received
    return Panels(charts, caption + rows.omitted("treatments"), foot)


def _regression_panels(
    view: TreeView, summary: RegressionSummary, nodes: list[int], size: Size
) -> Panels:
    reach = np.append(summary.quantiles[nodes], summary.mean[[0, *nodes]])
    axis = _Axis(reach.min(), reach.max(), size.length)
    overall = float(axis(summary.mean[0]))
    charts = {}
    for node in nodes:
        chart = charts[node] = Drawing(axis.width, 20.0)
        lowest, lower, middle, upper, highest = axis(summary.quantiles[node])
        chart.box(overall - 0.3, 0, overall + 0.3, 20, _OVERALL)
        chart.box(lower, 4, upper, 14, COLOURS[0], 0.3)
        chart.line([lower, upper, upper, lower, lower], [4, 4, 14, 14, 4], COLOURS[0], 0.6)
        chart.line([lowest, lower], 9, COLOURS[0], 0.8)
        chart.line([upper, highest], 9, COLOURS[0], 0.8)
        chart.line(middle, [4.4, 13.6], COLOURS[0], 1.3)
        _dot(chart, float(axis(summary.mean[node])), 17, 2.4, INK, corners=4)
    foot = axis.under(charts, words.visible(view.target_name) or "Target", size)
    name = words.visible(view.target_name) or "the target"
    caption = (
        f"Boxes: median, quartiles, and 5th to 95th percentile of {name} in the training rows. "
        "Diamond: their mean. Grey line: the mean of all rows."
    )
    return Panels(charts, caption, foot)


def _interval_panels(
    view: TreeView, summary: RegressionSummary, nodes: list[int], size: Size
) -> Panels:
    """Chart each node's mean effect or rate. Boxes of single rows' values would show little."""
    effect = isinstance(summary, EffectSummary)
    measure = "mean effect" if effect else "rate"
    low, high = (np.where(np.isfinite(end), end, summary.mean) for end in summary.interval())
    axis = _Axis(min(low[[0, *nodes]].min(), 0), max(high[[0, *nodes]].max(), 0), size.length)
    overall, charts, height = float(axis(summary.mean[0])), {}, size.height if size.shared else 22.0
    for node in nodes:
        chart = charts[node] = Drawing(axis.width, height)
        chart.box(overall - 0.3, 0, overall + 0.3, height, _OVERALL)
        if effect:
            chart.line(axis(0.0), [0.4, height - 0.4], INK, 0.8)
        left, right = axis(np.array([low[node], high[node]]))
        chart.box(left, height / 2 - 0.6, right, height / 2 + 0.6, COLOURS[0])
        _dot(chart, float(axis(summary.mean[node])), height / 2, 2.7, COLOURS[0])
    foot = axis.under(charts, f"{'weighted ' * view.weighted}{measure}".capitalize(), size)
    caption = (
        f"Dots: the {measure} in the training rows, with its 95% interval. "
        f"{'Black line: no effect. ' * effect}Grey line: the mean of all rows."
    )
    return Panels(charts, caption, foot)


def _steps(x: np.ndarray, y: np.ndarray, start: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of a step curve that starts at (start, 0)."""
    return np.append(start, np.repeat(x, 2)), np.append([0, 0], np.repeat(y, 2)[:-1])


def curve_name(summary: SurvivalSummary, rising: bool) -> str:
    """Label the axis of a survival tree's curves."""
    return "Cumulative incidence" if summary.has_causes else "Risk" if rising else "Survival"


def risk_scale(summary: SurvivalSummary, nodes: list[int]) -> float:
    """Return a round risk above all of some curves, since a risk may stay low."""
    return _round_risk(1.15 * max(1 - summary.event_curve(node).survival[-1] for node in nodes))


def _survival_panels(
    view: TreeView, summary: SurvivalSummary, nodes: list[int], size: Size, rising: bool
) -> Panels:
    everyone, marked, height = summary.event_curve(0), risk_time(view), size.height
    widest = text_width(f"{summary.rows[nodes].max():,}", SMALL)
    axis = _Axis(first_time(everyone), everyone.time[-1], size.length, widest)
    full = risk_scale(summary, [0, *nodes]) if rising else 1.0
    axis.left = max(axis.left, widest / 2 + text_width("At risk", SMALL) + 3)

    def visible_steps(time: np.ndarray) -> np.ndarray:
        # Steps narrower than the line is thick would only swell a vector file.
        cell = (axis(time) * (_CURVE_POINTS / axis.length)).astype(int)
        return np.flatnonzero(np.diff(cell, append=cell[-1] + 1))

    def level(risk: np.ndarray | float) -> np.ndarray:
        drop = np.minimum(np.asarray(risk) / full, 1) * height
        return top + (height - drop if rising else drop)

    def corners(curve: Curve, survival: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keep = visible_steps(curve.time)
        x, risk = _steps(axis(curve.time[keep]), 1 - survival[keep], float(axis(first_time(curve))))
        return x, level(risk)

    charts, colour, top = {}, COLOURS[0], _LINE * (0.4 if size.shared else 1.5)
    name = curve_name(summary, rising)
    for node in nodes:
        chart = charts[node] = Drawing(axis.width, top + height)
        curve = summary.event_curve(node)
        if not size.shared:
            chart.text(0, 0, name, SMALL, colour=GREY)
            chart.width = max(chart.width, text_width(name, SMALL))
        for share in (1, 0.5, 0):
            y, label = top + (1 - share) * height, f"{share * full:.0%}"
            chart.box(axis.left, y - 0.25, axis.right, y + 0.25, RULE)
            above = _LINE / 2 if share else _LINE - 2  # the lowest keeps clear of the first time
            if share != 0.5 or height > 4 * _LINE:
                chart.text(axis.left - 3, y - above, label, SMALL, False, GREY, "right")
        (x, low), (_, high) = (corners(curve, end) for end in summary.band(node))
        chart.shape(np.append(x, x[::-1]), np.append(low, high[::-1]), colour, 0.22)
        if node:
            chart.line(*corners(everyone, everyone.survival), _OVERALL, 0.5)
        chart.line(*corners(curve, curve.survival), colour, 1.2)
        if not ends_before(summary.curve(node), marked):
            chart.line(axis(marked), level(np.append(0, summary.risk(node, marked)[0])), INK, 0.9)
        chart.line([axis.left, axis.left, axis.right], [top, *[top + height] * 2], GREY, 0.5)
    foot = axis.under(charts, words.time_axis(view), size)
    for node, chart in charts.items():
        chart.height += 2.0 * size.shared
        chart.text(0, chart.height, "At risk", SMALL, colour=GREY)
        counts = numbers_at_risk(summary.event_curve(node), axis.ticks)
        for tick, count in zip(axis(axis.ticks), counts, strict=True):
            chart.text(tick, chart.height, f"{count:,}", SMALL, colour=colour, align="center")
        chart.height += _LINE
    method = "Aalen-Johansen" if summary.has_causes else "Kaplan-Meier"
    caption = (
        f"Curves: {method} estimates of {name.lower()} in the training rows, with 95% bands. Thin "
        f"grey line: all rows. Black bar: the observed "
        f"{'incidence' if summary.has_causes else 'risk'} {words.by_time(view, marked)}."
    )
    return Panels(charts, caption, foot, name)


def draw_panels(view: TreeView, nodes: list[int], size: Size, show_risk: bool = False) -> Panels:
    """Chart some nodes."""
    summary = view.summary
    if isinstance(summary, ClassSummary):
        draw = _risk_panels if len(view.labels) == 2 else _class_panels
        return draw(view, summary, nodes, size)
    if isinstance(summary, PolicySummary):
        return _policy_panels(view, summary, nodes, size)
    if isinstance(summary, RegressionSummary):
        boxes = summary.exposure is None and not isinstance(summary, EffectSummary)
        return (_regression_panels if boxes else _interval_panels)(view, summary, nodes, size)
    assert isinstance(summary, SurvivalSummary)
    return _survival_panels(view, summary, nodes, size, show_risk or summary.has_causes)
