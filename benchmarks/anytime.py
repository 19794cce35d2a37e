"""Objective against time, for our searches and anytime ConTree. `make figures` draws it."""

import numpy as np
import pandas as pd

from annealtree import LocalSearch, ThesisSearch
from annealtree.study.presentation.our_results.anytime import DEPTH
from benchmarks.common import collect, load, optimise
from benchmarks.isolate import isolate
from benchmarks.quality import contree

_SECONDS = 1.5
_TIMES = np.geomspace(0.01, _SECONDS, 14)
_PROBLEMS = [
    ("classification", "qsar_biodegradation"),
    ("classification", "yeast"),
    ("survival", "gbsg2"),
    ("regression", "concrete"),
]
_SEARCHES = {"anneal": "anneal", "thesis": ThesisSearch(5000), "local": LocalSearch(5000)}


def anytime(seeds: int) -> pd.DataFrame:
    """Measure each search's best objective over time, and return where each ends."""

    def measure(task: str, dataset: str, method: str) -> list[dict]:
        data, rows = load(task, dataset), []
        if method == "ConTree":
            runs = [isolate(contree, data, DEPTH, seconds) for seconds in _TIMES[1::3]]
            if failed := [run for run in runs if run.status != "ok"]:
                raise RuntimeError(f"ConTree failed on {dataset}: {failed[0]}")
            return [{"seed": 0, "objective": run.value[0], "seconds": run.value[1]} for run in runs]
        options = {"criterion": "error"} if task == "classification" else {}
        for seed in range(seeds):
            search = {"search": _SEARCHES[method], "time_limit": _SECONDS}
            history = optimise(data, DEPTH, seed, **search, **options).history_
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
    ends = table.groupby(["dataset", "method", "seed"]).tail(1)
    return ends.pivot_table("objective", "dataset", "method", aggfunc="median")
