"""How often tuning keeps what was planted and nothing else, over many simulated tables."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from planted import TASKS, outcome

from annealtree import (
    AnnealSearch,
    OptimalPolicyTree,
    OptimalSurvivalTree,
    OptimalTreeClassifier,
    OptimalTreeRegressor,
)

QUICK = {"search": AnnealSearch(effort=0.02), "n_jobs": 1, "random_state": 0}


@pytest.mark.parametrize("task", TASKS)
def test_noise_mostly_gives_one_leaf(task):
    sizes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(150, 4)), outcome(task, rng.random(150) < 0.5, rng)
        sizes.append(TASKS[task](search=AnnealSearch(0.02), random_state=0).fit(X, y).n_splits_)
    assert sizes.count(0) >= 7


def test_a_greedy_survival_tree_gives_way_to_a_smaller_one():
    sizes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 6, (600, 4))
        y = outcome("survival", np.where(X[:, 1] < 3, X[:, 3] < 4, X[:, 0] >= 4), rng)
        model = OptimalSurvivalTree(max_depth=3, search=AnnealSearch(0.05), random_state=0)
        sizes.append(model.fit(X, y).n_splits_)
    assert sizes.count(3) >= 8  # greedy growth starts at the wrong root, and needs five splits


@pytest.mark.parametrize("teacher", ["auto", None])
@pytest.mark.parametrize("seed", range(3))
def test_many_levels_are_used_only_where_they_matter(teacher, seed):
    rng = np.random.default_rng(seed)
    x, (noise, site) = rng.normal(size=2000), rng.integers(0, 50, (2, 2000))
    X = pd.DataFrame({"x": x, "noise": pd.Categorical(noise), "site": pd.Categorical(site)})
    y = x / 2 + 0.6 * (site % 2) + rng.normal(size=2000)
    model = make("regression", AnnealSearch(0.2), complexity="auto", min_samples_leaf="auto")
    used = model.set_params(teacher=teacher).fit(X, y).feature_importances_ > 0
    assert used.tolist() == [True, False, True]


@pytest.mark.parametrize("kind", ["f1", "auc", "budget"])
def test_tuning_mostly_keeps_the_planted_split_alone(kind):
    found = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.random((300, 3))
        y = (X[:, 2] > 0.7) ^ (rng.random(300) < 0.05)
        if kind == "budget":
            tree = OptimalPolicyTree(2, budget={1: 0.4}, **QUICK)
            y = np.column_stack([0 * y, 2 * y - 1])
        else:
            tree = OptimalTreeClassifier(2, criterion=kind, **QUICK)
        found.append(tree.fit(X, y).tree_.feature.tolist())
    assert found.count([2, -1, -1]) >= 3


def test_tuning_mostly_returns_one_leaf_on_noise():
    rng = np.random.default_rng(0)
    tree = OptimalTreeClassifier(2, criterion="auc", **QUICK)
    sizes = [tree.fit(rng.random((150, 3)), rng.random(150) < 0.4).n_splits_ for _ in range(6)]
    assert sizes.count(0) >= 4


def test_a_sharp_rule_is_found_about_as_well_with_the_teacher_as_without():
    errors = np.zeros(2)
    for seed in range(50):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(5500, 10))
        truth = 3.0 * ((X[:, 0] > 1) & (X[:, 1] > 0.7))
        y = truth[:500] + rng.normal(size=500)
        for place, teacher in enumerate(["auto", None]):
            model = OptimalTreeRegressor(teacher=teacher, random_state=seed).fit(X[:500], y)
            errors[place] += np.mean((model.predict(X[500:]) - truth[500:]) ** 2)
    assert errors[0] < 1.25 * errors[1]
