"""The estimators' exports to code, after a real fit and after loading."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from databases import Database
from four_tasks import each_task, make, mixed_table, noisy_outcome, two_groups

import annealtree


def assert_exports_give(expected, model, X, output="prediction", **options):
    variables, expected = {}, np.asarray(expected).tolist()
    exec(model.export_python(output, **options), variables)
    assert list(map(variables["predict"], X.to_dict("records"))) == expected
    for dialect in ("sqlite", "duckdb"):
        database = Database(dialect)
        with closing(database.connection):
            code = model.export_sql(dialect, output, duration_unit="s", **options)
            assert database.evaluate(code, X) == expected


def cohort(task, seed=0):
    rng = np.random.default_rng(seed)
    X, signal = mixed_table(200, rng)
    X = X.astype(dict.fromkeys(X.select_dtypes("category"), "category"))
    return X, noisy_outcome(task, signal, rng)


def stored(X):
    """Return the table with plain values in place of categoricals."""
    return X.astype(dict.fromkeys(X.select_dtypes("category"), object))


@each_task
@pytest.mark.parametrize("max_depth", [0, 4])
def test_a_loaded_tree_exports_what_it_predicts(task, max_depth, tmp_path):
    X, y = cohort(task)
    fitted = make(task, max_depth=max_depth, max_split_features=2, shrinkage=5 * (task != "policy"))
    fitted.fit(X, y).save(tmp_path / "tree.json")
    model, X = annealtree.load(tmp_path / "tree.json"), stored(X)
    assert_exports_give(fitted.predict(X), model, X)
    assert_exports_give(fitted.apply(X), model, X, "leaf")
    assert model.export_html() == fitted.export_html()
    if task == "classification":
        assert_exports_give(fitted.predict_proba(X)[:, 1], model, X, "probability", label="low")
    if task == "survival":
        risk = 1 - fitted.predict_survival_function(X, times=[0.5])[:, 0]
        assert_exports_give(risk, model, X, "probability", horizon=0.5)


def test_with_competing_causes_the_probability_is_the_cumulative_incidence():
    X, y = cohort("survival")
    y["event"] = y["event"] * np.random.default_rng(0).integers(1, 3, len(y))
    model = make("survival", max_depth=2, cause=2).fit(X, y)
    risk = model.predict_cumulative_incidence(X, times=[0.5])[:, 0]
    assert_exports_give(risk, model, stored(X), "probability", horizon=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_list_exports_what_it_predicts(seed):
    X, y = cohort("classification", seed)
    model = annealtree.OptimalRuleList(max_rules=4, complexity=0.001, max_prefixes=2000)
    model, X = model.fit(X, y == "low"), stored(X)
    assert model.n_rules_ > 1
    assert_exports_give(model.predict(X), model, X)
    assert_exports_give(model.apply(X), model, X, "leaf")
    assert_exports_give(model.predict_proba(X)[:, 1], model, X, "probability")
    assert (model.predict(X[X.columns[::-1]].assign(extra=0)) == model.predict(X)).all()


def test_the_columns_of_an_array_are_named_by_position():
    X = np.array([[0.0, 1], [0, 2]])
    model = make("classification").fit(X, ["a", "b"])
    assert_exports_give(["a", "b"], model, pd.DataFrame({"x1": [1.0, 2]}))


@pytest.mark.parametrize(
    ("task", "method", "arguments", "message"),
    [
        ("regression", "export_sql", {"output": "probability"}, "needs a classifier or a surv"),
        ("policy", "export_python", {"output": "reward"}, "output must be one of"),
        ("survival", "export_sql", {"output": "probability"}, "Give that time as horizon"),
        ("survival", "export_sql", {"horizon": 1}, "horizon needs"),
        ("survival", "export_html", {"horizon": -1}, "horizon must be"),
        ("survival", "export_text", {"horizon": 1e6}, "outside the follow-up"),
        ("regression", "export_rules", {"time_unit": "days"}, "time_unit needs a survival tree"),
        ("policy", "plot", {"show_risk": True}, "show_risk needs a survival tree"),
        ("survival", "plot_curves", {"nodes": [9]}, "nodes must list numbers from 0 to"),
        ("survival", "plot_curves", {"bands": "no"}, "bands must be True or False"),
        ("policy", "export_dot", {"feature_names": ["a", "b"]}, "has 2 names for 1"),
        ("classification", "export_html", {"horizon": 1}, "horizon needs a survival tree"),
        ("classification", "export_python", {"label": 1}, "label needs"),
        ("classification", "export_sql", {"output": "probability", "label": 2}, "one of 0, 1"),
        ("classification", "export_html", {"feature_names": {"y": "Y"}}, "feature_names has 'y'"),
        ("classification", "export_html", {"class_names": {0: "a", 1: "a"}}, "two things 'a'"),
        ("regression", "export_html", {"class_names": {0: "a"}}, "Leave it out"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(task, method, arguments, message):
    model = make(task).fit(pd.DataFrame({"x": [1, 2]}), two_groups(task, [0, 1]))
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(**arguments)


def test_an_exported_risk_beyond_a_leafs_follow_up_draws_a_warning():
    y = pd.DataFrame({"time": [1, 2, 3, 8, 9, 10], "event": [1, 1, 0, 1, 1, 0]})
    model = make("survival", max_depth=1).fit(pd.DataFrame({"x": [0, 0, 0, 1, 1, 1]}), y)
    model.export_sql(output="probability", horizon=3)
    with pytest.warns(UserWarning, match="leaf 1 is under observation at horizon=5"):
        model.export_sql(output="probability", horizon=5)


def test_exports_follow_costs_and_say_why_a_label_is_not_the_likeliest():
    X, y = pd.DataFrame({"x": [0] * 10 + [1] * 10}), [0] * 17 + [1] * 3
    model = make("classification", misclassification_costs=[[0, 1], [9, 0]]).fit(X, y)
    assert_exports_give([0] * 10 + [1] * 10, model, X)
    assert_exports_give(model.predict_proba(X)[:, 1], model, X, "probability")
    for text in (model.export_text(), model.export_html()):
        assert "for the least expected cost, though 0 is likelier" in text


@each_task
def test_a_steered_tree_exports_what_it_predicts_under_display_names(task):
    X = pd.DataFrame({"pnodes": np.repeat([0, 1, 2], 10)})
    steering = {"monotonic_cst": {"pnodes": 1}, "fixed_splits": {"": ("pnodes", 1)}}
    model = make(task, max_depth=2, search="anneal", **steering)
    model.fit(X, two_groups(task, np.repeat([1, 0, 1], 10)))
    assert_exports_give(model.predict(X), model, X)
    assert "pnodes" not in model.export_text(feature_names=["Nodes"])


def test_a_files_code_for_missing_means_the_same_in_new_rows(tmp_path):
    path = tmp_path / "cohort.csv"
    path.write_text("age,unused\n" + "40,1\n70,1\n-999,1\n" * 9)
    X = annealtree.read_table(path, missing=["-999", "lost"])
    make("regression").fit(X, X["age"].fillna(99)).save(tmp_path / "tree.json")
    model, rows = annealtree.load(tmp_path / "tree.json"), pd.DataFrame({"age": [40.0, -999]})
    with pytest.warns(UserWarning, match="-999.* in 1 rows.* count as missing"):
        assert model.predict(rows).tolist() == [40, 99]
    assert rows["age"][1] == -999
    assert_exports_give([40, 99], model, rows)


@pytest.mark.parametrize("export", ["export_sql", "export_python"])
def test_a_code_that_may_be_a_real_value_is_exported_with_a_warning(export, tmp_path):
    path = tmp_path / "cohort.csv"
    path.write_text("age,unused\n" + "40,1\n100,1\n99,1\n" * 9)
    X = annealtree.read_table(path, missing=["99"])
    model = make("regression").fit(X, X["age"].fillna(0))
    with pytest.warns(UserWarning, match="'99' meant missing in 'age'\\. ") as caught:
        getattr(model, export)()
    assert caught[0].filename == __file__
