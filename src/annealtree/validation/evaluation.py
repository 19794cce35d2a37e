"""Score a tree on rows that it has not seen: by cross-validation, or on a second cohort."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from annealtree.core import scores
from annealtree.core.cautions import warn
from annealtree.core.checks import check_number
from annealtree.core.folds import deal_folds
from annealtree.estimators.base import BaseOptimalTree
from annealtree.estimators.effect import OptimalEffectTree
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.policy import OptimalPolicyTree
from annealtree.estimators.revision import KEPT_SPLITS
from annealtree.explain.times import ends_before, first_time
from annealtree.explain.words import counted, rounded
from annealtree.tables.cases import Cases
from annealtree.tables.column import format_number, listed
from annealtree.tables.new_rows import within_folds
from annealtree.tables.schema import as_table
from annealtree.tasks.survival import SurvivalSummary
from annealtree.validation.outcomes import Censored, Classes, Forecast, Numbers, ObservedOutcome
from annealtree.validation.reading import node_forecast, read_truth, with_copies_grouped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BINS, _ROWS_PER_BIN = 10, 30
_LEAST_GAP = 0.02  # between two cohorts' first entries, as a share of the time to the horizon
_THRESHOLDS = np.arange(1, 100) / 100
_COMPARED = ["rows", "predicted", "observed", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class TreeEvaluation:
    """The result of `evaluate_tree`. Printing it gives the scores and the notes.

    Attributes
    ----------
    scores : DataFrame
        One row a score: its `estimate`, and the `low` and `high` ends of its 95% interval.
        A score that these rows do not define is NaN.
    leaves : DataFrame
        For each leaf: its `rows`, the `predicted` and the `observed` value of `quantity`, the `low`
        and `high` ends of the latter's interval, and its `rule`. After cross-validation it has
        the leaves of every fold's tree, each with that fold's held-out rows.
    calibration : DataFrame
        The same numbers for up to ten sets of rows with similar predictions.
    decision_curve : DataFrame or None
        For a risk: the `net_benefit` of treating the rows at or above each threshold, its `low`
        and `high`, and that of `treat_all`. Treating nobody has 0.
    quantity : str
        What is predicted and observed, such as "risk of the event by time 5".
    horizon : float or None
    notes : tuple of str
        How the tree was scored, and then any cautions.
    trees : list of fitted estimators
        The tree of each fold, or the frozen tree alone.
    folds : ndarray of shape (n_rows,)
        Which of `trees` predicted each row. With `counts`, a row's cases are dealt to several
        folds, so it has a column for each tree: how many of the row's cases that one predicted.
    """

    scores: pd.DataFrame
    leaves: pd.DataFrame
    calibration: pd.DataFrame
    decision_curve: pd.DataFrame | None
    quantity: str
    horizon: float | None
    notes: tuple[str, ...]
    trees: list[Any]
    folds: np.ndarray
    _truth: ObservedOutcome = field(kw_only=True)

    def plot(self, *, quantity: str | None = None) -> Figure:
        """Draw observed against predicted, and for a risk the decision curve beside it.

        Parameters
        ----------
        quantity : str, optional
            What to call the prediction on its axis, such as "risk of relapse by 5 years".

        Returns
        -------
        Figure
        """
        from annealtree.explain.figures.validation import plot_evaluation

        if not isinstance(quantity, str | None):
            raise TypeError(f"quantity must be text, such as {self.quantity!r}, not {quantity!r}.")
        points = self.leaves if len(self.trees) == 1 else self.calibration
        shares = not isinstance(self._truth, Numbers)
        return plot_evaluation(points, self.decision_curve, quantity or self.quantity, shares)

    def __repr__(self) -> str:
        first, *others = (textwrap.fill(note, 88) for note in self.notes)
        return "\n".join([first, self.scores.to_string(float_format=rounded), *others])


def check_tree(tree: Any) -> None:
    """Refuse anything but one of our trees."""
    if not isinstance(tree, BaseOptimalTree):
        raise ValueError(
            f"tree must be one of the tree estimators, not a {type(tree).__name__}. Use "
            "scikit-learn's cross_validate for a pipeline, a grid search or another model."
        )


def _deal(truth: ObservedOutcome, n_folds: int, seed: int) -> np.ndarray:
    kept, fold = truth.weight > 0, np.zeros(len(truth.weight), dtype=np.int64)
    group, shuffle = pd.factorize(truth.group[kept])[0], np.random.default_rng(seed).permutation
    fold[kept] = deal_folds(truth.strata[kept], group, n_folds, shuffle)
    return fold


def _fit_without(tree: Any, X: Any, y: Any, seed: int, **by_row: Any) -> Any:
    """Fit a copy. Weights of 0 hold rows out, so every fold knows the same classes and kinds."""
    try:
        copy = clone(tree)
        if copy.random_state is None:
            copy.set_params(random_state=seed)
        return copy.fit(X, y, **by_row)
    except ValueError as error:
        error.add_note(
            "This happened in a fold of evaluate_tree, which trains on some of the rows."
        )
        raise


def _compared(truth: ObservedOutcome, forecast: Forecast, members: np.ndarray) -> tuple[float, ...]:
    predicted = truth.predicted(forecast.take(members))
    mean = float(np.average(predicted, weights=truth.weight[members]))
    return len(members), mean, *truth.observed(members, forecast)


def _leaves(
    tree: Any, leaf: np.ndarray, truth: ObservedOutcome, held_out: np.ndarray
) -> pd.DataFrame:
    by_node, rules = node_forecast(tree, truth), tree.export_rules()
    forecast, rows = by_node.take(leaf), []
    for node, predicted in zip(rules.index, truth.predicted(by_node)[rules.index], strict=True):
        members = np.flatnonzero((leaf == node) & held_out & (truth.calibrated_weight > 0))
        observed = truth.observed(members, forecast) if len(members) else [np.nan] * 3
        rows.append((len(members), predicted, *observed))
    table = pd.DataFrame(rows, rules.index, _COMPARED)
    if isinstance(truth, Classes) and truth.positive is None:
        table["class"] = rules["prediction"]
    return table.assign(rule=rules["short_rule"])


def _calibration(truth: ObservedOutcome, forecast: Forecast) -> pd.DataFrame:
    kept = np.flatnonzero(truth.calibrated_weight > 0)
    _, place, counts = np.unique(
        truth.predicted(forecast)[kept], return_inverse=True, return_counts=True
    )
    n_bins = min(_MOST_BINS, max(2, len(kept) // _ROWS_PER_BIN))
    if len(counts) > n_bins:  # equal predictions stay together
        place = ((counts.cumsum() - counts / 2) * n_bins // len(kept))[place]
    rows = [_compared(truth, forecast, kept[place == k]) for k in np.unique(place)]
    return pd.DataFrame(rows, columns=_COMPARED)


def _decision_curve(truth: ObservedOutcome, *forecasts: Forecast) -> pd.DataFrame | None:
    """Return Vickers and Elkin's net benefit: true positives less the odds times false ones.

    The first forecast is the held-out one, and any others are those of the folds.
    """
    if truth.binary is None:
        return None
    event, known = truth.binary
    risks, rows = [truth.predicted(forecast) for forecast in forecasts], []
    for threshold in _THRESHOLDS:
        benefit = np.where(event, 1.0, -threshold / (1 - threshold))
        own, *by_tree = (scores.mean(benefit * (risk >= threshold), known) for risk in risks)
        found = scores.interval(own, truth.weight, truth.group, by_tree)
        rows.append((*found, np.average(benefit, weights=known)))
    columns = ["net_benefit", "low", "high", "treat_all"]
    return pd.DataFrame(rows, pd.Index(_THRESHOLDS, name="threshold"), columns)


def _trained_on(tree: Any, leaves: pd.DataFrame, truth: ObservedOutcome) -> bool:
    """Say whether the leaves hold as many rows as in training, with the same outcomes."""
    summary, nodes = tree.summary_, leaves.index.to_numpy()
    if isinstance(summary, SurvivalSummary):
        assert isinstance(truth, Censored)
        rows = truth.rows.take(truth.weight > 0)
        own = len(rows.time), rows.event.sum(), len(np.unique(rows.time[rows.ended]))
        curve = summary.curve(0)
        steps = np.count_nonzero(np.diff(curve.survival, prepend=1.0))
        same = own == (summary.rows[0], summary.events[0], steps)
        return bool(same and np.isin(rows.time, curve.time).all() and steps >= 10)
    if isinstance(truth, Censored):
        same = summary.rows[0] == np.count_nonzero(truth.cohort.known_weight)
    else:
        same = np.array_equal(summary.rows[nodes], leaves["rows"])
    if isinstance(truth, Numbers):
        trained = summary.mean
    else:
        trained = truth.predicted(node_forecast(tree, truth)._replace(chances=summary.shares))
    # Pure leaves, or a few rows, could agree by chance.
    telling = summary.rows[0] >= 20 and len(np.setdiff1d(trained[nodes], [0, 1])) > 1
    return bool(same and telling and np.allclose(trained[nodes], leaves["observed"], 1e-9, 0))


def _unfollowed_leaves(tree: Any, truth: ObservedOutcome) -> list[int]:
    """Return the leaves whose predicted curves end, above 0, before the horizon."""
    if not isinstance(tree.summary_, SurvivalSummary):
        return []
    assert isinstance(truth, Censored)
    leaves, horizon = tree.tree_.leaves.tolist(), truth.cohort.horizon
    return [
        leaf for leaf in leaves if ends_before(tree.summary_.predicted_curves(leaf)[0], horizon)
    ]


def _caution_on_start(tree: Any, truth: Censored) -> list[str]:
    """Say so if the predicted and the observed risks run from different times."""
    summary, cohort = tree.summary_, truth.cohort
    curves = isinstance(summary, SurvivalSummary)
    trained = first_time(summary.curve(0)) if curves else tree._fitted.first_entry
    seen = max(float(cohort.rows.entry[cohort.weight > 0].min()), 0.0)
    if abs(seen - trained) <= _LEAST_GAP * (cohort.horizon - min(seen, trained)):
        return []
    earlier = "the training rows and fit again" if trained < seen else "these rows"
    return [
        f"The tree's risks run from time {format_number(trained)}, but these rows are followed "
        f"from {format_number(seen)}, so calibration and the Brier scores compare unlike risks. "
        f"Raise each earlier entry to {format_number(max(seen, trained))}, and drop the rows that "
        f"end before it, in {earlier}."
    ]


def _cautions(trees: list[Any], leaves: pd.DataFrame, truth: ObservedOutcome) -> list[str]:
    found, frozen = [], len(trees) == 1
    if frozen and _trained_on(trees[0], leaves, truth):
        found.append(
            "These look like the rows that the tree was fitted on, so the scores are too good. "
            "Give new rows, or cross-validate with refit=True."
        )
    if frozen and isinstance(truth, Censored):
        found += _caution_on_start(trees[0], truth)
    if short := [leaf for tree in trees for leaf in _unfollowed_leaves(tree, truth)]:
        where = f"leaf {listed(short)}" if frozen else "a leaf of some fold's tree"
        found.append(
            f"No training row of {where} was followed until the horizon. Its curve is taken to "
            "stay level, so the predicted risk may be too low. An earlier horizon avoids this."
        )
    return found


def _remarks(tree: Any, leaves: pd.DataFrame, truth: ObservedOutcome) -> list[str]:
    found = []
    if isinstance(truth, Classes) and truth.both:
        assert truth.positive is not None
        unnamed = f", and those without a name are for {truth.both[truth.positive]}" * truth.plain
        found.append(
            f"No class was named as the positive one, so sensitivity and F1 are given for each"
            f"{unnamed}. Give pos_label to choose."
        )
    if getattr(tree, "class_weight", None) is not None:
        found.append(
            "class_weight shifts the predicted probabilities, but these scores weigh the classes "
            "as they come, so expect poor calibration."
        )
    if truth.binary is not None and leaves["predicted"][leaves["rows"] > 0].isin([0, 1]).any():
        found.append("The calibration slope leaves out the rows predicted at exactly 0 or 1.")
    if isinstance(truth, Censored):
        if truth.cohort.features:
            found.append("Follow-up depends on the features, and the censoring weights follow it.")
        if (leaves["observed"].isna() & (leaves["rows"] > 0)).any():
            found.append("An observed risk is NaN where follow-up does not cover the horizon.")
    return found


def evaluate_tree(
    tree: BaseOptimalTree,
    X: Any,
    y: Any,
    *,
    refit: bool = True,
    groups: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    horizon: float | None = None,
    pos_label: Any = None,
    n_folds: int = 5,
    random_state: Any = None,
) -> TreeEvaluation:
    """Score a tree on rows that it has not seen, with 95% intervals and calibration.

    docs/guide/validation.md defines the scores.

    Parameters
    ----------
    tree : OptimalTreeClassifier, OptimalTreeRegressor or OptimalSurvivalTree
        It is not changed. For a policy, use `evaluate_policy`.
    X, y
        As for `fit`.
    refit : bool, default=True
        If True, cross-validate: the tree is tuned and fitted afresh without each fold, and the
        intervals are for the mean true score of those trees. If False, the tree is already fitted
        and is scored as it is, so the rows must be new to it.
    groups : array-like of shape (n_rows,), optional
        The rows of one group share a fold, and count as one for the intervals.
    sample_weight : array-like of shape (n_rows,), optional
        Weights the fits and the scores. A row of weight 0 is left out.
    counts : array-like of shape (n_rows,), optional
        How many like cases each row stands for. The result is as for that many independent rows.
    horizon : float, optional
        For a survival tree, the time at which risks are compared. By default it is about the median
        of the times in `y`. A classifier with a horizon uses its own.
    pos_label : object, optional
        Of two classes, the one to be found; by default the tree's own. Without either, sensitivity
        and F1 are given for both, unless the labels say which is meant, as 0 and 1 do.
    n_folds : int, default=5
    random_state : int, RandomState or Generator, optional
        Seeds the folds, and the trees if they have no seed of their own.

    Returns
    -------
    TreeEvaluation

    Examples
    --------
    >>> evaluate_tree(OptimalTreeClassifier(), X, y).scores  # doctest: +SKIP
    >>> evaluate_tree(tree, X_new, y_new, refit=False).leaves  # doctest: +SKIP
    """
    if isinstance(tree, OptimalPolicyTree):
        raise ValueError(
            "A policy is judged by the outcomes under its treatments, which evaluate_tree cannot "
            "estimate. Use evaluate_policy(tree, X, treatment, outcome)."
        )
    if isinstance(tree, OptimalEffectTree):
        raise ValueError(
            "No row shows its own effect, so evaluate_tree cannot score one. Use "
            "evaluate_effects(tree, X, treatment, outcome)."
        )
    check_tree(tree)
    if not isinstance(refit, bool | np.bool_):
        raise ValueError(f"refit must be True or False, not {refit!r}.")
    seed = resolve_seed(random_state) if refit else 0
    reached = [] if refit else [tree.apply(X)]
    by_row = {"groups": groups, "sample_weight": sample_weight, "counts": counts}
    truth, cautions = read_truth(
        tree, X, y, **by_row, horizon=horizon, pos_label=pos_label, frozen=not refit
    )
    cases = Cases.read(sample_weight, counts, len(as_table(X)))
    n_rows = int(np.count_nonzero(truth.weight))
    trees, fold = [tree], np.zeros(len(truth.weight), dtype=np.int64)
    if refit:
        check_number("n_folds", n_folds, 2, 1000, whole=True)
        if groups is None and counts is None:
            truth = with_copies_grouped(truth, tree, X, cases.weight, n_folds)
        fold = _deal(truth, n_folds, seed)
        parts = (cases.only((truth.weight > 0) & (fold != k)) for k in range(n_folds))
        trees = [_fit_without(tree, X, y, seed, groups=groups, **part) for part in parts]
        with within_folds():
            reached = [fitted.apply(X) for fitted in trees]
    # Every tree's forecast of every case is kept, with a column for each class or time.
    rows = cases.rows(len(trees) * (1 + node_forecast(trees[0], truth).chances.shape[1]))
    reached = [leaf[rows] for leaf in reached]
    by_fold = [node_forecast(t, truth).take(leaf) for t, leaf in zip(trees, reached, strict=True)]
    forecast, by_fold = Forecast.held_out(by_fold, fold), by_fold if refit else []
    tables = {k: _leaves(t, reached[k], truth, fold == k) for k, t in enumerate(trees)}
    leaves = pd.concat(tables, names=["fold"]) if refit else tables[0]

    how = f"Cross-validated in {n_folds} folds" if refit else "The fitted tree, scored as it is"
    notes = [f"{how}, on {counted(n_rows, 'row')}"]
    if (n_groups := len(np.unique(truth.group[truth.weight > 0]))) < n_rows:
        notes[0] += f" in {counted(n_groups, 'group')}" + " of copies" * (groups is None)
    notes[0] += f". Calibration is of the {truth.quantity}. Intervals are at 95%."
    if refit and trees[0]._fitted.revised:
        notes.append(KEPT_SPLITS)  # the folds' fits have warned of it
    for caution in (cautions := cautions + _cautions(trees, leaves, truth)):
        warn(caution)
    return TreeEvaluation(
        truth.scores(forecast, fold, by_fold),
        leaves,
        _calibration(truth, forecast),
        _decision_curve(truth, forecast, *by_fold),
        truth.quantity,
        truth.cohort.horizon if isinstance(truth, Censored) else None,
        (*notes, *cautions, *_remarks(tree, leaves, truth)),
        trees,
        fold if counts is None else np.transpose([cases.tally(fold == k) for k in tables]),
        _truth=truth,
    )
