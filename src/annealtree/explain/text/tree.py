"""A tree, and the path of one row through it, as plain text."""

import math

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.explain.caveats import footnotes
from annealtree.explain.conditions import trace, unseen_rules
from annealtree.explain.pairs import worked_out
from annealtree.explain.view import TreeView
from annealtree.explain.words import aim_of, counted, evidence, outcome, visible
from annealtree.tables.column import UNSEEN


def _leaf(view: TreeView, node: int) -> str:
    return f"{outcome(view, node)}  [leaf {node}; {'; '.join(evidence(view, node))}]"


def export_text(view: TreeView) -> str:
    """Write the tree with one line a branch, and footnotes on missing values and unseen levels."""
    tree = view.tree
    branches, _ = trace(view)
    root = f"all rows: {outcome(view, 0)}  [{'; '.join(evidence(view, 0))}]"
    lines = [root if branches else f"all rows -> {_leaf(view, 0)}"]
    indent, starred = {0: ""}, False
    for node, parent in enumerate(tree.parent.tolist()[1:], 1):
        branch, first = branches[node], node == parent + 1
        indent[node] = indent[parent] + ("|   " if first else "    ")
        line = indent[parent] + ("|-- " if first else "`-- ") + branch.words(exact=False)
        if branch.missing and not branch.saw_missing and not branch.only_missing:
            line, starred = line + " *", True
        lines.append(f"{line} -> {_leaf(view, node)}" if tree.feature[node] < 0 else line)
    notes = ["* A missing value goes this way too; training met none here."] * starred
    notes += unseen_rules(view, "second") + footnotes(view)
    return "\n".join(lines + [""] * bool(notes) + notes)


def explain_row(view: TreeView, row: np.ndarray) -> str:
    """Tell, a split at a time, how one encoded row reaches its leaf."""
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
        elif math.isnan(value):
            level = "a rare or unseen level" if branch.column.rare_share else "an unseen level"
            said = f"missing or {level}" if branch.column.kind == "ordered" else "missing"
            reason = said + ", which training never met here" * (not branch.saw_missing)
        elif branch.column.kind == "category" and value == UNSEEN:
            reason = f"a level {'rare or ' * bool(branch.column.rare_share)}unseen in training"
        else:
            reason = visible(branch.column.format_value(value))
        rows = counted(view.summary.rows[node], "training row")
        lines.append(f"{branch.name} is {reason}, so it takes the branch {test} ({rows}).")
    return "\n".join([*lines, f"Prediction: {_leaf(view, node)} {aim_of(view)}".rstrip()])
