"""Convolutions over one, two or three axes."""

from typing import Any

from keras.src.backend.common import backend_utils

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.layout import channels_last
from keras_tensorlet.src.ops.tensors import cast, shape, vector
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday.support import per_axis


def _window(x: Any, strides: Any, padding: str, dilation_rate: Any) -> dict[str, Any]:
    """The attrs of a convolution op. One spatial axis is the second of two."""
    count = x.ndim - 2
    if count not in (1, 2, 3):
        raise InvalidValueError(f"a convolution's input has 3, 4 or 5 axes, but is {x.spec}")
    lead = [1] * (2 if count == 1 else 1)
    return {
        "strides": [*lead, *per_axis(strides, count, "strides"), 1],
        "dilations": [*lead, *per_axis(dilation_rate, count, "dilation_rate"), 1],
        "padding": padding.upper(),
    }


def _convolve(op: Any, x: Any, kernel: Any, window: dict[str, Any]) -> Any:
    if x.ndim == 3:
        y = tl.squeeze(op(tl.expand_dims(x, 1), tl.expand_dims(kernel, 0), **window), 1)
    else:
        y = op(x, kernel, **window)
    if 0 in y.shape[1:-1]:
        raise InvalidValueError(
            f"The convolution operation resulted in an empty output: {x.spec} is smaller than "
            f"the window of {kernel.spec}"
        )
    return y


def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    x, restore = channels_last(inputs, data_format)
    kernel, window = cast(kernel, x.dtype), _window(x, strides, padding, dilation_rate)
    channels, depth = x.shape[-1] or kernel.shape[-2], kernel.shape[-2]
    if channels % depth:
        raise InvalidValueError(
            "The number of input channels must be evenly divisible by the kernel's: "
            f"the input is {x.spec} and the kernel {kernel.spec}"
        )
    if x.ndim < 5 or channels == depth:
        return restore(_convolve(raw.Conv2D if x.ndim < 5 else raw.Conv3D, x, kernel, window))
    groups = zip(*(tl.split(y, channels // depth, -1) for y in (x, kernel)))
    return restore(tl.concat([_convolve(raw.Conv3D, a, b, window) for a, b in groups], -1))


def depthwise_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    x, restore = channels_last(inputs, data_format)
    kernel, window = cast(kernel, x.dtype), _window(x, strides, padding, dilation_rate)
    backend_utils.check_conv_input_channels(x, kernel, "channels_last")
    if x.ndim == 3:
        window["strides"][1] = window["strides"][2]
    if x.ndim < 5 and window["strides"][1] == window["strides"][2]:
        return restore(_convolve(raw.DepthwiseConv2dNative, x, kernel, window))
    # The depthwise op has one stride for two axes. A group for each channel does the same.
    grouped = knp.reshape(kernel, [*kernel.shape[:-2], 1, -1])
    return restore(conv(x, grouped, strides, padding, "channels_last", dilation_rate))


def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, data_format=data_format)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    x, restore = channels_last(inputs, data_format)
    kernel, window = cast(kernel, x.dtype), _window(x, strides, padding, dilation_rate)
    backend_utils.check_conv_transpose_input_channels(x, kernel, "channels_last")
    sizes = kernel.shape[:-2]
    strides, rates = (window[name][1 - x.ndim : -1] for name in ("strides", "dilations"))
    if output_padding is not None:
        # The whole result is cut or extended, since no padding of the op need give this length.
        whole = _transposed(x, kernel, window | {"padding": "VALID"}, strides, rates, 0)
        pads = backend_utils.compute_conv_transpose_padding_args_for_jax(
            x.shape, kernel.shape, strides, padding, output_padding, rates
        )
        changes = [[p - (n - 1) * rate for p in pair] for pair, n, rate in zip(pads, sizes, rates)]
        whole = raw.Pad(whole, [[0, 0], *([max(c, 0) for c in pair] for pair in changes), [0, 0]])
        kept = (slice(max(-before, 0), after if after < 0 else None) for before, after in changes)
        return restore(whole[:, *kept])
    return restore(_transposed(x, kernel, window, strides, rates, None))


def _transposed(
    x: Any, kernel: Any, window: dict[str, Any], strides: Any, rates: Any, output_padding: Any
) -> Any:
    *sizes, filters, _ = kernel.shape
    dims = backend_utils.compute_conv_transpose_output_shape(
        shape(x), sizes, filters, strides, window["padding"], output_padding, dilation_rate=rates
    )
    if x.ndim == 5:
        return raw.Conv3DBackpropInputV2(vector(dims), kernel, x, **window)
    if x.ndim == 4:
        return raw.Conv2DBackpropInput(vector(dims), kernel, x, **window)
    dims.insert(1, 1)
    return tl.squeeze(raw.Conv2DBackpropInput(vector(dims), kernel[None], x[:, None], **window), 1)
