"""Jobs for the tests of the job runner, in a module that worker processes can import."""

import os
import signal
from pathlib import Path

import numpy as np

from annealtree.study.data.splits import Split


def make_split(number=0, task="regression", n_rows=120):
    rng = np.random.default_rng(number)
    X = rng.normal(size=(2 * n_rows, 3)).round(1)
    signal_ = np.where(X[:, 0] > 0, 1.0, -1.0)
    y = signal_ + rng.normal(size=len(X))
    if task == "classification":
        y = (y > 0).astype(int)
    elif task == "policy":
        y = np.column_stack([y, np.zeros(len(X))])
    elif task == "survival":
        time = rng.exponential(np.exp(signal_))
        y = np.array(
            list(zip(rng.random(len(X)) < 0.8, time, strict=True)),
            dtype=[("event", bool), ("time", float)],
        )
    rows = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    return Split(task, "toy", number, tuple("abc"), *rows, 0.3, 15, len(X), treatments=("u", "v"))


def logged_sum(split, log, power=1):
    """Note the call in a file. On split 1, fail or die if a file beside it says so."""
    if split.number == 1 and Path(log).with_name("die").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    with open(log, "a") as file:
        file.write(f"{split.number}\n")
    if split.number == 1 and Path(log).with_name("broken").exists():
        raise ZeroDivisionError("on purpose")
    return float((split.y_train**power).sum())


def fit_or_die(split, fuse):
    """Fit a tree. The first process to reach split 3 while the fuse exists kills itself."""
    from annealtree.study.experiments import protocol

    if split.number == 3 and Path(fuse).exists():
        Path(fuse).unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    result = protocol.run(split, "thesis", max_depth=2, n_starts=2, tuned=False)
    del result["seconds"]
    return result
