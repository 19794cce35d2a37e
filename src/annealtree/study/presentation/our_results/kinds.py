"""The default tree on each kind of table: Figure 8.7 and Table 8.7, from the saved benchmark."""

import pandas as pd
from matplotlib.figure import Figure

from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.our_results import ratios
from annealtree.study.presentation.style import PAGE_WIDTH, legend_below, log_axis, styles
from annealtree.study.profile import Profile

ALL = "all tables"
METHODS = {"default": "the default", "untaught": "without a teacher", "greedy": "a greedy tree"}
_RIVALS = ["untaught", "greedy"]
_STYLES = dict(zip(METHODS, styles(["anneal", "local", "peer"]).values(), strict=True))


def compare(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the mean errors on each kind, and the default's over the better rival's."""
    errors = runs.pivot(index=["kind", "task", "seed"], columns="method", values="error").dropna()

    def compared(part: pd.DataFrame) -> dict[str, float]:
        rival = part[_RIVALS].mean().idxmin()
        return part.mean().to_dict() | ratios.ratio_of_means(part["default"], part[rival])

    rows = {name: compared(part) for name, part in errors.groupby("kind")}
    rows = dict(sorted(rows.items(), key=lambda row: row[1]["ratio"])) | {ALL: compared(errors)}
    return pd.DataFrame(rows.values(), list(rows))


def figure(profile: Profile) -> Figure:
    """Draw each method's error on each kind, beside the default's ratio to the better rival."""
    drawn, entries = Figure((PAGE_WIDTH, 3.8), layout="constrained"), {}
    drawn.suptitle("Figure 8.7. The default tree on each kind of simulated table", fontsize=11)
    left, right = drawn.subplots(1, 2, sharey=True)
    rows = compare(ratios.saved(profile, "kinds"))
    places = pd.RangeIndex(len(rows))
    for shift, (method, label) in zip((-0.2, 0, 0.2), METHODS.items(), strict=True):
        style = _STYLES[method] | {"linestyle": "none", "markersize": 5}
        (entries[label],) = left.plot(rows[method], places + shift, **style)
    log_axis(left, "x")
    left.set_xlabel("error against the truth\n(the best constant = 1)")
    ratios.draw_ratios(right, rows, places, **_STYLES["default"])
    right.set_xlabel("the default's over the better rival's,\nwith its 95% interval")
    for ax in (left, right):
        ratios.named_rows(ax, rows.index)
    legend_below(drawn, entries)
    return drawn


def table(profile: Profile) -> Table:
    """Return the numbers behind the figure, and the default's size on real and on long tables."""
    errors = pd.DataFrame(
        {"kind": row.Index}
        | {label: f"{getattr(row, method):.3f}" for method, label in METHODS.items()}
        | ratios.cells(row)
        for row in compare(ratios.saved(profile, "kinds")).itertuples()
    )
    cohorts = ratios.saved(profile, "kinds_cohorts").groupby(["cohort", "rows"], sort=False)
    sizes = {
        "leaves, by seed": cohorts["leaves"].agg(lambda leaves: ", ".join(map(str, leaves))),
        "rows in the smallest leaf": cohorts["smallest"].min(),
    }
    long = pd.DataFrame(
        {
            "rows": f"{row.n_rows:,}",
            "leaves": row.default_leaves,
            "Brier score": row.default,
            "unpruned: leaves": row.full_leaves,
            "unpruned: Brier score": row.full,
        }
        for row in ratios.saved(profile, "kinds_long").itertuples()
    )
    parts: list[pd.DataFrame | str] = [
        "The mean error against the truth, over that of the best constant. The ratio is the "
        "default's over that of the better rival, with its paired 95% interval.",
        errors.set_index("kind"),
        "The default's size on small real cohorts.",
        pd.DataFrame(sizes),
        "The default on long simulated tables, beside an unpruned tree, scored on new rows.",
        long.set_index("rows"),
    ]
    return Table("The default tree on each kind of table.", parts, "8.7")


def findings(profile: Profile) -> str:
    """Say on which kinds the interval shows a difference from the better rival."""
    rows = compare(ratios.saved(profile, "kinds"))
    kinds, whole = rows.drop(ALL), rows.loc[ALL]
    lines = [
        f"- Over all {whole['problems']:.0f} tables, the default's error over the better rival's "
        f"is {ratios.span(whole)}."
    ]
    for verdict, of in kinds.groupby(ratios.verdicts(kinds), sort=False):
        lines.append(f"- It is {verdict} on these kinds: {', '.join(of.index)}.")
    return "\n".join(lines)
