"""What the sections share: a benchmark's runs, and paired ratios of losses with their intervals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from annealtree.core.intervals import mean_interval
from annealtree.explain.figures.drawing import GREY
from annealtree.study.presentation.comparisons import read_csv
from annealtree.study.presentation.style import tidy
from annealtree.study.profile import Profile

_N_BOOTSTRAPS = 10_000


def saved(profile: Profile, name: str) -> pd.DataFrame:
    """Return a file of results/benchmarks, which are the same under every profile."""
    return read_csv(profile.root / "results" / "benchmarks" / f"{name}.csv")


def geometric_ratio(ours: pd.Series, theirs: pd.Series) -> dict[str, float]:
    """Return the geometric mean of the tables' ratios, with Student's interval."""
    return _paired(ours, theirs, *np.exp(mean_interval(np.log(ours / theirs))))


def ratio_of_means(ours: pd.Series, theirs: pd.Series) -> dict[str, float]:
    """Return the ratio of two mean losses, with its interval by a bootstrap of tables.

    Unlike a geometric mean, it is not swayed by a table on which a loss is nearly 0.
    """
    drawn = np.random.default_rng(0).integers(len(ours), size=(_N_BOOTSTRAPS, len(ours)))
    ratios = ours.to_numpy()[drawn].sum(axis=1) / theirs.to_numpy()[drawn].sum(axis=1)
    return _paired(ours, theirs, ours.sum() / theirs.sum(), *np.quantile(ratios, [0.025, 0.975]))


def _paired(ours: pd.Series, theirs: pd.Series, *estimate: float) -> dict[str, float]:
    counts = {"problems": len(ours), "won": (ours < theirs).sum(), "lost": (ours > theirs).sum()}
    return dict(zip(("ratio", "low", "high"), estimate, strict=True)) | counts


def span(row: Any) -> str:
    """Format a ratio and its interval."""
    return f"{row.ratio:.3f} [{row.low:.3f}, {row.high:.3f}]"


def cells(row: Any) -> dict[str, str]:
    """Return the last columns of a table of ratios."""
    record = f"{row.won}/{row.problems - row.won - row.lost}/{row.lost}"
    return {"ratio": span(row), "won, tied, lost": record}


def verdicts(rows: pd.DataFrame) -> np.ndarray:
    """Say of each ratio what its interval shows."""
    shown = [rows["high"] < 1, rows["low"] > 1]
    return np.select(shown, ["lower", "higher"], "not clearly different")


def listed(items: Any) -> str:
    """Join items as in a sentence."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def named_rows(ax: Axes, names: Any) -> None:
    """Give a chart one line for each name, from the top down."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    tidy(ax)


def draw_ratios(ax: Axes, rows: pd.DataFrame, places: Any, **style: Any) -> Any:
    """Draw ratios with their intervals across a chart, beside the line of no difference."""
    ax.axvline(1, color=GREY, linewidth=0.8)
    ax.hlines(places, rows["low"], rows["high"], color=style["color"])
    return ax.plot(rows["ratio"], places, linestyle="none", **style)[0]
