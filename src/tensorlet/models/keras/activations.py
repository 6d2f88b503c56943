"""Keras's activation functions, under their names and with their arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tensorlet import math, nn
from tensorlet.core.dispatch import raw
from tensorlet.everyday.arranging import split
from tensorlet.everyday.selecting import sort
from tensorlet.ops.gradient_support import cast


def clip(x: Any, low: Any, high: Any) -> Any:
    return raw.Minimum(raw.Maximum(x, low), high)


def relu(x: Any, negative_slope: float = 0, max_value: Any = None, threshold: float = 0) -> Any:
    if threshold:
        y = raw.SelectV2(x > threshold, x, 0)
    elif max_value is None:
        return nn.leaky_relu(x, negative_slope) if negative_slope else raw.Relu(x)
    elif max_value == 6 and not negative_slope:
        return raw.Relu6(x)
    else:
        y = x
    if max_value is not None:
        y = clip(y, 0, max_value)
    return y - negative_slope * raw.Relu(threshold - x) if negative_slope else y


def elu(x: Any, alpha: float = 1) -> Any:
    y = raw.Elu(x)
    return y if alpha == 1 else raw.SelectV2(x > 0, y, alpha * y)


def celu(x: Any, alpha: float = 1) -> Any:
    return raw.Relu(x) + alpha * raw.Expm1(raw.Minimum(x, 0) / alpha)


def glu(x: Any, axis: int = -1) -> Any:
    value, gate = split(x, 2, axis)
    return value * raw.Sigmoid(gate)


def hard_sigmoid(x: Any) -> Any:
    return raw.Relu6(x + 3) / 6


def hard_silu(x: Any) -> Any:
    return x * hard_sigmoid(x)


def softmax(x: Any, axis: Any = -1) -> Any:
    """Over one axis, several, or all if `axis` is None."""
    axes = [axis] if isinstance(axis, int) else axis
    if axes is not None and len(axes) == 1:
        return nn.softmax(x, axes[0])
    powers = raw.Exp(x - math.reduce_max(x, axes, keepdims=True))
    return powers / math.reduce_sum(powers, axes, keepdims=True)


def sparsemax(x: Any, axis: int = -1, *, sums_twice: bool = False) -> Any:
    """The nearest point of the simplex: x less the level at which positive parts sum to 1.

    Before Keras 3.16 the level came from a sum of the running sums, so results do not sum to 1.
    """
    ordered = sort(x, axis, "DESCENDING")
    counts = math.cumsum(raw.OnesLike(x), axis)
    sums = math.cumsum(ordered, axis)
    in_support = cast(ordered * counts > sums - 1, x.dtype)
    terms = sums if sums_twice else ordered
    excess = math.reduce_sum(terms * in_support, axis, keepdims=True) - 1
    return raw.Relu(x - excess / math.reduce_sum(in_support, axis, keepdims=True))


ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "celu": celu,
    "elu": elu,
    "exponential": math.exp,
    "gelu": nn.gelu,
    "glu": glu,
    "hard_shrink": lambda x, threshold=0.5: raw.SelectV2(abs(x) > threshold, x, 0),
    "hard_sigmoid": hard_sigmoid,
    "hard_sigmoid_of_keras_2": lambda x: clip(0.2 * x + 0.5, 0, 1),
    "hard_silu": hard_silu,
    "hard_swish": hard_silu,
    "hard_tanh": lambda x: clip(x, -1, 1),
    "leaky_relu": lambda x, negative_slope=0.2: nn.leaky_relu(x, negative_slope),
    "linear": lambda x: x,
    "log_sigmoid": math.log_sigmoid,
    "log_softmax": lambda x, axis=-1: nn.log_softmax(x, axis),
    "mish": lambda x: x * raw.Tanh(raw.Softplus(x)),
    "relu": relu,
    "relu6": nn.relu6,
    "selu": nn.selu,
    "sigmoid": math.sigmoid,
    "silu": nn.silu,
    "soft_shrink": lambda x, threshold=0.5: x - clip(x, -threshold, threshold),
    "softmax": softmax,
    "softplus": math.softplus,
    "softsign": nn.softsign,
    "sparse_plus": lambda x: raw.SelectV2(x < 1, raw.Square(raw.Relu(x + 1)) / 4, x),
    "sparse_sigmoid": lambda x: clip(0.5 * (x + 1), 0, 1),
    "sparsemax": sparsemax,
    "sparsemax_before_3_16": partial(sparsemax, sums_twice=True),
    "squareplus": lambda x, b=4: (x + raw.Sqrt(raw.Square(x) + b)) / 2,
    "swish": nn.silu,
    "tanh": math.tanh,
    "tanh_shrink": lambda x: x - raw.Tanh(x),
    "threshold": lambda x, threshold, default_value: raw.SelectV2(x > threshold, x, default_value),
}
