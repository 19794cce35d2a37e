"""From a sketch to a captioned figure or image, alike for trees and rule lists."""

import io
from numbers import Real
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.explain.text_layout import GREY, SIZE, SMALL, Sketch, paragraph, text_width, wrap

_MARGIN, _INDENT, _GAP = 5.0, 3.0, 6.0


def check_canvas(ax: Any, fontsize: Any) -> float:
    """Check the arguments of a `plot` method, and return the scale that the font size asks for."""
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes or None, not a {type(ax).__name__}. To write a "
            "file, call plot().figure.savefig(path)."
        )
    if not (isinstance(fontsize, Real) and 1 <= float(fontsize) <= 100):
        raise ValueError(f"fontsize must be a number from 1 to 100, not {fontsize!r}.")
    return float(fontsize) / SIZE


def captioned(page: Sketch, caption: str) -> Sketch:
    """Return a sketch with margins, and a caption under it."""
    characters = int(len(caption) * max(page.width, 220) / text_width(caption, SMALL))
    lines = wrap(caption, max(characters - 4, 20), most_lines=30)
    text = paragraph([(line, SMALL, False, GREY) for line in lines], "left")
    whole = Sketch()
    whole.place(page, _MARGIN + max(0, text.width - page.width) / 2, _MARGIN)
    whole.place(text, _MARGIN + _INDENT, whole.height + _GAP)
    whole.width, whole.height = whole.width + _MARGIN + _INDENT, whole.height + _MARGIN
    return whole


def _fill(figure: Figure, sketch: Sketch, scale: float) -> Axes:
    figure.set_size_inches(sketch.width * scale / 72, sketch.height * scale / 72)
    figure.set_layout_engine("none")
    ax = figure.add_axes((0, 0, 1, 1))
    sketch.draw(ax, scale)
    return ax


def show(sketch: Sketch, ax: Axes | None, scale: float) -> Axes:
    """Draw on an Axes, or on a new figure of the sketch's size."""
    if ax is None:
        import matplotlib.pyplot as plt

        return _fill(plt.figure(), sketch, scale)
    sketch.draw(ax, scale)
    return ax


def png(sketch: Sketch) -> bytes:
    """Return the picture that Jupyter shows, without touching pyplot's figures."""
    figure, image = Figure(), io.BytesIO()
    _fill(figure, sketch, 1.0)
    figure.savefig(image, format="png", dpi=120, facecolor="white")
    return image.getvalue()
