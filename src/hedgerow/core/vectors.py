"""Short vectors for kernels, where LLVM will not vectorise a loop by itself.

These use LLVM's portable vector types, which it lowers to AVX, NEON or scalar code. Offsets count elements
from the start of a C-contiguous array of any dimension, and are never checked.
"""

import math
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # Untyped, since callers leave out the first parameter.
LANES = 8
BYTES = 64


class Vector(types.Type):
    """The Numba type of `LANES` floats held in registers."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, target: Any) -> Any:
    """Point at element `arguments[1]` of the array `arguments[0]`, as the LLVM type `target`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


def _is_contiguous(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Return the vector that starts at `offset`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, vector), align=1)

    return (Vector(array.dtype)(array, offset), build) if _is_contiguous(array) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` from `offset` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    fits = _is_contiguous(array) and vector == Vector(array.dtype)
    return (types.void(array, offset, vector), build) if fits else None


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at `offset`, which may lie outside the array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # To read, keep close, as data.

    return types.void(array, offset), build


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def splat(typing: Any, value: Any, like: Any) -> Any:
    """Return `value` in every lane, in the precision of `like`, an array or a vector."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lane = context.cast(builder, arguments[0], value, like.dtype)
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        return _shuffle(builder, builder.insert_element(empty, lane, ir.IntType(32)(0)), [0] * LANES)

    return Vector(like.dtype)(value, like), build


@intrinsic
def widen(typing: Any, vector: Any) -> Any:
    """Return `vector` in float64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = context.get_value_type(signature.return_type)
        return arguments[0] if vector.dtype == types.float64 else builder.fpext(arguments[0], wide)

    return Vector(types.float64)(vector), build


@intrinsic
def multiply(typing: Any, a: Any, b: Any) -> Any:
    """Return a·b, lane by lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments)

    return a(a, a), build


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c, lane by lane, fused where the processor can."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return a(a, a, a), build


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes, added in halves."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        partial, half = arguments[0], LANES // 2
        while half:
            low, high = (_shuffle(builder, partial, range(start, start + half)) for start in (0, half))
            partial, half = builder.fadd(low, high), half // 2
        return builder.extract_element(partial, ir.IntType(32)(0))

    return vector.dtype(vector), build


@intrinsic
def subtract(typing: Any, a: Any, b: Any) -> Any:
    """Return a − b, lane by lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fsub(*arguments)

    return a(a, a), build


@intrinsic
def add_magnitude(typing: Any, a: Any, b: Any) -> Any:
    """Return |a| + b, lane by lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(arguments[0].type, [arguments[0].type])
        fabs = cgutils.get_or_insert_function(builder.module, shape, f"llvm.fabs.v{LANES}f{a.dtype.bitwidth}")
        return builder.fadd(builder.call(fabs, arguments[:1]), arguments[1])

    return a(a, a), build


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """Return the position of the lowest set bit of a uint64, or 64 if there is none."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), build


@intrinsic
def run_below(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Return how many of the 16 floats from `offset` on are under `value`, up to the first that is not."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(array.dtype), 16)
        held = builder.load(_address(context, builder, signature, arguments, vector), align=1)
        first = builder.insert_element(ir.Constant(vector, ir.Undefined), arguments[2], ir.IntType(32)(0))
        below = builder.fcmp_ordered("<", held, _shuffle(builder, first, [0] * 16))
        bits = builder.zext(builder.bitcast(below, ir.IntType(16)), ir.IntType(64))
        return builder.cttz(builder.not_(bits), ir.IntType(1)(1))

    return (types.int64(array, offset, array.dtype), build) if _is_contiguous(array) else None


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    """Return a + b, lane by lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments)

    return a(a, a), build


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """Return the larger of a and b, lane by lane, or b where one is NaN."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _larger(builder, *arguments)

    return a(a, a), build


@intrinsic
def lane_max(typing: Any, vector: Any) -> Any:
    """Return the largest lane of a vector without NaN."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        partial, half = arguments[0], LANES // 2
        while half:
            low, high = (_shuffle(builder, partial, range(start, start + half)) for start in (0, half))
            partial, half = _larger(builder, low, high), half // 2
        return builder.extract_element(partial, ir.IntType(32)(0))

    return vector.dtype(vector), build


@intrinsic
def power_of_two(typing: Any, vector: Any) -> Any:
    """Return 2^x for float64 lanes x ≤ 1000. Under −900 it is 0, so that no product is subnormal."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, words = arguments[0], ir.VectorType(ir.IntType(64), LANES)

        def every(value: float) -> Any:
            return ir.Constant(x.type, [value] * LANES)

        def fused(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        magic = every(1.5 * 2**52 + 1023)
        rounded = builder.fadd(x, magic)  # Its last bits are the exponent field of 2^round(x).
        whole = builder.shl(builder.bitcast(rounded, words), ir.Constant(words, [52] * LANES))
        power = builder.fsub(x, builder.fsub(rounded, magic))
        terms = [every(math.log(2) ** k / math.factorial(k)) for k in range(14)]
        while len(terms) > 1:  # The fraction's series, summed in pairs to keep the chain short (Estrin).
            pairs = [fused(terms[k + 1], power, terms[k]) for k in range(0, len(terms) - 1, 2)]
            terms, power = pairs + terms[2 * len(pairs) :], builder.fmul(power, power)
        result = builder.fmul(terms[0], builder.bitcast(whole, x.type))
        return builder.select(builder.fcmp_ordered(">", x, every(-900.0)), result, every(0.0))

    return (vector(vector), build) if vector == Vector(types.float64) else None


@intrinsic
def move_bytes(
    typing: Any,
    places: Any,
    offset: Any,
    keys: Any,
    source: Any,
    low: Any,
    span: Any,
    inside: Any,
    outside: Any,
) -> Any:
    """In `BYTES` places, turn `source` into `inside` if the key is in [low, low + span], else `outside`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), BYTES)

        def spread(value: Any) -> Any:
            byte = builder.trunc(value, vector.element)
            first = builder.insert_element(ir.Constant(vector, ir.Undefined), byte, ir.IntType(32)(0))
            return _shuffle(builder, first, [0] * BYTES)

        source, low, span, inside, outside = map(spread, arguments[3:])
        address = _address(context, builder, signature, arguments, vector)
        at_keys = _address(context, builder, types.void(keys, types.int64), arguments[2:0:-1], vector)
        held, shifted = builder.load(address, align=1), builder.sub(builder.load(at_keys, align=1), low)
        target = builder.select(builder.icmp_unsigned("<=", shifted, span), inside, outside)
        builder.store(
            builder.select(builder.icmp_unsigned("==", held, source), target, held), address, align=1
        )

    fits = _is_contiguous(places) and _is_contiguous(keys)
    return (types.void(places, types.int64, keys, *[types.int64] * 5), build) if fits else None
