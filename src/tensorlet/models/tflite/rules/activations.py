"""Functions of one element. The quantised form of each is a lookup table."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.formats.tflite.model import Tensor
from tensorlet.models.tflite.node import Node, Value, checked_scale, rule
from tensorlet.models.tflite.quantization import (
    ACTIVATION_BOUNDS,
    activation_range,
    every_value,
    lookup,
    multiplier_attrs,
    output_attrs,
    ratio,
    whole_log2,
)
from tensorlet.ops.lite import fixed_point as fixed
from tensorlet.ops.lite.rescale import (
    high_product,
    multiply_twice_rounded,
    rescale,
    rounding_shift,
    short_multiplier,
    split_multiplier,
)
from tensorlet.ops.nn.gelu import gelu
from tensorlet.ops.rounding import round_away, truncating_divide

_Function = Callable[[np.ndarray], np.ndarray]


def activate(x: Any, activation: str) -> Any:
    """Applies an activation that is fused into an operator, to numbers that are not quantised."""
    match activation:
        case "NONE":
            return x
        case "RELU":
            return raw.Relu(x)
        case "RELU6":
            return raw.Relu6(x)
        case "TANH":
            return raw.Tanh(x)
        case "SIGN_BIT":
            return raw.Cast(raw.Less(x, 0), DstT=x.dtype)
    low, high = ACTIVATION_BOUNDS[activation]
    return raw.Minimum(raw.Maximum(x, low), high)


def _steps(x: Value) -> np.ndarray:
    """Every value that `x` can hold, less its zero point."""
    return every_value(x.dtype) - x.zero_point


def _tabulate(x: Value, result: Tensor, steps: np.ndarray) -> Any:
    """The function that gives these steps from the result's zero point for `_steps(x)`."""
    return lookup(x, steps + result.zero_point, result.dtype)


def _sample(x: Value, result: Tensor, function: _Function) -> Any:
    """A float32 function of real numbers: exact for 8 bits, and piecewise linear for 16."""
    reals, scale = _steps(x).astype(np.float32) * x.scale, checked_scale(result)
    if x.dtype.size == 1:
        return _tabulate(x, result, round_away(function(reals) * (1 / scale)))
    output_range = scale * np.float32(32767) + scale * np.float32(32768)
    knots = fixed.interpolation_knots(function, reals[0], reals[-1], output_range)
    return lookup(x, fixed.interpolate(knots, every_value(x.dtype)), result.dtype)


def _rounded_once(function: _Function) -> _Function:
    """NumPy's float32 functions vary with the CPU in their last bit; its float64 ones will do."""
    return lambda x: function(x.astype(np.float64)).astype(np.float32)


_exp = _rounded_once(np.exp)
_tanh = _rounded_once(np.tanh)


@rule("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def relu(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return activate(x, node.name)
    result = node.result
    stored = rescale(_steps(x), ratio(result, x.scale)) + result.zero_point
    return lookup(x, np.clip(stored, *activation_range(result, node.name)), result.dtype)


@rule("LEAKY_RELU")
def leaky_relu(node: Node, x: Value) -> Any:
    alpha = np.float32(node.options["alpha"])
    if not x.is_quantized:
        return raw.LeakyRelu(x, alpha=alpha)
    steps, result = _steps(x), node.result
    multipliers = np.where(steps < 0, ratio(result, x.scale, alpha), ratio(result, x.scale))
    return _tabulate(x, node.result, rescale(steps, multipliers))


@rule("PRELU")
def prelu(node: Node, x: Value, alpha: Value) -> Any:
    if not x.is_quantized:
        return raw.SelectV2(x >= 0, x, x * alpha)
    result = node.result
    positive = _tabulate(x, result, rescale(_steps(x), ratio(result, x.scale)))
    negative = raw._LiteMul(
        x,
        alpha if alpha.dtype is x.dtype else raw.Cast(alpha, DstT=x.dtype),
        x_zero_point=x.zero_point,
        y_zero_point=alpha.zero_point,
        **multiplier_attrs(ratio(result, x.scale, alpha.scale)),
        **output_attrs(result),
    )
    return raw.SelectV2(x >= x.zero_point, positive, negative)


@rule("ABS")
def absolute(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return raw.Abs(x)
    return _tabulate(x, node.result, rescale(np.abs(_steps(x)), ratio(node.result, x.scale)))


@rule("ELU")
def elu(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return raw.Elu(x)
    return _sample(x, node.result, _rounded_once(lambda v: np.where(v < 0, np.expm1(v), v)))


@rule("EXP")
def exp(node: Node, x: Value) -> Any:
    return _sample(x, node.result, _exp) if x.is_quantized else raw.Exp(x)


@rule("LOG")
def log(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return raw.Log(x)
    result = node.result
    lowest = np.float32(result.dtype.min - result.zero_point) * checked_scale(result)
    return _sample(x, result, _rounded_once(lambda v: np.where(v > 0, np.log(v), lowest)))


@rule("SIN", "COS")
def sine(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return raw.Sin(x) if node.name == "SIN" else raw.Cos(x)
    return _sample(x, node.result, _rounded_once(np.sin if node.name == "SIN" else np.cos))


@rule("SQRT", "RSQRT")
def root(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return raw.Sqrt(x) if node.name == "SQRT" else raw.Rsqrt(x)
    y = _sqrt(node, x) if node.name == "SQRT" else _rsqrt(node, x)
    if x.zero_point <= x.dtype.min:
        return y
    least = raw.Min(raw.Cast(raw.Reshape(x, [-1]), DstT=dtypes.int32), 0)
    message = f"a quantised {node.name} takes no negative number"
    return raw._LiteRequire(y, least >= x.zero_point, message=message)


def _sqrt(node: Node, x: Value) -> Any:
    roots = np.sqrt(np.maximum(_steps(x), 0).astype(np.float32) * x.scale)
    return _tabulate(x, node.result, np.trunc(roots / checked_scale(node.result)))


def _rsqrt(node: Node, x: Value) -> Any:
    result, scale = node.result, checked_scale(node.result)
    if x.dtype.size == 2:
        return _sample(x, result, lambda v: np.where(v > 0, 1 / np.sqrt(v), 32767 * scale))
    steps, fraction_bits = _steps(x), 20
    multiplier, shift = fixed.inverse_square_root(steps)
    roots = multiply_twice_rounded(1, multiplier, shift + fraction_bits)
    multiplier, shift = split_multiplier(1 / float(np.sqrt(x.scale) * scale))
    roots = multiply_twice_rounded(roots, multiplier, shift - fraction_bits)
    return _tabulate(x, result, np.where(steps > 0, roots, np.inf))


@rule("GELU")
def gelu_operator(node: Node, x: Value) -> Any:
    function = partial(gelu, approximate=node.options["approximate"])
    if not x.is_quantized:
        return function(x, raw.Tanh, raw.Erfc)
    erfc = _rounded_once(np.vectorize(math.erfc))
    return _sample(x, node.result, lambda v: function(v, _tanh, erfc))


@rule("HARD_SWISH")
def hard_swish(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return x * (raw.Relu6(x + 3) * (1 / 6))
    if x.dtype.size != 1:
        raise UnimplementedError(f"{x.dtype} input")
    # In 16-bit fixed point, on the input shifted to the top of its range.
    fine_steps, fine_scale = _steps(x) << 7, x.scale / 128
    multiplier, shift = split_multiplier(fine_scale / np.float32(3 / 32768))
    thirds = fixed.saturating_shift(fine_steps, max(int(shift) - 1, 0), 16)
    thirds = high_product(thirds, short_multiplier(multiplier), 16)
    thirds = fixed.saturating_shift(thirds, 1, 16) if shift > 0 else rounding_shift(thirds, -shift)
    gate = (thirds + (1 << 15)) >> 1

    multiplier, shift = split_multiplier(fine_scale / checked_scale(node.result))
    if shift > 0:
        raise UnimplementedError("an output scale under 1/128 of the input's")
    ungated = high_product(fine_steps, short_multiplier(multiplier), 16)
    gated = truncating_divide(gate * ungated, 1 << 15)
    return _tabulate(x, node.result, rounding_shift(gated, -shift))


@rule("LOGISTIC")
def logistic(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return raw.Sigmoid(x)
    if x.dtype.size == 1:
        return _sample(x, node.result, lambda v: 1 / (1 + _exp(-v)))
    position = _knot_positions(x, exact_exponents=(-12,))
    value = _interpolate_logistic(np.abs(position), 9, beyond=0x7FFF << 10)
    return lookup(x, (np.where(position < 0, (1 << 25) - value - 1, value) + 512) >> 10, x.dtype)


@rule("TANH")
def tanh(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return raw.Tanh(x)
    if x.dtype.size == 1:
        return _sample(x, node.result, _tanh)
    # tanh(x) = 2 * logistic(2 * x) - 1
    position = _knot_positions(x, exact_exponents=(-12, -11))
    value = _interpolate_logistic(np.abs(position), 8, beyond=0xFFFF << 8) - (1 << 23)
    return lookup(x, (np.where(position < 0, -value - 1, value) + 128) >> 8, x.dtype)


def _knot_positions(x: Value, exact_exponents: tuple[int, ...]) -> np.ndarray:
    """Every int16 value of `x`, in units of 1 / (3 * 4096)."""
    if x.dtype is not dtypes.int16:
        raise UnimplementedError(f"{x.dtype} input")
    exponent = whole_log2(x.scale)
    if exponent is not None and exponent in exact_exponents:
        return _steps(x) * (3 << (exponent + 12))
    multiplier, shift = float(x.scale) * 3 * 4096, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return (_steps(x) * int(multiplier) + (1 << shift >> 1)) >> shift


def _interpolate_logistic(position: np.ndarray, fraction_bits: int, beyond: int) -> np.ndarray:
    knots = _logistic_knots()
    index = np.minimum(position >> fraction_bits, 255)
    fraction = position & ((1 << fraction_bits) - 1)
    slope = np.diff(knots, append=0)[index]
    return np.where(index < 255, (knots[index] << fraction_bits) + fraction * slope, beyond)


@cache
def _logistic_knots() -> np.ndarray:
    """logistic(i / 24) in 16 bits, raised by half of what a straight line to the next misses."""
    half_steps = 65536 / (1 + np.exp(-np.arange(513) / 48))
    here, midway, following = half_steps[:-1:2], half_steps[1::2], half_steps[2::2]
    knots = np.round(here + (midway - (here + following) / 2) / 2).astype(np.int64)
    knots[-1] = 65535
    return knots
