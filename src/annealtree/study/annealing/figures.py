"""Figures of a search as it runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from annealtree.explain.figures.drawing import COLOURS, GREY, INK
from annealtree.study.annealing.trace import Trace

_BLUE, _RED = COLOURS[:2]
_OBJECTIVE = "training objective"
_SPANS = 15  # the share of uphill moves is pooled over this many stretches of the schedule
_PER_ROW = 3


def _plain(*axes: Axes) -> None:
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)


def _schedule(ax: Axes, trace: Trace) -> None:
    """Draw the temperature, over a band for each rank."""
    ax.plot(trace.schedule["temperature"], color=INK)
    ax.set(yscale="log", ylim=(0.008, 3), xlim=(0, len(trace.schedule)))
    for rank, band in trace.schedule.groupby("rank"):
        first, last = band.index[0] - 1, band.index[-1]
        ax.axvspan(first, last, color=GREY, alpha=min(0.07 * (rank - 1), 0.4), linewidth=0)
        ax.text((first + last) / 2, 1.6, f"rank {rank}", ha="center", fontsize=8, color=GREY)


def _chains(ax: Axes, trace: Trace) -> None:
    """Draw the random starts alone: one leaf would squash the scale."""
    random = trace.objectives.loc[:, 0:]
    lines = ax.plot(random, color=GREY, alpha=0.15, linewidth=0.6)
    lines[0].set_label(f"{random.shape[1]} chains")
    ax.plot(random.median(axis=1), color=_BLUE, label="their median")


def chain_figure(trace: Trace, chain: int, levels: Mapping[str, float]) -> Figure:
    """Draw the objective, the uphill moves and the temperature by step, with one chain marked.

    `levels` names other objectives, each of which gets a horizontal line.
    """
    figure, axes = plt.subplots(
        3, sharex=True, figsize=(8.5, 6.2), height_ratios=(3, 1, 1.2), layout="constrained"
    )
    top, middle, bottom = axes
    _chains(top, trace)
    top.plot(trace.objectives[chain], color=_RED, linewidth=1.8, label=f"chain {chain}")
    for (name, level), style in zip(levels.items(), ("--", ":", "-.") * len(levels), strict=False):
        top.axhline(level, color=INK, linestyle=style, linewidth=1, label=name)
    top.set_ylabel(_OBJECTIVE)
    top.legend(frameon=False, ncols=2, loc="upper right").get_lines()[0].set_alpha(0.6)
    width = -(-len(trace.schedule) // _SPANS)
    moves = trace.moves
    uphill = (moves["change"] > 0).groupby((moves["step"] - 1) // width * width).mean()
    middle.bar(uphill.index, uphill, width, align="edge", color=_BLUE, edgecolor="white")
    middle.set_ylabel("moves that\nwent uphill")
    middle.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _schedule(bottom, trace)
    bottom.set(xlabel="step", ylabel="temperature")
    _plain(*axes)
    return figure


def schedules_figure(traces: Mapping[str, Trace]) -> Figure:
    """Draw each trace's temperature above its chains, on shared scales."""
    figure, axes = plt.subplots(
        2,
        len(traces),
        sharex="col",
        sharey="row",
        squeeze=False,
        figsize=(3.3 * len(traces), 5),
        height_ratios=(1, 2),
        layout="constrained",
    )
    for (name, trace), (top, bottom) in zip(traces.items(), axes.T, strict=True):
        _schedule(top, trace)
        _chains(bottom, trace)
        top.set_title(name)
        bottom.set_xlabel("step")
    axes[0, 0].set_ylabel("temperature")
    axes[1, 0].set_ylabel(_OBJECTIVE)
    axes[1, -1].legend(frameon=False, loc="upper right").get_lines()[0].set_alpha(0.6)
    _plain(*axes.flat)
    return figure


def snapshots_figure(trace: Trace, chain: int, steps: Sequence[int]) -> Figure:
    """Draw a chain's tree after each of some steps. A split that is new in its place is red."""
    n_rows = -(-len(steps) // _PER_ROW)
    figure, axes = plt.subplots(
        n_rows, _PER_ROW, squeeze=False, figsize=(11, 2.6 * n_rows), layout="constrained"
    )
    trees = [trace.tree(chain, step) for step in steps]
    depth, before = max(1, *(tree.get_depth() for tree in trees)), None
    for ax in axes.flat:
        ax.set_axis_off()
    for ax, step, tree in zip(axes.flat, steps, trees, strict=False):
        labels = _labels(tree)
        _outline(ax, labels, labels if before is None else before, depth)
        ax.set_title(f"step {step}: objective {tree.objective_:.4f}", fontsize=10)
        before = labels
    return figure


def _labels(model: Any) -> dict[int, str | int]:
    """Return each split's test, and each leaf's rows, by position: k is above 2k and 2k + 1."""
    tree, view = model.tree_, model._view()
    labels: dict[int, str | int] = {}
    position = {0: 1}
    for node, threshold in enumerate(tree.threshold):
        at = position[node]
        if tree.feature[node] < 0:
            labels[at] = int(model.summary_.rows[node])
            continue
        position[node + 1], position[tree.right[node]] = 2 * at, 2 * at + 1
        column = view.column(node)
        if np.isfinite(threshold) and column.kind == "number":
            test = f"< {threshold:.4g}"
        else:
            test = "by level" if np.isnan(threshold) else "by value"
        labels[at] = f"{column.name}\n{test}"
    return labels


def _outline(
    ax: Axes, labels: dict[int, str | int], before: dict[int, str | int], depth: int
) -> None:
    def place(position: int) -> tuple[float, float]:
        level = position.bit_length() - 1
        return (position + 0.5) / 2**level - 1, -level

    for position, label in labels.items():
        x, y = place(position)
        if position > 1:
            ax.plot(*zip((x, y), place(position // 2), strict=True), color="#bbbbbb", linewidth=1)
        is_split = isinstance(label, str)
        colour = GREY if not is_split else INK if before.get(position) == label else _RED
        box = {"boxstyle": "round,pad=0.3", "fc": "white", "ec": colour if is_split else "none"}
        text = str(label).replace("$", r"\$")
        ax.text(x, y, text, color=colour, ha="center", va="center", fontsize=8.5, bbox=box)
    ax.set(xlim=(0, 1), ylim=(-depth - 0.5, 0.45))


def history_figure(models: Mapping[str, Any], seconds: Mapping[str, float]) -> Figure:
    """Draw each fitted model's `history_`, up to the `seconds` that its fit took."""
    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for place, (name, model) in enumerate(models.items()):
        times, objectives = model.history_.T
        ax.step(
            [*times, max(seconds[name], times[-1])],
            [*objectives, objectives[-1]],
            "o-",
            where="post",
            markevery=list(range(len(times))),
            # Searches that start from the same tree overlap, so each is thinner than the last.
            linewidth=1.2 + 0.7 * (len(models) - 1 - place),
            markersize=4 + 2 * (len(models) - 1 - place),
            color=COLOURS[place % len(COLOURS)],
            label=name,
        )
    ax.set(xscale="log", xlabel="seconds", ylabel=f"best {_OBJECTIVE} so far")
    ax.legend(frameon=False)
    _plain(ax)
    return figure
