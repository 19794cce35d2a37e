"""The thesis's result tables, with the published values in brackets beside ours."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.explain.words import counted
from annealtree.study.data import datasets
from annealtree.study.data.catalogue import TASKS
from annealtree.study.experiments.protocol import METHODS, PUBLISHED
from annealtree.study.outputs import markdown, write_text
from annealtree.study.presentation.comparisons import (
    NAMES,
    SCORES,
    Results,
    means,
    paired,
    published_by_depth,
)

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


def save_table(results: Results, name: str) -> str:
    """Write one of `TABLES` as Markdown, and return the text."""
    text = "\n\n".join(
        markdown(part) if isinstance(part, pd.DataFrame) else part for part in TABLES[name](results)
    )
    write_text(text + "\n", results.profile.figures / f"table_{name}.md")
    return text


def beside(ours: float, theirs: Any, digits: int = 4) -> str:
    """Format our value, and the published one if there is any."""
    mine = "" if pd.isna(ours) else f"{ours:.{digits}f}"
    return mine if pd.isna(theirs) else f"{mine} ({theirs:.{digits}f})".strip()


def _count(runs: pd.DataFrame, noun: str) -> str:
    return counted(runs[noun].nunique(), noun)


def _size(runs: pd.DataFrame) -> str:
    return f"{_count(runs, 'dataset')} and {_count(runs, 'split')}"


def _by_depth(results: Results, task: str, title: str) -> list[Any]:
    parts: list[Any] = [
        f"**{title}** Held-out scores by depth, over {_size(results.runs[task])}; lower is better. "
        f"A gain is that of {NAMES[task]['thesis']}, and p is from a t test paired by dataset."
    ]
    if task != "regression":
        parts[0] += f" {_BRACKETS} Its means are over all of its datasets."
        theirs = published_by_depth(task)
        parts += [f"Thesis score ({_SCORE_NAMES[task][0]}):"]
        parts += [_depth_rows(results, task, "thesis_score", theirs)]
    parts += [f"Honest score ({_SCORE_NAMES[task][1]}):"]
    parts += [_depth_rows(results, task, "honest_score", pd.DataFrame())]
    columns = ["n_splits", "train_loss", *_FURTHER.get(task, ())]
    further = results.at_depth(task).groupby("method", sort=False)[columns].mean()
    parts += [f"Further means at depth {results.depths(task)[-1]}:"]
    return [*parts, further.rename(NAMES[task]).reset_index()]


def _depth_rows(results: Results, task: str, score: str, theirs: pd.DataFrame) -> pd.DataFrame:
    names, rows = NAMES[task], []
    for depth in results.depths(task):
        ours = means(results.at_depth(task, depth), score).mean()
        printed = theirs.loc[depth] if depth in theirs.index else {}
        row = {"depth": depth} | {names[m]: beside(ours[m], printed.get(m)) for m in METHODS}
        for other in ("local", "peer"):
            test = results.compare(task, "thesis", other, score, depth)
            gain = f" ({printed[other] - printed['thesis']:+.4f})" if len(printed) else ""
            row[f"gain over {names[other]}"] = f"{test}{gain}"
            row[f"p, {names[other]}"] = beside(test.p, printed.get(f"p_vs_{other}"))
        rows.append(row)
    return pd.DataFrame(rows)


def _by_dataset(results: Results, task: str, title: str, page: slice = slice(None)) -> list[Any]:
    runs, facts, names = results.at_depth(task), results.datasets(task), NAMES[task]
    theirs = pd.DataFrame(index=facts.index)
    caption = f"**{title}** Held-out scores at depth {results.depths(task)[-1]}, "
    caption += f"averaged over {_count(runs, 'split')}; lower is better."
    if task != "regression":
        theirs = results.published_by_dataset(task)
        numbers = range(1, int(theirs["no"].max()) + 1)[page]
        facts = facts[theirs["no"].isin(numbers)]
        caption += " The thesis's values, at depth 7, are in (brackets)."
    scores = {score: means(runs, score).reindex(facts.index) for score in SCORES}
    rows = []
    for name, fact in facts.iterrows():
        row = {"dataset": _title(fact), "n": fact["n"], "p": fact["p"]}
        if task == "classification":
            row["K"] = beside(fact["classes"], None, 0)
        for m in METHODS:
            row[names[m]] = beside(scores["thesis_score"].at[name, m], theirs.loc[name].get(m))
        if task != "regression":
            row |= {f"{names[m]}, honest": scores["honest_score"].at[name, m] for m in METHODS}
        rows.append(row)
    return [caption, pd.DataFrame(rows), *_footnotes(facts)]


def _title(fact: pd.Series) -> str:
    marks = "" if fact["comparable"] else " †"
    return fact["title"] + marks + ("" if pd.isna(fact["skipped"]) else " (skipped)")


def _footnotes(facts: pd.DataFrame) -> list[str]:
    notes = [f"Skipped: {reason}" for reason in facts["skipped"].dropna()]
    if not facts["comparable"].all():
        notes.append("† Not the thesis's rows, so the values are not comparable.")
    return notes


def _policy_datasets(results: Results) -> list[Any]:
    facts = results.datasets("policy")
    theirs = datasets.published("thesis_table_4_1").set_index("dataset").loc[facts["title"]]
    rows = [
        {
            "dataset": _title(fact),
            "outcome": f"{fact['outcome']} ({printed['outcome']})",
            "outcome type": "binary" if fact["binary_outcome"] else "continuous",
            "treatment": f"{fact['treatment']} ({printed['treatment']})",
            "candidate doses": "two categories" if pd.isna(fact["doses"]) else fact["doses"],
            "n": beside(fact["n"], printed["n"], 0),
            "p": beside(fact["p"], printed["p"], 0),
        }
        for (_, fact), (_, printed) in zip(facts.iterrows(), theirs.iterrows(), strict=True)
        if pd.isna(fact["skipped"])
    ]
    caption = "**Table 4.1.** The policy datasets, with the thesis's entries in (brackets)."
    return [caption, pd.DataFrame(rows), *_footnotes(facts)]


def _policy_rewards(results: Results) -> list[Any]:
    runs, facts, names = results.at_depth("policy"), results.datasets("policy"), NAMES["policy"]
    theirs, ours = results.published_by_dataset("policy"), means(runs, "thesis_score")
    # The splits share rows, so an interval across them would be too narrow.
    typical = runs.groupby(["dataset", "method"]).mean()
    values, gains = [], []
    for name in ours.index:
        fact = facts.loc[name]
        row = {"dataset": _title(fact), "goal": "maximise" if fact["maximize"] else "minimise"}
        of = {m: typical.loc[name, m] for m in METHODS}
        values.append(
            row | {names[m]: beside(ours.at[name, m], theirs.loc[name].get(m)) for m in METHODS}
        )
        gains.append(
            row
            | {"best single treatment": of["peer"]["best_single"]}
            | {
                names[m]: "{gain:+.4f} [{gain_low:+.4f}, {gain_high:+.4f}]".format(**of[m])
                for m in METHODS
            }
        )
    return [
        f"**Table 4.2.** Mean reward at depth {results.depths('policy')[-1]} under the test half's "
        f"own reward model, over {_size(runs)}. The thesis's values, at depth 5, are in "
        "(brackets). It does not give its candidate doses, so its levels and ours may differ.",
        pd.DataFrame(values),
        "Gain over the best single treatment, which the training half chooses; positive is better. "
        "Each interval is the 95% interval of one test half, averaged over the splits:",
        pd.DataFrame(gains),
        *_footnotes(facts),
    ]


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


def _settings(results: Results) -> list[Any]:
    runs = results.read("settings")
    return [
        f"**Sections 2.2 and 2.4.** OCT-SA at depth {runs['max_depth'].iloc[0]} over "
        f"{_size(runs)}. A gain is over the published choice: geometric cooling, l = 2, r = 3. "
        "Seconds are of CPU time, for one tuned fit.",
        settings_rows(results, ("schedule",)),
        settings_rows(results, ("chain_length", "radius")),
    ]


def _tuning(results: Results) -> list[Any]:
    rows = []
    for (task, method), free in results.read("untuned").groupby(["task", "method"]):
        tuned = results.at_depth(task).set_index("method").loc[[method]]
        theirs = results.published_by_dataset(task)[method].loc[free["dataset"].unique()]
        row = {"task": task, "method": NAMES[task][method], "published": theirs.mean()}
        for score in (*SCORES, "n_splits"):
            label = score.replace("_score", "").replace("n_", "")
            row |= {f"{label}, tuned": tuned[score].mean(), f"{label}, at 0": free[score].mean()}
        rows.append(row)
    return [
        "**Tuning.** Mean scores at the greatest depth with the complexity tuned, as the thesis "
        "describes, and at complexity 0. The published mean is of the same datasets, at depth 7.",
        pd.DataFrame(rows),
    ]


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


def _equal_time(results: Results) -> list[Any]:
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
    return [
        f"**Equal time.** Depth {everything['max_depth'].iloc[0]}, complexity 0. Local search gets "
        "as many starts, and `anneal` as much time, as fill the CPU time of the thesis's annealer. "
        f"The time ratio is the geometric mean of what was measured. {_HOW_TO_READ}",
        pd.DataFrame(rows),
    ]


def _anneal(results: Results) -> list[Any]:
    rows = [
        {"task": task, "depth": results.depths(task)[-1], "anneal against": NAMES[task][other]}
        | _paired_tests(results, task, results.at_depth(task), "anneal", other)
        for task in TASKS
        for other in ("peer", "local", "thesis")
    ]
    return [
        "**Our annealer.** Each method is tuned its own way, so this compares whole procedures and "
        "not searches alone. Ours runs without its teacher. A method that prunes harder has a "
        f"higher training loss. {_HOW_TO_READ}",
        pd.DataFrame(rows),
    ]


def _effort(results: Results) -> list[Any]:
    effort = results.read("effort")
    most = effort["n_starts"].max()
    reduced = effort[effort["capped"] | (effort["n_starts"] < most)]
    reduced = reduced.assign(capped=np.where(reduced["capped"], "yes", ""))
    caption = (
        f"**Effort.** {len(effort) - len(reduced)} of the {len(effort)} datasets get all their "
        f"training rows and {most} random starts."
    )
    if reduced.empty:
        return [caption]
    return [f"{caption} The others:", reduced.rename(columns=lambda name: name.replace("_", " "))]


TABLES: dict[str, Any] = {
    "3_1": lambda r: _by_depth(r, "classification", "Table 3.1."),
    "3_2": lambda r: _by_dataset(r, "classification", "Table 3.2.", slice(_FIRST_PAGE)),
    "3_3": lambda r: _by_dataset(r, "classification", "Table 3.3.", slice(_FIRST_PAGE, None)),
    "4_1": _policy_datasets,
    "4_2": _policy_rewards,
    "5_1": lambda r: _by_depth(r, "survival", "Table 5.1."),
    "5_2": lambda r: _by_dataset(r, "survival", "Table 5.2."),
    "regression": lambda r: [
        *_by_depth(r, "regression", "Regression."),
        *_by_dataset(r, "regression", "By dataset."),
    ],
    "settings": _settings,
    "tuning": _tuning,
    "equal_time": _equal_time,
    "anneal": _anneal,
    "effort": _effort,
}
