"""The figure of held-out loss against a tree's size."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from annealtree.explain.figures.drawing import COLOURS, GREY


def plot_sizes(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw each size's loss with a bar of one standard error, and a line at the least loss."""
    if ax is None:
        ax = plt.subplots(figsize=(6, 3.8), layout="constrained")[1]
    loss, size = table["held_out_loss"], "terms" if "terms" in table else "leaves"
    ax.axhline(loss.min(), color=GREY, linewidth=0.8, linestyle=":")
    ax.errorbar(table[size], loss, table["standard_error"], color=COLOURS[0], marker="o")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=size.title(), ylabel="Held-out loss (one leaf is 1), ± standard error")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
