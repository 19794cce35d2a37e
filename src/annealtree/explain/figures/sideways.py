"""A tree that grows to the right, into a table with a row for each leaf.

The charts form a column over one axis, as in a forest plot. Where there is room, each condition
lies between its two branches. Otherwise it has a line of its own above them, as in an outline,
which takes little width at any depth.
"""

import numpy as np

from annealtree.explain.figures.drawing import (
    GREY,
    LEADING,
    PALE,
    RULE,
    SIZE,
    SMALL,
    Drawing,
    headed,
    text_width,
)
from annealtree.explain.figures.panels import Panels
from annealtree.explain.figures.parts import DETAILS, LABEL, Parts

_GAP, _PAD, _SPINE, _STEM = 8.0, 3.0, 3.0, 6.0
_NARROWEST = 96.0  # for a text beside a chart
_WRAPS = range(170, 49, -8)  # for a condition between its branches
_MOST_LINES = 4


def _condition(parts: Parts, node: int, width: float, outline: bool = True) -> Drawing:
    """Write the way into a node, and at a split its size and its slopes."""
    lines, (rows, *share) = parts.condition(node, width), parts.size(node)
    if node not in parts.children:
        return headed(lines, LABEL, False, [], width, False)
    size = ", ".join([rows, *share * (outline and not parts.detail.brief)])
    return headed(lines, LABEL, False, [size], width, outline).above(parts.slopes(node, width), 2.0)


def _root(parts: Parts, panels: Panels, width: float) -> Drawing:
    """Head the figure with the root's size and slopes, and with any title of the charts."""
    rows, *share = parts.size(0)
    root = headed([f"All {rows}"], SIZE, True, share, width, True)
    if parts.children:
        root.above(parts.slopes(0, width), 2.0)
    if panels.title:
        title = headed([], SMALL, False, [panels.title], width, False)
        left = width - max(panels.width, title.width)
        root.place(title, left, root.height - title.height * (root.width < left))
    return root


def _row(heading: Drawing, chart: Drawing, chart_left: float) -> Drawing:
    """Set a heading beside its chart."""
    row = Drawing(height=max(heading.height, chart.height))
    row.place(heading, 0, (row.height - heading.height) / 2)
    row.place(chart, chart_left, (row.height - chart.height) / 2)
    return row


def _rule(page: Drawing, left: float, right: float, y: float) -> None:
    page.box(left, y - 0.25, right, y + 0.25, RULE)


def _columns(parts: Parts, room: float) -> np.ndarray | None:
    """Return a width for each level's conditions, if they fit side by side in whole words."""
    nodes, levels = list(parts.depth)[1:], max(parts.depth.values())
    room -= _SPINE + levels * 2 * (_STEM + _PAD)
    for wrap in _WRAPS:
        columns = np.zeros(levels)
        for node in nodes:
            words = f"{parts.name(node)}: {parts.label(node)}".split()
            width = max(wrap, *(text_width(word, LABEL) for word in words))
            if len(lines := parts.condition(node, width)) > _MOST_LINES:
                return None
            widths = [text_width(line, LABEL) for line in lines]
            if node in parts.children:
                widths.append(text_width(parts.size(node)[0], SMALL))
                widths.append(parts.slopes(node, max(wrap, 0.8 * _NARROWEST)).width)
            level = parts.depth[node] - 1
            columns[level] = max(columns[level], *widths)
        if columns.sum() <= room:
            return columns + (room - columns.sum()) / levels
    return None


def _branching(
    parts: Parts, panels: Panels, rows: dict[int, Drawing], columns: np.ndarray, width: float
) -> Drawing:
    """Draw each condition in a box between its branches, and the rows after the last of them."""
    forks = _SPINE + np.append(0, (columns + 2 * (_STEM + _PAD)).cumsum())
    boxes = {}
    for node, row in rows.items():
        row.above(parts.slopes(node, row.width), 2.0)
    for node, depth in list(parts.depth.items())[1:]:
        label = _condition(parts, node, columns[depth - 1], outline=False)
        box = boxes[node] = Drawing(columns[depth - 1] + 2 * _PAD, label.height + 1.5 * _PAD)
        box.box(0, 0, box.width, box.height, PALE)
        box.place(label, _PAD, 0.75 * _PAD)
    own = {0: 0.0} | {node: box.height + 2 * _PAD for node, box in boxes.items()}
    heights = [max(own[node], row.height + 2 * _PAD) for node, row in rows.items()]
    # Rows of nearly one height look best all the same.
    alike = max(heights) <= min(heights) + 2 * LEADING * LABEL and parts.detail is DETAILS[0]
    own |= {node: max(heights) if alike else h for node, h in zip(rows, heights, strict=True)}
    page, (centre, height) = _root(parts, panels, width), parts.centres(own)
    top, left = page.height + _PAD, forks[-1] + _PAD
    y = {node: top + middle for node, middle in centre.items()} | {0: page.height + 1}
    parents = parts.view.tree.parent.tolist()
    for node, box in boxes.items():
        x, end = forks[parts.depth[node] - 1], forks[-1 if node in rows else parts.depth[node]]
        parts.join(page, node, [x, x, x + _STEM - 0.5], [y[parents[node]], y[node], y[node]])
        page.place(box, x + _STEM, y[node] - box.height / 2)
        page.line([x + _STEM + box.width + 0.3, end], y[node], GREY, 0.55)
        if node in rows:
            page.place(rows[node], left, y[node] - rows[node].height / 2)
            _rule(page, left, width, y[node] - own[node] / 2)
    page.height = top + height
    return page


def _outline(parts: Parts, panels: Panels, rows: dict[int, Drawing], width: float) -> Drawing:
    """Give each split a line above its branches. A leaf is beside its condition, or else under."""
    levels = max(parts.depth.values())
    indent = float(np.clip(0.2 * width / max(levels, 1), 6.5, 14.0 if width > 300 else 9.0))
    left, chart_left = width - max(row.width for row in rows.values()), width - panels.width
    beside = levels and left - indent * levels - 2 * _GAP >= 0.8 * _NARROWEST
    page, feet, parents = Drawing(), {}, parts.view.tree.parent.tolist()
    for node, depth in parts.depth.items():
        x, is_end = indent * depth, node in rows
        top = page.height + (_PAD if is_end else _PAD / 2) * bool(node)
        room = (left - 2 * _GAP if is_end and beside else width) - x
        label = _condition(parts, node, room) if node else _root(parts, panels, width)
        y = top + LEADING * LABEL / 2
        if is_end and beside:
            y = top + max(label.height, rows[node].height) / 2
            page.place(label, x, y - label.height / 2)
            page.place(rows[node], left, y - rows[node].height / 2)
            page.line([x + label.width + 2, left - _PAD - 1], y, GREY, 0.55)
        else:
            page.place(label, x, top)
            feet[node] = page.height + 1
        if is_end and not beside:
            chart, room = panels.charts[node], chart_left - _PAD - x
            if chart_left - _PAD - indent * levels >= _NARROWEST:
                page.place(_row(parts.heading(node, room), chart, room + _PAD), x, page.height)
            else:
                page.place(parts.heading(node, width - x, flat=True), x, page.height)
                page.place(chart, max(chart_left, indent * levels), page.height + 1)
        if node:
            spine = x - indent + _SPINE
            parts.join(page, node, [spine, spine, x - 2], [feet[parents[node]], y, y])
        if is_end:
            slopes = parts.slopes(node, width - x)
            page.place(slopes, x, page.height + 2 * bool(slopes.height))
            page.height += _PAD
            if node != parts.ends[-1]:
                _rule(page, left if beside else x, width, page.height)
    return page


def sideways(parts: Parts, width: float) -> tuple[Drawing, str]:
    """Lay the tree out, within a width if it can be. Return it, and its charts' caption."""
    panels = parts.panels(float(np.clip(0.18 * width, 48, 130)), max(0.2 * width, 64), shared=True)

    def table(room: float) -> dict[int, Drawing]:
        headings = {node: parts.heading(node, room) for node in parts.ends}
        chart_left = max(heading.width for heading in headings.values()) + _GAP
        rows, whole = {}, chart_left + panels.width
        for node, heading in headings.items():
            rows[node] = _row(heading, panels.charts[node], chart_left)
            rows[node].width = whole
        return rows

    rows = table(max(0.27 * width, 120))
    room = width - rows[parts.ends[0]].width - _PAD
    pages = []
    if parts.children and (columns := _columns(parts, room)) is not None:
        pages.append(_branching(parts, panels, rows, columns, width))
    if not pages or parts.detail.bare:
        rows = table(max((0.4 if parts.detail.brief else 0.34) * width, 120))
        pages.append(_outline(parts, panels, rows, width))
    page = min(pages, key=lambda page: page.height)
    page.place(panels.axis, max(page.width, width) - panels.width, page.height)
    return page, panels.caption
