"""The texts of a tree's figure, each wrapped to the room that a layout gives it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from annealtree.core.slopes import Slope
from annealtree.explain import words
from annealtree.explain.conditions import Condition, trace
from annealtree.explain.figures.drawing import (
    COLOURS,
    GREY,
    INK,
    SIZE,
    SMALL,
    Drawing,
    fill,
    fill_both,
    headed,
    packed,
    paragraph,
    shortened,
    text_width,
)
from annealtree.explain.figures.panels import Panels, Size, draw_panels
from annealtree.explain.slopes import typeset, worded
from annealtree.explain.times import risk_time
from annealtree.explain.view import TreeView
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.effect import EffectSummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

LABEL = 8.0  # the size of a branch's text
_TINT, _INSET = "#e3eff7", 3.5


class Detail(NamedTuple):
    """How much a figure says."""

    characters: int  # of a name, or of a list of levels
    labels: int  # classes or treatments in a leaf
    lines: int  # for the name of one of those
    height: float  # of a curve
    brief: bool = False  # whether a leaf keeps only its main figures
    bare: bool = False  # whether it leaves its observed ones to the chart


# A figure that is too tall for its page tries the next.
DETAILS = (
    Detail(120, words.MOST_LABELS, 3, 44.0),
    Detail(75, words.MOST_LABELS, 1, 32.0),
    Detail(60, 4, 1, 28.0),
    Detail(44, 3, 1, 26.0, brief=True),
    Detail(44, 3, 1, 22.0, brief=True, bare=True),
    Detail(28, 2, 1, 20.0, brief=True, bare=True),
)


@dataclass(frozen=True, eq=False)
class Parts:
    """A tree cut at a depth, and the parts from which a layout makes its figure."""

    view: TreeView
    max_depth: int
    detail: Detail = DETAILS[0]
    show_risk: bool = False

    @cached_property
    def depth(self) -> dict[int, int]:
        """The depth of each node that is drawn, in preorder."""
        depths = enumerate(self.view.tree.depth.tolist())
        return {node: depth for node, depth in depths if depth <= self.max_depth}

    @cached_property
    def children(self) -> dict[int, tuple[int, int]]:
        """The children of each split that is drawn."""
        right = self.view.tree.right.tolist()
        above = (node for node, depth in self.depth.items() if depth < self.max_depth)
        return {node: (node + 1, right[node]) for node in above if right[node] >= 0}

    @cached_property
    def ends(self) -> list[int]:
        """The leaves, and the splits whose leaves are pooled."""
        return [node for node in self.depth if node not in self.children]

    @cached_property
    def branches(self) -> dict[int, Condition]:
        """The branch into each node but the root."""
        return trace(self.view)[0]

    def centres(self, own: dict[int, float]) -> tuple[dict[int, float], float]:
        """Give each subtree a strip to itself, given each node's breadth.

        Return the middle of each node, between its children, and the breadth of the whole tree.
        """
        strip: dict[int, float] = {}
        for node in reversed(self.depth):
            strip[node] = max(own[node], sum(strip[c] for c in self.children.get(node, ())))
        start = {0: 0.0}
        for node, (first, second) in self.children.items():
            start[first] = start[node] + (strip[node] - strip[first] - strip[second]) / 2
            start[second] = start[first] + strip[first]
        centre: dict[int, float] = {}
        for node in reversed(self.depth):
            least, most = start[node] + own[node] / 2, start[node] + strip[node] - own[node] / 2
            ends = [centre[child] for child in self.children.get(node, ())] or [least, most]
            centre[node] = min(max(sum(ends) / 2, least), most)
        return centre, strip[0]

    def join(self, page: Drawing, node: int, x: list[float], y: list[float]) -> None:
        """Draw a piece of the branch into a node, in bold if missing values take it."""
        page.line(x, y, GREY, 1.4 if self.branches[node].missing else 0.55)

    def panels(self, length: float, name_width: float, shared: bool) -> Panels:
        """Chart the ends. Charts that share one axis are stacked, and so are shorter."""
        height = self.detail.height * (1 if shared else 1.4)
        size = Size(length, height, self.detail.labels, name_width, self.detail.lines, shared)
        return draw_panels(self.view, self.ends, size, self.show_risk)

    def name(self, node: int) -> str:
        """Name what is tested on the way into a node."""
        return shortened(self.branches[node].name, self.detail.characters)

    def label(self, node: int) -> str:
        """Give the values that lead into a node."""
        return self.branches[node].label(min(self.detail.characters, 75))

    def condition(self, node: int, width: float) -> list[str]:
        """Give both in lines, which break between the two if they can."""
        name, label, branch = self.name(node), self.label(node), self.branches[node]
        if branch.one_of_two:
            label = f"= {label}"
        elif branch.column.kind == "category" or label[:2] not in ("< ", "≤ ", "≥ "):
            name += ":"
        return fill_both(name, label, width, LABEL)

    def size(self, node: int) -> list[str]:
        """Count the rows at a split, and give their share of the class that the leaves give."""
        view, summary = self.view, self.view.summary
        phrases = [words.counted(summary.rows[node], "row")]
        if isinstance(summary, ClassSummary) and len(view.labels) == 2:
            share = words.percent(summary.shares[node, view.positive])
            phrases.append(f"{'weighted ' * view.weighted}{self._positive}: {share}")
        return phrases

    def slopes(self, node: int, width: float) -> Drawing:
        """Set a node's slopes on a tint behind a bar, which tells them from splits in grey too."""
        said = [self._slope(slope) for slope in self.view.tree.slopes if slope.node == node]
        block, room = Drawing(), width - 2 * _INSET
        if not said:
            return block
        hang = max(text_width(change, SMALL, True) for change, _ in said) + 2
        beside = room - hang >= 80
        for change, step in said:
            top = block.height
            block.above(paragraph([(change, SMALL, True, INK)], "left"))
            lines = packed([step], room - hang * beside)
            text = paragraph([(line, SMALL, False, INK) for line in lines], "left")
            block.place(text, hang * beside, top if beside else block.height)
        tinted = Drawing(block.width + 2 * _INSET, block.height + 3)
        tinted.box(0, 0, tinted.width, tinted.height, _TINT)
        tinted.box(0, 0, 1.5, tinted.height, COLOURS[0])
        tinted.place(block, _INSET + 1, 1.5)
        return tinted

    def _slope(self, slope: Slope) -> tuple[str, str]:
        view, most = self.view, self.detail.characters
        wording, name = worded(view, slope), words.visible(view.schema[slope.feature].name)
        step = wording.step.replace(name, shortened(name, most))
        step = f"{step} (within {wording.limits})" if wording.limits else shortened(step, most + 60)
        subject = wording.subject.split()[0].removeprefix("prediction")
        return f"{subject} {typeset(wording.change)}".lstrip(), step

    def heading(self, node: int, width: float, flat: bool = False) -> Drawing:
        """Say what an end predicts, and on what evidence. A `flat` heading may save a line."""
        title, of, details = self._heading(node)
        lines = fill(title, width, SIZE, True, 4)
        block = headed(lines, SIZE, True, of or details, width, flat or bool(of))
        block.above(headed([], SIZE, True, details * bool(of), width, False))
        if self._is_leaf(node) and (reason := words.overruled(self.view, node)):
            said = fill(f"{reason[0].upper()}{reason[1:]}.", width, most_lines=12)
            block.above(paragraph([(line, SMALL, False, INK) for line in said], "left"))
        return block

    @property
    def _positive(self) -> str:
        return shortened(words.positive_class(self.view), min(self.detail.characters, 60))

    def _is_leaf(self, node: int) -> bool:
        return bool(self.view.tree.feature[node] < 0)

    def _heading(self, node: int) -> tuple[str, list[str], list[str]]:
        """Return a title, the phrases that complete it, and further ones."""
        view, summary, brief = self.view, self.view.summary, self.detail.brief
        size = f"leaf {node}, {words.counted(summary.rows[node], 'row')}"
        of = ["before slopes"] * bool(words.before_slopes(view, node))
        if not self._is_leaf(node):
            return self._pooled(node)
        if isinstance(summary, SurvivalSummary):
            title, by, details = self._survival(summary, node, size)
            return (
                title,
                [", ".join([by, *of])],
                details + [words.outcome(view, node)] * (not brief),
            )
        title = shortened(words.outcome(view, node), self.detail.characters)
        if isinstance(summary, EffectSummary):
            write = partial(words.rounded, spread=summary.std[0])
            ends = [end[node] for end in summary.interval()]
            seen = self._observed(write, view.prediction[node], summary.mean[node], *ends)
            return title, of, [*seen, size, *words.arm_sizes(view, node) * (not brief)]
        if isinstance(summary, RegressionSummary):
            mean, spread = words.own_mean(summary, node), f"SD {words.rounded(summary.std[node])}"
            spread = spread if mean == title else f"rows' mean {mean}, {spread}"
            if summary.exposure is not None:
                spread = words.total_over_exposure(summary, node)
            return f"predicted {title}", of, [size] + [spread] * (not self.detail.bare)
        if not isinstance(summary, ClassSummary):
            return title, of, [size]
        # Of two classes, every leaf gives the same one's chance, so that they can be compared.
        two, chances = len(view.labels) == 2, words.probabilities(view, summary)[node]
        k = view.positive if two else int(view.prediction[node])
        chance, share = chances[k], summary.shares[node, k]
        if not two:
            differs = words.percent(chance) != words.percent(share)
            return title, of, [size] + [f"predicted chance {words.percent(chance)}"] * differs
        ends = [end[node, k] for end in summary.interval()]
        seen = self._observed(words.percent, chance, share, *ends)
        name = f"{'weighted ' * view.weighted}chance of {self._positive}"
        if view.tree.slopes:
            odds = " ".join([f"odds {words.odds(view, chances)}", *of])
            return words.percent(chance), [name, odds], [*seen, size]
        return words.percent(chance), [name], [*seen, size, f"predicts {title}"]

    def _observed(
        self, write: Callable[[float], str], predicted: float, seen: float, *ends: float
    ) -> list[str]:
        """Give the rows' own estimate, unless it reads as the prediction does, and its interval."""
        span, same = words.span(write, *ends), write(seen) == write(predicted)
        said = f"95% CI {span}" if same else f"observed {write(seen)} ({span})"
        return [said] * (not self.detail.bare)

    def _pooled(self, node: int) -> tuple[str, list[str], list[str]]:
        tree, summary = self.view.tree, self.view.summary
        title = f"{tree.beneath(node, tree.leaves).sum():,} leaves, pooled"
        n_hidden = int(
            tree.beneath(node, np.array([s.node for s in tree.slopes if s.node > node])).sum()
        )
        details = self.size(node) + [f"{words.counted(n_hidden, 'slope')} not shown"] * bool(
            n_hidden
        )
        if not isinstance(summary, SurvivalSummary):
            return title, [], details
        risk, by, rest = self._survival(summary, node, f"{title}, {details[0]}")
        return risk, [by], rest + details[1:]

    def _survival(
        self, summary: SurvivalSummary, node: int, size: str
    ) -> tuple[str, str, list[str]]:
        """Head a leaf with the risk to act on, which is the predicted one."""
        view, time = self.view, risk_time(self.view)
        risk, interval = words.risk_at(summary, node, time)
        name, by = "incidence" if summary.has_causes else "risk", words.by_time(view, time)
        title, details = f"{name} {risk}", [f"95% CI {interval}", size]
        if view.tree.slopes or summary.predicted is not None:
            title, by = f"observed {risk}", f"{name} {by}"
            if self._is_leaf(node):
                details = [f"{title} ({interval})"] * (not self.detail.bare) + [size]
                title = f"predicted {words.percent(float(summary.predicted_risk(node, time)))}"
        if not self.detail.brief:
            details.append(words.counted(summary.events[node], "event"))
            if summary.competing is None:
                details.append(words.median(view, summary, node))
            else:
                details.append(words.counted(summary.competing[node], "competing event"))
        return title, by, details
