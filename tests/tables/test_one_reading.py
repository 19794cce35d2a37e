"""A row's prediction depends neither on the file's format nor on the other rows in the file."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from file_formats import WRITERS, save
from four_tasks import MODELS, each_task, make, noisy_outcome, two_groups

import annealtree
from annealtree import read_table

# Each of these has rows that, alone in a file, look like another kind of column.
LEVELS = {
    "protein": ["-", "+", "++", "trace", None],
    "dipstick": ["-", "1+", "2+"],
    "drinks": ["none", "2", "some", "lots", "Unknown", None],
    "zip": ["02139", "10001", "2139", "90210"],
    "icd": ["008.45", "250.1", "250.10", "V10"],
    "answers": ["1,2", "3", "2,3", "1,2,4"],
    "told": ["true", "FALSE", "maybe", "later", "refused", "unknown"],
    "when": ["2024-01-31", "01/02/2024", "soon", "never", "yearly", "weekly"],
    "titre": ["1:20", "1:40", "1:80", "1:160"],
    "fee": ["$12", "12", "free", "waived", "1e1", "later", "owed"],
    "id": ["12345678901234567890", "12345678901234567891", "7"],
}


def random_table(rng, n=24):
    columns = {name: rng.choice(np.array(levels, object), n) for name, levels in LEVELS.items()}
    columns |= {
        "dose": rng.choice([1.234, 2.5, 45.125, 70, 1200.75, np.nan], n),
        "count": rng.integers(-3, 2000, n),
        "smoker": rng.random(n) < 0.5,
        "seen": pd.to_datetime(rng.choice(["2024-01-02", "2024-02-01", "2024-01-13"], n)),
    }
    return pd.DataFrame({"row": np.arange(n)} | columns)


def read_what_is_clear(path, refused=()):
    """Read a file without a model, and leave out the columns that `read_table` refuses."""
    try:
        return read_table(path, categorical=refused).drop(columns=list(refused))
    except ValueError as error:
        column = re.search(r"column '(\w+)'.* like=model", str(error))[1]
    return read_what_is_clear(path, (*refused, column))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_any_rows_predict_as_they_do_in_the_whole_file(tmp_path, name):
    seed = list(WRITERS).index(name)
    rng, task = np.random.default_rng(seed), list(MODELS)[seed % 4]
    table = random_table(rng)
    whole = read_table(save(table, tmp_path, name))
    assert whole.shape == table.shape
    # One tree for each column, deep enough to tell all its values apart.
    models = {}
    for column in table.columns[1:]:
        rank = pd.factorize(table[column], use_na_sentinel=False)[0]
        y = noisy_outcome(task, rank % 3 - 1.0, rng) if seed % 2 else None
        model = make(task if seed % 2 else "regression", max_depth=6)
        model.fit(whole[[column]], rank if y is None else y).save(tmp_path / "model.json")
        models[column] = annealtree.load(tmp_path / "model.json"), model.apply(whole)
    n_tried = n_refused = 0
    for size in (1, 1, 2, 3, 6):
        rows = rng.choice(len(table), size, replace=False)
        path = save(table.iloc[rows], tmp_path, name)
        alone = read_what_is_clear(path)
        for column in rng.permutation(list(models))[: 15 if size == 2 else 2]:
            model, leaves = models[column]
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "Column")
                assert model.apply(read_table(path, like=model)).tolist() == leaves[rows].tolist()
        for column in set(models).intersection(alone):
            (model, leaves), n_tried = models[column], n_tried + 1
            try:
                got = model.apply(alone[[column]].iloc[::-1].reset_index(drop=True))
            except ValueError as error:
                assert "like=" in str(error)
                n_refused += 1
            else:
                assert got.tolist() == leaves[rows[::-1]].tolist(), (column, rows)
    assert n_refused <= n_tried / 10


@each_task
def test_every_format_gives_the_same_tree(tmp_path, task):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": np.where(rng.random(80) < 0.1, np.nan, rng.integers(20, 90, 80)),
            "marker": rng.lognormal(size=80).round(2),
            "site": pd.Series(rng.choice(["arm", "left leg", "Zürich"], 80)).mask(
                rng.random(80) < 0.1
            ),
            "zip": rng.choice(["02139", "10001"], 80),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 80), "D"),
        }
    )
    ranks = [pd.factorize(table[name], sort=True)[0] for name in table]
    y = noisy_outcome(task, sum(0.8 * np.sign(r - r.mean()) for r in ranks), rng)
    expected = make(task, max_depth=5).fit(table, y)
    assert len(expected._used_columns()) >= 4
    for name in WRITERS:
        tree = make(task, max_depth=5).fit(read_table(save(table, tmp_path, name)), y)
        assert tree.export_text() == expected.export_text(), name


@each_task
@pytest.mark.parametrize("name", ["comma.csv", "book.xlsx"])
@pytest.mark.parametrize(
    ("levels", "new"),
    [
        (["-", "+", "++"], ["-"]),
        (["-", "+", "trace", None], ["trace", "-", None]),
        (["none", "2", "some", "lots"], ["none", "2"]),
        (["None", "2", "some", "lots", None], ["2", None, "None", "2"]),
        (["250.10", "250.1", "008.45"], ["250.10"]),
    ],
)
def test_a_level_is_one_in_any_company(tmp_path, task, name, levels, new):
    def read(cells):
        return read_table(save(pd.DataFrame({"id": range(len(cells)), "x": cells}), tmp_path, name))

    X = read(levels * 4)
    tree = make(task).fit(X[["x"]], two_groups(task, [level != levels[0] for level in levels * 4]))
    expected = [tree.predict(X)[levels.index(level)] for level in new]
    table = read(new)
    assert len(set(tree.predict(X))) == 2
    assert tree.predict(table).tolist() == expected
    for k in range(len(new)):
        assert tree.predict(table[["x"]].iloc[[k]].reset_index(drop=True)).tolist() == [expected[k]]
        assert tree.explain_row(table.iloc[k]) == tree.explain_row({"x": new[k]})
    exported = {}
    exec(tree.export_python(), exported)
    fitted = read_table(tmp_path / name, like=tree)
    assert [exported["predict"](row) for row in fitted.to_dict("records")] == expected
    if levels[0] != "250.10":  # The words travel in the cells, so even a join keeps them.
        assert [exported["predict"](row) for row in table.to_dict("records")] == expected
        if pd.__version__.startswith("2.") and table["x"].isna().all():
            pytest.xfail("pandas 2's concat writes fresh NaNs over a column that has nothing else.")
        joined = pd.concat([table, X]).merge(pd.DataFrame({"id": range(99)}), how="left")
        assert tree.predict(joined).tolist()[: len(new)] == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "cells",
    [
        *([level or "" for level in levels] for levels in LEVELS.values()),
        ["1.5", "NA", "?", "-", "3"],
        ["70,5", "1.234,5", "none"],
        ["$12", "-$3.50"],
        ["TRUE", "false", ""],
        ["31/01/2024", "01/02/2024 8:30 pm"],
        ["01JAN2024:08:30:00", "."],
        ["08:30", "17:45:10"],
        ["", "n/a"],
    ],
    ids=str,
)
def test_fit_reads_text_as_read_table_does(tmp_path, cells):
    text = pd.DataFrame({"id": range(len(cells)), "x": [cell or None for cell in cells]})
    table = read_table(save(text, tmp_path, "comma.csv"))
    first, second = (make("regression").fit(X, text["id"]).schema_ for X in (text, table))
    assert first == second
    np.testing.assert_array_equal(first.encode(text), second.encode(table))
