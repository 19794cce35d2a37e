"""How far the rewards can be trusted: the inner models' held-out scores, and overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

from annealtree.core.survival import follow_up_concordance
from annealtree.explain.words import cell
from annealtree.learners.censoring import MIN_FOLLOWED
from annealtree.rewards.estimation.crossfit import Observed, Predictions, inverse_weights
from annealtree.rewards.estimation.outcomes import Outcome

_RISK_LEVELS = 200


def _score(metric: Callable[..., float], truth: Any, guess: Any, weight: np.ndarray) -> float:
    varied = len(truth) > 1 and truth.min() < truth.max()
    return float(metric(truth, guess, sample_weight=weight)) if varied else np.nan


def _outcome_score(outcome: Outcome, fitted: np.ndarray, weight: np.ndarray, name: str) -> float:
    if name != "harrell_c":
        metric = roc_auc_score if name == "outcome_auc" else r2_score
        return _score(metric, outcome.value, fitted, weight)
    if not outcome.event.any():
        return np.nan
    # Each distinct risk costs a pass, so near ranks are tied. That moves C by under 0.001 or so.
    rank = np.unique(np.round(-fitted / (abs(fitted).max() or 1), 8), return_inverse=True)[1]
    return follow_up_concordance(outcome.follow_up, rank * _RISK_LEVELS // (rank.max() + 1), weight)


def diagnostics_table(
    data: Observed, predictions: Predictions, floor: np.ndarray, modelled: bool
) -> pd.DataFrame:
    """Return the table that `RewardEstimator.diagnostics` describes."""
    rows = np.flatnonzero(data.weight > 0)
    predictions = predictions.take(rows)
    outcome, weight = data.outcome.take(rows), data.weight[rows]
    weights = inverse_weights(data, rows, predictions, floor) * weight[:, None]
    score = "harrell_c" if outcome.censored else "outcome_auc" if outcome.binary else "outcome_r2"
    records = []
    for k, chance in enumerate(predictions.propensity.T):
        arm = data.assignment.column[rows] == k
        record: dict[str, Any] = {"rows": int(arm.sum())}
        if modelled:
            fitted = predictions.fitted[arm]
            record[score] = _outcome_score(outcome.take(arm), fitted, weight[arm], score)
        record |= {
            "propensity_auc": _score(roc_auc_score, arm, chance, weight),
            "propensity_min": chance.min(),
            "propensity_median": np.median(chance),
            "n_floored": int((chance < floor[k]).sum()),
            "effective_rows": weights[:, k].sum() ** 2 / ((weights[:, k] ** 2).sum() or 1.0),
        }
        if outcome.censored:
            record["n_censored"] = int((arm & ~outcome.known).sum())
            floored = outcome.known & (predictions.followed < MIN_FOLLOWED)
            record["n_censoring_floored"] = int((arm & floored).sum())
        records.append(record)
    return pd.DataFrame(
        records, pd.Index(list(map(cell, data.treatments.labels)), name="treatment")
    )
