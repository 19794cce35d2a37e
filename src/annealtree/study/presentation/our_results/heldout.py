"""Held-out loss against leaves: Figures 8.1 and 8.2 and Table 8.1, from the saved benchmark."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.explain.figures.drawing import GREY
from annealtree.explain.words import counted
from annealtree.study.presentation.comparisons import read_csv
from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.our_results import ratios
from annealtree.study.presentation.style import PAGE_WIDTH, legend_below, styles, tidy
from annealtree.study.profile import Profile

# For each task, the rivals that we meet at every limit on leaves, and a model too large to read.
RIVALS = {
    "classification": ("cart", "cart_shrunk", "greedy_taught", "regression"),
    "regression": ("cart", "cart_shrunk", "greedy_taught", "regression"),
    "survival": ("sksurv", "regression"),
    "policy": ("econml",),
}
UNLIMITED = {"classification": "cart_any", "regression": "cart_any", "survival": "forest"}
LABELS = {
    "ours": "annealtree",
    "cart": "best-first CART",
    "cart_shrunk": "CART with shrinkage",
    "greedy_taught": "greedy, with our teacher",
    "sksurv": "scikit-survival's tree",
    "econml": "econml's policy tree",
    "regression": "a ridge regression",
    "cart_any": "CART of any size",
    "forest": "random survival forest",
}
_LOSSES = {
    "classification": "Brier score",
    "regression": "squared error",
    "survival": "deviance",
    "policy": "true regret",
}
# Ours and CART keep the colours that they have in the other chapters.
_PALETTE = styles(["anneal", "peer", "cart_shrunk", "greedy_taught", "sksurv", "econml", "thesis"])
_STYLES = _PALETTE | {"ours": _PALETTE["anneal"], "cart": _PALETTE["peer"]}
_STYLES["regression"] = _PALETTE["thesis"]
_DASHES = {"cart_any": "--", "forest": ":", "regression": "-."}


def read_runs(profile: Profile) -> pd.DataFrame:
    """Return the benchmark's runs, with the `task` and the independent `problem` of each.

    An ACIC problem is run at two sizes. They share their rows, so they count as one problem.
    """
    runs = pd.concat(ratios.saved(profile, f"heldout_{n}").assign(method=n) for n in LABELS)
    listed = read_csv(profile.root / "benchmarks" / "heldout" / "unseen.csv").set_index("name")
    acic = runs["table"].str.fullmatch(r"acic\d+_\d+")
    runs["task"] = runs["table"].map(listed["task"]).mask(acic, "policy")
    runs["problem"] = runs["table"].mask(acic, runs["table"].str.split("_").str[0])
    if len(unknown := runs.loc[runs["task"].isna(), "table"].unique()):
        raise ValueError(f"benchmarks/heldout/unseen.csv gives no task for {', '.join(unknown)}.")
    return runs


def compare(runs: pd.DataFrame) -> pd.DataFrame:
    """Compare ours with each rival at each limit, on the splits that both have run.

    A `ratio` is the geometric mean over problems of our mean loss over the rival's, and `low` and
    `high` bound its 95% interval. A model too large to read is set against our largest trees.
    """
    rows = []
    for task, rivals in RIVALS.items():
        of_task = runs[runs["task"] == task]
        ours = of_task[of_task["method"] == "ours"]
        for rival in (*rivals, UNLIMITED[task]) if task in UNLIMITED else rivals:
            theirs = of_task[of_task["method"] == rival]
            if rival in _DASHES:
                limits = ours["limit"].unique() if rival in rivals else [ours["limit"].max()]
                theirs = theirs.drop(columns="limit").merge(
                    pd.Series(limits, name="limit"), "cross"
                )
            both = ours.merge(
                theirs, on=["problem", "table", "split", "limit"], suffixes=("", "_r")
            )
            for limit, pairs in both.groupby("limit"):
                means = pairs.groupby("problem")[["loss", "loss_r", "leaves", "leaves_r"]].mean()
                row = {"task": task, "rival": rival, "limit": limit, "fits": len(pairs)}
                row |= ratios.geometric_ratio(means["loss"], means["loss_r"])
                rows.append(row | means.mean().to_dict())
    return pd.DataFrame(rows).rename(columns={"loss_r": "rival_loss", "leaves_r": "rival_leaves"})


def loss_figure(profile: Profile) -> Figure:
    """Draw each method's mean loss against the leaves that it uses."""
    figure, entries = _figure("Figure 8.1. Held-out loss against leaves, at each limit on them"), {}
    for ax, task, rows in _panels(figure, compare(read_runs(profile))):
        # Every line of a panel must rest on the same fits, or their heights cannot be compared.
        if rows["fits"].nunique() > 1:
            ax.set_title(f"{ax.get_title()}\nunfinished: the lines rest on different fits")
        ours = rows.loc[rows.groupby("limit")["fits"].idxmax()]
        (entries[LABELS["ours"]],) = ax.plot(ours["leaves"], ours["loss"], **_STYLES["ours"])
        for rival, of in rows.groupby("rival", sort=False):
            if rival in _DASHES:
                colour = _STYLES.get(rival, {}).get("color", GREY)
                line = ax.axhline(of["rival_loss"].iloc[-1], color=colour, linestyle=_DASHES[rival])
            else:
                (line,) = ax.plot(of["rival_leaves"], of["rival_loss"], **_STYLES[rival])
            entries[LABELS[rival]] = line
        base = "one treatment" if task == "policy" else "one leaf"
        ax.set(xlabel="leaves used, on average", ylabel=f"{_LOSSES[task]}\n({base} = 1)")
        ax.locator_params("x", integer=True)
    legend_below(figure, entries)
    return figure


def ratio_figure(profile: Profile) -> Figure:
    """Draw our loss over each rival's, with its paired interval."""
    title = "Figure 8.2. Our loss over each rival's, with 95% intervals. Under 1 favours us"
    figure, entries = _figure(title), {}
    for ax, task, rows in _panels(figure, compare(read_runs(profile))):
        limits = sorted(rows["limit"].unique())
        for place, rival in enumerate(RIVALS[task]):
            of = rows[rows["rival"] == rival]
            x = np.searchsorted(limits, of["limit"]) + 0.15 * (place - (len(RIVALS[task]) - 1) / 2)
            reach = [of["ratio"] - of["low"], of["high"] - of["ratio"]]
            entries[LABELS[rival]] = ax.errorbar(
                x, of["ratio"], reach, linestyle="none", capsize=3, **_STYLES[rival]
            )
        ax.axhline(1, color=GREY, linewidth=0.8)
        ax.set_xticks(range(len(limits)), limits)
        ax.set(xlabel="limit on leaves", ylabel="ratio of losses", xlim=(-0.5, len(limits) - 0.5))
    legend_below(figure, entries, columns=3)
    return figure


def table(profile: Profile) -> Table:
    """Return the numbers behind both figures."""
    parts: list[pd.DataFrame | str] = []
    for task, compared in compare(read_runs(profile)).groupby("task", sort=False):
        frame = pd.DataFrame(map(_cells, compared.itertuples())).set_index(["rival", "limit"])
        heading = f"{task}: {_LOSSES[str(task)]}, {_extent(str(task), compared)}"
        parts += [heading[0].upper() + heading[1:], frame]
    caption = (
        "Held-out loss under a limit on leaves. Leaves and losses are means over datasets. The "
        "ratio is our loss over the rival's: a geometric mean over datasets, with its paired 95% "
        "interval. The regression, CART of any size and the forest have no limit; it binds only "
        "our tree there."
    )
    return Table(caption, parts, "8.1")


def findings(profile: Profile) -> str:
    """Say, for each task and rival, at which limits the interval shows a difference."""
    lines = []
    for task, rows in compare(read_runs(profile)).groupby("task", sort=False):
        said = []
        for rival, of in rows.groupby("rival", sort=False):
            parts = [
                f"{verdict} at {ratios.listed(at['limit'])} leaves"
                for verdict, at in of.groupby(ratios.verdicts(of), sort=False)
            ]
            said.append(f"  - Against {LABELS[str(rival)]}: our loss is {', and '.join(parts)}.")
        lines += [f"- **{str(task).capitalize()}** ({_extent(str(task), rows)})", *said]
    return "\n".join(lines)


def _cells(row: Any) -> dict[str, Any]:
    return {
        "rival": LABELS[row.rival],
        "limit": row.limit,
        "our leaves": f"{row.leaves:.1f}",
        "its leaves": "" if np.isnan(row.rival_leaves) else f"{row.rival_leaves:.1f}",
        "our loss": f"{row.loss:.3f}",
        "its loss": f"{row.rival_loss:.3f}",
    } | ratios.cells(row)


def _extent(task: str, rows: pd.DataFrame) -> str:
    return counted(rows["problems"].max(), "ACIC problem" if task == "policy" else "dataset")


def _figure(title: str) -> Figure:
    figure = Figure((PAGE_WIDTH, 5.8), layout="constrained")
    figure.suptitle(title, fontsize=11)
    return figure


def _panels(figure: Figure, compared: pd.DataFrame) -> Iterator[tuple[Axes, str, pd.DataFrame]]:
    for ax, task in zip(figure.subplots(2, 2).flat, RIVALS, strict=True):
        rows = compared[compared["task"] == task]
        tidy(ax)
        if rows.empty:
            ax.set_title(f"{task}: not run", fontsize=10)
        else:
            ax.set_title(f"{task}, {_extent(task, rows)}", fontsize=10)
            yield ax, task, rows
