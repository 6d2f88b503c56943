"""`tf.sparse`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes, nest, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.everyday.support import known_rank
from tensorlet.models.objects.ragged import RaggedTensor
from tensorlet.models.objects.sparse import SparseTensor as SparseTensor
from tensorlet.models.objects.sparse import zero_of

Name = str | None


def _longs(value: Any) -> Any:
    return tl.cast(convert(value, dtypes.int64), dtypes.int64)


def to_dense(
    sp_input: SparseTensor,
    default_value: Any = None,
    validate_indices: bool = True,
    name: Name = None,
) -> Any:
    default = zero_of(sp_input.dtype) if default_value is None else default_value
    indices, values, shape = sp_input.components
    return raw.SparseToDense(
        indices, shape, values, default, validate_indices=validate_indices, name=name
    )


def from_dense(tensor: Any, name: Name = None) -> SparseTensor:
    x = convert(tensor)
    indices = raw.Where(raw.NotEqual(x, zero_of(x.dtype)))
    return SparseTensor(indices, raw.GatherNd(x, indices), raw.Shape(x, out_type=dtypes.int64))


def eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: Name = None
) -> SparseTensor:
    shape = _longs([num_rows, num_rows if num_columns is None else num_columns])
    places = tl.range(tl.reduce_min(shape))
    return SparseTensor(tl.stack([places, places], 1), tl.ones_like(places, dtype), shape)


def reorder(sp_input: SparseTensor, name: Name = None) -> SparseTensor:
    indices, values = raw.SparseReorder(*sp_input.components)
    return SparseTensor(indices, values, sp_input.dense_shape)


def reshape(sp_input: SparseTensor, shape: Any, name: Name = None) -> SparseTensor:
    indices, lengths = raw.SparseReshape(sp_input.indices, sp_input.dense_shape, _longs(shape))
    return SparseTensor(indices, sp_input.values, lengths)


def reset_shape(sp_input: SparseTensor, new_shape: Any = None) -> SparseTensor:
    if new_shape is None:
        new_shape = tl.maximum(tl.reduce_max(sp_input.indices, 0) + 1, 0)
    return SparseTensor(sp_input.indices, sp_input.values, _longs(new_shape))


def expand_dims(sp_input: SparseTensor, axis: int | None = None, name: Name = None) -> SparseTensor:
    rank = known_rank(sp_input, "expand_dims")
    axis = shapes.checked_axis(-1 if axis is None else axis, rank + 1)
    indices, values, shape = sp_input.components
    indices = tl.concat([indices[:, :axis], 0 * indices[:, :1], indices[:, axis:]], 1)
    return SparseTensor(indices, values, tl.concat([shape[:axis], [1], shape[axis:]], 0))


def transpose(sp_input: SparseTensor, perm: Any = None, name: Name = None) -> SparseTensor:
    indices, values, shape = sp_input.components
    perm = tl.range(tl.size(shape))[::-1] if perm is None else perm
    return reorder(SparseTensor(tl.gather(indices, perm, axis=1), values, tl.gather(shape, perm)))


def retain(sp_input: SparseTensor, to_retain: Any) -> SparseTensor:
    mask = convert(to_retain)
    return SparseTensor(sp_input.indices[mask], sp_input.values[mask], sp_input.dense_shape)


def slice(sp_input: SparseTensor, start: Any, size: Any, name: Name = None) -> SparseTensor:
    return SparseTensor(*raw.SparseSlice(*sp_input.components, _longs(start), _longs(size)))


def split(
    sp_input: SparseTensor, num_split: int, axis: Any = None, name: Name = None
) -> list[SparseTensor]:
    parts = raw.SparseSplit(_longs(axis), *sp_input.components, num_split=num_split)
    return list(map(SparseTensor, *parts))


def concat(
    axis: int,
    sp_inputs: Sequence[SparseTensor],
    expand_nonconcat_dims: bool = False,
    name: Name = None,
) -> SparseTensor:
    indices, values, lengths = map(list, zip(*(x.components for x in sp_inputs)))
    if expand_nonconcat_dims:
        rank = known_rank(sp_inputs[0], "concat")
        is_joined = np.arange(rank) == shapes.checked_axis(axis, rank)
        lengths = [tl.where(is_joined, own, tl.reduce_max(lengths, 0)) for own in lengths]
    return SparseTensor(*raw.SparseConcat(indices, values, lengths, concat_dim=axis))


def fill_empty_rows(sp_input: SparseTensor, default_value: Any, name: Name = None) -> Any:
    indices, values, is_empty, _ = raw.SparseFillEmptyRows(*sp_input.components, default_value)
    return SparseTensor(indices, values, sp_input.dense_shape), is_empty


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    first = next(x for x in nest.flatten((args, kwargs)) if isinstance(x, SparseTensor))

    def values(x: Any) -> Any:
        return x.values if isinstance(x, SparseTensor) else x

    return first.with_values(op(*nest.map_leaves(values, args), **nest.map_leaves(values, kwargs)))


def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    a, b = (a, b) if isinstance(a, SparseTensor) else (b, a)
    if not isinstance(b, SparseTensor):
        return raw.SparseTensorDenseAdd(*a.components, b)
    least = convert(threshold, a.dtype.real_dtype)
    return SparseTensor(*raw.SparseAdd(*a.components, *b.components, least))


def maximum(sp_a: SparseTensor, sp_b: SparseTensor, name: Name = None) -> SparseTensor:
    indices, values = raw.SparseSparseMaximum(*sp_a.components, *sp_b.components)
    return SparseTensor(indices, values, sp_a.dense_shape)


def minimum(sp_a: SparseTensor, sp_b: SparseTensor, name: Name = None) -> SparseTensor:
    indices, values = raw.SparseSparseMinimum(*sp_a.components, *sp_b.components)
    return SparseTensor(indices, values, sp_a.dense_shape)


def softmax(sp_input: SparseTensor, name: Name = None) -> SparseTensor:
    return sp_input.with_values(raw.SparseSoftmax(*sp_input.components))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: Name = None
) -> Any:
    if isinstance(b, SparseTensor):
        product = sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a)
        return tl.transpose(product, conjugate=True)
    flags = {"adjoint_a": adjoint_a, "adjoint_b": adjoint_b}
    return raw.SparseTensorDenseMatMul(*sp_a.components, b, **flags, name=name)


def _reduce(op_type: str, x: SparseTensor, axis: Any, keepdims: Any, is_sparse: bool) -> Any:
    axes = tl.range(tl.size(x.dense_shape)) if axis is None else axis
    op = getattr(raw, op_type + "Sparse" * is_sparse)
    result = op(*x.components, axes, keep_dims=bool(keepdims))
    return SparseTensor(*result) if is_sparse else result


def reduce_sum(
    sp_input: SparseTensor, axis: Any = None, keepdims: Any = None, output_is_sparse: bool = False
) -> Any:
    return _reduce("SparseReduceSum", sp_input, axis, keepdims, output_is_sparse)


def reduce_max(
    sp_input: SparseTensor, axis: Any = None, keepdims: Any = None, output_is_sparse: bool = False
) -> Any:
    return _reduce("SparseReduceMax", sp_input, axis, keepdims, output_is_sparse)


def _segments(op_type: str) -> Callable[..., Any]:
    def reduce(data: Any, indices: Any, segment_ids: Any, num_segments: Any = None) -> Any:
        if num_segments is None:
            return getattr(raw, op_type)(data, indices, segment_ids)
        return getattr(raw, f"{op_type}WithNumSegments")(data, indices, segment_ids, num_segments)

    return reduce


segment_sum = _segments("SparseSegmentSum")
segment_mean = _segments("SparseSegmentMean")
segment_sqrt_n = _segments("SparseSegmentSqrtN")


def to_indicator(sp_input: SparseTensor, vocab_size: Any, name: Name = None) -> Any:
    indices, values, shape = sp_input.components
    places = tl.concat([indices[:, :-1], _longs(values)[:, None]], 1)
    lengths = tl.concat([shape[:-1], _longs([vocab_size])], 0)
    return raw.SparseToDense(places, lengths, True, False, validate_indices=False)


def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: int | None = None,
    maxlength: int | None = None,
    binary_output: bool = False,
    name: Name = None,
) -> SparseTensor:
    if isinstance(values, RaggedTensor):
        values, weights = values.to_sparse(), getattr(weights, "flat_values", weights)
    weights = weights.values if isinstance(weights, SparseTensor) else weights
    dtype = values.dtype if isinstance(values, SparseTensor) else convert(values).dtype
    weights = convert([], dtype) if weights is None else weights
    attrs = {"minlength": minlength, "maxlength": maxlength, "binary_output": binary_output}
    if not axis:
        values = tl.reshape(values.values if isinstance(values, SparseTensor) else values, [-1])
        weights = tl.reshape(weights, [-1])
    if isinstance(values, SparseTensor):
        return SparseTensor(*raw.SparseCountSparseOutput(*values.components, weights, **attrs))
    return SparseTensor(*raw.DenseCountSparseOutput(values, weights, **attrs))


def _cross_inputs(inputs: Sequence[Any]) -> list[list[Any]]:
    """The sparse ones' indices, values and shapes, and then the dense ones."""

    def typed(x: Any) -> Any:
        return x if x.dtype is dtypes.string else _longs(x)

    sparse = [x for x in inputs if isinstance(x, SparseTensor)]
    dense = [typed(convert(x)) for x in inputs if not isinstance(x, SparseTensor)]
    values = [typed(x.values) for x in sparse]
    return [[x.indices for x in sparse], values, [x.dense_shape for x in sparse], dense]


def cross(inputs: Sequence[Any], name: Name = None, separator: str | None = None) -> SparseTensor:
    separator = "_X_" if separator is None else separator
    return SparseTensor(*raw.SparseCrossV2(*_cross_inputs(inputs), separator))


def cross_hashed(
    inputs: Sequence[Any], num_buckets: int = 0, hash_key: int | None = None, name: Name = None
) -> SparseTensor:
    parts = _cross_inputs(inputs)
    has_numbers = any(x.dtype is dtypes.int64 for x in parts[1] + parts[3])
    crossed = raw.SparseCross(
        *parts,
        hashed_output=True,
        num_buckets=num_buckets,
        hash_key=0xDECAFCAFFE if hash_key is None else hash_key,
        out_type=dtypes.int64,
        internal_type=dtypes.int64 if has_numbers else dtypes.string,
    )
    return SparseTensor(*crossed)
