"""Time and memory: starting up, the published annealer's cost, threads, and big data."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from annealtree.study.experiments.scores import classification_scores
from benchmarks.common import Data, collect, estimator, load, optimise, timed, warm_up
from benchmarks.isolate import isolate

_FIRST_FIT = """
import numpy as np, annealtree
X = np.random.default_rng(0).normal(size=(150, 4))
annealtree.OptimalTreeClassifier().fit(X, X[:, 0] * X[:, 1] > 0)
"""


def synthetic(n_rows: int, n_features: int) -> Data:
    """Return normal features, and two noisy classes that depend on the first six."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] * (X[:, 4] > 0) + X[:, 5] / 2
    return Data("classification", X, (signal + rng.standard_normal(n_rows) > 0).astype(np.int8))


def _median_seconds(repeats: int, function: Any, *arguments: Any, **options: Any) -> float:
    return statistics.median(timed(function, *arguments, **options)[1] for _ in range(repeats))


def _start_up() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "check": True}
        command = [sys.executable, "-c", _FIRST_FIT]
        return {
            "first fit ever, s": _median_seconds(1, subprocess.run, command, **options),
            "import and a small fit later, s": _median_seconds(
                3, subprocess.run, command, **options
            ),
        }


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
    data, gains = synthetic(1000, 20), {}
    for search in ("thesis", "anneal"):
        runs = [
            [timed(optimise, data, 4, 0, search=search, n_jobs=k)[1] for k in (1, 2)]
            for _ in range(5)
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


def _resident_bytes(field: str) -> int:
    """Read Linux's count of memory now (VmRSS) or at its peak (VmHWM).

    `getrusage` would report the parent process's peak if that were higher.
    """
    lines = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(lines[field].split()[0])


def _fit_big(n_rows: int, n_features: int, method: str) -> dict[str, float]:
    warm_up()
    before = _resident_bytes("VmRSS")
    data = synthetic(n_rows, n_features)
    if method == "CART":
        model, seconds = timed(DecisionTreeClassifier(max_depth=4).fit, data.X, data.y)
        leaves = model.tree_.children_left < 0
        loss = model.tree_.impurity[leaves] @ model.tree_.n_node_samples[leaves] / n_rows
    elif method == "complexity 0":
        model, seconds = timed(optimise, data, 4, 0, n_jobs=2)
        loss = model.loss_
    else:
        model, seconds = timed(estimator(data.task, n_jobs=2, random_state=0).fit, data.X, data.y)
        loss = model.loss_
    used = _resident_bytes("VmHWM") - before
    return {"loss": loss, "seconds": seconds, "MB": used / 1e6, "x input": used / data.X.nbytes}


def scale(seeds: int) -> pd.DataFrame:
    """Fit depth 4 on ever larger tables. The memory includes the input, but not the libraries."""

    def measure(n_rows: int, n_features: int, method: str) -> list[dict]:
        outcome = isolate(_fit_big, n_rows, n_features, method, n_threads=2)
        if outcome.status != "ok":
            raise RuntimeError(f"{method} failed: {outcome}")
        return [outcome.value]

    sizes = [(10**4, 20), (10**5, 20), (10**6, 20), (10**5, 200)]
    runs = [(*size, "complexity 0") for size in sizes]
    runs += [(10**6, 20, "defaults"), (10**6, 20, "CART")]
    keys = ["n_rows", "n_features", "method"]
    return collect("scale", [dict(zip(keys, r, strict=True)) for r in runs], measure).set_index(
        keys
    )
