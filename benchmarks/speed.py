"""Time and memory: starting up, threads, every shape of table, and ever longer ones.

`python -m benchmarks.speed OTHER/src` runs our fits of `shapes` and the small one of `speed` with
another checkout's source, on the same tables. It prints them and saves nothing.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from annealtree.study import paths
from annealtree.study.experiments.scores import classification_scores
from benchmarks.common import Data, collect, load, optimise, timed
from benchmarks.one_fit import N_THREADS, ONE_COLUMN, SURVIVAL, TWO, simulate

_SOURCE = paths.ROOT / "src"
_FIRST_FIT = """
import numpy as np, annealtree
X = np.random.default_rng(0).normal(size=(150, 4))
annealtree.OptimalTreeClassifier().fit(X, X[:, 0] * X[:, 1] > 0)
"""
_KEYS = ["n_rows", "n_features", "outcome", "method"]
_RIVALS = ("CART", "LightGBM")
# Each shape and its rivals. The last two are measured by the rivals' times on the first.
_SHAPES = {
    (100_000, 20, TWO): _RIVALS,
    (1_000_000, 20, TWO): _RIVALS,
    (200, 20_000, ONE_COLUMN): _RIVALS,
    (5_000, 20, "100 classes"): ("CART",),
    (100_000, 10, SURVIVAL): (),
}


def _python(source: Path, *arguments: Any, **variables: str) -> str:
    """Run Python with annealtree from a folder, and return what it prints."""
    path = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
    variables |= {"PYTHONPATH": path, "OMP_NUM_THREADS": str(N_THREADS)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=paths.ROOT, env=os.environ | variables, text=True)


def _one_fit(*arguments: Any, source: Path = _SOURCE) -> dict[str, float]:
    return json.loads(_python(source, "-m", "benchmarks.one_fit", *arguments))


def _median_seconds(repeats: int, function: Any, *arguments: Any, **options: Any) -> float:
    return statistics.median(timed(function, *arguments, **options)[1] for _ in range(repeats))


def _start_up() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as empty:
        fit = partial(_python, _SOURCE, "-c", _FIRST_FIT, NUMBA_CACHE_DIR=empty)
        return {
            "first fit ever, s": _median_seconds(1, fit),
            "import and a small fit later, s": _median_seconds(3, fit),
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
    data, gains = Data("classification", *simulate(1000, 20, TWO)), {}
    for search in ("thesis", "anneal"):
        runs = [
            [timed(optimise, data, 4, 0, search=search, n_jobs=k)[1] for k in (1, 2)]
            for _ in range(3)
        ]
        gains[f"speed-up of {search} on two threads"] = np.median(np.divide(*np.transpose(runs)))
    return gains


def speed(seeds: int) -> pd.DataFrame:
    """Measure starting up, a small fit, the thesis's settings on banknotes, and two threads."""
    small = partial(_one_fit, "small")
    parts = {"start": _start_up, "small": small, "banknote": _banknote, "threads": _threads}

    def measure(part: str) -> list[dict]:
        return [{"measure": name, "value": value} for name, value in parts[part]().items()]

    return collect("speed", [{"part": part} for part in parts], measure).set_index("part")


def _fits(name: str, runs: list[tuple[Any, ...]]) -> pd.DataFrame:
    """Time some fits, each given with its seed, and return their medians."""
    cases = [dict(zip([*_KEYS, "seed"], run, strict=True)) for run in runs]
    table = collect(name, cases, lambda **case: [_one_fit(*case.values())])
    table = table.drop(columns="seed").groupby(_KEYS, sort=False).median()
    return table.assign(allowed_MB=3 * table["input_MB"] + 50)


def shapes(seeds: int) -> pd.DataFrame:
    """Time default fits on long, wide and many-class tables, as multiples of the rivals' times."""
    runs = [
        (*shape, method, seed)
        for seed in range(seeds)
        for shape, rivals in _SHAPES.items()
        for method in ("ours", *rivals)
        # CART takes so long on a million rows that one time is steady.
        if not (seed and method == "CART" and shape[0] >= 1_000_000)
    ]
    table, first = _fits("shapes", runs), next(iter(_SHAPES))
    measured_by = [run[:3] if _SHAPES[run[:3]] == _RIVALS else first for run in table.index]
    for rival in _RIVALS:
        yardstick = table["seconds"].xs(rival, level="method")[measured_by]
        table[f"over_{rival}"] = table["seconds"] / yardstick.to_numpy()
    return table


def scale(seeds: int) -> pd.DataFrame:
    """Time default fits on ever longer tables."""
    lengths = (100_000, 1_000_000, 10_000_000)
    return _fits("scale", [(n, 20, TWO, m, 0) for n in lengths for m in ("ours", "LightGBM")])


def _print_fits(source: Path, seeds: int = 3) -> None:
    """Print the medians of our fits, with annealtree from a folder."""
    if not (source / "annealtree").is_dir():
        sys.exit(f"{source} holds no annealtree. Give the src folder of a checkout.")
    print(pd.Series(_one_fit("small", source=source)).to_string(float_format="%.4g"))
    medians = {}
    for shape in _SHAPES:
        fits = [_one_fit(*shape, "ours", seed, source=source) for seed in range(seeds)]
        medians[shape] = pd.DataFrame(fits).median()
    print(pd.DataFrame(medians).T.to_string(float_format="%.4g"))


if __name__ == "__main__":
    _print_fits(Path(sys.argv[1]).resolve() if sys.argv[1:] else _SOURCE)
