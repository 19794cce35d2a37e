"""What the page's scripts know of a tree: its questions, nodes and slopes, as plain JSON."""

from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.core.slopes import Slope, log_odds
from annealtree.explain import words
from annealtree.explain.caveats import footnotes
from annealtree.explain.code.logic import (
    Term,
    Test,
    columns_read,
    levels_of,
    split_tests,
    tree_terms,
)
from annealtree.explain.code.results import tree_program
from annealtree.explain.conditions import Condition, trace, unseen_rules
from annealtree.explain.figures.drawing import Drawing
from annealtree.explain.figures.panels import Size, draw_panels
from annealtree.explain.page.findings import findings, prediction_of, table_times
from annealtree.explain.slopes import orientation, subject, typeset, worded
from annealtree.explain.times import risk_time
from annealtree.explain.view import TreeView
from annealtree.tables.column import Column, Level, format_number
from annealtree.tables.spelling import FRACTION
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

_DAY, _LONGEST = 86_400e9, 90
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_SCALES = {"%": "Give 55% as 55.", FRACTION: "Give 55% as 0.55."}
_FLATTERY = (
    "The figures describe the rows that the tree was fitted on. New rows will differ less between "
    "leaves, and the intervals do not allow for that."
)


def _test(column: Column, test: Test) -> dict[str, Any]:
    """Restate a test for the script: levels by position, and times in microseconds since 1970."""
    value = test.value
    if isinstance(value, tuple):
        chosen = set(value)
        value = [k for k, level in enumerate(levels_of(column)) if level in chosen]
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None) - datetime(1970, 1, 1)
    if isinstance(value, timedelta):
        value //= timedelta(microseconds=1)
    return {"sign": test.sign, "value": value, "missing": test.missing}


def _split(view: TreeView, node: int, test: Test) -> dict[str, Any]:
    column, compared = view.column(node), not isinstance(test.value, tuple | None)
    return _test(column, test) | {
        "name": words.visible(column.name),
        "columns": test.columns,
        "slope": test.subject.slope if isinstance(test.subject, Pair) else None,
        "sawMissing": bool(view.tree.saw_missing[node]),
        "threshold": column.format_threshold(view.tree.threshold[node]) if compared else "",
    }


def _slope(view: TreeView, slope: Slope, term: Term) -> dict[str, Any]:
    column, wording, trend = view.schema[slope.feature], worded(view, slope), None
    if term.trend:
        per = 1 if column.kind == "number" else 1000  # nanoseconds in a microsecond
        trend = {name: getattr(slope, name) / per for name in ("centre", "unit", "low", "high")}
        ends = [column.format_value(end) for end in (slope.low, slope.high)]
        trend |= {"log": slope.form == "log", "ends": ends, "way": wording.way}
    wording = wording._replace(change=typeset(wording.change).replace(" ", "\u00a0"))
    return {
        "node": slope.node,
        "column": slope.feature,
        "amounts": [[_test(column, test), amount] for test, amount in term.amounts],
        "trend": trend,
        "filled": slope.feature in view.schema.filled,
        "rule": f"{wording.change} {wording.step}",
        "line": str(wording),
    }


def _sum(view: TreeView) -> tuple[dict[str, Any], dict[int, dict[str, Any]]]:
    """Return how the script turns a sum of slopes into a result, and where each leaf starts."""
    summary, starts = view.summary, tree_program(view, "prediction").results
    how: dict[str, Any] = {"link": view.tree.link, "sign": orientation(view)}
    bases: dict[int, dict[str, Any]] = {leaf: {"start": start} for leaf, start in starts.items()}
    if isinstance(summary, ClassSummary):
        how |= {"name": "Odds", "labels": [prediction_of(view, k) for k in (0, 1)]}
        even = log_odds(words.probabilities(view, summary)).tolist()
        bases = {leaf: {"start": even[leaf], "lean": lean} for leaf, lean in starts.items()}
    elif isinstance(summary, SurvivalSummary):
        times = table_times(view, summary)
        how |= {"name": "Hazard ratio", "horizon": times.index(risk_time(view))}
        for leaf, base in bases.items():
            base["hazards"] = summary.prognosis(leaf).proportional(np.array(times)).tolist()
    elif isinstance(summary, RegressionSummary):
        how |= {"name": subject(view).capitalize(), "spread": float(summary.std[0])}
    return how, bases


def _choice(level: Level) -> str:
    """Label a level's button. Quotes show a blank, and spaces that a browser would hide."""
    text = words.visible(level)
    return text if text and text == text.strip() else f'"{text}"'


def _question(view: TreeView, feature: int, column: Column, tests: list[Test]) -> dict[str, Any]:
    extent = view.schema.extents[feature] if view.schema.extents else None
    names = ["No", "Yes"] if column.kind == "boolean" else list(map(_choice, column.levels))
    levels = [(code, format_number(code)) for code in column.two_values] or list(enumerate(names))
    moments = [t.value for t in tests if t.subject == feature and isinstance(t.value, datetime)]
    trends = [s for s in view.tree.slopes if s.feature == feature and s.form == "linear"]
    hourly = any(value % _DAY for s in trends for value in (s.centre, s.low, s.high))
    hourly |= any(s.unit < _DAY for s in trends)
    return {
        "name": words.visible(column.name),
        "kind": column.kind,
        "levels": levels,
        "extent": extent[:2] if extent and not levels else None,
        "scale": _SCALES.get(column.spelling.unit, ""),
        "codes": column.codes,
        "utc": column.utc,
        "clock": column.utc or hourly or any(moment.time() != time() for moment in moments),
    }


def _short(branch: Condition) -> str:
    """Write a condition for the tree's boxes and the list, without a long list of levels."""
    said = branch.words(exact=False)
    return (
        said
        if len(said) <= len(branch.name) + _LONGEST
        else f"{branch.name}: {branch.label(_LONGEST)}"
    )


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


def page_data(view: TreeView) -> dict[str, Any]:
    """Describe a tree for the scripts."""
    tree, splits = view.tree, split_tests(view)
    alone = {slope: replace(view, tree=replace(tree, slopes=(slope,))) for slope in tree.slopes}
    terms = [(slope, term) for slope in tree.slopes for term in tree_terms(alone[slope])]
    tests = [*splits.values(), *(test for _, term in terms for test, _ in term.amounts)]
    (branches, paths), found = trace(view), findings(view)
    how, bases = _sum(view) if tree.slopes else (None, {})
    charts, caption, *_ = draw_panels(view, list(range(tree.n_nodes)), Size(130.0), show_risk=True)
    return {
        "questions": {
            j: _question(view, j, column, tests)
            for j, column in columns_read(view.schema, tests).items()
        },
        "nodes": [
            {
                "parent": parent,
                "children": [node + 1, int(tree.right[node])] if node in splits else [],
                "test": _split(view, node, splits[node]) if node in splits else None,
                "branch": branches[node].words(exact=False) if node else "All rows",
                "short": _short(branches[node]) if node else "All rows",
                "rule": "; ".join(map(_short, paths[node].values())) * (node not in splits),
                "rows": words.counted(view.summary.rows[node], "row"),
                "evidence": words.evidence(view, node),
                "chart": _chart(charts[node]),
                "base": bases.get(node),
                **found[node]._asdict(),
            }
            for node, parent in enumerate(tree.parent.tolist())
        ],
        "slopes": [_slope(view, slope, term) for slope, term in terms],
        "sum": how,
        "caption": caption,
        "leafHeading": found[0].heading + ", before slopes" * bool(tree.slopes),
        "notes": [*footnotes(view), _FLATTERY, *unseen_rules(view, "second")],
    }
