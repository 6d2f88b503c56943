"""The integer arithmetic of quantised models, with the bits of LiteRT's reference kernels."""

from tensorlet.compiler.native.values import Value, clamp, select
from tensorlet.core import dtypes


def high_product(x: Value, multiplier: Value) -> Value:
    """(x * multiplier + 2**30) >> 31, of int32 or int64."""
    lanes = x.lanes
    if lanes % 2 or not lanes or x.dtype is dtypes.int64:
        wide = x.cast(dtypes.int64) * multiplier.cast(dtypes.int64)
        return ((wide + (1 << 30)) >> 31).cast(x.dtype)
    # Even and odd lanes apart, since that is how x86 multiplies 32 bits into 64.
    odd_first = [lane | 1 for lane in range(lanes)]
    pairs = ((x, multiplier), (x.shuffle(odd_first), multiplier.shuffle(odd_first)))
    even, odd = (_low_halves(a) * _low_halves(b) + (1 << 30) for a, b in pairs)
    low = (even.bitcast(dtypes.uint64) >> 31).bitcast(dtypes.int32)
    high = (odd + odd).bitcast(dtypes.int32)
    return low.shuffle([lane + lanes * (lane % 2) for lane in range(lanes)], high)


def _low_halves(x: Value) -> Value:
    return (x.bitcast(dtypes.int64) << 32) >> 32


def rounding_shift(x: Value, bits: Value, half: Value) -> Value:
    """x / 2**bits with halves away from zero, given `half` = 2**bits >> 1."""
    sign = x >> (8 * x.dtype.size - 1)
    return (x + half + (sign & select(half > 0, half.like(-1), 0))) >> bits


def saturating_shift(x: Value, bits: Value) -> Value:
    wide = x.cast(dtypes.int64) << bits.cast(dtypes.int64)
    return clamp(wide, -(2**31), 2**31 - 1).cast(x.dtype)


def round_away(x: Value) -> Value:
    """The nearest whole number, halves away from zero, of a finite float."""
    whole = x.intrinsic("trunc")
    return whole + ((x - whole) * 2).intrinsic("trunc")
