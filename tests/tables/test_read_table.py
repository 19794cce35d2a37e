"""A file as people save it gives the clean file's table, or a message that names the cause."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from annealtree import read_table

CLEAN = """\
name,age,income,visit,smoker
Zoë,34,52300.5,2021-03-14,true
Bo,,-1200.75,2020-11-02,false
Cy,51,98000,2022-01-25,true
"""
TABLE = pd.DataFrame(
    {
        "name": ["Zoë", "Bo", "Cy"],
        "age": [34, np.nan, 51],
        "income": [52300.5, -1200.75, 98000],
        "visit": pd.to_datetime(["2021-03-14", "2020-11-02", "2022-01-25"]),
        "smoker": [True, False, True],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


def dated(pattern):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", pattern, CLEAN)


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("52300", "52.300").replace("98000", "98.000"),
    "thousands spaces": GERMAN.replace("52300", "52\xa0300"),
    "thousands commas": CLEAN.replace("52300.5", '"52,300.5"'),
    "currency": CLEAN.replace("52300", "$52300").replace("-1200", "-$1200").replace(",98", ",$98"),
    "sep line": "sep=;\n" + GERMAN,
    "title": "Clinic visits, by patient\n\n" + CLEAN,
    "padded title": "Visits, 2021;;;;\nExported;2024-01-01;;;\n;;;;\n" + GERMAN,
    "empty rows": CLEAN.replace("\nBo", "\n\n  \n,,,,\nBo") + ",,,,\n",
    "row of dashes": f"{HEADER}\n,-,-,,\n{BODY}",
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,,149099.75,,\n",
    "repeated header": CLEAN.replace("Cy", HEADER + "\nCy"),
    "decomposed accent": CLEAN.replace("ë", "e\u0308"),
    "minus sign": CLEAN.replace("-1200", "\u22121200"),
    "capitals": CLEAN.replace("true", "TRUE"),
    "day first": dated(r"\3/\2/\1"),
    "month first": dated(r"\2/\3/\1"),
    "dotted dates": dated(r"\3.\2.\1"),
} | {
    f"missing as {word}": CLEAN.replace("Bo,,", f"Bo,{word},")
    for word in ("NA", "n/a", "NULL", "?", ".", "-", "None", "#DIV/0!")
}

REFUSED = {
    "": "empty",
    HEADER: "no rows",
    BODY: "header_line=None",
    CLEAN.replace("98000", "about 98000"): "'about 98000' on line 4 of column 'income'",
    CLEAN.replace("2020-11-02", "2020-11-31"): "line 3 of column 'visit'",
    CLEAN.replace("Bo,", "Bo, Jr,"): "line 3 has 6 fields",
    CLEAN[:-20]: "line 4 has 3 fields",
    CLEAN.replace("Bo", '"Bo'): "line 3 .* quote",
    f"{HEADER}\n,years,EUR,,\n{BODY}": r"skip_lines=\[2\]",
    "a;b\n1,234;x\n2,500;y\n": "decimal=",
    "a;b\n1.234;x\n2.500;y\n": "decimal=",
    "a;b\n1,5;2.5\n2,5;3.5\n": "both a decimal point",
    "a,b\n01/02/2024,x\n03/04/2024,y\n": "dayfirst=",
    "a,b\n13/02/2024,x\n03/14/2024,y\n": "another order",
}


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return read_table(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_as_the_clean_file(read, text):
    assert_frame_equal(read(text), TABLE)


@pytest.mark.parametrize(("text", "cause"), REFUSED.items(), ids=REFUSED.values())
def test_refused_with_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=f"table.csv: .*{cause}"):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_not_guessed(read, encoding):
    with pytest.raises(ValueError, match=f"encoding='{encoding}'"):
        read(CLEAN, encoding)
    assert_frame_equal(read(CLEAN, encoding, encoding=encoding), TABLE)


def test_each_remedy_works(read):
    assert read("a;b\n1,234;x\n", decimal=",")["a"][0] == 1.234
    assert read("a;b\n1,234;x\n", decimal=".")["a"][0] == 1234
    assert read("a,b\n01/02/2024,x\n", dayfirst=True)["a"][0] == pd.Timestamp("2024-02-01")
    assert read(BODY, header_line=None).shape == (3, 5)
    assert_frame_equal(read(f"{HEADER}\n,years,EUR,,\n{BODY}", skip_lines=[2]), TABLE)
    assert_frame_equal(read(CLEAN.replace("Bo,,", "Bo,lost,"), missing="lost"), TABLE)
    assert_frame_equal(read(CLEAN.replace("Bo,,", "Bo,-99.0,"), missing=[-99]), TABLE)
    codes = read("zip,land\n01234,NA\n1234,DE\n", categorical=["zip", "land"])
    assert codes.to_numpy().tolist() == [["01234", "NA"], ["1234", "DE"]]
    with pytest.raises(ValueError, match="zap"):
        read(CLEAN, categorical="zap")


@pytest.mark.parametrize("cells", ["2|3|4|5more|5more", "12 kg|13 kg|9 kg", "1.5|2|<0.1|<0.1"])
def test_numbers_never_silently_become_categories(read, cells):
    with pytest.warns(UserWarning, match="'x' as categories"):
        assert read("x\n" + cells.replace("|", "\n"))["x"].tolist() == cells.split("|")


def test_words_that_are_real_categories_stay(read):
    table = read("drug,receptor,ion\nNone,-,Na\naspirin,+,K\n")
    assert table.iloc[0].tolist() == ["None", "-", "Na"]


def test_small_layouts(read):
    assert read("x\n1\n2\n")["x"].tolist() == [1, 2]
    assert read("Title\n\na,b\n1,2\n").columns.tolist() == ["a", "b"]
    assert read(",a\n0,5\n1,6\n").columns.tolist() == ["column 1", "a"]
    assert read("land,2019,2020\nx,1,2\n").columns.tolist() == ["land", "2019", "2020"]
    assert read("id,x\n9007199254740993,1\n,2\n")["id"][0] == 9007199254740993


def test_doubts_are_warnings_and_notes(read):
    for text, doubt in {
        "a,a\n1,2\n": "Two columns",
        CLEAN + "Total,,5,,\n": "Kept line 5",
        "visit date,x\n44269,1\n": "day counts",
    }.items():
        with pytest.warns(UserWarning, match=doubt):
            assert doubt in " ".join(read(text).attrs["notes"])
    assert "Clinic visits" in read(SAME["title"]).attrs["notes"][0]


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ","), ("\t", ",")])
def test_random_tables_come_back_bit_for_bit(read, sep, decimal):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "weight, kg": rng.normal(size=60) * 10.0 ** rng.integers(-30, 30, 60),
            "note": rng.choice(["a;b", 'say "c"', "d, e", "two\nlines", "f\tg"], 60),
        }
    ).mask(rng.random((60, 2)) < 0.2)
    table["count"] = rng.integers(-5000, 5000, 60)
    text = table.to_csv(index=False, sep=sep, decimal=decimal)
    assert_frame_equal(read(text), table, check_exact=True)


def test_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "table.XLSX"
    sheet = book.create_sheet("visits")
    for row in [["Clinic visits"], [], list(TABLE), *TABLE.to_numpy().tolist()]:
        sheet.append([None, *(None if cell != cell else cell for cell in row)])
    sheet["D4"] = "52300,5"
    book.save(path)
    assert_frame_equal(read_table(path), TABLE)
    book.worksheets[0].append(["A cover sheet"])
    book.save(path)
    with pytest.warns(UserWarning, match="sheet="):
        assert_frame_equal(read_table(path), TABLE)
    assert_frame_equal(read_table(path, sheet=1), TABLE)
    with pytest.raises(ValueError, match="visits"):
        read_table(path, sheet="absent")


def test_parquet_keeps_its_types_and_named_index(tmp_path):
    TABLE.set_index("name").to_parquet(tmp_path / "table.parquet")
    assert_frame_equal(read_table(tmp_path / "table.parquet"), TABLE)


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_damaged_file(read, name):
    with pytest.raises(ValueError, match=f"{name}: it is"):
        read(CLEAN, name=name)


def test_no_such_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        read_table(tmp_path / "absent.csv")


def test_a_title_with_as_many_commas_as_the_header(read):
    title = "Visits, site A, site B, site C, all years\n"
    assert_frame_equal(read(f"{title}\n{CLEAN}"), TABLE)
    assert_frame_equal(read(f"{HEADER}\n\n{BODY}"), TABLE)
    with pytest.raises(ValueError, match="header_line=2"):
        read(title + CLEAN)
    assert_frame_equal(read(title + CLEAN, header_line=np.int64(2), missing=None), TABLE)


@pytest.mark.parametrize("last", ["Source: the registry,,,,", "Mean,42.5,49699.9,,"])
def test_a_last_line_that_is_no_data_is_questioned(read, last):
    with pytest.warns(UserWarning, match=r"skip_lines=\[5\]"):
        read(CLEAN + last)
    assert_frame_equal(read(CLEAN + last, skip_lines=5), TABLE)


@pytest.mark.parametrize("text", ["a\tb\nr1\t1.5\t2\nr2\t2\t3\n", "x\n1,5\n2,25\n"])
def test_a_header_that_is_one_field_short_is_named(read, text):
    with pytest.raises(ValueError, match="line 1 has one field fewer"):
        read(text)


@pytest.mark.parametrize("option", [{"dayfirst": "no"}, {"skip_lines": [0]}, {"skip_lines": "2"}])
def test_an_impossible_option_is_named(read, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        read(CLEAN, **option)
