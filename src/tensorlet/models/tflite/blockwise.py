"""Weights that have a scale, and perhaps a zero point, for each block of their elements."""

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.formats.tflite.model import ABSENT
from tensorlet.models.tflite.node import Node, Value, checked_scale, working_dtype
from tensorlet.models.tflite.quantization import activation_range, to_float


def dequantized_blocks(
    node: Node, weights: Value, rows: Any = None, dtype: DType = dtypes.float32
) -> Any:
    """The real numbers that the weights stand for; or only those of some rows."""
    blocks = weights.tensor.blocks
    assert blocks is not None

    def per_element(index: int) -> Any:
        values, extents = _per_block(node, weights, index)
        for axis, (size, block) in enumerate(zip(weights.tensor.shape, _block_shape(weights))):
            is_picked = axis == 0 and rows is not None
            if extents[axis] > 1 and (block > 1 or is_picked):
                places = rows if is_picked else raw.Range(0, size, 1)
                values = raw.GatherV2(values, places // block, axis)
        return raw.Cast(values, DstT=dtype)

    steps = raw.Cast(weights if rows is None else raw.GatherV2(weights, rows, 0), DstT=dtype)
    if blocks.zero_points != ABSENT:
        steps -= per_element(blocks.zero_points)
    return steps * per_element(blocks.scales)


def dynamic_range_matmul(node: Node, rows: Any, weights: Value) -> Any:
    """Float rows, rounded to 8 bits, times the transposed weights; in float32."""
    blocks, (units, depth) = weights.tensor.blocks, weights.dims(2)
    assert blocks is not None
    # LiteRT's kernel for weights without a block shape ignores the option.
    has_shape = blocks.block_shape is not None
    asymmetric = not has_shape or node.options["asymmetric_quantize_inputs"]
    steps, scale = raw._LiteDynamicQuantize(
        to_float(rows), asymmetric=asymmetric, axes=[1], portable=has_shape
    )
    scales, extents = _per_block(node, weights, blocks.scales)
    width = _block_shape(weights)[1]
    is_narrow = weights.tensor.dtype.name in ("int4", "int2") and blocks.zero_points == ABSENT
    if is_narrow and (extents[0], extents[1] * width) == (units, depth):
        in_blocks = raw.Reshape(weights, [units, extents[1], width])
        return raw._LiteMatMulBlocks(steps, in_blocks, to_float(scales)) * scale
    return raw.MatMul(steps, dequantized_blocks(node, weights), transpose_b=True) * scale


def integer_matmul(
    node: Node, x: Value, rows: Any, weights: Value, bias: Value | None, **adjoints: bool
) -> Any:
    """The quantised product of `rows`, which are those of `x`. LiteRT sums it in float64."""
    wide, result = dtypes.float64, node.result
    steps = raw.Cast(rows, DstT=wide) - x.zero_point
    sums = raw.BatchMatMulV2(steps, dequantized_blocks(node, weights, dtype=wide), **adjoints)
    reals = sums * float(x.scale)
    if bias is not None:
        reals += raw.Cast(bias, DstT=wide) * bias.channel_scales(0).astype(wide.dtype)
    scaled = reals / float(checked_scale(result))
    rounded = raw.Sign(scaled) * raw.Floor(raw.Abs(scaled) + 0.5) + result.zero_point
    low, high = activation_range(result, node.options.get("activation", "NONE"))
    return raw.Cast(raw.Minimum(raw.Maximum(rounded, low), high), DstT=working_dtype(result))


def _block_shape(weights: Value) -> tuple[int, ...]:
    blocks = weights.tensor.blocks
    assert blocks is not None
    return (1, blocks.block_size) if blocks.block_shape is None else blocks.block_shape


def _per_block(node: Node, weights: Value, index: int) -> tuple[Any, tuple[int, ...]]:
    """The scales or the zero points, and their shape. A length of 1 serves a whole axis."""
    values, block_shape = node.scope.value(index), _block_shape(weights)
    sizes = weights.dims(len(block_shape))
    counts = tuple(-(-size // block) for size, block in zip(sizes, block_shape))
    if weights.tensor.blocks and weights.tensor.blocks.block_shape is None:
        return raw.Reshape(values, counts), counts
    extents = values.dims(len(counts))
    if any(extent not in (1, count) for extent, count in zip(extents, counts)):
        raise InvalidArgumentError(
            f"{weights.tensor.name!r} has {list(counts)} blocks, "
            f"but {values.tensor.name!r} has shape {list(extents)}"
        )
    return values, extents
