"""The figure of a tree's calibration, and of its decision curve."""

import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from annealtree.explain.figures.drawing import COLOURS, GREY, font

_MOST_NUMBERED = 16


def _number(ax: Axes, leaves: pd.DataFrame) -> None:
    """Number neighbours at opposite ends of their intervals, but never across the lower axis."""
    bottom, top = ax.get_ylim()
    for place, (leaf, row) in enumerate(leaves.sort_values("predicted").iterrows()):
        low, high = np.nan_to_num([row["low"], row["high"]], nan=row["observed"])
        above = place % 2 or low < bottom + 0.07 * (top - bottom)
        end, shift, align = (high, 4, "bottom") if above else (low, -5, "top")
        at = row["predicted"], end
        ax.annotate(str(leaf), at, (0, shift), textcoords="offset points", ha="center", va=align)


def _calibration(ax: Axes, points: pd.DataFrame, quantity: str, shares: bool) -> None:
    leaves, n_given = points.index.name == "leaf", len(points)
    points = points.dropna(subset="observed")
    x, y = points["predicted"], points["observed"]
    ax.vlines(x, points["low"], points["high"], COLOURS[0], linewidth=1.2)
    area = 14 + 70 * points["rows"] / points["rows"].max()
    ax.scatter(x, y, area, COLOURS[0], edgecolors="white", linewidths=0.6, zorder=3, clip_on=False)
    low, high = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    if shares:
        low, high = 0.0, min(high, 1.0)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    ax.plot([low, high], [low, high], color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.set(xlim=(low, high), ylim=(low, high), ylabel="Observed, with 95% interval")
    if leaves and len(points) <= _MOST_NUMBERED:
        _number(ax, points)
    label = textwrap.fill(f"Predicted {quantity}", 50)
    fonts = font(label.replace("\n", ""), ax.xaxis.label.get_fontproperties().get_size())
    ax.set_xlabel(label, fontproperties=fonts, parse_math=False, usetex=False)
    title = "Calibration, by leaf number" if leaves else "Calibration on held-out rows"
    if n_absent := n_given - len(points):
        title += f"\nNot shown: {n_absent} of {n_given}, with nothing observed"
    ax.set_title(title, loc="left", pad=14)


def _decisions(ax: Axes, curve: pd.DataFrame) -> None:
    # Past the highest predicted risk, the tree treats nobody.
    treating = curve.index[curve["net_benefit"] != 0]
    end = min(1.0, 1.15 * np.max(treating.to_numpy(), initial=0.0) + 0.02)
    top = max(curve["high"].fillna(0).max(), curve["treat_all"].max(), 0.01) * 1.08
    ax.fill_between(curve.index, curve["low"], curve["high"], color=COLOURS[0], alpha=0.18, lw=0)
    ax.plot(curve["net_benefit"], color=COLOURS[0], label="Follow the tree (95% band)", zorder=3)
    ax.plot(curve["treat_all"], color=COLOURS[1], linestyle="--", label="Treat all")
    ax.axhline(0, color=GREY, linestyle=":", label="Treat none")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, end), ylim=(-0.2 * top, 1.27 * top))  # the legend goes above the curves
    ax.set(xlabel="Risk at which one would treat", ylabel="Net benefit, in true positives per row")
    ax.set_title("Decision curve", loc="left", pad=14)
    ax.legend(frameon=False, loc="upper right", fontsize=9)


def plot_evaluation(
    points: pd.DataFrame, curve: pd.DataFrame | None, quantity: str, shares: bool
) -> Figure:
    """Draw observed against predicted, with larger points for more rows, and any decision curve."""
    n_panels = 1 if curve is None else 2
    figure = plt.figure(figsize=(4.7 * n_panels, 4.4), layout="constrained")
    axes = figure.subplots(1, n_panels, squeeze=False)[0]
    _calibration(axes[0], points, quantity, shares)
    if curve is not None:
        _decisions(axes[1], curve)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure
