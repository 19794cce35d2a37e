"""Why a prediction may differ from the rows shown beside it, and whether they are weighted.

A leaf's prediction comes from the fitted model, and its shares, means and curves from its own
rows. Every text, figure and page takes its explanation of the difference from here.
"""

import numpy as np

from annealtree.explain import words
from annealtree.explain.slopes import slope_notes
from annealtree.explain.view import TreeView
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.effect import EffectSummary
from annealtree.tasks.policy import PolicySummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

# For each task: what is predicted, what is observed, and what the weights bear on.
_TERMS = {
    ClassSummary: ("Predicted chances", "Shares", "Shares"),
    RegressionSummary: ("Predictions", "Means and quartiles", "Means and quartiles"),
    EffectSummary: ("Predicted effects", "Mean effects", "Mean effects"),
    SurvivalSummary: ("Hazard ratios", "Curves, risks and medians", "Curves, risks and medians"),
    PolicySummary: ("The estimates behind the prescriptions", "The rewards shown", "Mean rewards"),
}


def _visibly_adjusted(view: TreeView) -> bool:
    summary, nodes = view.summary, range(view.tree.n_nodes)
    if isinstance(summary, ClassSummary):
        shown = np.vectorize(words.percent)
        return bool((shown(words.probabilities(view, summary)) != shown(summary.shares)).any())
    if isinstance(summary, RegressionSummary):
        return any(
            words.rounded(view.prediction[node], summary.std[0]) != words.own_mean(summary, node)
            for node in nodes
        )
    return bool(view.adjustments) and view.tree.n_nodes > 1


def footnotes(view: TreeView) -> list[str]:
    """Return the sentences to print under a tree, which end with the fit's own note."""
    predicted, observed, weighted = _TERMS[type(view.summary)]
    notes = [aim] if (aim := words.aim_of(view)) else []
    if isinstance(view.summary, SurvivalSummary) and view.summary.predicted is not None:
        predicted, observed = "Hazard ratios and predicted risks", "The other figures"
    if isinstance(view.summary, RegressionSummary) and view.summary.exposure is not None:
        observed = weighted = "Totals and rates"
    if view.tree.slopes:
        notes += slope_notes(view)
        notes.append(
            f"A leaf's value is for a row that no slope changes. {weighted} describe all the "
            "leaf's rows, so the two may differ widely."
        )
    elif _visibly_adjusted(view):
        how = " and ".join(view.adjustments) or "adjusted by the fit"
        notes.append(
            f"{predicted} are {how}. {observed} are not: they describe each leaf's own rows."
        )
    if view.weighted:
        notes.append(f"{weighted} are weighted; counts of rows are not.")
    return notes + [view.note] * bool(view.note)
