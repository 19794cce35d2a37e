"""An evaluation's tables: predicted beside observed, the decision curve, and scores as text."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core import scores
from annealtree.explain.words import cell
from annealtree.tasks.survival import SurvivalSummary
from annealtree.validation.outcomes import Censored, Classes, Forecast, Numbers, ObservedOutcome

_ROWS_PER_BIN = 30
_THRESHOLDS = np.arange(1, 100) / 100
_SCORE_NAMES = {
    "accuracy": "Accuracy ↑",
    "balanced_accuracy": "Balanced accuracy ↑",
    "sensitivity": "Sensitivity ↑",
    "specificity": "Specificity ↑",
    "ppv": "Positive predictive value ↑",
    "npv": "Negative predictive value ↑",
    "f1": "F1 ↑",
    "mean_cost": "Mean cost ↓",
    "net_benefit": "Net benefit ↑",
    "concordance": "Concordance ↑",
    "integrated_brier": "Integrated Brier score ↓",
    "auc": "AUC ↑",
    "brier": "Brier score ↓",
    "scaled_brier": "Scaled Brier score ↑",
    "r2": "R² ↑",
    "rmse": "RMSE ↓",
    "mae": "Mean absolute error ↓",
    "poisson_deviance": "Poisson deviance ↓",
    "gamma_deviance": "Gamma deviance ↓",
    "tweedie_deviance": "Tweedie deviance ↓",
    "observed_over_expected": "Observed over expected (ideally 1)",
    "observed_minus_expected": "Observed minus expected (ideally 0)",
    "calibration_slope": "Calibration slope (ideally 1)",
}


def score_name(score: str) -> str:
    """Return the heading of a score, such as "f1" or "f1[died]". An arrow points to the better."""
    name, _, label = score.partition("[")
    return _SCORE_NAMES[name].replace(" ↑", f" for {label[:-1]} ↑" if label else " ↑")


def _writer(size: float) -> Callable[[float], str]:
    """Return a format with the decimals that give a number of this size three digits."""
    decimals = max(0, 2 - int(np.floor(np.log10(np.nan_to_num(size) or 1.0))))
    return lambda value: f"{value:z.{decimals}f}"


def with_intervals(estimates: Iterable[Any]) -> list[str]:
    """Write some estimates and their intervals, all to the decimals that the widest one needs."""
    rows = np.array(list(estimates), dtype=float)
    widths = np.nan_to_num(rows[:, 2] - rows[:, 1])
    write = _writer(3 * widths.max() or float(np.abs(np.nan_to_num(rows)).max()))
    return [
        "undefined"
        if np.isnan(value)
        else write(value) + f" ({write(low)} to {write(high)})" * bool(high > low)
        for value, low, high in rows
    ]


def compared(truth: ObservedOutcome, forecast: Forecast, sets: dict[Any, Any]) -> pd.DataFrame:
    """Return the mean prediction and the observed value in each of some sets, given as masks."""
    predicted, found = truth.predicted(forecast), []
    for chosen in sets.values():
        members = np.flatnonzero(chosen & (truth.calibrated_weight > 0))
        row: dict[str, Any] = {"rows": len(members)}
        if truth.binary is not None:
            row["events"] = np.count_nonzero(truth.binary[0][members])
        row |= dict.fromkeys(["predicted", "observed", "low", "high"], np.nan)
        if len(own := predicted[members]):
            # Taken from the first, the mean of equal predictions is exactly that prediction.
            row["predicted"] = own[0] + np.average(own - own[0], weights=truth.weight[members])
            row["observed"], row["low"], row["high"] = truth.observed(members, forecast)
        found.append(row)
    return pd.DataFrame(found, list(sets))


def leaf_predictions(tree: Any, truth: ObservedOutcome) -> pd.Series:
    """Return what each leaf predicts, with no rows to go by. Under a slope that is NaN."""
    leaves, fitted = tree.tree_.leaves, tree._fitted
    if isinstance(tree.summary_, SurvivalSummary):
        assert isinstance(truth, Censored)
        values: Any = [float(tree.summary_.predicted_risk(k, truth.times[-1])) for k in leaves]
    elif isinstance(truth, Numbers):
        values = fitted.prediction[leaves]
    else:
        values = truth.predicted(Forecast(fitted.prediction, fitted.found.estimates).take(leaves))
    sloped = np.zeros(len(leaves), dtype=bool)
    for slope in tree.tree_.slopes:
        sloped |= tree.tree_.beneath(slope.node, leaves)
    return pd.Series(values, leaves).mask(sloped)


def leaf_table(
    tree: Any, leaf: np.ndarray, truth: ObservedOutcome, forecast: Forecast, held_out: np.ndarray
) -> pd.DataFrame:
    """Compare predicted and observed in each leaf's held-out rows."""
    rules = tree.export_rules()
    table = compared(truth, forecast, {node: (leaf == node) & held_out for node in rules.index})
    if table["predicted"].isna().any():
        table["predicted"] = table["predicted"].fillna(leaf_predictions(tree, truth))
    if isinstance(truth, Classes) and truth.positive is None and not tree.tree_.slopes:
        table["class"] = rules["prediction"]
    return table.assign(rule=rules["short_rule"]).rename_axis("leaf")


def calibration_table(truth: ObservedOutcome, forecast: Forecast, most_sets: int) -> pd.DataFrame:
    """Compare predicted and observed in a few sets of rows with similar predictions."""
    kept, place = truth.calibrated_weight > 0, np.full(len(truth.weight), -1)
    _, rank, counts = np.unique(
        truth.predicted(forecast)[kept], return_inverse=True, return_counts=True
    )
    n_bins = min(most_sets, max(2, len(rank) // _ROWS_PER_BIN))
    if len(counts) > n_bins:  # equal predictions stay together
        rank = ((counts.cumsum() - counts / 2) * n_bins // len(rank))[rank]
    place[kept] = rank
    return compared(truth, forecast, dict(enumerate(place == k for k in np.unique(rank))))


def confusion_table(truth: ObservedOutcome, forecast: Forecast) -> pd.DataFrame | None:
    """Count the rows by observed and predicted class, in the outcome's own order."""
    if not isinstance(truth, Classes):
        return None
    n_classes, kept = len(truth.classes), truth.weight > 0
    counts = np.zeros((max(n_classes, truth.label.max() + 1), n_classes), dtype=np.int64)
    np.add.at(counts, (truth.label[kept], truth.chosen(forecast)[kept]), 1)
    names, order = [*map(cell, truth.classes), "(any other)"], truth.order or range(n_classes)
    table = pd.DataFrame(counts, names[: len(counts)], names[:n_classes])
    table = table.iloc[[*order, *range(n_classes, len(counts))], list(order)]
    return table.rename_axis(index="observed", columns="predicted")


def decision_curve(truth: ObservedOutcome, *forecasts: Forecast) -> pd.DataFrame | None:
    """Return the net benefit of the first forecast. Any others are those of the folds."""
    if truth.binary is None:
        return None
    risks, rows = [truth.predicted(forecast) for forecast in forecasts], []
    for threshold in _THRESHOLDS:
        own, *by_fold = (truth.net_benefit(risk, threshold) for risk in risks)
        found = scores.interval(own, truth.weight, truth.group, by_fold)
        rows.append((*found, truth.net_benefit(np.ones(1), threshold).value))
    columns = ["net_benefit", "low", "high", "treat_all"]
    return pd.DataFrame(rows, pd.Index(_THRESHOLDS, name="threshold"), columns)
