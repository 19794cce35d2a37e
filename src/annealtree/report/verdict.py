"""The plain sentences that open a report. Each claim of a difference follows from an interval."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from annealtree.explain.words import arm_name, counted
from annealtree.report.evidence import (
    NO_SPLIT,
    WITH_SLOPES,
    Comparison,
    Validation,
    error_of,
    standing,
)
from annealtree.report.subject import Subject
from annealtree.rewards.evaluation import effect_words
from annealtree.rewards.evaluation.sensitivity import AVERAGE
from annealtree.rewards.evaluation.verdict import what_would_erase
from annealtree.validation.forecasts import model_forecast
from annealtree.validation.stability import Stability

_FEW_ROWS = 30
_SURNAMES = ("Cox", "Fine-Gray", "Poisson", "Tweedie")


class Verdict(NamedTuple):
    """Paragraphs under their headings, and then the reasons for doubt."""

    paragraphs: dict[str, str]
    doubts: list[str]


def _joined(items: Iterable[str], last: str = "and") -> str:
    *most, final = items
    return f"{', '.join(most)} {last} {final}" if most else final


def _has_rules(tree: Any) -> bool:
    return bool(tree.n_splits_ or tree.tree_.slopes)


def _shape(subject: Subject) -> str:
    """Say what a tree with some split or slope does, as the rest of a sentence about it."""
    tree, names = subject.view.tree, subject.view.schema.names
    split_on = dict.fromkeys(names[j] for k in tree.splits for j in tree.columns_of(k, len(names)))
    rows = counted(len(subject.data.X), "row")
    said = f"starts all {rows} from the same value."
    if split_on:
        said = f"sorts the {rows} into {len(tree.leaves)} groups, by {_joined(split_on)}."
    if sloped := dict.fromkeys(names[slope.feature] for slope in tree.slopes):
        said += f" It then moves each row's prediction up or down with {_joined(sloped)}."
    return said


def _what(subject: Subject, found: Any) -> list[str]:
    tree, X, truth = subject.tree, subject.data.X, found._truth
    values = truth.predicted(model_forecast(tree, X, truth))
    low, high = (subject.write(value, np.ptp(values)) for value in (values.min(), values.max()))
    span = f"The predicted {subject.quantity} runs from {low} to {high}."
    if subject.data.task == "classification" and not subject.is_risk:
        low, span = tree.predict(X[:1])[0], f"It predicts the {subject.quantity} of each."
    if _has_rules(tree):
        return [f"The tree {_shape(subject)}", span]
    return [
        f"The tree has no split: it gives all {counted(len(X), 'row')} the same "
        f"{subject.quantity}, {low}.",
        "That does not show that nothing matters, only that no rule earned its place here.",
    ]


def _skill(subject: Subject, found: Any, where: str) -> list[str]:
    """Compare the tree with no tree, and give one score in everyday words."""
    how = standing(found, NO_SPLIT)
    claim = "it is not clearly better" if how == "unclear" else f"it predicts clearly {how}"
    # The first cohort's average may be far off in a second, where any nearer constant beats it.
    explained = {"brier": "scaled_brier", "rmse": "r2"}.get(error_of(found))
    if how == "better" and explained and found.scores.loc[explained, "estimate"] <= 0:
        how, claim = "unclear", "it is no better"
    if how != "better" and subject.is_risk and standing(found, NO_SPLIT, "auc") == "better":
        claim = f"it tells higher risks from lower ones, but on the whole {claim}"
    if how == "better" and subject.is_risk and standing(found, NO_SPLIT, "auc") != "better":
        claim = f"it does not clearly tell higher risks from lower ones, though {claim}"
    score = "auc" if subject.is_risk else "mae" if subject.data.task == "regression" else "accuracy"
    write: Any = subject.write if score == "mae" else "{:.0%}".format
    value, low, high = found.scores.loc[score]
    unit = subject.data.units.get(subject.data.target) if subject.data.exposure is None else None
    figure = write(value) + f" {unit}" * bool(unit and score == "mae")
    span = f" (95% interval {write(low)} to {write(high)})" * bool(high > low)
    other = write(found.rivals[NO_SPLIT].scores.loc[score, "estimate"])
    meaning = {
        "auc": f"Of two rows, one with {subject.outcome} and one without, it ranks the right one "
        f"higher {figure} of the time{span}. A coin would manage 50%.",
        "mae": f"It misses by {figure} on average{span}, against {other} without the tree.",
        "accuracy": f"It is right for {figure} of rows{span}, against {other} without the tree.",
    }[score]
    if score == "auc" and len(found.trees) == 1:  # a second cohort: the first has explained it
        meaning = f"It ranks the right one of two rows higher {figure} of the time{span}."
    first = f"{where}, {claim} than giving every row the same prediction."
    return [first, meaning] if np.isfinite(value) else [first]


def _excess(found: Any, rival: str) -> str:
    """Say how much more or less error the tree has than a rival."""
    ours, theirs = (
        each.scores["estimate"][error_of(found)] for each in (found, found.rivals[rival])
    )
    way = "more" if ours > theirs else "less"
    if ours >= 2 * theirs:
        return "at least twice the error"
    share = abs(ours / theirs - 1)
    return f"{'under 1%' if share < 0.01 else format(min(share, 0.99), '.0%')} {way} error"


def _rivals(found: Any) -> list[str]:
    """Sort the rivals by the tree's standing, with the bad news first."""
    by_standing: dict[str, list[str]] = {"worse": [], "better": [], "unclear": []}
    for name, rival in found.rivals.items():
        if name not in (NO_SPLIT, WITH_SLOPES):
            how, label = standing(found, name), rival.label
            label = label if label.startswith(_SURNAMES) else label.lower()
            label = "an ordinary tree" if name == "cart" else f"a {label}"
            by_standing[how].append(label + f" ({_excess(found, name)})" * (how != "unclear"))
    unclear = by_standing.pop("unclear")
    sentences = [
        f"It predicts clearly {how} than {_joined(labels)}."
        for how, labels in by_standing.items()
        if labels
    ]
    if unclear:
        sentences.append(f"These data show no clear difference from {_joined(unclear, 'or')}.")
    if "auc" in found.scores.index:
        ranking = standing(found, "regression", "auc")
        if ranking not in ("unclear", standing(found, "regression")):
            sentences.append(f"But it ranks the rows clearly {ranking} than the regression does.")
    return sentences


def _miscalibration(found: Any, where: str) -> list[str]:
    """Say in which ways the predictions are clearly off."""
    faults = {
        "calibration_slope": (1, "too extreme", "too close together"),
        "observed_over_expected": (1, "too high on average", "too low on average"),
        "observed_minus_expected": (0, "too high on average", "too low on average"),
    }
    ends = found.scores.reindex(faults)[["low", "high"]].to_numpy()
    said = [
        below if high < ideal else above
        for (ideal, below, above), (low, high) in zip(faults.values(), ends, strict=True)
        if high > low and not low - 1e-9 <= ideal <= high + 1e-9
    ]
    return [f"{where}, its predictions are {_joined(said)}."] if said else []


def _fragility(subject: Subject, stability: Stability) -> list[str]:
    """Name the rules that seldom return, and any leaf that rests on few rows."""
    doubts, splits, tree = [], stability.splits, subject.view.tree
    if shaky := splits["split"][splits["similar"] < 0.5].tolist():
        which = f"{len(shaky)} of its {len(splits)} rules" if len(splits) > 1 else "Its one rule"
        named = list(dict.fromkeys(shaky))
        doubts.append(
            f"{which} may be chance: {'; '.join(named[:3])}{'; and others' * (len(named) > 3)}. "
            "Most trees that were fitted to part of the rows had nothing similar."
        )
    if len(tree.splits) and (fewest := subject.view.summary.rows[tree.leaves].min()) < _FEW_ROWS:
        doubts.append(f"The smallest group has only {counted(fewest, 'row')}.")
    return doubts


def _of_prediction(subject: Subject, comparison: Comparison, second: Validation | None) -> Verdict:
    found, unseen = comparison.evaluation, "On rows that it had not seen"
    said = {"What it is": _what(subject, found)}
    if grown := _has_rules(subject.tree):
        said["How well it predicts"] = _skill(subject, found, unseen)
    said["Beside other models"] = _rivals(found)
    doubts = _miscalibration(found, unseen) * grown
    if not grown and any(map(_has_rules, found.trees)):
        doubts.append(
            "The scores are of trees fitted to part of the rows, some of which had rules."
        )
    if comparison.sloped is not None:
        said["A better choice"] = [
            "A tree with slopes, which can also follow steady trends, predicts clearly better: "
            f"beside it, this one has {_excess(found, WITH_SLOPES)}. It is shown below."
        ]
    if second is not None:
        where = f"In the {counted(len(second.data.X), 'row')} of {second.data.name}"
        skill = _skill(subject, second.evaluation, where) if grown else []
        said["In a second cohort"] = skill + _rivals(second.evaluation)
        doubts += _miscalibration(second.evaluation, "In the second cohort")
    doubts += ["The tree shows what goes with the outcome, not what causes it."] * grown
    return Verdict({head: " ".join(sentences) for head, sentences in said.items()}, doubts)


def _of_policy(subject: Subject, comparison: Comparison, second: Validation | None) -> Verdict:
    def finding(evaluation: Any) -> str:
        return replace(evaluation, notes=(), outcome=subject.outcome).verdict

    arms, counts = np.unique(subject.tree.predict(subject.data.X), return_counts=True)
    shares = _joined(f"{arm_name(arm)} to {n:,}" for arm, n in zip(arms, counts, strict=True))
    what = f"It gives {arm_name(arms[0])} to every row."
    if len(arms) > 1:
        what = f"It {_shape(subject)} It gives {shares}."
    effects = [replace(each, outcome=subject.outcome) for each in comparison.effects]
    said = {
        "What it is": f"The tree is a policy: a rule for choosing the treatment. {what}",
        "Whether tailoring helps": finding(comparison.evaluation),
    }
    for each in effects:
        sentences = effect_words.average(each), effect_words.heterogeneity(each)[0]
        said[f"The effect of {arm_name(each.tree.treated_)}"] = " ".join(sentences)
    if second is not None:
        said["In a second cohort"] = finding(second.evaluation)
    doubts = []
    if "no evidence" in " ".join(said.values()):
        doubts.append(
            "No evidence of a difference is not proof of none: there may be too few rows."
        )
    if not comparison.evaluation.randomised:
        doubts.append(
            "Unless the treatment was randomised, these are effects only if the table holds "
            "everything that bears on both the treatment and the outcome."
        )
        for each in effects:
            name = f"the effect of {arm_name(each.tree.treated_)}"
            doubts += filter(None, [what_would_erase(each, AVERAGE, name)])
    if subject.data.cause:
        doubts.append("A treatment that raises the competing events looks better here.")
    return Verdict(said, doubts)


def verdict(
    subject: Subject, comparison: Comparison, stability: Stability, second: Validation | None = None
) -> Verdict:
    """Say what the tree is, how well it does beside its rivals, and what to distrust."""
    judge = _of_policy if subject.data.task == "policy" else _of_prediction
    paragraphs, doubts = judge(subject, comparison, second)
    untested = ["It has not been tested on data from another place or time."] * (second is None)
    return Verdict(paragraphs, [*_fragility(subject, stability), *doubts, *untested])
