"""Training loss against time: Figure 8.3 and Table 8.2, from the saved benchmark."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from annealtree.explain.words import counted
from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.our_results.ratios import saved
from annealtree.study.presentation.style import PAGE_WIDTH, legend_below, log_axis, styles, tidy
from annealtree.study.profile import Profile

DEPTH = 5  # of every tree of the benchmark
_LABELS = {"anneal": "our annealer", "thesis": "the thesis's annealer", "local": "local search"}
_TIE = 1e-7


def curves(profile: Profile) -> pd.DataFrame:
    """Return the least, median and greatest loss over the seeds, at each time.

    A curve starts once every seed has a tree. Before that, a median would be of the lucky ones.
    """
    runs = saved(profile, "anytime")
    run = ["task", "dataset", "method"]
    runs["seeds"] = runs.groupby(run)["seed"].transform("nunique")
    bands = runs.groupby([*run, "seeds", "seconds"], sort=False)["objective"]
    bands = bands.agg(["min", "median", "max", "size"]).reset_index()
    bands["order"] = bands.groupby(run, sort=False).ngroup()
    bands = bands[bands["size"] >= bands["seeds"]].sort_values(["order", "seconds"])
    return bands.drop(columns=["size", "order"])


def ends(bands: pd.DataFrame) -> pd.DataFrame:
    """Return where each curve ends, and the time in which our annealer's median `matched` that."""
    last = bands.groupby(["task", "dataset", "method"]).tail(1)
    ours = bands[bands["method"] == "anneal"]
    matched = [
        ours.loc[(ours["dataset"] == name) & (ours["median"] <= loss + _TIE), "seconds"].min()
        for name, loss in zip(last["dataset"], last["median"], strict=True)
    ]
    return last.assign(matched=matched)


def figure(profile: Profile) -> Figure:
    """Draw each search's best loss so far."""
    bands, entries = curves(profile), {}
    problems, style = (
        bands.groupby(["task", "dataset"], sort=False),
        styles(bands["method"].unique()),
    )
    n_rows = -(-problems.ngroups // 2)
    drawn = Figure((PAGE_WIDTH, 0.4 + 2.6 * n_rows), layout="constrained")
    for place, ((task, name), of_problem) in enumerate(problems, 1):
        ax = drawn.add_subplot(n_rows, 2, place)
        for method, band in of_problem.groupby("method", sort=False):
            (line,) = ax.plot(band["seconds"], band["median"], markersize=4, **style[method])
            entries[_LABELS.get(method, method)] = line
            edges = band["seconds"], band["min"], band["max"]
            ax.fill_between(*edges, color=line.get_color(), alpha=0.2, linewidth=0)
        log_axis(ax, "x")
        ax.set(xlabel="seconds", ylabel="training loss")
        ax.set_title(f"{_title(name)} ({task})", fontsize=10)
        tidy(ax)
    title = f"Figure 8.3. Training loss against time at depth {DEPTH}: median and range over seeds"
    drawn.suptitle(title, fontsize=11)
    legend_below(drawn, entries)
    return drawn


def table(profile: Profile) -> Table:
    """Return each search's final loss, and how soon our annealer reaches it."""
    rows = [
        {
            "dataset": _title(row["dataset"]),
            "search": _LABELS.get(row["method"], row["method"]),
            "seeds": row["seeds"],
            "seconds": f"{row['seconds']:.2f}",
            "median": row["median"],
            "range": f"{row['min']:.4f} to {row['max']:.4f}" if row["seeds"] > 1 else "",
            "ours is as low by": _when(row),
        }
        for _, row in ends(curves(profile)).iterrows()
    ]
    caption = (
        f"Training loss at depth {DEPTH} when the time is up. The last column is the first "
        "measured time at which our annealer's median is no higher than that search's final one."
    )
    return Table(caption, [pd.DataFrame(rows).set_index(["dataset", "search"])], "8.2")


def findings(profile: Profile) -> str:
    """Say on how many problems, and how soon, our annealer reaches each rival's final loss."""
    lines = []
    for method, rows in ends(curves(profile)).groupby("method", sort=False):
        if method != "anneal":
            times = rows["matched"].dropna()
            lines.append(
                f"- Our annealer reaches the loss that {_LABELS.get(method, method)} has after "
                f"{rows['seconds'].max():.1f} s on {len(times)} of {counted(len(rows), 'problem')}"
                + (f", within {times.max():.2g} s." if len(times) else ".")
            )
    return "\n".join(lines)


def _title(dataset: str) -> str:
    return dataset.replace("_", " ")


def _when(end: pd.Series) -> str:
    if end["method"] == "anneal":
        return ""
    return "never" if np.isnan(end["matched"]) else f"{end['matched']:.2g} s"
