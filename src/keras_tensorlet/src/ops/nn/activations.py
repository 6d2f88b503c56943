"""Activation functions."""

from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.tensors import apply, as_float, axes_of, cast, convert_to_tensor, shape
from tensorlet.core.errors import InvalidValueError

tanh = knp.tanh


def relu(x: Any) -> Any:
    return apply("Relu", [convert_to_tensor(x)])


def relu6(x: Any) -> Any:
    return apply("Relu6", [convert_to_tensor(x)])


def leaky_relu(x: Any, negative_slope: Any = 0.2) -> Any:
    x = as_float(x)
    if isinstance(negative_slope, int | float):
        return tl.nn.leaky_relu(x, negative_slope)
    return tl.where(x > 0, x, x * cast(negative_slope, x.dtype))


def sigmoid(x: Any) -> Any:
    x = as_float(x)
    y = tl.sigmoid(x)
    y._sigmoid_of = x  # A cross-entropy is exact if it starts from the logits.
    return y


def sparse_sigmoid(x: Any) -> Any:
    return knp.clip((as_float(x) + 1) / 2, 0, 1)


def hard_sigmoid(x: Any) -> Any:
    return relu6(as_float(x) + 3) / 6


def log_sigmoid(x: Any) -> Any:
    return tl.math.log_sigmoid(as_float(x))


def silu(x: Any) -> Any:
    return tl.nn.silu(as_float(x))


def hard_silu(x: Any) -> Any:
    x = as_float(x)
    return x * hard_sigmoid(x)


def softplus(x: Any) -> Any:
    return tl.math.softplus(as_float(x))


def softsign(x: Any) -> Any:
    return tl.nn.softsign(as_float(x))


def sparse_plus(x: Any) -> Any:
    x = as_float(x)
    return tl.where(x >= 1, x, tl.square(relu(x + 1)) / 4)


def elu(x: Any, alpha: Any = 1.0) -> Any:
    x = as_float(x)
    y = tl.nn.elu(x)
    return y if isinstance(alpha, int | float) and alpha == 1 else tl.where(x > 0, y, y * alpha)


def celu(x: Any, alpha: Any = 1.0) -> Any:
    x = as_float(x)
    return tl.where(x > 0, x, alpha * tl.math.expm1(tl.minimum(x, 0) / alpha))


def selu(x: Any) -> Any:
    return tl.nn.selu(as_float(x))


def gelu(x: Any, approximate: bool = True) -> Any:
    return tl.nn.gelu(as_float(x), approximate)


def glu(x: Any, axis: int = -1) -> Any:
    x = as_float(x)
    if (x.shape[axes_of(x, axis)[0]] or 0) % 2:
        raise InvalidValueError(f"axis size must be divisible by 2, but {x.spec} has axis={axis}")
    value, gate = tl.split(x, 2, axis)
    return value * tl.sigmoid(gate)


def hard_tanh(x: Any) -> Any:
    return knp.clip(x, -1, 1)


def tanh_shrink(x: Any) -> Any:
    x = as_float(x)
    return x - tl.tanh(x)


def hard_shrink(x: Any, threshold: Any = 0.5) -> Any:
    x = as_float(x)
    return tl.where(tl.abs(x) > threshold, x, 0)


def soft_shrink(x: Any, threshold: Any = 0.5) -> Any:
    x = as_float(x)
    return x - knp.clip(x, -threshold, threshold)


def threshold(x: Any, threshold: Any, default_value: Any) -> Any:
    x = as_float(x)
    return tl.where(x > cast(threshold, x.dtype), x, cast(default_value, x.dtype))


def softmax(x: Any, axis: Any = -1) -> Any:
    x = as_float(x)
    axes = axes_of(x, axis)
    y = (
        tl.nn.softmax(x, _last_as_default(x, axes[0]))
        if len(axes) == 1
        else tl.exp(log_softmax(x, axes))
    )
    y._softmax_of = (x, axes)  # A cross-entropy is exact if it starts from the logits.
    return y


def log_softmax(x: Any, axis: Any = -1) -> Any:
    x = as_float(x)
    axes = axes_of(x, axis)
    if len(axes) == 1:
        return tl.nn.log_softmax(x, _last_as_default(x, axes[0]))
    return x - tl.reduce_logsumexp(x, axes, keepdims=True)


def _last_as_default(x: Any, axis: int) -> int:
    return -1 if axis == x.ndim - 1 else axis


def sparsemax(x: Any, axis: int = -1) -> Any:
    """The projection onto the simplex: its threshold is the largest of all the candidates."""
    x = knp.moveaxis(as_float(x), axis, -1)
    counts = cast(tl.range(1, shape(x)[-1] + 1), x.dtype)
    candidates = (knp.cumsum(-knp.sort(-x), -1) - 1) / counts
    return knp.moveaxis(relu(x - knp.max(candidates, -1, keepdims=True)), -1, axis)
