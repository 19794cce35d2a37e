"""Held-out scores of a fitted tree, ours or a peer's: the thesis's, and an honest one.

The thesis's scores never charge for a useless split, so they serve only to compare with its
tables. Every `*_scores` function returns `thesis_score`, `honest_score` and some further measures.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn.metrics import roc_auc_score

from annealtree.core.intervals import mean_interval
from annealtree.core.survival import concordance, kaplan_meier, nelson_aalen
from annealtree.study.data.splits import Split
from annealtree.tables.outcomes import read_survival, survival_target

_BRIER_TIMES = 20


def held_out_scores(tree: Any, split: Split) -> dict[str, float]:
    """Score one of our trees on a split's test rows. One that holds a peer is scored as that."""
    X_train, X = (rows[tree.feature_names_in_] for rows in (split.X_train, split.X_test))
    y_train, y, ours = split.y_train, split.y_test, not hasattr(tree, "peer_")
    if not ours:
        tree, X_train, X = tree.peer_, X_train.to_numpy(dtype=float), X.to_numpy(dtype=float)
    if split.task == "classification":
        return classification_scores(tree, X, y)
    if split.task == "regression":
        return regression_scores(tree, y_train, X, y)
    if split.task == "survival":
        return survival_scores(tree, X_train, y_train, X, y, tree.predict(X) if ours else None)
    if ours:
        chosen = y_train.columns.get_indexer(tree.predict(X))
    else:
        chosen = np.argmax(tree.predict(X) * (1 if split.maximize else -1), axis=1)
    return policy_scores(chosen, y_train, y, split.maximize)


def classification_scores(model: Any, X: Any, y: Any) -> dict[str, float]:
    """Score held-out rows by the mean of 1 - p(true class), and honestly by the Brier score.

    The Brier score is summed over the classes, and one that training never saw has probability 0.
    `auc` is the mean over the classes of one against the rest, and NaN if the rows hold one class.
    """
    proba = model.predict_proba(X)
    truth = np.asarray(y)[:, None] == np.asarray(model.classes_)
    of_truth = (proba * truth).sum(axis=1)
    mixed = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    areas = [roc_auc_score(truth[:, k], proba[:, k]) for k in mixed]
    return {
        "thesis_score": float(np.mean(1 - of_truth)),
        "honest_score": float(np.mean(1 - 2 * of_truth + (proba**2).sum(axis=1))),
        "accuracy": float(np.mean(truth[np.arange(len(truth)), proba.argmax(axis=1)])),
        "auc": float(np.mean(areas)) if areas else np.nan,
    }


def regression_scores(model: Any, y_train: Any, X: Any, y: Any) -> dict[str, float]:
    """Score held-out rows by squared error over that of the training mean, for both scores."""
    y = np.asarray(y, dtype=float)
    error = float(np.mean((y - model.predict(X)) ** 2))
    relative = _ratio(error, float(np.mean((y - np.mean(y_train)) ** 2)))
    return {"thesis_score": relative, "honest_score": relative, "rmse": error**0.5}


def policy_scores(
    chosen: Any, train_rewards: Any, rewards: Any, maximize: bool = True
) -> dict[str, float]:
    """Score prescriptions by their mean reward, under a model fitted on the held-out rows alone.

    Parameters
    ----------
    chosen : array of int
        The column of `rewards` prescribed to each held-out row.
    train_rewards, rewards : array of shape (n_rows, n_treatments)
        The training rewards choose the best single treatment, whose value is `best_single`.
    maximize : bool
        Whether a high reward is good. `gain`, over the best single treatment, is positive for a
        better policy either way. The 95% intervals treat the rewards as independent rows.
    """
    sign = 1 if maximize else -1
    rewards = np.asarray(rewards, dtype=float)
    earned = rewards[np.arange(len(rewards)), np.asarray(chosen)]
    single = rewards[:, np.argmax(sign * np.asarray(train_rewards).mean(axis=0))]
    value = float(earned.mean())
    _, value_low, value_high = mean_interval(earned)
    gain, gain_low, gain_high = mean_interval(sign * (earned - single))
    return {
        "thesis_score": value,
        "honest_score": value,
        "value_low": value_low,
        "value_high": value_high,
        "best_single": float(single.mean()),
        "gain": gain,
        "gain_low": gain_low,
        "gain_high": gain_high,
    }


def survival_scores(
    model: Any, X_train: Any, y_train: Any, X: Any, y: Any, hazard_ratio: Any = None
) -> dict[str, float]:
    """Score held-out rows by their deviance over that of one leaf.

    The thesis score refits each leaf's hazard on the held-out rows. The honest score keeps the
    training hazards. Both use the training rows' Nelson-Aalen baseline.

    Parameters
    ----------
    model : a fitted tree with `apply`
    y_train, y : structured arrays
        As in scikit-survival: the event, then the time.
    hazard_ratio : array, optional
        The model's own ratio to the baseline for each held-out row, if it shrinks its leaves. By
        default (D + 1) / (H + 1), from the events and the summed baseline of the training leaf.
    """
    train_time, train_event, _ = read_survival(y_train, len(y_train))
    time, event, _ = read_survival(y, len(y))
    leaves = np.concatenate([_leaves(model, X_train), _leaves(model, X)])
    train_leaf, leaf = np.split(np.unique(leaves, return_inverse=True)[1], [len(train_time)])
    times, baseline = nelson_aalen(train_time, train_event, np.ones(len(train_time)))
    if hazard_ratio is None:
        exposure = baseline[np.searchsorted(times, train_time)]
        events = np.bincount(train_leaf, train_event, leaf.max() + 1)
        expected = np.bincount(train_leaf, exposure, leaf.max() + 1)
        hazard_ratio = ((events + 1) / (expected + 1))[leaf]
    hazard = _baseline_at(time, times, baseline)
    refitted = np.bincount(leaf, event)[leaf] / np.bincount(leaf, hazard)[leaf]
    pooled = event.sum() / hazard.sum()

    def survival_at(grid: np.ndarray) -> np.ndarray:
        curves = np.ones((len(leaf), len(grid)))
        for number in np.unique(train_leaf):
            rows = train_leaf == number
            curve = kaplan_meier(train_time[rows], train_event[rows], np.ones(rows.sum()))
            curves[leaf == number] = curve.at(grid)
        return curves

    return {
        "thesis_score": _ratio(
            _deviance(event, refitted * hazard), _deviance(event, pooled * hazard)
        ),
        **_honest_survival_scores(time, event, hazard, hazard_ratio, survival_at),
    }


def hazard_scores(model: Any, X_train: Any, y_train: Any, X: Any, y: Any) -> dict[str, float]:
    """Score a survival model that has no leaves, by its `predict_cumulative_hazard_function`.

    A row's ratio to the baseline is its predicted hazard, averaged over the training times. As with
    a tree, the ratios are scaled so that the training rows expect as many events as they had. There
    is no thesis score, which refits leaves.
    """
    train_time, train_event, _ = read_survival(y_train, len(y_train))
    time, event, _ = read_survival(y, len(y))
    times, baseline = nelson_aalen(train_time, train_event, np.ones(len(train_time)))

    def at(curves: Any, grid: np.ndarray) -> np.ndarray:
        return np.array(
            [np.append(0.0, f(f.x))[np.searchsorted(f.x, grid, "right")] for f in curves]
        )

    grid = np.quantile(train_time, np.linspace(0, 1, 101))
    fitted, curves = (model.predict_cumulative_hazard_function(rows) for rows in (X_train, X))
    exposure = baseline[np.searchsorted(times, train_time)]
    scale = train_event.sum() / (at(fitted, grid).mean(axis=1) @ exposure)
    # A forest may predict no hazard at all, and one event would then cost infinitely much.
    ratio = np.maximum(scale * at(curves, grid).mean(axis=1), 1 / (1 + train_event.sum()))
    hazard = _baseline_at(time, times, baseline)
    honest = _honest_survival_scores(time, event, hazard, ratio, lambda t: np.exp(-at(curves, t)))
    return {"thesis_score": np.nan, **honest}


def _baseline_at(time: np.ndarray, times: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    hazard = np.append(0.0, baseline)[np.searchsorted(times, time, side="right")]
    # The floor keeps an event before the first training event from costing infinitely much.
    return np.maximum(hazard, baseline[baseline > 0].min())


def _honest_survival_scores(
    time: np.ndarray,
    event: np.ndarray,
    hazard: np.ndarray,
    hazard_ratio: np.ndarray,
    survival_at: Callable[[np.ndarray], np.ndarray],
) -> dict[str, float]:
    return {
        "honest_score": _ratio(_deviance(event, hazard_ratio * hazard), _deviance(event, hazard)),
        "concordance": concordance(time, event, np.asarray(hazard_ratio), np.ones(len(time))),
        "integrated_brier": _integrated_brier(time, event, survival_at),
    }


def _integrated_brier(
    time: np.ndarray, event: np.ndarray, survival_at: Callable[[np.ndarray], np.ndarray]
) -> float:
    """Average the Brier score between the 10th and 90th centile of time. NaN without an event.

    `survival_at(times)` gives the predicted curves, of shape (n_rows, n_times).
    """
    from sksurv.metrics import integrated_brier_score

    low, high = np.quantile(time, [0.1, 0.9])
    # The held-out rows give the censoring curve, which is then defined wherever they need it.
    # Follow-up past the grid is cut, so that it cannot fall to 0 at an event.
    y = survival_target(np.minimum(time, high), event & (time < high))
    if low == high or not y["event"].any():
        return np.nan
    grid = np.linspace(low, high, _BRIER_TIMES, endpoint=False)
    return float(integrated_brier_score(y, y, survival_at(grid), grid))


def _leaves(model: Any, X: Any) -> np.ndarray:
    # scikit-survival's `apply` does not cast its input as its `fit` does.
    if type(model).__module__.startswith("sksurv") and isinstance(X, np.ndarray):
        X = X.astype(np.float32)
    return model.apply(X)


def _ratio(loss: float, one_leaf: float) -> float:
    return loss / one_leaf if one_leaf > 0 else np.nan


def _deviance(event: np.ndarray, expected: np.ndarray) -> float:
    return float(np.sum(expected - event - xlogy(event, expected)))
