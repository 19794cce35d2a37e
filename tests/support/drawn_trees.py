"""Random trees over a messy table, built without a search, for the tests of the exports."""

from dataclasses import replace

import numpy as np
import pandas as pd

from annealtree.core.tree import Tree
from annealtree.explain.view import TreeView
from annealtree.tables.column import Column
from annealtree.tables.schema import Schema
from annealtree.tasks.classification import summarise_classes
from annealtree.tasks.effect import summarise_effects
from annealtree.tasks.policy import summarise_policy
from annealtree.tasks.regression import summarise_regression
from annealtree.tasks.survival import summarise_survival

TASKS = ("classification", "regression", "survival", "policy")


def messy_table(rng, n=600):
    table = pd.DataFrame(
        {
            "age": rng.integers(20, 90, n).astype(float),
            "dose": rng.random(n) * 1e-5,
            "site": rng.choice(list("abcdef"), n),
            "town": rng.choice([f"town{k}" for k in range(60)], n),
            "grade": pd.Categorical(
                rng.choice(["low", "mid", "high", "top"], n), ["low", "mid", "high", "top"], True
            ),
            "smoker": rng.random(n) < 0.5,
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        }
    )
    for name in ("age", "site", "grade"):
        table[name] = table[name].mask(rng.random(n) < 0.15)
    return table


def _random_split(schema, X, rng):
    """Return (feature, threshold, levels, missing_left, saw_missing)."""
    feature = rng.integers(len(schema))
    values = X[:, feature]
    present = np.unique(values[~np.isnan(values)])
    saw_missing, category = np.isnan(values).any(), schema.categorical[feature]
    present = present[present >= 0] if category else present  # no split names a rare level
    if len(present) < 2 or (saw_missing and rng.random() < 0.2):
        return feature, np.nan if category else np.inf, (), category, saw_missing
    missing_left = rng.random() < 0.5
    if category:
        levels = rng.choice(present, rng.integers(1, len(present)), replace=False)
        return feature, np.nan, tuple(sorted(map(int, levels))), missing_left, saw_missing
    k = rng.integers(len(present) - 1)
    threshold = schema.pick_threshold(feature, present[k], present[k + 1])
    return feature, threshold, (), missing_left, saw_missing


def _tree(splits, right):
    feature, threshold, levels, missing_left, saw_missing = zip(*splits, strict=True)
    flags = np.array(missing_left), np.array(saw_missing)
    return Tree(np.array(feature), np.array(right), np.array(threshold), levels, *flags)


def random_tree(schema, X, n_leaves, rng, shape=None):
    """Return a tree of any shape, or one that is "balanced" or a "chain"."""
    splits, right = [], []

    def grow(rows, n_leaves):
        node = len(splits)
        splits.append((-1, np.nan, (), False, False))
        right.append(-1)
        if n_leaves == 1:
            return
        while True:
            split = _random_split(schema, X[rows], rng)
            left = _tree([split], [2]).goes_left(0, X[rows, split[0]])
            share = {None: left.mean(), "balanced": 0.5, "chain": 1 / n_leaves}[shape]
            if left.any() and not left.all() and abs(left.mean() - share) < 0.2:
                break
        splits[node] = split
        n_left = int(np.clip(round(n_leaves * share), 1, n_leaves - 1))
        grow(rows[left], n_left)
        right[node] = len(splits)
        grow(rows[~left], n_leaves - n_left)

    grow(np.arange(len(X)), n_leaves)
    return _tree(splits, right)


def random_view(
    task,
    n_leaves,
    seed=0,
    table=None,
    labels=("no", "yes"),
    unit=1.0,
    offset=0.0,
    pairs=(),
    shape=None,
):
    rng = np.random.default_rng(seed)
    table = messy_table(rng) if table is None else table
    schema = Schema.infer_and_encode(table)[0]
    X = schema.encode(table)
    formulas = [pair.combine(X[:, pair.first], X[:, pair.second]) for pair in pairs]
    widened = Schema((*schema, *(Column(f"pair {k}") for k in range(len(pairs)))))
    tree = random_tree(widened, np.column_stack([X, *formulas]), n_leaves, rng, shape)
    tree = replace(tree, pairs=pairs)
    leaf, weight, k = tree.apply(X), np.ones(len(X)), len(labels)
    effect = rng.normal(size=(tree.n_nodes, k))[leaf] + rng.normal(size=(len(X), k))
    if task == "classification":
        summary = summarise_classes(tree, leaf, effect.argmax(axis=1), k, weight)
        return TreeView(schema, tree, summary, summary.shares.argmax(axis=1), labels)
    if task == "policy":
        received = rng.integers(k, size=len(X))
        summary = summarise_policy(tree, leaf, offset + unit * effect, weight, received)
        return TreeView(schema, tree, summary, summary.mean.argmax(axis=1), labels)
    if task == "effect":
        summary = summarise_effects(tree, leaf, effect[:, 0], weight, rng.integers(2, size=len(X)))
        return TreeView(schema, tree, summary, summary.mean, arms=labels[:2])
    if task == "regression":
        summary = summarise_regression(tree, leaf, offset + unit * effect[:, 0], weight)
        return TreeView(schema, tree, summary, summary.mean)
    time, event = unit * np.exp(effect[:, 0] / 2), rng.random(len(X)) < 0.7
    summary = summarise_survival(tree, leaf, time, event, weight)
    return TreeView(schema, tree, summary, summary.events / summary.rows / 0.7)
