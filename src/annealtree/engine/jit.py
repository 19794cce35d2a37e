"""The ways in which the engine compiles a function."""

import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils, event
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, and keeps no reference counts on the arrays
# that threads share. Leaving out the Python wrappers roughly halves the time to compile.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
_IMPORT = re.compile(r"^from (annealtree[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
COMPILED = not vars(numba.config)["DISABLE_JIT"]

# Casts for kernels. An unsigned index saves the check for a negative one.
int64 = cast(Callable[[Any], int], np.int64)
uint32 = cast(Callable[[Any], int], np.uint32)


def kernel(function: F) -> F:
    """Compile a function that only other kernels call. Calling it from Python is an error."""
    return _inner(function)


def inline(function: F) -> F:
    """Compile a `kernel` that LLVM copies into its callers, where constant arguments fold."""
    return _inner(function, forceinline=True)


def _inner(function: F, **options: Any) -> F:
    compiled: Any = numba.njit(**options, **_INNER)(function)
    if COMPILED:
        # numba would compile the function again for each constant that it is passed.
        template = compiled.get_call_template
        compiled.get_call_template = lambda kinds, named: template(
            tuple(map(numba.types.unliteral, kinds)), named
        )
    return cast(F, compiled)


def entry(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    numba would keep stale code after a callee in another file changed, so the cache is keyed on
    the source of the function's module and of every module of ours that it imports.
    """
    return _cached(function, nogil=True)


def shared(function: F) -> F:
    """Compile a large kernel once for all of its callers, which reach it through `call`.

    numba optimises a callee again within each caller, and each caller's caller. For the sweep that
    would treble the time to compile. The function must return an integer.
    """
    return _cached(function, no_cpython_wrapper=True)


def _cached(function: F, **options: Any) -> F:
    compiled: Any = numba.njit(cache=True, **options, **_OPTIONS)(function)
    if COMPILED:
        compiled._cache._cache_file._source_stamp = source_digest(function.__module__)
    return cast(F, compiled)


def source_digest(module: str) -> str:
    """Hash the source of a loaded module, and of all of ours that it imports, however far off."""
    sources, pending = dict[str, bytes](), [module]
    while pending:
        name = pending.pop()
        if name in sys.modules and name not in sources:
            sources[name] = Path(str(sys.modules[name].__file__)).read_bytes()
            for parent, names in _IMPORT.findall(sources[name].decode()):
                pending += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call a `shared` kernel with a tuple of arguments, of the very types given to `address_of`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, convention = tuple(arguments), context.call_conv
        pointer = convention.get_function_type(numba.int64, kinds).as_pointer()
        function = builder.inttoptr(values[0], pointer)
        unpacked = cgutils.unpack_tuple(builder, values[1])
        return convention.call_function(builder, function, numba.int64, kinds, unpacked)[1]

    return numba.int64(numba.int64, arguments), generate


@intrinsic
def _move_rows(typing: Any, array: Any, start: Any, to: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        view = context.make_array(array)(context, builder, values[0])
        width = builder.extract_value(view.shape, 1)
        source, target = (builder.gep(view.data, [builder.mul(i, width)]) for i in values[1:3])
        cgutils.raw_memmove(builder, target, source, builder.mul(values[3], width), view.itemsize)

    return numba.void(array, numba.int64, numba.int64, numba.int64), generate


def _move_rows_plainly(array: np.ndarray, start: int, to: int, count: int) -> None:
    array[to : to + count] = array[start : start + count]


# A slice assignment would allocate, and a loop is ten times slower. The matrix must be contiguous.
move_rows: Any = _move_rows if COMPILED else _move_rows_plainly


def address_of(function: Any, *arguments: Any) -> int:
    """Load or compile a `shared` kernel for these arguments' types, and return its address."""
    if not COMPILED:
        return 0
    prepare(function, *arguments)
    result = function.overloads[tuple(map(function.typeof_pyval, arguments))]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def prepare(function: Any, *arguments: Any) -> None:
    """Load or compile an `entry` for these arguments' types, saying so if it must compile.

    Call it before the clock starts, and from the user's thread, where Ctrl-C can reach it.
    """
    if not COMPILED:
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
