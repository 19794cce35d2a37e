"""Workbooks, compressed text, Parquet, Stata, SPSS and SAS."""

import datetime
import gzip
import re
import sys
import zipfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from file_formats import WRITERS, save
from pandas.testing import assert_frame_equal
from pyarrow import parquet

from annealtree import OptimalTreeRegressor, read_table
from annealtree.tables.files import unpacking
from annealtree.tables.spelling import origins_of

TABLE = pd.DataFrame({"age": [34, 51, 68], "site": ["arm", "leg", "Zürich"]})


def stump(X):
    tree = OptimalTreeRegressor(1, search="greedy", complexity=0, min_samples_leaf=1, n_jobs=1)
    return tree.fit(X, np.arange(len(X)) >= len(X) / 2)


@pytest.fixture
def workbook(tmp_path):
    def workbook(rows, change=lambda sheet: None, **options):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book.active)
        book.save(tmp_path / "book.xlsx")
        return read_table(tmp_path / "book.xlsx", **options)

    return workbook


def test_times_of_day_in_a_workbook(workbook):
    rows = [["at", "took"], [datetime.time(8, 30), datetime.timedelta(hours=30)], [None, "0:10"]]
    table = workbook(rows)
    assert table["at"].tolist() == [pd.Timedelta("8h 30min"), pd.NaT]
    assert table["took"].tolist() == [pd.Timedelta("30h"), pd.Timedelta("10min")]


def test_a_merged_cell_holds_for_all_its_rows(workbook):
    def merge(sheet):
        sheet.merge_cells("A1:C1")
        sheet.merge_cells("A3:A4")
        sheet.merge_cells("B4:B5")

    rows = [["Trial"], ["arm", "dose", "y"], ["drug", 1, 0], [None, 2.5, 1], ["placebo", None, 0]]
    table = workbook(rows, merge)
    assert table["arm"].tolist() == ["drug", "drug", "placebo"]
    assert table["dose"].tolist() == [1, 2.5, 2.5]


def test_a_name_that_is_merged_downwards(workbook):
    table = workbook([["a", "b"], [], [1, 2]], lambda sheet: sheet.merge_cells("A1:A2"))
    assert table.to_dict("list") == {"a": [1], "b": [2]}


def test_formulas_without_values(workbook):
    rows = [["x", "twice"], *([k, 2 * k] for k in range(300)), [1, "=2*A302"]]
    with pytest.warns(UserWarning, match="cell B302, have no saved value"):
        assert workbook(rows)["twice"].isna().sum() == 1


@pytest.mark.parametrize(
    ("kind", "value", "warns"), [("", "0", True), ("", "2", False), (' t="str"', "", False)]
)
def test_a_formulas_saved_value_may_be_a_placeholder(workbook, tmp_path, kind, value, warns):
    with pytest.warns(UserWarning, match="no saved value"):
        workbook([["x", "twice"], [1, "=2*A2"]])
    cell = f'<c r="B2"{kind}><f>2*A2</f><v>{value}</v></c>'.encode()
    path = tmp_path / "saved.xlsx"
    with zipfile.ZipFile(tmp_path / "book.xlsx") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'<c r="B2".*?</c>', cell, old.read(name)))
    with pytest.warns(UserWarning, match="no saved value") if warns else nullcontext():
        assert len(read_table(path)) == 1


def test_a_cell_merged_across_columns_of_data(workbook):
    with pytest.warns(UserWarning, match="line 3 is merged across"):
        workbook([["left", "right"], [1, 2], [3]], lambda sheet: sheet.merge_cells("A3:B3"))


def test_a_hidden_sheet_is_read_only_if_asked_for(workbook):
    def hide(sheet):
        hidden = sheet.parent.create_sheet("lists")
        for row in [["code"], *([k] for k in range(9))]:
            hidden.append(row)
        hidden.sheet_state = "hidden"

    assert workbook([["x"], [1]], hide).columns.tolist() == ["x"]
    assert len(workbook([["x"], [1]], hide, sheet="lists")) == 9


def test_a_workbooks_numbers_are_not_read_as_text(workbook):
    def pad(sheet):
        sheet["B2"].number_format = "00000"

    table = workbook([["x", "zip"], [1.234, 2139], ["70,5", 10001]], pad)
    assert table.T.to_numpy().tolist() == [[1.234, 70.5], ["02139", "10001"]]


@pytest.mark.parametrize("line", [2, 302])
def test_a_format_counts_wherever_it_first_appears(workbook, line):
    def show(sheet):
        sheet.cell(line, 1).number_format, sheet.cell(line, 2).number_format = "00000", "0.0%"
        sheet.cell(line, 3).number_format = '0"%"'

    rows = [["zip", "share", "label"], *([2139, 0, 55] for _ in range(301))]
    rows[line - 1][1] = 0.55
    table = workbook(rows, show)
    assert set(table["zip"]) == {"02139"}
    assert [origin.spelling.unit for origin in origins_of(table).values()] == ["", "fraction", ""]


def test_an_opendocument_sheet_has_its_formats_and_merged_cells(tmp_path):
    def cell(shown, value=None, kind="float", more=""):
        typed = f'"{kind}" office:value="{value}"' if value is not None else '"string"'
        start = f"<table:table-cell office:value-type={typed} {more}>"
        return f"{start}<text:p>{shown}</text:p></table:table-cell>"

    def row(*cells, times=1):
        start = f'<table:table-row table:number-rows-repeated="{times}">'
        return f"{start}{''.join(cells)}</table:table-row>"

    gap, twice = '<table:table-cell table:number-columns-repeated="2"/>', "table:number-%s='2'"
    shares = cell("55%", 0.55, "percentage", twice % "columns-repeated")
    sheets = {
        "key": [row(cell("5%", 0.05, "percentage"))],
        "data": [
            row("<table:table-cell/>", times=3),
            row(gap, *map(cell, ["arm", "a", "b", "zip"])),
            row(gap, cell("none"), shares, cell("501", 501), times=2),
            row(gap, cell("drug", more=twice % "rows-spanned"), shares, cell("02139", 2139)),
            row(gap, "<table:covered-table-cell/>", shares, cell("10001", 10001)),
        ],
    }
    space = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{space}:{name}:1.0"' for name in ("office", "table", "text"))
    body = "".join(
        f'<table:table table:name="{name}">{"".join(rows)}</table:table>'
        for name, rows in sheets.items()
    )
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f'<manifest xmlns="{space}:manifest:1.0"/>')
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>{body}"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read_table(path, sheet="data").to_dict("list") == {
        "arm": ["none", "none", "drug", "drug"],
        "a": [0.55] * 4,
        "b": [0.55] * 4,
        "zip": ["00501", "00501", "02139", "10001"],
    }
    (tmp_path / "text.csv").write_text("b\n35%\n65%\n")
    tree = stump(read_table(tmp_path / "text.csv"))
    table = read_table(path, sheet="data", like=tree)
    assert table[["a", "b"]].iloc[0].tolist() == [0.55, 55]


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst"])
def test_compressed_text(tmp_path, suffix):
    path = tmp_path / f"table.csv.{suffix}"
    if suffix == "zst":
        path.write_bytes(pa.compress(TABLE.to_csv(index=False).encode(), "zstd", asbytes=True))
    else:
        TABLE.to_csv(path, index=False)
    assert_frame_equal(read_table(path), TABLE)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match=f"damaged.* not a .{suffix} file"):
        read_table(path)


def test_any_format_may_be_zipped_but_only_alone(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.write(save(TABLE, tmp_path, "table.dta"), "study/table.dta")
        archive.writestr("__MACOSX/._table.dta", "")
    assert_frame_equal(read_table(tmp_path / "data.zip"), TABLE)
    with zipfile.ZipFile(tmp_path / "data.zip", "a") as archive:
        archive.writestr("more.csv", "")
    with pytest.raises(ValueError, match=r"one file, .*more.csv"):
        read_table(tmp_path / "data.zip")


@pytest.mark.parametrize("name", ["comma.csv", "na.csv.gz", "book.xlsx", "table.parquet"])
def test_the_limit_is_on_the_unpacked_size(tmp_path, monkeypatch, name):
    path = save(pd.DataFrame({"x": ["a long remark " * 20] * 2000}), tmp_path, name)
    monkeypatch.setattr(unpacking, "MOST_BYTES", 50_000)
    assert name == "comma.csv" or path.stat().st_size < 50_000
    with pytest.raises(ValueError, match="unpacked size is over the limit"):
        read_table(path)


def test_an_endless_file_is_not_unpacked_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "MOST_BYTES", 2**21)
    (tmp_path / "x.gz").write_bytes(gzip.compress(b"0\n" * 2**20) * 4 + b"never reached")
    with pytest.raises(ValueError, match="over the limit"):
        read_table(tmp_path / "x.gz")


def test_a_cell_in_the_far_corner_of_a_sheet(workbook):
    with pytest.raises(ValueError, match="over the limit"):
        workbook([["x"], [1]], lambda sheet: sheet.cell(20_000, 16_000, "stray"))


@pytest.mark.parametrize("name", [name for name in WRITERS if name.startswith("table.")])
def test_a_file_that_is_cut_short(tmp_path, name):
    path = save(TABLE, tmp_path, name)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match="not a whole"):
        read_table(path)


def test_parquet_times_and_missing_codes(tmp_path):
    ends = [datetime.datetime(2020, 1, 1), datetime.datetime(9999, 12, 31), None]
    columns = {
        "end": ends,
        "n": [1, -999, 3],
        "word": ["-999", "a", "b"],
        "id": [2**60 + 1, None, 1],
        "hash": pa.array([2**64 - 1, None, 1], pa.uint64()),
    }
    path = tmp_path / "table.parquet"
    parquet.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True)
    table = read_table(path)
    assert table["end"][1].year == 9999
    assert (table["id"][0], int(table["hash"][0])) == (2**60 + 1, 2**64 - 1)
    for code in ("-999", -999, -999.0):
        table = read_table(path, missing=[code, "9999-12-31"])
        assert table.isna().sum().tolist() == [2, 1, 1, 1, 1]


def test_parquet_integers_that_are_all_missing(tmp_path):
    table = pd.DataFrame({"n": pd.array([None], "Int64")})
    assert_frame_equal(read_table(save(table, tmp_path, "table.parquet")), table)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels", [[10, 20], [0.5, 2.5], [False, True], ["low", "high"], [2**60, 2**60 + 1]], ids=str
)
def test_a_parquet_categorical_of_any_type(tmp_path, levels, ordered):
    table = pd.DataFrame({"x": pd.Categorical.from_codes([1, -1, 0], levels, ordered), "n": 1})
    assert_frame_equal(read_table(save(table, tmp_path, "table.parquet")), table)


SPSS_DAY = (datetime.date(2024, 4, 1) - datetime.date(1582, 10, 14)).days * 86_400
SAS_DAY = (datetime.date(2024, 4, 1) - datetime.date(1960, 1, 1)).days


@pytest.mark.parametrize(
    ("writer", "formats", "stored", "value"),
    [
        ("sav", "TIME8 TIME11.2 DTIME11 MTIME5", 108_000.25, pd.Timedelta("30h 250ms")),
        ("sav", "TIME8", -1800, pd.Timedelta("-30min")),
        ("sav", "MOYR8 QYR6 WKYR10 DATE11 JDATE7", SPSS_DAY, pd.Timestamp("2024-04-01")),
        ("sav", "DATETIME20 YMDHMS19", SPSS_DAY + 90, pd.Timestamp("2024-04-01 00:01:30")),
        ("sav", "WKDAY9 MONTH3 F8.2", 4, 4),
        ("xport", "TIME8. HHMM5. HOUR2. MMSS8. E8601TM8.", 108_000, pd.Timedelta("30h")),
        ("xport", "TOD8.", SAS_DAY * 86_400 + 3600, pd.Timedelta("1h")),
        ("xport", "DATE9. MONYY7. YYQ6. YEAR4. E8601DA10.", SAS_DAY, pd.Timestamp("2024-04-01")),
        ("xport", "DATETIME20. DTDATE9. E8601DZ20.", SAS_DAY * 86_400, pd.Timestamp("2024-04-01")),
        ("xport", "BEST12. DOLLAR8.2", 4, 4),
    ],
)
def test_times_in_spss_and_sas(tmp_path, writer, formats, stored, value):
    shown = {f"x{k}": form for k, form in enumerate(formats.split())}
    table = pd.DataFrame(dict.fromkeys(shown, (float(stored), np.nan))).assign(n=1)
    path = tmp_path / ("table.sav" if writer == "sav" else "table.xpt")
    getattr(pyreadstat, f"write_{writer}")(table, path, variable_format=shown)
    table = read_table(path).drop(columns="n")
    assert table.iloc[0].tolist() == [value] * len(shown)
    assert table.iloc[1].isna().all()


def test_a_model_of_a_dates_bare_numbers_keeps_its_answers(tmp_path):
    table = pd.DataFrame({"x": SPSS_DAY + 86_400.0 * np.array([0, 30])})
    pyreadstat.write_sav(table, path := tmp_path / "table.sav", variable_format={"x": "MOYR8"})
    tree = stump(table)
    for like in (None, tree):
        assert tree.predict(read_table(path, like=like)).tolist() == [0, 1]


@pytest.mark.parametrize("measure", ["ordinal", "nominal", "Stata"])
def test_labels_keep_the_order_of_their_codes(tmp_path, measure):
    grades = ["none", "mild", "moderate", "severe", "critical"]
    labels, table = {"x": dict(enumerate(grades, 1))}, pd.DataFrame({"x": [4, 1, 3, 2]})
    if measure == "Stata":
        table.to_stata(path := tmp_path / "table.dta", write_index=False, value_labels=labels)
    else:
        labels["x"][9] = "refused"
        about = {"variable_measure": {"x": measure}, "missing_ranges": {"x": [9]}}
        path = tmp_path / "table.sav"
        pyreadstat.write_sav(table, path, variable_value_labels=labels, **about)
    table = read_table(path)
    assert table["x"].tolist() == ["severe", "none", "moderate", "mild"]
    column = stump(table).schema_[0]
    expected = ("ordered", grades) if measure == "ordinal" else ("category", grades[:4])
    assert (column.kind, list(column.levels)) == expected


@pytest.mark.parametrize("version", [114, 117, 118])
def test_the_encoding_of_an_old_stata_file(tmp_path, version):
    def saved(text):  # pandas writes the old formats only as Latin-1, which has every byte.
        return text.encode("cp1251").decode("latin-1") if version < 118 else text

    table, path = pd.DataFrame({"city": [saved("Омск")], "sex": [1]}), tmp_path / "table.dta"
    labels = {"sex": {1: saved("муж")}}
    table.to_stata(path, write_index=False, version=version, value_labels=labels)
    assert read_table(path, encoding="cp1251").iloc[0].tolist() == ["Омск", "муж"]


LABELS = {"sex": {1: "male", 2: "female", 3: "female", 9: "refused"}, "age": {999: "not asked"}}
CODED = pd.DataFrame({"sex": [1, 2, 3, 9], "age": [34, 51, 68, 999]})


def test_stata_labels_and_missing_codes(tmp_path):
    path = tmp_path / "table.dta"
    table = CODED.assign(dose=np.float32([0.7, 0.1, 1, 2]), n=np.int8([100, 100, 77, 1]))
    table.to_stata(path, write_index=False, value_labels=LABELS)
    before, _, after = path.read_bytes().partition(np.float32(1).tobytes() + bytes([77]))
    path.write_bytes(before + np.float32(1).tobytes() + bytes([102]) + after)  # Stata's .a
    with pytest.warns(UserWarning, match="'age' as numbers.* 'not asked' for 999"):
        table = read_table(path)
    assert table["sex"].tolist() == ["male", "female", "female", "refused"]
    assert table["dose"].tolist() == [0.7, 0.1, 1, 2]
    assert table["n"].isna().tolist() == [False, False, True, False]
    table = read_table(path, missing=["refused", 999])
    assert table.iloc[3, :2].isna().all()
    assert table["sex"].cat.categories.tolist() == ["male", "female"]


def test_spss_labels_and_missing_codes(tmp_path):
    path, ranges = tmp_path / "table.sav", {"sex": [9], "age": [{"lo": 900, "hi": 999}]}
    table = CODED.assign(at=datetime.time(8, 30), seen=datetime.date(2024, 1, 31))
    pyreadstat.write_sav(table, path, variable_value_labels=LABELS, missing_ranges=ranges)
    table = read_table(path)
    assert table.iloc[0].tolist() == ["male", 34, pd.Timedelta("8.5h"), pd.Timestamp("2024-01-31")]
    assert table.iloc[3, :2].isna().all()
    assert isinstance(table["sex"].dtype, pd.CategoricalDtype)


def test_an_spss_portable_file(tmp_path):
    table = pd.DataFrame({"AGE": [34.5, np.nan], "SITE": ["arm", ""]})
    pyreadstat.write_por(table.assign(SEEN=datetime.date(2024, 1, 31)), tmp_path / "table.por")
    table = read_table(tmp_path / "table.por")
    assert table.iloc[0].tolist() == [34.5, "arm", pd.Timestamp("2024-01-31")]
    assert table.iloc[1, :2].isna().all()


def test_a_sas_file_and_its_catalogue():
    """ReadStat 1.1.8 wrote both files, since pyreadstat cannot."""
    table = read_table(Path(__file__).parents[2] / "fixtures" / "sas" / "visits.sas7bdat.gz")
    assert table.iloc[0].tolist() == ["male", 34.5, "arm", pd.Timestamp("2024-01-31")]
    assert table["sex"].tolist() == ["male", "female"]
    assert table.iloc[1, 1:].isna().all()


def test_the_extra_is_named(tmp_path, monkeypatch):
    path = save(TABLE, tmp_path, "table.xpt")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ImportError, match=r"SAS .*annealtree\[readstat\]"):
        read_table(path)
