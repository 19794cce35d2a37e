"""Gather a tree's data, and put it in one file with the page's markup, style and scripts.

A user's text reaches the page only as JSON, which the scripts show as text and never as markup.
"""

import base64
import hashlib
import html
import json
from datetime import datetime, time, timedelta
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.explain import words
from annealtree.explain.caveats import footnotes
from annealtree.explain.code.logic import Test, columns_read, levels_of, split_tests
from annealtree.explain.conditions import trace, unseen_rules
from annealtree.explain.figures.drawing import Drawing
from annealtree.explain.figures.panels import Size, draw_panels
from annealtree.explain.page.findings import findings
from annealtree.explain.view import TreeView
from annealtree.tables.column import Column, Level
from annealtree.tables.extents import Extent
from annealtree.tables.spelling import FRACTION

_SCRIPTS = ("shared.js", "questions.js", "tree.js")
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_SCALES = {"%": "Give 55% as 55.", FRACTION: "Give 55% as 0.55."}
_FLATTERY = (
    "The figures describe the rows that the tree was fitted on. New rows will differ less between "
    "leaves, and the intervals do not allow for that."
)


def _test(view: TreeView, node: int, test: Test) -> dict[str, Any]:
    """Restate a test for the script: levels by position, and times in microseconds since 1970."""
    column, value = view.column(node), test.value
    compared = value is not None and not isinstance(value, tuple)
    if isinstance(value, tuple):
        chosen = set(value)
        value = [k for k, level in enumerate(levels_of(column)) if level in chosen]
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None) - datetime(1970, 1, 1)
    if isinstance(value, timedelta):
        value //= timedelta(microseconds=1)
    return {
        "name": words.visible(column.name),
        "columns": test.columns,
        "slope": test.subject.slope if isinstance(test.subject, Pair) else None,
        "sign": test.sign,
        "value": value,
        "missing": test.missing,
        "sawMissing": bool(view.tree.saw_missing[node]),
        "sawRare": bool(column.rare_share),
        "threshold": column.format_threshold(view.tree.threshold[node]) if compared else "",
    }


def _choice(level: Level) -> str:
    """Label a level's button. Quotes show a blank, and spaces that a browser would hide."""
    text = words.visible(level)
    return text if text and text == text.strip() else f'"{text}"'


def _question(column: Column, thresholds: list[Any], extent: Extent | None) -> dict[str, Any]:
    levels = ["No", "Yes"] if column.kind == "boolean" else list(map(_choice, column.levels))
    moments = [value for value in thresholds if isinstance(value, datetime)]
    return {
        "name": words.visible(column.name),
        "kind": column.kind,
        "levels": levels,
        "extent": extent and extent[:2],
        "scale": _SCALES.get(column.spelling.unit, ""),
        "codes": column.codes,
        "utc": column.utc,
        "clock": column.utc or any(moment.time() != time() for moment in moments),
    }


def _chart(drawing: Drawing) -> dict[str, Any]:
    def points(corners: np.ndarray) -> str:
        return " ".join(f"{value:g}" for value in corners.round(1).ravel())

    def looks(style: dict[str, Any]) -> tuple[float, str, str]:
        return style["fontproperties"].get_size(), style["color"], _ANCHORS[style["ha"]]

    texts = [[round(x, 1), round(y, 1), text, *looks(style)] for x, y, text, style in drawing.texts]
    return {
        "size": [drawing.width, drawing.height],
        "shapes": [[points(corners), colour, alpha] for corners, colour, alpha in drawing.shapes],
        "lines": [[points(corners), colour, width] for corners, colour, width in drawing.lines],
        "texts": texts,
    }


def _data(view: TreeView) -> dict[str, Any]:
    tree, summary, tests = view.tree, view.summary, split_tests(view)
    branches, _ = trace(view)
    nodes = list(range(tree.n_nodes))
    found, extents = findings(view), view.schema.extents or [None] * len(view.schema)
    charts, caption, _ = draw_panels(view, nodes, Size(), show_risk=True)
    notes = [*footnotes(view), _FLATTERY, *unseen_rules(view, "second")]
    return {
        "questions": {
            j: _question(column, [t.value for t in tests.values() if t.subject == j], extents[j])
            for j, column in columns_read(view.schema, list(tests.values())).items()
        },
        "nodes": [
            {
                "parent": parent,
                "children": [node + 1, int(tree.right[node])] if node in tests else [],
                "test": _test(view, node, tests[node]) if node in tests else None,
                "branch": branches[node].words(exact=False) if node else "All rows",
                "rows": words.counted(summary.rows[node], "row"),
                "evidence": words.evidence(view, node),
                "chart": _chart(charts[node]),
                **found[node]._asdict(),
            }
            for node, parent in enumerate(tree.parent.tolist())
        ],
        "caption": caption,
        "leafHeading": found[0].heading,
        "notes": notes,
    }


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def export_html(view: TreeView, title: str | None = None) -> str:
    """Write the page. It is all ASCII, so it survives being saved in any encoding."""
    if title is not None and not isinstance(title, str):
        raise TypeError(f"title must be text, not {title!r}.")

    def read(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="ascii")

    script, style = '"use strict";\n' + "\n".join(map(read, _SCRIPTS)), read("page.css")
    data = json.dumps(_data(view), allow_nan=False, separators=(",", ":"))
    heading = html.escape(words.visible(title or "Decision tree"))
    return Template(read("page.html")).substitute(
        title=heading.encode("ascii", "xmlcharrefreplace").decode(),
        data=data.replace("<", "\\u003c"),  # so that no text can end the element
        script=script,
        script_digest=_digest(script),
        style=style,
        style_digest=_digest(style),
    )
