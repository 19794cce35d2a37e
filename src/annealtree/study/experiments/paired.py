"""Comparisons of two methods, paired across datasets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from annealtree.core.intervals import mean_interval

_TIE = 1e-7  # the result files keep 8 digits


@dataclass(frozen=True)
class Paired:
    """By how much one method beats another, over datasets: a positive `mean` is a gain.

    `low`, `high` and `p` are from the paired t test; `p_rank` is from Wilcoxon's signed-rank test.
    """

    mean: float
    low: float
    high: float
    gains: tuple[float, ...]

    def __str__(self) -> str:
        interval = "" if np.isnan(self.low) else f" [{self.low:+.4f}, {self.high:+.4f}]"
        return f"{self.mean:+.4f}{interval}" if self.n else ""

    @property
    def n(self) -> int:
        """The number of datasets."""
        return len(self.gains)

    @property
    def wins(self) -> int:
        """The number of datasets with a gain."""
        return sum(gain > 0 for gain in self.gains)

    @property
    def losses(self) -> int:
        """The number of datasets with a loss."""
        return sum(gain < 0 for gain in self.gains)

    @property
    def record(self) -> str:
        """Wins, ties and losses."""
        return f"{self.wins}/{self.n - self.wins - self.losses}/{self.losses}" if self.n else ""

    @property
    def p(self) -> float:
        """The p-value of the t test."""
        return float(stats.ttest_1samp(self.gains, 0).pvalue) if self._varies else np.nan

    @property
    def p_rank(self) -> float:
        """The p-value of the signed-rank test, which is slow for a few datasets with ties."""
        untied = [gain for gain in self.gains if gain]
        return float(stats.wilcoxon(untied).pvalue) if self._varies else np.nan

    @property
    def _varies(self) -> bool:
        return self.n > 0 and bool(np.ptp(self.gains) > _TIE)


def paired(gains: pd.Series) -> Paired:
    """Test whether gains, one a dataset, differ from 0."""
    values = gains.dropna().to_numpy(dtype=float)
    values = np.where(np.abs(values) < _TIE, 0.0, values)
    if not len(values):
        return Paired(np.nan, np.nan, np.nan, ())
    return Paired(*mean_interval(values), tuple(values.tolist()))


def against(runs: pd.DataFrame, column: str, by: str, baseline: str) -> pd.DataFrame:
    """Compare each value of `by` with the `baseline`, in each task, paired across datasets.

    A gain is a lower `column`, after each dataset is averaged over its splits. Runs without that
    column, as a rival's may be, are left out.
    """
    rows = {}
    for task, of_task in runs.dropna(subset=column).groupby("task", sort=False):
        table = of_task.groupby(["dataset", by])[column].mean().unstack()
        for name in of_task[by].unique():
            if name != baseline and baseline in table:
                rows[task, name] = _cells(paired(table[baseline] - table[name]))
    index = pd.MultiIndex.from_tuples(list(rows), names=["task", by])
    columns = ["datasets", "gain", "95% interval", "wins/ties/losses", "reading"]
    return pd.DataFrame(list(rows.values()), index, columns)


def _cells(test: Paired) -> tuple[int, str, str, str, str]:
    mean, _, interval = str(test).partition(" ")
    reading = "better" if test.low > 0 else "worse" if test.high < 0 else "no clear difference"
    return test.n, mean, interval, test.record, reading if interval else "too few datasets"
