"""The figure of a tree's calibration and of its decision curve, with a line for each rival."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter

from annealtree.core.checks import check_number
from annealtree.explain.figures.curves import DASHES
from annealtree.explain.figures.drawing import COLOURS, GREY, INK, literal, text_width
from annealtree.explain.words import visible

COLUMN, PAGE = 3.5, 7.1  # a journal's, in inches
SIZE = 8.0
_MARKERS = "s^DvP"
_MOST_NUMBERED = 16


def panels(n_panels: int, width: Any, height: float) -> tuple[Figure, list[Axes]]:
    """Make a figure for print. Its panels lie side by side if they have room for that."""
    width = (PAGE if n_panels > 1 else COLUMN) if width is None else width
    check_number("width", width, 2.5, 100)
    n_rows = n_panels if width < 5 else 1
    scale = max(1.0, width * n_rows / n_panels / (PAGE / 2)) ** 0.5
    layout = ConstrainedLayoutEngine(wspace=0.05, hspace=0.04)
    figure = plt.figure(figsize=(width, n_rows * height * scale), layout=layout)
    axes = list(figure.subplots(n_rows, n_panels // n_rows, squeeze=False).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=SIZE)
    return figure, axes


def legend_below(figure: Figure, lines: Sequence[Line2D], labels: Sequence[str]) -> None:
    """Add a legend in as few rows as fit, and make the figure that much taller."""
    room = 72 * figure.get_figwidth()
    labels = [textwrap.fill(label, int((room - 60) / (0.6 * SIZE))) for label in labels]
    widest = max(text_width(line, SIZE) for label in labels for line in label.splitlines() or [""])
    n_rows = -(-len(labels) // max(1, int(room / (widest + 4.5 * SIZE))))
    layout: dict[str, Any] = {"handlelength": 2.8, "columnspacing": 1.2, "frameon": False}
    layout |= {"ncols": -(-len(labels) // n_rows), "fontsize": SIZE}
    legend = figure.legend(lines, labels, loc="outside lower center", **layout)
    for text in legend.get_texts():
        text.set(**literal(text.get_text()))
    n_lines = n_rows + sum(label.count("\n") for label in labels)
    figure.set_figheight(figure.get_figheight() + 1.6 * SIZE * n_lines / 72)


def _style(place: int) -> dict[str, Any]:
    """Tell a rival by its dashes too, which print in grey."""
    colour, dashes = COLOURS[1:][place % (len(COLOURS) - 1)], DASHES[1:][place % (len(DASHES) - 1)]
    return {"color": colour, "linestyle": dashes, "linewidth": 1.2}


def _number(ax: Axes, leaves: pd.DataFrame) -> None:
    """Number neighbours at opposite ends of their intervals, but never across the lower axis."""
    bottom, top = ax.get_ylim()
    for place, (leaf, row) in enumerate(leaves.sort_values("predicted").iterrows()):
        low, high = np.nan_to_num([row["low"], row["high"]], nan=row["observed"])
        above = place % 2 or low < bottom + 0.07 * (top - bottom)
        end, shift, align = (high, 3, "bottom") if above else (low, -4, "top")
        style: dict[str, Any] = {"ha": "center", "va": align, "fontsize": SIZE, "color": COLOURS[0]}
        style |= {"path_effects": [withStroke(linewidth=2, foreground="white")], "zorder": 5}
        at = row["predicted"], end
        ax.annotate(str(leaf), at, (0, shift), textcoords="offset points", **style)


def _calibration(
    ax: Axes, points: pd.DataFrame, quantity: str, shares: bool, rivals: Sequence[Any]
) -> list[Line2D]:
    """Draw the tree's points, and return the rivals' lines."""
    leaves, n_given = points.index.name == "leaf", len(points)
    points = points.dropna(subset="observed")
    x, y = points["predicted"], points["observed"]
    ax.vlines(x, points["low"], points["high"], COLOURS[0], linewidth=1.1, zorder=3)
    area = 12 + 50 * points["rows"] / points["rows"].max()
    ax.scatter(x, y, area, COLOURS[0], edgecolors="white", linewidths=0.6, zorder=4, clip_on=False)
    lines = []
    for place, rival in enumerate(rivals):
        own = rival.calibration.dropna(subset="observed")
        style: dict[str, Any] = _style(place) | {"marker": _MARKERS[place % len(_MARKERS)]}
        lines += ax.plot(own["predicted"], own["observed"], ms=3.5, mfc="w", mew=0.9, **style)
    low, high = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    low, high = (0.0, min(high, 1.0)) if shares else (low, high)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6 if shares else 4, steps=[1, 2, 5, 10]))
        if shares:
            axis.set_major_formatter(PercentFormatter(1))
    ax.plot([low, high], [low, high], color=GREY, linewidth=0.6, zorder=0)
    ax.set(xlim=(low, high), ylim=(low, high))
    if numbered := leaves and len(points) <= _MOST_NUMBERED:
        _number(ax, points)
    label = textwrap.fill(f"Predicted {quantity}", 42)
    ax.set_xlabel(label, **literal(label))
    ax.set_ylabel("Observed, with the tree's 95% intervals", fontsize=SIZE)
    title = "Calibration" + ", by leaf number" * numbered
    if n_absent := n_given - len(points):
        title += f"\nNot shown: {n_absent} of {n_given}, with nothing observed"
    ax.set_title(title, loc="left", pad=12, fontsize=SIZE + 1)
    return lines


def _decisions(ax: Axes, curve: pd.DataFrame, rivals: Sequence[Any]) -> list[Line2D]:
    """Draw the net benefits, and return the lines of treating all and none."""
    benefits = pd.concat([curve, *(rival.decision_curve for rival in rivals)])["net_benefit"]
    top = max(curve["high"].fillna(0).max(), benefits.max(), curve["treat_all"].max(), 0.01) * 1.05
    # At higher thresholds no model gains anything that could be seen.
    last = np.max(benefits.index[benefits > top / 100].to_numpy(), initial=0.0)
    ax.fill_between(curve.index, curve["low"], curve["high"], color=COLOURS[0], alpha=0.15, lw=0)
    ax.plot(curve["net_benefit"], color=COLOURS[0], linewidth=1.6, zorder=3)
    for place, rival in enumerate(rivals):
        ax.plot(rival.decision_curve["net_benefit"], **_style(place), zorder=4)
    (everyone,) = ax.plot(curve["treat_all"], color="#999999", linewidth=0.9)
    nobody = ax.axhline(0, color=INK, linewidth=0.6)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, min(1.0, 1.15 * last + 0.02)), ylim=(-0.15 * top, top))
    ax.set_xlabel("Risk at which one would treat", fontsize=SIZE)
    ax.set_ylabel("Net benefit, in true positives per row", fontsize=SIZE)
    ax.set_title("Decision curve", loc="left", pad=12, fontsize=SIZE + 1)
    return [everyone, nobody]


def plot_evaluation(
    points: pd.DataFrame,
    curve: pd.DataFrame | None,
    quantity: str,
    shares: bool,
    rivals: Sequence[Any] = (),
    width: float | None = None,
) -> Figure:
    """Draw observed against predicted, with larger points for more rows, and any decision curve.

    Each rival has a `label`, a `calibration` and a `decision_curve`.
    """
    figure, axes = panels(1 if curve is None else 2, width, 3.3)
    lines = [Line2D([], [], color=COLOURS[0], linewidth=1.6, marker="o", markersize=5)]
    lines += _calibration(axes[0], points, quantity, shares, rivals)
    labels = ["Tree", *(visible(rival.label) for rival in rivals)]
    if curve is not None:
        lines += _decisions(axes[1], curve, rivals)
        labels += ["Treat all", "Treat none"]
    if len(lines) > 1:
        legend_below(figure, lines, labels)
    return figure
