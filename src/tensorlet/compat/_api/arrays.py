"""The rest of the functions on arrays at TensorFlow's top level."""

from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.core import dispatch, dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.shapes import TensorShape
from tensorlet.models.objects.sparse import SparseTensor

Name = str | None


def shape_n(input: Any, out_type: Any = dtypes.int32, name: Name = None) -> Any:
    return [tl.shape(x, out_type) for x in input]


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    return TensorShape(shapes.broadcast(shapes.as_shape(shape_x), shapes.as_shape(shape_y)))


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Any:
    return raw.BroadcastArgs(shape_x, shape_y)


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    if not isinstance(tensor, dispatch.Symbol):
        return tensor
    value = tensor.spec.value  # type: ignore[attr-defined]
    return None if value is None else value.copy()[()]


def is_symbolic_tensor(tensor: Any) -> bool:
    return isinstance(tensor, tl.Output)


def to_double(x: Any, name: Name = None) -> Any:
    return tl.cast(x, dtypes.float64, name)


def saturate_cast(value: Any, dtype: Any, name: Name = None) -> Any:
    x, dtype = convert(value), dtypes.as_dtype(dtype)
    own = x.dtype.dtype.type
    number = float if x.dtype.is_floating else int
    low, high = (own(number(limit)) for limit in _shared_range(x.dtype, dtype))
    if number(high) > _exact(dtype.max):  # Rounding took it past the limit.
        high = np.nextafter(high, own(0))
    return tl.cast(raw.ClipByValue(x, low, high), dtype, name)


def _exact(limit: Any) -> int | float:
    return limit if isinstance(limit, int) else float(limit)


def _shared_range(a: dtypes.DType, b: dtypes.DType) -> tuple[float, float]:
    return max(_exact(a.min), _exact(b.min)), min(_exact(a.max), _exact(b.max))


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: Name = None) -> Any:
    return raw.UniqueWithCounts(x, out_idx=out_idx, name=name)


def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: Any = None, batch_axis: Any = None, name: Name = None
) -> Any:
    return raw.ReverseSequence(
        input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis, name=name
    )


def parallel_stack(values: Any, name: Name = None) -> Any:
    return tl.stack(values, name=name)


def guarantee_const(input: Any, name: Name = None) -> Any:
    return raw.GuaranteeConst(input, name=name)


def space_to_batch(input: Any, block_shape: Any, paddings: Any, name: Name = None) -> Any:
    return raw.SpaceToBatchND(input, block_shape, paddings, name=name)


def batch_to_space(input: Any, block_shape: Any, crops: Any, name: Name = None) -> Any:
    block = [block_shape] * 2 if isinstance(block_shape, int) else block_shape
    return raw.BatchToSpaceND(input, block, crops, name=name)


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: Name = None
) -> tuple[Any, Any]:
    lengths, block = convert(input_shape, dtypes.int32), convert(block_shape, dtypes.int32)
    zeros = tl.zeros_like(block)
    before, after = (zeros, zeros) if base_paddings is None else tl.unstack(base_paddings, axis=1)
    extra = -(lengths + before + after) % block
    return tl.stack([before, after + extra], 1), tl.stack([zeros, extra], 1)


def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: Name = None
) -> Any:
    return raw.HistogramFixedWidth(values, value_range, nbins, dtype=dtype, name=name)


def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: Name = None
) -> Any:
    x = convert(values)
    low, high = tl.unstack(convert(value_range, x.dtype))
    share = (x - low) / (high - low)
    count = tl.cast(nbins, share.dtype)
    return tl.cast(tl.clip_by_value(tl.floor(count * share), 0, count - 1), dtypes.int32)


def edit_distance(
    hypothesis: SparseTensor, truth: SparseTensor, normalize: bool = True, name: Name = None
) -> Any:
    parts = *hypothesis.components, *truth.components
    return raw.EditDistance(*parts, normalize=normalize, name=name)


def fingerprint(data: Any, method: str = "farmhash64", name: Name = None) -> Any:
    return raw.Fingerprint(data, method, name=name)


def batch_gather(params: Any, indices: Any, name: Name = None) -> Any:
    return tl.gather(params, indices, batch_dims=-1, name=name)


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: Name = None) -> Any:
    return raw.ListDiff(x, y, out_idx=index_dtype, name=name)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: Name = None,
) -> Any:
    inputs = sparse_indices, output_shape, sparse_values, default_value
    return raw.SparseToDense(*inputs, validate_indices=validate_indices, name=name)


def dimension_value(dimension: Any) -> Any:
    return dimension


def dimension_at_index(shape: TensorShape, index: int) -> Any:
    return shape[index]
