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
from annealtree.explain.words import evidence, outcome, rounded
from annealtree.report.data import OwnData
from annealtree.report.evidence import N_FOLDS, SIMILAR, Comparison, Fit, Stability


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


def render(data: OwnData, fit: Fit, comparison: Comparison, stability: Stability) -> str:
    """Return the page."""
    tree, view = fit.tree, fit.tree._view()
    leaves = tree.export_rules()[["short_rule"]].set_axis(["Rule"], axis=1)
    leaves["Prediction"] = [outcome(view, leaf) for leaf in leaves.index]
    leaves["Training rows"] = ["; ".join(evidence(view, leaf)) for leaf in leaves.index]
    policy = None
    with data.recording():
        picture = _picture(tree.plot(fontsize=11).figure)
        if comparison.evaluation is not None:
            diagnostics = fit.rewards.diagnostics().rename(columns=lambda c: c.replace("_", " "))
            policy = {
                "verdict": comparison.evaluation.verdict,
                "diagnostics": _cells(diagnostics, "treatment"),
                "picture": _picture(fit.rewards.plot_diagnostics()),
                "horizon": fit.rewards.horizon,
            }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files("annealtree.report").joinpath("page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        data=data,
        tree=tree,
        picture=picture,
        policy=policy,
        columns=_cells(data.columns.rename(columns=str.capitalize), "Column"),
        leaves=_cells(leaves, "Leaf"),
        scores=_cells(comparison.table, "Method"),
        splits=_cells(stability.splits, shares=True),
        used=_cells(stability.columns, shares=True),
        sizes=stability.n_splits.tolist(),
        n_folds=N_FOLDS,
        similar=SIMILAR,
        version=annealtree.__version__,
    )


def write_page(
    out: str | Path, data: OwnData, fit: Fit, comparison: Comparison, stability: Stability
) -> Path:
    """Write the page, and its folder if need be."""
    page, path = render(data, fit, comparison, stability), Path(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    return path
