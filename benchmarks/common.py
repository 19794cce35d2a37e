"""What the annealer's benchmarks share: problems, fits, plain losses, and resumable tables."""

import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import xlogy

import annealtree
from annealtree.study import datasets, paths

# `python -m benchmarks` points this at a draft while a suite runs, so read it only when needed.
RESULTS = paths.RESULTS / "benchmarks"
TIE = 1e-6
ESTIMATORS = {
    "classification": "OptimalTreeClassifier",
    "regression": "OptimalTreeRegressor",
    "survival": "OptimalSurvivalTree",
    "policy": "OptimalPolicyTree",
}


class Data(NamedTuple):
    """A numeric table and its outcome; for a policy, the rewards to maximise."""

    task: str
    X: np.ndarray
    y: np.ndarray


def available(task: str) -> list[str]:
    """Return the names of the task's datasets that can be had, and in which a tree can gain."""
    names = []
    for name in datasets.names(task):
        try:
            datasets.load(task, name)
        except datasets.DatasetUnavailable as error:
            print(f"Skipping {name}: {error}")
            continue
        if task == "policy" and np.ptp(load(task, name).y.argmax(axis=1)) == 0:
            print(f"Skipping {name}: one treatment is best for every row.")
            continue
        names.append(name)
    return names


def optima() -> pd.DataFrame:
    """Return the proven and best known losses."""
    return datasets.published("optima")


@cache
def load(task: str, name: str) -> Data:
    """Load a whole dataset."""
    data = datasets.load(task, name)
    X, y = data.X.to_numpy(float), np.asarray(data.y)
    if task == "policy":
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(20, min_samples_leaf=5, max_samples=min(len(y) // 8, 2000))
        rewards = annealtree.RewardEstimator(
            "direct", outcome_model=forest, n_jobs=1, random_state=0
        )
        y = rewards.fit_predict(X, data.treatment, y.astype(float)).to_numpy()
        y = y if data.maximize else -y
    return Data(task, X, y)


def estimator(task: str, **parameters: Any) -> Any:
    """Return our estimator for a task, on one thread unless said."""
    return getattr(annealtree, ESTIMATORS[task])(**{"n_jobs": 1, **parameters})


def optimise(data: Data, max_depth: int, seed: int, **parameters: Any) -> Any:
    """Fit at complexity 0, by default with leaves of one row."""
    parameters = {"complexity": 0, "min_samples_leaf": 1, **parameters}
    model = estimator(data.task, max_depth=max_depth, random_state=seed, **parameters)
    return model.fit(data.X, data.y)


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """Return a call's result and its wall seconds."""
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def plain_loss(data: Data, leaf: np.ndarray) -> float:
    """Work out `loss_` from each row's leaf, or from a prediction that tells leaves apart."""
    leaf, y = np.unique(leaf, return_inverse=True)[1], data.y
    if data.task == "survival":
        from annealtree.core.survival import nelson_aalen

        event = y["event"].astype(float)
        times, baseline = nelson_aalen(y["time"], event, np.ones(len(y)))
        hazard = baseline[np.searchsorted(times, y["time"])]

    def summed(group: np.ndarray) -> float:
        if data.task == "regression":
            return np.sum((y - (np.bincount(group, y) / np.bincount(group))[group]) ** 2)
        if data.task == "policy":
            totals = np.array([np.bincount(group, reward) for reward in y.T])
            return y.max(axis=1).sum() - totals.max(axis=0).sum()
        ratio = np.bincount(group, event) / np.maximum(np.bincount(group, hazard), 1e-300)
        return -np.sum(xlogy(event, ratio[group] * hazard))

    return float(summed(leaf) / summed(np.zeros_like(leaf)))


def collect(
    name: str | Path,
    cases: Iterable[dict[str, Any]],
    measure: Callable[..., list[dict[str, Any]]],
    n_jobs: int = 1,
) -> pd.DataFrame:
    """Measure the cases that a results file lacks, saving after each, and return the whole table.

    `name` is the file's path, or its stem in RESULTS. The study's `run_jobs` stays apart from this
    on purpose. Its checkpoints are a cache, which any change of code makes obsolete. Here the file
    is the committed result, and keeps the rows of peers.
    """
    path = name if isinstance(name, Path) else RESULTS / f"{name}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    missing = [case for case in cases if not any(case.items() <= row.items() for row in rows)]
    runs = Parallel(n_jobs, return_as="generator", batch_size=1)(
        delayed(timed)(measure, **case) for case in missing
    )
    for case, (new, seconds) in zip(missing, runs, strict=True):
        _append(path, pd.DataFrame([case | row for row in new]))
        print(path.stem, *case.values(), f"({seconds:.1f} s)", flush=True)
    return pd.read_csv(path)


def _append(path: Path, new: pd.DataFrame) -> None:
    """Add rows to a file, which is rewritten only if they bring a new column."""
    if path.exists():
        columns = pd.read_csv(path, nrows=0).columns
        if new.columns.isin(columns).all():
            new = new.reindex(columns=columns)
            new.to_csv(path, mode="a", header=False, index=False, float_format="%.9g")
            return
        new = pd.concat([pd.read_csv(path), new])
    new.to_csv(path.with_suffix(".partial"), index=False, float_format="%.9g")
    path.with_suffix(".partial").replace(path)


def warm_up() -> None:
    """Keep loading and compiling out of the measurements."""
    X = np.arange(40.0).reshape(20, 2)
    for search in ("anneal", "thesis"):
        optimise(Data("regression", X, np.sin(X[:, 0])), 2, 0, search=search)
