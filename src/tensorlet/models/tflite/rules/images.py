"""Pooling, resizing and the selection of boxes."""

from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.models.tflite.node import Node, Value, rule
from tensorlet.models.tflite.quantization import activation_range, to_float
from tensorlet.models.tflite.rules.activations import activate
from tensorlet.models.tflite.rules.conversions import as_result_type


@rule("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool(node: Node, x: Value) -> Any:
    """A quantised pool leaves the scale as it is."""
    ksize, strides, padding = node.by_axis("filter"), node.by_axis("stride"), node.attrs("padding")
    attrs = {"ksize": [1, *ksize, 1], "strides": [1, *strides, 1], **padding}
    if node.name == "MAX_POOL_2D":
        y = raw.MaxPool(x, **attrs)
    elif node.name == "L2_POOL_2D":
        y = raw.Sqrt(raw.AvgPool(raw.Square(x), **attrs))
    elif x.dtype.is_integer:
        y = raw._LiteAvgPool(x, ksize=ksize, strides=strides, **padding)
    else:
        y = raw.AvgPool(x, **attrs)
    if not x.is_quantized:
        return activate(y, node.options["activation"])
    low, high = activation_range(node.result, node.options["activation"])
    if low > y.dtype.min:
        y = raw.Maximum(y, low)
    return raw.Minimum(y, high) if high < y.dtype.max else y


@rule("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(node: Node, x: Value) -> Any:
    return raw.LRN(x, depth_radius=node.options["radius"], **node.attrs("bias", "alpha", "beta"))


@rule("RESIZE_BILINEAR")
def resize_bilinear(node: Node, x: Value, size: Value) -> Any:
    attrs = node.attrs("align_corners", "half_pixel_centers")
    if x.dtype.is_integer:
        return raw._LiteResizeBilinear(x, size, **attrs)
    return as_result_type(node, raw.ResizeBilinear(x, size, **attrs))


@rule("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest_neighbor(node: Node, x: Value, size: Value) -> Any:
    if not all(node.options.values()):
        return raw.ResizeNearestNeighbor(x, size, **node.options)
    # TensorFlow refuses both flags at once, but LiteRT applies one after the other.
    y: Any = x
    for axis in (1, 2):
        old, new = raw.Shape(x)[axis], size[axis - 1]
        is_aligned = raw.Cast(new > 1, DstT=new.dtype)
        step = to_float(old - is_aligned) / to_float(new - is_aligned)
        nearest = raw.Floor((to_float(raw.Range(0, new, 1)) + 0.5) * step + 0.5)
        y = raw.GatherV2(y, raw.Minimum(raw.Cast(nearest, DstT=old.dtype), old - 1), axis)
    return y


@rule("REDUCE_WINDOW")
def reduce_window(
    node: Node, x: Value, initial: Value, window: Value, strides: Value, dilations: Value
) -> Any:
    if node.options["function"] == "UNSUPPORTED":
        raise UnimplementedError("a function that the file does not name")
    return raw._LiteReduceWindow(x, initial, window, strides, dilations, **node.options)


@rule("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(
    node: Node,
    boxes: Value,
    scores: Value,
    limit: Value,
    iou_threshold: Value,
    score_threshold: Value,
    sigma: Value | None = None,
) -> Any:
    softness = np.float32(0) if sigma is None else sigma
    indices, selected_scores, count = raw._LiteNonMaxSuppression(
        boxes, scores, limit, iou_threshold, score_threshold, softness
    )
    return [indices, count] if sigma is None else [indices, selected_scores, count]
