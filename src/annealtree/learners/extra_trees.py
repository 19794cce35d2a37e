"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), read at several smoothings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.tree import ExtraTreeRegressor


def _shrunk_values(tree: Any, strengths: np.ndarray) -> np.ndarray:
    """Return each node's value under hierarchical shrinkage (Agarwal and others, 2022).

    The shape is (n_nodes, n_strengths, n_outputs).
    """
    value, left, right = tree.value[:, None, :, 0], tree.children_left, tree.children_right
    damping = 1 / (1 + strengths[:, None] / tree.weighted_n_node_samples[:, None, None])
    shrunk = np.repeat(value, len(strengths), axis=1)
    level = np.zeros(1, dtype=np.int64)
    while len(parents := level[left[level] >= 0]):
        level = np.concatenate([left[parents], right[parents]])
        parents = np.concatenate([parents, parents])
        shrunk[level] = shrunk[parents] + (value[level] - value[parents]) * damping[parents]
    return shrunk


def extra_trees(
    X: np.ndarray,
    training: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    strengths: tuple[float, ...],
    n_trees: int,
    seed: int,
    stopped: Callable[[], bool],
    **options: Any,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Grow trees on the `training` rows of a float32 matrix, one by one until `stopped`.

    Return the predictions for all rows at each strength of shrinkage, which is in rows, and the
    importance of each column. `options` go to scikit-learn's tree.
    """
    rows, weight = np.asfortranarray(X[training]), weight / weight.mean()
    labels = np.ascontiguousarray(labels)
    total, importances = np.zeros((len(X), len(strengths), labels.shape[1])), np.zeros(X.shape[1])
    model = ExtraTreeRegressor(random_state=np.random.RandomState(seed), **options)
    for _ in range(n_trees):
        if stopped():
            break
        tree = model.fit(rows, labels, weight, check_input=False).tree_
        total += _shrunk_values(tree, np.array(strengths)).take(tree.apply(X), axis=0)
        importances += tree.compute_feature_importances(normalize=False)
    return list(np.moveaxis(total / n_trees, 1, 0)), importances
