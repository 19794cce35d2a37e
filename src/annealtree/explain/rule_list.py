"""A rule list as text, a table and a figure.

To reuse the trees' wording and charts, the list is described as a tree of the same shape: rule i
is leaf 2 i + 1, and the default is the last leaf.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from annealtree.core.rule_list import Clause, Rule, first_match
from annealtree.core.tree import Tree
from annealtree.explain.caveats import footnotes
from annealtree.explain.code.logic import Cases, Test
from annealtree.explain.conditions import TWO_VALUES_RULE, Condition
from annealtree.explain.text.leaf_table import export_rules
from annealtree.explain.view import TreeView
from annealtree.explain.words import cell, evidence, outcome
from annealtree.tables.schema import Column, Schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from annealtree.explain.figures.canvas import Sheet

_MISSING_NOTE = "A missing value or an unseen level meets a condition only where it says so."


def chain(n_rules: int) -> Tree:
    """Return the tree with a list's shape. Its splits mean nothing."""
    nodes = np.arange(2 * n_rules + 1)
    splits, no = (nodes % 2 == 0) & (nodes < nodes[-1]), np.zeros(len(nodes), dtype=bool)
    feature, right = np.where(splits, 0, -1), np.where(splits, nodes + 2, -1)
    return Tree(feature, right, np.full(len(nodes), np.inf), ((),) * len(nodes), no, no)


def _condition(clause: Clause, column: Column) -> Condition:
    if clause.sign == "<":
        return Condition(column, high=clause.value, missing=clause.missing)
    if clause.sign == ">=":
        return Condition(column, low=clause.value, missing=clause.missing)
    levels = frozenset({int(clause.value)})
    return Condition(column, levels=levels, unseen=clause.sign == "!=", missing=clause.missing)


def rule_words(rule: Rule, schema: Schema, exact: bool = True) -> str:
    """Write a rule, with one condition a column. Unless `exact`, a 0/1 column reads `x = 0`."""
    conditions: dict[int, Condition] = {}
    for clause in rule:
        column = schema[clause.feature]
        so_far = conditions.get(clause.feature, Condition(column))
        conditions[clause.feature] = so_far & _condition(clause, column)
    parts = conditions.values()
    return " and ".join(p.words(exact or not p.one_of_two, len(parts) > 1) for p in parts)


@dataclass(frozen=True, eq=False)
class RuleListView:
    """A fitted list: its rules, and the view of its `chain`."""

    rules: tuple[Rule, ...]
    leaves: TreeView

    @property
    def conditions(self) -> list[str]:
        """Each rule in words."""
        return [rule_words(rule, self.leaves.schema) for rule in self.rules]

    @property
    def notes(self) -> list[str]:
        """The footnotes."""
        schema, clauses = self.leaves.schema, (clause for rule in self.rules for clause in rule)
        coded = any(_condition(clause, schema[clause.feature]).one_of_two for clause in clauses)
        notes = [_MISSING_NOTE] * bool(self.rules) + [TWO_VALUES_RULE] * coded
        return notes + footnotes(self.leaves)

    def cases(self) -> Cases:
        """Return the list for the exports to code."""
        schema, leaves = self.leaves.schema, self.leaves.tree.leaves.tolist()
        tests = [
            tuple(Test.of(c.feature, _condition(c, schema[c.feature])) for c in rule)
            for rule in self.rules
        ]
        return Cases(tuple((t, Cases((), leaves[i])) for i, t in enumerate(tests)), leaves[-1])

    def openings(self) -> list[str]:
        """Return each line up to its prediction."""
        rules = [rule_words(rule, self.leaves.schema, exact=False) for rule in self.rules]
        lines = [f"{'else ' * (i > 0)}if {words}" for i, words in enumerate(rules)]
        return [*lines, "else" if lines else "always"]

    def _prediction(self, position: int) -> str:
        node = int(self.leaves.tree.leaves[position])
        return f"{outcome(self.leaves, node)}  [{'; '.join(evidence(self.leaves, node))}]"

    def text(self) -> str:
        """Write one line a rule."""
        lines = [f"{words} -> {self._prediction(i)}" for i, words in enumerate(self.openings())]
        return "\n".join([*lines, "", *self.notes])

    def explain_row(self, row: np.ndarray) -> str:
        """Tell which rules one encoded row passes over, and which one it meets."""
        position = int(first_match(self.rules, row[None])[0])
        lines = [
            f"Rule {i} {'applies' if i == position else 'does not apply'}: {words}."
            for i, words in enumerate(self.conditions[: position + 1])
        ]
        return "\n".join([*lines, f"Prediction: {self._prediction(position)}"])

    def table(self) -> pd.DataFrame:
        """Return one row a rule, the default last."""
        frame = export_rules(self.leaves).drop(columns="short_rule")
        frame["rule"] = [
            *map(cell, self.conditions),
            "all other rows" if self.rules else "all rows",
        ]
        return frame.reset_index(drop=True).rename_axis("position")

    def _drawing(self) -> Sheet:
        """Lay out one band a rule: its conditions, its prediction and its rows' classes."""
        from annealtree.explain.figures.canvas import captioned
        from annealtree.explain.figures.drawing import (
            GREY,
            INK,
            SIZE,
            SMALL,
            Drawing,
            packed,
            paragraph,
            wrap,
        )
        from annealtree.explain.figures.panels import Size, draw_panels

        view, nodes = self.leaves, self.leaves.tree.leaves.tolist()
        charts, caption, axis, _ = draw_panels(view, nodes, Size(80.0, shared=True))
        bands = []
        for node, opening in zip(nodes, self.openings(), strict=True):
            asked = [(line, SIZE, False, INK) for line in wrap(opening, 44, 12)]
            said = [(line, SIZE, True, INK) for line in wrap(outcome(view, node), 26, 4)]
            rows, *share = evidence(view, node)
            details = packed([rows, *share[:1] * (len(view.labels) == 2)], 130)
            said += [(line, SMALL, False, GREY) for line in details]
            arrow = paragraph([("→", SIZE, False, GREY)])
            bands.append((paragraph(asked, "left"), arrow, paragraph(said, "left"), charts[node]))
        widths = np.max([[part.width for part in band] for band in bands], axis=0) + 10
        lefts, page = widths.cumsum() - widths + 3, Drawing()
        page.line([0, widths.sum()], 0, "#c4c4c4", 0.6)
        for band in bands:
            top, height = page.height, max(part.height for part in band) + 10
            for left, part in zip(lefts, band, strict=True):
                page.place(part, left, top + (height - part.height) / 2)
            page.width, page.height = widths.sum(), top + height
            page.line([0, page.width], page.height, "#c4c4c4", 0.6)
        page.place(axis, lefts[-1], page.height + 3)
        return captioned(page, " ".join([caption, *self.notes]))

    def plot(self, ax: Axes | None, fontsize: float) -> Axes:
        """Draw on an Axes, or on a new figure of the list's size."""
        from annealtree.explain.figures.canvas import check_canvas, show

        scale = check_canvas(ax, fontsize)
        return show(self._drawing(), ax, scale)

    def png(self) -> bytes:
        """Return the picture that Jupyter shows."""
        from annealtree.explain.figures.canvas import png

        return png(self._drawing())
