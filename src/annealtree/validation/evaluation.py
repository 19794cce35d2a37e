"""Score a tree on rows that it has not seen: by cross-validation, or on a second cohort."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from annealtree.core.cautions import muted, warn
from annealtree.core.checks import check_number
from annealtree.core.folds import deal_folds
from annealtree.core.scores import Score
from annealtree.estimators.base import BaseOptimalTree
from annealtree.estimators.effect import OptimalEffectTree
from annealtree.estimators.parameters import resolve_seed
from annealtree.estimators.policy import OptimalPolicyTree
from annealtree.estimators.revision import KEPT_SPLITS
from annealtree.explain.words import counted
from annealtree.tables.new_rows import within_folds
from annealtree.validation import tables
from annealtree.validation.cautions import cautions, remarks
from annealtree.validation.comparison import Contest, paired, read_given, read_rivals
from annealtree.validation.forecasts import unwrapped
from annealtree.validation.outcomes import Censored, Forecast
from annealtree.validation.reading import with_copies_grouped, with_options
from annealtree.validation.result import RivalEvaluation, TreeEvaluation
from annealtree.validation.rows import Rows

_OF_RISKS = ("brier", "scaled_brier", "observed_over_expected", "calibration_slope")


def check_tree(tree: Any) -> None:
    """Refuse anything but one of our trees."""
    if not isinstance(tree, BaseOptimalTree):
        raise ValueError(
            f"tree must be one of the tree estimators, not a {type(tree).__name__}. Another model "
            "can be one of the rivals in evaluate_tree."
        )


def _last_step(model: Any) -> Any:
    return _last_step(model[-1]) if isinstance(model, Pipeline) else model


def cross_validate(tree: Any, rows: Rows, n_folds: int, seed: int) -> Contest:
    """Deal the cases to folds, and fit the tree without each."""
    check_number("n_folds", n_folds, 2, 1000, whole=True)
    truth = rows.truth
    if "groups" not in rows.keywords and rows.cases.counts is None:
        truth = with_copies_grouped(truth, _last_step(tree), rows.X, rows.cases.weight, n_folds)
    rows = replace(rows, truth=truth, n_folds=n_folds)
    kept, fold = truth.weight > 0, np.zeros(len(truth.weight), dtype=np.int64)
    group, shuffle = pd.factorize(truth.group[kept])[0], np.random.default_rng(seed).permutation
    fold[kept] = deal_folds(truth.strata[kept], group, n_folds, shuffle)
    parts = [kept & (fold != k) for k in range(n_folds)]
    try:
        trees = [rows.fit(tree, part, seed) for part in parts]
    except ValueError as error:
        error.add_note(
            "This happened in a fold of evaluate_tree, which trains on some of the rows."
        )
        raise
    return Contest(rows, fold, trees, rows, parts, seed)


def _frozen(tree: Any, rows: Rows, training: Any, pos_label: Any, seed: int) -> Contest:
    """Make one fold of all the cases. The rivals learn from the `training` rows, if any."""
    source, truth = rows, rows.truth
    if training is not None:
        given: list[Any] = [*training, {}] if isinstance(training, tuple | list) else []
        if len(given) not in (3, 4) or not isinstance(given[2], Mapping):
            raise ValueError("training must be (X, y), or (X, y, a dict of the keywords of fit).")
        X, y, by_row = given[:3]
        horizon = truth.cohort.horizon if isinstance(truth, Censored) else None
        try:
            with muted():  # the tree's own fit has given them
                source, _ = Rows.read(
                    tree, X, y, by_row, True, horizon=horizon, pos_label=pos_label
                )
        except ValueError as error:
            raise ValueError(f"In the training rows: {error}") from error
    fold = np.zeros(len(truth.weight), dtype=np.int64)
    return Contest(rows, fold, [tree], source, [source.truth.weight > 0], seed)


def _compared(
    contest: Contest, tree: Forecast, ours: list[dict[str, Score]], name: str, rival: Any
) -> tuple[RivalEvaluation, pd.DataFrame]:
    """Return a rival's own results, and the tree's scores less the rival's, row by row."""
    truth, predictions = contest.rows.truth, contest.predictions(name, rival)
    theirs, forecast = contest.measure(predictions), predictions.held_out
    # A rule that says only yes or no states no risk. Scored as 0% and 100%, it would always lose.
    if decides := isinstance(rival, Forecast) and set(rival.chances.flat) == {0, 1}:
        theirs = [{k: score for k, score in own.items() if k not in _OF_RISKS} for own in theirs]
    found = RivalEvaluation(contest.label(name, rival), truth.with_intervals(*theirs), None, None)
    if not truth.only_ranks(forecast):
        calibration = tables.calibration_table(truth, forecast, 5)  # ten would make a zigzag
        found = found._replace(
            calibration=calibration[:0] if decides else calibration,
            decision_curve=tables.decision_curve(truth, forecast, *predictions.by_fold),
        )
    # A user's rival that predicts just as the tree does is the tree. CART may do so by chance.
    same = not (isinstance(rival, str) or truth.only_ranks(forecast))
    same = same and np.allclose(truth.predicted(forecast), truth.predicted(tree), 1e-9, 0)
    return found, truth.with_intervals(*paired(ours, theirs, None if same else truth.group))


def _opening(contest: Contest) -> str:
    """Say how the tree was scored, and on what."""
    truth, n_folds = contest.rows.truth, len(contest.trees)
    kept = truth.weight > 0
    how = (
        f"Cross-validated in {n_folds} folds" if n_folds > 1 else "The fitted tree, scored as it is"
    )
    text = f"{how}, on {counted(int(kept.sum()), 'row')}"
    if (n_groups := len(np.unique(truth.group[kept]))) < kept.sum():
        text += f" in {counted(n_groups, 'group')}"
        text += " of copies" * ("groups" not in contest.rows.keywords)
    if truth.binary is not None:
        text += f", with {counted(int(truth.binary[0][kept].sum()), 'event')}"
    if isinstance(truth, Censored):
        text += f" by the horizon and {truth.rows.event[kept].sum():,} in all"
    text += f". Calibration is of the {truth.quantity}."
    if truth.threshold is not None:
        text += f" A risk of {100 * truth.threshold:g}% or more counts as positive."
    return text + " Intervals are at 95%."


def evaluate_tree(
    tree: Any,
    X: Any,
    y: Any,
    *,
    refit: bool = True,
    rivals: Any = None,
    training: tuple[Any, ...] | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    exposure: Any = None,
    horizon: float | None = None,
    time_unit: str | None = None,
    pos_label: Any = None,
    threshold: float | None = None,
    n_folds: int = 5,
    random_state: Any = None,
) -> TreeEvaluation:
    """Score a tree on rows that it has not seen, with 95% intervals, beside any rivals.

    docs/guide/validation.md defines the scores.

    Parameters
    ----------
    tree : OptimalTreeClassifier, OptimalTreeRegressor or OptimalSurvivalTree
        Or a Pipeline that ends in one. It is not changed. For a policy, use `evaluate_policy`.
    X, y
        As for `fit`.
    refit : bool, default=True
        If True, cross-validate: the tree is tuned and fitted afresh without each fold, and the
        intervals are for the mean true score of those trees. If False, the tree is already fitted
        and is scored as it is, so the rows must be new to it.
    rivals : list or dict, optional
        Models to score on the same folds and rows. "regression", "cart" and "forest" are built in.
        A dict names its rivals, which may also be estimators or predictions. An estimator is
        fitted afresh for each fold, or with `refit=False` scored as it is. Predictions are, for
        each row, the mean or rate, the class, a probability for each class, or the risk of the
        positive class or by the `horizon`. A score beyond 0 to 1, or an ordered category, is
        judged only by how it ranks. A class alone gets no Brier score or calibration.
    training : tuple, optional
        With `refit=False`, the tree's own training rows, as `(X, y)` or `(X, y, keywords of fit)`.
        The rivals that are not yet fitted learn from them, and `risk_groups` shows them too.
    groups : array-like of shape (n_rows,), optional
        The rows of one group share a fold, and count as one for the intervals.
    sample_weight : array-like of shape (n_rows,), optional
        Weights the fits and the scores. A row of weight 0 is left out.
    counts : array-like of shape (n_rows,), optional
        How many like cases each row stands for. The result is as for that many independent rows.
    exposure : array-like of shape (n_rows,), optional
        For a regression tree, as for its `fit`. The scores are of rates, weighted by exposure.
    horizon : float, optional
        For a survival tree, the time at which risks are compared. By default it is about the median
        of the times in `y`. A classifier with a horizon uses its own.
    time_unit : str, optional
        The unit of the times, such as "years", for the notes and the figures.
    pos_label : object, optional
        Of two classes, the one to be found; by default the tree's own. Without either, sensitivity,
        PPV and F1 are also given for each class k, as `f1[k]`, unless the default class is 1, True
        or "yes" and has at most 60% of the rows. Another name with over 60% gets no plain scores.
    threshold : float, optional
        The risk from which one would act. Sensitivity, the predictive values and the like are then
        of that decision, for every model, in place of its `predict`. It adds the `net_benefit`.
    n_folds : int, default=5
    random_state : int, RandomState or Generator, optional
        Seeds the folds, and the models that have no seed of their own.

    Returns
    -------
    TreeEvaluation

    Notes
    -----
    The built-in rivals get a yes/no column for each level, and medians with a flag for missing
    numbers. In a Pipeline they get the columns that reach the tree, and your own estimators get
    `X` as it is. They use `sample_weight`, entry times, causes and misclassification costs, but no
    constraints. `class_weight` multiplies their probabilities as it does a leaf's, and does not
    weight the scores.

    With more than two classes, `auc` is the mean of each class against the rest, `brier` is summed
    over the classes, and calibration is of the predicted class's probability. The calibration slope
    of a risk is in log odds, and leaves out predictions of exactly 0 or 1.

    Examples
    --------
    >>> evaluate_tree(OptimalTreeClassifier(), X, y, rivals=["regression"])  # doctest: +SKIP
    >>> evaluate_tree(tree, X_new, y_new, refit=False).leaves  # doctest: +SKIP
    """
    if isinstance(last := _last_step(tree), OptimalPolicyTree):
        raise ValueError(
            "A policy is judged by the outcomes under its treatments, which evaluate_tree cannot "
            "estimate. Use evaluate_policy(tree, X, treatment, outcome)."
        )
    if isinstance(last, OptimalEffectTree):
        raise ValueError(
            "No row shows its own effect, so evaluate_tree cannot score one. Use "
            "evaluate_effects(tree, X, treatment, outcome)."
        )
    check_tree(last)
    if not isinstance(refit, bool | np.bool_):
        raise ValueError(f"refit must be True or False, not {refit!r}.")
    if refit and training is not None:
        raise ValueError("training is for a fitted tree. Give refit=False too, or leave it out.")
    rivals, seed = read_rivals(rivals, refit, training is not None), resolve_seed(random_state)
    by_row = {"groups": groups, "sample_weight": sample_weight, "counts": counts}
    by_row |= {} if exposure is None else {"exposure": exposure}
    rows, warnings = Rows.read(tree, X, y, by_row, not refit, horizon=horizon, pos_label=pos_label)
    rows = replace(rows, truth=with_options(rows.truth, threshold, time_unit))
    given = {
        name: read_given(name, one, rows)
        for name, one in rivals.items()
        if not (isinstance(one, str) or hasattr(one, "predict"))
    }
    if given and isinstance(rows.truth, Censored) and not (horizon or getattr(last, "horizon", 0)):
        raise ValueError("A rival's predictions are for some time. Give that as horizon.")
    if refit:
        contest = cross_validate(tree, rows, n_folds, seed)
    else:
        contest = _frozen(tree, rows, training, pos_label, seed)
    truth, fold, by_leaf = contest.rows.truth, contest.fold, {}
    with within_folds():  # a frozen tree gave these warnings as the rows were read
        forecast, by_fold = predictions = contest.of([rows.forecast(t) for t in contest.trees])
        for k, model in enumerate(contest.trees):
            fitted, table = unwrapped(model, X)
            leaf = fitted.apply(table)[rows.cases.rows()]
            by_leaf[k] = tables.leaf_table(fitted, leaf, truth, forecast, fold == k)
        source, ours = contest.source, contest.measure(predictions)
        cohorts = {"Training": (source.truth, source.forecast(tree, truth))} if training else {}
    with within_folds() if refit else nullcontext():  # a rival may read further columns
        compared = {
            name: _compared(contest, forecast, ours, name, rival)
            for name, rival in (rivals | given).items()
        }
    leaves = pd.concat(by_leaf, names=["fold"]) if refit else by_leaf[0]
    theirs, gaps = ({name: pair[k] for name, pair in compared.items()} for k in (0, 1))

    trees = list(map(_last_step, contest.trees))
    of_given = {name: theirs[name].scores for name in given}
    for warning in (warnings := warnings + cautions(trees, leaves, truth, of_given)):
        warn(warning)
    revised = [KEPT_SPLITS] * bool(refit and trees[0]._fitted.revised)  # the fits have warned
    return TreeEvaluation(
        truth.with_intervals(*ours),
        leaves,
        tables.calibration_table(truth, forecast, 10),
        tables.decision_curve(truth, forecast, *by_fold),
        truth.quantity,
        truth.cohort.horizon if isinstance(truth, Censored) else None,
        (_opening(contest), *revised, *warnings, *remarks(last, leaves, truth, forecast, given)),
        contest.trees,
        fold if counts is None else np.transpose([rows.cases.tally(fold == k) for k in by_leaf]),
        pd.concat(gaps, names=["rival"]) if gaps else None,
        tuple(theirs.items()),
        tables.confusion_table(truth, forecast),
        cohorts | {"Validation": (truth, forecast)},
        _truth=truth,
    )
