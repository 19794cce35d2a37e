"""An evaluation of a policy in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from annealtree.estimators.policy import OptimalPolicyTree
from annealtree.rewards.evaluation.sensitivity import ODDS_RATIOS
from annealtree.tables.column import as_level

_RIVALS = {
    "gain over best single": "the best single treatment",
    "gain over lottery": "a lottery that treats the same shares",
    "gain over current": "current practice",
}


def _tailors(tree: OptimalPolicyTree) -> bool:
    return len(set(tree._fitted.prediction[tree.tree_.leaves])) > 1


def _finding(found: Any, gain: str, rival: str) -> str:
    """Say how the policy does against one rival."""
    if gain in found.cannot_be_known:
        share = found.extrapolated if found.unsupported is None else found.unsupported[gain]
        lack, late = "overlap", ""
        if found.short_follow_up:
            lack, late = (
                "overlap in treatment and follow-up",
                " or of being followed to the horizon",
            )
        return (
            f"Without {lack}, the gain over {rival} cannot be known: {share:.0%} of the rows "
            f"where the two differ had next to no chance of one of the treatments{late}, so the "
            "figure rests on extrapolation."
        )
    _, low, high = found.table.loc[gain]
    if low > 0 or high < 0:
        return f"The policy does {'better' if low > 0 else 'worse'} than {rival}."
    return f"There is no evidence that the policy beats {rival}."


def verdict(found: Any) -> str:
    """Return the verdict of a `PolicyEvaluation`."""
    single, lottery, current = _RIVALS
    if any(map(_tailors, found.policies)):
        limit = " that the budget allows for all" * found.policies[0]._is_rationed()
        sentences = [_finding(found, single, _RIVALS[single] + limit)]
        if lottery in found.table.index:
            sentences.append(_finding(found, lottery, _RIVALS[lottery]))
    else:
        sentences = ["The policy gives all rows one treatment: it found no gain from tailoring."]
    if current in found.cannot_be_known:
        sentences.append(_finding(found, current, _RIVALS[current]))
    elif "policy" in found.cannot_be_known and not {single, lottery} & {*found.cannot_be_known}:
        sentences.append("Its value cannot be known: many rows lack the evidence for it.")
    sentences.append(found.aim)
    clear = found.gain_interval[0] > 0 and not found.cannot_be_known
    return " ".join(sentences if clear else [*sentences, *found.notes])


def disagreements(trees: Sequence[OptimalPolicyTree], policy: Any) -> tuple[str, ...]:
    """Explain the figures that follow when the folds differ, or differ from a fitted `policy`."""
    notes, given = [], getattr(policy, "best_estimator_", policy)
    n_tailored = sum(map(_tailors, trees))
    if 0 < n_tailored < len(trees):
        notes.append(
            f"The folds disagree on whether to tailor: {n_tailored} of their {len(trees)} trees "
            "did, and the gain comes from those alone. So it need not be 0 even if the tree "
            "fitted to all rows is one leaf."
        )
    elif hasattr(given, "tree_") and _tailors(given) != bool(n_tailored):
        yours, theirs = (
            ("one treatment", "several") if n_tailored else ("several treatments", "one")
        )
        notes.append(
            f"The tree that you fitted prescribes {yours}, but each tree grown here, on fewer "
            f"rows, prescribes {theirs}. The figures are for those, so the case for tailoring is "
            "fragile."
        )
    singles = Counter(as_level(tree.best_single_) for tree in trees)
    if len(singles) > 1:
        votes = ", ".join(f"{count} chose {label!r}" for label, count in singles.most_common())
        notes.append(
            f"The folds disagree on the best single treatment ({votes}). Each choice is scored on "
            "rows that did not make it, so its value, and the policy's, can be worse than that "
            "of every treatment."
        )
    return tuple(notes)


def what_would_erase(found: Any, gain: str, name: str) -> str:
    """Say what would erase a gain, if there is one and the treatment was not randomised."""
    if found.randomised or found.tipping_points is None or gain not in found.tipping_points.index:
        return ""
    if not found.tipping_points.loc[gain, "interval"] > 1:
        return ""
    estimate, interval = (
        f"{ratio:.2f}" if ratio <= ODDS_RATIOS[-1] else f"over {ODDS_RATIOS[-1]:.0f}"
        for ratio in found.tipping_points.loc[gain]
    )
    return (
        f"To erase {name}, a hidden confounder would have to change the odds of treatment by a "
        f"factor of {estimate}; to bring its interval to 0, by {interval}."
    )
