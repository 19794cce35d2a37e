"""A tree as a table, with one rule a leaf."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.explain.conditions import Condition, trace
from annealtree.explain.slopes import worded
from annealtree.explain.times import numbers_at_risk, risk_time
from annealtree.explain.view import TreeView
from annealtree.explain.words import cell, probabilities
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.effect import EffectSummary
from annealtree.tasks.policy import PolicySummary
from annealtree.tasks.regression import QUANTILES, RegressionSummary
from annealtree.tasks.survival import SurvivalSummary


def rule_words(path: dict[int, Condition], exact: bool) -> str:
    """Write a path's conditions. Unless `exact`, leave out the cases that training never met."""
    terms = [condition.words(exact, bracket=len(path) > 1) for condition in path.values()]
    return " and ".join([*map(cell, terms[:1]), *terms[1:]]) or "all rows"


def _survival_measures(view: TreeView, summary: SurvivalSummary) -> dict[str, Any]:
    curves = [summary.curve(node) for node in range(view.tree.n_nodes)]
    measures: dict[str, Any] = {"events": summary.events}
    if summary.has_causes:
        measures["competing"] = summary.competing
    else:
        measures["median"] = np.array([curve.median for curve in curves])
    if summary.has_causes or view.horizon is not None:
        time, name = risk_time(view), "incidence" if summary.has_causes else "risk"
        risk, low, high = np.transpose([summary.risk(node, time) for node in range(len(curves))])
        at_risk = np.concatenate([numbers_at_risk(curve, np.array([time])) for curve in curves])
        measures |= {"time": np.full(len(risk), time), name: risk}
        measures |= {f"{name}_low": low, f"{name}_high": high, "at_risk": at_risk}
        predicted = [summary.predicted_risk(node, time) for node in range(len(curves))]
        measures[f"predicted_{name}"] = np.array(predicted)
    return measures


def _measures(view: TreeView) -> dict[str, Any]:
    """Return the task's own columns, with one entry a node."""
    summary = view.summary
    if isinstance(summary, EffectSummary):
        low, high = summary.interval()
        counts = () if summary.received is None else summary.received.T
        by_arm = {f"received[{arm}]": n for arm, n in zip(view.arms, counts, strict=False)}
        return {"effect": summary.mean, "effect_low": low, "effect_high": high} | by_arm
    if isinstance(summary, RegressionSummary):
        quantiles = zip(QUANTILES, summary.quantiles.T, strict=True)
        spread = {"mean": summary.mean, "std": summary.std} | {f"{q:.0%}": v for q, v in quantiles}
        if summary.exposure is not None:
            spread = {
                "exposure": summary.exposure,
                "total": summary.mean * summary.exposure,
            } | spread
        return spread | dict(zip(("mean_low", "mean_high"), summary.interval(), strict=True))
    if isinstance(summary, SurvivalSummary):
        return _survival_measures(view, summary)
    if isinstance(summary, ClassSummary):
        low, high = summary.interval()
        by_label = {"probability": probabilities(view, summary), "share": summary.shares}
        by_label |= {"share_low": low, "share_high": high}
    else:
        assert isinstance(summary, PolicySummary)
        low, high = summary.interval()
        by_label = {"reward": summary.mean, "reward_low": low, "reward_high": high}
        by_label |= {"received": summary.received} if summary.knows_received else {}
    return {
        f"{measure}[{view.labels[k]}]": values[:, k]
        for k in view.order or range(len(view.labels))
        for measure, values in by_label.items()
    }


def _with_slopes(view: TreeView, columns: dict[str, Any]) -> dict[str, Any]:
    """Put each leaf's slopes beside its value, and rename what is only where they start."""
    paths = map(view.tree.slopes_to, view.tree.leaves)
    said = ["; ".join(str(worded(view, slope)) for slope in path) for path in paths]
    table = {}
    for name, values in columns.items():
        predicted = name.startswith(("prediction", "probability[", "predicted_"))
        table["base_" * predicted + name] = values
        if name == "prediction":
            table["slopes"] = said
    return table


def export_rules(view: TreeView) -> pd.DataFrame:
    """Return one row a leaf, indexed by the number that `apply` gives.

    Any row at all meets exactly one `rule`. `short_rule` leaves out the missing values and
    levels that training never met.
    """
    leaves = view.tree.leaves
    _, paths = trace(view)
    prediction: Any = view.prediction[leaves]
    if view.labels:
        prediction = [cell(view.labels[int(k)]) for k in prediction]
    columns = {
        "rule": [rule_words(paths[leaf], exact=True) for leaf in leaves],
        "short_rule": [rule_words(paths[leaf], exact=False) for leaf in leaves],
        "prediction": prediction,
        "rows": view.summary.rows[leaves],
        "weight": view.summary.weight[leaves],
    }
    columns |= {name: values[leaves] for name, values in _measures(view).items()}
    if view.tree.slopes:
        columns = _with_slopes(view, columns)
    if isinstance(view.summary, PolicySummary):
        columns["outcome"] = cell(view.target_name or "reward")
        columns["better"] = "lower" if view.lower_is_better else "higher"
    if view.arms:
        columns["outcome"] = cell(view.target_name or "reward")
        columns["control"], columns["treated"] = map(cell, view.arms)
    return pd.DataFrame(columns, index=pd.Index(leaves, name="leaf"))
