"""`predict` and `score` on rows that differ from the training rows."""

import json
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from four_tasks import each_task, make, two_groups

import annealtree
from annealtree import OptimalRuleList, read_table
from annealtree.tables import new_rows, spelling
from annealtree.tables.missing import WORDS

OLD = Path(__file__).parents[1] / "fixtures" / "released" / "readings"


def fitted(values, task="classification"):
    """Return a stump that parts the lower half of some values from the upper."""
    X = values if isinstance(values, pd.DataFrame) else pd.DataFrame({"x": values})
    rank = pd.factorize(X["x"], sort=True)[0]
    return make(task, max_depth=1).fit(X[["x"]], two_groups(task, rank > rank.max() / 2))


def rows(values):
    return pd.DataFrame({"x": values})


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return read_table(tmp_path / "table.csv", **options)

    return read


@each_task
def test_unseen_levels_are_counted(task):
    tree = fitted(["female", "male"] * 3, task)
    with pytest.warns(UserWarning, match="'x' has unseen levels in 2 of 4 rows.* 'female', not"):
        tree.predict(rows(["male", "Female", None, "Female"]))
    tree = fitted(pd.cut([1, 9], [0, 5, 10]), task)
    with pytest.warns(UserWarning, match="unseen levels in 2 of 2 rows.* count as missing"):
        tree.predict(rows(pd.cut([1, 9], [0, 4, 10])))


def test_a_rule_list_warns_too():
    model = OptimalRuleList(max_rules=1).fit(rows(["female", "male"] * 9), [0, 1] * 9)
    with pytest.warns(UserWarning, match="unseen levels in 1 of 2 rows"):
        model.predict(rows(["male", "f"]))


@each_task
def test_another_scale_is_counted(tmp_path, task):
    rng = np.random.default_rng(0)
    kilograms, later = rng.normal(75, 12, 200), rng.normal(78, 14, 40)
    fitted(kilograms, task).save(tmp_path / "model.json")
    tree = annealtree.load(tmp_path / "model.json")
    for same in (later, kilograms[:1], np.sort(kilograms)[-12:], [np.nan], [140]):
        tree.predict(rows(same))
    for other in (2.2 * later, later / 100, 1000 * later[:1], np.append(later, 1000 * later)):
        with pytest.warns(
            UserWarning, match=rf"'x' seems to be on another scale in \d+ of {len(other)}"
        ):
            tree.predict(rows(other))
    with pytest.warns(UserWarning, match="another scale in 40 of 40"):
        fitted(rng.uniform(0, 100, 200), task).predict(rows(rng.uniform(0, 1, 40)))


def test_the_training_rows_keep_their_sides_in_either_precision():
    rng = np.random.default_rng(0)
    pairs = [(0.6, 0.7), (0.7, 0.8), (-0.7, -0.6), (0.1, 0.2), (16777217.0, 16777220.0)]
    pairs += [(k / 10**d, (k + 1) / 10**d) for k, d in rng.integers([-999, 1], [999, 6], (40, 2))]
    for pair in pairs:
        for first, second in ((np.float64, np.float32), (np.float32, np.float64)):
            tree = fitted(np.array(pair, first))
            assert tree.predict(rows(np.array(pair, second))).tolist() == [0, 1], pair
            assert tree.predict(rows(np.array(pair, first))).tolist() == [0, 1], pair


def test_like_goes_by_the_training_file(read):
    tree = fitted(read("x;y\n13/01/2024;0\n03/02/2024;0\n"))
    assert read("x;y\n01/02/2024;0\n", like=tree)["x"][0] == pd.Timestamp("2024-02-01")
    with pytest.raises(ValueError, match="another order"):
        read("x;y\n01/02/2024;0\n01/13/2024;0\n", like=tree)

    tree = fitted(read("x\ty\n1.234,5\t0\n900\t0\n-999\t0\n", missing=[-999]).dropna())
    new = "x\ty\n1.234\t01/02/2024\n-999\t03/04/2024\n"
    np.testing.assert_array_equal(read(new, like=tree)["x"], [1234, np.nan])
    with pytest.raises(ValueError, match=r"'x' was read with decimal='.'.* like=model"):
        tree.predict(read(new, categorical="y"))
    with pytest.warns(UserWarning, match="-999.* in 1 rows, which meant missing"):
        tree.predict(rows([-999, 900]))

    tree = fitted(read("x;y\n1.5;0\n2.5;0\n"))
    for text, cause in {
        "x;y\n1,234;0\n": "decimal=",
        "x;y\n1;0\nlost;0\n": "'lost' on line 3 .* model has numbers",
        "z;y\n1;0\n": "lacks 'x'",
    }.items():
        with pytest.raises(ValueError, match=cause):
            read(text, like=tree)
    with pytest.raises(ValueError, match="like must be a fitted"):
        read("x\n1\n", like=make("regression"))


@pytest.mark.parametrize("typed", ["1.234", "2.000"])
def test_an_assumed_decimal_point_is_refused_after_a_join_too(read, monkeypatch, typed):
    monkeypatch.setattr(new_rows, "GUESSED", guessed := {})
    monkeypatch.setattr(spelling, "GUESSED", guessed)
    tree = fitted(read("x;y\n0,5;0\n900;0\n1.234,5;0\n2.500;0\n"))
    text, other = f"id,x\n1,{typed}\n2,900\n", pd.DataFrame({"id": [1, 2], "z": 0})
    alone, alike = read(text), read(text, like=tree)
    for joined in (alone.merge(other), other.merge(alone), pd.concat([alone, rows([7])])):
        with pytest.raises(ValueError, match=r"'x' was read with decimal='.'.* like=model"):
            tree.predict(joined)
    assert tree.predict(alike.merge(other)).tolist() == [1, 0]
    assert tree.predict(rows([900, 1.5])).tolist() == [0, 0]
    assert fitted([0, 1, 800, 900]).predict(alone.merge(other)).tolist() == [0, 1]
    assert tree.predict(read(text, decimal=".").merge(other)).tolist() == [0, 0]


def test_like_gives_the_models_own_levels(read):
    grades = pd.Categorical([1, 2, 3], ordered=True)
    assert read("x\n2.0\n1\n", like=fitted(grades))["x"].dtype == grades.dtype
    tree = fitted(pd.Categorical(["NA", "DE"]))
    assert read("x,y\nNA,0\n,0\n", like=tree)["x"].isna().tolist() == [False, True]
    if read("x,y\nNA,0\nDE,0\n")["x"].dtype == object:  # in pandas 2, whose NaNs keep their word
        text = "x,y\nNA,0\nDE,0\n,0\n"
        assert tree.predict(read(text)).tolist() == [1, 0, *tree.predict(rows([None]))]
        return
    with pytest.warns(UserWarning, match="level 'NA', which read_table read as missing"):
        assert tree.predict(read("x,y\nNA,0\nDE,0\n")).tolist() == [1, 0]
    with pytest.raises(ValueError, match="like=model"):
        tree.predict(read("x,y\nNA,0\nDE,0\n,0\n"))


def test_percentages_in_a_workbook_and_in_its_csv(tmp_path, read):
    book, text = openpyxl.Workbook(), "x,y\n35%,0\n55%,1\n"
    for row in [["x", "y"], [0.35, 0], [0.55, 1]]:
        book.active.append(row)
    book.active["A2"].number_format = book.active["A3"].number_format = "0%"
    book.save(tmp_path / "book.xlsx")
    readers = [lambda **o: read_table(tmp_path / "book.xlsx", **o), lambda **o: read(text, **o)]
    for first, second in (readers, readers[::-1]):
        tree = fitted(first())
        assert second(like=tree)["x"].tolist() == first()["x"].tolist()
        assert tree.predict(second(like=tree)).tolist() == [0, 1]
        with pytest.warns(UserWarning, match="'x' is in .* in 2 rows.* like=model"):
            tree.predict(second())
    with pytest.warns(UserWarning, match="'x' is in per cent"):
        fitted([0.35, 0.55]).predict(read(text))
    with pytest.warns(UserWarning, match="was in per cent"):
        fitted(read(text)).predict(rows([0.35]))
    assert fitted([35, 55]).predict(read(text)).tolist() == [0, 1]


def test_like_scales_each_percentage_by_itself(tmp_path, read):
    def sheet(cells, **options):
        book = openpyxl.Workbook()
        for cell in ["x", *cells]:
            book.active.append([cell])
            book.active.cell(book.active.max_row, 1).number_format = "0" if cell == 60 else "0%"
        book.save(tmp_path / "book.xlsx")
        return read_table(tmp_path / "book.xlsx", **options)

    fractions, per_cent = fitted(sheet([0.35, 0.55])), fitted(read("x\n35%\n55%\n"))
    for order in (1, -1):
        for tree, values in ((fractions, [0.55, 0.3]), (per_cent, [55, 30])):
            assert sheet(["55%", 0.3][::order], like=tree)["x"].tolist()[::order] == values
            text = "\n".join(["x", *["55%", str(values[1])][::order]])
            assert read(text, like=tree)["x"].tolist()[::order] == values
    with pytest.warns(UserWarning, match="A302 is a plain number among percentages"):
        sheet([0.5] * 300 + [60])


def test_small_percentages_are_not_taken_for_fractions(read):
    tree = fitted(read("x\n0.5%\n1.5%\n"))
    assert tree.predict(rows([0.6, 1.4])).tolist() == [0, 1]
    with pytest.warns(UserWarning, match="was in per cent"):
        tree.predict(rows([0.006, 0.014]))


def test_a_column_that_overruled_the_files_decimal_mark(tmp_path, read):
    fitted(read('x,kg\n1.234,"70,5"\n22.4,81\n', decimal=",")).save(tmp_path / "model.json")
    tree, one = annealtree.load(tmp_path / "model.json"), 'x,kg\n1.234,"70,5"\n'
    assert read(one, decimal=",", like=tree)["x"].tolist() == [1.234]
    with pytest.raises(ValueError, match=r"'x' was read with decimal=','.* like=model"):
        tree.predict(read(one, decimal=","))
    # Otherwise the option is about the new file, and holds.
    assert read(one, decimal=",", like=fitted(read("x\n1.5\n2000.5\n")))["x"].tolist() == [1234]


def test_like_does_not_assume_a_mark_against_the_other_columns(read):
    tree = fitted([900, 2000])
    with pytest.warns(UserWarning, match="column 'x' may have .* as other columns"):
        assert read("x\tkg\n1.234\t70,5\n", like=tree)["x"].tolist() == [1234]
    with pytest.raises(ValueError, match="column 'x' may have decimals or thousands"):
        read("x\tkg\tm\n1.234\t70,5\t1.8\n", like=tree)


def test_a_dash_stays_missing_beside_a_new_plus(read):
    X = read("x,y\n-,0\nlow,1\nhigh,1\nhigh,1\n")
    tree = make("regression").fit(X[["x"]], X["y"])
    with pytest.warns(UserWarning, match="unseen levels in 1 of 2 rows"):
        assert tree.predict(read("x,y\n-,0\n+,1\n"))[0] == 0


def test_a_level_named_total_is_a_row(read):
    tree = fitted(["partial", "total"])
    text = "x,age,smoker\npartial,60,1\npartial,70,0\ntotal,65,1\n"
    assert tree.predict(read(text, like=tree)).tolist() == [0, 0, 1]
    with pytest.warns(UserWarning, match="Skipped line 4.* Not all add up"):
        read(text)


def test_a_label_of_several_numbers(tmp_path):
    path, tree = tmp_path / "table.dta", fitted([1, 2])
    rows([1, 2]).to_stata(path, write_index=False, value_labels={"x": {1: "low", 2: "low"}})
    assert tree.predict(read_table(path, like=tree)).tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"'low' is the label of several.* like=model"):
        tree.predict(read_table(path))


def test_a_leaf_of_equal_outcomes_gives_that_outcome():
    rng = np.random.default_rng(0)
    for value in (0.0, 0.1, -3e-9):
        for _ in range(10):
            y = np.append([value] * 3, 5 + 10 * rng.random(4))
            tree = make("regression", max_depth=1).fit(rows([0] * 3 + [1] * 4), y)
            assert tree.predict(rows([0]))[0] == value
            assert "e-1" not in tree.export_text()


@pytest.mark.parametrize("name", json.loads((OLD / "expected.json").read_text()))
def test_a_released_model_on_its_training_file(name):
    case = json.loads((OLD / "expected.json").read_text())[name]
    model = annealtree.load(OLD / f"{name}.json")
    for like in (None, model):
        with warnings.catch_warnings(action="ignore"):
            table = read_table(OLD / name, like=like, **case["options"])
        if case["misread"] and (like is None or name != "answers.csv"):
            with pytest.warns(UserWarning, match="Column 'x'"):
                model.predict(table)
        else:
            assert model.predict(table).tolist() == case["predictions"]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([1.0, 2.0], ["2", " 1.0 ", "true"]),
        ([False, True], ["TRUE", "false", "1"]),
        (pd.to_datetime(["2020-01-01", "2021-01-01"]), ["2021-01-01", "2020-01-01 08:30"]),
        (pd.to_timedelta(["8h", "17h"]), ["8:00", "17:00:30"]),
    ],
)
def test_the_python_export_reads_text_as_predict_does(values, text):
    X = rows(pd.Series(values).reindex(range(3)))
    tree, exported = make("regression").fit(X, [0, 1, 2]), {}
    exec(tree.export_python(), exported)
    text = [*text, *WORDS, *map(str.upper, WORDS)]
    predictions = tree.predict(rows(text)).tolist()
    assert [exported["predict"]({"x": cell}) for cell in text] == predictions
    assert set(predictions) == {0, 1, 2}


@pytest.mark.parametrize(
    "model",
    [*map(make, ("classification", "regression", "survival", "policy")), OptimalRuleList()],
    ids=lambda model: type(model).__name__,
)
def test_score_warns_of_an_index_in_another_order(model):
    task = next((t for t in ("survival", "policy") if t in type(model).__name__.lower()), "")
    X, y = rows([0, 0, 1, 1]), two_groups(task or "classification", [0, 0, 1, 1])
    y = y if task else pd.Series(y)
    model.fit(X, y)
    with pytest.warns(UserWarning, match="y has the index of X in another order"):
        model.score(X, y[::-1])
    with pytest.warns(UserWarning, match="sample_weight has the index of X"):
        model.score(X, y, pd.Series([1, 2, 3, 4])[::-1])


def test_only_a_second_cohort_draws_these_warnings_in_an_evaluation():
    X, y = rows(["a", "b"] * 20 + ["rare"]), [0.0, 1.0] * 20 + [1.0]
    tree = make("regression").fit(X[:40], y[:40])
    annealtree.evaluate_tree(tree, X, y, random_state=0)
    with pytest.warns(UserWarning, match="unseen levels in 1 of 41 rows"):
        annealtree.evaluate_tree(tree, X, y, refit=False, random_state=0)
