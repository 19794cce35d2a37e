"""A tree, and the path of one row through it, as plain text."""

import math

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.core.slopes import MOST_LOG, log_odds, shifted
from annealtree.explain.caveats import footnotes
from annealtree.explain.conditions import trace, unseen_rules
from annealtree.explain.pairs import worked_out
from annealtree.explain.slopes import orientation, slope_lines, worded
from annealtree.explain.times import risk_time
from annealtree.explain.view import TreeView
from annealtree.explain.words import (
    aim_of,
    amount,
    before_slopes,
    by_time,
    counted,
    evidence,
    odds,
    outcome,
    percent,
    probabilities,
    rounded,
    sloped_class,
    visible,
)
from annealtree.tables.column import UNSEEN, Column
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.regression import RegressionSummary
from annealtree.tasks.survival import SurvivalSummary


def _leaf(view: TreeView, node: int) -> str:
    value = outcome(view, node) + before_slopes(view, node)
    return f"{value}  [leaf {node}; {'; '.join(evidence(view, node))}]"


def _slopes(view: TreeView, node: int, indent: str) -> list[str]:
    stem = "|   " if view.tree.feature[node] >= 0 else "    "
    return [f"{indent}{stem}slope: {line}" for line in slope_lines(view, node)]


def export_text(view: TreeView) -> str:
    """Write the tree with one line for each branch and each slope, and then its footnotes."""
    tree = view.tree
    branches, _ = trace(view)
    overall = "" if tree.slopes else f": {outcome(view, 0)}"
    root = f"all rows{overall}  [{'; '.join(evidence(view, 0))}]"
    lines = [root if branches else f"all rows -> {_leaf(view, 0)}", *_slopes(view, 0, "")]
    indent, starred = {0: ""}, False
    for node, parent in enumerate(tree.parent.tolist()[1:], 1):
        branch, first = branches[node], node == parent + 1
        indent[node] = indent[parent] + ("|   " if first else "    ")
        line = indent[parent] + ("|-- " if first else "`-- ") + branch.words(exact=False)
        if branch.missing and not branch.saw_missing and not branch.only_missing:
            line, starred = line + " *", True
        lines.append(f"{line} -> {_leaf(view, node)}" if tree.feature[node] < 0 else line)
        lines += _slopes(view, node, indent[node])
    notes = ["* A missing value goes this way too; training met none here."] * starred
    notes += unseen_rules(view, "second") + footnotes(view)
    return "\n".join(lines + [""] * bool(notes) + notes)


def _value(column: Column, value: float) -> str:
    if math.isnan(value):
        level = "a rare or unseen level" if column.rare_share else "an unseen level"
        return f"missing or {level}" if column.kind == "ordered" else "missing"
    if column.kind == "category" and value == UNSEEN:
        return f"a level {'rare or ' * bool(column.rare_share)}unseen in training"
    return visible(column.format_value(value))


def _worked(view: TreeView, leaf: int, row: np.ndarray) -> list[str]:
    """Return the lines from a leaf's value, through each slope on its path, to the result."""
    tree, summary = view.tree, view.summary
    spread = summary.std[0] if isinstance(summary, RegressionSummary) else 0.0
    lines, terms = [f"It starts from {_leaf(view, leaf)}"], ""
    for slope in tree.slopes_to(leaf):
        column, value = view.schema[slope.feature], row[slope.feature]
        wording, (steps,) = worded(view, slope), slope.steps(row[[slope.feature]])
        added = orientation(view) * slope.coefficient(tree.link) * steps
        term = f"{'-' if added < 0 else '+'} {amount(view, abs(added), spread)}"
        term = term if tree.link == "identity" else f"x {rounded(np.exp(min(added, MOST_LOG)))}"
        said, rule = _value(column, value), f"{wording.change} {wording.step}"
        if wording.limits and (value < slope.low or value > slope.high):
            said += f", which counts as {_value(column, np.clip(value, slope.low, slope.high))}"
        if steps and (wording.limits or abs(steps) != 1):
            rule = f"{rounded(wording.way * steps)} step{'s' * int(abs(steps) != 1)} of {rule}"
        effect = f"{wording.subject} {term}" if steps else "no change"
        effect += f" ({rule})" * (rule != f"{term} {wording.step}" or not steps)
        lines.append(f"{visible(column.name)} is {said}: {effect}.")
        terms += f" {term}" * bool(steps)
    offset = tree.offset(row[None], np.array([leaf]))
    if isinstance(summary, ClassSummary):
        before = probabilities(view, summary)[leaf]
        after = shifted(before, offset * [-1, 1], "logit")
        label = view.labels[int(log_odds(before, view.cutoff) + offset[0] > 0)]
        chance = f"chance of {sloped_class(view)} {percent(after[view.positive])}"
        total = f"{odds(view, before)}{terms} = " * bool(terms) + odds(view, after)
        return [*lines, f"{visible(label)}; odds {total}; {chance}."]
    (total,) = shifted(view.prediction[leaf], offset, tree.link)
    result = outcome(view, leaf) + f"{terms} = {amount(view, total, spread)}" * bool(terms)
    if isinstance(summary, SurvivalSummary):
        time, name = risk_time(view), "incidence" if summary.has_causes else "risk"
        risk = percent(float(summary.prognosis(leaf).risk(np.array(time), offset[0])))
        result += f"; {name} {risk} {by_time(view, time)}"
    return [*lines, f"{result}."]


def explain_row(view: TreeView, row: np.ndarray) -> str:
    """Tell, a split at a time, how one encoded row reaches its leaf, and add up any slopes."""
    tree = view.tree
    branches, _ = trace(view)
    row = np.asarray(row, dtype=np.float64).reshape(len(view.schema))
    node, lines = 0, []
    while tree.feature[node] >= 0:
        tested, threshold = tree.tested(node, len(row)), tree.threshold[node]
        (value,) = values = tree.values(node, row[None], np.array([0]))
        node = node + 1 if tree.goes_left(node, values)[0] else int(tree.right[node])
        branch = branches[node]
        test = branch.words(exact=False)
        if isinstance(tested, Pair):
            reason = visible(worked_out(tested, view.schema, row, threshold))
        else:
            reason = _value(branch.column, value)
            reason += ", which training never met here" * (math.isnan(value) > branch.saw_missing)
        rows = counted(view.summary.rows[node], "training row")
        lines.append(f"{branch.name} is {reason}, so it takes the branch {test} ({rows}).")
    *sums, result = _worked(view, node, row) if tree.slopes else [_leaf(view, node)]
    return "\n".join([*lines, *sums, f"Prediction: {result} {aim_of(view)}".rstrip()])
