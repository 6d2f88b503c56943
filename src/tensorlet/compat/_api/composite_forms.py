"""What TensorFlow's ordinary functions do when they are given ragged or sparse tensors."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorlet as tl
from tensorlet.compat._api import ragged
from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.models.objects.ragged import RaggedTensor, as_rows, elementwise, take
from tensorlet.models.objects.sparse import SparseTensor

_KEEPING_ZEROS = "abs cast erf identity negative sign sqrt square tanh"
"""These apply to a sparse tensor's values."""
_OF_ONE = f"""{_KEEPING_ZEROS} acos acosh angle as_string asin asinh atan atanh ceil check_numerics
    clip_by_value conj cos cosh decode_base64 digamma dropout elu encode_base64 erfc exp expm1 floor
    gelu imag invert is_finite is_inf is_nan leaky_relu length lgamma log log1p log_sigmoid
    logical_not lower ones_like real reciprocal regex_full_match regex_replace relu relu6 rint round
    rsqrt saturate_cast selu sigmoid silu sin sinh softplus softsign stop_gradient strip substr tan
    to_hash_bucket to_hash_bucket_fast to_hash_bucket_strong to_number unicode_script
    unicode_transcode upper zeros_like"""
_OF_TWO = """add atan2 bitwise_and bitwise_or bitwise_xor complex divide divide_no_nan equal
    floordiv floormod greater greater_equal less less_equal logical_and logical_or logical_xor
    maximum minimum mod multiply multiply_no_nan not_equal pow realdiv squared_difference subtract
    truediv xlogy"""
_OPERAND_COUNTS = dict.fromkeys(_OF_ONE.split(), 1) | dict.fromkeys(_OF_TWO.split(), 2)


def _reduction(dense: Callable[..., Any], combine: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
        return ragged.reduce(dense, combine, input_tensor, axis, keepdims)

    return reduce


def _logical(combine: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, ids, count: combine(tl.cast(x, dtypes.int32), ids, count) > 0


_sum = _reduction(tl.reduce_sum, raw.UnsortedSegmentSum)


def _mean(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    ones = elementwise(tl.ones_like, input_tensor)
    return _sum(input_tensor, axis, keepdims) / _sum(ones, axis, keepdims)


def _variance(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    mean = _mean(input_tensor, axis, keepdims)
    variance = _mean(input_tensor * input_tensor, axis, keepdims) - mean * mean
    return ragged.map_flat_values(tl.maximum, variance, 0)


def _join_segments(x: Any, ids: Any, count: Any, separator: str) -> Any:
    return raw.UnsortedSegmentJoin(x, ids, count, separator=separator)


def _reduce_join(inputs: Any, axis: Any = None, keepdims: bool = False, separator: str = "") -> Any:
    dense = functools.partial(tl.strings.reduce_join, separator=separator)
    combine = functools.partial(_join_segments, separator=separator)
    return ragged.reduce(dense, combine, inputs, axis, keepdims)


def _softmax(logits: Any, axis: int | None = None) -> Any:
    axis = -1 if axis is None else axis
    largest = ragged.reduce(tl.reduce_max, raw.UnsortedSegmentMax, logits, axis, True)
    powers = elementwise(tl.exp, logits - _dense_where_uniform(largest))
    return powers / _dense_where_uniform(_sum(powers, axis, True))


def _dense_where_uniform(x: Any) -> Any:
    """With the innermost ragged axis dense if its length is 1, so that it broadcasts."""
    if not isinstance(x, RaggedTensor):
        return x
    if x.ragged_rank == 1 and x.uniform_row_length == 1:
        return x.values[:, None]
    return x.with_values(_dense_where_uniform(x.values))


def _gather(
    params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: int = 0
) -> Any:
    params, indices = as_rows(params), as_rows(indices)
    if batch_dims == 1 and axis in (None, 1):
        params, indices = ragged.with_ragged_rank(params, 1), ragged.with_ragged_rank(indices, 1)
        places = tl.cast(indices.values, dtypes.int64)
        return indices.with_values(
            take(params.values, places + tl.gather(params.row_starts(), indices.value_rowids()))
        )
    if axis or batch_dims:
        raise InvalidValueError("ragged rows are gathered along axis 0, or with batch_dims=1")
    if indices.rank < 2:
        return take(params, indices) if indices.rank else params[indices]
    indices = ragged.with_ragged_rank(indices, 1)
    return indices.with_values(_gather(params, indices.values))


def _squeeze(input: Any, axis: Any = None) -> Any:
    if axis is None:
        raise InvalidValueError("to squeeze a ragged tensor, name the axis")
    axes = axis if isinstance(axis, list | tuple) else [axis]
    for item in sorted((shapes.checked_axis(item, input.rank) for item in axes), reverse=True):
        if item == 0:
            input = input[0]
        else:
            ones = tl.equal(_flat(input.row_lengths(item)), 1)
            ragged.require(ones, f"the axis {item} does not have the length 1")
            input = input.merge_dims(item - 1, item) if item > 1 else input.values
    return input


def _flat(x: Any) -> Any:
    return getattr(x, "flat_values", x)


def _reverse(tensor: Any, axis: Sequence[int]) -> Any:
    axes = {shapes.checked_axis(item, tensor.rank) for item in axis}
    return tensor[tuple(slice(None, None, -1 if n in axes else None) for n in range(tensor.rank))]


def _tile(input: Any, multiples: Sequence[int]) -> Any:
    for axis, count in enumerate(multiples):
        input = ragged.concat([input] * int(count), axis)
    return input


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return condition.to_sparse().indices[condition.flat_values]
    dtype = next((v.dtype for v in (x, y) if hasattr(v, "dtype")), None)
    operands = [v if isinstance(v, RaggedTensor) else convert(v, dtype) for v in (x, y)]
    return elementwise(tl.where, as_rows(condition), *operands)


def _one_hot(indices: Any, *args: Any, **kwargs: Any) -> Any:
    return indices.with_flat_values(tl.one_hot(indices.flat_values, *args, **kwargs))


_RAGGED_FORMS: dict[str, Callable[..., Any]] = {
    "add_n": lambda inputs: sum(inputs[1:], inputs[0]),
    "boolean_mask": lambda tensor, mask: ragged.boolean_mask(tensor, mask),
    "concat": ragged.concat,
    "embedding_lookup": lambda params, ids, max_norm=None: ragged.map_flat_values(
        tl.nn.embedding_lookup, params, ids, max_norm
    ),
    "expand_dims": ragged.expand_dims,
    "gather": _gather,
    "join": lambda inputs, separator="": elementwise(
        lambda *parts: tl.strings.join(parts, separator), *inputs
    ),
    "one_hot": _one_hot,
    "rank": lambda input: convert(input.rank),
    "reduce_all": _reduction(tl.reduce_all, _logical(raw.UnsortedSegmentProd)),
    "reduce_any": _reduction(tl.reduce_any, _logical(raw.UnsortedSegmentSum)),
    "reduce_join": _reduce_join,
    "reduce_max": _reduction(tl.reduce_max, raw.UnsortedSegmentMax),
    "reduce_mean": _mean,
    "reduce_min": _reduction(tl.reduce_min, raw.UnsortedSegmentMin),
    "reduce_prod": _reduction(tl.reduce_prod, raw.UnsortedSegmentProd),
    "reduce_std": lambda *args, **kwargs: _variance(*args, **kwargs) ** 0.5,
    "reduce_sum": _sum,
    "reduce_variance": _variance,
    "reverse": _reverse,
    "size": lambda input, out_type=None: tl.size(input.flat_values, out_type),
    "softmax": _softmax,
    "squeeze": _squeeze,
    "stack": ragged.stack,
    "tile": _tile,
    "where": _where,
}


def _sparse_shape(input: Any, out_type: Any = None) -> Any:
    return tl.cast(input.dense_shape, out_type or dtypes.int32)


def _sparse_size(input: Any, out_type: Any = None) -> Any:
    return tl.reduce_prod(_sparse_shape(input, out_type))


_SPARSE_FORMS: dict[str, Callable[..., Any]] = {
    "rank": lambda input: tl.size(input.dense_shape),
    "shape": _sparse_shape,
    "size": _sparse_size,
}


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Calls an op function on arguments of which one is a ragged or a sparse tensor."""
    name = function.__name__
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.arguments.pop("name", None)
    args, kwargs = bound.args, bound.kwargs
    if isinstance(args[0], SparseTensor):
        if name in _KEEPING_ZEROS.split():
            return args[0].with_values(function(args[0].values, *args[1:], **kwargs))
        if name in _SPARSE_FORMS:
            return _SPARSE_FORMS[name](*args, **kwargs)
    elif count := _OPERAND_COUNTS.get(name):
        return elementwise(lambda *flat: function(*flat, *args[count:], **kwargs), *args[:count])
    elif name in _RAGGED_FORMS:
        return _RAGGED_FORMS[name](*args, **kwargs)
    raise InvalidTypeError(
        f"{name} takes dense tensors; convert with to_tensor() or tf.sparse.to_dense first"
    )
