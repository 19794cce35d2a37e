"""What the study's figures share: the methods' colours, legends, and trees that fit a page."""

from collections.abc import Iterable
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

PAGE_WIDTH = 7.5  # inches: on a page's 6, type of 10 points is still 8

# Okabe and Ito's colours, each with a marker of its own for print.
_STYLES: dict[str, dict[str, Any]] = {
    "peer": {"color": "#E69F00", "marker": "s"},
    "local": {"color": "#56B4E9", "marker": "^"},
    "thesis": {"color": "#D55E00", "marker": "o"},
    "anneal": {"color": "#009E73", "marker": "D"},
}
_FURTHER_COLOURS = ("#CC79A7", "#0072B2", "#000000", *colormaps["tab20b"](range(0, 20, 5)).tolist())
_FURTHER_MARKERS = "vPX*<>hp"  # eight markers and seven colours make 56 different pairs


def styles(methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return a colour and a marker for each method. The study's own four always keep theirs."""
    methods = list(methods)
    further = {
        method: {
            "color": _FURTHER_COLOURS[place % len(_FURTHER_COLOURS)],
            "marker": _FURTHER_MARKERS[place % len(_FURTHER_MARKERS)],
        }
        for place, method in enumerate(method for method in methods if method not in _STYLES)
    }
    return {method: (_STYLES | further)[method] for method in methods}


def tidy(ax: Axes) -> None:
    """Give a chart a faint grid, and no frame."""
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def log_axis(ax: Axes, which: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers and few ticks, which draw faster."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def legend_below(figure: Figure, entries: dict[str, Any], columns: int = 4) -> None:
    """Add a legend of labels and their artists, and make the figure taller by as much."""
    longest = max(map(len, entries))
    columns = max(1, min(columns, int(figure.get_figwidth() / (0.6 + 0.075 * longest))))
    figure.set_figheight(figure.get_figheight() + 0.22 * -(-len(entries) // columns))
    # matplotlib may drop a label that starts with "_", and reads "$" as a formula.
    blank = [" "] * len(entries)
    legend = figure.legend(
        entries.values(), blank, loc="outside lower center", ncols=columns, frameon=False
    )
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)


def tree_figure(model: Any, heading: list[str], **options: Any) -> Figure:
    """Draw a tree under a heading, at the width of a journal's page."""
    ax = model.plot(width=7.1, **options)
    ax.set_title("\n".join(heading), fontsize=10, parse_math=False)
    return ax.figure
