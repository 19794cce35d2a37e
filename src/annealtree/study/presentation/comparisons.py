"""Saved results, and paired comparisons across their datasets."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from annealtree.explain.words import counted
from annealtree.study.data.catalogue import TASKS
from annealtree.study.datasets import published
from annealtree.study.experiments.paired import Paired, paired
from annealtree.study.profile import Profile

SCORES = ("thesis_score", "honest_score")
NAMES = {
    "classification": {"peer": "CART", "local": "OCT", "thesis": "OCT-SA", "anneal": "anneal"},
    "policy": {"peer": "CART", "local": "OPT", "thesis": "OPT-SA", "anneal": "anneal"},
    "survival": {"peer": "sksurv", "local": "OST", "thesis": "OST-SA", "anneal": "anneal"},
    "regression": {"peer": "CART", "local": "ORT", "thesis": "ORT-SA", "anneal": "anneal"},
}
_BY_DATASET = {"classification": "3_2", "policy": "4_2", "survival": "5_2"}
_BY_DEPTH = {"classification": "3_1", "survival": "5_1"}


class Results:
    """The result files of a profile. Nothing here fits a model or loads a dataset.

    With `thesis_only`, the datasets that a researcher added are left out of every file.
    """

    def __init__(self, profile: Profile, thesis_only: bool = False) -> None:
        self.profile = profile
        self.thesis_only = thesis_only

    def read(self, name: str) -> pd.DataFrame:
        """Read one result file."""
        table = read_csv(self.profile.results / f"{name}.csv")
        if not self.thesis_only:
            return table
        if "task" in table:
            tasks = table["task"]
        else:
            task = "classification" if name.startswith("settings") else name.split("/")[-1]
            tasks = pd.Series(task, table.index)
        added = self._listing.index[self._listing["added"]]
        return table[~pd.MultiIndex.from_arrays([tasks, table["dataset"]]).isin(added)]

    @cached_property
    def runs(self) -> dict[str, pd.DataFrame]:
        """Each task's runs, with their details."""
        return {task: self.read(task).merge(self.read(f"details/{task}")) for task in TASKS}

    @cached_property
    def _listing(self) -> pd.DataFrame:
        listing = read_csv(self.profile.results / "datasets.csv")
        added = listing["own"].eq(True) if "own" in listing else pd.Series(False, listing.index)
        for task, number in _BY_DATASET.items():
            known = published(f"thesis_table_{number}")["dataset"]
            added |= (listing["task"] == task) & ~listing["title"].isin(known)
        return listing.assign(added=added).set_index(["task", "dataset"])

    def datasets(self, task: str) -> pd.DataFrame:
        """Return the facts on a task's datasets, skipped ones too, by name.

        Those that are `added` are a researcher's own, or otherwise unknown to the thesis.
        """
        facts = self._listing.xs(task)
        return facts[~facts["added"]] if self.thesis_only else facts

    def methods(self, task: str) -> dict[str, str]:
        """Return the label of every method that was run on a task: our four, then any rivals."""
        rivals = [name for name in self.runs[task]["method"].unique() if name not in NAMES[task]]
        # The mark also keeps a rival named "CART" or "depth" from taking that column.
        return NAMES[task] | {name: f"{name} (added)" for name in rivals}

    def extent(self, task: str, runs: pd.DataFrame) -> str:
        """Say how many datasets some runs are of, and how many of those were added."""
        names = runs["dataset"].unique()
        n_added = self.datasets(task).loc[names, "added"].sum()
        return counted(len(names), "dataset") + (f" ({n_added} added)" if n_added else "")

    def depths(self, task: str) -> list[int]:
        """List the depths that were run."""
        return sorted(self.runs[task]["max_depth"].unique().tolist())

    def at_depth(self, task: str, depth: int | None = None) -> pd.DataFrame:
        """Return the runs at one depth, by default the greatest."""
        runs = self.runs[task]
        return runs[runs["max_depth"] == (runs["max_depth"].max() if depth is None else depth)]

    def gains(
        self, task: str, runs: pd.DataFrame, method: str, other: str, score: str
    ) -> pd.Series:
        """Return by how much `method` beats `other` on each dataset, averaged over its splits.

        Rewards come in each dataset's own unit, so a policy's gain is counted in standard
        deviations of the outcome.
        """
        table = means(runs, score)
        gains = table[other] - table[method]
        if task != "policy" or score not in SCORES:
            return gains
        facts = self.datasets(task).loc[gains.index]
        return gains * np.where(facts["maximize"].astype(bool), -1, 1) / facts["outcome_sd"]

    def compare(
        self, task: str, method: str, other: str, score: str, depth: int | None = None
    ) -> Paired:
        """Test `method` against `other` across datasets, by default at the greatest depth."""
        return paired(self.gains(task, self.at_depth(task, depth), method, other, score))

    def published_by_dataset(self, task: str) -> pd.DataFrame:
        """Return the thesis's row for each of our datasets, with our names for its methods."""
        facts = self.datasets(task)
        titles = facts["title"].mask(facts["added"], "")
        table = _published(_BY_DATASET[task], task).set_index("dataset")
        return table.reindex(titles).set_axis(titles.index)


def read_csv(path: Path) -> pd.DataFrame:
    """Read saved results. A name stays text, even if it is "NA" or "2024"."""
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no {path}. `make` writes results/quick; for the others, restore them with "
            "git, or run `make full` and `make bench`."
        )
    names = dict.fromkeys(("dataset", "title", "method", "cohort"), str)
    return pd.read_csv(path, dtype=names, keep_default_na=False, na_values=[""])


def published_by_depth(task: str) -> pd.DataFrame:
    """Return the thesis's means over all its datasets, with our names for its methods."""
    return _published(_BY_DEPTH[task], task).set_index("max_depth")


def means(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """Average a column over the splits: one row a dataset, one column a method."""
    return runs.groupby(["dataset", "method"], sort=False)[column].mean().unstack()


def _published(number: str, task: str) -> pd.DataFrame:
    ours = {name.lower().replace("-", "_"): method for method, name in NAMES[task].items()}
    ours |= {f"p_vs_{name}": f"p_vs_{method}" for name, method in ours.items()}
    return published(f"thesis_table_{number}").rename(columns=ours)
