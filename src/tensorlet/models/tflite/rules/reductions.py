"""Operators that combine the elements along axes."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.models.tflite.node import Node, Value, checked_scale, rule
from tensorlet.models.tflite.quantization import multiplier_attrs, output_attrs, ratio
from tensorlet.models.tflite.rules.activations import activate
from tensorlet.ops.lite import fixed_point as fixed
from tensorlet.ops.lite.reductions import DIFFERENCE_BITS
from tensorlet.ops.lite.rescale import multiply_twice_rounded, rescale, split_multiplier

_REDUCTIONS = {
    "MEAN": "Mean",
    "SUM": "Sum",
    "REDUCE_ALL": "All",
    "REDUCE_ANY": "Any",
    "REDUCE_MAX": "Max",
    "REDUCE_MIN": "Min",
    "REDUCE_PROD": "Prod",
}


@rule(*_REDUCTIONS)
def reduce(node: Node, x: Value, axes: Value) -> Any:
    if x.dtype.is_bool and node.name in ("REDUCE_MAX", "REDUCE_MIN"):
        logical = raw.Any if node.name == "REDUCE_MAX" else raw.All
        return logical(x, _distinct(axes, x), **node.options)
    if not x.is_quantized or node.name in ("REDUCE_MAX", "REDUCE_MIN"):
        return getattr(raw, _REDUCTIONS[node.name])(x, _distinct(axes, x), **node.options)
    scale = checked_scale(node.result)
    attrs = {"input_zero_point": x.zero_point, **output_attrs(node.result), **node.options}
    if node.name == "REDUCE_PROD":
        return raw._LiteProd(x, axes, input_scale=x.scale, output_scale=scale, **attrs)
    scaling = multiplier_attrs(ratio(node.result, x.scale))
    return raw._LiteSum(x, axes, mean=node.name == "MEAN", **scaling, **attrs)


def _distinct(axes: Value, x: Value) -> Any:
    """LiteRT lets an axis be named twice, even from both ends; TensorFlow does not."""
    known = axes.spec.value
    if known is not None and known.ndim < 2:
        is_from_one_end = (known < 0).all() or (known >= 0).all()
        if is_from_one_end and len(set(known.flat)) == known.size:
            return axes
    listed = raw.Reshape(axes, [-1])
    return raw.Unique(raw.SelectV2(listed < 0, listed + raw.Rank(x), listed))[0]


@rule("ARG_MAX", "ARG_MIN")
def arg_extreme(node: Node, x: Value, axis: Value) -> Any:
    find = raw.ArgMax if node.name == "ARG_MAX" else raw.ArgMin
    return find(x, axis.scalar(), **node.options)


@rule("CUMSUM")
def cumsum(node: Node, x: Value, axis: Value) -> Any:
    if x.is_quantized:
        raise UnimplementedError("a quantised input")
    return raw.Cumsum(x, axis.scalar(), **node.options)


@rule("TOPK_V2")
def top_k(node: Node, x: Value, k: Value) -> Any:
    return raw.TopKV2(x, k.scalar(), index_type=node.results[-1].dtype)


@rule("SEGMENT_SUM")
def segment_sum(node: Node, data: Value, ids: Value) -> Any:
    return raw.SegmentSum(data, ids)


_SEGMENT_REDUCTIONS = {
    f"UNSORTED_SEGMENT_{kind.upper()}": f"UnsortedSegment{kind}"
    for kind in ("Max", "Min", "Prod", "Sum")
}


@rule(*_SEGMENT_REDUCTIONS)
def unsorted_segment(node: Node, data: Value, ids: Value, count: Value) -> Any:
    return getattr(raw, _SEGMENT_REDUCTIONS[node.name])(data, ids, count.scalar())


@rule("L2_NORMALIZATION")
def l2_normalization(node: Node, x: Value) -> Any:
    if x.is_quantized and x.dtype.size == 1:
        return raw._LiteL2Normalize(x, input_zero_point=x.zero_point)
    if x.is_quantized:
        raise UnimplementedError(f"{x.dtype} input")
    norm = raw.Sqrt(raw.Sum(raw.Square(x), -1, keep_dims=True))
    return activate(x / raw.Maximum(norm, 1e-6), node.options["activation"])


@rule("SOFTMAX")
def softmax(node: Node, x: Value) -> Any:
    beta = np.float32(node.options["beta"])
    if not x.is_quantized:
        return raw.Softmax(x if beta == 1 else x * float(beta))
    if x.dtype is dtypes.int16:
        exponentials = _exponentials_of_16_bits(float(x.scale) * float(beta))
    else:
        differences = _scaled_differences(float(x.scale) * float(beta))
        exponentials = fixed.exp_of_negative(differences, DIFFERENCE_BITS)
        exponentials[differences == dtypes.int32.min] = 0
    return raw._LiteSoftmax(x, exponentials.astype(np.int32), out_type=node.result.dtype)


@rule("LOG_SOFTMAX")
def log_softmax(node: Node, x: Value) -> Any:
    if not x.is_quantized:
        return raw.LogSoftmax(x)
    if x.dtype.size != 1:
        raise UnimplementedError(f"{x.dtype} input")
    return raw._LiteLogSoftmax(x, _scaled_differences(float(x.scale)).astype(np.int32))


def _scaled_differences(scale: float) -> np.ndarray:
    """0, -1, ... -255 steps in fixed point; the lowest int32 where that might overflow."""
    one = 1 << (31 - DIFFERENCE_BITS)
    multiplier, shift = split_multiplier(min(scale * one, dtypes.int32.max))
    steps = np.arange(256)
    fits = steps <= ((1 << DIFFERENCE_BITS) - 1) * one * 2.0 ** -int(shift)
    return np.where(fits, multiply_twice_rounded(-steps, multiplier, shift), dtypes.int32.min)


def _exponentials_of_16_bits(scale: float) -> np.ndarray:
    """Of 0, -1, ... -65535 steps, interpolated between -10 and 0."""
    knots = fixed.interpolation_knots(np.exp, np.float64(-10), np.float64(0), 2.0)
    positions = rescale(-np.arange(65536), scale / (10 / 65535)) + 32767
    return fixed.interpolate(knots, np.clip(positions, -32768, 32767))
