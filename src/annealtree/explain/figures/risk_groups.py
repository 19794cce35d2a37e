"""The figure of a few risk groups, with a panel for each cohort."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from annealtree.explain.figures.canvas import check_flag
from annealtree.explain.figures.curves import draw_at_risk, draw_curve, line_style, time_ticks
from annealtree.explain.figures.drawing import COLOURS, INK, literal
from annealtree.explain.figures.validation import SIZE, legend_below, panels
from annealtree.explain.times import first_time, numbers_at_risk
from annealtree.explain.words import visible

_POINT: dict[str, Any] = {"marker": "o", "markersize": 4, "linestyle": "none", "clip_on": False}


class Scales(NamedTuple):
    """Where time ends and its unit, any name for the curves, and whether causes compete."""

    horizon: float
    time_unit: str
    quantity: str | None
    causes: bool


def _style(place: int, n_groups: int) -> dict[str, Any]:
    """Go from blue for the lowest group to red for the highest."""
    middle = [COLOURS[k] for k in (5, 2, 4, 3)] if n_groups > 4 else [COLOURS[2], COLOURS[4]]
    colours = [COLOURS[0], *middle[: max(n_groups - 2, 0)], COLOURS[1]]
    return line_style(place) | {"color": colours[place]}


def _label(axes: list[Axes], titles: Sequence[str], quantity: str, shares: bool) -> None:
    """Title the panels, and give them one upright scale."""
    ends = np.array([ax.get_ylim() for ax in axes])
    low, high = (0, min(ends.max(), 1)) if shares else (ends.min(), ends.max())
    label = textwrap.fill(quantity, 36)
    for ax, title in zip(axes, titles, strict=True):
        ax.set_ylim(low, high)
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        if shares:
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylabel(label, **literal(label))
        ax.set_title(title, loc="left", **literal(title, SIZE + 1))


def plot_group_points(
    tables: list[pd.DataFrame], titles: Sequence[str], quantity: str, shares: bool, width: Any
) -> Figure:
    """Draw each group's observed value with its interval, and its mean prediction."""
    figure, axes = panels(len(tables), width, 2.8)
    for ax, table in zip(axes, tables, strict=True):
        for place, row in enumerate(table.to_dict("records")):
            colour = _style(place, len(table))["color"]
            ax.vlines(place, row["low"], row["high"], colour, linewidth=1.2)
            ax.plot(place, row["observed"], "o", color=colour, markersize=5, clip_on=False)
            ax.plot(place + 0.18, row["predicted"], color=colour, mfc="white", **_POINT)
        characters = 42 // len(table)
        names = [
            "\n".join([*textwrap.wrap(visible(name), characters), f"{n_rows:,}"])
            for name, n_rows in zip(table.index, table["rows"], strict=True)
        ]
        ax.set_xticks(range(len(table)), names, **literal("".join(names), SIZE - 1))
        ax.set_xlim(-0.5, len(table) - 0.5)
        ax.set_xlabel("Group, and its rows", fontsize=SIZE)
    _label(axes, titles, quantity, shares)
    keys = [Line2D([], [], color=INK, mfc=fill, **_POINT) for fill in (INK, "white")]
    legend_below(figure, keys, ["Observed (95% interval)", "Predicted"])
    return figure


def plot_group_curves(
    cohorts: list[dict[str, tuple[Any, ...]]],
    titles: Sequence[str],
    ranges: dict[str, str],
    scales: Scales,
    show_risk: bool,
    width: Any,
) -> Figure:
    """Draw each group's curve with its band, above the numbers at risk.

    A cohort has each group's curves of `aalen_johansen`, some times, and the risks predicted then.
    """
    rising = check_flag("show_risk", show_risk) or scales.causes
    styles = {name: _style(place, len(ranges)) for place, name in enumerate(ranges)}
    figure, axes = panels(len(cohorts), width, 2.9 + 0.15 * len(ranges))
    for ax, groups in zip(axes, cohorts, strict=True):
        names, lines = list(groups)[:: -1 if rising else 1], []  # as the curves lie
        for name in names:
            _, spared, times, risks = groups[name]
            lines.append(draw_curve(ax, spared, spared.band(), styles[name], rising))
            colour, predicted = styles[name]["color"], risks if rising else 1 - risks
            ax.plot(times[::-2], predicted[::-2], color=colour, mfc="white", zorder=4, **_POINT)
        free = [groups[name][0] for name in names]
        ticks = time_ticks(ax, min(map(first_time, free)), scales.horizon, 5)
        label = "Time" + f" ({scales.time_unit})" * bool(scales.time_unit)
        ax.set_xlabel(label, **literal(label))
        counts = [numbers_at_risk(curve, ticks) for curve in free]
        short = [textwrap.shorten(visible(name), 18, placeholder="…") for name in names]
        draw_at_risk(ax, short, lines, counts, SIZE)
    plain = "Cumulative incidence" if scales.causes else "Risk" if rising else "Survival"
    _label(axes, titles, scales.quantity or plain, True)
    keys = [Line2D([], [], linewidth=1.5, **style) for style in styles.values()]
    labels = [f"{visible(name)}: risk {span}" for name, span in ranges.items()]
    keys.append(Line2D([], [], color=INK, mfc="white", **_POINT))
    legend_below(figure, keys, [*labels, "Predicted"])
    return figure
