"""The warfarin study's figures and tables, drawn from the saved results alone."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.estimators.saving.storage import load
from annealtree.explain.figures.drawing import COLOURS
from annealtree.explain.words import counted
from annealtree.rewards.estimation.figures import plot_effects, plot_sensitivity
from annealtree.rewards.evaluation.sensitivity import tipping_points
from annealtree.study.cases.dosing import results_folder, summarise
from annealtree.study.presentation.comparisons import read_csv
from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.style import tree_figure
from annealtree.study.profile import Profile

# Every figure and table says this, since each may be seen alone.
SETTING = "Warfarin: real patients, with simulated starting doses."
_QUANTITIES = {
    "best single treatment": "one band for all",
    "current practice": "simulated prescriber",
    "policy": "tree",
    "gain over best single": "gain over one band for all",
    "gain over current": "gain over the simulated prescriber",
}
_RULES = {
    "prescriber": "simulated prescriber",
    "one_band": "one band for all",
    "cart": "CART",
    "all_answers": "tree that sees all answers",
}


def draw_tree(profile: Profile) -> Figure:
    """Draw the tree."""
    rows = _read(profile, "runs")["training_rows"].max()
    heading = [SETTING, f"The band to start on, learnt from {rows:,} patients."]
    return tree_figure(load(results_folder(profile) / "tree.json"), heading)


def draw_effects(profile: Profile) -> Figure:
    """Draw the forest plot of the leaves, with the true effects."""
    effects = _read(profile, "effects")
    ax = plot_effects(effects, True, None)
    mark_truth(ax, effects["truth"])
    return _titled(ax, "Effect on the chance of starting in the right band")


def mark_truth(ax: Axes, truth: pd.Series) -> None:
    """Mark the true value on each row of a forest plot."""
    ax.scatter(truth, np.arange(len(truth)), 70, COLOURS[1], marker="x", zorder=4, label="truth")
    ax.legend(loc="upper left")  # away from the effects, which are mostly positive


def draw_sensitivity(profile: Profile) -> Figure:
    """Draw how strong a hidden confounder would have to be to erase the gains."""
    curves = _read(profile, "sensitivity")
    ax = plot_sensitivity(curves, tipping_points(curves), None)
    return _titled(ax, '"Current practice" is the simulated prescriber')


def estimates_table(profile: Profile) -> Table:
    """Return the tree's estimated value and gains, beside the truth."""
    table = _read(profile, "estimates").replace({"quantity": _QUANTITIES})
    caption = (
        f"{SETTING} The share of held-out patients who start in the right band. Low and high "
        "bound the estimate's 95% interval, and the unadjusted estimate ignores confounding."
    )
    return Table(caption, [table])


def sizes_table(profile: Profile) -> Table:
    """Return each rule's true share of right bands, by the number of training rows."""
    runs, rows = _read(profile, "runs"), []
    for n_train, of_size in runs.groupby("training_rows"):
        shares, checks = summarise(of_size)
        rows.append(
            {
                "training rows": f"{n_train:,}",
                **shares.rename(_RULES).to_dict(),
                "leaves": f"{of_size['leaves'].mean():.3g}",
                "gain covered": f"{checks.at['gain', 'covering']} of {len(of_size)}",
            }
        )
    caption = (
        f"{SETTING} The true share of held-out patients who start in the right band: the mean of "
        f"{counted(runs['split'].nunique(), 'random split')}. The last column counts the intervals "
        "that cover the tree's true gain over one band for all."
    )
    return Table(caption, [pd.DataFrame(rows)])


def findings(profile: Profile) -> str:
    """Say what the analyst would conclude, and whether it is true."""
    rows, effects = _read(profile, "estimates").set_index("quantity"), _read(profile, "effects")
    gain, tested = rows.loc["gain over best single"], effects.dropna(subset="effect")
    covers = "covers" if gain["low"] <= gain["truth"] <= gain["high"] else "misses"
    covering = tested["truth"].between(tested["effect_low"], tested["effect_high"]).sum()
    leaves = "one leaf" if len(effects) == 1 else f"{len(effects)} leaves"
    return (
        f"The tree has {leaves}, and starts "
        f"{rows.at['policy', 'truth']:.1%} of the held-out patients in the right band. The analyst "
        f"would put its gain over one band for all at {100 * gain['estimate']:.1f} points, with a "
        f"95% interval of {100 * gain['low']:.1f} to {100 * gain['high']:.1f}. That {covers} the "
        f"true gain, which is {100 * gain['truth']:.1f}. Of the {len(tested)} intervals for a "
        f"leaf's effect, {covering} cover the truth."
    )


def _titled(ax: Axes, title: str) -> Figure:
    figure = ax.figure
    assert isinstance(figure, Figure)
    figure.suptitle(f"{SETTING}\n{title}.", fontsize=10)
    return figure


def _read(profile: Profile, name: str) -> pd.DataFrame:
    return read_csv(results_folder(profile) / f"{name}.csv")


ITEMS: dict[str, Callable[[Profile], Figure | Table]] = {
    "tree": draw_tree,
    "effects": draw_effects,
    "sensitivity": draw_sensitivity,
    "estimates": estimates_table,
    "sizes": sizes_table,
}
