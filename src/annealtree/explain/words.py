"""The wording of numbers and leaves, which the text, the DOT export and the figures share."""

import math
import re

import numpy as np

from annealtree.explain.view import TreeView
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.policy import PolicySummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
MOST_LABELS = 6


def visible(text: object) -> str:
    """Return a user's text as typed, but for control characters, which become escapes."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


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


def percent(share: float) -> str:
    """Write a share to a tenth of a per cent, and as 0% or 100% only if it is exactly that."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def probabilities(view: TreeView, summary: ClassSummary) -> np.ndarray:
    """Return what `predict_proba` gives at each node."""
    return summary.shares if view.probabilities is None else view.probabilities


def shown_labels(view: TreeView, node: int) -> list[int]:
    """Choose the classes or treatments to show at a node: all, or the chosen one and its rivals."""
    summary, chosen = view.summary, int(view.prediction[node])
    if isinstance(summary, ClassSummary):
        distance = -summary.shares[node]
    else:
        assert isinstance(summary, PolicySummary)
        distance = np.abs(summary.mean[node] / 2 - summary.mean[node, chosen] / 2)
    distance[chosen] = -np.inf
    return sorted(np.argsort(distance, kind="stable")[:MOST_LABELS].tolist())


def outcome(view: TreeView, node: int) -> str:
    """Say what the tree predicts at a node."""
    summary, prediction = view.summary, view.prediction[node]
    if isinstance(summary, SurvivalSummary):
        return f"{'subdistribution ' * summary.has_causes}hazard ratio {rounded(prediction)}"
    if isinstance(summary, RegressionSummary):
        return rounded(prediction, summary.std[0])
    return visible(view.labels[int(prediction)])


def incidence_time(summary: SurvivalSummary) -> float:
    """Choose a round time at which to compare incidences: a tenth of all rows are followed past."""
    everyone = summary.curve(0)
    time = everyone.time[everyone.at_risk >= everyone.at_risk.max() / 10][-1]
    span = time - everyone.time[0]
    unit = 10.0 ** math.floor(math.log10(span / 2)) if span > 0 else 0.0
    return float(f"{time // unit * unit:.12g}") if unit else float(time)


def prognosis(summary: SurvivalSummary, node: int, interval: bool = False) -> str:
    """Give a node's median survival time, or with competing causes its cumulative incidence."""
    if summary.has_causes:
        time = incidence_time(summary)
        risk, low, high = (percent(float(value)) for value in summary.risk(node, time))
        if time > summary.curve(node).time[-1] and summary.curve(node).survival[-1] > 0:
            risk = f"at least {risk}"
        return f"incidence {risk} by {time:.12g}" + f" ({low} to {high})" * interval
    time = summary.curve(node).median
    return f"median {rounded(time) if math.isfinite(time) else 'not reached'}"


def evidence(view: TreeView, node: int) -> list[str]:
    """Describe a node's training rows, in a few short phrases."""
    summary = view.summary
    phrases = [counted(summary.rows[node], "row")]
    if isinstance(summary, ClassSummary):
        # Of two classes, every node gives the second, so that the nodes' risks can be compared.
        two = len(view.labels) == 2
        shown = 1 if two else int(view.prediction[node])
        low, high = (percent(end[node, shown]) for end in summary.interval())
        share = percent(summary.shares[node, shown])
        of = f" of {visible(view.labels[shown])}:" * two
        phrases.append(f"share{of} {share} ({low} to {high})")
        if (probability := percent(probabilities(view, summary)[node, shown])) != share:
            phrases.append(f"predicted {probability}")
    elif isinstance(summary, RegressionSummary):
        mean, low, high = (
            rounded(value, summary.std[0])
            for value in (summary.mean[node], *summary.quantiles[node, [1, 3]])
        )
        phrases += [f"mean {mean}", f"quartiles {low} to {high}"]
    elif isinstance(summary, SurvivalSummary):
        phrases.append(counted(summary.events[node], "event"))
        if summary.competing is not None:
            phrases.append(f"{summary.competing[node]:,} competing")
        phrases.append(prognosis(summary, node, interval=True))
    elif isinstance(summary, PolicySummary):
        for k in shown_labels(view, node):
            reward = rounded(summary.mean[node, k], summary.std[0].max())
            received = f" ({summary.received[node, k]:,} received it)" * summary.knows_received
            phrases.append(f"reward of {visible(view.labels[k])}: {reward}{received}")
    return phrases
