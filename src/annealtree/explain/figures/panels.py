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
    RULE,
    SMALL,
    Drawing,
    text_width,
    wrap,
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


class Panels(NamedTuple):
    """A chart for each node that was asked for, and a sentence on how to read them."""

    charts: dict[int, Drawing]
    caption: str


class _Axis:
    """A horizontal scale with round ticks, long enough for their labels."""

    def __init__(self, low: float, high: float, length: float, beside: float = 0.0) -> None:
        # Working in a power of ten keeps the widest range of doubles finite.
        size = max(abs(low), abs(high), 1e-290) if low or high else 1.0
        self.unit = 10.0 ** math.floor(math.log10(size))
        self.low, self.high = low / self.unit, high / self.unit
        if self.high - self.low < 1e-12:
            self.low, self.high = self.low - 0.05, self.high + 0.05
        for most in (5, 4, 3):
            locator = MaxNLocator(most, steps=[1, 2, 5, 10])
            ticks = np.asarray(locator.tick_values(self.low, self.high))
            step, span = ticks[1] - ticks[0], self.high - self.low
            inside = (ticks >= self.low - 1e-9 * span) & (ticks <= self.high + 1e-9 * span)
            self.ticks = ticks[inside] * self.unit
            self.labels = [words.rounded(tick, step * self.unit) for tick in self.ticks]
            widest = max(beside, *(text_width(label, SMALL) for label in self.labels))
            self.length = max(length, (widest + _GAP) * span / step)
            if self.length <= 1.15 * length:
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

    def draw(self, drawing: Drawing, title: str) -> None:
        """Add the axis, and its title, below what a drawing holds."""
        y = drawing.height
        drawing.line([self.left, self.right], y, GREY, 0.5)
        for x, label in zip(self(self.ticks), self.labels, strict=True):
            drawing.line(x, [y, y + 2], GREY, 0.5)
            drawing.text(x, y + 2.5, label, SMALL, colour=GREY, align="center")
        drawing.width, drawing.height = max(drawing.width, self.width), y + 2.5 + _LINE
        for line in wrap(title, 26, 3):
            half = text_width(line, SMALL) / 2
            middle = max(half, (self.left + self.right) / 2)
            drawing.text(middle, drawing.height, line, SMALL, colour=GREY, align="center")
            drawing.width = max(drawing.width, middle + half)
            drawing.height += _LINE


def _colour(label: int) -> str:
    return COLOURS[label % len(COLOURS)]


def _dot(
    drawing: Drawing, x: float, y: float, radius: float, colour: str, corners: int = 20
) -> None:
    angle = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    drawing.shape(x + radius * np.cos(angle), y + radius * np.sin(angle), colour)


class _Rows:
    """Charts with one row for each class or treatment, under its name."""

    def __init__(self, view: TreeView, nodes: list[int]) -> None:
        self.view = view
        self.shown = {node: words.shown_labels(view, node) for node in nodes}
        labels = {k for shown in self.shown.values() for k in shown}
        self.names = {k: wrap(words.visible(view.labels[k]), 18, 4) for k in labels}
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
            drawing.height += 1.5
        return drawing, middles

    def omitted(self, plural: str) -> str:
        total = len(self.view.labels)
        if total <= words.MOST_LABELS:
            return ""
        return f" A leaf shows {words.MOST_LABELS} of {total} {plural}."


def _class_panels(view: TreeView, summary: ClassSummary, nodes: list[int]) -> Panels:
    rows, length = _Rows(view, nodes), 48.0
    low, high = (rows.left + length * end for end in summary.interval())

    def share(node: int, k: int) -> str:
        return words.percent(summary.shares[node, k])

    width = rows.left + length + _GAP + rows.widest(share)
    charts = {}
    for node in nodes:
        chart, middles = rows.start(node)
        for k, y in middles.items():
            end = rows.left + length * summary.shares[node, k]
            chart.box(rows.left, y - 3.5, rows.left + length, y + 3.5, "#f0f0f0")
            chart.box(rows.left, y - 3.5, end, y + 3.5, _colour(k), 0.75)
            chart.line([low[node, k], high[node, k]], y, INK, 0.7)
            for x in (low[node, k], high[node, k]):
                chart.line(x, [y - 1.5, y + 1.5], INK, 0.7)
            chart.text(width, y - _LINE / 2, share(node, k), SMALL, align="right")
        chart.width, charts[node] = width, chart
    of = f" ({words.visible(view.target_name)})" * bool(view.target_name)
    bars = f"Bars: the {'weighted ' * view.weighted}share of each class{of}"
    caption = f"{bars} in the training rows, with its 95% interval."
    return Panels(charts, caption + rows.omitted("classes"))


def _policy_panels(view: TreeView, summary: PolicySummary, nodes: list[int]) -> Panels:
    rows = _Rows(view, nodes)
    low, high = (np.where(np.isfinite(end), end, summary.mean) for end in summary.interval())
    axis = _Axis(low[nodes].min(), high[nodes].max(), 56.0)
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
        axis.draw(chart, "Weighted mean reward" if view.weighted else "Mean reward")
    caption = "Dots: mean training reward with its 95% interval; the filled one is prescribed."
    caption += " In brackets: rows that received the treatment." * summary.knows_received
    return Panels(charts, caption + rows.omitted("treatments"))


def _regression_panels(view: TreeView, summary: RegressionSummary, nodes: list[int]) -> Panels:
    reach = np.append(summary.quantiles[nodes], summary.mean[[0, *nodes]])
    axis = _Axis(reach.min(), reach.max(), 84.0)
    overall = float(axis(summary.mean[0]))
    charts = {}
    for node in nodes:
        chart = charts[node] = Drawing(height=20.0)
        lowest, lower, middle, upper, highest = axis(summary.quantiles[node])
        chart.box(overall - 0.4, 0, overall + 0.4, 20, "#b0b0b0")
        chart.box(lower, 4, upper, 14, COLOURS[0], 0.3)
        chart.line([lower, upper, upper, lower, lower], [4, 4, 14, 14, 4], COLOURS[0], 0.6)
        chart.line([lowest, lower], 9, COLOURS[0], 0.8)
        chart.line([upper, highest], 9, COLOURS[0], 0.8)
        chart.line(middle, [4.4, 13.6], COLOURS[0], 1.3)
        _dot(chart, float(axis(summary.mean[node])), 17, 2.4, COLOURS[1], corners=4)
        axis.draw(chart, words.visible(view.target_name) or "Target")
    name = words.visible(view.target_name) or "the target"
    caption = (
        f"Boxes: median, quartiles, and 5th to 95th percentile of {name} in the training rows. "
        "Diamond: their mean. Grey line: the mean of all rows."
    )
    return Panels(charts, caption)


def _interval_panels(view: TreeView, summary: RegressionSummary, nodes: list[int]) -> Panels:
    """Chart each node's mean effect or rate. Boxes of single rows' values would show little."""
    effect = isinstance(summary, EffectSummary)
    measure = "mean effect" if effect else "rate"
    title = f"{'weighted ' * view.weighted}{measure}".capitalize()
    low, high = (np.where(np.isfinite(end), end, summary.mean) for end in summary.interval())
    axis = _Axis(min(low[[0, *nodes]].min(), 0), max(high[[0, *nodes]].max(), 0), 84.0)
    overall, charts = float(axis(summary.mean[0])), {}
    for node in nodes:
        chart = charts[node] = Drawing(height=14.0)
        chart.box(overall - 0.4, 0, overall + 0.4, 14, "#b0b0b0")
        if effect:
            chart.line(axis(0.0), [0, 14], INK, 0.6)
        chart.box(float(axis(low[node])), 6.4, float(axis(high[node])), 7.6, COLOURS[0])
        _dot(chart, float(axis(summary.mean[node])), 7, 2.7, COLOURS[0])
        axis.draw(chart, title)
    caption = (
        f"Dots: the {measure} in the training rows, with its 95% interval. "
        f"{'Black line: no effect. ' * effect}Grey line: the mean of all rows."
    )
    return Panels(charts, caption)


def _steps(x: np.ndarray, y: np.ndarray, start: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of a step curve that starts at (start, 0)."""
    return np.append(start, np.repeat(x, 2)), np.append([0, 0], np.repeat(y, 2)[:-1])


def curve_name(summary: SurvivalSummary, rising: bool) -> str:
    """Label the axis of a survival tree's curves."""
    return "Cumulative incidence" if summary.has_causes else "Risk" if rising else "Survival"


def risk_scale(summary: SurvivalSummary, nodes: list[int]) -> float:
    """Return a round risk above all of some curves, since a risk may stay low."""
    highest = max(1 - summary.event_curve(node).survival[-1] for node in nodes)
    return next((end for end in (0.02, 0.1, 0.2, 0.4, 0.6, 0.8) if end >= 1.15 * highest), 1.0)


def _survival_panels(
    view: TreeView, summary: SurvivalSummary, nodes: list[int], height: float, rising: bool
) -> Panels:
    everyone, marked = summary.event_curve(0), risk_time(view)
    widest = text_width(f"{summary.rows[nodes].max():,}", SMALL)
    axis = _Axis(first_time(everyone), everyone.time[-1], 96.0, widest)
    full = risk_scale(summary, [0, *nodes]) if rising else 1.0
    axis.left += text_width("At risk", SMALL) + 1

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

    charts, top = {}, 1.5 * _LINE
    for node in nodes:
        chart = charts[node] = Drawing(height=top + height)
        curve = summary.event_curve(node)
        colour = COLOURS[int(view.prediction[node] > 1)]
        title = curve_name(summary, rising)
        chart.text(0, 0, title, SMALL, colour=GREY)
        for share in (1, 0.5, 0):
            y, label = top + (1 - share) * height, f"{share * full:.0%}"
            chart.box(axis.left, y - 0.25, axis.right, y + 0.25, RULE)
            above = _LINE / 2 if share else _LINE - 2  # the lowest keeps clear of the first time
            chart.text(axis.left - 3, y - above, label, SMALL, False, GREY, "right")
        (x, low), (_, high) = (corners(curve, end) for end in summary.band(node))
        chart.shape(np.append(x, x[::-1]), np.append(low, high[::-1]), colour, 0.22)
        if node:
            chart.line(*corners(everyone, everyone.survival), "#a6a6a6", 0.6)
        chart.line(*corners(curve, curve.survival), colour, 1.2)
        if not ends_before(summary.curve(node), marked):
            chart.line(axis(marked), level(np.append(0, summary.risk(node, marked)[0])), INK, 0.9)
        chart.line(axis.left, [top, top + height], GREY, 0.5)
        axis.draw(chart, words.time_axis(view))
        chart.text(0, chart.height, "At risk", SMALL, colour=GREY)
        for tick, count in zip(axis(axis.ticks), numbers_at_risk(curve, axis.ticks), strict=True):
            chart.text(tick, chart.height, f"{count:,}", SMALL, colour=colour, align="center")
        chart.height += _LINE
    method = "Aalen-Johansen" if summary.has_causes else "Kaplan-Meier"
    caption = (
        f"Curves: {method} estimates on the training rows, with 95% bands. Black bar: the "
        f"{'incidence' if summary.has_causes else 'risk'} {words.by_time(view, marked)}. Orange: "
        "a hazard ratio above 1, against all rows (grey); blue: 1 or less."
    )
    return Panels(charts, caption)


def draw_panels(view: TreeView, nodes: list[int], compact: bool, show_risk: bool = False) -> Panels:
    """Chart some nodes. `compact` ones are shorter, for a layout that stacks them."""
    summary = view.summary
    if isinstance(summary, ClassSummary):
        return _class_panels(view, summary, nodes)
    if isinstance(summary, PolicySummary):
        return _policy_panels(view, summary, nodes)
    if isinstance(summary, RegressionSummary):
        boxes = summary.exposure is None and not isinstance(summary, EffectSummary)
        return (_regression_panels if boxes else _interval_panels)(view, summary, nodes)
    assert isinstance(summary, SurvivalSummary)
    rising = show_risk or summary.has_causes
    return _survival_panels(view, summary, nodes, 30.0 if compact else 64.0, rising)
