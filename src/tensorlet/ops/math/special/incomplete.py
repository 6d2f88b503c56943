"""The regularised incomplete gamma and beta functions."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, unbroadcast
from tensorlet.ops.loops import exp, log, log1p, loop
from tensorlet.ops.math.elementwise import Binary, DifferentiableBinary
from tensorlet.ops.math.special.numerics import in_double
from tensorlet.ops.math.special.scalars import digamma, log_gamma

_MOST_TERMS = 20_000
"""Enough for parameters of several million; the need grows with their square root."""
_NAN, _ZERO, _ONE = np.float64(np.nan), np.float64(0), np.float64(1)


def _mapped(function: Any, a: Array, b: Array, x: Array) -> Array:
    """`function(a, b, x, tolerance)` of each element, in float64."""
    tolerance = 1e-15 if x.itemsize == 8 else 1e-10
    a, b, x = in_double(a, b, x)
    out = np.empty(x.size)
    _map(function, a.ravel(), b.ravel(), x.ravel(), tolerance, out)
    return out.reshape(x.shape)


@loop()
def _map(function: Any, a: Array, b: Array, x: Array, tolerance: float, out: Array) -> None:
    for i in range(len(out)):
        out[i] = function(a[i], b[i], x[i], tolerance)


def _lower_series(a: Any, x: Any, tolerance: float) -> tuple[Any, Any]:
    """The lower integral over `_scale`, and the derivative of that by `a`."""
    total = term = 1 / a
    slope = term_slope = -term * term
    for n in range(1, _MOST_TERMS):
        share = 1 / (a + n)
        term, term_slope = term * x * share, (term_slope - term * share) * x * share
        total, slope = total + term, slope + term_slope
        if not abs(term) > tolerance / 10 * abs(total):
            break
    return total, slope


def _upper_fraction(a: Any, x: Any, tolerance: float) -> tuple[Any, Any]:
    """The same for the upper integral: a continued fraction, by Lentz's method."""
    value = upper = x + 1 - a
    lower, upper_slope, lower_slope, log_slope = _ZERO, -_ONE, _ZERO, -1 / value
    for n in range(1, _MOST_TERMS):
        numerator, denominator, inverse = n * (a - n), x + 1 - a + 2 * n, 1 / upper
        upper_slope = (n - numerator * upper_slope * inverse) * inverse - 1
        upper = denominator + numerator * inverse
        growth = n * lower + numerator * lower_slope - 1
        lower = 1 / (denominator + numerator * lower)
        lower_slope = -growth * lower * lower
        change, log_change = upper * lower, upper_slope / upper - growth * lower
        value, log_slope = value * change, log_slope + log_change
        if not (abs(change - 1) > tolerance or abs(log_change) > tolerance):
            break
    return 1 / value, -log_slope / value


def _gamma_factor(a: Any, x: Any, tolerance: float) -> tuple[Any, Any]:
    """Of the upper integral if x > a + 1, else of the lower."""
    if not (a > 0 and 0 <= x < np.inf):
        return _NAN, _NAN
    if x > a + 1:
        return _upper_fraction(a, x, tolerance)
    return _lower_series(a, x, tolerance)


def _scale(a: Any, x: Any) -> Any:
    return exp(a * log(x) - x - log_gamma(a))


def _smaller_part(a: Any, x: Any, tolerance: float) -> Any:
    if (x == np.inf) != (a == np.inf) and a > 0 and x >= 0:
        return _ZERO
    return _scale(a, x) * _gamma_factor(a, x, tolerance)[0]


def _lower_gamma(a: Any, _: Any, x: Any, tolerance: float) -> Any:
    part = _smaller_part(a, x, tolerance)
    return _ZERO if x == 0 else 1 - part if x > a + 1 else part


def _upper_gamma(a: Any, _: Any, x: Any, tolerance: float) -> Any:
    part = _smaller_part(a, x, tolerance)
    return part if x > a + 1 else 1 - part


def _scaled_slope(a: Any, x: Any, tolerance: float) -> Any:
    """The derivative of the lower function by `a`, over `_scale`."""
    factor, factor_slope = _gamma_factor(a, x, tolerance)
    slope = (log(x) - digamma(a)) * factor + factor_slope
    return -slope if x > a + 1 else slope


def _slope_by_a(a: Any, _: Any, x: Any, tolerance: float) -> Any:
    return _ZERO if x == 0 else _scale(a, x) * _scaled_slope(a, x, tolerance)


def _sample_slope(a: Any, _: Any, x: Any, tolerance: float) -> Any:
    return _ZERO if x == 0 else -x * _scaled_slope(a, x, tolerance)


@op("Igamma")
class Igamma(DifferentiableBinary):
    def run(self, a: Array, x: Array) -> Array:
        return _mapped(_lower_gamma, a, a, x)

    def by_x(self, dz: Any, z: Any, a: Any, x: Any) -> Any:
        return dz * raw.IgammaGradA(a, x)

    def by_y(self, dz: Any, z: Any, a: Any, x: Any) -> Any:
        return dz * raw.Exp((a - 1) * raw.Log(x) - x - raw.Lgamma(a))


@op("Igammac")
class Igammac(Igamma):
    def run(self, a: Array, x: Array) -> Array:
        return _mapped(_upper_gamma, a, a, x)

    def gradient(self, dz: Any, z: Any, a: Any, x: Any) -> Gradients:
        return super().gradient(-dz, z, a, x)


@op("IgammaGradA")
class IgammaGradA(Binary):
    def run(self, a: Array, x: Array) -> Array:
        return _mapped(_slope_by_a, a, a, x)


@op("RandomGammaGrad")
class RandomGammaGrad(Binary):
    """How a sample moves with `alpha` while its quantile stays the same."""

    def run(self, alpha: Array, sample: Array) -> Array:
        return _mapped(_sample_slope, alpha, alpha, sample)


def _incomplete_beta(a: Any, b: Any, x: Any, tolerance: float) -> Any:
    if not (a >= 0 and b >= 0 and a + b > 0 and 0 <= x <= 1):
        return _NAN
    if a == 0 or b == 0:
        return np.float64(a == 0)
    scale = exp(log_gamma(a + b) - log_gamma(a) - log_gamma(b) + a * log(x) + b * log1p(-x))
    is_mirrored = x * (a + b + 2) > a + 1  # The fraction converges fast only below the mean.
    if is_mirrored:
        a, b, x = b, a, 1 - x
    value, upper, lower = _ONE, _ONE, _ZERO
    for n in range(1, _MOST_TERMS):
        m = n // 2
        numerator = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        numerator = numerator * x / ((a + (n - 1)) * (a + n))
        upper, lower = 1 + numerator / upper, 1 / (1 + numerator * lower)
        value *= upper * lower
        if not abs(upper * lower - 1) > tolerance:
            break
    part = scale / value / a
    return 1 - part if is_mirrored else part


@op("Betainc")
class Betainc(Op):
    def infer(self, a: Spec, b: Spec, x: Spec) -> Shape:
        full = [spec.shape for spec in (a, b, x) if spec.shape != ()]
        shape: Shape = None if full else ()
        for other in full:
            shape = shapes.merge(shape, other, "the shapes of the inputs that are not scalars")
        return shape

    def run(self, a: Array, b: Array, x: Array) -> Array:
        return _mapped(_incomplete_beta, a, b, x)

    def gradient(self, dy: Any, y: Any, a: Any, b: Any, x: Any) -> Gradients:
        log_beta = raw.Lgamma(a) + raw.Lgamma(b) - raw.Lgamma(a + b)
        density = raw.Exp(raw.Xlogy(a - 1, x) + raw.Xlog1py(b - 1, -x) - log_beta)
        return None, None, unbroadcast(dy * density, x)
