"""Does the annealer reach the optimum under a limit on leaves? pystreed proves the optima."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import Data, collect, load, optimise
from benchmarks.isolate import isolate

DATASETS = [
    "balance_scale",
    "banknote_authentication",
    "blood_transfusion",
    "breast_cancer",
    "car_evaluation",
    "contraceptive_method_choice",
    "ecoli",
    "heart_disease_cleveland",
    "mammographic_masses",
    "monks_problems_2",
    "tic_tac_toe_endgame",
    "yeast",
]
# Each depth, and its limit on splits.
LIMITS = {4: 7, 5: 11}
PROOF_SECONDS, OUR_SECONDS = 15, 2


@cache
def _binarised(dataset: str) -> Data:
    """Cut each feature at its quartiles, or at every value if it has four at most."""
    task, X, y = load("classification", dataset)
    columns = []
    for x in X.T:
        cuts = np.unique(x)
        if len(cuts) > 4:
            cuts = np.unique(np.quantile(x, [0.25, 0.5, 0.75], method="lower"))
        columns += [x > cut for cut in cuts if cut < x.max()]
    return Data(task, np.column_stack(columns).astype(np.int64), y)


def _pystreed(X: np.ndarray, y: np.ndarray, depth: int, max_splits: int) -> dict[str, Any]:
    from pystreed import STreeDClassifier

    model = STreeDClassifier(max_depth=depth, max_num_nodes=max_splits, time_limit=PROOF_SECONDS)
    if not model.fit(X, y).fit_result.is_optimal():
        return {"status": "unproved"}
    return {"status": "proved", "optimum": int(np.sum(model.predict(X) != y))}


def _prove(dataset: str, depth: int, max_splits: int) -> list[dict]:
    _, X, y = _binarised(dataset)
    outcome = isolate(_pystreed, X, y, depth, max_splits, timeout=3 * PROOF_SECONDS)
    if outcome.status == "error":
        raise RuntimeError(outcome.value)
    found = outcome.value if outcome.status == "ok" else {"status": outcome.status}
    return [{"rows": len(X), "features": X.shape[1], "seconds": outcome.wall_seconds, **found}]


def proven() -> pd.DataFrame:
    """Return the fewest errors of each problem that pystreed proves in time."""
    cases = [
        {"dataset": dataset, "depth": depth, "max_splits": max_splits}
        for dataset in DATASETS
        for depth, max_splits in LIMITS.items()
    ]
    return collect("leaves_optima", cases, _prove).query("status == 'proved'")


def _measure(dataset: str, depth: int, max_splits: int, seed: int) -> list[dict]:
    data = _binarised(dataset)
    model = optimise(
        data,
        depth,
        seed,
        max_leaves=max_splits + 1,
        teacher=None,
        criterion="error",
        time_limit=OUR_SECONDS,
    )
    return [{"errors": int(np.sum(model.predict(data.X) != data.y)), "splits": model.n_splits_}]


def leaves(seeds: int) -> pd.DataFrame:
    """Count the runs that reach the optimum. One that is below it, or too large, shows a fault."""
    optima = proven()
    problems = optima[["dataset", "depth", "max_splits"]].to_dict("records")
    cases = [problem | {"seed": seed} for seed in range(seeds) for problem in problems]
    runs = collect("leaves", cases, _measure).merge(optima)
    excess = runs["errors"] - runs["optimum"]
    runs = runs.assign(
        runs=1, reached=excess == 0, below=excess < 0, too_large=runs["splits"] > runs["max_splits"]
    )
    table = runs.groupby("depth")[["runs", "reached", "below", "too_large"]].sum()
    table.loc["all"] = table.sum()
    return table.assign(share=table["reached"] / table["runs"])
