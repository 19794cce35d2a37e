"""The thesis's result tables, with the published values in brackets beside ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from annealtree.explain.words import counted
from annealtree.study import datasets
from annealtree.study.data.catalogue import TASKS
from annealtree.study.experiments.paired import paired
from annealtree.study.experiments.protocol import METHODS, PUBLISHED
from annealtree.study.presentation.comparisons import (
    NAMES,
    SCORES,
    Results,
    means,
    published_by_depth,
)
from annealtree.study.presentation.markup import Table, spelt_out

_SCORE_NAMES = {
    "classification": ("mean of 1 - p(true class)", "Brier score"),
    "survival": ("deviance ratio, hazards refitted on the test rows", "hazards from training"),
    "regression": ("squared error over that of the training mean",) * 2,
}
_FURTHER = {
    "classification": ("accuracy", "auc"),
    "survival": ("concordance", "integrated_brier"),
}
_BRACKETS = "The thesis's values are in (round brackets), and 95% intervals in [square] ones."
_FIRST_PAGE = 30  # Table 3.2 has this many datasets, and Table 3.3 the rest


def beside(ours: float, theirs: Any, digits: int = 4) -> str:
    """Format our value, and the published one if there is any."""
    mine = "" if pd.isna(ours) else f"{ours:.{digits}f}"
    return mine if pd.isna(theirs) else f"{mine} ({theirs:.{digits}f})".strip()


def _count(runs: pd.DataFrame, noun: str) -> str:
    return counted(runs[noun].nunique(), noun)


def _size(results: Results, task: str, runs: pd.DataFrame) -> str:
    return f"{results.extent(task, runs)} and {_count(runs, 'split')}"


def _by_depth(results: Results, task: str, number: str = "") -> Table:
    caption = (
        f"Held-out scores by depth, over {_size(results, task, results.runs[task])}; lower is "
        f"better. A gain is that of {NAMES[task]['thesis']}, and p is from a t test paired by "
        "dataset."
    )
    parts: list[Any] = []
    if task != "regression":
        caption += f" {_BRACKETS} Its means are over all of its datasets."
        theirs = published_by_depth(task)
        parts += [f"Thesis score ({_SCORE_NAMES[task][0]}):"]
        parts += _depth_rows(results, task, "thesis_score", theirs)
    parts += [f"Honest score ({_SCORE_NAMES[task][1]}):"]
    parts += _depth_rows(results, task, "honest_score", pd.DataFrame())
    columns, labels = ["n_splits", "train_loss", *_FURTHER.get(task, ())], results.methods(task)
    further = results.at_depth(task).groupby("method")[columns].mean().reindex(list(labels))
    parts += [f"Further means at depth {results.depths(task)[-1]}:"]
    return Table(caption, [*parts, spelt_out(further.rename(labels))], number)


def _depth_rows(
    results: Results, task: str, score: str, theirs: pd.DataFrame
) -> list[pd.DataFrame]:
    """Return each method's means by depth, and the gains of the thesis's annealer."""
    names, values, gains = results.methods(task), [], []
    for depth in results.depths(task):
        # A mean over fewer datasets than the others' would mislead, so it is left out.
        ours = means(results.at_depth(task, depth), score).mean(skipna=False)
        printed = theirs.loc[depth] if depth in theirs.index else {}
        values.append({"depth": depth} | _beside_each(names, ours, printed))
        gains.append(row := {"depth": str(depth)})
        for other in ("local", "peer"):
            test = results.compare(task, "thesis", other, score, depth)
            gain = f" ({printed[other] - printed['thesis']:+.4f})" if len(printed) else ""
            row[f"gain over {names[other]}"] = f"{test}{gain}"
            row[f"p, {names[other]}"] = beside(test.p, printed.get(f"p_vs_{other}"))
    return [pd.DataFrame(values), pd.DataFrame(gains)]


def _beside_each(labels: dict[str, str], ours: pd.Series, theirs: Any) -> dict[str, str]:
    """Format each method's value. A rival has no published one, whatever its name."""
    return {
        label: beside(ours[method], theirs.get(method) if method in METHODS else None)
        for method, label in labels.items()
    }


def _by_dataset(results: Results, task: str, number: str = "") -> Table:
    runs, facts, labels = results.at_depth(task), results.datasets(task), results.methods(task)
    theirs, notes = pd.DataFrame(index=facts.index), []
    caption = f"Held-out scores at depth {results.depths(task)[-1]}, "
    caption += f"averaged over {_count(runs, 'split')}; lower is better."
    if task != "regression":
        theirs = results.published_by_dataset(task)
        caption += " The thesis's values, at depth 7, are in (brackets)."
    if task == "classification":
        first_page = theirs["no"] <= _FIRST_PAGE  # false of a dataset without a number
        if number == "3.2" and facts["added"].any():
            notes.append(f"Added, and in Table 3.3: {', '.join(facts['title'][facts['added']])}.")
        facts = facts[first_page == (number == "3.2")]
    if facts.empty:
        return Table(f"{caption} None of this table's datasets was run.", [*notes], number)
    scores = {score: means(runs, score).reindex(facts.index) for score in SCORES}
    rows, honest = [], []
    for name, fact in facts.iterrows():
        row = {"dataset": _title(fact)} | {size: beside(fact[size], None, 0) for size in "np"}
        if task == "classification":
            row["K"] = beside(fact["classes"], None, 0)
        rows.append(row | _beside_each(labels, scores["thesis_score"].loc[name], theirs.loc[name]))
        honest.append(
            {"dataset": _title(fact)} | _beside_each(labels, scores["honest_score"].loc[name], {})
        )
    parts: list[Any] = ["Thesis score:", pd.DataFrame(rows), "Honest score:", pd.DataFrame(honest)]
    parts = parts[1:2] if task == "regression" else parts
    return Table(caption, [*parts, *_footnotes(facts), *notes], number)


def _regression(results: Results) -> Table:
    by_depth, by_dataset = _by_depth(results, "regression"), _by_dataset(results, "regression")
    parts = [*by_depth.parts, by_dataset.caption, *by_dataset.parts]
    return Table(by_depth.caption, parts, title="Regression.")


def _title(fact: pd.Series) -> str:
    marks = " (added)" if fact["added"] else "" if fact["comparable"] else " †"
    return fact["title"] + marks + ("" if pd.isna(fact["skipped"]) else " (skipped)")


def _footnotes(facts: pd.DataFrame) -> list[str]:
    notes = [f"Skipped: {reason}" for reason in facts["skipped"].dropna()]
    if not (facts["comparable"] | facts["added"]).all():
        notes.append("† Not the thesis's rows, so the values are not comparable.")
    return notes


def _policy_datasets(results: Results) -> Table:
    facts, rows = results.datasets("policy"), []
    theirs = datasets.published("thesis_table_4_1").set_index("dataset")
    for _, fact in facts[facts["skipped"].isna()].iterrows():
        printed = {} if fact["added"] else theirs.loc[fact["title"]].to_dict()
        named = {
            role: f"{fact[role]} ({printed[role]})" if printed else str(fact[role])
            for role in ("outcome", "treatment")
        }
        rows.append(
            {
                "dataset": _title(fact),
                "outcome": named["outcome"],
                "outcome type": "binary" if fact["binary_outcome"] else "continuous",
                "treatment": named["treatment"],
                "candidate doses": "categories" if pd.isna(fact["doses"]) else fact["doses"],
                "n": beside(fact["n"], printed.get("n"), 0),
                "p": beside(fact["p"], printed.get("p"), 0),
            }
        )
    caption = "The policy datasets, with the thesis's entries in (brackets)."
    return Table(caption, [pd.DataFrame(rows), *_footnotes(facts)], "4.1")


def _policy_rewards(results: Results) -> Table:
    runs, facts = results.at_depth("policy"), results.datasets("policy")
    theirs, ours = results.published_by_dataset("policy"), means(runs, "thesis_score")
    # The splits share rows, so an interval across them would be too narrow.
    typical = runs.groupby(["dataset", "method"]).mean(numeric_only=True)
    labels, values, gains = results.methods("policy"), [], []
    for name in facts.index.intersection(ours.index, sort=False):
        fact, of = facts.loc[name], typical.loc[name]
        row = {"dataset": _title(fact), "goal": "maximise" if fact["maximize"] else "minimise"}
        values.append(row | _beside_each(labels, ours.loc[name], theirs.loc[name]))
        gains.append(
            {"dataset": _title(fact), "best single treatment": of.at["peer", "best_single"]}
            | {
                label: "{gain:+.4f} [{gain_low:+.4f}, {gain_high:+.4f}]".format(**of.loc[method])
                for method, label in labels.items()
            }
        )
    caption = (
        f"Mean reward at depth {results.depths('policy')[-1]} under the test half's own reward "
        f"model, over {_size(results, 'policy', runs)}. The thesis's values, at depth 5, are in "
        "(brackets). It does not give its candidate doses, so its levels and ours may differ."
    )
    gained = (
        "Gain over the best single treatment, which the training half chooses; positive is better. "
        "Each interval is the 95% interval of one test half, averaged over the splits:"
    )
    parts = [pd.DataFrame(values), gained, pd.DataFrame(gains), *_footnotes(facts)]
    return Table(caption, parts, "4.2")


def settings_rows(results: Results, varied: tuple[str, ...]) -> pd.DataFrame:
    """Compare the values of some settings with the published ones, the others staying fixed."""
    runs = results.read("settings").merge(results.read("settings_timings"))
    for name in PUBLISHED.keys() - set(varied):
        runs = runs[runs[name] == PUBLISHED[name]]
    measures = ["train_loss", *SCORES, "seconds"]
    by_dataset = runs.groupby([*varied, "dataset"], sort=False)[measures].mean().sort_index()
    base = by_dataset.xs(tuple(PUBLISHED[name] for name in varied), level=varied)
    rows = []
    for values, group in by_dataset.groupby(list(varied)):
        group = group.droplevel(list(varied))
        row = dict(zip(varied, values, strict=True)) | group.mean().to_dict()
        rows.append(row | {f"gain, {s}": paired(base[s] - group[s]) for s in SCORES})
    return pd.DataFrame(rows)


def _settings(results: Results) -> Table:
    runs = results.read("settings")
    caption = (
        f"OCT-SA at depth {runs['max_depth'].iloc[0]} over "
        f"{_size(results, 'classification', runs)}. A gain is over the published choice: geometric "
        "cooling, l = 2, r = 3. Seconds are of CPU time, for one tuned fit."
    )
    parts: list[Any] = [
        spelt_out(settings_rows(results, varied).set_index(list(varied)))
        for varied in (("schedule",), ("chain_length", "radius"))
    ]
    return Table(caption, parts, title="Sections 2.2 and 2.4.")


def _tuning(results: Results) -> Table:
    rows, untuned = [], results.read("untuned")
    for (task, method), every in untuned.groupby(["task", "method"]):
        # The added datasets get a row of their own, so that the published mean stays comparable.
        for added, free in every.groupby(every["dataset"].map(results.datasets(task)["added"])):
            names, runs = free["dataset"].unique(), results.at_depth(task)
            tuned = runs[(runs["method"] == method) & runs["dataset"].isin(names)]
            row = {
                "task": f"{task}, added datasets" if added else task,
                "method": NAMES[task][method],
                "published": results.published_by_dataset(task).loc[names, method].mean(),
            }
            for score in (*SCORES, "n_splits"):
                label = score.replace("_score", "").replace("n_", "")
                row[f"{label}, tuned"] = tuned[score].mean()
                row[f"{label}, at 0"] = free[score].mean()
            rows.append(row)
    caption = (
        "Mean scores at the greatest depth with the complexity tuned, as the thesis describes, and "
        "at complexity 0. The published mean is of the same datasets, at depth 7."
    )
    return Table(caption, [pd.DataFrame(rows).set_index(["task", "method"])], title="Tuning.")


def _paired_tests(results: Results, task: str, runs: pd.DataFrame, one: str, other: str) -> dict:
    row: dict[str, Any] = {}
    for score in ("train_loss", *SCORES):
        test = paired(results.gains(task, runs, one, other, score))
        row[score.replace("_", " ")] = f"{test} {test.record}"
    return row | {"p, honest": test.p, "rank p, honest": test.p_rank}


_HOW_TO_READ = (
    "Each cell is the mean gain over datasets, its 95% interval, and wins/ties/losses; positive "
    "favours the first method. Policy scores are in standard deviations of the outcome. The "
    "p-values are from the paired t test and Wilcoxon's signed-rank test."
)


def _equal_time(results: Results) -> Table:
    everything, rows = results.read("equal_time"), []
    for task, runs in everything.groupby("task", sort=False):
        seconds = runs.pivot(index=["dataset", "split"], columns="method", values="seconds")
        for method in ("thesis", "anneal"):
            ratio = np.exp(np.log(seconds[method] / seconds["local_equal_time"]).mean())
            rows.append(
                {"task": task, "datasets": runs["dataset"].nunique()}
                | {"against local search": NAMES[task][method], "time ratio": f"{ratio:.2f}"}
                | _paired_tests(results, task, runs, method, "local_equal_time")
            )
    caption = (
        f"Depth {everything['max_depth'].iloc[0]}, complexity 0. Local search gets as many starts, "
        "and anneal as much time, as fill the CPU time of the thesis's annealer. The time ratio is "
        f"the geometric mean of what was measured. {_HOW_TO_READ}"
    )
    frame = pd.DataFrame(rows).set_index(["task", "datasets", "against local search"])
    return Table(caption, [frame], title="Equal time.")


def _anneal(results: Results) -> Table:
    rows = [
        {"task": task, "depth": results.depths(task)[-1], "anneal against": label}
        | _paired_tests(results, task, results.at_depth(task), "anneal", other)
        for task in TASKS
        for other, label in results.methods(task).items()
        if other != "anneal"
    ]
    sizes = ", ".join(f"{task} {results.extent(task, results.runs[task])}" for task in TASKS)
    caption = (
        "Each method is tuned its own way, so this compares whole procedures and not searches "
        "alone. Ours runs without its teacher. A method that prunes harder has a higher training "
        f"loss. {_HOW_TO_READ}"
    )
    frame = pd.DataFrame(rows).set_index(["task", "depth", "anneal against"])
    return Table(caption, [frame, f"Behind the rows: {sizes}."], title="Our annealer.")


def _effort(results: Results) -> Table:
    effort = results.read("effort")
    most = effort["n_starts"].max()
    reduced = effort[effort["capped"] | (effort["n_starts"] < most)]
    caption = (
        f"{len(effort) - len(reduced)} of the {len(effort)} datasets get all their training rows "
        f"and {most} random starts."
    )
    if reduced.empty:
        return Table(caption, [], title="Effort.")
    frame = spelt_out(reduced.set_index(["task", "dataset"]))
    return Table(f"{caption} The others:", [frame], title="Effort.")


TABLES: dict[str, Callable[[Results], Table]] = {
    "3_1": partial(_by_depth, task="classification", number="3.1"),
    "3_2": partial(_by_dataset, task="classification", number="3.2"),
    "3_3": partial(_by_dataset, task="classification", number="3.3"),
    "4_1": _policy_datasets,
    "4_2": _policy_rewards,
    "5_1": partial(_by_depth, task="survival", number="5.1"),
    "5_2": partial(_by_dataset, task="survival", number="5.2"),
    "regression": _regression,
    "settings": _settings,
    "tuning": _tuning,
    "equal_time": _equal_time,
    "anneal": _anneal,
    "effort": _effort,
}
