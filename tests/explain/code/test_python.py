"""Exported Python gives what `predict` gives, and refuses what it refuses."""

import ast
import datetime
import subprocess
import sys
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from drawn_trees import random_view
from handed_over import (
    answers,
    extreme_pairs,
    leaves_of,
    predictions_of,
    program,
    random_case,
    sloped_case,
)

from annealtree.explain.code.python import export_python

DATES = pd.to_datetime(["2020-01-01", "2021-06-01", "2022-01-01"])


def compiled(view, output="leaf", **options):
    variables = {}
    exec(export_python(program(view, output, **options)), variables)
    return variables["predict"]


@pytest.mark.parametrize("seed", range(16))
def test_random_trees_agree_with_predict(seed):
    view, rows, leaves = random_case(seed)
    records = rows.to_dict("records")
    assert list(map(compiled(view), records)) == leaves.tolist()
    assert list(map(compiled(view, "prediction"), records)) == predictions_of(view, leaves)
    for k, label in enumerate(view.labels if seed % 4 == 0 else ()):
        chance = compiled(view, "probability", label=label)
        assert list(map(chance, records)) == view.summary.shares[leaves, k].tolist()


@pytest.mark.parametrize("seed", range(16))
def test_random_slopes_agree_with_predict(seed):
    model, rows = sloped_case(seed)
    for options, expected in answers(model, rows):
        variables = {}
        exec(model.export_python(**options), variables)
        assert list(map(variables["predict"], rows.to_dict("records"))) == expected


def test_formulas_overflow_and_divide_as_in_predict():
    for view, rows, leaves in extreme_pairs():
        assert list(map(compiled(view), rows.to_dict("records"))) == leaves.tolist()


@pytest.mark.parametrize(
    "fitted",
    [
        [0.5, 1, 2.5, 2139],
        [False, True],
        pd.Categorical(["02139", "1", "01", "True", "a", "2020-01-01"]),
        pd.Categorical([1, 2.5, 2139]),
        pd.Categorical([2139, 1], [2139, 1], ordered=True),
        pd.Categorical(DATES),
        pd.cut([1, 7], [0, 5, 10]),
        DATES,
        DATES.tz_localize("UTC"),
        pd.to_timedelta([1, 9, 50], "h"),
    ],
    ids=lambda values: str(next(iter(values))),
)
def test_any_value_is_read_or_refused_as_in_predict(fitted):
    view = random_view("regression", len(fitted), table=pd.DataFrame({"x": fitted}))
    predict = compiled(view)
    values = [None, np.nan, pd.NA, pd.NaT, "", " ", "nan", "NA", "a", b"a", "1_0", "inf", np.inf]
    values += [0, 1, True, 1.0, "1", "1.0", " 2.5 ", "1e3", 2139, "2139", 10**400, Decimal("2.5")]
    values += [np.int64(1), np.float32(2.5), np.True_, np.str_("a"), pd.Interval(0, 5)]
    values += ["2020-01-01", "2021-06-01T10:00", "2021-06-01 10:00+02:00", "1/6/2021", "20210601"]
    values += [datetime.date(2020, 1, 1), DATES[1], DATES[1].tz_localize("Asia/Tokyo")]
    values += [np.datetime64("2021-06-01"), np.datetime64("2021-06-01", "ns"), pd.Period("2022-03")]
    values += [datetime.time(9), datetime.timedelta(days=3), np.timedelta64(2, "h")]
    values += ["-nan", "\u0662\u0660", "\uff12", b"2.5", b"NA", b"2020-01-01", "2021-06-01x10:00"]
    for value in values:
        try:
            (expected,) = leaves_of(view, pd.DataFrame({"x": pd.Series([value], dtype=object)}))
        except (ValueError, OverflowError):
            with pytest.raises(ValueError, match="'x' must be"):
                predict({"x": value})
        else:
            assert predict({"x": value}) == expected, value


def test_a_misspelt_key_is_not_a_missing_value():
    predict = compiled(random_view("regression", 2, table=pd.DataFrame({"age": [1, 2]})))
    with pytest.raises(KeyError, match="no 'age'"):
        predict({"Age": 1})


def test_the_export_runs_with_the_standard_library_alone(tmp_path):
    view, rows, _ = random_case(0)
    nothing = dict.fromkeys(rows)
    script = tmp_path / "model.py"
    script.write_text(f"{export_python(program(view))}\nprint(predict({nothing!r}))", "utf-8")
    done = subprocess.run([sys.executable, "-I", "-S", script], capture_output=True, check=True)
    assert ast.literal_eval(done.stdout.decode()) == leaves_of(view, pd.DataFrame([nothing]))[0]


def test_levels_that_no_split_compares_stay_private():
    table = pd.DataFrame({"id": ["patient-17", None], "note": "secret"})
    view = random_view("regression", 2, table=table)
    source = export_python(program(view))
    assert "patient" not in source and "secret" not in source
    assert list(map(compiled(view), table.to_dict("records"))) == leaves_of(view, table).tolist()


@pytest.mark.parametrize("marks", [",.", ".,"])
def test_text_is_never_read_with_another_decimal_mark_than_in_predict(marks):
    written = [f"{v:,.1f}".translate(str.maketrans(",.", marks)) for v in range(0, 4000, 100)]
    view = random_view("regression", 20, table=pd.DataFrame({"x": written}))
    predict = compiled(view)
    for text in ("2.000", "2,000", "2000", "250.5", "250,5"):
        with suppress(ValueError):
            leaf = predict({"x": text})
            assert leaf == leaves_of(view, pd.DataFrame({"x": [text]}))[0], text
    assert predict({"x": "2000"}) == predict({"x": 2000.0}) != predict({"x": 2.0})


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (["AA", "Aa", "aa", "aa "], ["AA", "Aa", "aa", "aa ", "AA      "]),
        (["02139", "10001", "007", "7"], [2139, 10001, 7, "2139"]),
        (pd.Categorical([10, 20, 30]), ["10", "20.0", 30.0]),
        (pd.Categorical([0.1, 0.2, 0.5]), [np.float32(0.1), np.float32(0.5), Decimal("0.2")]),
        (pd.Categorical(DATES), [*DATES, *DATES.date]),
    ],
)
def test_a_value_as_a_database_returns_it(fitted, given):
    view = random_view("regression", len(fitted), table=pd.DataFrame({"x": fitted}))
    leaves = leaves_of(view, pd.DataFrame({"x": pd.Series(given, dtype=object)}))
    assert [compiled(view)({"x": value}) for value in given] == leaves.tolist()


def test_a_bare_number_is_no_duration():
    view = random_view("regression", 2, table=pd.DataFrame({"x": pd.to_timedelta([1, 9], "h")}))
    with pytest.raises(ValueError, match="must be a timedelta"):
        compiled(view)({"x": 3600})
