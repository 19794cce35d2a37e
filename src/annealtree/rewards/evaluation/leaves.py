"""The leaves of one tree, judged on rows that did not choose them."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.estimators.policy import is_thin, warn_of_thin_leaves
from annealtree.explain.words import cell
from annealtree.rewards.evaluation.evidence import UNKNOWN
from annealtree.rewards.evaluation.scores import HEADLINES, Scores
from annealtree.tables.column import as_level
from annealtree.tables.treatments import place_of, positions


def describe_leaves(scores: Scores, table: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables `leaves` and `effects` of a `PolicyEvaluation`."""
    (tree,), data = scores.trees, scores.data
    reached, labels = tree.apply(table), data.treatments.labels
    summary: Any = tree.summary_
    leaves, effects, thin = [], [], []
    for leaf, rule in zip(tree.tree_.leaves, tree.export_rules()["short_rule"], strict=True):
        weight = data.weight * (reached == leaf)
        k = scores.places[tree._fitted.prediction[leaf]]
        counts = scores.evidence.received(weight > 0)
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
            estimate = scores.evidence.widened(estimates[HEADLINES[name]], given - rival, weight)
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


def _effect(
    scores: Scores, weight: np.ndarray, counts: np.ndarray, k: int, other: int
) -> dict[str, Any]:
    """Compare two treatments on the rows of positive weight."""
    evidence = scores.evidence
    known = evidence.can_compare(weight, other, k)
    estimate = evidence.effect(weight, other, k) if known else UNKNOWN
    return {
        "alternative": cell(scores.data.treatments.labels[other]),
        "received_treatment": counts[k],
        "received_alternative": counts[other],
        **dict(zip(("effect", "effect_low", "effect_high"), estimate, strict=True)),
        "unsupported": evidence.unsupported(weight, other, k),
    }


def chosen_effects(effects: pd.DataFrame, labels: tuple[Any, ...], against: Any) -> pd.DataFrame:
    """Return one effect a leaf: against this treatment if there is one, or else the first."""
    wanted = np.zeros(len(effects), dtype=bool)
    if against is not None:
        place = place_of("against", against, labels)
        wanted = positions(effects["alternative"], tuple(map(cell, labels))) == place
    by_leaf = wanted.reshape(-1, len(labels) - 1)
    return effects.iloc[np.arange(len(by_leaf)) * by_leaf.shape[1] + by_leaf.argmax(axis=1)]
