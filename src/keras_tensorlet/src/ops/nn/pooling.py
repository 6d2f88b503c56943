"""Pools with a given window, or with a given result size."""

from collections.abc import Callable
from typing import Any

from keras.src.backend.common.backend_utils import slice_along_axis

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.layout import channels_last
from keras_tensorlet.src.ops.tensors import shape
from tensorlet.everyday.support import per_axis


def _pooling(pool: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        inputs: Any,
        pool_size: Any,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
    ) -> Any:
        x, restore = channels_last(inputs, data_format)
        return restore(pool(x, pool_size, strides or pool_size, padding.upper()))

    return function


def _adaptive(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def function(inputs: Any, output_size: Any, data_format: str | None = None) -> Any:
        x, restore = channels_last(inputs, data_format)
        for axis, count in enumerate(per_axis(output_size, x.ndim - 2, "output_size"), 1):
            length = shape(x)[axis]
            limits = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
            windows = (slice_along_axis(x, start, stop, axis=axis) for start, stop in limits)
            x = tl.stack([reduce(window, axis) for window in windows], axis)
        return restore(x)

    return function


max_pool = _pooling(tl.nn.max_pool)
average_pool = _pooling(tl.nn.avg_pool)
adaptive_max_pool = _adaptive(knp.max)
adaptive_average_pool = _adaptive(knp.mean)
