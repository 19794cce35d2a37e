"""Exported SQL, run on real databases, gives what `predict` gives."""

import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from databases import Database
from drawn_trees import random_view
from handed_over import (
    answers,
    extreme_pairs,
    leaves_of,
    predictions_of,
    program,
    random_case,
    sloped_case,
    stump,
)
from planted_slopes import adopted, sloped_model

from annealtree.core.pairs import Pair
from annealtree.core.slopes import Slope
from annealtree.core.tree import Tree
from annealtree.explain.code.sql import export_sql
from annealtree.explain.code.sql_dialects import DIALECTS


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    opened = Database(request.param)
    yield opened
    opened.connection.close()


def run(database, view, rows, output="leaf", unit=None):
    unit = unit or ("s" if database.dialect == "sqlite" else None)
    return database.evaluate(export_sql(program(view, output), database.dialect, unit), rows)


def one_leaf_each(values):
    """Return a tree on one column that tells all its values apart."""
    table = pd.DataFrame({"x": values})
    return random_view("regression", table["x"].nunique(), table=table)


@pytest.mark.parametrize("seed", range(16))
def test_random_trees_agree_with_predict(database, seed):
    view, rows, leaves = random_case(seed)
    assert run(database, view, rows) == leaves.tolist()
    assert run(database, view, rows, "prediction") == predictions_of(view, leaves)


@pytest.mark.parametrize("seed", range(12))
def test_random_slopes_agree_with_predict(database, seed):
    model, rows = sloped_case(seed)
    unit = "s" if database.dialect == "sqlite" else None
    for options, expected in answers(model, rows):
        code = model.export_sql(database.dialect, duration_unit=unit, **options)
        assert database.evaluate(code, rows) == expected


@pytest.mark.parametrize("task", ["classification", "survival"])
def test_a_steep_slope_neither_overflows_nor_takes_a_bad_value(database, task):
    X = pd.DataFrame({"x": np.linspace(-1, 1, 50)})
    model, _, y = sloped_model(task, table=X, n_leaves=1)
    tree = replace(model.tree_, slopes=(Slope(0, 0, "linear", 1e30, 0.0, 0.01, -1.0, 1.0),))
    model = adopted(model, X, y, tree, model._fitted.found.estimates)
    rows = pd.DataFrame({"x": [-1e300, -1, -5e-324, 0, 0.001, 1, 1e300, np.nan]})
    for options, expected in answers(model, rows):
        assert database.evaluate(model.export_sql(database.dialect, **options), rows) == expected
    infinite = pd.DataFrame({"x": [np.inf]})
    assert database.evaluate(model.export_sql(database.dialect), infinite) == [None]


@pytest.mark.parametrize("seed", range(4))
def test_random_trees_agree_on_a_table_that_to_sql_wrote(database, seed):
    unit = ["ns", "us", "ms", "s"][seed]
    view, rows, leaves = random_case(seed, 60, {"ms": 10**3, "s": 10**6}.get(unit, 1))
    for column in view.schema:
        if column.levels:
            rows[column.name] = pd.Categorical(rows[column.name].tolist())
        elif rows[column.name].dtype.kind == "m":
            rows[column.name] = rows[column.name].dt.as_unit(unit)
    database.write(rows)
    assert run(database, view, None, unit=unit) == leaves.tolist()


@pytest.mark.parametrize(
    "levels",
    [[10, 20, -3], [0.1, 2.5, 1e-7], [True, False], [2**60, 2**60 + 1], [1, 2, "more"]],
    ids=str,
)
def test_to_sql_stores_a_categorical_as_text(database, levels):
    rows = pd.DataFrame({"x": pd.Categorical(levels * 2)})
    view = one_leaf_each(rows["x"])
    database.write(rows.map(str) if "more" in levels else rows)
    assert run(database, view, None) == leaves_of(view, rows).tolist()


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_read_in_the_unit_given(database, unit):
    rows = pd.DataFrame({"x": pd.to_timedelta([-1, 2, 30, 900, None], "h").as_unit(unit)})
    database.write(rows)
    for missing_left in (False, True):
        view = one_leaf_each(rows["x"].dropna())
        tree = replace(view.tree, missing_left=np.full(view.tree.n_nodes, missing_left))
        view = replace(view, tree=tree)
        assert run(database, view, None, unit={"x": unit}) == leaves_of(view, rows).tolist()
    database.declare("DOUBLE PRECISION", [-1 / 24, 2 / 24, 30 / 24, 900 / 24, None])
    assert run(database, view, None, unit="D") == leaves_of(view, rows).tolist()
    if database.dialect != "sqlite":  # An interval has its own unit.
        assert run(database, view, rows, unit=unit) == leaves_of(view, rows).tolist()


def test_seconds_are_never_assumed_silently(database):
    rows = pd.DataFrame({"x": pd.to_timedelta([1, 9], "h")})
    view = one_leaf_each(rows["x"])
    database.write(rows)
    if database.dialect == "sqlite":
        with pytest.warns(UserWarning, match="'x' is taken for seconds.* duration_unit"):
            export_sql(program(view), "sqlite")
    else:
        with pytest.raises(Exception, match=r"cannot cast|No function matches"):
            run(database, view, None)
    for unit, message in (("days", "must be one of"), ({"y": "s"}, "names 'y'")):
        with pytest.raises(ValueError, match=f"duration_unit {message}"):
            run(database, view, None, unit=unit)


CASES = ["AA", "Aa", "aa", "aa "]
PADDED = ["AA      ", "Aa      ", "aa      "]
DAYS = pd.to_datetime(["2020-01-01", "2020-01-02"])
SPANS = pd.to_timedelta([1, 365, 366], "D")
# The dialects, the column's type, the training values and the stored ones. Last, the place of the
# training value whose leaf each must reach, or None for NULL.
TYPED = [
    ("sqlite duckdb", "TEXT COLLATE NOCASE", CASES, CASES, [0, 1, 2, 3]),
    ("sqlite", "TEXT COLLATE RTRIM", CASES, CASES, [0, 1, 2, 3]),
    ("postgresql", "CHAR(8)", PADDED, PADDED, [0, 1, 2]),
    ("postgresql", "CHAR(8)", CASES[:3], CASES[:3], [0, 1, 2]),
    ("postgresql", "CHAR(3)", CASES, CASES, [None] * 4),
    ("postgresql", "CHAR(4)", PADDED, CASES[:3], [None] * 3),
    ("postgresql", "TEXT", CASES, CASES, [0, 1, 2, 3]),
    ("sqlite duckdb postgresql", "REAL", pd.Categorical([0.1, 0.2, 0.7]), [0.1, 0.7], [0, 2]),
    ("duckdb postgresql", "REAL", pd.Categorical(np.float32([0.1, 0.2])), [0.1, 0.2], [0, 1]),
    ("sqlite duckdb postgresql", "TEXT", pd.Categorical([0.1 + 0.2, 1]), [0.3, 1], [None, 1]),
    ("sqlite", "TEXT", pd.Categorical([0, 1]), ["1.0", "none", ""], [1, None, None]),
    ("duckdb postgresql", "INTEGER", ["02139", "10001"], [2139, 10001], [None, 1]),
    ("duckdb postgresql", "INTEGER", ["007", "7", "8"], [7, 8], [None, 2]),
    ("duckdb postgresql", "FLOAT8", ["008.45", "250.10"], [8.45, 250.1], [None, None]),
    ("duckdb postgresql", "BOOLEAN", pd.Categorical(["False", "True"]), [True], [None]),
    ("duckdb postgresql", "DATE", pd.Categorical(DAYS), DAYS.date, [0, 1]),
    ("sqlite duckdb postgresql", "TIMESTAMP", pd.Categorical(DAYS), DAYS, [None, None]),
    ("duckdb postgresql", "INTERVAL", SPANS, ["1 year", "12 months", "365 days"], [None, None, 1]),
    ("duckdb postgresql", "TIMESTAMPTZ", DAYS, DAYS.tz_localize("UTC"), [None, None]),
    ("duckdb postgresql", "TIMESTAMP", DAYS.tz_localize("UTC"), DAYS, [None, None]),
    ("duckdb postgresql", "TEXT", DAYS, ["2020-01-02", "02/01/2020"], [1, None]),
]


@pytest.mark.parametrize(
    ("database", "kind", "fitted", "stored", "places"),
    [(dialect, *case) for dialects, *case in TYPED for dialect in dialects.split()],
    indirect=["database"],
)
def test_no_type_of_column_leads_to_another_leaf(database, kind, fitted, stored, places):
    view = one_leaf_each(fitted)
    leaves = leaves_of(view, pd.DataFrame({"x": fitted})).tolist()
    assert len(set(leaves)) == len(leaves)
    database.declare(kind, stored)
    assert run(database, view, None) == [k if k is None else leaves[k] for k in places]


def test_formulas_overflow_and_divide_as_in_predict(database):
    for view, rows, leaves in extreme_pairs():
        assert run(database, view, rows) == leaves.tolist(), view.tree


def test_whole_numbers_neither_divide_nor_overflow_as_integers(database):
    rows = pd.DataFrame({"a": [1, 3, 1, 2**62], "b": [2, 4, 4, 2**62]})
    assert run(database, stump(rows, 0.5, False, Pair(0, 1)), rows) == [2, 2, 1, 2]
    assert run(database, stump(rows, 42.0, False, Pair(0, 1, 10.0)), rows) == [1, 2, 1, 2]


def test_numbers_are_read_back_to_the_last_bit(database):
    rng = np.random.default_rng(0)
    powers = np.append(rng.integers(-323, 308, 1500), rng.integers(-9, 20, 3000))
    numbers = [float(f"{rng.uniform(-9, 9):.{rng.integers(17)}f}e{power}") for power in powers]
    dialect = DIALECTS[database.dialect]()
    for some in np.array_split(numbers, 9):
        query = ", ".join(dialect.as_float(dialect.literal(number)) for number in some.tolist())
        assert list(database.connection.execute(f"SELECT {query}").fetchone()) == some.tolist()


@pytest.mark.parametrize("leaning", ["left", "right"])
def test_a_deep_tree_fits_the_parser(database, leaning):
    rows, depth = pd.DataFrame({"x": np.arange(61.0)}), 60
    nodes = np.arange(2 * depth + 1)
    if leaning == "left":
        splits, right, threshold = nodes < depth, 2 * depth - nodes, depth - nodes
    else:
        splits, right, threshold = (nodes % 2 == 0) & (nodes < 2 * depth), nodes + 2, nodes / 2 + 1
    no = np.zeros(len(nodes), bool)
    tree = Tree(np.where(splits, 0, -1), right, 1.0 * threshold, ((),) * len(nodes), no, no)
    view = replace(stump(rows, 0.0, False), tree=tree)
    assert run(database, view, rows) == leaves_of(view, rows).tolist()


@pytest.mark.parametrize(
    "levels",
    [[True, False], [0.1, 2.5, 3.0], [2**60, 2**60 + 1], [1, 2, "more"], ["007", "7", "08"]],
    ids=str,
)
def test_levels_of_every_type_are_told_apart(database, levels):
    rows = pd.DataFrame({"x": pd.Series([*levels, None] * 3, dtype=object)})
    view = random_view("regression", len(levels) + 1, table=rows.astype("category"))
    stored = rows.map(str, na_action="ignore") if "more" in levels else rows
    assert run(database, view, stored) == leaves_of(view, rows).tolist()


def test_a_value_that_predict_refuses_gives_null(database):
    rows = pd.DataFrame({"x": [np.inf, -np.inf, 1.0]})
    assert run(database, stump(rows, 2.0, True), rows) == [None, None, 1]
    view = random_view("regression", 2, table=pd.DataFrame({"x": [False, True]}))
    assert run(database, view, pd.DataFrame({"x": [0, 1, 2, 0.4]})) == [1, 2, None, None]


@pytest.mark.parametrize(
    ("fitted", "wrong"),
    [
        ([9, 100], ["50", "", "NA"]),
        (["02139", "10001"], [2139]),
        (pd.to_datetime(["2020", "2022"]), ["01/02/2021", "2021-13-01", "2021-01-01 10:00Z"]),
        (pd.to_datetime(["2020", "2022"]), [2459000, 1600000000]),
        (pd.to_datetime(["2020", "2022"], utc=True), ["2021-01-01 10:00", "2021-01-01"]),
        (pd.to_timedelta([1, 9], "D"), ["3 days", "8:30", "08:30 PM"]),
    ],
)
def test_sqlite_gives_null_for_a_value_of_the_wrong_type(fitted, wrong):
    view = random_view("regression", 2, table=pd.DataFrame({"x": fitted}))
    database = Database("sqlite")
    assert run(database, view, pd.DataFrame({"x": wrong})) == [None] * len(wrong)
    with pytest.raises(sqlite3.OperationalError, match="no such column: x"):
        run(database, view, pd.DataFrame({"y": wrong}))
    database.connection.close()


@pytest.mark.parametrize(
    ("table", "dialect", "message"),
    [
        ({"age": [1, 2], "Age": [0, 0]}, "duckdb", "'age', 'Age' apart"),
        ({"q" * 63 + "a": [1, 2], "q" * 63 + "b": [0, 0]}, "postgresql", "apart"),
        ({"": [1, 2]}, "sqlite", "needs a name"),
        ({"a\0b": [1, 2]}, "sqlite", "cannot hold a character"),
        ({"x": pd.Categorical([1, "1"])}, "sqlite", "'x' has a number and a text"),
        ({"x": pd.to_timedelta([1, 2], "ns")}, "sqlite", "'x' is split at 2 ns"),
        ({"x": np.array(["12000", "14000"], "M8[s]")}, "duckdb", "years 1 to 9999"),
        ({"x": [1, 2]}, "mysql", "dialect must be one of"),
    ],
)
def test_what_sql_cannot_say_is_refused(table, dialect, message):
    view = random_view("regression", 2, table=pd.DataFrame(table))
    with pytest.raises(ValueError, match=message):
        export_sql(program(view), dialect)
