"""How the engine compiles its functions, and caches them on disk.

This is the one module, with `search.exact.simd`, that relies on numba's internals. With
NUMBA_DISABLE_JIT=1 every kernel runs as plain Python, where a debugger can step through it.
"""

import ast
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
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
COMPILED = not vars(numba.config)["DISABLE_JIT"]
# Each module's source as it was imported. The file may be edited while the process runs.
_sources: dict[str, bytes] = {}
_addresses: dict[object, int] = {}
_uncompiled: list[Callable[..., int]] = []  # with the JIT off, an address is an index into this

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
        _read_source(function.__module__)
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
        index = compiled._cache._cache_file
        if not hasattr(index, "_source_stamp"):
            raise RuntimeError(
                f"annealtree cannot keep the cache of numba {numba.__version__} up to date. "
                "Install a version of numba that annealtree's requirements allow."
            )
        _read_source(function.__module__)
        # numba's own key leaves out NUMBA_BOUNDSCHECK, so it would load code without the checks.
        index._source_stamp = source_digest(function.__module__), vars(numba.config)["BOUNDSCHECK"]
    return cast(F, compiled)


def _read_source(module: str) -> None:
    file = getattr(sys.modules[module], "__file__", None)
    _sources[module] = Path(file).read_bytes() if file else b""


@cache
def _imported_names(source: bytes, package: str | None) -> list[str]:
    """Return the full name of all that a source imports at its top level, be it a module or not."""
    names = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            parent = resolve_name("." * statement.level + (statement.module or ""), package)
            names += [parent, *(f"{parent}.{alias.name}" for alias in statement.names)]
    return names


def source_modules(module: str) -> dict[str, bytes]:
    """Return the source of a module, and of those in its package that it imports at any remove."""
    root = module.partition(".")[0]
    found, pending = dict[str, bytes](), [module]
    while pending:
        name = pending.pop()
        if name.partition(".")[0] == root and name in sys.modules and name not in found:
            if name not in _sources:
                _read_source(name)
            found[name] = _sources[name]
            pending += _imported_names(found[name], sys.modules[name].__package__)
    return found


def source_digest(module: str) -> str:
    """Hash all the source that the kernels of a module can depend on."""
    sources = source_modules(module)
    return hashlib.sha256(b"\0".join(sources[name] for name in sorted(sources))).hexdigest()


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, convention = tuple(arguments), context.call_conv
        pointer = convention.get_function_type(numba.int64, kinds).as_pointer()
        function = builder.inttoptr(values[0], pointer)
        unpacked = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, function, numba.int64, kinds, unpacked)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return numba.int64(numba.int64, arguments), generate


def _call_plainly(address: int, arguments: tuple[Any, ...]) -> int:
    return _uncompiled[address](*arguments)


# Call a `shared` kernel with a tuple of arguments, of exactly the types given to `address_of`.
call: Any = _call if COMPILED else _call_plainly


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


def address_of(function: Any, problem: Any, *others: Any) -> int:
    """Load or compile a `shared` kernel for these arguments' types, and return its address.

    Only the first argument's type may vary between calls: typing the others takes a millisecond.
    """
    key = function, numba.typeof(problem)
    if key in _addresses:
        return _addresses[key]
    if COMPILED:
        prepare(function, problem, *others)
        result = function.overloads[tuple(map(function.typeof_pyval, (problem, *others)))]
        _addresses[key] = int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
    else:
        _uncompiled.append(function)
        _addresses[key] = _uncompiled.index(function)
    return _addresses[key]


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
