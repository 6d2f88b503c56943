"""StableHLO's arithmetic on graph tensors, where it differs from that of TensorFlow's ops."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.gradient_support import cast

_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}
COMPARISONS = {
    "EQ": "Equal",
    "NE": "NotEqual",
    "GE": "GreaterEqual",
    "GT": "Greater",
    "LE": "LessEqual",
    "LT": "Less",
}


def bit_width(dtype: DType) -> int:
    return 1 if dtype.is_bool else _PACKED_BITS.get(dtype.name, 8 * dtype.size)


def integers_like(dtype: DType, *, is_signed: bool) -> DType:
    return dtypes.as_dtype(f"{'' if is_signed else 'u'}int{8 * dtype.size}")


def working_dtype(dtype: DType) -> DType:
    """The narrowest dtype that holds the same numbers, and that ops can compute with."""
    if dtype.is_floating:
        return dtypes.float32 if dtype.size == 1 else dtype
    return (
        integers_like(dtype, is_signed=not dtype.is_unsigned)
        if dtype.name in _PACKED_BITS
        else dtype
    )


def widening(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function whose result has the dtype of its operands take the narrowest dtypes too."""

    @wraps(function)
    def apply(*operands: Any) -> Any:
        dtype = operands[0].dtype
        result = function(*(cast(x, working_dtype(x.dtype)) for x in operands))
        return (
            result if result.dtype.is_bool or working_dtype(dtype) is dtype else cast(result, dtype)
        )

    return apply


def number_in(x: Any) -> Any:
    """What a constant of one element holds, else None."""
    value = x.spec.value
    return value.item() if value is not None and value.size == 1 else None


def like(number: Any, x: Any) -> Any:
    return np.array(number, x.dtype.dtype)


def extreme(dtype: DType, *, is_highest: bool) -> Any:
    if dtype.is_bool:
        return is_highest
    if dtype.is_integer:
        return dtype.max if is_highest else dtype.min
    return math.inf if is_highest else -math.inf


def add(x: Any, y: Any) -> Any:
    return raw.LogicalOr(x, y) if x.dtype.is_bool else x + y


def multiply(x: Any, y: Any) -> Any:
    return raw.LogicalAnd(x, y) if x.dtype.is_bool else x * y


def maximum(x: Any, y: Any) -> Any:
    if x.dtype.is_complex:
        return raw.SelectV2(compare("GE", x, y), x, y)
    return raw.LogicalOr(x, y) if x.dtype.is_bool else raw.Maximum(x, y)


def minimum(x: Any, y: Any) -> Any:
    if x.dtype.is_complex:
        return raw.SelectV2(compare("LE", x, y), x, y)
    return raw.LogicalAnd(x, y) if x.dtype.is_bool else raw.Minimum(x, y)


def negate(x: Any) -> Any:
    return like(0, x) - x if x.dtype.is_unsigned else -x


def absolute(x: Any) -> Any:
    if x.dtype.is_complex:
        return raw.ComplexAbs(x, Tout=x.dtype.real_dtype)
    return x if x.dtype.is_unsigned else raw.Abs(x)


def sign(x: Any) -> Any:
    if x.dtype.is_unsigned:
        return raw.Minimum(x, 1)
    return raw.SelectV2(raw.Equal(x, 0), x, raw.Sign(x)) if x.dtype.is_floating else raw.Sign(x)


def divide(x: Any, y: Any) -> Any:
    """Integers round towards zero, and give all ones for a divisor of zero."""
    if not x.dtype.is_integer:
        return raw.RealDiv(x, y)
    divisor = number_in(y)
    if divisor is not None and divisor > 0:
        return raw.FloorDiv(x if x.dtype.is_unsigned else raw.SelectV2(x < 0, x + (y - 1), x), y)
    is_zero = raw.Equal(y, 0)
    quotient = raw.TruncateDiv(x, raw.SelectV2(is_zero, like(1, y), y))
    return raw.SelectV2(is_zero, ~like(0, x), quotient)


def remainder(x: Any, y: Any) -> Any:
    return x - divide(x, y) * y if x.dtype.is_integer else raw.TruncateMod(x, y)


def power(x: Any, y: Any) -> Any:
    if not x.dtype.is_integer:
        return raw.Pow(x, y)
    base, exponent = cast(x, dtypes.int64), cast(y, dtypes.int64)
    result = raw.Pow(base, raw.BitwiseAnd(exponent, dtypes.int64.max))
    if not x.dtype.is_unsigned:
        is_fraction = raw.LogicalAnd(exponent < 0, raw.NotEqual(raw.Abs(base), 1))
        result = raw.SelectV2(is_fraction, like(0, result), result)
    return cast(result, x.dtype)


def cube_root(x: Any) -> Any:
    if x.dtype.is_complex:
        return raw.Pow(x, like(1 / 3, x))
    wide = cast(x, dtypes.float64)
    return cast(sign(wide) * raw.Pow(raw.Abs(wide), 1 / 3), x.dtype)


def round_half_away(x: Any) -> Any:
    nearest = raw.Rint(x)
    return raw.SelectV2(raw.Equal(raw.Abs(x - nearest), 0.5), x + raw.Sign(x) * 0.5, nearest)


def atan2(y: Any, x: Any) -> Any:
    if not x.dtype.is_complex:
        return raw.Atan2(y, x)
    return raw.Log((x + y * like(1j, y)) / raw.Sqrt(x * x + y * y)) * like(-1j, y)


def _unsigned(x: Any) -> Any:
    """The same bits, in a dtype that ops can compute with."""
    wide, bits = integers_like(x.dtype, is_signed=False), bit_width(x.dtype)
    return raw.BitwiseAnd(cast(x, wide), 2**bits - 1) if bits < 8 else cast(x, wide)


def _shifted(shift: Callable[..., Any], x: Any, y: Any) -> Any:
    """A shift by the width or more gives zero."""
    distance, bits = _unsigned(y), bit_width(x.dtype)
    result = shift(_unsigned(x), distance)
    if number_in(distance) not in range(bits):
        result = raw.SelectV2(distance < bits, result, like(0, result))
    return cast(result, x.dtype)


def shift_left(x: Any, y: Any) -> Any:
    distance = number_in(y)
    if distance in range(bit_width(x.dtype)) and bit_width(x.dtype) >= 8:
        return x * (like(1, x) << like(distance, x))  # The compiler has no shifts.
    return _shifted(raw.LeftShift, x, y)


def shift_right_logical(x: Any, y: Any) -> Any:
    return _shifted(raw.RightShift, x, y)


def shift_right_arithmetic(x: Any, y: Any) -> Any:
    signed, bits = integers_like(x.dtype, is_signed=True), bit_width(x.dtype)
    wide = cast(cast(x, dtypes.as_dtype(f"int{bits}")), signed)
    return cast(raw.RightShift(wide, cast(raw.Minimum(_unsigned(y), bits - 1), signed)), x.dtype)


def count_ones(x: Any) -> Any:
    return cast(raw.PopulationCount(_unsigned(x)), x.dtype)


def count_leading_zeros(x: Any) -> Any:
    smeared, bits = _unsigned(x), bit_width(x.dtype)
    for step in range(bits.bit_length() - 1):
        smeared = raw.BitwiseOr(smeared, raw.RightShift(smeared, 1 << step))
    return cast(bits - raw.PopulationCount(smeared), x.dtype)


def in_total_order(x: Any) -> Any:
    """Integers that order floats from -NaN through -0 and +0 to +NaN."""
    x = cast(x, working_dtype(x.dtype))
    bits = raw.Bitcast(x, type=integers_like(x.dtype, is_signed=True))
    return raw.SelectV2(bits < 0, raw.BitwiseXor(bits, bits.dtype.max), bits)


def compare(direction: str, x: Any, y: Any) -> Any:
    if direction in ("EQ", "NE") or not (x.dtype.is_bool or x.dtype.is_complex):
        return getattr(raw, COMPARISONS[direction])(x, y)
    if x.dtype.is_bool:
        return compare(direction, cast(x, dtypes.uint8), cast(y, dtypes.uint8))
    a, b = real(x), real(y)
    by_imaginary = compare(direction, imaginary(x), imaginary(y))
    return raw.SelectV2(raw.Equal(a, b), by_imaginary, compare(direction, a, b))


def real(x: Any) -> Any:
    return raw.Real(x, Tout=x.dtype.real_dtype) if x.dtype.is_complex else x


def imaginary(x: Any) -> Any:
    return raw.Imag(x, Tout=x.dtype.real_dtype) if x.dtype.is_complex else raw.ZerosLike(x)


def convert(x: Any, dtype: DType) -> Any:
    """A float that does not fit an integer saturates, and a NaN gives zero."""
    if x.dtype is dtype:
        return x
    x = cast(x, working_dtype(x.dtype))
    if dtype.is_bool:
        return raw.NotEqual(real(x), 0)
    if not dtype.is_integer or not (x.dtype.is_floating or x.dtype.is_complex):
        return cast(x, dtype)
    x, wide = real(x), working_dtype(dtype)
    x = cast(x, dtypes.float32) if x.dtype.size < 4 else x
    low, high = float(dtype.min), float(int(dtype.max) + 1)
    is_high = x >= high
    safe = raw.SelectV2(raw.LogicalOr(is_high, raw.IsNan(x)), like(0, x), raw.Maximum(x, low))
    return cast(raw.SelectV2(is_high, np.array(dtype.max, wide.dtype), cast(safe, wide)), dtype)


def reduce_precision(x: Any, exponent_bits: int, mantissa_bits: int) -> Any:
    """Rounds to even on the bits themselves. What would be subnormal becomes zero."""
    if exponent_bits < 1 or mantissa_bits < 0:
        raise InvalidArgumentError(f"no float has {exponent_bits} and {mantissa_bits} such bits")
    own_mantissa = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}[x.dtype.name]
    own_exponent = 8 * x.dtype.size - 1 - own_mantissa
    bits = raw.Bitcast(x, type=integers_like(x.dtype, is_signed=True))
    if (dropped := own_mantissa - mantissa_bits) > 0:
        is_odd = raw.BitwiseAnd(raw.RightShift(bits, dropped), 1)
        bits = raw.BitwiseAnd(bits + is_odd + ((1 << dropped - 1) - 1), -(1 << dropped))
    if exponent_bits < own_exponent:
        infinity = (1 << own_exponent) - 1 << own_mantissa
        exponent, zero = raw.BitwiseAnd(bits, infinity), raw.BitwiseAnd(bits, bits.dtype.min)
        own_bias, bias = (1 << own_exponent - 1) - 1, (1 << exponent_bits - 1) - 1
        bits = raw.SelectV2(exponent > own_bias + bias << own_mantissa, zero + infinity, bits)
        bits = raw.SelectV2(exponent <= own_bias - bias << own_mantissa, zero, bits)
    nan = x if mantissa_bits else like(math.inf, x)
    return raw.SelectV2(raw.IsNan(x), nan, raw.Bitcast(bits, type=x.dtype))
