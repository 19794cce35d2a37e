"""Small inputs whose right result is known, for every task and search."""

import re

import numpy as np
import pandas as pd
import pytest
from four_tasks import SEARCHES, each_search, each_task, make, two_groups
from matplotlib.figure import Figure
from sklearn.tree import DecisionTreeClassifier

from annealtree import load


def column(values):
    return pd.DataFrame({"x": values})


@each_task
@each_search
@pytest.mark.parametrize("value", [0.0, "a", True, pd.Timestamp("2020-01-01")])
def test_one_split_on_missingness(task, search, value):
    X = column([value] * 3 + [None] * 2)
    model = make(task, search).fit(X, two_groups(task, [0, 0, 0, 1, 1]))
    assert model.n_splits_ == 1
    assert model.loss_ == pytest.approx(0, abs=1e-12)
    assert "missing" in model.export_text()


@each_task
@each_search
@pytest.mark.parametrize("side", [0, 1])
def test_the_search_chooses_the_side_for_missing_values(task, search, side):
    y = two_groups(task, [0, 0, 1, 1, side])
    model = make(task, search, max_depth=1).fit(column([1, 2, 3, 4, np.nan]), y)
    assert model.loss_ == pytest.approx(0, abs=1e-12)


@each_task
@each_search
def test_a_subset_of_levels_in_any_row_order(task, search):
    levels, group = np.array(list("abcd")), np.array([1, 0, 1, 0])
    texts = set()
    for order in ([0, 1, 2, 3], [3, 1, 0, 2], [2, 3, 1, 0]):
        model = make(task, search, max_depth=1)
        model.fit(column(levels[order]), two_groups(task, group[order]))
        a, b, c, d = model.apply(column(levels))
        assert a == c != b == d
        texts.add(model.export_text())
    assert len(texts) == 1


@each_task
@pytest.mark.parametrize(("weight", "heavier"), [([3, 1, 1], "a"), ([1, 1, 1], "b")])
def test_unseen_levels_and_first_missing_values_follow_the_heavier_side(task, weight, heavier):
    model = make(task).fit(column(list("abb")), two_groups(task, [0, 1, 1]), sample_weight=weight)
    with pytest.warns(UserWarning, match="unseen levels in 1 of 3 rows"):
        assert len(set(model.apply(column([heavier, "new", None])))) == 1


@each_task
@each_search
@pytest.mark.parametrize(
    "pair",
    [(0, 1e-7), (1.7e9, 1.7e9 + 1), (1, np.nextafter(1, 2)), (1e308, 1.7e308), (0, 5e-324)],
)
def test_close_and_huge_values_are_separated(task, search, pair, tmp_path):
    model = make(task, search).fit(column(pair), two_groups(task, [0, 1]))
    model.save(tmp_path / "model.json")
    for tree in (model, load(tmp_path / "model.json")):
        assert tree.apply(column(pair)).tolist() == [1, 2]


@each_task
@each_search
def test_the_printed_threshold_is_the_one_that_predicts(task, search):
    model = make(task, search).fit(column([1e-6, 2e-6, 3e-6, 4e-6]), two_groups(task, [0, 0, 1, 1]))
    printed = float(re.search(r"x < ([-+.e\d]+)", model.export_text())[1])
    probes = [2e-6, np.nextafter(printed, 0), printed, 3e-6]
    assert model.apply(column(probes)).tolist() == [1, 1, 2, 2]


@each_search
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e300), (0, 1e-300)])
def test_the_regression_split_ignores_offset_and_scale(search, offset, scale):
    X, y = column(np.arange(8)), offset + scale * np.array([0, 0, 0, 1, 1, 1, 1, 1.0])
    model = make("regression", search).fit(X, y)
    assert model.n_splits_ == 1
    np.testing.assert_allclose(model.predict(X), y, rtol=0, atol=1e-6 * scale)


def test_a_regression_target_whose_range_overflows_is_refused():
    with pytest.raises(ValueError, match="range of y"):
        make("regression").fit(column([0, 1]), [-1.7e308, 1.7e308])


@pytest.mark.parametrize(
    "y",
    [
        np.array([1, -1]),
        np.array([1, 2], dtype=np.uint8),
        np.array([1.0, 2.0]),
        np.array(["yes", "no"]),
        np.array([True, False]),
        np.array(["2020-01-01", "2021-01-01"], dtype="M8[ns]"),
        pd.Series(["1", "01"]),
        pd.Series([2**62 + 1, 2**62], dtype="Int64"),
        pd.Series([0.5, 1.5], dtype="category"),
        pd.Series(pd.cut([7, 1], [0, 5, 10])),
    ],
)
def test_labels_come_back_as_given(y, tmp_path):
    X = column([0, 1])
    model = make("classification").fit(X, y)
    model.save(tmp_path / "model.json")
    for tree in (model, load(tmp_path / "model.json")):
        np.testing.assert_array_equal(tree.predict(X), np.asarray(y), strict=True)
        assert tree.score(X, y) == 1


@each_task
@each_search
@pytest.mark.parametrize("complexity", [0, "auto"])
@pytest.mark.parametrize(
    ("x", "group"),
    [
        ([1, 2, 3], [1, 1, 1]),
        ([1], [1]),
        ([5, 5], [0, 1]),
        (["a"] * 2, [0, 1]),
        ([None] * 2, [0, 1]),
    ],
)
def test_one_leaf_where_nothing_can_be_split(task, search, complexity, x, group):
    model = make(task, search, complexity=complexity).fit(column(x), two_groups(task, group))
    assert model.n_splits_ == 0
    assert np.isfinite(model.objective_)
    assert model.feature_importances_.tolist() == [0]
    assert len(set(model.predict(column(x)))) == 1


@each_task
@each_search
@pytest.mark.parametrize(("size", "complexity"), [(3, 0), (0.25, 0), (3, "auto")])
def test_one_extreme_row_gets_no_leaf_of_its_own(task, search, size, complexity):
    X, y = column(np.arange(10)), two_groups(task, [0] * 9 + [1])
    model = make(task, search, min_samples_leaf=size, complexity=complexity)
    model.fit(X, y, sample_weight=[1] * 9 + [1e6])
    assert model.min_samples_leaf_ == 3
    assert np.unique(model.apply(X), return_counts=True)[1].min() >= 3


@each_task
def test_rows_of_weight_zero_count_for_nothing(task):
    X, y = column([1, 2, 3, 3.9, 4, 5]), two_groups(task, [0, 0, 1, 1, 1, 1])
    kept = np.array([True, True, False, False, True, True])
    weighted = make(task).fit(X, y, sample_weight=kept)
    assert weighted.export_text() == make(task).fit(X[kept], y[kept]).export_text()
    assert make(task, min_samples_leaf=3).fit(X, y, sample_weight=kept).n_splits_ == 0


@pytest.mark.parametrize("nothing", [None, np.nan, pd.NaT])
def test_a_column_that_was_empty_in_training_may_later_hold_anything(nothing):
    model = make("classification").fit(column([1, 2]).assign(remark=nothing), [0, 1])
    for later in ("late", 3.5, pd.Timestamp("2020-01-01", tz="UTC")):
        assert model.predict(column([1, 2]).assign(remark=later)).tolist() == [0, 1]


@each_task
def test_columns_are_matched_by_name_and_unused_ones_may_be_left_out(task):
    X = pd.DataFrame({"dose": [3, 3, 3, 3], "sex": list("fmfm"), "age": [1, 2, 8, 9]})
    model = make(task).fit(X, two_groups(task, [0, 0, 1, 1]))
    for given in [
        X[["age", "sex", "dose"]],
        X[["age"]],
        X[["age"]].assign(dose=np.inf, extra=[[], {}, 0, ""]),
        X[["sex", "sex", "age"]],
        X.assign(dose="text", sex=[0, 1, 0, 1]),
    ]:
        assert model.apply(given).tolist() == [1, 1, 2, 2]
        assert (model.predict(given) == model.predict(X)).all()
    assert model.explain_row({"age": 8}) == model.explain_row(X.iloc[2])
    for given, message in [
        (X.rename(columns={"age": "Age"}), "Missing: 'age'. Not seen in fit: 'Age'"),
        (X[["age", "age"]], "several columns named 'age'"),
        (X.assign(age=[1, np.inf, 1, 1]), "'age' is infinite at row 1"),
        (X[["age"]].to_numpy(), "expecting 3 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(given)
    with pytest.warns(UserWarning, match="by position"):
        assert (model.predict(X.to_numpy()) == model.predict(X)).all()


def test_shuffled_numeric_columns_are_not_taken_by_position():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=list("abcd"))
    model = make("classification", max_depth=1, max_split_features=2).fit(X, X["b"] > X["d"])
    for names in ("dcba", "abdc", "db"):
        assert (model.predict(X[list(names)]) == (X["b"] > X["d"])).all()
    with pytest.raises(ValueError, match="Missing: 'd'"):
        model.predict(X[list("abc")])


@each_task
def test_the_decision_path_is_scikit_learns(task):
    X, y = column([1, 2, 3, 4, 5, 6, 7]), [0, 0, 0, 0, 1, 1, 0]
    ours = make(task).fit(X, two_groups(task, y)).decision_path(X)
    theirs = DecisionTreeClassifier().fit(X, y).decision_path(X)
    assert ours.format == "csr" and ours.toarray().tolist() == theirs.toarray().tolist()
    stump = make(task, max_depth=0).fit(X, two_groups(task, y))
    assert stump.decision_path(X).toarray().tolist() == [[1]] * 7


@each_task
@pytest.mark.parametrize("name", ['say "hi"', "a<b", "$x$", "back\\slash", "年齢"])
def test_column_names_stay_as_typed(task, name, tmp_path):
    X = pd.DataFrame({name: [1, 2]})
    make(task).fit(X, two_groups(task, [0, 1])).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.feature_names_in_.tolist() == [name]
    assert name in model.export_text()
    assert name in model.explain_row(X.iloc[0])
    assert name in model.export_rules()["rule"].iloc[0]


@each_search
def test_siblings_of_one_class_are_merged_under_the_error_criterion(search):
    X, y = column([0, 0, 0, 1, 1, 1]), [0, 0, 0, 0, 0, 1]
    assert make("classification", search).fit(X, y).n_splits_ == 1
    assert make("classification", search, criterion="error").fit(X, y).n_splits_ == 0


@each_task
def test_a_level_for_each_row_does_not_win(task):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    X = pd.DataFrame({"patient": [f"p{k}" for k in range(300)], "x": x})
    y = two_groups(task, x + rng.normal(size=300) / 2 > 0)
    model = make(task, "anneal", complexity="auto", min_samples_leaf="auto").fit(X, y)
    assert model.feature_importances_.tolist() == pytest.approx([0, 1])


@pytest.mark.parametrize("search", list(SEARCHES))
def test_thousands_of_levels_are_split_exactly(search):
    level = np.arange(10_000) % 2000
    group = np.random.default_rng(0).integers(0, 2, 2000)[level]
    X = column([f"town {k}" for k in level])
    model = make("classification", search, max_depth=1).fit(X, group)
    assert (model.predict(X) == group).all()


@each_task
def test_an_outcome_in_another_order_than_the_table_is_questioned(task):
    X, y = column([1, 2, 3, 4]), two_groups(task, [0, 0, 1, 1])
    y = pd.Series(y) if y.ndim == 1 else y
    with pytest.warns(UserWarning, match=r"y.loc\[X.index\]"):
        make(task).fit(X[::-1], y)
    with pytest.warns(UserWarning, match="sample_weight has the index"):
        make(task).fit(X, y, sample_weight=pd.Series([1, 2, 3, 4])[::-1])
    assert make(task).fit(X[::-1], y[::-1]).n_splits_ == 1


@each_task
def test_the_plot_grows_in_the_direction_asked(task):
    model = make(task).fit(column([1, 2]), two_groups(task, [0, 1]))
    for direction, shared in (("down", 1), ("right", 0)):
        texts = model.plot(Figure().gca(), direction=direction).texts
        first, second = (t.get_position() for t in texts if "1 row" in t.get_text())
        assert first[shared] == pytest.approx(second[shared])
    with pytest.raises(TypeError, match="savefig"):
        model.plot("tree.png")


def test_slips_in_a_call_are_named():
    X = column([1, 2])
    model = make("survival").fit(X, two_groups("survival", [0, 1]))
    with pytest.raises(ValueError, match="times="):
        model.predict_survival_function(X, [1, 2])
    with pytest.raises(ValueError, match=r"X.iloc\[0\], not 1"):
        model.explain_row(1)


def test_a_level_with_an_undecodable_byte_is_saved(tmp_path):
    X = pd.DataFrame({"x": ["caf\udce9", "tea"]}, dtype=object)
    make("classification").fit(X, [0, 1]).save(tmp_path / "tree.json")
    assert load(tmp_path / "tree.json").predict(X).tolist() == [0, 1]
