"""The wording of numbers and leaves, which the text, the DOT export and the figures share."""

import math
import re
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from annealtree.explain.times import ends_before, first_time, risk_time
from annealtree.explain.view import TreeView
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.effect import EffectSummary
from annealtree.tasks.policy import PolicySummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[-+=@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+]\d*\.?\d+(e[-+]?\d+)?")
_BARE_LABEL = re.compile(r"true|false|yes|no|[-\d.]+|.", re.IGNORECASE)
MOST_LABELS = 6


def visible(text: object) -> str:
    """Return a user's text as typed, but for control characters, which become escapes."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def cell(value: Any) -> Any:
    """Return a table's cell, in brackets if a spreadsheet would take its text for a formula."""
    formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"({value})" if formula else value


def aim(outcome: str, maximize: bool) -> str:
    """Say what a policy seeks, given its outcome's name, which may be empty."""
    direction = "higher" if maximize else "lower"
    if not outcome:
        return f"A {direction} outcome is taken as better."
    return f"The outcome is {visible(outcome)}, and {direction} is taken as better."


def arm_name(label: Any) -> str:
    """Name a treatment in a sentence, where a bare 0 or 1 would read as an amount."""
    if isinstance(label, bool):
        return "treatment" if label else "no treatment"
    return f"treatment {label}" if isinstance(label, Real) else visible(label)


def contrast(outcome: str, control: Any, treated: Any) -> str:
    """Say what an effect is, given its outcome's name, which may be empty."""
    control, treated = arm_name(control), arm_name(treated)
    meaning = f"An effect is the outcome under {treated} minus that under {control}."
    return visible(f"The outcome is {outcome}. " * bool(outcome) + meaning)


def aim_of(view: TreeView) -> str:
    """Say what a policy seeks, or what an effect tree compares."""
    if view.arms:
        return contrast(view.target_name, *view.arms)
    is_policy = isinstance(view.summary, PolicySummary)
    return aim(view.target_name, not view.lower_is_better) * is_policy


def counted(count: int, noun: str) -> str:
    """Write "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def rounded(value: float, spread: float = 0.0) -> str:
    """Write a number to three digits, or to more where a hundredth of `spread` needs them."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    size = math.floor(math.log10(abs(value)))
    last = min(size, math.floor(math.log10(spread)) if spread > 0 else size) - 2
    last = max(last, size - 16)
    if not -5 <= size < 15:
        return f"{value:.{size - last + 1}g}"
    text = f"{value:.{max(0, -last)}f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def grouped(number: str) -> str:
    """Part the thousands of a written number, from five digits on, so that years stay whole."""
    return re.sub(r"^-?\d{5,}", lambda whole: f"{int(whole[0]):,}", number)


def amount(view: TreeView, value: float, spread: float) -> str:
    """Write a value of the outcome. With slopes a reader adds these up, so they are grouped."""
    text = rounded(value, spread)
    return grouped(text) if view.tree.slopes else text


def percent(share: float) -> str:
    """Write a share to a tenth of a per cent, and as 0% or 100% only if it is exactly that."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def span(write: Callable[[float], str], low: float, high: float) -> str:
    """Write an interval, if there is one."""
    finite = math.isfinite(low) and math.isfinite(high)
    return f"{write(low)} to {write(high)}" if finite else "too few rows"


def probabilities(view: TreeView, summary: ClassSummary) -> np.ndarray:
    """Return what `predict_proba` gives at each node."""
    return summary.shares if view.probabilities is None else view.probabilities


def positive_class(view: TreeView) -> str:
    """Name the class whose chance is shown. A label such as 1 or True needs the outcome's name."""
    label, outcome = visible(view.labels[view.positive]), visible(view.target_name)
    if not (outcome and _BARE_LABEL.fullmatch(label)):
        return label
    return outcome if label == "True" else f"{outcome} = {label}"


def sloped_class(view: TreeView) -> str:
    """Name the class whose odds the slopes change, so that "odds of 1 x 2" is never written."""
    label = visible(view.labels[view.positive])
    return "class " * bool(re.fullmatch(r"[-\d.]+", label)) + label


def shown_labels(view: TreeView, node: int, most: int = MOST_LABELS) -> list[int]:
    """Choose the classes or treatments to show at a node: all, or the chosen one and its rivals."""
    summary, chosen = view.summary, int(view.prediction[node])
    if isinstance(summary, ClassSummary):
        distance, favoured = -summary.shares[node], probabilities(view, summary)[node].argmax()
    else:
        assert isinstance(summary, PolicySummary)
        distance = np.abs(summary.mean[node] / 2 - summary.mean[node, chosen] / 2)
        favoured = (summary.mean[node] * (-1 if view.lower_is_better else 1)).argmax()
    distance[[chosen, favoured]] = -np.inf
    shown = np.argsort(distance, kind="stable")[:most].tolist()
    return sorted(shown, key=view.order.index if view.order else None)


def odds(view: TreeView, chances: np.ndarray) -> str:
    """Write the odds of the positive class, given the chances of both."""
    other = chances[1 - view.positive]
    return rounded(chances[view.positive] / other) if other > 1e-300 else "infinite"


def outcome(view: TreeView, node: int) -> str:
    """Say what the tree predicts at a node, before any slopes. They may overturn a class."""
    summary, prediction = view.summary, view.prediction[node]
    if isinstance(summary, ClassSummary) and view.tree.slopes:
        chances, label = probabilities(view, summary)[node], sloped_class(view)
        return f"chance of {label} {percent(chances[view.positive])} (odds {odds(view, chances)})"
    if isinstance(summary, SurvivalSummary):
        return f"{'subdistribution ' * summary.has_causes}hazard ratio {rounded(prediction)}"
    if isinstance(summary, EffectSummary):
        return f"effect {amount(view, prediction, summary.std[0])}"
    if isinstance(summary, RegressionSummary):
        return amount(view, prediction, summary.std[0])
    return visible(view.labels[int(prediction)])


def before_slopes(view: TreeView, node: int) -> str:
    """Return the words to follow a node's prediction, if slopes are still to change it."""
    return " before slopes" * bool(view.tree.slopes_to(node))


def own_mean(summary: RegressionSummary, node: int) -> str:
    """Write the mean of a node's rows, to the digits of its prediction."""
    return rounded(summary.mean[node], summary.std[0])


def arm_sizes(view: TreeView, node: int) -> list[str]:
    """Count the rows of each arm in a node of an effect tree, if the fit was told them."""
    summary: Any = view.summary
    counts = () if summary.received is None else summary.received[node]
    return [f"{n:,} received {visible(arm)}" for arm, n in zip(view.arms, counts, strict=False)]


def total_over_exposure(summary: RegressionSummary, node: int) -> str:
    """Write the two sums whose ratio is a node's own rate."""
    assert summary.exposure is not None
    exposure = float(summary.exposure[node])
    return f"total {rounded(float(summary.mean[node]) * exposure)} in exposure {rounded(exposure)}"


def with_unit(view: TreeView, time: str, otherwise: str = "") -> str:
    """Write "5 years" or "1 year". If the unit is not known, `otherwise` goes before the time."""
    unit = visible(view.time_unit)
    if time == "1" and re.fullmatch("(second|minute|hour|day|week|month|year)s", unit):
        unit = unit[:-1]
    return f"{time} {unit}" if unit else f"{otherwise}{time}"


def by_time(view: TreeView, time: float) -> str:
    """Write "by 5 years", or "by time 5"."""
    return "by " + with_unit(view, f"{time:.12g}", "time ")


def time_axis(view: TreeView) -> str:
    """Label an axis of time, with its unit if that is known."""
    name = "Time" if view.target_name in ("", "time") else visible(view.target_name)
    return name + f" ({visible(view.time_unit)})" * bool(view.time_unit)


def risk_at(summary: SurvivalSummary, node: int, time: float) -> tuple[str, str]:
    """Write a node's chance of the event by a time, and its interval."""
    curve = summary.curve(node)
    chance, low, high = (percent(float(value)) for value in summary.risk(node, time))
    if time <= first_time(curve) and curve.at_risk[0] == 0:
        return "not known", "no row had entered"
    return "at least " * ends_before(curve, time) + chance, f"{low} to {high}"


def risks(view: TreeView, node: int, how: str = "") -> list[str]:
    """Give a node's predicted risk by the chosen time, if that differs, and its rows' own."""
    summary, time = view.summary, risk_time(view)
    assert isinstance(summary, SurvivalSummary)
    chance, span = risk_at(summary, node, time)
    name = "incidence" if summary.has_causes else "risk"
    predicted, when = percent(float(summary.predicted_risk(node, time))), by_time(view, time)
    differs = predicted != percent(float(summary.risk(node, time)[0]))
    if view.tree.slopes:  # which leave a split no one risk to predict
        differs = node in view.tree.leaves
    if not differs:
        return [f"{how}{name} {chance} {when} ({span})"]
    return [
        f"predicted {predicted} {name} {when}{before_slopes(view, node)}",
        f"{how}observed {chance} ({span})",
    ]


def median(view: TreeView, summary: SurvivalSummary, node: int) -> str:
    """Give a node's median survival time. It means little where causes compete."""
    time = summary.curve(node).median
    return f"median {with_unit(view, rounded(time)) if math.isfinite(time) else 'not reached'}"


def overruled(view: TreeView, node: int) -> str:
    """Say why a node's label is not the one that its own figures favour, if it is not."""
    summary = view.summary
    if view.tree.slopes:  # a node then has no one label
        return ""

    def ahead(merit: np.ndarray, scale: float = 1.0) -> str | None:
        best = int(merit.argmax())
        clear = merit[best] > merit[int(view.prediction[node])] + 1e-9 * scale
        return visible(view.labels[best]) if clear else None

    if isinstance(summary, ClassSummary):
        commoner, likelier = ahead(summary.shares[node]), ahead(probabilities(view, summary)[node])
        if likelier is not None:
            reason = " and ".join(view.label_rules) or "by the fit's criterion"
            return f"chosen {reason}, though {likelier} is likelier"
        if commoner is not None:
            return f"chosen for its predicted chance, though {commoner} has a larger share here"
    elif isinstance(summary, PolicySummary):
        merit = summary.mean[node] * (-1 if view.lower_is_better else 1)
        if (better := ahead(merit, np.abs(merit).max())) is not None:
            estimates = [f"on estimates {how}" for how in view.adjustments]
            reason = " and ".join([*view.label_rules, *estimates]) or "under the fit's limits"
            return f"chosen {reason}, though {better} has a better mean here"
    return ""


def evidence(view: TreeView, node: int) -> list[str]:
    """Describe a node's training rows, in a few short phrases."""
    summary = view.summary
    phrases, weighted = [counted(summary.rows[node], "row")], "weighted " * view.weighted
    if isinstance(summary, ClassSummary):
        # Of two classes, every node gives the positive one, so that their risks can be compared.
        two = len(view.labels) == 2
        shown = view.positive if two else int(view.prediction[node])
        low, high = (percent(end[node, shown]) for end in summary.interval())
        share = percent(summary.shares[node, shown])
        of = f" of {visible(view.labels[shown])}:" * two
        phrases.append(f"{weighted}share{of} {share} ({low} to {high})")
        probability = percent(probabilities(view, summary)[node, shown])
        if probability != share and not view.tree.slopes:  # `outcome` then gives it
            phrases.append(f"predicted {probability}")
    elif isinstance(summary, EffectSummary):
        low, high = (rounded(end[node], summary.std[0]) for end in summary.interval())
        span = f" ({low} to {high})" * (low != "nan")
        phrases += [
            *arm_sizes(view, node),
            f"{weighted}mean effect {own_mean(summary, node)}{span}",
        ]
    elif isinstance(summary, RegressionSummary) and summary.exposure is not None:
        low, high = (rounded(end[node], summary.std[0]) for end in summary.interval())
        phrases.append(weighted + total_over_exposure(summary, node))
        phrases.append(f"{weighted}rate {own_mean(summary, node)} ({low} to {high})")
    elif isinstance(summary, RegressionSummary):
        mean, low, high = (
            amount(view, value, summary.std[0])
            for value in (summary.mean[node], *summary.quantiles[node, [1, 3]])
        )
        phrases += [f"{weighted}mean {mean}", f"quartiles {low} to {high}"]
    elif isinstance(summary, SurvivalSummary):
        phrases.append(counted(summary.events[node], "event"))
        if summary.competing is not None:
            phrases.append(f"{summary.competing[node]:,} competing")
        else:
            phrases.append(weighted + median(view, summary, node))
        # With slopes, a row's risk is worked out from its leaf's.
        if summary.has_causes or view.horizon is not None or view.tree.slopes:
            phrases += risks(view, node, weighted)
    elif isinstance(summary, PolicySummary):
        for k in shown_labels(view, node):
            reward = rounded(summary.mean[node, k], summary.std[0].max())
            received = f" ({summary.received[node, k]:,} received it)" * summary.knows_received
            phrases.append(f"{weighted}reward of {visible(view.labels[k])}: {reward}{received}")
    reason = overruled(view, node)
    return phrases + [reason] * bool(reason)
