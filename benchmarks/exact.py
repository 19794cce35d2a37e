"""Time to a proof of optimality, beside other exact solvers: `python -m benchmarks.exact`.

Every solver minimises the error plus a cost a split, on one thread, and the whole of its `fit` is
timed after a warm-up. Finished runs are kept, so an interrupted benchmark goes on where it stopped.
"""

import argparse
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.isolate import isolate

OURS = "annealtree"
CASE = ["suite", "dataset", "max_depth", "complexity"]
BINARY_SETS = [
    "compas",
    "tic_tac_toe_endgame",
    "monks_problems_1",
    "monks_problems_2",
    "monks_problems_3",
    "car_evaluation",
]
# The depth, 0 for no limit, and the complexity.
BINARY_SETTINGS = [(0, 0.02), (0, 0.005), (5, 0.005)]
CPU_CAPS = {"continuous": 40.0, "binary": 10.0}


class Case(NamedTuple):
    """One problem, and the solvers that can take it."""

    suite: str
    dataset: str
    max_depth: int
    complexity: float
    X: np.ndarray
    y: np.ndarray
    solvers: tuple[str, ...]


# Each solver returns a function that gives the predictions, the number of splits and whether the
# tree is proved optimal, so that only the fit is on the clock.
Report = Callable[[], tuple[Any, int, bool]]


def _annealtree(X: np.ndarray, y: np.ndarray, depth: int, complexity: float) -> Report:
    from annealtree import OptimalTreeClassifier

    model = OptimalTreeClassifier(
        depth or None,
        criterion="error",
        complexity=complexity,
        min_samples_leaf=1,
        search="exact",
        n_jobs=1,
        random_state=0,
    ).fit(X, y)
    return lambda: (model.predict(X), model.n_splits_, model.optimal_)


def _pycontree(X: np.ndarray, y: np.ndarray, depth: int, complexity: float) -> Report:
    from pycontree import ConTree

    model = ConTree(max_depth=depth, time_limit=3600).fit(X, y)
    return lambda: (model.predict(X), 0, True)  # splits are free in its suite


def _gosdt(X: np.ndarray, y: np.ndarray, depth: int, complexity: float) -> Report:
    from gosdt import GOSDTClassifier

    model = GOSDTClassifier(complexity, allow_small_reg=True, depth_budget=depth or None).fit(X, y)
    return lambda: (
        model.trees_[0].predict(X),
        model.result_.model.count('"prediction"') - 1,
        model.result_.status.name == "CONVERGED",
    )


def _pystreed(X: np.ndarray, y: np.ndarray, depth: int, complexity: float) -> Report:
    from pystreed import STreeDClassifier

    # It needs a depth, 20 at most. No optimal tree has more splits than one leaf's error pays for.
    n_splits = max(1, int((1 - np.bincount(y).max() / len(y)) / complexity))
    model = STreeDClassifier(
        "cost-complex-accuracy",
        max_depth=min(depth or 20, n_splits),
        cost_complexity=complexity,
        time_limit=3600,
    ).fit(X, y)
    return lambda: (model.predict(X), model.get_n_leaves() - 1, model.fit_result.is_optimal())


def _imodels(X: np.ndarray, y: np.ndarray, depth: int, complexity: float) -> Report:
    from imodels import FastSmallTreeClassifier

    model = FastSmallTreeClassifier(regularization=complexity, time_limit=None).fit(X, y)
    return lambda: (model.predict(X), model.n_leaves_ - 1, model.optimal_)


SOLVERS = {
    OURS: _annealtree,
    "pycontree": _pycontree,
    "gosdt": _gosdt,
    "pystreed": _pystreed,
    "imodels": _imodels,
}


def _binarise(name: str) -> tuple[np.ndarray, np.ndarray]:
    from annealtree.study import datasets

    if name != "compas":
        data = datasets.load("classification", name)
        parts = [pd.get_dummies(x, drop_first=x.nunique() == 2) for _, x in data.X.items()]
        return np.hstack(parts).astype(np.int64), data.y
    table = datasets.load_compas()
    juvenile, priors = table.filter(like="juv_"), table["priors_count"]
    questions = [
        table["sex"] == "Female",
        *(table["age"] < age for age in (21, 23, 26, 46)),
        table["juv_fel_count"] == 0,
        table["juv_misd_count"] == 0,
        juvenile.sum(axis=1) == 0,
        *(priors == 0, priors == 1, priors.between(2, 3), priors > 3),
    ]
    return np.column_stack(questions).astype(np.int64), table["two_year_recid"].to_numpy()


def cases(only: list[str] | None = None) -> Iterator[Case]:
    """Yield the problems, or those of some datasets."""
    from annealtree.study import datasets

    optima = datasets.published("optima").query("proven and max_depth == 3")
    for name in optima["dataset"]:
        if not only or name in only:
            data = datasets.load("classification", name)
            ranks = data.X.rank(method="dense").to_numpy()  # pycontree merges near-equal values
            yield Case("continuous", name, 3, 0.0, ranks, data.y, (OURS, "pycontree"))
    for name in BINARY_SETS:
        if not only or name in only:
            X, y = _binarise(name)
            for depth, complexity in BINARY_SETTINGS:
                solvers = (OURS, "gosdt", "pystreed") + (() if depth else ("imodels",))
                yield Case("binary", name, depth, complexity, X, y, solvers)


def _measure(solver: str, case: Case) -> dict[str, Any]:
    fit = SOLVERS[solver]
    few = np.random.default_rng(0).permutation(len(case.y))[:40]
    fit(case.X[few], np.arange(len(few)) % 2, min(case.max_depth, 2), 0.05)
    # Left to its default action, this timer's signal ends the process, even inside C++.
    signal.setitimer(signal.ITIMER_PROF, CPU_CAPS[case.suite])
    cpu: list[float] = []
    wall: list[float] = []
    while len(cpu) < 7 and sum(cpu) < 0.3:
        began = time.process_time(), time.perf_counter()
        report = fit(case.X, case.y, case.max_depth, case.complexity)
        cpu.append(time.process_time() - began[0])
        wall.append(time.perf_counter() - began[1])
    signal.setitimer(signal.ITIMER_PROF, 0)
    predictions, n_splits, proved = report()
    return {
        "status": "proved" if proved else "unproved",
        "cpu_seconds": statistics.median(cpu) if proved else CPU_CAPS[case.suite],
        "wall_seconds": statistics.median(wall),
        "objective": np.mean(np.asarray(predictions) != case.y) + case.complexity * n_splits,
    }


def run(solver: str, case: Case) -> dict[str, Any]:
    """Time one solver on one problem, in a process of its own."""
    outcome = isolate(_measure, solver, case, timeout=900)
    if outcome.status == "ok":
        return outcome.value
    if outcome.status == "error":
        raise RuntimeError(f"{solver} failed on {case.dataset}:\n{outcome.value}")
    if outcome.status == "killed" and outcome.value == signal.SIGPROF:
        return {"status": "capped", "cpu_seconds": CPU_CAPS[case.suite]}
    return {"status": outcome.status, "cpu_seconds": np.nan}


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Compare our time with each peer's. A capped run counts at its cap; a crashed one has none."""
    ours = results[results["solver"] == OURS]
    both = results[results["solver"] != OURS].merge(ours, on=CASE, suffixes=("", "_ours"))
    proved, ours_proved = both["status"] == "proved", both["status_ours"] == "proved"
    ratio = both["cpu_seconds_ours"] / both["cpu_seconds"]
    differs = (both["objective"] - both["objective_ours"]).abs() > 1e-6
    counts = pd.DataFrame(
        {
            "problems": 1,
            "we_proved": ours_proved,
            "peer_proved": proved,
            "peer_capped": both["status"] == "capped",
            "peer_faster": ratio > 1,
            "optima_differ": proved & ours_proved & differs,
        }
    )
    groups = [both["solver"], both["max_depth"].astype(str).replace("0", "no limit")]
    table = counts.groupby(groups).sum()
    table["time_ratio"] = np.exp(np.log(ratio).groupby(groups).mean())
    return table


def main(arguments: list[str] | None = None) -> None:
    """Run what the results file lacks, and print the comparison."""
    from benchmarks.common import RESULTS, collect

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", help="only these")
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=list(SOLVERS))
    parser.add_argument("--again", action="store_true", help="repeat the runs that the file has")
    parser.add_argument("--out", type=Path, default=RESULTS / "exact.csv")
    options = parser.parse_args(arguments)
    problems = {case[: len(CASE)]: case for case in cases(options.datasets)}
    keys = [*CASE, "solver"]
    wanted = [
        (*key, solver)
        for key, case in problems.items()
        for solver in case.solvers
        if solver in options.solvers
    ]
    if not wanted:
        parser.error("none of these solvers runs on these datasets")
    if options.again and options.out.exists():
        saved = pd.read_csv(options.out)
        saved[~saved.set_index(keys).index.isin(wanted)].to_csv(options.out, index=False)

    def measure(solver: str, **key: Any) -> list[dict[str, Any]]:
        return [run(solver, problems[tuple(key.values())])]

    results = collect(options.out, [dict(zip(keys, w, strict=True)) for w in wanted], measure)
    print(summarise(results).to_string(float_format="%.3g"))


if __name__ == "__main__":
    main()
