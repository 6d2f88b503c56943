"""The integrals of Dawson, Fresnel and Spence, and the exponential integral."""

import math
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.math.elementwise import Unary
from tensorlet.ops.math.special.error_function import scaled_erfc_by_integral
from tensorlet.ops.math.special.numerics import Fit, even_bernoulli_numbers, polynomial, split


def _mean_of_exp_of_square(square: Array, terms: int) -> Array:
    """The mean of `exp(square * t * t)` for t from 0 to 1."""
    return polynomial(square, [1 / (math.factorial(k) * (2 * k + 1)) for k in range(terms)])


def _dawson(x: Array) -> Array:
    def near(x: Array) -> Array:
        return x * np.exp(-x * x) * _mean_of_exp_of_square(x * x, 115)

    def far(x: Array) -> Array:
        odd_products = [float(math.prod(range(1, 2 * k, 2))) for k in range(30)]
        return polynomial(0.5 / (x * x), odd_products) / (2 * x)

    return split(x, np.abs(x) < 6.5, near, far)


def _flattened_dawson(u: Array) -> Array:
    """Of `u = 4 / (4 + x)`, and without its trends at zero and at infinity."""
    x = 4 / u - 4
    return _dawson(x) / (x * u * u)


_DAWSON = Fit(_flattened_dawson, 0, 1)


@op("Dawsn", traits=Trait.TRACEABLE)
class Dawsn(Unary):
    def run(self, x: Array) -> Array:
        size, x = x.itemsize, x.astype(np.float64)
        if size > 4:
            return _dawson(x)
        u = 4 / (4 + np.abs(x))
        return np.where(u == 0, 0.5 / x, x * u * u * _DAWSON(u, size))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * (1 - 2 * x * y),)


def _expint_series(x: Array, count: int) -> Array:
    terms = [0, *(1 / (k * math.factorial(k)) for k in range(1, count))]
    return np.euler_gamma + np.log(x) + polynomial(x, terms)


def _expint_tail(x: Array) -> Array:
    return polynomial(1 / x, [float(math.factorial(k)) for k in range(38)])


def _scaled_expint(x: Array) -> Array:
    """`Ei(x) * x / exp(x)`, which tends to one."""
    return split(x, x < 40, lambda x: _expint_series(x, 115) * x / np.exp(x), _expint_tail)


_EXPINT_SERIES_RANGE = 8
_EXPINT = Fit(lambda u: _scaled_expint(1 / u), 0, 1 / _EXPINT_SERIES_RANGE)


@op("Expint", traits=Trait.TRACEABLE)
class Expint(Unary):
    def run(self, x: Array) -> Array:
        size = x.itemsize

        def near(x: Array) -> Array:
            return _expint_series(x, 115 if size > 4 else 30)

        def far(x: Array) -> Array:
            return np.exp(x) / x * (_expint_tail(x) if size > 4 else _EXPINT(1 / x, size))

        return split(
            x.astype(np.float64), x < (40 if size > 4 else _EXPINT_SERIES_RANGE), near, far
        )

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Exp(x) / x,)


_FRESNEL_SERIES_RANGE = 1.8


def _fresnel_tail(inverse: Array) -> Array:
    """What `C + iS` lacks of its limit at `1 / inverse`, without its phase, and over `inverse`."""
    tail = scaled_erfc_by_integral(math.sqrt(math.pi) / 2 * (1 - 1j) / inverse)
    return (0.5 + 0.5j) * tail / inverse


_FRESNEL_TAILS = [
    Fit(lambda u, part=part: part(_fresnel_tail(np.sqrt(u))), 0, _FRESNEL_SERIES_RANGE**-2)  # type: ignore[misc]
    for part in (np.real, np.imag)
]


def _fresnel(x: Array, odd: int) -> Array:
    """C, or S if `odd` is 1."""
    size = x.itemsize

    def near(x: Array) -> Array:
        angle, powers = x * x * (np.pi / 2), range(odd, 40 if size > 4 else 28, 2)
        terms = [(-1) ** (k // 2) / (math.factorial(k) * (2 * k + 1)) for k in powers]
        return x * angle**odd * polynomial(angle * angle, terms)

    def far(x: Array) -> Array:
        square, inverse = x * x, 1 / np.abs(x)
        angle = (square - 4 * np.rint(square * 0.25)) * (np.pi / 2)
        real, imag = (fit(inverse * inverse, size) for fit in _FRESNEL_TAILS)
        sine, cosine = np.sin(angle), np.cos(angle)
        tail = real * sine + imag * cosine if odd else real * cosine - imag * sine
        return np.sign(x) * (0.5 - np.where(inverse < 1e-16, 0, tail * inverse))

    return split(x.astype(np.float64), np.abs(x) < _FRESNEL_SERIES_RANGE, near, far)


@op("FresnelCos", traits=Trait.TRACEABLE)
class FresnelCos(Unary):
    def run(self, x: Array) -> Array:
        return _fresnel(x, 0)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Cos(math.pi / 2 * raw.Square(x)),)


@op("FresnelSin", traits=Trait.TRACEABLE)
class FresnelSin(Unary):
    def run(self, x: Array) -> Array:
        return _fresnel(x, 1)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Sin(math.pi / 2 * raw.Square(x)),)


def _dilogarithm(u: Array) -> Array:
    """The dilogarithm of `1 - exp(-u)`, for small `u`."""
    terms = [1, *(b / math.factorial(n + 1) for n, b in even_bernoulli_numbers().items())]
    return u * polynomial(u * u, terms) - u * u / 4


@op("Spence", traits=Trait.TRACEABLE)
class Spence(Unary):
    def run(self, x: Array) -> Array:
        def near_zero(x: Array) -> Array:
            log = np.log1p(-x)
            return np.pi**2 / 6 - np.where(x == 0, 0, np.log(x) * log) - _dilogarithm(-log)

        wide = x.astype(np.float64)
        folded = np.where(wide > 2, 1 / wide, wide)
        result = split(folded, folded < 0.5, near_zero, lambda x: _dilogarithm(-np.log(x)))
        return np.where(wide > 2, -result - np.log(wide) ** 2 / 2, result)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.SelectV2(raw.Equal(x, 1), -1, raw.Log(x) / (1 - x)),)
