"""Does a policy help? Score it on rows that neither the tree nor its rewards have seen."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from annealtree.core.cautions import warn
from annealtree.core.checks import check_number
from annealtree.core.intervals import mean_with_interval
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.policy import OptimalPolicyTree
from annealtree.explain.words import cell
from annealtree.rewards.estimation.checks import short_follow_up, warn_if_mostly_floored
from annealtree.rewards.estimation.diagnostics import diagnostics_table
from annealtree.rewards.estimation.estimator import RewardEstimator
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE, lacks_overlap
from annealtree.rewards.evaluation.calibration import calibrate_chances, calibrate_outcomes
from annealtree.rewards.evaluation.leaves import describe_leaves
from annealtree.rewards.evaluation.result import PolicyEvaluation
from annealtree.rewards.evaluation.scores import HEADLINES, Scores
from annealtree.rewards.evaluation.sensitivity import tipping_points
from annealtree.rewards.evaluation.training import grow_by_fold, grow_on_part, seeded, take
from annealtree.rewards.evaluation.verdict import disagreements
from annealtree.tables.cases import refuse_counts
from annealtree.tables.outcomes import check_length, warn_if_reordered
from annealtree.tables.schema import Schema, as_pandas, as_table


def evaluate_policy(
    policy: Any,
    X: Any,
    treatment: Any,
    outcome: Any,
    *,
    rewards: RewardEstimator | None = None,
    refit: bool = True,
    test_size: float | None = None,
    confounders: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    counts: None = None,
    random_state: Any = None,
) -> PolicyEvaluation:
    """Estimate what a policy tree gains on rows that it has not seen.

    For each fold, rewards and a tree are learnt from the other folds alone, and the fold's rows
    score that tree's prescriptions. The interval is for the mean true gain of the folds' trees.

    Parameters
    ----------
    policy : OptimalPolicyTree, or a GridSearchCV of one
        Its `maximize` and `costs` apply to the evaluation too.
    X, treatment, outcome
        As for `RewardEstimator.fit`.
    rewards : RewardEstimator, optional
        How to estimate rewards; its `n_folds` (3 or more) sets the folds. With `method="direct"`
        the trees learn from direct rewards but are scored by doubly robust ones, since a model's
        own predictions cannot test it. Outside a trial, the default forests' predictions are
        recalibrated before they score.
    refit : bool, default=True
        If False, `policy` is already fitted and the rows must be new to it. It is scored as it
        is, leaf by leaf too, against the single treatment that was best in its training.
    test_size : float, optional
        Hold out this share of the rows, or of the groups, and grow one tree on the rest. That
        tree, `policies[0]`, is scored leaf by leaf, and the intervals are for it alone.
    confounders : DataFrame or array, optional
        More columns for the inner models, which the policy may not use.
    groups : array-like of shape (n_rows,), optional
        Rows of one group share a fold, and count as one for the intervals. The tree's own
        tuning, a grid search and the inner models keep them whole too.
    sample_weight : array-like of shape (n_rows,), optional
    counts : None
        Not supported, since each case gets its own rewards. Repeat the rows instead.
    random_state : int, RandomState or Generator, optional
        Seeds the rewards and the trees, where they have no seed of their own.

    Returns
    -------
    PolicyEvaluation
    """
    refuse_counts(counts, "evaluate_policy")
    template = getattr(policy, "estimator", policy)
    if not isinstance(template, OptimalPolicyTree):
        raise TypeError(f"policy must be an OptimalPolicyTree, not {type(policy).__name__}.")
    if not getattr(policy, "refit", True):
        raise ValueError("A grid search with refit=False keeps no tree. Give it refit=True.")
    if rewards is not None and not isinstance(rewards, RewardEstimator):
        raise TypeError(
            f"rewards must be a RewardEstimator, not {type(rewards).__name__}: they are estimated "
            "afresh, so that held-out rows stay unseen."
        )
    if test_size is not None:
        check_number("test_size", test_size, 0.01, 0.99)
        if not refit:
            raise ValueError("test_size grows a new tree, but refit=False keeps yours. Give one.")
    rng = np.random.RandomState(resolve_seed(random_state))
    estimator = seeded(RewardEstimator() if rewards is None else rewards, rng)
    table = as_table(X)
    warn_if_reordered(X, confounders=confounders)
    if not refit:
        check_is_fitted(policy)
        trees = [getattr(policy, "best_estimator_", policy)]
        _warn_of_training_rows(trees[0], table)
    design, data, giveaway = estimator._observe(
        _with_confounders(table, confounders), treatment, outcome, groups, sample_weight
    )
    held = np.arange(len(table))
    if refit:
        table = _with_declared_categories(table, design.schema)
    if refit and test_size is None:
        trees, folds, predictions = grow_by_fold(policy, estimator, table, data, rng)
        tree_of_row = folds
    else:
        if test_size is not None:
            tree, held = grow_on_part(policy, estimator, table, data, test_size, rng)
            trees = [tree]
        # The models that score the held-out rows may learn from the tree's rows too.
        folds, predictions, _ = estimator._cross_fit(data)
        tree_of_row = np.zeros(len(held), dtype=np.int64)
    if estimator.propensity is None:  # a trial's rewards are unbiased as they are
        if estimator.outcome_model is None and estimator.method != "weighted":
            predictions = calibrate_outcomes(data, predictions, folds)
        if estimator.propensity_model is None and estimator.doses is None:
            predictions = calibrate_chances(data, predictions, folds)
    floor = estimator._floor
    warn_if_mostly_floored(data, predictions, floor)
    lacking = lacks_overlap(data, predictions.propensity, floor, estimator.propensity is not None)
    table, data, predictions = take(table, held), data.take(held), predictions.take(held)
    scores = Scores(trees, tree_of_row, table, data, predictions, lacking[held], floor)
    notes = giveaway, short_follow_up(data, predictions), *disagreements(trees, policy)
    return _gather(scores, table, estimator, folds[held], held, tuple(filter(None, notes)))


def _with_confounders(table: Any, confounders: Any) -> Any:
    if confounders is None:
        return table
    confounders = as_pandas(confounders)
    more = as_table(pd.DataFrame(confounders) if np.ndim(confounders) == 1 else confounders)
    check_length("confounders", len(more), len(table))
    left, right = (pd.DataFrame(part).reset_index(drop=True) for part in (table, more))
    names = [f"{name} (confounder)" for name in right.columns]
    joined = pd.concat([left, right.set_axis(names, axis=1)], axis=1)
    return joined.set_axis(table.index) if isinstance(table, pd.DataFrame) else joined


def _with_declared_categories(table: Any, schema: Schema) -> Any:
    """Declare the categorical columns, since in one fold their values might all be numbers."""
    if not isinstance(table, pd.DataFrame):
        return table
    names = table.columns[schema.categorical[: table.shape[1]]]
    return table.astype(dict.fromkeys(names, "category"))


def _warn_of_training_rows(tree: OptimalPolicyTree, table: Any) -> None:
    if table.shape[1] < len(tree.schema_) or (
        tree.schema_.named
        and isinstance(table, pd.DataFrame)
        and not set(tree.schema_.names) <= set(map(str, table.columns))
    ):
        return  # a tree needs only the columns that it tests, but its training table had all
    encoded = tree.schema_.encode(table, type(tree).__name__)
    if tree._is_training_table(encoded):
        warn(
            "X is the table that this tree was fitted on, where even a placebo gains. Give new "
            "rows, or leave refit=True to cross-fit the whole procedure.",
        )


def _gather(
    scores: Scores,
    table: Any,
    estimator: RewardEstimator,
    folds: np.ndarray,
    held: np.ndarray,
    notes: tuple[str, ...],
) -> PolicyEvaluation:
    data, weight = scores.data, scores.data.weight
    labels = pd.Index(list(data.treatments.labels))
    estimates, unsupported = scores.estimates(weight), scores.unsupported(weight)
    headlines: dict[str, Any] = {}
    for name, key in HEADLINES.items():
        if key in estimates:
            headlines |= {name: estimates[key][0], f"{name}_interval": estimates[key][1:]}
    treatments = pd.DataFrame(
        [mean_with_interval(column, weight, scores.group) for column in scores.rewards.T],
        labels.map(cell).rename("treatment"),
        ["value", "low", "high"],
    )
    for name, column in ("prescribed", scores.chosen), ("received", data.assignment.column):
        treatments[name] = np.bincount(column, weight, len(labels)) / weight.sum()
    treatments["unsupported"] = weight @ scores.lacking / weight.sum()
    leaves, effects = describe_leaves(scores, table) if len(scores.trees) == 1 else (None, None)
    gains = [name for name in estimates if name.startswith("gain")]
    sensitivity = scores.sensitivity([g for g in gains if unsupported[g] < UNKNOWABLE_SHARE])
    modelled = estimator.method != "weighted"
    index = table.index if isinstance(table, pd.DataFrame) else held
    return PolicyEvaluation(
        **headlines,
        extrapolated=unsupported["gain over best single"],
        table=pd.DataFrame(list(estimates.values()), list(estimates)),
        unsupported=pd.Series(unsupported),
        treatments=treatments,
        leaves=leaves,
        effects=effects,
        sensitivity=sensitivity,
        tipping_points=tipping_points(sensitivity),
        diagnostics=diagnostics_table(data, scores.predictions, scores.floor, modelled),
        policies=tuple(scores.trees),
        held_out=held,
        folds=folds,
        prescribed=labels.to_numpy()[scores.chosen],
        rewards=pd.DataFrame(scores.rewards, index, labels),
        notes=notes,
        short_follow_up=bool(scores.unfollowed.any()),
        randomised=estimator.propensity is not None,
        outcome=data.outcome.name,
    )
