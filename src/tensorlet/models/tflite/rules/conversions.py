"""Operators that change how numbers are stored."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.models.tflite.blockwise import dequantized_blocks
from tensorlet.models.tflite.node import Node, Value, rule, working_dtype
from tensorlet.models.tflite.quantization import (
    activation_range,
    along_axis,
    dequantized,
    every_value,
    lookup,
    multiplier_attrs,
    output_attrs,
    ratio,
    to_float,
)
from tensorlet.ops.lite.rescale import rescale


@rule("QUANTIZE")
def quantize(node: Node, x: Value) -> Any:
    result, dtype = node.result, working_dtype(node.result)
    low, high = activation_range(result, "NONE")
    if x.dtype.is_floating:
        scaling = along_axis(result)
        return raw._LiteQuantize(
            to_float(x), *scaling, out_type=dtype, output_min=low, output_max=high
        )
    multiplier = ratio(result, x.scale)
    if x.dtype.size == 1:
        stored = rescale(every_value(x.dtype) - x.zero_point, multiplier) + result.zero_point
        return lookup(x, np.clip(stored, low, high), dtype)
    return raw._LiteRequantize(
        x, input_zero_point=x.zero_point, **multiplier_attrs(multiplier), **output_attrs(result)
    )


@rule("DEQUANTIZE")
def dequantize(node: Node, x: Value) -> Any:
    reals = dequantized_blocks(node, x) if x.tensor.blocks else dequantized(x)
    return as_result_type(node, reals)


def as_result_type(node: Node, x: Any) -> Any:
    dtype = working_dtype(node.result)
    return x if x.dtype is dtype else raw.Cast(x, DstT=dtype)


@rule("DENSIFY")
def densify(node: Node, x: Value) -> Any:
    """A sparse constant is expanded wherever it is used."""
    return x


@rule("CAST")
def cast(node: Node, x: Value) -> Any:
    if x.dtype.is_complex and node.result.dtype is dtypes.bool:
        return as_result_type(node, raw.Real(x, Tout=x.dtype.real_dtype))
    return as_result_type(node, x)


@rule("BITCAST")
def bitcast(node: Node, x: Value) -> Any:
    return raw.Bitcast(x, type=node.result.dtype)


@rule("FAKE_QUANT")
def fake_quant(node: Node, x: Value) -> Any:
    return raw.FakeQuantWithMinMaxArgs(x, **node.options)
