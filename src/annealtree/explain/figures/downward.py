"""A tree that grows down the page, with a card for each leaf.

Every subtree has a strip of the page to itself, and every depth a strip across those. A node and
the label of its branch stay where the two strips cross, so nothing can overlap.
"""

from annealtree.explain.figures.drawing import (
    GREY,
    INK,
    PALE,
    SIZE,
    SMALL,
    Drawing,
    fill,
    packed,
    paragraph,
)
from annealtree.explain.figures.parts import LABEL, Parts

_PAD, _GAP, _STEM = 5.0, 6.0, 7.0
_NARROWEST, _WIDEST = 84.0, 150.0  # the text in a card
_SHORTEST, _LONGEST = 44.0, 100.0  # its chart's axis


def _cards(parts: Parts, room: float) -> tuple[dict[int, Drawing], str]:
    """Frame each end's heading and chart, all to one size. Return them, and their caption."""
    panels = parts.panels(_LONGEST, room / 2, shared=False)
    if panels.width > room:
        panels = parts.panels(max(_LONGEST + room - panels.width, _SHORTEST), room / 2, False)
    headings = {
        node: parts.heading(node, room).above(parts.slopes(node, room), 2.0) for node in parts.ends
    }
    width = max(panels.width, *(heading.width for heading in headings.values()))
    top = max(heading.height for heading in headings.values()) + _PAD + 1
    height = top + max(chart.height for chart in panels.charts.values())
    cards = {node: Drawing(width + 2 * _PAD, height + 0.7 * _PAD) for node in parts.ends}
    for node, card in cards.items():
        card.place(headings[node], _PAD, 0.7 * _PAD)
        card.place(panels.charts[node], _PAD, top)
        card.frame("#b8b8b8", 0.5)
    return cards, panels.caption


def _split_box(parts: Parts, node: int, room: float) -> Drawing:
    lines = [(line, SIZE, True, INK) for line in fill(parts.name(node + 1), room, SIZE, True)]
    lines += [(line, SMALL, False, GREY) for line in packed(parts.size(node), room)]
    text, slopes = paragraph(lines, pad=_PAD), parts.slopes(node, room)
    box = Drawing(max(text.width, slopes.width + 2 * _PAD), text.height)
    box.height += (slopes.height + _PAD) * bool(slopes.height)
    box.box(0, 0, box.width, box.height, PALE)
    box.place(text, (box.width - text.width) / 2, 0)
    box.place(slopes, (box.width - slopes.width) / 2, text.height)
    box.frame(GREY, 0.6)
    return box


def downward(parts: Parts, width: float) -> tuple[Drawing, str]:
    """Lay the tree out, within a width if it can be. Return it, and its charts' caption."""
    card = (width + _GAP) / len(parts.ends) - _GAP - 2 * _PAD
    widest = _WIDEST * (2 if parts.view.tree.slopes and not parts.children else 1)
    room = min(max(card, _NARROWEST), widest)
    boxes, caption = _cards(parts, room)
    for node in parts.children:
        boxes[node] = _split_box(parts, node, (2 if node else min(len(parts.ends), 3)) * room)
    labels = {0: Drawing()}
    for node in list(parts.depth)[1:]:
        lines = fill(parts.label(node), room, LABEL)
        labels[node] = paragraph([(line, LABEL, False, INK) for line in lines], pad=2.0)
    own = {node: max(boxes[node].width, labels[node].width) + _GAP for node in parts.depth}
    centre, _ = parts.centres(own)

    forks, label_middles, box_tops = [], [], []
    y = 0.0
    for level in range(max(parts.depth.values()) + 1):
        same_depth = [node for node, depth in parts.depth.items() if depth == level]
        between = max(labels[node].height for node in same_depth) + 2 * _STEM * (level > 0)
        forks.append(y)
        label_middles.append(y + between / 2)
        box_tops.append(y + between)
        tallest = max((boxes[n].height for n in same_depth if n in parts.children), default=0)
        y += between + tallest + _STEM

    page, parents = Drawing(), parts.view.tree.parent.tolist()
    for node, level in parts.depth.items():
        x, top = centre[node] - _GAP / 2, box_tops[level if node in parts.children else -1]
        page.place(boxes[node], x - boxes[node].width / 2, top)
        if node:
            label, middle, fork = labels[node], label_middles[level], forks[level]
            start, half = centre[parents[node]] - _GAP / 2, label.height / 2 + 1
            leaving = box_tops[level - 1] + boxes[parents[node]].height + 0.6
            parts.join(page, node, [start, start, x, x], [leaving, fork, fork, middle - half])
            parts.join(page, node, [x, x], [middle + half, top - 0.6])
            page.place(label, x - label.width / 2, middle - label.height / 2)
    return page, caption
