"""Elementary functions of vectors, good to a few units in the last place.

All take float32, and all but `power`, `erf` and `erfc` take float64 too.
The polynomials are minimax fits of the relative error over the stated ranges, lowest power first.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensorlet.backends.cpu.codegen.values import Value, at_most, clamp, fma, select
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType

_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
"""Adding this rounds to a whole number, which then lies in the low bits."""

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


class _Format(NamedTuple):
    integer: DType
    mantissa_bits: int
    exponent_bias: int
    ln2: tuple[float, float]
    """The first part has few enough bits that its product with an exponent is exact."""
    exp_range: tuple[float, float]
    """Beyond it, the exponential is zero or infinite."""
    exp: Sequence[float]
    log_terms: int

    @property
    def rounder(self) -> float:
        return 1.5 * 2**self.mantissa_bits


_FORMATS = {
    dtypes.float32: _Format(
        dtypes.int32, 23, 127, (0.693359375, math.log(2) - 0.693359375), (-104, 89), _EXP, 5
    ),
    dtypes.float64: _Format(
        dtypes.int64,
        52,
        1023,
        (2977044471 / 2**32, 1.9082149292705877e-10),
        (-746, 710),
        [1 / math.factorial(n) for n in range(2, 14)],
        11,
    ),
}


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _split_exp(x: Value) -> tuple[Value, Value]:
    """(n, m) with exp(x) = 2**n * (1 + m)."""
    form = _FORMATS[x.dtype]
    shifted = fma(x, 1 / math.log(2), form.rounder)
    whole = shifted - form.rounder
    rest = fma(whole, -form.ln2[1], fma(whole, -form.ln2[0], x))
    exponent = shifted.bitcast(form.integer) - x.like(form.rounder).bitcast(form.integer)
    return exponent, fma(polynomial(rest, form.exp), rest * rest, rest)


def _power_of_two(exponent: Value) -> Value:
    dtype = dtypes.float32 if exponent.dtype.size == 4 else dtypes.float64
    form = _FORMATS[dtype]
    return ((exponent + form.exponent_bias) << form.mantissa_bits).bitcast(dtype)


def exp(x: Value) -> Value:
    exponent, excess = _split_exp(clamp(x, *_FORMATS[x.dtype].exp_range))
    # In two halves, so that results out of range become infinity or zero by themselves.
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
    bound = _FORMATS[x.dtype].exp_range[1] - 1
    exponent, excess = _split_exp(-clamp(x, -bound, bound))
    scale = _power_of_two(exponent)
    return 1 / fma(excess, scale, scale + 1)


def tanh(x: Value) -> Value:
    exponent, excess = _split_exp(at_most(x.intrinsic("fabs"), 2.5 * x.dtype.size) * 2)
    scale = _power_of_two(exponent)
    expm1 = fma(excess, scale, scale - 1)
    return (expm1 / (expm1 + 2)).intrinsic("copysign", x)


def expm1(x: Value) -> Value:
    far = 5 * x.dtype.size  # From there on, the smaller of the two terms is lost.
    exponent, excess = _split_exp(clamp(x, -far, _FORMATS[x.dtype].exp_range[1]))
    half = exponent >> 1
    first, second = _power_of_two(half), _power_of_two(exponent - half)
    scale = first * second
    result = select(x > far, (excess + 1) * first * second, fma(excess, scale, scale - 1))
    return result.intrinsic("copysign", x)


def _split_log(x: Value, dtype: DType, terms: int) -> tuple[Value, Value]:
    """(n, r) in this dtype, with log(x) = n * log(2) + r for a positive, finite x."""
    # x = 2**n * m with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh((m - 1) / (m + 1)).
    form = _FORMATS[x.dtype]
    bits = x.bitcast(form.integer)
    exponent = (bits - x.like(math.sqrt(0.5)).bitcast(form.integer)) >> form.mantissa_bits
    mantissa = (bits - (exponent << form.mantissa_bits)).bitcast(x.dtype).cast(dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = polynomial(ratio * ratio, [2 / (2 * term + 1) for term in range(terms)])
    return exponent.cast(dtypes.int32).cast(dtype), ratio * series


def _with_limits_of_log(x: Value, result: Value) -> Value:
    special = select(x.equals(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special.cast(result.dtype))


def log(x: Value) -> Value:
    form = _FORMATS[x.dtype]
    whole, rest = _split_log(x, x.dtype, form.log_terms)
    return _with_limits_of_log(x, fma(whole, form.ln2[0], fma(whole, form.ln2[1], rest)))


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
