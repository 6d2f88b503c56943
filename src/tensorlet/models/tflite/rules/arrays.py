"""Operators that make, move and pick elements. They treat quantised tensors as plain integers."""

from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.formats.tflite.model import Tensor
from tensorlet.models.tflite.node import Node, Value, checked_scale, is_quantized, required, rule
from tensorlet.models.tflite.quantization import every_value, lookup
from tensorlet.models.tflite.rules.activations import activate
from tensorlet.ops.rounding import round_away

_SAME_OPS = {
    "BATCH_TO_SPACE_ND": "BatchToSpaceND",
    "BROADCAST_ARGS": "BroadcastArgs",
    "BROADCAST_TO": "BroadcastTo",
    "BUCKETIZE": "Bucketize",
    "DEPTH_TO_SPACE": "DepthToSpace",
    "DILATE": "_LiteDilate",
    "DYNAMIC_UPDATE_SLICE": "XlaDynamicUpdateSlice",
    "EXPAND_DIMS": "ExpandDims",
    "GATHER_ND": "GatherNd",
    "MATRIX_DIAG": "MatrixDiag",
    "MATRIX_SET_DIAG": "MatrixSetDiag",
    "MAXIMUM": "Maximum",
    "MINIMUM": "Minimum",
    "MIRROR_PAD": "MirrorPad",
    "RANK": "Rank",
    "REVERSE_SEQUENCE": "ReverseSequence",
    "REVERSE_V2": "ReverseV2",
    "SCATTER_ND": "ScatterNd",
    "SELECT": "Select",
    "SELECT_V2": "SelectV2",
    "SHAPE": "Shape",
    "SKIP_GRAM": "_LiteSkipGram",
    "SLICE": "Slice",
    "SPACE_TO_DEPTH": "SpaceToDepth",
    "SQUEEZE": "Squeeze",
    "TILE": "Tile",
    "TRANSPOSE": "Transpose",
    "UNIQUE": "Unique",
    "UNPACK": "Unpack",
    "WHERE": "Where",
    "ZEROS_LIKE": "ZerosLike",
}
"""The operators whose inputs and options are those of one op."""


@rule(*_SAME_OPS)
def same_op(node: Node, *inputs: Value | None) -> Any:
    if node.options.get("block_size") == 1:
        return required(inputs)[0]  # TensorFlow's blocks are at least 2 wide.
    return getattr(raw, _SAME_OPS[node.name])(*required(inputs), **node.options)


@rule("RESHAPE")
def reshape(node: Node, x: Value, shape: Value | None = None) -> Any:
    if shape is not None and len(shape.tensor.shape) == 1 and shape.dtype.is_integer:
        return raw.Reshape(x, shape)
    new_shape = node.options["new_shape"]
    # Old converters could not write an empty list, so [0] means a scalar.
    return raw.Reshape(x, np.array(() if new_shape == (0,) else new_shape, np.int32))


@rule("CONCATENATION")
def concatenation(node: Node, *inputs: Value | None) -> Any:
    parts = [_on_scale_of(node.result, x) for x in required(inputs)]
    joined = parts[0] if len(parts) == 1 else raw.ConcatV2(parts, node.options["axis"])
    return joined if is_quantized(node.result) else activate(joined, node.options["activation"])


def _on_scale_of(result: Tensor, x: Value) -> Any:
    if not x.tensor.scale or not result.scale or x.dtype.size != 1:
        return x
    if (x.scale, x.zero_point) == (result.scale, result.zero_point):
        return x
    ratio = x.scale * (1 / checked_scale(result))
    steps = every_value(x.dtype).astype(np.float32) * ratio - np.float32(x.zero_point) * ratio
    return lookup(x, round_away(steps) + result.zero_point, x.dtype)


@rule("PACK")
def pack(node: Node, *inputs: Value | None) -> Any:
    return raw.Pack(required(inputs), axis=node.options["axis"])


@rule("SPLIT")
def split(node: Node, axis: Value, x: Value) -> Any:
    return raw.Split(axis.scalar(), x, num_split=len(node.results))


@rule("SPLIT_V")
def split_v(node: Node, x: Value, sizes: Value, axis: Value) -> Any:
    return raw.SplitV(x, sizes, axis.scalar(), num_split=len(node.results))


@rule("PAD", "PADV2")
def pad(node: Node, x: Value, paddings: Value, fill: Value | None = None) -> Any:
    if fill is not None:
        return raw.PadV2(x, paddings, fill.scalar())
    if is_quantized(node.result):
        return raw.PadV2(x, paddings, node.result.zero_point)
    return raw.Pad(x, paddings)


@rule("SPACE_TO_BATCH_ND")
def space_to_batch(node: Node, x: Value, block_shape: Value, paddings: Value) -> Any:
    zero_point = node.result.zero_point if is_quantized(node.result) else 0
    if not zero_point:
        return raw.SpaceToBatchND(x, block_shape, paddings)
    # The padding must be the zero point. Integers wrap round, so nothing is lost on the way.
    return raw.SpaceToBatchND(x - zero_point, block_shape, paddings) + zero_point


@rule("STRIDED_SLICE")
def strided_slice(node: Node, x: Value, begin: Value, end: Value, strides: Value) -> Any:
    masks = {name: value for name, value in node.options.items() if name != "offset"}
    start: Any = begin
    stop: Any = end
    if node.options["offset"]:
        lengths = raw.Shape(x, out_type=begin.dtype)[: raw.Size(begin)]
        from_front = raw.SelectV2(begin < 0, begin + lengths, begin)
        backward = raw.Cast(strides < 0, DstT=begin.dtype)
        clamped = raw.Minimum(raw.Maximum(from_front, -backward), lengths - backward)
        stop = end + raw.SelectV2(
            _bits(masks["begin_mask"], begin), backward * (lengths - 1), clamped
        )
    # TensorFlow ignores the begin mask on an axis that it drops; LiteRT does not.
    if masked_and_dropped := masks["begin_mask"] & masks["shrink_axis_mask"]:
        start = raw.SelectV2(_bits(masked_and_dropped, begin), 0, begin)
    return raw.StridedSlice(x, start, stop, strides, **masks)


def _bits(mask: int, like: Value) -> np.ndarray:
    (count,) = like.dims(1)
    if count > 32:
        raise InvalidArgumentError(f"a slice has at most 32 entries, but this has {count}")
    return mask >> np.arange(count) & 1 == 1


@rule("GATHER")
def gather(node: Node, x: Value, indices: Value) -> Any:
    return raw.GatherV2(x, indices, node.options["axis"], **node.attrs("batch_dims"))


@rule("FILL")
def fill(node: Node, dims: Value, value: Value) -> Any:
    return raw.Fill(dims, value.scalar())


@rule("RANGE")
def arange(node: Node, start: Value, limit: Value, delta: Value) -> Any:
    return raw.Range(start.scalar(), limit.scalar(), delta.scalar())


@rule("ONE_HOT")
def one_hot(node: Node, indices: Value, depth: Value, on: Value, off: Value) -> Any:
    return raw.OneHot(indices, depth.scalar(), on.scalar(), off.scalar(), **node.options)


@rule("SPARSE_TO_DENSE")
def sparse_to_dense(node: Node, indices: Value, shape: Value, values: Value, default: Value) -> Any:
    dims = raw.Cast(shape, DstT=indices.dtype)
    return raw.SparseToDense(indices, dims, values, default.scalar(), validate_indices=False)


@rule("RFFT2D")
def rfft_2d(node: Node, x: Value, lengths: Value) -> Any:
    """LiteRT pads a short signal with zeros, where TensorFlow refuses it."""
    missing = raw.Maximum(lengths - raw.Shape(x)[-2:], 0)
    paddings = raw.Pad(raw.ExpandDims(missing, 1), [[raw.Rank(x) - 2, 0], [1, 0]])
    return raw.RFFT2D(raw.Pad(x, paddings), lengths)


@rule("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def random(node: Node, shape: Value) -> Any:
    draw = raw.RandomUniform if node.name == "RANDOM_UNIFORM" else raw.RandomStandardNormal
    return draw(shape, dtype=node.result.dtype, **node.options)


@rule("MULTINOMIAL")
def multinomial(node: Node, logits: Value, count: Value) -> Any:
    return raw.Multinomial(logits, count.scalar(), output_dtype=node.result.dtype, **node.options)
