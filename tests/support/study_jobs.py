"""Jobs for the tests of the job runner, and ways to run the notebooks' code in this process."""

import json
import os
import signal
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from annealtree.study.data.splits import Split
from annealtree.study.experiments.runs import Study
from annealtree.study.paths import NOTEBOOKS
from annealtree.study.pipeline.notebooks import definitions
from annealtree.study.profile import read_params


@cache
def methods():
    """Return what the annealing notebook defines, at a small effort."""
    params = read_params()
    params["quick"]["runs"] |= {"starts": 3, "anneal_effort": 0.005}
    return definitions("03_annealing_runs", study=Study("quick", params))


def run_cells(name, profile, **sections):
    """Run a whole notebook under these sections of params.yaml, without showing its pictures."""
    import matplotlib.pyplot as plt

    from annealtree.study.presentation.exhibits import Exhibits

    study = Study(profile, read_params() | {"compute": {"n_jobs": 1}} | sections)
    cells = json.loads((NOTEBOOKS / f"{name}.ipynb").read_bytes())["cells"]
    _, *code = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    scope = {"__name__": "__main__", "profile": profile.name, "study": study}
    with patch.object(Exhibits, "show"), patch.object(plt, "show", plt.close):
        exec("\n".join(code).replace("Study(profile)", "study"), scope)


def make_split(number=0, task="regression", n_rows=120):
    rng = np.random.default_rng(number)
    X = rng.normal(size=(2 * n_rows, 3)).round(1)
    signal_ = np.where(X[:, 0] > 0, 1.0, -1.0)
    y = signal_ + rng.normal(size=len(X))
    if task == "classification":
        y = (y > 0).astype(int)
    elif task == "policy":
        y = pd.DataFrame({"u": y, "v": 0.0})
    elif task == "survival":
        time = rng.exponential(np.exp(signal_))
        y = np.array(
            list(zip(rng.random(len(X)) < 0.8, time, strict=True)),
            dtype=[("event", bool), ("time", float)],
        )
    X = pd.DataFrame(X, columns=list("abc"))
    rows = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    return Split(task, "toy", number, *rows, 0.3, 15, len(X), treatments=("u", "v"))


def logged_sum(split, log, power=1):
    """Note the call in a file. On split 1, fail or die if a file beside it says so."""
    if split.number == 1 and Path(log).with_name("die").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    with open(log, "a") as file:
        file.write(f"{split.number}\n")
    if split.number == 1 and Path(log).with_name("broken").exists():
        raise ZeroDivisionError("on purpose")
    return float((split.y_train**power).sum())


def fit_or_die(split, fuse, step, method):
    """Fit a tree. The first process to reach split 3 while the fuse exists kills itself."""
    if split.number == 3 and Path(fuse).exists():
        Path(fuse).unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    result = step(split, method, 2, complexity=0.0)
    del result["seconds"]
    return result
