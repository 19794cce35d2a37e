"""Grow the trees that an evaluation scores, keeping the rows that will score them unseen."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from annealtree.core.cautions import muted
from annealtree.core.checks import check_number
from annealtree.core.folds import deal_folds
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.policy import OptimalPolicyTree, ThinSupportWarning, warn_of_thin_leaves
from annealtree.learners.fitting import fit_with
from annealtree.rewards.estimation.crossfit import Observed, Predictions
from annealtree.rewards.estimation.estimator import RewardEstimator
from annealtree.tables.treatments import OUTCOME_MARK, positions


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


def _grow(
    policy: Any, table: Any, data: Observed, rewards: np.ndarray, rng: np.random.RandomState
) -> OptimalPolicyTree:
    """Fit a copy of the policy, or of a search over it, to these rows."""
    labels = pd.Index(list(data.treatments.labels))
    frame = pd.DataFrame(rewards, columns=labels)
    frame = frame.iloc[:, _column_order(policy, data.treatments.labels)]
    frame.attrs[OUTCOME_MARK] = data.outcome.name
    with muted(category=ThinSupportWarning):
        fitted = fit_with(
            seeded(policy, rng),
            table,
            frame,
            data.weight if (data.weight != 1).any() else None,
            data.group,
            treatment=labels.to_numpy()[data.assignment.column],
        )
    return getattr(fitted, "best_estimator_", fitted)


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
        rewards = estimator._rewards(data, rows, unseen)
        trees.append(_grow(policy, take(table, rows), data.take(rows), rewards, rng))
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
) -> tuple[OptimalPolicyTree, np.ndarray]:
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
    rewards = estimator._rewards(part, np.arange(len(rows)), estimator._cross_fit(part)[1])
    return _grow(policy, take(table, rows), part, rewards, rng), np.flatnonzero(held)
