"""Run a function in a process of its own, so that a crash or a runaway spoils one measurement."""

import multiprocessing
import os
import resource
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple
from unittest.mock import patch

_THREAD_VARIABLES = [
    f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
]


class Outcome(NamedTuple):
    """How a call ended.

    Attributes
    ----------
    status : {"ok", "timeout", "memory", "error", "killed"}
    value : object
        What the function returned; the traceback after an error; the signal's number if killed.
    cpu_seconds, wall_seconds : float
        Of the call alone. Unless it returned or raised, only the wall time is known, and it
        includes starting the process.
    peak_megabytes : float
        The most resident memory of the whole process.
    """

    status: str
    value: Any
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


def _call(pipe: Connection, function: Callable[..., Any], arguments: tuple, megabytes: int) -> None:
    if sys.platform == "linux":  # macOS refuses the limit
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cpu, wall = time.process_time(), time.perf_counter()
    try:
        status, value = "ok", function(*arguments)
    except MemoryError:
        status, value = "memory", None
    except Exception:
        status, value = "error", traceback.format_exc()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    pipe.send(
        Outcome(status, value, cpu, wall, peak / 2 ** (10 if sys.platform == "linux" else 20))
    )


def isolate(
    function: Callable[..., Any],
    *arguments: Any,
    timeout: float = 600,
    megabytes: int = 6000,
    n_threads: int = 1,
) -> Outcome:
    """Call `function(*arguments)` in a fresh interpreter.

    The function must be defined at the top of a module, and its arguments and result must pickle.
    `timeout` is in wall seconds and includes the new process's imports. To leave imports and
    warming up out of a measurement, time it inside the function.
    """
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_call, args=(sender, function, arguments, megabytes))
    began = time.perf_counter()
    # The libraries read these as they load, which is before the child runs any code of ours.
    with patch.dict(os.environ, dict.fromkeys(_THREAD_VARIABLES, str(n_threads))):
        process.start()
    sender.close()
    try:
        if receiver.poll(timeout):
            return receiver.recv()
        status, value = "timeout", None
    except EOFError:
        process.join()
        status, value = "killed", abs(process.exitcode or 0)
    finally:
        process.kill()
        process.join()
        receiver.close()
    return Outcome(status, value, float("nan"), time.perf_counter() - began, float("nan"))
