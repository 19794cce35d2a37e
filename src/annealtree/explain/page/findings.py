"""What the page says of a node: its prediction, and a table of estimates with their intervals."""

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
    """A prediction under its heading, a remark on it, and a table whose first row is its header.

    `value` is the prediction as a number, unless it is a label. Both are before any slopes.
    """

    heading: str
    outcome: str
    remark: str
    table: list[list[str]]
    value: float | None = None


def prediction_of(view: TreeView, label: int) -> str:
    """Say that a class is predicted."""
    return f"{_heading(view)}: {words.visible(view.labels[label])}."


def _heading(view: TreeView) -> str:
    return f"Prediction for {words.visible(view.target_name)}" if view.target_name else "Prediction"


def _reason(view: TreeView, node: int) -> str:
    reason = words.overruled(view, node)
    return f"It was {reason}." * bool(reason)


def _own(view: TreeView, measure: str) -> str:
    return f"{'weighted ' * view.weighted}{measure}".capitalize()


def _classes(view: TreeView, summary: ClassSummary) -> list[Finding]:
    (low, high), chance = summary.interval(), words.probabilities(view, summary)
    share, plain, found = _own(view, "share in training"), not view.tree.slopes, []
    for node in range(view.tree.n_nodes):
        table = [["Class", *["Predicted chance"] * plain, share, f"{_INTERVAL} of the share"]]
        table += [
            [
                words.visible(view.labels[k]),
                *[words.percent(chance[node, k])] * plain,
                words.percent(summary.shares[node, k]),
                words.span(words.percent, low[node, k], high[node, k]),
            ]
            for k in words.shown_labels(view, node)
        ]
        remark = _reason(view, node)
        if len(view.labels) != 2:
            found.append(Finding(_heading(view), words.outcome(view, node), remark, table))
            continue
        heading = f"Predicted {'weighted ' * view.weighted}chance of {words.positive_class(view)}"
        if not view.tree.slopes_to(node):
            remark = f"{prediction_of(view, int(view.prediction[node]))} {remark}".strip()
        risk = float(chance[node, view.positive])
        found.append(Finding(heading, words.percent(risk), remark, table, risk))
    return found


def _means(view: TreeView, summary: RegressionSummary) -> list[Finding]:
    write, (low, high) = partial(words.rounded, spread=summary.std[0]), summary.interval()
    found = []
    for node, (mean, quantiles) in enumerate(zip(summary.mean, summary.quantiles, strict=True)):
        table = [
            [_own(view, "mean in training"), f"{_INTERVAL} of the mean", "Middle 90% of rows"],
            [
                write(mean),
                words.span(write, low[node], high[node]),
                words.span(write, *quantiles[[0, -1]]),
            ],
        ]
        if summary.exposure is not None:  # one row's rate says little
            table[0] = [_own(view, "rate in training"), f"{_INTERVAL} of the rate", "From"]
            table[1][2] = words.total_over_exposure(summary, node)
        outcome = words.outcome(view, node)
        how = " and ".join(view.adjustments) or "adjusted by the fit"
        remark = f"It differs from this group's mean, since predictions are {how}."
        remark *= outcome != write(mean) and not view.tree.slopes
        found.append(Finding(_heading(view), outcome, remark, table, float(view.prediction[node])))
    return found


def _effects(view: TreeView, summary: EffectSummary) -> list[Finding]:
    write, (low, high) = partial(words.rounded, spread=summary.std[0]), summary.interval()
    found = []
    for node, mean in enumerate(summary.mean):
        table = [
            [_own(view, "mean effect in training"), _INTERVAL],
            [write(mean), words.span(write, low[node], high[node])],
        ]
        effect = float(view.prediction[node])
        found.append(Finding("Predicted effect", write(effect), words.aim_of(view), table, effect))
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
                words.span(write, low[node, k], high[node, k]),
                *[f"{summary.received[node, k]:,}"] * known,
            ]
            for k in words.shown_labels(view, node)
        ]
        outcome, remark = words.outcome(view, node), f"{_reason(view, node)} {words.aim_of(view)}"
        found.append(Finding("Prescribed treatment", outcome, remark.strip(), table))
    return found


def table_times(view: TreeView, summary: SurvivalSummary) -> list[float]:
    """Return the times at which the page gives a survival tree's risks."""
    first, last = first_time(summary.curve(0)), summary.curve(0).time[-1]
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(first, last)
    return sorted({risk_time(view), *(float(f"{t:.12g}") for t in ticks if first < t <= last)})


def _risks(view: TreeView, summary: SurvivalSummary) -> list[Finding]:
    horizon, times, sloped = risk_time(view), table_times(view, summary), bool(view.tree.slopes)
    name = "cumulative incidence" if summary.has_causes else "risk of the event"
    measure, predicts = _own(view, name), sloped or summary.predicted is not None
    found = []
    for node in range(view.tree.n_nodes):
        table = [[words.time_axis(view), measure + " in training" * predicts, _INTERVAL]]
        table += [[f"{time:.12g}", *words.risk_at(summary, node, time)] for time in times]
        risk, interval = words.risk_at(summary, node, horizon)
        heading, remark = measure, f"{_INTERVAL}: {interval}."
        risks, at = summary.predicted_risk(node, times), times.index(horizon)
        if predicts:
            heading, whole = f"Predicted {name}", ", for this whole group" * sloped
            remark = f"{measure} in training{whole}: {risk} ({_INTERVAL}: {interval})."
            risk = words.percent(risks[at])
            if not sloped or view.tree.feature[node] < 0:
                for row, cell in zip(table, [heading, *map(words.percent, risks)], strict=True):
                    row.insert(1, cell)
        if not sloped:
            remark += f" Against all training rows, this group has {words.outcome(view, node)}."
        heading = f"{heading} {words.by_time(view, horizon)}"
        found.append(Finding(heading, risk, remark, table, float(risks[at])))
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
