"""F1, ROC areas, a user's loss and budgets, against brute force and scikit-learn's metrics."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from nonadditive_cases import KINDS, Case, limited_cases
from oracles import naive_nonadditive
from sklearn import metrics

from annealtree import (
    AnnealSearch,
    ExactSearch,
    OptimalPolicyTree,
    OptimalTreeClassifier,
    load,
)
from annealtree.engine.nodes import one_leaf
from annealtree.search.nonadditive import annealing, objectives, proof
from annealtree.search.nonadditive import search as nonadditive_search
from annealtree.search.nonadditive.criteria import Budget, CountLoss
from annealtree.search.settings import GreedySearch

QUICK = {"search": AnnealSearch(effort=0.02), "n_jobs": 1, "random_state": 0}


@pytest.fixture
def unseeded(monkeypatch):
    """Start the exact search from one leaf, and leave its tree as it is, so it gets no help."""

    def leaf(problem, objective, *others):
        return annealing.score_tree(problem, objective, one_leaf(problem.columns))

    monkeypatch.setattr(nonadditive_search, "anneal_nonadditive", leaf)
    monkeypatch.setattr(nonadditive_search, "_polish", lambda problem, objective, run, tree: tree)
    return monkeypatch


@pytest.mark.parametrize("kind", KINDS)
def test_certificates_equal_brute_force(kind, unseeded):
    spend, n_cut_short = proof._Search.spend, 0
    for seed in range(40):
        case = Case(kind, seed)
        optimum = case.optimum()
        found, objective = case.solve(ExactSearch())
        assert found.optimal, seed
        assert objective == pytest.approx(optimum, abs=1e-9), seed
        assert found.lower_bound == pytest.approx(optimum, abs=1e-9), seed
        if seed % 4 < 2:
            steps = iter(range(seed // 2, -(10**9), -1))

            def limited(search, n_bytes, keep=True, steps=steps):
                spend(search, n_bytes if next(steps) > 0 else np.inf, keep)

            with unseeded.context() as patch:
                patch.setattr(proof._Search, "spend", limited)
                found, objective = case.solve(ExactSearch())
            assert found.lower_bound <= optimum + 1e-9 <= objective + 2e-9, seed
            assert not found.optimal or objective == pytest.approx(optimum, abs=1e-9), seed
            n_cut_short += not found.optimal
    assert n_cut_short >= 3


@pytest.mark.parametrize("kind", KINDS)
def test_certificates_under_a_leaf_limit_equal_brute_force(kind, unseeded):
    for case in limited_cases(kind, range(28)):
        optimum = pytest.approx(case.optimum(), abs=1e-9)
        # Depth 3 is no limit on these three binary features.
        found, objective = case.solve(ExactSearch(), max_depth=2 if case.depth == 2 else None)
        assert found.optimal and (objective, found.lower_bound) == (optimum, optimum)


@pytest.mark.parametrize("search", [QUICK["search"], ExactSearch(max_thresholds=4)])
def test_tuning_keeps_the_leaf_limit(table, search, monkeypatch):
    sizes, score_tree = [], annealing.score_tree
    monkeypatch.setattr(
        annealing, "score_tree", lambda *a: sizes.append(len(a[2])) or score_tree(*a)
    )
    tree = OptimalTreeClassifier(criterion="auc", max_leaves=3, **QUICK | {"search": search})
    assert 1 <= tree.fit(*table).n_splits_ <= 2
    assert max(sizes) == 5  # in the folds too


@pytest.mark.parametrize("kind", KINDS)
def test_no_depth_limit(kind, unseeded):
    for seed in range(0, 12, 4):  # three binary features, so depth 3 is no limit
        case = Case(kind, seed)
        case.complexity = 0.01
        found, objective = case.solve(ExactSearch(), max_depth=None)
        assert found.optimal and objective == pytest.approx(case.optimum(), abs=1e-9)


def test_a_proved_tree_may_outgrow_the_annealer(monkeypatch):
    monkeypatch.setattr(nonadditive_search, "_SEED_DEPTH", 1)
    tree = OptimalTreeClassifier(None, criterion="f1", complexity=0.01, search="exact")
    tree.set_params(min_samples_leaf=1).fit(np.arange(6)[:, None], [0, 1] * 3)
    assert (tree.n_splits_, tree.loss_, tree.optimal_) == (5, 0, True)


def test_a_vast_penalty_does_not_blur_the_proof(unseeded):
    for seed in range(12):
        case = Case("callable", seed)
        most = 0.7 * case.stats.sum(axis=0)

        def function(fp, fn, most=most):
            return (fp + fn) / 50 + 1e12 * np.maximum(fp > most[0], fn > most[1])

        case.loss = naive_nonadditive.count_loss(function)
        case.objective, optimum = CountLoss(function, case.weight.mean()), case.optimum()
        if optimum < 1e12:
            found, objective = case.solve(ExactSearch())
            assert found.optimal and objective == pytest.approx(optimum, abs=1e-9), seed


def test_labels_that_the_objective_misses_leave_the_proof_open(unseeded):
    def first_labels(objective, sums):
        labels = np.zeros(len(sums), dtype=np.int64)
        return objectives.Labelling(float(sums[:, 0].sum()), labels)

    unseeded.setattr(objectives.BudgetObjective, "label", first_labels)
    x = np.arange(1.0, 5)
    tree = OptimalPolicyTree(budget={1: 0.5}, complexity=0, search="exact", min_samples_leaf=1)
    tree.fit(x[:, None], np.column_stack([0 * x, x]))
    assert not tree.optimal_ and tree.lower_bound_ == pytest.approx(0.3)


def test_pooled_levels_leave_the_proof_open():
    X, y = pd.DataFrame({"c": [*"abcdefghijk", *"z" * 20]}), np.arange(31) % 2
    tree = OptimalTreeClassifier(1, criterion="f1", complexity=0, search="exact")
    optimum = tree.set_params(min_category_size=1).fit(X, y).objective_
    assert tree.optimal_
    tree.set_params(min_category_size=5).fit(X, y)
    assert tree.lower_bound_ <= optimum < tree.objective_
    assert not tree.optimal_ and "rare levels" in tree.scope_


@pytest.mark.parametrize("kind", KINDS)
def test_splits_are_summed_in_chunks(kind, unseeded):
    unseeded.setattr(proof, "_CHUNK", 10)
    for seed in range(4):
        case = Case(kind, seed)
        assert case.solve(ExactSearch())[1] == pytest.approx(case.optimum(), abs=1e-9)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.random(400), "b": rng.random(400), "c": rng.choice([*"uvwxyz"], 400)}
    )
    risk = 0.03 + 0.6 * (X["a"] > 0.7) + 0.3 * X["c"].isin(["u", "x"]) * (X["b"] < 0.5)
    X.loc[::9, "b"] = np.nan
    return X, np.where(rng.random(400) < risk, "yes", "no"), rng.integers(1, 5, 400)


def test_losses_are_the_usual_metrics(table):
    X, y, weight = table

    def fit(criterion, **more):
        tree = OptimalTreeClassifier(3, criterion=criterion, complexity=0.002, **QUICK, **more)
        return tree.fit(X, y, weight)

    tree = fit("f1")
    f1 = metrics.f1_score(y, tree.predict(X), pos_label="yes", sample_weight=weight)
    assert tree.loss_ == pytest.approx(1 - f1)
    assert tree.feature_importances_.sum() == pytest.approx(1)
    tree = fit("auc")
    auc = metrics.roc_auc_score(y, tree.predict_proba(X)[:, 1], sample_weight=weight)
    assert tree.loss_ == pytest.approx(1 - auc)
    tree = fit("partial_auc", max_fpr=0.2)
    scores = tree.predict_proba(X)[:, 1]
    mcclish = metrics.roc_auc_score(y, scores, sample_weight=weight, max_fpr=0.2)
    assert tree.loss_ == pytest.approx(1 - (0.02 + (2 * mcclish - 1) * 0.18) / 0.2)
    tree = fit(lambda fp, fn: fn + 1000 * (fp > 10))
    (_, fp), (fn, _) = metrics.confusion_matrix(y, tree.predict(X), sample_weight=weight)
    assert fp <= 10 and tree.loss_ == pytest.approx(fn) and fn < weight[y == "yes"].sum()
    tree = fit("error", class_weight="balanced")
    balanced = metrics.balanced_accuracy_score(y, tree.predict(X), sample_weight=weight)
    assert tree.loss_ == pytest.approx(1 - balanced)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 3}])
def test_weighted_and_balanced_accuracy_are_proved(class_weight):
    for seed in range(1, 16, 2):
        case = Case("f1", seed)
        label, totals = case.stats.argmax(axis=1), case.stats.sum(axis=0)
        costs = 1 / totals if class_weight == "balanced" else np.array([1, 3])
        costs, case.categorical[:] = costs / (costs @ totals), False
        case.loss = naive_nonadditive.count_loss(lambda fp, fn, c=costs: c[0] * fp + c[1] * fn)
        tree = OptimalTreeClassifier(2, criterion="error", class_weight=class_weight, n_jobs=1)
        tree.set_params(search="exact", complexity=case.complexity, min_samples_leaf=case.min_leaf)
        tree.fit(case.X, label, case.weight)
        assert tree.optimal_ and tree.objective_ == pytest.approx(case.optimum())


@pytest.mark.parametrize("search", ["anneal", "exact"])
def test_half_may_be_treated(search):
    x = np.arange(1.0, 5)
    rewards = pd.DataFrame({"control": 0 * x, "treated": x})
    tree = OptimalPolicyTree(budget={"treated": 0.5}, complexity=0, search=search, n_jobs=1)
    prescribed = tree.set_params(min_samples_leaf=1).fit(x[:, None], rewards).predict(x[:, None])
    assert prescribed.tolist() == ["control", "control", "treated", "treated"]
    assert (x * (prescribed == "treated")).mean() == 1.75
    assert tree.n_splits_ == 1 and tree.loss_ == pytest.approx(0.3)


def test_budgets_are_used_to_the_last_row():
    X = np.random.default_rng(0).random((2000, 3))
    rewards = pd.DataFrame({"none": 0.0, "a": X[:, 0] + 0.1, "b": X[:, 1] + 0.1})
    tree = OptimalPolicyTree(3, budget={"a": 0.137, "b": 0.25}, complexity=0.001, **QUICK)
    given = pd.Series(tree.fit(X, rewards).predict(X)).value_counts()
    assert (given["a"], given["b"]) == (274, 500)


def test_an_impossible_budget_and_other_searches_are_refused():
    case = Case("budget", 1)
    with pytest.raises(ValueError, match="use search='anneal' or search='exact'"):
        case.solve(GreedySearch())
    with pytest.raises(ValueError, match="robustness cannot be combined"):
        case.solve(AnnealSearch(), robustness=0.1)
    case.objective = Budget(dict.fromkeys(range(len(case.shares)), 0.2))
    with pytest.raises(ValueError, match="budget cannot be met"):
        case.solve(AnnealSearch())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda fp, fn: fn - fp, "never falls"),
        (lambda fp, fn: fp / (fp + fn), r"criterion\(0, 0\) failed \(ZeroDivisionError"),
        (lambda fp, fn: np.inf if fp else 0, "not finite"),
        (lambda fp: fp, "TypeError"),
    ],
)
def test_a_function_that_is_no_loss_is_refused(table, function, message):
    with pytest.raises(ValueError, match=message):
        OptimalTreeClassifier(criterion=function, **QUICK).fit(*table)


def test_one_tree_per_seed_on_any_number_of_threads(table, tmp_path, capsys):
    tree = OptimalTreeClassifier(3, criterion="f1", **QUICK)
    text = tree.fit(*table).export_text()
    assert tree.set_params(n_jobs=3, verbose=True).fit(*table).export_text() == text
    assert "best objective" in capsys.readouterr().err
    tree.save(tmp_path / "tree.json")
    assert (load(tmp_path / "tree.json").predict(table[0]) == tree.predict(table[0])).all()


@pytest.mark.parametrize(
    "limits",
    [
        {"time_limit": 0.1},
        {"time_limit": 1e-6, "complexity": "auto"},
        {"time_limit": 0.1, "search": "exact"},
        {"search": ExactSearch(memory_limit=0.01), "max_depth": 2},
        {"search": ExactSearch(max_thresholds=1), "max_depth": 2},
    ],
)
def test_a_search_that_is_cut_short_claims_nothing(table, limits):
    tree = OptimalTreeClassifier(criterion="auc", complexity=0.001, n_jobs=1).set_params(**limits)
    tree.fit(*table)
    assert not tree.optimal_ and 0 <= tree.lower_bound_ < tree.objective_ <= 0.5 + 1e-12
    assert ("thresholds" in tree.scope_) == ("max_thresholds" in repr(limits))


def test_ctrl_c_stops_a_chain(table, monkeypatch):
    run_chain, first = annealing.run_chain, threading.Lock()

    def endless(*arguments):
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        return run_chain(*arguments[:5], 2**62, *arguments[6:])

    tree = OptimalTreeClassifier(criterion="auc", complexity=0, **QUICK).fit(*table)
    monkeypatch.setattr(nonadditive_search, "prepare_annealing", lambda *given: None)
    monkeypatch.setattr(annealing, "run_chain", endless)
    with pytest.raises(KeyboardInterrupt):
        tree.fit(*table)
