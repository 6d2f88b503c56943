"""Bessel functions of orders 0 and 1: power series near zero, Hankel's integral further out."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.math.elementwise import Unary
from tensorlet.ops.math.special.numerics import Fit, gaussian_integral, in_chunks, polynomial, split

_SERIES_RANGE = 2
_SERIES_RANGE_OF_WAVES = 4
_SERIES_RANGE_OF_I = 25
"""Its series has no cancellation, while its integrand has a branch point at `2 * x`."""
_NEAR_RANGE_OF_I = 8


def _series(order: int, sign: int, x: Array, terms: int, *, weighted: bool = False) -> Array:
    """J (sign -1) or I (sign 1); with digamma weights, the sum that Y and K add to those."""
    coefficients = []
    for k in range(terms):
        weight = _digamma(k + 1) + _digamma(k + order + 1) if weighted else 1
        coefficients.append(weight / (math.factorial(k) * math.factorial(k + order)))
    return (x * 0.5 if order else 1) * polynomial(x * x * (sign / 4), coefficients)


def _digamma(n: int) -> float:
    return sum(1 / k for k in range(1, n)) - np.euler_gamma


def _correction(order: int, inverse: Array) -> Array:
    """`K(z) * exp(z) * sqrt(2 * z / pi)`, given `1 / z`. It tends to one."""
    power = order - 0.5
    integral = gaussian_integral(lambda u: u**order * (1 + u / 2 * inverse) ** power)
    return integral / math.gamma(order + 0.5)


def _exact_scaled_i(order: int, x: Array) -> Array:
    def far(x: Array) -> Array:
        return _correction(order, -1 / x) / np.sqrt(2 * np.pi * x)

    return split(x, x < _SERIES_RANGE_OF_I, lambda x: np.exp(-x) * _series(order, 1, x, 50), far)


@cache
def _fits(order: int) -> dict[str, Fit]:
    """Of the far ranges, as functions of 1 / x."""
    waves = 0, 1 / _SERIES_RANGE_OF_WAVES
    return {
        "I": Fit(lambda u: _exact_scaled_i(order, 1 / u) / np.sqrt(u), 0, 1 / _NEAR_RANGE_OF_I),
        "K": Fit(lambda u: _correction(order, u) * math.sqrt(np.pi / 2), 0, 1 / _SERIES_RANGE),
        "P": Fit(lambda u: _correction(order, 1j * u).real / math.sqrt(np.pi), *waves),
        "Q": Fit(lambda u: _correction(order, 1j * u).imag / math.sqrt(np.pi) / u, *waves),
    }


def _term_count(size: int) -> int:
    return 17 if size > 4 else 12


def _wave(order: int, size: int, x: Array, *, is_second: bool) -> Array:
    """The real part of Hankel's function is J, and the imaginary part is Y."""
    sine, cosine, inverse = np.sin(x), np.cos(x), 1 / x
    real, imag = sine + cosine, sine - cosine
    for _ in range(order + is_second):
        real, imag = imag, -real
    p, q = (_fits(order)[name](inverse, size) for name in "PQ")
    return np.sqrt(inverse) * (real * p - imag * q * inverse)


def _j(order: int, size: int, x: Array) -> Array:
    near = partial(_series, order, -1, terms=_term_count(size))
    far = partial(_wave, order, size, is_second=False)
    result = split(np.abs(x), np.abs(x) < _SERIES_RANGE_OF_WAVES, near, far)
    return result * np.sign(x) if order else result


def _y(order: int, size: int, x: Array) -> Array:
    def near(x: Array) -> Array:
        series = partial(_series, order, -1, x, _term_count(size))
        regular = 2 * np.log(x * 0.5) * series() - series(weighted=True)
        return np.where(x <= 0, -np.inf, (regular - 2 / x if order else regular) * (1 / np.pi))

    return split(x, x < _SERIES_RANGE_OF_WAVES, near, partial(_wave, order, size, is_second=True))


def _i(order: int, size: int, x: Array, *, is_scaled: bool) -> Array:
    def near(x: Array) -> Array:
        series = _series(order, 1, x, _term_count(size) + 6)
        return np.exp(-x) * series if is_scaled else series

    def far(x: Array) -> Array:
        inverse = 1 / x
        scaled = _fits(order)["I"](inverse, size) * np.sqrt(inverse)
        return scaled if is_scaled else scaled * np.exp(x)

    result = split(np.abs(x), np.abs(x) < _NEAR_RANGE_OF_I, near, far)
    return result * np.sign(x) if order else result


def _k(order: int, size: int, x: Array, *, is_scaled: bool) -> Array:
    def near(x: Array) -> Array:
        series = partial(_series, order, 1, x, _term_count(size) - 4)
        regular = series(weighted=True) * 0.5 - np.log(x * 0.5) * series()
        found = 1 / x - regular if order else regular
        return np.where(x <= 0, np.inf, np.exp(x) * found if is_scaled else found)

    def far(x: Array) -> Array:
        inverse = 1 / x
        scaled = _fits(order)["K"](inverse, size) * np.sqrt(inverse)
        return scaled if is_scaled else scaled * np.exp(-x)

    return split(x, x < _SERIES_RANGE, near, far)


_FUNCTIONS: dict[str, Callable[..., Array]] = {"I": _i, "J": _j, "K": _k, "Y": _y}
_DERIVATIVE_SIGNS = {"I": (1, 1), "J": (-1, 1), "K": (-1, -1), "Y": (-1, 1)}
"""The sign with which the other order enters the derivative of order 0, and of order 1."""
_KINDS = ["I0", "I0e", "I1", "I1e", "J0", "J1", "K0", "K0e", "K1", "K1e", "Y0", "Y1"]


@op(*(f"Bessel{kind}" for kind in _KINDS), traits=Trait.TRACEABLE)
class Bessel(Unary):
    """The op's name gives the kind and the order; a last `e` takes out the exponential trend."""

    def __post_init__(self) -> None:
        self.kind, order, *suffix = list(self.op_type.removeprefix("Bessel"))
        self.order, self.is_scaled = int(order), bool(suffix)

    def run(self, x: Array) -> Array:
        return in_chunks(self._in_double, x)

    def _in_double(self, x: Array) -> Array:
        size, x = x.itemsize, x.astype(np.float64)
        scaling = {"is_scaled": self.is_scaled} if self.kind in "IK" else {}
        return _FUNCTIONS[self.kind](self.order, size, x, **scaling)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        other_order = getattr(raw, self.op_type.replace(str(self.order), str(1 - self.order)))
        slope = other_order(x) * _DERIVATIVE_SIGNS[self.kind][self.order]
        if self.order == 1 and self.kind in "IJ":
            is_zero = raw.Equal(x, 0)
            slope -= raw.SelectV2(is_zero, 0.5, y / raw.SelectV2(is_zero, 1, x))
        elif self.order == 1:
            slope -= y / x
        if self.is_scaled:
            slope += y if self.kind == "K" else -raw.Sign(x) * y
        return (dy * slope,)
