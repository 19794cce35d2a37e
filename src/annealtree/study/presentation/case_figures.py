"""Figures 6.1 to 6.9 and the case studies' tables, drawn from the saved results alone."""

import re
from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from annealtree.estimators.saving.storage import load
from annealtree.explain.words import counted
from annealtree.study import datasets
from annealtree.study.cases.designs import results_folder
from annealtree.study.presentation.comparisons import NAMES, read_csv
from annealtree.study.presentation.markup import Table, spelt_out
from annealtree.study.presentation.style import tree_figure
from annealtree.study.profile import Profile

_SUBJECTS = {
    "classification": "death by the horizon",
    "policy": "whom to treat",
    "survival": "survival",
}
_CAPTIONS = {
    "sarcoma_cohort": "The cohort. The classifiers leave out those censored before the horizon.",
    "gist_cohorts": "The cohorts.",
    "gist_balance": "Means, and their standardised differences (SMD), before and after matching.",
    "gist_forests": "The survival forests of the matched patients, scored on held-out folds.",
    "gist_leaves": "Each leaf on the second cohort. Its 95% intervals are not corrected for "
    "the number of leaves.",
}
_ESTIMATES = ("value", "gain", "gain_over_current", "effect")
_NO_SECOND_COHORT = "No second cohort was given, so the policies are not validated."
_NO_LIMIT = "none"


def tree(profile: Profile, design: str, method: str) -> Figure:
    """Draw a method's tree on the first split, under the first limit on leaves."""
    runs = _runs(profile, design)
    run, theirs = runs[runs["method"] == method].iloc[0], _published(design)
    limit = "" if run["limit"] == _NO_LIMIT else f", in at most {run['limit']} leaves"
    lines = [f"{NAMES[design][method]}: {_SUBJECTS[design]}{limit}", f"{_cohort(profile, design)}."]
    splits, score = f"Splits: {run['n_splits']}.", f"{run['thesis_score']:.4f}"
    if design == "policy":
        lines.append(f"{splits} Mean training reward: {score}.")
    else:
        lines.append(f"{splits} Thesis score: {score}. Honest score: {run['honest_score']:.4f}.")
    if "gain" in run:
        gain = _span(run, "gain")
        lines.append(f"Gain over one treatment for all, on the second cohort: {gain}.")
    if method in theirs.index:
        printed = theirs.loc[method]
        lines[0] = f"Figure {printed['figure']}. {lines[0]}"
        lines.append(
            f"Published, on its private cohort. Splits: {printed['n_splits']}. "
            f"Score: {printed['score']:.4f}."
        )
    model = load(results_folder(profile) / f"{design}_{method}.json")
    if design == "survival":
        return tree_figure(model, lines, horizon=_read(profile, "sarcoma_cohort").at[0, "horizon"])
    return tree_figure(model, lines)


def score_table(profile: Profile, design: str) -> Table:
    """Return a design's scores under each limit on leaves, with the published ones beside them."""
    runs, keys = _runs(profile, design), ["limit", "method"]
    if design == "policy":
        frame = _with_intervals(runs).set_index(keys)
        caption = (
            "The thesis score and the best single treatment's are mean training rewards. The value "
            "and the gains, if there is a second cohort, are from it, with 95% intervals."
        )
    else:
        frame = runs.drop(columns=["design", "split"]).groupby(keys, sort=False).mean()
        frame = frame.dropna(axis="columns", how="all")
        frame["n_splits"] = frame["n_splits"].map("{:.1f}".format)
        caption = f"Test rows' scores: the mean of {_splits(runs)}."
    frame["published"] = frame.index.get_level_values("method").map(_published(design)["score"])
    caption += (
        f" {_cohort(profile, design)}. The published score is from the thesis's private cohort, "
        "with no limit on leaves."
    )
    frame = frame.rename(index=NAMES[design], level="method").rename_axis(["leaf limit", "method"])
    return Table(caption, [spelt_out(frame)])


def table(profile: Profile, name: str) -> Table:
    """Return one of the other tables. That of the leaves needs a second cohort."""
    if name == "gist_leaves" and "value" not in _runs(profile, "policy"):
        return Table(_NO_SECOND_COHORT, [])
    frame = _with_intervals(_read(profile, name))
    if "method" in frame:
        frame = frame.assign(method=frame["method"].map(NAMES["policy"]))
        frame = frame.set_index(["method", "rule"])
        frame = frame.rename(columns=lambda name: re.sub(r"\[(.*)\]", r" \1", name))
    return Table(_CAPTIONS[name], [spelt_out(frame)])


def findings(profile: Profile, design: str) -> str:
    """Say what a design's scores show, and what the limit on leaves costs."""
    runs = _runs(profile, design).replace({"method": NAMES[design]})
    limit = runs["limit"].iloc[0]
    shown = runs[runs["limit"] == limit]
    under = "With no limit on leaves" if limit == _NO_LIMIT else f"With at most {limit} leaves"
    if design == "policy":
        return f"{under}, {_tailoring(shown)}"
    scores = shown.groupby("method")["honest_score"].mean()
    said = (
        f"{under}, the honest score runs from {scores.min():.4f} ({scores.idxmin()}) to "
        f"{scores.max():.4f} ({scores.idxmax()}), as the mean of {_splits(runs)}."
    )
    free = runs[runs["limit"] == _NO_LIMIT]
    if limit != _NO_LIMIT and len(free):
        leaves, score = free["n_splits"].mean() + 1, free["honest_score"].mean()
        said += (
            f" Over the four methods it averages {scores.mean():.4f}. With no limit it averages "
            f"{score:.4f}, and the trees have {leaves:.1f} leaves."
        )
    return said


def _splits(runs: pd.DataFrame) -> str:
    return counted(runs["split"].nunique(), "random split")


def _tailoring(runs: pd.DataFrame) -> str:
    said = (
        f"{(runs['n_splits'] == 0).sum()} of the {len(runs)} methods give everyone one treatment."
    )
    if "gain" not in runs:
        return f"{said} {_NO_SECOND_COHORT}"
    helping = ", ".join(runs.loc[runs["gain_low"] > 0, "method"]) or "no method"
    return f"{said} On the second cohort, the interval of the gain lies above zero for {helping}."


def _cohort(profile: Profile, design: str) -> str:
    cohort = _read(profile, "gist_cohorts" if design == "policy" else "sarcoma_cohort").iloc[0]
    if not cohort["stand_in"]:
        return f"Cohort: {cohort['cohort']}"
    disease = "GIST" if design == "policy" else "sarcoma"
    return f"A public stand-in for the {disease} cohort: {cohort['cohort']} (breast cancer)"


def _with_intervals(frame: pd.DataFrame) -> pd.DataFrame:
    """Fold each estimate's two bounds into its own column."""
    for name in _ESTIMATES:
        if name in frame:
            spans = [_span(row, name) for _, row in frame.iterrows()]
            frame = frame.drop(columns=[f"{name}_low", f"{name}_high"]).assign(**{name: spans})
    return frame


def _span(row: pd.Series, name: str) -> str:
    if pd.isna(row[f"{name}_low"]):
        return "too few rows"
    return f"{row[name]:.3f} ({row[f'{name}_low']:.3f} to {row[f'{name}_high']:.3f})"


def _runs(profile: Profile, design: str) -> pd.DataFrame:
    runs = _read(profile, "gist_scores" if design == "policy" else "sarcoma_scores")
    runs["limit"] = [_NO_LIMIT if pd.isna(n) else f"{n:.0f}" for n in runs.pop("max_leaves")]
    return runs if design == "policy" else runs[runs["design"] == design]


def _published(design: str) -> pd.DataFrame:
    theirs = datasets.published("thesis_case_studies").astype({"figure": str})
    return theirs[theirs["design"] == design].set_index("method")


def _read(profile: Profile, name: str) -> pd.DataFrame:
    return read_csv(results_folder(profile) / f"{name}.csv")


# Each design has three of the thesis's figures, in this order.
_NUMBERED = [(design, method) for design in _SUBJECTS for method in ("thesis", "local", "peer")]
ITEMS: dict[str, Callable[[Profile], Figure | Table]] = {
    **{
        f"figure_6_{number}": partial(tree, design=design, method=method)
        for number, (design, method) in enumerate(_NUMBERED, 1)
    },
    **{f"anneal_{design}": partial(tree, design=design, method="anneal") for design in _SUBJECTS},
    **{f"{design}_scores": partial(score_table, design=design) for design in _SUBJECTS},
    **{name: partial(table, name=name) for name in _CAPTIONS},
}
