"""What exported code returns at each leaf: the prediction, a probability, or the leaf's number."""

from typing import Any

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.checks import check_amount
from annealtree.core.slopes import log_odds
from annealtree.explain.code.logic import Program, tree_cases, tree_terms
from annealtree.explain.times import ends_before, first_time
from annealtree.explain.view import TreeView
from annealtree.explain.words import aim_of, probabilities
from annealtree.tables.column import Level, as_level, format_number, listed
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.policy import PolicySummary
from annealtree.tasks.survival import SurvivalSummary

_OUTPUTS = ("prediction", "probability", "leaf")


def leaf_results(
    view: TreeView, output: str, label: Any = None, horizon: float | None = None
) -> tuple[dict[int, Level], str]:
    """Return each leaf's result, and what it is in words."""
    if not isinstance(output, str) or output not in _OUTPUTS:
        raise ValueError(f"output must be one of {listed(_OUTPUTS)}, not {output!r}.")
    summary, leaves = view.summary, view.tree.leaves.tolist()
    chance = output == "probability"
    if label is not None and not (chance and isinstance(summary, ClassSummary)):
        raise ValueError("label needs a classifier and output='probability'. Leave it out.")
    if horizon is not None and not (chance and isinstance(summary, SurvivalSummary)):
        raise ValueError("horizon needs a survival tree and output='probability'. Leave it out.")
    values: Any
    if output == "leaf":
        values, meaning = leaves, "leaf's number"
    elif chance:
        values, meaning = _probabilities(view, label, horizon)
    elif view.labels:
        values = [view.labels[int(k)] for k in view.prediction[leaves]]
        meaning = "treatment" if isinstance(summary, PolicySummary) else "predicted class"
    else:
        values = view.prediction[leaves]
        meaning = "risk score" if isinstance(summary, SurvivalSummary) else "predicted value"
        meaning = "predicted effect" if view.arms else meaning
        if getattr(summary, "exposure", None) is not None:
            meaning = "predicted rate for one unit of exposure"
    return dict(zip(leaves, map(as_level, values), strict=True)), meaning


def tree_program(
    view: TreeView, output: str, label: Any = None, horizon: float | None = None
) -> Program:
    """Return a tree's logic. Any slopes add to the leaves' results, on the scale of the link."""
    results, meaning = leaf_results(view, output, label, horizon)
    program = Program(view.schema, tree_cases(view), results, meaning, aim_of(view))
    tree, summary, sign = view.tree, view.summary, 1
    if output == "leaf" or not tree.slopes:
        return program
    finish: str | tuple[Level, ...]
    if isinstance(summary, ClassSummary) and output == "prediction":
        starts = log_odds(probabilities(view, summary)[tree.leaves], view.cutoff)
        finish = tuple(map(as_level, view.labels))
    elif isinstance(summary, ClassSummary):
        sign = 1 if _chosen_class(view, label) else -1
        starts, finish = sign * log_odds(probabilities(view, summary)[tree.leaves]), "chance"
    elif tree.link == "identity":
        starts, finish = view.prediction[tree.leaves], "sum"
    else:
        values, finish = view.prediction[tree.leaves], "ratio"
        if isinstance(summary, SurvivalSummary) and horizon is not None:
            time, finish = np.array(horizon, dtype=np.float64), "risk"
            values = np.array([summary.prognosis(leaf).proportional(time) for leaf in tree.leaves])
        starts = np.log(np.maximum(values, 1e-300))
    results = dict(zip(results, starts.tolist(), strict=True))
    return program._replace(results=results, terms=tree_terms(view, sign), finish=finish)


def _probabilities(view: TreeView, label: Any, horizon: float | None) -> tuple[Any, str]:
    summary, leaves = view.summary, view.tree.leaves
    if isinstance(summary, SurvivalSummary):
        if horizon is None:
            raise ValueError(
                "A survival tree's probability is the risk of the event by some time. Give that "
                "time as horizon, in the units of the fit."
            )
        time = check_amount("horizon", horizon, positive=True)
        curves = {leaf: summary.predicted_curves(leaf)[0] for leaf in leaves.tolist()}
        if short := [k for k, c in curves.items() if ends_before(c, time) or time <= first_time(c)]:
            warn(
                f"No row of leaf {listed(short)} is under observation at horizon="
                f"{format_number(time)}, so the exported risk there may be too low. Choose a time "
                "within the follow-up, in the units of the fit.",
            )
        risks = [summary.predicted_risk(leaf, [time])[0] for leaf in leaves]
        meaning = f"risk of the event by time {format_number(time)}"
        return risks, "weighted " * view.weighted + meaning
    if not isinstance(summary, ClassSummary):
        raise ValueError(
            "output='probability' needs a classifier or a survival tree. Use 'prediction'."
        )
    k = _chosen_class(view, label)
    measure = "weighted share" if view.weighted else "probability"
    chosen = as_level(view.labels[k] if label is None else label)
    return probabilities(view, summary)[leaves, k], f"{measure} of the class {chosen!r}"


def _chosen_class(view: TreeView, label: Any) -> int:
    classes = [as_level(known) for known in view.labels]
    chosen = classes[view.positive] if label is None and len(classes) == 2 else as_level(label)
    if (label is None and len(classes) != 2) or chosen not in classes:
        raise ValueError(
            f"label must name the class whose probability you want, one of {listed(classes, 20)}, "
            f"not {label!r}."
        )
    return classes.index(chosen)
