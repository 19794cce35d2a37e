"""Properties of all the tree estimators: losses, input checks and scikit-learn's conventions."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from four_tasks import MODELS, SEARCHES, each_task, make, mixed_table, noisy_outcome, two_groups
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from annealtree import AnnealSearch, Tuning, load

X4, GROUPS = pd.DataFrame({"x": [1.0, 2, 3, 4]}), [0, 0, 1, 1]


def plain_loss(task, y, weight, leaf, criterion=None):
    """The training loss, from its definition."""
    if task == "effect":
        task, y = "regression", np.diff(y)[:, 0]
    if task == "survival":
        time, event = y["time"].to_numpy(), y["event"].to_numpy()
        at_risk = (time[None, :] >= time[:, None]) @ weight
        steps = np.divide(weight * event, at_risk, out=np.zeros(len(y)), where=weight > 0)
        baseline = (time[None, :] <= time[:, None]) @ steps

    def loss(rows):
        rows = rows & (weight > 0)
        w = weight[rows]
        if task == "classification":
            p = np.array([w[y[rows] == label].sum() for label in set(y[rows])]) / w.sum()
            entropy = -p @ np.log(p) / np.log(max(len(set(y)), 2))
            return (
                w.sum() * {"gini": 1 - p @ p, "error": 1 - p.max(), "entropy": entropy}[criterion]
            )
        if task == "regression":
            return w @ (y[rows] - np.average(y[rows], weights=w)) ** 2
        if task == "policy":
            rewards = y.to_numpy()[rows]
            return w @ rewards.max(axis=1) - (w @ rewards).max()
        died = event[rows]
        if not died.any():
            return 0.0
        expected = baseline[rows] * (w @ died) / (w @ baseline[rows])
        return w @ (expected - died) - w[died] @ np.log(expected[died])

    whole = weight.sum() if task == "classification" else loss(leaf >= 0)
    return sum(loss(leaf == node) for node in set(leaf[weight > 0])) / whole


@each_task
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore:Column .* has unseen levels")
def test_random_mixed_tables_fit_save_load_and_predict_alike(task, seed, tmp_path):
    rng = np.random.default_rng([seed, list(MODELS).index(task)])
    table, signal = mixed_table(120, rng)
    X, y = table[:80], noisy_outcome(task, signal[:80], rng)
    weight = rng.choice([0, 0.5, 1, 3], 80) if seed % 3 else np.ones(80)
    weight[0] = 1
    params = (
        {"criterion": ["gini", "entropy", "error"][seed % 3]} if task == "classification" else {}
    )
    depth, size, complexity = int(rng.integers(1, 5)), int(rng.integers(1, 6)), 0.002 * (seed % 2)
    model = make(task, list(SEARCHES)[seed % 4], max_depth=depth, min_samples_leaf=size, **params)
    model.set_params(complexity=complexity, shrinkage=5 * int(rng.integers(2)))
    model.fit(X, y, sample_weight=weight)

    leaf = model.apply(X)
    assert model.loss_ == pytest.approx(plain_loss(task, y, weight, leaf, **params), abs=1e-9)
    assert model.objective_ == pytest.approx(model.loss_ + complexity * (len(set(leaf)) - 1))
    assert np.unique(leaf[weight > 0], return_counts=True)[1].min() >= size
    assert 1 <= model.get_depth() <= depth
    assert model.feature_importances_.sum() == pytest.approx(1)

    model.save(tmp_path / "model.json")
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.apply(table), model.apply(table))
        np.testing.assert_array_equal(copy.predict(table), model.predict(table), strict=True)
        assert copy.export_text() == model.export_text()
        assert repr(copy) == repr(model)
        assert copy.objective_ == model.objective_
    assert model.explain_row(table.iloc[100]) == model.explain_row(table.iloc[[100]])
    assert model.explain_row(table.iloc[100].to_dict()) == model.explain_row(table.iloc[[100]])


@each_task
def test_weights_equal_repeated_rows(task):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 1))
    y, weight = noisy_outcome(task, 2 * X[:, 0], rng), rng.integers(0, 4, 60)
    rows = np.repeat(np.arange(60), weight)
    weighted = make(task, max_depth=1).fit(X, y, sample_weight=weight)
    repeated = make(task, max_depth=1).fit(X[rows], y.take(rows))
    assert weighted.loss_ == pytest.approx(repeated.loss_)
    np.testing.assert_array_equal(weighted.apply(X), repeated.apply(X))


@each_task
@pytest.mark.parametrize(
    "params",
    [
        *({"max_depth": value} for value in (-1, 21, 10**9, 2.5, "3", None, True)),
        *({"min_samples_leaf": value} for value in (0, -1, 1.0, 2.5, np.nan, "few", None)),
        *({"complexity": value} for value in (-0.1, np.nan, 10**309, "best", None)),
        *({"time_limit": value} for value in (0, -1, np.nan, "1")),
        *({"robustness": value} for value in (-0.1, 1.1, "much")),
        *({"n_jobs": value} for value in (0, 1.5, 10**6)),
        *({"random_state": value} for value in (-1, 0.5, "seed")),
        *({"search": value} for value in ("best", None, Tuning(), AnnealSearch)),
        {"shrinkage": -1},
        {"min_category_size": 0},
        {"verbose": "yes"},
    ],
    ids=str,
)
def test_an_impossible_parameter_is_named(task, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        make(task).set_params(**params).fit(X4, two_groups(task, GROUPS))


@each_task
@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ([1, 1, 1], "4 rows but sample_weight has 3"),
        ([1, -1, 1, 1], "negative at row 1"),
        ([1, 1, np.nan, 1], r"missing \(NaN\) at row 2"),
        ([1, 1, 1, np.inf], "infinite or blank at row 3"),
        ([0, 0, 0, 0], "zero for every row"),
        ([1, "heavy", 1, 1], "must be numbers, but holds 'heavy'"),
    ],
)
def test_impossible_weights_are_named(task, weight, message):
    with pytest.raises(ValueError, match=message):
        make(task).fit(X4, two_groups(task, GROUPS), sample_weight=weight)


@pytest.mark.parametrize("task", ["classification", "regression", "survival"])
def test_an_impossible_outcome_is_named_and_the_last_fit_stays(task):
    model = make(task).fit(X4, two_groups(task, GROUPS))
    text = model.export_text()
    with pytest.raises(ValueError, match=r"4 rows but y.* has 3"):
        model.fit(X4, two_groups(task, GROUPS[:3]))
    for value, fault in ((np.nan, "missing"), (np.inf, "infinite")):
        y = [1, 0, value, 1]
        with pytest.raises(ValueError, match=f"{fault}.* at row 2"):
            model.fit(X4, pd.DataFrame({"time": y, "event": 1}) if task == "survival" else y)
    assert model.export_text() == text


@each_task
@pytest.mark.parametrize("dtype", [np.float64, np.int8, object, bool])
@pytest.mark.parametrize("shape", [(2**31, 1), (2, 10**6), (10**6, 10**4)])
def test_a_table_past_the_limits_is_refused_before_it_is_read(task, shape, dtype):
    with pytest.raises(ValueError, match="the limit is"):
        make(task).fit(np.broadcast_to(np.zeros(1, dtype), shape), two_groups(task, GROUPS))


@each_task
def test_an_unfitted_model_says_so(task, tmp_path):
    model = make(task)
    for call in (model.export_text, model.plot, lambda: model.predict(X4)):
        with pytest.raises(NotFittedError):
            call()
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model.json")
    assert "text/html" in model._repr_mimebundle_()


def test_a_fitted_tree_shows_itself_as_an_image():
    model = make("regression").fit(X4, GROUPS)
    assert any(kind.startswith("image/") for kind in model._repr_mimebundle_())
    assert not hasattr(model, "_repr_html_")


@each_task
def test_grid_search_reaches_nested_settings_in_a_pipeline(task):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    y = noisy_outcome(task, 2 * np.sign(X[:, 0]), rng)
    tree = make(task).set_params(search="anneal")
    grid = {"tree__max_depth": [0, 1], "tree__search__effort": [0.02]}
    pipeline = Pipeline([("scale", StandardScaler()), ("tree", tree)])
    best = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y).best_estimator_[-1]
    assert best.n_splits_ == 1
    assert clone(best).get_params()["search__effort"] == 0.02
    assert tree.search == "anneal"
    assert make(task, complexity="auto").set_params(complexity__n_folds=3).complexity.n_folds == 3


def test_loading_and_predicting_import_neither_numba_nor_matplotlib(tmp_path):
    path = tmp_path / "model.json"
    make("survival").fit(X4.to_numpy(), two_groups("survival", GROUPS)).save(path)
    code = (
        "import sys, annealtree; annealtree.load(sys.argv[1]).predict_survival_function([[1]]); "
        "assert not {'numba', 'matplotlib', 'sksurv'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def weights_are_not_repeats(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": (
            "Leaf sizes and tuning folds count rows, and equally good trees tie differently."
        )
    }


@parametrize_with_checks(
    [
        make(task, "anneal", complexity="auto", min_samples_leaf="auto")
        for task in ("classification", "regression")
    ],
    expected_failed_checks=weights_are_not_repeats,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
