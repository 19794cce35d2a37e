"""The warfarin study's figures and tables, drawn from the saved results alone."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annealtree.estimators.storage import load
from annealtree.explain.text_layout import COLOURS
from annealtree.rewards.figures import plot_effects, plot_sensitivity
from annealtree.rewards.sensitivity import tipping_points
from annealtree.study.cases.dosing import results_folder, summarise
from annealtree.study.outputs import Profile, save_figure, save_table

# Every figure and table says this, since each may be seen alone.
_SETTING = "Warfarin: real patients, with simulated starting doses."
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


def draw_tree(profile: Profile) -> Path:
    """Draw the tree."""
    ax = load(results_folder(profile) / "tree.json").plot()
    rows = _read(profile, "runs")["training_rows"].max()
    return _save(ax, profile, "tree", f"The band to start on, learnt from {rows:,} patients")


def draw_effects(profile: Profile) -> Path:
    """Draw the forest plot of the leaves, with the true effects."""
    effects = _read(profile, "effects")
    ax = plot_effects(effects, True, None)
    mark_truth(ax, effects["truth"])
    return _save(ax, profile, "effects", "Effect on the chance of starting in the right band")


def mark_truth(ax: Axes, truth: pd.Series) -> None:
    """Mark the true value on each row of a forest plot."""
    ax.scatter(truth, np.arange(len(truth)), 70, COLOURS[1], marker="x", zorder=4, label="truth")
    ax.legend(loc="upper left")  # away from the effects, which are mostly positive


def draw_sensitivity(profile: Profile) -> Path:
    """Draw how strong a hidden confounder would have to be to erase the gains."""
    curves = _read(profile, "sensitivity")
    ax = plot_sensitivity(curves, tipping_points(curves), None)
    return _save(ax, profile, "sensitivity", '"Current practice" is the simulated prescriber')


def estimates_table(profile: Profile) -> str:
    """Save and return the tree's estimated value and gains, beside the truth."""
    table = _read(profile, "estimates").replace({"quantity": _QUANTITIES})
    caption = (
        f"{_SETTING} The share of held-out patients who start in the right band. `low` and `high` "
        "bound the estimate's 95% interval, and `unadjusted` ignores confounding."
    )
    return save_table(table, _figures_folder(profile) / "estimates.md", caption)


def sizes_table(profile: Profile) -> str:
    """Save and return each rule's true share of right bands, by the number of training rows."""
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
        f"{_SETTING} The true share of held-out patients who start in the right band: the mean of "
        f"{runs['split'].nunique()} random split(s). The last column counts the intervals that "
        "cover the tree's true gain over one band for all."
    )
    return save_table(pd.DataFrame(rows), _figures_folder(profile) / "sizes.md", caption)


def _save(ax: Axes, profile: Profile, name: str, title: str) -> Path:
    ax.set_title(f"{_SETTING}\n{title}.", fontsize=10)
    path, figure = _figures_folder(profile) / f"{name}.png", ax.figure
    assert isinstance(figure, Figure)
    save_figure(figure, path)
    plt.close(figure)
    return path


def _read(profile: Profile, name: str) -> pd.DataFrame:
    return pd.read_csv(results_folder(profile) / f"{name}.csv")


def _figures_folder(profile: Profile) -> Path:
    return profile.figures / "warfarin"
