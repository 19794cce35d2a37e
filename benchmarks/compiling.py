"""How long each kind of fit waits for the compiler, the first time that it is used.

Each fit runs in a new process, and finds on disk only what the fits before it left. Its wait is its
time less that of a second process, which finds everything.
"""

import os
import subprocess
import sys
import tempfile

import pandas as pd

from benchmarks.common import collect, timed

_FIT = """
import numpy as np, pandas as pd, annealtree
X = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4))).add_prefix("x")
annealtree.OptimalTreeClassifier(3, random_state=0, {}).fit(X, X.x0 + X.x1 > 0)
"""
_KINDS = {
    "default": "",
    "constraints": "monotonic_cst=[1, 0, 0, 0], max_variables=3, fixed_splits={'': 'x0'}",
    "pairs": "max_split_features=2",
    "slopes": "slopes=True",
}


def compiling(seeds: int) -> pd.DataFrame:
    """Return each kind's wait, and how many kernels it compiled."""
    with tempfile.TemporaryDirectory() as folder:
        log = os.path.join(folder, "log")
        env = os.environ | {"NUMBA_CACHE_DIR": folder, "ANNEALTREE_COMPILE_LOG": log}

        def measure(kind: str) -> list[dict]:
            command = [sys.executable, "-c", _FIT.format(_KINDS[kind])]
            with open(log, "w+", encoding="utf-8") as lines:
                first, later = (timed(subprocess.check_call, command, env=env)[1] for _ in range(2))
                return [{"wait": first - later, "later": later, "kernels": len(lines.readlines())}]

        return collect("compiling", [{"kind": kind} for kind in _KINDS], measure)
