"""Who gains how much? Judge an effect tree on rows that did not choose its splits."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from annealtree.core.cautions import muted
from annealtree.core.heterogeneity import leaves_p, scan_p
from annealtree.core.intervals import Sample
from annealtree.estimators.constraints import read_split
from annealtree.estimators.effect import OptimalEffectTree
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.policy import ThinSupportWarning
from annealtree.explain.slopes import worded
from annealtree.learners.design import TableDesign
from annealtree.rewards.estimation.checks import short_follow_up
from annealtree.rewards.estimation.estimator import RewardEstimator, reward_frame
from annealtree.rewards.evaluation.arms import against_control, compare, risks
from annealtree.rewards.evaluation.effect_result import EffectEvaluation
from annealtree.rewards.evaluation.evidence import Cohort, Evidence
from annealtree.rewards.evaluation.sensitivity import AVERAGE, sensitivity_table, tipping_points
from annealtree.rewards.evaluation.training import (
    check_arguments,
    grow,
    grow_on_part,
    refitted,
    seeded,
    take,
    warn_of_training_rows,
)
from annealtree.tables.cases import refuse_counts
from annealtree.tables.chances import overlap_weights
from annealtree.tables.schema import as_table
from annealtree.tables.treatments import compared_arms

# Of the test's 5%. The scan finds more, but only the tree can see a deep interaction.
_TREE_SHARE = 0.1


def evaluate_effects(
    tree: Any,
    X: Any,
    treatment: Any,
    outcome: Any,
    rewards: RewardEstimator | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = None,
    *,
    refit: bool = True,
    test_size: float = 0.5,
    confounders: Any = None,
    counts: None = None,
) -> EffectEvaluation:
    """Estimate a treatment's average effect, whether it differs among rows, and its size by leaf.

    A copy of the tree chooses its splits on part of the rows, and the other rows estimate the
    effects in its leaves. If all of its splits are `fixed_splits`, every row estimates them.

    Parameters
    ----------
    tree : OptimalEffectTree, or a GridSearchCV of one
        It need not be fitted, and is not changed. Its `control` and `treated` name the arms.
    X, treatment, outcome
        As for `RewardEstimator.fit`.
    rewards : RewardEstimator, optional
        How to estimate rewards. Give it a trial's `propensity`, and a censored outcome's `horizon`.
        As in `evaluate_policy`, direct rewards may train the tree but never judge it.
    groups : array-like of shape (n_rows,), optional
        Rows of one group stay together, and count as one for the intervals and tests.
    sample_weight : array-like of shape (n_rows,), optional
    random_state : int, RandomState or Generator, optional
        Seeds the division of the rows and the test, and the rewards and the tree where they have no
        seed of their own.
    refit : bool, default=True
        If False, `tree` is already fitted and the rows must be new to it. All of them judge it.
    test_size : float, default=0.5
        The share of the rows, or of the groups, that is kept from the choice of splits.
    confounders : DataFrame or array, optional
        More columns for the inner models, which the tree and the test do not use.
    counts : None
        Not supported, since each case gets its own rewards. Repeat the rows instead.

    Returns
    -------
    EffectEvaluation

    Notes
    -----
    The scan behind `heterogeneity_p` judges its strongest finding against random signs on the same
    residuals. The rows of a group share a sign, and rows count for less where either arm was
    unlikely. It tries no products among over 60 columns, counting each level of a category.
    `tree_p` gets a tenth of the error rate.
    """
    refuse_counts(counts, "evaluate_effects")
    named = check_arguments("tree", tree, OptimalEffectTree, rewards, refit, test_size)
    rng = np.random.RandomState(resolve_seed(random_state))
    estimator = seeded(RewardEstimator() if rewards is None else rewards, rng)
    cohort = Cohort.read(estimator, X, treatment, outcome, confounders, groups, sample_weight)
    table, data = cohort.table, cohort.data
    arms = (named.control, named.treated) if refit else (named.control_, named.treated_)
    pair = compared_arms(data.treatments.labels, *arms, data.treatments.first)
    folds, predictions, _ = estimator._cross_fit(data)
    evidence = Evidence.of(estimator, data, predictions, folds)

    if refit and named._keeps_splits_of() is None:
        source, origin, held = _choose_splits(tree, estimator, cohort, test_size, rng)
    else:
        source, origin, held = named._keeps_splits_of() or named, "earlier", np.arange(len(table))
        warn_of_training_rows(source, table := as_table(X))
    closed = origin == "fixed" and named is tree and _is_full(source)

    leaf, weight = source.apply(table), data.weight * np.isin(np.arange(len(table)), held)
    leaves = _leaves(source, evidence, leaf, weight, pair)
    weight = weight * np.isin(leaf, leaves.index[leaves["effect"].notna()])
    difference, chances = evidence.rewards[:, pair] @ [-1, 1], risks(evidence)
    by_leaf, along_tree, among_ratios = (weight, evidence.group, leaf), np.nan, np.nan
    among_leaves = overall = leaves_p(difference, *by_leaf)
    if chances is not None:
        among_ratios = leaves_p(chances[:, pair[1]], *by_leaf, base=chances[:, pair[0]])
    if origin == "part" or not refit:  # so that other rows made the predictions
        along_tree = overall = leaves_p(difference, *by_leaf, predicted=source.predict(table))
    if not closed:
        scanned = _scan(cohort.table, evidence, pair, rng)
        overall = np.fmin(scanned / (1 - _TREE_SHARE), overall / _TREE_SHARE).clip(max=1)

    slopes = _slopes(source, table, difference, weight, evidence.group)
    if refit:
        with muted(category=ThinSupportWarning), muted("No row reaches"):  # `leaves` shows both
            source = refitted(source, take(table, held), data.take(held), evidence.rewards[held])
    labels, average = data.treatments.labels, evidence.effect(data.weight, *pair)
    sensitivity = _sensitivity(evidence, pair, np.sign(average.estimate))
    index = table.index if isinstance(table, pd.DataFrame) else None
    return EffectEvaluation(
        average=average,
        heterogeneity_p=float(overall),
        leaves=leaves,
        slopes=slopes,
        leaves_p=among_leaves,
        tree_p=along_tree,
        ratios_p=among_ratios,
        tree=source,
        splits_from=origin,
        prespecified=closed,
        held_out=held,
        arms=against_control(evidence, pair[0]),
        balance=evidence.balance(cohort.measures, pair[0]),
        diagnostics=evidence.diagnostics(),
        sensitivity=sensitivity,
        tipping_points=tipping_points(sensitivity),
        rewards=pd.DataFrame(evidence.rewards, index, list(labels)),
        folds=folds,
        notes=tuple(filter(None, [cohort.giveaway, short_follow_up(data, evidence.predictions)])),
        randomised=estimator.propensity is not None,
        outcome=data.outcome.name,
    )


def _choose_splits(
    model: Any,
    estimator: RewardEstimator,
    cohort: Cohort,
    test_size: float,
    rng: np.random.RandomState,
) -> tuple[OptimalEffectTree, str, np.ndarray]:
    """Return a tree, what chose its splits, and the rows that had no part in that."""
    named = getattr(model, "estimator", model)
    fixed, everyone = _fixed_part(named, cohort, rng), np.arange(len(cohort.table))
    if fixed is not None and named is model and _is_full(fixed):
        return fixed, "fixed", everyone
    grown, held = grow_on_part(model, estimator, cohort.table, cohort.data, test_size, rng)
    n_terms = grown.n_splits_ + len(grown.tree_.slopes)
    if fixed is not None and n_terms == fixed.n_splits_:
        return fixed, "fixed", everyone
    return (grown, "part", held) if n_terms else (grown, "none", everyone)


def _fixed_part(tree: OptimalEffectTree, cohort: Cohort, rng: np.random.RandomState) -> Any:
    """Return a tree of the `fixed_splits` alone, or None if there are none or they leave a choice.

    It is fitted to rewards of 0, so that no outcome decides even where missing values go.
    """
    if not tree.fixed_splits:
        return None
    plain = {"complexity": 1.0, "teacher": None, "shrinkage": 0, "slopes": False}
    rewards = reward_frame(np.zeros_like(cohort.data.assignment.closeness), cohort.data)
    blind = grow(clone(tree).set_params(**plain), cohort.table, cohort.data, rewards, rng)
    blind.set_params(**{name: getattr(tree, name) for name in plain})
    encoded = blind.schema_.encode(cohort.table)
    for given in tree.fixed_splits.values():
        split = read_split(given, blind.schema_, "fixed_splits")
        n_values = len(np.unique(encoded[:, split.feature]))
        if split.threshold is None and split.levels is None and n_values > 2:
            return None
    return blind


def _is_full(tree: OptimalEffectTree) -> bool:
    """Say whether a tree's limits leave no room for another term."""
    deepest = (tree.tree_.depth[tree.tree_.leaves] == tree.max_depth).all()
    no_split = deepest or tree.get_n_leaves() == tree.max_leaves
    return tree.n_splits_ == tree.max_terms or bool(no_split and not tree.slopes)


def _slopes(
    tree: OptimalEffectTree, table: Any, difference: np.ndarray, weight: np.ndarray, group: Any
) -> pd.DataFrame:
    """Estimate a tree's slopes afresh by least squares, with a value for each leaf beside them."""
    shape, found = tree.tree_, tree.slopes_[["node", "feature", "step"]]
    found = found.assign(limits=[worded(tree._view(), slope).limits for slope in shape.slopes])
    if not shape.slopes or not weight.any():
        return found.assign(slope=np.nan, low=np.nan, high=np.nan)
    X, leaf, sample = tree._encode(table), tree.apply(table), Sample(weight, group)
    steps = [s.steps(X[:, s.feature]) * shape.beneath(s.node, leaf) for s in shape.slopes]
    # The wording may turn a yes/no term around.
    turns = np.where(tree.slopes_["slope"] * [s.change for s in shape.slopes] < 0, -1, 1)
    design = np.column_stack([*np.multiply(steps, turns[:, None]), leaf[:, None] == shape.leaves])
    weighted = design.T * sample.share
    inverse = np.linalg.pinv(moments := weighted @ design)
    pulls = inverse @ weighted  # of each row on each coefficient
    coefficients = pulls @ difference
    # A row draws the fit toward itself, which hides that share of its error.
    leverage = (design * pulls.T).sum(axis=1)
    errors = (difference - design @ coefficients) / np.maximum(1 - leverage, 1e-6) ** 0.5
    slope = np.where(np.isclose(np.diag(inverse @ moments), 1), coefficients, np.nan)[: len(steps)]
    half = np.array([sample.margin(pull * errors) for pull in pulls[: len(steps)]])
    return found.assign(slope=slope, low=slope - half, high=slope + half)


def _leaves(
    tree: OptimalEffectTree,
    evidence: Evidence,
    leaf: np.ndarray,
    weight: np.ndarray,
    pair: list[int],
) -> pd.DataFrame:
    rules, records = tree.export_rules()["short_rule"], []
    for node, rule in rules.items():
        own = weight * (leaf == node)
        known = evidence.can_compare(own, *pair)
        records.append({"rule": rule} | compare(evidence, own, pair[0], pair[1], known))
    return pd.DataFrame(records, rules.index)


def _scan(table: Any, evidence: Evidence, pair: list[int], rng: np.random.RandomState) -> float:
    """Test all features on all rows. A row counts for as much as its chances let it tell."""
    chances, lacking = evidence.predictions.propensity[:, pair], evidence.lacking[:, pair]
    precision = overlap_weights(chances) * ~lacking.any(axis=1)
    difference, weight = evidence.rewards[:, pair] @ [-1, 1], evidence.data.weight * precision
    matrix = TableDesign(table).matrix(table)
    return scan_p(matrix, difference, weight, evidence.group, int(rng.randint(2**30)))


def _sensitivity(evidence: Evidence, pair: list[int], sign: float) -> pd.DataFrame:
    """Return how near to 0 hidden confounders could bring the average effect, if it is known."""
    contrast = np.zeros(evidence.rewards.shape[1])
    contrast[pair] = -sign, sign
    if not evidence.can_compare(evidence.data.weight, *pair):
        return sensitivity_table({})
    return sensitivity_table({AVERAGE: evidence.sensitivity(evidence.rewards @ contrast, contrast)})
