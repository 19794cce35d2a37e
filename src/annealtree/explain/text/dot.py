"""A tree in Graphviz's DOT language."""

import textwrap

from annealtree.explain.caveats import footnotes
from annealtree.explain.conditions import trace, unseen_rules
from annealtree.explain.slopes import slope_lines
from annealtree.explain.view import TreeView
from annealtree.explain.words import before_slopes, counted, evidence, outcome

_LINE = 60


def _quoted(lines: list[str]) -> str:
    # Graphviz expands backslash codes and HTML entities inside a label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    # It also limits the length of one quoted string, but joins several with "+".
    return '"' + '\\n" + "'.join(line.translate(escapes) for line in lines) + '"'


def export_dot(view: TreeView) -> str:
    """Write the tree as a digraph whose nodes have the numbers that `apply` gives."""
    tree = view.tree
    branches, _ = trace(view)
    notes = ["A missing value takes the bold branch."] * bool(branches)
    notes += unseen_rules(view, "right") + "\n".join(footnotes(view)).splitlines()
    lines = [
        f"graph [ordering=out, fontname=Helvetica, fontsize=10, label={_quoted(notes)}];",
        "node [shape=box, fontname=Helvetica];",
        "edge [fontname=Helvetica, arrowhead=none];",
    ]
    for node, parent in enumerate(tree.parent.tolist()):
        slopes = slope_lines(view, node)
        if tree.feature[node] < 0:
            value = outcome(view, node) + before_slopes(view, node)
            label = _quoted([f"leaf {node}: {value}", *slopes, *evidence(view, node)])
            lines.append(f'{node} [label={label}, style=filled, fillcolor="#e3eff7"];')
        else:
            rows = counted(view.summary.rows[node], "row")
            label = _quoted([*slopes, branches[node + 1].name, rows])
            lines.append(f"{node} [label={label}, style=rounded];")
        if parent >= 0:
            branch = branches[node]
            wrapped = textwrap.wrap(
                branch.label(), _LINE, break_long_words=False, break_on_hyphens=False
            )
            width = 2.5 if branch.missing else 1
            lines.append(f"{parent} -> {node} [label={_quoted(wrapped)}, penwidth={width}];")
    return "digraph tree {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
