"""Figures of the rewards' diagnostics, a policy's gains and a matching's balance."""

import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.explain.figures.drawing import COLOURS, GREY, RULE
from annealtree.explain.words import visible
from annealtree.rewards.estimation.crossfit import Observed, Predictions, follow_up_weights
from annealtree.rewards.estimation.overlap import UNKNOWABLE_SHARE

_GAINS = {
    "gain over current": "Over current practice",
    "gain over best single": "Over the best single treatment",
    "gain over lottery": "Over a lottery",
}
_MOST_PANELS, _MOST_FEATURES = 12, 20
_SCORES = {"outcome_r2": "R²", "outcome_auc": "AUC", "harrell_c": "Harrell's C"}


def _plain(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _listing(
    ax: Axes | None, names: Iterable[Any], notes: Iterable[str] = (), width: float = 7.5
) -> tuple[Axes, np.ndarray]:
    """Return axes with a row for each name, from the top, and the rows' positions."""
    labels = [textwrap.fill(visible(name), 48) for name in names]
    for place, note in enumerate(notes):
        labels[place] += "\n" + textwrap.fill(visible(note), 48)
    if ax is None:
        lines = max(label.count("\n") for label in labels)
        height = 1.1 + len(labels) * (0.3 + 0.15 * lines)
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    places = np.arange(len(labels))
    ax.set_yticks(places, labels, parse_math=False, fontsize=9)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.axvline(0, color=GREY, linewidth=0.8)
    return _plain(ax), places


def _intervals(ax: Axes, estimates: np.ndarray, colours: list[str]) -> None:
    """Draw a row of (estimate, low, high) at each place, or say that it cannot be known."""
    places = np.arange(len(estimates))
    ax.hlines(places, estimates[:, 1], estimates[:, 2], colours)
    ax.scatter(estimates[:, 0], places, color=colours, marker="s", zorder=3)
    for place in places[np.isnan(estimates[:, 0])]:
        ax.text(
            0.5,
            place,
            "cannot be known",
            transform=ax.get_yaxis_transform(),
            backgroundcolor="white",
            ha="center",
            va="center",
            color=GREY,
            fontsize=9,
        )


def plot_gains(
    table: pd.DataFrame, leaves: pd.DataFrame | None, unknown: tuple[str, ...], ax: Axes | None
) -> Axes:
    """Draw the overall gains, and each leaf's over the best single treatment."""
    shown = [name for name in _GAINS if name in table.index]
    names, gains = [_GAINS[name] for name in shown], table.loc[shown].to_numpy(copy=True)
    gains[[name in unknown for name in shown]] = np.nan
    if leaves is not None:
        names += [f"{r.rule} → {r.treatment} ({r.rows:,} rows)" for r in leaves.itertuples()]
        by_leaf = leaves[["gain", "gain_low", "gain_high"]].to_numpy(copy=True)
        if "unsupported" in leaves:
            by_leaf[leaves["unsupported"] >= UNKNOWABLE_SHARE] = np.nan
        gains = np.vstack([gains, by_leaf])
    ax, places = _listing(ax, names)
    _intervals(ax, gains, [COLOURS[0] if place < len(shown) else GREY for place in places])
    ax.set_xlabel("Gain on held-out rows, with 95% interval")
    return ax


def plot_effects(effects: pd.DataFrame, maximize: bool, ax: Axes | None) -> Axes:
    """Draw a forest plot, with each leaf's rule on the left and its figures on the right."""
    rows: list[Any] = list(effects.itertuples())
    comparisons = [
        f"{r.treatment} (n = {r.received_treatment:,}) vs {r.alternative} "
        f"(n = {r.received_alternative:,})"
        for r in rows
    ]
    ax, places = _listing(ax, effects["rule"], comparisons, width=9)
    estimates = effects[["effect", "effect_low", "effect_high"]].to_numpy()
    _intervals(ax, estimates, [COLOURS[0]] * len(rows))
    widths = estimates[:, 2] - estimates[:, 1]
    narrowest = widths[widths > 0].min() if (widths > 0).any() else 1.0
    decimals = max(0, 1 - int(np.floor(np.log10(narrowest))))
    form = f".{decimals}f" if decimals <= 6 and narrowest < 1e6 else ".3g"
    figures = [
        "" if np.isnan(effect) else f"{effect:{form}} ({low:{form}} to {high:{form}})"
        for effect, low, high in estimates
    ]
    right = ax.secondary_yaxis("right")
    right.set_yticks(places, figures, fontsize=9)
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
    ax.set_xlabel(
        "Effect on held-out rows, with 95% interval\n"
        f"({'above' if maximize else 'below'} 0 favours the leaf's treatment)"
    )
    return ax


def plot_sensitivity(curves: pd.DataFrame, tipping: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw each gain's bound against the odds ratio, until a little after the last reaches 0."""
    if curves.empty:
        raise ValueError("Without overlap no gain can be known, so none has a bound to draw.")
    if ax is None:
        ax = plt.subplots(figsize=(6.5, 4), layout="constrained")[1]
    last = min(max(2.0, tipping["estimate"].max() ** 1.3), curves["odds_ratio"].max())
    end = curves["odds_ratio"][curves["odds_ratio"] >= last].min()
    for (name, whole), colour in zip(curves.groupby("gain", sort=False), COLOURS, strict=False):
        curve = whole[whole["odds_ratio"] <= end]
        label = _GAINS.get(str(name), f"Size of the {name}")
        ax.plot(curve["odds_ratio"], curve["bound"], color=colour, label=label)
        ax.fill_between(
            curve["odds_ratio"], curve["low"], curve["bound"], color=colour, alpha=0.15, lw=0
        )
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set_xlim(1, end)
    ax.set_xlabel("Factor by which a hidden confounder changes the odds of treatment")
    ax.set_ylabel("Least value, shaded to the low end of its interval")
    ax.legend(frameon=False)
    return _plain(ax)


def plot_balance(balance: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw each standardised difference before and after, over the band of ±0.1."""
    ax, places = _listing(ax, balance.index)
    ax.axvspan(-0.1, 0.1, color=RULE, linewidth=0, zorder=0)
    ax.plot(balance["smd_before"], places, "o", color=COLOURS[1], mfc="none", ms=9, label="before")
    ax.plot(balance["smd_after"], places, "o", color=COLOURS[0], label="after")
    ax.set_xlabel("Standardised mean difference, treated minus control")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def plot_weighted_balance(balance: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw the least balanced features, each in whichever arm differs most from the control."""
    n_arms = balance.index.get_level_values(0).nunique()
    smd = balance[["smd_before", "smd_after"]].to_numpy().reshape(n_arms, -1, 2)
    worst = np.take_along_axis(smd, np.nan_to_num(np.abs(smd)).argmax(axis=0)[None], axis=0)[0]
    # Of two levels, each is the other's mirror image.
    mirrored = np.isclose(worst[:-1], -worst[1:], atol=0).all(axis=1) & worst[1:].any(axis=1)
    kept = np.flatnonzero(~np.append(mirrored, False))
    order = np.argsort(-np.nan_to_num(np.abs(worst[kept])).max(axis=1), kind="stable")
    shown = kept[order[:_MOST_FEATURES]]
    names = balance.index.get_level_values(1)[shown]
    ax = plot_balance(pd.DataFrame(worst[shown], names, ["smd_before", "smd_after"]), ax)
    remarks = ["before and after weighting", *["in the arm that differs most"] * (n_arms > 1)]
    if len(shown) < len(kept):
        remarks.append(f"for the {len(shown)} least balanced of {len(kept):,}")
    ax.set_xlabel(f"{ax.get_xlabel()},\n{textwrap.fill(', '.join(remarks), 60)}")
    return ax


def plot_diagnostics(
    data: Observed, predictions: Predictions, floor: np.ndarray, table: pd.DataFrame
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
        _overlap(_plain(axes[0]), predictions.propensity[:, k], arm, floor[k])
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
            observed_as = f"Observed: {visible(data.outcome.name)}".removesuffix(": ")
            axes[1].set_ylabel(textwrap.fill(observed_as, 24), parse_math=False)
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
    if not len(fitted):
        return
    bins = np.array_split(np.argsort(fitted), np.clip(len(fitted) // 30, 1, 10))
    x, y = ([np.average(v[b], weights=weight[b]) for b in bins] for v in (fitted, observed))
    ends = [min(*x, *y), max(*x, *y)]
    ax.plot(ends, ends, color=GREY, linewidth=0.8, linestyle="--")
    ax.plot(x, y, "o", color=COLOURS[0])
