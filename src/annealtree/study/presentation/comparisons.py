"""Saved results, and paired comparisons across their datasets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from annealtree.core.intervals import mean_interval
from annealtree.study.data.catalogue import TASKS
from annealtree.study.data.datasets import published
from annealtree.study.outputs import Profile

SCORES = ("thesis_score", "honest_score")
NAMES = {
    "classification": {"peer": "CART", "local": "OCT", "thesis": "OCT-SA", "anneal": "anneal"},
    "policy": {"peer": "CART", "local": "OPT", "thesis": "OPT-SA", "anneal": "anneal"},
    "survival": {"peer": "sksurv", "local": "OST", "thesis": "OST-SA", "anneal": "anneal"},
    "regression": {"peer": "CART", "local": "ORT", "thesis": "ORT-SA", "anneal": "anneal"},
}
_BY_DATASET = {"classification": "3_2", "policy": "4_2", "survival": "5_2"}
_BY_DEPTH = {"classification": "3_1", "survival": "5_1"}
_TIE = 1e-7  # the result files keep 8 digits


@dataclass(frozen=True)
class Paired:
    """By how much one method beats another, over datasets: a positive `mean` is a gain.

    `low`, `high` and `p` are from the paired t test; `p_rank` is from Wilcoxon's signed-rank test.
    """

    mean: float
    low: float
    high: float
    p: float
    p_rank: float
    wins: int
    losses: int
    n: int

    def __str__(self) -> str:
        interval = "" if np.isnan(self.low) else f" [{self.low:+.4f}, {self.high:+.4f}]"
        return f"{self.mean:+.4f}{interval}"

    @property
    def record(self) -> str:
        """Wins, ties and losses."""
        return f"{self.wins}/{self.n - self.wins - self.losses}/{self.losses}"


def paired(gains: pd.Series) -> Paired:
    """Test whether gains, one a dataset, differ from 0."""
    values = gains.dropna().to_numpy(dtype=float)
    values = np.where(np.abs(values) < _TIE, 0.0, values)
    if not len(values):
        return Paired(np.nan, np.nan, np.nan, np.nan, np.nan, 0, 0, 0)
    p = p_rank = np.nan
    if np.ptp(values) > _TIE:
        p = stats.ttest_1samp(values, 0).pvalue
        p_rank = stats.wilcoxon(values[values != 0]).pvalue
    wins, losses = int((values > 0).sum()), int((values < 0).sum())
    return Paired(*mean_interval(values), float(p), float(p_rank), wins, losses, len(values))


class Results:
    """The result files of a profile. Nothing here fits a model or loads a dataset."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def read(self, name: str) -> pd.DataFrame:
        """Read one result file."""
        return pd.read_csv(self.profile.results / f"{name}.csv")

    @cached_property
    def runs(self) -> dict[str, pd.DataFrame]:
        """Each task's runs, with their details."""
        return {task: self.read(task).merge(self.read(f"details/{task}")) for task in TASKS}

    def datasets(self, task: str) -> pd.DataFrame:
        """Return the facts on a task's datasets, skipped ones too, by name."""
        listing = self.read("datasets")
        return listing[listing["task"] == task].set_index("dataset")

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
        titles = self.datasets(task)["title"]
        table = _published(_BY_DATASET[task], task).set_index("dataset")
        return table.reindex(titles).set_axis(titles.index)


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
