"""Effect trees against a known truth: Figure 8.6 and Table 8.6, from the saved benchmarks."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.stats import binomtest

from annealtree.explain.figures.drawing import GREY
from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.our_results import ratios
from annealtree.study.presentation.style import PAGE_WIDTH, legend_below, styles
from annealtree.study.profile import Profile

LEVEL = 0.05
_RIVAL = ("econml", "tree")
MODELS = {
    ("ours", "tree"): "our tree",
    ("ours, slopes", "tree"): "our tree with slopes",
    ("econml", "forest"): "econml's forest",
    ("econml, our inner models", "tree"): "econml's tree, on our inner models",
}
WORLDS = {
    "trial": "constant: a trial",
    "confounding": "constant: confounded",
    "censoring": "constant: dropout",
    "groups": "constant: in groups",
    "linear": "a linear effect",
    "subgroup": "a subgroup",
    "step": "a step",
    "crossed": "a product of signs",
}
_TESTS = {"p": "our test", "linear_p": "a linear interaction test"}
_PALETTE = styles(["anneal", "local", "thesis", "peer", "linear_p", "p"])
_STYLES = dict(zip(MODELS.values(), _PALETTE.values(), strict=False)) | _PALETTE


def compare(profile: Profile) -> pd.DataFrame:
    """Compare each model's error with that of econml's tree, on each set of problems."""
    runs = ratios.saved(profile, "effect_errors")
    errors = runs.pivot_table("error", "table", ["method", "model"])
    rows_of = errors.index.str.extract(r"^acic\d+_(\d+)$", expand=False).fillna("0").astype(int)
    rows = []
    for n_rows, part in errors.groupby(rows_of.to_numpy()):
        suite = f"ACIC, {n_rows:,} rows" if n_rows else "planted effects"
        for model, label in MODELS.items():
            if model in part and len(both := part[[model, _RIVAL]].dropna()):
                row = {"suite": suite, "model": label, "error": both[model].mean()}
                row["rival_error"] = both[_RIVAL].mean()
                rows.append(row | ratios.geometric_ratio(both[model], both[_RIVAL]))
    return pd.DataFrame(rows)


def rejections(runs: pd.DataFrame, test: str) -> pd.DataFrame:
    """Return the share of each world's studies in which a test rejects, with Wilson's interval."""
    rows = {}
    for world, p in runs.dropna(subset=test).groupby("world")[test]:
        found = binomtest(int((p <= LEVEL).sum()), len(p))
        rows[world] = found.statistic, *found.proportion_ci(method="wilson")
    return pd.DataFrame(rows.values(), list(rows), ["share", "low", "high"]).reindex(WORLDS)


def figure(profile: Profile) -> Figure:
    """Draw the errors of the predicted effects, beside the size and power of the test."""
    drawn, entries = Figure((PAGE_WIDTH + 1, 3.8), layout="constrained"), {}
    drawn.suptitle("Figure 8.6. Effect trees against the truth, with 95% intervals", fontsize=11)
    left, right = drawn.subplots(1, 2)
    compared = compare(profile)
    suites = list(compared["suite"].unique())
    for shift, label in zip(np.linspace(-0.27, 0.27, len(MODELS)), MODELS.values(), strict=True):
        rows = compared[compared["model"] == label]
        places = rows["suite"].map(suites.index) + shift
        entries[label] = ratios.draw_ratios(left, rows, places, **_STYLES[label])
    ratios.named_rows(left, [suite.replace(", ", ",\n") for suite in suites])
    left.set_title("How wrong are the effects?", fontsize=10)
    left.set_xlabel("squared error over that of econml's tree")
    runs = ratios.saved(profile, "effect_tests")
    for shift, (test, label) in zip((-0.15, 0.15), _TESTS.items(), strict=True):
        found, places = rejections(runs, test), np.arange(len(WORLDS)) + shift
        right.hlines(places, found["low"], found["high"], color=_STYLES[test]["color"])
        (entries[label],) = right.plot(found["share"], places, linestyle="none", **_STYLES[test])
    entries[f"the level of {LEVEL:.0%}"] = right.axvline(LEVEL, color=GREY, linestyle="--")
    ratios.named_rows(right, list(WORLDS.values()))
    right.set_title("Is a difference found?", fontsize=10)
    right.set(xlabel="studies in which the test rejects", xlim=(0, 1))
    right.xaxis.set_major_formatter(PercentFormatter(1))
    legend_below(drawn, entries, columns=2)
    return drawn


def table(profile: Profile) -> Table:
    """Return the numbers behind the figure, and how often the intervals cover."""
    errors = pd.DataFrame(
        {
            "problems": row.suite,
            "model": row.model,
            "its error": f"{row.error:.3f}",
            "econml's tree": f"{row.rival_error:.3f}",
        }
        | ratios.cells(row)
        for row in compare(profile).itertuples()
    )
    runs = ratios.saved(profile, "effect_tests")
    by_world = runs.groupby("world")
    shares = {f"{label} rejects": rejections(runs, test)["share"] for test, label in _TESTS.items()}
    shares["leaves' intervals cover"] = by_world["covered"].sum() / by_world["known"].sum()
    shares["the average's covers"] = by_world["average_covered"].mean()
    tests = pd.DataFrame(shares).map("{:.0%}".format, na_action="ignore")
    tests.insert(0, "studies", by_world.size())
    parts: list[pd.DataFrame | str] = [
        "The mean squared error of the predicted effects, over the variance of the true ones. The "
        "ratio to econml's tree is a geometric mean over problems, with its paired 95% interval.",
        errors.set_index(["problems", "model"]),
        f"The test for any difference in effect, at the level of {LEVEL:.0%}, and 95% intervals.",
        tests.reindex(WORLDS).rename(WORLDS).rename_axis("the true effect"),
    ]
    return Table("Effect trees, where the true effects are known.", parts, "8.6")


def findings(profile: Profile) -> str:
    """Say where our errors differ from those of econml's tree, and how often the test rejects."""
    lines, compared = [], compare(profile)
    for label, rows in compared[compared["model"].str.startswith("our")].groupby("model"):
        parts = [
            f"{verdict} on {ratios.listed(of['suite'].str.replace(', ', ' with '))}"
            for verdict, of in rows.groupby(ratios.verdicts(rows), sort=False)
        ]
        lines.append(f"- Against econml's tree, the error of {label} is {', and '.join(parts)}.")
    runs = ratios.saved(profile, "effect_tests")
    constant = runs["world"].map(WORLDS).str.startswith("constant")
    for what, of in {"is constant": runs[constant], "varies": runs[~constant]}.items():
        count = f"{(of['p'] <= LEVEL).sum()} of the {len(of)} studies"
        lines.append(f"- Our test finds a difference in {count} where the effect {what}.")
    return "\n".join(lines)
