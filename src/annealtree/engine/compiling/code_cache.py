"""Compiled kernels on disk.

This takes the place of numba's cache, which fails without a writable folder, runs whatever a
damaged file holds, and lets every process of a pool compile the same kernel at once.

A file holds one kernel, for one set of argument types and one kind of processor. It starts with a
checksum of its contents and of all that they were made from, so one test finds a file that is out
of date or damaged. Such a file counts as missing.
"""

import gc
import hashlib
import os
import pickle
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize, sigutils
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.misc.appdirs import AppDirs

_PATIENCE = 600  # seconds to wait for another process, which may have been suspended
# numba's settings that change the machine code.
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
# The packages whose kernels are compiled apart from the usual search's, each on its first use.
_PARTS = {
    "baselines": "the greedy, local and published searches",
    "exact": "the exact search",
    "nonadditive": "the search for whole-tree objectives",
    "rule_lists": "the search for rule lists",
    "steered": "the search under constraints",
}
OWN_COMPILER = numba.version_info.short == (0, 68)  # the version that `compiler` was tested with
_WAIT = "up to half a minute" if OWN_COMPILER else "up to a minute and a half"
_NOT_KEPT = (
    "the compiled search cannot be saved, so each new process will compile it again. Set the "
    "environment variable NUMBA_CACHE_DIR to a folder that you can write to."
)
_WAITING = "waiting for another process, which is compiling the search."
_said: set[str] = set()


def cache_on_disk(kernel: Any, source_digest: str) -> None:
    """Make a numba function keep its code on disk, for as long as the digest stays the same."""
    if not isinstance(getattr(kernel, "_cache", None), caching.NullCache):
        raise RuntimeError(
            f"annealtree cannot keep the cache of numba {numba.__version__} up to date. "
            "Install a version of numba that annealtree's requirements allow."
        )
    cache = kernel._cache = _Cache(kernel.py_func, source_digest)
    load_or_compile = kernel.compile

    def compile_and_release(signature: Any) -> Any:
        with global_compiler_lock, cache.while_compiling:
            return load_or_compile(signature)

    kernel.compile = compile_and_release


def file_to_write(kernel: Any, signature: tuple[Any, ...]) -> Path | None:
    """Return the file in which compiling would put a kernel; None if it is on disk or cannot be."""
    with global_compiler_lock:
        return kernel._cache.find(signature, kernel.targetctx)[1]


class _Cache(caching.NullCache):
    """numba calls `load_overload`. If that gives None, it compiles and calls `save_overload`."""

    def __init__(self, function: Any, source_digest: str) -> None:
        self.function, self.source_digest = function, source_digest
        self.while_compiling = ExitStack()
        self.target: Path | None = None  # the file for what is being compiled

    @property
    def cache_path(self) -> str:
        return str(_folders(self.function)[0])

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        contents, self.target = self.find(signature, context)
        if self.target:
            self.while_compiling.enter_context(_turn(f"{self.target}.lock"))
            contents = self._read(self.target)
        if contents:
            return CompileResult._rebuild(context, *pickle.loads(contents))
        announce(self.function.__module__, kept=self.target is not None)
        self.while_compiling.enter_context(_without_garbage_collection())
        self.while_compiling.enter_context(_logged(self._file_name(signature, context)))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self.function.__name__} holds an address, so it cannot be cached.")
        file, contents = self.target, serialize.dumps(compiled._reduce())
        if file is None or not _write(file, self._checksum(file, contents) + contents):
            _say(_NOT_KEPT)

    def find(self, signature: Any, context: Any) -> tuple[bytes | None, Path | None]:
        """Return the stored code, or else the file to write it to, or neither."""
        name = self._file_name(signature, context)
        for folder in _folders(self.function):
            # A folder that cannot be written to may still hold the code, as in a container.
            if contents := self._read(folder / name):
                return contents, None
            if _is_writable(folder):
                return None, folder / name
        return None, None

    def _read(self, file: Path) -> bytes | None:
        try:
            stored = file.read_bytes()
        except OSError:
            return None
        checksum, contents = stored[:32], stored[32:]
        return contents if checksum == self._checksum(file, contents) else None

    def _file_name(self, signature: Any, context: Any) -> str:
        """Name a file by what may differ among processes that share a folder and a source."""
        function = self.function
        variant = (
            [str(kind) for kind in sigutils.normalize_signature(signature)[0]],
            [serialize.dumps(cell.cell_contents) for cell in function.__closure__ or ()],
            context.codegen().magic_tuple(),
            sys.implementation.cache_tag,
            [str(getattr(numba.config, setting)) for setting in _SETTINGS],
        )
        module = function.__module__.rpartition(".")[2]
        name = function.__qualname__.replace("<locals>.", "")
        return f"{module}.{name}-{hashlib.sha256(repr(variant).encode()).hexdigest()[:16]}.nbc"

    def _checksum(self, file: Path, contents: bytes) -> bytes:
        versions = numba.__version__, llvmlite.__version__, np.__version__
        origin = self.function.__module__, file.name, self.source_digest, versions
        return hashlib.sha256(repr(origin).encode() + contents).digest()


def _folders(function: Any) -> list[Path]:
    """Return the folders that may keep a function's code, best first. numba uses the same."""
    source = Path(function.__code__.co_filename).absolute().parent
    own = f"{source.name}_{hashlib.sha256(os.fsencode(source)).hexdigest()[:16]}"
    usual = [source / "__pycache__", Path(AppDirs("numba", appauthor=False).user_cache_dir, own)]
    chosen = vars(numba.config)["CACHE_DIR"]
    return [Path(chosen, own), *usual] if chosen else usual


def _is_writable(folder: Path) -> bool:
    # Not by `tempfile`, which on Windows takes a refusal for a name in use, and tries on and on.
    probe = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError:
        return False
    return True


def _write(file: Path, contents: bytes) -> bool:
    """Replace a file in one step, and say whether that worked. The disk may be full."""
    draft = file.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(contents)
        draft.replace(file)
    except OSError:
        return False
    finally:
        with suppress(OSError):
            draft.unlink()
    return True


def new_lock(file: str) -> Any:
    """Return a lock that the system frees if its process dies.

    Acquiring it raises TimeoutError while it is held, and another OSError where the file system
    has no such locks. A marker file would do there, but a killed process would leave it behind.
    """
    from filelock import FileLock  # slow to import, and most processes only load

    return FileLock(file, fallback_to_soft=False)


@contextmanager
def _turn(file: str) -> Iterator[None]:
    """Wait until no other process compiles this kernel."""
    lock = new_lock(file)
    with suppress(OSError):  # the lock only saves work, so go on without it
        try:
            lock.acquire(timeout=1)
        except TimeoutError:
            _say(_WAITING)
            lock.acquire(timeout=_PATIENCE)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector, which would walk the compiler's millions of objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _logged(name: str) -> Iterator[None]:
    """Add a line for a compilation to the file that ANNEALTREE_COMPILE_LOG names, if any."""
    start = time.perf_counter()
    yield
    if file := os.environ.get("ANNEALTREE_COMPILE_LOG"):
        with open(file, "a", encoding="utf-8") as log:
            log.write(f"{name} {time.perf_counter() - start:.1f} s in process {os.getpid()}\n")


def announce(module: str, kept: bool) -> None:
    """Tell the user that compiling has begun, once for each part that brings a wait of its own."""
    part = _PARTS.get(module.rpartition(".")[0].rpartition(".")[2], "the search")
    message = f"compiling {part} for this machine, which takes {_WAIT}."
    _say(f"{message} Later fits load it from disk." if kept else message)


def _say(message: str) -> None:
    """Tell the user, once a process, why the fit is slow."""
    if message not in _said and sys.stderr is not None:
        _said.add(message)
        print(f"annealtree: {message}", file=sys.stderr, flush=True)
