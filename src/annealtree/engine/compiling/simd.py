"""Short vectors for the kernels: one lane for each of 32 splits that are scored together.

LLVM's own vectoriser would have to prove that the arrays of a 32-step loop do not overlap, on every
row. These functions emit vector instructions directly, which LLVM fits to the processor at hand.
Their Python bodies say what they do, and run when the JIT is off.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 32


def load(array: np.ndarray, start: Any) -> Any:
    """Read the lanes at a flat position of a contiguous int16, float32 or float64 array."""
    return array.reshape(-1)[start : start + LANES].copy()


def store(array: np.ndarray, start: Any, value: Any) -> None:
    """Write the lanes at a flat position."""
    array.reshape(-1)[start : start + LANES] = value


def shorts(value: Any) -> Any:
    """Repeat an integer as int16."""
    return np.full(LANES, value, dtype=np.int16)


def doubles(value: Any) -> Any:
    """Repeat a float, or convert int16 lanes."""
    return np.full(LANES, value, dtype=np.float64)


def singles(value: Any) -> Any:
    """Repeat a number as float32."""
    return np.full(LANES, value, dtype=np.float32)


def half_words(array: np.ndarray, start: Any, half: Any) -> Any:
    """Read the lower (0) or upper (1) halves of some int64 words, each signed, as float32."""
    return (array[start : start + LANES] >> 32 * half).astype(np.int32).astype(np.float32)


def running(a: Any) -> Any:
    """Return the cumulative sums of float lanes."""
    return np.cumsum(a)


def last(a: Any) -> Any:
    """Repeat the last lane."""
    return np.full_like(a, a[-1])


def highest(a: Any) -> float:
    """Return the largest of some float lanes."""
    return float(a.max())


def larger(a: Any, b: Any) -> Any:
    """Return the maximum, lane by lane."""
    return np.maximum(a, b)


def smaller(a: Any, b: Any) -> Any:
    """Return the minimum, lane by lane."""
    return np.minimum(a, b)


def if_below(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where `a < b`, and `otherwise` in the rest."""
    return np.where(a < b, then, otherwise)


def log(a: Any) -> Any:
    """Return the natural logarithm of positive, normal floats."""
    return np.log(a)


def lowest_bit(word: Any) -> int:
    """Return the position of the lowest set bit of a nonzero uint64."""
    return (int(word) & -int(word)).bit_length() - 1


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


_SHORTS, _SINGLES, _DOUBLES = _Lanes(types.int16), _Lanes(types.float32), _Lanes(types.float64)
_INT32S = ir.VectorType(ir.IntType(32), LANES)


def _define(function: Any, typer: Callable[..., Any], *accepted: Any) -> Callable[..., Any]:
    type_callable(function)(lambda context: typer)
    return lower_builtin(function, *accepted)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    vector = context.get_value_type(_Lanes(signature.args[0].dtype))
    return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())


@_define(load, lambda array, start: _Lanes(array.dtype), types.Array, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=2)


@_define(store, lambda array, start, value: types.none, types.Array, types.Integer, _Lanes)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values), align=2)
    return context.get_dummy_value()


@_define(shorts, lambda value: _SHORTS, types.Number)
@_define(singles, lambda value: _SINGLES, types.Number)
@_define(doubles, lambda value: _DOUBLES, types.Any)
def _repeat(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    if signature.args[0] == _SHORTS:
        return builder.sitofp(values[0], vector)
    value = context.cast(builder, values[0], signature.args[0], signature.return_type.dtype)
    return _spread(builder, value)


def _spread(builder: Any, value: Any) -> Any:
    vector = ir.VectorType(value.type, LANES)
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INT32S(None))


@_define(half_words, lambda array, start, half: _SINGLES, types.Array, types.Integer, types.Integer)
def _half_words(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    half = context.cast(builder, values[2], signature.args[2], types.int64)
    shift = _spread(builder, builder.mul(half, half.type(32)))
    words = builder.lshr(_load(context, builder, signature, values), shift)
    return builder.sitofp(builder.trunc(words, _INT32S), context.get_value_type(_SINGLES))


@_define(running, lambda a: a, _Lanes)
def _running(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    # Sklansky's scan: the upper half of each block of lanes adds the last lane of its lower half.
    sums, zero = values[0], values[0].type(None)
    for width in (1, 2, 4, 8, 16):
        sources = [i - i % width - 1 if i & width else LANES for i in range(LANES)]
        sums = builder.fadd(sums, builder.shuffle_vector(sums, zero, _INT32S(sources)))
    return sums


@_define(last, lambda a: a, _Lanes)
def _last(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.shuffle_vector(values[0], values[0], _INT32S([LANES - 1] * LANES))


@_define(highest, lambda a: a.dtype, _Lanes)
def _highest(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    best = values[0]
    for width in (16, 8, 4, 2, 1):
        other = builder.shuffle_vector(best, best, _INT32S([i ^ width for i in range(LANES)]))
        best = _larger(context, builder, signature, [best, other])
    return builder.extract_element(best, ir.IntType(32)(0))


def _same(a: Any, b: Any) -> Any:
    return a if isinstance(a, _Lanes) and a == b else None


def _define_arithmetic(function: Any, on_shorts: str, on_floats: str) -> None:
    @_define(function, _same, _Lanes, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = on_shorts if signature.return_type == _SHORTS else on_floats
        return getattr(builder, name)(*values)


_define_arithmetic(operator.add, "add", "fadd")
_define_arithmetic(operator.sub, "sub", "fsub")
_define_arithmetic(operator.mul, "mul", "fmul")
_define_arithmetic(operator.truediv, "sdiv", "fdiv")


@_define(if_below, lambda a, b, then, otherwise: then, _Lanes, _Lanes, _Lanes, _Lanes)
def _if_below(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    compare = builder.icmp_signed if signature.args[0] == _SHORTS else builder.fcmp_ordered
    return builder.select(compare("<", values[0], values[1]), values[2], values[3])


@_define(larger, _same, _Lanes, _Lanes)
def _larger(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _if_below(context, builder, signature, [*values, *values[::-1]])


@_define(smaller, _same, _Lanes, _Lanes)
def _smaller(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _if_below(context, builder, signature, [*values, *values])


@_define(log, lambda a: a, _Lanes)
def _log(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    # The C library would be called once a lane. Write a = 2^e m with m within sqrt(2) of 1; then
    # log m = 2 atanh(s) for s = (m - 1) / (m + 1), and ten terms of the series reach 1e-16.
    kind, n_terms = (np.float64, 10) if signature.return_type == _DOUBLES else (np.float32, 4)
    root, form = np.sqrt(kind(0.5)), np.finfo(kind)
    real, whole = values[0].type, ir.VectorType(ir.IntType(form.bits), LANES)
    bits = builder.bitcast(values[0], whole)
    shifted = builder.sub(bits, whole([int(root.view(f"int{form.bits}"))] * LANES))
    exponent = builder.ashr(shifted, whole([form.nmant] * LANES))
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, whole([form.nmant] * LANES))), real)
    one = real([1.0] * LANES)
    s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
    square, series = builder.fmul(s, s), real([2 / (2 * n_terms - 1)] * LANES)
    for odd in range(2 * n_terms - 3, 0, -2):
        series = builder.fadd(builder.fmul(series, square), real([2 / odd] * LANES))
    e = builder.sitofp(builder.trunc(exponent, _INT32S), real)
    return builder.fadd(builder.fmul(s, series), builder.fmul(e, real([float(np.log(2))] * LANES)))


@_define(lowest_bit, lambda word: types.int64, types.Integer)
def _lowest_bit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.cttz(values[0], cgutils.true_bit)
