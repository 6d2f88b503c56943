"""TensorFlow 1's `tf.layers` functions, whose variables have the names in its checkpoints."""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorlet as tl
from tensorlet.compat import _parts
from tensorlet.compat._api import initializers, nn
from tensorlet.compat._default_graph import add_to_collection
from tensorlet.compat._graphs import GraphKeys
from tensorlet.compat._variable_scopes import get_variable, variable_scope
from tensorlet.core import shapes
from tensorlet.core.dispatch import convert
from tensorlet.everyday.support import known_rank, lengths, per_axis, require_choice

Name = str | None


def _scope(name: Name, default: str, reuse: Any) -> Any:
    return variable_scope(name or (default if reuse else None), default, reuse=reuse)


def _affine(
    kind: str,
    kernel_shape: list[int],
    units: int,
    multiply: Callable[[Any], Any],
    dtype: Any,
    /,
    activation: Any = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = initializers.Zeros,
    kernel_regularizer: Any = None,
    bias_regularizer: Any = None,
    trainable: bool = True,
    name: Name = None,
    reuse: Any = None,
    *,
    restore: Callable[[Any], Any] = lambda y: y,
) -> Any:
    with _scope(name, kind, reuse):
        settings = kernel_initializer, kernel_regularizer, trainable
        y = multiply(get_variable("kernel", kernel_shape, dtype, *settings))
        if use_bias:
            settings = bias_initializer, bias_regularizer, trainable
            y = tl.nn.bias_add(y, get_variable("bias", [units], dtype, *settings))
        return restore(y) if activation is None else activation(restore(y))


def dense(inputs: Any, units: int, *args: Any, **kwargs: Any) -> Any:
    x, units = convert(inputs), int(units)
    multiply = functools.partial(tl.matmul, x)
    return _affine("dense", [x.shape[-1], units], units, multiply, x.dtype, *args, **kwargs)


def _channels_last(inputs: Any, data_format: str) -> tuple[Any, Callable[[Any], Any]]:
    require_choice("data_format", data_format, ("channels_first", "channels_last"))
    x = convert(inputs)
    if data_format == "channels_last":
        return x, lambda y: y
    spatial = range(1, known_rank(x, "a layer") - 1)
    moved = tl.transpose(x, [0, *(axis + 1 for axis in spatial), 1])
    return moved, lambda y: tl.transpose(y, [0, len(spatial) + 1, *spatial])


def _convolution(rank: int) -> Callable[..., Any]:
    def convolve(
        inputs: Any,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        x, restore = _channels_last(inputs, data_format)
        shape = [*per_axis(kernel_size, rank, "kernel_size"), x.shape[-1], int(filters)]

        def multiply(kernel: Any) -> Any:
            return nn.convolution(x, kernel, strides, padding.upper(), dilations=dilation_rate)

        shared = f"conv{rank}d", shape, int(filters), multiply, x.dtype
        return _affine(*shared, *args, **kwargs, restore=restore)

    return convolve


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))


def conv2d_transpose(
    inputs: Any,
    filters: int,
    kernel_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str = "channels_last",
    *args: Any,
    **kwargs: Any,
) -> Any:
    x, restore = _channels_last(inputs, data_format)
    sizes, steps = per_axis(kernel_size, 2, "kernel_size"), per_axis(strides, 2, "strides")
    batch, *extent, depth = lengths(x, "conv2d_transpose")
    overhang = [max(a - b, 0) * (padding.lower() == "valid") for a, b in zip(sizes, steps)]
    shape = [batch, *(n * step + more for n, step, more in zip(extent, steps, overhang)), filters]

    def multiply(kernel: Any) -> Any:
        return tl.nn.conv2d_transpose(x, kernel, shape, steps, padding.upper())

    shared = "conv2d_transpose", [*sizes, filters, depth], filters, multiply, x.dtype
    return _affine(*shared, *args, **kwargs, restore=restore)


def _pooling(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def pool(
        inputs: Any,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
    ) -> Any:
        x, restore = _channels_last(inputs, data_format)
        return restore(reduce(x, pool_size, strides, padding.upper()))

    return pool


average_pooling1d = average_pooling2d = average_pooling3d = _pooling(tl.nn.avg_pool)
max_pooling1d = max_pooling2d = max_pooling3d = _pooling(tl.nn.max_pool)


def flatten(inputs: Any) -> Any:
    batch, *rest = lengths(convert(inputs), "flatten")
    return tl.reshape(inputs, [batch, math.prod(rest)])


def _in_training(training: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if hasattr(training, "dtype"):
        return _parts.cond(convert(training), then, otherwise)
    return then() if training else otherwise()


def dropout(
    inputs: Any, rate: Any = 0.5, noise_shape: Any = None, seed: Any = None, training: Any = False
) -> Any:
    x = convert(inputs)
    return _in_training(training, lambda: tl.nn.dropout(x, rate, noise_shape, seed), lambda: x)


def batch_normalization(
    inputs: Any,
    axis: int = -1,
    momentum: float = 0.99,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    beta_initializer: Any = initializers.Zeros,
    gamma_initializer: Any = initializers.Ones,
    moving_mean_initializer: Any = initializers.Zeros,
    moving_variance_initializer: Any = initializers.Ones,
    beta_regularizer: Any = None,
    gamma_regularizer: Any = None,
    *,
    training: Any = False,
    trainable: bool = True,
    name: Name = None,
    reuse: Any = None,
    fused: bool | None = None,
) -> Any:
    x = convert(inputs)
    rank = known_rank(x, "batch_normalization")
    axis = shapes.checked_axis(axis, rank)
    others = [other for other in range(rank) if other != axis]
    with _scope(name, "batch_normalization", reuse):
        weight = functools.partial(get_variable, shape=[x.shape[axis]], dtype=x.dtype)
        learnt = functools.partial(weight, trainable=trainable)
        gamma = (
            learnt("gamma", initializer=gamma_initializer, regularizer=gamma_regularizer)
            if scale
            else None
        )
        beta = (
            learnt("beta", initializer=beta_initializer, regularizer=beta_regularizer)
            if center
            else None
        )
        moving = (
            weight("moving_mean", initializer=moving_mean_initializer, trainable=False),
            weight("moving_variance", initializer=moving_variance_initializer, trainable=False),
        )
    kept = [convert(item) for item in moving]
    mean, variance = _in_training(training, lambda: [*tl.nn.moments(x, others)], lambda: kept)
    if training is not False:
        count = tl.cast(tl.size(x) // tl.size(mean), x.dtype)
        # The fused kernel, which TensorFlow takes for images, keeps the unbiased variance.
        is_fused = fused is not False and rank in (4, 5) and axis in (1, rank - 1)
        unbiased = variance * count / tl.maximum(count - 1, 1) if is_fused else variance
        targets = _in_training(training, lambda: [mean, unbiased], lambda: kept)
        for variable, target in zip(moving, targets):
            update = variable.assign_sub((variable - target) * (1 - momentum))
            add_to_collection(GraphKeys.UPDATE_OPS, update)
    along = [-1, *[1] * (rank - 1 - axis)]
    mean, variance, beta, gamma = (
        None if item is None else tl.reshape(item, along) for item in (mean, variance, beta, gamma)
    )
    return tl.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)
