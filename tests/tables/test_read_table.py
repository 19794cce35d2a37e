"""A file as people save it gives the clean file's table, or a message that names the cause."""

import csv
import io
import re
import warnings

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
        "visit": pd.to_datetime(["2021-03-14", "2020-11-02", "2022-01-25"]).as_unit("us"),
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
    "padded quotes": CLEAN.replace("Bo,", ' "Bo",').replace(",52300.5", ', "52,300.5"'),
    "aligned": CLEAN.replace("Bo,,", " Bo,NA,").replace(",", "   ").replace("Cy ", "Cy\t"),
    "SAS dates": CLEAN.replace("2021-03-14", "14MAR2021:00:00:00"),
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
    CLEAN.replace("false", '"false'): "line 3 .*end of data.* quote",
    CLEAN.replace("Zoë", '"Z\r\no\n"').replace("98000", "x"): "'x' on line 6",
    'a,b\n"1,2","45,000"\n3,"52,500"\n': "'45,000' .* decimal=",
    'a,b\n"70,5","45,000"\n3,"52,500"\n': "'45,000' .* decimal=",
    "a;b\n1,2;45,000\n2,3;52,500\n": "'45,000' .* decimal=",
    f"{HEADER}\n,years,EUR,,\n{BODY}": r"skip_lines=\[2\]",
    'a,b,c\n1,2,0\n2,",1\n3,",0\n4,5,1\n5,6,1\n': "line 3 .* may hold a row",
    "a;b\n1,234;x\n2,500;y\n": "decimal=",
    "a;b\n1.234;x\n2.500;y\n": "decimal=",
    "a;b\n1,5;x\n2.5;y\n": "both a decimal point",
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
    assert read('a§b\n1§"x§y"\n', delimiter="§").iloc[0].tolist() == [1, "x§y"]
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
        "sex\nfemale\nFemale\n": "both 'female' and 'Female'",
        "date,x\n44269.5,1\n": "day counts",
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


@pytest.mark.parametrize(
    "text", ["a,b\n70,5,x\n81,25,y\n", "x\n1,5\n2,25\n", "a\tb\nx\t1\t2\nx\t2\t3\n"]
)
def test_a_header_that_is_one_field_short_is_named(read, text):
    with pytest.raises(ValueError, match="line 1 has one field fewer"):
        read(text)


@pytest.mark.parametrize("option", [{"dayfirst": "no"}, {"skip_lines": [0]}, {"skip_lines": "2"}])
def test_an_impossible_option_is_named(read, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        read(CLEAN, **option)


def test_ticked_answers_are_not_silently_decimals(read):
    with pytest.warns(UserWarning, match="'x' as categories.* list of answers"):
        assert read('x,y\n"1,2",0\n3,0\n"2,3",1\n')["x"].tolist() == ["1,2", "3", "2,3"]
    with pytest.warns(UserWarning, match="'x' as numbers.* list of answers"):
        read('x,y\n"3,1",0\n3,0\n"2,3",1\n')
    assert read('x,y\n"1,2",0\n3,0\n', decimal=",")["x"].tolist() == [1.2, 3]
    with pytest.warns(UserWarning, match="'x' as categories"):
        table = read('x,pay\n"1,2","45,000"\n3,"52,500"\n"2,3",900\n', decimal=".")
    assert table["pay"].tolist() == [45000, 52500, 900]


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_each_column_has_its_own_decimal_mark(read, options):
    table = read('weight,bmi\n"70,5",22.4\n81,1.234\n', **options)
    assert table.to_numpy().tolist() == [[70.5, 22.4], [81, 1.234]]


def test_a_mark_that_is_taken_from_other_columns_draws_a_warning(read):
    for text in ("a;b\n70,5;1.234\n", "a\tb\n70,5\t1.234\n", 'a,b\n70.5,"1,234"\n'):
        with pytest.warns(UserWarning, match="column 'b' may have .* as other columns"):
            assert read(text).iloc[0].tolist() == [70.5, 1234]


def test_codes_keep_their_digits(read):
    ids = ["12345678901234567890", "12345678901234567891"]
    table = read(f"zip,icd,id,x\n02139,008.45,{ids[0]},250.1\n10001,250.10,{ids[1]},250.10\n")
    assert table.T.to_numpy().tolist() == [
        ["02139", "10001"],
        ["008.45", "250.10"],
        ids,
        [250.1, 250.1],
    ]
    assert "categorical=['x']" in table.attrs["notes"][-1]
    assert read("x,y\n0.5,0\n1.50,0\n")["x"].tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("01JAN2024:08:30:00", pd.Timestamp("2024-01-01 08:30")),
        ("1/31/2024 12:05 AM", pd.Timestamp("2024-01-31 00:05")),
        ("March 3, 2024 1:05:07.25 pm", pd.Timestamp("2024-03-03 13:05:07.25")),
        ("2024-01-31T08:30:00.123456789", pd.Timestamp("2024-01-31 08:30:00.123456789")),
        ("2024-01-31 23:30-03:30", pd.Timestamp("2024-02-01 03:00", tz="UTC")),
        ("31.12.9999", pd.Timestamp("9999-12-31")),
        ("8:30 PM", pd.Timedelta("20h 30min")),
        ("36:15:00", pd.Timedelta("36h 15min")),
        ("-1 days +23:00:00", pd.Timedelta("-1h")),
        ("1:20", "1:20"),
    ],
)
def test_dates_and_times(read, cell, value):
    assert read(f"x;y\n{cell};1\n;2\n")["x"].tolist()[0] == value


@pytest.mark.parametrize("rows", ['2,",1\n3,",0\n', '2,a,"\n3,b,0\n4,c,"\n'])
def test_a_row_that_swallows_others(read, rows):
    with pytest.warns(UserWarning, match="line 3 holds what looks like a row"):
        read("id,note,y\n1,,\n" + rows + "5,,\n")
    assert len(read('id,note,y\n1,"Dear Ann,\nthanks",0\n2,,1\n')) == 2


@pytest.mark.parametrize("delimiter", [",", "\t", "§"])
def test_quotes_and_backslashes_stay_as_typed(read, delimiter):
    cells = {
        r"C:\new\a": r"C:\new\a",
        r'"C:\new\a"': r"C:\new\a",
        '"C:\\dir\\"': "C:\\dir\\",
        r"\"hi\"": r"\"hi\"",
        r'"say \"hi\", C:\new"': r'say "hi", C:\new',
        '"big" one': '"big" one',
        '"a" and "b"': '"a" and "b"',
        ' "a" and "b"': '"a" and "b"',
        ' "a, ""b""" ': 'a, "b"',
        '"two\nlines"': "two\nlines",
        '5" x 7"': '5" x 7"',
    }
    for before in (0, 300):  # also beyond the lines that are sampled
        typed = ["plain"] * before + list(cells)
        text = f"a{delimiter}b\n" + "".join(f"{cell}{delimiter}{cell}\n" for cell in typed)
        table = read(text, delimiter=delimiter)[before:]
        assert table["a"].tolist() == table["b"].tolist() == list(cells.values())
    with pytest.raises(ValueError, match=r"line 4 .* stray quote"):
        read('a|b\n1|"x\ny"\n2|"big\n3|"small"\n'.replace("|", delimiter), delimiter=delimiter)


@pytest.mark.parametrize("delimiter", [",", "\t", " ", "§"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_any_text_that_csv_writes_comes_back(read, delimiter, quoting):
    rng = np.random.default_rng(0)
    parts = rng.choice(['"', '"', "\\", ",", " ", "\n", "§", "w", ""], (400, 3, 4))
    rows = [["".join(cell).strip() + rng.choice(["w", 'w"', "w\\"]) for cell in r] for r in parts]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(
        ["abc", *rows]
    )
    with warnings.catch_warnings(action="ignore"):  # of cells that look like rows
        table = read(text.getvalue(), delimiter=delimiter, header_line=1)
    assert table.to_numpy().tolist() == rows


def test_spaces_and_row_labels(read):
    expected = pd.DataFrame({"age": [34, 51], "name": ['Ann "A" Lee', "Bo"]})
    r = '"age" "name"\n"1" 34 "Ann \\"A\\" Lee"\n"2" 51 "Bo"\n'
    assert_frame_equal(read(r), expected)
    assert_frame_equal(read(r.replace('"1"', '"p7"')), expected.set_axis(["p7", "2"]))
    assert read("a\tb\nr1\t1.5\t2\nr2\t2\t3\n").to_numpy().tolist() == [[1.5, 2], [2, 3]]
    assert read('"a" "b"\n"x" "u" "v"\n"y" "w" "z"\n').columns.tolist() == ["a", "b"]
    assert read('"a"\n"1" 5\n"2" 6\n')["a"].tolist() == [5, 6]
    assert read("a b\n71,5 2,5\n82,5 3\n")["a"].tolist() == [71.5, 82.5]
    assert read("age sex\n34 male\n51 male\n").shape == (2, 2)
    assert read("full name\nAnn Lee\nBo Diddley\n").shape == (2, 1)


@pytest.mark.parametrize(
    "text",
    [
        "stage group\nstage 1\nstage 2\n",
        "arm\nGroup 1\nno drug\nGroup 2\n",
        "first visit\n5 Jan 2024\n6 Feb 2024\n",
        "day of visit\n5 Jan 2024\n6 Feb 2024\n",
        "body weight\n70.5\n",
    ],
)
def test_one_column_is_not_split_at_its_spaces(read, text):
    assert_frame_equal(read(text), read(text, delimiter=";"))


def test_a_quoted_title_is_not_a_header_without_its_row_labels(read):
    table = read('"Site","A"\n"a","b","c"\n"x",1,2\n"y",2,3\n')
    assert table.columns.tolist() == ["a", "b", "c"]


def test_row_labels_beside_an_empty_last_column(read):
    with pytest.warns(UserWarning, match="one name short.* row's label"):
        read('"age"\t"sex"\t"x"\n"3"\t34\t"m"\t\n')


def test_a_missing_code_is_missing_among_words_too(read):
    assert read("x;y\n-9.0;0\n-9,00;0\na;0\nb;0\n", missing=[-9])["x"].isna().sum() == 2
    assert read("x;y\n9,000;0\n9;0\n", missing=[9], decimal=".")["x"][0] == 9000


def test_hundredths_are_no_ticked_answers(read):
    assert read("x\ty\n1,25\t0\n2,50\t0\n", encoding=None)["x"].tolist() == [1.25, 2.5]


def test_the_gaps_of_a_single_column(read):
    assert read('x\n1\n""\n2\n""\n\n')["x"].isna().tolist() == [False, True, False, True]
    with pytest.warns(UserWarning, match="empty lines .* line 3"):
        read("x\n1\n\n2\n")


def test_a_long_file_is_read_as_its_parts_are(read):
    """Long columns take a faster way, and only their first rows are sampled."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=20_000), "id": np.arange(20_000)})
    text = table.to_csv(index=False)
    table.loc[len(table)] = [np.nan, 7]
    assert_frame_equal(read(text + " n/a , 7\n"), table.astype({"id": int}), check_exact=True)
    assert read(text + "1,007\n")["id"].iloc[-1] == "007"
    with pytest.raises(ValueError, match="'lost' on line 20002"):
        read(text + "lost,7\n")
    with pytest.raises(ValueError, match="encoding='cp1252'"):
        read(text + "1,é\n", "cp1252")
