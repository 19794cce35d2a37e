"""Figures 6.1 to 6.9 and the case studies' tables, drawn from the saved results alone."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from annealtree.estimators.storage import load
from annealtree.study.cases.designs import results_folder
from annealtree.study.data import datasets
from annealtree.study.outputs import Profile, save_figure, save_table
from annealtree.study.presentation.comparisons import NAMES

_SUBJECTS = {
    "classification": "death by the horizon",
    "policy": "whom to treat",
    "survival": "survival",
}
_CAPTIONS = {
    "sarcoma_cohort": "The cohort. The classifiers leave out those censored before the horizon.",
    "gist_cohorts": "The cohorts.",
    "gist_balance": "Means, and their standardised differences, before and after matching.",
    "gist_forests": "The survival forests of the matched patients, scored on held-out folds.",
    "gist_leaves": "Each leaf on the second cohort. Its 95% intervals are not corrected for "
    "the number of leaves.",
}
_ESTIMATES = ("value", "gain", "gain_over_current")


def draw_trees(profile: Profile, design: str) -> list[Path]:
    """Draw a design's three figures of the thesis, then our annealer's tree."""
    theirs = _published(design)
    saved = []
    for method in [*theirs.index, "anneal"]:
        number = theirs["figure"].get(method)
        name = f"figure_{number.replace('.', '_')}" if number else f"anneal_{design}"
        lines = _heading(profile, design, method)
        if number:
            lines[0] = f"Figure {number}. {lines[0]}"
            printed = theirs.loc[method]
            lines.append(
                f"Published, on its private cohort. Splits: {printed['n_splits']}. "
                f"Score: {printed['score']:.4f}."
            )
        ax = load(results_folder(profile) / f"{design}_{method}.json").plot()
        ax.set_title("\n".join(lines), fontsize=10, parse_math=False)
        saved.append(_figures_folder(profile) / f"{name}.png")
        save_figure(ax.figure, saved[-1])
        plt.close(ax.figure)
    return saved


def score_table(profile: Profile, design: str) -> str:
    """Save and return a design's scores, with the published ones beside them."""
    runs = _runs(profile, design)
    if design == "policy":
        table = _with_intervals(runs).set_index("method")
        caption = (
            "`thesis_score` and `best_single` are mean training rewards. `value` and the gains, "
            "if there is a second cohort, are from it, with 95% intervals."
        )
    else:
        table = runs.drop(columns=["design", "split"]).groupby("method", sort=False).mean()
        table = table.dropna(axis="columns", how="all")
        table["n_splits"] = table["n_splits"].map("{:.3g}".format)
        caption = f"Test rows' scores: the mean of {runs['split'].nunique()} random split(s)."
    table["published"] = _published(design)["score"]
    caption += f" {_cohort(profile, design)}; `published` is from the thesis's private cohort."
    table = table.rename(index=NAMES[design]).reset_index()
    return save_table(table, _figures_folder(profile) / f"{design}_scores.md", caption)


def table(profile: Profile, name: str) -> str:
    """Save and return one of the other tables. That of the leaves needs a second cohort."""
    if name == "gist_leaves" and "value" not in _runs(profile, "policy"):
        return "No second cohort was given, so the policies are not validated."
    frame = _with_intervals(_read(profile, name))
    if "method" in frame:
        frame["method"] = frame["method"].map(NAMES["policy"])
    return save_table(frame, _figures_folder(profile) / f"{name}.md", _CAPTIONS[name])


def _heading(profile: Profile, design: str, method: str) -> list[str]:
    runs = _runs(profile, design)
    run = runs[runs["method"] == method].iloc[0]
    lines = [f"{NAMES[design][method]}: {_SUBJECTS[design]}", f"{_cohort(profile, design)}."]
    start = f"Splits: {run['n_splits']}."
    if design != "policy":
        scores = f"Thesis score: {run['thesis_score']:.4f}. Honest score: {run['honest_score']:.4f}"
        return [*lines, f"{start} {scores}."]
    lines.append(f"{start} Mean training reward: {run['thesis_score']:.4f}.")
    if "gain" in run:
        lines.append(
            f"Gain over one treatment for all, on the second cohort: {_span(run, 'gain')}."
        )
    return lines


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
    if design == "policy":
        return _read(profile, "gist_scores")
    runs = _read(profile, "sarcoma_scores")
    return runs[runs["design"] == design]


def _published(design: str) -> pd.DataFrame:
    theirs = datasets.published("thesis_case_studies").astype({"figure": str})
    return theirs[theirs["design"] == design].set_index("method")


def _read(profile: Profile, name: str) -> pd.DataFrame:
    return pd.read_csv(results_folder(profile) / f"{name}.csv")


def _figures_folder(profile: Profile) -> Path:
    return profile.figures / "case_studies"
