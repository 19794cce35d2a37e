"""A tree as a figure: choose the layout that suits the room, and caption it."""

import math
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, Literal

from matplotlib.axes import Axes

from annealtree.explain.caveats import footnotes
from annealtree.explain.conditions import unseen_rules
from annealtree.explain.figures.canvas import (
    MARGIN,
    Sheet,
    captioned,
    check_canvas,
    check_flag,
    png,
    show,
)
from annealtree.explain.figures.downward import downward
from annealtree.explain.figures.drawing import size_in_points
from annealtree.explain.figures.parts import DETAILS, Parts
from annealtree.explain.figures.sideways import sideways
from annealtree.explain.slopes import subject
from annealtree.explain.view import TreeView
from annealtree.tasks.survival import SurvivalSummary

_MOST_LEAVES = 64
_SCREEN = 9.5 * 72  # the widest figure that a notebook shows at about its true size
_PAGE_HEIGHT, _LEAVES_ON_A_PAGE = 9 * 72, 8
_NARROWEST_CARD = 100.0


def _sheet(parts: Parts, down: bool, width: float, notes: bool, exact: bool) -> Sheet:
    """Lay the tree out for a width. Unless that is `exact`, the figure may be narrower."""
    drawing, caption = (downward if down else sideways)(parts, width - 2 * MARGIN)
    sentences = [caption] + ["A missing value takes the bold branch."] * bool(parts.children)
    if parts.view.tree.slopes:
        changed = subject(parts.view)
        sentences.append(f"Tinted: slopes, which change the {changed} for every row beneath them.")
    sentences += unseen_rules(parts.view, "right" if down else "lower")
    sentences += " ".join(footnotes(parts.view)).splitlines()
    return captioned(drawing, " ".join(sentences), width if exact else None, notes)


def _n_drawn(view: TreeView, max_depth: int) -> int:
    """Count the leaves of the tree cut at a depth."""
    return int((view.tree.depth[view.tree.splits] < max_depth).sum()) + 1


def _deepest(view: TreeView, most_leaves: int) -> int:
    depths = range(view.tree.depth.max() + 1)
    return max(depth for depth in depths if _n_drawn(view, depth) <= most_leaves)


def _sheets(
    parts: Parts, direction: str, width: float, notes: bool = True, exact: bool = False
) -> Iterator[Sheet]:
    """Yield layouts for a width, from the most detailed and the most like a tree."""
    may_fit = _NARROWEST_CARD * len(parts.ends) <= width
    ways = {"down": [True], "right": [False], "auto": [True] * may_fit + [False]}[direction]
    for detail in DETAILS:
        for down in ways:
            less = Parts(parts.view, parts.max_depth, detail, parts.show_risk)
            yield _sheet(less, down, width, notes, exact)


def _best(sheets: Iterator[Sheet], excess: Callable[[Sheet], tuple[float, ...]]) -> Sheet:
    """Return the first sheet that exceeds its room by nothing, or else the one that does least."""
    tried = []
    for sheet in sheets:
        if max(excess(sheet)) < 1e-6:
            return sheet
        tried.append(sheet)
    return min(tried, key=excess)


def _for_screen(parts: Parts, direction: str, notes: bool = True) -> Sheet:
    sheets = _sheets(parts, direction, math.inf if direction == "down" else _SCREEN, notes)
    first = next(sheets)
    return next(sheets) if direction == "auto" and first.drawing.width > _SCREEN + 1e-6 else first


def _for_print(parts: Parts, direction: str, notes: bool, inches: float, scale: float) -> Sheet:
    width = inches * 72 / scale
    height = _PAGE_HEIGHT / scale * max(1, len(parts.ends) / _LEAVES_ON_A_PAGE)

    def excess(sheet: Sheet) -> tuple[float, float]:
        return max(round(sheet.drawing.width - width, 6), 0), sheet.drawing.height - height

    sheet = _best(_sheets(parts, direction, width, notes, exact=True), excess)
    if excess(sheet)[0]:
        remedy = "leave out direction" if direction == "down" else "lower fontsize or max_depth"
        raise ValueError(f"This tree does not fit width={inches:g} inches. Raise it, or {remedy}.")
    return sheet


def _for_axes(parts: Parts, direction: str, notes: bool, ax: Axes, scale: float) -> Sheet:
    """Choose the fullest layout that shrinks least. An Axes may be too small for any."""
    width, height = (size_in_points(ax) / scale).tolist()

    def shrinkage(sheet: Sheet) -> float:
        return max(sheet.drawing.width / width, sheet.drawing.height / height, 1.0)

    sheet = next(_sheets(parts, direction, max(width, 200.0), notes))
    if shrinkage(sheet) > 1 + 1e-6:
        # Shrinking makes room across too.
        wider = max(width * math.sqrt(shrinkage(sheet)), 200.0)
        others = next(_sheets(parts, direction, wider, notes)), _for_screen(parts, direction, notes)
        sheet = min(sheet, *others, key=shrinkage)
    return sheet


def _check_width(width: Any, ax: Axes | None) -> None:
    if isinstance(width, bool) or not (isinstance(width, Real) and 1 <= float(width) <= 60):
        raise ValueError(f"width must be None or a number of inches from 1 to 60, not {width!r}.")
    if ax is not None:
        raise ValueError("width makes a new figure, and ax has a width of its own. Give only one.")


def plot_tree(
    view: TreeView,
    ax: Axes | None = None,
    *,
    width: float | None = None,
    notes: bool = True,
    max_depth: int | None = None,
    fontsize: float = 9,
    direction: Literal["auto", "down", "right"] = "auto",
    show_risk: bool = False,
) -> Axes:
    """Draw a tree, and return its Axes. The estimators' `plot` documents the arguments."""
    if max_depth is not None and not (isinstance(max_depth, Integral) and max_depth >= 0):
        raise ValueError(f"max_depth must be None or a whole number from 0, not {max_depth!r}.")
    scale, notes = check_canvas(ax, fontsize), check_flag("notes", notes)
    if direction not in ("auto", "down", "right"):
        raise ValueError(f"direction must be 'auto', 'down' or 'right', not {direction!r}.")
    if check_flag("show_risk", show_risk) and not isinstance(view.summary, SurvivalSummary):
        raise ValueError("show_risk needs a survival tree. Leave it out.")
    depth = _deepest(view, _MOST_LEAVES) if max_depth is None else max_depth
    parts = Parts(view, depth, show_risk=show_risk)
    if width is not None:
        _check_width(width, ax)
        sheet = _for_print(parts, direction, notes, float(width), scale)
    elif ax is not None:
        sheet = _for_axes(parts, direction, notes, ax, scale)
    else:
        sheet = _for_screen(parts, direction, notes)
    return show(sheet, ax, scale)


def display_bundle(view: TreeView) -> dict[str, bytes]:
    """Return the picture that Jupyter shows, by MIME type, without touching pyplot's figures."""
    return {"image/png": png(_for_screen(Parts(view, _deepest(view, _MOST_LEAVES // 2)), "auto"))}
