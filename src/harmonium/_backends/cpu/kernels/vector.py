"""Explicit SIMD for Numba: a vector type with arithmetic, which LLVM lowers for the host CPU.

Vectors hold float32, uint32 or truth values. A number beside a vector is spread over its lanes.
Loads and stores take a flat offset into a C-contiguous array, and check nothing.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16

intrinsic: Callable[..., Any] = extending.intrinsic
Vector = Any  # in annotations; vectors exist only inside compiled code
_ELEMENTS = {
    types.float32: ir.FloatType(),
    types.uint32: ir.IntType(32),
    types.boolean: ir.IntType(1),
}


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.llvm = ir.VectorType(_ELEMENTS[dtype], lanes)
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)  # type: ignore[no-untyped-call]


_FLOATS, _WORDS = VectorType(types.float32), VectorType(types.uint32)


def _spread(context: Any, builder: Any, value: Any, kind: Any, target: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    value = context.cast(builder, value, kind, target.dtype)
    first = builder.insert_element(ir.Constant(target.llvm, None), value, ir.IntType(32)(0))
    lanes = ir.Constant(ir.VectorType(ir.IntType(32), target.lanes), None)
    return builder.shuffle_vector(first, first, lanes)


def call(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _vector_among(kinds: Sequence[Any]) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _define(function: Callable[..., Any], on_floats: str, on_words: str = "") -> None:
    """Give vectors a binary operator, from the names of the LLVM instructions."""
    compares = on_floats in {"<", ">"}

    def typer(left: Any, right: Any) -> Any:
        kind = _vector_among((left, right))
        return VectorType(types.boolean, kind.lanes) if kind and compares else kind

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _vector_among(signature.args)
        a, b = (_spread(context, builder, values[i], signature.args[i], kind) for i in (0, 1))
        if compares:
            return builder.fcmp_ordered(on_floats, a, b)
        if kind.dtype == types.float32:
            return getattr(builder, on_floats)(a, b, flags=["contract"])
        return getattr(builder, on_words)(a, b)

    type_callable(function)(lambda _context: typer)
    for pair in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *pair)(emit)


_define(operator.add, "fadd", "add")
_define(operator.iadd, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul")
_define(operator.imul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.lt, "<")
_define(operator.gt, ">")
_define(operator.xor, "", "xor")
_define(operator.or_, "", "or_")
_define(operator.and_, "", "and_")
_define(operator.lshift, "", "shl")
_define(operator.rshift, "", "lshr")


def _pointer(context: Any, builder: Any, signature: Any, values: Any, kind: VectorType) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), kind.llvm.as_pointer())


def _loader(array: Any, kind: VectorType, *rest: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values, kind), align=4)

    return kind(array, types.intp, *rest), emit


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    return _loader(array, VectorType(array.dtype))


@intrinsic
def load_like(_: Any, array: Any, offset: Any, like: Any) -> Any:
    """Load as many lanes as ``like`` has."""
    return _loader(array, like, like)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values, vector), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, offset: Any, level: Any) -> Any:
    """Start to fetch a line into the cache of this ``level``. It may lie beyond the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        hints = map(ir.IntType(32), (0, 4 - level.literal_value, 1))  # to read, nearness, data
        pointer = _pointer(context, builder, signature, values, _FLOATS)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, *hints])

    return types.void(array, types.intp, level), emit


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return _FLOATS(left, right), emit


def _first_lanes(context: Any, builder: Any, count: Any) -> Any:
    limit = _spread(context, builder, count, types.intp, _WORDS)
    return builder.icmp_unsigned("<", ir.Constant(_WORDS.llvm, list(range(LANES))), limit)


@intrinsic
def load_first(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Load at most ``count`` lanes, for the end of a row. The others are zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature, values, _FLOATS)
        mask = _first_lanes(context, builder, values[2])
        arguments = pointer, ir.IntType(32)(4), mask, ir.Constant(_FLOATS.llvm, None)
        return call(builder, "llvm.masked.load.v16f32.p0", _FLOATS.llvm, arguments)

    return _FLOATS(array, types.intp, types.intp), emit


@intrinsic
def store_first(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Store at most ``count`` lanes, for the end of a row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, signature, values, _FLOATS)
        whole = builder.icmp_signed(">=", values[2], values[2].type(LANES))
        # Masks are slow before AVX-512.
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(values[3], pointer, align=4)
            with masked:
                mask = _first_lanes(context, builder, values[2])
                arguments = values[3], pointer, ir.IntType(32)(4), mask
                call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), arguments)

    return types.void(array, types.intp, types.intp, _FLOATS), emit


@intrinsic
def transposed(_: Any, square: Any) -> Any:
    """Return the columns of a square of ``LANES`` rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = [(values[0], ir.IntType(64)(row * LANES)) for row in range(LANES)]
        rows = [
            builder.load(_pointer(context, builder, signature, s, _FLOATS), align=4) for s in starts
        ]
        half = LANES // 2
        zips = [[top + i // 2 + i % 2 * LANES for i in range(LANES)] for top in (0, half)]
        for _round in range(4):  # interleaving the two halves four times transposes 16 rows
            rows = [
                builder.shuffle_vector(rows[row], rows[row + half], ir.Constant(_WORDS.llvm, lanes))
                for row in range(half)
                for lanes in zips
            ]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(_FLOATS, LANES)(square), emit


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def zeros(_: Any, lanes: Any) -> Any:
    kind = VectorType(types.float32, lanes.literal_value)
    return kind(lanes), lambda *_: ir.Constant(kind.llvm, None)


@intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (_spread(context, builder, values[i], signature.args[i], _FLOATS) for i in (1, 2))
        return builder.select(values[0], a, b)

    return _FLOATS(condition, yes, no), emit


def _unary(source: Any, result: Any, emit: Callable[[Any, Any], Any]) -> Any:
    def typer(_: Any, value: Any) -> Any:
        return result(source), lambda _context, builder, _types, values: emit(builder, values[0])

    return intrinsic(typer)


def _cast(instruction: str, dtype: Any) -> Any:
    def typer(_: Any, value: Any) -> Any:
        kind = VectorType(dtype, value.lanes)
        return kind(value), lambda _c, builder, _t, x: getattr(builder, instruction)(
            x[0], kind.llvm
        )

    return intrinsic(typer)


def _total(builder: Any, x: Any) -> Any:
    """Add the lanes pairwise, in an order that is the same on every CPU."""
    for step in 8, 4, 2, 1:
        partners = ir.Constant(_WORDS.llvm, [lane ^ step for lane in range(LANES)])
        x = builder.fadd(x, builder.shuffle_vector(x, x, partners))
    return builder.extract_element(x, ir.IntType(32)(0))


total = _unary(_FLOATS, types.float32, _total)
absolute = _unary(_FLOATS, _FLOATS, lambda b, x: call(b, "llvm.fabs.v16f32", x.type, [x]))
sqrt = _unary(_FLOATS, _FLOATS, lambda b, x: call(b, "llvm.sqrt.v16f32", x.type, [x]))
to_float = _cast("sitofp", types.float32)
float_bits = _cast("bitcast", types.uint32)
from_bits = _cast("bitcast", types.float32)
lane_bits = _unary(
    VectorType(types.boolean),
    types.int64,
    lambda b, x: b.zext(b.bitcast(x, ir.IntType(LANES)), ir.IntType(64)),
)
lanes_of = _unary(
    types.int64,
    VectorType(types.boolean),
    lambda b, x: b.bitcast(b.trunc(x, ir.IntType(LANES)), VectorType(types.boolean).llvm),
)
lowest_bit = _unary(types.int64, types.int64, lambda b, x: b.cttz(x, ir.IntType(1)(0)))
count_bits = _unary(types.int64, types.int64, lambda b, x: b.ctpop(x))
