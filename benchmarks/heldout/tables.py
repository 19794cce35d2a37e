"""The benchmark's tables and their splits, which are the same for every method.

Prepared tables and estimated rewards are kept in runs/heldout. Delete it after changing how they
are made.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import annealtree
from annealtree.study import datasets, paths
from benchmarks.heldout import packages

CACHE = paths.RUNS / "heldout"
TASKS = ("classification", "regression", "survival", "policy")
MAX_ROWS = 4000
N_SPLITS = 5
MAX_DEPTH = 5
LIMITS = (8, 4, 16)
NO_LIMIT = 0

UNSEEN = pd.read_csv(Path(__file__).with_name("unseen.csv"), index_col="name", na_filter=False)
# In problems 2 and 3 every row has the same effect, so net of its cost no policy has any regret.
_PROBLEMS = (1, 4, 5, 6, 7, 8, 9, 10)
# Each policy table's problem, and its number of training rows.
ACIC = {f"acic{problem}_{n}": (problem, n) for n in (600, 2400) for problem in _PROBLEMS}


class Split(NamedTuple):
    """Training rows and held-out rows.

    For a policy, `y` holds estimated rewards and `y_test` the true ones, both net of cost.
    """

    task: str
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def names(task: str) -> list[str]:
    """Return the names of a task's tables."""
    return list(ACIC if task == "policy" else UNSEEN.index[UNSEEN["task"] == task])


def whole(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return all the rows that are used of a table in `unseen.csv`."""
    return _cached(name, lambda: _prepare(name))


def load(name: str, split: int) -> Split:
    """Return one of a table's five splits."""
    if name in ACIC:
        return Split("policy", *_cached(f"{name}_{split}", lambda: _acic(*ACIC[name], split)))
    task = UNSEEN.loc[name, "task"]
    X, y = whole(name)
    held = folds(task, y, seed=0) == split
    return Split(task, X[~held], y[~held], X[held], y[held])


def folds(task: str, y: np.ndarray, seed: int) -> np.ndarray:
    """Deal the rows into five folds, each with its share of every class, or of the events."""
    order = np.random.default_rng(seed).permutation(len(y))
    if task != "regression":
        strata = y["event"] if task == "survival" else y
        order = order[np.argsort(strata[order], kind="stable")]
    return np.argsort(order) % N_SPLITS


def _cached(key: str, make: Callable[[], Any]) -> Any:
    path = CACHE / f"{key}.pkl"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        pd.to_pickle(make(), draft)
        draft.replace(path)
    return pd.read_pickle(path)


def _with_categories(X: pd.DataFrame) -> pd.DataFrame:
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def _prepare(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    entry = UNSEEN.loc[name]
    table = packages.read(entry["package"], entry["item"]).drop(columns=entry["drop"].split())
    targets = [table.columns[-1]] if entry["target"] in ("", "last") else entry["target"].split()
    table = table.dropna(subset=targets)
    shape = len(table), table.shape[1] - len(targets)
    if shape != (entry["rows"], entry["columns"]):
        raise ValueError(
            f"{name} has {shape[0]} rows and {shape[1]} features, not {entry['rows']} and "
            f"{entry['columns']}. Install the locked version of {entry['package']}."
        )
    table = table.iloc[np.random.default_rng(0).permutation(len(table))[:MAX_ROWS]]
    if entry["task"] == "survival":
        y = datasets.survival_target(table["time"], table["event"])
    elif entry["task"] == "regression":
        y = table[targets[0]].to_numpy(float)
    else:
        y = pd.factorize(table[targets[0]], sort=True)[0]
    return _with_categories(table.drop(columns=targets).reset_index(drop=True)), y


def _acic(problem: int, n_rows: int, split: int) -> tuple[Any, ...]:
    X, known = packages.acic(problem)
    X = _with_categories(X)
    truth = known[["mu0", "mu1"]].to_numpy()
    # Without a cost, treating everyone is best.
    cost = np.array([0, np.median(truth[:, 1] - truth[:, 0])])
    train, test = np.split(np.random.default_rng([problem, split]).permutation(len(X)), [n_rows])
    treatment = known["z"].to_numpy()
    outcome = np.where(treatment, known["y1"], known["y0"])
    estimator = annealtree.RewardEstimator(n_estimators=50, n_jobs=1, random_state=split)
    rewards = estimator.fit_predict(X.iloc[train], treatment[train], outcome[train])
    return X.iloc[train], rewards[[0, 1]].to_numpy() - cost, X.iloc[test], truth[test] - cost
