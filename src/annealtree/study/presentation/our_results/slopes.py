"""Trees with slopes against regressions: Figure 8.5 and Table 8.5, from the saved benchmark."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from annealtree.explain.figures.drawing import GREY
from annealtree.explain.words import counted
from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.our_results import ratios
from annealtree.study.presentation.style import PAGE_WIDTH, legend_below, styles, tidy
from annealtree.study.profile import Profile

TERMS = 7  # the limit at which every rival is run: as much to read as 8 leaves
TASKS = {"classification": "two classes", "regression": "numbers", "survival": "survival"}
RIVALS = {
    "forward": "a regression of as many terms",
    "penalised": "a regression on every column",
    "tree": "our tree without slopes",
    "greedy": "our greedy search",
    "figs": "FIGS",
    "pilot": "PILOT",
    "streed": "pystreed's linear leaves",
    "boosted": "LightGBM",
}
_UNLIMITED = {"penalised": "-.", "boosted": ":"}
_STYLES = styles(["anneal", "peer", "local", "thesis", "figs", "greedy", "streed"])
_STYLES |= {"forward": _STYLES["peer"], "tree": _STYLES["local"], "pilot": _STYLES["thesis"]}


def compare(profile: Profile) -> pd.DataFrame:
    """Compare our trees with each rival at each limit on terms, on the splits that both ran."""
    ours, rows = ratios.saved(profile, "slopes_slopes"), []
    for rival in RIVALS:
        keys = ["task", "table", "split"] + ([] if rival in _UNLIMITED else ["limit"])
        both = ours.merge(ratios.saved(profile, f"slopes_{rival}"), on=keys, suffixes=("", "_r"))
        for (task, limit), pairs in both.groupby(["task", "limit"]):
            means = pairs.groupby("table")[["loss", "loss_r", "terms", "terms_r"]].mean()
            row = {"task": task, "rival": rival, "limit": limit} | means.mean().to_dict()
            rows.append(row | ratios.ratio_of_means(means["loss"], means["loss_r"]))
    return pd.DataFrame(rows)


def figure(profile: Profile) -> Figure:
    """Draw each method's loss against its terms, above our loss over each rival's."""
    drawn, entries = Figure((PAGE_WIDTH + 1, 5.8), layout="constrained"), {}
    drawn.suptitle("Figure 8.5. Trees with slopes against regressions and others", fontsize=11)
    upper, lower = drawn.subfigures(2, squeeze=False).flat
    compared = compare(profile)
    for top, bottom, task in zip(
        upper.subplots(1, 3), lower.subplots(1, 3, sharey=True), TASKS, strict=True
    ):
        rows = compared[compared["task"] == task]
        for rival, of in rows.groupby("rival", sort=False):
            if rival in _UNLIMITED:
                loss = of.loc[of["problems"].idxmax(), "loss_r"]
                line = top.axhline(loss, color=GREY, linestyle=_UNLIMITED[rival])
            else:
                (line,) = top.plot(of["terms_r"], of["loss_r"], markersize=5, **_STYLES[rival])
            entries[RIVALS[rival]] = line
        ours = rows.loc[rows.groupby("limit")["problems"].idxmax()]
        (line,) = top.plot(ours["terms"], ours["loss"], **_STYLES["anneal"])
        entries = {"our tree with slopes": line} | entries
        top.set_title(_extent(task, rows), fontsize=10)
        top.set_xlabel("terms used, on average")
        top.locator_params("x", integer=True)
        tidy(top)
        rows = rows[rows["limit"] == TERMS]
        ratios.draw_ratios(bottom, rows, rows["rival"].map(list(RIVALS).index), **_STYLES["anneal"])
        ratios.named_rows(bottom, list(RIVALS.values()))
        bottom.locator_params("x", nbins=3)
        bottom.set_title(TASKS[task], fontsize=10)
    upper.axes[0].set_ylabel("held-out loss\n(one leaf = 1)")
    lower.axes[1].set_xlabel(f"our loss at {TERMS} terms over the rival's, with its 95% interval")
    legend_below(drawn, entries, columns=3)
    return drawn


def table(profile: Profile) -> Table:
    """Return the numbers behind the figure's ratios."""
    parts: list[pd.DataFrame | str] = []
    for task, rows in _at_limit(profile):
        frame = pd.DataFrame(map(_cells, rows.itertuples())).set_index("rival")
        parts += [_extent(task, rows).capitalize(), frame]
    caption = (
        f"Trees with slopes under a limit of {TERMS} terms. A term is a split, a slope or a "
        "coefficient. Terms and losses are means over datasets. The ratio is our mean loss over "
        "the rival's, with its paired 95% interval. The regression on every column and LightGBM "
        "have no limit."
    )
    return Table(caption, parts, "8.5")


def findings(profile: Profile) -> str:
    """Say, for each task, against which rivals the interval shows a difference."""
    lines = []
    for task, rows in _at_limit(profile):
        lines.append(f"- **{_extent(task, rows).capitalize()}**, at {TERMS} terms")
        for verdict, of in rows.groupby(ratios.verdicts(rows), sort=False):
            rivals = ratios.listed(of["rival"].map(RIVALS))
            lines.append(f"  - Against {rivals}: our loss is {verdict}.")
    return "\n".join(lines)


def _at_limit(profile: Profile) -> list[tuple[str, pd.DataFrame]]:
    compared = compare(profile)
    return list(compared[compared["limit"] == TERMS].groupby("task"))


def _extent(task: str, rows: pd.DataFrame) -> str:
    return f"{TASKS[task]}, {counted(rows['problems'].max(), 'dataset')}"


def _cells(row: Any) -> dict[str, str]:
    return {
        "rival": RIVALS[row.rival],
        "our terms": f"{row.terms:.1f}",
        "its terms": f"{row.terms_r:,.1f}",
        "our loss": f"{row.loss:.3f}",
        "its loss": f"{row.loss_r:.3f}",
    } | ratios.cells(row)
