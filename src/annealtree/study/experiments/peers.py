"""The thesis's greedy baselines: scikit-learn's CART and scikit-survival's tree."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


def fit_peer(
    task: str,
    X: np.ndarray,
    y: np.ndarray,
    *,
    max_depth: int,
    min_leaf: int,
    holdout: float | None,
    seed: int,
    maximize: bool = True,
    max_leaves: int | None = None,
) -> Any:
    """Fit a task's baseline. For a policy it is a regression tree on all the rewards at once.

    Regression and policy trees are pruned by their score on the last `holdout` share of the rows.
    The others are not: the thesis's scores for them never charge for a split, so pruning would
    only handicap them.
    """
    limits = {
        "max_depth": max(max_depth, 1),
        "min_samples_leaf": min_leaf,
        "max_leaf_nodes": max_leaves,
        "random_state": seed,
    }
    if task == "survival":
        from sksurv.tree import SurvivalTree

        return SurvivalTree(**limits, min_samples_split=2, low_memory=True).fit(X, y)
    if task == "classification":
        return DecisionTreeClassifier(**limits).fit(X, y)
    cart = partial(DecisionTreeRegressor, **limits)
    if holdout is None:
        return cart().fit(X, y)
    n_fit = len(X) - max(round(holdout * len(X)), 1)
    alphas = np.unique(cart().cost_complexity_pruning_path(X[:n_fit], y[:n_fit]).ccp_alphas)
    # One candidate inside each interval. The last interval has no end, so it is capped.
    candidates = np.maximum(alphas + np.append(alphas[1:], 2 * alphas[-1]), 0) / 2
    trial = cart().fit(X[:n_fit], y[:n_fit])
    leaf, truth = trial.apply(X[n_fit:]), y[n_fit:]
    losses = []
    for alpha in candidates:
        value = trial.tree_.value[pruned_nodes(trial.tree_, alpha)[leaf]]
        if task == "regression":
            losses.append(np.mean((value[:, 0, 0] - truth) ** 2))
        else:
            sign = 1 if maximize else -1
            chosen = np.argmax(sign * value[:, :, 0], axis=1)
            losses.append(-sign * np.mean(truth[np.arange(len(truth)), chosen]))
    simplest_best = len(losses) - 1 - int(np.argmin(losses[::-1]))
    return cart(ccp_alpha=candidates[simplest_best]).fit(X, y)


def pruned_nodes(tree: Any, alpha: float) -> np.ndarray:
    """Map each node of a scikit-learn `tree_` to the node that holds its rows after pruning.

    Pruning at `alpha` this way avoids a refit for every candidate.
    """
    left, right = tree.children_left, tree.children_right
    splits = np.flatnonzero(left >= 0)
    cost = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    cut = np.zeros(tree.node_count, dtype=bool)
    for node in splits[::-1]:
        as_split = cost[left[node]] + cost[right[node]] + alpha
        cut[node], cost[node] = cost[node] <= as_split, min(cost[node], as_split)
    stands_for = np.arange(tree.node_count)
    for node in splits:
        if cut[node]:
            stands_for[[left[node], right[node]]] = stands_for[node]
            cut[[left[node], right[node]]] = True
    return stands_for
