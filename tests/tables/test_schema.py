import datetime
import json
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from four_tasks import mixed_table
from scipy import sparse

from annealtree.tables.schema import Column, Schema

NAN = np.nan
DAY = 86_400e9
DATES = [datetime.date(1970, 1, 3), None, datetime.date(1970, 1, 2)]


def encoded(values):
    table = pd.DataFrame({"x": values})
    schema = Schema.infer_and_encode(table)[0]
    return schema[0], schema.encode(table)[:, 0]


def arrow(values, kind=None):
    return pd.arrays.ArrowExtensionArray(pa.array(values, kind))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([2, NAN, 1], "number", [2, NAN, 1]),
        (pd.array([2, None, 1], dtype="Int8"), "number", [2, NAN, 1]),
        (pd.array([2, None, 1], dtype="Float32"), "number", [2, NAN, 1]),
        (pd.arrays.SparseArray([2, NAN, 1]), "number", [2, NAN, 1]),
        (pd.Series([2, pd.NA, Decimal("1.5")], dtype=object), "number", [2, NAN, 1.5]),
        (["2", " ", " 1e-1"], "number", [2, NAN, 0.1]),
        (["70,5", "n/a", "1.200,25"], "number", [70.5, NAN, 1200.25]),
        (["55%", "?", "5%"], "number", [55, NAN, 5]),
        (["TRUE", "NA", "false"], "boolean", [1, NAN, 0]),
        (["03JAN1970", ".", "2 Jan 1970"], "date", [2 * DAY, NAN, DAY]),
        (["6:00", "", "12:00:00"], "duration", [DAY / 4, NAN, DAY / 2]),
        (["008.45", "250.1", "250.10"], "category", [0, 1, 2]),
        ([None, None], "empty", [NAN, NAN]),
        (arrow([2, None, 1]), "number", [2, NAN, 1]),
        (arrow([Decimal("2.5"), None]), "number", [2.5, NAN]),
        (arrow([None, None]), "empty", [NAN, NAN]),
        ([True, False], "boolean", [1, 0]),
        ([True, None, False], "boolean", [1, NAN, 0]),
        (pd.array([True, None, False]), "boolean", [1, NAN, 0]),
        (arrow([True, None, False]), "boolean", [1, NAN, 0]),
        (["b", None, "a"], "category", [1, NAN, 0]),
        (["02139", "10001", None], "category", [0, 1, NAN]),
        (pd.Series(["b", 7, "a"], dtype=object), "category", [2, 0, 1]),
        (pd.Categorical([20, None, 10], [30, 20, 10]), "category", [1, NAN, 0]),
        (arrow(["b", None, "a"]), "category", [1, NAN, 0]),
        (arrow(["2", None, "1"], pa.dictionary(pa.int8(), pa.string())), "category", [1, NAN, 0]),
        (arrow(pd.Categorical(["b", None, "a"], ["b", "a"], True)), "ordered", [0, NAN, 1]),
        (pd.Categorical(["a", None, "c"], list("cba"), ordered=True), "ordered", [2, NAN, 0]),
        (pd.cut([9, NAN, 1], [0, 5, 10]), "ordered", [1, NAN, 0]),
        (DATES, "date", [2 * DAY, NAN, DAY]),
        (pd.to_datetime(DATES), "date", [2 * DAY, NAN, DAY]),
        (pd.to_datetime(DATES).to_period("D"), "date", [2 * DAY, NAN, DAY]),
        (pd.to_datetime(["1970-01-02T01:00+01:00"]), "date", [DAY]),
        (["1970-01-03", None, "1970-01-02 12:00"], "date", [2 * DAY, NAN, 1.5 * DAY]),
        (arrow(DATES), "date", [2 * DAY, NAN, DAY]),
        (arrow([86_400, None], pa.timestamp("s", "Asia/Tokyo")), "date", [DAY, NAN]),
        (pd.to_timedelta(["2 days", None, "1ns"]), "duration", [2 * DAY, NAN, 1]),
        (arrow([datetime.timedelta(2), None]), "duration", [2 * DAY, NAN]),
        ([datetime.time(9), None, datetime.time(8)], "duration", [DAY * 9 / 24, NAN, DAY / 3]),
    ],
)
def test_every_type_is_recognised_and_encoded(values, kind, expected):
    column, matrix = encoded(values)
    assert column.kind == kind
    np.testing.assert_array_equal(matrix, expected)
    for nothing in ([NAN], [None], [pd.NA], [pd.NaT]):
        assert np.isnan(column.encode(pd.Series(nothing))).all()


@pytest.mark.parametrize("stray", ["lost", "<0.1", "12,5", "$30"])
def test_a_number_column_never_silently_becomes_categories(stray):
    values = [*(str(k / 4) for k in range(40)), stray]
    with pytest.raises(ValueError, match="'x' looks like numbers") as error:
        encoded(values)
    assert stray in str(error.value)
    with pytest.warns(UserWarning, match="'x' looks like numbers.*used as categories"):
        assert encoded(values[-4:])[0].kind == "category"
    assert encoded(pd.Categorical(values))[0].kind == "category"


def test_a_few_numbers_in_most_rows_are_questioned_too():
    with pytest.warns(UserWarning, match="looks like numbers"):
        encoded(["0", "1"] * 9 + ["?", "n/a", "unknown"])


def test_numbers_that_all_have_a_unit_or_two_meanings_are_refused():
    for form in ("{} kg", "1,{:03}", "<{}.5"):
        with pytest.raises(ValueError, match="looks like numbers"):
            encoded([form.format(k) for k in range(30)])
    with pytest.raises(ValueError, match="looks like numbers"):
        encoded([f"{k} {unit}" for k in range(30) for unit in ("kg", "lb")])


def test_bands_and_codes_are_not_taken_for_numbers():
    for levels in (["<40", "40-65", ">65"], [f"{k}{seat}" for k in range(30) for seat in "AB"]):
        assert encoded(levels)[0].kind == "category"


def test_numbers_as_bytes_and_dates_with_blanks():
    np.testing.assert_array_equal(encoded([b"1.5", b" ", b"3"])[1], [1.5, NAN, 3])
    for zone in ("", "T00:00Z"):
        column, values = encoded(["", "1970-01-02" + zone, " ", None])
        assert (column.kind, column.utc) == ("date", bool(zone))
        np.testing.assert_array_equal(values, [NAN, DAY, NAN, NAN])


def test_a_level_is_found_after_a_reader_has_respelled_it():
    assert encoded(["02139", "10001"])[0].encode(pd.Series([10001, 2139])).tolist() == [1, 0]
    assert encoded(pd.Categorical([1, 2]))[0].encode(pd.Series(["2.0", "1"])).tolist() == [1, 0]
    alike = encoded(["01", "1", "02"])[0]
    assert alike.encode(pd.Series([1, 2, "002"])).tolist() == [-1, 1, -1]


def test_numbered_columns_cannot_be_shuffled():
    table = pd.DataFrame([[1.0, 2.0, 3.0]])
    for fitted, given in ((table, table[[2, 1, 0]]), (table[[2, 1, 0]], table)):
        schema = Schema.infer_and_encode(fitted)[0]
        with pytest.raises(ValueError, match=r"Out of order: .* Select them"):
            schema.encode(given)
        assert schema.encode_row(given.iloc[0]).tolist() == fitted.iloc[0].tolist()


@pytest.mark.parametrize(("X", "remedy"), [("a.csv", "read_table"), ({"a": [1]}, "DataFrame")])
def test_what_is_not_yet_a_table_gets_its_remedy(X, remedy):
    with pytest.raises(TypeError, match=remedy):
        Schema.infer_and_encode(X)


@pytest.mark.parametrize(
    "form",
    [
        "1/2/19{:02}",
        "{:02}.03.20",
        "2020-02-{:02}",
        "20{:02}-03",
    ],
)
def test_dates_that_cannot_be_read_are_not_silently_categories(form):
    with pytest.warns(UserWarning, match="'x' looks like dates"):
        assert encoded([form.format(day) for day in range(1, 32)])[0].kind == "category"


def test_integers_that_floats_merge_are_reported():
    X = 2**60 + np.array([[0], [1]])
    for table in (X, -X, pd.DataFrame(X, dtype="Int64")):
        with pytest.warns(UserWarning, match="'x0' has integers above"):
            Schema.infer_and_encode(table)
    assert len(Schema.infer_and_encode(2**60 + np.array([[0], [1024]]))[0]) == 1


def test_levels_are_matched_by_value_not_by_code():
    column, _ = encoded(pd.Categorical([10, 20, 30]))
    for values in ([30.0, NAN, 10.0, 5.0], ["30", None, "10", "5"]):
        np.testing.assert_array_equal(column.encode(pd.Series(values)), [2, NAN, 0, -1])
    ordered = Column("x", "ordered", ("low", "high"))
    values = pd.Series(["high", "other", "low"], dtype="category")
    np.testing.assert_array_equal(ordered.encode(values), [1, NAN, 0])


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ([1.5], ["high"], "'x' was fitted as numbers, but holds 'high'"),
        ([1.5], pd.to_datetime(["2020-01-01"]), "fitted as numbers"),
        ([1.5], ["1,5"], "fitted as numbers, but holds '1,5'"),
        ([0.5], ["55%"], "fitted as numbers, but holds '55%'"),
        (DATES, ["01/02/2024"], "day or the month"),
        ([True], [2], "fitted as booleans"),
        (DATES, [3], "fitted as dates"),
        (DATES, pd.to_datetime(["2020-01-01"], utc=True), "time zone"),
        (pd.to_datetime(["2020-01-01"], utc=True), DATES, "time zone"),
        (pd.to_timedelta(["1h"]), [3], "fitted as durations"),
    ],
)
def test_a_column_of_another_kind_is_refused(fitted, given, message):
    with pytest.raises(ValueError, match=message):
        encoded(fitted)[0].encode(pd.Series(given))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [0, -np.inf]}), ValueError, "'b' is infinite at row 1"),
        (pd.DataFrame({"a": ["1", "inf"]}), ValueError, "'a' is infinite at row 1"),
        (np.array([[NAN, np.inf]]), ValueError, "'x1' is infinite at row 0"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "several columns named 'a'"),
        (pd.DataFrame({"a": [[1], [2]]}), TypeError, "'a' holds lists"),
        (pd.DataFrame({"a": [1j]}), ValueError, "Complex"),
        (pd.DataFrame({"a": []}), ValueError, "at least one row"),
        ([[1, 2], [3]], ValueError, "2D"),
        (sparse.eye_array(3), TypeError, "[Ss]parse"),
    ],
)
def test_impossible_tables_are_refused(X, error, message):
    with pytest.raises(error, match=message):
        Schema.infer_and_encode(X)[0].encode(X)


@pytest.mark.parametrize(
    "X",
    [
        [[1.5, "b"], [None, "a"]],
        np.array([[1.5, "b"], [NAN, "a"]]),
        np.array([(1.5, "b"), (NAN, "a")], dtype=[("u", float), ("v", "U1")]),
        pa.table({"u": [1.5, None], "v": ["b", "a"]}),
        np.ma.masked_equal([[1.5, 1], [9, 0]], 9),
    ],
)
def test_other_containers(X):
    np.testing.assert_array_equal(Schema.infer_and_encode(X)[0].encode(X), [[1.5, 1], [NAN, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_table_is_neither_copied_nor_mirrored(dtype):
    X = np.random.default_rng(0).random((60_000, 20)).astype(dtype)
    for table in (X, X[::2, ::-1], pd.DataFrame(X, copy=False).add_prefix("v")):
        tracemalloc.start()
        matrix = Schema.infer_and_encode(table)[0].encode(table)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert np.shares_memory(matrix, np.asarray(table))
        assert peak < matrix.size / 2


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pd.to_datetime(["2019-11-20", "2020-03-04"]), "2020-01-01"),
        (pd.to_datetime(["2020-02-20", "2020-03-04"]), "2020-03-01"),
        (np.array(["1500-02-20", "1500-02-21"], "M8[us]"), "1500-02-21"),
        (
            pd.to_datetime(["2020-02-20 10:20", "2020-02-20 11:10"], utc=True),
            "2020-02-20 11:00 UTC",
        ),
        (
            pd.to_datetime(["2020-02-20 00:00:00.1", "2020-02-20 00:00:00.101"]),
            "2020-02-20 00:00:00.101",
        ),
        (pd.to_timedelta(["26 days", "33 days"]), "30 days"),
        (pd.to_timedelta(["25h 10min", "26h 5min"]), "1 day 2 h"),
        (pd.Categorical(["mild", "bad"], ["none", "mild", "bad"], ordered=True), "bad"),
        ([0.123, 0.271], "0.2"),
        (np.float32([0.7, 0.74]), "0.72"),
        ([1.7e9, 1.7e9 + 1], "1700000001"),
    ],
)
def test_thresholds_read_well(values, text):
    column, (below, above) = encoded(values)
    assert column.format_threshold(column.pick_threshold(below, above)) == text


@pytest.mark.parametrize("parse", [pd.Timestamp, pd.Timedelta])
def test_a_printed_time_separates_the_values_as_the_threshold_does(parse):
    rng = np.random.default_rng(0)
    for _ in range(150):
        start, gap = int(rng.integers(-(2**61), 2**61)), int(10 ** rng.uniform(3.1, 17))
        low, high = parse(start), parse(start + gap)
        column, (below, above) = encoded([low, high])
        threshold = column.pick_threshold(below, above)
        printed = parse(column.format_threshold(threshold))
        assert below < threshold <= above
        assert low < printed <= high
        assert column.encode(pd.Series([printed]))[0] == threshold


def test_a_schema_survives_json():
    for seed in range(5):
        schema = Schema.infer_and_encode(mixed_table(30, np.random.default_rng(seed))[0])[0]
        assert Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False))) == schema
