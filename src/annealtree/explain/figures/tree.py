"""A tree as a figure, in matplotlib alone.

Every subtree has a strip of the page to itself, as wide as its widest level, and every depth a
strip across those. A node and the label of its branch stay where the two strips cross, so nothing
can overlap. The leaves line up at the far end, where their charts can be compared.
"""

from numbers import Integral
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from annealtree.explain import words
from annealtree.explain.caveats import footnotes
from annealtree.explain.conditions import trace, unseen_rules
from annealtree.explain.figures.canvas import captioned, check_canvas, check_flag, png, show
from annealtree.explain.figures.drawing import (
    GREY,
    INK,
    SIZE,
    SMALL,
    Drawing,
    paragraph,
    size_in_points,
    wrap,
)
from annealtree.explain.figures.panels import draw_panels
from annealtree.explain.times import risk_time
from annealtree.explain.view import TreeView
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.effect import EffectSummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

_MOST_LEAVES = 64
_MOST_LEAVES_SIDE_BY_SIDE = 8
_PAD, _GAP, _STEM = 5.0, 6.0, 7.0
_NAME_LINE, _DETAIL_LINE, _LEVELS_SHOWN = 26, 34, 75


def _survival_heading(view: TreeView, summary: SurvivalSummary, node: int) -> tuple[str, list[str]]:
    interval = words.risk_at(summary, node, risk_time(view))[1]
    size = words.counted(summary.rows[node], "row"), words.counted(summary.events[node], "event")
    details = [f"95% interval: {interval}", *words.predicted_risk(view, node)]
    details.append(f"{_place(view, node)}, {', '.join(size)}")
    if summary.competing is None:
        details.append(words.median(view, summary, node))
    else:
        details.append(words.counted(summary.competing[node], "competing event"))
    return words.risk(view, node), details + [words.outcome(view, node)] * _is_leaf(view, node)


def _is_leaf(view: TreeView, node: int) -> bool:
    return bool(view.tree.feature[node] < 0)


def _place(view: TreeView, node: int) -> str:
    if _is_leaf(view, node):
        return f"leaf {node}"
    return f"{view.tree.accumulate((view.tree.feature < 0).astype(int))[node]:,} leaves, pooled"


def _heading(view: TreeView, node: int) -> Drawing:
    summary, is_leaf = view.summary, _is_leaf(view, node)
    size = words.counted(summary.rows[node], "row")
    title, details = _place(view, node), [size]
    if is_leaf:
        title, details = words.outcome(view, node), [f"{title}, {size}"]
    if isinstance(summary, SurvivalSummary):
        title, details = _survival_heading(view, summary, node)
    elif isinstance(summary, EffectSummary):
        details += [*words.arm_sizes(view, node), f"rows' mean {words.own_mean(summary, node)}"]
    elif isinstance(summary, RegressionSummary):
        mean = words.own_mean(summary, node)
        spread = f"SD {words.rounded(summary.std[node])}"
        if summary.exposure is None:
            details.append(spread if mean == title else f"rows' mean {mean}, {spread}")
        else:
            details.append(words.total_over_exposure(summary, node))
        title = "predicted " * is_leaf + title
    elif isinstance(summary, ClassSummary) and is_leaf:
        chosen = int(view.prediction[node])
        chance = words.percent(words.probabilities(view, summary)[node, chosen])
        details += [f"predicted chance {chance}"] * (
            chance != words.percent(summary.shares[node, chosen])
        )
    lines = [(line, SIZE, True, INK) for line in wrap(title, _NAME_LINE, 4)]
    lines += [(line, SMALL, False, GREY) for text in details for line in wrap(text, _DETAIL_LINE)]
    return paragraph(lines, "left")


def _cards(
    view: TreeView, ends: list[int], down: bool, show_risk: bool
) -> tuple[dict[int, Drawing], str]:
    """Frame each leaf's heading and chart, all to one size. Return them, and their caption."""
    charts, caption = draw_panels(view, ends, not down, show_risk)
    for node in ends:
        if _is_leaf(view, node) and (reason := words.overruled(view, node)):
            lines = wrap(f"{reason[0].upper()}{reason[1:]}.", _DETAIL_LINE - 4, 12)
            said = paragraph([(line, SMALL, False, INK) for line in lines], "left")
            charts[node].place(said, 0, charts[node].height + 2)
    headings = {node: _heading(view, node) for node in ends}
    heading = np.max([(h.width, h.height) for h in headings.values()], axis=0)
    chart = np.max([(c.width, c.height) for c in charts.values()], axis=0)
    offset = np.array([0, heading[1] + 3] if down else [heading[0] + 2 * _GAP, 0])
    width, height = np.maximum(heading, offset + chart)
    cards = {}
    for node in ends:
        card = cards[node] = Drawing(width + 2 * _PAD, height + 1.4 * _PAD)
        for part, (x, y) in ((headings[node], (0, 0)), (charts[node], offset)):
            card.place(part, _PAD + x, 0.7 * _PAD + (y if down else (height - part.height) / 2))
        card.frame("#c4c4c4", 0.6)
    return cards, caption


def _split_box(view: TreeView, node: int, name: str) -> Drawing:
    summary, details = view.summary, [words.counted(view.summary.rows[node], "row")]
    if isinstance(summary, ClassSummary) and len(view.labels) == 2:
        label = words.visible(view.labels[view.positive])
        share = f"{label}: {words.percent(summary.shares[node, view.positive])}"
        details += ["weighted share of"] * view.weighted + wrap(share, _NAME_LINE, 4)
    lines = [(line, SIZE, True, INK) for line in wrap(name, _NAME_LINE)]
    box = paragraph(lines + [(line, SMALL, False, GREY) for line in details], pad=_PAD)
    box.box(0, 0, box.width, box.height, "#f3f3f3")
    box.frame(GREY)
    return box


def _lay_out(view: TreeView, max_depth: int, down: bool, show_risk: bool = False) -> Drawing:
    """Draw the tree from the top down, or else from left to right."""
    tree, depth = view.tree, view.tree.depth
    nodes = np.flatnonzero(depth <= max_depth).tolist()
    children = {
        node: (node + 1, int(tree.right[node]))
        for node in nodes
        if tree.feature[node] >= 0 and depth[node] < max_depth
    }
    branches, _ = trace(view)
    leaves = [node for node in nodes if node not in children]
    boxes, caption = _cards(view, leaves, down, show_risk)
    for node in children:
        boxes[node] = _split_box(view, node, branches[node + 1].name)
    labels = {0: Drawing()}
    for node in nodes[1:]:
        lines = wrap(branches[node].label(_LEVELS_SHOWN), _NAME_LINE)
        labels[node] = paragraph([(line, SIZE - 0.5, False, INK) for line in lines], pad=2.0)

    # "Along" is the way that the tree grows, and "across" is at right angles to it.
    def along(part: Drawing) -> float:
        return part.height if down else part.width

    def across(part: Drawing) -> float:
        return part.width if down else part.height

    own = {node: max(across(boxes[node]), across(labels[node])) + _GAP for node in nodes}
    strip: dict[int, float] = {}
    for node in reversed(nodes):
        strip[node] = max(own[node], sum(strip[child] for child in children.get(node, ())))
    start = {0: 0.0}
    for node, (first, second) in children.items():
        start[first] = start[node] + (strip[node] - strip[first] - strip[second]) / 2
        start[second] = start[first] + strip[first]
    centre: dict[int, float] = {}
    for node in reversed(nodes):
        least, most = start[node] + own[node] / 2, start[node] + strip[node] - own[node] / 2
        ends = [centre[child] for child in children.get(node, ())] or [least, most]
        centre[node] = min(max(sum(ends) / 2, least), most)

    forks, label_middles, box_starts = [], [], []
    position = 0.0
    for level in range(depth[nodes].max() + 1):
        same_depth = [node for node in nodes if depth[node] == level]
        room = max(along(labels[node]) for node in same_depth) + 2 * _STEM * (level > 0)
        forks.append(position)
        label_middles.append(position + room / 2)
        box_starts.append(position + room)
        position += (
            room + max((along(boxes[n]) for n in same_depth if n in children), default=0) + _STEM
        )

    page = Drawing()

    def put(part: Drawing, node: int, at: float) -> None:
        corner = (centre[node] - across(part) / 2, at)
        page.place(part, *(corner if down else corner[::-1]))

    def join(sideways: list[float], forward: list[float], bold: bool) -> None:
        x, y = (sideways, forward) if down else (forward, sideways)
        page.line(x, y, GREY, 1.5 if bold else 0.6)

    for node, parent in zip(nodes, tree.parent[nodes], strict=True):
        level, here = depth[node], centre[node]
        begin = box_starts[level if node in children else -1]
        put(boxes[node], node, begin)
        if parent >= 0:
            bold, half = branches[node].missing, along(labels[node]) / 2
            there, fork, middle = centre[parent], forks[level], label_middles[level]
            leaving = box_starts[level - 1] + along(boxes[parent]) + 0.6
            join([there, there, here, here], [leaving, fork, fork, middle - half - 1], bold)
            join([here, here], [middle + half + 1, begin - 0.6], bold)
            put(labels[node], node, middle - half)

    notes = [caption] + ["A missing value takes the bold branch."] * bool(children)
    notes += (
        unseen_rules(view, "right" if down else "lower") + " ".join(footnotes(view)).splitlines()
    )
    return captioned(page, " ".join(notes))


def _n_drawn(view: TreeView, max_depth: int) -> int:
    """Count the leaves of the tree cut at a depth."""
    return int((view.tree.depth[view.tree.splits] < max_depth).sum()) + 1


def _grows_down(view: TreeView, max_depth: int) -> bool:
    return _n_drawn(view, max_depth) <= _MOST_LEAVES_SIDE_BY_SIDE


def _deepest(view: TreeView, most_leaves: int) -> int:
    depths = range(view.tree.depth.max() + 1)
    return max(depth for depth in depths if _n_drawn(view, depth) <= most_leaves)


def plot_tree(
    view: TreeView,
    ax: Axes | None = None,
    *,
    max_depth: int | None = None,
    fontsize: float = 9,
    direction: Literal["auto", "down", "right"] = "auto",
    show_risk: bool = False,
) -> Axes:
    """Draw a tree, and return its Axes. The estimators' `plot` documents the arguments."""
    if max_depth is not None and not (isinstance(max_depth, Integral) and max_depth >= 0):
        raise ValueError(f"max_depth must be None or a whole number from 0, not {max_depth!r}.")
    scale = check_canvas(ax, fontsize)
    if direction not in ("auto", "down", "right"):
        raise ValueError(f"direction must be 'auto', 'down' or 'right', not {direction!r}.")
    if check_flag("show_risk", show_risk) and not isinstance(view.summary, SurvivalSummary):
        raise ValueError("show_risk needs a survival tree. Leave it out.")
    depth = _deepest(view, _MOST_LEAVES) if max_depth is None else max_depth
    down = _grows_down(view, depth) if direction == "auto" else direction == "down"
    drawing = _lay_out(view, depth, down, show_risk)
    if ax is not None and direction == "auto":
        room = size_in_points(ax)

        def fit(drawing: Drawing) -> float:
            return min(scale, *(room / (drawing.width, drawing.height)))

        if fit(drawing) < scale:
            turned = _lay_out(view, depth, not down, show_risk)
            drawing = turned if fit(turned) > 1.2 * fit(drawing) else drawing
    return show(drawing, ax, scale)


def display_bundle(view: TreeView) -> dict[str, bytes]:
    """Return the picture that Jupyter shows, by MIME type, without touching pyplot's figures."""
    depth = _deepest(view, _MOST_LEAVES // 2)
    return {"image/png": png(_lay_out(view, depth, _grows_down(view, depth)))}
