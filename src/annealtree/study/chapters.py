"""The comparison that the notebook of the runs prints. It draws nothing, as a stage imports it."""

import numpy as np
import pandas as pd

from annealtree.core.intervals import mean_interval

_TIE = 1e-7  # the result files keep 8 digits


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
                rows[task, name] = _paired((table[baseline] - table[name]).dropna().to_numpy())
    index = pd.MultiIndex.from_tuples(list(rows), names=["task", by])
    columns = ["datasets", "gain", "95% interval", "wins/ties/losses", "reading"]
    return pd.DataFrame(list(rows.values()), index, columns)


def _paired(gains: np.ndarray) -> tuple[int, str, str, str, str]:
    gains = np.where(np.abs(gains) < _TIE, 0.0, gains)
    mean, low, high = mean_interval(gains)
    record = f"{(gains > 0).sum()}/{(gains == 0).sum()}/{(gains < 0).sum()}"
    if np.isnan(low):
        return len(gains), f"{mean:+.4f}", "", record, "too few datasets"
    reading = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
    return len(gains), f"{mean:+.4f}", f"[{low:+.4f}, {high:+.4f}]", record, reading
