"""The exact search and the Rashomon set, against brute force."""

import _thread
import itertools
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from oracles import brute

from annealtree import (
    ExactSearch,
    OptimalPolicyTree,
    OptimalSurvivalTree,
    OptimalTreeClassifier,
    OptimalTreeRegressor,
    load,
    rashomon_set,
)
from annealtree.engine.pruning import tree_cost
from annealtree.engine.ranking import rank_columns
from annealtree.search.exact import graph, prover
from annealtree.search.exact import solver as exact_solver
from annealtree.search.exact import space as exact_space
from annealtree.search.exact.arrays import UNLIMITED
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem

pytestmark = pytest.mark.filterwarnings("ignore:.*extrapolation, not evidence")
LOSSES = ["error", "gini", "entropy", "squared", "deviance", "regret", "guarded"]


def draw_table(rng, n, kinds):
    """Draw columns that are binary, tied, continuous or categorical, some with missing values."""
    levels = {"b": 2, "t": 4, "n": 1000, "c": 4}
    X = np.column_stack([rng.integers(levels[kind], size=n) for kind in kinds]).astype(float)
    for column in X.T:
        if rng.random() < 0.3:
            column[rng.random(n) < 0.2] = np.nan
    frame = pd.DataFrame(X).add_prefix("x")
    for name, kind in zip(frame, kinds, strict=True):
        if kind == "c":
            frame[name] = frame[name].astype("category")
    return X, frame


def draw_case(seed, loss, shapes):
    """Draw a problem, as an estimator with the arguments of `fit`, and as brute force."""
    rng = np.random.default_rng([seed, LOSSES.index(loss)])
    n, kinds, depth = shapes[seed % len(shapes)]
    X, frame = draw_table(rng, n, kinds)
    high = np.nan_to_num(X) > np.nanmedian(X, axis=0)
    signal = (high[:, 0] ^ high[:, -1]) * rng.choice([0, 2]) + rng.normal(size=n)
    weight = rng.choice([0.3, 1.0, 2.5], size=n) if rng.random() < 0.3 else np.ones(n)
    complexity = rng.choice([0.01, 0.03, 0.06] if depth is None else [0, 0, 0.005, 0.02, 0.06])
    min_leaf = int(rng.choice([1, 1, 1, 2, 3]))
    shared = {
        "max_depth": depth,
        "min_samples_leaf": min_leaf,
        "complexity": complexity,
        "search": "exact",
        "n_jobs": 1,
        "random_state": seed,
    }
    extra, w = {"sample_weight": weight}, weight.tolist()
    if loss == "squared":
        y, model = signal.round(1), OptimalTreeRegressor(**shared)
        leaf_loss = brute.squared_loss(y.tolist(), w)
    elif loss == "deviance":
        y = pd.DataFrame({"time": np.exp(signal).round(1), "event": rng.random(n) < 0.7})
        y.loc[0, "event"], model = True, OptimalSurvivalTree(**shared)
        leaf_loss = brute.deviance_loss(y["time"].tolist(), y["event"].tolist(), w)
    elif loss in ("regret", "guarded"):
        y = np.column_stack([signal - 1, rng.normal(size=(n, rng.integers(1, 3)))]).round(1)
        received = rng.permutation(np.arange(n) % y.shape[1])
        least = int(rng.integers(1, 3)) if loss == "guarded" else 0
        model, extra["treatment"] = OptimalPolicyTree(min_received=least, **shared), received
        leaf_loss = brute.regret_loss(y.tolist(), w, received.tolist(), least)
    else:
        y = np.digitize(signal, [0.5] if rng.random() < 0.5 else [-0.3, 0.5, 1.5])
        model = OptimalTreeClassifier(criterion=loss, **shared)
        leaf_loss = brute.class_loss(y.tolist(), w, loss)
    categorical = [kind == "c" for kind in kinds]
    trees = brute.Trees(X, categorical, leaf_loss, depth, min_leaf, complexity)
    return SimpleNamespace(model=model, X=frame, y=y, extra=extra, trees=trees)


def objective_by_brute(model, case):
    leaf = model.apply(case.X)
    leaves = [frozenset(np.flatnonzero(leaf == node).tolist()) for node in set(leaf)]
    assert min(map(len, leaves)) >= case.trees.min_leaf
    assert case.trees.max_depth is None or model.get_depth() <= case.trees.max_depth
    return sum(map(case.trees.loss, leaves)) + case.trees.complexity * (len(leaves) - 1)


SHAPES = [
    (30, "ntc", 1),
    (24, "nnc", 2),
    (14, "nn", 3),
    (20, "tcb", 3),
    (40, "bbbb", 4),
    (12, "nt", 4),
    (30, "bbbb", None),
    (11, "ncb", None),
    (8, "t", 0),
]


@pytest.mark.parametrize("loss", LOSSES)
def test_certificates_equal_brute_force(loss):
    for seed in range(36):
        case = draw_case(seed, loss, SHAPES)
        model = case.model.fit(case.X, case.y, **case.extra)
        optimum = pytest.approx(case.trees.optimum(), abs=1e-8)
        assert model.optimal_, seed
        assert model.objective_ == optimum, seed
        assert model.lower_bound_ == optimum, seed
        assert objective_by_brute(model, case) == optimum, seed


@pytest.mark.parametrize("loss", LOSSES)
def test_certificates_under_a_leaf_limit_equal_brute_force(loss, monkeypatch):
    graphs, within = [], graph.TreeGraph.within
    monkeypatch.setattr(graph.TreeGraph, "within", lambda *a: graphs.append(a) or within(*a))
    monkeypatch.setattr(prover.Prover, "anneal", lambda *_: None)  # so the proof gets no help
    for seed in range(36):
        case, max_leaves = draw_case(seed, loss, SHAPES), [3, 4, 5, 6, 1, 4, 2][seed % 7]
        model = case.model.set_params(max_leaves=max_leaves).fit(case.X, case.y, **case.extra)
        optimum = pytest.approx(case.trees.limited_optimum(max_leaves), abs=1e-8)
        assert model.optimal_ and model.n_splits_ < max_leaves, seed
        assert (model.lower_bound_, objective_by_brute(model, case)) == (optimum, optimum), seed
    assert graphs  # the Lagrangian bound alone did not settle them all


@pytest.mark.parametrize("loss", ["error", "gini", "guarded"])
def test_a_proof_under_a_leaf_limit_that_is_cut_short_claims_a_true_bound(loss, monkeypatch):
    def give_up(*_):
        raise graph.LimitError

    monkeypatch.setattr(graph.TreeGraph, "check", give_up)
    n_open = 0
    for seed in range(24):
        case = draw_case(seed, loss, SHAPES[1:8])
        model = case.model.set_params(max_leaves=3 + seed % 3).fit(case.X, case.y, **case.extra)
        optimum = case.trees.limited_optimum(model.max_leaves)
        assert model.n_splits_ < model.max_leaves, seed
        assert model.lower_bound_ <= optimum + 1e-8 <= model.objective_ + 2e-8, seed
        assert model.optimal_ == (model.lower_bound_ > model.objective_ - 1e-8), seed
        n_open += not model.optimal_
    assert n_open


@pytest.mark.parametrize("min_leaf", [1, 4, 7])
def test_bisecting_long_columns_misses_nothing(min_leaf):
    # Here the depth-2 solver skips thresholds, and hands its bounds on to the root's neighbours.
    for seed in range(6):
        rng = np.random.default_rng([seed, min_leaf])
        X, y = rng.normal(size=(48, 2)), rng.integers(2 + seed % 2, size=48)
        complexity = [0, 0.01, 0.04][seed % 3]
        model = OptimalTreeClassifier(
            3, criterion="error", complexity=complexity, min_samples_leaf=min_leaf, search="exact"
        ).fit(X, y)
        optimum = brute.least_regret(X, 1 - np.eye(y.max() + 1)[y], 3, min_leaf, 48 * complexity)
        assert model.optimal_, seed
        assert model.objective_ == pytest.approx(optimum / 48), seed


@pytest.mark.parametrize("loss", LOSSES)
def test_extreme_weights_give_a_true_claim_or_none(loss):
    for seed, ratio in itertools.product(range(4), [1e4, 1e11]):
        case = draw_case(seed, loss, [(12, "nt", 2), (12, "tcb", 3)])
        weight = np.where(np.arange(12) == 3 * seed, ratio, 1.0)
        w, extra = weight.tolist(), case.extra | {"sample_weight": weight}
        if loss == "squared":
            leaf_loss = brute.squared_loss(case.y.tolist(), w)
        elif loss == "deviance":
            leaf_loss = brute.deviance_loss(case.y["time"].tolist(), case.y["event"].tolist(), w)
        elif loss in ("regret", "guarded"):
            received = extra["treatment"].tolist()
            leaf_loss = brute.regret_loss(case.y.tolist(), w, received, case.model.min_received)
        else:
            leaf_loss = brute.class_loss(case.y.tolist(), w, loss)
        optimum = replace(case.trees, loss=leaf_loss).optimum()
        model = case.model.fit(case.X, case.y, **extra)
        assert model.lower_bound_ <= optimum + 1e-6, (seed, ratio)
        assert model.optimal_ != ("rounding" in model.scope_), (seed, ratio)
        near = rashomon_set(case.model, case.X, case.y, 0, max_trees=0, **extra)
        assert near.complete == model.optimal_, (seed, ratio)
        assert model.optimal_ or ratio > 1e4 or loss == "deviance", seed


def problem_of(case):
    training = case.model._prepare(case.X, case.y, **case.extra)
    columns = rank_columns(training.X, training.schema.categorical)
    depth = -1 if case.trees.max_depth is None else case.trees.max_depth
    return make_problem(columns, training.task, depth, case.trees.min_leaf, case.trees.complexity)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_search_halted_anywhere_brackets_the_optimum(loss):
    n_open = 0
    for seed in range(12):
        case = draw_case(seed, loss, SHAPES[2:8])
        problem, optimum = problem_of(case), case.trees.optimum()
        space = exact_space.make_space(problem)
        depth = UNLIMITED if problem.max_depth < 0 else problem.max_depth
        with Run() as run:
            solver = exact_solver.Solver(space, 10, run)
        # Each search starts from what the halted ones left in the memo.
        for work in [0, *(2000 * 2**k for k in range(12)), 2**60]:
            solver.begin(space.everything(), depth, np.inf)
            if not solver.resume(np.zeros(1, dtype=np.int64), solver.work + work):
                solver.resume(np.ones(1, dtype=np.int64))
            low, _, high, _ = solver.bounds
            cost = tree_cost(problem, solver.tree(space.everything(), depth))
            assert (space.floor + low) / problem.scale <= optimum + 1e-9, seed
            assert optimum - 1e-9 <= cost / problem.scale, seed
            assert cost <= space.floor + high + 1e-7, seed
            n_open += low < high
        assert (space.floor + low) / problem.scale == pytest.approx(optimum, abs=1e-8), seed
    assert n_open > 12


@pytest.mark.parametrize("loss", ["error", "gini", "regret"])
def test_the_memory_limit_leaves_a_true_bound(loss):
    n_cut_short = 0
    for seed in range(2):
        case = draw_case(seed, loss, [(60, "bbbbbbt", 5)])
        case.model.set_params(complexity=0.002)
        optimum = case.model.fit(case.X, case.y, **case.extra).objective_
        case.model.set_params(search=ExactSearch(memory_limit=0.01), time_limit=0.3)
        model = case.model.fit(case.X, case.y, **case.extra)
        assert model.lower_bound_ <= optimum + 1e-9 <= model.objective_ + 2e-9
        assert model.optimal_ == (model.lower_bound_ == model.objective_)
        n_cut_short += not model.optimal_
    assert n_cut_short


@pytest.mark.parametrize(("n_classes", "min_leaf"), [(2, 1), (4, 1), (3, 6)])
@pytest.mark.parametrize(
    ("n", "kinds", "depth", "complexity"),
    [
        (150, "nntc", 3, 0),
        (120, "nnt", 4, 0.01),
        (300, "bbbbtt", None, 0.006),
        (99, "t" * 20, 3, 0),
    ],
)
def test_counting_kernels_agree_with_the_general_one(
    n, kinds, depth, complexity, n_classes, min_leaf
):
    # Too large for brute force. Regret on 0/1 rewards is the error, but is summed in floats.
    rng = np.random.default_rng(n_classes)
    X, frame = draw_table(rng, n, kinds)
    score = np.nan_to_num(X / np.nanmax(X, axis=0))[:, :3].sum(axis=1) + rng.normal(0, 0.2, n)
    y = pd.qcut(score, n_classes, labels=False)
    shared = {"max_depth": depth, "min_samples_leaf": min_leaf, "search": "exact", "n_jobs": 1}
    baseline = 1 - np.bincount(y).max() / n
    counted = OptimalTreeClassifier(criterion="error", complexity=complexity, **shared).fit(
        frame, y
    )
    summed = OptimalPolicyTree(complexity=complexity / baseline, **shared)
    summed.fit(frame, np.eye(n_classes)[y])
    assert counted.optimal_
    assert summed.optimal_
    assert counted.objective_ == pytest.approx(summed.objective_ * baseline)


def test_growing_the_memo_and_taking_turns_change_nothing(monkeypatch):
    case = draw_case(0, "error", [(200, "b" * 9, None)])
    model = case.model.set_params(complexity=0.008)
    optimum = model.fit(case.X, case.y).objective_
    monkeypatch.setattr(exact_solver, "_FIRST_CAPACITY", 4)
    monkeypatch.setattr(exact_solver, "_level_bytes", lambda space: 10_000_000)
    monkeypatch.setattr(prover, "_FIRST_TURN", 10_000)
    model.fit(case.X, case.y)
    assert model.optimal_
    assert model.objective_ == pytest.approx(optimum)


@pytest.mark.parametrize(
    ("depth", "complexity", "n_splits", "objective"),
    [(3, 0.05, 7, 0.35), (None, 0.05, 7, 0.35), (3, 0.1, 0, 0.5), (2, 0.05, 0, 0.5)],
)
def test_parity(depth, complexity, n_splits, objective):
    X = np.array(list(itertools.product([0, 1], repeat=3)))
    model = OptimalTreeClassifier(
        depth, criterion="error", complexity=complexity, min_samples_leaf=1, search="exact"
    ).fit(X, X.sum(axis=1) % 2)
    assert (model.n_splits_, model.optimal_) == (n_splits, True)
    assert model.objective_ == model.lower_bound_ == pytest.approx(objective)


EXACT = {"complexity": 0, "min_samples_leaf": 1, "search": "exact"}


@pytest.mark.parametrize("max_leaves", [None, 30])
def test_a_time_limit_returns_a_usable_tree(max_leaves):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 8)), rng.integers(2, size=600)
    model = OptimalTreeClassifier(6, max_leaves=max_leaves, time_limit=1, **EXACT).fit(X, y)
    assert not model.optimal_ and model.n_splits_ < (max_leaves or 64)
    assert 0 <= model.lower_bound_ < model.objective_
    assert model.score(X, y) > (0.6 if max_leaves else 0.7)


def test_ctrl_c_stops_a_proof(monkeypatch):
    resume, first = exact_solver.Solver.resume, threading.Lock()

    def endless(solver, halt, *others):
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        return resume(solver, halt)

    rng = np.random.default_rng(0)
    monkeypatch.setattr(exact_solver.Solver, "resume", endless)
    with pytest.raises(KeyboardInterrupt):
        OptimalTreeClassifier(5, **EXACT).fit(rng.normal(size=(200, 4)), rng.integers(2, size=200))


def test_trees_are_listed_in_the_thread_that_sees_ctrl_c(monkeypatch):
    threads, join = set(), graph.join
    monkeypatch.setattr(
        graph, "join", lambda *parts: (threads.add(threading.current_thread()), join(*parts))[1]
    )
    rashomon_set(OptimalTreeClassifier(1, **EXACT), np.eye(2), [0, 1], 0)
    assert threads == {threading.current_thread()}


def test_splits_on_missingness_and_on_subsets():
    model = OptimalTreeClassifier(1, **EXACT).fit(
        [[0], [0], [0], [np.nan], [np.nan]], [0, 0, 0, 1, 1]
    )
    assert (model.loss_, model.optimal_) == (0, True)
    assert "missing" in model.export_text()
    X = pd.DataFrame({"level": list("abcd")})
    assert model.fit(X, [1, 0, 1, 0]).predict(X).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("n_levels", range(1, exact_space.MAX_LEVELS + 1))
def test_the_orderings_hold_every_subset_once(n_levels):
    subsets = [
        tuple(rank < cut for rank in ranks)
        for ranks in exact_space._subset_orderings(n_levels)
        for cut in range(1, max(ranks) + 1)
    ]
    assert len(subsets) == len(set(subsets)) == 2 ** (n_levels - 1) - 1
    assert all(any(subset) and not subset[-1] for subset in subsets)


@pytest.mark.parametrize("reduced", ["thresholds", "levels"])
@pytest.mark.filterwarnings("ignore:Column .x. looks like ids")
def test_a_reduced_search_claims_nothing(reduced):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"x": np.arange(210) % 70}), rng.integers(2, size=210)
    search = ExactSearch(max_thresholds=3)
    if reduced == "levels":
        X, search = X.astype("category"), ExactSearch()
    model = OptimalTreeClassifier(2, **EXACT | {"search": search}, min_category_size=1).fit(X, y)
    assert (model.optimal_, model.lower_bound_) == (False, 0)
    assert reduced in model.scope_
    assert model.n_splits_ > 0
    near = rashomon_set(model, X, y, 0)
    assert reduced in near.scope
    assert not near.complete
    assert not near.trees[0].optimal_


@pytest.mark.parametrize("n", [32_767, 32_768])
@pytest.mark.parametrize("n_values", [2, 100])
def test_counts_at_the_end_of_their_range(n, n_values):
    X = np.column_stack([np.arange(n) % n_values, np.arange(n) < 9])
    y = (X[:, 0] == 0) & (X[:, 1] == 1)
    model = OptimalTreeClassifier(2, criterion="error", **EXACT).fit(X, y)
    assert (model.loss_, model.optimal_) == (0, True)


def test_enough_thresholds_are_no_reduction():
    X = np.arange(20)[:, None] % 4
    model = OptimalTreeClassifier(2, **EXACT | {"search": ExactSearch(max_thresholds=3)})
    assert model.fit(X, np.arange(20) % 3).optimal_


RASHOMON_SHAPES = [(20, "ntc", 1), (16, "ntc", 2), (24, "bbt", 3), (10, "nb", 3), (24, "bbb", None)]


@pytest.mark.parametrize("loss", LOSSES)
def test_rashomon_sets_equal_brute_force(loss):
    n_trees = 0
    for seed in range(30):
        case = draw_case(seed, loss, RASHOMON_SHAPES)
        epsilon = [0, 0.05, 0.1][seed % 3]
        uses, avoids = [((), ()), ((), ()), ((0,), ()), ((), (1,)), ((0, 1), ()), ((1,), (0,))][
            seed // 5
        ]
        expected = [
            objective
            for objective, features in case.trees.within(epsilon)
            if set(features).issuperset(uses) and set(features).isdisjoint(avoids)
        ]
        near = rashomon_set(
            case.model, case.X, case.y, epsilon, max_trees=4, uses=uses, avoids=avoids, **case.extra
        )
        assert (near.count, near.complete) == (len(expected), True), seed
        assert near.optimum == pytest.approx(case.trees.optimum(), abs=1e-8), seed
        assert [tree.objective_ for tree in near.trees] == pytest.approx(expected[:4], abs=1e-8)
        for tree in near.trees:
            assert objective_by_brute(tree, case) == pytest.approx(tree.objective_, abs=1e-8)
            assert tree.optimal_ == (tree.objective_ < near.optimum + 1e-8)
            assert set(uses) <= set(tree.tree_.feature) <= {-1, 0, 1, 2} - set(avoids)
        n_trees += near.count
    assert n_trees > 40


@pytest.mark.parametrize("loss", LOSSES)
def test_rashomon_sets_under_a_leaf_limit_equal_brute_force(loss):
    n_trees = 0
    for seed in range(15):
        case, max_leaves = draw_case(seed, loss, RASHOMON_SHAPES[1:]), [3, 4, 5, 3, 1][seed % 5]
        epsilon, uses, avoids = [(0, (), ()), (0.1, (0,), ()), (0.1, (), (1,))][seed % 3]
        optimum = case.trees.limited_optimum(max_leaves)
        expected = [
            objective
            for objective, features in case.trees.within(optimum + epsilon - case.trees.optimum())
            if len(features) < max_leaves and set(uses) <= set(features) <= {0, 1, 2} - set(avoids)
        ]
        model = case.model.set_params(max_leaves=max_leaves)
        near = rashomon_set(
            model, case.X, case.y, epsilon, max_trees=4, uses=uses, avoids=avoids, **case.extra
        )
        assert (near.count, near.complete) == (len(expected), True), seed
        assert near.optimum == pytest.approx(optimum, abs=1e-8), seed
        listed = [objective_by_brute(tree, case) for tree in near.trees]
        assert listed == pytest.approx(expected[:4], abs=1e-8), seed
        assert all(tree.n_splits_ < max_leaves for tree in near.trees), seed
        n_trees += near.count
    assert n_trees > 15


def structure_by_brute(model, case):
    passes, tree = model.decision_path(case.X).toarray().T, model.tree_
    rows, rules = [np.flatnonzero(row).tolist() for row in passes], {0: frozenset()}
    for node in tree.splits:
        for side, other in itertools.permutations([node + 1, tree.right[node]]):
            branch = case.trees.branch(int(tree.feature[node]), rows[side], rows[other])
            rules[side] = rules[node] | {branch}
    return tuple(sorted(tuple(sorted(rules[leaf])) for leaf in tree.leaves))


@pytest.mark.parametrize("loss", LOSSES)
def test_the_best_tree_of_each_structure_equals_brute_force(loss):
    n_structures = 0
    for seed in range(20):
        case, max_leaves = draw_case(seed, loss, RASHOMON_SHAPES), [None, None, 3, 4][seed % 4]
        if seed % 2 and "x0" in case.X.select_dtypes(float) and case.X["x0"].nunique() == 2:
            case.X["x0"], case.trees.categorical[0] = case.X["x0"].astype("category"), True
        epsilon, uses, avoids = [(0.06, (), ()), (0.1, (0,), ()), (0.1, (), (1,))][seed % 3]
        optimum = case.trees.limited_optimum(max_leaves) if max_leaves else case.trees.optimum()
        expected = {}
        for rules, cost in case.trees.structures(optimum + epsilon - case.trees.optimum()).items():
            features = {feature for rule in rules for feature, _ in rule}
            if len(rules) <= (max_leaves or 99) and set(uses) <= features - set(avoids):
                expected |= {rules: cost} if features.isdisjoint(avoids) else {}
        model = case.model.set_params(max_leaves=max_leaves)
        options = {"max_trees": 25, "by_structure": True, "uses": uses, "avoids": avoids}
        near = rashomon_set(model, case.X, case.y, epsilon, **options, **case.extra)
        assert (near.count, near.complete) == (len(expected), True), seed
        listed = {structure_by_brute(tree, case): tree.objective_ for tree in near.trees}
        assert listed == pytest.approx({rules: expected[rules] for rules in listed}, abs=1e-8)
        assert list(listed.values()) == pytest.approx(list(expected.values())[:25], abs=1e-8)
        n_structures += near.count
    assert n_structures > 20


def test_thresholds_and_the_order_of_splits_make_no_new_structure():
    X = pd.DataFrame(np.random.default_rng(0).random((120, 2)), columns=["a", "b"])
    model, y = OptimalTreeClassifier(2, **EXACT), (X["a"] < 0.5) ^ (X["b"] < 0.5)
    assert rashomon_set(model, X, y, 0.05, max_trees=0).count > 10
    near = rashomon_set(model, X, y, 0.05, by_structure=True)
    assert near.count == len(near.trees) == 1 and near.trees[0].score(X, y) == 1


def test_the_listed_trees_are_distinct_whole_models(tmp_path):
    case = draw_case(1, "error", [(24, "btc", 2)])
    near = rashomon_set(case.model, case.X, case.y, 0.1, max_trees=1000, uses="x1")
    assert 10 < near.count == len({tree.export_text() for tree in near.trees})
    assert all("x1" in features for features in near.to_frame()["features"])
    assert not hasattr(case.model, "tree_")
    near.trees[-1].save(tmp_path / "tree.json")
    assert load(tmp_path / "tree.json").export_text() == near.trees[-1].export_text()


def test_a_tuned_complexity_is_taken_from_the_fit():
    case = draw_case(0, "gini", [(60, "bbt", 2)])
    model = case.model.set_params(complexity="auto").fit(case.X, case.y)
    best = rashomon_set(model, case.X, case.y, 0.01).trees[0]
    assert (best.complexity_, best.objective_) == pytest.approx(
        (model.complexity_, model.objective_)
    )


@pytest.mark.parametrize("by_structure", [False, True])
def test_a_limit_narrows_the_rashomon_set(by_structure):
    options = {"max_trees": 1, "by_structure": by_structure}
    case = draw_case(0, "gini", [(40, "nt", 2)])
    limited = OptimalTreeClassifier(2, **EXACT | {"search": ExactSearch(memory_limit=0.3)})
    with pytest.warns(UserWarning, match="limit was reached"):
        near = rashomon_set(limited, case.X, case.y, 0.3, **options)
    assert not near.complete
    assert 0 < near.epsilon < 0.3
    whole = rashomon_set(OptimalTreeClassifier(2, **EXACT), case.X, case.y, near.epsilon, **options)
    assert (whole.count, whole.complete) == (near.count, True)


@pytest.mark.parametrize("max_leaves", [None, 20])
def test_a_limit_before_the_optimum_is_an_error(max_leaves):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 5)), rng.integers(2, size=300)
    model = OptimalTreeClassifier(5, max_leaves=max_leaves, **EXACT)
    with pytest.raises(TimeoutError, match="time_limit"):
        rashomon_set(model, X, y, 0.01, time_limit=0.05)
    with pytest.raises(MemoryError, match="memory_limit"):
        rashomon_set(model.set_params(search=ExactSearch(memory_limit=0.01)), X, y, 0.01)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"epsilon": -1}, ValueError, "epsilon"),
        ({"epsilon": np.nan}, ValueError, "epsilon"),
        ({"max_trees": 1.5}, ValueError, "max_trees"),
        ({"time_limit": 0}, ValueError, "time_limit"),
        ({"uses": "age"}, ValueError, "uses names 'age'"),
        ({"avoids": [2]}, ValueError, "avoids names 2"),
        ({"uses": "x0", "avoids": 0}, ValueError, "'x0' is in both"),
        ({"estimator": OptimalTreeClassifier(criterion="f1")}, ValueError, "whole tree.*rashomon"),
        ({"by_structure": "yes"}, ValueError, "by_structure must be"),
        ({"estimator": ExactSearch()}, TypeError, "not ExactSearch"),
    ],
)
def test_rashomon_set_refuses_bad_arguments(arguments, error, message):
    good = {"estimator": OptimalTreeClassifier(), "X": np.eye(2), "y": [0, 1], "epsilon": 0.1}
    with pytest.raises(error, match=message):
        rashomon_set(**good | arguments)
