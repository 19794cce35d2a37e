"""The paired table of the runs' notebook, against SciPy's t test."""

import numpy as np
import pandas as pd
from scipy import stats

from annealtree.study.experiments.paired import against


def test_gains_are_paired_by_dataset_and_read_by_their_interval():
    rng = np.random.default_rng(0)
    base = rng.normal(size=(8, 3)) + 10 * np.arange(8)[:, None]  # datasets by splits
    losses = {
        "base": base,
        "lower": base - 1 + rng.normal(0, 0.3, base.shape),
        "higher": base + 1,
        "same": base + 1e-9,
        "rival": base * np.nan,
    }
    runs = pd.DataFrame(
        {"task": "a", "dataset": dataset, "method": method, "loss": loss}
        for method, table in losses.items()
        for (dataset, _), loss in np.ndenumerate(table)
    )
    lone = runs[runs["dataset"] == 0].assign(task="b")
    table = against(pd.concat([runs, lone]), "loss", by="method", baseline="base")

    test = stats.ttest_rel(base.mean(axis=1), losses["lower"].mean(axis=1))
    low, high = test.confidence_interval()
    assert table.loc[("a", "lower"), "95% interval"] == f"[{low:+.4f}, {high:+.4f}]"
    assert table.loc["a", "wins/ties/losses"].tolist() == ["8/0/0", "0/0/8", "0/8/0"]
    assert table.loc["a", "reading"].tolist() == ["better", "worse", "no clear difference"]
    assert set(table.loc["b", "reading"]) == {"too few datasets"}
