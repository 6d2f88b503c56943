"""The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function."""

import math
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, unbroadcast
from tensorlet.ops.math.elementwise import Binary, Unary
from tensorlet.ops.math.special.numerics import (
    even_bernoulli_numbers,
    in_chunks,
    in_double,
    polynomial,
)

_SHIFT = 10
"""From here on the asymptotic series are exact to rounding; recurrences cover the rest."""


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == np.floor(x))


def stirling_remainder(x: Array, count: int | None = None) -> Array:
    """What Stirling's formula lacks of `lgamma(x)`, for x >= 10."""
    terms = [b / (n * (n - 1)) for n, b in even_bernoulli_numbers().items()]
    return polynomial(1 / (x * x), terms[:count]) / x


def _term_count(x: Array) -> int | None:
    """Of the asymptotic series, for a result of this dtype."""
    return None if x.itemsize > 4 else 5


def lgamma(x: Array, count: int | None = None) -> Array:
    size = np.abs(x)
    is_small = size < _SHIFT
    z = np.where(is_small, size + _SHIFT, size)
    result = (z - 0.5) * np.log(z) - z + math.log(2 * math.pi) / 2 + stirling_remainder(z, count)
    rising = np.where(is_small, math.prod(size + k for k in range(1, _SHIFT)), 1)
    sine = np.abs(np.sin(np.pi * (size - np.rint(size)))) * (1 / np.pi)
    # The recurrence and the reflection share one logarithm.
    factor = np.where(x < 0, np.where(is_small, sine, sine * size) / rising, rising)
    result = np.where(x < 0, -result, result) - np.log(
        np.where(is_small & (x > 0), factor * size, factor)
    )
    return np.where(_is_pole(x) | np.isinf(x), np.inf, np.where((x == 1) | (x == 2), 0, result))


def digamma(x: Array, count: int | None = None) -> Array:
    positive = np.where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    terms = [0, *(b / n for n, b in even_bernoulli_numbers().items())]
    result = np.log(z) - 0.5 / z - polynomial(1 / (z * z), terms[:count])
    # 1 / a + 1 / b = (a + b) / (a * b), which halves the divisions.
    pairs = ((positive + k, positive + (k + 1)) for k in range(0, _SHIFT, 2))
    result -= np.where(positive < 1e150, sum((a + b) / (a * b) for a, b in pairs), 0)
    result = np.where(x < 0, result - np.pi / np.tan(np.pi * (x - np.rint(x))), result)
    return np.where(x == 0, -np.inf, np.where(_is_pole(x), np.nan, result))


def _zeta_of_positive(s: Array, q: Array, count: int | None) -> Array:
    """The first terms, and the Euler-Maclaurin formula for the others."""
    z = q + _SHIFT
    rest, rising = z / (s - 1) + 0.5, s / z
    for n, bernoulli in list(even_bernoulli_numbers().items())[:count]:
        rest = rest + bernoulli / math.factorial(n) * rising
        rising = rising * ((s + n - 1) * (s + n) / (z * z))
    scale = z**-s
    return sum((q + k) ** -s for k in range(_SHIFT)) + np.where(scale == 0, 0, scale * rest)


def zeta(s: Array, q: Array, count: int | None = None) -> Array:
    positive = partial(_zeta_of_positive, s, count=count)
    result = positive(q)
    if np.count_nonzero(q <= 0):
        fraction = q - np.floor(q)
        mirrored = positive(1 - fraction) - positive(1 - q)
        result = np.where(q < 0, positive(fraction) + (-1.0) ** s * mirrored, result)
        result = np.where(_is_pole(q), np.where(s % 2 == 0, np.inf, np.nan), result)
    return np.where(s < 1, np.nan, np.where(s == 1, np.inf, result))


@op("Lgamma", traits=Trait.TRACEABLE)
class Lgamma(Unary):
    def run(self, x: Array) -> Array:
        return in_chunks(lambda x: lgamma(x.astype(np.float64), _term_count(x)), x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Digamma(x),)


@op("Digamma", traits=Trait.TRACEABLE)
class Digamma(Unary):
    def run(self, x: Array) -> Array:
        return in_chunks(lambda x: digamma(x.astype(np.float64), _term_count(x)), x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Polygamma(1, x),)


_SIGNED_FACTORIALS = np.array(
    [(-1) ** (n + 1) * (float(math.factorial(n)) if n <= 170 else math.inf) for n in range(174)]
)


@op("Polygamma")
class Polygamma(Binary):
    def run(self, order: Array, x: Array) -> Array:
        count = _term_count(x)
        n, x = in_double(order, x)
        result = np.full(n.shape, np.nan)
        result[n == 0] = digamma(x[n == 0], count)
        is_higher = (n > 0) & (n == np.floor(n))
        n, x = n[is_higher], x[is_higher]
        factors = _SIGNED_FACTORIALS[np.minimum(n, 172 + (n % 2 == 1)).astype(np.intp)]
        result[is_higher] = factors * zeta(n + 1, x, count)
        return result

    def gradient(self, dy: Any, y: Any, order: Any, x: Any) -> Gradients:
        return None, unbroadcast(dy * raw.Polygamma(order + 1, x), x, order)


@op("Zeta")
class Zeta(Binary):
    def run(self, s: Array, q: Array) -> Array:
        count = _term_count(s)
        s, q = in_double(s, q)
        return zeta(s, q, count)

    def gradient(self, dy: Any, y: Any, s: Any, q: Any) -> Gradients:
        return None, unbroadcast(-dy * s * raw.Zeta(s + 1, q), q, s)
