"""Add a caption to a drawing of a tree or rule list, and turn it into a figure or an image."""

import io
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.explain.figures.drawing import (
    GREY,
    SIZE,
    SMALL,
    Drawing,
    paragraph,
    text_width,
    wrap,
)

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


def check_flag(name: str, value: Any) -> bool:
    """Return an argument that must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def captioned(page: Drawing, caption: str) -> Drawing:
    """Return a drawing with margins, and a caption under it."""
    characters = int(len(caption) * max(page.width, 220) / text_width(caption, SMALL))
    lines = wrap(caption, max(characters - 4, 20), most_lines=60)
    text = paragraph([(line, SMALL, False, GREY) for line in lines], "left")
    framed = Drawing()
    framed.place(page, _MARGIN + max(0, text.width - page.width) / 2, _MARGIN)
    framed.place(text, _MARGIN + _INDENT, framed.height + _GAP)
    framed.width, framed.height = framed.width + _MARGIN + _INDENT, framed.height + _MARGIN
    return framed


def _fill(figure: Figure, drawing: Drawing, scale: float) -> Axes:
    figure.set_size_inches(drawing.width * scale / 72, drawing.height * scale / 72)
    figure.set_layout_engine("none")
    ax = figure.add_axes((0, 0, 1, 1))
    drawing.draw(ax, scale)
    return ax


def show(drawing: Drawing, ax: Axes | None, scale: float) -> Axes:
    """Draw on an Axes, or on a new figure of the drawing's size."""
    if ax is None:
        import matplotlib.pyplot as plt

        return _fill(plt.figure(), drawing, scale)
    drawing.draw(ax, scale)
    return ax


def png(drawing: Drawing) -> bytes:
    """Return the picture that Jupyter shows, without touching pyplot's figures."""
    figure, image = Figure(), io.BytesIO()
    _fill(figure, drawing, 1.0)
    figure.savefig(image, format="png", dpi=120, facecolor="white")
    return image.getvalue()
