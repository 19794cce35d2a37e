"""One self-contained HTML page. Jinja escapes every value, so the user's text stays text."""

import base64
import io
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import annealtree
from annealtree.explain.caveats import footnotes
from annealtree.explain.names import displayed
from annealtree.explain.words import evidence, outcome, percent, rounded
from annealtree.report.data import OwnData
from annealtree.report.evidence import NO_SPLIT, Comparison, Fit, Validation
from annealtree.report.redaction import quotations, redacted
from annealtree.validation.stability import SIMILAR, Stability
from annealtree.validation.tables import score_name, with_intervals

_COLUMN_INCHES = 62 / 6  # the page's 62 rem, at 96 pixels an inch
_STABILITY_HEADS = {
    "split": "Split",
    "depth": "Depth",
    "similar": "A similar split",
    "same_feature": "On the same column",
    "thresholds": "Their thresholds",
    "slopes": "Their slopes",
    "anywhere": "Anywhere",
    "root": "At the root",
}


def _picture(figure: Any) -> str:
    """Return a figure as the address of an image, and close it."""
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    plt.close(figure)
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _cells(table: pd.DataFrame, index: str | None = None, shares: bool = False) -> dict[str, Any]:
    """Return a table's heads and rows as text. With `shares`, floats are percentages."""

    def text(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if np.isnan(value) else f"{value:.0%}" if shares else rounded(value)

    rows = table.itertuples(index=index is not None, name=None)
    return {
        "heads": [index] * (index is not None) + list(table),
        "rows": [list(map(text, row)) for row in rows],
    }


def _tree_picture(tree: Any, horizon: float | None) -> str:
    """Draw the tree downward if that fits the page at full size, and otherwise sideways."""
    figures = [
        tree.plot(fontsize=10.5, direction=way, horizon=horizon).figure for way in ("down", "right")
    ]
    figures.sort(key=lambda figure: max(figure.get_figwidth(), _COLUMN_INCHES))
    plt.close(figures[1])
    return _picture(figures[0])


def _leaf_table(evaluation: Any, task: str) -> pd.DataFrame:
    """Return each leaf's predicted and observed value as text."""
    leaves = evaluation.leaves
    spread = float(np.ptp(leaves["predicted"]))

    def write(value: float) -> str:
        return rounded(value, spread) if task == "regression" else percent(value)

    observed = [
        "unknown"
        if np.isnan(value)
        else write(value) + (f" ({write(low)} to {write(high)})" if high > low else "")
        for value, low, high in leaves[["observed", "low", "high"]].to_numpy()
    ]
    table = leaves.filter(["rule", "class"]).rename(columns=str.capitalize)
    rows, predicted = leaves["rows"].map("{:,}".format), leaves["predicted"].map(write)
    events = {"Events": leaves["events"].map("{:,}".format)} if "events" in leaves else {}
    return table.assign(Rows=rows, **events, Predicted=predicted, Observed=observed)


def _evaluation(evaluation: Any, data: OwnData) -> dict[str, Any]:
    """Return what the page shows of an evaluation of a tree or of a policy."""
    if data.task == "policy":
        names, estimates = evaluation.table.index.str.capitalize(), evaluation.table
        shown = {"verdict": evaluation.verdict, "picture": _picture(evaluation.plot().figure)}
    else:
        names, estimates = evaluation.scores.index.map(score_name), evaluation.scores
        rivals = [name for name in evaluation.rivals if name != NO_SPLIT]
        shown = {
            "quantity": evaluation.quantity,
            "picture": _picture(evaluation.plot(rivals=rivals)),
            "decisions": evaluation.decision_curve is not None,
            "notes": [note for note in evaluation.notes[1:] if note not in data.warnings],
        }
        if len(evaluation.trees) == 1:
            shown["leaves"] = _cells(_leaf_table(evaluation, data.task), "Leaf")
    texts = [with_intervals([row])[0] for row in estimates.to_numpy()]
    for name in getattr(evaluation, "cannot_be_known", ()):
        texts[estimates.index.get_loc(name)] = "cannot be known"
    return shown | {"scores": _cells(pd.DataFrame({"Estimate (95% interval)": texts}, names), "")}


def _harmless(tree: Any, *cohorts: OwnData) -> set[str]:
    """Return the quotations that the page's notes and warnings may keep."""
    rare = {str(level) for column in tree.schema_ for level in column.rare}
    common = set().union(*(cohort.common for cohort in cohorts)) - rare
    levels = [level for column in tree.schema_ for level in column.levels]
    return quotations([*common, *levels, *cohorts[0].columns.index, *tree._view().labels])


def render(
    data: OwnData,
    fit: Fit,
    comparison: Comparison,
    stability: Stability,
    validation: Validation | None = None,
) -> str:
    """Return the page."""
    tree, found = fit.tree, comparison.evaluation
    horizon = found.horizon if data.task == "survival" else None
    view = displayed(tree._view(), None, None, horizon, None)
    leaves = tree.export_rules()[["short_rule"]].set_axis(["Rule"], axis=1)
    leaves["Prediction"] = [outcome(view, leaf) for leaf in leaves.index]
    leaves["Training rows"] = ["; ".join(evidence(view, leaf)) for leaf in leaves.index]
    policy = own = second = None
    with data.recording():
        picture = _tree_picture(tree, horizon)
        if data.task == "policy":
            diagnostics = fit.rewards.diagnostics().rename(columns=lambda c: c.replace("_", " "))
            policy = {
                "verdict": found.verdict,
                "notes": [note for note in found.notes if note not in found.verdict],
                "diagnostics": _cells(diagnostics, "treatment"),
                "picture": _picture(fit.rewards.plot_diagnostics()),
            }
        else:
            own = _evaluation(found, data)
        if validation is not None:
            second = _evaluation(validation.evaluation, validation.data) | {"data": validation.data}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    harmless = _harmless(tree, data, *([] if validation is None else [validation.data]))
    environment.filters["redacted"] = lambda message: redacted(message, harmless)
    template = files("annealtree.report").joinpath("page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        data=data,
        tree=tree,
        picture=picture,
        policy=policy,
        own=own,
        second=second,
        horizon=fit.horizon if policy else horizon,
        footnotes=footnotes(view),
        text=tree.export_text(horizon=horizon),
        columns=_cells(data.columns.rename(columns=str.capitalize), "Column"),
        leaves=_cells(leaves, "Leaf"),
        scores=_cells(comparison.table, "Method"),
        splits=_cells(stability.splits.rename(columns=_STABILITY_HEADS), shares=True),
        used=_cells(stability.columns.rename(columns=_STABILITY_HEADS), "Column", shares=True),
        sizes=stability.n_splits.tolist(),
        n_folds=found.folds.max() + 1,
        similar=SIMILAR,
        version=annealtree.__version__,
    )


def write_page(
    out: str | Path,
    data: OwnData,
    fit: Fit,
    comparison: Comparison,
    stability: Stability,
    validation: Validation | None = None,
) -> Path:
    """Write the page, and its folder if need be."""
    page, path = render(data, fit, comparison, stability, validation), Path(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    return path
