"""How often the intervals of `evaluate_tree` cover: `python -m benchmarks.validation`.

A greedy tree of depth 2 and the built-in rivals are cross-validated on simulated cohorts. Some
are also scored, frozen, on many more. A model's true score is its score on a huge cohort.
"""

import argparse
import warnings
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

from annealtree.validation import rivals
from annealtree.validation.comparison import paired
from annealtree.validation.evaluation import cross_validate
from annealtree.validation.forecasts import from_columns, model_forecast
from annealtree.validation.outcomes import Forecast
from annealtree.validation.rows import Rows
from benchmarks.common import collect, estimator

N_ROWS, N_FROZEN_FITS, N_COHORTS = 300, 4, 40
N_TREES = 20  # in the forest, to save time
N_HUGE, N_HUGE_FROZEN = 8_000, 40_000  # every fold of every run is scored on the first
DESIGNS = {
    "two classes": "classification",
    "noise": "classification",
    "groups of four": "classification",
    "three classes": "classification",
    "numbers": "regression",
    "dropout by feature": "survival",
    "entry and causes": "survival",
}


def simulate(design: str, n: int, seed: int) -> tuple[np.ndarray, object, dict]:
    """Return X, y and the other arguments of `evaluate_tree`."""
    rng = np.random.default_rng(seed)
    group = np.arange(n) // (4 if design == "groups of four" else 1)
    X = rng.normal(size=(n, 3))[group]
    signal = (X[:, 0] + 0.6 * X[:, 1]) * (design != "noise")
    if design == "groups of four":
        return X, rng.random(n) < expit(signal + rng.normal(0, 2, n)[group]), {"groups": group}
    if design in ("two classes", "noise"):
        return X, rng.random(n) < expit(signal - 1), {}
    if DESIGNS[design] != "survival":
        y = signal + rng.normal(size=n)
        return X, y if design == "numbers" else np.digitize(y, [0, 1]), {}
    ends, entry = [rng.exponential(2, n), rng.exponential(np.exp(-signal / 2))], np.zeros(n)
    if design == "entry and causes":
        entry = rng.uniform(-0.5, 0.5, n).clip(0)
        ends = [ends[0] + entry, ends[1], rng.exponential(2, n)]
    else:
        ends[0] *= np.where(X[:, 0] > 0, 0.4, 2)
    y = pd.DataFrame({"time": np.min(ends, axis=0), "event": np.argmin(ends, axis=0)})
    seen = y["time"] > entry
    return X[seen], y.assign(entry=entry)[seen], {"horizon": 0.8}


def _tree(design: str) -> object:
    settings = {"search": "greedy", "max_depth": 2, "complexity": 0, "min_samples_leaf": 30}
    own = {"cause": 1} if design == "entry and causes" else {}
    return estimator(DESIGNS[design], shrinkage=0, **settings, **own)


def _rows(design: str, n_rows: int, seed: int) -> Rows:
    X, y, options = simulate(design, n_rows, seed)
    by_row = {"groups": options.pop("groups", None)}
    return Rows.read(_tree(design), X, y, by_row, False, **options)[0]


_huge = cache(lambda design, n_rows: _rows(design, n_rows, 10**6))


def _forecasts(tree: object, rows: Rows, part: np.ndarray, cohorts: list[Rows]) -> dict[str, list]:
    """Fit each rival to a part of some rows. Return every model's forecast of each cohort."""
    new, truth = np.vstack([cohort.X for cohort in cohorts]), rows.truth
    found, target = {"tree": model_forecast(tree, new, truth)}, rows.target(part, truth)
    with patch.object(rivals, "N_TREES", N_TREES):
        for name in rivals.BUILT_IN:
            columns = rivals.predict_by_rival(name, rows.X[part], target, new, 0, tree)
            found[name] = from_columns(columns, truth)
    spans = np.split(np.arange(len(new)), np.cumsum(list(map(len, cohorts)))[:-1])
    return {name: list(map(forecast.take, spans)) for name, forecast in found.items()}


def _measured(rows: Rows, forecast: Forecast) -> dict:
    return rows.truth.measure(forecast, np.zeros(len(rows), dtype=np.int64))


def _true_scores(huge: Rows, forecasts: dict[str, list]) -> pd.DataFrame:
    """Score each model's last forecast, which is of the huge cohort."""
    found = {name: _measured(huge, own[-1]) for name, own in forecasts.items()}
    return pd.DataFrame(found).map(lambda score: score.value)


def _covered(rows: Rows, measured: dict[str, list], true: pd.DataFrame) -> list[dict]:
    """Say which intervals cover: those of the tree's scores, and of those less each rival's."""
    found, ours = [], measured["tree"]
    for name, theirs in measured.items():
        own = name == "tree"
        scores = rows.truth.with_intervals(
            *(ours if own else paired(ours, theirs, rows.truth.group))
        )
        scores = scores.assign(true=true["tree"] - (0 if own else true[name])).dropna()
        # A score that is the same on any rows, such as a sensitivity of 0, tests nothing.
        scores = scores.query("low < high and true not in [0, 1]" if own else "abs(true) > 1e-12")
        hits = scores["true"].between(scores["low"], scores["high"]).astype(int)
        found.append({"of": name if own else f"less {name}"} | hits.to_dict())
    return found


def _in_folds(design: str, seed: int) -> list[dict]:
    """Score as `evaluate_tree` does, but keep the rivals' models long enough to learn the truth."""
    rows, huge = _rows(design, N_ROWS, 2 * seed), _huge(design, N_HUGE)
    contest = cross_validate(_tree(design), rows, 5, seed)
    pairs = zip(contest.trees, contest.parts, strict=True)
    folds = [_forecasts(tree, rows, part, [rows, huge]) for tree, part in pairs]
    measured = {
        name: contest.measure(contest.of([fold[name][0] for fold in folds], name == "forest"))
        for name in folds[0]
    }
    true = pd.concat(_true_scores(huge, fold) for fold in folds).groupby(level=0).mean()
    return _covered(rows, measured, true)


def _frozen(design: str, seed: int) -> list[dict]:
    """Score one set of fitted models on many second cohorts."""
    rows, huge = _rows(design, N_ROWS, 2 * seed), _huge(design, N_HUGE_FROZEN)
    cohorts = [_rows(design, N_ROWS, 1000 * (seed + 1) + k) for k in range(N_COHORTS)]
    tree = _tree(design).fit(rows.X, rows.y)
    forecasts = _forecasts(tree, rows, rows.truth.weight > 0, [*cohorts, huge])
    found, true = [], _true_scores(huge, forecasts)
    for k, cohort in enumerate(cohorts):
        measured = {name: [_measured(cohort, own[k])] for name, own in forecasts.items()}
        found += _covered(cohort, measured, true)
    return found


def main(arguments: list[str] | None = None) -> None:
    """Measure what results/benchmarks/validation*.csv lack, and print the shares that cover."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=35, help="of cross-validation, a design")
    parser.add_argument("--jobs", type=int, default=1, help="how many runs go at once")
    options, runs = parser.parse_args(arguments), {}
    for mode, name, measure, n_seeds in [
        ("frozen", "validation_frozen", _frozen, N_FROZEN_FITS),
        ("folds", "validation", _in_folds, options.runs),
    ]:
        cases = [{"design": design, "seed": seed} for seed in range(n_seeds) for design in DESIGNS]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            runs[mode] = collect(name, cases, measure, options.jobs)
    table = pd.concat(runs, names=["mode"]).reset_index("mode").drop(columns="seed")
    table = table.melt(["design", "mode", "of"], var_name="score", value_name="covered").dropna()
    table["kind"] = np.where(table["of"] == "tree", "scores", "differences")
    for by in ("design", "score", "of"):
        shares = table.pivot_table("covered", by, ["kind", "mode"], margins=True)
        print(shares.to_string(float_format="{:.1%}".format), end="\n\n")


if __name__ == "__main__":
    main()
