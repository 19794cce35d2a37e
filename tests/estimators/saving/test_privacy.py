"""Plant marked names in any column, and search everything that leaves with a model."""

import copy
import pickle
import sqlite3
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_task, make, noisy_outcome
from matplotlib.text import Text

import annealtree
from annealtree import OptimalRuleList, evaluate_tree, prognostic_match, rashomon_set

MARK = "SECRET"
N = 240


def planted(seed, kinds=("text", "category", "ordered", "ids")):
    """Return a table whose rare levels are marked, and a signal that they carry."""
    rng = np.random.default_rng(seed)
    table, signal = pd.DataFrame({"age": rng.normal(size=N)}), np.zeros(N)
    for kind in kinds:
        # Either side of a split may hold the rare levels, and be the heavier one.
        rare = rng.random(N) < (1 if kind == "ids" else rng.choice([0.25, 0.6]))
        common = rng.integers(3, size=N)
        names = np.array([f"{MARK} {kind} {k}" for k in np.cumsum(rare) // rng.integers(1, 5)])
        values = pd.Series(np.where(rare, names, np.array(["a", "b", "z"])[common]), dtype=object)
        gone = rng.random(N) < (0.3 if kind == "ids" else rng.choice([0, 0.1]))
        signal += np.where(gone, 1.5, np.where(rare, rng.choice([-1, 1]), common - 1))
        if kind in ("category", "ordered"):
            levels = rng.permutation([*values.unique(), f"{MARK} unused"])
            values = values.astype(pd.CategoricalDtype(levels, ordered=kind == "ordered"))
        table[kind] = values.mask(gone)
    return table, signal


def outputs(model, X, path):
    model.save(path)
    texts = [path.read_text(), model.export_text(), model.export_rules().to_csv()]
    texts += [model.export_python(), *map(model.export_sql, ("sqlite", "postgresql", "duckdb"))]
    texts += [model.explain_row(X.iloc[row]) for row in range(3)]
    return "\n".join(texts + ([model.export_dot()] if hasattr(model, "tree_") else []))


def strangers_for(X):
    """Put an unseen level in the place of each marked one."""
    return X.astype(object).map(
        lambda v: v.replace(MARK, f"new {MARK}") if isinstance(v, str) else v
    )


def assert_private_and_alike(model, X, path):
    assert MARK not in outputs(model, X, path)
    leaf, module = model.apply(X), {}
    np.testing.assert_array_equal(annealtree.load(path).apply(X), leaf)
    exec(model.export_python("leaf"), module)
    assert [module["predict"](row) for row in X.astype(object).to_dict("records")] == list(leaf)
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("rows", database)
        found = database.execute(f"SELECT {model.export_sql('sqlite', 'leaf')} FROM rows")
        assert [row[0] for row in found] == list(leaf)
    strangers = strangers_for(X)
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(model.apply(strangers), leaf)


@each_task
@pytest.mark.parametrize("seed", range(3))
def test_no_output_of_a_tree_holds_a_rare_level(task, seed, tmp_path):
    X, signal = planted(seed)
    y = noisy_outcome(task, signal, np.random.default_rng(seed))
    tree = make(task, max_depth=3, min_samples_leaf=5).fit(X, y)
    assert tree._used_columns() > {0} or len(tree._used_columns()) > 1
    assert_private_and_alike(tree, X, tmp_path / "tree.json")
    # The printed counts are of the rows that predict sends there.
    rows = tree.export_rules()["rows"]
    assert rows.tolist() == np.bincount(tree.apply(X))[rows.index].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_no_slope_names_a_rare_level(seed, tmp_path):
    X, signal = planted(seed)
    tree = make("regression", max_depth=1, slopes=True, max_terms=8).fit(X, signal)
    assert set(tree.slopes_["feature"]) - {"age"}
    assert MARK not in tree.slopes_.to_csv()
    assert_private_and_alike(tree, X, tmp_path / "tree.json")
    strangers = strangers_for(X)
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(tree.predict(strangers), tree.predict(X))


@pytest.mark.parametrize("kind", ["text", "ordered", "ids"])
def test_the_page_and_the_figure_hold_none(kind):
    X, signal = planted(0, [kind])
    tree = make("regression", max_depth=2).fit(X, signal)
    assert 1 in tree._used_columns()
    drawn = [text.get_text() for text in tree.plot().figure.findobj(Text)]
    assert MARK not in tree.export_html() + "".join(drawn)


@pytest.mark.parametrize("task", ["effect", "survival", "exposure"])
def test_nor_do_those_of_any_tree_with_slopes(task, tmp_path):
    (X, signal), rng = planted(1), np.random.default_rng(0)
    terms = {"max_depth": 2, "slopes": True, "max_terms": 5, "min_samples_leaf": 8}
    if task == "exposure":
        y, exposure = rng.poisson(np.exp(signal / 2)), rng.uniform(1, 2, N)
        tree = make("regression", criterion="poisson", **terms).fit(X, y, exposure=exposure)
    else:
        tree = make(task, **terms).fit(X, noisy_outcome(task, signal, rng))
    assert set(tree.slopes_["feature"]) - {"age"}
    drawn = [text.get_text() for text in tree.plot(width=7.1).figure.findobj(Text)]
    assert MARK not in outputs(tree, X, tmp_path / "m.json") + tree.export_html() + "".join(drawn)


@pytest.mark.parametrize(
    "model",
    [
        OptimalRuleList(0.001, max_rules=3, min_support=0, max_candidates=60, random_state=0),
        make("classification", "exact", max_depth=2),
        make("classification", "anneal", max_depth=2, criterion="f1"),
        make("classification", "anneal", max_depth=2, monotonic_cst={"age": 1}),
        make("classification", "anneal", max_depth=2, fixed_splits={"": "text"}),
    ],
    ids=["rules", "exact", "f1", "monotone", "fixed column"],
)
@pytest.mark.parametrize("seed", range(2))
def test_no_search_names_a_rare_level(model, seed, tmp_path):
    X, signal = planted(seed, ["text"])
    assert_private_and_alike(model.fit(X, signal > 0), X, tmp_path / "model.json")
    assert 1 in model._used_columns()


def test_nor_do_the_trees_and_tables_that_come_of_one(tmp_path):
    (X, signal), (later, its_signal) = planted(1), planted(1)
    later = strangers_for(later)
    tree = make("regression", max_depth=2).fit(X, signal)
    with warnings.catch_warnings(action="ignore"):
        revised = [tree.refit(later, its_signal), tree.edit(X, signal, {0: ("text", ["a"])})]
    near = rashomon_set(make("regression", max_depth=1), X, signal, 0.5, max_trees=4).trees
    for model in (*revised, *near):
        assert MARK not in outputs(model, X.iloc[:3].mask(X.notna()), tmp_path / "tree.json")
    tables = [
        evaluate_tree(tree, X, signal, n_folds=2, random_state=0).leaves,
        annealtree.split_stability(tree, X, signal, n_resamples=2, random_state=0),
        prognostic_match(X, np.arange(N) % 4 == 0, signal, model=tree, n_folds=2).balance,
    ]
    assert MARK not in "".join(table.to_csv() for table in tables)


def test_a_note_on_rows_that_are_not_followed_names_none():
    rng, late = np.random.default_rng(0), np.arange(600) < 150
    X = pd.DataFrame({"site": np.where(late, [f"{MARK}{k // 2}" for k in range(600)], "old")})
    time, end = rng.exponential(2, 600), np.where(late, 0.3, 5)
    y = pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})
    with pytest.warns(UserWarning, match="site is a rare level"):
        tree = make("classification", max_depth=1, horizon=1).fit(X, y)
    assert MARK not in tree.export_text()


def test_what_is_exempt_is_kept(tmp_path):
    X, signal = planted(0, ["text"])
    name = X["text"][X["text"].str.contains(MARK, na=False)].iloc[0]
    tree = make("regression", "anneal", max_depth=2, fixed_splits={"": ("text", [name, "a"])})
    text = outputs(tree.fit(X, signal), X, tmp_path / "tree.json")
    assert name in tree.export_text() and MARK not in text.replace(name, "")
    assert (tree.apply(X[X["text"] == name]) < tree.tree_.right[0]).all()
    few = pd.DataFrame({"stage": [*"abcdefghi", *"z" * 21]})
    assert "{a}" in make("regression", max_depth=1).fit(few, np.arange(30) == 0).export_text()


def test_a_pickle_knows_the_rare_levels_and_a_loaded_model_how_many_to_expect(tmp_path):
    X, signal = planted(3, ["text"])
    X["text"] = X["text"].where(~X["text"].str.contains(MARK, na=False) | (X.index < 60), "z")
    tree = make("regression", max_depth=2).fit(X, signal)
    tree.save(tmp_path / "tree.json")
    loaded, stranger = annealtree.load(tmp_path / "tree.json"), X.assign(text="new")
    assert MARK.encode() in pickle.dumps(tree)
    for model in (copy.deepcopy(tree), loaded):
        model.predict(X)  # without a warning
        with pytest.warns(UserWarning, match=f"unseen levels in {N} of {N} rows"):
            model.predict(stranger)
    with pytest.warns(UserWarning, match="unseen levels in 1 of 1 rows"):
        tree.predict(stranger[:1])


@pytest.mark.parametrize("kind", [annealtree.OptimalTreeClassifier, OptimalRuleList])
def test_a_model_that_is_let_hold_names_says_so(kind):
    X, ill = pd.DataFrame({"name": [f"{MARK}{k}" for k in range(40)]}), np.arange(40) % 8 == 0
    search = {} if kind is OptimalRuleList else {"search": "greedy"}
    with pytest.warns(UserWarning, match="'name' looks like ids.*now holds them"):
        model = kind(complexity=0.01, min_category_size=1, **search).fit(X, ill)
    assert MARK in model.export_text()


def test_a_monotone_column_with_rare_levels_draws_a_warning():
    X, signal = planted(0, ["ordered"])
    with pytest.warns(UserWarning, match="cannot bind the rare levels of column 'ordered'"):
        make("regression", "anneal", max_depth=1, monotonic_cst={"ordered": 1}).fit(X, signal)
