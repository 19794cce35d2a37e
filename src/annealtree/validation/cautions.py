"""What the reader of an evaluation must be told: cautions, which warn too, and remarks."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.explain.times import ends_before, first_time
from annealtree.tables.column import format_number, listed
from annealtree.tasks.survival import SurvivalSummary
from annealtree.validation.outcomes import Censored, Classes, Forecast, Numbers, ObservedOutcome

_LEAST_GAP = 0.02  # between two cohorts' first entries, as a share of the time to the horizon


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
        trained = truth.predicted(Forecast(tree._fitted.prediction, summary.shares))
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


def cautions(
    trees: list[Any], leaves: pd.DataFrame, truth: ObservedOutcome, given: dict[str, pd.DataFrame]
) -> list[str]:
    """Return the reasons to distrust the scores. `given` has those of any given predictions."""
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
    for name, scores in given.items():
        if scores["high"].get("auc", 1) < 0.5 and truth.binary is not None:
            found.append(
                f"The rival {listed([name])} ranks the rows backwards, which flatters the tree. "
                f"Its predictions should rise with the {truth.quantity}."
            )
    return found


def remarks(
    tree: Any,
    leaves: pd.DataFrame,
    truth: ObservedOutcome,
    forecast: Forecast,
    given: dict[str, Forecast],
) -> list[str]:
    """Return what else it takes to read the scores. `given` has any given predictions."""
    found = []
    if points := [name for name, theirs in given.items() if truth.only_ranks(theirs)]:
        found.append(
            f"The predictions of {listed(points)} are not risks from 0 to 1, so only their ranking "
            "is scored. Divide any percentages by 100."
        )
    if isinstance(truth, Classes) and truth.both:
        assert truth.positive is not None
        unnamed = f", and those without a name are for {truth.both[truth.positive]}" * truth.plain
        found.append(
            f"No class was named as the positive one, so sensitivity, PPV and F1 are given for "
            f"each{unnamed}. Give pos_label to choose."
        )
    if getattr(tree, "class_weight", None) is not None:
        found.append(
            "class_weight shifts the predicted probabilities, the built-in rivals' too, but these "
            "scores weigh the classes as they come, so expect poor calibration."
        )
    if (
        truth.binary is not None
        and np.isin(truth.predicted(forecast)[truth.weight > 0], [0, 1]).any()
    ):
        found.append("The calibration slope leaves out the rows predicted at exactly 0 or 1.")
    if isinstance(truth, Censored):
        if truth.cohort.features:
            found.append("Follow-up depends on the features, and the censoring weights follow it.")
        if (leaves["observed"].isna() & (leaves["rows"] > 0)).any():
            found.append("An observed risk is NaN where follow-up does not cover the horizon.")
    return found
