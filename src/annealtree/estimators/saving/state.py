"""A fitted tree's state, its JSON form, and the checks that a loaded one must pass.

The readers raise ValueError, KeyError or TypeError; `storage.load` rewords these for the user.

The checks are written by hand. Nearly all of them compare one part with another (a split with its
column, an array with the tree), which a validation library would still leave to us.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.core.slopes import Link, Slope
from annealtree.core.tree import Tree
from annealtree.estimators.saving.storage import labels_from_json, labels_to_json
from annealtree.explain.notes import mentions_in, read_note
from annealtree.search.request import Found
from annealtree.tables.schema import Column, Schema
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.summary import Summary
from annealtree.tasks.survival import SurvivalSummary

_AMOUNTS = ("loss", "complexity", "shrinkage", "robustness", "lower_bound")
_NOTES = ("note", "monotone", "shape")  # the fields that may be a `Note`
_NUMBERS = ("change", "centre", "unit", "low", "high")  # of a slope
_SLOPE_KINDS = {  # the columns that a slope of each form may read
    "linear": ("number", "boolean", "ordered", "date", "duration"),
    "log": ("number", "duration"),
    "levels": ("category",),
    "missing": ("number", "boolean", "ordered", "date", "duration", "category"),
}


class Fitted(NamedTuple):
    """All that a fit learns. `prediction` has one entry for each node.

    A field with a default is optional: it is saved only when it has another value, and older files
    and pickles get the default. Add such a field last, with a type that JSON holds, such as
    `str | None`.
    """

    schema: Schema
    found: Found
    summary: Summary
    prediction: np.ndarray
    labels: np.ndarray
    target_name: str
    note: str
    teacher: str | None = None
    revised: str | None = None  # "refit" or "edit", if one of them made the tree
    monotone: str = ""  # a sentence on `monotonic_cst`
    shape: str = ""  # likewise, on `fixed_splits` and `max_variables`
    first_entry: float = 0.0  # the time from which a classifier's risks by a horizon run
    positive: int | None = None  # `Outcome.positive`
    arms: list | None = None  # the control and the treated arm of an effect tree
    cutoff: float = 0.5  # with slopes, the chance above which the second class is predicted
    order: list | None = None  # `Outcome.order`


def require(condition: Any, fault: str) -> None:
    """Raise a ValueError with the fault unless the condition holds."""
    if not condition:
        raise ValueError(fault)


def _typed(saved: dict[str, Any], key: str, *types: type) -> Any:
    require(type(saved[key]) in types, f"{key} has the wrong type")
    return saved[key]


def tree_to_json(tree: Tree) -> list[dict[str, Any]]:
    """Return one object a node, in preorder. A leaf's is empty."""
    nodes: list[dict[str, Any]] = [{} for _ in range(tree.n_nodes)]
    for node in tree.splits:
        threshold = float(tree.threshold[node])
        nodes[node] = {"feature": int(tree.feature[node]), "right": int(tree.right[node])}
        if math.isnan(threshold):
            nodes[node]["levels"] = [int(level) for level in tree.levels[node]]
        else:
            nodes[node]["threshold"] = threshold if math.isfinite(threshold) else str(threshold)
        nodes[node]["missing_left"] = bool(tree.missing_left[node])
        nodes[node]["saw_missing"] = bool(tree.saw_missing[node])
    return nodes


def _slope_to_json(slope: Slope) -> dict[str, Any]:
    return {name: np.array(value).tolist() for name, value in slope._asdict().items()}


def threshold_fits(column: Column, threshold: float) -> bool:
    """Say whether a threshold is finite and can be printed as a value of its column."""
    top = {"ordered": len(column.levels) - 1, "boolean": 1}.get(column.kind)
    if top is not None:
        return 0 < threshold <= top
    return abs(threshold) < (1e27 if column.kind == "date" else math.inf)


def _read_test(node: dict[str, Any], column: Column) -> tuple[float, tuple[int, ...]]:
    """Return a split's threshold and levels."""
    fault = f"a split does not fit column {column.name!r}"
    require(column.kind != "empty", fault)
    if column.kind == "category":
        levels = tuple(_typed(node, "levels", list))
        require(all(type(v) is int and 0 <= v < len(column.levels) for v in levels), fault)
        return math.nan, levels
    if node["threshold"] in ("inf", "-inf"):
        return float(node["threshold"]), ()
    threshold = float(_typed(node, "threshold", float, int))
    require(threshold_fits(column, threshold), fault)
    return threshold, ()


def _read_pair(saved: dict[str, Any], schema: Schema) -> Pair:
    first, second = _typed(saved, "first", int), _typed(saved, "second", int)
    numbers = all(0 <= j < len(schema) and schema[j].kind == "number" for j in (first, second))
    require(numbers and first != second, "a pair is not of two numeric columns")
    if saved["slope"] is None:
        return Pair(first, second)
    slope = float(_typed(saved, "slope", float, int))
    require(0 < abs(slope) < math.inf, "a pair's slope is impossible")
    return Pair(first, second, slope)


def _read_slope(saved: dict[str, Any], tree: Tree, schema: Schema) -> Slope:
    node, feature = _typed(saved, "node", int), _typed(saved, "feature", int)
    require(0 <= node < tree.n_nodes and 0 <= feature < len(schema), "a slope is outside the tree")
    numbers: dict[str, Any] = {name: float(_typed(saved, name, float, int)) for name in _NUMBERS}
    levels = tuple(_typed(saved, "levels", list))
    slope = Slope(node, feature, saved["form"], levels=levels, **numbers)
    column = schema[feature]
    fault = f"a slope does not fit column {column.name!r}"
    require(column.kind in _SLOPE_KINDS.get(slope.form, ()), fault)
    require(all(map(math.isfinite, numbers.values())), fault)
    require(tree.link == "identity" or slope.change > 0, fault)
    known = all(type(k) is int and 0 <= k < len(column.levels) for k in slope.levels)
    require(known and bool(slope.levels) == (slope.form == "levels"), fault)
    if slope.form in ("linear", "log"):
        ends = slope.low, slope.centre, slope.high
        require(slope.low <= slope.high and slope.unit > 0, fault)
        require(slope.form == "linear" or min(ends) > 0, fault)
        if column.kind == "boolean":
            require(ends in ((0, 0, 1), (0, 1, 1)) and slope.unit == 1, fault)
        elif column.kind == "ordered":
            require(all(end in range(len(column.levels)) for end in ends), fault)
        else:
            require(all(threshold_fits(column, end) for end in (*ends, slope.unit)), fault)
        with np.errstate(all="ignore"):
            require(
                np.isfinite(slope.coefficient(tree.link) * slope.steps(np.array(ends))).all(), fault
            )
    return slope


def _with_slopes(
    tree: Tree, saved: dict[str, Any], schema: Schema, links: tuple[Link, ...]
) -> Tree:
    require(saved["link"] in links, "the slopes do not fit the task")
    tree = replace(tree, link=saved["link"])
    slopes = tuple(_read_slope(slope, tree, schema) for slope in _typed(saved, "slopes", list))
    return replace(tree, slopes=slopes)


def tree_from_json(
    nodes: list[dict[str, Any]], schema: Schema, pairs: tuple[Pair, ...] = ()
) -> Tree:
    """Rebuild a tree, if the nodes form one in preorder and its splits fit the columns."""
    require(isinstance(nodes, list) and all(type(node) is dict for node in nodes), "bad nodes")
    count, columns = len(nodes), [*schema, *(Column(f"pair {k}") for k in range(len(pairs)))]
    feature, right = np.full(count, -1), np.full(count, -1)
    threshold = np.full(count, np.nan)
    missing_left, saw_missing = np.zeros(count, dtype=bool), np.zeros(count, dtype=bool)
    levels: list[tuple[int, ...]] = [()] * count
    expected = [0]
    for number, node in enumerate(nodes):
        require(expected and expected.pop() == number, "the nodes do not form a tree")
        if node:
            column = _typed(node, "feature", int)
            require(0 <= column < len(columns), f"node {number} tests an unknown column")
            feature[number], right[number] = column, _typed(node, "right", int)
            threshold[number], levels[number] = _read_test(node, columns[column])
            missing_left[number] = _typed(node, "missing_left", bool)
            saw_missing[number] = _typed(node, "saw_missing", bool)
            expected += [node["right"], number + 1]
    require(not expected, "the nodes do not form a tree")
    return Tree(feature, right, threshold, tuple(levels), missing_left, saw_missing, pairs)


def _as_lists(arrays: dict[str, Any]) -> dict[str, Any]:
    return {key: _as_lists(v) if isinstance(v, dict) else v.tolist() for key, v in arrays.items()}


def shared_state(
    schema: Schema, tested: set[int], labels: np.ndarray, summary: Summary, for_pickle: bool
) -> dict[str, Any]:
    """Return the part of the state that trees and rule lists both have."""
    if for_pickle:
        return {"schema": schema.to_json(), "labels": labels, "summary": summary.to_saved()}
    return {
        "schema": schema.to_json(tested),
        "labels": labels_to_json(labels),
        "summary": _as_lists(summary.to_saved()),
    }


def fitted_to_json(fitted: Fitted, for_pickle: bool = False) -> dict[str, Any]:
    """Return a tree's state, as `TableModel._to_state` describes it."""
    found = fitted.found
    tested = found.tree.tested_columns(len(fitted.schema))
    optional = {
        name: getattr(fitted, name)
        for name, default in Fitted._field_defaults.items()
        if getattr(fitted, name) != default
    }
    notes = {name: getattr(fitted, name) for name in _NOTES}
    optional |= {name: str(note) for name, note in notes.items() if name in optional}
    if marked := {name: spans for name, note in notes.items() if (spans := mentions_in(note))}:
        optional["mentions"] = {name: list(map(list, marked[name])) for name in marked}
    if found.tree.pairs:
        optional["pairs"] = [pair._asdict() for pair in found.tree.pairs]
    if found.tree.slopes:
        optional["link"] = found.tree.link
        optional["slopes"] = list(map(_slope_to_json, found.tree.slopes))
    return {
        "nodes": tree_to_json(found.tree),
        "target_name": fitted.target_name,
        "note": str(fitted.note),
        "prediction": fitted.prediction.tolist(),
        "estimates": [
            [None if v == math.inf else v for v in row] for row in found.estimates.tolist()
        ],
        "importances": found.importances.tolist(),
        **{name: float(getattr(found, name)) for name in _AMOUNTS},
        "min_samples_leaf": int(found.min_leaf),
        "optimal": bool(found.optimal),
        "scope": found.scope,
        **optional,
        **shared_state(fitted.schema, tested, fitted.labels, fitted.summary, for_pickle),
    }


def _read_array(values: Any, name: str, shape: tuple[int, ...], kinds: str = "if") -> np.ndarray:
    array = np.array(values)
    require(array.shape == shape and array.dtype.kind in kinds, f"{name} does not fit the tree")
    return array if kinds == "i" else array.astype(np.float64)


def fitted_from_json(saved: dict[str, Any], summary_type: type[Summary], labelled: bool) -> Fitted:
    """Undo `fitted_to_json`. `labelled` says that predictions are classes or treatments."""
    schema = Schema.from_json(saved["schema"])
    pairs = tuple(_read_pair(pair, schema) for pair in saved.get("pairs", ()))
    tree = tree_from_json(saved["nodes"], schema, pairs)
    labels = labels_from_json(saved["labels"])
    require(bool(len(labels)) == labelled, "the labels do not fit the task")
    if "slopes" in saved:
        links: tuple[Link, ...] = (
            ("log",) if summary_type is SurvivalSummary else ("identity", "log")
        )
        if labelled:
            links = ("logit",) if summary_type is ClassSummary and len(labels) == 2 else ()
        tree = _with_slopes(tree, saved, schema, links)
    n_nodes = tree.n_nodes
    prediction = _read_array(
        saved["prediction"], "prediction", (n_nodes,), "i" if labelled else "if"
    )
    if labelled:
        require(((prediction >= 0) & (prediction < len(labels))).all(), "a label is unknown")
    rows = [[math.inf if value is None else value for value in row] for row in saved["estimates"]]
    estimates = _read_array(rows, "estimates", (n_nodes, len(labels) or 1))
    if summary_type is ClassSummary:
        sound = (estimates >= 0).all() and np.allclose(estimates.sum(axis=1), 1)
        require(sound, "the class probabilities are impossible")
    amounts: dict[str, Any] = {name: float(_typed(saved, name, float, int)) for name in _AMOUNTS}
    found = Found(
        tree=tree,
        estimates=estimates,
        importances=_read_array(saved["importances"], "importances", (len(schema),)),
        min_leaf=_typed(saved, "min_samples_leaf", int),
        history=np.empty((0, 2)),
        optimal=_typed(saved, "optimal", bool),
        scope=_typed(saved, "scope", str),
        **amounts,
    )
    summary = summary_type.from_saved(saved["summary"], tree, len(labels))
    if isinstance(summary, SurvivalSummary):
        ratio = summary.ratio
        fits = not tree.slopes if ratio is None else tree.slopes and (ratio == prediction).all()
        require(fits, "the baseline does not fit the slopes")
    name, note = _typed(saved, "target_name", str), _typed(saved, "note", str)
    optional = {key: saved[key] for key in Fitted._field_defaults if key in saved}
    for key, value in optional.items():
        require(isinstance(value, get_type_hints(Fitted)[key]), f"{key} has the wrong type")
    fitted = Fitted(schema, found, summary, prediction, labels, name, note, **optional)
    require(0 <= fitted.first_entry < math.inf, "first_entry is impossible")
    require(0 <= fitted.cutoff <= 1, "the cutoff is impossible")
    require(fitted.positive in (None, *range(len(labels))), "the positive class is unknown")
    if (order := fitted.order) is not None:
        whole = all(type(place) is int for place in order)
        require(whole and sorted(order) == list(range(len(labels))), "the classes' order is wrong")
    for key, mentions in saved.get("mentions", {}).items():
        require(key in _NOTES, "a mention does not fit its note")
        marked: dict[str, Any] = {key: read_note(saved[key], mentions, schema, len(labels))}
        fitted = fitted._replace(**marked)
    return fitted
