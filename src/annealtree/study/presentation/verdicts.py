"""A verdict on each claim of the thesis, by fixed rules, from the saved results."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import pandas as pd

from annealtree.study.experiments.paired import Paired, paired
from annealtree.study.experiments.protocol import PUBLISHED
from annealtree.study.presentation.comparisons import NAMES, Results, means
from annealtree.study.presentation.markup import Bold, Table
from annealtree.study.presentation.tables import settings_rows

# A mean score this near the published one counts as the same: our random splits are not its own.
CLOSE = {"classification": 0.01, "survival": 0.025}
_VERDICTS = {True: Bold("reproduced"), False: Bold("not reproduced"), None: "not testable"}


class Finding(NamedTuple):
    """Whether a claim holds (None if the results cannot tell), and the figures that say so."""

    holds: bool | None
    evidence: str


class Claim(NamedTuple):
    """A claim, and its test on one score. A test that is not `scored` ignores the score."""

    section: str
    text: str
    test: Callable[[Results, str], Finding]
    scored: bool = True


def _at_depths(
    task: str,
    other: str,
    depths: range | tuple[int, ...],
    rule: Callable[[Paired], bool],
    results: Results,
    score: str,
) -> Finding:
    run = [depth for depth in depths if depth in results.depths(task)]
    tests = {depth: results.compare(task, "thesis", other, score, depth) for depth in run}
    if not tests or tests[run[-1]].n < 2:
        return Finding(None, "too few runs")
    failed = [str(depth) for depth, test in tests.items() if not rule(test)]
    where = f"fails at depth {', '.join(failed)}" if failed else "met at each depth"
    return Finding(not failed, f"{where}; gain at depth {run[-1]}: {tests[run[-1]]}")


def _lower_mean(test: Paired) -> bool:
    return test.mean > 0


def _significant(test: Paired) -> bool:
    return test.low > 0


def _no_difference(test: Paired) -> bool:
    return test.low <= 0 <= test.high


def _wins(task: str, other: str, most: bool, results: Results, score: str) -> Finding:
    if results.runs[task].empty:
        return Finding(None, "none of its datasets was run")
    test = results.compare(task, "thesis", other, score)
    holds = test.wins > test.n / 2 if most else 0 < test.wins <= test.n / 2
    note = "" if most or test.wins <= test.n / 2 else "it wins more often than published: "
    return Finding(holds, f"{note}wins/ties/losses {test.record}; gain {test}")


def _matches(task: str, method: str, results: Results, score: str) -> Finding:
    ours = means(results.at_depth(task, 7), score) if 7 in results.depths(task) else None
    if ours is None:
        return Finding(None, "depth 7 was not run")
    test = paired(ours[method] - results.published_by_dataset(task)[method])
    evidence = f"{ours[method].mean():.4f}; less the published, by dataset: {test}"
    return Finding(abs(test.mean) <= CLOSE[task], evidence)


def _best_on(task: str, title: str, results: Results, score: str) -> Finding:
    runs, facts = results.at_depth(task), results.datasets(task)
    runs = runs[runs["dataset"].isin(facts.index[facts["title"] == title])]
    if runs.empty:
        return Finding(None, "the dataset was not run")
    gains = [
        results.gains(task, runs, "thesis", other, score).item() for other in ("local", "peer")
    ]
    ours = means(runs, score).iloc[0]
    listed = ", ".join(f"{NAMES[task][m]} {ours[m]:.4f}" for m in ("thesis", "local", "peer"))
    if not facts.loc[runs["dataset"], "comparable"].all():
        return Finding(None, f"our rows are not the thesis's; on ours, {listed}")
    return Finding(min(gains) > 0, listed)


def _best_setting(varied: tuple[str, ...], results: Results, score: str) -> Finding:
    rows = settings_rows(results, varied).set_index(list(varied))
    rivals = rows[rows.index.to_frame().ne({n: PUBLISHED[n] for n in varied}).any(axis=1)]
    if rivals.empty:
        return Finding(None, "no other setting was run")
    name = rivals[score].idxmin()
    test = rivals.at[name, f"gain, {score}"]
    name = name if isinstance(name, str) else f"l = {name[0]}, r = {name[1]}"
    return Finding(test.mean < 0, f"gain of the best rival ({name}): {test}")


def _logarithmic_is_slow(results: Results, score: str) -> Finding:
    seconds = settings_rows(results, ("schedule",)).set_index("schedule")["seconds"]
    if "logarithmic" not in seconds:
        return Finding(None, "it was not run")
    ratio = seconds["logarithmic"] / seconds["geometric"]
    return Finding(ratio > 2, f"{ratio:.1f} times the CPU time")


def _annealing_is_slow(results: Results, score: str) -> Finding:
    timings = results.read("timings")
    total = timings.groupby(["task", "method"], sort=False)["seconds"].sum().unstack()
    ratios = total["thesis"] / total["local"]
    listed = ", ".join(f"{task} {ratio:.1f}" for task, ratio in ratios.items())
    return Finding((ratios > 1).all(), f"CPU time over that of local search: {listed}")


def _trains_better(results: Results, score: str) -> Finding:
    loss = results.read("equal_time").groupby(["task", "dataset", "method"])["train_loss"].mean()
    test = paired(loss.xs("local", level="method") - loss.xs("thesis", level="method"))
    evidence = f"gain in training loss, all tasks: {test}; wins/ties/losses {test.record}"
    return Finding(_significant(test), evidence)


def _untestable(reason: str, results: Results, score: str) -> Finding:
    return Finding(None, reason)


def _claims() -> Iterator[Claim]:
    every, but_three = range(2, 8), (2, 4, 5, 6, 7)
    depths: range | tuple[int, ...]
    yield Claim("2.2", "Geometric cooling scores best", partial(_best_setting, ("schedule",)))
    yield Claim("2.2", "Logarithmic cooling takes much longer", _logarithmic_is_slow, False)
    yield Claim(
        "2.4",
        "l = 2 and r = 3 score best on average",
        partial(_best_setting, ("chain_length", "radius")),
    )
    task = "classification"
    for text, other, depths, rule in (
        ("OCT-SA beats CART significantly at depths 2 to 7", "peer", every, _significant),
        ("OCT-SA has a lower mean than OCT at depths 2 to 7", "local", every, _lower_mean),
        ("OCT-SA beats OCT significantly at depths 3, 4 and 7", "local", (3, 4, 7), _significant),
    ):
        yield Claim("3.3.2", text, partial(_at_depths, task, other, depths, rule))
    yield Claim(
        "3.3.2", "OCT-SA beats OCT on most datasets (43 of 61)", partial(_wins, task, "local", True)
    )
    for method, value in (("thesis", 0.2573), ("local", 0.2643), ("peer", 0.2786)):
        text = f"{NAMES[task][method]} scores {value} at depth 7"
        yield Claim("3.3.2", text, partial(_matches, task, method), False)
    yield Claim(
        "3.3.2",
        "OCT-SA is best on banknote (0.0990; OCT 0.2047, CART 0.1857)",
        partial(_best_on, task, "banknote authentication"),
    )
    for other, count in (("local", 3), ("peer", 4)):
        text = f"OPT-SA beats {NAMES['policy'][other]} on only some datasets ({count} of 10)"
        yield Claim("4.3.2", text, partial(_wins, "policy", other, False), False)
    yield Claim(
        "4.3.2",
        "OPT-SA is best on QSAR fish toxicity (4.2040; OPT 4.2626, CART 4.2368)",
        partial(_best_on, "policy", "qsar fish toxicity"),
        False,
    )
    yield Claim(
        "4.3.2",
        "The mean rewards of Table 4.2",
        partial(_untestable, "the thesis gives neither its candidate doses nor its row filters"),
        False,
    )
    task = "survival"
    for text, other, depths, rule in (
        ("OST-SA has a lower mean than OST at depths 2 to 7", "local", every, _lower_mean),
        ("OST-SA beats OST significantly at depths 3 to 7", "local", every[1:], _significant),
        ("OST-SA has a lower mean than sksurv, but for depth 3", "peer", but_three, _lower_mean),
        ("OST-SA and sksurv do not differ significantly", "peer", every, _no_difference),
    ):
        yield Claim("5.3.2", text, partial(_at_depths, task, other, depths, rule))
    for other, count in (("local", 8), ("peer", 6)):
        text = f"OST-SA beats {NAMES[task][other]} on most datasets ({count} of 10)"
        yield Claim("5.3.2", text, partial(_wins, task, other, True))
    for method, value in (("thesis", 0.8609), ("local", 0.9048), ("peer", 0.8614)):
        text = f"{NAMES[task][method]} scores {value} at depth 7"
        yield Claim("5.3.2", text, partial(_matches, task, method), False)
    yield Claim(
        "5.3.2",
        "OST-SA is best on unemployment (0.9586; OST 0.9871, sksurv 0.9779)",
        partial(_best_on, task, "unemployment"),
    )
    yield Claim("3.3 to 5.3", "Annealing takes longer than local search", _annealing_is_slow, False)
    text = "Annealing comes nearer the optimum than local search"
    yield Claim("4.4, 5.4", text, _trains_better, False)
    private = partial(_untestable, "the cohort is private; Figures 6.1 to 6.9 use stand-ins")
    yield Claim("6.1", "OCT-SA predicts sarcoma mortality best", private, False)
    yield Claim("6.2", "OPT-SA finds the best GIST policy, in sample", private, False)
    yield Claim("6.3", "On sarcoma survival, sksurv beats OST-SA, which beats OST", private, False)
    yield Claim(
        "7",
        "ORT-SA would have a lower mean than ORT (a conjecture)",
        partial(_at_depths, "regression", "local", every, _lower_mean),
        False,
    )


def verdicts(results: Results) -> pd.DataFrame:
    """Judge each claim on the thesis's score, and say whether it holds on the honest one.

    The claims are about the thesis's datasets and methods, so nothing that was added counts.
    """
    results, rows = Results(results.profile, thesis_only=True), []
    for claim in _claims():
        finding = claim.test(results, "thesis_score")
        honest = ""
        if claim.scored and finding.holds is not None:
            holds, evidence = claim.test(results, "honest_score")
            honest = f"{'holds' if holds else 'does not hold'}: {evidence}"
        rows.append([claim.section, claim.text, _VERDICTS[finding.holds], finding.evidence, honest])
    return pd.DataFrame(rows, columns=["section", "claim", "verdict", "evidence", "honest score"])


def verdict_table(results: Results) -> Table:
    """Return the verdicts under their tally."""
    table, runs = verdicts(results), Results(results.profile, thesis_only=True).runs
    counts = table["verdict"].map(str).value_counts()
    sizes = ", ".join(f"{of_task['dataset'].nunique()} {task}" for task, of_task in runs.items())
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    return Table(f"From {sizes} datasets: {tally}.", [table], title="Verdicts.")
