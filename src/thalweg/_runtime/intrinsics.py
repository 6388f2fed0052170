"""Processor instructions that Numba has no words for: SIMD vectors, prefetching and bit scans.

Only this file emits LLVM code, and only compiled loops can call it. It is for work that LLVM does not
vectorise by itself: running sums of many numbers, `exp`, very short loops, and records at scattered places.

A `Vector` is a value with a fixed number of lanes, which LLVM splits over the registers of any processor. It
has `len`, `+`, `-`, `*` and comparisons, and a number on the right of these stands in every lane. Arrays must
be contiguous. They are indexed as if flat, and no bound is checked.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thalweg._runtime import jit  # noqa: F401 (it imports Numba, safe from Ctrl-C)

# isort: split
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_TAYLOR_DEGREE = {32: 6, 64: 12}  # of 2^f for |f| ≤ ½, to within two units in the last place
_ARITHMETIC = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_COMPARISONS = {operator.eq: "==", operator.lt: "<", operator.gt: ">", operator.ge: ">="}


class Vector(types.Type):
    """Numba's type of `n_lanes` floats, unsigned integers or booleans."""

    def __init__(self, dtype: Any, n_lanes: int) -> None:
        self.dtype, self.n_lanes = dtype, n_lanes
        super().__init__(f"Vector({dtype}, {n_lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.n_lanes))


# Helpers that take and return LLVM's values.


def _emit(formula: Callable[..., Any]) -> Callable[..., Any]:
    """The code generator of an intrinsic that is `formula(builder, *arguments)`."""
    return lambda context, builder, signature, arguments: formula(builder, *arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """A pointer to `array[start]`, where those are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    declaration = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, declaration, name), arguments)


def _shuffle(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    choice = ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, choice)


def _broadcast(builder: Any, number: Any, n_lanes: int) -> Any:
    empty = ir.VectorType(number.type, n_lanes)(None)
    return _shuffle(builder, builder.insert_element(empty, number, cgutils.int32_t(0)), [0] * n_lanes)


# Operators


def _define_operator(operation: Callable[[Any, Any], Any]) -> None:
    def result_type(left: Any, right: Any) -> Vector | None:
        if not (isinstance(left, Vector) and (right == left or isinstance(right, types.Number))):
            return None
        return left if operation in _ARITHMETIC else Vector(types.boolean, left.n_lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector, other), (left, right) = signature.args, arguments
        if other != vector:
            right = _broadcast(builder, context.cast(builder, right, other, vector.dtype), vector.n_lanes)
        floats = isinstance(vector.dtype, types.Float)
        if operation in _ARITHMETIC:
            return getattr(builder, ("f" if floats else "") + _ARITHMETIC[operation])(left, right)
        compare = builder.fcmp_ordered if floats else builder.icmp_unsigned
        return compare(_COMPARISONS[operation], left, right)

    type_callable(operation)(lambda context: result_type)
    lower_builtin(operation, Vector, Vector)(generate)
    lower_builtin(operation, Vector, types.Number)(generate)


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _define_operator(_operation)


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda vector: types.intp if isinstance(vector, Vector) else None


@lower_builtin(len, Vector)
def _generate_len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.get_constant(types.intp, signature.args[0].n_lanes)


# Making vectors


@intrinsic(prefer_literal=True)
def zeros(typing_context: Any, array: Any, n_bytes: Any) -> Any:
    """As many zeros of the array's type as fill `n_bytes`, which is a constant."""
    if not isinstance(n_bytes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, 8 * n_bytes.literal_value // array.dtype.bitwidth)
    return vector(array, n_bytes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def from_tuple(typing_context: Any, numbers: Any) -> Any:
    """The vector with these numbers, all of one type, in its lanes."""

    def formula(builder: Any, numbers: Any) -> Any:
        lanes = cgutils.unpack_tuple(builder, numbers)
        vector = ir.VectorType(lanes[0].type, len(lanes))(None)
        for index, number in enumerate(lanes):
            vector = builder.insert_element(vector, number, cgutils.int32_t(index))
        return vector

    return Vector(numbers.dtype, numbers.count)(numbers), _emit(formula)


@intrinsic
def load(typing_context: Any, array: Any, start: Any, like: Any) -> Any:
    """The array's numbers from `start` on, as many as the vector `like` has lanes."""
    vector = Vector(array.dtype, like.n_lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, context.get_value_type(vector))
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return vector(array, types.intp, like), generate


@intrinsic
def widen(typing_context: Any, vector: Any, array: Any) -> Any:
    """The vector in the type of the array's numbers. That is its own type, or a wider unsigned integer."""
    wide = Vector(array.dtype, vector.n_lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(arguments[0], context.get_value_type(wide))

    return wide(vector, array), generate


# Storing and reading vectors


@intrinsic
def store(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write the vector to the array, from `start` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=array.dtype.bitwidth // 8)

    return types.void(array, types.intp, Vector(array.dtype, vector.n_lanes)), generate


@intrinsic
def store_first(typing_context: Any, array: Any, start: Any, vector: Any, count: Any) -> Any:
    """Write at most `count` lanes of the vector to the array, from `start` on."""
    itemsize = array.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes, count = arguments[2:]
        address = _address(context, builder, signature, arguments, lanes.type)
        all_fit = builder.icmp_signed(">=", count, count.type(vector.n_lanes))
        with builder.if_else(all_fit, likely=True) as (whole, part):
            with whole:
                builder.store(lanes, address, align=itemsize)
            with part:
                spare = cgutils.alloca_once(builder, lanes.type)
                builder.store(lanes, spare)
                cgutils.raw_memcpy(builder, address, spare, count, itemsize)

    return types.void(array, types.intp, Vector(array.dtype, vector.n_lanes), types.intp), generate


@intrinsic
def lane(typing_context: Any, vector: Any, index: Any) -> Any:
    """The number in one lane."""
    return vector.dtype(vector, types.intp), _emit(ir.IRBuilder.extract_element)


@intrinsic
def total(typing_context: Any, vector: Any) -> Any:
    """The sum of a vector of floats, whose length is a power of 2."""

    def formula(builder: Any, sums: Any) -> Any:
        while half := sums.type.count // 2:
            lower = _shuffle(builder, sums, range(half))
            upper = _shuffle(builder, sums, range(half, 2 * half))
            sums = builder.fadd(lower, upper)
        return builder.extract_element(sums, cgutils.int32_t(0))

    return vector.dtype(vector), _emit(formula)


@intrinsic
def bitmask(typing_context: Any, condition: Any) -> Any:
    """The integer whose bit i is lane i of a vector of 64 booleans."""
    return types.uint64(condition), _emit(lambda builder, lanes: builder.bitcast(lanes, ir.IntType(64)))


# Functions of each lane


@intrinsic
def where(typing_context: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """As `np.where`, for three vectors."""
    return chosen(condition, chosen, chosen), _emit(ir.IRBuilder.select)


@intrinsic
def exp2(typing_context: Any, vector: Any) -> Any:
    """2^x, which must be a normal number: a polynomial in x − round(x), whose exponent gains round(x)."""
    bits, mantissa = vector.dtype.bitwidth, np.finfo(vector.dtype.name).nmant
    suffix = f"v{vector.n_lanes}f{bits}"
    taylor = [math.log(2) ** k / math.factorial(k) for k in range(_TAYLOR_DEGREE[bits] + 1)]

    def formula(builder: Any, x: Any) -> Any:
        floats, integers = x.type, ir.VectorType(ir.IntType(bits), vector.n_lanes)
        whole = _call(builder, f"llvm.rint.{suffix}", floats, x)
        fraction = builder.fsub(x, whole)
        power = floats(taylor[-1])
        for coefficient in reversed(taylor[:-1]):
            power = _call(builder, f"llvm.fmuladd.{suffix}", floats, power, fraction, floats(coefficient))
        # Adding this constant leaves a whole number in the lowest bits.
        lowest_bits = builder.bitcast(builder.fadd(whole, floats(1.5 * 2.0**mantissa)), integers)
        exponent = builder.shl(lowest_bits, integers(mantissa))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return vector(vector), _emit(formula)


# A whole loop


@intrinsic
def sparse_dot(
    typing_context: Any, values: Any, columns: Any, start: Any, stop: Any, panel: Any, minima: Any, sums: Any
) -> Any:
    """`sums` + Σ values[k] × vector columns[k] of the panel, for k from start to stop; or Σ of `minima`.

    As a Numba function, this would count references to its arrays in every call.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def data(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, arguments[position]).data

        def minimum(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", a, b), a, b)

        _, _, start, stop, _, minima, initial = arguments
        numbers, places, lines = data(0), data(1), builder.bitcast(data(4), initial.type.as_pointer())
        running = cgutils.alloca_once_value(builder, initial)
        with builder.if_else(minima) as branches:
            for branch, term in zip(branches, (minimum, builder.fmul), strict=True):
                with branch, cgutils.for_range_slice(builder, start, stop, cgutils.intp_t(1)) as (k, _):
                    number = _broadcast(builder, builder.load(builder.gep(numbers, [k])), sums.n_lanes)
                    place = builder.zext(builder.load(builder.gep(places, [k])), cgutils.intp_t)
                    line = builder.load(builder.gep(lines, [place]), align=values.dtype.bitwidth // 8)
                    builder.store(builder.fadd(builder.load(running), term(number, line)), running)
        return builder.load(running)

    return sums(values, columns, types.intp, types.intp, panel, types.boolean, sums), generate


# Single instructions


@intrinsic
def trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """The place of an integer's lowest set bit, or its width if it is 0."""
    return bits(bits), _emit(lambda builder, value: builder.cttz(value, cgutils.false_bit))


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to fetch `array[index]` into its cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, cgutils.int8_t)
        options = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, into every level, as data
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *options)

    return types.void(array, index), generate
