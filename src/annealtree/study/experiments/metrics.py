"""The small summaries that `dvc metrics`, `dvc exp show` and `dvc plots` read."""

import json
from pathlib import Path

import pandas as pd

from annealtree.study.profile import save_csv, write_text

_SCORES = ["thesis_score", "honest_score"]
_DIGITS = 4


def save_metrics(runs: pd.DataFrame, results: Path) -> None:
    """Write each method's means over the datasets: by depth for plots, and at the greatest.

    They hold no timing, so they repeat byte for byte, and DVC finds a commit's copy in its cache
    once that commit has been run.
    """
    listing = pd.read_csv(results / "datasets.csv")
    for task, rows in runs.groupby("task", sort=False):
        if task == "policy":  # rewards in different units have no mean
            spread = listing[listing["task"] == task].set_index("dataset")["outcome_sd"]
            rows = rows.assign(**dict.fromkeys(_SCORES, rows["gain"] / rows["dataset"].map(spread)))
        keys = ["max_depth", "method"]
        by_dataset = rows.groupby([*keys, "dataset"], sort=False)[[*_SCORES, "n_splits"]].mean()
        means = by_dataset.groupby(keys, sort=False).mean().round(_DIGITS)
        save_csv(means.reset_index(), results / "plots" / f"{task}.csv")
        deepest = means.loc[rows["max_depth"].max()]
        metrics = {method: row[_SCORES].dropna().to_dict() for method, row in deepest.iterrows()}
        write_text(json.dumps(metrics, indent=1) + "\n", results / "metrics" / f"{task}.json")
