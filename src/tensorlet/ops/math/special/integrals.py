"""The integrals of Dawson, Fresnel and Spence, and the exponential integral."""

import math
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.math.elementwise import Unary
from tensorlet.ops.math.special.error_function import scaled_erfc_by_integral
from tensorlet.ops.math.special.numerics import even_bernoulli_numbers, polynomial, split


def _mean_of_exp_of_square(square: Array, terms: int) -> Array:
    """The mean of `exp(square * t * t)` for t from 0 to 1."""
    return polynomial(square, [1 / (math.factorial(k) * (2 * k + 1)) for k in range(terms)])


@op("Dawsn")
class Dawsn(Unary):
    def run(self, x: Array) -> Array:
        def near(x: Array) -> Array:
            return x * np.exp(-x * x) * _mean_of_exp_of_square(x * x, 115)

        def far(x: Array) -> Array:
            odd_products = [float(math.prod(range(1, 2 * k, 2))) for k in range(30)]
            return polynomial(0.5 / (x * x), odd_products) / (2 * x)

        return split(x.astype(np.float64), np.abs(x) < 6.5, near, far)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * (1 - 2 * x * y),)


@op("Expint")
class Expint(Unary):
    def run(self, x: Array) -> Array:
        def near(x: Array) -> Array:
            terms = [0, *(1 / (k * math.factorial(k)) for k in range(1, 115))]
            return np.euler_gamma + np.log(x) + polynomial(x, terms)

        def far(x: Array) -> Array:
            return np.exp(x) / x * polynomial(1 / x, [float(math.factorial(k)) for k in range(38)])

        return split(x.astype(np.float64), x < 40, near, far)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Exp(x) / x,)


def _fresnel(x: Array) -> Array:
    """`C + iS`."""

    def near(x: Array) -> Array:
        return x * _mean_of_exp_of_square(0.5j * np.pi * x * x, 40)

    def far(x: Array) -> Array:
        size = np.abs(x)
        tail = scaled_erfc_by_integral(math.sqrt(math.pi) / 2 * (1 - 1j) * size)
        tail = np.where(size > 1e16, 0, tail * np.exp(0.5j * np.pi * (size * size % 4)))
        return np.sign(x) * (0.5 + 0.5j) * (1 - tail)

    return split(x.astype(np.float64), np.abs(x) < 1.8, near, far)


@op("FresnelCos")
class FresnelCos(Unary):
    def run(self, x: Array) -> Array:
        return _fresnel(x).real

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Cos(math.pi / 2 * raw.Square(x)),)


@op("FresnelSin")
class FresnelSin(Unary):
    def run(self, x: Array) -> Array:
        return _fresnel(x).imag

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Sin(math.pi / 2 * raw.Square(x)),)


def _dilogarithm(u: Array) -> Array:
    """The dilogarithm of `1 - exp(-u)`, for small `u`."""
    terms = [1, *(b / math.factorial(n + 1) for n, b in even_bernoulli_numbers().items())]
    return u * polynomial(u * u, terms) - u * u / 4


@op("Spence")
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
