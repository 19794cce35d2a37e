"""Figures of the rewards' diagnostics, a policy's gains and a matching's balance."""

import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.explain.text_layout import COLOURS, GREY, RULE
from annealtree.explain.words import visible
from annealtree.rewards.crossfit import Observed, Predictions, follow_up_weights

_MOST_PANELS = 12
_SCORES = {"outcome_r2": "R²", "outcome_auc": "AUC", "harrell_c": "Harrell's C"}


def _plain(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _listing(ax: Axes | None, names: Iterable[Any]) -> tuple[Axes, np.ndarray]:
    """Return axes with a row for each name, from the top, and the rows' positions."""
    labels = [textwrap.fill(visible(name), 48) for name in names]
    if ax is None:
        lines = max(label.count("\n") for label in labels)
        height = 1.1 + len(labels) * (0.3 + 0.15 * lines)
        ax = plt.subplots(figsize=(7.5, height), layout="constrained")[1]
    places = np.arange(len(labels))
    ax.set_yticks(places, labels, parse_math=False, fontsize=9)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.axvline(0, color=GREY, linewidth=0.8)
    return _plain(ax), places


def plot_gains(table: pd.DataFrame, leaves: pd.DataFrame | None, ax: Axes | None) -> Axes:
    """Draw the two overall gains, and each leaf's over the best single treatment."""
    names = ["Over current practice", "Over the best single treatment"]
    gains = table.loc[["gain over current", "gain over best single"]].to_numpy()
    if leaves is not None:
        names += [f"{r.rule} → {r.treatment} ({r.rows:,} rows)" for r in leaves.itertuples()]
        gains = np.vstack([gains, leaves[["gain", "gain_low", "gain_high"]]])
    ax, places = _listing(ax, names)
    colours = [COLOURS[0] if place < 2 else GREY for place in places]
    ax.hlines(places, gains[:, 1], gains[:, 2], colours)
    ax.scatter(gains[:, 0], places, color=colours, zorder=3)
    ax.set_xlabel("Gain on held-out rows, with 95% interval")
    return ax


def plot_balance(balance: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw each standardised difference before and after matching, over the band of ±0.1."""
    ax, places = _listing(ax, balance.index)
    ax.axvspan(-0.1, 0.1, color=RULE, linewidth=0, zorder=0)
    ax.plot(balance["smd_before"], places, "o", color=COLOURS[1], fillstyle="none", label="before")
    ax.plot(balance["smd_after"], places, "o", color=COLOURS[0], label="after")
    ax.set_xlabel("Standardised mean difference, treated minus control")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def plot_diagnostics(
    data: Observed, predictions: Predictions, floor: float, table: pd.DataFrame
) -> Figure:
    """Draw a row of panels for each treatment: overlap, and the outcome model's calibration."""
    shown = np.sort(np.argsort(-table["rows"].to_numpy(), kind="stable")[:_MOST_PANELS])
    score = next((name for name in _SCORES if name in table), None)
    width = 1 if score is None else 2
    figure, grid = plt.subplots(
        len(shown),
        width,
        figsize=(4.4 * width, 0.3 + 2.1 * len(shown)),
        layout="constrained",
        squeeze=False,
    )
    weight = data.weight * follow_up_weights(data.outcome, predictions)
    for k, axes in zip(shown, grid, strict=True):
        arm, facts = data.assignment.column == k, table.iloc[k]
        label = textwrap.fill(visible(table.index[k]), 40)
        _overlap(_plain(axes[0]), predictions.propensity[:, k], arm, floor)
        title = (
            f"Treatment: {label}\n"
            f"{facts['rows']:,.0f} rows, {facts['effective_rows']:,.0f} effective; "
            f"{facts['n_floored']:,.0f} propensities floored"
        )
        axes[0].set_title(title, loc="left", fontsize=9, parse_math=False)
        if score is not None:
            used = arm & (weight > 0)
            observed = data.outcome.value[used]
            _calibration(_plain(axes[1]), predictions.fitted[used], observed, weight[used])
            title = f"Outcome model: {_SCORES[score]} {facts[score]:.2f}"
            axes[1].set_title(title, loc="left", fontsize=9)
    grid[0, 0].legend(frameon=False, fontsize=8)
    grid[-1, 0].set_xlabel("Propensity")
    if score is not None:
        grid[-1, 1].set_xlabel("Predicted on held-out rows")
    if len(shown) < len(table):
        figure.suptitle(f"The {len(shown)} commonest of {len(table)} treatments", fontsize=10)
    return figure


def _overlap(ax: Axes, chance: np.ndarray, arm: np.ndarray, floor: float) -> None:
    edges = np.linspace(0, 1, 41)
    received, others = (np.histogram(chance[rows], edges)[0] for rows in (arm, ~arm))
    ax.stairs(received, edges, fill=True, alpha=0.6, color=COLOURS[0], label="received it")
    ax.stairs(others, edges, color=COLOURS[1], linewidth=1.3, label="did not")
    ax.axvline(floor, color=GREY, linestyle=":", linewidth=1, label="floor")
    ax.set(xlim=(0, 1), ylabel="Rows")


def _calibration(ax: Axes, fitted: np.ndarray, observed: np.ndarray, weight: np.ndarray) -> None:
    """Plot the mean outcome against the mean prediction, in up to ten bins of equal size."""
    ax.set_ylabel("Observed")
    if not len(fitted):
        return
    bins = np.array_split(np.argsort(fitted), np.clip(len(fitted) // 30, 1, 10))
    x, y = ([np.average(v[b], weights=weight[b]) for b in bins] for v in (fitted, observed))
    ends = [min(*x, *y), max(*x, *y)]
    ax.plot(ends, ends, color=GREY, linewidth=0.8, linestyle="--")
    ax.plot(x, y, "o", color=COLOURS[0])
