"""The two ways in which the engine compiles a function."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, and keeps no reference counts on the arrays
# that threads share. Leaving out the Python wrappers roughly halves the time to compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that only other kernels call. Calling it from Python is an error."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: F) -> F:
    """Compile a `kernel` that LLVM copies into its callers, where constant arguments fold."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def entry(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    numba would keep stale code after a callee in another file changed, so the cache is keyed on
    every source file beside the function's own and in the engine's top folder.
    """
    compiled = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        folders = {Path(__file__).parent, Path(function.__code__.co_filename).parent}
        sources = sorted(path for folder in folders for path in folder.glob("*.py"))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        compiled._cache._cache_file._source_stamp = digest
    return cast(F, compiled)


def prepare(function: Any, *arguments: Any) -> None:
    """Load or compile an `entry` for these arguments' types, saying so if it must compile.

    Call it before the clock starts, and from the user's thread, where Ctrl-C can reach it.
    """
    if numba.config.DISABLE_JIT:
        return
    signature = tuple(numba.typeof(argument) for argument in arguments)
    if signature not in function.overloads:
        with event.install_listener("numba:compile", _NOTICE):
            function.compile(signature)


class _Notice(event.Listener):
    """Tells the user, once a process, why the fit is slow."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given:
            self.given = True
            print(
                "annealtree: compiling the search for this machine, which takes about half a "
                "minute. Later fits load it from disk.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, ended: event.Event) -> None:
        pass


_NOTICE = _Notice()
