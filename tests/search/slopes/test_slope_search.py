"""Fitting trees with slopes: against independent fits, planted truths and every limit."""

import _thread
import threading
import time

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, LogisticRegression

from annealtree import (
    OptimalPolicyTree,
    OptimalSurvivalTree,
    OptimalTreeClassifier,
    OptimalTreeRegressor,
    Tuning,
    size_path,
)
from annealtree.core.follow_up import FollowUp
from annealtree.engine.ranking import rank_columns
from annealtree.search.request import Request
from annealtree.search.settings import AnnealSearch
from annealtree.search.slopes import moves
from annealtree.search.slopes.likelihood import likelihood_of
from annealtree.search.slopes.menu import Table
from annealtree.search.slopes.shapes import numeric_slopes
from annealtree.search.slopes.space import Space
from annealtree.search.training_set import TrainingSet
from annealtree.tasks.regression import squared_error_task
from annealtree.tasks.survival import follow_up_task

MODELS = {
    "classes": OptimalTreeClassifier,
    "numbers": OptimalTreeRegressor,
    "times": OptimalSurvivalTree,
}
TRUTHS = {
    "linear": lambda X: X.a - 0.8 * X.b,
    "tree": lambda X: np.where(X.a > 0, np.where(X.b > 0.4, 3, 1), -1.5),
    "mixed": lambda X: X.a + (X.b > 0.3) * (2 + 1.5 * X.c) - 1,
    "crossed": lambda X: 1.5 * X.a * np.sign(X.b),  # no one term gains anything
}
QUICK = {"slopes": True, "complexity": 0.01, "teacher": None, "random_state": 0, "n_jobs": 1}


def draw(task, truth, n_rows=800, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    signal = np.asarray(TRUTHS.get(truth, truth)(X), dtype=float)
    if task == "times":
        event, dropout = rng.exponential(np.exp(-signal)), rng.exponential(3, n_rows)
        return X, pd.DataFrame({"time": np.minimum(event, dropout), "event": event < dropout})
    noise = rng.logistic(size=n_rows)
    return X, signal + noise > 0 if task == "classes" else signal + noise / 2


def quick(task="numbers", **parameters):
    return MODELS[task](**QUICK | parameters)


def shape(model):
    """Return the features of the splits, and those of the slopes with their nodes' depths."""
    tree = model.tree_
    slopes = sorted((slope.feature, tree.depth[slope.node]) for slope in tree.slopes)
    return sorted(tree.feature[tree.splits]), slopes


def n_terms(model):
    tree = model.tree_
    return len(tree.splits) + (tree.feature >= model.n_features_in_).sum() + len(tree.slopes)


@pytest.mark.parametrize(
    ("task", "truth", "expected"),
    [
        ("classes", "linear", ([], [(0, 0), (1, 0)])),
        ("times", "tree", ([0, 1], [])),
        ("numbers", "mixed", ([1], [(0, 0), (2, 1)])),
    ],
)
def test_a_default_fit_gives_the_truth_back(task, truth, expected):
    model = MODELS[task](slopes=True, random_state=0, n_jobs=1).fit(*draw(task, truth))
    assert shape(model) == expected


def test_a_small_cohort_mostly_shows_its_weak_trends():
    model, shown = quick("times", max_terms=4, complexity="auto", teacher="auto"), 0
    for seed in range(5):  # a test on all four columns has a power of about 90% here
        slopes = model.fit(*draw("times", lambda X: 0.25 * X.sum(axis=1), 120, seed)).tree_.slopes
        shown += len(slopes) >= 2 and all(slope.change > 1 for slope in slopes)
    assert shown >= 4


def test_noise_gives_no_term():
    model = quick(complexity="auto", teacher="auto").fit(*draw("numbers", lambda X: 0 * X.a, 200))
    assert n_terms(model) == 0


@pytest.mark.parametrize("task", MODELS)
def test_the_search_finds_an_interaction_that_greedy_growth_misses(task):
    X, y = draw(task, "crossed")
    ours, greedy = (quick(task, max_terms=3, search=s).fit(X, y) for s in ("anneal", "greedy"))
    assert shape(ours)[0] == [1]
    assert ours.loss_ < 0.8 * greedy.loss_


def test_a_yes_or_no_column_becomes_a_split_where_a_slope_differs_by_it():
    X, y = draw("numbers", lambda X: X.a + (X.b > 0) * (2 + X.c))
    assert shape(quick(max_terms=3).fit(X.assign(b=X.b > 0), y)) == ([1], [(0, 0), (2, 1)])


@pytest.mark.parametrize("task", ["classes", "numbers"])
def test_root_slopes_are_a_weighted_regression_but_for_rounding(task):
    X, y = draw(task, "linear")
    weight = np.random.default_rng(1).uniform(0.2, 3, len(X))
    model = quick(task, max_depth=0, max_terms=2).fit(X, y, weight)
    slopes = model.tree_.slopes
    steps = np.column_stack([slope.steps(X.to_numpy()[:, slope.feature]) for slope in slopes])
    oracle = LinearRegression() if task == "numbers" else LogisticRegression(C=1e9)
    fitted = [slope.coefficient(model.tree_.link) for slope in slopes]
    assert fitted == pytest.approx(oracle.fit(steps, y, weight).coef_.ravel(), abs=0.04)
    assert all(float(f"{slope.change:.3g}") == slope.change for slope in slopes)
    # The leaf is fitted to the rounded slopes, so the mean prediction is exact.
    predicted = model.predict(X) if task == "numbers" else model.predict_proba(X)[:, 1]
    assert weight @ predicted == pytest.approx(weight @ y, rel=1e-5)


@pytest.mark.parametrize("late", [False, True])
def test_before_rounding_the_coefficients_are_coxs(late):
    X, y = draw("times", "linear", 150)
    rng, Z = np.random.default_rng(1), X.to_numpy()[:, :3]
    ends, event = np.ceil(y.time.to_numpy() * 10), y.event.to_numpy()  # with ties
    entry = ends * rng.uniform(0, 0.7, 150) if late else np.full(150, -np.inf)
    weight = rng.uniform(0.5, 2, 150)
    at_risk = (entry < ends[:, None]) & (ends[:, None] <= ends)

    def partial_likelihood(beta):
        return -(weight * event) @ (Z @ beta - np.log(at_risk @ (weight * np.exp(Z @ beta))))

    task = follow_up_task(FollowUp(ends, event, np.zeros(150, bool), entry), weight)
    fit = likelihood_of(task).fit(np.vstack([np.ones(150), Z.T]))
    assert fit.coefficients[1:] == pytest.approx(minimize(partial_likelihood, [0] * 3).x, abs=1e-4)


def test_every_step_costs_what_the_search_expects():
    # With few values the bins are exact, and under squared error so is Newton's step.
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (300, 3)).astype(float)
    y = X[:, 0] + 3 * (X[:, 1] > 2) * (X[:, 2] > 3) + rng.normal(size=300)
    rows = TrainingSet(rank_columns(X, np.arange(3) == 2), squared_error_task(y, np.ones(300)), 5)
    request = Request(AnnealSearch(), 3, 5, 0.0, max_terms=9)
    space = Space(rows, Table(X, rows.columns, request), request)
    model = space.fit(())

    def at_its_noise(terms):
        charges = model.noise * sum(map(space.menu.charge, terms))
        return space.evaluate(space.fit(terms))[1].deviance.sum() + charges

    for step in range(5):
        found = [pair for pair in moves.neighbours(space, model, True) if np.isfinite(pair[0])]
        for cost, terms in found:
            assert cost == pytest.approx(at_its_noise(terms), rel=1e-4)
        model = space.fit(found[step % 2][1])  # a slope, then a split


@pytest.mark.parametrize("slopes", [False, True])
@pytest.mark.parametrize("most", [0, 1, 2, 5])
def test_max_terms_counts_a_pair_twice(slopes, most):
    X, y = draw("numbers", lambda X: 4 * (X.a + X.b > 0) + X.c, 300)
    model = quick(slopes=slopes, max_terms=most, max_split_features=2, complexity=0).fit(X, y)
    assert n_terms(model) == most
    assert bool(model.tree_.pairs) == (most >= 2)


def test_each_term_pays_the_complexity():
    X, y = draw("numbers", lambda X: 2 * X.a + X.b + 0.4 * X.c)
    models = [quick(complexity=price).fit(X, y) for price in (0.01, 0.08, 0.4, 1)]
    assert list(map(n_terms, models)) == [3, 2, 1, 0]
    first = models[0]
    assert first.loss_ == pytest.approx(1 - first.score(X, y))
    assert first.objective_ == pytest.approx(first.loss_ + 0.03) == first.history_[-1, 1]
    assert first.feature_importances_ == pytest.approx(np.array([4, 1, 0.16, 0]) / 5.16, abs=0.04)


@pytest.mark.parametrize("task", MODELS)
def test_the_limits_hold_together(task):
    X, y = draw(task, lambda X: X.a + np.sin(3 * X.b) + 2 * (X.c > 0) * X.d, 400)
    limits = {"max_terms": 6, "max_leaves": 3, "max_variables": 3, "min_samples_leaf": 60}
    model = quick(task, complexity=0, fixed_splits={"": ("b", 0.25)}, **limits).fit(X, y)
    tree = model.tree_
    assert (tree.feature[0], tree.threshold[0]) == (1, 0.25)
    assert (n_terms(model), len(tree.tested_columns(4))) == (6, 3)
    assert len(tree.leaves) <= 3
    assert np.unique(model.apply(X), return_counts=True)[1].min() >= 60


@pytest.mark.parametrize("fixed", [None, {"": ("b", 0.0)}])
@pytest.mark.parametrize("task", MODELS)
def test_a_monotone_model_is_monotone_against_the_truth_too(task, fixed):
    X, y = draw(task, lambda X: np.sin(2 * X.a) + X.b + X.d + X.c * (X.a > 0), 400)
    signs = {"a": 1, "b": -1}
    model = quick(task, complexity=0.002, max_terms=6, monotonic_cst=signs, fixed_splits=fixed)
    predict = getattr(model.fit(X, y), "predict_proba", model.predict)
    assert {slope.node for slope in model.tree_.slopes} == {0}
    grid = np.linspace(-2, 2, 9)
    for name, sign in signs.items():
        along = [predict(X.assign(**{name: v})).reshape(400, -1)[:, -1] for v in grid]
        assert (sign * np.diff(along, axis=0) >= 0).all()


def test_levels_missing_values_and_logarithms_are_one_term_each():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("pqrst"), 900), "dose": rng.normal(size=900)})
    X = X.assign(pay=np.exp(rng.normal(9, 1, 900)), dose=X.dose.mask(rng.random(900) < 0.3))
    y = np.log2(X.pay) / 2 + X.site.isin(["q", "t"]) + X.dose.isna() + rng.normal(0, 0.2, 900)
    slopes = quick().fit(X, y).tree_.slopes
    assert [(s.form, s.levels) for s in slopes] == [
        ("levels", (1, 4)),
        ("missing", ()),
        ("log", ()),
    ]
    assert [slope.change for slope in slopes] == pytest.approx([1, 1, 0.5], abs=0.05)


def test_the_slopes_of_one_node_never_overlap_and_none_extrapolates():
    X, y = draw("numbers", lambda X: 3 * np.sin(2 * X.a) + X.a + 4 * (X.b > 0) * X.b**2)
    model = quick(complexity=0, max_terms=9).fit(X, y)
    tree, leaf = model.tree_, model.apply(X)
    assert len({(slope.node, slope.feature) for slope in tree.slopes}) < len(tree.slopes)
    for slope, after in zip(tree.slopes, (*tree.slopes[1:], None), strict=True):
        values = X.to_numpy()[tree.beneath(slope.node, leaf), slope.feature]
        assert values.min() <= slope.low <= slope.centre <= slope.high <= values.max()
        assert after is None or after[:2] != slope[:2] or slope.high <= after.low


@pytest.mark.parametrize(
    ("values", "centre", "unit", "ends"),
    [
        ([0.0, 1.0], 0, 1, (0, 1)),
        ([2, 3], 2, 1, (2, 3)),
        (np.float32([0.1, 0.2, 0.3]), 0.2, 0.1, (0.1, 0.3)),
        (range(20, 91), 50, 10, (20, 90)),
    ],
)
def test_a_slope_has_natural_numbers(values, centre, unit, ends):
    slopes = numeric_slopes(0, np.repeat(values, 20), Request(AnnealSearch(), 1, 1, 0.0))
    assert slopes[0][4:8] == (centre, unit, *ends)
    assert all(s.unit <= (s.high - s.low) * 1.001 for s in slopes)


def test_a_small_node_does_not_give_away_its_extremes():
    ages = np.random.default_rng(0).uniform(20, 90, 200).round(2)
    for start in range(0, 200, 8):
        rows = np.arange(start, start + 8)
        slope = numeric_slopes(0, ages, Request(AnnealSearch(), 1, 1, 0.0), rows)[0]
        assert ages[rows].min() < slope.low < slope.high < ages[rows].max()


def test_doublings_of_a_count_that_is_mostly_zero_start_from_a_count():
    counts = np.append(np.zeros(600), np.random.default_rng(0).geometric(0.2, 300))
    slope = numeric_slopes(0, counts, Request(AnnealSearch(), 1, 1, 0.0))[1]
    assert slope.form == "log"
    assert slope.centre in counts
    assert slope.steps(np.zeros(1)) == -1


@pytest.mark.parametrize("n_rows", [1, 2, 3, 12])
@pytest.mark.parametrize("complexity", ["auto", 0])
@pytest.mark.parametrize("task", ["classes", "numbers"])
def test_tiny_and_separable_tables_give_finite_predictions(task, complexity, n_rows):
    X = pd.DataFrame({"x": np.arange(n_rows) * 1e12, "same": 1, "none": np.nan})
    model = quick(task, complexity=complexity).fit(X, (np.arange(n_rows) > 1).astype(int))
    assert np.isfinite(getattr(model, "predict_proba", model.predict)(X)).all()


def test_refit_and_edit_keep_the_terms_and_fit_their_numbers_again():
    X, y = draw("numbers", "mixed")
    model = quick().fit(X, y)
    doubled = model.refit(X, 2 * y)
    assert shape(doubled) == shape(model) == ([1], [(0, 0), (2, 1)])
    assert doubled.predict(X) == pytest.approx(2 * model.predict(X), abs=0.2)
    assert shape(model.edit(X, y, {0: None})) == ([], [(0, 0)])
    assert shape(model.edit(X, y, {1: ("d", 0)})) == ([1, 3], [(0, 0), (2, 1)])


def test_the_size_path_goes_by_terms():
    path = size_path(quick(complexity="auto", max_terms=4), *draw("numbers", "mixed", 400))
    assert path.table["terms"].tolist() == list(map(n_terms, path.trees)) == [0, 1, 2, 3, 4]
    loss = path.table["held_out_loss"]
    assert loss[0] == 1 > loss[1] > loss[2] > loss[3] == pytest.approx(loss[4], rel=0.2)


def test_counts_are_repeated_rows_and_threads_change_nothing():
    X, y = draw("classes", "mixed", 100)
    counts = np.arange(100) % 3 + 1
    repeated = quick("classes").fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    counted = quick("classes", n_jobs=3).fit(X, y, counts=counts)
    assert counted.export_text() == repeated.export_text()


def test_folds_side_by_side_give_the_tree_of_one_thread():
    X, y = draw("classes", "mixed", 120)
    alone, threaded = (
        quick("classes", complexity="auto", teacher="auto", n_jobs=n) for n in (1, 4)
    )
    assert (alone.fit(X, y).predict_proba(X) == threaded.fit(X, y).predict_proba(X)).all()
    assert n_terms(alone) > 0


def test_on_a_long_table_too_the_folds_models_keep_the_teacher_sharp(monkeypatch):
    X, y = draw("numbers", lambda X: X.a + 3 * (X.b > 0.3), 300)
    short, long = (quick(complexity="auto", teacher="auto") for _ in range(2))
    short.fit(X, y)
    monkeypatch.setattr("annealtree.search.slopes.tuning._LONG", 100)
    assert long.fit(X, y).export_text() == short.export_text()
    assert long.shrinkage_ == short.shrinkage_ < 500


def test_the_time_limit_covers_the_search():
    X, y = draw("numbers", lambda X: np.sin(3 * X.a * X.b), 5000)
    quick().fit(X[:50], y[:50])
    began = time.process_time()
    quick(max_depth=8, complexity=0, time_limit=0.3).fit(X, y)  # unlimited, it takes minutes
    assert time.process_time() - began < 5


def test_ctrl_c_ends_the_search_and_its_threads():
    X, y = draw("numbers", lambda X: np.sin(3 * X.a * X.b), 5000)
    quick().fit(X[:50], y[:50])
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        quick(max_depth=8, complexity=0, n_jobs=2).fit(X, y)
    assert not [thread for thread in threading.enumerate() if "annealtree" in thread.name]


@pytest.mark.parametrize(
    ("model", "y", "named"),
    [
        (OptimalTreeClassifier(slopes=True), np.arange(30) % 3, "more than two classes"),
        (OptimalPolicyTree(slopes=True), np.eye(30, 2), "a policy"),
        (OptimalTreeRegressor(slopes=True, robustness=0.1), np.arange(30), "robustness"),
        (quick(complexity=Tuning(score="thesis")), np.arange(30), "score='thesis'"),
        (OptimalTreeRegressor(slopes="yes"), np.arange(30), "slopes must be"),
        (OptimalTreeRegressor(max_terms=-1), np.arange(30), "max_terms"),
        (quick(max_terms=0, fixed_splits={"": 0}), np.arange(30), "max_terms=1"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(model, y, named):
    with pytest.raises(ValueError, match=named):
        model.fit(np.random.default_rng(0).random((30, 2)), y)
