"""An evaluation of effects in words."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.intervals import Z_95
from annealtree.explain.words import arm_name, counted, rounded, visible
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE
from annealtree.rewards.evaluation.sensitivity import AVERAGE
from annealtree.rewards.evaluation.verdict import what_would_erase

_LEVEL = 0.05
# Two halves' effects must differ by this many standard errors of the average, for 80% power.
_DETECTABLE = 2 * (Z_95 + 0.8416)


def effect_writer(table: pd.DataFrame) -> Callable[[float], str]:
    """Return how to write a table's effects: alike, to two digits of the narrowest interval.

    Differences of risks are written in percentage points.
    """
    factor = 100 if "ratio" in table else 1
    widths = factor * (table["high"] - table["low"]).to_numpy(float)
    narrowest = widths[widths > 0].min() if (widths > 0).any() else 1.0
    decimals = max(int(factor > 1), 1 - math.floor(math.log10(narrowest)))
    form = f"z.{decimals}f" if decimals <= 6 and narrowest < 1e6 else ".3g"
    return lambda effect: format(factor * effect, form)


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def _amount(found: Any, effect: float) -> str:
    return effect_writer(found.arms)(effect) + " percentage points" * ("ratio" in found.arms)


def average(found: Any) -> str:
    """Say what the average effect is, and whether it is clear."""
    control, treated = map(arm_name, (found.tree.control_, found.tree.treated_))
    if (share := found.overall["unsupported"]) >= UNKNOWABLE_SHARE:
        return (
            f"The average effect of {treated} against {control} cannot be known: {share:.0%} of "
            "the rows had next to no chance of one of them, or of being followed under it, so the "
            "figure rests on extrapolation."
        )
    (estimate, low, high), write = found.average, effect_writer(found.arms)
    outcome = visible(found.outcome) or "the outcome"
    outcome = f"the chance of {outcome}" if "ratio" in found.arms else outcome
    figures = f"{_amount(found, estimate)} (95% interval {write(low)} to {write(high)})"
    if low > 0 or high < 0:
        change = "raises" if low > 0 else "lowers"
        return f"Against {control}, {treated} {change} {outcome}. The average effect is {figures}."
    return (
        f"There is no evidence that {treated}, against {control}, changes {outcome} on average. "
        f"The average effect is {figures}."
    )


def heterogeneity(found: Any) -> list[str]:
    """Say first whether the effect differs among rows, and then how far to trust that."""
    p, among = found.heterogeneity_p, "these subgroups" if found.prespecified else "rows"
    if np.isnan(p):
        return [
            f"Too few rows or groups can be compared to tell if the effect differs among {among}."
        ]
    if p > _LEVEL:
        missed = _DETECTABLE * (found.average.high - found.average.low) / (2 * Z_95)
        sentences = [
            f"There is no evidence that the effect differs among {among} ({_p(p)}).",
            "That does not show that it is the same: even between two equal subgroups named in "
            f"advance, these data could well miss a difference under {_amount(found, missed)}.",
        ]
        lone = (
            f"The leaves alone suggest a difference ({_p(found.leaves_p)}), but it is only a lead."
        )
        return sentences + [lone] * (found.leaves_p <= _LEVEL)
    risk = "ratio" in found.arms
    sentences = [
        f"There is evidence that the effect differs among {among} ({_p(p)}), measured as a "
        f"difference in {'risk' if risk else 'means'}."
    ]
    own = found.leaves_p if np.isnan(found.tree_p) else found.tree_p
    if not found.prespecified and not np.isnan(own):
        shown = "bear out" if own <= _LEVEL else "do not confirm"
        sentences.append(f"Rows that did not choose the tree {shown} its pattern ({_p(own)}).")
    if found.ratios_p <= _LEVEL:
        sentences.append(f"The leaves' risk ratios differ too ({_p(found.ratios_p)}).")
    elif risk:
        tested = f", and the leaves show no evidence against that ({_p(found.ratios_p)})"
        sentences.append(
            "One risk ratio for all would also give a larger difference where the risk is higher"
            f"{tested * (found.ratios_p > _LEVEL)}."
        )
    return sentences


def _leaves(found: Any, tree: str) -> str:
    """Say which tree the leaves belong to, and which rows estimated them."""
    own = int(found.leaves["rows"].sum())
    rest, rows = int(found.overall["rows"]) - own, counted(own, "row")
    if found.splits_from == "part" and len(found.leaves) == 1:
        return f"No subgroups were found by {tree}, grown on {counted(rest, 'row')}."
    return {
        "part": f"The subgroups are the leaves of {tree}, grown on {counted(rest, 'row')}. Their "
        f"figures come from the other {own:,}.",
        "fixed": f"The subgroups were fixed in advance, so their figures come from all {rows}.",
        "earlier": f"The subgroups are the leaves of {tree}, from an earlier fit. Their figures "
        f"come from all {rows}, and hold only if these rows did not suggest the splits.",
        "none": "The tree, grown on part of the rows, found no subgroups.",
    }[found.splits_from]


def _other_arms(found: Any) -> list[str]:
    """Account for the rows of a leaf that neither arm's count includes."""
    rows, control, treated = found.leaves[["rows", "rows_control", "rows_treated"]].sum()
    other = counted(int(rows - control - treated), "row")
    said = f"The leaves include {other} of other arms, whose outcomes are not compared."
    return [said] * bool(rows > control + treated)


def _slopes(found: Any) -> list[str]:
    """Give each slope's held-out estimate."""
    sentences = []
    for row in found.slopes.dropna().itertuples():
        slope, low, high = (rounded(value) for value in (row.slope, row.low, row.high))
        where = f" beneath node {row.node}" * bool(row.node)
        sentences.append(
            f"In held-out rows{where}, the effect changes by {slope} ({low} to {high}) "
            f"{visible(row.step)}{f', within {row.limits}' * bool(row.limits)}."
        )
    return sentences


def verdict(found: Any) -> str:
    """Return the verdict of an `EffectEvaluation`."""
    sentences = [average(found), *heterogeneity(found), _leaves(found, "one tree (.tree)")]
    sentences += _other_arms(found) + _slopes(found)
    if found.splits_from == "part":
        sentences.append("A tree fitted to all rows may have other leaves.")
    if len(found.leaves) > 1 and (n_unknown := found.leaves["effect"].isna().sum()):
        sentences.append(
            f"In {n_unknown} of the {len(found.leaves)} leaves the effect cannot be known, since "
            "too few rows had, or could have had, one of the arms."
        )
    if not found.randomised:
        sentences.append("These are effects only if the features hold every confounder.")
        sentences.append(what_would_erase(found, AVERAGE, "the average effect"))
    return " ".join(filter(None, [*sentences, *found.notes]))


def caption(found: Any) -> str:
    """Return the notes of a forest plot."""
    sentences = [_leaves(found, "a tree"), *_other_arms(found), *_slopes(found)]
    overall = np.nan if found.prespecified else found.heterogeneity_p
    tests = {
        "Test for any difference in effect": overall,
        "Test for a difference among the subgroups": found.leaves_p,
        "Among their risk ratios": found.ratios_p,
    }
    sentences += [f"{name}: {_p(p)}." for name, p in tests.items() if not np.isnan(p)]
    return " ".join([*sentences, "Estimates are adjusted for the features; counts are not."])
