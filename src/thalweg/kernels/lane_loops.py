"""Runs of numbers that compiled loops keep in registers.

Numba cannot hold a running sum of many numbers in registers, and its `exp` takes one number at a time. A
`Lanes` is one LLVM vector of 256 bytes, which LLVM splits over the vector registers of any processor.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from thalweg.kernels.vectors.coordinates import LOWEST_POWER

BYTES = 256  # eight AVX2 registers: enough independent sums to hide the latency of a multiplication
_TAYLOR_DEGREE = {32: 6, 64: 12}  # of 2^f for |f| ≤ ½, to within two units in the last place


class Lanes(types.Type):
    def __init__(self, number: Any) -> None:
        self.number, self.count = number, 8 * BYTES // number.bitwidth
        super().__init__(f"Lanes({number})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.number).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    suffix = f"v{kind.count}f{8 * BYTES // kind.count}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"{name}.{suffix}"), vectors
    )


def _constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _places(values: Any) -> Any:
    return ir.Constant(ir.VectorType(cgutils.int32_t, len(values)), list(values))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(
        builder.gep(data, [arguments[1]]), context.get_value_type(Lanes(array.dtype)).as_pointer()
    )


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """The lanes from `start` on in a contiguous array, which must hold all of them."""
    return Lanes(array.dtype)(array, start), lambda context, builder, *rest: builder.load(
        _address(context, builder, *rest), align=array.dtype.bitwidth // 8
    )


@intrinsic
def store(typing_context: Any, array: Any, start: Any, lanes: Any, room: Any) -> Any:
    """Write the lanes from `start` on in a contiguous array, but no more than `room` of them."""
    kind, size = Lanes(array.dtype), array.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, (_, _, vector, room) = _address(context, builder, signature, arguments), arguments
        with builder.if_else(builder.icmp_signed(">=", room, room.type(kind.count)), likely=True) as (
            whole,
            part,
        ):
            with whole:
                builder.store(vector, address, align=size)
            with part:
                spare = cgutils.alloca_once(builder, vector.type)
                builder.store(vector, spare)
                cgutils.raw_memcpy(builder, address, spare, room, size)
        return context.get_dummy_value()

    return types.void(array, start, kind, types.intp), generate


def _spread(builder: Any, kind: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(kind, None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _places([0] * kind.count))


@intrinsic
def spread(typing_context: Any, number: Any) -> Any:
    """One number in every lane."""
    return Lanes(number)(number), lambda context, builder, signature, arguments: _spread(
        builder, context.get_value_type(signature.return_type), arguments[0]
    )


@intrinsic
def total(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while (half := vector.type.count // 2) > 0:
            halves = (builder.shuffle_vector(vector, vector, _places(range(k, k + half))) for k in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return lanes.number(lanes), generate


@intrinsic
def count(typing_context: Any, array: Any) -> Any:
    """How many of this array's numbers fill the lanes, as a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Lanes(array.dtype).count)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@intrinsic
def products(
    typing_context: Any, values: Any, columns: Any, start: Any, stop: Any, panel: Any, overlap: Any
) -> Any:
    """Σ values[k] × line columns[k] of the panel, for k from start to stop; with `overlap`, Σ of minima.

    As a Numba function, this would count references to its arrays for every row.
    """
    kind, index = Lanes(values.dtype), cgutils.intp_t

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, places, lines = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data for k in (0, 1, 4)
        )
        vector = context.get_value_type(kind)
        sums, lines = (
            cgutils.alloca_once_value(builder, _constant(vector, 0.0)),
            builder.bitcast(lines, vector.as_pointer()),
        )
        with builder.if_else(arguments[5]) as branches:
            for branch, term in zip(branches, (partial(_minimum, builder), builder.fmul), strict=True):
                with branch, cgutils.for_range_slice(builder, *arguments[2:4], index(1)) as (k, _):
                    number, place = (builder.load(builder.gep(data, [k])) for data in (numbers, places))
                    line = builder.load(
                        builder.gep(lines, [builder.zext(place, index)]), align=values.dtype.bitwidth // 8
                    )
                    builder.store(
                        builder.fadd(builder.load(sums), term(_spread(builder, vector, number), line)), sums
                    )
        return builder.load(sums)

    return kind(values, columns, types.intp, types.intp, panel, types.boolean), generate


def _binary(formula: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(typing_context: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, arguments: formula(builder, *arguments)

    return intrinsic(typed)


add = _binary(lambda builder, a, b: builder.fadd(a, b))
subtract = _binary(lambda builder, a, b: builder.fsub(a, b))
multiply = _binary(lambda builder, a, b: builder.fmul(a, b))
zero_above = _binary(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), _constant(a.type, 0.0), a)
)


@intrinsic
def exp2(typing_context: Any, lanes: Any) -> Any:
    """2^x for x ≤ 0: a polynomial in the fraction of x, whose exponent field then gains the whole part."""
    bits, mantissa = lanes.number.bitwidth, np.finfo(lanes.number.name).nmant

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, kind, integers = arguments[0], arguments[0].type, ir.VectorType(ir.IntType(bits), lanes.count)
        whole = _call(builder, "llvm.rint", x)
        fraction = builder.fsub(x, whole)
        terms = [
            _constant(kind, math.log(2) ** k / math.factorial(k)) for k in range(_TAYLOR_DEGREE[bits] + 1)
        ]
        power = terms.pop()
        for term in reversed(terms):
            power = _call(builder, "llvm.fmuladd", power, fraction, term)
        # Adding this constant leaves a whole number in the lowest bits.
        lowest_bits = builder.bitcast(builder.fadd(whole, _constant(kind, 1.5 * 2.0**mantissa)), integers)
        exponent = builder.shl(lowest_bits, _constant(integers, mantissa))
        power = builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), kind)
        return builder.select(
            builder.fcmp_ordered("<", x, _constant(kind, LOWEST_POWER[bits])), _constant(kind, 0.0), power
        )

    return lanes(lanes), generate
