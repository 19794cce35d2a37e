"""The tables and figures of the talk's experiments, from their saved results alone."""

from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from annealtree.core.intervals import mean_interval
from annealtree.estimators.saving.storage import load
from annealtree.explain.figures.drawing import COLOURS, GREY
from annealtree.study.experiments.sparse_trees import CRITERIA, SEARCHES, as_searched
from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.style import tree_figure
from annealtree.study.profile import Profile, read_params

_PLANE = 200  # FourClass's coordinates run from 0 to this


def compas_table(folder: Path) -> pd.DataFrame:
    """Return each model's mean accuracy, and its paired difference from the COMPAS score."""
    runs, rows = pd.read_csv(folder / "compas.csv"), []
    accuracy = runs.pivot(index="fold", columns="model", values="accuracy")
    for model, own in runs.groupby("model", sort=False):
        row = {"Model": model, "Accuracy": own["accuracy"].mean(), "SD": own["accuracy"].std()}
        if model != "COMPAS score":
            gain, _, high = mean_interval(accuracy[model] - accuracy["COMPAS score"])
            row["Against COMPAS (95%)"] = f"{gain:+.4f} ± {high - gain:.4f}"
            row["Rules or splits"] = f"{own['size'].mean():.1f}"
            row["Folds proved"] = f"{own['proved'].sum()} of {len(own)}"
        rows.append(row)
    return pd.DataFrame(rows)


def compas_figure(folder: Path) -> Figure:
    """Draw each fold's held-out accuracy."""
    runs = pd.read_csv(folder / "compas.csv")
    accuracy = runs.pivot(index="fold", columns="model", values="accuracy")
    figure, ax = plt.subplots(figsize=(4.8, 3.4), layout="constrained")
    ax.plot(accuracy.T.to_numpy(), "o-", color=GREY, alpha=0.4, linewidth=0.6, markersize=3)
    ax.plot(accuracy.mean().to_numpy(), "_", color=COLOURS[1], markersize=36, markeredgewidth=2.5)
    labels = [f"{model}\nmean {mean:.3f}" for model, mean in accuracy.mean().items()]
    ax.set_xticks(range(len(labels)), labels)
    ax.set(xlim=(-0.5, len(labels) - 0.5), ylabel="Held-out accuracy, one line a fold")
    ax.set_title("Re-arrest within two years")
    return figure


def fourclass_table(folder: Path) -> pd.DataFrame:
    """Return every tree's training scores."""
    runs = pd.read_csv(folder / "fourclass.csv").replace(
        {"search": SEARCHES, "criterion": CRITERIA}
    )
    runs["proved"] = np.where(runs["proved"], "yes", "no")
    return runs.set_axis(["Search", "Objective", *CRITERIA.values(), "Splits", "Proved"], axis=1)


def fourclass_figure(folder: Path, max_fpr: float) -> Figure:
    """Draw how each objective's tree cuts the plane, and the trees' ROC curves."""
    curves, ticks = pd.read_csv(folder / "fourclass_roc.csv"), np.arange(0.25, _PLANE, 0.5)
    plane = pd.DataFrame({"x1": np.tile(ticks, len(ticks)), "x2": ticks.repeat(len(ticks))})
    # With more shades than this, matplotlib would put the colour bar in a PDF as a bitmap.
    shares = ScalarMappable(Normalize(0, 1), plt.get_cmap("cividis", 40))
    figure, axes = plt.subplots(2, 4, figsize=(12.5, 6.2), layout="constrained")
    for (search, how), (*maps, roc) in zip(SEARCHES.items(), axes, strict=True):
        for (criterion, name), ax, colour in zip(CRITERIA.items(), maps, COLOURS, strict=False):
            tree = load(folder / f"fourclass_{search}_{criterion}.json")
            points, shape = as_searched(plane, search), (len(ticks), len(ticks))
            risk, leaf = tree.predict_proba(points)[:, 1], tree.apply(points).reshape(shape)
            for node in np.unique(leaf):
                inside = leaf == node
                fill = shares.to_rgba(risk[inside.ravel()][0])
                ax.contourf(ticks, ticks, inside, [0.5, 1.5], colors=[fill])
                ax.contour(ticks, ticks, inside, [0.5], colors="white", linewidths=0.8)
            ax.set(xlabel="x1", ylabel="x2", xlim=(0, _PLANE), ylim=(0, _PLANE), aspect="equal")
            ax.set_title(f"{name}: {tree.n_splits_} splits,\n{how}", fontsize=10)
            curve = curves[(curves["search"] == search) & (curves["criterion"] == criterion)]
            roc.plot(curve["fpr"], curve["tpr"], color=colour, label=name)
        roc.axvspan(0, max_fpr, color=GREY, alpha=0.12, linewidth=0, label="partial area")
        roc.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
        roc.legend(loc="lower right", frameon=False)
    figure.colorbar(shares, ax=axes[:, :3], shrink=0.6, label="Share of the positive class")
    return figure


def scaling_figure(folder: Path) -> Figure:
    """Draw the time to a proof against rows and against features."""
    timings = pd.read_csv(folder / "timings.csv")
    figure, axes = plt.subplots(1, 2, figsize=(8.5, 3.4), sharey=True, layout="constrained")
    for ax, varied, fixed in zip(axes, ("rows", "features"), ("features", "rows"), strict=True):
        part = timings[timings["varied"] == varied]
        for (model, runs), colour in zip(part.groupby("model"), COLOURS, strict=False):
            ax.plot(runs[varied], runs["seconds"], "o-", color=colour, label=model)
        if len(cut := part[~part["proved"]]):
            ax.plot(cut[varied], cut["seconds"], "kx", markersize=11, label="stopped unproved")
        ax.set(xlabel=varied.capitalize(), yscale="log", title=f"{part[fixed].max():,} {fixed}")
        ax.legend(frameon=False)
    axes[0].set(xscale="log", ylabel="Seconds of one core, for the whole fit")
    axes[1].set_xticks(part["features"].unique())
    return figure


def _folder(profile: Profile) -> Path:
    return profile.results / "sparse_trees"


def _max_fpr() -> float:
    return read_params()["sparse_trees"]["fourclass"]["max_fpr"]


ITEMS: dict[str, Callable[[Profile], Figure | Table]] = {
    "talk_compas_accuracy": lambda p: compas_figure(_folder(p)),
    "talk_compas_rule_list": lambda p: load(_folder(p) / "compas_rule_list.json").plot().figure,
    "talk_compas_tree": lambda p: tree_figure(load(_folder(p) / "compas_sparse_tree.json"), []),
    "talk_fourclass": lambda p: fourclass_figure(_folder(p), _max_fpr()),
    "talk_scaling": lambda p: scaling_figure(_folder(p)),
    "table_talk_compas": lambda p: Table(
        "Held-out accuracy on COMPAS. Folds share training rows, so the interval is a rough one.",
        [compas_table(_folder(p))],
    ),
    "table_talk_fourclass": lambda p: Table(
        f"Training scores on FourClass. Partial AUC is the curve's mean height up to {_max_fpr()}.",
        [fourclass_table(_folder(p))],
    ),
}
