"""The result figures of the thesis's chapters 3 to 5, with the published values beside ours."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.estimators.storage import load
from annealtree.study.data import datasets
from annealtree.study.experiments.protocol import METHODS
from annealtree.study.outputs import save_figure
from annealtree.study.presentation.comparisons import NAMES, Results, means, published_by_depth

# Okabe and Ito's colours, each with a marker of its own for print.
_STYLES: dict[str, dict[str, Any]] = {
    "peer": {"color": "#E69F00", "marker": "s"},
    "local": {"color": "#56B4E9", "marker": "^"},
    "thesis": {"color": "#D55E00", "marker": "o"},
    "anneal": {"color": "#009E73", "marker": "D"},
}


def draw(results: Results, name: str) -> Path:
    """Save one of `FIGURES`, and return its path."""
    label = f"Figure {name.replace('_', '.')}. " if name[0].isdigit() else ""
    figure = FIGURES[name](results, label)
    path = results.profile.figures / f"figure_{name}.png"
    save_figure(figure, path)
    plt.close(figure)
    return path


def _lines(ax: Axes, task: str, ours: pd.DataFrame, theirs: pd.DataFrame | None = None) -> None:
    """Plot tables with one row a depth and one column a method."""
    for method in METHODS:
        ax.plot(ours[method], label=NAMES[task][method], markersize=5, **_STYLES[method])
    for method in METHODS:
        if theirs is not None and method in theirs and theirs[method].notna().any():
            label = f"{NAMES[task][method]}, published"
            style = {"linestyle": ":", "fillstyle": "none", **_STYLES[method]}
            ax.plot(theirs[method].dropna(), label=label, markersize=8, **style)
    ax.set_xlabel("maximum depth")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def _finish(figure: Figure, title: str) -> Figure:
    figure.suptitle(title)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right center", frameon=False)
    return figure


def _scores(task: str, runs: pd.DataFrame, theirs: pd.DataFrame | None, title: str) -> Figure:
    scores = ["honest_score"] if task == "regression" else ["thesis_score", "honest_score"]
    size = (2.5 + 4.5 * len(scores), 4)
    figure, axes = plt.subplots(1, len(scores), figsize=size, layout="constrained", squeeze=False)
    for ax, score in zip(axes[0], scores, strict=True):
        ours = pd.DataFrame({d: means(at, score).mean() for d, at in runs.groupby("max_depth")}).T
        _lines(ax, task, ours, theirs if score == "thesis_score" else None)
        ax.set_ylabel(f"{score.replace('_', ' ')} (lower is better)")
    return _finish(figure, title)


def _mean_scores(task: str, results: Results, label: str) -> Figure:
    runs = results.runs[task]
    title = f"{label}Held-out scores, mean of {runs['dataset'].nunique()} {task} datasets"
    if task == "regression":
        return _scores(task, runs, None, title)
    n_published = len(datasets.names(task))
    return _scores(task, runs, published_by_depth(task), f"{title} (published: {n_published})")


def _shown(results: Results, task: str, runs: pd.DataFrame) -> tuple[pd.DataFrame, str, Any]:
    """Return the runs of the split whose trees are shown, its title, and the thesis's values."""
    index = results.read("trees/index")
    first = index[index["task"] == task].iloc[0]
    title = results.datasets(task).at[first["dataset"], "title"]
    theirs = datasets.published("thesis_examples")
    return (
        runs[(runs["dataset"] == first["dataset"]) & (runs["split"] == first["split"])],
        title,
        theirs[(theirs["task"] == task) & (theirs["dataset"] == title)],
    )


def _by_depth(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    return runs.pivot(index="max_depth", columns="method", values=column)


def _example_scores(task: str, results: Results, label: str) -> Figure:
    runs, title, theirs = _shown(results, task, results.runs[task])
    title = f"{label}Held-out scores on one split of {title}"
    return _scores(task, runs, _by_depth(theirs, "score"), title)


def _example_times(task: str, results: Results, label: str) -> Figure:
    timings = results.read("timings")
    runs, title, theirs = _shown(results, task, timings[timings["task"] == task])
    figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
    _lines(ax, task, _by_depth(runs, "seconds"), _by_depth(theirs, "seconds"))
    ax.set(yscale="log", ylabel="seconds (ours: CPU, with tuning)")
    note = "\nPublished times are the round figures of the thesis's text" if len(theirs) else ""
    return _finish(figure, f"{label}Time to fit one split of {title}{note}")


def _tree(task: str, method: str, results: Results, label: str) -> Figure:
    runs, title, theirs = _shown(results, task, results.at_depth(task))
    run = runs[runs["method"] == method].iloc[0]
    lines = [
        f"{label}{NAMES[task][method]} on {title}, depth at most {run['max_depth']}",
        f"Splits: {run['n_splits']}. Thesis score: {run['thesis_score']:.4f}. "
        f"Honest score: {run['honest_score']:.4f}.",
    ]
    if task == "policy":
        lines[1] = f"Splits: {run['n_splits']}. Held-out mean reward: {run['thesis_score']:.4f}."
    for printed in theirs[theirs["method"] == method].dropna().itertuples():
        lines.append(f"In the thesis. Splits: {printed.n_splits:g}. Score: {printed.score:.4f}.")
        if not results.datasets(task).at[run["dataset"], "comparable"]:
            lines.append("Its rows are not ours, so the values are not comparable.")
    ax = load(results.profile.results / "trees" / f"{task}_{method}.json").plot()
    ax.set_title("\n".join(lines), fontsize=10)
    return ax.figure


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
