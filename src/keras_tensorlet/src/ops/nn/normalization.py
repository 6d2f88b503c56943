"""Moments and batch normalisation."""

from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.tensors import as_float, axes_of, cast, widened


def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> Any:
    """There is one replica, so `synchronized` changes nothing."""
    x = as_float(x)
    found: Any = tl.nn.moments(widened(x), axes_of(x, axes), keepdims=keepdims)
    if x.dtype is tl.float16:
        found = [knp.clip(y, float(x.dtype.min), float(x.dtype.max)) for y in found]
    return tuple(cast(y, x.dtype) for y in found)


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: float = 1e-3,
) -> Any:
    x = as_float(x)
    trailing = x.ndim - 1 - axes_of(x, axis)[0]

    def along_axis(values: Any) -> Any:
        if values is None:
            return None
        values = cast(values, x.dtype)
        return knp.reshape(values, [-1, *[1] * trailing]) if trailing else values

    mean, variance, offset, scale = map(along_axis, (mean, variance, offset, scale))
    return tl.nn.batch_normalization(x, mean, variance, offset, scale, epsilon)
