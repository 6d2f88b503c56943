"""The regularised incomplete gamma and beta functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, unbroadcast
from tensorlet.ops.math.elementwise import Binary, DifferentiableBinary
from tensorlet.ops.math.special.gamma import digamma, lgamma
from tensorlet.ops.math.special.numerics import in_double

_MOST_TERMS = 20_000
"""Enough for parameters of several million; the need grows with their square root."""
_EPSILON = 1e-15
_NUDGE = 1e-100
"""An imaginary step in a parameter, which leaves the derivative in the imaginary part."""


def _continued_fraction(first: Array, term: Callable[[int], tuple[Any, Any]]) -> Array:
    """`1 / (first + a1 / (b1 + a2 / (b2 + ...)))` by Lentz's method; `term(n)` is `(an, bn)`."""
    value, upper, lower = first, first, np.zeros_like(first)
    for n in range(1, _MOST_TERMS):
        numerator, denominator = term(n)
        upper = denominator + numerator / upper
        lower = 1 / (denominator + numerator * lower)
        change = upper * lower
        value = value * change
        is_moving = (np.abs(change.real - 1) > _EPSILON) | (np.abs(change.imag) > _EPSILON * _NUDGE)
        if not is_moving.any():
            break
    return 1 / value


def _lower_series(a: Array, x: Array) -> Array:
    total = term = 1 / a
    for n in range(1, _MOST_TERMS):
        term = term * x / (a + n)
        total = total + term
        if not (np.abs(term) > _EPSILON / 10 * np.abs(total)).any():
            break
    return total


def _upper_fraction(a: Array, x: Array) -> Array:
    return _continued_fraction(x + 1 - a, lambda n: (n * (a - n), x + 1 - a + 2 * n))


def _gamma_factor(a: Array, x: Array) -> tuple[Array, Array]:
    """Where the upper integral is the one to compute, and its or the lower's ratio to `_scale`."""
    is_upper = x > a.real + 1
    is_valid = (a.real > 0) & (x >= 0) & np.isfinite(x)
    factor = np.full_like(a, np.nan)
    for part, method in ((is_upper, _upper_fraction), (~is_upper, _lower_series)):
        chosen = part & is_valid
        factor[chosen] = method(a[chosen], x[chosen])
    return is_upper, factor


def _scale(a: Array, x: Array) -> Array:
    return np.exp(a * np.log(x) - x - lgamma(a))


def _incomplete_gamma(a: Array, x: Array, *, upper: bool) -> Array:
    is_upper, factor = _gamma_factor(a, x)
    part = np.where(((x == np.inf) ^ (a == np.inf)) & (a > 0) & (x >= 0), 0, _scale(a, x) * factor)
    return np.where(is_upper == upper, part, 1 - part)


def _scaled_slope_by_a(a: Array, x: Array) -> Array:
    """The derivative of the lower function by `a`, over `_scale`."""
    is_upper, factor = _gamma_factor(np.asarray(a + _NUDGE * 1j), x)
    slope = (np.log(x) - digamma(a)) * factor.real + factor.imag / _NUDGE
    return np.where(is_upper, -slope, slope)


@op("Igamma")
class Igamma(DifferentiableBinary):
    def run(self, a: Array, x: Array) -> Array:
        return np.where(x == 0, 0, _incomplete_gamma(*in_double(a, x), upper=False))

    def by_x(self, dz: Any, z: Any, a: Any, x: Any) -> Any:
        return dz * raw.IgammaGradA(a, x)

    def by_y(self, dz: Any, z: Any, a: Any, x: Any) -> Any:
        return dz * raw.Exp((a - 1) * raw.Log(x) - x - raw.Lgamma(a))


@op("Igammac")
class Igammac(Igamma):
    def run(self, a: Array, x: Array) -> Array:
        return _incomplete_gamma(*in_double(a, x), upper=True)

    def gradient(self, dz: Any, z: Any, a: Any, x: Any) -> Gradients:
        return super().gradient(-dz, z, a, x)


@op("IgammaGradA")
class IgammaGradA(Binary):
    def run(self, a: Array, x: Array) -> Array:
        a, x = in_double(a, x)
        return np.where(x == 0, 0, _scale(a, x) * _scaled_slope_by_a(a, x))


@op("RandomGammaGrad")
class RandomGammaGrad(Binary):
    """How a sample moves with `alpha` while its quantile stays the same."""

    def run(self, alpha: Array, sample: Array) -> Array:
        a, x = in_double(alpha, sample)
        return np.where(x == 0, 0, -x * _scaled_slope_by_a(a, x))


def _incomplete_beta(a: Array, b: Array, x: Array) -> Array:
    is_valid = (a >= 0) & (b >= 0) & (a + b > 0) & (x >= 0) & (x <= 1)
    ends = [~is_valid, a == 0, b == 0]
    is_mirrored = x * (a + b + 2) > a + 1  # The fraction converges fast only below the mean.
    scale = np.exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * np.log(x) + b * np.log1p(-x))
    a, b = np.where(is_mirrored, b, a), np.where(is_mirrored, a, b)
    x = np.where(is_valid, np.where(is_mirrored, 1 - x, x), np.nan)

    def term(n: int) -> tuple[Array, int]:
        m = n // 2
        numerator = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        return numerator * x / ((a + (n - 1)) * (a + n)), 1

    part = scale * _continued_fraction(np.ones_like(x), term) / a
    return np.select([*ends, is_mirrored], [np.nan, 1, 0, 1 - part], part)


@op("Betainc")
class Betainc(Op):
    def infer(self, a: Spec, b: Spec, x: Spec) -> Shape:
        full = [spec.shape for spec in (a, b, x) if spec.shape != ()]
        shape: Shape = None if full else ()
        for other in full:
            shape = shapes.merge(shape, other, "the shapes of the inputs that are not scalars")
        return shape

    def run(self, a: Array, b: Array, x: Array) -> Array:
        return _incomplete_beta(*in_double(a, b, x))

    def gradient(self, dy: Any, y: Any, a: Any, b: Any, x: Any) -> Gradients:
        log_beta = raw.Lgamma(a) + raw.Lgamma(b) - raw.Lgamma(a + b)
        density = raw.Exp(raw.Xlogy(a - 1, x) + raw.Xlog1py(b - 1, -x) - log_beta)
        return None, None, unbroadcast(dy * density, x)
