"""Sum up the runs of `slopes` as Markdown. Two methods meet on the splits that both have run."""

from collections.abc import Iterator

import pandas as pd

from annealtree.study.presentation.our_results.ratios import ratio_of_means
from benchmarks.heldout.report import SMALL, paired, ratio

_INTRODUCTION = """\
# Trees with slopes on held-out rows

`python -m benchmarks.heldout.slopes` writes this page. A loss is the Brier score or the squared
error, over that of one leaf. For survival it is the Brier score at the cohort's median time, over
Kaplan and Meier's. Lower is better. A table's loss is a mean over its splits, of which a small
table gets up to five, and a large one may get only one. No setting was chosen on these tables, but
early trials of the teacher saw 32 of the suite's 60.

A *term* is a split, a slope or a coefficient, and each level of a category costs a rival one. Every
method is tuned on its training rows, and may use fewer terms than its limit. `terms` is the mean
that it used. Each ratio is the loss of `slopes` over a rival's, with its paired 95% interval over
tables: by the bootstrap for the ratio of means, and Student's for the geometric mean. `won` and
`lost` count tables.

| Method | What it is |
|---|---|
| `slopes` | our defaults with `slopes=True`, `max_depth=5` and the limit as `max_terms` |
| `tree` | our tree without slopes: at 7 terms, 8 leaves |
| `greedy` | `slopes` with `search="greedy"`, and the same teacher and tuning |
| `forward` | a linear, logistic or Cox regression by forward selection, under a tuned ridge |
| `penalised` | that regression on every column, under the best ridge or lasso |
| `figs` | imodels' sum of trees |
| `pilot` | PILOT from fast-model-trees, cut short to keep a limit. `pilot any` has none. |
| `streed` | pystreed's tree with linear leaves, on a forest's best 12 columns (6 at depth 3) |
| `boosted` | LightGBM, as a ceiling |

`figs`, `pilot` and `streed` fit two classes as 0 and 1, and are not run on survival."""


def _groups(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    plain, small = runs["task"] != "survival", runs["rows"] < SMALL
    masks = {
        "Two classes and regression": plain,
        f"Two classes and regression, under {SMALL:,} rows": plain & small,
        f"Two classes and regression, {SMALL:,} rows or more": plain & ~small,
        "Survival": ~plain,
        f"Survival, under {SMALL:,} rows": ~plain & small,
        "Two classes": runs["task"] == "classification",
        "Regression": runs["task"] == "regression",
    }
    # Only methods that take every task belong in a group of them all.
    general = runs["method"].isin(runs.loc[~plain, "method"])
    masks |= {"All three tasks": general, f"All three tasks, under {SMALL:,} rows": general & small}
    return {title: runs[mask] for title, mask in masks.items()}


def _comparisons(runs: pd.DataFrame) -> Iterator[dict]:
    for limit in (7, 4, 12):
        for method in runs["method"].unique():
            methods = [method]
            if method != "slopes" and len(paired(runs, ["slopes", method], limit)):
                methods.append("slopes")
            means, terms = (paired(runs, methods, limit, of) for of in ("loss", "terms"))
            if not len(means):
                continue
            row = {"limit": limit, "method": method, "tables": len(means)}
            row |= {"splits": means["splits"].sum(), "terms": f"{terms[method].mean():,.1f}"}
            row["loss"] = f"{means[method].mean():.3f}"
            if len(methods) == 2 and len(means) > 1:
                losses = means["slopes"], means[method]
                found = ratio(*(loss.clip(lower=1e-6) for loss in losses))
                row["ratio of means"] = _span(ratio_of_means(*losses))
                row["geometric mean"] = _span(found)
                row |= {"won": found["won"], "lost": found["lost"]}
            yield row


def _span(found: dict[str, float]) -> str:
    return "{ratio:.3f} ({low:.3f} to {high:.3f})".format(**found)


def _each_table(runs: pd.DataFrame) -> Iterator[dict]:
    for (task, table, rows), part in runs[runs["limit"].isin([7, 0])].groupby(
        ["task", "table", "rows"]
    ):
        losses = part.groupby("method", sort=False)["loss"].mean().map("{:.3f}".format)
        yield {"task": task, "table": table, "rows": rows} | losses.to_dict()


def markdown(runs: pd.DataFrame) -> str:
    """Return the report on the runs of all methods, leaving out what has not been run."""
    runs = runs.reset_index(drop=True)
    runs.loc[(runs["method"] == "pilot") & (runs["limit"] == 0), "method"] = "pilot any"
    sections = {title: _comparisons(part) for title, part in _groups(runs).items()}
    parts = [_INTRODUCTION]
    for title, rows in (sections | {"Each table's loss at 7 terms": _each_table(runs)}).items():
        if cells := [{key: str(value) for key, value in row.items()} for row in rows]:
            table = pd.DataFrame(cells).fillna("").to_markdown(index=False, disable_numparse=True)
            parts += [f"## {title}", table]
    return "\n\n".join(parts) + "\n"
