"""The two ways in which the engine compiles a function."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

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
