"""Measure trees of equal size on held-out rows, and write results/benchmarks/heldout.md.

Each method's runs go to results/benchmarks/heldout_<method>.csv, a split at a time. A run goes on
from what is saved, so delete a method's file to measure it afresh.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import common
from benchmarks.heldout import ours, report, rivals, scores, tables
from benchmarks.heldout.tables import LIMITS, N_SPLITS, NO_LIMIT, TASKS, Split


class Method(NamedTuple):
    """A function of a split, a seed and a limit on leaves; and the tasks and limits it takes."""

    predict: Callable[[Split, int, int], tuple[np.ndarray, dict[str, Any]]]
    tasks: tuple[str, ...]
    limits: tuple[int, ...]


METHODS = {
    "cart": Method(rivals.best_first, TASKS[:2], LIMITS),
    "cart_shrunk": Method(partial(rivals.best_first, shrink=True), TASKS[:2], LIMITS),
    "sksurv": Method(rivals.best_first, ("survival",), LIMITS),
    "regression": Method(rivals.regression, TASKS[:3], (NO_LIMIT,)),
    "forest": Method(rivals.survival_forest, ("survival",), (NO_LIMIT,)),
    "econml": Method(rivals.policy_tree, ("policy",), LIMITS),
    "ours": Method(ours.limited, TASKS, LIMITS),
    "pairs": Method(ours.paired, TASKS, (8,)),
    "cart_any": Method(rivals.cart_of_any_size, TASKS[:2], (NO_LIMIT,)),
    "obliquetree": Method(rivals.oblique, TASKS[:2], (8,)),
    "greedy_taught": Method(ours.greedy_taught, TASKS[:2], (8,)),
    "teacher": Method(ours.teacher, ("survival",), (NO_LIMIT,)),
    "default": Method(ours.default, TASKS, (NO_LIMIT,)),
}


def _measure(method: str, table: str, split: int, limit: int) -> list[dict[str, Any]]:
    data = tables.load(table, split)
    predicted, facts = METHODS[method].predict(data, split, limit)
    found = {name: float(f"{value:.5g}") for name, value in scores.score(data, predicted).items()}
    return [found | facts]


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--methods", nargs="*", choices=METHODS, default=METHODS, help="name none to only report"
    )
    parser.add_argument("--leaves", nargs="+", type=int, choices=LIMITS, default=LIMITS)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    splits = range(N_SPLITS)
    parser.add_argument("--splits", nargs="+", type=int, choices=splits, default=splits)
    parser.add_argument("--jobs", type=int, default=1, help="how many fits run at once")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    """Measure the cases that are not saved yet, and report on all that are."""
    options = _options(arguments)
    for split in options.splits:
        for name in options.methods:
            method = METHODS[name]
            cases = [
                {"table": table, "split": split, "limit": limit}
                for task in options.tasks
                for table in tables.names(task)
                for limit in method.limits
                if task in method.tasks and limit in (*options.leaves, NO_LIMIT)
            ]
            if cases:
                common.collect(f"heldout_{name}", cases, partial(_measure, name), options.jobs)
    saved = [
        pd.read_csv(path).assign(method=path.stem.removeprefix("heldout_"))
        for path in sorted(common.RESULTS.glob("heldout_*.csv"))
    ]
    if saved:
        page = common.RESULTS / "heldout.md"
        page.write_text(report.markdown(pd.concat(saved)), encoding="utf-8")
        print(f"Wrote {page.name}")
