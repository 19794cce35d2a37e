"""The figures and tables that the page's template asks for.

A figure is a list of pictures: one for a laptop or for paper, and then any for a phone. A table is
a DataFrame of text, whose index is its first column.
"""

import base64
import io
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from annealtree.explain.figures.tree import plot_tree
from annealtree.explain.text.leaf_table import export_rules
from annealtree.explain.words import evidence, outcome, rounded
from annealtree.report.data import OwnData
from annealtree.report.evidence import error_of, standing
from annealtree.report.subject import Subject
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE
from annealtree.rewards.evaluation import effect_words
from annealtree.validation.forecasts import model_forecast
from annealtree.validation.tables import leaf_table, score_name, with_intervals

_PAGE, _PHONE = 7.1, 3.5  # in inches, of 96 pixels
_MOST_FEATURES = 10
# The tree's standing, said of the rival in whose row it stands.
_STANDINGS = {
    "better": "clearly worse than the tree",
    "worse": "clearly better than the tree",
    "unclear": "no clear difference",
}
_STABILITY_HEADS = {
    "split": "Rule",
    "similar": "Came back",
    "same_feature": "On the same column",
    "thresholds": "Its thresholds",
    "slopes": "Its slopes",
    "anywhere": "Anywhere",
    "root": "At the top",
}


class Picture(NamedTuple):
    """The address of an image, and its caption."""

    address: str
    caption: str = ""


def picture(drawn: Any) -> Picture:
    """Return a Figure, or that of an Axes, and close it."""
    image = io.BytesIO()
    drawn.figure.savefig(image, format="svg", metadata={"Date": None})
    plt.close(drawn.figure)
    address = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return Picture(address, getattr(drawn, "caption", ""))


def tree_figure(subject: Subject) -> list[Picture]:
    """Lay the tree out for each width. One too deep for that shrinks to fit."""
    draw = partial(plot_tree, subject.view, notes=False, show_risk=subject.data.task == "survival")
    pictures = []
    with suppress(ValueError):
        for width in _PAGE, _PHONE:
            pictures.append(picture(draw(width=width, fontsize=10)))
    return pictures or [picture(draw())]


def calibration_figure(subject: Subject, found: Any) -> list[Picture]:
    """Draw the tree's predictions and the regression's against what was observed."""
    named = subject.is_risk or subject.data.task == "regression"
    options = {"quantity": subject.quantity if named else None, "rivals": ["regression"]}
    widths = [_PHONE] if found.decision_curve is None else [_PAGE, _PHONE]
    return [picture(found.plot(width=width, **options)) for width in widths]


def _with_span(write: Any, value: float, low: float, high: float) -> str:
    span = f" ({write(low)}\xa0to\xa0{write(high)})" if high > low else ""
    return "not known" if np.isnan(value) else write(value) + span


def leaves(subject: Subject, found: Any, own: bool = False) -> pd.DataFrame:
    """Return each leaf's prediction and outcome: in its `own` rows, or in those of `found`."""
    tree, view, X = subject.tree, subject.view, subject.data.X
    if subject.data.task == "policy":
        table = export_rules(view)[["short_rule"]].set_axis(["Who"], axis=1)
        table["Treatment"] = [outcome(view, leaf) for leaf in table.index]
        table["In these rows"] = ["; ".join(evidence(view, leaf)) for leaf in table.index]
        return table.rename_axis("Leaf")
    truth, rows = found._truth, found.leaves
    if own:
        leaf = tree.apply(X)
        rows = leaf_table(tree, leaf, truth, model_forecast(tree, X, truth), leaf >= 0)
        if subject.data.task == "survival":  # as the figure has them, to the last digit
            known = rows.index[rows["observed"].notna()]
            risks = [tree.summary_.risk(node, found.horizon) for node in known]
            rows.loc[known, ["observed", "low", "high"]] = np.reshape(risks, (-1, 3))
    spread = float(np.ptp(rows["predicted"].fillna(0)))

    def write(value: float) -> str:
        return "" if np.isnan(value) else subject.write(value, spread)

    table = rows.filter(["rule", "class"]).rename(columns={"rule": "Who", "class": "Class"})
    table = table.join(rows.filter(["rows", "events"]).map("{:,}".format).rename(columns=str.title))
    table["Mean prediction" if view.tree.slopes else "Predicted"] = rows["predicted"].map(write)
    table["Observed"] = [
        _with_span(write, *row) for row in rows[["observed", "low", "high"]].values
    ]
    if subject.data.task == "survival":  # the figure counts the later events too
        table = table.rename(columns={"Events": "Events by then"})
    return table.rename_axis("Leaf")


def contest(found: Any) -> pd.DataFrame:
    """Return each model's two main scores, and how it stands beside the tree."""
    first = "auc" if "auc" in found.scores.index else "r2"
    table = found.table([first, error_of(found)])[: 1 + len(found.rivals)]
    table["Verdict"] = ["", *(_STANDINGS[standing(found, name)] for name in found.rivals)]
    return table.rename_axis("Model")


def scores(found: Any) -> pd.DataFrame:
    """Return all of a tree's scores, or of a policy's."""
    policy = hasattr(found, "policies")
    table = found.table.rename(str.capitalize) if policy else found.scores.rename(score_name)
    texts = pd.Series([with_intervals([row])[0] for row in table.to_numpy()], table.index)
    texts[[name.capitalize() for name in getattr(found, "cannot_be_known", ())]] = "cannot be known"
    return texts.to_frame("Estimate (95% interval)").rename_axis("")


def effects(rows: pd.DataFrame, head: str) -> pd.DataFrame:
    """Return the counts and effects of some arms, or of some leaves, against the control."""
    table = pd.DataFrame(index=pd.Index(rows.get("rule", rows.index), name=head))
    known = (rows["unsupported"] < UNKNOWABLE_SHARE).to_numpy()[:, None]

    def figures(write: Any, *columns: str) -> list[str]:
        return [_with_span(write, *row) for row in np.where(known, rows[list(columns)], np.nan)]

    for side in "treated", "control":
        counts = rows.filter([f"events_{side}", f"rows_{side}"]).map("{:,}".format)
        name = f"{side.title()}, {'events of ' * (counts.shape[1] > 1)}rows"
        table[name] = [" of ".join(row) for row in counts.to_numpy()]
    name = "Effect" + ", in percentage points" * ("ratio" in rows)
    table[name] = figures(effect_words.effect_writer(rows), "effect", "low", "high")
    if "ratio" in rows:
        table["Risk ratio of the event"] = figures(
            "{:.2f}".format, "ratio", "ratio_low", "ratio_high"
        )
    return table


def balance(found: Any) -> pd.DataFrame:
    """Return the least balanced features, each in the arm that differs most from the control."""
    sizes = found.balance[["smd_before", "smd_after"]].abs().groupby(level=1, sort=False).max()
    worst = sizes.loc[sizes.max(axis=1).nlargest(_MOST_FEATURES).index].dropna()
    table = worst.map("{:.2f}".format).set_axis(["As treated", "After weighting"], axis=1)
    return table.rename_axis("Feature")


def overlap(rewards: Any) -> pd.DataFrame:
    """Return the diagnostics of the rewards' models."""
    table = rewards.diagnostics().rename(columns=lambda name: name.replace("_", " "))
    return table.map(lambda value: "" if np.isnan(value) else rounded(value))


def shares(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of stability, with its shares as percentages."""
    table = table.filter(list(_STABILITY_HEADS)).fillna("")
    table = table.loc[:, (table != "").any()]
    table = table.map(lambda value: f"{value:.0%}" if isinstance(value, float) else value)
    table = table.rename(columns=_STABILITY_HEADS).rename_axis("Column")
    return table.set_index("Rule") if "Rule" in table else table


def columns(data: OwnData) -> pd.DataFrame:
    """Return the file's columns, with any other name that the page gives them."""
    names = [
        f"{name}: {data.shown(name)}" if data.shown(name) != name else name
        for name in data.columns.index
    ]
    return data.columns.rename(columns=str.capitalize).set_axis(pd.Index(names, name="Column"))
