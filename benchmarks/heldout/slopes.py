"""Trees with slopes beside regressions and other small models, at an equal count of terms.

Run `python -m benchmarks.heldout.slopes`. Each method's runs go to
results/benchmarks/slopes_<method>.csv, a fit at a time, and the summary to slopes.md there. A run
goes on from what is saved, so delete a method's file to measure it afresh.

The unseen tables are for reporting only. To compare designs, `--development` takes the thesis's
tables instead, and keeps its files in runs/slopes.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from annealtree.study import datasets, paths
from benchmarks import common
from benchmarks.heldout import regressions, scores, slopes_report, slopes_rivals, tables
from benchmarks.heldout.slopes_rivals import Limited, tuned
from benchmarks.heldout.tables import MAX_DEPTH, N_SPLITS, NO_LIMIT, Split

TASKS = ("classification", "regression", "survival")
TERMS = (7, 4, 12)
HELD_OUT = 200  # rows of each table, at the least. A small table needs several splits for that.


def _ours(data: Split, seed: int, **parameters: Any) -> Limited:
    def fit(limit: int) -> tuple[np.ndarray, dict[str, Any]]:
        size = {"max_terms": limit} if parameters else {"max_leaves": limit + 1}
        model = common.estimator(
            data.task, max_depth=MAX_DEPTH, random_state=seed, **size, **parameters
        )
        began = time.process_time()
        model.fit(data.X, data.y)
        seconds, n_slopes = round(time.process_time() - began, 2), len(model.tree_.slopes)
        facts = {"terms": model.n_splits_ + n_slopes, "slopes": n_slopes, "seconds": seconds}
        if data.task == "survival":
            when = scores.median_time(data)
            return model.predict_cumulative_incidence(data.X_test, times=when)[:, 0], facts
        if data.task == "classification":
            return model.predict_proba(data.X_test)[:, 1], facts
        return model.predict(data.X_test), facts

    return fit


class Method(NamedTuple):
    """Given a split and a seed, `prepare` returns the function that predicts under a limit."""

    prepare: Callable[[Split, int], Limited]
    limits: tuple[int, ...] = TERMS
    tasks: tuple[str, ...] = TASKS


METHODS = {
    "slopes": Method(partial(_ours, slopes=True)),
    "tree": Method(_ours, (7,)),
    "greedy": Method(partial(_ours, slopes=True, search="greedy"), (7,)),
    "forward": Method(partial(tuned, regressions.forward)),
    "penalised": Method(partial(tuned, regressions.penalised), (NO_LIMIT,)),
    "figs": Method(partial(tuned, slopes_rivals.figs), TERMS, TASKS[:2]),
    "pilot": Method(partial(tuned, slopes_rivals.pilot), (*TERMS, NO_LIMIT), TASKS[:2]),
    "streed": Method(partial(tuned, slopes_rivals.streed), TERMS, TASKS[:2]),
    "boosted": Method(partial(tuned, slopes_rivals.boosted), (NO_LIMIT,)),
}
OURS = ("slopes", "tree", "greedy")


@cache
def _whole(table: str) -> tuple[str, pd.DataFrame, np.ndarray]:
    """Return a table's task and rows. One of the thesis's is named as in "survival/gbsg2"."""
    if "/" not in table:
        return tables.UNSEEN.loc[table, "task"], *tables.whole(table)
    data = datasets.load(*table.split("/"))
    rows = np.random.default_rng(0).permutation(len(data.y))[: tables.MAX_ROWS]
    return table.split("/")[0], data.X.iloc[rows], data.y[rows]


def table_names(task: str, development: bool) -> list[str]:
    """Return the names of a task's tables. Those of more than two classes are left out."""
    names = tables.names(task)
    if development:
        names = [f"{task}/{name}" for name in common.available(task)]
    return [name for name in names if task != TASKS[0] or _whole(name)[2].max() == 1]


def load(table: str, split: int) -> Split:
    """Return one of a table's five splits: for an unseen table, as `tables.load` does."""
    task, X, y = _whole(table)
    held = tables.folds(task, y, seed=0) == split
    return Split(task, X[~held], y[~held], X[held], y[held])


@lru_cache(maxsize=1)
def _prepared(method: str, table: str, split: int) -> Limited:
    """A rival is tuned once for all limits, whose cases come one after another."""
    return METHODS[method].prepare(load(table, split), split)


def _measure(method: str, table: str, split: int, limit: int) -> list[dict[str, Any]]:
    data = load(table, split)
    predicted, facts = _prepared(method, table, split)(limit)
    loss = float(f"{scores.squared_error(data, predicted):.5g}")
    return [{"task": data.task, "rows": len(data.y) + len(data.y_test), "loss": loss} | facts]


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--methods", nargs="*", choices=METHODS, default=METHODS, help="name none to only report")
    add("--terms", nargs="+", type=int, choices=TERMS, help="else all, but 7 for tree and greedy")
    add("--tasks", nargs="+", choices=TASKS, default=TASKS)
    add("--tables", nargs="+", help="only these, by name")
    add("--held-out", type=int, default=HELD_OUT, help="take splits until so many rows are scored")
    add("--development", action="store_true", help="use the thesis's tables")
    add("--folder", type=Path, help="keep the files here")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    """Measure the cases that are not saved yet, and report on all that are."""
    options = _options(arguments)
    folder = options.folder or (paths.RUNS / "slopes" if options.development else common.RESULTS)
    n_splits = {
        name: math.ceil(options.held_out * N_SPLITS / len(_whole(name)[2]))
        for task in (options.tasks if options.methods else ())
        for name in table_names(task, options.development)
        if not options.tables or {name, name.split("/")[-1]} & set(options.tables)
    }
    if set(options.methods) & set(OURS):
        common.warm_up()
    for split in range(N_SPLITS):
        for name in options.methods:
            _, limits, tasks = METHODS[name]
            limits = options.terms if options.terms and limits != (NO_LIMIT,) else limits
            cases = [
                {"table": table, "split": split, "limit": limit}
                for table, count in n_splits.items()
                for limit in limits
                if split < count and _whole(table)[0] in tasks
            ]
            if cases:
                common.collect(folder / f"slopes_{name}.csv", cases, partial(_measure, name))
    files = {name: folder / f"slopes_{name}.csv" for name in METHODS}
    if saved := [pd.read_csv(f).assign(method=name) for name, f in files.items() if f.exists()]:
        page = folder / "slopes.md"
        page.write_text(slopes_report.markdown(pd.concat(saved)), encoding="utf-8")
        print(f"Wrote {page}")


if __name__ == "__main__":
    main()
