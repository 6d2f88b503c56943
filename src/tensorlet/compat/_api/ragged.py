"""`tf.ragged`."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes, nest, shapes
from tensorlet.core.conversion import to_array
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday.support import known_rank, operands
from tensorlet.models.objects.ragged import RaggedTensor, as_rows, length_of, require, take


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """A ragged tensor of nested lists; by default every axis after the first is ragged."""
    if not _is_row(pylist):
        return tl.constant(pylist, dtype)
    levels = [list(pylist)]
    while levels[-1] and any(map(_is_row, levels[-1])):
        if not all(map(_is_row, levels[-1])):
            raise InvalidValueError("all scalars of a ragged tensor must be nested equally deep")
        levels.append([item for row in levels[-1] for item in row])
    if ragged_rank is None:
        ragged_rank = len(levels) - 1 - len(inner_shape or ())
    levels += [[]] * (ragged_rank + 1 - len(levels))
    values = to_array(levels[ragged_rank], None if dtype is None else dtypes.as_dtype(dtype))
    if inner_shape is not None:
        values = values.reshape(len(values), *inner_shape)
    splits = [
        convert([0, *accumulate(map(len, rows))], dtypes.as_dtype(row_splits_dtype))
        for rows in levels[:ragged_rank]
    ]
    return RaggedTensor.from_nested_row_splits(convert(values), splits, validate=False)


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple) or np.ndim(item) > 0


def range(
    starts: Any, limits: Any = None, deltas: Any = 1, dtype: Any = None, name: str | None = None
) -> RaggedTensor:
    bounds = operands(*((0, starts) if limits is None else (starts, limits)), deltas)
    splits, values = raw.RaggedRange(*(tl.cast(x, dtype or x.dtype) for x in bounds))
    return RaggedTensor(values, splits)


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    found = [x for x in nest.flatten((args, kwargs)) if isinstance(x, RaggedTensor)]
    for other in found[1:]:
        for a, b in zip(found[0].nested_row_splits, other.nested_row_splits, strict=True):
            require(raw.Equal(a, b), "the rows of the ragged tensors differ in length")
    args, kwargs = nest.map_leaves(lambda x: getattr(x, "flat_values", x), (args, kwargs))
    result = op(*args, **kwargs)
    return found[0].with_flat_values(result) if found else result


def row_splits_to_segment_ids(splits: Any, name: str | None = None, out_type: Any = None) -> Any:
    ids = RaggedTensor([], splits).value_rowids()
    return tl.cast(ids, out_type or ids.dtype)


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Any:
    splits = RaggedTensor.from_value_rowids(segment_ids, segment_ids, num_segments).row_splits
    return tl.cast(splits, out_type or dtypes.int64)


def with_ragged_rank(x: Any, ragged_rank: int) -> Any:
    """`x`, with at least so many of its axes described by row splits."""
    if ragged_rank <= 0:
        return x
    x = x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)
    return x.with_values(with_ragged_rank(x.values, ragged_rank - 1))


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """Unlike `tf.boolean_mask`, it keeps the mask's axes."""
    data, mask = as_rows(data), as_rows(mask)
    if mask.rank == 1:
        return take(data, tl.where(mask)[:, 0])
    data, mask = with_ragged_rank(data, 1), with_ragged_rank(mask, 1)
    require(raw.Equal(data.row_splits, mask.row_splits), "the mask's rows differ from the data's")
    kept = boolean_mask(data.values, mask.values)
    if mask.rank > 2:
        return data.with_values(kept)
    return RaggedTensor.from_value_rowids(kept, mask.value_rowids()[mask.values], mask.nrows())


def expand_dims(input: Any, axis: int, name: str | None = None) -> Any:
    axis = shapes.checked_axis(axis, input.rank + 1)
    return input[(*[slice(None)] * axis, None)]


def concat(values: Sequence[Any], axis: int, name: str | None = None) -> Any:
    dtype = next((x.dtype for x in values if isinstance(x, RaggedTensor)), None)
    if dtype is None:
        return tl.concat(values, axis)
    parts = [x if isinstance(x, RaggedTensor) else convert(x, dtype) for x in values]
    parts = [with_ragged_rank(x, 1) for x in parts]
    axis = shapes.checked_axis(axis, known_rank(parts[0], "concat"))
    lengths = [tl.cast(x.row_lengths(), dtypes.int64) for x in parts]
    if axis > 1:
        for other in lengths[1:]:
            require(raw.Equal(other, lengths[0]), "the rows to join differ in length")
        return parts[0].with_values(concat([x.values for x in parts], axis - 1))
    joined = concat([x.values for x in parts], 0)
    rows = RaggedTensor.from_row_lengths(joined, tl.concat(lengths, 0), validate=False)
    if axis == 0:
        return rows
    totals = tl.reduce_sum(tl.stack(lengths), 0)
    order = tl.transpose(tl.reshape(tl.range(rows.nrows()), [len(parts), -1]))
    interleaved = rows.take_rows(tl.reshape(order, [-1])).values
    return RaggedTensor.from_row_lengths(interleaved, totals, validate=False)


def stack(values: Sequence[Any], axis: int = 0, name: str | None = None) -> Any:
    parts = [as_rows(x) for x in values]
    if parts[0].rank == 0:
        return tl.stack(parts)
    depth = parts[0].rank
    rows = concat([with_ragged_rank(expand_dims(x, axis), depth) for x in parts], axis)
    return rows.with_row_splits_dtype(dtypes.int32) if depth == 1 and axis == 0 else rows


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: Any, name: str | None = None
) -> RaggedTensor:
    order = tl.argsort(partitions, stable=True)
    ids = tl.gather(partitions, order)
    rows = RaggedTensor.from_value_rowids(take(as_rows(data), order), ids, num_partitions)
    return rows.with_row_splits_dtype(getattr(data, "row_splits", ids).dtype)


def reduce_segments(combine: Callable[..., Any], x: Any, ids: Any, count: Any) -> Any:
    """`combine(data, ids, count)` is an unsorted segment op. Ragged rows meet place by place."""
    if not isinstance(x, RaggedTensor):
        return combine(x, ids, count)
    lengths = raw.Maximum(raw.UnsortedSegmentMax(x.row_lengths(), ids, count), 0)
    splits = tl.cast(raw.Pad(raw.Cumsum(lengths, 0), [[1, 0]]), dtypes.int64)
    places = tl.gather(tl.gather(splits, ids), x.value_rowids()) + x.positions()
    return RaggedTensor(reduce_segments(combine, x.values, places, splits[-1]), splits)


def reduce(
    dense: Callable[..., Any], combine: Callable[..., Any], x: Any, axis: Any, keepdims: bool
) -> Any:
    """A reduction, given its forms for a dense tensor and for segments."""
    if not isinstance(x, RaggedTensor):
        return dense(x, axis, keepdims)
    rank = known_rank(x, "a reduction")
    if axis is None:
        result = dense(x.flat_values, None, False)
        return result[(None,) * rank] if keepdims else result
    axes = sorted(shapes.checked_axis(item, rank) for item in np.ravel(axis))
    for item in reversed(axes):
        if not isinstance(x, RaggedTensor):
            x = dense(x, item, False)
        elif item > 1:
            x = x.with_values(reduce(dense, combine, x.values, item - 1, False))
        elif item == 1:
            x = reduce_segments(combine, x.values, x.value_rowids(), x.nrows())
        else:
            x = reduce_segments(combine, x, tl.zeros([length_of(x)], dtypes.int64), 1)[0]
    for item in axes if keepdims else ():
        x = expand_dims(x, item)
    return x
