"""What every search promises, through the estimators."""

import _thread
import threading
from unittest.mock import Mock

import numpy as np
import pytest
from oracles.naive import every_split
from planted import TASKS, outcome
from problems import LOSSES, random_task
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from annealtree import (
    AnnealSearch,
    LocalSearch,
    OptimalPolicyTree,
    OptimalSurvivalTree,
    OptimalTreeClassifier,
    OptimalTreeRegressor,
    ThesisSearch,
)
from annealtree.engine.nodes import one_leaf
from annealtree.engine.pruning import tree_cost
from annealtree.engine.ranking import rank_columns
from annealtree.engine.working_tree import new_working_tree
from annealtree.search.anneal import annealer
from annealtree.search.anneal.annealer import anneal
from annealtree.search.anneal.runner import ChainRunner, make_plan, new_chain
from annealtree.search.find import find_tree
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem
from annealtree.tasks.regression import squared_error_task

QUICK = [AnnealSearch(0.02), ThesisSearch(10), LocalSearch(10)]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("search", [AnnealSearch(0.05), ThesisSearch(20)], ids=["anneal", "thesis"])
def test_a_planted_tree_is_recovered(task, search):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (600, 4))
    group = np.where(X[:, 1] < 3, X[:, 3] < 4, X[:, 0] >= 4)
    model = TASKS[task](max_depth=3, search=search, random_state=0)
    leaf = model.fit(X, outcome(task, group, rng)).apply(X)
    assert model.n_splits_ == 3
    assert len(set(zip(leaf, group, strict=True))) == 4


def test_the_annealer_finds_parity_where_greedy_growth_sees_nothing():
    X = np.random.default_rng(0).integers(0, 2, (400, 8))
    y = X[:, [1, 4, 6]].sum(axis=1) % 2
    options = {"max_depth": 3, "complexity": 0.01, "criterion": "error", "random_state": 0}
    assert OptimalTreeClassifier(search="greedy", **options).fit(X, y).loss_ > 0.2
    assert OptimalTreeClassifier(search=AnnealSearch(0.1), **options).fit(X, y).loss_ == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", LOSSES)
def test_the_annealer_reaches_the_brute_force_optimum(kind, seed):
    rng = np.random.default_rng([seed, LOSSES.index(kind)])
    X = rng.integers(0, 3, (30, 3)).astype(float)
    task, loss = random_task(kind, X[:, 0] * X[:, 1], rng, weighted=seed == 1)
    X[rng.random(30) < 0.2, 2] = np.nan
    categorical, (min_leaf, cost) = np.arange(3) == 1, [(1, 0.0), (2, 0.02), (4, 0.005)][seed]
    masks, known = list(every_split(X, categorical)), {}

    def best(rows, depth):
        key = rows.tobytes(), depth
        if key not in known:
            parts = [(rows[m[rows]], rows[~m[rows]]) for m in masks] if depth else []
            parts = [part for part in parts if min(map(len, part)) >= min_leaf]
            splits = [cost + best(a, depth - 1) + best(b, depth - 1) for a, b in parts]
            known[key] = min([loss(rows), *splits])
        return known[key]

    found = find_tree(X, categorical, task, Request(AnnealSearch(0.5), 3, min_leaf, cost))
    assert found.loss + cost * len(found.tree.splits) == pytest.approx(best(np.arange(30), 3))


@pytest.mark.parametrize("robustness", [0, 0.3])
@pytest.mark.parametrize("search", QUICK, ids=str)
def test_one_seed_gives_one_tree_on_any_number_of_threads(search, robustness):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 5))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    options = {"search": search, "robustness": robustness, "random_state": 3}
    models = [OptimalTreeRegressor(n_jobs=n_jobs, **options).fit(X, y) for n_jobs in (1, 3)]
    assert models[0].n_splits_ > 1
    assert models[0].export_text() == models[1].export_text()


def test_greedy_growth_is_cart():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + rng.normal(size=300)
    limits = {"max_depth": 4, "min_samples_leaf": 7}
    ours = OptimalTreeRegressor(search="greedy", complexity=0.01, **limits).fit(X, y)
    cart = DecisionTreeRegressor(ccp_alpha=0.01 * y.var(), **limits).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), cart.predict(X))


@pytest.mark.parametrize("min_leaf", [1, 700])
def test_a_race_that_starts_on_a_sample_ends_feasible_and_beats_greedy(min_leaf):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 4))
    y = X[:, 0] * X[:, 1] + rng.normal(size=8000) > 0
    options = {"complexity": 0, "min_samples_leaf": min_leaf, "random_state": 0}
    ours = OptimalTreeClassifier(search=AnnealSearch(0.05), **options).fit(X, y)
    assert np.unique(ours.apply(X), return_counts=True)[1].min() >= min_leaf
    assert ours.loss_ < OptimalTreeClassifier(search="greedy", **options).fit(X, y).loss_
    assert np.all(np.diff(ours.history_, axis=0) * [1, -1] >= 0)
    assert ours.history_[-1, 1] == pytest.approx(ours.objective_)


def test_the_thesis_starts_from_a_peers_tree():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 30)), rng.integers(0, 2, 200)
    good = OptimalTreeClassifier(3, complexity=0, search=AnnealSearch(0.1), random_state=0).fit(
        X, y
    )
    used = np.isin(np.arange(30), good.tree_.feature)
    peer = DecisionTreeClassifier(max_depth=3).fit(X * used, good.apply(X))
    leaf = peer.apply(X * used)
    ones, rows = np.bincount(leaf, y), np.maximum(np.bincount(leaf), 1)
    search = ThesisSearch(1, rate=0.05, peer=peer)
    model = OptimalTreeClassifier(3, complexity=0, search=search, random_state=0).fit(X, y)
    assert model.loss_ <= 2 * np.sum(ones * (1 - ones / rows)) / 200 + 1e-12
    with pytest.raises(ValueError, match="same columns"):
        model.fit(X[:, :5], y)


def test_robust_training_ignores_a_split_that_rests_on_neighbouring_rows():
    x = np.arange(100.0)
    y = (x >= 50) ^ (x == 20)
    options = {"max_depth": 3, "complexity": 0.004, "search": AnnealSearch(0.1), "random_state": 0}
    assert OptimalTreeClassifier(**options).fit(x[:, None], y).loss_ == 0
    robust = OptimalTreeClassifier(robustness=0.3, **options).fit(x[:, None], y)
    assert not robust.predict([[20]])[0]


@pytest.mark.parametrize("search", ["anneal", "thesis", "local", "greedy"])
@pytest.mark.parametrize("time_limit", [1e-6, 0.05])
@pytest.mark.filterwarnings("ignore:time_limit left no time")
def test_a_time_limit_returns_a_usable_tree(search, time_limit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 10))
    y = X[:, 0] + rng.normal(size=5000)
    model = OptimalTreeRegressor(search=search, min_samples_leaf=300, time_limit=time_limit)
    leaf = model.fit(X, y).apply(X)
    means = np.bincount(leaf, y) / np.maximum(np.bincount(leaf), 1)
    assert np.bincount(leaf)[leaf].min() >= 300
    assert model.loss_ == pytest.approx(np.mean((y - means[leaf]) ** 2) / y.var())


@pytest.mark.parametrize("search", [AnnealSearch(100_000), ThesisSearch(50_000)], ids=str)
def test_ctrl_c_ends_a_search_that_would_take_hours_and_its_threads(search):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 20)), rng.normal(size=3000)
    OptimalTreeRegressor(1, complexity=0, search=type(search)()).fit(X[:9], y[:9])
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        OptimalTreeRegressor(complexity=0, search=search).fit(X, y)
    assert not [thread for thread in threading.enumerate() if "annealtree" in thread.name]


def test_the_progress_bar_shows_the_best_objective(capsys):
    X = np.arange(40.0)[:, None]
    model = OptimalTreeRegressor(2, search=QUICK[0], verbose=True).fit(X, X[:, 0] ** 2)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "100%" in last
    assert f"best objective {model.objective_:.4g}"[:-1] in last


def test_pooled_levels_or_vanishing_weights_void_a_certificate():
    X = np.repeat(list("abcdefghijkl"), 2)[:, None].astype(object)
    options = {"max_depth": 1, "complexity": 0, "search": "exact"}
    pooled = OptimalTreeClassifier(**options).fit(X, np.arange(24) % 4 < 2)
    assert (pooled.optimal_, pooled.lower_bound_) == (False, 0)
    assert "min_category_size" in pooled.scope_
    assert pooled.set_params(min_category_size=1).fit(X, np.arange(24) % 4 < 2).optimal_
    y = np.rec.fromarrays([np.ones(4, dtype=bool), [1.0, 2, 3, 4]], names="event,time")
    light = OptimalSurvivalTree(**options).fit(np.arange(4)[:, None], y, [1, 1, 1, 1e17])
    assert not light.optimal_


def test_tuning_without_time_says_so_and_does_not_report_noise():
    X = np.random.default_rng(0).normal(size=(500, 3))
    with pytest.warns(UserWarning, match="no time to tune"):
        model = OptimalTreeRegressor(time_limit=1e-9).fit(X, X[:, 0] ** 2)
    assert model.complexity_ == pytest.approx(0.01)


@pytest.mark.filterwarnings("ignore:Column .x0. of X repeats the outcome")
def test_a_peer_with_smaller_leaves_is_cut_back():
    X = np.random.default_rng(0).normal(size=(400, 3))
    search = ThesisSearch(1, peer=DecisionTreeRegressor(max_depth=6).fit(X, X[:, 0]))
    model = OptimalTreeRegressor(6, min_samples_leaf=80, complexity=0, search=search)
    assert np.unique(model.fit(X, X[:, 0]).apply(X), return_counts=True)[1].min() >= 80


def test_a_chain_ignores_its_scratch_and_an_oversized_donor():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    task, _ = random_task("squared", X[:, 0] * X[:, 1], rng, weighted=False)
    problem = make_problem(rank_columns(X, np.zeros(3, dtype=bool)), task, 7, 12, 0.0)
    donor = anneal(problem._replace(min_leaf=1), Run(), 0, 1e-4)[0]
    assert len(donor) > len(new_working_tree(problem).nodes)
    results = set()
    for _ in range(5):
        runner = ChainRunner(problem, Run())
        runner.reserve(1)
        scratch = runner.idle.pop()
        working = scratch.working
        working.info[:] = rng.integers(0, 3, working.info.shape)
        room = len(working.nodes)
        guarded = np.full((room + len(donor), donor.shape[1]), 77)
        runner.idle.append(scratch._replace(working=working._replace(nodes=guarded[:room])))
        chain = new_chain(problem, one_leaf(problem.columns), 0)
        runner.advance(chain, make_plan(donor, work=1e6, heat=1))
        assert (guarded[room:] == 77).all()
        results.add((chain.tree.tobytes(), chain.state[0]))
    assert len(results) == 1


def test_a_row_of_negligible_weight_does_not_count_as_having_received_a_treatment():
    model = OptimalPolicyTree(min_received=2, complexity=0)
    with pytest.raises(ValueError, match="min_received=2 allows no treatment"):
        model.fit(np.eye(3), np.eye(3)[:, :2], sample_weight=[1, 1e-140, 1], treatment=[0, 0, 1])


def test_a_very_poor_treatment_does_not_distract_the_annealer():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (400, 8))
    good = X[:, [1, 4, 6]].sum(axis=1) % 2
    rewards = np.column_stack([good, 1 - good, -1000 * (1 + X[:, [0, 2, 3, 5]] @ [1, 2, 4, 8])])
    model = OptimalPolicyTree(3, complexity=0, search=AnnealSearch(0.3), random_state=0)
    assert model.fit(X, rewards).loss_ == 0


@pytest.mark.parametrize(("signal", "n_races"), [(1.0, 2), (0.0, 4)])
def test_races_stop_once_they_agree_on_some_splits(monkeypatch, signal, n_races):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = signal * (X[:, 0] > 0) * (1 + (X[:, 1] > 0)) + rng.normal(0, 0.1, 300)
    task = squared_error_task(y, np.ones(300))
    problem = make_problem(rank_columns(X, np.zeros(4, bool)), task, 3, 5, 0.05)
    monkeypatch.setattr(annealer, "race", race := Mock(wraps=annealer.race))
    with Run() as run:
        early = anneal(problem, run, 0, 0.3, margin=0.1)[0]
        assert race.call_count == n_races
        assert tree_cost(problem, early) == tree_cost(problem, anneal(problem, run, 0, 0.3)[0])
