"""Time and memory: starting up, threads, every shape of table, and ever longer ones.

The first release is taken from git's history, and runs side by side with today's code.
"""

import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from annealtree.study import paths
from annealtree.study.experiments.scores import classification_scores
from benchmarks.common import Data, collect, estimator, load, optimise, timed
from benchmarks.one_fit import N_THREADS, simulate

_RELEASE, _RELEASE_COMMIT = "0.1.0", "230a82e"
_FIRST_FIT = """
import numpy as np, annealtree
X = np.random.default_rng(0).normal(size=(150, 4))
annealtree.OptimalTreeClassifier().fit(X, X[:, 0] * X[:, 1] > 0)
"""
_KEYS = ["n_rows", "n_features", "outcome", "method"]
_TWO = "2 classes"
# CART runs on two classes alone. Its time on the first shape is the measure of the last two.
_SHAPES = [
    (100_000, 20, _TWO),
    (1_000_000, 20, _TWO),
    (200, 20_000, _TWO),
    (5_000, 20, "100 classes"),
    (100_000, 10, "survival"),
]


@cache
def _source(method: str) -> Path:
    """Return the folder from which a method imports annealtree."""
    if method != _RELEASE:
        return paths.ROOT / "src"
    folder = paths.RUNS / "release"
    if not folder.exists():
        command = ["git", "archive", _RELEASE_COMMIT, "src"]
        archive = subprocess.run(command, cwd=paths.ROOT, check=True, stdout=subprocess.PIPE)
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    return folder / "src"


def _python(method: str, *arguments: Any, **variables: str) -> str:
    variables |= {"PYTHONPATH": str(_source(method)), "OMP_NUM_THREADS": str(N_THREADS)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=paths.ROOT, env=os.environ | variables, text=True)


def _median_seconds(repeats: int, function: Any, *arguments: Any, **options: Any) -> float:
    return statistics.median(timed(function, *arguments, **options)[1] for _ in range(repeats))


def _start_up() -> dict[str, float]:
    seconds = {}
    for method in (_RELEASE, "ours"):
        with tempfile.TemporaryDirectory() as empty:
            for label, repeats in (("first fit ever", 1), ("import and a small fit later", 3)):
                seconds[f"{label}, {method}, s"] = _median_seconds(
                    repeats, _python, method, "-c", _FIRST_FIT, NUMBA_CACHE_DIR=empty
                )
    return seconds


def _banknote() -> dict[str, float]:
    _, X, y = load("classification", "banknote_authentication")
    runs = []
    for seed in range(5):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 3 // 4])
        part = Data("classification", X[train], y[train])
        ours, seconds = timed(optimise, part, 7, seed, search="thesis", min_samples_leaf=137)
        cart = DecisionTreeClassifier(max_depth=7, min_samples_leaf=137)
        cart_seconds = _median_seconds(50, cart.fit, part.X, part.y)
        scores = [classification_scores(m, X[test], y[test])["thesis_score"] for m in (ours, cart)]
        runs.append([*scores, seconds, seconds / cart_seconds])
    names = ["thesis score", "CART's thesis score", "one thesis fit, s", "that in CART fits"]
    return dict(zip(names, np.mean(runs, axis=0), strict=True))


def _threads() -> dict[str, float]:
    data, gains = Data("classification", *simulate(1000, 20, _TWO)), {}
    for search in ("thesis", "anneal"):
        runs = [
            [timed(optimise, data, 4, 0, search=search, n_jobs=k)[1] for k in (1, 2)]
            for _ in range(3)
        ]
        gains[f"speed-up of {search} on two threads"] = np.median(np.divide(*np.transpose(runs)))
    default = estimator("classification", n_jobs=2, random_state=0)
    return gains | {"defaults on 1,000 x 20, s": _median_seconds(3, default.fit, data.X, data.y)}


def speed(seeds: int) -> pd.DataFrame:
    """Measure starting up, the banknote data at the thesis's settings, and two threads."""
    parts = {"start": _start_up, "banknote": _banknote, "threads": _threads}

    def measure(part: str) -> list[dict]:
        return [{"measure": name, "value": value} for name, value in parts[part]().items()]

    return collect("speed", [{"part": part} for part in parts], measure).set_index("part")


def _fits(name: str, runs: list[tuple[Any, ...]]) -> pd.DataFrame:
    """Time some fits, each given with the number of its repeat, and return their medians."""

    def measure(repeat: int, **case: Any) -> list[dict]:
        return [json.loads(_python(case["method"], "-m", "benchmarks.one_fit", *case.values()))]

    cases = [dict(zip([*_KEYS, "repeat"], run, strict=True)) for run in runs]
    table = collect(name, cases, measure).drop(columns="repeat")
    table = table.groupby(_KEYS, sort=False).median()
    return table.assign(allowed_MB=3 * table["input_MB"] + 50)


def shapes(seeds: int) -> pd.DataFrame:
    """Time default fits on long, wide and many-class tables, as multiples of CART's time."""
    runs = [
        (*shape, method, repeat)
        for repeat in range(seeds)
        for shape in _SHAPES
        for method in ("ours", "CART", "LightGBM", _RELEASE)
        if (shape[2] == _TWO or method in ("ours", _RELEASE))
        and (repeat == 0 or method != _RELEASE)
    ]
    table = _fits("shapes", runs)
    cart = table["seconds"].xs("CART", level="method")
    yardstick = [cart.get(run[:3], cart[_SHAPES[0]]) for run in table.index]
    return table.assign(over_CART=table["seconds"] / yardstick)


def scale(seeds: int) -> pd.DataFrame:
    """Time default fits on ever longer tables."""
    lengths = (100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)
    return _fits("scale", [(n, 20, _TWO, m, 0) for n in lengths for m in ("ours", "LightGBM")])
