"""Awkward tables, random trees and new rows, on which every export must agree with `predict`."""

import datetime
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drawn_trees import TASKS, random_view
from planted_slopes import LINKS, sloped_model

from annealtree.core.pairs import Pair
from annealtree.explain.code.logic import Program, tree_cases
from annealtree.explain.code.results import leaf_results

AWKWARD = [
    "it's",
    'say "hi"',
    "back\\slash\\",
    "a -- b",
    "</script><script>document.title='x'</script>",
    "<!-- <b>&amp;",
    "東京",
    "עברית",
    "`tick`; %s ? $1 :x",
    "two\nlines",
    '"""',
    "row",
    "class",
    "true",
    "1st",
    "${title} {0}",
    "__proto__",
    "\U0001f9ea",
]
LARGEST = sys.float_info.max
EXTREMES = [0.0, -0.0, 1.0, -1.0, 5e-324, 1e-300, -1e-300, 1e300, 1e308, LARGEST, -LARGEST]
NUMBERS = ("whole", "count", "real", "single", "wide")
SLOPES = (None, None, None, 1.0, -1.0, 10.0, -2.5, 0.1, -0.003)


def _table(rng, n, finest):
    """Return a column of every kind. Times are multiples of `finest` microseconds."""

    def spans(most):
        return pd.to_timedelta(rng.integers(0, most * 10**6 // finest, n) * finest, "us")

    start, grades = pd.Timestamp("2020-03-28"), AWKWARD[:4]
    table = pd.DataFrame(
        {
            "whole": pd.array(rng.integers(-3, 9, n), "Int64"),
            "count": pd.array(rng.integers(-1, 5, n), "Int64"),
            "real": rng.normal(size=n).round(1),
            "single": rng.random(n).round(1).astype(np.float32),
            "wide": np.where(
                rng.random(n) < 0.5,
                rng.choice(EXTREMES, n),
                rng.normal(size=n) * 10.0 ** rng.integers(-320, 300, n),
            ),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "few": rng.choice(np.array(["", " a", "a", "A", "missing", "NaN"], object), n),
            "many": rng.choice(np.array(AWKWARD, object), n),
            "coded": pd.Categorical(rng.choice([-1, 10, 20, 30], n)),
            "grade": pd.Categorical(rng.choice(grades, n), grades, ordered=True),
            "stage": pd.Categorical(rng.choice([3, 1, 2], n), [3, 1, 2], ordered=True),
            "day": start - pd.to_timedelta(rng.integers(0, 30_000, n), "D"),
            "moment": start + spans(rng.choice([3, 200_000])),
            "instant": start.tz_localize("Europe/Paris") + spans(rng.choice([3, 200_000])),
            "stay": spans(rng.choice([3, 900_000])) - pd.Timedelta(seconds=1),
            "clock": (start + spans(86_400)).time,
        }
    )
    return table.mask(rng.random(table.shape) < rng.choice([0, 0.2], table.shape[1]))


def _on_thresholds(view, rows, rng, finest):
    """Move some values onto the thresholds of their column, and some just under."""
    for node in view.tree.splits:
        column, threshold = view.column(node), view.tree.threshold[node]
        if column.name not in rows or not np.isfinite(threshold):
            continue
        values, step = rows[column.name], pd.Timedelta(microseconds=finest)
        if values.dtype == np.float64:
            near = [threshold, max(np.nextafter(threshold, -np.inf), -LARGEST)]
        elif column.kind == "date" and (values.dt.floor("D") != values).sum() > values.isna().sum():
            at = pd.Timestamp(column.format_threshold(threshold))
            near = [at, at - step]
        elif column.kind == "date":
            at = pd.Timestamp(column.format_threshold(threshold))
            near = [at, at - pd.Timedelta(days=1)]
        elif column.kind == "duration":
            at = pd.Timedelta(column.format_threshold(threshold))
            near = [at, at - step]
            if values.dtype == object:
                near = [(datetime.datetime(2000, 1, 2) + span).time() for span in near]
        else:
            continue
        for value in near:
            rows.loc[rng.random(len(rows)) < 0.12, column.name] = value


def random_case(seed, n_rows=300, finest=1):
    """Return a random tree's view, new rows, and the leaves that `predict` sends them to."""
    rng = np.random.default_rng(seed)
    table = _table(rng, 200 + n_rows, finest)
    plain = [name for name in table if name in NUMBERS or rng.random() < 0.6]
    names = dict(zip(plain, rng.permutation(np.array(AWKWARD, object)), strict=False))
    pairs = tuple(
        Pair(*rng.choice(len(NUMBERS), 2, replace=False).tolist(), rng.choice(SLOPES))
        for _ in range(6)
    )
    rows = table[200:].reset_index(drop=True)
    for name, new in {"few": "b", "many": "Tokyo", "coded": 40, "grade": "new", "stage": 7}.items():
        rows[name] = rows[name].astype(object).mask(rng.random(n_rows) < 0.15, new)
    rows = rows.mask(rng.random(rows.shape) < 0.1).rename(columns=names)
    labels = [tuple(AWKWARD[:5]), (False, True), (-1, 2, 30), (0.1, 2.5)][seed // 4 % 4]
    training = table[:200].rename(columns=names)
    view = random_view(TASKS[seed % 4], 20, seed, training, labels, pairs=pairs)
    _on_thresholds(view, rows, rng, finest)
    return view, rows, leaves_of(view, rows)


def sloped_case(seed, n_rows=200):
    """Return an estimator with random slopes on awkward columns, and new rows."""
    rng = np.random.default_rng(seed)
    table = _table(rng, 200 + n_rows, 1)
    rows = table[200:].reset_index(drop=True)
    for name, new in {"few": "b", "many": "Tokyo", "coded": 40, "grade": "new", "stage": 7}.items():
        rows[name] = rows[name].astype(object).mask(rng.random(n_rows) < 0.15, new)
    names = dict(zip(table, rng.permutation(np.array(AWKWARD, object)), strict=False))
    names = names if seed // 4 % 2 else {"real": "math", "whole": "real term"}
    training, task = table[:200].rename(columns=names), list(LINKS)[seed % 4]
    params = {"misclassification_costs": [[0, 1], [2, 0]]} if seed % 8 == 4 else {}
    model = sloped_model(task, seed, int(rng.choice([1, 3, 8])), 12, training, **params)[0]
    return model, rows.mask(rng.random(rows.shape) < 0.1).rename(columns=names)


def answers(model, rows):
    """Yield the options of each export, and what the model's own methods give for it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(unseen|another scale)")
        found = [({"output": "leaf"}, model.apply(rows)), ({}, model.predict(rows))]
        for k, label in enumerate(getattr(model, "classes_", ())):
            chances = model.predict_proba(rows)[:, k]
            found.append(({"output": "probability", "label": label}, chances))
        if hasattr(model, "unique_times_"):
            risks = model.predict_cumulative_incidence(rows, times=[0.75])[:, 0]
            found.append(({"output": "probability", "horizon": 0.75}, risks))
    for options, values in found:
        exact = values.dtype.kind != "f"
        yield options, values.tolist() if exact else pytest.approx(values, rel=1e-5, abs=1e-5)


def leaves_of(view, rows):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*unseen")
        return view.tree.apply(view.schema.encode(rows))


def predictions_of(view, leaves):
    values = view.prediction[leaves].tolist()
    return [view.labels[k] for k in values] if view.labels else values


def program(view, output="leaf", **options):
    arguments = {"label": None, "horizon": None} | options
    return Program(view.schema, tree_cases(view), *leaf_results(view, output, **arguments))


def stump(table, threshold, missing_left, pair=None):
    """Return the view of one split, on a pair or else on the first column."""
    view = random_view("regression", 2, table=pd.DataFrame({name: [1.0, 2] * 5 for name in table}))
    tree = replace(
        view.tree,
        feature=np.array([len(view.schema) if pair else 0, -1, -1]),
        threshold=np.array([threshold, np.nan, np.nan]),
        missing_left=np.array([missing_left, False, False]),
        pairs=(pair,) if pair else (),
    )
    return replace(view, tree=tree)


def extreme_pairs():
    """Yield stumps on formulas, with rows that overflow, underflow and divide by 0 or less."""
    values = [*EXTREMES, -5e-324, 2e-323, 2.0, 0.5, 7.0, LARGEST / 10, LARGEST / 2, 1e292, np.nan]
    rows = pd.DataFrame([(a, b) for a in values for b in values], columns=["b", "a"])
    for slope in (None, 1.0, -1.0, 10.0, -2.5, 0.5, -0.003):
        for k, threshold in enumerate((0.0, 5e-324, 3.5, -1e308, LARGEST, np.inf)):
            view = stump(rows, threshold, k in (1, 2), Pair(0, 1, slope))
            yield view, rows, leaves_of(view, rows)
