"""The error function, its complement and their inverses."""

import math
from functools import cache
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.math.elementwise import Unary
from tensorlet.ops.math.special.numerics import Fit, gaussian_integral, in_chunks, polynomial, split

_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)
_TAYLOR = [_SLOPE_AT_ZERO * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(13)]
_TAYLOR_RANGE = 0.5


def scaled_erfc_by_integral(z: Array) -> Array:
    """`exp(z * z) * erfc(z)`, where the real part of `z` is above 1.5."""
    return z / np.pi * gaussian_integral(lambda square: 1 / (square + z * z))


@cache
def _fitted_coefficients(degree: int) -> list[float]:
    """A polynomial for `(x + 3) * exp(x * x) * erfc(x)` in `(x - 3) / (x + 3)`, for x >= 0."""

    def near_zero(x: Array) -> Array:
        return np.array([math.exp(item * item) * math.erfc(item) for item in x])

    def exact(u: Array) -> Array:
        x = 3 * (1 + u) / (1 - u)
        return (x + 3) * split(x, x < 2, near_zero, scaled_erfc_by_integral)

    chebyshev: Any = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(exact, degree)).tolist()


def _scaled_erfc(x: Array) -> Array:
    inverse = 1 / (x + 3)
    return inverse * polynomial(1 - 6 * inverse, _fitted_coefficients(24 if x.itemsize > 4 else 10))


def _erf_near_zero(x: Array) -> Array:
    return x * polynomial(x * x, _TAYLOR if x.itemsize > 4 else _TAYLOR[:6])


def erf(x: Array) -> Array:
    size = np.abs(x)
    far = np.copysign(1 - np.exp(-x * x) * _scaled_erfc(size), x)
    return np.where(size < _TAYLOR_RANGE, _erf_near_zero(x), far)


def erfc(x: Array) -> Array:
    size = np.abs(x)
    tail = np.exp(-x * x) * _scaled_erfc(size)
    return np.where(size < _TAYLOR_RANGE, 1 - _erf_near_zero(x), np.where(x < 0, 2 - tail, tail))


def _solved_inverse(area: Array, tail: Array) -> Array:
    """The x >= 0 with `erf(x) = area` and `erfc(x) = tail`; each is exact where it is small."""
    # Winitzki's estimate is good to three digits, and Halley's method triples them.
    log = np.log(tail * (2 - tail))
    middle = 2 / (np.pi * 0.147) + log / 2
    x = np.sqrt(np.maximum(np.sqrt(middle * middle - log / 0.147) - middle, 0))
    for _ in range(4):
        near = (erf(x) - area) * np.exp(x * x)
        far = np.exp(np.log(tail) + x * x) - _scaled_erfc(x)
        step = np.where(area < 0.5, near, far) / _SLOPE_AT_ZERO
        x = x - step / (1 + x * step)
    return np.where(tail == 0, np.inf, np.where(area == 0, 0, x))


def _central_ratio(log: Array) -> Array:
    area = np.sqrt(-np.expm1(-log))
    return _solved_inverse(area, np.exp(-log) / (1 + area)) / area


def _tail_ratio(root: Array) -> Array:
    area = np.sqrt(-np.expm1(-(root**-4)))
    return _solved_inverse(area, np.exp(-(root**-4)) / (1 + area)) * root**2


_CENTRAL_RANGE = 5
_CENTRAL = Fit(_central_ratio, 0, _CENTRAL_RANGE)
_TAIL = Fit(_tail_ratio, 700**-0.25, _CENTRAL_RANGE**-0.25)


def _inverse(area: Array, tail: Array, size: int) -> Array:
    """The same by polynomials in the logarithm of `1 - area**2`, which is smooth."""
    log = -np.log(tail * (2 - tail))
    root = np.sqrt(log)
    far = _TAIL(np.sqrt(1 / root), size) * root
    found = np.where(log < _CENTRAL_RANGE, _CENTRAL(log, size) * area, far)
    return np.where(tail == 0, np.inf, found)


@op("Erf", traits=Trait.ROUNDS_ONCE | Trait.TRACEABLE)
class Erf(Unary):
    def run(self, x: Array) -> Array:
        return in_chunks(erf, x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * _SLOPE_AT_ZERO * raw.Exp(-raw.Square(x)),)


@op("Erfc", traits=Trait.ROUNDS_ONCE | Trait.TRACEABLE)
class Erfc(Unary):
    def run(self, x: Array) -> Array:
        return in_chunks(erfc, x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * -_SLOPE_AT_ZERO * raw.Exp(-raw.Square(x)),)


@op("Erfinv", traits=Trait.TRACEABLE)
class Erfinv(Unary):
    def run(self, x: Array) -> Array:
        area = np.abs(x).astype(np.float64)
        return np.copysign(_inverse(area, 1 - area, x.itemsize), x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy / _SLOPE_AT_ZERO * raw.Exp(raw.Square(y)),)


@op("Ndtri", traits=Trait.TRACEABLE)
class Ndtri(Unary):
    def run(self, x: Array) -> Array:
        p = x.astype(np.float64)
        size = _inverse(np.abs(2 * p - 1), 2 * np.minimum(p, 1 - p), x.itemsize)
        return np.copysign(math.sqrt(2) * size, p - 0.5)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * math.sqrt(2 * math.pi) * raw.Exp(raw.Square(y) / 2),)
