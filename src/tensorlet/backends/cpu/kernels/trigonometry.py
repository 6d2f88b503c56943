"""The sine and cosine of float32 and float64 vectors, however large they are."""

import math
from fractions import Fraction
from functools import cache

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Value, fma, select
from tensorlet.backends.cpu.kernels.vector_math import polynomial
from tensorlet.core import dtypes

_NEAR = 2.0**19
"""Below this, a count of half turns times a part of pi is exact."""
_PI_BITS = 32
_PIECE_BITS = 26
"""The product of so many bits with half of a float64 is exact."""
_SCALE = 300
"""The last pieces of 1 / pi would underflow without it."""


@cache
def _pi() -> Fraction:
    """To 1,300 bits, by Machin's formula."""
    one = 1 << 1320

    def arctangent(inverse: int) -> int:
        return sum((-1) ** n * (one // inverse ** (2 * n + 1) // (2 * n + 1)) for n in range(290))

    return Fraction(16 * arctangent(5) - 4 * arctangent(239), one)


def _pieces(number: Fraction, bits: int, count: int, scale: int = 0) -> list[float]:
    """Of a number below 4. They add up to it times 2**scale."""
    places = [bits * (index + 1) - 2 for index in range(count)]
    return [math.ldexp(int(number * 2**place) % 2**bits, scale - place) for place in places]


def _nearest(x: Value) -> Value:
    return x.intrinsic("roundeven")


def _near_angle(x: Value, shift: float, parts: int) -> Value:
    """The angle within a quarter turn whose sine is that of x plus `shift` half turns."""
    whole = _nearest(fma(x, 1 / math.pi, shift))
    for part in _pieces(_pi(), _PI_BITS, parts):
        x = fma(whole - shift, -part, x)
    return select(_nearest(whole * 0.5).equals(whole * 0.5), x, -x)


def _far_angle(k: Emitter, x: Value, shift: float, count: int) -> Value:
    """The same for a large x. Its turns are summed in two parts, and whole ones are dropped."""
    scaled = x * 2.0 ** -(_SCALE + 1)
    upper = (scaled.bitcast(dtypes.int64) & -(1 << _PIECE_BITS)).bitcast(x.dtype)
    table = k.constant(_pieces(1 / _pi(), _PIECE_BITS, count, _SCALE), x.dtype)
    high, low = k.variable(x.like(shift / 2)), k.variable(x.like(0))
    with k.loop(2 * count) as index:
        product = select((index & 1).equals(0), upper, scaled - upper) * table.lane(index >> 1)
        before, added = high.get(), product - _nearest(product)
        total = before + added
        taken = total - before
        low.set(low.get() + ((before - (total - taken)) + (added - taken)))
        high.set(total - _nearest(total))
    turns, is_beyond = high.get(), high.get().intrinsic("fabs") > 0.25
    mirrored = turns.like(0.5).intrinsic("copysign", turns) - turns - low.get()
    return select(is_beyond, mirrored, turns + low.get()) * math.tau


def _sine(k: Emitter, x: Value, shift: float) -> Value:
    is_double, wide = x.dtype is dtypes.float64, x.cast(dtypes.float64)
    angle = k.variable(_near_angle(wide, shift, 4 if is_double else 3).cast(x.dtype))
    is_far = x.intrinsic("fabs") >= _NEAR
    with k.when(is_far.any()):
        far = _far_angle(k, wide, shift, 48 if is_double else 8)
        angle.set(select(is_far, far.cast(x.dtype), angle.get()))
    series = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 11 if is_double else 7)]
    square = angle.get() * angle.get()
    return fma(polynomial(square, series) * square, angle.get(), angle.get())


def sin(k: Emitter, x: Value) -> Value:
    return select(x.equals(0), x, _sine(k, x, 0))


def cos(k: Emitter, x: Value) -> Value:
    return _sine(k, x, 0.5)
