"""Compiling a kernel in a second process, since numba compiles on one core only.

The second process only fills the cache on disk. If it fails, the first finds nothing there and
compiles the kernel itself.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from annealtree.engine.compiling.code_cache import announce, file_to_write, new_lock

_PROGRAM = """
import importlib, os, pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
module, name, signature = pickle.load(sys.stdin.buffer)
getattr(importlib.import_module(module), name).compile(signature)
os._exit(0)  # freeing the compiler's objects would take a second
"""


def compile_elsewhere(kernel: Any, signature: tuple[Any, ...], until: ExitStack) -> bool:
    """Have another process compile a kernel that is not on disk, and say whether one is doing so.

    When `until` closes, it waits for the process, or stops it after an error or Ctrl-C.
    """
    file = file_to_write(kernel, signature)
    if file is None or not _can_start_python():
        return False
    job = pickle.dumps(sys.path) + pickle.dumps((kernel.__module__, kernel.__name__, signature))
    try:
        until.enter_context(new_lock(f"{file}.start.lock").acquire(timeout=0))
        until.enter_context(_running(job))
    except TimeoutError:  # in a pool of workers, only the first starts a process
        return True
    except OSError:
        return False
    announce(kernel.__module__, kept=True)
    return True


def _can_start_python() -> bool:
    from joblib import cpu_count  # it knows a container's limit

    # Where Python is embedded or frozen, `sys.executable` would start the whole application again.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    return is_python and not getattr(sys, "frozen", False) and cpu_count() > 1


@contextmanager
def _running(job: bytes) -> Iterator[None]:
    quiet, command = subprocess.DEVNULL, [sys.executable, "-P", "-c", _PROGRAM]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as process:
        try:
            assert process.stdin is not None
            with process.stdin:
                process.stdin.write(job)
            yield
            process.wait()
        finally:
            process.kill()
            process.wait()
