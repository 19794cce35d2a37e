"""The result figures of the thesis's chapters 3 to 5, with the published values beside ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.estimators.saving.storage import load
from annealtree.study import datasets
from annealtree.study.presentation.comparisons import NAMES, Results, means, published_by_depth
from annealtree.study.presentation.style import (
    PAGE_WIDTH,
    legend_below,
    log_axis,
    styles,
    tidy,
    tree_figure,
)

_PUBLISHED = ("peer", "local", "thesis")


def draw(name: str, results: Results) -> Figure:
    """Draw one of `FIGURES`."""
    return FIGURES[name](results, f"Figure {name.replace('_', '.')}. " if name[0].isdigit() else "")


def _lines(
    ax: Axes, labels: dict[str, str], ours: pd.DataFrame, theirs: pd.DataFrame | None
) -> dict[str, Any]:
    """Plot tables with one row a depth and one column a method. Return the legend's entries."""
    entries = {}
    for method, style in styles(labels).items():
        (entries[labels[method]],) = ax.plot(ours[method], markersize=5, **style)
        # A rival's name may also be that of a published column, such as "p_vs_local".
        if theirs is not None and method in _PUBLISHED and method in theirs:
            printed = theirs[method].dropna()
            if len(printed):
                (line,) = ax.plot(printed, ":", fillstyle="none", markersize=8, **style)
                entries[f"{labels[method]}, published"] = line
    ax.set_xlabel("maximum depth")
    ax.set_xticks(sorted({*ours.index, *(() if theirs is None else theirs.index)}))
    tidy(ax)
    return entries


def _finish(figure: Figure, entries: dict[str, Any], title: str) -> Figure:
    figure.suptitle(title, fontsize=11, parse_math=False)
    legend_below(figure, entries)
    return figure


def _scores(
    results: Results, task: str, runs: pd.DataFrame, theirs: pd.DataFrame | None, title: str
) -> Figure:
    scores = ["honest_score"] if task == "regression" else ["thesis_score", "honest_score"]
    figure = Figure((PAGE_WIDTH, 3.5), layout="constrained")
    entries: dict[str, Any] = {}
    for ax, score in zip(figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        # A mean over fewer datasets than the others' would mislead, so it is left out.
        ours = {d: means(at, score).mean(skipna=False) for d, at in runs.groupby("max_depth")}
        printed = theirs if score == "thesis_score" else None
        entries |= _lines(ax, results.methods(task), pd.DataFrame(ours).T, printed)
        ax.set_ylabel(f"{score.replace('_', ' ')} (lower is better)")
    return _finish(figure, entries, title)


def _mean_scores(task: str, results: Results, label: str) -> Figure:
    runs = results.runs[task]
    title = f"{label}Held-out {task} scores, mean of {results.extent(task, runs)}"
    if task == "regression":
        return _scores(results, task, runs, None, title)
    title += f"\nThe published means are of the thesis's {len(datasets.names(task))}"
    return _scores(results, task, runs, published_by_depth(task), title)


def _shown(results: Results, task: str, runs: pd.DataFrame) -> tuple[pd.DataFrame, str, Any]:
    """Return the runs of the split whose trees are shown, its title, and the thesis's values."""
    index = results.read("trees/index")
    first = index[index["task"] == task].iloc[0]
    title, added = results.datasets(task).loc[first["dataset"], ["title", "added"]]
    theirs = datasets.published("thesis_examples")
    return (
        runs[(runs["dataset"] == first["dataset"]) & (runs["split"] == first["split"])],
        title,
        theirs[(theirs["task"] == task) & (theirs["dataset"] == title) & (not added)],
    )


def _by_depth(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    return runs.pivot(index="max_depth", columns="method", values=column)


def _example_scores(task: str, results: Results, label: str) -> Figure:
    runs, title, theirs = _shown(results, task, results.runs[task])
    title = f"{label}Held-out scores on one split of {title}"
    return _scores(results, task, runs, _by_depth(theirs, "score"), title)


def _example_times(task: str, results: Results, label: str) -> Figure:
    timings = results.read("timings")
    runs, title, theirs = _shown(results, task, timings[timings["task"] == task])
    figure = Figure((PAGE_WIDTH, 3.5), layout="constrained")
    ax, labels = figure.subplots(), results.methods(task)
    entries = _lines(ax, labels, _by_depth(runs, "seconds"), _by_depth(theirs, "seconds"))
    log_axis(ax, "y")
    ax.set_ylabel("seconds (ours: CPU, with tuning)")
    note = "\nPublished times are the round figures of the thesis's text" if len(theirs) else ""
    return _finish(figure, entries, f"{label}Time to fit one split of {title}{note}")


def _tree(task: str, method: str, results: Results, label: str) -> Figure:
    runs, title, theirs = _shown(results, task, results.at_depth(task))
    run = runs[runs["method"] == method].iloc[0]
    lines = [
        f"{label}{NAMES[task][method]} on {title}, depth at most {run['max_depth']}",
        f"Splits: {run['n_splits']:g}. Thesis score: {run['thesis_score']:.4f}. "
        f"Honest score: {run['honest_score']:.4f}.",
    ]
    if task == "policy":
        lines[1] = f"Splits: {run['n_splits']:g}. Held-out mean reward: {run['thesis_score']:.4f}."
    for printed in theirs[theirs["method"] == method].dropna().itertuples():
        lines.append(f"In the thesis. Splits: {printed.n_splits:g}. Score: {printed.score:.4f}.")
        if not results.datasets(task).at[run["dataset"], "comparable"]:
            lines.append("Its rows are not ours, so the values are not comparable.")
    return tree_figure(load(results.profile.results / "trees" / f"{task}_{method}.json"), lines)


FIGURES: dict[str, Callable[[Results, str], Figure]] = {
    "3_2": partial(_mean_scores, "classification"),
    "3_3": partial(_tree, "classification", "thesis"),
    "3_4": partial(_tree, "classification", "local"),
    "3_5": partial(_tree, "classification", "peer"),
    "3_6": partial(_example_scores, "classification"),
    "3_7": partial(_example_times, "classification"),
    "4_2": partial(_tree, "policy", "thesis"),
    "4_3": partial(_tree, "policy", "local"),
    "4_4": partial(_tree, "policy", "peer"),
    "4_5": partial(_example_times, "policy"),
    "5_2": partial(_mean_scores, "survival"),
    "5_3": partial(_tree, "survival", "thesis"),
    "5_4": partial(_tree, "survival", "local"),
    "5_5": partial(_tree, "survival", "peer"),
    "5_6": partial(_example_scores, "survival"),
    "5_7": partial(_example_times, "survival"),
    "regression": partial(_mean_scores, "regression"),
    **{f"anneal_{task}": partial(_tree, task, "anneal") for task in NAMES},
}
