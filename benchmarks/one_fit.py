"""Time fits in a process of their own, and score them on new rows.

    python -m benchmarks.one_fit 5000 20 "2 classes" ours 0    # the last is the model's seed
    python -m benchmarks.one_fit small

It uses only annealtree's public names, so it can measure any version that is first on the path.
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
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

N_THREADS = 2
TWO, ONE_COLUMN, SURVIVAL = "2 classes", "one real column", "survival"
_DEPTH = 4  # as in our default
_GRID = {"max_leaf_nodes": [2, 3, 4, 6, 8, 12, 16], "min_samples_leaf": [1, 10]}
_N_SMALL_TABLES = 10
_NEW_ROWS, _NEW_CELLS = 100_000, 40_000_000  # the most that are held out
_NEW_SEED = 1000
_HORIZON = 0.7  # about the median time to the event


def simulate(
    n_rows: int, n_features: int, outcome: str, seed: int = 0, censored: bool = True
) -> tuple[np.ndarray, Any]:
    """Return normal features, and a noisy outcome that depends on the first six, or on one."""
    rng = np.random.default_rng(seed)
    X, noise = rng.standard_normal((n_rows, n_features)), rng.standard_normal(n_rows)
    if outcome == ONE_COLUMN:
        return X, (X[:, 0] + noise / 2 > 0).astype(np.int8)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] * (X[:, 4] > 0) + X[:, 5] / 2 + noise
    if outcome == SURVIVAL:
        event = rng.exponential(np.exp(-signal / 2))
        end = rng.exponential(2, n_rows) if censored else np.inf
        return X, pd.DataFrame({"time": np.minimum(event, end), "event": event <= end})
    n_classes = int(outcome.split()[0])
    cuts = np.quantile(signal, np.arange(1, n_classes) / n_classes)
    return X, np.searchsorted(cuts, signal).astype(np.int8)


def _model(method: str, outcome: str, seed: int) -> Any:
    cart = DecisionTreeClassifier(max_depth=_DEPTH, random_state=seed)
    if method == "CART":
        return cart
    if method == "tuned CART":
        return GridSearchCV(cart, _GRID, scoring="neg_brier_score", cv=5)
    if method == "LightGBM":
        from lightgbm import LGBMRegressor

        options = {"max_depth": _DEPTH, "num_leaves": 2**_DEPTH, "min_child_samples": 1}
        return LGBMRegressor(
            n_estimators=1, learning_rate=1, n_jobs=N_THREADS, verbose=-1, **options
        )
    import annealtree

    tree = "OptimalSurvivalTree" if outcome == SURVIVAL else "OptimalTreeClassifier"
    return getattr(annealtree, tree)(n_jobs=N_THREADS, random_state=seed)


def held_out_loss(model: Any, n_features: int, outcome: str) -> float:
    """Return the Brier score on new rows, over one leaf's. For survival it is that at a horizon."""
    n_rows = min(_NEW_ROWS, _NEW_CELLS // n_features)
    X, y = simulate(n_rows, n_features, outcome, _NEW_SEED, censored=False)
    if outcome == SURVIVAL:
        truth = y[["time"]].to_numpy() > _HORIZON
        chance = model.predict_survival_function(X, times=[_HORIZON])
    elif hasattr(model, "classes_"):
        truth, chance = y[:, None] == model.classes_, model.predict_proba(X)
    else:
        truth, chance = y, model.predict(X)
    return float(np.mean((truth - chance) ** 2) / truth.var(axis=0).mean())


def _seconds_to_fit(model: Any, X: np.ndarray, y: Any) -> float:
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began


def _resident_bytes(field: str) -> int:
    """Read Linux's count of memory now (VmRSS) or at its peak (VmHWM)."""
    lines = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(lines[field].split()[0])


def measure(n_rows: int, n_features: int, outcome: str, method: str, seed: int) -> dict[str, float]:
    """Return the seconds, the loss, and the peak memory above the libraries', with the input."""
    model = _model(method, outcome, seed).fit(*simulate(400, 6, outcome))  # loads all that it needs
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the fit could reuse what that one freed, unseen
    before = _resident_bytes("VmRSS")
    X, y = simulate(n_rows, n_features, outcome)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    seconds, used = _seconds_to_fit(model, X, y), _resident_bytes("VmHWM") - before
    if method == "LightGBM":
        leaves = model.booster_.dump_model()["tree_info"][0]["num_leaves"]
    else:
        leaves = model.get_n_leaves()
    tree = {"held_out_loss": held_out_loss(model, n_features, outcome), "leaves": int(leaves)}
    return {"seconds": seconds, **tree, "MB": used / 1e6, "input_MB": X.nbytes / 1e6}


def small() -> dict[str, float]:
    """Fit tables of 1,000 x 20 by turns with a grid search over CART, once both are warm."""
    seconds: dict[str, list[float]] = {"ours": [], "tuned CART": []}
    losses: dict[str, list[float]] = {method: [] for method in seconds}
    for method in seconds:
        _model(method, TWO, 0).fit(*simulate(1000, 20, TWO, _N_SMALL_TABLES))
    for seed in range(_N_SMALL_TABLES):
        for method in seconds:
            model = _model(method, TWO, seed)
            seconds[method].append(_seconds_to_fit(model, *simulate(1000, 20, TWO, seed)))
            losses[method].append(held_out_loss(model, 20, TWO))
    found = {"1,000 x 20, ours over tuned CART": np.median(np.divide(*seconds.values()))}
    for method in seconds:
        found[f"1,000 x 20, {method}, s"] = np.median(seconds[method])
        found[f"1,000 x 20, {method}, held-out loss"] = np.mean(losses[method])
    return found


if __name__ == "__main__":
    if sys.argv[1:] == ["small"]:
        print(json.dumps(small()))
    else:
        rows, features, kind, learner, state = sys.argv[1:]
        print(json.dumps(measure(int(rows), int(features), kind, learner, int(state))))
