"""Matrix products, and what they share with convolutions: float, dynamic-range or integer weights.

A dynamic-range product has float inputs and integer weights. Its inputs are rounded to 8 bits as
they arrive, and both factors are then multiplied as whole float32 numbers.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.formats.tflite.custom_options import read_map
from tensorlet.models.tflite import blockwise
from tensorlet.models.tflite.node import Node, Value, checked_scale, rule
from tensorlet.models.tflite.quantization import output_attrs, to_float, whole_range
from tensorlet.models.tflite.rules.activations import activate
from tensorlet.models.tflite.rules.conversions import as_result_type

NO_BIAS = np.zeros(1, np.int32)


def float_weights(weights: Value, like: Any) -> Any:
    """Weights in the float type of `like`; integer ones stay whole numbers."""
    return weights if weights.dtype is like.dtype else raw.Cast(_signed(weights), DstT=like.dtype)


def _signed(weights: Value) -> Any:
    """The first dynamic-range models called their signed bytes uint8."""
    is_misnamed = weights.tensor.dtype is dtypes.uint8
    return raw.Bitcast(weights, type=dtypes.int8) if is_misnamed else weights


def stacked(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else raw.ConcatV2(parts, 0)


def row_scales(matrices: Sequence[Value]) -> np.ndarray:
    """The scale of each row of matrices that are stacked."""
    return np.concatenate([np.broadcast_to(m.channel_scales(0), m.dims(2)[0]) for m in matrices])


class Linear:
    """Multiplies float rows by stacked [outputs, inputs] matrices, float or dynamic-range."""

    def __init__(self, matrices: Sequence[Value], like: Any, asymmetric: bool) -> None:
        parts = list(map(_signed, matrices))
        if any(part.dtype is not dtypes.int8 for part in parts):
            parts = [float_weights(matrix, like) for matrix in matrices]
        self.weights = stacked(parts)
        self.scales = row_scales(matrices) if matrices[0].dtype.is_integer else None
        self.asymmetric = asymmetric

    def __call__(self, rows: Any) -> Any:
        if self.scales is None:
            return raw.MatMul(rows, self.weights, transpose_b=True)
        steps, scale = raw._LiteDynamicQuantize(rows, asymmetric=self.asymmetric, axes=[1])
        if self.weights.dtype is dtypes.int8:
            sums = raw._LiteMatMulSteps(steps, self.weights)
        else:
            sums = raw.MatMul(steps, self.weights, transpose_b=True)
        return sums * (scale * self.scales)


def with_bias(node: Node, y: Any, bias: Value | None) -> Any:
    """Adds a float bias along the last axis, and applies the fused activation."""
    if bias is not None and bias.tensor.size:
        vector = bias if len(bias.tensor.shape) == 1 else raw.Reshape(bias, [-1])
        y = raw.BiasAdd(y, vector if bias.dtype is y.dtype else raw.Cast(vector, DstT=y.dtype))
    return activate(y, node.options.get("activation", "NONE"))


def integer_product(
    node: Node, x: Value, weights: Value, bias: Value | None, axis: int
) -> dict[str, Any]:
    """The bias, multiplier and attrs of a quantised product whose output channels are `axis`."""
    scales, result = weights.channel_scales(axis), node.result
    if not weights.dtype.is_integer or (bias is not None and not bias.dtype.is_integer):
        raise UnimplementedError("a quantised input with float weights or bias")
    quantization = weights.tensor.quantization
    if scales.size > 1 and quantization is not None and quantization.zero_points.any():
        raise UnimplementedError("weights with a zero point for each channel")
    has_wide_sums = x.dtype.size == 2 and _bias_type(node, bias) != "int32"
    return {
        "bias": NO_BIAS if bias is None else raw.Reshape(bias, [-1]),
        "multiplier": float(x.scale) * scales.astype(np.float64) / float(checked_scale(result)),
        "input_zero_point": x.zero_point,
        "filter_zero_point": weights.zero_point,
        "rounding": "short" if has_wide_sums else "twice",
        **output_attrs(result, node.options.get("activation", "NONE")),
    }


def _bias_type(node: Node, bias: Value | None) -> str | None:
    return node.options.get("quantized_bias_type") if bias is None else bias.dtype.name


@rule("FULLY_CONNECTED")
def fully_connected(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Any:
    if node.options["weights_format"] != "DEFAULT":
        raise UnimplementedError("shuffled weights")
    units, depth = weights.dims(2)
    if weights.spec.shape is None:
        units, depth = raw.Unpack(raw.Shape(weights), num=2)
    rows = raw.Reshape(x, [-1, depth])
    if node.options["quant_spec"]:
        y = with_bias(node, _specified_product(node, rows, weights), bias)
    elif weights.tensor.blocks and x.dtype.is_integer:
        y = blockwise.integer_matmul(node, x, rows, weights, bias, adj_y=True)
    elif x.dtype.is_integer:
        attrs = integer_product(node, x, weights, bias, axis=0) | {"rounding": "float"}
        y = raw._LiteMatMul(rows, weights, adj_y=True, **attrs)
    elif weights.tensor.blocks:
        sums = blockwise.dynamic_range_matmul(node, rows, weights)
        y = as_result_type(node, with_bias(node, sums, bias))
    else:
        linear = Linear([weights], x, node.options["asymmetric_quantize_inputs"])
        y = with_bias(node, linear(rows), bias)
    if node.options["keep_num_dims"]:
        return raw.Reshape(y, raw.ConcatV2([raw.Shape(x)[:-1], [units]], 0))
    return y


def _specified_product(node: Node, rows: Any, weights: Value) -> Any:
    """The product that a `quant_spec` names. There is one: 2-bit weights and 4-bit inputs."""
    spec = read_map(node.options["quant_spec"])
    if spec.get("spec") != "cint2_fp32_int4_e8m0_drq":
        raise UnimplementedError(f"the quant_spec {spec.get('spec')!r}")
    dilation = spec.get("act_dilation")
    if not isinstance(dilation, int | float) or not 0 <= dilation < math.inf:
        raise InvalidArgumentError(f"the act_dilation of its quant_spec is {dilation!r}")
    if weights.tensor.dtype.name != "int2" or rows.dtype is not dtypes.float32:
        raise InvalidArgumentError("its quant_spec needs a float32 input and int2 weights")
    blocks = raw.Reshape(rows, [-1, weights.dims(2)[1] // 32, 32])
    rounded = raw._LiteRoundTo4Bits(blocks, dilation=float(dilation))
    # The four values of a weight lie evenly on both sides of zero.
    centered = to_float(weights) + 0.5
    sums = raw.MatMul(raw.Reshape(rounded, raw.Shape(rows)), centered, transpose_b=True)
    return sums * weights.channel_scales(0)


@rule("BATCH_MATMUL")
def batch_matmul(node: Node, x: Value, y: Value) -> Any:
    adjoints = node.attrs("adj_x", "adj_y")
    column_axis = -2 if adjoints["adj_y"] else -1
    if x.dtype.is_integer and y.tensor.blocks:
        return blockwise.integer_matmul(node, x, x, y, None, **adjoints)
    if x.dtype.is_integer and node.result.dtype is dtypes.int32:
        unscaled = {"input_zero_point": 0, "filter_zero_point": 0, "rounding": "float"}
        attrs = unscaled | whole_range(dtypes.int32)
        return raw._LiteMatMul(x, y, NO_BIAS, np.ones(1), **adjoints, **attrs)
    if x.dtype.is_integer:
        return raw._LiteMatMul(x, y, **adjoints, **integer_product(node, x, y, None, column_axis))
    if not y.dtype.is_integer:
        return raw.BatchMatMulV2(x, float_weights(y, x), **adjoints)
    inner_axis = -2 if adjoints["adj_x"] else -1
    asymmetric = node.options["asymmetric_quantize_inputs"]
    steps, scale = raw._LiteDynamicQuantize(x, asymmetric=asymmetric, axes=[inner_axis])
    if adjoints["adj_x"]:
        scale = raw.ExpandDims(raw.Squeeze(scale, squeeze_dims=[-2]), -1)
    sums = raw.BatchMatMulV2(steps, to_float(y), **adjoints)
    return sums * (scale * y.channel_scales(column_axis))
