"""Add a caption to a drawing of a tree or rule list, and turn it into a figure or an image."""

import io
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.explain.figures.drawing import (
    GREY,
    SIZE,
    SMALL,
    Drawing,
    fill,
    paragraph,
)

MARGIN, _GAP = 3.0, 6.0


class Sheet(NamedTuple):
    """A finished drawing, and its notes, whether or not they are drawn."""

    drawing: Drawing
    caption: str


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


def captioned(page: Drawing, caption: str, width: float | None = None, notes: bool = True) -> Sheet:
    """Centre a drawing between margins, in a given width or its own, with any notes under it."""
    room = max(page.width, 220.0 * notes if width is None else width - 2 * MARGIN)
    framed = Drawing()
    framed.place(page, MARGIN + (room - page.width) / 2, MARGIN)
    if notes:
        lines = [(line, SMALL, False, GREY) for line in fill(caption, room, most_lines=200)]
        framed.place(paragraph(lines, "left"), MARGIN, framed.height + _GAP)
    framed.width, framed.height = room + 2 * MARGIN, framed.height + MARGIN
    return Sheet(framed, caption)


def _fill(figure: Figure, drawing: Drawing, scale: float) -> Axes:
    figure.set_size_inches(drawing.width * scale / 72, drawing.height * scale / 72)
    figure.set_layout_engine("none")
    ax = figure.add_axes((0, 0, 1, 1))
    drawing.draw(ax, scale)
    return ax


def show(sheet: Sheet, ax: Axes | None, scale: float) -> Axes:
    """Draw on an Axes, or on a new figure of the drawing's size. The Axes keeps the caption."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = _fill(plt.figure(), sheet.drawing, scale)
    else:
        sheet.drawing.draw(ax, scale)
    ax.caption = sheet.caption  # type: ignore[attr-defined]
    return ax


def png(sheet: Sheet) -> bytes:
    """Return the picture that Jupyter shows, without touching pyplot's figures."""
    figure, image = Figure(), io.BytesIO()
    _fill(figure, sheet.drawing, 1.0)
    figure.savefig(image, format="png", dpi=120, facecolor="white")
    return image.getvalue()
