"""Small random problems for each nonadditive objective, for the tests and the benchmark."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import naive_nonadditive

from annealtree.search.find import find_tree
from annealtree.search.nonadditive.criteria import Budget, classification_objective
from annealtree.search.request import Request
from annealtree.tasks.classification import class_task
from annealtree.tasks.policy import policy_task

KINDS = ["f1", "auc", "partial_auc", "callable", "budget"]


class Case:
    """A random problem with ties, missing values, a category, weights, a leaf size or XOR."""

    def __init__(self, kind, seed, max_leaves=None):
        self.max_leaves = max_leaves
        rng = np.random.default_rng(seed)
        n, self.depth = int(rng.integers(8, 25)), 3 if seed % 4 == 0 else 2
        X = rng.integers(0, 2 if self.depth == 3 else [2, 2, 4], (n, 3)).astype(float)
        self.categorical = np.array([False, False, seed % 3 == 0])
        label = X[:, 0] != X[:, 1] if seed % 2 else X[:, 2] > 0
        label = (label ^ (rng.random(n) < 0.3)).astype(int)
        label[:2] = 0, 1
        if seed % 5 in (1, 2) and self.depth == 2:
            X[rng.random(n) < 0.2, 2] = np.nan
        weight = [np.ones(n), rng.integers(1, 4, n) * 1.0, rng.random(n) + 0.1][rng.integers(3)]
        self.X, self.weight = X, weight
        self.min_leaf = int(rng.choice([1, 1, 2, 4]))
        self.complexity = float(rng.choice([0, 0.005, 0.03]))
        if kind == "budget":
            self._set_policy(rng, label)
            return
        self.stats = np.eye(2)[label] * weight[:, None]
        self.task = class_task(label, 2, weight, "error")
        (negatives, positives), max_fpr = self.stats.sum(axis=0), float(rng.choice([0.1, 0.35]))
        function = [
            lambda fp, fn: np.maximum(fp / negatives, fn / positives),
            lambda fp, fn: 1 - (positives - fn) / (positives - fn + fp + 0.5),  # like precision
            lambda fp, fn: (fp**2 + 2 * fn**2) / n - 3,
        ][rng.integers(3)]
        self.loss = {
            "f1": naive_nonadditive.count_loss(
                lambda fp, fn: (fp + fn) / (2 * positives + fp - fn)
            ),
            "auc": naive_nonadditive.area_loss(1.0),
            "partial_auc": naive_nonadditive.area_loss(max_fpr),
            "callable": naive_nonadditive.count_loss(function),
        }[kind]
        criterion = function if kind == "callable" else kind
        self.objective = classification_objective(criterion, max_fpr, weight.mean())

    def _set_policy(self, rng, label):
        n, k = len(label), 2 if self.depth == 3 else int(rng.integers(2, 4))
        rewards = rng.integers(-2, 3, (n, k)) + np.outer(label, np.arange(k)) * 2.0
        rewards[0, 0] = -5
        received, min_count = rng.integers(0, k, n), int(rng.choice([0, 0, 1, 2]))
        received[:2] = 0
        self.shares = [1.0, *rng.choice([0, 0.25, 0.3, 0.5], k - 1)]
        regret = (rewards.max(axis=1, keepdims=True) - rewards) * self.weight[:, None]
        self.stats = np.column_stack([regret, np.eye(k)[received], self.weight])
        self.loss = naive_nonadditive.budget_loss(self.shares, min_count, regret[:, 0].sum())
        self.task = policy_task(rewards, self.weight, received, min_count)
        self.objective = Budget(dict(list(enumerate(self.shares))[1:]))

    def optimum(self):
        problem = (self.X, self.categorical, self.depth, self.min_leaf, self.complexity)
        return naive_nonadditive.least_objective(*problem, self.stats, self.loss, self.max_leaves)

    def solve(self, search, **changes):
        """Return what the search found, and its objective as recomputed from its leaves."""
        request = Request(search, self.depth, self.min_leaf, self.complexity)
        request = replace(request, objective=self.objective, max_leaves=self.max_leaves, **changes)
        found = find_tree(self.X, self.categorical, self.task, request)
        leaf, tree = found.tree.apply(self.X), found.tree
        table = np.array([self.stats[leaf == node].sum(axis=0) for node in tree.leaves])
        assert found.loss == pytest.approx(self.loss(table), abs=1e-9)
        assert np.bincount(leaf)[tree.leaves].min() >= self.min_leaf
        assert tree.depth.max() <= self.depth
        assert self.max_leaves is None or len(tree.leaves) <= self.max_leaves
        if isinstance(self.objective, Budget):
            used = np.bincount(found.labels[leaf], self.weight, len(self.shares))
            assert (used / self.weight.sum() <= np.add(self.shares, 1e-9)).all()
        return found, found.loss + self.complexity * len(tree.splits)


def limited_cases(kind, seeds):
    """Yield problems under `max_leaves`, most of them of depth 3."""
    for seed in seeds:
        case = Case(kind, 4 * seed + (seed % 3 == 0), max_leaves=[3, 4, 5, 3, 2, 3, 1][seed % 7])
        case.min_leaf, case.complexity = 1, case.complexity / 5  # so that the limit often binds
        yield case
