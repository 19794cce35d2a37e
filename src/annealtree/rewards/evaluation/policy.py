"""Does a policy help? Score it on rows that neither the tree nor its rewards have seen."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.intervals import mean_with_interval
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.policy import OptimalPolicyTree
from annealtree.explain.words import cell
from annealtree.rewards.estimation.checks import short_follow_up
from annealtree.rewards.estimation.crossfit import Observed
from annealtree.rewards.estimation.estimator import RewardEstimator
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE
from annealtree.rewards.evaluation.arms import against_control
from annealtree.rewards.evaluation.evidence import Cohort, Evidence
from annealtree.rewards.evaluation.leaves import describe_leaves
from annealtree.rewards.evaluation.result import PolicyEvaluation
from annealtree.rewards.evaluation.scores import HEADLINES, Scores
from annealtree.rewards.evaluation.sensitivity import tipping_points
from annealtree.rewards.evaluation.training import (
    check_arguments,
    grow_by_fold,
    grow_on_part,
    seeded,
    take,
    warn_of_training_rows,
)
from annealtree.rewards.evaluation.verdict import disagreements
from annealtree.tables.cases import refuse_counts
from annealtree.tables.schema import as_table
from annealtree.tables.treatments import place_of, usual_control


def evaluate_policy(
    policy: Any,
    X: Any,
    treatment: Any,
    outcome: Any,
    *,
    rewards: RewardEstimator | None = None,
    refit: bool = True,
    test_size: float | None = None,
    control: Any = None,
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
    control : object, optional
        The treatment that `arms` and `balance` compare the others with. By default it is 0 of 0
        and 1, the first of an ordered category, or else the commonest.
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
    if test_size is not None and not refit:
        raise ValueError("test_size grows a new tree, but refit=False keeps yours. Give one.")
    named = check_arguments("policy", policy, OptimalPolicyTree, rewards, refit, test_size)
    rng = np.random.RandomState(resolve_seed(random_state))
    estimator = seeded(RewardEstimator() if rewards is None else rewards, rng)
    if not refit:
        warn_of_training_rows(named, as_table(X))
    cohort = Cohort.read(estimator, X, treatment, outcome, confounders, groups, sample_weight)
    table, data = cohort.table if refit else as_table(X), cohort.data
    trees, held, place = [named], np.arange(len(table)), _control(control, data)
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
    evidence = Evidence.of(estimator, data, predictions, folds)
    table = take(table, held)
    scores = Scores(trees, tree_of_row, table, evidence.take(held))
    cut_short = short_follow_up(scores.data, scores.evidence.predictions)
    notes = cohort.giveaway, cut_short, *disagreements(trees, policy)
    found = _gather(scores, table, folds[held], held, tuple(filter(None, notes)))
    arms, balance = against_control(evidence, place), evidence.balance(cohort.measures, place)
    return replace(found, arms=arms, balance=balance)


def _control(control: Any, data: Observed) -> int:
    """Return the control's place. No sign of a policy hangs on it, so a guess can do no harm."""
    labels = data.treatments.labels
    if control is None and (control := usual_control(labels, data.treatments.first)) is None:
        return int(np.bincount(data.assignment.column).argmax())
    return place_of("control", control, labels)


def _gather(
    scores: Scores,
    table: Any,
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
        diagnostics=scores.evidence.diagnostics(),
        policies=tuple(scores.trees),
        held_out=held,
        folds=folds,
        prescribed=labels.to_numpy()[scores.chosen],
        rewards=pd.DataFrame(scores.rewards, index, labels),
        notes=notes,
        short_follow_up=bool(scores.unfollowed.any()),
        randomised=scores.evidence.estimator.propensity is not None,
        outcome=data.outcome.name,
    )
