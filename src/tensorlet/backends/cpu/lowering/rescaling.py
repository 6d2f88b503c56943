"""The roundings of `ops/lite/rescale.py` as expressions, in int32 or in int64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import Expression, literal, load
from tensorlet.backends.cpu.lowering.unsigned import other_sign
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.graph.operation import Operation
from tensorlet.ops.lite.rescale import short_multiplier

LARGEST_SHIFT = 30
"""Of a rescaling in int32, either way."""
_MOST_LOW_BITS = 21
_LARGEST_FLOAT_SHIFT = 14
_HIGH_BITS = 7

Operand = Callable[[Any, DType], Expression]
"""Makes an expression of numbers: `literal`, or the result of `in_memory`."""


def in_memory(builder: Builder) -> Operand:
    """Operands that are no part of the kernel, so that layers with other scales share it."""
    return lambda numbers, dtype: load(builder.constant(np.asarray(numbers, dtype.dtype)))


def twice_rounded(
    x: Expression,
    multiplier: Any,
    shift: Any,
    operand: Operand = literal,
    *,
    may_be_negative: bool = True,
) -> Expression:
    """x * multiplier * 2**(shift - 31). Negative results may be left inexact."""
    dtype, shift = x.dtype, np.asarray(shift, np.int64)
    left, right = np.clip(shift, 0, LARGEST_SHIFT), np.clip(-shift, 0, 62)
    if left.any():
        x = x.apply("saturating_shift", operand(left, dtype))
    if not may_be_negative and right.min() >= 2:
        # The product's lowest bit cannot tip a rounding that drops two or more.
        x = x.apply("halved_product", operand(multiplier, dtype))
        return (x + operand(1 << (right - 2), dtype)).apply(
            "shift_right", operand(right - 1, dtype)
        )
    x = x.apply("high_product", operand(multiplier, dtype))
    return _shifted_right(x, right, operand, may_be_negative)


def _fits_floats(multiplier: Any, shift: Any) -> bool:
    is_usual = (multiplier >= 1 << 30) & (shift <= 0) & (shift >= -_LARGEST_FLOAT_SHIFT)
    return bool(np.all(is_usual | (multiplier == 0)))


def _twice_rounded_in_floats(
    x: Expression, multiplier: Any, shift: Any, operand: Operand, may_be_negative: bool
) -> Expression:
    """`twice_rounded`, exactly for results within 256; those beyond it stay beyond.

    The two roundings make one floor, after an offset that depends on the sign. The multiplier's top
    bits give a multiple of 2**-21. The rest of the sum is below 8, so a float that is rounded down
    still has all of its multiples of 2**-21, and the floor stays what it is.
    """

    def real(numbers: Any) -> Expression:
        return operand(numbers, dtypes.float32)

    low_bits = 31 - _HIGH_BITS
    high, low = (
        real(np.ldexp(np.asarray(part, float), shift - 31))
        for part in (multiplier >> low_bits << low_bits, multiplier % (1 << low_bits))
    )
    nudge = np.ldexp(0.5, shift) * (shift < 0)
    offset = real(0.5 + nudge)
    if may_be_negative:
        offset = x.apply("less", 0).apply("select", real(0.5 - nudge), offset)
    return Expression("floored_product", dtypes.int32, (x.cast(dtypes.float32), high, low, offset))


def raised_and_rescaled(x: Expression, left: int, multiplier: int, shift: int) -> Expression:
    """`twice_rounded(x << left, multiplier, shift)`, for an int32 within 2**9 and no growth."""
    bits = 31 - left
    if bits > _MOST_LOW_BITS:
        return twice_rounded(x.apply("shift_left", left), multiplier, shift)
    # With so few bits in x, the multiplier's two parts each make a product that fits.
    high, low = divmod(multiplier, 1 << bits)
    product = x * high + (x * low + (1 << bits - 1)).apply("shift_right", bits)
    return _shifted_right(product, np.asarray(-shift), literal, may_be_negative=True)


def _shifted_right(
    x: Expression, right: Any, operand: Operand, may_be_negative: bool
) -> Expression:
    if not right.any():
        return x
    bits, half = operand(right, x.dtype), operand((1 << right) >> 1, x.dtype)
    if may_be_negative:
        return x.apply("rounding_shift", bits, half)
    return (x + half).apply("shift_right", bits)


def short_rounded(x: Expression, multiplier: Any, shift: Any, operand: Operand) -> Expression:
    """The same of an int64, with the multiplier's top 15 bits and one rounding."""
    bits = np.maximum(15 - shift, 1)
    product = x * operand(short_multiplier(multiplier), x.dtype)
    return (product + operand(1 << (bits - 1), x.dtype)).apply(
        "shift_right", operand(bits, x.dtype)
    )


def to_output(x: Expression, op: Operation, operand: Operand = literal) -> Expression:
    """Adds the op's zero point, and clamps."""
    zero_point, dtype = op.attrs["output_zero_point"], op.outputs[0].dtype
    low, high = (
        operand(op.attrs[name] - zero_point, x.dtype) for name in ("output_min", "output_max")
    )
    clamped = x.clamp(low, high)
    # Nothing in memory is added to wider types, whose zero point is nearly always 0.
    if zero_point or dtype.size == 1:
        clamped += operand(zero_point, x.dtype)
    return clamped.cast(dtype)


def rescaled_output(
    x: Expression,
    multiplier: Any,
    shift: Any,
    op: Operation,
    operand: Operand = literal,
    *,
    in_floats: bool = False,
) -> Expression:
    """`to_output` of `twice_rounded`. An int32 must lie within 2**30.

    `in_floats` says whether the target can round down.
    """
    dtype = op.outputs[0].dtype
    zero_point, low, high = (
        op.attrs[f"output_{name}"] - int(dtype.min) for name in ("zero_point", "min", "max")
    )
    has_headroom = x.dtype is dtypes.int32 and np.max(shift) <= 0
    packs = has_headroom and dtype.size == 1 and 0 <= low <= high <= 255
    if packs and in_floats and 0 <= zero_point <= 255 and _fits_floats(multiplier, shift):
        steps = _twice_rounded_in_floats(x, multiplier, shift, operand, low < zero_point)
    else:
        steps = twice_rounded(x, multiplier, shift, operand, may_be_negative=low < zero_point)
    if not packs:
        return to_output(steps, op, operand)
    # Counted from the type's lowest value, the usual zero point is 0 and packing is all the clamp.
    if zero_point:
        steps += operand(zero_point, x.dtype)
    return to_bytes(steps, low, high, dtype, operand)


def to_bytes(
    steps: Expression, low: int, high: int, dtype: DType, operand: Operand = literal
) -> Expression:
    """Clamps an int32. It and the bounds count from the dtype's lowest value."""
    result = Expression("saturate", dtypes.uint8, (steps,))
    if (low, high) != (0, 255):
        result = result.clamp(operand(low, dtypes.uint8), operand(high, dtypes.uint8))
    return result if dtype is dtypes.uint8 else other_sign(result)


def has_integers(op: Operation, most_bytes: int) -> bool:
    """Whether it maps integers of up to this size to integers."""
    x, y = op.inputs[0].dtype, op.outputs[0].dtype
    return x.is_integer and x.size <= most_bytes and y.is_integer and y.size <= 4


def has_small_attrs(op: Operation) -> bool:
    """Whether its parameters are such as arithmetic in int32 can hold."""
    attrs = op.attrs
    limits = {"shift": LARGEST_SHIFT, "multiplier": 2**31 - 1, "zero_point": 255}
    fits = all(
        abs(attrs[name]) <= limit
        for suffix, limit in limits.items()
        for name in attrs
        if name.endswith(suffix)
    )
    bounds = (attrs[name] - attrs["output_zero_point"] for name in ("output_min", "output_max"))
    return fits and all(dtypes.int32.min <= bound <= dtypes.int32.max for bound in bounds)
