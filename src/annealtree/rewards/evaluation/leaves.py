"""The leaves of one tree, judged on rows that did not choose them."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.intervals import Z_95, Estimate, mean_with_interval
from annealtree.estimators.policy import is_thin, warn_of_thin_leaves
from annealtree.explain.words import cell
from annealtree.rewards.estimation.crossfit import Observed
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE, unsupported_share
from annealtree.rewards.evaluation.scores import HEADLINES, Scores
from annealtree.tables.column import as_level, listed
from annealtree.tables.treatments import positions

# With fewer recipients of a treatment, a leaf says nothing of the spread of their outcomes.
_FEWEST_RECEIVED = 2
# Nor do fewer events say how often events happen.
_FEWEST_EVENTS = 5


def describe_leaves(scores: Scores, table: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables `leaves` and `effects` of a `PolicyEvaluation`."""
    (tree,), data = scores.trees, scores.data
    reached, labels = tree.apply(table), data.treatments.labels
    summary: Any = tree.summary_
    leaves, effects, thin = [], [], []
    for leaf, rule in zip(tree.tree_.leaves, tree.export_rules()["short_rule"], strict=True):
        weight = data.weight * (reached == leaf)
        k = scores.places[tree._fitted.prediction[leaf]]
        counts = np.bincount(data.assignment.column[weight > 0], minlength=len(labels))
        about = {"rule": rule, "treatment": cell(labels[k]), "rows": counts.sum()}
        # The training rows rank the alternatives, so that the held-out rows choose nothing.
        ranked = scores.places[np.argsort(-tree._sign() * summary.mean[leaf], kind="stable")]
        own = [_effect(scores, weight, counts, k, other) for other in ranked if other != k]
        effects += [{"leaf": leaf} | about | effect for effect in own]

        record = about | {f"received[{label}]": n for label, n in zip(labels, counts, strict=True)}
        estimates = scores.estimates(weight)
        given, single = np.eye(len(labels))[[k, scores.places[tree._best_single()]]]
        current = counts / max(counts.sum(), 1)
        for name, rival in ("value", 0), ("gain", single), ("gain_over_current", current):
            ends = name, f"{name}_low", f"{name}_high"
            estimate = _widened(estimates[HEADLINES[name]], given - rival, data, weight)
            record |= zip(ends, estimate, strict=True)
        shown = "alternative", "effect", "effect_low", "effect_high"
        record |= {name: own[0][name] for name in shown}
        leaves.append(record | {"unsupported": max(scores.unsupported(weight).values())})
        if is_thin(counts[k], counts.sum()):
            thin.append(
                f"Leaf {leaf} prescribes {as_level(labels[k])!r}, which {counts[k]:,} of its "
                f"{counts.sum():,} new rows received"
            )
    if thin:
        warn_of_thin_leaves("; ".join(thin))
    by_leaf = pd.DataFrame(leaves, pd.Index(tree.tree_.leaves, name="leaf"))
    return by_leaf, pd.DataFrame(effects).set_index("leaf")


def _widened(found: Estimate, contrast: np.ndarray, data: Observed, weight: np.ndarray) -> Estimate:
    """Where events are few, make an interval at least as wide as Agresti and Caffo's (2000).

    Rows without an event have rewards that hardly vary, which is no sign that the risk is known.
    """
    outcome = data.outcome
    if not (outcome.binary or outcome.censored):
        return found
    most, seen = outcome.horizon if outcome.mean_time else 1.0, (weight > 0) & outcome.known
    rows, low = (
        np.bincount(data.assignment.column[seen], values, len(contrast))
        for values in (None, outcome.value[seen] < most)
    )
    if not ((np.minimum(low, rows - low) < _FEWEST_EVENTS) & (contrast != 0)).any():
        return found
    share = (low + 1) / (rows + 2)
    half = Z_95 * most * float(contrast**2 @ (share * (1 - share) / (rows + 2))) ** 0.5
    middle = found.estimate
    return Estimate(middle, min(found.low, middle - half), max(found.high, middle + half))


def _effect(
    scores: Scores, weight: np.ndarray, counts: np.ndarray, k: int, other: int
) -> dict[str, Any]:
    """Compare two treatments on the rows of positive weight."""
    pair = [k, other]
    lacking = scores.lacking[:, pair]
    unsupported = unsupported_share(np.ones_like(lacking), lacking, weight)
    estimate: Any = (np.nan,) * 3
    if unsupported < UNKNOWABLE_SHARE and counts[pair].min() >= _FEWEST_RECEIVED:
        before_costs = scores.rewards[:, pair] + scores.costs[pair]
        estimate = mean_with_interval(before_costs @ [1, -1], weight, scores.group)
        contrast = np.subtract(*np.eye(len(counts))[pair])
        estimate = _widened(estimate, contrast, scores.data, weight)
    return {
        "alternative": cell(scores.data.treatments.labels[other]),
        "received_treatment": counts[k],
        "received_alternative": counts[other],
        **dict(zip(("effect", "effect_low", "effect_high"), estimate, strict=True)),
        "unsupported": unsupported,
    }


def chosen_effects(effects: pd.DataFrame, labels: tuple[Any, ...], against: Any) -> pd.DataFrame:
    """Return one effect a leaf: against this treatment if there is one, or else the first."""
    wanted = np.zeros(len(effects), dtype=bool)
    if against is not None:
        place = positions([against], labels)[0]
        if place < 0:
            raise ValueError(f"against must be one of {listed(labels, 20)}, not {against!r}.")
        wanted = positions(effects["alternative"], tuple(map(cell, labels))) == place
    by_leaf = wanted.reshape(-1, len(labels) - 1)
    return effects.iloc[np.arange(len(by_leaf)) * by_leaf.shape[1] + by_leaf.argmax(axis=1)]
