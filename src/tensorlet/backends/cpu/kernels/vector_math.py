"""Elementary functions of float32 vectors, good to a few units in the last place.

The polynomials are minimax fits of the relative error over the stated ranges, lowest power first.
"""

import math
from collections.abc import Sequence

from tensorlet.backends.cpu.codegen.values import Value, at_most, clamp, fma, select
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType

_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
"""Adding this rounds to a whole number, which then lies in the low bits."""
_LN2_HIGH = 0.693359375
"""Few enough bits that its product with an exponent is exact."""
_LN2_LOW = math.log(2) - _LN2_HIGH

# (exp(r) - 1 - r) / r**2, for |r| <= ln(2) / 2
_EXP = (0.500000006, 0.166665431, 0.0416662825, 0.00836656996, 0.00139464214)
# 2**r, for |r| <= 1 / 2
_EXP2 = (1, 0.693146978, 0.240222421, 0.0555073374, 0.00967151281, 0.00132647272)
# erf(x) / x as a function of x**2, for |x| <= 1
_ERF = (1.12837912, -0.376123262, 0.112801801, -0.0267113106, 0.00491755062, -0.000563141901)
# erfc(x) * exp(x**2) / t as a function of t = 1 / (1 + 0.4 x), for 0 <= x <= 10.1
_ERFC = (
    0.225635623,
    0.226419599,
    0.20205384,
    0.19274931,
    0.0812543615,
    0.0858152943,
    0.0858497159,
    -0.141213114,
    0.0414354334,
)
_ERFC_LIMIT = 10.1
# sin(x) / x as a function of x**2, by its Taylor series
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(7))

_TURNS_PER_RADIAN = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163AB
"""1 / (2 pi), times 2**226."""
_PIECE_BITS = 29
"""The product of so many bits with a float32 is exact in float64."""
_TURN_PIECES = tuple(
    math.ldexp((_TURNS_PER_RADIAN >> low) % 2**_PIECE_BITS, low - 226)
    for low in range(224 - _PIECE_BITS, 0, -_PIECE_BITS)
)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _split_exp(x: Value) -> tuple[Value, Value]:
    """(n, m) with exp(x) = 2**n * (1 + m)."""
    shifted = fma(x, 1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    rest = fma(whole, -_LN2_LOW, fma(whole, -_LN2_HIGH, x))
    exponent = shifted.bitcast(dtypes.int32) - x.like(_ROUNDER).bitcast(dtypes.int32)
    return exponent, fma(polynomial(rest, _EXP), rest * rest, rest)


def _power_of_two(exponent: Value) -> Value:
    return ((exponent + _EXPONENT_BIAS) << _MANTISSA_BITS).bitcast(dtypes.float32)


def exp(x: Value) -> Value:
    exponent, excess = _split_exp(clamp(x, -104, 89))
    # In two halves, so that results beyond float32 become infinity or zero by themselves.
    half = exponent >> 1
    return (excess + 1) * _power_of_two(half) * _power_of_two(exponent - half)


def exp_of_negative(x: Value) -> Value:
    """A cheaper `exp` for x <= 0."""
    exponent, excess = _split_exp(select(x < -88, -88, x))
    scale = _power_of_two(exponent)  # zero at the lower bound
    return fma(excess, scale, scale)


def softmax_exp(x: Value) -> Value:
    """For x <= 0, good to a few units in the last place of exp(0). It is zero from -88 down."""
    bounded, biased = select(x < -88, -88, x), _ROUNDER + _EXPONENT_BIAS
    shifted = fma(bounded, 1 / math.log(2), biased)
    scale = (shifted.bitcast(dtypes.int32) << _MANTISSA_BITS).bitcast(dtypes.float32)
    return polynomial(fma(bounded, 1 / math.log(2), biased - shifted), _EXP2) * scale


def sigmoid(x: Value) -> Value:
    # At the bounds the scale is zero, or so large that the result is flushed to zero.
    exponent, excess = _split_exp(-clamp(x, -88, 88))
    scale = _power_of_two(exponent)
    return 1 / fma(excess, scale, scale + 1)


def tanh(x: Value) -> Value:
    exponent, excess = _split_exp(at_most(x.intrinsic("fabs"), 10) * 2)
    scale = _power_of_two(exponent)
    expm1 = fma(excess, scale, scale - 1)
    return (expm1 / (expm1 + 2)).intrinsic("copysign", x)


def expm1(x: Value) -> Value:
    exponent, excess = _split_exp(clamp(x, -20, 89))
    half = exponent >> 1
    first, second = _power_of_two(half), _power_of_two(exponent - half)
    scale = first * second
    result = select(x > 20, (excess + 1) * first * second, fma(excess, scale, scale - 1))
    return result.intrinsic("copysign", x)


def _split_log(x: Value, dtype: DType, terms: int) -> tuple[Value, Value]:
    """(n, r) in this dtype, with log(x) = n * log(2) + r for a positive, finite x."""
    # x = 2**n * m with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh((m - 1) / (m + 1)).
    bits = x.bitcast(dtypes.int32)
    exponent = (bits - x.like(math.sqrt(0.5)).bitcast(dtypes.int32)) >> _MANTISSA_BITS
    mantissa = (bits - (exponent << _MANTISSA_BITS)).bitcast(dtypes.float32).cast(dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = polynomial(ratio * ratio, [2 / (2 * term + 1) for term in range(terms)])
    return exponent.cast(dtype), ratio * series


def _with_limits_of_log(x: Value, result: Value) -> Value:
    special = select(x.equals(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special.cast(result.dtype))


def log(x: Value) -> Value:
    whole, rest = _split_log(x, dtypes.float32, 5)
    return _with_limits_of_log(x, fma(whole, _LN2_HIGH, fma(whole, _LN2_LOW, rest)))


def log1p(x: Value) -> Value:
    rounded = x + 1
    # The quotient makes up for that rounding.
    result = log(rounded) * (x / (rounded - 1))
    return select(rounded.equals(1) | x.equals(math.inf), x, result)


def power(x: Value, y: Value) -> Value:
    """As C's `powf`. The exponential magnifies the error of y * log|x|, so that is in float64."""
    size = x.intrinsic("fabs")
    whole, rest = _split_log(size, dtypes.float64, 7)
    logarithm = _with_limits_of_log(size, fma(whole, math.log(2), rest))
    product = clamp(logarithm * y.cast(dtypes.float64), -104, 89)
    high = product.cast(dtypes.float32)
    result = exp(high) * ((product - high.cast(dtypes.float64)).cast(dtypes.float32) + 1)
    is_whole = y.intrinsic("floor").equals(y)
    is_odd = is_whole & (y * 0.5).intrinsic("floor").differs(y * 0.5)
    result = select(is_odd, result.intrinsic("copysign", x), result)
    result = select((x < 0) & (size < math.inf) & ~is_whole, math.nan, result)
    stays_one = x.equals(1) | (size.equals(1) & y.intrinsic("fabs").equals(math.inf))
    return select(y.equals(0) | stays_one, 1, result)


def _fraction(x: Value) -> Value:
    return x - x.intrinsic("roundeven")


def _sine(x: Value, extra_turns: float) -> Value:
    """Whole turns are taken off exactly, however large x is."""
    wide = x.cast(dtypes.float64)
    turns = wide.like(extra_turns)
    for piece in _TURN_PIECES:
        turns = _fraction(turns + _fraction(wide * piece))
    mirrored = turns.like(0.5).intrinsic("copysign", turns) - turns
    angle = (select(turns.intrinsic("fabs") > 0.25, mirrored, turns) * math.tau).cast(x.dtype)
    return angle * polynomial(angle * angle, _SIN)


def sin(x: Value) -> Value:
    return select(x.equals(0), x, _sine(x, 0))


def cos(x: Value) -> Value:
    return _sine(x, 0.25)


def _erfc_of_magnitude(x: Value) -> Value:
    magnitude = at_most(x.intrinsic("fabs"), _ERFC_LIMIT)
    t = 1 / fma(magnitude, 0.4, 1)
    return exp_of_negative(-magnitude * magnitude) * t * polynomial(t, _ERFC)


def erfc(x: Value) -> Value:
    tail = _erfc_of_magnitude(x)
    return select(x < 0, 2 - tail, tail)


def erf(x: Value) -> Value:
    far = (1 - _erfc_of_magnitude(x)).intrinsic("copysign", x)
    return select(x.intrinsic("fabs") < 1, x * polynomial(x * x, _ERF), far)


def round_to_float16(x: Value) -> Value:
    """Adding a power of two that is 13 bits larger drops those bits, with ties going to even."""
    size = x.intrinsic("fabs")
    power = (size.bitcast(dtypes.int32) & 0xFF << _MANTISSA_BITS).bitcast(dtypes.float32)
    larger = clamp(power, 2.0**-14, 2.0**16) * 2.0**13
    rounded = size + larger - larger
    return select(rounded > 65504, math.inf, rounded).intrinsic("copysign", x)


def round_to_bfloat16(x: Value) -> Value:
    bits = x.bitcast(dtypes.int32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) & -0x10000
    return select(x.equals(x), rounded.bitcast(dtypes.float32), x)
