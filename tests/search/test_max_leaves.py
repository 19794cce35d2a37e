"""The limit on leaves: optimal on small tables, and never exceeded on any."""

import itertools

import numpy as np
import pytest
from four_tasks import each_search, each_task, make, mixed_table, noisy_outcome
from oracles.brute import Trees, regret_loss
from problems import LOSSES, n_leaves, plain_objective, random_task
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from annealtree import AnnealSearch
from annealtree.engine.nodes import SIZE, join, one_leaf
from annealtree.engine.pruning import prune, prunings, tree_cost
from annealtree.engine.ranking import rank_columns
from annealtree.search.anneal.annealer import anneal
from annealtree.search.baselines import multistart
from annealtree.search.exact import refine
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem


def smooth_problem(kind, n_rows, depth, complexity=0.0, max_leaves=None):
    rng = np.random.default_rng(LOSSES.index(kind))
    X = rng.normal(size=(n_rows, 4))
    task, loss = random_task(kind, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2], rng, weighted=True)
    columns = rank_columns(X, np.zeros(4, dtype=bool))
    return make_problem(columns, task, depth, 1, complexity, max_leaves), loss


@pytest.mark.filterwarnings("ignore:Leaf .* prescribes")
@pytest.mark.parametrize("limit", [3, 5])
def test_a_policy_that_must_have_seen_its_treatments_reaches_its_optimum(limit):
    rng = np.random.default_rng(limit)
    X = rng.integers(0, 4, (70, 3)).astype(float)
    rewards = rng.normal(size=(70, 3)) + np.outer(np.sin(2 * X[:, 0]) + X[:, 1] - 1.5, [0, 1, -1])
    received = rng.integers(0, 3, 70)
    model = make("policy", AnnealSearch(), max_depth=3, max_leaves=limit, min_received=3)
    model.fit(X, rewards, treatment=received)
    trees = Trees(X, [False] * 3, regret_loss(rewards, np.ones(70), received, 3), 3, 1, 0.0)
    assert model.loss_ == pytest.approx(trees.limited_optimum(limit))


def every_pruning(nodes, leaf):
    yield leaf
    if len(nodes) > 1:
        right = 1 + nodes[1, SIZE]
        sides = every_pruning(nodes[1:right], leaf), every_pruning(nodes[right:], leaf)
        yield from (join(nodes[0], *pair) for pair in itertools.product(*sides))


@pytest.mark.parametrize("kind", ["gini3", "error", "squared", "deviance", "regret"])
def test_pruning_is_the_best_of_all_prunings(kind):
    problem, loss = smooth_problem(kind, 120, 4)
    with Run() as run:
        tree = multistart.local(problem, run, 0, 1)[0]
    least = {}
    for pruned in every_pruning(tree, one_leaf(problem.columns)):
        size, cost = n_leaves(pruned), plain_objective(problem.columns, pruned, loss, 0)
        least[size] = min(cost, least.get(size, np.inf))
    path = prunings(problem, tree)
    assert len(least) >= 8
    assert [n_leaves(pruned) for pruned in path] == sorted(least)
    for pruned in path:
        cost = plain_objective(problem.columns, pruned, loss, 0)
        assert cost == pytest.approx(least[n_leaves(pruned)])
    assert len(prunings(problem._replace(max_leaves=3), tree)) == 3
    for limit, complexity in itertools.product([1, 2, 5, 7, 100], [0, 0.01, 0.04]):
        limited = problem._replace(max_leaves=limit, penalty=complexity * problem.scale)
        pruned = prune(limited, tree)
        best = min(least[k] + complexity * (k - 1) for k in least if k <= limit)
        assert n_leaves(pruned) <= limit
        assert plain_objective(problem.columns, pruned, loss, complexity) == pytest.approx(best)


@pytest.mark.parametrize(("depth", "limit"), [(5, 2), (5, 3), (3, 6), (5, 8), (8, 21)])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_greedy_is_the_best_first_tree_of_scikit_learn(task, depth, limit):
    rng = np.random.default_rng(limit)
    X, weight = rng.normal(size=(500, 5)).astype(np.float32), rng.uniform(0.5, 2, 500)
    y = noisy_outcome(task, 2 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2], rng)
    kind = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
    theirs = kind(max_depth=depth, max_leaf_nodes=limit, min_samples_leaf=5).fit(X, y, weight)
    ours = make(task, max_depth=depth, max_leaves=limit, min_samples_leaf=5).fit(X, y, weight)
    pairs = set(zip(ours.apply(X), theirs.apply(X), strict=True))
    assert len(pairs) == ours.get_n_leaves() == theirs.get_n_leaves() == limit


@pytest.mark.parametrize(
    "params",
    [
        {"max_leaves": 1},
        {"max_leaves": 2, "min_samples_leaf": 30},
        {"max_leaves": 5, "robustness": 0.3},
        {"max_leaves": 6, "min_samples_leaf": 7, "complexity": 0.001},
        {"max_leaves": 4, "complexity": "auto"},
        {"max_leaves": 7, "time_limit": 0.05},
    ],
    ids=lambda params: "-".join(params),
)
@each_search
@each_task
def test_no_search_exceeds_the_limit(task, search, params):
    rng = np.random.default_rng(params["max_leaves"])
    X, signal = mixed_table(200, rng)
    model = make(task, search, max_depth=4, **params).fit(X, noisy_outcome(task, signal, rng))
    assert model.get_n_leaves() <= params["max_leaves"]
    assert np.unique(model.apply(X), return_counts=True)[1].min() >= model.min_samples_leaf_
    if "time_limit" not in params and params.get("complexity") != "auto":
        assert model.get_n_leaves() >= min(2, params["max_leaves"])


@each_task
def test_samples_of_rows_keep_the_limit_on_any_number_of_threads(task):
    rng = np.random.default_rng(0)
    X, signal = mixed_table(4000, rng)
    y = noisy_outcome(task, signal, rng)
    one, two = (
        make(task, AnnealSearch(effort=0.03), max_depth=5, max_leaves=7, n_jobs=n).fit(X, y)
        for n in (1, 2)
    )
    assert one.export_text() == two.export_text()
    assert one.get_n_leaves() == 7
    assert one.loss_ <= make(task, max_depth=5, max_leaves=7).fit(X, y).loss_ + 1e-12


@each_search
def test_a_limit_that_the_depth_implies_changes_nothing(search):
    rng = np.random.default_rng(0)
    X, signal = mixed_table(200, rng)
    y = noisy_outcome("regression", signal, rng)
    models = [make("regression", search, max_depth=3, max_leaves=n) for n in (None, 8, 10**6)]
    assert len({model.fit(X, y).export_text() for model in models}) == 1


@pytest.mark.parametrize("kind", ["gini", "squared", "deviance"])
def test_a_start_past_the_limit_is_cut_down_and_never_made_worse(kind):
    problem, _ = smooth_problem(kind, 3000, 5)
    limited = problem._replace(max_leaves=6)
    with Run() as run:
        large = anneal(problem._replace(max_leaves=14), run, 0, 0.05)[0]
        polished = anneal(limited, run, 1, 1e-4, starts=[large])
    assert n_leaves(large) == 14
    assert max(map(n_leaves, polished)) <= 6
    assert tree_cost(limited, polished[0]) <= tree_cost(limited, prune(limited, large)) + 1e-6


def test_published_searches_rank_their_trees_after_pruning():
    problem, _ = smooth_problem("squared", 200, 4, max_leaves=4)
    with Run() as run:
        trees = multistart.local(problem, run, 0, 12)
    costs = np.array([tree_cost(problem, tree) for tree in trees])
    assert max(map(n_leaves, trees)) == 4
    assert costs[0] < costs[-1]
    assert (np.diff(costs) > -1e-6).all()


def test_subtrees_are_not_solved_apart_when_they_compete_for_leaves():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    task, _ = random_task("error", X[:, 0], rng, weighted=False)
    columns = rank_columns(X, np.zeros(3, dtype=bool))
    pays = [refine.pays(make_problem(columns, task, 3, 1, 0, n), 10) for n in (None, 8, 7)]
    assert pays == [True, True, False]


@pytest.mark.parametrize("limit", [0, -1, 2.5, True, "8"])
@each_task
def test_a_bad_limit_is_refused_by_name(task, limit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 2))
    with pytest.raises(ValueError, match="max_leaves"):
        make(task, max_leaves=limit).fit(X, noisy_outcome(task, X[:, 0], rng))
