"""Settings for tests/ and benchmarks/checks/: no downloads, no windows, and repeatable examples."""

import gc
import os
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

# Set before any test module is imported, and inherited by the processes that tests start.
os.environ["ANNEALTREE_OFFLINE"] = "1"
os.environ["MPLBACKEND"] = "Agg"
os.environ["DVC_NO_ANALYTICS"] = "1"
# The tests' matrices are small, and idle threads of these pools spin on the other workers' cores.
for pool in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{pool}_NUM_THREADS", "1")

# No deadline: the first example of a test may have to compile a kernel.
settings.register_profile(
    "annealtree",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("annealtree")


def pytest_collection_finish():
    """Spare the garbage collector the libraries' and the tests' own objects, which all stay."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _close_figures():
    """Close pyplot's figures, since it warns of more than 20 and warnings are errors."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c():
    """Let the tests interrupt a search: a shell's background jobs start with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
