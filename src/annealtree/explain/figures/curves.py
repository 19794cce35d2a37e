"""All the leaves' survival curves on one pair of axes, above their numbers at risk."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import ScaledTranslation

from annealtree.core.survival import Curve
from annealtree.explain import words
from annealtree.explain.conditions import Condition, trace
from annealtree.explain.figures.canvas import check_canvas, check_flag
from annealtree.explain.figures.drawing import COLOURS, GREY, INK, literal, text_width, wrap
from annealtree.explain.figures.panels import curve_name, risk_scale
from annealtree.explain.text.leaf_table import rule_words
from annealtree.explain.times import first_time, numbers_at_risk, risk_time
from annealtree.explain.view import TreeView
from annealtree.tasks.survival import SurvivalSummary

DASHES: tuple[Any, ...] = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)))
_MOST_BANDS = 6  # more would hide the curves
_LINE = 88  # characters in the legend


def _chosen(view: TreeView, nodes: Any) -> list[int]:
    if nodes is None:
        return view.tree.leaves.tolist()
    given = np.atleast_1d(nodes)
    numbers = given.ndim == 1 and given.size and given.dtype.kind in "iu"
    if not (numbers and given.min() >= 0 and given.max() < view.tree.n_nodes):
        raise ValueError(
            f"nodes must list numbers from 0 to {view.tree.n_nodes - 1}, such as the leaves that "
            f"export_text shows, not {nodes!r}."
        )
    return list(dict.fromkeys(given.tolist()))


def _name(view: TreeView, node: int) -> str:
    return f"Leaf {node}" if view.tree.feature[node] < 0 else f"Node {node}"


def _rule(path: dict[int, Condition]) -> str:
    return rule_words(path, exact=False).replace(" >= ", " ≥ ").replace(" <= ", " ≤ ")


def _caption(view: TreeView, summary: SurvivalSummary, bands: bool) -> str:
    method = "Aalen-Johansen" if summary.has_causes else "Kaplan-Meier"
    sentences = [f"{'Weighted ' * view.weighted}{method} estimates on the training rows"]
    sentences[0] += ", with 95% intervals and bands." if bands else ", with 95% intervals."
    sentences += ["Numbers at risk count rows."] * view.weighted
    return " ".join(filter(None, [*sentences, view.note]))


def line_style(place: int) -> dict[str, Any]:
    """Tell curves apart by their dashes too, which print in grey."""
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": DASHES[place % len(DASHES)]}


def draw_curve(ax: Axes, curve: Curve, band: Any, style: dict[str, Any], rising: bool) -> Line2D:
    """Draw a survival curve, or if `rising` the risk. `band` has its two ends, or is empty."""
    time = np.append(first_time(curve), curve.time)
    values = np.insert([curve.survival, *band], 0, 1.0, axis=1)
    middle, *ends = 1 - values if rising else values
    if ends:
        ax.fill_between(time, ends[0], ends[1], step="post", color=style["color"], alpha=0.13, lw=0)
    return ax.step(time, middle, where="post", linewidth=1.5, clip_on=False, **style)[0]


def time_ticks(ax: Axes, first: float, last: float, most_steps: int) -> np.ndarray:
    """Give the axis of time its ends and round ticks, and return those."""
    last = last if last > first else first + 1
    ticks = np.asarray(MaxNLocator(most_steps, steps=[1, 2, 5, 10]).tick_values(first, last))
    ticks = np.array([float(f"{tick:.12g}") for tick in ticks])
    ticks = ticks[(first <= ticks) & (ticks <= last)]
    ax.set_xticks(ticks, [f"{tick:.12g}" for tick in ticks])
    ax.set_xlim(first, last)
    return ticks


def draw_at_risk(
    ax: Axes, names: list[str], lines: list[Line2D], counts: list[np.ndarray], size: float
) -> float:
    """Write the numbers at risk under the ticks. Return how far down they reach, in points."""

    def write(text: str, x: float, row: int, shift: float = 0, **style: Any) -> None:
        place, drop = ("axes fraction" if shift else "data", "axes fraction"), top + row * step
        style |= {"textcoords": "offset points", "annotation_clip": False, "va": "center"}
        ax.annotate(text, (x, 0), (shift, -drop), place, **literal(text, size), **style)

    top, step = 4.6 * size, 1.35 * size
    widest = max(text_width(f"{count:,}", size) for count in np.ravel(counts))
    left = -widest / 2 - size - max(text_width(name, size, bold=True) for name in names)
    write("Number at risk", 0, 0, left, color=INK, fontweight="bold")
    for row, (name, line, numbers) in enumerate(zip(names, lines, counts, strict=True), 1):
        write(name, 0, row, left, color=line.get_color(), fontweight="bold")
        for tick, count in zip(ax.get_xticks(), numbers, strict=True):
            write(f"{count:,}", tick, row, color=INK, ha="center")
    return top + step * (len(names) + 1.3)


def _draw_legend(
    ax: Axes, lines: list[Line2D], entries: list[list[str]], drop: float, size: float
) -> None:
    """List the curves under the table. The last entry is the caption, and has no line."""
    below = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
    legend = ax.legend(
        [*lines, Line2D([], [], linestyle="none")],
        ["\n".join(entry) for entry in entries],
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=below,
        frameon=False,
        fontsize=size,
        borderaxespad=0,
        borderpad=0,
    )
    for text in legend.get_texts():
        text.set(**literal(text.get_text(), size))
    legend.get_texts()[-1].set_color(GREY)


def plot_curves(
    view: TreeView,
    ax: Axes | None = None,
    *,
    nodes: Any = None,
    show_risk: bool = False,
    bands: bool | None = None,
    fontsize: float = 9,
) -> Axes:
    """Draw the curves, and return their Axes. The survival tree documents the arguments."""
    summary, time, small = view.summary, risk_time(view), 8 * check_canvas(ax, fontsize)
    assert isinstance(summary, SurvivalSummary)
    rising, shown = check_flag("show_risk", show_risk) or summary.has_causes, _chosen(view, nodes)
    bands = len(shown) <= _MOST_BANDS if bands is None else check_flag("bands", bands)
    # The table and the legend run from top to bottom as the curves do.
    shown.sort(key=lambda node: float(summary.risk(node, time)[0]), reverse=rising)
    names, (_, paths) = [_name(view, node) for node in shown], trace(view)
    entries = [
        wrap(f"{name}: {_rule(paths[node])}", _LINE, 5)
        + wrap(", ".join(words.risks(view, node)), _LINE)
        for name, node in zip(names, shown, strict=True)
    ]
    entries = [
        [f"{entry[0]}; {entry[1]}"] if len(entry) == 2 and len("; ".join(entry)) <= _LINE else entry
        for entry in entries
    ]
    entries.append(wrap(_caption(view, summary, bands), _LINE, 30))
    if ax is None:
        import matplotlib.pyplot as plt

        n_lines = 1.35 * len(shown) + sum(1.2 * len(entry) + 0.5 for entry in entries)
        inches = np.array([54, 34 + n_lines]) * small / 72 + (0.6, 0)
        ax = plt.subplots(figsize=inches, layout="constrained")[1]

    # A leaf's style follows its number, so it is the same in any cohort and any choice of nodes.
    place, lines = [*view.tree.leaves, *view.tree.splits].index, []
    for node in shown:
        curve, band = summary.event_curve(node), summary.band(node) if bands else ()
        lines.append(draw_curve(ax, curve, band, line_style(place(node)), rising))
    ticks = time_ticks(ax, first_time(summary.curve(0)), summary.curve(0).time[-1], 7)
    ax.set_ylim(0, risk_scale(summary, shown) if rising else 1)
    ax.axvline(time, color=GREY, linewidth=0.7, linestyle=":", zorder=1)
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    label = words.time_axis(view)
    ax.set_xlabel(label, **literal(label, fontsize))
    ax.set_ylabel(curve_name(summary, rising), fontsize=fontsize)
    ax.tick_params(labelsize=small)
    ax.spines[["top", "right"]].set_visible(False)
    counts = [numbers_at_risk(summary.curve(node), ticks) for node in shown]
    _draw_legend(ax, lines, entries, draw_at_risk(ax, names, lines, counts, small), small)
    return ax
