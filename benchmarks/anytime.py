"""Objective against time, for our searches and anytime ConTree."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from annealtree import LocalSearch, ThesisSearch
from annealtree.study.outputs import save_figure
from benchmarks.common import FIGURES, collect, load, optimise
from benchmarks.isolate import isolate
from benchmarks.quality import contree

_SECONDS, _DEPTH = 1.5, 5
_TIMES = np.geomspace(0.01, _SECONDS, 14)
_PROBLEMS = [
    ("classification", "qsar_biodegradation"),
    ("classification", "yeast"),
    ("survival", "gbsg2"),
    ("regression", "concrete"),
]
_SEARCHES = {"anneal": "anneal", "thesis": ThesisSearch(5000), "local": LocalSearch(5000)}
_COLOURS = {"anneal": "#0072B2", "thesis": "#E69F00", "local": "#009E73", "ConTree": "#CC79A7"}


def anytime(seeds: int) -> pd.DataFrame:
    """Draw each search's best objective over time, and return where each ends."""

    def measure(task: str, dataset: str, method: str) -> list[dict]:
        data, rows = load(task, dataset), []
        if method == "ConTree":
            runs = [isolate(contree, data, _DEPTH, seconds) for seconds in _TIMES[1::3]]
            if failed := [run for run in runs if run.status != "ok"]:
                raise RuntimeError(f"ConTree failed on {dataset}: {failed[0]}")
            return [{"seed": 0, "objective": run.value[0], "seconds": run.value[1]} for run in runs]
        options = {"criterion": "error"} if task == "classification" else {}
        for seed in range(seeds):
            search = {"search": _SEARCHES[method], "time_limit": _SECONDS}
            history = optimise(data, _DEPTH, seed, **search, **options).history_
            for seconds in _TIMES:
                seen = history[(history[:, 0] <= seconds) | (seconds == _TIMES[-1]), 1]
                if len(seen):
                    rows.append({"seed": seed, "seconds": seconds, "objective": seen[-1]})
        return rows

    cases = [
        {"task": task, "dataset": name, "method": method}
        for task, name in _PROBLEMS
        for method in [*_SEARCHES, *["ConTree"] * (task == "classification")]
    ]
    table = collect("anytime", cases, measure)
    figure = Figure((11, 2.8), layout="constrained")
    for ax, (task, name) in zip(figure.subplots(1, len(_PROBLEMS)), _PROBLEMS, strict=True):
        for method, runs in table[table["dataset"] == name].groupby("method", sort=False):
            band = runs.groupby("seconds")["objective"].agg(["min", "median", "max"])
            ax.plot(band["median"], ".-", color=_COLOURS[method], label=method)
            ax.fill_between(band.index, band["min"], band["max"], color=_COLOURS[method], alpha=0.2)
        ax.set(xscale="log", xlabel="seconds", title=f"{name}\n{task}, depth {_DEPTH}")
    figure.axes[0].set(ylabel="training loss")
    figure.legend(handles=figure.axes[0].lines, loc="outside right center", frameon=False)
    save_figure(figure, FIGURES / "anytime.png")
    ends = table.groupby(["dataset", "method", "seed"]).tail(1)
    return ends.pivot_table("objective", "dataset", "method", aggfunc="median")
