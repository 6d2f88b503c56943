"""Series and quadrature that the special functions share."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.ops.traceable import is_traced

_CHUNK = 16384
_FITTED_POINTS = 128
_MOST_FITTED_TERMS = 40
_STEP = 0.25
_NODES = [_STEP * k for k in range(27)]


def polynomial(x: Array, coefficients: Sequence[complex]) -> Array:
    """The sum of `coefficients[k] * x**k`, in the precision of `x`."""
    total = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total *= x
        total += coefficient
    return total


class Fit:
    """A polynomial in place of a smooth function that is slow to work out. It is made on first use.

    It gets as many terms as results of `size` bytes need.
    """

    def __init__(self, function: Callable[[Array], Array], low: float, high: float) -> None:
        self._function, self._middle, self._radius = function, (low + high) / 2, (high - low) / 2
        self._coefficients = cache(self._fitted)

    def __call__(self, x: Array, size: int) -> Array:
        return polynomial((x - self._middle) * (1 / self._radius), self._coefficients(size))

    def _fitted(self, size: int) -> list[float]:
        angles = np.pi * (np.arange(_FITTED_POINTS) + 0.5) / _FITTED_POINTS
        values = self._function(self._middle + self._radius * np.cos(angles))
        series, rest = [], values
        for degree in range(_MOST_FITTED_TERMS):
            wave = np.cos(degree * angles)
            series.append(math.fsum(rest * wave) * (2 if degree else 1) / _FITTED_POINTS)
            rest = rest - series[-1] * wave
        least = np.abs(values).max() * (2e-16 if size > 4 else 2e-9)
        count = next(
            (n for n in range(2, len(series)) if max(map(abs, series[n : n + 2])) < least), None
        )
        return np.polynomial.chebyshev.cheb2poly(series[:count]).tolist()


def gaussian_integral(integrand: Callable[[float], Array]) -> Array:
    """The integral of `exp(-s * s) * integrand(s * s)` over the real line.

    The trapezoid rule is exact to rounding if the integrand is analytic within 1.4 of that line.
    """
    halves = sum(math.exp(-s * s) * integrand(s * s) for s in _NODES[1:])
    return _STEP * (integrand(0.0) + 2 * halves)


def split(
    x: Array, is_first: Array, first: Callable[[Array], Array], second: Callable[[Array], Array]
) -> Array:
    """`first(x)` where `is_first` holds and `second(x)` elsewhere, each run only where needed."""
    if is_traced(x):
        return np.where(is_first, first(x), second(x))
    a, b = first(x[is_first]), second(x[~is_first])
    result = np.empty(x.shape, np.result_type(a, b))
    result[is_first], result[~is_first] = a, b
    return result


def in_chunks(function: Callable[[Array], Array], x: Array) -> Array:
    """Applies an elementwise function of many steps to pieces that stay in the cache."""
    if x.size <= _CHUNK or is_traced(x):
        return function(x)
    pieces = np.array_split(x.ravel(), x.size // _CHUNK)
    return np.concatenate([function(piece) for piece in pieces]).reshape(x.shape)


def in_double(*arrays: Array) -> list[Array]:
    """The arrays as float64, broadcast against each other."""
    are_alike = len({x.shape for x in arrays}) == 1
    return [x.astype(np.float64) for x in (arrays if are_alike else np.broadcast_arrays(*arrays))]


@cache
def even_bernoulli_numbers() -> dict[int, float]:
    """B2 to B24, by their index."""
    numbers = [Fraction(1)]
    for n in range(1, 25):
        earlier = sum(math.comb(n + 1, k) * number for k, number in enumerate(numbers))
        numbers.append(Fraction(-earlier, n + 1))
    return {n: float(numbers[n]) for n in range(2, 25, 2)}
