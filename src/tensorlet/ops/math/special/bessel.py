"""Bessel functions of orders 0 and 1: power series near zero, Hankel's integral further out."""

import math
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.math.elementwise import Unary
from tensorlet.ops.math.special.numerics import gaussian_integral, polynomial, split

_SERIES_RANGE = 2
_SERIES_RANGE_OF_I = 25
"""Its series has no cancellation, while its integrand has a branch point at `2 * x`."""


def _series(order: int, sign: int, x: Array, terms: int = 14, *, weighted: bool = False) -> Array:
    """J (sign -1) or I (sign 1); with digamma weights, the sum that Y and K add to those."""
    coefficients = []
    for k in range(terms):
        weight = _digamma(k + 1) + _digamma(k + order + 1) if weighted else 1
        coefficients.append(weight / (math.factorial(k) * math.factorial(k + order)))
    return (x / 2) ** order * polynomial(sign * x * x / 4, coefficients)


def _digamma(n: int) -> float:
    return sum(1 / k for k in range(1, n)) - np.euler_gamma


def _correction(order: int, inverse: Array) -> Array:
    """`K(z) * exp(z) * sqrt(2 * z / pi)`, given `1 / z`. It tends to one."""
    power = order - 0.5
    integral = gaussian_integral(lambda u: u**order * (1 + u / 2 * inverse) ** power)
    return integral / math.gamma(order + 0.5)


def _hankel(order: int, x: Array) -> Array:
    """`J + iY`."""
    phase = np.exp(1j * x) * np.exp(-1j * np.pi * (order / 2 + 0.25))
    return np.sqrt(2 / (np.pi * x)) * phase * _correction(order, 1j / x)


def _j(order: int, x: Array) -> Array:
    size = np.abs(x)
    near = partial(_series, order, -1)
    result = split(size, size < _SERIES_RANGE, near, lambda x: _hankel(order, x).real)
    return result * np.sign(x) if order else result


def _y(order: int, x: Array) -> Array:
    def near(x: Array) -> Array:
        regular = 2 * np.log(x / 2) * _series(order, -1, x) - _series(order, -1, x, weighted=True)
        return np.where(x <= 0, -np.inf, (regular - 2 * order / x) / np.pi)

    return split(x, x < _SERIES_RANGE, near, lambda x: _hankel(order, x).imag)


def _scaled_i(order: int, x: Array) -> Array:
    def near(x: Array) -> Array:
        return np.exp(-x) * _series(order, 1, x, terms=50)

    def far(x: Array) -> Array:
        return _correction(order, -1 / x) / np.sqrt(2 * np.pi * x)

    size = np.abs(x)
    result = split(size, size < _SERIES_RANGE_OF_I, near, far)
    return result * np.sign(x) if order else result


def _scaled_k(order: int, x: Array) -> Array:
    def near(x: Array) -> Array:
        regular = _series(order, 1, x, weighted=True) / 2 - np.log(x / 2) * _series(order, 1, x)
        return np.where(x <= 0, np.inf, np.exp(x) * (1 / x - regular if order else regular))

    def far(x: Array) -> Array:
        return np.sqrt(np.pi / (2 * x)) * _correction(order, 1 / x)

    return split(x, x < _SERIES_RANGE, near, far)


_FUNCTIONS = {"I": _scaled_i, "J": _j, "K": _scaled_k, "Y": _y}
_DERIVATIVE_SIGNS = {"I": (1, 1), "J": (-1, 1), "K": (-1, -1), "Y": (-1, 1)}
"""The sign with which the other order enters the derivative of order 0, and of order 1."""
_KINDS = ["I0", "I0e", "I1", "I1e", "J0", "J1", "K0", "K0e", "K1", "K1e", "Y0", "Y1"]


@op(*(f"Bessel{kind}" for kind in _KINDS))
class Bessel(Unary):
    """The op's name gives the kind and the order; a last `e` takes out the exponential trend."""

    def __post_init__(self) -> None:
        self.kind, order, *suffix = list(self.op_type.removeprefix("Bessel"))
        self.order, self.is_scaled = int(order), bool(suffix)

    def run(self, x: Array) -> Array:
        x = x.astype(np.float64)
        result = _FUNCTIONS[self.kind](self.order, x)
        if self.is_scaled or self.kind in "JY":
            return result
        return result * np.exp(np.abs(x) if self.kind == "I" else -x)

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
