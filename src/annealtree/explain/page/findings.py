"""What the page says of a node: its prediction, and a table of estimates with their intervals."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from annealtree.core.checks import check_amount
from annealtree.core.follow_up import TIME_TOLERANCE
from annealtree.explain import words
from annealtree.explain.view import TreeView
from annealtree.tables.column import format_number
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.policy import PolicySummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary

_INTERVAL = "95% interval"


class Finding(NamedTuple):
    """A prediction under its heading, a remark on it, and a table whose first row is its header."""

    heading: str
    outcome: str
    remark: str
    table: list[list[str]]


def _span(write: Callable[[float], str], low: float, high: float) -> str:
    finite = math.isfinite(low) and math.isfinite(high)
    return f"{write(low)} to {write(high)}" if finite else "too few rows"


def _heading(view: TreeView) -> str:
    return f"Prediction for {words.visible(view.target_name)}" if view.target_name else "Prediction"


def _classes(view: TreeView, summary: ClassSummary) -> list[Finding]:
    (low, high), chance = summary.interval(), words.probabilities(view, summary)
    found = []
    for node, chosen in enumerate(view.prediction.tolist()):
        table = [["Class", "Predicted chance", "Share in training", f"{_INTERVAL} of the share"]]
        table += [
            [
                words.visible(view.labels[k]),
                words.percent(chance[node, k]),
                words.percent(summary.shares[node, k]),
                _span(words.percent, low[node, k], high[node, k]),
            ]
            for k in words.shown_labels(view, node)
        ]
        remark = ""
        if chance[node, chosen] < chance[node].max():
            remark = "The fit's criterion chose this class, though another is likelier."
        elif summary.shares[node, chosen] < summary.shares[node].max():
            remark = "Another class was commoner in this group's training rows. The predicted "
            remark += "chance also draws on the other rows."
        found.append(Finding(_heading(view), words.outcome(view, node), remark, table))
    return found


def _means(view: TreeView, summary: RegressionSummary) -> list[Finding]:
    write, (low, high) = partial(words.rounded, spread=summary.std[0]), summary.interval()
    found = []
    for node, (mean, quantiles) in enumerate(zip(summary.mean, summary.quantiles, strict=True)):
        table = [
            ["Mean in training", f"{_INTERVAL} of the mean", "Range of the middle 90% of rows"],
            [write(mean), _span(write, low[node], high[node]), _span(write, *quantiles[[0, -1]])],
        ]
        outcome = words.outcome(view, node)
        remark = "It differs from this group's mean, since it also draws on the other rows."
        found.append(Finding(_heading(view), outcome, remark * (outcome != write(mean)), table))
    return found


def _rewards(view: TreeView, summary: PolicySummary) -> list[Finding]:
    write, (low, high) = partial(words.rounded, spread=summary.std[0].max()), summary.interval()
    known, found = summary.knows_received, []
    for node, mean in enumerate(summary.mean):
        table = [["Treatment", "Mean reward", _INTERVAL, *["Rows that received it"] * known]]
        table += [
            [
                words.visible(view.labels[k]),
                write(mean[k]),
                _span(write, low[node, k], high[node, k]),
                *[f"{summary.received[node, k]:,}"] * known,
            ]
            for k in words.shown_labels(view, node)
        ]
        found.append(Finding("Prescribed treatment", words.outcome(view, node), "", table))
    return found


def _risks(view: TreeView, summary: SurvivalSummary, horizon: float | None) -> list[Finding]:
    last = summary.curve(0).time[-1]
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, last)
    times = [float(f"{tick:.6g}") for tick in ticks if 0 < tick <= last]
    times = sorted({*times, horizon} if horizon else times)
    clock = words.visible(view.target_name) or "time"
    found = []
    for node in range(view.tree.n_nodes):
        curve, cells = summary.curve(node), {}
        for time, risk, low, high in zip(times, *summary.risk(node, times), strict=True):
            # After the last row the curve stays level, though the risk may go on rising.
            beyond = time > curve.time[-1] * (1 + TIME_TOLERANCE) and curve.survival[-1] > 0
            cells[time] = (
                "at least " * bool(beyond) + words.percent(risk),
                _span(words.percent, low, high),
            )
        table = [[f"By {clock}", "Risk of the event", _INTERVAL]]
        table += [[format_number(time), *cells[time]] for time in times]
        heading, outcome, remark = "Prediction", words.outcome(view, node), ""
        if horizon:
            heading = f"Risk of the event by {clock} {format_number(horizon)}"
            remark = f"{_INTERVAL}: {cells[horizon][1]}. This group has {outcome}."
            outcome = cells[horizon][0]
        remark += " A hazard ratio above 1 means a higher risk than in all the training rows."
        found.append(Finding(heading, outcome, remark.strip(), table))
    return found


def findings(view: TreeView, horizon: float | None) -> list[Finding]:
    """Describe each node. A survival tree with a `horizon` leads with the risk by then."""
    summary = view.summary
    if isinstance(summary, SurvivalSummary):
        time = None if horizon is None else check_amount("horizon", horizon, True, "None")
        return _risks(view, summary, time)
    if horizon is not None:
        raise ValueError("horizon needs a survival tree. Leave it out.")
    if isinstance(summary, ClassSummary):
        return _classes(view, summary)
    if isinstance(summary, RegressionSummary):
        return _means(view, summary)
    assert isinstance(summary, PolicySummary)
    return _rewards(view, summary)
