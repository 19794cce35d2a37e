"""Exported SQL, run on real databases, gives what `predict` gives."""

import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from databases import Database
from drawn_trees import random_view
from handed_over import extreme_pairs, leaves_of, predictions_of, program, random_case, stump

from annealtree.core.pairs import Pair
from annealtree.core.tree import Tree
from annealtree.explain.code.sql import export_sql
from annealtree.explain.code.sql_dialects import DIALECTS


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    opened = Database(request.param)
    yield opened
    opened.connection.close()


def run(database, view, rows, output="leaf"):
    return database.evaluate(export_sql(program(view, output), database.dialect), rows)


@pytest.mark.parametrize("seed", range(16))
def test_random_trees_agree_with_predict(database, seed):
    view, rows, leaves = random_case(seed)
    assert run(database, view, rows) == leaves.tolist()
    assert run(database, view, rows, "prediction") == predictions_of(view, leaves)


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
    dialect = DIALECTS[database.dialect]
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
