"""What exported code returns at each leaf: the prediction, a probability, or the leaf's number."""

from typing import Any

from annealtree.core.cautions import warn
from annealtree.core.checks import check_amount
from annealtree.explain.times import ends_before, first_time
from annealtree.explain.view import TreeView
from annealtree.explain.words import probabilities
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
    return dict(zip(leaves, map(as_level, values), strict=True)), meaning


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
    classes = [as_level(known) for known in view.labels]
    chosen = classes[view.positive] if label is None and len(classes) == 2 else as_level(label)
    if (label is None and len(classes) != 2) or chosen not in classes:
        raise ValueError(
            f"label must name the class whose probability you want, one of {listed(classes, 20)}, "
            f"not {label!r}."
        )
    values = probabilities(view, summary)[leaves, classes.index(chosen)]
    return values, f"{'weighted share' if view.weighted else 'probability'} of the class {chosen!r}"
