"""Convolutions and pools over NHWC images, and their gradients."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tensorlet.backends.xla.arrays import result_shape
from tensorlet.backends.xla.elementwise import divide
from tensorlet.backends.xla.primitives import primitive
from tensorlet.backends.xla.tracing import Trace
from tensorlet.core.spec import Array
from tensorlet.core.windows import Window
from tensorlet.graph.operation import Operation


def _is_float_image(op: Operation) -> bool:
    return op.outputs[0].dtype.is_floating and op.attrs["data_format"] == "NHWC"


def _is_spatial_pool(op: Operation) -> bool:
    return _is_float_image(op) and op.attrs["ksize"][3] == 1


def _convolve(op: Operation, x: Any, filter: Any) -> Any:
    """The forward convolution of the family that `op` belongs to."""
    rules: Any = op.rules
    windows = rules.windows(x.shape, filter.shape)
    grouped = filter.reshape(rules.grouped_shape(filter.shape))
    return lax.conv_general_dilated(
        x,
        grouped,
        window_strides=[window.stride for window in windows],
        padding=[(window.before, window.after) for window in windows],
        rhs_dilation=[window.dilation for window in windows],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // grouped.shape[2],
    )


@primitive("Conv2D", "DepthwiseConv2dNative", accepts=_is_float_image)
def _convolution(trace: Trace, op: Operation, x: Any, filter: Any) -> Any:
    return _convolve(op, x, filter)


@primitive("Conv2DBackpropInputV2", accepts=_is_float_image)
@primitive(
    "Conv2DBackpropInput",
    "DepthwiseConv2dNativeBackpropInput",
    accepts=_is_float_image,
    settings=(0,),
)
def _input_gradient(trace: Trace, op: Operation, _: Array, filter: Any, dy: Any) -> Any:
    like = jax.ShapeDtypeStruct(result_shape(op), dy.dtype)
    return jax.linear_transpose(lambda x: _convolve(op, x, filter), like)(dy)[0]


@primitive("_MendConv2D")
def _mend(trace: Trace, op: Operation, result: Any, *_: Any) -> Any:
    trace.fault_if(~jnp.isfinite(result))
    return result


@primitive("Conv2DBackpropFilterV2", accepts=_is_float_image)
@primitive(
    "Conv2DBackpropFilter",
    "DepthwiseConv2dNativeBackpropFilter",
    accepts=_is_float_image,
    settings=(1,),
)
def _filter_gradient(trace: Trace, op: Operation, x: Any, _: Array, dy: Any) -> Any:
    like = jax.ShapeDtypeStruct(result_shape(op), dy.dtype)
    return jax.linear_transpose(lambda filter: _convolve(op, x, filter), like)(dy)[0]


def _pool(op: Operation, x: Any, start: float, combine: Any) -> Any:
    rules: Any = op.rules
    windows: Sequence[Window] = rules.windows(x.shape)
    return lax.reduce_window(
        x,
        start,
        combine,
        window_dimensions=(1, *(window.taps for window in windows), 1),
        window_strides=(1, *(window.stride for window in windows), 1),
        padding=((0, 0), *((window.before, window.after) for window in windows), (0, 0)),
    )


@primitive("MaxPool", accepts=_is_spatial_pool)
def _max_pool(trace: Trace, op: Operation, x: Any) -> Any:
    """TensorFlow starts from the least finite value, and skips NaN."""
    return _pool(op, jnp.fmax(x, float(op.inputs[0].dtype.min)), -jnp.inf, lax.max)


@primitive("MaxPoolGrad", accepts=_is_spatial_pool)
def _max_pool_gradient(trace: Trace, op: Operation, x: Any, y: Any, dy: Any) -> Any:
    # Such values tie with the padding, or with nothing.
    trace.fault_if(~(x > float(op.inputs[0].dtype.min)))
    _, pullback = jax.vjp(lambda x: _pool(op, x, -jnp.inf, lax.max), x)
    return pullback(dy)[0]


@primitive("AvgPool", accepts=_is_spatial_pool)
def _average_pool(trace: Trace, op: Operation, x: Any) -> Any:
    """Padding does not count towards the average."""
    sizes = _pool(op, jnp.ones((1, *x.shape[1:3], 1), x.dtype), 0.0, lax.add)
    return divide(_pool(op, x, 0.0, lax.add), sizes)
