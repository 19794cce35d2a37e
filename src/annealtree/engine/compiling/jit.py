"""The decorators that make a function a kernel, and the ways to call one.

`compiler` makes the machine code and `code_cache` keeps it on disk. These three modules and `simd`
are the only ones that rely on numba's internals. With NUMBA_DISABLE_JIT=1 every kernel runs
as plain Python, where a debugger can step through it.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import intrinsic

from annealtree.engine.compiling.code_cache import OWN_COMPILER, cache_on_disk
from annealtree.engine.compiling.second_process import compile_elsewhere
from annealtree.engine.compiling.sources import read_source, source_digest

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, and keeps no reference counts on the arrays
# that threads share. Leaving out the Python wrappers roughly halves the time to compile.
_OUTER: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_OUTER, "no_cpython_wrapper": True}
COMPILED = not vars(numba.config)["DISABLE_JIT"]
# Any other version compiles the same kernels in numba's own, slower way.
if COMPILED and OWN_COMPILER:
    from annealtree.engine.compiling.compiler import InnerCompiler, OuterCompiler

    _OUTER["pipeline_class"], _INNER["pipeline_class"] = OuterCompiler, InnerCompiler
_addresses: dict[object, int] = {}
_prepared: set[object] = set()
_uncompiled: list[Callable[..., int]] = []  # with the JIT off, an address is an index into this
_side_by_side: ContextVar["_Block | None"] = ContextVar("side_by_side", default=None)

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
        read_source(function.__module__)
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

    A `kernel` is compiled again as a part of each `entry` that reaches it. The function must return
    an integer.
    """
    return _cached(function, no_cpython_wrapper=True)


def _cached(function: F, **options: Any) -> F:
    compiled: Any = numba.njit(**options, **_OUTER)(function)
    if COMPILED:
        read_source(function.__module__)
        cache_on_disk(compiled, source_digest(function.__module__))
    return cast(F, compiled)


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, convention = tuple(arguments), context.call_conv
        pointer = convention.get_function_type(numba.int64, kinds).as_pointer()
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, values[0])):
            convention.return_user_exc(builder, RuntimeError, ("This kernel is not compiled yet.",))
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


class _Block(NamedTuple):
    processes: ExitStack
    put_off: list[tuple[Any, tuple[Any, ...]]]  # kernels and their signatures


@contextmanager
def side_by_side() -> Iterator[None]:
    """Compile `shared` kernels in other processes, while this block compiles their callers.

    Within the block `address_of` may return 0, which `call` refuses. So the block may `prepare`
    their callers but not run them, and must keep no address.
    """
    block = _Block(ExitStack(), [])
    token = _side_by_side.set(block)
    try:
        with block.processes:
            yield
    finally:
        _side_by_side.reset(token)
    for function, signature in block.put_off:
        function.compile(signature)


def address_of(function: Any, problem: Any, *others: Any) -> int:
    """Load or compile a `shared` kernel for these arguments' types, and return its address.

    Only the first argument's type may vary between calls: the others are typed only once.
    """
    key = function, compute_fingerprint(problem)  # `numba.typeof` would take a millisecond
    if key in _addresses:
        return _addresses[key]
    if COMPILED:
        signature, block = tuple(map(numba.typeof, (problem, *others))), _side_by_side.get()
        if block is not None and compile_elsewhere(function, signature, block.processes):
            block.put_off.append((function, signature))
            return 0
        function.compile(signature)
        result = function.overloads[signature]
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
    key = function, compute_fingerprint(arguments)
    if key not in _prepared:
        function.compile(tuple(map(numba.typeof, arguments)))
        _prepared.add(key)
