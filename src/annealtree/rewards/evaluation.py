"""Does a policy help? Score it on rows that neither the tree nor its rewards have seen."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from annealtree.core.checks import check_number
from annealtree.core.folds import deal_folds
from annealtree.core.intervals import mean_with_interval
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.policy import OptimalPolicyTree, ThinSupportWarning, is_thin
from annealtree.rewards.checks import warn_if_mostly_floored
from annealtree.rewards.crossfit import Observed, Predictions, corrected_rewards, residuals
from annealtree.rewards.diagnostics import diagnostics_table
from annealtree.rewards.estimator import RewardEstimator
from annealtree.tables.column import as_level, listed
from annealtree.tables.outcomes import check_length, warn_if_reordered
from annealtree.tables.schema import Schema, as_table
from annealtree.tables.treatments import by_treatment, group_numbers, positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADLINES = {
    "value": "policy",
    "gain": "gain over best single",
    "gain_over_current": "gain over current",
}
# From this share of `extrapolated` on, the verdict mentions it.
_NOTABLE_SHARE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class PolicyEvaluation:
    """What `evaluate_policy` found. Intervals are at 95%, and a positive gain is an improvement.

    Attributes
    ----------
    value, value_interval
        The mean outcome under the policy, net of costs.
    gain, gain_interval
        Over the best single treatment, as chosen on the training rows.
    gain_over_current, gain_over_current_interval
        Over the treatments that the rows really received.
    extrapolated : float
        Of the rows where the policy departs from the best single treatment, the share that had
        almost no chance of one of the two: a propensity of 0, or below the floor.
    table : DataFrame
        The `estimate`, `low` and `high` of all three values and both gains.
    treatments : DataFrame
        By treatment: the value of giving it to all, and the shares prescribed it and receiving it.
    leaves : DataFrame or None
        With `refit=False`, by leaf: its rule, prescription, rows, value and gains.
    diagnostics : DataFrame
        As `RewardEstimator.diagnostics`, for the rewards that did the scoring.
    policies : tuple of OptimalPolicyTree
        Each fold's tree, or the one that was given.
    folds, prescribed : ndarray of shape (n_rows,)
        Each row's fold, and its treatment under the tree that never saw it.
    rewards : DataFrame of shape (n_rows, n_treatments)
        The held-out rewards, net of costs.
    """

    value: float
    value_interval: tuple[float, float]
    gain: float
    gain_interval: tuple[float, float]
    gain_over_current: float
    gain_over_current_interval: tuple[float, float]
    extrapolated: float
    table: pd.DataFrame
    treatments: pd.DataFrame
    leaves: pd.DataFrame | None
    diagnostics: pd.DataFrame
    policies: tuple[OptimalPolicyTree, ...]
    folds: np.ndarray
    prescribed: np.ndarray
    rewards: pd.DataFrame

    @property
    def verdict(self) -> str:
        """Whether the policy beats the best single treatment, in words."""
        low, high = self.gain_interval
        if all(len(set(tree._fitted.prediction[tree.tree_.leaves])) == 1 for tree in self.policies):
            return "The policy gives all rows one treatment: it found no gain from tailoring."
        finding = "There is no evidence that the policy beats"
        if low > 0 or high < 0:
            finding = f"The policy does {'better' if low > 0 else 'worse'} than"
        first = self.policies[0]
        rationed = first._shares(tuple(first.treatments_)).min() < 1
        limit = " that the budget allows for all" if rationed else ""
        text = f"{finding} the best single treatment{limit}."
        if self.extrapolated >= _NOTABLE_SHARE:
            text += (
                f" But {self.extrapolated:.0%} of the rows where the two differ had next to no "
                "chance of one of them, so this rests on extrapolation."
            )
        return text

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.4g}'.format)}\n{self.verdict}"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the gains with their intervals, and each leaf's if there are `leaves`."""
        from annealtree.rewards.figures import plot_gains

        return plot_gains(self.table, self.leaves, ax)


def evaluate_policy(
    policy: Any,
    X: Any,
    treatment: Any,
    outcome: Any,
    *,
    rewards: RewardEstimator | None = None,
    refit: bool = True,
    confounders: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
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
        own predictions cannot test it.
    refit : bool, default=True
        If False, `policy` is already fitted and the rows must be new to it. It is scored as it
        is, leaf by leaf too, against the single treatment that was best in its training.
    confounders : DataFrame or array, optional
        More columns for the inner models, which the policy may not use.
    groups : array-like of shape (n_rows,), optional
        Rows of one group share a fold, and count as one for the intervals.
    sample_weight : array-like of shape (n_rows,), optional
    random_state : int, RandomState or Generator, optional
        Seeds the rewards and the trees, where they have no seed of their own.

    Returns
    -------
    PolicyEvaluation
    """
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
    rng = np.random.RandomState(resolve_seed(random_state))
    estimator = _seeded(RewardEstimator() if rewards is None else rewards, rng)
    table = as_table(X)
    warn_if_reordered(X, confounders=confounders)
    observed = (_with_confounders(table, confounders), treatment, outcome)
    if refit:
        design, data, group = estimator._observe(*observed, groups, sample_weight)
        table = _with_declared_categories(table, design.schema)
        trees, folds, predictions = _cross_fit(policy, estimator, table, data, group, rng)
        warn_if_mostly_floored(data, predictions, estimator._floor)
        tree_of_row = folds
    else:
        check_is_fitted(policy)
        trees = [getattr(policy, "best_estimator_", policy)]
        _warn_of_training_rows(trees[0], table)
        estimator.fit(*observed, groups=groups, sample_weight=sample_weight)
        data, folds, predictions = estimator._data, estimator.folds_, estimator._predictions
        group = group_numbers(groups, len(table))
        tree_of_row = np.zeros(len(table), dtype=np.int64)
    scores = _Scores(trees, tree_of_row, table, data, predictions, estimator, group)
    return scores.report(folds, leaves=None if refit else scores.by_leaf(trees[0], table))


def _seeded(model: Any, rng: np.random.RandomState) -> Any:
    """Return an unfitted copy, with a seed if it had none."""
    model, seed = clone(model), int(rng.randint(2**31 - 1))
    owner = getattr(model, "estimator", model)
    if owner.random_state is None:
        owner.random_state = seed
    return model


def _with_confounders(table: Any, confounders: Any) -> Any:
    if confounders is None:
        return table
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


def _take(table: Any, rows: np.ndarray) -> Any:
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else table[rows]


def _column_order(policy: Any, labels: tuple[Any, ...]) -> np.ndarray:
    """Keep a fitted tree's order of treatments, which its costs or budget may be listed in."""
    own = getattr(getattr(policy, "best_estimator_", policy), "treatments_", None)
    if own is not None and sorted(places := positions(own, labels)) == list(range(len(labels))):
        return places
    return np.arange(len(labels))


def _splits_by_group(policy: Any) -> bool:
    """Say whether this is a grid search whose folds need groups."""
    routing = getattr(getattr(policy, "cv", None), "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))


def _cross_fit(
    policy: Any,
    estimator: RewardEstimator,
    table: Any,
    data: Observed,
    group: np.ndarray,
    rng: np.random.RandomState,
) -> tuple[list[OptimalPolicyTree], np.ndarray, Predictions]:
    """Return each fold's tree, each row's fold, and the inner models' held-out predictions.

    The models fitted without folds j and k give j's training rewards when k is held out, and the
    reverse. Those that never saw k, averaged, score k. So five folds need 10 fits, not 30.
    """
    n_folds = estimator.n_folds
    check_number("To evaluate a policy, the rewards' n_folds", n_folds, 3, 20, whole=True)
    inner_rng = np.random.RandomState(resolve_seed(estimator.random_state))
    folds = deal_folds(data.assignment.column, group, n_folds, inner_rng.permutation)
    held = [np.flatnonzero(folds == k) for k in range(n_folds)]
    pairs = list(combinations(range(n_folds), 2))
    fits = estimator._fit_without(data, [(held[j], held[k]) for j, k in pairs], inner_rng)
    of_fold_without = {}
    for (j, k), (_, parts) in zip(pairs, fits, strict=True):
        of_fold_without[j, k], of_fold_without[k, j] = parts
    labels = pd.Index(list(data.treatments.labels))
    order = _column_order(policy, data.treatments.labels)
    trees, scoring = [], []
    for k in range(n_folds):
        others = [j for j in range(n_folds) if j != k]
        rows = np.flatnonzero(folds != k)
        unseen = Predictions.join(
            [of_fold_without[j, k] for j in others], [held[j] for j in others]
        )
        rewards = pd.DataFrame(estimator._rewards(data, rows, unseen), columns=labels)
        rewards = rewards.iloc[:, order]
        given = {"treatment": labels.to_numpy()[data.assignment.column[rows]]}
        if (data.weight != 1).any():
            given["sample_weight"] = data.weight[rows]
        grouped = isinstance(policy, OptimalPolicyTree) and group.max() + 1 < len(group)
        if grouped or _splits_by_group(policy):
            given["groups"] = group[rows]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ThinSupportWarning)
            fitted = _seeded(policy, rng).fit(_take(table, rows), rewards, **given)
        trees.append(getattr(fitted, "best_estimator_", fitted))
        scoring.append(Predictions.mean([of_fold_without[k, j] for j in others]))
    thin = [leaves for tree in trees if (leaves := tree._thin_leaves())]
    if thin:
        _warn_thin(f"In {len(thin)} of {n_folds} folds' trees, a leaf is like this: {thin[0][0]}")
    return trees, folds, Predictions.join(scoring, held)


def _warn_thin(finding: str) -> None:
    warnings.warn(
        f"{finding}. The value of such a leaf rests on the outcome model alone, and the intervals "
        "do not show that doubt. Set min_received to forbid it.",
        ThinSupportWarning,
        stacklevel=4,
    )


def _warn_of_training_rows(tree: OptimalPolicyTree, table: Any) -> None:
    encoded = tree.schema_.encode(table, type(tree).__name__)
    if tree._is_training_table(encoded):
        warnings.warn(
            "X is the table that this tree was fitted on, where even a placebo gains. Give new "
            "rows, or leave refit=True to cross-fit the whole procedure.",
            stacklevel=3,
        )


class _Scores:
    """Each row's held-out reward under the policy, the best single treatment and practice."""

    def __init__(
        self,
        trees: list[OptimalPolicyTree],
        tree_of_row: np.ndarray,
        table: Any,
        data: Observed,
        predictions: Predictions,
        estimator: RewardEstimator,
        group: np.ndarray,
    ) -> None:
        self.trees, self.data, self.group = trees, data, group
        self.predictions, self.estimator = predictions, estimator
        self.index = table.index if isinstance(table, pd.DataFrame) else None
        labels, rows = data.treatments.labels, np.arange(len(table))
        own = tuple(trees[0].treatments_)
        self.places = positions(trees[0].treatments_, labels)
        if sorted(self.places) != list(range(len(labels))):
            raise ValueError(
                f"The tree chooses among {listed(own, 20)}, but these rows received "
                f"{listed(labels, 20)}. They must be the same; for a dose, pass "
                "rewards=RewardEstimator(doses=tree.treatments_)."
            )
        sign = trees[0]._sign()
        costs = sign * by_treatment(trees[0].costs, "costs", own, 0.0)[np.argsort(self.places)]
        self.rewards = corrected_rewards(data, rows, predictions, estimator._floor) - costs
        choices = self.places[np.array([tree._choices(table) for tree in trees])]
        self.own_tree = tree_of_row, rows
        self.chosen = choices[self.own_tree]
        # These arrays have shape (n_trees, n_rows).
        policy = self.rewards[rows, choices]
        singles = self.places[[tree._best_single() for tree in trees]]
        single, self.rival = self.rewards.T[singles], singles[tree_of_row]
        current = predictions.fitted + residuals(data, rows, predictions) - self._paid(costs)
        self.quantities = {
            "policy": policy,
            "best single treatment": single,
            "current practice": np.broadcast_to(current, policy.shape),
            "gain over best single": sign * (policy - single),
            "gain over current": sign * (policy - current),
        }

    def _paid(self, costs: np.ndarray) -> np.ndarray:
        """Return the cost of what each row received, interpolated between candidate doses."""
        given, treatments = self.data.assignment, self.data.treatments
        if given.dose is None:
            return costs[given.column]
        levels = treatments.standardise(treatments.labels)
        return np.interp(given.dose, np.sort(levels), costs[np.argsort(levels)])

    def _extrapolated(self) -> float:
        """Return the share of the compared rows that could hardly have received both treatments."""
        rows = np.arange(len(self.chosen))
        chance = self.predictions.propensity[rows, [self.chosen, self.rival]].min(axis=0)
        compared = self.data.weight * (self.chosen != self.rival)
        unlikely = (chance < self.estimator._floor) | (chance == 0)
        return float(compared @ unlikely / (compared.sum() or 1.0))

    def _estimates(self, weight: np.ndarray) -> dict[str, Any]:
        return {
            name: mean_with_interval(by_tree[self.own_tree], weight, self.group, by_tree)
            for name, by_tree in self.quantities.items()
        }

    def by_leaf(self, tree: OptimalPolicyTree, table: Any) -> pd.DataFrame:
        """Return the new rows' counts, value and gains in each leaf."""
        reached, labels = tree.apply(table), self.data.treatments.labels
        records, thin = [], []
        for leaf, rule in zip(tree.tree_.leaves, tree.export_rules()["short_rule"], strict=True):
            inside = (reached == leaf) & (self.data.weight > 0)
            k = self.places[tree._fitted.prediction[leaf]]
            counts = np.bincount(self.data.assignment.column[inside], minlength=len(labels))
            record = {"rule": rule, "treatment": labels[k], "rows": counts.sum()}
            record |= {f"received[{label}]": n for label, n in zip(labels, counts, strict=True)}
            estimates = self._estimates(self.data.weight * inside)
            for name, key in _HEADLINES.items():
                record |= zip((name, f"{name}_low", f"{name}_high"), estimates[key], strict=True)
            records.append(record)
            if is_thin(counts[k], counts.sum()):
                thin.append(
                    f"Leaf {leaf} prescribes {as_level(labels[k])!r}, which {counts[k]:,} of its "
                    f"{counts.sum():,} new rows received"
                )
        if thin:
            _warn_thin("; ".join(thin))
        return pd.DataFrame(records, pd.Index(tree.tree_.leaves, name="leaf"))

    def report(self, folds: np.ndarray, leaves: pd.DataFrame | None) -> PolicyEvaluation:
        """Gather the results."""
        data, estimator, weight = self.data, self.estimator, self.data.weight
        labels = pd.Index(list(data.treatments.labels))
        estimates = self._estimates(weight)
        headlines: dict[str, Any] = {}
        for name, key in _HEADLINES.items():
            headlines[name], headlines[f"{name}_interval"] = estimates[key][0], estimates[key][1:]
        treatments = pd.DataFrame(
            [mean_with_interval(column, weight, self.group) for column in self.rewards.T],
            labels.rename("treatment"),
            ["value", "low", "high"],
        )
        for name, column in ("prescribed", self.chosen), ("received", data.assignment.column):
            treatments[name] = np.bincount(column, weight, len(labels)) / weight.sum()
        modelled = estimator.method != "weighted"
        return PolicyEvaluation(
            **headlines,
            extrapolated=self._extrapolated(),
            table=pd.DataFrame(list(estimates.values()), list(estimates)),
            treatments=treatments,
            leaves=leaves,
            diagnostics=diagnostics_table(data, self.predictions, estimator._floor, modelled),
            policies=tuple(self.trees),
            folds=folds,
            prescribed=labels.to_numpy()[self.chosen],
            rewards=pd.DataFrame(self.rewards, self.index, labels),
        )
