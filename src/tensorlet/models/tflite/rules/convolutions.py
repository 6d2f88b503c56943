"""Convolutions. The file's filters are OHWI, and 1HWO when depthwise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.models.tflite.node import Node, Value, rule
from tensorlet.models.tflite.rules.dense import float_weights, integer_product, with_bias

_TO_HWIO = [1, 2, 3, 0]
TO_HWOI = [1, 2, 0, 3]


def _geometry(node: Node, axes: str = "hw") -> dict[str, Any]:
    """The attrs of TensorFlow's convolutions."""
    attrs = {"strides": [1, *node.by_axis("stride", axes), 1], **node.attrs("padding")}
    if "dilation_h" in node.options:
        attrs["dilations"] = [1, *node.by_axis("dilation", axes), 1]
    return attrs


def _integer_convolution(node: Node, x: Value, filter: Any, attrs: dict[str, Any]) -> Any:
    steps = {"strides": node.by_axis("stride"), "dilations": node.by_axis("dilation")}
    return raw._LiteConv2D(x, filter, **steps, **node.attrs("padding"), **attrs)


def _float_convolution(
    convolve: Callable[[Any], Any], x: Value, filter: Value, axis: int, asymmetric: bool = True
) -> Any:
    """With integer weights, whose output channels are `axis`, each image is rounded to 8 bits."""
    if not filter.dtype.is_integer:
        return convolve(x)
    steps, scale = raw._LiteDynamicQuantize(x, asymmetric=asymmetric, axes=[1, 2, 3])
    return convolve(steps) * filter.channel_scales(axis) * scale


@rule("CONV_2D")
def conv_2d(node: Node, x: Value, filter: Value, bias: Value | None = None) -> Any:
    if x.dtype.is_integer:
        attrs = integer_product(node, x, filter, bias, axis=0)
        return _integer_convolution(node, x, raw.Transpose(filter, _TO_HWIO), attrs)
    weights = raw.Transpose(float_weights(filter, x), _TO_HWIO)
    asymmetric = filter.dtype.is_integer and _rounds_asymmetrically(x, filter)
    y = _float_convolution(
        lambda images: raw.Conv2D(images, weights, **_geometry(node)), x, filter, 0, asymmetric
    )
    return with_bias(node, y, bias)


def _rounds_asymmetrically(x: Value, filter: Value) -> bool:
    """LiteRT's kernel for one scale is symmetric; that for several, or for groups, is not."""
    is_grouped = x.tensor.shape[-1:] > filter.tensor.shape[-1:]
    return is_grouped or np.ptp(filter.channel_scales(0)) > 0


@rule("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(node: Node, x: Value, filter: Value, bias: Value | None = None) -> Any:
    _, height, width, outputs = filter.dims(4)
    if x.dtype.is_integer:
        attrs = integer_product(node, x, filter, bias, axis=3)
        return _integer_convolution(node, x, raw.Transpose(filter, TO_HWOI), attrs)
    shape = [height, width, _depthwise_channels(node, x, outputs), -1]
    weights = raw.Reshape(float_weights(filter, x), shape)
    y = _float_convolution(
        lambda images: raw.DepthwiseConv2dNative(images, weights, **_geometry(node)), x, filter, 3
    )
    return with_bias(node, y, bias)


def _depthwise_channels(node: Node, x: Value, outputs: int) -> int:
    """Converters leave the multiplier wrong, and a shape that they do not know at 1."""
    stated = x.tensor.shape_signature[-1] if x.tensor.shape else -1
    multiplier = node.options["depth_multiplier"]
    if stated > 1 or (stated == 1 and multiplier < 1):
        return stated
    return outputs // max(multiplier, 1)


@rule("TRANSPOSE_CONV")
def transpose_conv(
    node: Node, output_shape: Value, filter: Value, x: Value, bias: Value | None = None
) -> Any:
    if x.dtype.is_integer:
        return raw._LiteConv2DTranspose(
            output_shape,
            x,
            raw.Transpose(filter, TO_HWOI),
            strides=node.by_axis("stride"),
            **node.attrs("padding"),
            **integer_product(node, x, filter, bias, axis=0),
        )
    weights = raw.Transpose(float_weights(filter, x), TO_HWOI)

    def convolve(images: Any) -> Any:
        return raw.Conv2DBackpropInput(output_shape, weights, images, **_geometry(node))

    return with_bias(node, _float_convolution(convolve, x, filter, 0), bias)


@rule("CONV_3D")
def conv_3d(node: Node, x: Value, filter: Value, bias: Value | None = None) -> Any:
    _require_floats(x, filter)
    return with_bias(node, raw.Conv3D(x, filter, **_geometry(node, "dhw")), bias)


@rule("CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    node: Node, output_shape: Value, filter: Value, x: Value, bias: Value | None = None
) -> Any:
    _require_floats(x, filter)
    y = raw.Conv3DBackpropInputV2(output_shape, filter, x, **_geometry(node, "dhw"))
    return with_bias(node, y, bias)


def _require_floats(*values: Value) -> None:
    if not all(value.dtype.is_floating for value in values):
        raise UnimplementedError("quantised inputs")
