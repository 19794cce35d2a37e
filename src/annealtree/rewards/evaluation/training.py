"""Grow the trees that an evaluation scores, keeping the rows that will score them unseen."""

from copy import copy
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from annealtree.core.cautions import muted, warn
from annealtree.core.checks import check_number
from annealtree.core.folds import deal_folds
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.policy import (
    OptimalPolicyTree,
    RewardTree,
    ThinSupportWarning,
    warn_of_thin_leaves,
)
from annealtree.learners.fitting import fit_with
from annealtree.rewards.estimation.crossfit import Observed, Predictions
from annealtree.rewards.estimation.estimator import RewardEstimator, reward_frame
from annealtree.tables.treatments import positions


def check_arguments(
    name: str, model: Any, kind: type, rewards: Any, refit: bool, test_size: float | None
) -> Any:
    """Check what both evaluations take. Return the tree itself, if `model` searches over one."""
    tree = getattr(model, "estimator", model)
    if not isinstance(tree, kind):
        raise TypeError(f"{name} must be an {kind.__name__}, not {type(model).__name__}.")
    if not (tree is model or model.refit):
        raise ValueError("A grid search with refit=False keeps no tree. Give it refit=True.")
    if rewards is not None and not isinstance(rewards, RewardEstimator):
        raise TypeError(
            f"rewards must be a RewardEstimator, not {type(rewards).__name__}: they are estimated "
            "afresh, so that held-out rows stay unseen."
        )
    if test_size is not None or kind is not OptimalPolicyTree:
        check_number("test_size", test_size, 0.01, 0.99)
    if refit:
        return tree
    check_is_fitted(model)
    return getattr(model, "best_estimator_", model)


def warn_of_training_rows(tree: RewardTree, table: Any) -> None:
    """Warn if a fitted tree is about to be judged on the very rows that it was fitted on."""
    if table.shape[1] < len(tree.schema_) or (
        tree.schema_.named
        and isinstance(table, pd.DataFrame)
        and not set(tree.schema_.names) <= set(map(str, table.columns))
    ):
        return  # a tree needs only the columns that it tests, but its training table had all
    if tree._is_training_table(tree.schema_.encode(table, type(tree).__name__)):
        warn(
            "X is the table that this tree was fitted on, where even a placebo gains. Give new "
            "rows, or give an unfitted tree and leave refit=True, to judge the whole procedure.",
        )


def seeded(model: Any, rng: np.random.RandomState) -> Any:
    """Return an unfitted copy, with a seed if it had none."""
    model, seed = clone(model), int(rng.randint(2**31 - 1))
    owner = getattr(model, "estimator", model)
    if owner.random_state is None:
        owner.random_state = seed
    return model


def take(table: Any, rows: np.ndarray) -> Any:
    """Return some rows of a DataFrame or an array."""
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else table[rows]


def _column_order(policy: Any, labels: tuple[Any, ...]) -> np.ndarray:
    """Keep a fitted tree's order of treatments, which its costs or budget may be listed in."""
    own = getattr(getattr(policy, "best_estimator_", policy), "treatments_", None)
    if own is not None and sorted(places := positions(own, labels)) == list(range(len(labels))):
        return places
    return np.arange(len(labels))


def _fit_arguments(data: Observed) -> dict[str, Any]:
    labels = pd.Index(list(data.treatments.labels)).to_numpy()
    weight = data.weight if (data.weight != 1).any() else None
    return {"weight": weight, "groups": data.group, "treatment": labels[data.assignment.column]}


def grow(
    model: Any, table: Any, data: Observed, rewards: pd.DataFrame, rng: np.random.RandomState
) -> Any:
    """Fit a copy of a tree, or of a search over one, to these rows."""
    frame = rewards.iloc[:, _column_order(model, data.treatments.labels)]
    with muted(category=ThinSupportWarning):
        fitted = fit_with(seeded(model, rng), table, frame, **_fit_arguments(data))
    return getattr(fitted, "best_estimator_", fitted)


def refitted(tree: Any, table: Any, data: Observed, rewards: np.ndarray) -> Any:
    """Return a tree with the same splits, whose leaves are the plain estimates of these rows."""
    given, plain = _fit_arguments(data), copy(tree).set_params(shrinkage=0)
    return plain.refit(table, reward_frame(rewards, data), given.pop("weight"), **given)


def grow_by_fold(
    policy: Any, estimator: RewardEstimator, table: Any, data: Observed, rng: np.random.RandomState
) -> tuple[list[OptimalPolicyTree], np.ndarray, Predictions]:
    """Return each fold's tree, each row's fold, and the inner models' held-out predictions.

    The models fitted without folds j and k give j's training rewards when k is held out, and the
    reverse. Those that never saw k, averaged, score k. So five folds need 10 fits, not 30.
    """
    assert data.group is not None
    n_folds = estimator.n_folds
    check_number("To evaluate a policy, the rewards' n_folds", n_folds, 3, 20, whole=True)
    inner_rng = np.random.RandomState(resolve_seed(estimator.random_state))
    folds = deal_folds(data.assignment.column, data.group, n_folds, inner_rng.permutation)
    held = [np.flatnonzero(folds == k) for k in range(n_folds)]
    pairs = list(combinations(range(n_folds), 2))
    fits = estimator._fit_without(data, [(held[j], held[k]) for j, k in pairs], inner_rng)
    of_fold_without = {}
    for (j, k), (_, parts) in zip(pairs, fits, strict=True):
        of_fold_without[j, k], of_fold_without[k, j] = parts
    trees, scoring = [], []
    for k in range(n_folds):
        others = [j for j in range(n_folds) if j != k]
        rows = np.flatnonzero(folds != k)
        unseen = Predictions.join(
            [of_fold_without[j, k] for j in others], [held[j] for j in others]
        )
        rewards = reward_frame(estimator._rewards(data, rows, unseen), data)
        trees.append(grow(policy, take(table, rows), data.take(rows), rewards, rng))
        scoring.append(Predictions.mean([of_fold_without[k, j] for j in others]))
    thin = [leaves for tree in trees if (leaves := tree._thin_leaves())]
    if thin:
        warn_of_thin_leaves(
            f"In {len(thin)} of {n_folds} folds' trees, a leaf is like this: {thin[0][0]}"
        )
    return trees, folds, Predictions.join(scoring, held)


def grow_on_part(
    policy: Any,
    estimator: RewardEstimator,
    table: Any,
    data: Observed,
    test_size: float,
    rng: np.random.RandomState,
) -> tuple[Any, np.ndarray]:
    """Return one tree, and the rows that were kept from it and from its rewards."""
    assert data.group is not None
    n_groups = data.group.max() + 1
    # With a fold for each group, dealing ranks the groups by treatment. Even steps through that
    # ranking then take the same share of every treatment.
    rank = deal_folds(data.assignment.column, data.group, n_groups, rng.permutation)
    held = np.floor((rank + 1) * test_size) > np.floor(rank * test_size)
    n_held = len(np.unique(data.group[held & (data.weight > 0)]))
    if n_held < 2 or n_groups - n_held < estimator.n_folds:
        raise ValueError(
            f"test_size={test_size} holds out {n_held} of {n_groups} rows or groups. It must hold "
            f"out 2 or more, and leave n_folds={estimator.n_folds}."
        )
    rows = np.flatnonzero(~held)
    part = data.take(rows)
    rewards = estimator._reward_frame(part, estimator._cross_fit(part)[1])
    return grow(policy, take(table, rows), part, rewards, rng), np.flatnonzero(held)
