"""The search for splits on two features."""

import time

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_search, each_task, make, mixed_table, noisy_outcome, two_groups
from sklearn.linear_model import LinearRegression

from annealtree import AnnealSearch, OptimalTreeRegressor, Tuning, load, rashomon_set, size_path
from annealtree.core.pairs import Pair
from annealtree.search.pairs import selection
from annealtree.search.pairs.directions import Node
from benchmarks import pairs as planted

QUICK = {"search": AnnealSearch(effort=0.02), "complexity": Tuning(n_folds=3)}


def paired(task, search="greedy", **params):
    return make(task, search, max_split_features=2, **params)


def table(n=300, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).uniform(1, 9, (n, 4)), columns=list("abcd"))


def one_line(n=300):
    """Return whole numbers, and the side of a - b < 1 that each row is on."""
    X = table(n).round()
    return X, X["a"] - X["b"] < 1


@each_task
@each_search
def test_a_difference_is_one_split(task, search):
    X, side = one_line()
    model = paired(task, search, max_depth=2, complexity=0.01).fit(X, two_groups(task, side))
    assert model.export_rules()["short_rule"].tolist() == ["a - b < 1", "a - b >= 1"]
    assert model.feature_importances_.tolist() == [0.5, 0.5, 0, 0]
    assert model.loss_ == pytest.approx(0, abs=1e-9)
    assert not model.optimal_ and model.lower_bound_ <= model.objective_


@each_task
@pytest.mark.parametrize("teacher", [None, "auto"])
def test_a_tuned_tree_finds_a_noisy_sum(task, teacher):
    X = table(400)
    y = noisy_outcome(task, 3.0 * (X["a"] + X["b"] < 10).to_numpy() - 1, np.random.default_rng(0))
    model = paired(task, max_leaves=2, teacher=teacher, **QUICK).fit(X, y)
    ((first, second, slope),) = model.tree_.pairs
    assert {first, second} == {0, 1} and 1 <= slope < 1.3


@pytest.mark.parametrize("rule", planted.RULES)
def test_planted_rules_come_back_among_noise(rule):
    X, y, truth = planted.simulate(rule, seed=0)
    model = paired("classification", "anneal", complexity=0.01).fit(X, y)
    assert planted.formulas(model) == planted.RULES[rule].formulas
    assert np.mean(model.predict(X) == truth) > 0.99


def test_tuning_finds_a_sharp_rule_that_large_trees_bury_under_noise():
    X, y, _ = planted.simulate("a + 10 b < 85", seed=100)
    model = paired("classification", teacher=None, min_samples_leaf="auto", **QUICK)
    model.fit(X, y)
    assert planted.formulas(model) == ["a + 10 * b"]
    assert model.complexity_ > 0.05  # the folds' trees had no other split either


def test_a_users_teacher_guides_the_pairs():
    X = table()
    y = X["a"] + 5 * X["b"] + np.random.default_rng(0).normal(0, 3, len(X))
    model = paired("regression", max_depth=1, teacher=LinearRegression()).fit(X, y)
    assert model.teacher_ and model.tree_.pairs[0][:2] == (0, 1)
    assert model.tree_.pairs[0].slope == pytest.approx(5, abs=1)


def test_a_pair_that_is_only_just_better_gives_way_to_a_plain_split():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=2000), "b": rng.normal(size=2000)})
    noise = rng.normal(size=2000)
    for slope, n_pairs in (0.01, 0), (0.5, 1):
        y = (X["a"] + slope * X["b"] > 0) + noise / 2
        assert len(paired("regression", max_depth=1).fit(X, y).tree_.pairs) == n_pairs


def test_a_pair_gives_way_to_a_plain_split_within_max_variables(monkeypatch):
    monkeypatch.setattr(selection, "choose_pairs", lambda *_: [Pair(0, 1, 0.02), Pair(2, 1, 1.0)])
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["a", "b"])
    score = X["a"] + 0.02 * X["b"]
    X["c"] = np.sign(score)  # the best plain split, but a third variable
    y = (score > 0) + 4 * (X["a"] > 1) + 4 * ((X["b"] > 0) & (X["a"] > 1)) + rng.normal(size=1000)
    model = paired("regression", AnnealSearch(effort=0.05), max_leaves=4, max_variables=2).fit(X, y)
    assert sorted(model.tree_.feature[model.tree_.splits]) == [0, 0, 1]


@each_task
@pytest.mark.parametrize("signs", [{"a": 1}, {"b": -1}, {"a": 1, "b": -1}])
def test_a_planted_ratio_is_found_under_monotone_columns(task, signs):
    X = table()
    side = X["a"] / X["b"] > 0.5
    fits = [
        paired(task, QUICK["search"], max_depth=1, monotonic_cst=signs).fit(X, two_groups(task, s))
        for s in (side, ~side)
    ]
    model = min(fits, key=lambda fit: fit.loss_)  # the outcome that rises with the ratio
    ((first, second, slope),) = model.tree_.pairs
    assert {first, second} == {0, 1} and (slope is None) == (len(signs) == 1)
    assert model.loss_ == pytest.approx(0, abs=1e-9)


def test_each_side_of_a_fixed_split_gets_its_own_pair():
    X = pd.DataFrame(np.random.default_rng(0).integers(1, 10, (600, 25))).add_prefix("x")
    X["group"] = np.resize([False, True], 600)
    y = (X["x0"] - X["x1"] < 1) ^ X["group"]  # no split gains anything until the groups are parted
    model = paired("classification", QUICK["search"], max_depth=2, fixed_splits={"": "group"})
    assert model.fit(X, y).tree_.pairs == (Pair(0, 1, -1.0),)
    assert model.score(X, y) == 1


@each_task
@pytest.mark.parametrize("seed", range(5))
def test_limits_hold_on_mixed_tables(task, seed):
    rng = np.random.default_rng(seed)
    (X, signal), numbers = mixed_table(200, rng), table(200, seed)
    signal += (numbers["a"] - numbers["b"]).to_numpy() / 2
    X = X.join(numbers.mask(rng.random(numbers.shape) < 0.05))
    y, weight = noisy_outcome(task, signal, rng), rng.integers(0, 3, 200)
    limits = {"max_depth": 3, "max_leaves": 6, "min_samples_leaf": 8}
    model = paired(task, "anneal", robustness=0.02 * (seed % 2), **limits)
    model.fit(X, y, sample_weight=weight)
    leaves, sizes = np.unique(model.apply(X[weight > 0]), return_counts=True)
    assert leaves.tolist() == model.tree_.leaves.tolist() and len(leaves) <= 6
    assert sizes.min() >= 8 and model.get_depth() <= 3
    assert model.feature_importances_.sum() == pytest.approx(1)
    for first, second, slope in model.tree_.pairs:
        assert model.schema_[first].kind == model.schema_[second].kind == "number"
        assert slope is None or slope == float(f"{slope:.2g}")


def test_a_loaded_tree_warns_of_other_units_in_a_pairs_column(tmp_path):
    X = table()
    model = paired("classification", max_depth=1).fit(X, X["a"] - X["b"] < 1)
    assert model.tree_.pairs
    model.save(tmp_path / "model.json")
    with pytest.warns(UserWarning, match="'b' seems to be on another scale"):
        load(tmp_path / "model.json").predict(X.assign(b=1000 * X["b"]))


def test_the_loss_is_that_of_the_predictions():
    X = table().mask(table(seed=1) < 2)
    y = (X["a"] / X["b"]).fillna(2) + X["c"].fillna(0) / 4
    model = paired("regression", "anneal", max_depth=3).fit(X, y)
    assert model.tree_.pairs
    assert model.loss_ == pytest.approx(1 - model.score(X, y))
    assert model.history_[-1, 1] == pytest.approx(model.objective_)


def test_options_of_single_tasks_combine_with_pairs():
    X, side = one_line()
    times = pd.DataFrame({"time": np.where(side, 1.0, 9.0), "event": True})
    received = {"treatment": np.resize(["control", "treated"], len(X))}
    for model, y, extra in [
        (paired("classification", criterion="error", class_weight="balanced"), side, {}),
        (paired("classification", horizon=5), times, {}),
        (paired("regression", criterion="poisson"), 3 * side, {}),
        (paired("policy", min_received=20), two_groups("policy", side), received),
    ]:
        model.set_params(max_depth=2, complexity=0.01).fit(X, y, **extra)
        assert model.tree_.pairs == (Pair(0, 1, -1.0),)


@pytest.mark.parametrize("units", [(1e-150, 1e100), (1e307, 1e307), (1e-310, 1e-310)])
def test_the_units_of_the_columns_do_not_matter(units):
    X, side = one_line()
    X[["a", "b"]] *= np.array(units)
    model = paired("classification", max_depth=1).fit(X, side)
    assert (model.predict(X) == side).all()


def test_a_ratio_needs_columns_that_are_positive_in_training():
    X = table()
    y = X["a"] / X["b"] + X["c"] / 100
    assert Pair(0, 1) in paired("regression").fit(X, y).tree_.pairs
    X.loc[0, "b"] = 0
    pairs = paired("regression").fit(X, y).tree_.pairs
    assert pairs and not any(pair.slope is None and 1 in pair[:2] for pair in pairs)


def test_a_table_with_nothing_to_pair_gives_the_plain_tree():
    X = table()
    y = X["a"] + X["b"]
    X = X.assign(b=X["b"].round().astype("category"), c=1.0, d=np.nan)
    texts = [kind("regression", "anneal").fit(X, y).export_text() for kind in (make, paired)]
    assert texts[0] == texts[1]


def test_a_wide_table_costs_no_more_trials_than_a_narrow_one(monkeypatch):
    X = np.random.default_rng(0).normal(size=(500, 1000))
    tried, gains = [], Node.gains
    monkeypatch.setattr(Node, "gains", lambda node, x: tried.append(len(x)) or gains(node, x))
    model = paired("classification", max_depth=1).fit(X, X[:, 700] + X[:, 900] < 0)
    assert model.tree_.pairs == (Pair(700, 900, 1.0),)
    assert sum(tried) < 500


def test_a_fold_chooses_its_pairs_without_its_held_out_rows(monkeypatch):
    sizes, choose = [], selection.choose_pairs
    monkeypatch.setattr(
        selection,
        "choose_pairs",
        lambda rows, *rest: sizes.append(len(rows.task.stats)) or choose(rows, *rest),
    )
    X = table()
    paired("regression", teacher=None, **QUICK).fit(X, X["a"] + X["b"])
    assert sizes == [200, 200, 200, 300]


def test_the_tree_is_the_same_on_any_number_of_threads():
    X = table()
    y = X["a"] * X["b"] - 3 * X["c"]
    models = [paired("regression", n_jobs=n, teacher=None, **QUICK).fit(X, y) for n in (1, 3)]
    assert models[0].tree_.pairs and models[0].export_text() == models[1].export_text()


@pytest.mark.parametrize("limit", [1e-3, 0.5])
@pytest.mark.filterwarnings("ignore:time_limit left no time")
def test_a_time_limit_ends_the_choice_of_pairs(limit):
    X = np.random.default_rng(0).normal(size=(20_000, 20))
    paired("regression", "anneal").fit(X[:50], X[:50].sum(axis=1))  # loads the kernels
    model = OptimalTreeRegressor(max_split_features=2, time_limit=limit, n_jobs=1, random_state=0)
    began = time.process_time()
    model.fit(X, X.sum(axis=1))
    assert time.process_time() - began < limit + 2
    assert model.loss_ == pytest.approx(1 - model.score(X, X.sum(axis=1)), abs=0.01)


def test_size_path_uses_pairs_at_every_size():
    X = table()
    model = paired("regression", max_leaves=3, teacher=None, **QUICK)
    path = size_path(model, X, X["a"] + X["b"])
    assert [len(tree.tree_.pairs) for tree in path.trees] == [0, 1, 1]
    # One column explains at most half of this sum.
    assert path.table["held_out_loss"][1] < 0.4


@pytest.mark.parametrize(
    ("task", "params"),
    [
        ("regression", {"search": "exact"}),
        ("classification", {"search": "anneal", "criterion": "f1"}),
        ("policy", {"search": "anneal", "budget": {"treated": 0.2}}),
        *(("regression", {"max_split_features": bad}) for bad in (0, 3, 1.5, "2", None, True)),
    ],
)
def test_what_cannot_take_pairs_is_refused_by_name(task, params):
    X, side = one_line(40)
    with pytest.raises(ValueError, match="max_split_features"):
        make(task, **{"max_split_features": 2} | params).fit(X, two_groups(task, side))


def test_rashomon_sets_refuse_pairs():
    with pytest.raises(ValueError, match="max_split_features"):
        rashomon_set(paired("classification", "exact", max_depth=1), *one_line(40), 0.1)
