"""What the page says of a node: its prediction, and a table of estimates with their intervals."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from annealtree.explain import words
from annealtree.explain.times import first_time, risk_time
from annealtree.explain.view import TreeView
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.effect import EffectSummary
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


def _reason(view: TreeView, node: int) -> str:
    reason = words.overruled(view, node)
    return f"It was {reason}." * bool(reason)


def _own(view: TreeView, measure: str) -> str:
    return f"{'weighted ' * view.weighted}{measure}".capitalize()


def _classes(view: TreeView, summary: ClassSummary) -> list[Finding]:
    (low, high), chance = summary.interval(), words.probabilities(view, summary)
    found = []
    for node in range(view.tree.n_nodes):
        share = _own(view, "share in training")
        table = [["Class", "Predicted chance", share, f"{_INTERVAL} of the share"]]
        table += [
            [
                words.visible(view.labels[k]),
                words.percent(chance[node, k]),
                words.percent(summary.shares[node, k]),
                _span(words.percent, low[node, k], high[node, k]),
            ]
            for k in words.shown_labels(view, node)
        ]
        remark = _reason(view, node)
        found.append(Finding(_heading(view), words.outcome(view, node), remark, table))
    return found


def _means(view: TreeView, summary: RegressionSummary) -> list[Finding]:
    write, (low, high) = partial(words.rounded, spread=summary.std[0]), summary.interval()
    found = []
    for node, (mean, quantiles) in enumerate(zip(summary.mean, summary.quantiles, strict=True)):
        table = [
            [_own(view, "mean in training"), f"{_INTERVAL} of the mean", "Middle 90% of rows"],
            [write(mean), _span(write, low[node], high[node]), _span(write, *quantiles[[0, -1]])],
        ]
        if summary.exposure is not None:  # one row's rate says little
            table[0] = [_own(view, "rate in training"), f"{_INTERVAL} of the rate", "From"]
            table[1][2] = words.total_over_exposure(summary, node)
        outcome = words.outcome(view, node)
        how = " and ".join(view.adjustments) or "adjusted by the fit"
        remark = f"It differs from this group's mean, since predictions are {how}."
        found.append(Finding(_heading(view), outcome, remark * (outcome != write(mean)), table))
    return found


def _effects(view: TreeView, summary: EffectSummary) -> list[Finding]:
    write, (low, high) = partial(words.rounded, spread=summary.std[0]), summary.interval()
    found = []
    for node, mean in enumerate(summary.mean):
        table = [
            [_own(view, "mean effect in training"), _INTERVAL],
            [write(mean), _span(write, low[node], high[node])],
        ]
        effect = write(view.prediction[node])
        found.append(Finding("Predicted effect", effect, words.aim_of(view), table))
    return found


def _rewards(view: TreeView, summary: PolicySummary) -> list[Finding]:
    write, (low, high) = partial(words.rounded, spread=summary.std[0].max()), summary.interval()
    known, found = summary.knows_received, []
    for node, mean in enumerate(summary.mean):
        table = [["Treatment", _own(view, "mean reward"), _INTERVAL, *["Received by"] * known]]
        table += [
            [
                words.visible(view.labels[k]),
                write(mean[k]),
                _span(write, low[node, k], high[node, k]),
                *[f"{summary.received[node, k]:,}"] * known,
            ]
            for k in words.shown_labels(view, node)
        ]
        outcome, remark = words.outcome(view, node), f"{_reason(view, node)} {words.aim_of(view)}"
        found.append(Finding("Prescribed treatment", outcome, remark.strip(), table))
    return found


def _risks(view: TreeView, summary: SurvivalSummary) -> list[Finding]:
    horizon, first, last = risk_time(view), first_time(summary.curve(0)), summary.curve(0).time[-1]
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(first, last)
    times = sorted({horizon, *(float(f"{tick:.12g}") for tick in ticks if first < tick <= last)})
    name = "cumulative incidence" if summary.has_causes else "risk of the event"
    measure = _own(view, name)
    found = []
    for node in range(view.tree.n_nodes):
        table = [[words.time_axis(view), measure, _INTERVAL]]
        table += [[f"{time:.12g}", *words.risk_at(summary, node, time)] for time in times]
        risk, interval = words.risk_at(summary, node, horizon)
        heading, remark = measure, f"{_INTERVAL}: {interval}."
        if summary.predicted is not None:
            heading = f"Predicted {name}"
            remark = f"{measure} in training: {risk} ({_INTERVAL}: {interval})."
            predicted = list(map(words.percent, summary.predicted_risk(node, times)))
            table[0][1] += " in training"
            for row, cell in zip(table, [heading, *predicted], strict=True):
                row.insert(1, cell)
            risk = predicted[times.index(horizon)]
        remark += f" Against all training rows, this group has {words.outcome(view, node)}."
        found.append(Finding(f"{heading} {words.by_time(view, horizon)}", risk, remark, table))
    return found


def findings(view: TreeView) -> list[Finding]:
    """Describe each node."""
    summary = view.summary
    if isinstance(summary, SurvivalSummary):
        return _risks(view, summary)
    if isinstance(summary, ClassSummary):
        return _classes(view, summary)
    if isinstance(summary, EffectSummary):
        return _effects(view, summary)
    if isinstance(summary, RegressionSummary):
        return _means(view, summary)
    assert isinstance(summary, PolicySummary)
    return _rewards(view, summary)
