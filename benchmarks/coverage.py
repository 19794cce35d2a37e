"""How often a leaf's 95% interval covers the truth: `python -m benchmarks.coverage`.

Each run draws the rows of one leaf, and summarises them as a fit does. The truth is the same
weighted quantity among a million rows. Beside our interval stand two others: the one from Kish's
effective number of rows, and a peer's. That is statsmodels' sandwich interval or, for a risk, a
jackknife of its weighted curve. The peer is slow, so it sees only the first runs.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from annealtree.core.follow_up import FollowUp
from annealtree.core.intervals import Z_95, student, wilson
from annealtree.core.survival import kaplan_meier
from annealtree.core.tree import Tree
from annealtree.estimators.survival_curves import observed_curves
from annealtree.estimators.survival_outcome import SurvivalOutcome
from annealtree.learners.horizon import follow_until
from annealtree.tasks.classification import summarise_classes
from annealtree.tasks.policy import summarise_policy
from annealtree.tasks.regression import summarise_regression
from annealtree.tasks.survival import summarise_survival
from benchmarks.common import collect

N_ROWS, HORIZON, N_PEER_RUNS = 500, 1.0, 150
MEASURES = "rare share", "share", "mean", "rate", "reward", "risk", "horizon risk"
DESIGNS = "plain", "class", "case-control", "survey", "groups", "8 groups", "survey, groups"
GROUP_ROWS = {"groups": 5, "8 groups": 63, "survey, groups": 5}
_NONE, _NO = np.array([-1]), np.array([False])
ONE_LEAF = Tree(_NONE, _NONE, np.array([np.nan]), ((),), _NO, _NO)


class Rows(NamedTuple):
    """An outcome, which for a risk is the time; and who counts as a case."""

    y: np.ndarray
    case: np.ndarray
    weight: np.ndarray
    group: np.ndarray | None


def simulate(measure: str, design: str, n_rows: int, rng: np.random.Generator) -> Rows:
    """Draw about so many rows.

    - "class": a case weighs 8.
    - "case-control": every case is sampled, and at random one in five of the others, which weigh 5.
    - "survey": weights are lognormal, and heavier where the outcome tends to be high.
    - "groups": the rows of a group share half of the variance of their frailty.
    """
    n = 3 * n_rows if design == "case-control" else n_rows
    frailty, group = rng.normal(size=n), None
    if design in GROUP_ROWS:
        group = np.arange(n) // GROUP_ROWS[design]
        frailty = (frailty + rng.normal(size=n)[group]) / 2**0.5
    if "share" in measure:
        y = case = rng.random(n) < expit(frailty - (4.4 if measure == "rare share" else 1))
    elif measure == "rate":
        y = rng.poisson(0.06 * np.exp(frailty))
        case = y > 0
    elif "risk" in measure:
        onset, leaves = rng.exponential(5 * np.exp(-frailty)), rng.uniform(0.3, 2, n)
        y, case = np.minimum(onset, leaves), onset < leaves
    else:
        y = frailty + rng.normal(size=n)
        if measure == "reward":  # as inverse-probability weights make it, for a quarter treated
            y = frailty + (rng.random(n) < 0.25) * 4 * (y - frailty)
        case = y > 1
    weight = np.exp(0.3 * frailty + rng.normal(0, 0.6, n)) if "survey" in design else np.ones(n)
    if design == "case-control":
        kept = case | (rng.random(n) < 0.2)
        return Rows(y[kept], case[kept], np.where(case[kept], 1.0, 5.0), None)
    return Rows(y, case, weight * np.where(case & (design == "class"), 8, 1), group)


def truth(measure: str, rows: Rows) -> float:
    """Return what the intervals are for."""
    if "risk" in measure:
        return float(1 - kaplan_meier(rows.y, rows.case, rows.weight).at(np.array(HORIZON)))
    return float(np.average(rows.y, weights=rows.weight))


def intervals(measure: str, rows: Rows) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return our interval, and Kish's."""
    y, case, weight, group = rows
    leaf = np.zeros(len(y), dtype=np.intp)
    if "risk" in measure:
        times = FollowUp.right_censored(y, case)
        kish = summarise_survival(ONE_LEAF, leaf, y, case, weight).risk(0, HORIZON)[1:]
        if measure == "risk":
            outcome = SurvivalOutcome(vars(times), weight, group=group, dropout=None)
            return observed_curves(ONE_LEAF, leaf, outcome).risk(0, HORIZON)[1:], kish
        cohort = follow_until(HORIZON, np.zeros((len(y), 1)), _NO, times, weight)
        return wilson(*cohort.risk(np.arange(len(y)), group)[:2]), kish
    if "share" in measure:
        classes = summarise_classes(ONE_LEAF, leaf, 1 * y, 2, weight, group)
        low, high = classes.interval()
        return (low[0, 1], high[0, 1]), wilson(classes.shares[0, 1], classes.effective_rows[0])
    if measure == "reward":
        means = summarise_policy(ONE_LEAF, leaf, y[:, None], weight, None, group)
    else:
        means = summarise_regression(ONE_LEAF, leaf, 1.0 * y, weight, group, measure == "rate")
    freedom, mean = means.effective_rows[0] - 1, means.mean.item()
    half = student(freedom) * means.std.item() / freedom**0.5
    return tuple(end.item() for end in means.interval()), (mean - half, mean + half)


def sandwich(measure: str, rows: Rows) -> tuple[float, float]:
    """Return statsmodels' robust interval of a weighted mean, on the scale of the usual link."""
    import statsmodels.api as sm

    y, _, weight, group = rows
    if "risk" in measure:
        return _jackknifed_risk(rows)
    robust = (
        {"cov_type": "HC0"}
        if group is None
        else {"cov_type": "cluster", "cov_kwds": {"groups": group}}
    )
    families = {"share": sm.families.Binomial, "rate": sm.families.Poisson}
    family = families.get(measure.split()[-1], sm.families.Gaussian)()
    with warnings.catch_warnings(action="ignore"):  # of weights beside a robust variance
        fitted = sm.GLM(1.0 * y, np.ones(len(y)), family, var_weights=weight).fit(**robust)
    return tuple(family.link.inverse(fitted.conf_int()[0]))


def _jackknifed_risk(rows: Rows) -> tuple[float, float]:
    """Leave out each of up to 16 sets of groups from statsmodels' weighted curve."""
    from statsmodels.duration.survfunc import SurvfuncRight

    part = (np.arange(len(rows.y)) if rows.group is None else rows.group) % 16
    found = []
    for k in (-1, *np.unique(part)):
        y, case, weight = (values[part != k] for values in rows[:3])
        curve = SurvfuncRight(y, case, freq_weights=weight)
        found.append(np.log(-np.log(curve.surv_prob[curve.surv_times <= HORIZON][-1])))
    n_parts = len(found) - 1
    half = student(n_parts - 1) * np.std(found[1:]) * (n_parts - 1) ** 0.5
    return tuple(-np.expm1(-np.exp(found[0] + np.array([-half, half]))))


def coverage(measure: str, design: str, runs: int) -> list[dict]:
    """Return the share of runs in which each interval covers, and its mean width."""
    rng = np.random.default_rng([MEASURES.index(measure), DESIGNS.index(design)])
    true = truth(measure, simulate(measure, design, 10**6, rng))
    found: dict[str, list] = {"ours": [], "kish": [], "peer": []}
    for run in range(runs):
        rows = simulate(measure, design, N_ROWS, rng)
        for name, ends in zip(found, intervals(measure, rows), strict=False):
            found[name].append(ends)
        if run < N_PEER_RUNS and measure != "horizon risk":
            found["peer"].append(sandwich(measure, rows))
    result = {}
    for name, ends in found.items():
        if ends:
            low, high = np.transpose(ends)
            result[name] = np.mean((low <= true) & (true <= high)).round(4)
            result[f"{name}_width"] = np.mean((high - low)[:N_PEER_RUNS]).round(5)
    return [result]


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/coverage.csv lacks, and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1500)
    runs = parser.parse_args(arguments).runs
    cases = [{"measure": m, "design": d, "runs": runs} for m in MEASURES for d in DESIGNS]
    table = collect("coverage", cases, coverage).query("runs == @runs")
    table["width_over_peers"] = table["ours_width"] / table["peer_width"]
    for name in "ours", "kish", "peer", "width_over_peers":
        shown = pd.pivot_table(table, name, "measure", "design", sort=False)
        print(f"\n{name}, in per cent\n{(100 * shown).to_string(float_format='%.1f')}")
    print(f"\nOur coverage has a margin of {100 * Z_95 * (0.95 * 0.05 / runs) ** 0.5:.1f} points.")


if __name__ == "__main__":
    main()
