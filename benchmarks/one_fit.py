"""Time one fit in its own process: `python -m benchmarks.one_fit 5000 20 "2 classes" ours`.

It uses only annealtree's public names, so it can also measure an earlier version.
"""

import ctypes
import gc
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

N_THREADS = 2
_DEPTH = 4  # as in our default


def simulate(n_rows: int, n_features: int, outcome: str) -> tuple[np.ndarray, Any]:
    """Return normal features, and a noisy outcome that depends on the first six."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] * (X[:, 4] > 0) + X[:, 5] / 2
    signal += rng.standard_normal(n_rows)
    if outcome == "survival":
        event, censoring = rng.exponential(np.exp(-signal / 2)), rng.exponential(2, n_rows)
        return X, pd.DataFrame({"time": np.minimum(event, censoring), "event": event <= censoring})
    n_classes = int(outcome.split()[0])
    cuts = np.quantile(signal, np.arange(1, n_classes) / n_classes)
    return X, np.searchsorted(cuts, signal).astype(np.int8)


def _model(method: str, outcome: str) -> Any:
    if method == "CART":
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(max_depth=_DEPTH)
    if method == "LightGBM":
        from lightgbm import LGBMRegressor

        options = {"max_depth": _DEPTH, "num_leaves": 2**_DEPTH, "min_child_samples": 1}
        return LGBMRegressor(
            n_estimators=1, learning_rate=1, n_jobs=N_THREADS, verbose=-1, **options
        )
    import annealtree

    tree = "OptimalSurvivalTree" if outcome == "survival" else "OptimalTreeClassifier"
    return getattr(annealtree, tree)(n_jobs=N_THREADS, random_state=0)


def _resident_bytes(field: str) -> int:
    """Read Linux's count of memory now (VmRSS) or at its peak (VmHWM)."""
    lines = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(lines[field].split()[0])


def _training_loss(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Return our `loss_`, or the same for a rival's tree on two classes: Gini, a row."""
    if hasattr(model, "loss_"):
        return float(model.loss_)
    chance = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
    return float(2 * np.mean((y - chance) ** 2))


def measure(n_rows: int, n_features: int, outcome: str, method: str) -> dict[str, float]:
    """Return the seconds, the loss, and the peak memory above the libraries', with the input."""
    model = _model(method, outcome).fit(*simulate(400, 6, outcome))  # loads all that it needs
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the fit could reuse what that one freed, unseen
    before = _resident_bytes("VmRSS")
    X, y = simulate(n_rows, n_features, outcome)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    began = time.perf_counter()
    model.fit(X, y)
    seconds, used = time.perf_counter() - began, _resident_bytes("VmHWM") - before
    leaves = model.get_n_leaves() if method != "LightGBM" else len(np.unique(model.predict(X)))
    tree = {"loss": _training_loss(model, X, y), "leaves": int(leaves)}
    return {"seconds": seconds, **tree, "MB": used / 1e6, "input_MB": X.nbytes / 1e6}


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])))
