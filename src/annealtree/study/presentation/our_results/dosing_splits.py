"""Warfarin over many splits: Figure 8.4 and Tables 8.3 and 8.4, from the saved benchmark."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from annealtree.core.intervals import mean_interval
from annealtree.explain.figures.drawing import COLOURS, GREY
from annealtree.study.cases.dosing import summarise
from annealtree.study.presentation.dosing_figures import SETTING
from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.our_results.ratios import saved
from annealtree.study.presentation.style import PAGE_WIDTH, legend_below, tidy
from annealtree.study.profile import Profile

_RULES = {
    "prescriber": "simulated prescriber",
    "one_band": "one band for all",
    "cart": "CART",
    "value_truth": "policy tree",
}
_QUANTITIES = {
    "value": "the tree's value",
    "gain": "gain over one band for all",
    "gain_over_current": "gain over the prescriber",
}


def figure(profile: Profile) -> Figure:
    """Draw each rule's true value in each split, and the estimated gains beside the true ones."""
    runs = _read(profile)
    drawn = Figure((PAGE_WIDTH, 3.7), layout="constrained")
    rules, gains = drawn.subplots(1, 2)
    shares = runs[list(_RULES)]
    splits = rules.plot(shares.T.to_numpy(), "o-", color=GREY, alpha=0.3, lw=0.5, markersize=3)
    (mean,) = rules.plot(shares.mean().to_numpy(), "k_", markersize=24, markeredgewidth=2)
    rules.set_xticks(range(len(_RULES)), [fill(name, 10) for name in _RULES.values()])
    rules.set(xlim=(-0.5, len(_RULES) - 0.5), ylabel="patients given the right band")
    number, estimate = np.arange(1, len(runs) + 1), runs["gain_estimate"]
    reach = [estimate - runs["gain_low"], runs["gain_high"] - estimate]
    bars = gains.errorbar(number, estimate, reach, fmt="s", color=COLOURS[0], markersize=3, lw=1)
    (truth,) = gains.plot(number, runs["gain_truth"], "x", color=COLOURS[1], zorder=3)
    gains.axhline(0, color=GREY, linewidth=0.8)
    gains.set(xlabel="split", ylabel="the tree's gain over one band for all")
    gains.locator_params("x", integer=True)
    for ax in (rules, gains):
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        tidy(ax)
    drawn.suptitle(f"Figure 8.4. {SETTING}", fontsize=11)
    entries = {"one split": splits[0], "mean": mean, "estimate, 95% interval": bars, "truth": truth}
    legend_below(drawn, entries)
    return drawn


def rules_table(profile: Profile) -> Table:
    """Return each rule's true value, and the tree's lead over it."""
    runs = _read(profile)
    rows = [
        {
            "rule": label,
            "right band": f"{100 * runs[rule].mean():.1f}",
            "range": f"{100 * runs[rule].min():.1f} to {100 * runs[rule].max():.1f}",
            "the tree's lead": "" if rule == "value_truth" else _lead(runs, rule),
        }
        for rule, label in _RULES.items()
    ]
    caption = (
        f"{SETTING} The percentage of held-out patients given the right band: the mean and range "
        f"of {len(runs)} splits. A lead is in points, with its 95% interval over the splits. The "
        f"tree has {runs['leaves'].mean():.1f} leaves on average."
    )
    return Table(caption, [pd.DataFrame(rows)], "8.3")


def coverage_table(profile: Profile) -> Table:
    """Return how the estimates of `evaluate_policy` compare with the truth."""
    runs = _read(profile)
    rows = [
        {
            "quantity": _QUANTITIES[str(name)],
            "truth": f"{100 * check['truth']:.1f}",
            "estimate": f"{100 * check['estimate']:.1f}",
            "half the width of its interval": f"{50 * check['width']:.1f}",
            "intervals that cover the truth": f"{check['covering']:.0f} of {len(runs)}",
            "unadjusted": f"{100 * check['unadjusted']:.1f}",
        }
        for name, check in summarise(runs)[1].iterrows()
    ]
    caption = (
        f"{SETTING} Estimates with 95% intervals against the truth, as means of {len(runs)} "
        "splits, in percentage points. The unadjusted estimate ignores confounding."
    )
    covering, total = runs[["leaf_intervals_covering", "leaf_intervals"]].sum()
    note = (
        f"The interval of the gain over one band for all lies above zero in "
        f"{(runs['gain_low'] > 0).sum()} of {len(runs)} splits. Of the {total} intervals for a "
        f"leaf's effect, {covering} cover the truth."
    )
    return Table(caption, [pd.DataFrame(rows), note], "8.4")


def findings(profile: Profile) -> str:
    """Say how far the tree leads, and how often its estimated gain is right."""
    runs = _read(profile)
    covering = summarise(runs)[1].at["gain", "covering"]
    return (
        f"Over {len(runs)} splits, the tree gives the right band to "
        f"{runs['value_truth'].mean():.1%} of held-out patients. In points, its lead is "
        f"{_lead(runs, 'one_band')} over one band for all, and {_lead(runs, 'cart')} over CART. "
        f"The estimate's interval covers the true gain over one band in {covering} of them."
    )


def _lead(runs: pd.DataFrame, rule: str) -> str:
    return "{:+.1f} [{:+.1f}, {:+.1f}]".format(
        *mean_interval(100 * (runs["value_truth"] - runs[rule]))
    )


def _read(profile: Profile) -> pd.DataFrame:
    return saved(profile, "warfarin")
